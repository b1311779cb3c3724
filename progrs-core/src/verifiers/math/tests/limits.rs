//! Inputs that try the limits.
