//! Attention over a packed batch, as matrix products around a softmax kernel.
//!
//! A segment's context is gathered, and its queries are taken a block at a time, with all heads at once. The
//! backward pass computes the probabilities again, so only one block's scores are ever held.

use candle_core::{DType, Result, Tensor};

use super::Gpu;
use super::driver::{Grid, launch};
use crate::batch::Segments;
use crate::ops::{Heads, Ops, Qkv};

/// The most query tokens in a block, and the most scores unless one token has more.
const BLOCK_TOKENS: usize = 512;
const BLOCK_SCORES: usize = 1 << 25;
/// Keys are counted in multiples of this, as tensor cores want rows that start at multiples of 16 bytes.
const ALIGNMENT: usize = 8;

pub(super) struct Attention<'a> {
    gpu: &'a Gpu,
    qkv: &'a Qkv,
    segments: &'a Segments,
    heads: Heads,
    /// The queries [by head](by_head).
    q: Tensor,
    /// For each segment, the rows of its context, padded with row 0 to the alignment; and how many are real.
    contexts: Vec<(Tensor, usize)>,
}

/// Some consecutive queries of a segment.
#[derive(Clone, Copy)]
struct Block {
    /// The first one's row in the batch, and how many keys it sees.
    first: usize,
    seen: usize,
    tokens: usize,
    heads: Heads,
}

impl Block {
    /// Its part of a tensor that is by head.
    fn queries(self, x: &Tensor) -> Result<Tensor> {
        x.narrow(1, self.first * self.heads.group, self.tokens * self.heads.group)
    }

    fn key_count(self) -> usize {
        (self.seen + self.tokens - 1).next_multiple_of(ALIGNMENT)
    }

    /// What it sees of a context's `[tokens, kv_heads × dim]`, as a view `[kv_heads, keys, dim]`.
    fn keys(self, x: &Tensor) -> Result<Tensor> {
        x.reshape(((), self.heads.kv_heads, self.heads.dim))?.narrow(0, 0, self.key_count())?.transpose(0, 1)
    }
}

impl<'a> Attention<'a> {
    pub fn new(gpu: &'a Gpu, qkv: &'a Qkv, segments: &'a Segments, heads: Heads) -> Result<Self> {
        let (mut rows, mut places) = (Vec::new(), Vec::new());
        for segment in 0..segments.len() {
            let (start, context) = (rows.len(), segments.context_rows(segment));
            places.push((start, context.len()));
            rows.extend(context);
            rows.resize(rows.len().next_multiple_of(ALIGNMENT), 0);
        }
        let rows = gpu.indices(&rows)?;
        let context = |(start, real): (usize, usize)| {
            Ok((rows.narrow(0, start, real.next_multiple_of(ALIGNMENT))?, real))
        };
        let contexts = places.into_iter().map(context).collect::<Result<_>>()?;
        Ok(Self { gpu, qkv, segments, heads, q: by_head(gpu, &qkv.q, heads)?, contexts })
    }

    pub fn forward(&self) -> Result<Tensor> {
        let (gpu, y) = (self.gpu, self.gpu.new_f32(self.q.shape())?);
        for segment in 0..self.segments.len() {
            let [k, v] = self.gather(segment)?;
            for block in self.blocks(segment) {
                let p = self.softmax(block, &k, None)?;
                gpu.multiply(&p, &block.keys(&v)?, &block.queries(&y)?, false)?;
            }
        }
        self.by_token(&y, gpu.new_operand(self.qkv.q.shape())?)
    }

    pub fn backward(&self, dy: &Tensor) -> Result<Qkv> {
        let gpu = self.gpu;
        let zeros = |like: &Tensor| Tensor::zeros(like.shape(), DType::F32, gpu.device());
        let (dy, dq) = (by_head(gpu, dy, self.heads)?, gpu.new_f32(self.q.shape())?);
        let (all_dk, all_dv) = (zeros(&self.qkv.k)?, zeros(&self.qkv.v)?);
        for (segment, (rows, real)) in self.contexts.iter().enumerate() {
            let [k, v] = self.gather(segment)?;
            let (dk, dv) = (gpu.new_f32(k.shape())?, gpu.new_f32(v.shape())?);
            // The last block sees the whole context, so it writes what the others add to.
            for (index, block) in self.blocks(segment).rev().enumerate() {
                let (dy, adding) = (block.queries(&dy)?, index > 0);
                let dp = self.scores(&dy, &block.keys(&v)?)?;
                let ds = gpu.new_operand(dp.shape())?;
                let p = self.softmax(block, &k, Some([&dp, &ds]))?;
                gpu.multiply(&ds, &block.keys(&k)?, &block.queries(&dq)?, false)?;
                gpu.multiply(&ds.t()?, &block.queries(&self.q)?, &block.keys(&dk)?, adding)?;
                gpu.multiply(&p.t()?, &dy, &block.keys(&dv)?, adding)?;
            }
            let rows = rows.narrow(0, 0, *real)?;
            gpu.add_rows(&dk, None, &rows, &all_dk)?;
            gpu.add_rows(&dv, None, &rows, &all_dv)?;
        }
        Ok(Qkv { q: self.by_token(&dq, gpu.new_f32(self.qkv.q.shape())?)?, k: all_dk, v: all_dv })
    }

    /// The keys and values of a segment's context, as operands.
    fn gather(&self, segment: usize) -> Result<[Tensor; 2]> {
        let rows = &self.contexts[segment].0;
        let gather = |x: &Tensor| {
            let gathered = self.gpu.new_operand((rows.dim(0)?, x.dim(1)?))?;
            self.gpu.move_rows(x, Some(rows), None, &gathered).map(|()| gathered)
        };
        Ok([gather(&self.qkv.k)?, gather(&self.qkv.v)?])
    }

    fn blocks(&self, segment: usize) -> impl DoubleEndedIterator<Item = Block> {
        let (rows, context, heads) = (self.segments.rows(segment), self.contexts[segment].1, self.heads);
        let (size, end) =
            ((BLOCK_SCORES / (heads.kv_heads * heads.group * context)).clamp(1, BLOCK_TOKENS), rows.end);
        rows.step_by(size).map(move |first| Block {
            first,
            seen: context - (end - first) + 1,
            tokens: size.min(end - first),
            heads,
        })
    }

    /// queries · keysᵀ, for each key head.
    fn scores(&self, queries: &Tensor, keys: &Tensor) -> Result<Tensor> {
        let scores = self.gpu.new_f32((self.heads.kv_heads, queries.dim(1)?, keys.dim(1)?))?;
        self.gpu.multiply(queries, &keys.t()?, &scores, false).map(|()| scores)
    }

    /// The block's probabilities. Given their gradient and a tensor for that of the scores, it writes that too.
    fn softmax(&self, block: Block, k: &Tensor, gradients: Option<[&Tensor; 2]>) -> Result<Tensor> {
        let scores = self.scores(&block.queries(&self.q)?, &block.keys(k)?)?;
        let ((kv_heads, rows, keys), p) = (scores.dims3()?, self.gpu.new_operand(scores.shape())?);
        let [dp, ds] = gradients.map_or([None; 2], |both| both.map(Some));
        let (grid, heads) = (Grid::rows(rows, keys.div_ceil(2)).times(kv_heads), self.heads);
        launch!(
            self.gpu,
            causal_softmax,
            grid,
            &scores,
            dp,
            keys,
            heads.group,
            block.seen,
            heads.scale(),
            &p,
            ds
        )?;
        Ok(p)
    }

    /// Undoes [`by_head`], into `y`.
    fn by_token(&self, x: &Tensor, y: Tensor) -> Result<Tensor> {
        let (tokens, width) = (y.dim(0)?, self.heads.group * self.heads.dim);
        launch!(self.gpu, transpose, Grid::rows(self.heads.kv_heads * tokens, width), x, tokens, width, &y)
            .map(|()| y)
    }
}

/// `[tokens, heads × dim]` as the operand `[kv_heads, tokens × group, dim]`.
fn by_head(gpu: &Gpu, x: &Tensor, Heads { kv_heads, group, dim }: Heads) -> Result<Tensor> {
    let (tokens, width) = (x.dim(0)?, group * dim);
    let y = gpu.new_operand((kv_heads, tokens * group, dim))?;
    launch!(gpu, transpose, Grid::rows(tokens * kv_heads, width), x, kv_heads, width, &y).map(|()| y)
}
