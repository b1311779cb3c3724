//! log softmax(logits / temperature) at one token per row.

use candle_core::{Result, Tensor};
use rayon::prelude::*;

use super::storage::{read, write};
use crate::kernels::vector::{exponentiate, scale};
use crate::kernels::wide;
use crate::ops::LogProbs;

/// Leaves in `rows` the probabilities, each row times its entry in `totals`.
pub(crate) fn forward(logits: Tensor, targets: &[u32], temperature: f32) -> Result<LogProbs<'_>> {
    let vocabulary = logits.dim(1)?;
    let row = |(row, &target): (&mut [f32], &u32)| {
        let logit = row[target as usize];
        let (most, total) = wide(
            #[inline(always)]
            || exponentiate(row, 1.0 / temperature),
        );
        ((logit - most) / temperature - total.ln(), total)
    };
    let (values, totals): (_, Vec<f32>) =
        write(&logits, |logits| logits.par_chunks_mut(vocabulary).zip(targets).map(row).unzip())?;
    Ok(LogProbs { values, totals: Tensor::new(totals, logits.device())?, rows: logits, targets, temperature })
}

pub(crate) fn backward(forward: LogProbs, d_values: &[f32]) -> Result<Tensor> {
    let LogProbs { rows, totals, targets, temperature, .. } = forward;
    let (vocabulary, totals) = (rows.dim(1)?, &*read(&totals)?);
    write(&rows, |weights| {
        weights.par_chunks_mut(vocabulary).enumerate().for_each(|(index, row)| {
            let slope = d_values[index] / temperature;
            wide(
                #[inline(always)]
                || scale(row, -slope / totals[index]),
            );
            row[targets[index] as usize] += slope;
        })
    })?;
    Ok(rows)
}
