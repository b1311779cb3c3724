//! The pieces that own weights. Their names are the checkpoint's keys.

use std::sync::Arc;

use candle_core::{Result, Tensor};

use crate::kernels::{Narrow, Precision};
use crate::ops::{linear, norm, rows};

/// A named f32 tensor, and its gradient if it is trained.
#[derive(Clone)]
pub struct Parameter {
    /// Its key in a checkpoint.
    pub name: String,
    /// The weights. Clones of this tensor see later updates.
    pub value: Tensor,
    /// The gradient gathered since the last update; `None` if it is frozen.
    pub grad: Option<Tensor>,
    /// A learning rate of its own, in place of the optimiser's.
    pub learning_rate: Option<f64>,
    narrow: Arc<Narrow>,
}

impl Parameter {
    pub(super) fn frozen(name: String, value: Tensor) -> Self {
        Self { name, value, grad: None, learning_rate: None, narrow: Arc::default() }
    }

    pub(super) fn unfreeze(&mut self) -> Result<()> {
        self.grad = Some(self.value.zeros_like()?);
        Ok(())
    }

    /// Drops what was derived from the weights. It must follow every change to them.
    pub(crate) fn refresh(&mut self) {
        self.narrow = Arc::default();
    }

    /// x · selfᵀ, added to `onto` if there is one.
    pub(super) fn apply(&self, x: &Tensor, onto: Option<Tensor>, precision: Precision) -> Result<Tensor> {
        linear::forward(x, &self.value, &self.narrow, onto, precision)
    }

    /// The backward pass of [`apply`](Self::apply). Returns dx, added to `onto` if there is one.
    pub(super) fn backward(
        &self,
        x: &Tensor,
        dy: &Tensor,
        onto: Option<Tensor>,
        precision: Precision,
    ) -> Result<Tensor> {
        if let Some(grad) = &self.grad {
            linear::weight_grad(dy, x, grad, precision)?;
        }
        linear::input_grad(dy, &self.value, onto, precision)
    }
}

/// The low-rank update `scale · b · a`.
#[derive(Clone)]
pub(super) struct Lora {
    pub a: Parameter,
    pub b: Parameter,
    pub scale: f64,
}

impl Lora {
    fn down(&self, x: &Tensor, precision: Precision) -> Result<Tensor> {
        self.a.apply(x, None, precision)? * self.scale
    }
}

#[derive(Clone)]
pub(super) struct Linear {
    pub weight: Parameter,
    pub bias: Option<Parameter>,
    pub lora: Option<Lora>,
    pub precision: Precision,
}

impl Linear {
    /// The result is added to `onto` if there is one.
    pub fn forward(&self, x: &Tensor, onto: Option<Tensor>) -> Result<Tensor> {
        let y = self.weight.apply(x, onto, self.precision)?;
        if let Some(bias) = &self.bias {
            rows::add_bias(&y, &bias.value)?;
        }
        match &self.lora {
            Some(lora) => lora.b.apply(&lora.down(x, self.precision)?, Some(y), self.precision),
            None => Ok(y),
        }
    }

    /// Returns dx, added to `onto` if there is one.
    pub fn backward(&self, x: &Tensor, dy: &Tensor, onto: Option<Tensor>) -> Result<Tensor> {
        let dx = self.weight.backward(x, dy, onto, self.precision)?;
        if let Some(grad) = self.bias.as_ref().and_then(|bias| bias.grad.as_ref()) {
            rows::bias_grad(dy, grad)?;
        }
        let Some(lora) = &self.lora else { return Ok(dx) };
        let d_down = lora.b.backward(&lora.down(x, self.precision)?, dy, None, self.precision)?;
        lora.a.backward(x, &(d_down * lora.scale)?, Some(dx), self.precision)
    }

    pub fn parameters(&mut self) -> impl Iterator<Item = &mut Parameter> {
        let lora = self.lora.iter_mut().flat_map(|lora| [&mut lora.a, &mut lora.b]);
        [&mut self.weight].into_iter().chain(&mut self.bias).chain(lora)
    }
}

#[derive(Clone)]
pub(super) struct Norm {
    pub weight: Parameter,
    pub epsilon: f32,
}

impl Norm {
    pub fn forward(&self, x: &Tensor) -> Result<Tensor> {
        norm::forward(x, &self.weight.value, self.epsilon)
    }

    /// Returns dx plus `residual`.
    pub fn backward(&self, x: &Tensor, dy: Tensor, residual: Option<&Tensor>) -> Result<Tensor> {
        norm::backward(x, &self.weight.value, self.epsilon, dy, residual, self.weight.grad.as_ref())
    }
}
