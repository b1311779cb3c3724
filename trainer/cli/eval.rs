//! `progrs eval`

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::ensure;
use indicatif::ProgressBar;
use progrs::Setup;
use progrs::engine::{Event, Job, Monitor, eval};
use progrs::study::eval::{EvalFolder, table};

use crate::config_args::ConfigArgs;
use crate::terminal;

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
            let trained = Path::new(&model).join("model");
            let id = if trained.is_dir() { trained.display().to_string() } else { model };
            // The config's revision belongs to the config's model.
            self.config.overrides.sets.insert(0, "model.revision=main".into());
            self.config.overrides.sets.push(format!("model.id={}", serde_json::Value::from(id)));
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

        let progress = Progress::default();
        let scores = eval::evaluate(&job, &verifier, &mut folder, &progress);
        progress.0.get().inspect(|bar| bar.finish_and_clear());
        let scores = scores?;
        let results = folder.save_results(&job.config, &scores)?;
        let text = if self.json { format!("{results}\n") } else { table(&scores) };
        Ok(terminal::output()?.write_all(text.as_bytes())?)
    }
}

/// A bar that appears once there is something to sample. Without a terminal, a log line for each tenth.
#[derive(Default)]
struct Progress(OnceLock<ProgressBar>);

impl Monitor for Progress {
    fn observe(&self, event: Event) {
        if let Event::Sampled { done, total } = event {
            let bar = self.0.get_or_init(|| terminal::progress_bar("sampling", total as u64));
            if bar.is_hidden() && 10 * done / total > 10 * bar.position() as usize / total {
                tracing::info!("sampled {done} of {total} completions");
            }
            bar.set_position(done as u64);
        }
    }
}
