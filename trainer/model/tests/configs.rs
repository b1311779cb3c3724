//! Reading `config.json`: both of transformers' spellings, its defaults, and what is refused.

use progrs_model::{Architecture, ModelFiles, Result};
use proptest::prelude::*;
use serde_json::{Value, json};

use crate::fixtures::{Scratch, assert_refused, fixture, locate, tiny};

fn changed(family: &str, changes: Value) -> Result<Architecture> {
    Scratch::model(family).set("config.json", changes).files()?.architecture()
}

fn from_config(config: impl ToString) -> Result<Architecture> {
    Scratch::model("qwen2").write("config.json", config.to_string()).files()?.architecture()
}

#[test]
fn keys_left_out_have_the_defaults_of_their_family() {
    let summary = |family: &str| {
        let a = from_config(json!({"model_type": family, "num_attention_heads": 64})).unwrap();
        (a.intermediate_size, a.kv_heads, a.head_dim, a.vocab_size, a.max_positions, a.qkv_bias, a.qk_norm)
    };
    assert_eq!(summary("llama"), (11008, 64, 64, 32000, 2048, false, false));
    assert_eq!(summary("qwen2"), (22016, 32, 64, 151936, 32768, true, false));
    assert_eq!(summary("qwen3"), (22016, 32, 128, 151936, 32768, false, true));
}

#[test]
fn biases_follow_the_family() {
    let biases = |family| {
        let a = changed(family, json!({"attention_bias": true, "mlp_bias": true})).unwrap();
        [a.qkv_bias, a.output_bias, a.mlp_bias]
    };
    assert_eq!(biases("llama"), [true, true, true]);
    assert_eq!(biases("qwen2"), [true, false, false]);
    assert_eq!(biases("qwen3"), [true, true, false]);
}

#[test]
fn every_spelling_of_the_rope_gives_the_same_frequencies() {
    let expected = tiny("qwen3").architecture().unwrap();
    let spellings = [
        json!({"rope_parameters": null, "rope_theta": 1000, "rope_scaling": {"type": "linear", "factor": 2}}),
        json!({"rope_parameters": {"type": "linear", "rope_type": "linear", "factor": 2.0}, "rope_theta": 1e3}),
        json!({"rope_scaling": {}, "rope_theta": 5, "partial_rotary_factor": 1}),
    ];
    for spelling in spellings {
        assert_eq!(changed("qwen3", spelling).unwrap(), expected);
    }
}

#[test]
fn features_that_would_change_the_result_are_refused_by_name() {
    let cases = [
        (json!({"model_type": "gemma2"}), "gemma2"),
        (json!({"model_type": "qwen3_moe"}), "qwen3_moe"),
        (json!({"architectures": ["Qwen2ForSequenceClassification"]}), "Qwen2ForSequenceClassification"),
        (json!({"hidden_act": "gelu"}), "gelu"),
        (json!({"use_sliding_window": true}), "use_sliding_window"),
        (json!({"layer_types": ["full_attention", "sliding_attention"]}), "sliding_attention"),
        (json!({"rope_scaling": {"type": "yarn", "factor": 4.0}}), "yarn"),
        (json!({"rope_parameters": {"rope_type": "dynamic", "factor": 4.0}}), "dynamic"),
        (json!({"rope_parameters": {"full_attention": {"rope_theta": 5}}}), "per layer type"),
        (json!({"partial_rotary_factor": 0.5}), "partial_rotary_factor"),
        (json!({"rope_parameters": {"partial_rotary_factor": 0.5}}), "partial_rotary_factor"),
        (json!({"quantization_config": {"quant_method": "awq"}}), "quantization_config"),
        (json!({"num_experts": 8}), "num_experts"),
        (json!({"is_causal": false}), "is_causal"),
    ];
    for (change, name) in cases {
        assert_refused(changed("qwen2", change), &["config.json", name, "not supported"]);
    }
    let no_layer_slides = json!({"use_sliding_window": true, "max_window_layers": 3});
    assert_eq!(changed("qwen2", no_layer_slides).unwrap(), tiny("qwen2").architecture().unwrap());
}

#[test]
fn nonsensical_values_are_refused_by_key() {
    let cases = [
        ("num_attention_heads", json!(0)),
        ("num_key_value_heads", json!(2)),
        ("head_dim", json!(7)),
        ("hidden_size", json!(-30)),
        ("vocab_size", json!(u64::MAX)),
        ("num_hidden_layers", json!("3")),
        ("rms_norm_eps", json!(-1.0)),
        ("rope_theta", json!(0)),
        ("model_type", json!(null)),
    ];
    for (key, value) in cases {
        assert_refused(changed("qwen2", json!({key: value})), &["config.json", key]);
    }
    assert_refused(changed("qwen2", json!({"rope_scaling": {"type": "linear"}})), &["`factor`"]);
    assert_refused(from_config("{\n\"model_type\": "), &["config.json", "line 2"]);
}

#[test]
fn a_config_saved_on_windows_reads_the_same() {
    let text = std::fs::read_to_string(fixture("models/qwen2/config.json")).unwrap();
    let resaved = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    assert_eq!(from_config(resaved).unwrap(), tiny("qwen2").architecture().unwrap());
}

#[test]
fn a_path_that_is_no_model_is_explained() {
    assert_refused(ModelFiles::locate("./no/such", "main"), &["./no/such", "no such folder"]);
    assert_refused(ModelFiles::locate("", "main"), &["no such folder"]);
    assert_refused(locate(&fixture("models")), &["has no config.json"]);
    assert_refused(locate(&fixture("models/llama/config.json")), &["is a file"]);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: proptest::test_runner::RngSeed::Fixed(0),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn whatever_sizes_are_accepted_are_consistent(
        sizes in prop::array::uniform3(prop_oneof![8 => 0..9u64, 1 => any::<u64>()]),
    ) {
        let [hidden, heads, kv_heads] = sizes;
        let change = json!({"hidden_size": hidden, "num_attention_heads": heads, "num_key_value_heads": kv_heads});
        if let Ok(a) = changed("llama", change) {
            prop_assert_eq!(a.heads % a.kv_heads, 0);
            prop_assert_eq!(a.rope_frequencies.len() * 2, a.head_dim);
            prop_assert!(a.rope_frequencies.iter().all(|frequency| frequency.is_normal()));
        }
    }
}
