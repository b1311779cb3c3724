//! The run's JSON Lines files.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::RunError;
use super::error::At;

/// A JSON Lines file of a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Log {
    /// A line per step.
    Metrics,
    /// A line per evaluation.
    Eval,
    /// A line per group, in the form that `progrs score` reads.
    Rollouts,
}

/// Each log's length in bytes. One that is not listed is empty.
pub(super) type Lengths = BTreeMap<Log, u64>;

impl Log {
    const ALL: [Self; 3] = [Self::Metrics, Self::Eval, Self::Rollouts];

    /// Its name in the run folder.
    pub fn file_name(self) -> &'static str {
        match self {
            Self::Metrics => "metrics.jsonl",
            Self::Eval => "eval.jsonl",
            Self::Rollouts => "rollouts.jsonl",
        }
    }
}

fn open(path: &Path) -> io::Result<File> {
    File::options().read(true).append(true).create(true).open(path)
}

/// Adds a whole line or nothing.
pub(super) fn append(dir: &Path, log: Log, row: &impl Serialize) -> Result<(), RunError> {
    let path = dir.join(log.file_name());
    let write = || {
        let mut line = serde_json::to_vec(row)?;
        line.push(b'\n');
        let mut file = open(&path)?;
        let length = file.metadata()?.len();
        file.write_all(&line).inspect_err(|_| drop(file.set_len(length)))
    };
    write().at(&path)
}

/// Makes the logs durable as they stand.
pub(super) fn sync(dir: &Path) -> Result<Lengths, RunError> {
    each(dir, |_, file| {
        file.sync_all()?;
        Ok(file.metadata()?.len())
    })
}

/// Cuts the logs back to `lengths`, and returns the lengths that they then have. Those are less where someone
/// has removed or shortened a log, as they might to make room on a full disk.
pub(super) fn roll_back(dir: &Path, lengths: &Lengths) -> Result<Lengths, RunError> {
    each(dir, |log, file| {
        let (wanted, present) = (lengths.get(&log).copied().unwrap_or(0), file.metadata()?.len());
        let kept = last_line_end(file, wanted.min(present))?;
        if kept < wanted {
            tracing::warn!("{} has lost lines since the checkpoint", dir.join(log.file_name()).display());
        }
        if kept < present {
            file.set_len(kept)?;
            file.sync_all()?;
        }
        Ok(kept)
    })
}

pub(super) fn are_empty(dir: &Path) -> bool {
    Log::ALL.iter().all(|log| !dir.join(log.file_name()).metadata().is_ok_and(|file| file.len() > 0))
}

fn each(dir: &Path, length: impl Fn(Log, &mut File) -> io::Result<u64>) -> Result<Lengths, RunError> {
    let measure = |log: Log| {
        let path = dir.join(log.file_name());
        Ok((log, open(&path).and_then(|mut file| length(log, &mut file)).at(&path)?))
    };
    Log::ALL.into_iter().map(measure).collect()
}

/// The length of the whole lines among the first `end` bytes.
fn last_line_end(file: &mut File, mut end: u64) -> io::Result<u64> {
    let mut block = [0; 4096];
    while end > 0 {
        let start = end.saturating_sub(block.len() as u64);
        let block = &mut block[..(end - start) as usize];
        file.seek(SeekFrom::Start(start))?;
        file.read_exact(block)?;
        if let Some(index) = block.iter().rposition(|&byte| byte == b'\n') {
            return Ok(start + index as u64 + 1);
        }
        end = start;
    }
    Ok(0)
}
