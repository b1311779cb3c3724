//! A trainable Llama, Qwen2 and Qwen3 decoder on fused ops.

mod architecture;
mod chat_template;
mod error;
mod files;
mod tokenizer;

pub use architecture::Architecture;
pub use error::{Error, Result};
pub use files::{LoraSpec, ModelFiles, TensorFiles, write_tensors};
pub use tokenizer::{Prompt, Tokenizer};
