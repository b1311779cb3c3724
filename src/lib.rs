//! A reward framework and trainer for teaching language models to reason with PROGRS: the final answer
//! decides, and a process score only ranks the solutions that share an outcome.
//!
//! This crate is the whole product under one name. The reward pipeline, from `progrs-core`, is at its top
//! level, and the other crates are the modules [`study`], [`model`], [`engine`] and [`sdk`]. [`load`] reads a
//! config as every command does:
//!
//! ```
//! let sets = ["reward.scorer.type=arithmetic".to_owned()];
//! let pipeline = progrs::load(None, &sets)?.pipeline()?;
//! let group = progrs::Group::new("2 + 3", "5", ["2 + 3 = 5\n\nAnswer: 5", "2 + 3 = 6\n\nAnswer: 6"]);
//! let advantages = pipeline.score(&group)?.advantages();
//! assert!(advantages[0] > 0.0 && advantages[1] < 0.0);
//! # Ok::<(), progrs::Error>(())
//! ```

mod plugins;
mod setup;

pub use progrs_core::*;
pub use progrs_engine as engine;
pub use progrs_model as model;
pub use progrs_sdk as sdk;
pub use progrs_study as study;
pub use progrs_study::Config;
pub use setup::{LoadError, PRESETS, Setup, load, load_for};
