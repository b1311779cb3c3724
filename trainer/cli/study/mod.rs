//! `progrs study`: check every arm, have an executor make the unfinished runs, and write the report.

mod local;
mod plan;
mod slots;
mod slurm;
pub mod worker;

use std::num::NonZero;
use std::path::{Path, PathBuf};

use anyhow::bail;
use progrs::study::config::Design;
use progrs::study::studies::StudyFolder;

use self::plan::{Plan, Run};
use crate::config_args::Overrides;
use crate::interrupt::Interrupt;

/// Run arms × seeds and report on them. The same command again does what is unfinished.
#[derive(clap::Args)]
pub struct Args {
    /// A TOML file with a [study] table, or a preset such as `studies/smoke`
    study: String,
    #[command(flatten)]
    overrides: Overrides,
    /// The study's folder [default: runs/NAME, after the study]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Where the runs are made
    #[arg(long, value_enum, default_value = "local")]
    executor: Executor,
    /// The most runs at a time [default: as many as the cores or GPUs and the memory allow; on Slurm, any]
    #[arg(long, short, value_name = "N")]
    jobs: Option<NonZero<usize>>,
    /// Check every arm and show the state of each run, but start and write nothing
    #[arg(long)]
    status: bool,
    /// With Slurm, end once the runs are submitted
    #[arg(long)]
    no_wait: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Executor {
    /// In processes on this machine
    Local,
    /// In a job array, with the resources of [study.slurm]
    Slurm,
}

/// The runs that an executor gave up on, each with its cause.
type Failures<'a> = Vec<(&'a Run, String)>;

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        if self.no_wait && self.executor != Executor::Slurm {
            bail!("--no-wait needs --executor slurm");
        }
        let design = Design::read(progrs::PRESETS, &self.study, &self.overrides.sets)?;
        let dir = self.out.unwrap_or_else(|| Path::new("runs").join(&design.index.name));
        StudyFolder::check(&dir)?;
        let plan =
            Plan::check(&design, &dir, self.executor == Executor::Slurm && design.settings.slurm.gpus > 0)?;
        if self.status {
            let queue = (self.executor == Executor::Slurm).then(|| slurm::Queue::of(&dir)).transpose()?;
            return plan.show(&dir, |run| queue.as_ref()?.get(&run.id).map(ToString::to_string));
        }

        let (all, left) = (plan.runs.len(), plan.runs.iter().filter(|run| !run.finished).count());
        let slots =
            (self.executor == Executor::Local).then(|| slots::divide(&plan, left, self.jobs)).transpose()?;

        let study = StudyFolder::open(&dir, &design.index)?;
        let unfinished = plan.prepare(&study, design.settings.keep)?;
        tracing::info!("{} of the {all} runs in {} are finished", all - left, dir.display());
        let interrupt = Interrupt::default();
        interrupt.catch()?;
        let failures = match slots {
            Some(slots) => local::run(&study, unfinished, design.settings.keep, &slots, &interrupt),
            None => {
                let cluster = slurm::Cluster { study: &study, settings: &design.settings, jobs: self.jobs };
                cluster.run(unfinished, !self.no_wait, &interrupt)?
            }
        };

        // A report that cannot be written must not hide which runs failed.
        let reported = crate::report::show(&dir, None);
        if interrupt.is_requested() {
            tracing::info!("stopped; the same command goes on from here");
            interrupt.exit();
        }
        if !failures.is_empty() {
            let line = |(run, cause): &(&Run, String)| {
                format!("\n  {run}: {cause}\n    see {}", run.id.log(&dir).display())
            };
            let lines: String = failures.iter().map(line).collect();
            bail!("{} of {all} runs failed, and the same command tries them again:{lines}", failures.len());
        }
        reported
    }
}
