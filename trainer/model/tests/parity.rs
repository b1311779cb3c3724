//! The tiny models against transformers and PEFT. `tests/fixtures/make_expected.py` gave the numbers.

use progrs_model::{AdamSettings, AdamW, Decoder, Precision};

use crate::fixtures::{FAMILIES, Scratch};
use crate::reference::{
    Answers, Cases, Named, assert_close, assert_each_close, flat, gradients, pack, trainees, weights,
};

fn adam_settings(cases: &Cases) -> AdamSettings {
    let number = |pointer: &str| cases.optimiser.pointer(pointer).unwrap().as_f64().unwrap();
    AdamSettings {
        learning_rate: number("/learning_rate"),
        betas: [number("/betas/0"), number("/betas/1")],
        epsilon: number("/epsilon"),
        weight_decay: number("/weight_decay"),
        max_grad_norm: number("/max_grad_norm"),
    }
}

fn assert_forward_matches(name: &str, decoder: &Decoder) {
    let (cases, answers) = (Cases::committed(), Answers::committed(name));
    let (prompt, completion) = (&cases.groups[0].prompt, &cases.groups[0].completions[0]);
    let logits = decoder.logits(&[&prompt[..], completion].concat()).unwrap();
    let logits = flat(&logits.narrow(0, prompt.len() - 1, completion.len()).unwrap());
    assert_close(&format!("{name} logits"), &logits, &answers.values("logits"), 2e-5);
    let log_probs = decoder.log_probs(&pack(&cases.groups), cases.temperature).unwrap();
    assert_close(&format!("{name} log-probabilities"), &log_probs, &answers.values("log_probs"), 5e-5);
}

#[test]
fn logits_and_log_probabilities_match() {
    for (name, decoder) in trainees(Precision::F32) {
        assert_forward_matches(&name, &decoder);
    }
}

#[test]
fn an_adapter_folder_loads_as_the_adapted_model() {
    for family in FAMILIES {
        let merged = Decoder::load(&Scratch::adapter(family).files().unwrap(), Precision::F32);
        assert_forward_matches(&format!("{family}-lora"), &merged.unwrap());
    }
}

#[test]
fn every_trained_tensor_gets_pytorchs_gradient() {
    let cases = Cases::committed();
    for (name, mut decoder) in trainees(Precision::F32) {
        let answers = Answers::committed(&name);
        assert_close(&name, &cases.backward(&mut decoder), &answers.values("log_probs"), 5e-5);
        let what = format!("{name} gradients");
        assert_each_close(&what, &gradients(&mut decoder), &answers.named("gradient."), 2e-5);
    }
}

#[test]
fn two_clipped_adamw_steps_move_the_weights_as_pytorchs_do() {
    let cases = Cases::committed();
    for (name, mut decoder) in trainees(Precision::F32) {
        let (answers, start) = (Answers::committed(&name), weights(&mut decoder));
        let mut optimiser = AdamW::new(&mut decoder).unwrap();
        for expected in answers.facts["gradient_norms"].as_array().unwrap() {
            cases.backward(&mut decoder);
            let norm = optimiser.step(&mut decoder, adam_settings(&cases)).unwrap();
            assert!((norm / expected.as_f64().unwrap() - 1.0).abs() < 1e-5, "{name}: {norm} and {expected}");
        }
        // The weights themselves would be close even after a wrong step.
        let moves = |mut end: Named| {
            for ((_, end), (_, start)) in end.iter_mut().zip(&start) {
                end.iter_mut().zip(start).for_each(|(end, start)| *end -= start);
            }
            end
        };
        let (ours, theirs) = (moves(weights(&mut decoder)), moves(answers.named("stepped.")));
        assert_each_close(&format!("{name} steps"), &ours, &theirs, 2e-4);
    }
}

#[test]
fn bf16_is_no_further_from_f32_than_pytorchs_bf16() {
    let cases = Cases::committed();
    for (name, mut decoder) in trainees(Precision::Bf16) {
        Answers::committed(&name).assert_bf16_is_as_close(&name, &cases, &mut decoder);
    }
}

#[test]
fn a_gradient_that_is_not_finite_changes_no_weight() {
    for poison in [f32::NAN, f32::INFINITY] {
        let mut cases = Cases::committed();
        cases.weights[20] = poison;
        for (name, mut decoder) in trainees(Precision::F32) {
            let (start, mut optimiser) = (weights(&mut decoder), AdamW::new(&mut decoder).unwrap());
            cases.backward(&mut decoder);
            assert!(!optimiser.step(&mut decoder, adam_settings(&cases)).unwrap().is_finite(), "{name}");
            assert!(weights(&mut decoder) == start, "{name}");
        }
    }
}
