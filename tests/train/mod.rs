//! `progrs train` and `progrs prm train`, on the tiny models of `tests/fixtures`.

mod ablations;
mod devices;
mod failures;
mod hub;
mod prm;
mod prompts;
mod pytorch;
mod replay;
mod report;
mod resume;
mod slurm;
mod steps;
mod stored;
mod study;
mod watch;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::{Output, Sandbox, json_lines};

/// A random model writes an `e` in about a third of its rollouts, and many bytes that are no character.
const CONFIG: &str = r#"
[model]
id = "llama"
precision = "f32"
[prompt]
system = ""
[data]
train = "problems.jsonl"
[rollout]
prompts_per_step = 2
group_size = 6
max_new_tokens = 20
[train]
steps = 3
learning_rate = 1e-3
[reward]
step_separator = "\uFFFD"
verifier = { type = "regex", pattern = "e" }
scorer = { type = "random" }
"#;

const FAMILIES: [&str; 3] = ["llama", "qwen2", "qwen3"];
const PROBLEMS: usize = 5;

/// Files by their paths within a folder.
type Files = BTreeMap<PathBuf, Vec<u8>>;

fn fixture(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(path)
}

fn files_in(dir: &Path) -> Files {
    let mut files = Files::new();
    for entry in fs::read_dir(dir).unwrap().map(Result::unwrap) {
        let name = PathBuf::from(entry.file_name());
        if entry.path().is_dir() {
            files.extend(files_in(&entry.path()).into_iter().map(|(path, bytes)| (name.join(path), bytes)));
        } else {
            files.insert(name, fs::read(entry.path()).unwrap());
        }
    }
    files
}

#[track_caller]
fn wait_until(what: &str, holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(90), "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

#[track_caller]
fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}

#[track_caller]
fn numbers(array: &Value) -> Vec<f64> {
    array.as_array().unwrap().iter().map(number).collect()
}

/// A folder with `tiny.toml`, its problems and a copy of each tiny model. Runs are named folders in it.
/// The words are the command that trains.
struct Project(Sandbox, &'static [&'static str]);

impl Project {
    fn new() -> Self {
        let sandbox = Sandbox::new();
        sandbox.write("tiny.toml", CONFIG);
        let problem =
            |n| format!("{}\n", json!({"problem": format!("Say {}.", "e".repeat(n)), "answer": "e"}));
        sandbox.write("problems.jsonl", (1..=PROBLEMS).map(problem).collect::<String>());
        for (path, bytes) in files_in(&fixture("models")) {
            sandbox.write(path.to_str().unwrap(), bytes);
        }
        Self(sandbox, &["train"])
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// The command that trains `run`, with `sets` as its `--set` options.
    fn command(&self, run: &str, sets: &[&str]) -> Command {
        let mut command = self.0.command(&[self.1, &["tiny.toml", "--out", run]].concat());
        command.args(sets.iter().flat_map(|set| ["--set", set]));
        command
    }

    fn attempt(&self, run: &str, sets: &[&str]) -> Output {
        self.command(run, sets).output().unwrap().into()
    }

    /// Trains to the end, and returns what is in `model/`.
    #[track_caller]
    fn train(&self, run: &str, sets: &[&str]) -> Files {
        self.attempt(run, sets).succeeds();
        files_in(&self.path(run).join("model"))
    }

    /// The lines of `metrics`, `eval` or `rollouts`.
    fn log(&self, run: &str, name: &str) -> Vec<Value> {
        json_lines(&fs::read_to_string(self.path(run).join(format!("{name}.jsonl"))).unwrap_or_default())
    }

    /// Has the model `family` ask in this chat template.
    fn set_template(&self, family: &str, template: &str) {
        self.0.write(&format!("{family}/chat_template.jinja"), template);
    }

    /// `progrs check tiny.toml` with `sets`.
    fn check(&self, sets: &[&str]) -> Output {
        let sets = sets.iter().flat_map(|set| ["--set", set]);
        self.0.run(&Vec::from_iter(["check", "tiny.toml"].into_iter().chain(sets)))
    }

    fn edit_json(&self, name: &str, edit: impl FnOnce(&mut Value)) {
        let mut value = serde_json::from_slice(&fs::read(self.path(name)).unwrap()).unwrap();
        edit(&mut value);
        self.0.write(name, value.to_string());
    }

    /// Checks that two runs ended with the same bytes in `model/` and, timings aside, the same logs.
    #[track_caller]
    fn assert_same_runs(&self, run: &str, other: &str) {
        for name in ["metrics", "eval", "rollouts"] {
            let untimed = |run| {
                let mut lines = self.log(run, name);
                for line in &mut lines {
                    line.as_object_mut().unwrap().retain(|key, _| !key.contains("second"));
                }
                lines
            };
            assert_eq!(untimed(run), untimed(other), "{name}");
        }
        let [model, other_model] = [run, other].map(|run| files_in(&self.path(run).join("model")));
        assert!(model == other_model, "the models of {run} and {other} differ");
    }
}
