//! `manifest.json`: what makes a folder a run, and what a resume is held to.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::error::At;
use super::logs::Lengths;
use super::{RunError, durable, lock};
use crate::Config;

/// The version of a run folder's layout and files.
pub const FORMAT_VERSION: u64 = 1;

pub(super) const FILE: &str = "manifest.json";
const FORMAT: &str = "progrs-run";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Manifest {
    format: String,
    format_version: u64,
    progrs_version: String,
    /// Where the run was when `config` was written, so that paths that have moved with it can be told.
    pub folder: PathBuf,
    pub inputs: BTreeMap<String, String>,
    pub finished: Option<Finish>,
    /// Kept here as well as in `config.toml`, which people may edit and pass back in.
    pub config: Value,
}

/// The last time that `model/` was written.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Finish {
    pub step: usize,
    pub logs: Lengths,
    /// Whether the run has since been opened for more steps.
    pub extended: bool,
}

impl Manifest {
    pub fn new(dir: &Path, config: &Config, inputs: BTreeMap<String, String>) -> Result<Self, RunError> {
        Ok(Self {
            format: FORMAT.into(),
            format_version: FORMAT_VERSION,
            progrs_version: env!("CARGO_PKG_VERSION").into(),
            folder: dir.canonicalize().at(dir)?.to_string_lossy().into_owned().into(),
            inputs,
            finished: None,
            config: serde_json::to_value(config).map_err(std::io::Error::from).at(&dir.join(FILE))?,
        })
    }

    /// `None` if a run may start here: `dir` is absent, empty, or was left before its manifest was in place.
    /// Writes nothing.
    pub fn read(dir: &Path) -> Result<Option<Self>, RunError> {
        let path = dir.join(FILE);
        // Listed first, so that a run that another process starts meanwhile is not taken for strange files.
        let names = durable::names(dir)?;
        let not_a_run = || RunError::NotARun { dir: dir.into() };
        let damaged =
            |error: serde_json::Error| RunError::Damaged { path: path.clone(), problem: error.to_string() };
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                let is_ours = |name: &String| name == lock::FILE || dir.join(name) == durable::partial(&path);
                return if names.iter().all(is_ours) { Ok(None) } else { Err(not_a_run()) };
            }
            bytes => bytes.at(&path)?,
        };
        let json: Value = match serde_json::from_slice(&bytes) {
            Err(error) if names.iter().any(|name| name == lock::FILE) => return Err(damaged(error)),
            json => json.ok().filter(|json: &Value| json["format"] == FORMAT).ok_or_else(not_a_run)?,
        };
        match json["format_version"].as_u64() {
            Some(found) if found != FORMAT_VERSION => Err(RunError::Version { dir: dir.into(), found }),
            _ => serde_json::from_value(json).map(Some).map_err(damaged),
        }
    }

    pub fn with_finish(self, finished: Option<Finish>) -> Self {
        Self { finished, ..self }
    }

    pub fn finished_at(&self) -> Option<usize> {
        self.finished.as_ref().filter(|finish| !finish.extended).map(|finish| finish.step)
    }

    pub fn write(&self, dir: &Path) -> Result<(), RunError> {
        durable::write_json(&dir.join(FILE), self)
    }
}
