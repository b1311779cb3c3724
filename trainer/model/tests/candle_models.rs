//! The forward pass against candle-transformers, which shares no code with it.

use std::collections::HashMap;

use candle_core::{DType, Device, Tensor};
use candle_nn::VarBuilder;
use candle_transformers::models::{llama, qwen2, qwen3};
use progrs_model::{Decoder, Precision};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::fixtures::{Scratch, read_json};
use crate::reference::{Cases, assert_close, flat};

/// Compares the last position's logits, which are all that candle's models return. `changes` to the
/// config turn off what they lack.
fn compare<C: DeserializeOwned>(
    family: &str,
    changes: Value,
    forward: impl Fn(C, VarBuilder, &Tensor) -> candle_core::Result<Tensor>,
) {
    let model = Scratch::model(family).set("config.json", changes);
    let files = model.files().unwrap();
    let (decoder, weights) = (Decoder::load(&files, Precision::F32).unwrap(), files.weights().unwrap());
    let read = |name: &str| (name.to_owned(), weights.read(name, weights.shape(name).unwrap()).unwrap());
    let tensors: HashMap<_, _> = weights.names().map(read).collect();
    for group in Cases::committed().groups {
        let tokens = [&group.prompt[..], &group.completions[0]].concat();
        let config = serde_json::from_value(read_json(&model.path("config.json"))).unwrap();
        let variables = VarBuilder::from_tensors(tensors.clone(), DType::F32, &Device::Cpu);
        let input = Tensor::from_slice(&tokens, (1, tokens.len()), &Device::Cpu).unwrap();
        let ours = decoder.logits(&tokens).unwrap().get(tokens.len() - 1).unwrap();
        assert_close(
            &format!("candle's {family}"),
            &flat(&ours),
            &flat(&forward(config, variables, &input).unwrap()),
            2e-5,
        );
    }
}

#[test]
fn llama_matches() {
    let no_biases = json!({"attention_bias": false, "mlp_bias": false});
    compare("llama", no_biases, |config: llama::LlamaConfig, variables, input| {
        let config = config.into_config(false);
        let mut cache = llama::Cache::new(false, DType::F32, &config, &Device::Cpu)?;
        llama::Llama::load(variables, &config)?.forward(input, 0, &mut cache)
    });
}

#[test]
fn qwen2_matches() {
    compare("qwen2", json!({}), |config, variables, input| {
        qwen2::ModelForCausalLM::new(&config, variables)?.forward(input, 0)
    });
}

#[test]
fn qwen3_matches() {
    let plain_rope = json!({"rope_parameters": null, "rope_theta": 1000.0});
    compare("qwen3", plain_rope, |config, variables, input| {
        qwen3::ModelForCausalLM::new(&config, variables)?.forward(input, 0)
    });
}
