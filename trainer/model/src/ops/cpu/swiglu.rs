//! h = silu(gate) · up

use candle_core::{Result, Tensor};
use rayon::prelude::*;

use super::TASK_VALUES;
use super::storage::{output, read, write};
use crate::kernels::vector::sigmoid;
use crate::kernels::wide;

pub(crate) fn forward(gate: &Tensor, up: &Tensor) -> Result<Tensor> {
    let (shape, gate, up) = (gate.shape(), &*read(gate)?, &*read(up)?);
    output(shape, |h| {
        let tasks = (h.par_chunks_mut(TASK_VALUES), gate.par_chunks(TASK_VALUES), up.par_chunks(TASK_VALUES));
        tasks.into_par_iter().for_each(|(h, gate, up)| {
            wide(
                #[inline(always)]
                || {
                    for ((h, &gate), up) in h.iter_mut().zip(gate).zip(up) {
                        *h = gate * sigmoid(gate) * up;
                    }
                },
            )
        })
    })
}

/// Turns `gate` and `up` into their gradients, in place.
pub(crate) fn backward(gate: Tensor, up: Tensor, dh: &Tensor) -> Result<(Tensor, Tensor)> {
    let dh = &*read(dh)?;
    let run = |gate: &mut [f32], up: &mut [f32]| {
        let tasks =
            (gate.par_chunks_mut(TASK_VALUES), up.par_chunks_mut(TASK_VALUES), dh.par_chunks(TASK_VALUES));
        tasks.into_par_iter().for_each(|(gate, up, dh)| {
            wide(
                #[inline(always)]
                || {
                    for ((gate, up), dh) in gate.iter_mut().zip(up).zip(dh) {
                        let s = sigmoid(*gate);
                        (*gate, *up) = (dh * *up * s * (1.0 + *gate * (1.0 - s)), dh * *gate * s);
                    }
                },
            )
        })
    };
    write(&gate, |gate| write(&up, |up| run(gate, up)))??;
    Ok((gate, up))
}
