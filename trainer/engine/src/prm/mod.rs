//! Neural process reward models.
//!
//! A [`Checkpoint`] recognises a PRM's [`Family`] from its files. The family decides how the [`Encoder`]
//! lays out a problem and its steps, and which [`Head`] turns the decoder's state at the end of each step
//! into scores. A [`Prm`] is the three together, and [`PrmScorer`] makes it a component.
//! [`HttpScorer`] has the same encoder, and leaves the rest to a server.

mod checkpoint;
mod encoder;
mod format;
mod head;
mod http;
mod model;
mod plan;
mod scorer;

pub use checkpoint::{Checkpoint, Family, Source};
pub use encoder::{Encoded, Encoder};
pub use format::{Format, save};
pub use head::Head;
pub(crate) use head::sigmoid;
pub use http::{HttpParams, HttpScorer};
pub(crate) use model::passes;
pub use model::{BATCH_TOKENS, Prm, Steps};
pub use plan::Plan;
pub(crate) use plan::local_params;
pub use progrs_study::config::Device;
pub(crate) use scorer::Overlong;
pub use scorer::{PrmParams, PrmScorer};
