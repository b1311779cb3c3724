//! The ops as the CUDA kernels in `kernels/` and as cuBLAS products.
//!
//! Products take their inputs in the operand type, and give f32. A kernel reads and writes either type, so a
//! result that only products read is written as an operand at once.

mod attention;
mod cache;
#[cfg(feature = "cuda")]
pub(crate) mod cuda;
mod driver;
#[cfg(test)]
mod emulator;
mod gemm;
mod recording;
#[cfg(test)]
mod tests;

use std::sync::atomic::AtomicBool;

use candle_core::{DType, Device, Result, Shape, Tensor};
use driver::{Arg, Call, Driver, Grid, Launch, launch};
use gemm::Gemm;

use super::{Cache, Capacity, Drawn, Draws, Heads, LogProbs, Ops, Qkv, Update, plain};
use crate::batch::Segments;
use crate::kernels::Narrow;
use crate::{GPU_LOGIT_CHUNK, Precision, Sampling};

/// A sum over rows is cut into at most this many parts, which blocks work out side by side.
const PARTS: usize = 512;

pub(crate) struct Gpu {
    driver: Box<dyn Driver>,
    precision: Precision,
    /// Whether each call is waited for.
    blocks: bool,
    /// Turned off when a capture fails.
    uses_graphs: AtomicBool,
}

impl Gpu {
    pub fn new(driver: impl Driver + 'static, precision: Precision) -> Self {
        Self { driver: Box::new(driver), precision, blocks: false, uses_graphs: true.into() }
    }

    /// Has it wait for each call, and use no graphs, so that a fault is reported by the call that caused it.
    pub fn blocking(self) -> Self {
        Self { blocks: true, uses_graphs: false.into(), ..self }
    }

    /// Runs a call now, or adds it to this thread's recording.
    fn submit(&self, call: Call) -> Result<()> {
        recording::intercept(call).map_or(Ok(()), |call| self.run(&call))
    }

    fn run(&self, call: &Call) -> Result<()> {
        let ran = self
            .driver
            .run(call)
            .and_then(|()| if self.blocks { self.device().synchronize() } else { Ok(()) });
        ran.map_err(|error| candle_core::Error::msg(format!("{call}: {error}")))
    }

    fn launch(&self, kernel: &'static str, grid: Grid, args: Vec<Arg>) -> Result<()> {
        if grid.blocks.contains(&0) {
            Ok(())
        } else {
            self.submit(Call::Launch(Launch { kernel, grid, args }))
        }
    }

    fn new_f32(&self, shape: impl Into<Shape>) -> Result<Tensor> {
        self.driver.unwritten(shape.into(), DType::F32)
    }

    fn new_operand(&self, shape: impl Into<Shape>) -> Result<Tensor> {
        self.driver.unwritten(shape.into(), self.operand_type())
    }

    /// Writes `factor · x` into `y`.
    fn convert(&self, x: &Tensor, factor: f32, y: Tensor) -> Result<Tensor> {
        launch!(self, convert, Grid::values(x.elem_count()), x, factor, &y).map(|()| y)
    }

    /// Writes the listed rows of `x`, or all, into the listed rows of `y`, or its first ones.
    fn move_rows(
        &self,
        x: &Tensor,
        sources: Option<&Tensor>,
        targets: Option<&Tensor>,
        y: &Tensor,
    ) -> Result<()> {
        let (rows, width) = (sources.unwrap_or(x).dim(0)?, x.dim(1)?);
        launch!(self, move_rows, Grid::rows(rows, width), x, sources, targets, width, y)
    }

    /// Adds the listed rows of `x`, or its first ones, to the rows `targets` of `y`, which ascend.
    fn add_rows(&self, x: &Tensor, sources: Option<&Tensor>, targets: &Tensor, y: &Tensor) -> Result<()> {
        let width = x.dim(1)?;
        launch!(self, add_rows, Grid::rows(targets.dim(0)?, width), x, sources, targets, width, y)
    }

    /// out = left · right, or out += that, for views of operands.
    fn multiply(&self, left: &Tensor, right: &Tensor, out: &Tensor, adding: bool) -> Result<()> {
        if out.elem_count() == 0 {
            Ok(())
        } else {
            self.submit(Call::Gemm(Gemm::new(left, right, out, adding)?))
        }
    }

    fn product(&self, left: &Tensor, right: &Tensor, onto: Option<Tensor>) -> Result<Tensor> {
        let (adding, shape) = (onto.is_some(), (left.dim(0)?, right.dim(1)?));
        let out = onto.map_or_else(|| self.new_f32(shape), Ok)?;
        self.multiply(left, right, &out, adding).map(|()| out)
    }
}

impl Ops for Gpu {
    fn device(&self) -> &Device {
        self.driver.device()
    }

    fn operand_type(&self) -> DType {
        if self.precision == Precision::Bf16 { DType::BF16 } else { DType::F32 }
    }

    fn logit_chunk(&self) -> usize {
        GPU_LOGIT_CHUNK
    }

    fn operand(&self, x: &Tensor) -> Result<Tensor> {
        if x.dtype() == self.operand_type() {
            Ok(x.clone())
        } else {
            self.convert(x, 1.0, self.new_operand(x.shape())?)
        }
    }

    fn copy(&self, x: &Tensor) -> Result<Tensor> {
        self.convert(x, 1.0, self.new_f32(x.shape())?)
    }

    fn scaled(&self, x: &Tensor, factor: f64) -> Result<Tensor> {
        self.convert(x, factor as f32, self.new_operand(x.shape())?)
    }

    fn linear(&self, x: &Tensor, w: &Tensor, _: &Narrow, onto: Option<Tensor>) -> Result<Tensor> {
        self.product(&self.operand(x)?, &self.operand(w)?.t()?, onto)
    }

    fn input_grad(&self, dy: &Tensor, w: &Tensor, onto: Option<Tensor>) -> Result<Tensor> {
        self.product(&self.operand(dy)?, &self.operand(w)?, onto)
    }

    fn weight_grad(&self, dy: &Tensor, x: &Tensor, dw: &Tensor) -> Result<()> {
        self.multiply(&self.operand(dy)?.t()?, &self.operand(x)?, dw, true)
    }

    fn add_bias(&self, y: &Tensor, bias: &Tensor) -> Result<()> {
        launch!(self, add_bias, Grid::rows(y.dim(0)?, y.dim(1)?), bias, y)
    }

    fn bias_grad(&self, dy: &Tensor, d_bias: &Tensor) -> Result<()> {
        let (rows, width) = dy.dims2()?;
        let (count, grid) = (rows.isqrt().max(1), Grid::values(4 * width));
        let parts = self.new_f32((count, width))?;
        launch!(self, sum_rows, grid.times(count), dy, None, width, &parts)?;
        launch!(self, sum_rows, grid, &parts, d_bias, width, d_bias)
    }

    fn gather(&self, table: &Tensor, rows: &Tensor) -> Result<Tensor> {
        let y = self.new_f32((rows.dim(0)?, table.dim(1)?))?;
        self.move_rows(table, Some(rows), None, &y).map(|()| y)
    }

    fn scatter_add(&self, dy: &Tensor, rows: &[u32], skipped: Option<u32>, d_table: &Tensor) -> Result<()> {
        let mut pairs: Vec<_> =
            rows.iter().copied().zip(0..).filter(|&(row, _)| Some(row) != skipped).collect();
        if pairs.is_empty() {
            return Ok(());
        }
        pairs.sort_unstable();
        let (targets, sources): (Vec<u32>, Vec<u32>) = pairs.into_iter().unzip();
        self.add_rows(dy, Some(&self.indices(&sources)?), &self.indices(&targets)?, d_table)
    }

    fn norm(&self, x: &Tensor, w: &Tensor, epsilon: f32) -> Result<Tensor> {
        let (y, width) = (self.new_operand(x.shape())?, w.elem_count());
        launch!(self, rms_norm, Grid::rows(x.elem_count() / width, width), x, w, epsilon, &y).map(|()| y)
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
        let width = w.elem_count();
        let count = (x.elem_count() / width).min(PARTS);
        let parts = dw.map(|_| self.new_f32((count, width))).transpose()?;
        launch!(
            self,
            rms_norm_backward,
            Grid::rows(count, width),
            x,
            w,
            epsilon,
            residual,
            &dy,
            parts.as_ref()
        )?;
        parts.zip(dw).map(|(parts, dw)| self.bias_grad(&parts, dw)).transpose()?;
        Ok(dy)
    }

    fn rotations(&self, frequencies: &Tensor, positions: &Tensor) -> Result<Tensor> {
        let (tokens, dim) = (positions.dim(0)?, 2 * frequencies.dim(0)?);
        let table = self.new_f32((tokens, dim))?;
        launch!(self, rotations, Grid::rows(tokens, dim), frequencies, positions, &table).map(|()| table)
    }

    fn rotate(&self, x: &Tensor, rotations: &Tensor, direction: f32) -> Result<()> {
        let ((tokens, width), dim) = (x.dims2()?, rotations.dim(1)?);
        launch!(self, rotate, Grid::rows(tokens, width), rotations, dim, width, direction, x)
    }

    fn swiglu(&self, gate: &Tensor, up: &Tensor) -> Result<Tensor> {
        let h = self.new_operand(gate.shape())?;
        launch!(self, swiglu, Grid::values(h.elem_count()), gate, up, &h).map(|()| h)
    }

    fn swiglu_backward(&self, gate: Tensor, up: Tensor, dh: &Tensor) -> Result<(Tensor, Tensor)> {
        let (d_gate, d_up) = (self.new_operand(dh.shape())?, self.new_operand(dh.shape())?);
        launch!(self, swiglu_backward, Grid::values(dh.elem_count()), &gate, &up, dh, &d_gate, &d_up)?;
        Ok((d_gate, d_up))
    }

    fn attention(&self, qkv: &Qkv, segments: &Segments, heads: Heads) -> Result<Tensor> {
        attention::Attention::new(self, qkv, segments, heads)?.forward()
    }

    fn attention_backward(&self, qkv: &Qkv, segments: &Segments, heads: Heads, dy: &Tensor) -> Result<Qkv> {
        attention::Attention::new(self, qkv, segments, heads)?.backward(dy)
    }

    fn log_probs<'a>(&self, logits: Tensor, targets: &'a [u32], temperature: f32) -> Result<LogProbs<'a>> {
        let ((rows, width), ids) = (logits.dims2()?, self.indices(targets)?);
        let (values, totals) = (self.new_f32(rows)?, self.new_f32((rows, 2))?);
        launch!(
            self,
            log_probs,
            Grid::rows(rows, width),
            &logits,
            &ids,
            width,
            temperature.recip(),
            &values,
            &totals
        )?;
        Ok(LogProbs { values: values.to_vec1()?, rows: logits, totals, targets, temperature })
    }

    fn log_probs_backward(&self, forward: LogProbs, d_values: &[f32]) -> Result<Tensor> {
        let LogProbs { rows: logits, totals, targets, temperature, .. } = forward;
        let ((rows, width), ids) = (logits.dims2()?, self.indices(targets)?);
        let (d_values, d_logits) = (Tensor::new(d_values, self.device())?, self.new_operand(logits.shape())?);
        let (grid, factor) = (Grid::rows(rows, width), temperature.recip());
        launch!(self, log_probs_backward, grid, &logits, &ids, width, factor, &totals, &d_values, &d_logits)?;
        Ok(d_logits)
    }

    fn sum_of_squares(&self, x: &Tensor) -> Result<f64> {
        let grid = Grid::values(x.elem_count());
        let parts = self.new_f32(grid.blocks[0] as usize)?;
        launch!(self, sum_of_squares, grid, x, &parts)?;
        Ok(parts.to_vec1::<f32>()?.into_iter().map(f64::from).sum())
    }

    fn adamw(&self, update: Update, weights: &Tensor, grad: &Tensor, [m, v]: &[Tensor; 2]) -> Result<()> {
        let Update { clip, decay, rates: [m_rate, v_rate], step_size, correction, epsilon } = update;
        let grid = Grid::values(weights.elem_count());
        launch!(
            self, adamw, grid, weights, grad, m, v, clip, decay, m_rate, v_rate, step_size, correction,
            epsilon
        )
    }

    fn cache(&self, capacity: Capacity) -> Result<Box<dyn Cache + '_>> {
        Ok(match cache::has_kernel(capacity.heads) {
            true => Box::new(cache::Slots::new(self, capacity)?),
            false => Box::new(plain::Lanes::new(self.device(), capacity)),
        })
    }

    fn draw(&self, logits: &Tensor, draws: &[Draws], sampling: &Sampling) -> Result<Option<Vec<Vec<Drawn>>>> {
        let mut words = Vec::new();
        for (row, Draws { bans_stops, uniforms }) in (0..).zip(draws) {
            words.extend(
                uniforms
                    .iter()
                    .flat_map(|uniform| [row, (*bans_stops).into(), (uniform * 2f64.powi(32)) as u32]),
            );
        }
        let (requests, stops) =
            (self.indices(&[&words[..], &sampling.stop_ids].concat())?, sampling.stop_ids.len());
        let (stops, results) = (requests.narrow(0, words.len(), stops)?, self.new_f32(words.len())?);
        // The kernel needs two warps.
        let (width, &Sampling { temperature, top_p, .. }) = (logits.dim(1)?, sampling);
        let grid = Grid::rows(words.len() / 3, width.max(256));
        launch!(self, draw, grid, logits, &requests, &stops, width, temperature, top_p, &results)?;

        let results = results.to_vec1::<f32>()?;
        let mut drawn = results.as_chunks().0.iter().map(|&[token, log_prob, entropy]| {
            entropy.is_finite().then_some(Drawn { token: token as u32, log_prob, entropy: entropy.max(0.0) })
        });
        Ok(draws.iter().map(|row| drawn.by_ref().take(row.uniforms.len()).collect()).collect())
    }
}
