//! Weight files and adapters: reading, damage, saving and fingerprints.

use std::fs;

use candle_core::{DType, Device, Tensor};
use progrs_model::{Decoder, LoraSpec, Precision, Result, TensorFiles, Tokenizer, write_tensors};
use serde_json::json;

use crate::fixtures::{FAMILIES, Scratch, assert_refused, fixture, locate, tiny};
use crate::reference::flat;

const SHARD: &str = "model-00002-of-00002.safetensors";

fn read_all(files: &TensorFiles) -> Vec<(String, Tensor)> {
    files
        .names()
        .map(|name| (name.to_owned(), files.read(name, files.shape(name).unwrap()).unwrap()))
        .collect()
}

fn values(tensors: &[(String, Tensor)]) -> Vec<(&str, Vec<f32>)> {
    tensors.iter().map(|(name, t)| (name.as_str(), flat(t))).collect()
}

fn open(model: &Scratch) -> Result<TensorFiles> {
    model.files()?.weights()
}

#[test]
fn half_precision_files_read_as_candle_reads_them() {
    for family in ["qwen2", "qwen3"] {
        let path = fixture(&format!("models/{family}/model.safetensors"));
        let loaded = candle_core::safetensors::load(path, &Device::Cpu).unwrap();
        let mut expected: Vec<_> =
            loaded.into_iter().map(|(n, t)| (n, t.to_dtype(DType::F32).unwrap())).collect();
        expected.sort_by(|a, b| a.0.cmp(&b.0));
        assert_eq!(values(&read_all(&tiny(family).weights().unwrap())), values(&expected));
    }
}

#[test]
fn a_missing_misshapen_or_quantised_tensor_is_named() {
    let weights = tiny("llama").weights().unwrap();
    assert_refused(weights.read("model.norm.bias", &[36]), &["llama", "model.norm.bias", "missing"]);
    assert_refused(weights.read("lm_head.weight", &[36, 271]), &["lm_head.weight", "[271, 36]", "[36, 271]"]);

    let model = Scratch::model("qwen2");
    let bytes = Tensor::zeros(2, DType::U8, &Device::Cpu).unwrap();
    write_tensors(&model.path("model.safetensors"), &[("packed".to_owned(), bytes)]).unwrap();
    assert_refused(open(&model).unwrap().read("packed", &[2]), &["packed", "U8"]);
}

#[test]
fn damaged_weight_files_are_named() {
    let whole = fs::read(fixture("models/llama").join(SHARD)).unwrap();
    let with = |bytes: &[u8]| open(&Scratch::model("llama").write(SHARD, bytes));
    for length in [0, 5, 8, 100, whole.len() / 2, whole.len() - 1] {
        assert_refused(with(&whole[..length]), &[SHARD, "cut short"]);
    }
    assert_refused(with(b"version https://git-lfs.github.com/spec/v1\n"), &[SHARD, "git lfs pull"]);
    assert_refused(with(b"<!DOCTYPE html>"), &[SHARD, "not a safetensors file"]);
    assert_refused(with(&[&whole[..20], b"\"", &whole[21..]].concat()), &[SHARD, "header is damaged"]);
    let first = fs::read(fixture("models/llama/model-00001-of-00002.safetensors")).unwrap();
    assert_refused(with(&first), &[SHARD, "is also in"]);

    assert_refused(open(&Scratch::model("llama").remove(SHARD)), &["has no", SHARD]);
    assert_refused(open(&Scratch::model("qwen2").remove("model.safetensors")), &["has no model.safetensors"]);
    let outside = json!({"weight_map": {"lm_head.weight": "../other.safetensors"}});
    assert_refused(open(&Scratch::model("llama").set("model.safetensors.index.json", outside)), &["outside"]);
}

#[test]
fn a_saved_model_loads_as_it_was_and_always_has_the_same_bytes() {
    for family in FAMILIES {
        let (original, dir) = (tiny(family), tempfile::tempdir().unwrap());
        let mut tensors = read_all(&original.weights().unwrap());
        original.save_model(dir.path(), &tensors).unwrap();
        let saved = locate(dir.path()).unwrap();
        assert_eq!(saved.architecture().unwrap(), original.architecture().unwrap());
        assert_eq!(values(&read_all(&saved.weights().unwrap())), values(&tensors));
        let [before, after] = [&original, &saved].map(|files| Tokenizer::load(files).unwrap());
        assert_eq!(after.encode_chat(None, "hi").unwrap(), before.encode_chat(None, "hi").unwrap());
        assert_eq!(after.stop_ids(), before.stop_ids());
        let permissions = |name| fs::metadata(dir.path().join(name)).unwrap().permissions();
        assert_eq!(permissions("model.safetensors"), permissions("config.json"));

        let fingerprint = saved.fingerprint().unwrap();
        tensors.reverse();
        original.save_model(dir.path(), &tensors).unwrap();
        assert_eq!(saved.fingerprint().unwrap(), fingerprint);
    }
}

#[test]
fn the_fingerprint_follows_the_content_and_not_the_place() {
    let original = tiny("llama").fingerprint().unwrap();
    let of = |model: Scratch| model.files().unwrap().fingerprint().unwrap();
    assert_eq!(of(Scratch::model("llama").write("README.md", "notes")), original);

    let mut shard = fs::read(fixture("models/llama").join(SHARD)).unwrap();
    shard[40_000] ^= 1;
    assert_ne!(of(Scratch::model("llama").write(SHARD, shard)), original);
    assert_ne!(of(Scratch::model("llama").set("config.json", json!({"rope_theta": 7}))), original);
    assert_ne!(of(Scratch::model("llama").write("chat_template.jinja", "x")), original);
    assert_ne!(of(Scratch::adapter("llama")), original);
    let rescaled = Scratch::adapter("llama").set("adapter_config.json", json!({"lora_alpha": 1}));
    assert_ne!(of(rescaled), of(Scratch::adapter("llama")));
}

#[test]
fn an_adapter_saved_by_peft_is_read_and_saved_again() {
    let adapter = Scratch::adapter("qwen2");
    let files = adapter.files().unwrap();
    let (spec, tensors) = files.adapter().unwrap().unwrap();
    assert_eq!(spec, LoraSpec { rank: 5, alpha: 4.0, targets: vec!["k_proj".into(), "up_proj".into()] });
    assert_eq!(tensors.shape("model.layers.2.mlp.up_proj.lora_B.weight"), Some(&[37, 5][..]));
    assert!(tiny("qwen2").adapter().unwrap().is_none());

    let dir = tempfile::tempdir().unwrap();
    tiny("qwen2").save_adapter(dir.path(), &spec, &read_all(&tensors)).unwrap();
    let (spec_again, tensors_again) = locate(dir.path()).unwrap().adapter().unwrap().unwrap();
    assert_eq!(spec_again, spec);
    assert_eq!(values(&read_all(&tensors_again)), values(&read_all(&tensors)));
}

#[test]
fn adapters_that_are_not_plain_lora_are_refused_by_name() {
    let cases = [
        ("peft_type", json!("IA3")),
        ("use_dora", json!(true)),
        ("bias", json!("all")),
        ("rank_pattern", json!({"k_proj": 2})),
        ("modules_to_save", json!(["lm_head"])),
        ("init_lora_weights", json!("pissa")),
        ("loftq_config", json!({"loftq_bits": 4})),
        ("base_model_name_or_path", json!("./moved/away")),
    ];
    for (key, value) in cases {
        let adapter = Scratch::adapter("qwen2").set("adapter_config.json", json!({key: value}));
        assert_refused(adapter.files(), &["adapter_config.json", key]);
    }

    let adapter = Scratch::adapter("qwen2");
    let head =
        ("base_model.model.lm_head.lora_A.weight".to_owned(), Tensor::new(&[0f32], &Device::Cpu).unwrap());
    write_tensors(&adapter.path("adapter_model.safetensors"), &[head]).unwrap();
    assert_refused(adapter.files().unwrap().adapter(), &["lm_head.lora_A.weight"]);
}

#[test]
fn a_tied_config_is_untied_if_the_checkpoint_has_another_output_layer() {
    let logits = |model: &Scratch| {
        let mut decoder = Decoder::load(&model.files().unwrap(), Precision::F32).unwrap();
        decoder.train_all().unwrap();
        let is_untied = decoder.trained_tensors().iter().any(|(name, _)| name == "lm_head.weight");
        (flat(&decoder.logits(&[5, 6]).unwrap()), is_untied)
    };
    let (tied, _) = logits(&Scratch::model("qwen2"));
    for factor in [1f32, 2.0] {
        let (model, mut tensors) = (Scratch::model("qwen2"), read_all(&tiny("qwen2").weights().unwrap()));
        let embedding = tensors.iter().find(|(name, _)| name.contains("embed")).unwrap().1.clone();
        tensors.push(("lm_head.weight".into(), (embedding * f64::from(factor)).unwrap()));
        write_tensors(&model.path("model.safetensors"), &tensors).unwrap();
        assert_eq!(
            logits(&model),
            (tied.iter().map(|logit| logit * factor).collect::<Vec<f32>>(), factor != 1.0)
        );
    }
}
