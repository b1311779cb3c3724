//! The PROGRS trainer.
//!
//! A [`Job`] is a config with everything checked that can be before weights load. [`train`] runs it: each
//! step samples groups from the [`Policy`], has the reward pipeline turn them into advantages, updates the
//! weights and records what happened. A [`Monitor`] watches, and can stop it. [`prm_training`] trains a
//! process reward model on the same loop.

pub mod check;
mod course;
mod error;
pub mod eval;
mod job;
mod learner;
mod loss;
pub mod memory;
mod metrics;
mod micro_batch;
mod monitor;
mod optimizer;
mod order;
mod out_of_memory;
mod placement;
mod policy;
pub mod prm;
pub mod prm_training;
mod prompter;
mod rollouts;
mod trainer;
mod watch;

pub use course::Ending;
pub use error::{Error, Result};
pub use job::{Job, can_learn};
pub use learner::UpdateMetrics;
pub use metrics::Metrics;
pub use monitor::{Event, Monitor, Silent, Stage};
pub use placement::{Placement, settle_precision};
pub use policy::{Completion, Policy};
pub use prompter::Prompter;
pub use trainer::train;
