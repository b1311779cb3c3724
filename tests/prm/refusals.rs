//! Checkpoints and settings that are wrong, and are refused by name before any score.

use std::fs;

use progrs::model::{Dense, TensorFiles, write_tensors};
use serde_json::json;

use super::{edit_json, project, score_command};
use crate::support::{Output, Sandbox};

const CLASSIFIER: &str = "prms/classifier/model.safetensors";
const ADAPTER: &str = "prms/qwen-quantiles/adapter_model.safetensors";

#[track_caller]
fn assert_score_refuses(project: &Sandbox, model: &str, settings: &str, phrases: &[&str]) {
    let mut command = score_command(project, &format!("type = 'prm'\nmodel = '{model}'\n{settings}"));
    assert_eq!(Output::from(command.output().unwrap()).fails_with(phrases).stdout, "");
}

/// Both `progrs score` and `progrs check`, which loads no decoder, must refuse it.
#[track_caller]
fn assert_refused(project: &Sandbox, model: &str, settings: &str, phrases: &[&str]) {
    assert_score_refuses(project, model, settings, phrases);
    project.run(&["check", "score.toml", "--set", "model.id=./models/qwen2"]).fails_with(phrases);
}

/// A project in whose weight `file` each tensor has the names that `rename` gives it, if any.
fn renamed(file: &str, rename: impl Fn(&str) -> Vec<String>) -> Sandbox {
    let project = project();
    let path = project.path().join(file);
    let old = TensorFiles::open(std::slice::from_ref(&path)).unwrap();
    let read = |name: &str| old.read(name, old.shape(name).unwrap()).unwrap();
    let tensors = old.names().flat_map(|name| rename(name).into_iter().map(|new| (new, read(name))));
    write_tensors(&path, &tensors.collect::<Vec<_>>()).unwrap();
    project
}

#[test]
fn a_wrong_head_is_named() {
    let without_bias =
        renamed(CLASSIFIER, |name| Vec::from_iter((name != "score.bias").then(|| name.into())));
    assert_refused(&without_bias, "prms/classifier", "", &["`score.bias` is missing"]);
    let other = renamed(CLASSIFIER, |name| vec![name.replace("score", "classifier")]);
    assert_refused(&other, "prms/classifier", "", &["`classifier.bias`", "head, which is `score`"]);

    let project = project();
    assert_refused(&project, "prms/qwen", "family = 'token-classifier'", &["`score.0.bias`"]);
    assert_refused(&project, "models/llama", "family = 'token-classifier'", &["`score.weight` is missing"]);
    let ours = json!({"version": 1, "quantiles": [0.1, 0.5, 0.9], "step_separator": "\n"});
    edit_json(&project, "prms/classifier/config.json", json!({"progrs_prm": ours}));
    assert_refused(&project, "prms/classifier", "", &["`score.weight` has shape [2, 36]", "[3, 36]"]);
    edit_json(&project, "prms/qwen/config.json", json!({"hidden_size": 60}));
    assert_refused(&project, "prms/qwen", "", &["`score.0.weight` has shape [30, 30]"]);
}

#[test]
fn an_unknown_or_missing_adapter_key_is_named() {
    let model = "prms/qwen-quantiles";
    for (from, to) in [
        ("score.0", "score.1"),
        ("layers.3", "layers.4"),
        ("layers.3", "layers.03"),
        ("q_proj.lora_A", "q_proj.lora_magnitude_vector"),
    ] {
        let project = renamed(ADAPTER, |name| vec![name.replace(from, to)]);
        assert_refused(&project, model, "", &["adapter_model.safetensors", to, "not supported"]);
    }
    let half = |lost: &'static str| {
        renamed(ADAPTER, move |name| Vec::from_iter((!name.contains(lost)).then(|| name.into())))
    };
    assert_refused(&half("score.2.lora_B"), model, "", &["`score.2.lora_B.weight` is missing"]);
    assert_score_refuses(&half("v_proj.lora_A"), model, "", &["v_proj.lora_A.weight` is missing"]);

    let project = project();
    assert_refused(&project, model, "base = 'prms/qwen'\nfamily = 'skywork'", &["score.0.lora_A.weight"]);
    assert_refused(&project, "prms/qwen", "base = 'prms/qwen'", &["has no adapter_config.json"]);
    edit_json(&project, "prms/qwen-quantiles/adapter_config.json", json!({"use_dora": true}));
    assert_refused(&project, model, "base = 'prms/qwen'", &["`use_dora`"]);
}

#[test]
fn a_missing_marker_token_or_a_template_that_loses_turns_is_named() {
    let project = project();
    let template =
        |text: &str| edit_json(&project, "prms/qwen/tokenizer_config.json", json!({"chat_template": text}));
    template("{{ messages[0].content }}");
    assert_refused(&project, "prms/qwen", "", &["each turn exactly once"]);
    project.write(
        "prms/qwen/tokenizer.json",
        fs::read(project.path().join("models/qwen2/tokenizer.json")).unwrap(),
    );
    assert_refused(&project, "prms/qwen", "", &["tokenizer.json", "no marker token `<extra_0>`"]);
    edit_json(&project, "prms/skywork/tokenizer_config.json", json!({"bos_token": null}));
    assert_refused(&project, "prms/skywork", "", &["`bos_token`"]);
    project.write(
        "models/llama/chat_template.jinja",
        "{% for m in messages %}{{ loop.revindex }}{{ m.content }}{% endfor %}",
    );
    assert_refused(&project, "models/llama", "family = 'plus-minus'", &["rewrites a turn"]);
}

#[test]
fn settings_that_do_not_fit_the_prm_are_named() {
    let project = project();
    let cases: [(_, _, &[&str]); 9] = [
        ("models/llama", "", &["`LlamaForCausalLM` is no known PRM", "plus-minus"]),
        ("prms/ours", "quantile = 0.9", &["`quantile` is 0.9", "[0.25, 0.5, 0.75]"]),
        ("prms/qwen", "quantile = 0.1", &["no quantile heads"]),
        ("prms/qwen", "separator = 'x'", &["`separator` cannot be set"]),
        ("prms/classifier", "separator = ''", &["separator \"\" has no tokens"]),
        ("prms/qwen", "device = 'gpu'", &["reward.scorer.device", "`gpu`", "`auto`, `cpu`"]),
        ("prms/qwen", "device = 'cuda:999'", &["reward.scorer.device", "cuda:999 cannot be used"]),
        ("prms/qwen", "quantil = 0.5", &["did you mean `quantile`"]),
        ("./prms/none", "", &["no such folder"]),
    ];
    for (model, settings, phrases) in cases {
        assert_refused(&project, model, settings, phrases);
    }
    for (format, phrase) in [
        (json!({"version": 2}), "the version is 2"),
        (json!({"version": 1, "quantiles": [0.9, 0.5, 0.1], "step_separator": "\n"}), "must ascend"),
    ] {
        edit_json(&project, "prms/ours/config.json", json!({"progrs_prm": format}));
        assert_refused(&project, "prms/ours", "", &["config.json", phrase]);
    }
}

#[test]
fn damaged_weights_give_no_score() {
    let project = project();
    let pickle = fs::read(project.path().join("prms/skywork/pytorch_model.bin")).unwrap();
    for bytes in [&pickle[..0], &pickle[..pickle.len() / 2], b"version https://git-lfs.github.com/spec/v1\n"]
    {
        project.write("prms/skywork/pytorch_model.bin", bytes);
        assert_refused(&project, "prms/skywork", "", &["pytorch_model.bin", "not a whole file"]);
    }

    let mut prm = super::load(&super::source("prms/qwen"));
    let Dense { bias, .. } = prm.head.hidden.as_mut().unwrap();
    *bias = (&*bias * f64::NAN).unwrap();
    let error = prm.run(&[prm.encoder.encode("p", &["s"]).unwrap()]).unwrap_err();
    assert!(error.to_string().contains("not finite"), "{error}");
}
