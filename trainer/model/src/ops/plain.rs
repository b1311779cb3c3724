//! The backend that has no kernels of its own, and the longer of the ops' definitions in plain candle ops.

use candle_core::{D, DType, Device, Result, Tensor};

use super::{Cache, Capacity, Feed, Heads, Ops, Pass, Qkv};
use crate::Batch;
use crate::batch::Segments;

pub(crate) struct Plain(pub Device);

impl Ops for Plain {
    fn device(&self) -> &Device {
        &self.0
    }
}

pub(super) fn wide(x: &Tensor) -> Result<Tensor> {
    x.to_dtype(DType::F32)
}

/// Overwrites `target`, for all of its clones.
pub(super) fn assign(target: &Tensor, values: Tensor) -> Result<()> {
    target.slice_set(&values.reshape(target.shape())?, 0, 0)
}

pub(super) fn product(a: &Tensor, b: &Tensor, onto: Option<Tensor>) -> Result<Tensor> {
    let product = a.matmul(b)?;
    let Some(onto) = onto else { return Ok(product) };
    assign(&onto, (&onto + product)?)?;
    Ok(onto)
}

/// `x` in rows as long as `w`, each divided by its root mean square; and those.
pub(super) fn normalised(x: &Tensor, w: &Tensor, epsilon: f32) -> Result<(Tensor, Tensor)> {
    let rows = x.reshape(((), w.elem_count()))?;
    let rms = (rows.sqr()?.mean_keepdim(1)? + f64::from(epsilon))?.sqrt()?;
    Ok((rows.broadcast_div(&rms)?, rms))
}

/// `[tokens, heads × dim]` to `[kv_heads, tokens × the heads of one key head, dim]`.
fn by_head(x: &Tensor, Heads { kv_heads, dim, .. }: Heads) -> Result<Tensor> {
    wide(x)?.reshape((x.dim(0)?, kv_heads, ()))?.transpose(0, 1)?.reshape((kv_heads, (), dim))
}

fn by_token(x: &Tensor, tokens: usize) -> Result<Tensor> {
    x.reshape((x.dim(0)?, tokens, ()))?.transpose(0, 1)?.reshape((tokens, ()))
}

/// What `q` makes of `k`, both [by head](by_head). The queries are the last tokens of the keys.
fn probabilities(q: &Tensor, k: &Tensor, heads: Heads) -> Result<Tensor> {
    let (rows, keys) = (q.dim(1)?, k.dim(1)?);
    let last_seen = |row: usize| keys - rows / heads.group + row / heads.group;
    let mask =
        (0..rows * keys).map(|at| if at % keys <= last_seen(at / keys) { 0.0 } else { f32::NEG_INFINITY });
    let mask = Tensor::from_vec(mask.collect(), (rows, keys), q.device())?;
    candle_nn::ops::softmax(
        &(q.matmul(&k.t()?)? * f64::from(heads.scale()))?.broadcast_add(&mask)?,
        D::Minus1,
    )
}

/// The attention of one sequence, of which the queries are the last tokens.
fn attend(Qkv { q, k, v }: &Qkv, heads: Heads) -> Result<Tensor> {
    let p = probabilities(&by_head(q, heads)?, &by_head(k, heads)?, heads)?;
    by_token(&p.matmul(&by_head(v, heads)?)?, q.dim(0)?)
}

/// A segment's queries with its context's keys and values; and the rows of that context.
fn select(Qkv { q, k, v }: &Qkv, segments: &Segments, segment: usize) -> Result<(Qkv, Tensor)> {
    let (rows, context) = (segments.rows(segment), Tensor::new(segments.context_rows(segment), q.device())?);
    let (k, v) = (k.index_select(&context, 0)?, v.index_select(&context, 0)?);
    Ok((Qkv { q: q.narrow(0, rows.start, rows.len())?, k, v }, context))
}

pub(super) fn attention(qkv: &Qkv, segments: &Segments, heads: Heads) -> Result<Tensor> {
    let parts = (0..segments.len()).map(|segment| attend(&select(qkv, segments, segment)?.0, heads));
    Tensor::cat(&parts.collect::<Result<Vec<_>>>()?, 0)
}

pub(super) fn attention_backward(qkv: &Qkv, segments: &Segments, heads: Heads, dy: &Tensor) -> Result<Qkv> {
    let (mut dq, mut dk, mut dv) = (Vec::new(), qkv.v.zeros_like()?, qkv.v.zeros_like()?);
    for segment in 0..segments.len() {
        let (rows, (Qkv { q, k, v }, context)) = (segments.rows(segment), select(qkv, segments, segment)?);
        let [q, k, v, dy] = [q, k, v, dy.narrow(0, rows.start, rows.len())?].map(|x| by_head(&x, heads));
        let (q, k, v, dy, keys) = (q?, k?, v?, dy?, context.elem_count());
        let (p, dp) = (probabilities(&q, &k, heads)?, dy.matmul(&v.t()?)?);
        let ds = ((dp.broadcast_sub(&(&dp * &p)?.sum_keepdim(2)?)? * &p)? * f64::from(heads.scale()))?;
        dq.push(by_token(&ds.matmul(&k)?, rows.len())?);
        dk = dk.index_add(&context, &by_token(&ds.t()?.matmul(&q)?, keys)?, 0)?;
        dv = dv.index_add(&context, &by_token(&p.t()?.matmul(&dy)?, keys)?, 0)?;
    }
    Ok(Qkv { q: Tensor::cat(&dq, 0)?, k: dk, v: dv })
}

/// A cache that has each lane's keys and values, by layer, in tensors that it replaces at each token.
pub(super) struct Lanes {
    lanes: Vec<Vec<[Tensor; 2]>>,
    heads: Heads,
    device: Device,
}

impl Lanes {
    pub fn new(device: &Device, Capacity { lanes, heads, .. }: Capacity) -> Self {
        Self { lanes: vec![Vec::new(); lanes], heads, device: device.clone() }
    }
}

impl Cache for Lanes {
    fn admit(&mut self, batch: &Batch, layers: &[[Tensor; 2]], lanes: &[usize]) -> Result<()> {
        for (&lane, &segment) in lanes.iter().zip(&batch.prompts) {
            let rows = Tensor::new(batch.segments.context_rows(segment), &self.device)?;
            let select = |[k, v]: &[Tensor; 2]| Ok([k.index_select(&rows, 0)?, v.index_select(&rows, 0)?]);
            self.lanes[lane] = layers.iter().map(select).collect::<Result<_>>()?;
        }
        Ok(())
    }

    fn fork(&mut self, from: usize, to: usize) -> Result<()> {
        self.lanes[to] = self.lanes[from].clone();
        Ok(())
    }

    fn clear(&mut self, lane: usize) {
        self.lanes[lane].clear();
    }

    fn step(&mut self, feeds: &[Feed], pass: &Pass) -> Result<Tensor> {
        let [tokens, positions] = Feed::inputs(feeds, &self.device)?;
        pass(&tokens, &positions, &mut |layer, qkv| {
            let mut rows = Vec::new();
            for (row, feed) in feeds.iter().enumerate() {
                let [k, v] = &mut self.lanes[feed.lane][layer];
                *k = Tensor::cat(&[&*k, &qkv.k.narrow(0, row, 1)?], 0)?;
                *v = Tensor::cat(&[&*v, &qkv.v.narrow(0, row, 1)?], 0)?;
                rows.push(attend(
                    &Qkv { q: qkv.q.narrow(0, row, 1)?, k: k.clone(), v: v.clone() },
                    self.heads,
                )?);
            }
            Tensor::cat(&rows, 0)
        })
    }
}
