//! Rotary position embedding, which turns each head's two halves against each other.

use candle_core::{Result, Tensor};
use rayon::prelude::*;

use super::storage::write;
use super::task_size;
use crate::kernels::wide;

/// The rotations of a batch's tokens.
pub(crate) struct Rope {
    /// For each token, the cosines and then the sines.
    table: Vec<f32>,
    head_dim: usize,
}

impl Rope {
    pub fn new(frequencies: &[f32], positions: &[u32]) -> Self {
        let angles = |position: u32| frequencies.iter().map(move |frequency| position as f32 * frequency);
        let table = positions.iter().flat_map(|&p| angles(p).map(f32::cos).chain(angles(p).map(f32::sin)));
        Self { table: table.collect(), head_dim: 2 * frequencies.len() }
    }

    /// Rotates `x`, `[tokens, heads × head_dim]`, in place.
    pub fn forward(&self, x: &Tensor) -> Result<()> {
        self.rotate(x, 1.0)
    }

    /// Turns dy into dx in place: the opposite rotation.
    pub fn backward(&self, dy: &Tensor) -> Result<()> {
        self.rotate(dy, -1.0)
    }

    fn rotate(&self, x: &Tensor, direction: f32) -> Result<()> {
        let (width, half) = (x.dim(1)?, self.head_dim / 2);
        let tokens = 2 * task_size(width) / width;
        write(x, |x| {
            x.par_chunks_mut(tokens * width).zip(self.table.par_chunks(tokens * self.head_dim)).for_each(
                |(x, table)| {
                    wide(
                        #[inline(always)]
                        || {
                            for (token, rotation) in x.chunks_mut(width).zip(table.chunks(self.head_dim)) {
                                let (cos, sin) = rotation.split_at(half);
                                for head in token.chunks_mut(self.head_dim) {
                                    let (first, second) = head.split_at_mut(half);
                                    for (((a, b), cos), sin) in first.iter_mut().zip(second).zip(cos).zip(sin)
                                    {
                                        let sin = sin * direction;
                                        (*a, *b) = (*a * cos - *b * sin, *b * cos + *a * sin);
                                    }
                                }
                            }
                        },
                    )
                },
            )
        })
    }
}
