//! From a config's name to a checked config and the components that it may use.

use std::collections::BTreeMap;
use std::path::Path;

use progrs_core::{Context, DuplicateName, Pipeline, PipelineError, Registry};
use progrs_study::config::{Config, ConfigError, Layers, Presets};
use progrs_study::run::stored_config;

use crate::plugins;

/// The configs that are compiled in: every `.toml` under `configs/`, by name, such as `ablations/grpo`.
pub const PRESETS: Presets = include!(concat!(env!("OUT_DIR"), "/presets.rs"));

/// A config that is ready to use.
#[derive(Clone)]
pub struct Setup {
    /// Checked, with absolute paths and every default written out.
    pub config: Config,
    /// The components of this program and of the config's plugins.
    pub registry: Registry,
    /// The file's stem or the preset's name; `default` if there is neither.
    pub name: String,
    /// The hashes of the plugins and of the files that `command` components name, as inputs of a run folder.
    pub plugin_hashes: BTreeMap<String, String>,
}

impl Setup {
    /// The second half of [`load`], for layers that are already read, such as a study's arm.
    pub fn of(layers: &Layers) -> Result<Self, LoadError> {
        let mut registry = Registry::linked()?;
        let mut plugin_hashes = plugins::add_to(&mut registry, layers)?;
        let config = layers.resolve(&registry)?;
        plugin_hashes.extend(plugins::command_hashes(&config, layers)?);
        Ok(Self { config, registry, name: layers.name().into(), plugin_hashes })
    }

    /// As [`of`](Self::of), with what the layers [keep](Layers::kept_from) of a stored config.
    pub fn resuming(layers: &Layers, stored: Option<&serde_json::Value>) -> Result<Self, LoadError> {
        Self::of(&layers.keeping(&stored.map(|stored| layers.kept_from(stored)).unwrap_or_default()))
    }

    /// Builds the config's reward pipeline, which may load a model.
    pub fn pipeline(&self) -> Result<Pipeline, PipelineError> {
        self.config.reward.build(&self.registry, &Context { seed: self.config.seed })
    }
}

/// Why [`load`] failed.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    /// The config cannot be read, or has a bad key or value.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// Two components have one name.
    #[error(transparent)]
    Duplicate(#[from] DuplicateName),
}

/// Reads the file or preset `spec`, or only the defaults if there is none, lays `sets` (each `KEY=VALUE`) on
/// top, loads the plugins that it names and checks every value. It builds no component and loads no model.
///
/// A plugin in process that misses the config's deadline ends the process. To use isolation, call
/// [`serve_if_child`](crate::sdk::host::serve_if_child) first in `main`, or have `progrs` on the `PATH`.
pub fn load(spec: Option<&str>, sets: &[String]) -> Result<Setup, LoadError> {
    Setup::of(&Layers::read(PRESETS, spec, sets)?)
}

/// As [`load`], for training in `dir`. If a run is there, it keeps the precision that it started in, and any default
/// that has since changed, unless the config names another value.
pub fn load_for(dir: &Path, spec: Option<&str>, sets: &[String]) -> Result<Setup, LoadError> {
    Setup::resuming(&Layers::read(PRESETS, spec, sets)?, stored_config(dir).as_ref())
}
