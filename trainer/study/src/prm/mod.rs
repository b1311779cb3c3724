//! Training and judging a process reward model, without the model: the `[prm]` table, files of labelled
//! solutions, and the figures of a [`Report`].

mod config;
mod report;
mod solutions;
mod statistics;

pub use config::PrmConfig;
pub use report::{FirstError, Report};
pub use solutions::{LabelledGroup, Solutions, Stepwise};
pub(crate) use statistics::correlation;
pub use statistics::{Calibration, pinball};
