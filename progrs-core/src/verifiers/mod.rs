//! The built-in [`OutcomeVerifier`](crate::OutcomeVerifier)s.
