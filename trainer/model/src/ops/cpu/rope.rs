//! Rotary position embedding, which turns each head's two halves against each other.

use candle_core::{Device, Result, Tensor};
use rayon::prelude::*;

use super::storage::{read, write};
use super::task_size;
use crate::kernels::wide;

pub(crate) fn rotations(frequencies: &[f32], positions: &[u32]) -> Result<Tensor> {
    let angles = |position: u32| frequencies.iter().map(move |frequency| position as f32 * frequency);
    let table = positions.iter().flat_map(|&p| angles(p).map(f32::cos).chain(angles(p).map(f32::sin)));
    Tensor::from_vec(table.collect(), (positions.len(), 2 * frequencies.len()), &Device::Cpu)
}

pub(crate) fn rotate(x: &Tensor, rotations: &Tensor, direction: f32) -> Result<()> {
    let (width, head_dim, table) = (x.dim(1)?, rotations.dim(1)?, &*read(rotations)?);
    let half = head_dim / 2;
    let tokens = 2 * task_size(width) / width;
    write(x, |x| {
        x.par_chunks_mut(tokens * width).zip(table.par_chunks(tokens * head_dim)).for_each(|(x, table)| {
            wide(
                #[inline(always)]
                || {
                    for (token, rotation) in x.chunks_mut(width).zip(table.chunks(head_dim)) {
                        let (cos, sin) = rotation.split_at(half);
                        for head in token.chunks_mut(head_dim) {
                            let (first, second) = head.split_at_mut(half);
                            for (((a, b), cos), sin) in first.iter_mut().zip(second).zip(cos).zip(sin) {
                                let sin = sin * direction;
                                (*a, *b) = (*a * cos - *b * sin, *b * cos + *a * sin);
                            }
                        }
                    }
                },
            )
        })
    })
}
