//! `progrs train`

use std::path::{Path, PathBuf};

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
        let mut job = Job::prepare(setup.config.clone())?;
        job.inputs = setup.plugin_hashes.clone();
        progress::of_training(&job, &dir, |monitor| engine::train(&job, || setup.pipeline(), &dir, monitor))
    }
}
