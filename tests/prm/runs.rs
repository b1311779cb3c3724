//! The paper's configs, with tiny Qwen-shaped models in place of the real ones.

use std::fs;

use serde_json::{Value, json};

use super::{edit_json, project, step_scores};
use crate::support::{Output, Sandbox, json_lines};

/// Two steps of the preset `config`, in the folder `run`.
fn progrs(project: &Sandbox, command: &str, config: &str, sets: &[&str]) -> Output {
    let problems = (1..=3).map(|n| format!("{}\n", json!({"problem": format!("{n} + 1?"), "answer": n + 1})));
    project.write("sums.jsonl", problems.collect::<String>());
    let tiny = [
        "model.id=./models/qwen2",
        "reward.scorer.model=./prms/qwen-quantiles",
        "data.train=sums.jsonl",
        "eval.benchmarks=sums.jsonl",
        "train.steps=2",
        "rollout.prompts_per_step=2",
        "rollout.max_new_tokens=16",
    ];
    let out = (command == "train").then_some(["--out", "run"]);
    let mut command = project.command(&[command, config]);
    command.args(out.iter().flatten()).args(tiny.iter().chain(sets).flat_map(|set| ["--set", set]));
    command.env("HF_HUB_OFFLINE", "1").output().unwrap().into()
}

fn read(project: &Sandbox, name: &str) -> String {
    fs::read_to_string(project.path().join("run").join(name)).unwrap()
}

fn numbers(array: &Value) -> Vec<f64> {
    serde_json::from_value(array.clone()).unwrap()
}

#[test]
fn each_of_the_papers_configs_trains_for_two_steps() {
    let arms = [
        ("progrs", 8),
        ("paper/progrs-4", 4),
        ("paper/progrs-8", 8),
        ("paper/dapo-16", 16),
        ("paper/no-centering", 8),
        ("paper/no-coherence", 8),
    ];
    for (config, group_size) in arms {
        let project = project();
        let (output, with_prm) = (progrs(&project, "train", config, &[]), config != "paper/dapo-16");
        if with_prm {
            output.succeeds()
        } else {
            output.fails_with(&["nothing was trained"])
        };
        let (metrics, groups) =
            (json_lines(&read(&project, "metrics.jsonl")), json_lines(&read(&project, "rollouts.jsonl")));
        assert_eq!(metrics.len(), 2, "{config}");
        assert!(project.path().join("run/model/model.safetensors").exists());
        assert_eq!(groups[0]["completions"].as_array().unwrap().len(), group_size);

        assert_eq!(read(&project, "manifest.json").contains("scorer model"), with_prm, "{config}");
        assert_eq!(step_scores(&groups).concat().iter().any(|&score| score > 0.0), with_prm, "{config}");
        if with_prm {
            // A random model is never right, so all of the signal is the PRM's.
            assert!(metrics.iter().all(|step| step["trained_tokens"] != 0), "{config}");
            let centred = numbers(&groups[0]["advantages"]).iter().sum::<f64>().abs() < 1e-9;
            assert_eq!(centred, config != "paper/no-centering", "{config}");
        }
    }
}

#[test]
fn a_run_resumes_with_its_prm_moved_but_not_changed() {
    let project = project();
    progrs(&project, "train", "progrs", &[]).succeeds();
    fs::rename(project.path().join("prms"), project.path().join("moved")).unwrap();
    let moved = [
        "reward.scorer.model=./moved/qwen-quantiles",
        "reward.scorer.base=./moved/qwen",
        "reward.scorer.batch_tokens=9",
    ];
    progrs(&project, "train", "progrs", &[&moved[..], &["train.steps=3"]].concat()).succeeds();
    edit_json(&project, "moved/qwen-quantiles/adapter_config.json", json!({"lora_alpha": 16}));
    progrs(&project, "train", "progrs", &[&moved[..], &["train.steps=4"]].concat())
        .fails_with(&["scorer model has changed"]);
}

#[test]
fn rollouts_past_the_context_are_counted() {
    for (max_tokens, count) in [(2048, 0), (20, 16)] {
        let project = project();
        let sets = [&format!("reward.scorer.max_tokens={max_tokens}"), "rollout.min_new_tokens=16"];
        let log = progrs(&project, "train", "progrs", &sets).stderr;
        assert_eq!(log.contains("16 of 16 rollouts are longer than the PRM's 20 tokens"), count > 0, "{log}");
        let counts: Vec<_> = json_lines(&read(&project, "metrics.jsonl"))
            .iter()
            .map(|step| step["prm_overlong"].clone())
            .collect();
        assert_eq!(counts, [count, count]);
    }
}

#[test]
fn check_describes_the_prm_and_counts_its_memory() {
    let project = project();
    let report = progrs(&project, "check", "progrs", &[]).succeeds().stdout;
    for text in ["qwen-quantiles: family qwen, quantile 0.5, up to 2048 tokens", ", PRM 0.00 GiB"] {
        assert!(report.contains(text), "{text} is not in:\n{report}");
    }
    assert!(!progrs(&project, "check", "paper/dapo-16", &[]).succeeds().stdout.contains("PRM"));
    // 4.5 billion weights, which are 16.8 GiB. Only the head is read, and it keeps its width.
    edit_json(
        &project,
        "prms/qwen/config.json",
        json!({"num_hidden_layers": 1000, "intermediate_size": 50_000}),
    );
    let report = progrs(&project, "check", "progrs", &[]).succeeds().stdout;
    assert!(report.contains("about 18.") && report.contains(", PRM 18."), "{report}");

    let warned = progrs(&project, "check", "progrs", &["reward.scorer.model=./prms/ours"]).succeeds().stdout;
    assert!(warned.contains("but reward.step_separator is"), "{warned}");
}
