//! Cases that run a tiny random model as the trainer does.

use std::sync::Arc;

use candle_core::{Device, Tensor};

use super::Inputs;
use crate::ops::Ops;
use crate::{
    AdamSettings, AdamW, Architecture, Batch, Continuations, Decoder, Generation, LoraSpec, Marked, Request,
    Result, Sampler, Sampling,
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
fn tiny(ops: &Arc<dyn Ops>, qwen3: bool) -> Result<Decoder> {
    let architecture = Architecture {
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
    };
    Decoder::build(architecture, qwen3, ops, &|name, shape| {
        let seed = name.bytes().fold(0u64, |seed, byte| seed.wrapping_mul(31).wrapping_add(byte.into()));
        Ok((Inputs::new(seed, &Device::Cpu).tensor(shape, 0.25)? + f64::from(name.contains("norm")))?)
    })
}

/// Devices may draw different tokens, so this gives for each rollout the ratio of the sampler's probability to the
/// trainer's that is furthest from 1. The trainer is held against the CPU's by the other cases.
pub(super) fn sampling(ops: &Arc<dyn Ops>) -> Result<Vec<Tensor>> {
    let (decoder, prompts) = (tiny(ops, false)?, [&[5, 6, 7, 8, 9][..], &[5, 6], &[30]]);
    let request = |prompt| Request { prompt, seeds: (0..3).map(|seed| [seed; 32]).collect() };
    // At this temperature rollouts stay together for a while, and then part.
    let settings = Sampling { temperature: 0.5, stop_ids: (10..25).collect(), ..SAMPLING };
    let (mut sampler, mut generations) =
        (Sampler::new(&decoder, settings, prompts.map(request).into()), Vec::new());
    while !sampler.is_done() {
        generations.extend(sampler.step(|_| false)?);
    }
    let ratio = |Generation { request, tokens, log_probs, .. }: &Generation| {
        let batch = Batch::new(&[Continuations { prompt: prompts[*request], completions: vec![tokens] }])?;
        let gaps = decoder.log_probs(&batch, 0.5)?.into_iter().zip(log_probs).map(|(a, b)| (a - b).abs());
        Ok(gaps.max_by(f32::total_cmp).map_or(f32::NAN, f32::exp))
    };
    Ok(vec![Tensor::new(generations.iter().map(ratio).collect::<Result<Vec<_>>>()?, &Device::Cpu)?])
}

pub(super) fn full_step(ops: &Arc<dyn Ops>) -> Result<Vec<Tensor>> {
    let mut results = Vec::new();
    for qwen3 in [false, true] {
        let mut decoder = tiny(ops, qwen3)?;
        decoder.train_all()?;
        results.extend(step(&mut decoder, if qwen3 { 0 } else { usize::MAX })?);
    }
    Ok(results)
}

/// Two steps, as half of the adapters have no gradient in the first.
pub(super) fn lora_step(ops: &Arc<dyn Ops>) -> Result<Vec<Tensor>> {
    let mut decoder = tiny(ops, false)?;
    decoder.add_lora(
        &LoraSpec { rank: 3, alpha: 6.0, targets: ["q_proj", "down_proj"].map(String::from).into() },
        0,
    )?;
    step(&mut decoder, 0)?;
    step(&mut decoder, usize::MAX)
}

/// One update from a policy's loss and a PRM's. Gives the log-probabilities and states, every gradient, and the
/// log-probabilities afterwards.
fn step(decoder: &mut Decoder, activation_bytes: usize) -> Result<Vec<Tensor>> {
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
    let mut results = vec![Tensor::new(log_probs, &Device::Cpu)?];
    let marked = Batch::marked(&[Marked { tokens: &tokens[..9], marks: &[2, 8] }])?;
    decoder.backward_states(&marked, activation_bytes, |states| inputs.tensor(states.dims(), 0.3))?;
    results.push(decoder.states(&marked)?);
    let gradients = decoder.trained().into_iter().flat_map(|parameter| &parameter.grad).map(Tensor::copy);
    let gradients = gradients.collect::<Result<Vec<_>, _>>()?;
    // Norms and biases are judged together: each is too short for its rounding errors to average out.
    let (vectors, matrices): (Vec<_>, Vec<_>) =
        gradients.into_iter().partition(|gradient| gradient.rank() == 1);
    results.extend(
        matrices.into_iter().chain((!vectors.is_empty()).then(|| Tensor::cat(&vectors, 0)).transpose()?),
    );

    // With a small ε the first update is the gradient's sign, which rounding would turn here and there.
    let settings = AdamSettings {
        learning_rate: 0.2,
        betas: [0.9, 0.999],
        epsilon: 0.1,
        weight_decay: 0.1,
        max_grad_norm: 1.0,
    };
    let norm = AdamW::new(decoder)?.step(decoder, settings)?;
    results.extend([
        Tensor::new(norm, &Device::Cpu)?,
        Tensor::new(decoder.log_probs(&batch, 0.7)?, &Device::Cpu)?,
    ]);
    Ok(results)
}
