//! The built-in [`ProcessScorer`](crate::ProcessScorer)s.

mod arithmetic;
mod calculation;
mod random;
mod recorded;

pub use arithmetic::Arithmetic;
pub use random::Random;
pub use recorded::Recorded;
