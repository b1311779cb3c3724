//! Runs that were stored on another CPU, by the first release, or on a failing disk.

use std::fs;

use serde_json::Value;

use super::{CONFIG, Project, files_in};
use crate::support::Output;

impl Project {
    /// As [`attempt`](Self::attempt), with the choice of precision that a CPU with these instructions makes.
    fn attempt_on(&self, instructions: &str, run: &str, sets: &[&str]) -> Output {
        self.command(run, sets).env("PROGRS_INSTRUCTIONS", instructions).output().unwrap().into()
    }

    fn stored(&self, run: &str) -> Value {
        progrs::study::run::stored_config(&self.path(run)).unwrap()
    }

    /// Takes a line out of `tiny.toml`.
    fn leave_open(&self, line: &str) {
        let config = fs::read_to_string(self.path("tiny.toml")).unwrap();
        assert!(CONFIG.contains(line));
        self.0.write("tiny.toml", config.replace(line, ""));
    }
}

#[test]
fn a_run_keeps_the_precision_that_auto_came_to() {
    let project = Project::new();
    project.leave_open("precision = \"f32\"");
    let prm = format!("reward.scorer={{type='prm', model={:?}}}", super::fixture("prms/qwen"));
    project.attempt_on("avx512-bf16", "run", &[&prm]).succeeds().logs(&["bf16 on cpu"]);
    project.attempt_on("avx2", "run", &[&prm, "train.steps=4"]).succeeds().logs(&["bf16 on cpu"]);
    let stored = project.stored("run");
    assert_eq!([&stored["model"]["precision"], &stored["reward"]["scorer"]["precision"]], ["bf16"; 2]);
    project.attempt_on("avx2", "run", &[&prm, "train.steps=5", "model.precision=bf16"]).succeeds();
    let other = project.attempt_on("avx2", "run", &[&prm, "train.steps=6", "model.precision=f32"]);
    other.fails_with(&["model.precision was \"bf16\""]);

    // The first release stored `auto`, so any precision may be named.
    project
        .edit_json("run/manifest.json", |manifest| manifest["config"]["model"]["precision"] = "auto".into());
    project.attempt_on("avx2", "run", &[&prm, "train.steps=6", "model.precision=bf16"]).succeeds();
}

#[test]
fn runs_that_are_added_to_a_study_elsewhere_have_its_precision_and_its_defaults() {
    let project = Project::study("");
    project.leave_open("precision = \"f32\"");
    project.leave_open("max_new_tokens = 20");
    let first = ["study.seeds=1", "train.steps=1", "rollout.max_new_tokens=128"];
    project.attempt_on("avx512-bf16", "study", &first).succeeds();
    let config = fs::read_to_string(project.path("tiny.toml")).unwrap();
    project.0.write("tiny.toml", config + "[[study.arms]]\nname = 'new'\nreward.lambda_prm = 1.0\n");
    project.attempt_on("avx2", "study", &["train.steps=1"]).succeeds();
    for run in ["plain/seed-1", "new/seed-0"] {
        let stored = project.stored(&format!("study/runs/{run}"));
        assert!(
            stored["model"]["precision"] == "bf16" && stored["rollout"]["max_new_tokens"] == 128,
            "{stored}"
        );
    }
}

#[test]
fn a_run_and_an_evaluation_of_the_first_release_keep_its_defaults() {
    let project = Project::new();
    project.leave_open("max_new_tokens = 20");
    let former = ["rollout.max_new_tokens=128", "rollout.batch_size=64", "train.micro_batch_tokens=1536"];
    project.train("run", &former);
    project.edit_json("run/manifest.json", |manifest| {
        let is_new = |key: &String| {
            ["template_variables", "examples", "examples_from", "open_think"].contains(&&**key)
        };
        for table in ["prompt", "reward"] {
            manifest["config"][table].as_object_mut().unwrap().retain(|key, _| !is_new(key));
        }
    });
    project.edit_json("run/checkpoints/step-000003/checkpoint.json", |record| {
        record.as_object_mut().unwrap().remove("checksums").unwrap();
    });
    project.train("run", &["train.steps=5"]);
    project.train("straight", &[former[0], "train.steps=5"]);
    project.assert_same_runs("run", "straight");
    project.attempt("run", &["train.steps=6", "rollout.max_new_tokens=1024"]).fails_with(&["was 128"]);

    let eval = ["eval", "tiny.toml", "--out", "out", "--set", "eval.benchmarks=problems.jsonl"];
    project.0.run(&[&eval[..], &["--set", former[0]]].concat()).succeeds();
    project.0.run(&eval).succeeds().logs(&["every completion is stored already"]);
}

#[test]
fn a_damaged_checkpoint_is_refused_and_the_model_stays() {
    let project = Project::new();
    let model = project.train("run", &[]);
    type Damage = fn(&mut [u8]);
    let damages: [(&str, Damage); 3] = [
        ("weights.safetensors", |bytes| bytes[bytes.len() / 2] ^= 1),
        ("optimizer.safetensors", |bytes| bytes[100_000..104_096].fill(0)),
        ("position.json", |bytes| bytes[8] ^= 1),
    ];
    for (name, damage) in damages {
        let path = format!("run/checkpoints/step-000003/{name}");
        let whole = fs::read(project.path(&path)).unwrap();
        let mut damaged = whole.clone();
        damage(&mut damaged);
        project.0.write(&path, damaged);
        project.attempt("run", &["train.steps=4"]).fails_with(&[name, "has changed since it was saved"]);
        assert!(files_in(&project.path("run/model")) == model);
        project.0.write(&path, whole);
    }
    project.train("run", &["train.steps=4"]);
}
