//! `progrs prm train` and `progrs prm eval`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::ensure;
use progrs::Setup;
use progrs::engine::check::Check;
use progrs::engine::prm_training::{self, Judge};
use progrs::engine::{Ending, Job};
use progrs::study::prm::Solutions;

use crate::config_args::{ConfigArgs, OptionalConfigArgs, model_value};
use crate::{progress, summary, terminal};

/// Train a process reward model, or measure a scorer
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    Train(Train),
    Eval(Eval),
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        match self.command {
            Command::Train(args) => args.run(),
            Command::Eval(args) => args.run(),
        }
    }
}

/// Train a quantile PRM on a policy's solutions or on labelled steps. The same command again resumes.
#[derive(clap::Args)]
struct Train {
    #[command(flatten)]
    config: ConfigArgs,
    /// The run folder [default: runs/prm/NAME, after the config]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

impl Train {
    fn run(self) -> anyhow::Result<()> {
        let named = |name: &str| Path::new("runs/prm").join(name.trim_start_matches("prm/"));
        let (Setup { config, registry, plugin_hashes, .. }, dir) = self.config.load_run(self.out, named)?;
        let job = Job { inputs: plugin_hashes, ..Job::prepare(config)? };
        Check::of(&job, None)?.warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
        let start = Instant::now();
        if progress::of_training(&job, &dir, |monitor| prm_training::train(&job, &registry, &dir, monitor))?
            == Ending::Finished
        {
            summary::of_prm(&job.config, &dir, start.elapsed());
        }
        Ok(())
    }
}

/// Measure how well the config's scorer tells right solutions and steps from wrong ones
#[derive(clap::Args)]
struct Eval {
    /// Groups of solutions, step-labelled solutions or a ProcessBench file; `-` is standard input [default: new
    /// solutions of eval.benchmarks from the config's model]
    files: Vec<PathBuf>,
    #[command(flatten)]
    config: OptionalConfigArgs,
    /// A PRM's hub name or folder, or a finished run's folder, in place of the config's scorer
    #[arg(long, value_name = "MODEL")]
    prm: Option<String>,
    /// Print a JSON line for each file or benchmark, and not a table
    #[arg(long)]
    json: bool,
}

impl Eval {
    fn run(mut self) -> anyhow::Result<()> {
        if let Some(prm) = self.prm {
            // The config's revision belongs to the config's PRM.
            let scorer = ["type=prm", "revision=main", &format!("model={}", model_value(prm))]
                .map(|set| format!("reward.scorer.{set}"));
            self.config.overrides.sets.splice(..0, scorer);
        }
        let Setup { config, registry, .. } = self.config.load()?;
        let advice = "name a file of solutions, or a --config with eval.benchmarks for its model to solve";
        ensure!(
            !(self.files.is_empty() && config.eval.benchmarks.is_empty()),
            "there is nothing to score: {advice}"
        );
        let read = |path: &PathBuf| Solutions::read(path, &config.reward.step_separator);
        let mut sets: Vec<_> = self.files.iter().map(read).collect::<Result<_, _>>()?;
        let judge = Judge::new(&config, &registry)?;
        if sets.is_empty() {
            sets = progress::of_sampling(|monitor| judge.sample(monitor))?;
        }
        for solutions in sets {
            let report = judge.report(solutions)?;
            let text = if self.json { serde_json::to_string(&report)? } else { report.to_string() };
            writeln!(terminal::text()?, "{text}")?;
        }
        Ok(())
    }
}
