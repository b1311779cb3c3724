//! Ops that move whole rows: embeddings, picking the rows that predict a token, and biases.

use candle_core::{Result, Tensor};

use super::storage::{output, read, write};
use crate::kernels::vector::add;

/// The listed rows of `table`.
pub(crate) fn gather(table: &Tensor, rows: &[u32]) -> Result<Tensor> {
    let (width, table) = (table.dim(1)?, read(table)?);
    output((rows.len(), width), |out| {
        for (out, &row) in out.chunks_mut(width).zip(rows) {
            out.copy_from_slice(&table[row as usize * width..][..width]);
        }
    })
}

/// The backward pass of [`gather`]: adds each row of `dy` to the listed row of `d_table`, unless that is
/// the `skipped` one.
pub(crate) fn scatter_add(dy: &Tensor, rows: &[u32], skipped: Option<u32>, d_table: &Tensor) -> Result<()> {
    let (width, dy) = (dy.dim(1)?, read(dy)?);
    write(d_table, |table| {
        for (dy, &row) in dy.chunks(width).zip(rows).filter(|&(_, &row)| Some(row) != skipped) {
            add(&mut table[row as usize * width..][..width], dy);
        }
    })
}

/// Adds `bias` to every row of `y`.
pub(crate) fn add_bias(y: &Tensor, bias: &Tensor) -> Result<()> {
    let bias = read(bias)?;
    write(y, |y| y.chunks_mut(bias.len()).for_each(|y| add(y, &bias)))
}

/// The backward pass of [`add_bias`]: adds every row of `dy` to `d_bias`.
pub(crate) fn bias_grad(dy: &Tensor, d_bias: &Tensor) -> Result<()> {
    let dy = read(dy)?;
    write(d_bias, |d_bias| dy.chunks(d_bias.len()).for_each(|dy| add(d_bias, dy)))
}
