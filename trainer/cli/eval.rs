//! `progrs eval`

use std::io::Write;
use std::path::PathBuf;

use anyhow::ensure;
use progrs::Setup;
use progrs::engine::{Job, eval};
use progrs::study::eval::{EvalFolder, table};

use crate::config_args::{ConfigArgs, model_value};
use crate::{progress, terminal};

/// Measure pass@k on the config's benchmarks. The same command again resumes, or only grades again.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    config: ConfigArgs,
    /// A hub name, a model or adapter folder, or a finished run's folder, in place of the config's model
    #[arg(long)]
    model: Option<String>,
    /// The folder for generations and results [default: runs/NAME-eval-HASH, after the config, model and sampling]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Print the results as JSON and not as a table
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(mut self) -> anyhow::Result<()> {
        if let Some(model) = self.model {
            // The config's revision belongs to the config's model.
            self.config.overrides.sets.insert(0, "model.revision=main".into());
            self.config.overrides.sets.push(format!("model.id={}", model_value(model)));
        }
        let Setup { mut config, registry, name, .. } = self.config.load()?;
        let advice = "set eval.benchmarks to files or presets, as in --set eval.benchmarks=math500";
        ensure!(!config.eval.benchmarks.is_empty(), "there is nothing to evaluate on: {advice}");
        config.data.train = None;
        let job = Job::prepare(config)?;
        let verifier = eval::verifier(&job.config, &registry)?;
        let conditions = eval::conditions(&job)?;
        let dir = self.out.unwrap_or_else(|| format!("runs/{name}-eval-{}", conditions.short_hash()).into());
        let mut folder = EvalFolder::open(&dir, conditions)?;
        tracing::info!("evaluating {} in {}", job.config.model.id, dir.display());

        let scores = progress::of_sampling(|monitor| eval::evaluate(&job, &verifier, &mut folder, monitor))?;
        let results = folder.save_results(&job.config, &scores)?;
        let text = if self.json { format!("{results}\n") } else { table(&scores) };
        Ok(terminal::output()?.write_all(text.as_bytes())?)
    }
}
