//! Batched sampling. A prompt is computed once for all of its rollouts, and so is every token until they
//! part. A finished rollout leaves the batch, and waiting ones take its place.
//!
//! A rollout depends only on its prompt, its seed and the settings: not on the batch size, nor on the other
//! requests.

mod draw;

use std::collections::{BTreeMap, VecDeque};

use candle_core::Tensor;
use draw::Distribution;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

use crate::decoder::in_pool;
use crate::ops::cached_attention::Cache;
use crate::ops::storage::read;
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
}

/// Rollouts of one request that have drawn the same tokens so far, and so share one row of the batch.
struct Branch {
    rollouts: Vec<Rollout>,
    prompt_tokens: usize,
    cache: Cache,
}

impl Branch {
    fn tokens(&self) -> &[u32] {
        &self.rollouts[0].generation.tokens
    }

    /// Extends each rollout by a token, and parts those that drew different ones. `None` if a logit is not
    /// finite.
    fn draw(mut self, logits: &[f32], sampling: &Sampling) -> Option<Vec<Self>> {
        let banned = if self.tokens().len() < sampling.min_new_tokens { &sampling.stop_ids[..] } else { &[] };
        let distribution = Distribution::new(logits, sampling.temperature, sampling.top_p, banned)?;
        let mut by_token = BTreeMap::<u32, Vec<Rollout>>::new();
        for mut rollout in self.rollouts.drain(..) {
            let (token, log_prob) = distribution.draw(rollout.rng.random());
            rollout.generation.tokens.push(token);
            rollout.generation.log_probs.push(log_prob);
            rollout.generation.entropy += f64::from(distribution.entropy);
            by_token.entry(token).or_default().push(rollout);
        }
        let caches = std::iter::repeat_n(self.cache, by_token.len());
        let branch = |(rollouts, cache)| Self { rollouts, cache, prompt_tokens: self.prompt_tokens };
        Some(by_token.into_values().zip(caches).map(branch).collect())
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
}

impl<'a> Sampler<'a> {
    /// Queues the requests, in order.
    pub fn new(decoder: &'a Decoder, sampling: Sampling, requests: Vec<Request<'a>>) -> Self {
        let rollouts =
            |(index, request): (usize, &Request)| (0..request.seeds.len()).map(move |sample| (index, sample));
        let waiting = requests.iter().enumerate().flat_map(rollouts).collect();
        Self { decoder, sampling, requests, waiting, running: Vec::new() }
    }

    /// Whether every rollout has been returned.
    pub fn is_done(&self) -> bool {
        self.waiting.is_empty() && self.running.is_empty()
    }

    /// Starts waiting rollouts or extends the running ones, and returns those that ended. `ends` says whether
    /// tokens that have just grown by one are complete, as they are at a stop string.
    pub fn step(&mut self, ends: impl Fn(&[u32]) -> bool + Sync) -> Result<Vec<Generation>> {
        in_pool(|| {
            let Sampling { min_new_tokens, max_new_tokens, batch_size, .. } = self.sampling;
            let free = batch_size
                .max(1)
                .saturating_sub(self.running.iter().map(|branch| branch.rollouts.len()).sum());
            // Prompts are cheaper in company, so a few places may stay empty.
            let starts = !self.waiting.is_empty() && free >= self.waiting.len().min(batch_size / 8).max(1);
            let (branches, logits) = if starts { self.start(free)? } else { self.extend()? };

            let (vocabulary, logits) = (logits.dim(1)?, &*read(&logits)?);
            let draw = |(branch, logits): (Branch, _)| branch.draw(logits, &self.sampling);
            let drawn: Option<Vec<_>> =
                branches.into_par_iter().zip(logits.par_chunks(vocabulary)).map(draw).collect();
            let mut ended = Vec::new();
            for branch in drawn
                .ok_or_else(|| Error::Invalid("the model's logits are not finite".into()))?
                .into_iter()
                .flatten()
            {
                let tokens = branch.tokens();
                let stopped = self.sampling.stop_ids.contains(&tokens[tokens.len() - 1])
                    || tokens.len() >= min_new_tokens && ends(tokens);
                let full = tokens.len() >= max_new_tokens
                    || branch.prompt_tokens + tokens.len() >= self.decoder.architecture().max_positions;
                if stopped || full {
                    ended.extend(
                        branch
                            .rollouts
                            .into_iter()
                            .map(|rollout| Generation { cut_off: !stopped, ..rollout.generation }),
                    );
                } else {
                    self.running.push(branch);
                }
            }
            Ok(ended)
        })
    }

    /// Computes the prompts of up to `free` waiting rollouts. Returns a branch and a row of logits for each.
    fn start(&mut self, mut free: usize) -> Result<(Vec<Branch>, Tensor)> {
        let (mut prompts, mut groups) = (Vec::<&[u32]>::new(), Vec::<Vec<Rollout>>::new());
        while let Some(&(request, _)) = self.waiting.front().filter(|_| free > 0) {
            let Request { prompt, seeds } = &self.requests[request];
            let with_it = prompts.iter().copied().chain([*prompt]);
            let shared = common_start(with_it.clone()).len() * prompts.len();
            if !prompts.is_empty() && with_it.map(<[u32]>::len).sum::<usize>() - shared > PREFILL_TOKENS {
                break;
            }
            let count = self.waiting.iter().take(free).take_while(|(other, _)| *other == request).count();
            let rollout = |(request, sample): (usize, usize)| Rollout {
                generation: Generation { request, sample, ..Generation::default() },
                rng: ChaCha8Rng::from_seed(seeds[sample]),
            };
            groups.push(self.waiting.drain(..count).map(rollout).collect());
            prompts.push(prompt);
            free -= count;
        }
        let (caches, logits) = self.decoder.prefill(&prompts)?;
        let branch = |((rollouts, cache), prompt): (_, &[u32])| Branch {
            rollouts,
            cache,
            prompt_tokens: prompt.len(),
        };
        Ok((groups.into_iter().zip(caches).zip(prompts).map(branch).collect(), logits))
    }

    /// Feeds each running branch its last token. Returns the branches, and a row of logits for each.
    fn extend(&mut self) -> Result<(Vec<Branch>, Tensor)> {
        let mut branches = std::mem::take(&mut self.running);
        let last = |branch: &Branch| {
            let index = branch.tokens().len() - 1;
            (branch.tokens()[index], (branch.prompt_tokens + index) as u32)
        };
        let (tokens, positions): (Vec<_>, Vec<_>) = branches.iter().map(last).unzip();
        let mut caches: Vec<_> = branches.iter_mut().map(|branch| &mut branch.cache).collect();
        let logits = self.decoder.decode(&tokens, &positions, &mut caches)?;
        Ok((branches, logits))
    }
}
