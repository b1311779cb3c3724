//! A few groups of rollouts from early and late in training, taken from the two ends of `rollouts.jsonl`.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use progrs_core::split_steps;
use serde::{Deserialize, Serialize};

use super::numbers::shortened;
use super::record::{MAX_LINE, Record, content};
use super::subject::{Arm, Subject};
use crate::run::Log;

/// The arms whose groups are shown.
pub(super) const MAX_ARMS: usize = 24;
/// The groups at each end of a log that are chosen from.
const CANDIDATES: usize = 8;
const MAX_ROLLOUTS: usize = 16;
const MAX_STEPS: usize = 200;
/// The characters of completions in a page, about.
const PAGE_TEXT: usize = 1_000_000;

/// A line of `rollouts.jsonl`, with `None` for a rollout that was excluded.
#[derive(Deserialize)]
struct Line {
    step: u32,
    problem: String,
    answer: String,
    completions: Vec<String>,
    verdicts: Vec<Option<String>>,
    scores: Vec<Option<Vec<f64>>>,
    process: Vec<Option<f64>>,
    centered: Vec<Option<f64>>,
    advantages: Vec<Option<f64>>,
    trained: bool,
}

/// The groups of one arm, from one of its runs.
#[derive(Serialize)]
pub(super) struct Samples {
    arm: String,
    seed: u64,
    groups: Vec<Group>,
}

#[derive(Serialize)]
struct Group {
    step: u32,
    problem: String,
    answer: String,
    is_trained: bool,
    /// Whether its completions need wide columns.
    is_wordy: bool,
    right: usize,
    size: usize,
    /// From the highest advantage down. Of a large group, an even spread.
    rollouts: Vec<Rollout>,
}

#[derive(Serialize)]
struct Rollout {
    verdict: String,
    /// S, S̃ and A.
    values: [Option<f64>; 3],
    /// Each one's text and score.
    steps: Vec<(String, Option<f64>)>,
    more_steps: usize,
}

/// For the first [`MAX_ARMS`] arms. A log that cannot be read has no samples, which spoils nothing else.
pub(super) fn of(subject: &Subject) -> Vec<Samples> {
    let arms = &subject.arms[..subject.arms.len().min(MAX_ARMS)];
    let each_end = if subject.is_study { 1 } else { 2 };
    let room = PAGE_TEXT / (arms.len() * 2 * each_end * MAX_ROLLOUTS);
    let of_run = |arm: &Arm, run: &Record| {
        let path = run.dir.join(Log::Rollouts.file_name());
        let warn = |error: &io::Error| {
            if error.kind() != io::ErrorKind::NotFound {
                tracing::warn!("no sample groups from {}: {error}", path.display());
            }
        };
        let lines = choose(&path, each_end).inspect_err(warn).ok().filter(|lines| !lines.is_empty())?;
        let groups = lines.iter().map(|line| line.group(run, room)).collect();
        Some(Samples { arm: arm.name.clone(), seed: run.seed, groups })
    };
    arms.iter().filter_map(|arm| arm.started().find_map(|run| of_run(arm, run))).collect()
}

/// Up to `each_end` groups from each end of the log, with those that have both outcomes preferred.
fn choose(path: &Path, each_end: usize) -> io::Result<Vec<Line>> {
    let mut chosen: Vec<Line> = Vec::new();
    for is_late in [false, true] {
        let mut lines = end_of(path, is_late)?;
        lines.retain(|line| {
            !chosen.iter().any(|other| (other.step, &other.problem) == (line.step, &line.problem))
        });
        lines.sort_by_key(|line| line.right() == 0 || line.right() == line.completions.len());
        chosen.extend(lines.into_iter().take(each_end));
    }
    chosen.sort_by_key(|line| line.step);
    Ok(chosen)
}

/// The groups nearest to one end of the log, from that end inwards.
fn end_of(path: &Path, is_late: bool) -> io::Result<Vec<Line>> {
    let mut file = File::open(path)?;
    let (length, mut size) = (file.metadata()?.len(), 1 << 16);
    let mut bytes = Vec::new();
    loop {
        bytes.clear();
        file.seek(SeekFrom::Start(if is_late { length.saturating_sub(size) } else { 0 }))?;
        (&file).take(size).read_to_end(&mut bytes)?;
        if size >= length.min(MAX_LINE) || memchr::memchr_iter(b'\n', &bytes).count() > CANDIDATES {
            break;
        }
        size *= 4;
    }
    // What was read may start in the middle of a line, and end in the middle of another.
    let pieces = bytes.split_inclusive(|&byte| byte == b'\n').skip(usize::from(is_late && size < length));
    let mut lines: Vec<&[u8]> = pieces.filter(|line| !content(line).is_empty()).collect();
    if is_late {
        lines.reverse();
    }
    let parse = |line: &[u8]| match serde_json::from_slice(content(line)) {
        Err(_) if !line.ends_with(b"\n") => None,
        parsed => Some(parsed.map_err(|error| io::Error::other(format!("a line is damaged: {error}")))),
    };
    lines.into_iter().filter_map(parse).take(CANDIDATES).collect()
}

impl Line {
    fn right(&self) -> usize {
        self.verdicts.iter().flatten().filter(|verdict| *verdict == "correct").count()
    }

    /// `room` is the number of characters that a rollout may take.
    fn group(&self, run: &Record, room: usize) -> Group {
        let separator = run.config["reward"]["step_separator"].as_str().unwrap_or_default();
        let rollout = |(index, completion): (usize, &String)| {
            let value = |values: &[Option<f64>]| values.get(index).copied().flatten();
            let scored = |values| value(values).filter(|_| run.runs_scorer());
            let scores = self.scores.get(index).and_then(Option::as_deref).unwrap_or_default();
            let steps = split_steps(completion, separator);
            let shown = steps.len().min(MAX_STEPS).min(room / 25);
            let limit = if completion.len() > room { room / shown.max(1) } else { room };
            let step = |(at, text): (usize, &&str)| (shortened(text, limit), scores.get(at).copied());
            Rollout {
                verdict: self
                    .verdicts
                    .get(index)
                    .and_then(Option::as_deref)
                    .unwrap_or("excluded")
                    .replace('_', " "),
                values: [scored(&self.process), scored(&self.centered), value(&self.advantages)],
                steps: steps[..shown].iter().enumerate().map(step).collect(),
                more_steps: steps.len() - shown,
            }
        };
        let mut order: Vec<(usize, &String)> = self.completions.iter().enumerate().collect();
        let advantage = |index: usize| self.advantages.get(index).copied().flatten().unwrap_or(f64::MIN);
        order.sort_by(|a, b| advantage(b.0).total_cmp(&advantage(a.0)));
        let (size, shown) = (order.len(), order.len().min(MAX_ROLLOUTS));
        Group {
            step: self.step,
            problem: shortened(&self.problem, 4000),
            answer: shortened(&self.answer, 400),
            is_trained: self.trained,
            is_wordy: self.completions.iter().map(String::len).sum::<usize>() > 400 * size,
            right: self.right(),
            size,
            rollouts: (0..shown).map(|rank| rollout(order[rank * (size - 1) / (shown - 1).max(1)])).collect(),
        }
    }
}
