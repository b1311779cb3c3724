//! Configs, problem files, run folders and statistics for progrs.

pub mod config;
pub mod eval;
pub mod prm;
pub mod problems;
pub mod rows;
pub mod run;

pub use config::Config;
