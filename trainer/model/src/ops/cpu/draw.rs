//! Drawing tokens from rows of logits.

use candle_core::{Result, Tensor};
use rayon::prelude::*;

use super::storage::read;
use crate::Sampling;
use crate::kernels::vector::{dot, exp, max, sum};
use crate::kernels::wide;
use crate::ops::{Drawn, Draws};

/// Probabilities are summed in blocks, so that finding a token does not walk the whole vocabulary.
const BLOCK: usize = 512;

pub(crate) fn rows(logits: &Tensor, draws: &[Draws], sampling: &Sampling) -> Result<Option<Vec<Vec<Drawn>>>> {
    let row = |(logits, Draws { bans_stops, uniforms }): (&[f32], &Draws)| {
        let banned = if *bans_stops { &sampling.stop_ids[..] } else { &[] };
        let distribution = Distribution::new(logits, sampling.temperature, sampling.top_p, banned)?;
        let drawn = |(token, log_prob)| Drawn { token, log_prob, entropy: distribution.entropy };
        Some(uniforms.iter().map(|&uniform| drawn(distribution.draw(uniform))).collect())
    };
    Ok(read(logits)?.par_chunks(logits.dim(1)?).zip(draws).map(row).collect())
}

/// The distribution of a sequence's next token.
struct Distribution<'a> {
    logits: &'a [f32],
    /// The log of the softmax's denominator, in units of logits / temperature.
    log_total: f32,
    temperature: f32,
    /// In nats, before anything is ruled out.
    entropy: f32,
    /// Proportional to the probabilities that tokens are drawn with.
    weights: Vec<f32>,
    greedy: bool,
}

impl<'a> Distribution<'a> {
    /// `None` if a logit is not finite. A temperature of 0 is greedy, and reports probabilities at 1.
    fn new(logits: &'a [f32], temperature: f32, top_p: f32, banned: &[u32]) -> Option<Self> {
        let greedy = temperature == 0.0;
        let temperature = if greedy { 1.0 } else { temperature };
        wide(
            #[inline(always)]
            || {
                let (mut weights, most) = (logits.to_vec(), max(logits));
                weigh(&mut weights, most, temperature);
                let total = sum(&weights);
                let log_total = most / temperature + total.ln();
                let entropy = log_total - dot(&weights, logits) / total / temperature;
                if !banned.is_empty() {
                    weights.copy_from_slice(logits);
                    banned
                        .iter()
                        .filter(|&&id| (id as usize) < logits.len())
                        .for_each(|&id| weights[id as usize] = f32::NEG_INFINITY);
                    let most = max(&weights);
                    weigh(&mut weights, most, temperature);
                }
                if top_p < 1.0 && !greedy {
                    keep_nucleus(&mut weights, top_p);
                }
                entropy.is_finite().then_some(Self {
                    logits,
                    log_total,
                    temperature,
                    entropy: entropy.max(0.0),
                    weights,
                    greedy,
                })
            },
        )
    }

    /// The token at `uniform`, from 0 to 1, and its log-probability before anything was ruled out: what the
    /// trainer computes for it.
    fn draw(&self, uniform: f64) -> (u32, f32) {
        let token = if self.greedy {
            self.weights.iter().position(|&weight| weight == 1.0).unwrap_or(0)
        } else {
            let mut sums = Vec::with_capacity(self.weights.len().div_ceil(BLOCK));
            wide(
                #[inline(always)]
                || {
                    for block in self.weights.chunks(BLOCK) {
                        sums.push(sum(block));
                    }
                },
            );
            let mut left = uniform * sums.iter().map(|&sum| f64::from(sum)).sum::<f64>();
            let first = find(&sums, &mut left) * BLOCK;
            first + find(&self.weights[first..self.weights.len().min(first + BLOCK)], &mut left)
        };
        (token as u32, self.logits[token] / self.temperature - self.log_total)
    }
}

#[inline(always)]
fn weigh(logits: &mut [f32], most: f32, temperature: f32) {
    for logit in logits {
        *logit = exp((*logit - most) * (1.0 / temperature));
    }
}

/// The index at which the running sum of `weights` passes `left`, which loses the weights before it. It is
/// never that of a zero weight, however the sums round.
fn find(weights: &[f32], left: &mut f64) -> usize {
    let last = weights.iter().rposition(|&weight| weight > 0.0).unwrap_or(0);
    let passes = |&weight: &f32| {
        let passes = *left < f64::from(weight);
        *left -= if passes { 0.0 } else { f64::from(weight) };
        passes
    };
    weights[..last].iter().position(passes).unwrap_or(last)
}

/// Zeroes all but the fewest largest weights that hold `top_p` of the total.
#[inline(always)]
fn keep_nucleus(weights: &mut [f32], top_p: f32) {
    let total = sum(weights);
    // All the weights below this together hold less than the rest, so they need no sorting.
    let floor = ((1.0 - top_p) * total / weights.len() as f32).min(1.0);
    let mut candidates: Vec<(usize, f32)> =
        weights.iter().copied().enumerate().filter(|(_, weight)| *weight >= floor).collect();
    candidates.sort_by(|a, b| b.1.total_cmp(&a.1));
    weights.fill(0.0);
    let mut held = 0.0;
    for (token, weight) in candidates {
        weights[token] = weight;
        held += f64::from(weight);
        if held >= f64::from(top_p * total) {
            break;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The share of an even grid of draws that each of four tokens gets, spread over several blocks.
    fn shares(temperature: f32, top_p: f32, banned: &[u32]) -> Vec<f64> {
        let mut logits = vec![-1e4; 2000];
        let tokens = [0, 511, 512, 1999];
        tokens.iter().zip([0.1f32, 0.4, 0.2, 0.3]).for_each(|(&token, p)| logits[token] = p.ln());
        let distribution = Distribution::new(&logits, temperature, top_p, banned).unwrap();
        let draws: Vec<_> =
            (0..900).map(|i| distribution.draw((f64::from(i) + 0.5) / 900.0).0 as usize).collect();
        tokens.iter().map(|token| draws.iter().filter(|draw| *draw == token).count() as f64).collect()
    }

    #[test]
    fn draws_follow_temperature_top_p_and_bans() {
        assert_eq!(shares(1.0, 1.0, &[]), [90.0, 360.0, 180.0, 270.0]);
        assert_eq!(shares(0.5, 1.0, &[]), [30.0, 480.0, 120.0, 270.0]);
        assert_eq!(shares(1.0, 0.85, &[]), [0.0, 400.0, 200.0, 300.0]);
        assert_eq!(shares(1.0, 1.0, &[511]), [150.0, 0.0, 300.0, 450.0]);
        assert_eq!(shares(0.0, 1.0, &[]), [0.0, 900.0, 0.0, 0.0]);
        assert_eq!(shares(0.0, 1.0, &[511]), [0.0, 0.0, 0.0, 900.0]);
    }

    #[test]
    fn logits_that_are_not_finite_give_no_distribution() {
        for bad in [f32::NAN, f32::INFINITY] {
            assert!(Distribution::new(&[0.0, bad, 1.0], 1.0, 0.9, &[]).is_none());
        }
    }
}
