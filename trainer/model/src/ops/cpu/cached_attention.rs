//! Attention for one new token per sequence, over cached keys and values.

use std::array::from_fn;
use std::sync::Arc;

use candle_core::{Device, Result, Tensor};
use rayon::prelude::*;

use super::storage::{output, read};
use crate::Batch;
use crate::kernels::strip::{STRIP, Strip, weigh};
use crate::kernels::vector::softmax;
use crate::kernels::wide;
use crate::ops::{Cache, Capacity, Feed, Heads, Pass, Qkv};

/// Tokens in a page.
const PAGE: usize = STRIP;

/// One key head of up to [`PAGE`] tokens.
#[derive(Clone)]
struct Page {
    /// A strip of tokens for each dimension, so that scores need no sum across a vector.
    keys: Box<[Strip]>,
    /// For each [`PAGE`] dimensions, a strip for each token.
    values: Box<[Strip]>,
}

/// One layer's keys and values for a run of tokens.
#[derive(Clone, Default)]
struct LayerCache {
    tokens: usize,
    /// By page, then by key head.
    pages: Vec<Page>,
}

impl LayerCache {
    /// Appends tokens, given as rows of all key heads.
    fn extend(&mut self, k: &[f32], v: &[f32], Heads { kv_heads, dim, .. }: Heads) {
        for (k, v) in k.chunks(kv_heads * dim).zip(v.chunks(kv_heads * dim)) {
            let slot = self.tokens % PAGE;
            if slot == 0 {
                let strips = |count| vec![[0.0; PAGE]; count].into();
                self.pages.extend(
                    (0..kv_heads)
                        .map(|_| Page { keys: strips(dim), values: strips(dim.next_multiple_of(PAGE)) }),
                );
            }
            let pages = self.pages[self.tokens / PAGE * kv_heads..].iter_mut();
            for ((page, k), v) in pages.zip(k.chunks(dim)).zip(v.chunks(dim)) {
                page.keys.iter_mut().zip(k).for_each(|(strip, &k)| strip[slot] = k);
                for (strips, v) in page.values.chunks_mut(PAGE).zip(v.chunks(PAGE)) {
                    strips[slot][..v.len()].copy_from_slice(v);
                }
            }
            self.tokens += 1;
        }
    }

    /// One key head's pages, each with its number of tokens.
    fn pages(&self, head: usize, kv_heads: usize) -> impl Iterator<Item = (&Page, usize)> {
        self.pages
            .chunks(kv_heads)
            .enumerate()
            .map(move |(index, pages)| (&pages[head], PAGE.min(self.tokens - index * PAGE)))
    }
}

/// What one sequence has seen, by layer.
#[derive(Clone, Default)]
struct Lane {
    /// The runs of its prompt, which other sequences share.
    shared: Vec<Arc<Vec<LayerCache>>>,
    own: Vec<LayerCache>,
}

/// A cache that grows a page at a time.
pub(super) struct Lanes {
    lanes: Vec<Lane>,
    heads: Heads,
}

impl Lanes {
    pub fn new(Capacity { lanes, heads, .. }: Capacity) -> Self {
        Self { lanes: vec![Lane::default(); lanes], heads }
    }
}

impl Cache for Lanes {
    fn admit(&mut self, batch: &Batch, layers: &[[Tensor; 2]], lanes: &[usize]) -> Result<()> {
        let empty = vec![LayerCache::default(); layers.len()];
        let mut runs = vec![empty.clone(); batch.segments.len()];
        for (layer, [k, v]) in layers.iter().enumerate() {
            let (width, k, v) = (k.dim(1)?, read(k)?, read(v)?);
            for (segment, run) in runs.iter_mut().enumerate() {
                let rows = batch.segments.rows(segment);
                let values = rows.start * width..rows.end * width;
                run[layer].extend(&k[values.clone()], &v[values], self.heads);
            }
        }
        let runs: Vec<_> = runs.into_iter().map(Arc::new).collect();
        for (&lane, &segment) in lanes.iter().zip(&batch.prompts) {
            let shared = batch.segments.lineage(segment).into_iter().map(|run| runs[run].clone()).collect();
            self.lanes[lane] = Lane { shared, own: empty.clone() };
        }
        Ok(())
    }

    fn fork(&mut self, from: usize, to: usize) -> Result<()> {
        self.lanes[to] = self.lanes[from].clone();
        Ok(())
    }

    fn clear(&mut self, lane: usize) {
        self.lanes[lane] = Lane::default();
    }

    fn step(&mut self, feeds: &[Feed], pass: &Pass) -> Result<Tensor> {
        let [tokens, positions] = Feed::inputs(feeds, &Device::Cpu)?;
        let mut fed: Vec<_> = feeds.iter().map(|feed| std::mem::take(&mut self.lanes[feed.lane])).collect();
        let output = pass(&tokens, &positions, &mut |layer, qkv| forward(qkv, &mut fed, layer, self.heads));
        feeds.iter().zip(fed).for_each(|(feed, lane)| self.lanes[feed.lane] = lane);
        output
    }
}

/// Appends row i of the keys and values to `caches[i]`, and attends over all that it then holds.
fn forward(qkv: &Qkv, caches: &mut [Lane], layer: usize, heads: Heads) -> Result<Tensor> {
    let Heads { kv_heads, group, dim } = heads;
    let (q, k, v) = (&*read(&qkv.q)?, &*read(&qkv.k)?, &*read(&qkv.v)?);
    let (kv_width, q_width) = (kv_heads * dim, kv_heads * group * dim);
    output(qkv.q.shape(), |y| {
        let rows = (
            y.par_chunks_mut(q_width),
            q.par_chunks(q_width),
            k.par_chunks(kv_width),
            v.par_chunks(kv_width),
            caches,
        );
        rows.into_par_iter().for_each(|(y, q, k, v, cache)| {
            cache.own[layer].extend(k, v, heads);
            let runs = cache.shared.iter().map(|run| &run[layer]).chain([&cache.own[layer]]);
            for (head, (y, q)) in y.chunks_mut(group * dim).zip(q.chunks(group * dim)).enumerate() {
                let pages: Vec<_> = runs.clone().flat_map(|run| run.pages(head, kv_heads)).collect();
                // Three query heads at a time fill the registers, and read each page once.
                for (y, q) in y.chunks_mut(3 * dim).zip(q.chunks(3 * dim)) {
                    wide(
                        #[inline(always)]
                        || match q.len() / dim {
                            3 => attend::<3>(y, q, &pages, heads),
                            2 => attend::<2>(y, q, &pages, heads),
                            _ => attend::<1>(y, q, &pages, heads),
                        },
                    );
                }
            }
        })
    })
}

/// `H` query heads over the pages of their key head.
#[inline(always)]
fn attend<const H: usize>(y: &mut [f32], q: &[f32], pages: &[(&Page, usize)], heads: Heads) {
    let (dim, context) = (heads.dim, pages.iter().map(|(_, tokens)| tokens).sum::<usize>());
    let stride = context + PAGE;
    let mut p = vec![0.0; H * stride];
    let mut first = 0;
    for (index, (page, tokens)) in pages.iter().enumerate() {
        let next = pages.get(index + 1).map_or(&pages[0].0.values, |(next, _)| &next.keys);
        let mut scores = [[0.0; PAGE]; H];
        weigh(&mut scores, from_fn(|head| &q[head * dim..]), &page.keys, next);
        for (row, scores) in p.chunks_mut(stride).zip(&scores) {
            row[first..][..PAGE].copy_from_slice(scores);
        }
        first += tokens;
    }
    for row in p.chunks_mut(stride) {
        softmax(&mut row[..context], heads.scale());
    }
    for start in (0..dim).step_by(PAGE) {
        let (mut sums, mut first) = ([[0.0; PAGE]; H], 0);
        for (index, &(page, tokens)) in pages.iter().enumerate() {
            let next = pages
                .get(index + 1)
                .map_or(&pages[0].0.values[start + PAGE..], |(next, _)| &next.values[start..]);
            weigh(
                &mut sums,
                from_fn(|head| &p[head * stride + first..]),
                &page.values[start..start + tokens],
                next,
            );
            first += tokens;
        }
        let width = PAGE.min(dim - start);
        for (y, sums) in y.chunks_mut(dim).zip(&sums) {
            y[start..][..width].copy_from_slice(&sums[..width]);
        }
    }
}
