//! The second half of a step: turning advantages into new weights. Also what of that a checkpoint holds.

use std::f64::consts::PI;
use std::path::Path;
use std::time::Instant;

use progrs_model::{AdamSettings, AdamW, Decoder, TensorFiles, write_tensors};
use progrs_study::config::{Schedule, TrainConfig};
use serde::Serialize;

use crate::micro_batch::{self, MicroBatch, Token};
use crate::monitor::proceed;
use crate::rollouts::Rollouts;
use crate::{Error, Event, Job, Monitor, Policy, Result, loss};

const WEIGHTS: &str = "weights.safetensors";
const OPTIMIZER: &str = "optimizer.safetensors";

/// What a step's updates did. Means are over the updates, and then over the tokens that were computed.
#[derive(Clone, Debug, Default, Serialize)]
pub struct UpdateMetrics {
    /// The objective, negated.
    pub loss: f64,
    /// The gradient's norm before clipping.
    pub grad_norm: f64,
    /// The step's learning rate.
    pub learning_rate: f64,
    /// The share of tokens whose ratio was clipped.
    pub clip_fraction: f64,
    /// The estimated KL divergence per token from the start model; 0 unless `loss.kl_weight` is set.
    pub kl: f64,
    /// The mean absolute difference between the sampler's and the trainer's log-probabilities.
    pub sampler_gap: f64,
    /// The largest such difference.
    pub sampler_gap_max: f64,
    /// Time in forward and backward passes.
    pub gradient_seconds: f64,
    /// Time in the optimiser.
    pub optimizer_seconds: f64,
}

/// The policy, and all that changes it.
pub(crate) struct Learner<'a> {
    job: &'a Job,
    pub policy: Policy<'a>,
    optimizer: AdamW,
    /// The start model, if the loss has a KL term.
    reference: Option<Decoder>,
}

impl<'a> Learner<'a> {
    /// Starts from the job's model, or from a checkpoint's folder and step.
    pub fn new(job: &'a Job, checkpoint: Option<(&Path, usize)>) -> Result<Self> {
        let mut policy = Policy::load(job)?;
        let decoder = &mut policy.decoder;
        if job.lora().is_none() {
            decoder.train_all()?;
        }
        // Taken before adapters are added, the reference shares their frozen base.
        let reference = (job.config.loss.kl_weight > 0.0).then(|| decoder.snapshot()).transpose()?;
        if let Some(spec) = job.lora() {
            decoder.add_lora(&spec, job.config.seed)?;
        }
        let optimizer = match checkpoint {
            Some((dir, step)) => {
                decoder.restore(&TensorFiles::open(&[dir.join(WEIGHTS)])?)?;
                AdamW::load(decoder, &dir.join(OPTIMIZER), step * job.config.train.updates_per_batch)?
            }
            None => AdamW::new(decoder)?,
        };
        Ok(Self { job, policy, optimizer, reference })
    }

    /// Makes the updates of `step`. It is interrupted only before the first, so that the weights are always
    /// those of a whole step.
    pub fn update(
        &mut self,
        rollouts: &Rollouts,
        step: usize,
        monitor: &dyn Monitor,
    ) -> Result<UpdateMetrics> {
        let (config, decoder) = (&self.job.config, &mut self.policy.decoder);
        let TrainConfig {
            betas,
            epsilon,
            weight_decay,
            max_grad_norm,
            updates_per_batch,
            activation_gib,
            ..
        } = config.train;
        let (temperature, activation_bytes) =
            (config.rollout.temperature as f32, (activation_gib * f64::from(1 << 30)) as usize);
        let learning_rate = learning_rate(&config.train, step);
        let batches = micro_batch::pack(rollouts, config)?;
        let computed: usize = batches.iter().flat_map(|batch| &batch.tokens).map(|token| token.copies).sum();
        let mut metrics = UpdateMetrics { learning_rate, ..UpdateMetrics::default() };
        let (mut old, mut reference) = (Vec::<Vec<f32>>::new(), Vec::new());

        for update in 0..updates_per_batch {
            let start = Instant::now();
            for (index, MicroBatch { batch, tokens }) in batches.iter().enumerate() {
                monitor.observe(Event::Updated { done: index, total: batches.len() });
                if update == 0 {
                    proceed(monitor)?;
                    reference.push(
                        self.reference
                            .as_ref()
                            .map(|model| model.log_probs(batch, temperature))
                            .transpose()?,
                    );
                }
                let log_probs = decoder.backward(batch, temperature, activation_bytes, |at, log_prob| {
                    let Token { advantage, weight, copies, sampled } = tokens[at];
                    // On the first update the policy is the one that sampled, so the ratio is exactly 1.
                    let old = old.get(index).map_or(log_prob, |old| old[at]);
                    let reference = reference[index].as_ref().map(|reference| f64::from(reference[at]));
                    let term = loss::term(&config.loss, advantage, log_prob.into(), old.into(), reference);
                    let (share, gap) = (
                        copies as f64 / (computed * updates_per_batch) as f64,
                        f64::from(old - sampled).abs(),
                    );
                    metrics.loss += term.loss * weight / updates_per_batch as f64;
                    metrics.kl += term.kl * share;
                    metrics.clip_fraction += f64::from(u8::from(term.clipped)) * share;
                    metrics.sampler_gap += gap * share;
                    metrics.sampler_gap_max = metrics.sampler_gap_max.max(gap);
                    (term.slope * weight) as f32
                })?;
                old.extend((update == 0).then_some(log_probs));
            }
            metrics.gradient_seconds += start.elapsed().as_secs_f64();
            if !metrics.loss.is_finite() {
                return Err(Error::NotFinite("the loss is"));
            }

            let start = Instant::now();
            let norm = self
                .optimizer
                .step(decoder, AdamSettings { learning_rate, betas, epsilon, weight_decay, max_grad_norm })?;
            if !norm.is_finite() {
                return Err(Error::NotFinite("the gradient is"));
            }
            metrics.grad_norm += norm / updates_per_batch as f64;
            metrics.optimizer_seconds += start.elapsed().as_secs_f64();
        }
        Ok(metrics)
    }

    /// Refuses weights that an update has blown up, before they replace a good checkpoint.
    pub fn check_finite(&mut self) -> Result<()> {
        if self.policy.decoder.is_finite()? { Ok(()) } else { Err(Error::NotFinite("the weights are")) }
    }

    /// Writes the trained weights and the optimiser's state into a checkpoint's folder.
    pub fn save_state(&mut self, dir: &Path) -> Result<()> {
        write_tensors(&dir.join(WEIGHTS), &self.policy.decoder.trained_tensors())?;
        Ok(self.optimizer.save(&dir.join(OPTIMIZER))?)
    }

    /// Writes a folder that transformers or PEFT loads.
    pub fn save_model(&mut self, dir: &Path) -> Result<()> {
        let tensors = self.policy.decoder.trained_tensors();
        match self.job.lora() {
            Some(spec) => Ok(self.job.files.save_adapter(dir, &spec, &tensors)?),
            None => Ok(self.job.files.save_model(dir, &tensors)?),
        }
    }
}

/// The learning rate of `step`, counted from 1. No step has a rate of 0, which would waste its rollouts.
fn learning_rate(train: &TrainConfig, step: usize) -> f64 {
    if step <= train.warmup_steps {
        return train.learning_rate * step as f64 / train.warmup_steps as f64;
    }
    let progress = (step - 1 - train.warmup_steps) as f64 / (train.steps - train.warmup_steps) as f64;
    train.learning_rate
        * match train.schedule {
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
            let train = TrainConfig {
                steps: 6,
                warmup_steps: 2,
                learning_rate: 100.0,
                schedule,
                ..TrainConfig::default()
            };
            [1, 2, 3, 4, 5, 6].map(|step| learning_rate(&train, step).round())
        };
        assert_eq!(rates(Schedule::Constant), [50.0, 100.0, 100.0, 100.0, 100.0, 100.0]);
        assert_eq!(rates(Schedule::Linear), [50.0, 100.0, 100.0, 75.0, 50.0, 25.0]);
        assert_eq!(rates(Schedule::Cosine), [50.0, 100.0, 100.0, 85.0, 50.0, 15.0]);
    }
}
