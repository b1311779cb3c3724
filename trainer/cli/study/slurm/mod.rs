//! Making a study's runs on Slurm. The queue and the run folders are the only state, so watching can stop at any time.

mod queue;
mod submission;

use std::num::NonZero;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use progrs::study::config::StudyConfig;
use progrs::study::run::RunFolder;
use progrs::study::studies::{RunId, StudyFolder};

pub use self::queue::Queue;
use self::queue::Task;
use self::submission::{MAX_TASKS, Submission};
use super::plan::Run;
use super::{Failures, worker};
use crate::interrupt::Interrupt;

/// The time between two looks at the queue starts here, and grows while nothing changes.
const SHORTEST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// How long the controller may be out of reach before the watch ends.
const PATIENCE: Duration = Duration::from_secs(600);

/// A run is given up after so many jobs in a row that took it no further.
const MAX_FRUITLESS: usize = 3;

/// The statuses of a run that SIGINT, SIGKILL or SIGTERM ended, which is no fault of its own.
const STOPPED: [i32; 3] = [130, 137, 143];

pub struct Cluster<'a> {
    pub study: &'a StudyFolder,
    pub settings: &'a StudyConfig,
    pub jobs: Option<NonZero<usize>>,
}

/// An unfinished run.
struct Watched<'a> {
    run: &'a Run,
    shown: Option<Task>,
    /// Whether it has had a job during this watch. A failure from before is tried again.
    had_job: bool,
    furthest: usize,
    fruitless: usize,
}

enum Verdict {
    Queued,
    Submit,
    Finished,
    Failed(String),
}

impl Cluster<'_> {
    /// Submits those of `runs` that Slurm does not have. With `wait`, keeps doing so until all have finished or failed.
    pub fn run<'a>(
        &self,
        runs: Vec<&'a Run>,
        wait: bool,
        interrupt: &Interrupt,
    ) -> anyhow::Result<Failures<'a>> {
        if self.settings.slurm.gpus > 0 && !cfg!(feature = "cuda") {
            tracing::warn!(
                "study.slurm.gpus asks for GPUs, but this progrs was built without the `cuda` feature"
            );
        }
        let watch = |run| Watched { run, shown: None, had_job: false, furthest: 0, fruitless: 0 };
        let (mut watched, mut failures): (Vec<_>, _) =
            (runs.into_iter().map(watch).collect(), Failures::new());
        let (mut pause, mut answered) = (SHORTEST_PAUSE, None::<Instant>);
        while !watched.is_empty() {
            match Queue::of(self.study.path()) {
                Ok(queue) => {
                    answered = Some(Instant::now());
                    let changed = self.advance(&queue, &mut watched, &mut failures)?;
                    pause = if changed { SHORTEST_PAUSE } else { LONGEST_PAUSE.min(pause.mul_f64(1.25)) };
                }
                Err(error) if answered.is_some_and(|time| time.elapsed() < PATIENCE) => {
                    tracing::warn!("{error:#}")
                }
                Err(error) => return Err(error),
            }
            let start = Instant::now();
            while wait && !watched.is_empty() && !interrupt.is_requested() && start.elapsed() < pause {
                thread::sleep(Duration::from_millis(50));
            }
            if !wait || interrupt.is_requested() {
                tracing::info!("{} runs stay with Slurm; the same command follows them", watched.len());
                break;
            }
        }
        Ok(failures)
    }

    /// Acts on one look at the queue. Returns whether there was news.
    fn advance<'a>(
        &self,
        queue: &Queue,
        watched: &mut Vec<Watched<'a>>,
        failures: &mut Failures<'a>,
    ) -> anyhow::Result<bool> {
        let (mut wanted, mut changed): (Vec<RunId>, _) = (Vec::new(), false);
        watched.retain_mut(|entry| {
            let (run, task) = (entry.run, queue.get(&entry.run.id));
            if let Some(task) = task.filter(|&task| entry.shown.as_ref() != Some(task)) {
                tracing::info!("{run}: {task}");
            }
            changed |= task.is_none() || task != entry.shown.as_ref();
            let verdict = if task.is_some() { Verdict::Queued } else { self.judge(entry, queue) };
            (entry.shown, entry.had_job) = (task.cloned(), true);
            match &verdict {
                Verdict::Queued => {}
                Verdict::Submit => wanted.push(run.id.clone()),
                Verdict::Finished => tracing::info!("{run}: finished"),
                Verdict::Failed(cause) => {
                    tracing::warn!("{run}: failed: {cause}");
                    failures.push((run, cause.clone()));
                }
            }
            matches!(verdict, Verdict::Queued | Verdict::Submit)
        });
        for runs in wanted.chunks(MAX_TASKS) {
            let job = Submission::make(self.study, self.settings, runs, self.jobs)?;
            tracing::info!("submitted {} runs as job {job}", runs.len());
        }
        Ok(changed)
    }

    /// What has become of a run that was not in the queue a moment ago.
    fn judge(&self, entry: &mut Watched, queue: &Queue) -> Verdict {
        let (run, study) = (entry.run, self.study.path());
        if RunFolder::finished(run.id.dir(study)).is_ok_and(|step| step == Some(run.config.train.steps)) {
            return Verdict::Finished;
        }
        let reached = run.steps_logged(study);
        entry.fruitless = if entry.had_job && reached <= entry.furthest { entry.fruitless + 1 } else { 0 };
        entry.furthest = entry.furthest.max(reached);
        match queue.last_status(&run.id).filter(|status| *status != 0 && !STOPPED.contains(status)) {
            _ if !entry.had_job => Verdict::Submit,
            Some(status) => Verdict::Failed(worker::cause_of_failure(
                &run.id.log(study),
                Some(status),
                &format!("status {status}"),
            )),
            None if entry.fruitless == MAX_FRUITLESS => Verdict::Failed(format!(
                "{MAX_FRUITLESS} jobs in a row ended with no new step; Slurm's own messages are in the study's slurm/, \
                 and study.slurm may need more memory, or more time than its save_seconds"
            )),
            None => {
                tracing::info!("{run}: its job ended at step {reached}, so it gets another");
                Verdict::Submit
            }
        }
    }
}

/// What one of Slurm's commands prints.
fn output_of(command: &mut Command) -> anyhow::Result<String> {
    let name = command.get_program().to_string_lossy().into_owned();
    let output = command.output().with_context(|| format!("--executor slurm could not run `{name}`"))?;
    if !output.status.success() {
        bail!("{name} failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    }
    Ok(String::from_utf8_lossy(&output.stdout).into())
}
