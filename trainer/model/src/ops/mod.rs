//! The ops that the decoder is made of, each with its backward pass. They are all that differs between devices.
//!
//! [`Ops`] defines each in plain candle ops, which run on any device. [`cpu`] and `gpu` replace them with fused
//! kernels, and the [self-test](crate::selftest) holds one backend against another.
//!
//! The decoder calls the backward passes itself. candle's autograd would keep every intermediate value,
//! compute the gradients of frozen weights, and build each gradient as zeros plus an add; here gradients
//! go straight into their buffers. The tests check the CPU's ops against autograd.

pub(crate) mod cpu;
#[cfg(any(test, feature = "cuda"))]
pub(crate) mod gpu;
pub(crate) mod plain;
mod types;

use candle_core::{D, DType, Device, Result, Tensor};
use plain::{assign, product, wide};
pub(crate) use types::{Attend, Cache, Capacity, Drawn, Draws, Feed, Heads, LogProbs, Pass, Qkv, Update};

use crate::Sampling;
use crate::batch::Segments;
use crate::kernels::Narrow;

/// The ops of one device in one precision.
///
/// Tensors are contiguous and on [`device`](Self::device), and indices are u32 and in range. Results are f32, but
/// one that only matrix products read may be an [`operand`](Self::operand) already. Where an op takes `onto`,
/// its result is added to that tensor in place instead of going in a new one.
pub(crate) trait Ops: Send + Sync {
    fn device(&self) -> &Device;

    /// The type in which matrix products take their inputs.
    fn operand_type(&self) -> DType {
        DType::F32
    }

    /// The most logits that exist at once.
    fn logit_chunk(&self) -> usize {
        crate::LOGIT_CHUNK
    }

    /// `x` in the [`operand_type`](Self::operand_type); the very same tensor if it is in that type.
    fn operand(&self, x: &Tensor) -> Result<Tensor> {
        x.to_dtype(self.operand_type())
    }

    fn copy(&self, x: &Tensor) -> Result<Tensor> {
        x.copy()
    }

    fn scaled(&self, x: &Tensor, factor: f64) -> Result<Tensor> {
        x * factor
    }

    /// y = x · wᵀ, with x `[tokens, inputs]` and w `[outputs, inputs]`. `narrow` belongs to `w`.
    fn linear(&self, x: &Tensor, w: &Tensor, _narrow: &Narrow, onto: Option<Tensor>) -> Result<Tensor> {
        product(x, &w.t()?, onto)
    }

    /// dx = dy · w
    fn input_grad(&self, dy: &Tensor, w: &Tensor, onto: Option<Tensor>) -> Result<Tensor> {
        product(dy, w, onto)
    }

    /// dw += dyᵀ · x
    fn weight_grad(&self, dy: &Tensor, x: &Tensor, dw: &Tensor) -> Result<()> {
        product(&dy.t()?, x, Some(dw.clone())).map(drop)
    }

    /// Adds `bias` to every row of `y`.
    fn add_bias(&self, y: &Tensor, bias: &Tensor) -> Result<()> {
        assign(y, y.broadcast_add(bias)?)
    }

    /// Adds every row of `dy` to `d_bias`.
    fn bias_grad(&self, dy: &Tensor, d_bias: &Tensor) -> Result<()> {
        assign(d_bias, (d_bias + dy.sum(0)?)?)
    }

    /// The listed rows of `table`.
    fn gather(&self, table: &Tensor, rows: &Tensor) -> Result<Tensor> {
        table.index_select(rows, 0)
    }

    /// Adds each row of `dy` to the listed row of `d_table`, unless that is the `skipped` one.
    fn scatter_add(&self, dy: &Tensor, rows: &[u32], skipped: Option<u32>, d_table: &Tensor) -> Result<()> {
        let counts = rows.iter().map(|&row| f32::from(Some(row) != skipped));
        let counts = Tensor::from_iter(counts, self.device())?.unsqueeze(1)?;
        assign(d_table, d_table.index_add(&self.indices(rows)?, &dy.broadcast_mul(&counts)?, 0)?)
    }

    /// RMS norm over each run of `w.len()` values: a token's hidden state, or one of its heads.
    fn norm(&self, x: &Tensor, w: &Tensor, epsilon: f32) -> Result<Tensor> {
        plain::normalised(x, w, epsilon)?.0.broadcast_mul(w)?.reshape(x.shape())
    }

    /// Returns dx plus `residual`, and adds to `dw`.
    fn norm_backward(
        &self,
        x: &Tensor,
        w: &Tensor,
        epsilon: f32,
        dy: Tensor,
        residual: Option<&Tensor>,
        dw: Option<&Tensor>,
    ) -> Result<Tensor> {
        let (unit, rms) = plain::normalised(x, w, epsilon)?;
        let dy = dy.reshape(unit.shape())?;
        dw.map(|dw| self.bias_grad(&(&dy * &unit)?, dw)).transpose()?;
        let d_unit = dy.broadcast_mul(w)?;
        let along = unit.broadcast_mul(&(&d_unit * &unit)?.mean_keepdim(1)?)?;
        let dx = (d_unit - along)?.broadcast_div(&rms)?.reshape(x.shape())?;
        residual.map_or_else(|| Ok(dx.clone()), |residual| &dx + residual)
    }

    /// For each position, the cosines and then the sines of its angles.
    fn rotations(&self, frequencies: &Tensor, positions: &Tensor) -> Result<Tensor> {
        let angles = wide(positions)?.unsqueeze(1)?.broadcast_mul(frequencies)?;
        Tensor::cat(&[angles.cos()?, angles.sin()?], 1)
    }

    /// Turns the two halves of each head of `x`, `[tokens, heads × head_dim]`, against each other in place.
    /// `direction` is 1, or −1 for the backward pass.
    fn rotate(&self, x: &Tensor, rotations: &Tensor, direction: f32) -> Result<()> {
        let (tokens, dim) = rotations.dims2()?;
        let halves = |x: &Tensor| x.reshape((tokens, (), dim))?.chunk(2, D::Minus1);
        let (heads, turn) = (halves(x)?, halves(rotations)?);
        let (cos, sin) = (&turn[0], (&turn[1] * f64::from(direction))?);
        let first = (heads[0].broadcast_mul(cos)? - heads[1].broadcast_mul(&sin)?)?;
        let second = (heads[1].broadcast_mul(cos)? + heads[0].broadcast_mul(&sin)?)?;
        assign(x, Tensor::cat(&[first, second], D::Minus1)?)
    }

    /// h = silu(gate) · up
    fn swiglu(&self, gate: &Tensor, up: &Tensor) -> Result<Tensor> {
        gate.silu()? * up
    }

    /// The gradients of `gate` and `up`.
    fn swiglu_backward(&self, gate: Tensor, up: Tensor, dh: &Tensor) -> Result<(Tensor, Tensor)> {
        let sigmoid = (gate.neg()?.exp()? + 1.0)?.recip()?;
        let slope = (&sigmoid * ((&gate * (1.0 - &sigmoid)?)? + 1.0)?)?;
        Ok((((dh * up)? * slope)?, ((dh * gate)? * sigmoid)?))
    }

    /// Causal attention over a packed [`Batch`](crate::Batch), in which a segment also sees its ancestors.
    fn attention(&self, qkv: &Qkv, segments: &Segments, heads: Heads) -> Result<Tensor> {
        plain::attention(qkv, segments, heads)
    }

    fn attention_backward(&self, qkv: &Qkv, segments: &Segments, heads: Heads, dy: &Tensor) -> Result<Qkv> {
        plain::attention_backward(qkv, segments, heads, dy)
    }

    /// log softmax(logits / temperature) at one token per row.
    fn log_probs<'a>(&self, logits: Tensor, targets: &'a [u32], temperature: f32) -> Result<LogProbs<'a>> {
        let scaled = (logits / f64::from(temperature))?;
        let totals = scaled.log_sum_exp(1)?;
        let chosen = scaled.gather(&self.indices(targets)?.unsqueeze(1)?, 1)?.squeeze(1)?;
        Ok(LogProbs { values: (chosen - &totals)?.to_vec1()?, rows: scaled, totals, targets, temperature })
    }

    /// The gradient of the logits, given that of each log-probability.
    fn log_probs_backward(&self, forward: LogProbs, d_values: &[f32]) -> Result<Tensor> {
        let LogProbs { rows, totals, targets, temperature, .. } = forward;
        let slopes = (Tensor::new(d_values, self.device())? / f64::from(temperature))?.unsqueeze(1)?;
        let expected = rows.broadcast_sub(&totals.unsqueeze(1)?)?.exp()?.broadcast_mul(&slopes.neg()?)?;
        expected.scatter_add(&self.indices(targets)?.unsqueeze(1)?, &slopes, 1)
    }

    fn sum_of_squares(&self, x: &Tensor) -> Result<f64> {
        x.to_dtype(DType::F64)?.sqr()?.sum_all()?.to_scalar()
    }

    /// Updates the weights and both moments in place, and sets the gradient back to zero.
    fn adamw(&self, update: Update, weights: &Tensor, grad: &Tensor, [m, v]: &[Tensor; 2]) -> Result<()> {
        let Update { clip, decay, rates, step_size, correction, epsilon } = update;
        let g = (grad * f64::from(clip))?;
        assign(m, (m + ((&g - m)? * f64::from(rates[0]))?)?)?;
        assign(v, (v + ((g.sqr()? - v)? * f64::from(rates[1]))?)?)?;
        let step = ((m * f64::from(step_size))? / v.sqrt()?.affine(correction.into(), epsilon.into())?)?;
        assign(weights, ((weights * f64::from(decay))? - step)?)?;
        grad.zero_set()
    }

    /// An empty KV cache.
    fn cache(&self, capacity: Capacity) -> Result<Box<dyn Cache + '_>> {
        Ok(Box::new(plain::Lanes::new(self.device(), capacity)))
    }

    /// Makes each of `draws` from its row of `logits`, which may have more rows. `None` if a logit of one of
    /// those rows is not finite.
    fn draw(&self, logits: &Tensor, draws: &[Draws], sampling: &Sampling) -> Result<Option<Vec<Vec<Drawn>>>> {
        cpu::draw::rows(&logits.to_device(&Device::Cpu)?, draws, sampling)
    }

    fn indices(&self, indices: &[u32]) -> Result<Tensor> {
        Tensor::new(indices, self.device())
    }
}
