//! `progrs train`

use std::path::{Path, PathBuf};

use progrs::Setup;
use progrs::engine::{self, Job};

use crate::config_args::ConfigArgs;
use crate::progress;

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
        let setup = self.config.load()?;
        let dir = self.out.unwrap_or_else(|| Path::new("runs").join(&setup.name));
        train(&setup, &dir)
    }
}

/// Trains or resumes in `dir`, with progress shown.
pub fn train(setup: &Setup, dir: &Path) -> anyhow::Result<()> {
    let job = Job { inputs: setup.plugin_hashes.clone(), ..Job::prepare(setup.config.clone())? };
    progress::of_training(&job, dir, |monitor| engine::train(&job, || setup.pipeline(), dir, monitor))
}
