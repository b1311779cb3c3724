//! What `score` and `verify` share: rows in, a JSON line for each out, in order and in flat memory.

mod tally;

use std::io::Write;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc;
use std::thread;

use anyhow::Context;
use progrs::study::rows::{Cells, Row, RowError, Rows};
use progrs::{Group, Outcome, PipelineError};
use rayon::prelude::*;
use serde::Serialize;

use self::tally::Tally;

/// The most rows in one call to a component.
const MAX_CHUNK: usize = 256;

/// Fewer rows than this are not worth another call, which may cross to another process.
const MIN_CHUNK: usize = 16;

/// A command that turns each row into a group, and each group into a line.
pub trait Grader: Sync {
    /// The columns that it looks for.
    const COLUMNS: &[&str];
    type Line: Serialize;

    fn read(&self, cells: Cells) -> Result<Group, RowError>;

    /// A line per group.
    fn grade(&self, groups: &[Group]) -> Result<Vec<Self::Line>, PipelineError>;

    /// What became of each of a line's rollouts; `None` for one that was excluded.
    fn outcomes(line: &Self::Line) -> impl Iterator<Item = Option<Outcome>>;
}

/// Grades a file, or standard input if `path` is `-`. At a bad row it stops, with every row before it printed.
pub fn stream<G: Grader>(grader: &G, path: &Path) -> anyhow::Result<()> {
    let mut rows = Rows::open(path, G::COLUMNS)?;
    let (sender, batches) = mpsc::sync_channel(1);
    // Not scoped, because after an error nothing should wait for a pipe that stays open.
    let reader = thread::spawn(move || drop(rows.try_for_each(|batch| sender.send(batch))));
    let (mut out, mut tally) = (crate::terminal::output()?, Tally::default());
    for batch in batches {
        let batch = batch?;
        let rows = batch.rows();
        let size = rows.len().div_ceil(4 * rayon::current_num_threads()).clamp(MIN_CHUNK, MAX_CHUNK);
        // Nothing after an error is printed, and a plugin that hangs would spend a deadline on each chunk.
        let first_error = AtomicUsize::new(usize::MAX);
        let grade = |(index, rows)| {
            let chunk = (index < first_error.load(Relaxed)).then(|| Chunk::grade(grader, rows))?;
            first_error.fetch_min(if chunk.error.is_some() { index } else { usize::MAX }, Relaxed);
            Some(chunk)
        };
        let chunks: Vec<Chunk> = rows.par_chunks(size).enumerate().filter_map(grade).collect();
        for chunk in chunks {
            // The output is not buffered, so whole lines leave at once.
            out.write_all(&chunk.lines).context("standard output")?;
            tally.absorb(&chunk.tally);
            if let Some(error) = chunk.error {
                return Err(error.into());
            }
        }
    }
    reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    tally.log();
    Ok(())
}

/// The lines for some rows, up to the first that has an error.
#[derive(Default)]
struct Chunk {
    lines: Vec<u8>,
    tally: Tally,
    error: Option<RowError>,
}

impl Chunk {
    fn grade<G: Grader>(grader: &G, rows: &[Row]) -> Self {
        let (mut chunk, mut groups) = (Self::default(), Vec::with_capacity(rows.len()));
        let read = |row: &Row| grader.read(Cells::new(*row)?).map(|group| groups.push(group));
        chunk.error = rows.iter().try_for_each(read).err();
        while !groups.is_empty() {
            match grader.grade(&groups) {
                Ok(lines) => {
                    lines.iter().for_each(|line| chunk.push::<G>(line));
                    break;
                }
                Err(error) => {
                    let (index, error) = blame(&error, &rows[..groups.len()]);
                    chunk.error = Some(error);
                    groups.truncate(index);
                }
            }
        }
        chunk
    }

    fn push<G: Grader>(&mut self, line: &G::Line) {
        serde_json::to_writer(&mut self.lines, line)
            .expect("a line has only string keys, and memory takes it");
        self.lines.push(b'\n');
        G::outcomes(line).for_each(|outcome| self.tally.add(outcome));
    }
}

/// The first of `rows` that the error may be about, and the error with its place.
pub fn blame(error: &PipelineError, rows: &[Row]) -> (usize, RowError) {
    let (index, message) = match error {
        PipelineError::Rollout { failure, group, rollout, .. } => {
            (*group, format!("{} failed on rollout {}: {}", failure.component, rollout + 1, failure.message))
        }
        PipelineError::Length { group, .. } => (*group, error.to_string()),
        _ => match rows {
            [_, .., last] => (0, format!("on the rows from here to {}, {error}", last.place)),
            _ => (0, error.to_string()),
        },
    };
    (index, rows[index].error(message))
}
