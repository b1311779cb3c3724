//! A study's folder: arms × seeds, each an ordinary [run](crate::run).
//!
//! What a study file says is read by [`Design`](crate::config::Design).

mod error;
mod folder;
mod index;
mod sameness;

pub use error::StudyError;
pub use folder::{RunId, StudyFolder};
pub use index::{FORMAT_VERSION, Index, IndexedArm};
pub use sameness::training_identity;
