//! The model crate against the tiny models and PyTorch's answers in the workspace's `tests/fixtures`.

mod configs;
mod fixtures;
mod prompts;
mod weights;
