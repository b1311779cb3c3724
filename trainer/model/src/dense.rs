//! A linear layer outside the decoder, of which heads are made.

use candle_core::Tensor;

use crate::kernels::Narrow;
use crate::ops::cpu::{linear, rows};
use crate::{Error, Precision, Result};

/// y = x · weightᵀ + bias, in f32 on the CPU. A row's result does not depend on the other rows.
#[derive(Clone, Debug)]
pub struct Dense {
    /// `[outputs, inputs]`.
    pub weight: Tensor,
    /// `[outputs]`.
    pub bias: Tensor,
}

impl Dense {
    /// `[rows, inputs]` to `[rows, outputs]`.
    pub fn forward(&self, x: &Tensor) -> Result<Tensor> {
        if self.weight.dims2()? != (self.bias.dims1()?, x.dims2()?.1) {
            let [weight, bias, x] = [&self.weight, &self.bias, x].map(Tensor::dims);
            return Err(Error::Invalid(format!(
                "a weight {weight:?} and a bias {bias:?} do not fit the input {x:?}"
            )));
        }
        let y = linear::forward(x, &self.weight, &Narrow::default(), None, Precision::F32)?;
        rows::add_bias(&y, &self.bias)?;
        Ok(y)
    }

    /// The backward pass of [`forward`](Self::forward): adds to `gradient`, and returns dx.
    pub fn backward(&self, x: &Tensor, dy: &Tensor, gradient: &Self) -> Result<Tensor> {
        linear::weight_grad(dy, x, &gradient.weight, Precision::F32)?;
        rows::bias_grad(dy, &gradient.bias)?;
        Ok(linear::input_grad(dy, &self.weight, None, Precision::F32)?)
    }
}
