//! The folder that a run writes, and from which it resumes.
//!
//! The process may be killed at any instant, so every change is either an append to a log, which a resume
//! undoes, or a rename of something already on disk. The manifest is written first and makes the folder a
//! run. A checkpoint records how long each log was, and a resume cuts the logs back to that.

mod changes;
mod checkpoint;
pub(crate) mod durable;
mod error;
mod events;
mod folder;
pub(crate) mod lock;
mod logs;
mod manifest;
mod stored;
mod warnings;

pub(crate) use changes::FREE as FREE_KEYS;
pub use checkpoint::Checkpoint;
pub(crate) use error::At;
pub use error::RunError;
pub use folder::RunFolder;
pub use logs::Log;
pub use manifest::FORMAT_VERSION;
pub(crate) use manifest::Manifest;
pub use stored::{disk_usage, is_finished, prune, stored_config};
pub use warnings::Warnings;
