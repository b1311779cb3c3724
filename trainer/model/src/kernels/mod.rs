//! The CPU arithmetic under the ops, on plain slices.
//!
//! Work is split over outputs and every sum has a fixed order, so a result depends neither on the number
//! of threads nor on what else is in the batch. That is what makes a resumed run bit-exact.

mod isa;
mod matmul;
mod pack;
mod simd;
pub(crate) mod strip;
mod tile;
pub(crate) mod vector;

pub(crate) use isa::wide;
pub use isa::{has_native_bf16, instruction_set};
pub(crate) use matmul::{Matmul, Matrix, Narrow};
pub use tile::Precision;
