//! y = x · wᵀ, with x `[tokens, inputs]` and w `[outputs, inputs]`.
//!
//! Where a function takes `onto`, the result is added to that tensor in place instead of going in a new one.

use candle_core::{Result, Tensor};

use super::storage::{read, unwritten, write};
use crate::kernels::{Matmul, Matrix, Narrow, Precision};

fn product(
    a: Matrix,
    b: Matrix,
    shape: (usize, usize),
    onto: Option<Tensor>,
    precision: Precision,
) -> Result<Tensor> {
    let matmul = Matmul::new(precision).adding(onto.is_some());
    let out = onto.map_or_else(|| unwritten(shape), Ok)?;
    write(&out, |out| matmul.run(out, a, b))?;
    Ok(out)
}

pub(crate) fn forward(
    x: &Tensor,
    w: &Tensor,
    narrow: &Narrow,
    onto: Option<Tensor>,
    precision: Precision,
) -> Result<Tensor> {
    let ((tokens, inputs), outputs) = (x.dims2()?, w.dim(0)?);
    let (x, w) = (read(x)?, read(w)?);
    product(
        Matrix::new(&x, inputs),
        Matrix::new(&w, inputs).with_narrow(narrow).t(),
        (tokens, outputs),
        onto,
        precision,
    )
}

/// dx = dy · w
pub(crate) fn input_grad(
    dy: &Tensor,
    w: &Tensor,
    onto: Option<Tensor>,
    precision: Precision,
) -> Result<Tensor> {
    let ((tokens, outputs), inputs) = (dy.dims2()?, w.dim(1)?);
    product(
        Matrix::new(&read(dy)?, outputs),
        Matrix::new(&read(w)?, inputs),
        (tokens, inputs),
        onto,
        precision,
    )
}

/// dw += dyᵀ · x
pub(crate) fn weight_grad(dy: &Tensor, x: &Tensor, dw: &Tensor, precision: Precision) -> Result<()> {
    let (outputs, inputs) = dw.dims2()?;
    let (dy, x) = (read(dy)?, read(x)?);
    product(
        Matrix::new(&dy, outputs).t(),
        Matrix::new(&x, inputs),
        (outputs, inputs),
        Some(dw.clone()),
        precision,
    )?;
    Ok(())
}
