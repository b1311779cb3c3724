//! One transformer layer, forwards and backwards. Activations are `[tokens, width]`.

use candle_core::{Result, Tensor};

use super::parts::{Linear, Norm, Parameter};
use crate::batch::Segments;
use crate::ops::{Heads, Ops, Qkv};

#[derive(Clone)]
pub(super) struct Layer {
    pub input_norm: Norm,
    pub q: Linear,
    pub k: Linear,
    pub v: Linear,
    /// Qwen3's norms of each query head and each key head.
    pub qk_norms: Option<[Norm; 2]>,
    pub o: Linear,
    pub mlp_norm: Norm,
    pub gate: Linear,
    pub up: Linear,
    pub down: Linear,
}

/// What the backward pass needs of the forward pass, less what it is cheaper to compute again.
pub(super) struct Activations {
    /// q and k before Qwen3's norms.
    unnormed: Option<[Tensor; 2]>,
    qkv: Qkv,
    attended: Tensor,
    /// The residual stream between attention and the MLP.
    middle: Tensor,
    gate: Tensor,
    up: Tensor,
}

impl Layer {
    /// Everything up to the last projection, with `attend` as the attention. With `only`, just those rows go on from
    /// there, and there can be no backward pass.
    pub fn activate(
        &self,
        ops: &dyn Ops,
        x: &Tensor,
        rotations: &Tensor,
        attend: impl FnOnce(&Qkv) -> Result<Tensor>,
        only: Option<&Tensor>,
    ) -> Result<Activations> {
        let normed = self.input_norm.forward(x)?;
        let [q, k, v] = [&self.q, &self.k, &self.v].map(|projection| projection.forward(&normed, None));
        let (qkv, unnormed) = match (&self.qk_norms, q?, k?, v?) {
            (Some([q_norm, k_norm]), q, k, v) => {
                (Qkv { q: q_norm.forward(&q)?, k: k_norm.forward(&k)?, v }, Some([q, k]))
            }
            (None, q, k, v) => (Qkv { q, k, v }, None),
        };
        ops.rotate(&qkv.q, rotations, 1.0)?;
        ops.rotate(&qkv.k, rotations, 1.0)?;
        let (attended, residual) = match only {
            Some(rows) => (ops.gather(&attend(&qkv)?, rows)?, ops.gather(x, rows)?),
            None => (attend(&qkv)?, ops.copy(x)?),
        };
        let middle = self.o.forward(&attended, Some(residual))?;
        let normed = self.mlp_norm.forward(&middle)?;
        let (gate, up) = (self.gate.forward(&normed, None)?, self.up.forward(&normed, None)?);
        Ok(Activations { unnormed, qkv, attended, middle, gate, up })
    }

    /// The layer's output.
    pub fn finish(
        &self,
        ops: &dyn Ops,
        Activations { middle, gate, up, .. }: &Activations,
    ) -> Result<Tensor> {
        self.down.forward(&ops.swiglu(gate, up)?, Some(ops.copy(middle)?))
    }

    /// Adds to the weights' gradients, and returns that of the input `x`.
    pub fn backward(
        &self,
        ops: &dyn Ops,
        x: &Tensor,
        Activations { unnormed, qkv, attended, middle, gate, up }: Activations,
        (rotations, segments, heads): (&Tensor, &Segments, Heads),
        dy: &Tensor,
    ) -> Result<Tensor> {
        let d_hidden = self.down.backward(&ops.swiglu(&gate, &up)?, dy, None)?;
        let (d_gate, d_up) = ops.swiglu_backward(gate, up, &d_hidden)?;
        let normed = self.mlp_norm.forward(&middle)?;
        let d_normed = self.gate.backward(&normed, &d_gate, None)?;
        let d_normed = self.up.backward(&normed, &d_up, Some(d_normed))?;
        let d_middle = self.mlp_norm.backward(&middle, d_normed, Some(dy))?;

        let d_attended = self.o.backward(&attended, &d_middle, None)?;
        let Qkv { q: mut dq, k: mut dk, v: dv } =
            ops.attention_backward(&qkv, segments, heads, &d_attended)?;
        ops.rotate(&dq, rotations, -1.0)?;
        ops.rotate(&dk, rotations, -1.0)?;
        if let Some(([q_norm, k_norm], [q, k])) = self.qk_norms.as_ref().zip(unnormed) {
            (dq, dk) = (q_norm.backward(&q, dq, None)?, k_norm.backward(&k, dk, None)?);
        }
        let normed = self.input_norm.forward(x)?;
        let d_normed = self.q.backward(&normed, &dq, None)?;
        let d_normed = self.k.backward(&normed, &dk, Some(d_normed))?;
        let d_normed = self.v.backward(&normed, &dv, Some(d_normed))?;
        self.input_norm.backward(x, d_normed, Some(&d_middle))
    }

    pub fn linears(&mut self) -> [&mut Linear; 7] {
        let Self { q, k, v, o, gate, up, down, .. } = self;
        [q, k, v, o, gate, up, down]
    }

    pub fn parameters(&mut self) -> impl Iterator<Item = &mut Parameter> {
        let Self { input_norm, q, k, v, qk_norms, o, mlp_norm, gate, up, down } = self;
        let norms = [input_norm, mlp_norm]
            .into_iter()
            .chain(qk_norms.iter_mut().flatten())
            .map(|norm| &mut norm.weight);
        [q, k, v, o, gate, up, down].into_iter().flat_map(Linear::parameters).chain(norms)
    }
}
