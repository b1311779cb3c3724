//! The `prm` and `http` scorers, on the tiny PRMs of `tests/fixtures`.

mod families;
mod http;
mod refusals;
mod runs;

use std::fs;
use std::path::{Path, PathBuf};

use progrs::engine::prm::{Checkpoint, Family, Prm, Source, Steps};
use progrs::model::Precision;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::support::Sandbox;

/// The fixture of each family. The language models serve as plus/minus PRMs, untied and tied.
const PRMS: [&str; 7] = [
    "prms/qwen",
    "prms/qwen-quantiles",
    "prms/skywork",
    "prms/classifier",
    "prms/ours",
    "models/llama",
    "models/qwen2",
];

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

fn source(name: &str) -> Source {
    let path = |name| fixture(name).to_str().unwrap().to_owned();
    Source {
        base: (name == "prms/qwen-quantiles").then(|| path("prms/qwen")),
        family: name.starts_with("models").then_some(Family::PlusMinus),
        ..Source::new(path(name))
    }
}

fn load(source: &Source) -> Prm {
    Checkpoint::locate(source).unwrap().load(Precision::F32).unwrap()
}

fn score(prm: &Prm, problem: &str, steps: &[impl AsRef<str>]) -> Steps {
    prm.run(&[prm.encoder.encode(problem, steps).unwrap()]).unwrap().remove(0)
}

/// What `make_prms.py` found.
#[derive(Deserialize)]
struct Expected {
    cases: Vec<(String, Vec<String>)>,
    prms: std::collections::BTreeMap<String, Vec<Answer>>,
}

#[derive(Deserialize)]
struct Answer {
    ids: Vec<u32>,
    scores: Steps,
}

fn expected() -> Expected {
    serde_json::from_slice(&fs::read(fixture("expected/prms.json")).unwrap()).unwrap()
}

/// A folder with a copy of each fixture, and `groups.jsonl`: the cases as rows for `progrs score`, whose
/// steps are cut at `@`.
fn project() -> Sandbox {
    let sandbox = Sandbox::new();
    for name in PRMS {
        for file in fs::read_dir(fixture(name)).unwrap().map(Result::unwrap) {
            sandbox.write(&format!("{name}/{}", file.file_name().display()), fs::read(file.path()).unwrap());
        }
    }
    edit_json(
        &sandbox,
        "prms/qwen-quantiles/adapter_config.json",
        json!({"base_model_name_or_path": "prms/qwen"}),
    );
    let row = |(problem, steps): &(String, Vec<String>)| {
        format!("{}\n", json!({"problem": problem, "answer": "5", "completions": [steps.join("@")]}))
    };
    sandbox.write("groups.jsonl", expected().cases.iter().map(row).collect::<String>());
    sandbox
}

fn edit_json(sandbox: &Sandbox, name: &str, changes: Value) {
    let mut value: Value = serde_json::from_slice(&fs::read(sandbox.path().join(name)).unwrap()).unwrap();
    value.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    sandbox.write(name, value.to_string());
}

/// `progrs score` on the project's groups. `scorer` has the lines of `[reward.scorer]`.
fn score_command(sandbox: &Sandbox, scorer: &str) -> std::process::Command {
    sandbox.write("score.toml", format!("[reward]\nstep_separator = '@'\n[reward.scorer]\n{scorer}"));
    let mut command = sandbox.command(&["score", "groups.jsonl", "--config", "score.toml"]);
    command.env("HF_HUB_OFFLINE", "1");
    command
}

/// The step scores of each row's first rollout.
fn step_scores(rows: &[Value]) -> Vec<Vec<f64>> {
    rows.iter().map(|row| serde_json::from_value(row["scores"][0].clone()).unwrap()).collect()
}

/// The largest difference between two tables of the same shape.
#[track_caller]
fn distance(ours: &[Vec<f64>], theirs: &[Vec<f64>]) -> f64 {
    let shape = |table: &[Vec<f64>]| table.iter().map(Vec::len).collect::<Vec<_>>();
    assert_eq!(shape(ours), shape(theirs));
    ours.concat().iter().zip(theirs.concat()).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max)
}
