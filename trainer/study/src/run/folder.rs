//! Starting, resuming and finishing a run.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::Serialize;

use super::error::At;
use super::events::Events;
use super::lock::Lock;
use super::logs::{self, Lengths};
use super::manifest::{self, Finish, Manifest};
use super::{Checkpoint, Log, RunError, changes, durable};
use crate::config::{Config, Schedule};

const CONFIG: &str = "config.toml";
pub(super) const MODEL: &str = "model";

/// A run's folder, locked for as long as this value lives.
#[derive(Debug)]
pub struct RunFolder {
    dir: PathBuf,
    manifest: Manifest,
    checkpoint: Option<Checkpoint>,
    keep_checkpoints: usize,
    /// The step at which the run had already finished when it was opened. Nothing may then be written.
    sealed_at: Option<usize>,
    events: Option<Events>,
    _lock: Lock,
}

impl RunFolder {
    /// Starts a run in `dir`, which must be absent or empty, or resumes the run that is there, with its logs
    /// cut back to its latest checkpoint.
    ///
    /// `inputs` are hashes of what the config only names. The names `model` and `data`, and those that start
    /// with `plugin` or `benchmark`, let that input be found in another place if its hash is the same. Any other
    /// change to `config` or `inputs` that could alter results is refused, unless nothing has been recorded yet.
    pub fn open(
        dir: impl AsRef<Path>,
        config: &Config,
        inputs: BTreeMap<String, String>,
    ) -> Result<Self, RunError> {
        let dir = dir.as_ref();
        // Not even the lock is left in a folder that is someone else's.
        Manifest::read(dir)?;
        fs::create_dir_all(dir).at(dir)?;
        let lock = Lock::take(dir)?;
        let previous = Manifest::read(dir)?;
        durable::recover(dir, |name| [manifest::FILE, CONFIG, MODEL].contains(&name))?;
        let mut run = Self {
            dir: dir.into(),
            manifest: Manifest::new(dir, config, inputs)?,
            checkpoint: Checkpoint::recover(dir)?,
            keep_checkpoints: config.train.keep_checkpoints,
            sealed_at: None,
            events: None,
            _lock: lock,
        };
        match previous {
            Some(previous)
                if previous.finished.is_some() || run.checkpoint.is_some() || !logs::are_empty(dir) =>
            {
                changes::refuse(dir, &previous, &run.manifest)?;
                let was_at_rest = previous.finished.as_ref().is_some_and(|finish| !finish.extended);
                run.resume(previous.finished, config.train.steps)?;
                let (steps, schedule) = (config.train.steps, config.train.schedule);
                if schedule != Schedule::Constant && previous.config["train"]["steps"] != steps {
                    tracing::warn!("the learning rate will follow a schedule of {steps} steps from here on");
                }
                if was_at_rest && run.sealed_at.is_some() {
                    return Ok(run);
                }
            }
            // The folder above may be one that we can write but not read.
            _ => drop(durable::sync_parent(dir)),
        }
        run.manifest.write(dir)?;
        let path = dir.join(CONFIG);
        durable::write_file(&path, &config.to_toml().map_err(io::Error::other).at(&path)?)?;
        run.events = Events::start(dir).inspect_err(|error| run.warn_of_events(error)).ok();
        Ok(run)
    }

    /// Finds the point to go on from, and takes the logs back to it.
    fn resume(&mut self, mut finish: Option<Finish>, steps: usize) -> Result<(), RunError> {
        let saved = self.checkpoint.as_ref().map(|checkpoint| checkpoint.step);
        let done = saved.max(finish.as_ref().map(|finish| finish.step)).unwrap_or(0);
        if steps < done {
            return Err(RunError::FewerSteps { dir: self.dir.clone(), done, steps });
        }
        // The finish is out of date after a later checkpoint. A `model/` that is gone can be written again.
        finish.take_if(|finish| finish.step < done || (saved == Some(done) && !self.model_path().exists()));
        match (&mut finish, &self.checkpoint) {
            (Some(finish), _) if steps == done => {
                if finish.extended {
                    logs::roll_back(&self.dir, &finish.logs)?;
                }
                (finish.extended, self.sealed_at) = (false, Some(done));
            }
            (Some(finish), Some(checkpoint)) if checkpoint.step == done => {
                checkpoint.verify()?;
                finish.logs = if finish.extended {
                    logs::roll_back(&self.dir, &finish.logs)
                } else {
                    logs::sync(&self.dir)
                }?;
                finish.extended = true;
            }
            (Some(_), _) => return Err(RunError::NoCheckpoint { dir: self.dir.clone(), step: done }),
            (None, Some(checkpoint)) => {
                let mut record = checkpoint.verify()?;
                record.logs = logs::roll_back(&self.dir, &record.logs)?;
                checkpoint.amend(&record)?;
                Checkpoint::prune(&self.dir, self.keep_checkpoints);
            }
            (None, None) => drop(logs::roll_back(&self.dir, &Lengths::new())?),
        }
        self.manifest.finished = finish;
        Ok(())
    }

    /// The step at which the run in `dir` finished; `None` if it has not started, or has steps left. It takes
    /// no lock and writes nothing.
    pub fn finished(dir: impl AsRef<Path>) -> Result<Option<usize>, RunError> {
        Ok(Manifest::read(dir.as_ref())?.as_ref().and_then(Manifest::finished_at))
    }

    /// The folder, as it was given.
    pub fn path(&self) -> &Path {
        &self.dir
    }

    /// Where [`save_model`](Self::save_model) puts the model.
    pub fn model_path(&self) -> PathBuf {
        self.dir.join(MODEL)
    }

    /// The latest complete checkpoint.
    pub fn checkpoint(&self) -> Option<&Checkpoint> {
        self.checkpoint.as_ref()
    }

    /// The step at which the run finished; `None` while it has steps left, also after `train.steps` is raised.
    /// A run that was finished when it was opened refuses every write.
    pub fn finished_at(&self) -> Option<usize> {
        self.manifest.finished_at()
    }

    /// Adds `row` to a log as one JSON line. It stands for good once a checkpoint is saved after it.
    pub fn append(&self, log: Log, row: &impl Serialize) -> Result<(), RunError> {
        self.refuse_if_sealed()?;
        logs::append(&self.dir, log, row)?;
        if let Some(events) = self.events.as_ref().filter(|_| log != Log::Rollouts) {
            let line = serde_json::to_value(row).unwrap_or_default();
            events.append(log, &line).unwrap_or_else(|error| self.warn_of_events(&error));
        }
        Ok(())
    }

    /// The event file is only a view of the logs, so it is no reason to stop.
    fn warn_of_events(&self, error: &io::Error) {
        tracing::warn!("{}: the TensorBoard file is not up to date: {error}", self.dir.display());
    }

    /// Has `write` fill an empty folder, makes that and the logs durable as the state after `step`, and only then
    /// removes old checkpoints. After an error the previous checkpoint stands. Saving a step again replaces it.
    ///
    /// # Panics
    /// If `step` is before the latest checkpoint's.
    pub fn save_checkpoint(
        &mut self,
        step: usize,
        write: impl FnOnce(&Path) -> Result<(), progrs_core::Error>,
    ) -> Result<(), RunError> {
        self.refuse_if_sealed()?;
        assert!(
            self.checkpoint.as_ref().is_none_or(|latest| latest.step <= step),
            "a run cannot go back to step {step}"
        );
        self.checkpoint = Some(Checkpoint::save(&self.dir, step, logs::sync(&self.dir)?, write)?);
        Checkpoint::prune(&self.dir, self.keep_checkpoints);
        Ok(())
    }

    /// Has `write` fill an empty folder, puts that in place as `model/`, and marks the run finished at `step`.
    /// The run can later be given more steps only if `step` also has a checkpoint.
    pub fn save_model(
        &mut self,
        step: usize,
        write: impl FnOnce(&Path) -> Result<(), progrs_core::Error>,
    ) -> Result<(), RunError> {
        self.refuse_if_sealed()?;
        let finished = Some(Finish { step, logs: logs::sync(&self.dir)?, extended: false });
        durable::write_folder(&self.model_path(), write)?;
        let manifest = self.manifest.clone().with_finish(finished);
        manifest.write(&self.dir)?;
        self.manifest = manifest;
        Ok(())
    }

    fn refuse_if_sealed(&self) -> Result<(), RunError> {
        self.sealed_at.map_or(Ok(()), |step| Err(RunError::Finished { dir: self.dir.clone(), step }))
    }
}
