//! Stopping, killing and resuming a run, and when resuming is refused.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Stdio};
use std::time::Duration;
use std::{fs, thread};

use super::{Project, files_in, number};

/// Five problems at two a step end an epoch within step 3, and exactly at the checkpoint of step 5.
const CHECKPOINTED: [&str; 4] = [
    "train.checkpoint_every=5",
    "eval.benchmarks=['problems.jsonl']",
    "eval.every=3",
    "eval.temperature=1.0",
];

/// More steps than a test could wait for.
const ENDLESS: &str = "train.steps=1000000";

/// A run in the background, killed if the test fails.
pub(super) struct Running(Child);

impl Running {
    /// Returns once the run has logged `phrase`, or has ended.
    pub fn until(project: &Project, sets: &[&str], phrase: &str) -> Self {
        let mut child = project.command("run", sets).stderr(Stdio::piped()).spawn().unwrap();
        let log = BufReader::new(child.stderr.as_mut().unwrap());
        log.lines().find(|line| line.as_ref().unwrap().contains(phrase));
        Self(child)
    }

    /// The exit code, or `None` if the signal ended it.
    pub fn signal(mut self, signal: i32) -> Option<i32> {
        // SAFETY: `kill` takes no pointers, and the id is our child's until we wait for it.
        assert_eq!(unsafe { libc::kill(self.0.id() as i32, signal) }, 0);
        self.0.stderr.take().unwrap().read_to_end(&mut Vec::new()).unwrap();
        self.0.wait().unwrap().code()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// Kills a run in its first evaluation, within steps, around checkpoints and while it saves the model.
fn assert_survives_sigkill(sets: &[&str]) {
    let (project, sets) = (Project::new(), [&CHECKPOINTED[..], &["train.steps=12"], sets].concat());
    project.train("straight", &sets);
    let moments = [
        ("threads", 0),
        ("step 2/", 3000),
        ("step 5/", 0),
        ("step 5/", 2000),
        ("step 7/", 5000),
        ("step 10/", 700),
        ("step 11/", 0),
        ("step 12/", 1000),
        ("step 12:", 500),
        ("step 12:", 4000),
    ];
    let kill = |&(phrase, microseconds): &(&str, u64)| {
        let running = Running::until(&project, &sets, phrase);
        thread::sleep(Duration::from_micros(microseconds));
        let code = running.signal(libc::SIGKILL);
        assert!(matches!(code, None | Some(0)), "the run failed before {phrase:?}");
        code.is_none()
    };
    assert!(moments.iter().map(kill).filter(|killed| *killed).count() > 1, "the runs ended too soon");
    project.train("run", &sets);
    project.assert_same_runs("run", "straight");
    let steps =
        |name| project.log("run", name).iter().map(|line| number(&line["step"]) as u8).collect::<Vec<_>>();
    assert_eq!(steps("metrics"), Vec::from_iter(1..=12));
    assert_eq!(steps("rollouts"), Vec::from_iter((1..=12).flat_map(|step| [step; 2])));
    assert_eq!(steps("eval"), [0, 3, 6, 9, 12]);
}

#[test]
fn a_killed_run_ends_as_one_left_alone() {
    assert_survives_sigkill(&["train.schedule=cosine", "train.warmup_steps=2", "train.weight_decay=0.1"]);
}

#[test]
fn a_killed_lora_run_with_kl_and_several_updates_ends_as_one_left_alone() {
    assert_survives_sigkill(&[
        "model.id=qwen2",
        "lora.rank=3",
        "loss.kl_weight=0.1",
        "train.updates_per_batch=2",
    ]);
}

#[test]
fn a_killed_bf16_run_ends_as_one_left_alone() {
    assert_survives_sigkill(&["model.id=qwen3", "model.precision=bf16", "loss.kl_weight=0.1"]);
}

#[test]
fn sigint_and_sigterm_save_and_stop() {
    for signal in [libc::SIGINT, libc::SIGTERM] {
        let (project, never) = (Project::new(), "train.checkpoint_every=1000000");
        assert_eq!(Running::until(&project, &[ENDLESS, never], "step 2/").signal(signal), Some(128 + signal));
        let done = project.log("run", "metrics").len();
        assert!(done >= 2 && !project.path("run/model").exists());

        let steps = format!("train.steps={}", done + 2);
        let resumed = project.attempt("run", &[&steps, never]).succeeds();
        assert!(resumed.stderr.contains(&format!("resuming after step {done}:")), "{}", resumed.stderr);
        project.train("straight", &[&steps]);
        project.assert_same_runs("run", "straight");
    }
}

#[test]
fn a_second_process_cannot_write_the_same_folder() {
    let project = Project::new();
    let first = Running::until(&project, &[ENDLESS], "step 1/");
    project.attempt("run", &[ENDLESS]).fails_with(&["another process"]);
    assert_eq!(first.signal(libc::SIGTERM), Some(128 + libc::SIGTERM));
}

#[test]
fn steps_can_be_added_even_to_a_run_that_resamples_and_skips_problems() {
    let project = Project::new();
    let sets =
        |steps| [steps, "rollout.resample_rounds=3", "rollout.group_size=2", "rollout.max_prompt_tokens=25"];
    project.train("run", &sets("train.steps=3"));
    let total = |key| project.log("run", "metrics").iter().map(|line| number(&line[key])).sum::<f64>();
    assert!(total("dropped_groups") > 0.0 && total("skipped_prompts") > 0.0);
    project.train("run", &sets("train.steps=6"));
    project.train("straight", &sets("train.steps=6"));
    project.assert_same_runs("run", "straight");
    assert_eq!(fs::read_dir(project.path("run/checkpoints")).unwrap().count(), 1);
}

#[test]
fn a_finished_run_is_left_alone() {
    let project = Project::new();
    project.train("run", &[]);
    let written = || fs::metadata(project.path("run/model/model.safetensors")).unwrap().modified().unwrap();
    let before = (files_in(&project.path("run")), written());
    assert!(project.attempt("run", &[]).succeeds().stderr.contains("already finished"));
    project.attempt("run", &["train.steps=2"]).fails_with(&["already done 3 steps"]);
    assert!((files_in(&project.path("run")), written()) == before);
}

#[test]
fn a_changed_config_data_set_or_model_is_refused_with_the_difference() {
    let (project, more) = (Project::new(), "train.steps=5");
    project.train("run", &[]);
    let before = files_in(&project.path("run"));
    project.attempt("run", &[more, "train.learning_rate=0.5"]).fails_with(&[
        "train.learning_rate",
        "0.001",
        "0.5",
    ]);
    project.attempt("run", &[more, "model.id=qwen2"]).fails_with(&["model.id", "qwen2"]);
    let edits = [
        ("problems.jsonl", 13, "data has changed"),
        ("llama/model-00001-of-00002.safetensors", 50_000, "model has changed"),
    ];
    for (name, at, difference) in edits {
        let original = fs::read(project.path(name)).unwrap();
        let mut edited = original.clone();
        edited[at] ^= 2;
        project.0.write(name, edited);
        project.attempt("run", &[more]).fails_with(&[difference]);
        project.0.write(name, original);
    }
    assert!(files_in(&project.path("run")) == before);
}

#[test]
fn inputs_may_move_and_batch_sizes_change_between_starts() {
    let project = Project::new();
    project.train("straight", &["eval.benchmarks=['problems.jsonl']", "eval.every=3", "train.steps=5"]);
    project.train("run", &["eval.benchmarks=['problems.jsonl']", "eval.every=3"]);
    fs::create_dir(project.path("moved")).unwrap();
    for name in ["llama", "problems.jsonl"] {
        fs::rename(project.path(name), project.path("moved").join(name)).unwrap();
    }
    let moved = [
        "model.id=moved/llama",
        "data.train=moved/problems.jsonl",
        "eval.benchmarks=['moved/problems.jsonl']",
    ];
    let others = ["eval.every=3", "train.steps=5", "rollout.batch_size=5", "train.activation_gib=0.0"];
    project.train("run", &[&moved[..], &others].concat());
    project.assert_same_runs("run", "straight");
}
