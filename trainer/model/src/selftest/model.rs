//! Cases that run a random model as the trainer does.

use std::sync::Arc;

use candle_core::{Device, Tensor};

use super::{Inputs, Results};
use crate::ops::Ops;
use crate::{
    AdamSettings, AdamW, Architecture, Batch, Continuations, Decoder, LoraSpec, Marked, Request, Result,
    Sampler, Sampling,
};

const VOCABULARY: usize = 67;

pub(super) const SAMPLING: Sampling = Sampling {
    temperature: 0.7,
    top_p: 1.0,
    min_new_tokens: 2,
    max_new_tokens: 7,
    stop_ids: Vec::new(),
    batch_size: 4,
};

/// A Qwen2, which has biases and here a tied output layer; or a Qwen3, which has neither, but norms its heads.
fn tiny(qwen3: bool) -> Architecture {
    Architecture {
        hidden_size: 40,
        intermediate_size: 72,
        layers: 2,
        heads: 4,
        kv_heads: 2,
        head_dim: 16,
        vocab_size: VOCABULARY,
        max_positions: 64,
        rms_norm_eps: 1e-6,
        tied_embeddings: !qwen3,
        qkv_bias: !qwen3,
        output_bias: false,
        mlp_bias: false,
        qk_norm: qwen3,
        padding_id: Some(1),
        rope_frequencies: (0..8).map(|pair| 0.7f32.powi(pair)).collect(),
    }
}

/// A decoder whose matrices are f32, or else `rounded`. A large tensor's random values repeat, with a prime period.
fn build(ops: &Arc<dyn Ops>, model: Architecture, rounded: bool, results: &mut Results) -> Result<Decoder> {
    let Architecture { hidden_size, intermediate_size, vocab_size, .. } = model;
    results.shapes = format!(
        "a width of {hidden_size}, an MLP of {intermediate_size}, {} and a vocabulary of {vocab_size}",
        model.head_layout()
    );
    let (untied, bound) = (!model.tied_embeddings, 1.6 / (hidden_size as f32).sqrt());
    Decoder::build(model, untied, ops, &|name, shape| {
        let seed = name.bytes().fold(0u64, |seed, byte| seed.wrapping_mul(31).wrapping_add(byte.into()));
        let count: usize = shape.iter().product();
        let period = Inputs::new(seed, &Device::Cpu).tensor(&[count.min(1_000_003)], bound)?;
        let period = (period + f64::from(name.contains("norm")))?.to_vec1::<f32>()?;
        let mut values = period.repeat(count.div_ceil(period.len()));
        values.truncate(count);
        let tensor = Tensor::from_vec(values, shape, &Device::Cpu)?;
        Ok(if rounded && shape.len() == 2 { tensor.to_dtype(ops.operand_type())? } else { tensor })
    })
}

pub(super) fn sampling(ops: &Arc<dyn Ops>, results: &mut Results) -> Result<()> {
    let decoder = build(ops, tiny(false), true, results)?;
    // At this temperature rollouts stay together for a while, and then part.
    let settings = Sampling { temperature: 0.5, stop_ids: (10..25).collect(), ..SAMPLING };
    sample(&decoder, settings, &[&[5, 6, 7, 8, 9], &[5, 6], &[30]], 3, results)?;
    // The last of these is alone for long enough that a GPU records a smaller step.
    sample(&decoder, Sampling { max_new_tokens: 22, batch_size: 2, ..SAMPLING }, &[&[5]], 3, results)
}

/// Devices may draw different tokens, so this gives for each rollout the ratio of the sampler's probability to the
/// trainer's that is furthest from 1. The trainer is held against the CPU's by [`update`].
fn sample(
    decoder: &Decoder,
    settings: Sampling,
    prompts: &[&[u32]],
    each: u8,
    results: &mut Results,
) -> Result<()> {
    let request = |&prompt| Request { prompt, seeds: (0..each).map(|seed| [seed; 32]).collect() };
    let temperature = settings.temperature;
    let mut sampler = Sampler::new(decoder, settings, prompts.iter().map(request).collect());
    let mut generations = Vec::new();
    while !sampler.is_done() {
        generations.extend(sampler.step(|_| false)?);
    }
    let groups = generations.iter().map(|generation| Continuations {
        prompt: prompts[generation.request],
        completions: vec![&generation.tokens],
    });
    let mut trainers = decoder.log_probs(&Batch::new(&Vec::from_iter(groups))?, temperature)?.into_iter();
    let ratios = generations.iter().map(|generation| {
        let gaps = generation.log_probs.iter().zip(&mut trainers).map(|(a, b)| (a - b).abs());
        gaps.max_by(f32::total_cmp).map_or(f32::NAN, f32::exp)
    });
    results.add_values("the sampler's probabilities over the trainer's", ratios)
}

pub(super) fn full_step(ops: &Arc<dyn Ops>, results: &mut Results) -> Result<()> {
    for qwen3 in [false, true] {
        let mut decoder = build(ops, tiny(qwen3), false, results)?;
        decoder.train_all()?;
        let start = decoder.snapshot()?;
        update(&mut decoder, if qwen3 { 0 } else { usize::MAX }, results)?;
        results.add("the logits of a snapshot from before the update", &start.logits(&[3, 4])?)?;
    }
    Ok(())
}

/// Two steps, as half of the adapters have no gradient in the first.
pub(super) fn lora_step(ops: &Arc<dyn Ops>, results: &mut Results) -> Result<()> {
    let mut decoder = build(ops, tiny(false), true, results)?;
    let targets = ["q_proj", "v_proj", "up_proj", "down_proj"].map(String::from).into();
    decoder.add_lora(&LoraSpec { rank: 3, alpha: 6.0, targets }, 0)?;
    update(&mut decoder, 0, &mut Results::default())?;
    update(&mut decoder, usize::MAX, results)
}

/// Sampling and a gradient, for one layer of Qwen2.5-Math-1.5B and its whole vocabulary. cuBLAS has other kernels for
/// these sizes than for small ones.
pub(super) fn real_layer(ops: &Arc<dyn Ops>, results: &mut Results) -> Result<()> {
    let model = Architecture {
        hidden_size: 1536,
        intermediate_size: 8960,
        layers: 1,
        heads: 12,
        head_dim: 128,
        vocab_size: 151_936,
        rope_frequencies: (0..64).map(|pair| 0.85f32.powi(pair)).collect(),
        ..tiny(false)
    };
    let mut decoder = build(ops, model, false, results)?;
    sample(&decoder, Sampling { max_new_tokens: 3, batch_size: 16, ..SAMPLING }, &[&[5, 6]], 16, results)?;
    decoder.train_all()?;
    let mut inputs = Inputs::new(12, &Device::Cpu);
    let (tokens, slopes) = (inputs.ids(160, 151_936), inputs.floats(32, 1.0));
    let batch = Batch::new(&[Continuations {
        prompt: &tokens[32..],
        completions: tokens[..32].chunks(16).collect(),
    }])?;
    results.add_values(
        "the log-probabilities",
        decoder.backward(&batch, 0.7, usize::MAX, |at, _| slopes[at])?,
    )?;
    // Of the embedding's gradient, the rows of these tokens and some others are kept.
    let rows = ops.indices(&[tokens, inputs.ids(2000, 151_936)].concat())?;
    let embedding = decoder.trained().swap_remove(0);
    embedding.grad = embedding.grad.as_ref().map(|grad| ops.gather(grad, &rows)).transpose()?;
    add_gradients(&mut decoder, results)
}

/// One update from a policy's loss and a PRM's. Gives the log-probabilities and states, every gradient, and the
/// log-probabilities afterwards.
fn update(decoder: &mut Decoder, activation_bytes: usize, results: &mut Results) -> Result<()> {
    let mut inputs = Inputs::new(11, &Device::Cpu);
    let (tokens, slopes) = (inputs.ids(30, VOCABULARY), inputs.floats(30, 1.0));
    let batch = Batch::new(&[
        Continuations {
            prompt: &tokens[..4],
            completions: vec![&tokens[4..14], &tokens[4..7], &tokens[14..20]],
        },
        Continuations { prompt: &[tokens[0], 1], completions: vec![&tokens[20..]] },
    ])?;
    let log_probs = decoder.backward(&batch, 0.7, activation_bytes, |token, _| slopes[token])?;
    results.add_values("the log-probabilities", log_probs)?;
    let marked = Batch::marked(&[Marked { tokens: &tokens[..9], marks: &[2, 8] }])?;
    decoder.backward_states(&marked, activation_bytes, |states| inputs.tensor(states.dims(), 0.3))?;
    results.add("the states", &decoder.states(&marked)?)?;
    add_gradients(decoder, results)?;

    // With a small ε the first update is the gradient's sign, which rounding would turn here and there.
    let settings = AdamSettings {
        learning_rate: 0.2,
        betas: [0.9, 0.999],
        epsilon: 0.1,
        weight_decay: 0.1,
        max_grad_norm: 1.0,
    };
    let norm = AdamW::new(decoder)?.step(decoder, settings)?;
    results.add_values("the gradient's norm", [norm as f32])?;
    results.add_values("the log-probabilities after the update", decoder.log_probs(&batch, 0.7)?)
}

/// Norms and biases are judged together: each is too short for its rounding errors to average out.
fn add_gradients(decoder: &mut Decoder, results: &mut Results) -> Result<()> {
    let mut vectors = Vec::new();
    for parameter in decoder.trained() {
        match &parameter.grad {
            Some(grad) if grad.rank() == 1 => vectors.extend(grad.to_vec1::<f32>()?),
            Some(grad) => results.add(&format!("the gradient of {}", parameter.name), grad)?,
            None => {}
        }
    }
    results.add_values("the gradients of the norms and biases", vectors)
}
