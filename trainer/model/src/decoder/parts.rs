//! The pieces that own weights. Their names are the checkpoint's keys.

use std::sync::{Arc, OnceLock};

use candle_core::{DType, Result, Tensor, bail};

use crate::kernels::Narrow;
use crate::ops::Ops;

/// A named tensor, and its gradient if it is trained.
#[derive(Clone)]
pub struct Parameter {
    /// Its key in a checkpoint.
    pub name: String,
    /// The weights: f32, unless they were [rounded](super::Matrices). Clones of this tensor see later updates.
    pub value: Tensor,
    /// The gradient gathered since the last update; `None` if it is frozen.
    pub grad: Option<Tensor>,
    /// A learning rate of its own, in place of the optimiser's.
    pub learning_rate: Option<f64>,
    /// The ops of the device that it is on.
    pub(crate) ops: Arc<dyn Ops>,
    derived: Arc<Derived>,
}

/// The forms of a matrix that products read, each made when it is first needed.
#[derive(Default)]
struct Derived {
    operand: OnceLock<Tensor>,
    narrow: Narrow,
}

impl Parameter {
    /// Moves `value` to the device of `ops`.
    pub(super) fn frozen(name: String, value: &Tensor, ops: &Arc<dyn Ops>) -> Result<Self> {
        let (value, ops) = (value.to_device(ops.device())?, ops.clone());
        Ok(Self { name, value, grad: None, learning_rate: None, ops, derived: Arc::default() })
    }

    pub(super) fn unfreeze(&mut self) -> Result<()> {
        self.grad = Some(self.exact()?.zeros_like()?);
        Ok(())
    }

    /// The weights, unless they have been rounded.
    pub(super) fn exact(&self) -> Result<&Tensor> {
        if self.value.dtype() != DType::F32 {
            bail!("`{}` was rounded when it was loaded, so it can be neither trained nor saved", self.name);
        }
        Ok(&self.value)
    }

    /// Drops what was derived from the weights. It must follow every change to them.
    pub(crate) fn refresh(&mut self) {
        self.derived = Arc::default();
    }

    /// The matrix as the device computes with it.
    pub(super) fn operand(&self) -> Result<&Tensor> {
        if let Some(operand) = self.derived.operand.get() {
            return Ok(operand);
        }
        let operand = self.ops.operand(&self.value)?;
        Ok(self.derived.operand.get_or_init(|| operand))
    }

    /// x · selfᵀ, added to `onto` if there is one.
    pub(super) fn apply(&self, x: &Tensor, onto: Option<Tensor>) -> Result<Tensor> {
        self.ops.linear(x, self.operand()?, &self.derived.narrow, onto)
    }

    /// The backward pass of [`apply`](Self::apply). Returns dx, added to `onto` if there is one.
    pub(super) fn backward(&self, x: &Tensor, dy: &Tensor, onto: Option<Tensor>) -> Result<Tensor> {
        let dy = self.ops.operand(dy)?;
        if let Some(grad) = &self.grad {
            self.ops.weight_grad(&dy, x, grad)?;
        }
        self.ops.input_grad(&dy, self.operand()?, onto)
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
    fn down(&self, x: &Tensor) -> Result<Tensor> {
        self.a.ops.scaled(&self.a.apply(x, None)?, self.scale)
    }
}

#[derive(Clone)]
pub(super) struct Linear {
    pub weight: Parameter,
    pub bias: Option<Parameter>,
    pub lora: Option<Lora>,
}

impl Linear {
    /// The result is added to `onto` if there is one.
    pub fn forward(&self, x: &Tensor, onto: Option<Tensor>) -> Result<Tensor> {
        let y = self.weight.apply(x, onto)?;
        if let Some(bias) = &self.bias {
            bias.ops.add_bias(&y, &bias.value)?;
        }
        match &self.lora {
            Some(lora) => lora.b.apply(&lora.down(x)?, Some(y)),
            None => Ok(y),
        }
    }

    /// Returns dx, added to `onto` if there is one.
    pub fn backward(&self, x: &Tensor, dy: &Tensor, onto: Option<Tensor>) -> Result<Tensor> {
        let dx = self.weight.backward(x, dy, onto)?;
        if let Some(grad) = self.bias.as_ref().and_then(|bias| bias.grad.as_ref()) {
            self.weight.ops.bias_grad(dy, grad)?;
        }
        let Some(lora) = &self.lora else { return Ok(dx) };
        let d_down = lora.b.backward(&lora.down(x)?, dy, None)?;
        lora.a.backward(x, &lora.a.ops.scaled(&d_down, lora.scale)?, Some(dx))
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
        self.weight.ops.norm(x, &self.weight.value, self.epsilon)
    }

    /// Returns dx plus `residual`.
    pub fn backward(&self, x: &Tensor, dy: Tensor, residual: Option<&Tensor>) -> Result<Tensor> {
        self.weight.ops.norm_backward(
            x,
            &self.weight.value,
            self.epsilon,
            dy,
            residual,
            self.weight.grad.as_ref(),
        )
    }
}
