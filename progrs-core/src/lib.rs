//! The PROGRS reward pipeline: the final answer decides, and a process score only ranks the solutions
//! that share an outcome.
//!
//! A group of rollouts passes through four stages, each a trait:
//!
//! 1. [`OutcomeVerifier`]: is the final answer right?
//! 2. [`ProcessScorer`]: a score in [0, 1] for each step.
//! 3. [`CoherencePolicy`]: the step scores as one number, S.
//! 4. [`Centering`]: S against the rest of the group, S̃.
//!
//! [`Pipeline`] runs them, checks what they return, and gives A = A_outcome + λ_PRM · S̃. Build one from
//! plain values, or from a [`RewardConfig`] whose component names a [`Registry`] resolves.
//!
//! This crate has no tensor library and no async runtime, so that a plugin builds in seconds.

pub mod advantage;
pub mod centering;
pub mod coherence;
mod component;
mod config;
mod pipeline;
mod registry;
mod rollout;
mod scored;
#[cfg(feature = "builtin")]
pub mod scorers;
mod traits;
#[cfg(feature = "builtin")]
pub mod verifiers;

pub use component::{Component, Context, Descriptor, Instance, Kind, NoParams, ParamError, Params};
pub use config::{ComponentConfig, ConfigError, OnError, RewardConfig};
pub use pipeline::{Pipeline, PipelineError};
pub use registry::{DuplicateName, Registration, Registry, did_you_mean};
pub use rollout::{Columns, Group, Rollout, opens_think, split_steps};
pub use scored::{Advantage, Assessment, Failure, Scored, ScoredGroup};
pub use traits::{
    Centering, CoherencePolicy, Error, Item, Outcome, OutcomeVerifier, ProcessScorer, Result, Verdict,
};

#[doc(hidden)]
pub use inventory;

/// Keeps the method's two divisions, by a window's mean and by a group's deviation, away from zero.
pub const EPSILON: f64 = 1e-6;
