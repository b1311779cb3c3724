//! The training loop.

use std::fs;
use std::path::Path;
use std::time::Instant;

use progrs_core::{Pipeline, PipelineError};
use progrs_study::run::{Checkpoint, Log, RunFolder};
use serde::{Deserialize, Serialize};

use crate::learner::Learner;
use crate::rollouts::Collector;
use crate::{Error, Event, Job, Metrics, Monitor, Result, eval};

const POSITION: &str = "position.json";

/// How a call to [`train`] ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// Every step is done, and `model/` is written.
    Finished,
    /// The folder already held the finished run, and was left as it was.
    AlreadyFinished,
    /// The monitor stopped the run, which is saved after this step.
    Stopped(usize),
}

/// Where a run stands. With the weights and the optimiser, it is all that resuming needs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Position {
    step: usize,
    /// The problems taken from the order.
    drawn: usize,
    /// Whether the weights of `step` have been evaluated.
    evaluated: bool,
}

impl Position {
    fn read(checkpoint: &Checkpoint) -> Result<Self> {
        let path = checkpoint.dir.join(POSITION);
        let read = || -> progrs_core::Result<Self> { Ok(serde_json::from_slice(&fs::read(&path)?)?) };
        read().map_err(|cause| Error::Invalid(format!("{}: {cause}", path.display())))
    }
}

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
    let run = RunFolder::open(dir, &job.config, job.fingerprints()?)?;
    if run.finished_at() == Some(job.config.train.steps) {
        return Ok(Ending::AlreadyFinished);
    }
    let pipeline = pipeline()?;
    let position = run.checkpoint().map(Position::read).transpose()?.unwrap_or_default();
    let learner = Learner::new(job, run.checkpoint().map(|checkpoint| (&*checkpoint.dir, checkpoint.step)))?;
    let collector = Collector::new(job, &problems.problems, &pipeline);
    let mut trainer =
        Trainer { job, pipeline: &pipeline, collector, learner, run, position, saved: position, monitor };
    monitor.observe(Event::Started(position.step));
    match trainer.run() {
        Ok(()) => Ok(Ending::Finished),
        Err(Error::Interrupted) => trainer.checkpoint().map(|()| Ending::Stopped(trainer.position.step)),
        Err(failure @ Error::Reward(_)) => {
            match trainer.checkpoint() {
                Ok(()) => tracing::info!(
                    "the run is saved after step {}; the same command resumes it",
                    trainer.position.step
                ),
                Err(error) => tracing::error!("{error}"),
            }
            Err(failure)
        }
        Err(error) => Err(error),
    }
}

struct Trainer<'a> {
    job: &'a Job,
    pipeline: &'a Pipeline,
    collector: Collector<'a>,
    learner: Learner<'a>,
    run: RunFolder,
    position: Position,
    /// The position of the last checkpoint.
    saved: Position,
    monitor: &'a dyn Monitor,
}

impl Trainer<'_> {
    fn run(&mut self) -> Result<()> {
        let (train, eval) = (&self.job.config.train, &self.job.config.eval);
        loop {
            let Position { step, evaluated, .. } = self.position;
            // Only 0 is a multiple of 0.
            let due = |every| step == train.steps || step.is_multiple_of(every);
            if due(eval.every) && !evaluated {
                self.evaluate()?;
            }
            if due(train.checkpoint_every) && step > 0 {
                self.checkpoint()?;
            }
            if step == train.steps {
                return Ok(self.run.save_model(step, |dir| Ok(self.learner.save_model(dir)?))?);
            }
            self.step()?;
        }
    }

    /// Sample, reward, update, record.
    fn step(&mut self) -> Result<()> {
        let (step, start) = (self.position.step + 1, Instant::now());
        let rollouts =
            self.collector.collect(&self.learner.policy, step, self.position.drawn, self.monitor)?;
        let update = self.learner.update(&rollouts, step, self.monitor)?;
        let metrics = Metrics::new(step, start.elapsed().as_secs_f64(), &rollouts, update);

        for episode in &rollouts.episodes {
            self.run.append(Log::Rollouts, &episode.record(step))?;
        }
        self.run.append(Log::Metrics, &metrics)?;
        self.position = Position { step, drawn: self.position.drawn + rollouts.drawn(), evaluated: false };
        if let Some(failure) =
            rollouts.episodes.iter().flat_map(|e| &e.scored.rollouts).find_map(|r| r.as_ref().err())
        {
            tracing::warn!(
                "step {step} left out {} of its rollouts; the first because {failure}",
                metrics.excluded
            );
        }
        self.monitor.observe(Event::Step(&metrics));
        Ok(())
    }

    /// Nothing is logged until every benchmark is done, so that an interruption leaves no half.
    fn evaluate(&mut self) -> Result<()> {
        for line in eval::during_training(
            self.job,
            &self.learner.policy,
            self.pipeline,
            self.position.step,
            self.monitor,
        )? {
            self.run.append(Log::Eval, &line)?;
        }
        self.position.evaluated = true;
        Ok(())
    }

    fn checkpoint(&mut self) -> Result<()> {
        let Self { learner, position, .. } = self;
        if *position != self.saved {
            learner.check_finite()?;
            self.run.save_checkpoint(position.step, |dir| {
                fs::write(dir.join(POSITION), serde_json::to_vec(position)?)?;
                Ok(learner.save_state(dir)?)
            })?;
            self.saved = *position;
        }
        Ok(())
    }
}
