//! A case for each op, forwards and backwards. Sizes are a real model's where a kernel's course depends on them, and
//! otherwise odd ones that fill no block.

use std::sync::Arc;

use candle_core::{Device, Tensor};

use super::Inputs;
use crate::kernels::Narrow;
use crate::ops::{Attend, Cache, Capacity, Drawn, Draws, Feed, Heads, Ops, Qkv, Update};
use crate::{Batch, Continuations, Error, Result, Sampling};

const VOCABULARY: usize = 9001;

pub(super) fn linear(ops: &Arc<dyn Ops>) -> Result<Vec<Tensor>> {
    let (mut inputs, mut results) = (Inputs::new(1, ops.device()), Vec::new());
    for (tokens, width, outputs) in [(70, 37, 101), (64, 256, 128), (1, 24, 1), (5, 1, 3)] {
        let (x, w) = (inputs.tensor(&[tokens, width], 2.0)?, inputs.tensor(&[outputs, width], 2.0)?);
        let (dy, dw) = (inputs.tensor(&[tokens, outputs], 2.0)?, inputs.tensor(&[outputs, width], 2.0)?);
        ops.weight_grad(&dy, &x, &dw)?;
        for adding in [false, true] {
            let onto = |like| adding.then(|| ops.copy(like)).transpose();
            results.push(ops.linear(&x, &w, &Narrow::default(), onto(&dy)?)?);
            results.push(ops.input_grad(&dy, &w, onto(&x)?)?);
        }
        results.extend([dw, ops.scaled(&x, 0.3)?]);
    }
    Ok(results)
}

pub(super) fn rows(ops: &Arc<dyn Ops>) -> Result<Vec<Tensor>> {
    let mut inputs = Inputs::new(2, ops.device());
    let (table, bias, rows) =
        (inputs.tensor(&[20, 300], 2.0)?, inputs.tensor(&[300], 2.0)?, inputs.ids(75, 20));
    let y = ops.gather(&table, &ops.indices(&rows)?)?;
    ops.add_bias(&y, &bias)?;
    ops.bias_grad(&y, &bias)?;
    ops.scatter_add(&y, &rows, Some(rows[0]), &table)?;
    Ok(vec![y, bias, table])
}

pub(super) fn norm(ops: &Arc<dyn Ops>) -> Result<Vec<Tensor>> {
    let (mut inputs, mut results) = (Inputs::new(3, ops.device()), Vec::new());
    for (tokens, heads, width) in [(5, 1, 1536), (200, 3, 18)] {
        let [x, dy, residual] = [(); 3].map(|()| inputs.tensor(&[tokens, heads * width], 2.0));
        let (x, dy, w, dw) = (x?, dy?, inputs.tensor(&[width], 2.0)?, inputs.tensor(&[width], 2.0)?);
        results.push(ops.norm(&x, &w, 0.1)?);
        results.push(ops.norm_backward(&x, &w, 0.1, ops.copy(&dy)?, None, None)?);
        results.extend([ops.norm_backward(&x, &w, 0.1, dy, Some(&residual?), Some(&dw))?, dw]);
    }
    Ok(results)
}

pub(super) fn rope(ops: &Arc<dyn Ops>) -> Result<Vec<Tensor>> {
    let mut inputs = Inputs::new(4, ops.device());
    let rotations = ops.rotations(&inputs.tensor(&[9], 1.0)?, &ops.indices(&inputs.ids(40, 32768))?)?;
    let rotate = |direction| {
        let x = inputs.tensor(&[40, 15 * 18], 2.0)?;
        Ok(ops.rotate(&x, &rotations, direction).map(|()| x)?)
    };
    [1.0, -1.0].into_iter().map(rotate).collect()
}

pub(super) fn swiglu(ops: &Arc<dyn Ops>) -> Result<Vec<Tensor>> {
    let mut inputs = Inputs::new(5, ops.device());
    let [gate, up, dh] = [10.0, 2.0, 2.0].map(|bound| inputs.tensor(&[50, 70], bound));
    let (gate, up) = (gate?, up?);
    let h = ops.swiglu(&gate, &up)?;
    let (d_gate, d_up) = ops.swiglu_backward(gate, up, &dh?)?;
    Ok(vec![h, d_gate, d_up])
}

impl Inputs<'_> {
    fn qkv(&mut self, rows: usize, Heads { kv_heads, group, dim }: Heads) -> Result<Qkv> {
        let [q, k, v] = [group, 1, 1].map(|heads| self.tensor(&[rows, kv_heads * heads * dim], 2.0));
        Ok(Qkv { q: q?, k: k?, v: v? })
    }
}

pub(super) fn attention(ops: &Arc<dyn Ops>) -> Result<Vec<Tensor>> {
    let (mut inputs, mut results) = (Inputs::new(6, ops.device()), Vec::new());
    let tokens: Vec<u32> = (0..540).collect();
    for ((kv_heads, group, dim), longest) in [((2, 6, 128), 30), ((2, 2, 10), 540), ((1, 1, 8), 9)] {
        let batch = Batch::new(&[
            Continuations { prompt: &tokens[..13], completions: vec![&tokens[..3], &tokens[..2]] },
            Continuations { prompt: &[0, 1, 2, 9, 9], completions: vec![&tokens[..7], &tokens[..longest]] },
        ])?;
        let heads = Heads { kv_heads, group, dim };
        let qkv = inputs.qkv(batch.rows(), heads)?;
        let dy = inputs.tensor(qkv.q.dims(), 2.0)?;
        let Qkv { q, k, v } = ops.attention_backward(&qkv, &batch.segments, heads, &dy)?;
        results.extend([ops.attention(&qkv, &batch.segments, heads)?, q, k, v]);
    }
    Ok(results)
}

/// Lanes start, fork, pause, end and are used again. A GPU has no kernel for the last of the head sizes.
pub(super) fn cached_attention(ops: &Arc<dyn Ops>) -> Result<Vec<Tensor>> {
    let (mut inputs, mut results) = (Inputs::new(7, ops.device()), Vec::new());
    let tokens: Vec<u32> = (0..260).collect();
    for (kv_heads, group, dim) in [(2, 6, 128), (2, 11, 8), (1, 1, 256), (2, 2, 6)] {
        let heads = Heads { kv_heads, group, dim };
        let capacity = Capacity { layers: 2, heads, lanes: 3, prompts: 2, prompt_tokens: 260, new_tokens: 5 };
        let (mut cache, tables) = (ops.cache(capacity)?, inputs.qkv(20, heads)?);
        let mut admit = |cache: &mut dyn Cache, prompts: &[&[u32]], lanes: &[usize]| {
            let groups: Vec<_> =
                prompts.iter().map(|prompt| Continuations { prompt, completions: Vec::new() }).collect();
            let batch = Batch::new(&groups)?;
            let [first, second] = [(); 2]
                .map(|()| inputs.qkv(batch.rows(), Heads { group: 1, ..heads }).map(|qkv| [qkv.k, qkv.v]));
            Ok::<_, Error>(cache.admit(&batch, &[first?, second?], lanes)?)
        };
        let pass = |tokens: &Tensor, _: &Tensor, attend: &mut Attend| {
            let [q, k, v] = [&tables.q, &tables.k, &tables.v].map(|table| ops.gather(table, tokens));
            let qkv = Qkv { q: q?, k: k?, v: v? };
            let q = ops.copy(&attend(0, &qkv)?)?;
            ops.copy(&attend(1, &Qkv { q, ..qkv })?)
        };
        let mut next = 0..;
        let mut step = |cache: &mut dyn Cache, fed: &[(usize, u32)]| {
            let feeds: Vec<_> = fed
                .iter()
                .zip(&mut next)
                .map(|(&(lane, position), token)| Feed { lane, token, position })
                .collect();
            let output = cache.step(&feeds, &pass)?.narrow(0, 0, fed.len())?;
            ops.copy(&output).map(|output| results.push(output))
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
    }
    Ok(results)
}

pub(super) fn log_probability(ops: &Arc<dyn Ops>) -> Result<Vec<Tensor>> {
    let (mut inputs, targets) = (Inputs::new(8, ops.device()), [0, VOCABULARY as u32 - 1, 17]);
    let forward = ops.log_probs(inputs.tensor(&[3, VOCABULARY], 10.0)?, &targets, 0.6)?;
    let values = Tensor::new(&forward.values[..], &Device::Cpu)?;
    Ok(vec![values, ops.log_probs_backward(forward, &inputs.floats(3, 2.0))?])
}

/// The distributions are peaked, so that no random number falls within rounding of the border between two tokens.
pub(super) fn draw(ops: &Arc<dyn Ops>) -> Result<Vec<Tensor>> {
    let (mut inputs, mut results) = (Inputs::new(9, ops.device()), Vec::new());
    for (width, bound) in [(VOCABULARY, 300.0), (11, 2.0)] {
        let mut logits: Vec<_> = inputs.floats(3 * width, bound).iter().map(|logit| logit - bound).collect();
        let stop_ids = vec![3, width as u32 - 1];
        (logits[3], logits[2 * width - 1]) = (2.0, 2.0);
        let logits = Tensor::from_vec(logits, (3, width), ops.device())?;
        for (temperature, top_p) in [(1.0, 1.0), (0.7, 0.8), (0.0, 0.5)] {
            let mut uniforms = || inputs.floats(4, 0.5).into_iter().map(|x| f64::from(x) + 0.5).collect();
            let draws = [false, true].map(|bans_stops| Draws { bans_stops, uniforms: uniforms() });
            let sampling =
                Sampling { temperature, top_p, stop_ids: stop_ids.clone(), ..super::model::SAMPLING };
            let drawn = ops.draw(&logits, &draws, &sampling)?.unwrap_or_default().concat();
            let fields: [fn(&Drawn) -> f32; 3] = [|d| d.token as f32, |d| d.log_prob, |d| d.entropy];
            for field in fields {
                results.push(Tensor::from_iter(drawn.iter().map(field), &Device::Cpu)?);
            }
        }
    }
    Ok(results)
}

pub(super) fn adamw(ops: &Arc<dyn Ops>) -> Result<Vec<Tensor>> {
    let (mut inputs, shape) = (Inputs::new(10, ops.device()), [50, 70]);
    let weights = inputs.tensor(&shape, 0.1)?;
    let (moments, mut results) = ([weights.zeros_like()?, weights.zeros_like()?], Vec::new());
    let update =
        Update { clip: 0.5, decay: 0.9, rates: [0.1, 0.01], step_size: 0.2, correction: 3.0, epsilon: 0.01 };
    for _ in 0..2 {
        let grad = inputs.tensor(&shape, 2.0)?;
        results.push(Tensor::new(ops.sum_of_squares(&grad)?, &Device::Cpu)?);
        ops.adamw(update, &weights, &grad, &moments)?;
        results.push(grad);
    }
    Ok(results.into_iter().chain(moments).chain([weights]).collect())
}
