//! The second half of a step: turning advantages into new weights.

use std::path::Path;
use std::time::Instant;

use progrs_model::{Decoder, Matrices};
use progrs_study::run::Checkpoint;
use serde::Serialize;

use crate::memory::MicroBatching;
use crate::micro_batch::{self, MicroBatch, Token};
use crate::monitor::proceed;
use crate::optimizer::{Optimizer, learning_rate};
use crate::out_of_memory::Phase;
use crate::prm::Plan;
use crate::rollouts::Rollouts;
use crate::{Event, Job, Monitor, Policy, Result, loss};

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
    pub optimizer: Optimizer,
    /// The start model, if the loss has a KL term.
    reference: Option<Decoder>,
}

impl<'a> Learner<'a> {
    /// Starts from the job's model, or from a checkpoint.
    pub fn new(job: &'a Job, checkpoint: Option<&Checkpoint>) -> Result<Self> {
        Self::load(job, checkpoint).map_err(|error| Phase::Loading.blame(error))
    }

    fn load(job: &'a Job, checkpoint: Option<&Checkpoint>) -> Result<Self> {
        let matrices = if job.lora().is_none() { Matrices::Exact } else { Matrices::Rounded };
        let footprint = job.training_footprint(Plan::on_gpu(&job.config.reward)?.as_ref());
        let decoder = job.placement().load(&job.files, matrices)?;
        let mut policy = Policy { decoder, prompter: &job.prompter, footprint };
        let decoder = &mut policy.decoder;
        if job.lora().is_none() {
            decoder.train_all()?;
        }
        // Taken before adapters are added, the reference shares their frozen base.
        let reference = (job.config.loss.kl_weight > 0.0).then(|| decoder.snapshot()).transpose()?;
        if let Some(spec) = job.lora() {
            decoder.add_lora(&spec, job.config.seed)?;
        }
        let optimizer = Optimizer::new(decoder, checkpoint, job.config.train.updates_per_batch)?;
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
        self.make_updates(rollouts, step, monitor).map_err(|error| Phase::Updating.blame(error))
    }

    fn make_updates(
        &mut self,
        rollouts: &Rollouts,
        step: usize,
        monitor: &dyn Monitor,
    ) -> Result<UpdateMetrics> {
        let (config, decoder) = (&self.job.config, &mut self.policy.decoder);
        let (updates_per_batch, temperature) =
            (config.train.updates_per_batch, config.rollout.temperature as f32);
        let MicroBatching { tokens, activation_bytes } = self.policy.footprint.micro_batching();
        let learning_rate = learning_rate(&config.train, config.train.learning_rate, step);
        let batches = micro_batch::pack(rollouts, config, tokens)?;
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

            let start = Instant::now();
            let norm = self.optimizer.step(decoder, &config.train, learning_rate, metrics.loss)?;
            metrics.grad_norm += norm / updates_per_batch as f64;
            metrics.optimizer_seconds += start.elapsed().as_secs_f64();
        }
        Ok(metrics)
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
