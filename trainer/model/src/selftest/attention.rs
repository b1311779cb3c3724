//! The cases for attention: over a packed batch, and from a cache.

use std::sync::Arc;

use candle_core::Tensor;

use super::{Inputs, Results};
use crate::ops::{Attend, Cache, Capacity, Feed, Heads, Ops, Qkv};
use crate::{Batch, Continuations, Error, Result};

const fn heads(kv_heads: usize, group: usize, dim: usize) -> Heads {
    Heads { kv_heads, group, dim }
}

/// The second is long enough for a GPU to take its queries in two blocks.
pub(super) fn packed(ops: &Arc<dyn Ops>, results: &mut Results) -> Result<()> {
    let cases = [(heads(2, 6, 128), 30), (heads(2, 2, 10), 540), (heads(1, 1, 8), 9)];
    cases.into_iter().try_for_each(|(heads, longest)| over_batch(ops, heads, longest, results))
}

pub(super) fn cached(ops: &Arc<dyn Ops>, results: &mut Results) -> Result<()> {
    let cases = [heads(2, 6, 128), heads(2, 11, 8), heads(1, 1, 256)];
    cases.into_iter().try_for_each(|heads| from_cache(ops, heads, results))
}

/// A GPU has no kernel that decodes with this size of head.
pub(super) fn unusual(ops: &Arc<dyn Ops>, results: &mut Results) -> Result<()> {
    from_cache(ops, heads(2, 2, 6), results)
}

impl Inputs<'_> {
    fn qkv(&mut self, rows: usize, Heads { kv_heads, group, dim }: Heads) -> Result<Qkv> {
        let [q, k, v] = [group, 1, 1].map(|heads| self.tensor(&[rows, kv_heads * heads * dim], 2.0));
        Ok(Qkv { q: q?, k: k?, v: v? })
    }
}

fn over_batch(ops: &Arc<dyn Ops>, heads: Heads, longest: usize, results: &mut Results) -> Result<()> {
    let mut inputs = Inputs::new(6, ops.device());
    let tokens: Vec<u32> = (0..540).collect();
    let batch = Batch::new(&[
        Continuations { prompt: &tokens[..13], completions: vec![&tokens[..3], &tokens[..2]] },
        Continuations {
            prompt: &[0, 1, 2, 9, 9],
            completions: vec![&tokens[..7], &tokens[..longest], &tokens[1..9]],
        },
    ])?;
    results.shapes = format!("{} tokens and {heads}", batch.rows());
    let qkv = inputs.qkv(batch.rows(), heads)?;
    results.add("y", &ops.attention(&qkv, &batch.segments, heads)?)?;
    let Qkv { q, k, v } =
        ops.attention_backward(&qkv, &batch.segments, heads, &inputs.tensor(qkv.q.dims(), 2.0)?)?;
    [("dq", q), ("dk", k), ("dv", v)].iter().try_for_each(|(name, grad)| results.add(name, grad))
}

/// Lanes start, fork, pause, end and are used again.
fn from_cache(ops: &Arc<dyn Ops>, heads: Heads, results: &mut Results) -> Result<()> {
    results.shapes = format!("3 lanes of up to 263 tokens and {heads}");
    let mut inputs = Inputs::new(7, ops.device());
    let tokens: Vec<u32> = (0..260).collect();
    let capacity = Capacity { layers: 2, heads, lanes: 3, prompts: 2, prompt_tokens: 260, new_tokens: 5 };
    let (mut cache, tables) = (ops.cache(capacity)?, inputs.qkv(20, heads)?);
    let mut admit = |cache: &mut dyn Cache, prompts: &[&[u32]], lanes: &[usize]| {
        let groups: Vec<_> =
            prompts.iter().map(|prompt| Continuations { prompt, completions: Vec::new() }).collect();
        let batch = Batch::new(&groups)?;
        let [first, second] =
            [(); 2].map(|()| inputs.qkv(batch.rows(), Heads { group: 1, ..heads }).map(|qkv| [qkv.k, qkv.v]));
        Ok::<_, Error>(cache.admit(&batch, &[first?, second?], lanes)?)
    };
    let pass = |tokens: &Tensor, _: &Tensor, attend: &mut Attend| {
        let [q, k, v] = [&tables.q, &tables.k, &tables.v].map(|table| ops.gather(table, tokens));
        let qkv = Qkv { q: q?, k: k?, v: v? };
        let q = ops.copy(&attend(0, &qkv)?)?;
        attend(1, &Qkv { q, ..qkv })
    };
    let mut next = 0..;
    let mut step = |cache: &mut dyn Cache, fed: &[(usize, u32)]| {
        let feeds: Vec<_> = fed
            .iter()
            .zip(&mut next)
            .map(|(&(lane, position), token)| Feed { lane, token, position })
            .collect();
        results.add("y", &cache.step(&feeds, &pass)?.narrow(0, 0, fed.len())?)
    };
    admit(&mut *cache, &[&tokens, &tokens[..126]], &[2, 0])?;
    step(&mut *cache, &[(0, 126), (2, 260)])?;
    step(&mut *cache, &[(0, 127)])?;
    cache.fork(0, 1)?;
    step(&mut *cache, &[(2, 261), (1, 128), (0, 128)])?;
    cache.clear(2);
    admit(&mut *cache, &[&tokens[..1]], &[2])?;
    step(&mut *cache, &[(1, 129), (2, 1)])?;
    step(&mut *cache, &[(1, 130), (2, 2), (0, 129)])?;
    Ok(())
}
