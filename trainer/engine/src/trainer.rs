//! Training a policy.

use std::path::Path;
use std::time::Instant;

use progrs_core::{Pipeline, PipelineError};
use progrs_study::run::{Log, RunFolder};
use serde_json::Value;

use crate::course::{Course, follow};
use crate::learner::Learner;
use crate::rollouts::Collector;
use crate::watch::{Watch, require_training};
use crate::{Ending, Event, Job, Metrics, Monitor, Result, Stage, can_learn, eval, settle_precision};

/// Trains `job` in the folder `dir`, or resumes the run that is there.
///
/// `pipeline` is called once it is clear that there is work to do, as it may load a model. If a reward
/// component fails, the last whole step is saved before the error is returned. A run in which no rollout ever had an
/// advantage ends with [`NothingTrained`](crate::Error::NothingTrained).
pub fn train(
    job: &Job,
    pipeline: impl FnOnce() -> Result<Pipeline, PipelineError>,
    dir: &Path,
    monitor: &dyn Monitor,
) -> Result<Ending> {
    let problems = job.trainable()?;
    can_learn(&job.config)?;
    job.find_devices()?;
    let run = RunFolder::open(dir, &settle_precision(&job.config, false)?, job.training_fingerprints()?)?;
    if run.finished_at() == Some(job.config.train.steps) {
        return require_training(dir, job).map(|()| Ending::AlreadyFinished);
    }
    let watch = Watch::start(job, dir)?;
    let pipeline = pipeline()?;
    let learner = Learner::new(job, run.checkpoint())?;
    let collector = Collector::new(job, &problems.problems, &pipeline);
    match follow(Trainer { job, pipeline: &pipeline, collector, learner, watch }, run, &job.config, monitor)?
    {
        Ending::Finished => require_training(dir, job).map(|()| Ending::Finished),
        other => Ok(other),
    }
}

struct Trainer<'a> {
    job: &'a Job,
    pipeline: &'a Pipeline,
    collector: Collector<'a>,
    learner: Learner<'a>,
    watch: Watch<'a>,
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
        monitor.observe(Event::Step(&metrics));
        self.watch.step(&metrics, &rollouts);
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
