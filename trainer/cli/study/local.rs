//! Making a study's runs on this machine, each in a process of its own, so that one's crash is not another's.

use std::fs::File;
use std::io;
use std::process::{ExitStatus, Stdio};
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use indicatif::HumanDuration;
use progrs::study::config::Keep;
use progrs::study::studies::StudyFolder;

use super::plan::Run;
use super::slots::Slot;
use super::{Failures, worker};
use crate::interrupt::Interrupt;
use crate::terminal;

const POLL: Duration = Duration::from_millis(50);
const REDRAW: Duration = Duration::from_secs(1);

/// Makes `runs` in their order, one at a time in each slot, until none is left or a signal has stopped them.
pub fn run<'a>(
    study: &StudyFolder,
    runs: Vec<&'a Run>,
    keep: Keep,
    slots: &[Slot],
    interrupt: &Interrupt,
) -> Failures<'a> {
    let bar = terminal::progress_bar("runs", runs.len() as u64);
    let waiting = Mutex::new(runs.into_iter());
    let next = || waiting.lock().ok()?.next().filter(|_| !interrupt.is_requested());
    let fill = |slot| {
        let mut failures = Failures::new();
        while let Some(run) = next() {
            tracing::info!("{run}: started");
            let start = Instant::now();
            let cause = match make(study, run, keep, slot, interrupt) {
                Ok(status) if status.success() => None,
                _ if interrupt.is_requested() => break,
                Ok(status) => {
                    Some(worker::cause_of_failure(&run.id.log(study.path()), status.code(), &status))
                }
                Err(error) => Some(format!("it could not be started: {error}")),
            };
            match &cause {
                None => tracing::info!("{run}: finished in {}", HumanDuration(start.elapsed())),
                Some(cause) => tracing::warn!("{run}: failed: {cause}"),
            }
            failures.extend(cause.map(|cause| (run, cause)));
            bar.inc(1);
        }
        failures
    };
    let failures = thread::scope(|scope| {
        let threads: Vec<_> = slots.iter().map(|slot| scope.spawn(|| fill(slot))).collect();
        let join = |thread: thread::ScopedJoinHandle<_>| {
            thread.join().unwrap_or_else(|p| std::panic::resume_unwind(p))
        };
        threads.into_iter().flat_map(join).collect()
    });
    bar.finish_and_clear();
    failures
}

fn make(
    study: &StudyFolder,
    run: &Run,
    keep: Keep,
    slot: &Slot,
    interrupt: &Interrupt,
) -> io::Result<ExitStatus> {
    let log = File::options().append(true).create(true).open(run.id.log(study.path()))?;
    let mut child = std::process::Command::new(std::env::current_exe()?)
        .args(worker::arguments(study.path(), keep))
        .args(["--tethered", &run.id.to_string()])
        .envs(slot.environment.iter().cloned())
        .stdin(Stdio::piped())
        .stdout(log.try_clone()?)
        .stderr(log)
        .spawn()?;
    let (bar, mut drawn) =
        (terminal::progress_bar(&format!("  {run}"), run.config.train.steps as u64), Instant::now());
    loop {
        if let Some(status) = child.try_wait()? {
            bar.finish_and_clear();
            return Ok(status);
        }
        if interrupt.is_requested() {
            drop(child.stdin.take());
        }
        if !bar.is_hidden() && drawn.elapsed() > REDRAW {
            bar.set_position(run.steps_logged(study.path()) as u64);
            drawn = Instant::now();
        }
        thread::sleep(POLL);
    }
}
