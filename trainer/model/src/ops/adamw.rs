//! The two passes of an optimiser step: the gradient's norm, and the update.

use candle_core::{Result, Tensor};
use rayon::prelude::*;

use super::TASK_VALUES;
use super::storage::{read, write};
use crate::kernels::vector::dot;
use crate::kernels::wide;

pub(crate) fn sum_of_squares(x: &Tensor) -> Result<f64> {
    let square = |x: &[f32]| {
        f64::from(wide(
            #[inline(always)]
            || dot(x, x),
        ))
    };
    Ok(read(x)?.par_chunks(TASK_VALUES).map(square).collect::<Vec<_>>().iter().sum())
}

/// The constants of one update of one tensor.
#[derive(Clone, Copy)]
pub(crate) struct Update {
    /// Multiplies the gradient, to clip it.
    pub clip: f32,
    /// Multiplies the weights, to decay them.
    pub decay: f32,
    /// 1 − β₁ and 1 − β₂.
    pub rates: [f32; 2],
    /// The learning rate over the first moment's bias correction.
    pub step_size: f32,
    /// One over the root of the second moment's bias correction.
    pub correction: f32,
    pub epsilon: f32,
}

impl Update {
    /// Updates the weights and both moments in place, and sets the gradient back to zero.
    pub fn apply(self, weights: &Tensor, grad: &Tensor, [first, second]: &[Tensor; 2]) -> Result<()> {
        let run = |[w, g, m, v]: [&mut [f32]; 4]| {
            let [w, g, m, v] = [w, g, m, v].map(|values| values.par_chunks_mut(TASK_VALUES));
            (w, g, m, v).into_par_iter().for_each(|(w, g, m, v)| {
                wide(
                    #[inline(always)]
                    move || {
                        let Self { clip, decay, rates, step_size, correction, epsilon } = self;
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
}
