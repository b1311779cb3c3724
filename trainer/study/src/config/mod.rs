//! A run's settings, and how they are put together from layers.
//!
//! 1. [`Layers::read`] merges the defaults, what `extends` names, the file and `--set`, and remembers where
//!    each value was written.
//! 2. [`Layers::config`] checks all but the components, so that the plugins that it names can be loaded.
//! 3. [`Layers::resolve`] checks the components too, against a registry.
//!
//! Types, ranges and which values are paths are declared once, on the fields, and read from their JSON Schema.

mod design;
mod device;
mod document;
mod error;
mod layers;
mod paths;
mod prompt;
mod resuming;
mod schema;
mod settings;
mod study;
mod tree;

pub use design::Design;
pub use device::Device;
pub use document::Presets;
pub use error::ConfigError;
pub use layers::Layers;
pub use prompt::PromptConfig;
pub use resuming::Kept;
pub use settings::{
    Average, Config, DataConfig, Isolation, LoraConfig, LossConfig, ModelConfig, Precision, RolloutConfig,
    Schedule, TrainConfig,
};
pub use study::{Keep, Seeds, SlurmConfig, StudyConfig};
