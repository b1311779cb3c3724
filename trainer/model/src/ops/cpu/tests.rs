//! Each op, forwards and backwards, against the same maths in plain candle ops under autograd.

use candle_core::{D, Device, Result, Tensor, Var};
use rand::{Rng, SeedableRng};

use super::*;
use crate::ops::Feed;
use crate::{Batch, Continuations};

fn random(shape: &[usize], seed: u64) -> Tensor {
    let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(seed);
    let values = (0..shape.iter().product()).map(|_| rng.random_range(-2.0f32..2.0)).collect();
    Tensor::from_vec(values, shape, &Device::Cpu).unwrap()
}

/// The plain output, a random gradient for it, and the gradients of the inputs.
fn plain<const N: usize>(
    inputs: [&Tensor; N],
    op: impl FnOnce([&Tensor; N]) -> Result<Tensor>,
) -> (Tensor, Tensor, [Tensor; N]) {
    let variables = inputs.map(|input| Var::from_tensor(input).unwrap());
    let y = op(variables.each_ref().map(Var::as_tensor)).unwrap();
    let dy = random(y.dims(), 99);
    let grads = (&y * &dy).unwrap().sum_all().unwrap().backward().unwrap();
    (y, dy, variables.map(|variable| grads.get(&variable).unwrap().clone()))
}

#[track_caller]
fn assert_close(actual: &Tensor, expected: &Tensor) {
    assert_eq!(actual.dims(), expected.dims());
    let norm = |t: &Tensor| t.sqr().unwrap().sum_all().unwrap().to_scalar::<f32>().unwrap().sqrt();
    let error = norm(&(actual - expected).unwrap()) / norm(expected);
    assert!(error < 1e-5, "relative error {error}");
}

#[test]
fn linear_with_bias() -> Result<()> {
    let (x, w, b) = (random(&[210, 37], 1), random(&[101, 37], 2), random(&[101], 3));
    let (y, dy, [dx, dw, db]) = plain([&x, &w, &b], |[x, w, b]| x.matmul(&w.t()?)?.broadcast_add(b));
    let ours = linear::forward(&x, &w, &Narrow::default(), None, Precision::F32)?;
    rows::add_bias(&ours, &b)?;
    assert_close(&ours, &y);
    assert_close(&linear::input_grad(&dy, &w, None, Precision::F32)?, &dx);
    let (our_dw, our_db) = (w.zeros_like()?, b.zeros_like()?);
    linear::weight_grad(&dy, &x, &our_dw, Precision::F32)?;
    rows::bias_grad(&dy, &our_db)?;
    assert_close(&our_dw, &dw);
    assert_close(&our_db, &db);
    Ok(())
}

#[test]
fn rms_norm() -> Result<()> {
    let (x, w, residual) = (random(&[500, 70], 1), random(&[70], 2), random(&[500, 70], 3));
    let (y, dy, [dx, dw]) = plain([&x, &w], |[x, w]| candle_nn::ops::rms_norm_slow(x, w, 0.01));
    assert_close(&norm::forward(&x, &w, 0.01)?, &y);
    let our_dw = w.zeros_like()?;
    assert_close(&norm::backward(&x, &w, 0.01, dy, Some(&residual), Some(&our_dw))?, &(dx + &residual)?);
    assert_close(&our_dw, &dw);
    Ok(())
}

#[test]
fn rotation() -> Result<()> {
    let (x, frequencies, positions) =
        (random(&[3000, 12], 1), [1.0, 0.1, 0.01], (0..3000).map(|p| p % 77).collect::<Vec<_>>());
    let angles = positions.iter().flat_map(|&p| frequencies.map(|f| p as f32 * f)).collect();
    let angles = Tensor::from_vec(angles, (3000, 3), &Device::Cpu)?;
    let (y, dy, [dx]) = plain([&x], |[x]| {
        let heads = x.reshape((1, 3000, 2, 6))?.transpose(1, 2)?;
        candle_nn::rotary_emb::rope_slow(&heads, &angles.cos()?, &angles.sin()?)?
            .transpose(1, 2)?
            .reshape((3000, 12))
    });
    let rotations = rope::rotations(&frequencies, &positions)?;
    rope::rotate(&x, &rotations, 1.0)?;
    rope::rotate(&dy, &rotations, -1.0)?;
    assert_close(&x, &y);
    assert_close(&dy, &dx);
    Ok(())
}

#[test]
fn gated_unit() -> Result<()> {
    let (gate, up) = ((random(&[300, 70], 1) * 5.0)?, random(&[300, 70], 2));
    let (y, dy, [d_gate, d_up]) = plain([&gate, &up], |[gate, up]| gate.silu()? * up);
    assert_close(&swiglu::forward(&gate, &up)?, &y);
    let ours = swiglu::backward(gate, up, &dy)?;
    assert_close(&ours.0, &d_gate);
    assert_close(&ours.1, &d_up);
    Ok(())
}

#[test]
fn token_log_probability() -> Result<()> {
    let (logits, targets) = ((random(&[3, 1001], 1) * 5.0)?, [0, 1000, 17]);
    let index = Tensor::from_slice(&targets, (3, 1), &Device::Cpu)?;
    let (y, dy, [d_logits]) =
        plain([&logits], |[x]| candle_nn::ops::log_softmax(&(x / 0.6)?, 1)?.gather(&index, 1)?.squeeze(1));
    let ours = log_prob::forward(logits, &targets, 0.6)?;
    assert_close(&Tensor::new(&ours.values[..], &Device::Cpu)?, &y);
    assert_close(&log_prob::backward(ours, &dy.to_vec1()?)?, &d_logits);
    Ok(())
}

#[test]
fn attention_over_shared_prompts_and_from_the_cache() -> Result<()> {
    let tokens: Vec<u32> = (0..130).collect();
    let batch = Batch::new(&[
        Continuations { prompt: &tokens[..60], completions: vec![&tokens[..3], &tokens[..1]] },
        Continuations { prompt: &[0, 1, 2, 9, 9], completions: vec![&tokens[..7], &tokens] },
    ])
    .unwrap();
    let (count, segments) = (batch.rows(), &batch.segments);
    let mut mask = vec![f32::NEG_INFINITY; count * count];
    for segment in 0..segments.len() {
        for row in segments.rows(segment) {
            segments
                .context(segment)
                .into_iter()
                .flatten()
                .filter(|&key| key <= row)
                .for_each(|key| mask[row * count + key] = 0.0);
        }
    }
    let mask = Tensor::from_vec(mask, (count, count), &Device::Cpu)?;
    for heads in [Heads { kv_heads: 2, group: 4, dim: 10 }, Heads { kv_heads: 1, group: 5, dim: 40 }] {
        let Heads { kv_heads, group, dim } = heads;
        let [q, k, v] =
            [(group, 1), (1, 2), (1, 3)].map(|(n, seed)| random(&[count, kv_heads * n * dim], seed));
        let (y, dy, [dq, dk, dv]) = plain([&q, &k, &v], |inputs| {
            let [q, k, v] =
                inputs.map(|x| x.reshape((count, kv_heads, (), dim))?.permute((1, 2, 0, 3))?.contiguous());
            let scores = (q?.broadcast_matmul(&k?.t()?)? / (dim as f64).sqrt())?.broadcast_add(&mask)?;
            candle_nn::ops::softmax(&scores, D::Minus1)?
                .broadcast_matmul(&v?)?
                .permute((2, 0, 1, 3))?
                .reshape((count, ()))
        });
        let qkv = Qkv { q, k, v };
        assert_close(&attention::forward(&qkv, segments, heads)?, &y);
        let ours = attention::backward(&qkv, segments, heads, &dy)?;
        [(&ours.q, &dq), (&ours.k, &dk), (&ours.v, &dv)]
            .into_iter()
            .for_each(|(ours, plain)| assert_close(ours, plain));

        // The last segment continues the second prompt.
        let capacity =
            Capacity { layers: 1, heads, lanes: 2, prompts: 2, prompt_tokens: 60, new_tokens: 130 };
        let mut cache = cached_attention::Lanes::new(capacity);
        cache.admit(&batch, &[[qkv.k.clone(), qkv.v.clone()]], &[0, 1])?;
        for (position, row) in segments.context(segments.len() - 1).into_iter().flatten().enumerate().skip(5)
        {
            let [q, k, v, y] = [&qkv.q, &qkv.k, &qkv.v, &y].map(|x| x.narrow(0, row, 1).unwrap());
            let (feed, token) = (Feed { lane: 1, token: 0, position: position as u32 }, Qkv { q, k, v });
            assert_close(&cache.step(&[feed], &|_, _, attend| attend(0, &token))?, &y);
        }
    }
    Ok(())
}
