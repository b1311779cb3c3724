//! The loop that every kind of run shares: when to evaluate, save and stop, and how to resume.

use std::fs;
use std::path::Path;

use progrs_study::Config;
use progrs_study::run::{Log, RunFolder};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Error, Event, Monitor, Result, Stage};

const POSITION: &str = "position.json";

/// How a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// Every step is done, and `model/` is written.
    Finished,
    /// The folder already held the finished run, and was left as it was.
    AlreadyFinished,
    /// The monitor stopped the run, which is saved after this step of its current [`Stage`].
    Stopped(usize),
}

/// What the steps of one kind of run do.
///
/// A method that returns [`Error::Interrupted`] or [`Error::Reward`] must leave the state and the logs as they
/// were after the last whole step, because they are then saved.
pub(crate) trait Course {
    const STAGE: Stage;

    /// Makes and logs `step`, counted from 1, after earlier ones have drawn `drawn` items of the data. Returns
    /// how many more it drew.
    fn step(&mut self, step: usize, drawn: usize, run: &RunFolder, monitor: &dyn Monitor) -> Result<usize>;

    /// The lines of `eval.jsonl` for the state after `step`.
    fn evaluate(&mut self, _step: usize, _monitor: &dyn Monitor) -> Result<Vec<Value>> {
        Ok(Vec::new())
    }

    /// Refuses a state that should not replace a good checkpoint.
    fn check(&mut self) -> Result<()> {
        Ok(())
    }

    /// Writes what resuming needs into a checkpoint's folder.
    fn save_state(&mut self, _dir: &Path) -> Result<()> {
        Ok(())
    }

    /// Follows the checkpoint of the last step.
    fn finish(&mut self, _step: usize, _run: &mut RunFolder) -> Result<()> {
        Ok(())
    }
}

/// Where a run stands. With the course's own state, it is all that resuming needs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Position {
    step: usize,
    /// The items taken from the data's order.
    drawn: usize,
    /// Whether the state after `step` has been evaluated.
    evaluated: bool,
}

impl Position {
    fn of(run: &RunFolder) -> Result<Self> {
        let Some(checkpoint) = run.checkpoint() else { return Ok(Self::default()) };
        let path = checkpoint.dir.join(POSITION);
        let read = || -> progrs_core::Result<Self> { Ok(serde_json::from_slice(&fs::read(&path)?)?) };
        read().map_err(|cause| Error::Invalid(format!("{}: {cause}", path.display())))
    }
}

/// Takes `course`, which is in the state of the run's latest checkpoint, to `train.steps`. If a reward component
/// fails, the last whole step is saved before the error is returned.
pub(crate) fn follow<C: Course>(
    course: C,
    run: RunFolder,
    config: &Config,
    monitor: &dyn Monitor,
) -> Result<Ending> {
    let position = Position::of(&run)?;
    let (done, steps) = (position.step, config.train.steps);
    monitor.observe(Event::Started { stage: C::STAGE, dir: run.path(), done, steps });
    let mut runner = Runner { course, run, position, saved: position };
    match runner.run(config, monitor) {
        Ok(()) => Ok(Ending::Finished),
        Err(Error::Interrupted) => runner.checkpoint().map(|()| Ending::Stopped(runner.position.step)),
        Err(failure @ Error::Reward(_)) => {
            match runner.checkpoint() {
                Ok(()) => tracing::info!(
                    "the run is saved after step {}; the same command resumes it",
                    runner.position.step
                ),
                Err(error) => tracing::error!("{error}"),
            }
            Err(failure)
        }
        Err(error) => Err(error),
    }
}

struct Runner<C> {
    course: C,
    run: RunFolder,
    position: Position,
    /// The position of the last checkpoint.
    saved: Position,
}

impl<C: Course> Runner<C> {
    fn run(&mut self, Config { train, eval, .. }: &Config, monitor: &dyn Monitor) -> Result<()> {
        loop {
            let Position { step, drawn, evaluated } = self.position;
            // Only 0 is a multiple of 0.
            let due = |every| step == train.steps || step.is_multiple_of(every);
            if due(eval.every) && !evaluated {
                // Nothing is logged until every line is ready, so that an interruption leaves no half.
                for line in self.course.evaluate(step, monitor)? {
                    self.run.append(Log::Eval, &line)?;
                }
                self.position.evaluated = true;
            }
            if due(train.checkpoint_every) && step > 0 {
                self.checkpoint()?;
            }
            if step == train.steps {
                return self.course.finish(step, &mut self.run);
            }
            let drawn = drawn + self.course.step(step + 1, drawn, &self.run, monitor)?;
            self.position = Position { step: step + 1, drawn, evaluated: false };
        }
    }

    fn checkpoint(&mut self) -> Result<()> {
        let Self { course, position, .. } = self;
        if *position != self.saved {
            course.check()?;
            self.run.save_checkpoint(position.step, |dir| {
                fs::write(dir.join(POSITION), serde_json::to_vec(position)?)?;
                Ok(course.save_state(dir)?)
            })?;
            self.saved = *position;
        }
        Ok(())
    }
}
