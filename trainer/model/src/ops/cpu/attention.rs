//! Causal attention over a packed [`Batch`](crate::Batch), in which a segment also sees its ancestors.
//!
//! A task is one segment and one key head. It takes its queries a block at a time, and the backward pass
//! computes the probabilities again, so no length × length matrix is ever held.

use std::ops::Range;

use candle_core::{Result, Tensor};
use rayon::prelude::*;

use super::storage::{output, read};
use crate::batch::Segments;
use crate::kernels::vector::{add, dot, softmax};
use crate::kernels::{Matmul, Matrix, wide};
use crate::ops::{Heads, Qkv};

/// Query tokens in a block.
const BLOCK: usize = 48;

/// Some tokens of a `[tokens, kv_heads × width]` tensor, at one key head.
struct Selection {
    tokens: Vec<Range<usize>>,
    head: usize,
    width: usize,
    kv_heads: usize,
}

impl Selection {
    fn places(&self) -> impl Iterator<Item = Range<usize>> {
        let starts = self
            .tokens
            .iter()
            .cloned()
            .flatten()
            .map(|token| (token * self.kv_heads + self.head) * self.width);
        starts.map(|start| start..start + self.width)
    }

    fn gather(&self, values: &[f32]) -> Vec<f32> {
        self.places().map(|place| &values[place]).collect::<Vec<_>>().concat()
    }

    fn add_to(&self, values: &mut [f32], gathered: &[f32]) {
        self.places().zip(gathered.chunks(self.width)).for_each(|(place, row)| add(&mut values[place], row));
    }
}

struct Task {
    queries: Selection,
    context: Selection,
    heads: Heads,
}

/// A block of queries: where they lie among the task's, how much of the context they see, and with what
/// probabilities, `[queries × group, keys]`.
struct Block<'a> {
    queries: Range<usize>,
    keys: usize,
    p: &'a mut [f32],
}

impl Task {
    fn all(segments: &Segments, heads: Heads) -> Vec<Self> {
        let Heads { kv_heads, group, dim } = heads;
        let task = |(segment, head)| Self {
            queries: Selection { tokens: vec![segments.rows(segment)], head, width: group * dim, kv_heads },
            context: Selection { tokens: segments.context(segment), head, width: dim, kv_heads },
            heads,
        };
        (0..segments.len())
            .flat_map(|segment| (0..kv_heads).map(move |head| (segment, head)))
            .map(task)
            .collect()
    }

    fn for_each_block(&self, q: &[f32], k: &[f32], mut visit: impl FnMut(Block)) {
        let Heads { group, dim, .. } = self.heads;
        let (tokens, context) = (q.len() / (group * dim), k.len() / dim);
        let mut buffer = vec![0.0; BLOCK.min(tokens) * group * context];
        for first in (0..tokens).step_by(BLOCK) {
            let end = tokens.min(first + BLOCK);
            let (queries, keys) = (first * group * dim..end * group * dim, context - tokens + end);
            let p = &mut buffer[..(end - first) * group * keys];
            Matmul::serial().run(
                p,
                Matrix::new(&q[queries.clone()], dim),
                Matrix::new(&k[..keys * dim], dim).t(),
            );
            wide(
                #[inline(always)]
                || {
                    for (index, row) in p.chunks_mut(keys).enumerate() {
                        let (seen, future) = row.split_at_mut(context - tokens + first + index / group + 1);
                        softmax(seen, self.heads.scale());
                        future.fill(0.0);
                    }
                },
            );
            visit(Block { queries, keys, p });
        }
    }

    fn forward(&self, [q, k, v]: [&[f32]; 3]) -> Vec<f32> {
        let (q, k, v, dim) =
            (self.queries.gather(q), self.context.gather(k), self.context.gather(v), self.heads.dim);
        let mut y = vec![0.0; q.len()];
        self.for_each_block(&q, &k, |Block { queries, keys, p }| {
            Matmul::serial().run(&mut y[queries], Matrix::new(p, keys), Matrix::new(&v[..keys * dim], dim));
        });
        y
    }

    fn backward(&self, [q, k, v, dy]: [&[f32]; 4]) -> [Vec<f32>; 3] {
        let (q, dy, dim) = (self.queries.gather(q), self.queries.gather(dy), self.heads.dim);
        let (k, v) = (self.context.gather(k), self.context.gather(v));
        let [mut dq, mut dk, mut dv] = [q.len(), k.len(), v.len()].map(|length| vec![0.0; length]);
        let (matmul, mut ds) = (Matmul::serial(), Vec::new());
        self.for_each_block(&q, &k, |Block { queries, keys, p }| {
            let [q, dy] = [&q, &dy].map(|values| Matrix::new(&values[queries.clone()], dim));
            let [k, v] = [&k, &v].map(|values| Matrix::new(&values[..keys * dim], dim));
            matmul.adding(true).run(&mut dv[..keys * dim], Matrix::new(p, keys).t(), dy);
            ds.resize(p.len(), 0.0);
            matmul.run(&mut ds, dy, v.t());
            wide(
                #[inline(always)]
                || {
                    let scale = self.heads.scale();
                    for (ds, p) in ds.chunks_mut(keys).zip(p.chunks(keys)) {
                        let expected = dot(ds, p);
                        for (ds, p) in ds.iter_mut().zip(p) {
                            *ds = (*ds - expected) * p * scale;
                        }
                    }
                },
            );
            matmul.run(&mut dq[queries], Matrix::new(&ds, keys), k);
            matmul.adding(true).run(&mut dk[..keys * dim], Matrix::new(&ds, keys).t(), q);
        });
        [dq, dk, dv]
    }
}

/// Adds up what the tasks computed, in their order.
fn merge<'a>(like: &Tensor, parts: impl Iterator<Item = (&'a Selection, &'a Vec<f32>)>) -> Result<Tensor> {
    output(like.shape(), |out| {
        out.fill(0.0);
        parts.for_each(|(selection, values)| selection.add_to(out, values));
    })
}

pub(crate) fn forward(qkv: &Qkv, segments: &Segments, heads: Heads) -> Result<Tensor> {
    let (tasks, inputs) = (Task::all(segments, heads), [&*read(&qkv.q)?, &*read(&qkv.k)?, &*read(&qkv.v)?]);
    let y: Vec<_> = tasks.par_iter().with_max_len(1).map(|task| task.forward(inputs)).collect();
    merge(&qkv.q, tasks.iter().map(|task| &task.queries).zip(&y))
}

pub(crate) fn backward(Qkv { q, k, v }: &Qkv, segments: &Segments, heads: Heads, dy: &Tensor) -> Result<Qkv> {
    let (tasks, inputs) = (Task::all(segments, heads), [&*read(q)?, &*read(k)?, &*read(v)?, &*read(dy)?]);
    let grads: Vec<_> = tasks.par_iter().with_max_len(1).map(|task| task.backward(inputs)).collect();
    let parts = || tasks.iter().zip(&grads);
    let of_context = |which: usize| merge(k, parts().map(|(task, grads)| (&task.context, &grads[which])));
    let (q, (k, v)) = rayon::join(
        || merge(q, parts().map(|(task, grads)| (&task.queries, &grads[0]))),
        || rayon::join(|| of_context(1), || of_context(2)),
    );
    Ok(Qkv { q: q?, k: k?, v: v? })
}
