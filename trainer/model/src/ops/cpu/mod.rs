//! The ops as fused loops on the CPU. Every tensor is f32; in bf16 a matrix product rounds its own inputs.

mod adamw;
mod attention;
mod cached_attention;
pub(super) mod draw;
pub(crate) mod linear;
mod log_prob;
mod norm;
mod rope;
pub(crate) mod rows;
mod storage;
mod swiglu;
#[cfg(test)]
mod tests;

use candle_core::{Device, Result, Tensor};

use super::{Cache, Capacity, Heads, LogProbs, Ops, Qkv, Update};
use crate::Precision;
use crate::batch::Segments;
use crate::kernels::Narrow;

/// Values in a task of a row-wise op. It is fixed, so that sums over tasks round alike on any machine.
const TASK_VALUES: usize = 1 << 14;

/// [`TASK_VALUES`] in whole rows of `width`.
fn task_size(width: usize) -> usize {
    TASK_VALUES.next_multiple_of(width)
}

pub(crate) struct Cpu(pub Precision);

impl Ops for Cpu {
    fn device(&self) -> &Device {
        &Device::Cpu
    }

    fn linear(&self, x: &Tensor, w: &Tensor, narrow: &Narrow, onto: Option<Tensor>) -> Result<Tensor> {
        linear::forward(x, w, narrow, onto, self.0)
    }

    fn input_grad(&self, dy: &Tensor, w: &Tensor, onto: Option<Tensor>) -> Result<Tensor> {
        linear::input_grad(dy, w, onto, self.0)
    }

    fn weight_grad(&self, dy: &Tensor, x: &Tensor, dw: &Tensor) -> Result<()> {
        linear::weight_grad(dy, x, dw, self.0)
    }

    fn add_bias(&self, y: &Tensor, bias: &Tensor) -> Result<()> {
        rows::add_bias(y, bias)
    }

    fn bias_grad(&self, dy: &Tensor, d_bias: &Tensor) -> Result<()> {
        rows::bias_grad(dy, d_bias)
    }

    fn gather(&self, table: &Tensor, rows: &Tensor) -> Result<Tensor> {
        rows::gather(table, &rows.to_vec1()?)
    }

    fn scatter_add(&self, dy: &Tensor, rows: &[u32], skipped: Option<u32>, d_table: &Tensor) -> Result<()> {
        rows::scatter_add(dy, rows, skipped, d_table)
    }

    fn norm(&self, x: &Tensor, w: &Tensor, epsilon: f32) -> Result<Tensor> {
        norm::forward(x, w, epsilon)
    }

    fn norm_backward(
        &self,
        x: &Tensor,
        w: &Tensor,
        epsilon: f32,
        dy: Tensor,
        residual: Option<&Tensor>,
        dw: Option<&Tensor>,
    ) -> Result<Tensor> {
        norm::backward(x, w, epsilon, dy, residual, dw)
    }

    fn rotations(&self, frequencies: &Tensor, positions: &Tensor) -> Result<Tensor> {
        rope::rotations(&frequencies.to_vec1()?, &positions.to_vec1()?)
    }

    fn rotate(&self, x: &Tensor, rotations: &Tensor, direction: f32) -> Result<()> {
        rope::rotate(x, rotations, direction)
    }

    fn swiglu(&self, gate: &Tensor, up: &Tensor) -> Result<Tensor> {
        swiglu::forward(gate, up)
    }

    fn swiglu_backward(&self, gate: Tensor, up: Tensor, dh: &Tensor) -> Result<(Tensor, Tensor)> {
        swiglu::backward(gate, up, dh)
    }

    fn attention(&self, qkv: &Qkv, segments: &Segments, heads: Heads) -> Result<Tensor> {
        attention::forward(qkv, segments, heads)
    }

    fn attention_backward(&self, qkv: &Qkv, segments: &Segments, heads: Heads, dy: &Tensor) -> Result<Qkv> {
        attention::backward(qkv, segments, heads, dy)
    }

    fn log_probs<'a>(&self, logits: Tensor, targets: &'a [u32], temperature: f32) -> Result<LogProbs<'a>> {
        log_prob::forward(logits, targets, temperature)
    }

    fn log_probs_backward(&self, forward: LogProbs, d_values: &[f32]) -> Result<Tensor> {
        log_prob::backward(forward, d_values)
    }

    fn sum_of_squares(&self, x: &Tensor) -> Result<f64> {
        adamw::sum_of_squares(x)
    }

    fn adamw(&self, update: Update, weights: &Tensor, grad: &Tensor, moments: &[Tensor; 2]) -> Result<()> {
        adamw::apply(update, weights, grad, moments)
    }

    fn cache(&self, capacity: Capacity) -> Result<Box<dyn Cache + '_>> {
        Ok(Box::new(cached_attention::Lanes::new(capacity)))
    }
}
