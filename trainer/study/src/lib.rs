//! Configs, problem files, run folders and statistics for progrs.

pub mod eval;
pub mod problems;
pub mod rows;
