//! The two passes of an optimiser step: the gradient's norm, and the update.

use candle_core::{Result, Tensor};
use rayon::prelude::*;

use super::TASK_VALUES;
use super::storage::{read, write};
use crate::kernels::vector::dot;
use crate::kernels::wide;
use crate::ops::Update;

pub(crate) fn sum_of_squares(x: &Tensor) -> Result<f64> {
    let square = |x: &[f32]| {
        f64::from(wide(
            #[inline(always)]
            || dot(x, x),
        ))
    };
    Ok(read(x)?.par_chunks(TASK_VALUES).map(square).collect::<Vec<_>>().iter().sum())
}

pub(crate) fn apply(
    update: Update,
    weights: &Tensor,
    grad: &Tensor,
    [first, second]: &[Tensor; 2],
) -> Result<()> {
    let run = |[w, g, m, v]: [&mut [f32]; 4]| {
        let [w, g, m, v] = [w, g, m, v].map(|values| values.par_chunks_mut(TASK_VALUES));
        (w, g, m, v).into_par_iter().for_each(|(w, g, m, v)| {
            wide(
                #[inline(always)]
                move || {
                    let Update { clip, decay, rates, step_size, correction, epsilon } = update;
                    for (((w, g), m), v) in w.iter_mut().zip(g).zip(m).zip(v) {
                        let g = std::mem::take(g) * clip;
                        *m += rates[0] * (g - *m);
                        *v += rates[1] * (g * g - *v);
                        *w = *w * decay - step_size * *m / (v.sqrt() * correction + epsilon);
                    }
                },
            )
        })
    };
    write(weights, |w| write(grad, |g| write(first, |m| write(second, |v| run([w, g, m, v])))?)?)?
}
