//! Where a study keeps each run's config, log and folder.

use std::fmt;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Index, IndexedArm, StudyError, index};
use crate::Config;
use crate::run::lock::{self, Lock};
use crate::run::{At, RunError, durable};

/// One run of a study, written `ARM/seed-N` after the arm's folder.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RunId(String);

impl RunId {
    /// The run of `arm` with `seed`.
    pub fn new(arm: &IndexedArm, seed: u64) -> Self {
        Self(format!("{}/seed-{seed}", arm.folder))
    }

    /// Its run folder.
    pub fn dir(&self, study: &Path) -> PathBuf {
        study.join("runs").join(&self.0)
    }

    /// The config that it is started with.
    pub fn config(&self, study: &Path) -> PathBuf {
        study.join("configs").join(format!("{}.toml", self.0))
    }

    /// What its processes have printed.
    pub fn log(&self, study: &Path) -> PathBuf {
        study.join("logs").join(format!("{}.log", self.0))
    }
}

impl From<String> for RunId {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// A study's folder, locked for as long as this value lives.
#[derive(Debug)]
pub struct StudyFolder {
    dir: PathBuf,
    lock: Lock,
}

impl StudyFolder {
    /// Refuses a `dir` that is neither absent, empty nor a study. Writes nothing.
    pub fn check(dir: &Path) -> Result<(), StudyError> {
        let names = durable::names(dir)?;
        let draft = durable::partial(&dir.join(index::FILE));
        let is_ours = |name: &String| name == lock::FILE || dir.join(name) == draft;
        match Index::read(dir)? {
            None if !names.iter().all(is_ours) => Err(StudyError::NotAStudy { dir: dir.into() }),
            _ => Ok(()),
        }
    }

    /// Starts the study in `dir`, or takes up the one that is there, with the arms and seeds of `index`. Runs that
    /// it no longer lists are left as they are.
    pub fn open(dir: &Path, index: &Index) -> Result<Self, StudyError> {
        Self::check(dir)?;
        fs::create_dir_all(dir).at(dir)?;
        let lock = Lock::take(dir).map_err(|error| match error {
            RunError::Locked { dir } => StudyError::Locked { dir },
            error => error.into(),
        })?;
        durable::write_json(&dir.join(index::FILE), index)?;
        Ok(Self { dir: dir.canonicalize().at(dir)?, lock })
    }

    /// The folder's absolute path.
    pub fn path(&self) -> &Path {
        &self.dir
    }

    /// Stores the config that `run` is to be started with, and makes room for its log.
    pub fn prepare(&self, run: &RunId, config: &Config) -> Result<(), StudyError> {
        let path = run.config(&self.dir);
        for folder in [&path, &run.log(&self.dir)].into_iter().filter_map(|file| file.parent()) {
            fs::create_dir_all(folder).at(folder)?;
        }
        Ok(durable::write_file(&path, &config.to_toml().map_err(io::Error::other).at(&path)?)?)
    }

    /// A handle that keeps the folder locked while a child has it open, even if this process is killed.
    pub fn share_lock(&self) -> io::Result<File> {
        self.lock.share()
    }
}
