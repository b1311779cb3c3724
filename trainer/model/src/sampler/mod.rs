//! Batched sampling. A prompt is computed once for all of its rollouts, a finished rollout leaves the batch,
//! and waiting ones take its place.
//!
//! A rollout depends only on its prompt, its seed and the settings: not on the batch size, nor on the other
//! requests.

mod draw;

use std::collections::VecDeque;

use draw::Distribution;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

use crate::decoder::in_pool;
use crate::ops::cached_attention::Cache;
use crate::ops::storage::read;
use crate::{Decoder, Error, Result};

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

struct Sequence {
    generation: Generation,
    prompt_tokens: usize,
    rng: ChaCha8Rng,
    cache: Cache,
}

/// A sampling job, advanced a token at a time so that its caller can report progress or give up.
pub struct Sampler<'a> {
    decoder: &'a Decoder,
    sampling: Sampling,
    requests: Vec<Request<'a>>,
    /// The request and sample of each rollout that has not started.
    waiting: VecDeque<(usize, usize)>,
    running: Vec<Sequence>,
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
            // Prompts are cheaper in company, so a few places may stay empty.
            let free = self.sampling.batch_size.max(1).saturating_sub(self.running.len());
            let starts = !self.waiting.is_empty()
                && free >= self.waiting.len().min(self.sampling.batch_size / 8).max(1);
            let extended = if starts { self.start(free)? } else { self.extend()? };
            let Sampling { min_new_tokens, max_new_tokens, ref stop_ids, .. } = self.sampling;
            let positions = self.decoder.architecture().max_positions;
            let judge = |mut sequence: Sequence| {
                let tokens = &sequence.generation.tokens;
                let stopped = tokens.last().is_some_and(|last| stop_ids.contains(last))
                    || tokens.len() >= min_new_tokens && ends(tokens);
                let full =
                    tokens.len() >= max_new_tokens || sequence.prompt_tokens + tokens.len() >= positions;
                sequence.generation.cut_off = full && !stopped;
                if stopped || full {
                    rayon::iter::Either::Left(sequence.generation)
                } else {
                    rayon::iter::Either::Right(sequence)
                }
            };
            let (ended, running): (Vec<_>, Vec<_>) = extended.into_par_iter().partition_map(judge);
            self.running.extend(running);
            Ok(ended)
        })
    }

    /// Computes the prompts of up to `free` waiting rollouts, and draws their first tokens.
    fn start(&mut self, free: usize) -> Result<Vec<Sequence>> {
        let (mut prompts, mut admitted) = (Vec::<&[u32]>::new(), Vec::<(usize, usize, usize)>::new());
        while let Some(&(request, sample)) = self.waiting.front().filter(|_| admitted.len() < free) {
            if admitted.last().is_none_or(|&(last, ..)| last != request) {
                let with_it = prompts.iter().copied().chain([self.requests[request].prompt]);
                let shared = crate::common_start(with_it.clone()).len() * prompts.len();
                if !prompts.is_empty() && with_it.map(<[u32]>::len).sum::<usize>() - shared > PREFILL_TOKENS {
                    break;
                }
                prompts.push(self.requests[request].prompt);
            }
            admitted.push((request, sample, prompts.len() - 1));
            self.waiting.pop_front();
        }
        let (caches, logits) = self.decoder.prefill(&prompts)?;
        let sequence = |&(request, sample, prompt): &(usize, usize, usize)| Sequence {
            generation: Generation { request, sample, ..Generation::default() },
            prompt_tokens: prompts[prompt].len(),
            rng: ChaCha8Rng::from_seed(self.requests[request].seeds[sample]),
            cache: caches[prompt].clone(),
        };
        self.draw(admitted.iter().map(sequence).collect(), &logits, |index| admitted[index].2)
    }

    /// Draws the next token of every running rollout.
    fn extend(&mut self) -> Result<Vec<Sequence>> {
        let mut sequences = std::mem::take(&mut self.running);
        let tokens: Vec<u32> = sequences.iter().flat_map(|s| s.generation.tokens.last().copied()).collect();
        let positions: Vec<u32> =
            sequences.iter().map(|s| (s.prompt_tokens + s.generation.tokens.len() - 1) as u32).collect();
        let mut caches: Vec<_> = sequences.iter_mut().map(|sequence| &mut sequence.cache).collect();
        let logits = self.decoder.decode(&tokens, &positions, &mut caches)?;
        self.draw(sequences, &logits, |index| index)
    }

    /// Extends each sequence by a token from its `row` of the logits.
    fn draw(
        &self,
        mut sequences: Vec<Sequence>,
        logits: &candle_core::Tensor,
        row: impl Fn(usize) -> usize + Sync,
    ) -> Result<Vec<Sequence>> {
        let Sampling { temperature, top_p, min_new_tokens, ref stop_ids, .. } = self.sampling;
        let (vocabulary, logits) = (logits.dim(1)?, &*read(logits)?);
        let draw = |(index, Sequence { generation, rng, .. }): (usize, &mut Sequence)| {
            let banned = if generation.tokens.len() < min_new_tokens { &stop_ids[..] } else { &[] };
            let distribution = Distribution::new(
                &logits[row(index) * vocabulary..][..vocabulary],
                temperature,
                top_p,
                banned,
            )?;
            let (token, log_prob) = distribution.draw(rng.random());
            generation.tokens.push(token);
            generation.log_probs.push(log_prob);
            generation.entropy += f64::from(distribution.entropy);
            Some(())
        };
        match sequences.par_iter_mut().enumerate().try_for_each(draw) {
            Some(()) => Ok(sequences),
            None => Err(Error::Invalid("the model's logits are not finite".into())),
        }
    }
}
