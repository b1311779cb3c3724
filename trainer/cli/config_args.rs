//! The arguments that name a config, for commands to `#[command(flatten)]`.

use std::path::{Path, PathBuf};

use progrs::study::config::Layers;
use progrs::study::run::stored_config;
use progrs::{LoadError, Setup};

/// `CONFIG [--set KEY=VALUE]...`
#[derive(clap::Args)]
pub struct ConfigArgs {
    /// A TOML file, or a preset such as `quickstart`
    pub config: String,
    #[command(flatten)]
    pub overrides: Overrides,
}

impl ConfigArgs {
    pub fn load(&self) -> Result<Setup, LoadError> {
        progrs::load(Some(&self.config), &self.overrides.sets)
    }

    /// The config for a run, and that run's folder: `out`, or else the one that `named` makes of the config's name.
    pub fn load_run(
        &self,
        out: Option<PathBuf>,
        named: fn(&str) -> PathBuf,
    ) -> Result<(Setup, PathBuf), LoadError> {
        let layers = Layers::read(progrs::PRESETS, Some(&self.config), &self.overrides.sets)?;
        let dir = out.unwrap_or_else(|| named(layers.name()));
        Ok((Setup::resuming(&layers, stored_config(&dir).as_ref())?, dir))
    }
}

/// `[--config CONFIG] [--set KEY=VALUE]...`
#[derive(clap::Args)]
pub struct OptionalConfigArgs {
    /// A TOML file, or a preset such as `quickstart`
    #[arg(long)]
    pub config: Option<String>,
    #[command(flatten)]
    pub overrides: Overrides,
}

impl OptionalConfigArgs {
    pub fn load(&self) -> Result<Setup, LoadError> {
        progrs::load(self.config.as_deref(), &self.overrides.sets)
    }
}

/// `[--set KEY=VALUE]...`
#[derive(clap::Args)]
pub struct Overrides {
    /// Override a key of the config, such as reward.lambda_prm=0; a value that is not TOML is a string
    #[arg(long = "set", value_name = "KEY=VALUE", value_parser = key_and_value)]
    pub sets: Vec<String>,
}

/// A model's name or folder, or a finished run's folder, as the value of a `--set`.
pub fn model_value(model: String) -> serde_json::Value {
    let trained = Path::new(&model).join("model");
    if trained.is_dir() { trained.display().to_string() } else { model }.into()
}

fn key_and_value(set: &str) -> Result<String, &'static str> {
    if set.contains('=') { Ok(set.into()) } else { Err("expected KEY=VALUE, such as train.steps=100") }
}
