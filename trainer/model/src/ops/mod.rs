//! The fused ops that the decoder is made of, each with its backward pass, on contiguous f32 tensors.
//!
//! The decoder calls the backward passes itself. candle's autograd would keep every intermediate value,
//! compute the gradients of frozen weights, and build each gradient as zeros plus an add; here gradients
//! go straight into their buffers. The tests check each op against autograd over plain candle ops.

pub(crate) mod adamw;
pub(crate) mod attention;
pub(crate) mod cached_attention;
pub(crate) mod linear;
pub(crate) mod log_prob;
pub(crate) mod norm;
pub(crate) mod rope;
pub(crate) mod rows;
pub(crate) mod storage;
pub(crate) mod swiglu;
#[cfg(test)]
mod tests;

/// Values in a task of a row-wise op. It is fixed, so that sums over tasks round alike on any machine.
const TASK_VALUES: usize = 1 << 14;

/// [`TASK_VALUES`] in whole rows of `width`.
fn task_size(width: usize) -> usize {
    TASK_VALUES.next_multiple_of(width)
}
