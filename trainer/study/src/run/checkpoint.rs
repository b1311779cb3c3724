//! `checkpoints/step-N/`: the trainer's files, and a record of them and of the logs.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::error::At;
use super::logs::Lengths;
use super::{RunError, durable};

pub(super) const FOLDER: &str = "checkpoints";
const RECORD: &str = "checkpoint.json";

/// The trainer's state after a step.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checkpoint {
    /// The number of steps done.
    pub step: usize,
    /// The folder with the files that were saved.
    pub dir: PathBuf,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Record {
    pub logs: Lengths,
    /// Each file's size, which shows up a copy of the run that was cut short.
    files: BTreeMap<PathBuf, u64>,
    /// Each file's CRC-32C, which shows up other damage. The first release wrote none.
    #[serde(default)]
    checksums: BTreeMap<PathBuf, u32>,
}

fn checksum(path: &Path) -> io::Result<u32> {
    let mut sum = crc32c::Crc32cWriter::new(io::sink());
    io::copy(&mut BufReader::with_capacity(1 << 18, File::open(path)?), &mut sum)?;
    Ok(sum.crc32c())
}

fn folder_name(step: usize) -> String {
    format!("step-{step:06}")
}

fn step_of(name: &str) -> Option<usize> {
    name.strip_prefix("step-")?.parse().ok().filter(|&step| folder_name(step) == name)
}

impl Checkpoint {
    fn at(run: &Path, step: usize) -> Self {
        Self { step, dir: run.join(FOLDER).join(folder_name(step)) }
    }

    /// Oldest first.
    pub(super) fn all(run: &Path) -> Result<Vec<Self>, RunError> {
        let mut steps: Vec<usize> =
            durable::names(&run.join(FOLDER))?.iter().filter_map(|name| step_of(name)).collect();
        steps.sort_unstable();
        Ok(steps.into_iter().map(|step| Self::at(run, step)).collect())
    }

    /// Clears up after an interrupted save, and finds the latest checkpoint.
    pub(super) fn recover(run: &Path) -> Result<Option<Self>, RunError> {
        durable::recover(&run.join(FOLDER), |name| step_of(name).is_some())?;
        Ok(Self::all(run)?.pop())
    }

    pub(super) fn save(
        run: &Path,
        step: usize,
        logs: Lengths,
        write: impl FnOnce(&Path) -> progrs_core::Result<()>,
    ) -> Result<Self, RunError> {
        let (checkpoint, folder) = (Self::at(run, step), run.join(FOLDER));
        fs::create_dir_all(&folder).and_then(|()| durable::sync_parent(&folder)).at(&folder)?;
        durable::write_folder(&checkpoint.dir, |draft| {
            write(draft)?;
            let mut record = Record { logs, files: BTreeMap::new(), checksums: BTreeMap::new() };
            for file in durable::walk(draft)?.iter().filter(|path| path.is_file()) {
                let name = file.strip_prefix(draft)?;
                record.files.insert(name.into(), file.metadata()?.len());
                record.checksums.insert(name.into(), checksum(file)?);
            }
            Ok(fs::write(draft.join(RECORD), serde_json::to_string_pretty(&record)? + "\n")?)
        })?;
        Ok(checkpoint)
    }

    /// Removes all but the latest `keep`. Failing to is no reason to stop a run.
    pub(super) fn prune(run: &Path, keep: usize) {
        let remove = |old: &Self| durable::remove_folder(&old.dir).at(&old.dir);
        if let Err(error) =
            Self::all(run).and_then(|all| all.iter().rev().skip(keep.max(1)).try_for_each(remove))
        {
            tracing::warn!("could not remove an old checkpoint: {error}");
        }
    }

    /// The record, if the files are still as it lists them.
    pub(super) fn verify(&self) -> Result<Record, RunError> {
        let damaged = |problem: String| RunError::Damaged {
            path: self.dir.clone(),
            problem: format!(
                "{problem}; restore it, or remove it to resume from an earlier checkpoint or the start"
            ),
        };
        let read =
            || -> io::Result<Record> { Ok(serde_json::from_slice(&fs::read(self.dir.join(RECORD))?)?) };
        let record = read().map_err(|error| damaged(format!("{RECORD}: {error}")))?;
        for (name, &size) in &record.files {
            if !self.dir.join(name).metadata().is_ok_and(|file| file.len() == size) {
                return Err(damaged(format!("{} should be a file of {size} bytes", name.display())));
            }
        }
        for (name, &sum) in &record.checksums {
            let path = self.dir.join(name);
            if checksum(&path).at(&path)? != sum {
                return Err(damaged(format!("{} has changed since it was saved", name.display())));
            }
        }
        Ok(record)
    }

    pub(super) fn amend(&self, record: &Record) -> Result<(), RunError> {
        durable::write_json(&self.dir.join(RECORD), record)
    }
}
