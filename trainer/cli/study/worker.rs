//! `progrs study-run`: the process that makes one run of a study, here or on a cluster's node.

use std::ffi::OsString;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io, thread};

use anyhow::Context;
use progrs::engine;
use progrs::study::config::Keep;
use progrs::study::run::{self, RunError};
use progrs::study::studies::RunId;
use serde_json::json;
use signal_hook::consts::SIGTERM;

#[derive(clap::Args)]
pub struct Args {
    study: PathBuf,
    #[arg(value_parser = |text: &str| serde_json::from_value::<Keep>(text.into()))]
    keep: Keep,
    /// Save and stop when standard input closes, as it does however the parent ends
    #[arg(long)]
    tethered: bool,
    run: String,
}

/// What follows the program's name in the command for any run of `study`. The run's id goes last.
pub fn arguments(study: &Path, keep: Keep) -> [OsString; 3] {
    ["study-run".into(), study.into(), json!(keep).as_str().unwrap_or_default().into()]
}

/// The error with which a run's log ends, if it exited with one. Otherwise `ending`.
pub fn cause_of_failure(log: &Path, code: Option<i32>, ending: &dyn Display) -> String {
    let text = String::from_utf8_lossy(&fs::read(log).unwrap_or_default()).into_owned();
    match text.lines().rev().find_map(|line| line.strip_prefix("error: ")).filter(|_| code == Some(1)) {
        Some(error) => crate::terminal::printable(error),
        None => format!("its process ended with {ending}"),
    }
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        if self.tethered {
            thread::spawn(|| {
                drop(io::copy(&mut io::stdin(), &mut io::sink()));
                signal_hook::low_level::raise(SIGTERM)
            });
        }
        let id = RunId::from(self.run);
        let (config, dir) = (id.config(&self.study), id.dir(&self.study));
        let setup = progrs::load(Some(config.to_str().context("the study's path is not UTF-8")?), &[])?;
        // A process of an earlier start may still be saving.
        let mut pause = Duration::from_millis(250);
        while let Err(error) = crate::train::train(&setup, &dir) {
            match error.downcast_ref() {
                Some(engine::Error::Run(RunError::Locked { .. })) => {}
                // That an arm gets no signal is a result of the study, and its report says so.
                Some(engine::Error::NothingTrained { .. }) => {
                    tracing::warn!("{error}");
                    break;
                }
                _ => return Err(error),
            }
            tracing::info!("{error}; waiting for it");
            thread::sleep(pause);
            pause = Duration::from_secs(30).min(2 * pause);
        }
        Ok(run::prune(&dir, self.keep)?)
    }
}
