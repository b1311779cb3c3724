//! log softmax(logits / temperature) at one token per row.

use candle_core::{Result, Tensor, bail};
use rayon::prelude::*;

use super::storage::write;
use crate::kernels::vector::{exponentiate, scale};
use crate::kernels::wide;

/// The result of the forward pass, which has taken over the logits' memory.
pub(crate) struct LogProbs<'a> {
    pub values: Vec<f32>,
    /// The probabilities, each row times its entry in `totals`.
    weights: Tensor,
    totals: Vec<f32>,
    targets: &'a [u32],
    temperature: f32,
}

pub(crate) fn forward(logits: Tensor, targets: &[u32], temperature: f32) -> Result<LogProbs<'_>> {
    let vocabulary = logits.dim(1)?;
    if let Some(token) = targets.iter().find(|&&token| token as usize >= vocabulary) {
        bail!("the token id {token} is outside the model's vocabulary of {vocabulary}");
    }
    let row = |(row, &target): (&mut [f32], &u32)| {
        let logit = row[target as usize];
        let (most, total) = wide(
            #[inline(always)]
            || exponentiate(row, 1.0 / temperature),
        );
        ((logit - most) / temperature - total.ln(), total)
    };
    let (values, totals) =
        write(&logits, |logits| logits.par_chunks_mut(vocabulary).zip(targets).map(row).unzip())?;
    Ok(LogProbs { values, weights: logits, totals, targets, temperature })
}

impl LogProbs<'_> {
    /// The gradient of the logits, given that of each log-probability.
    pub fn backward(self, d_values: &[f32]) -> Result<Tensor> {
        let vocabulary = self.weights.dim(1)?;
        write(&self.weights, |weights| {
            weights.par_chunks_mut(vocabulary).enumerate().for_each(|(index, row)| {
                let slope = d_values[index] / self.temperature;
                wide(
                    #[inline(always)]
                    || scale(row, -slope / self.totals[index]),
                );
                row[self.targets[index] as usize] += slope;
            })
        })?;
        Ok(self.weights)
    }
}
