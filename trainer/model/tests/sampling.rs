//! The sampler against the trainer's forward pass, and against itself.

use std::collections::BTreeSet;

use progrs_model::{Decoder, Generation, Precision, Request, Sampler, Sampling, Tokenizer};

use crate::fixtures::{FAMILIES, tiny};
use crate::reference::{Group, assert_close, pack, trainees};

const PROMPTS: [&[u32]; 3] = [&[5, 6, 7, 8, 9], &[5, 6], &[5, 6, 100, 101, 102, 103, 104]];

fn settings() -> Sampling {
    let stop_ids = (0..10).collect();
    Sampling { temperature: 1.0, top_p: 1.0, min_new_tokens: 0, max_new_tokens: 40, stop_ids, batch_size: 64 }
}

/// Eight rollouts of each prompt, in order.
fn sample(decoder: &Decoder, sampling: Sampling) -> Vec<Generation> {
    let request = |prompt| Request { prompt, seeds: (0..8).map(|seed| [seed; 32]).collect() };
    let mut sampler = Sampler::new(decoder, sampling, PROMPTS.map(request).into());
    let mut generations = Vec::new();
    while !sampler.is_done() {
        generations.extend(sampler.step(|_| false).unwrap());
    }
    generations.sort_by_key(|generation| (generation.request, generation.sample));
    generations
}

#[test]
fn the_sampler_and_the_trainer_agree_at_any_temperature_and_top_p() {
    for (name, decoder) in trainees(Precision::F32) {
        for (temperature, top_p, min_new_tokens) in [(0.6, 1.0, 0), (1.0, 0.9, 0), (1.3, 0.5, 20)] {
            let generations = sample(&decoder, Sampling { temperature, top_p, min_new_tokens, ..settings() });
            let group = |g: &Generation| Group {
                prompt: PROMPTS[g.request].into(),
                completions: vec![g.tokens.clone()],
            };
            let batch = pack(&generations.iter().map(group).collect::<Vec<_>>());
            let sampled: Vec<f32> =
                generations.into_iter().flat_map(|generation| generation.log_probs).collect();
            assert_close(&name, &sampled, &decoder.log_probs(&batch, temperature).unwrap(), 5e-5);
        }
    }
}

#[test]
fn each_of_a_models_stop_tokens_ends_a_rollout_and_is_kept() {
    for family in FAMILIES {
        let (files, mut seen) = (tiny(family), BTreeSet::new());
        let stop_ids = Tokenizer::load(&files).unwrap().stop_ids().to_vec();
        let sampling =
            Sampling { stop_ids: stop_ids.clone(), temperature: 5.0, max_new_tokens: 200, ..settings() };
        for Generation { tokens, cut_off, .. } in
            sample(&Decoder::load(&files, Precision::F32).unwrap(), sampling)
        {
            let stop = tokens.iter().position(|token| stop_ids.contains(token));
            assert_eq!(tokens.len(), stop.map_or(200, |stop| stop + 1), "{family}");
            assert_eq!(cut_off, stop.is_none(), "{family}");
            seen.extend(stop.map(|stop| tokens[stop]));
        }
        assert_eq!(Vec::from_iter(seen), stop_ids, "{family}");
    }
}

#[test]
fn a_groups_rollouts_differ_and_repeat_at_any_batch_size() {
    for precision in [Precision::F32, Precision::Bf16] {
        for (name, decoder) in trainees(precision).step_by(3) {
            let tokens = |batch_size| {
                let generations = sample(&decoder, Sampling { batch_size, min_new_tokens: 4, ..settings() });
                generations.into_iter().map(|generation| generation.tokens).collect::<Vec<_>>()
            };
            let together = tokens(64);
            assert!(together.chunks(8).all(|group| BTreeSet::from_iter(group).len() == 8), "{name}");
            for batch_size in [64, 5, 1] {
                assert_eq!(tokens(batch_size), together, "{name}, {precision:?}, batches of {batch_size}");
            }
        }
    }
}
