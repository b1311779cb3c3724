//! Verifiers, scorers, coherence policies and centerings as dynamic libraries.
//!
//! A plugin is a `cdylib` that implements the ordinary traits of `progrs-core`, which this crate re-exports,
//! and names its components once:
//!
//! ```
//! use progrs_sdk::{Component, Context, Item, NoParams, OutcomeVerifier, Result, Rollout, Verdict};
//!
//! struct EndsWith;
//!
//! impl OutcomeVerifier for EndsWith {
//!     fn verify(&self, rollouts: &[Rollout]) -> Result<Vec<Item<Verdict>>> {
//!         Ok(rollouts.iter().map(|r| Ok(r.completion.ends_with(r.answer).into())).collect())
//!     }
//! }
//!
//! impl Component for EndsWith {
//!     const NAME: &'static str = "ends-with";
//!     const SUMMARY: &'static str = "The completion ends with the gold";
//!     type Params = NoParams;
//!
//!     fn build(_: NoParams, _: &Context) -> Result<Self> {
//!         Ok(Self)
//!     }
//! }
//!
//! progrs_sdk::export!(EndsWith);
//! ```
//!
//! Rust has no stable ABI, so what crosses the boundary is the table of C functions in [`abi`]. A plugin
//! therefore works with a progrs that another compiler built, and C can fill in the same table. The `host`
//! feature adds the loading side.

pub mod abi;
#[doc(hidden)]
pub mod export;
#[cfg(feature = "host")]
pub mod host;
#[cfg(feature = "host")]
pub mod sources;

pub use progrs_core::*;
pub use tracing;
