//! Evaluation without the model: its settings, its stored generations and its statistics.
//!
//! Whatever samples puts [`Completion`]s in an [`EvalFolder`] or keeps them in memory, and [`grade`] turns a
//! benchmark's completions into its [`Scores`].

mod config;
mod folder;
mod scores;
pub mod statistics;
pub(crate) mod vote;

pub use config::EvalConfig;
pub use folder::{Conditions, EvalFolder, FolderError};
pub use scores::{Scores, grade, table};
use serde::{Deserialize, Serialize};

/// What a model wrote for one problem, once.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Completion {
    /// The text.
    #[serde(rename = "response")]
    pub text: String,
    /// The number of tokens sampled.
    pub tokens: usize,
    /// Whether it ended at the length limit.
    pub cut_off: bool,
    /// Whether its prompt opened `<think>`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub open_think: bool,
}
