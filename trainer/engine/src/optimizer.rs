//! The `[train]` table's optimiser and schedule, and what of them a checkpoint holds.

use std::f64::consts::PI;
use std::path::Path;

use progrs_model::{AdamSettings, AdamW, Decoder, TensorFiles, write_tensors};
use progrs_study::config::{Schedule, TrainConfig};
use progrs_study::run::Checkpoint;

use crate::{Error, Result};

const WEIGHTS: &str = "weights.safetensors";
const OPTIMIZER: &str = "optimizer.safetensors";

/// AdamW, which refuses what is not finite.
pub(crate) struct Optimizer(AdamW);

impl Optimizer {
    /// A new optimiser, or the checkpoint's, whose weights it then also puts in the decoder.
    pub fn new(
        decoder: &mut Decoder,
        checkpoint: Option<&Checkpoint>,
        updates_per_step: usize,
    ) -> Result<Self> {
        let Some(Checkpoint { step, dir }) = checkpoint else { return Ok(Self(AdamW::new(decoder)?)) };
        decoder.restore(&TensorFiles::open(&[dir.join(WEIGHTS)])?)?;
        Ok(Self(AdamW::load(decoder, &dir.join(OPTIMIZER), step * updates_per_step)?))
    }

    /// Applies the gradient of `loss` that the decoder has gathered, and returns its norm.
    pub fn step(
        &mut self,
        decoder: &mut Decoder,
        train: &TrainConfig,
        learning_rate: f64,
        loss: f64,
    ) -> Result<f64> {
        if !loss.is_finite() {
            return Err(Error::NotFinite("the loss is"));
        }
        let TrainConfig { betas, epsilon, weight_decay, max_grad_norm, .. } = *train;
        let norm = self
            .0
            .step(decoder, AdamSettings { learning_rate, betas, epsilon, weight_decay, max_grad_norm })?;
        if norm.is_finite() { Ok(norm) } else { Err(Error::NotFinite("the gradient is")) }
    }

    /// Writes the trained weights and the optimiser's state into a checkpoint's folder.
    pub fn save(&self, decoder: &mut Decoder, dir: &Path) -> Result<()> {
        write_tensors(&dir.join(WEIGHTS), &decoder.trained_tensors())?;
        Ok(self.0.save(&dir.join(OPTIMIZER))?)
    }
}

/// Refuses weights that an update has blown up.
pub(crate) fn check_finite(decoder: &mut Decoder) -> Result<()> {
    if decoder.is_finite()? { Ok(()) } else { Err(Error::NotFinite("the weights are")) }
}

/// The learning rate of `step`, counted from 1, which is `peak` at the end of the warm-up.
/// No step has a rate of 0, which would waste its rollouts.
pub(crate) fn learning_rate(train: &TrainConfig, peak: f64, step: usize) -> f64 {
    if step <= train.warmup_steps {
        return peak * step as f64 / train.warmup_steps as f64;
    }
    let progress = (step - 1 - train.warmup_steps) as f64 / (train.steps - train.warmup_steps) as f64;
    peak * match train.schedule {
        Schedule::Constant => 1.0,
        Schedule::Linear => 1.0 - progress,
        Schedule::Cosine => 0.5 * (1.0 + (PI * progress).cos()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn schedules_warm_up_and_then_decay() {
        let rates = |schedule| {
            let train = TrainConfig { steps: 6, warmup_steps: 2, schedule, ..TrainConfig::default() };
            [1, 2, 3, 4, 5, 6].map(|step| learning_rate(&train, 100.0, step).round())
        };
        assert_eq!(rates(Schedule::Constant), [50.0, 100.0, 100.0, 100.0, 100.0, 100.0]);
        assert_eq!(rates(Schedule::Linear), [50.0, 100.0, 100.0, 75.0, 50.0, 25.0]);
        assert_eq!(rates(Schedule::Cosine), [50.0, 100.0, 100.0, 85.0, 50.0, 15.0]);
    }
}
