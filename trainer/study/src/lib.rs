//! Configs, problem files, run folders and statistics for progrs.

pub mod config;
pub mod eval;
pub mod monitors;
pub mod prm;
pub mod problems;
pub mod prompt;
pub mod replay;
pub mod report;
pub mod rows;
pub mod run;
pub mod studies;

pub use config::Config;
