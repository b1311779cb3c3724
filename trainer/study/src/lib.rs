//! Configs, problem files, run folders and statistics for progrs.
