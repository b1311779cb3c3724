//! Which of a study's runs Slurm has.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::process::Command;

use anyhow::Context;
use progrs::study::studies::RunId;

use super::output_of;
use super::submission::Submission;

/// The states of a job that has ended. Any other, known or not, counts as being in the queue.
const ENDED: &[&str] = &[
    "BOOT_FAIL",
    "CANCELLED",
    "COMPLETED",
    "DEADLINE",
    "FAILED",
    "NODE_FAIL",
    "OUT_OF_MEMORY",
    "PREEMPTED",
    "TIMEOUT",
];

/// A study's tasks at one moment.
pub struct Queue {
    live: BTreeMap<RunId, Task>,
    submissions: Vec<Submission>,
}

/// A task that is waiting or running.
#[derive(Clone, PartialEq)]
pub struct Task {
    id: String,
    state: String,
}

impl fmt::Display for Task {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} as job {}", self.state.to_lowercase(), self.id)
    }
}

impl Queue {
    /// Asks Slurm. An answer that cannot be read is an error, as taking it for an empty queue would submit runs twice.
    pub fn of(study: &Path) -> anyhow::Result<Self> {
        let submissions = Submission::all(study)?;
        let mut live = BTreeMap::new();
        let by_cluster = submissions.chunk_by(|a, b| a.clusters == b.clusters);
        for submissions in by_cluster.flat_map(|submissions| submissions.chunks(1000)) {
            let names: Vec<&str> = submissions.iter().map(|submission| &*submission.name).collect();
            let mut squeue = Command::new("squeue");
            squeue.args(["--all", "--array", "--noheader", "--states=all", "--format=%j %K %i %T"]);
            squeue.args(submissions[0].clusters.iter().map(|clusters| format!("--clusters={clusters}")));
            // These variables filter the list.
            for (name, _) in
                std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"SQUEUE_"))
            {
                squeue.env_remove(name);
            }
            let output = output_of(squeue.arg(format!("--name={}", names.join(","))))?;
            // Each cluster's jobs may come after a line with its name.
            for line in output.lines().filter(|line| !line.is_empty() && !line.starts_with("CLUSTER: ")) {
                live.extend(read(line, submissions).with_context(|| format!("squeue answered {line:?}"))?);
            }
        }
        Ok(Self { live, submissions })
    }

    pub fn get(&self, run: &RunId) -> Option<&Task> {
        self.live.get(run)
    }

    /// How the run's latest task ended, if its script saw it.
    pub fn last_status(&self, run: &RunId) -> Option<i32> {
        let task_in = |submission: &Submission| submission.runs.iter().position(|listed| listed == run);
        self.submissions.iter().rev().find_map(|submission| Some(submission.status(task_in(submission)?)))?
    }
}

/// The outer `None` is a line that makes no sense, and the inner a task that has ended.
fn read(line: &str, submissions: &[Submission]) -> Option<Option<(RunId, Task)>> {
    let [name, task, id, state] = line.split_whitespace().collect::<Vec<_>>()[..] else { return None };
    if ENDED.contains(&state) {
        return Some(None);
    }
    let submission = submissions.iter().find(|submission| submission.name == name)?;
    let run = submission.runs.get(task.parse::<usize>().ok()?)?;
    Some(Some((run.clone(), Task { id: id.into(), state: state.into() })))
}
