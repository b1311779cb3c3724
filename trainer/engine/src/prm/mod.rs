//! Neural process reward models.
//!
//! A [`Checkpoint`] recognises a PRM's [`Family`] from its files. The family decides how the [`Encoder`]
//! lays out a problem and its steps, and which [`Head`] turns the decoder's state at the end of each step
//! into scores. A [`Prm`] is the three together, and [`PrmScorer`] makes it a component.

mod checkpoint;
mod encoder;
mod format;
mod head;
mod model;
mod scorer;

pub use checkpoint::{Checkpoint, Family, Source};
pub use encoder::{Encoded, Encoder};
pub use format::{Format, save};
pub use head::Head;
pub(crate) use head::sigmoid;
pub(crate) use model::passes;
pub use model::{BATCH_TOKENS, Prm, Steps};
pub(crate) use scorer::Overlong;
pub use scorer::{Device, PrmParams, PrmScorer};
