//! The PROGRS trainer.
//!
//! A [`Job`] is a config with everything checked that can be before weights load. [`train`] runs it: each
//! step samples groups from the [`Policy`], has the reward pipeline turn them into advantages, updates the
//! weights and records what happened. A [`Monitor`] watches, and can stop it.

pub mod check;
mod error;
pub mod eval;
mod job;
mod learner;
mod loss;
pub mod memory;
mod metrics;
mod micro_batch;
mod monitor;
mod order;
mod policy;
pub mod prm;
mod prompter;
mod rollouts;
mod trainer;

pub use error::{Error, Result};
pub use job::Job;
pub use learner::UpdateMetrics;
pub use metrics::Metrics;
pub use monitor::{Event, Monitor, Silent};
pub use policy::{Completion, Policy};
pub use prompter::Prompter;
pub use trainer::{Ending, train};
