//! `progrs eval`

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::ensure;
use progrs::Setup;
use progrs::engine::check::Check;
use progrs::engine::{Job, eval};
use progrs::study::config::Layers;
use progrs::study::eval::{Conditions, EvalFolder, table};
use progrs::study::run::stored_config;
use serde_json::{Value, json};

use crate::config_args::{ConfigArgs, model_value};
use crate::{progress, terminal};

/// Measure pass@k on the benchmarks of a config, or of a run whose folder is given in its place. The same command again resumes, or only grades again.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    config: ConfigArgs,
    /// A hub name, a model or adapter folder, or a finished run's folder, in place of the config's model. A run's prompt,
    /// stop strings and verifier apply wherever the config names none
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
    pub fn run(self) -> anyhow::Result<()> {
        let layers = self.layers()?;
        let stored = self.out.as_deref().and_then(Conditions::stored_config);
        let Setup { config, registry, name, .. } = Setup::resuming(&layers, stored.as_ref())?;
        let name = run_folder(&self.config.config)
            .and_then(Path::file_name)
            .map_or(name, |run| run.display().to_string());
        let advice = "set eval.benchmarks to files or presets, as in --set eval.benchmarks=math500";
        ensure!(!config.eval.benchmarks.is_empty(), "there is nothing to evaluate on: {advice}");
        let job = Job::prepare(config.without_training_data())?;
        Check::of(&job, None)?.warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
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

    /// The config, over the settings of the run that made the model. A run's folder is a config and a model in one.
    fn layers(&self) -> anyhow::Result<Layers> {
        let ConfigArgs { config, overrides } = &self.config;
        let own_run = run_folder(config);
        let spec = own_run.map_or(config.clone(), |run| run.join("config.toml").display().to_string());
        let Some(model) = self.model.as_ref().or(own_run.map(|_| config)) else {
            return Ok(Layers::read(progrs::PRESETS, Some(&spec), &overrides.sets)?);
        };
        if run_folder(model).is_some() {
            ensure!(
                Path::new(model).join("model").is_dir(),
                "the run in {model} has no model/, as it is unfinished or keeps only logs"
            );
        }
        // The config's revision belongs to the config's model.
        let mut sets = vec!["model.revision=main".to_owned()];
        sets.extend(overrides.sets.iter().cloned());
        sets.push(format!("model.id={}", model_value(model.clone())));

        let folder = Path::new(model).canonicalize().unwrap_or_default();
        let stored = stored_config(&folder)
            .or_else(|| stored_config(folder.parent().filter(|_| folder.ends_with("model"))?));
        Ok(Layers::read_over(stored.map_or(json!({}), own_settings), progrs::PRESETS, Some(&spec), &sets)?)
    }
}

/// The folder, if it holds a run. A preset's name is never one, as no preset is hidden by a file.
fn run_folder(name: &str) -> Option<&Path> {
    let is_preset = progrs::PRESETS.iter().any(|(preset, _)| *preset == name);
    Some(Path::new(name)).filter(|dir| !is_preset && stored_config(dir).is_some())
}

/// Of a run's config, how its model is asked, stopped and graded.
fn own_settings(stored: Value) -> Value {
    let mut own = json!({
        "prompt": stored["prompt"],
        "model": { "precision": stored["model"]["precision"] },
        "rollout": { "stop": stored["rollout"]["stop"], "max_new_tokens": stored["rollout"]["max_new_tokens"] },
    });
    for key in ["plugins", "isolation", "plugin_deadline_seconds", "plugin_restarts"] {
        own[key] = stored[key].clone();
    }
    for key in ["verifier", "step_separator", "open_think"] {
        own["reward"][key] = stored["reward"][key].clone();
    }
    let has_examples = stored["prompt"]["examples"].as_u64() > Some(0);
    if has_examples && stored["prompt"]["examples_from"].is_null() {
        own["prompt"]["examples_from"] = stored["data"]["train"].clone();
    }
    own
}
