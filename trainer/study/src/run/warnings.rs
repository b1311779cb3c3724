//! `warnings.json`: what a run has warned of, for its report to repeat.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{RunError, durable};

const FILE: &str = "warnings.json";

/// A run's warnings. It has no such file while there are none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Warnings {
    /// What `progrs check` says of it, as of its latest start.
    pub checked: Vec<String>,
    /// The first warning of each kind that its steps gave.
    pub watched: BTreeMap<String, String>,
}

impl Warnings {
    /// Those of the run in `dir`. They only repeat what was logged, so a damaged file counts as none.
    pub fn read(dir: &Path) -> Self {
        let stored = std::fs::read(dir.join(FILE)).ok();
        stored.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default()
    }

    /// Stores them in a run that the caller has open.
    pub fn write(&self, dir: &Path) -> Result<(), RunError> {
        if *self == Self::read(dir) { Ok(()) } else { durable::write_json(&dir.join(FILE), self) }
    }

    /// All of them.
    pub fn all(&self) -> impl Iterator<Item = &String> {
        self.checked.iter().chain(self.watched.values())
    }
}
