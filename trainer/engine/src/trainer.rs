//! Training a policy.

use std::path::Path;
use std::time::Instant;

use progrs_core::{Pipeline, PipelineError};
use progrs_study::run::{Log, RunFolder};
use serde_json::Value;

use crate::course::{Course, follow};
use crate::learner::Learner;
use crate::rollouts::{Collector, Rollouts};
use crate::{Ending, Event, Job, Metrics, Monitor, Result, Stage, eval};

/// Trains `job` in the folder `dir`, or resumes the run that is there.
///
/// `pipeline` is called once it is clear that there is work to do, as it may load a model. If a reward
/// component fails, the last whole step is saved before the error is returned.
pub fn train(
    job: &Job,
    pipeline: impl FnOnce() -> Result<Pipeline, PipelineError>,
    dir: &Path,
    monitor: &dyn Monitor,
) -> Result<Ending> {
    let problems = job.trainable()?;
    job.find_devices()?;
    let run = RunFolder::open(dir, &job.config, job.training_fingerprints()?)?;
    if run.finished_at() == Some(job.config.train.steps) {
        return Ok(Ending::AlreadyFinished);
    }
    let pipeline = pipeline()?;
    let learner = Learner::new(job, run.checkpoint())?;
    let collector = Collector::new(job, &problems.problems, &pipeline);
    follow(Trainer { job, pipeline: &pipeline, collector, learner }, run, &job.config, monitor)
}

struct Trainer<'a> {
    job: &'a Job,
    pipeline: &'a Pipeline,
    collector: Collector<'a>,
    learner: Learner<'a>,
}

impl Course for Trainer<'_> {
    const STAGE: Stage = Stage::Policy;

    /// Sample, reward, update, record.
    fn step(&mut self, step: usize, drawn: usize, run: &RunFolder, monitor: &dyn Monitor) -> Result<usize> {
        let start = Instant::now();
        let rollouts = self.collector.collect(&self.learner.policy, step, drawn, monitor)?;
        let update = self.learner.update(&rollouts, step, monitor)?;
        let metrics = Metrics::new(step, start.elapsed().as_secs_f64(), &rollouts, update);

        for episode in &rollouts.episodes {
            run.append(Log::Rollouts, &episode.record(step))?;
        }
        run.append(Log::Metrics, &metrics)?;
        warn_of_omissions(&metrics, &rollouts);
        monitor.observe(Event::Step(&metrics));
        Ok(rollouts.drawn())
    }

    fn evaluate(&mut self, step: usize, monitor: &dyn Monitor) -> Result<Vec<Value>> {
        eval::during_training(self.job, &self.learner.policy, self.pipeline, step, monitor)
    }

    fn check(&mut self) -> Result<()> {
        crate::optimizer::check_finite(&mut self.learner.policy.decoder)
    }

    fn save_state(&mut self, dir: &Path) -> Result<()> {
        self.learner.optimizer.save(&mut self.learner.policy.decoder, dir)
    }

    fn finish(&mut self, step: usize, run: &mut RunFolder) -> Result<()> {
        Ok(run.save_model(step, |dir| Ok(self.learner.save_model(dir)?))?)
    }
}

fn warn_of_omissions(metrics: &Metrics, rollouts: &Rollouts) {
    let Metrics { step, excluded, skipped_prompts, bad_gold, .. } = *metrics;
    let mut results = rollouts.episodes.iter().flat_map(|episode| &episode.scored.rollouts);
    if let Some(failure) = results.find_map(|result| result.as_ref().err()) {
        tracing::warn!("step {step} left out {excluded} of its rollouts; the first because {failure}");
    }
    if skipped_prompts > 0 {
        tracing::warn!("step {step} passed over {skipped_prompts} prompts; see rollout.max_prompt_tokens");
    }
    if bad_gold > 0 {
        tracing::warn!("step {step} has {bad_gold} rollouts whose gold cannot be read; see `progrs check`");
    }
}
