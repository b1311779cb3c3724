//! `progrs report`

use std::io::Write;
use std::num::ParseFloatError;
use std::path::{Path, PathBuf};

use progrs::study::report;

use crate::terminal;

/// Write report.html, tables and figures for a study or a run, finished or not.
#[derive(clap::Args)]
pub struct Args {
    /// The folder of a study or of a run
    dir: PathBuf,
    /// The accuracy whose cost in rollouts and tokens is reported, as 0.7 or 70% [default: the study's, or three
    /// quarters of the way from the baseline's first accuracy to its last]
    #[arg(long, value_name = "ACCURACY", value_parser = share)]
    target: Option<f64>,
}

fn share(text: &str) -> Result<f64, ParseFloatError> {
    match text.strip_suffix('%') {
        Some(percent) => Ok(percent.trim().parse::<f64>()? / 100.0),
        None => text.parse(),
    }
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        show(&self.dir, self.target)
    }
}

/// Writes the report of `dir`, and prints its results.
pub fn show(dir: &Path, target: Option<f64>) -> anyhow::Result<()> {
    let written = report::write_with_target(dir, target)?;
    tracing::info!("wrote {}", written.html.display());
    Ok(terminal::text()?.write_all(written.to_string().as_bytes())?)
}
