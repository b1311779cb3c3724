//! What can be done with a run that has not been opened.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value;

use super::lock::Lock;
use super::manifest::Manifest;
use super::{At, Checkpoint, RunError, changes, checkpoint, durable, folder, logs};
use crate::config::{Config, Keep};

/// The config of the run in `dir` as its manifest has it; `None` if that is no run, or one that has recorded nothing.
pub fn stored_config(dir: &Path) -> Option<Value> {
    Manifest::read(dir).ok().flatten().filter(|stored| has_begun(dir, stored)).map(|stored| stored.config)
}

fn has_begun(dir: &Path, stored: &Manifest) -> bool {
    stored.finished.is_some() || !logs::are_empty(dir)
}

/// The bytes of all files in the folder.
pub fn disk_usage(dir: &Path) -> Result<u64, RunError> {
    let entries = durable::walk(dir).at(dir)?;
    Ok(entries
        .iter()
        .flat_map(|path| path.metadata())
        .filter(|entry| entry.is_file())
        .map(|file| file.len())
        .sum())
}

/// Whether the run in `dir` has done all that `config` asks. Refuses a run that
/// [`RunFolder::open`](super::RunFolder::open) would not resume, but takes no lock and writes nothing.
pub fn is_finished(dir: &Path, config: &Config, inputs: BTreeMap<String, String>) -> Result<bool, RunError> {
    let Some(stored) = Manifest::read(dir)?.filter(|stored| has_begun(dir, stored)) else { return Ok(false) };
    changes::refuse(dir, &stored, &Manifest::new(dir, config, inputs)?)?;
    let (saved, finished) =
        (Checkpoint::all(dir)?.pop().map(|c| c.step), stored.finished.as_ref().map(|f| f.step));
    match (saved.max(finished).unwrap_or(0), config.train.steps) {
        (done, steps) if steps < done => Err(RunError::FewerSteps { dir: dir.into(), done, steps }),
        (step, steps) if steps > step && saved < finished => {
            Err(RunError::NoCheckpoint { dir: dir.into(), step })
        }
        (_, steps) => Ok(stored.finished_at() == Some(steps)),
    }
}

/// Removes the weights that `keep` does not name from the run in `dir`, if it is finished.
pub fn prune(dir: &Path, keep: Keep) -> Result<(), RunError> {
    // In this order, because a run with a last checkpoint and no model would write its model again.
    let names: &[&str] = match keep {
        Keep::All => return Ok(()),
        Keep::Model => &[checkpoint::FOLDER],
        Keep::Logs => &[checkpoint::FOLDER, folder::MODEL],
    };
    let _lock = Lock::take(dir)?;
    if Manifest::read(dir)?.is_some_and(|stored| stored.finished_at().is_some()) {
        durable::recover(dir, |name| names.contains(&name))?;
        for path in names.iter().map(|name| dir.join(name)).filter(|path| path.exists()) {
            durable::remove_folder(&path).at(&path)?;
        }
    }
    Ok(())
}
