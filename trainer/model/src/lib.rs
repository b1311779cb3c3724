//! A trainable Llama, Qwen2 and Qwen3 decoder on fused ops.
//!
//! From the top: [`ModelFiles`] finds a model and [`Decoder`] loads it; [`Sampler`] draws rollouts from it;
//! [`Decoder::backward`] takes the gradient of a packed [`Batch`], and [`AdamW`] applies it. The decoder is
//! written on the ops in `ops/`, which are all that differs between one [`Device`] and another. The CPU's ops are
//! written on the loops in `kernels/`.

mod architecture;
mod batch;
mod chat_template;
mod decoder;
mod dense;
mod device;
mod error;
mod files;
mod kernels;
mod ops;
mod optimizer;
mod sampler;
pub mod selftest;
mod splicer;
mod tokenizer;

pub use architecture::Architecture;
pub use batch::{Batch, Continuations, Marked, common_start};
pub use decoder::{Decoder, LOGIT_CHUNK, Matrices, Parameter};
pub use dense::Dense;
pub use device::{Card, Device, GPU_LOGIT_CHUNK};
pub use error::{Error, Result};
pub use files::{LoraSpec, ModelFiles, TensorFiles, write_tensors};
pub use kernels::{Precision, has_native_bf16, instruction_set};
pub use optimizer::{AdamSettings, AdamW};
pub use sampler::{Generation, Request, Sampler, Sampling};
pub use splicer::{Part, Splicer, Turn};
pub use tokenizer::{Prompt, Tokenizer};
