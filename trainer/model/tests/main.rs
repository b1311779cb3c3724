//! The model crate against the tiny models and PyTorch's answers in the workspace's `tests/fixtures`.

mod batching;
mod candle_models;
mod configs;
mod fixtures;
mod parity;
mod prompts;
mod real_model;
mod reference;
mod sampling;
mod weights;
