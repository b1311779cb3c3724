//! RMS norm over each run of `w.len()` values: a token's hidden state, or one of its heads.

use candle_core::{Result, Tensor};
use rayon::prelude::*;

use super::storage::{output, read, write};
use super::task_size;
use crate::kernels::vector::{add, dot};
use crate::kernels::wide;

#[inline(always)]
fn inverse_rms(x: &[f32], epsilon: f32) -> f32 {
    1.0 / (dot(x, x) / x.len() as f32 + epsilon).sqrt()
}

pub(crate) fn forward(x: &Tensor, w: &Tensor, epsilon: f32) -> Result<Tensor> {
    let (shape, x, w) = (x.shape(), &*read(x)?, &*read(w)?);
    let size = task_size(w.len());
    output(shape, |y| {
        y.par_chunks_mut(size).zip(x.par_chunks(size)).for_each(|(y, x)| {
            wide(
                #[inline(always)]
                || {
                    for (y, x) in y.chunks_mut(w.len()).zip(x.chunks(w.len())) {
                        let r = inverse_rms(x, epsilon);
                        for ((y, x), w) in y.iter_mut().zip(x).zip(w) {
                            *y = x * r * w;
                        }
                    }
                },
            )
        })
    })
}

/// Turns `dy` into dx in place, adds `residual` to it, and adds to `dw`.
pub(crate) fn backward(
    x: &Tensor,
    w: &Tensor,
    epsilon: f32,
    dy: Tensor,
    residual: Option<&Tensor>,
    dw: Option<&Tensor>,
) -> Result<Tensor> {
    let (x, w, residual) = (&*read(x)?, &*read(w)?, residual.map(read).transpose()?);
    let (size, residual) = (task_size(w.len()), residual.as_deref());
    let task = |(task, (dy, x)): (usize, (&mut [f32], &[f32]))| {
        wide(
            #[inline(always)]
            || {
                let mut dw = vec![0.0; w.len()];
                for (dy, x) in dy.chunks_mut(w.len()).zip(x.chunks(w.len())) {
                    let r = inverse_rms(x, epsilon);
                    for (((dy, dw), x), w) in dy.iter_mut().zip(&mut dw).zip(x).zip(w) {
                        *dw += *dy * x * r;
                        *dy *= w;
                    }
                    let along_x = dot(dy, x) * r * r / w.len() as f32;
                    for (dy, x) in dy.iter_mut().zip(x) {
                        *dy = r * (*dy - along_x * x);
                    }
                }
                if let Some(residual) = residual {
                    add(dy, &residual[task * size..]);
                }
                dw
            },
        )
    };
    let parts: Vec<_> =
        write(&dy, |dy| dy.par_chunks_mut(size).zip(x.par_chunks(size)).enumerate().map(task).collect())?;
    if let Some(dw) = dw {
        write(dw, |dw| parts.iter().for_each(|part| add(dw, part)))?;
    }
    Ok(dy)
}
