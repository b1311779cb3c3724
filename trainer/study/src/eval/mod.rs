//! Evaluation without the model: its settings, its stored generations and its statistics.

mod config;

pub use config::EvalConfig;
