//! The inputs and answers of `tests/fixtures/reference.py`, and distances from them.

use std::path::Path;

use candle_core::Tensor;
use progrs_model::{Batch, Continuations, Decoder, Precision, TensorFiles, Tokenizer};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::fixtures::{FAMILIES, Scratch, fixture, read_json, tiny};

/// Tensors by name, flattened.
pub type Named = Vec<(String, Vec<f32>)>;

#[derive(Clone, Deserialize, Serialize)]
pub struct Group {
    pub prompt: Vec<u32>,
    pub completions: Vec<Vec<u32>>,
}

#[derive(Deserialize, Serialize)]
pub struct Cases {
    pub prompts: Vec<Value>,
    pub groups: Vec<Group>,
    pub temperature: f32,
    /// The loss is the sum of each completion token's log-probability times its weight.
    pub weights: Vec<f32>,
    pub optimiser: Value,
}

impl Cases {
    pub fn committed() -> Self {
        serde_json::from_value(read_json(&fixture("expected/cases.json"))).unwrap()
    }

    pub fn prompt_ids(&self, tokenizer: &Tokenizer) -> Value {
        let encode = |case: &Value| match case["plain"].as_str() {
            Some(text) => tokenizer.encode_plain(text),
            None => tokenizer.encode_chat(case["system"].as_str(), case["user"].as_str().unwrap()),
        };
        self.prompts.iter().map(|case| encode(case).unwrap().ids).collect()
    }

    /// Adds the loss's gradient to the decoder, and returns the log-probabilities.
    pub fn backward(&self, decoder: &mut Decoder) -> Vec<f32> {
        decoder
            .backward(&pack(&self.groups), self.temperature, usize::MAX, |token, _| self.weights[token])
            .unwrap()
    }
}

pub fn pack(groups: &[Group]) -> Batch {
    fn borrow(group: &Group) -> Continuations<'_> {
        Continuations {
            prompt: &group.prompt,
            completions: group.completions.iter().map(Vec::as_slice).collect(),
        }
    }
    Batch::new(&groups.iter().map(borrow).collect::<Vec<_>>()).unwrap()
}

/// What PyTorch made of the cases.
pub struct Answers {
    pub facts: Value,
    tensors: TensorFiles,
}

impl Answers {
    pub fn open(stem: &Path) -> Self {
        let tensors = TensorFiles::open(&[stem.with_extension("safetensors")]).unwrap();
        Self { facts: read_json(&stem.with_extension("json")), tensors }
    }

    pub fn committed(name: &str) -> Self {
        Self::open(&fixture("expected").join(name))
    }

    pub fn values(&self, name: &str) -> Vec<f32> {
        flat(&self.tensors.read(name, self.tensors.shape(name).unwrap()).unwrap())
    }

    /// Every tensor under `prefix`, in the order of their names.
    pub fn named(&self, prefix: &str) -> Named {
        let entry = |name: &str| Some((name.strip_prefix(prefix)?.to_owned(), self.values(name)));
        self.tensors.names().filter_map(entry).collect()
    }

    /// Checks that `decoder`, which computes in bf16, is no further from these f32 answers than PyTorch's
    /// bf16 was.
    pub fn assert_bf16_is_as_close(&self, what: &str, cases: &Cases, decoder: &mut Decoder) {
        let all = |named: Named| named.into_iter().flat_map(|(_, values)| values).collect::<Vec<_>>();
        let log_probs = distance(&cases.backward(decoder), &self.values("log_probs"));
        let gradients = distance(&all(gradients(decoder)), &all(self.named("gradient.")));
        for (quantity, ours) in [("log_probs", log_probs), ("gradients", gradients)] {
            let theirs = self.facts["bf16_error"][quantity].as_f64().unwrap();
            println!("{what}: {quantity} in bf16 are off by {ours:.1e}, and PyTorch's by {theirs:.1e}");
            assert!(ours <= theirs, "{what}: {quantity}");
            assert!(ours > theirs / 100.0, "{what}: {quantity} were not computed in bf16");
        }
    }
}

/// Each tiny model with all weights trained and with PEFT's adapter, under the name of its answers.
pub fn trainees(precision: Precision) -> impl Iterator<Item = (String, Decoder)> {
    FAMILIES.into_iter().flat_map(move |family| {
        let [mut full, mut lora] = [(); 2].map(|()| Decoder::load(&tiny(family), precision).unwrap());
        full.train_all().unwrap();
        let adapter = Scratch::adapter(family);
        let (spec, tensors) = adapter.files().unwrap().adapter().unwrap().unwrap();
        lora.add_lora(&spec, 0).unwrap();
        lora.restore(&tensors).unwrap();
        [(family.to_owned(), full), (format!("{family}-lora"), lora)]
    })
}

pub fn flat(tensor: &Tensor) -> Vec<f32> {
    tensor.flatten_all().unwrap().to_vec1().unwrap()
}

pub fn weights(decoder: &mut Decoder) -> Named {
    sorted(decoder.trained_tensors().into_iter().map(|(name, value)| (name, flat(&value))).collect())
}

pub fn gradients(decoder: &mut Decoder) -> Named {
    sorted(decoder.trained().iter().map(|p| (p.name.clone(), flat(p.grad.as_ref().unwrap()))).collect())
}

fn sorted(mut named: Named) -> Named {
    named.sort_by(|a, b| a.0.cmp(&b.0));
    named
}

/// The Euclidean distance, relative to the length of `exact`.
pub fn distance(found: &[f32], exact: &[f32]) -> f64 {
    assert_eq!(found.len(), exact.len());
    let error: f64 = found.iter().zip(exact).map(|(a, b)| f64::from(a - b).powi(2)).sum();
    (error / exact.iter().map(|value| f64::from(*value).powi(2)).sum::<f64>()).sqrt()
}

/// Checks that no value is further than `tolerance` from its counterpart.
#[track_caller]
pub fn assert_close(what: &str, found: &[f32], exact: &[f32], tolerance: f32) {
    assert_eq!(found.len(), exact.len(), "{what}");
    let worst = found.iter().zip(exact).map(|(a, b)| (a - b).abs()).max_by(f32::total_cmp).unwrap();
    println!("{what}: off by at most {worst:.1e}");
    assert!(worst <= tolerance, "{what}: off by {worst:e}");
}

/// Checks that the names are the same, and that each tensor is within the relative [`distance`] `tolerance`.
#[track_caller]
pub fn assert_each_close(what: &str, found: &Named, exact: &Named, tolerance: f64) {
    let names = |named: &Named| named.iter().map(|(name, _)| name.clone()).collect::<Vec<_>>();
    assert_eq!(names(found), names(exact), "{what}");
    let distances =
        found.iter().zip(exact).map(|((name, found), (_, exact))| (distance(found, exact).abs(), name));
    let (worst, name) = distances.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
    println!("{what}: of {} tensors, {name} is furthest, at {worst:.1e}", found.len());
    assert!(worst <= tolerance, "{what}: {name} is off by {worst:e}");
}
