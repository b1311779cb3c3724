//! The built-in [`OutcomeVerifier`](crate::OutcomeVerifier)s, and the answer extraction that they share.

mod exact;
mod extract;
mod math;
mod pattern;

pub use exact::{Exact, Part};
pub use math::{Extract, GoldKind, Math};
pub use pattern::{Regex, RegexParams};
