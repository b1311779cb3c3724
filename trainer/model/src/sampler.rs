//! Batched sampling. A prompt is computed once for all of its rollouts, and so is every token until they
//! part. A finished rollout leaves the batch, and waiting ones take its place.
//!
//! On the CPU a rollout depends only on its prompt, its seed and the settings: not on the batch size, nor on the
//! other requests. On a GPU those change how sums are rounded.

use std::collections::{BTreeMap, VecDeque};

use candle_core::Tensor;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::decoder::in_pool;
use crate::ops::{Cache, Capacity, Drawn, Draws, Feed};
use crate::{Decoder, Error, Result, common_start};

/// Prompt tokens that are computed at once, unless one prompt is longer.
const PREFILL_TOKENS: usize = 2048;

/// How tokens are drawn, and when a rollout ends.
#[derive(Clone, Debug)]
pub struct Sampling {
    /// Divides the logits. 0 takes the likeliest token.
    pub temperature: f32,
    /// Draws only among the likeliest tokens that together hold this probability.
    pub top_p: f32,
    /// Nothing ends a rollout before it has this many tokens.
    pub min_new_tokens: usize,
    /// A rollout is cut off here, or where the model's positions end.
    pub max_new_tokens: usize,
    /// Tokens that end a rollout.
    pub stop_ids: Vec<u32>,
    /// The most rollouts that are decoded at once.
    pub batch_size: usize,
}

/// A prompt, and a seed for each rollout wanted from it.
#[derive(Clone, Debug)]
pub struct Request<'a> {
    /// At least one token.
    pub prompt: &'a [u32],
    /// Each starts one random stream.
    pub seeds: Vec<[u8; 32]>,
}

/// One finished rollout.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Generation {
    /// The index of its request.
    pub request: usize,
    /// The index of its seed in the request.
    pub sample: usize,
    /// What was drawn, with the stop token if there is one.
    pub tokens: Vec<u32>,
    /// Each token's log-probability at the temperature, before top-p.
    pub log_probs: Vec<f32>,
    /// The sum, over its tokens, of the entropy of the distribution that each was drawn from.
    pub entropy: f64,
    /// Whether it ended at the length limit.
    pub cut_off: bool,
}

struct Rollout {
    generation: Generation,
    rng: ChaCha8Rng,
    /// Its place in the cache, which stays empty until it is the first of a branch.
    lane: usize,
}

/// Rollouts of one request that have drawn the same tokens so far, and so share one row of the batch.
struct Branch {
    rollouts: Vec<Rollout>,
    prompt_tokens: usize,
}

impl Branch {
    fn tokens(&self) -> &[u32] {
        &self.rollouts[0].generation.tokens
    }

    fn lane(&self) -> usize {
        self.rollouts[0].lane
    }

    fn draws(&mut self, sampling: &Sampling) -> Draws {
        Draws {
            bans_stops: self.tokens().len() < sampling.min_new_tokens,
            uniforms: self.rollouts.iter_mut().map(|rollout| rollout.rng.random()).collect(),
        }
    }

    /// Extends each rollout by its token, and parts those that drew different ones.
    fn split(self, drawn: Vec<Drawn>) -> impl Iterator<Item = Self> {
        let (Self { rollouts, prompt_tokens }, mut by_token) = (self, BTreeMap::<u32, Vec<Rollout>>::new());
        for (mut rollout, Drawn { token, log_prob, entropy }) in rollouts.into_iter().zip(drawn) {
            rollout.generation.tokens.push(token);
            rollout.generation.log_probs.push(log_prob);
            rollout.generation.entropy += f64::from(entropy);
            by_token.entry(token).or_default().push(rollout);
        }
        by_token.into_values().map(move |rollouts| Self { rollouts, prompt_tokens })
    }
}

/// A sampling job, advanced a token at a time so that its caller can report progress or give up.
pub struct Sampler<'a> {
    decoder: &'a Decoder,
    sampling: Sampling,
    requests: Vec<Request<'a>>,
    /// The request and sample of each rollout that has not started.
    waiting: VecDeque<(usize, usize)>,
    running: Vec<Branch>,
    /// The lanes that no running rollout has.
    free: Vec<usize>,
    /// Made by the first step.
    cache: Option<Box<dyn Cache + 'a>>,
}

impl<'a> Sampler<'a> {
    /// Queues the requests, in order.
    pub fn new(decoder: &'a Decoder, sampling: Sampling, requests: Vec<Request<'a>>) -> Self {
        let rollouts =
            |(index, request): (usize, &Request)| (0..request.seeds.len()).map(move |sample| (index, sample));
        let waiting: VecDeque<_> = requests.iter().enumerate().flat_map(rollouts).collect();
        let free = (0..sampling.batch_size.max(1).min(waiting.len())).rev().collect();
        Self { decoder, sampling, requests, waiting, running: Vec::new(), free, cache: None }
    }

    /// Whether every rollout has been returned.
    pub fn is_done(&self) -> bool {
        self.waiting.is_empty() && self.running.is_empty()
    }

    /// Starts waiting rollouts or extends the running ones, and returns those that ended. `ends` says whether
    /// tokens that have just grown by one are complete, as they are at a stop string. An error ends the job.
    pub fn step(&mut self, ends: impl Fn(&[u32]) -> bool + Sync) -> Result<Vec<Generation>> {
        if self.is_done() {
            return Ok(Vec::new());
        }
        in_pool(|| {
            let ops = &self.decoder.ops;
            let mut cache = self.cache.take().map_or_else(|| ops.cache(self.capacity()), Ok)?;
            let ended = self.advance(&mut *cache, &ends);
            self.cache = Some(cache);
            if ended.is_err() {
                (self.waiting, self.running) = Default::default();
            }
            ended
        })
    }

    /// What the cache must hold, asked before any rollout has started.
    fn capacity(&self) -> Capacity {
        let (model, lanes) = (self.decoder.architecture(), self.free.len());
        Capacity {
            layers: model.layers,
            heads: model.head_layout(),
            lanes,
            // A request that starts in several parts has its prompt once for each.
            prompts: if self.waiting.len() > lanes { lanes } else { self.requests.len().min(lanes) },
            prompt_tokens: self.requests.iter().map(|request| request.prompt.len()).max().unwrap_or(0),
            new_tokens: self.sampling.max_new_tokens.min(model.max_positions),
        }
    }

    fn advance(&mut self, cache: &mut dyn Cache, ends: impl Fn(&[u32]) -> bool) -> Result<Vec<Generation>> {
        let Sampling { min_new_tokens, max_new_tokens, batch_size, .. } = self.sampling;
        // Prompts are cheaper in company, so a few places may stay empty.
        let starts =
            !self.waiting.is_empty() && self.free.len() >= self.waiting.len().min(batch_size / 8).max(1);
        let (mut branches, logits) = if starts { self.start(cache)? } else { self.extend(cache)? };
        let draws: Vec<_> = branches.iter_mut().map(|branch| branch.draws(&self.sampling)).collect();
        let drawn = self.decoder.ops.draw(&logits, &draws, &self.sampling)?;
        let drawn = drawn.ok_or_else(|| Error::Invalid("the model's logits are not finite".into()))?;

        let (mut ended, freed) = (Vec::new(), self.free.len());
        for (parent, drawn) in branches.into_iter().zip(drawn) {
            let lane = parent.lane();
            for branch in parent.split(drawn) {
                let tokens = branch.tokens();
                let stopped = self.sampling.stop_ids.contains(&tokens[tokens.len() - 1])
                    || tokens.len() >= min_new_tokens && ends(tokens);
                let full = tokens.len() >= max_new_tokens
                    || branch.prompt_tokens + tokens.len() >= self.decoder.architecture().max_positions;
                if stopped || full {
                    for Rollout { generation, lane, .. } in branch.rollouts {
                        ended.push(Generation { cut_off: !stopped, ..generation });
                        self.free.push(lane);
                    }
                    continue;
                }
                if branch.lane() != lane {
                    cache.fork(lane, branch.lane())?;
                }
                self.running.push(branch);
            }
        }
        self.free[freed..].iter().for_each(|&lane| cache.clear(lane));
        Ok(ended)
    }

    /// Computes the prompts of waiting rollouts, as far as lanes are free. Returns a branch and a row of logits
    /// for each.
    fn start(&mut self, cache: &mut dyn Cache) -> Result<(Vec<Branch>, Tensor)> {
        let (mut prompts, mut branches) = (Vec::<&[u32]>::new(), Vec::new());
        while let Some(&(request, _)) = self.waiting.front().filter(|_| !self.free.is_empty()) {
            let Request { prompt, seeds } = &self.requests[request];
            let with_it = prompts.iter().copied().chain([*prompt]);
            let shared = common_start(with_it.clone()).len() * prompts.len();
            if !prompts.is_empty() && with_it.map(<[u32]>::len).sum::<usize>() - shared > PREFILL_TOKENS {
                break;
            }
            let free = self.free.len();
            let count = self.waiting.iter().take(free).take_while(|(other, _)| *other == request).count();
            let rollout = |((request, sample), lane): ((usize, usize), usize)| Rollout {
                generation: Generation { request, sample, ..Generation::default() },
                rng: ChaCha8Rng::from_seed(seeds[sample]),
                lane,
            };
            let rollouts =
                self.waiting.drain(..count).zip(self.free.drain(free - count..)).map(rollout).collect();
            branches.push(Branch { rollouts, prompt_tokens: prompt.len() });
            prompts.push(prompt);
        }
        let lanes: Vec<_> = branches.iter().map(Branch::lane).collect();
        Ok((branches, self.decoder.prefill(&prompts, cache, &lanes)?))
    }

    /// Feeds each running branch its last token. Returns the branches, and a row of logits for each.
    fn extend(&mut self, cache: &mut dyn Cache) -> Result<(Vec<Branch>, Tensor)> {
        let last = |branch: &Branch| {
            let index = branch.tokens().len() - 1;
            Feed {
                lane: branch.lane(),
                token: branch.tokens()[index],
                position: (branch.prompt_tokens + index) as u32,
            }
        };
        let logits = self.decoder.decode(&self.running.iter().map(last).collect::<Vec<_>>(), cache)?;
        Ok((std::mem::take(&mut self.running), logits))
    }
}
