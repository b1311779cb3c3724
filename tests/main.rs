//! The one test executable that drives the real binary: a module per command or topic.

mod config;
mod data;
mod eval;
mod golds;
mod hub;
mod plugins;
mod prm;
mod prm_eval;
mod report;
mod score;
mod support;
mod train;
mod verify;
