//! `progrs train`

use std::path::{Path, PathBuf};
use std::time::Instant;

use progrs::Setup;
use progrs::engine::{self, Ending, Job};

use crate::config_args::ConfigArgs;
use crate::{progress, summary};

/// Train a model. The same command again resumes.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    config: ConfigArgs,
    /// The run folder [default: runs/NAME, after the config]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let (setup, dir) = self.config.load_run(self.out, |name| Path::new("runs").join(name))?;
        let start = Instant::now();
        if train(&setup, &dir)? == Ending::Finished {
            summary::of_policy(&setup.config, &dir, start.elapsed());
        }
        Ok(())
    }
}

/// Trains or resumes in `dir`, with progress shown.
pub fn train(setup: &Setup, dir: &Path) -> anyhow::Result<Ending> {
    let job = Job { inputs: setup.plugin_hashes.clone(), ..Job::prepare(setup.config.clone())? };
    progress::of_training(&job, dir, |monitor| engine::train(&job, || setup.pipeline(), dir, monitor))
}
