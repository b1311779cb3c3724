//! Plugins in a training run, on a tiny model.

use std::fs;

use super::*;
use crate::support::json_lines;

/// Rewards even lengths, and crashes in the fourth step of a process until the file `mended` exists.
const CRASHING: &str = "-DEACH=verdicts[i] = 1 + rollouts[i]->completion.len % 2; \
                        if (calls == 4 && count > 1 && access(\"mended\", F_OK)) segfault()";

fn project(flag: &str) -> Sandbox {
    let sandbox = Sandbox::with_faulty(&[flag]);
    sandbox.write("sums.csv", "problem,answer\n1 + 1,2\n2 + 2,4\n3 + 3,6\n");
    let config = format!(
        "plugins = ['libfaulty.so']
         model.id = {:?}
         prompt.chat = false
         data.train = 'sums.csv'
         rollout = {{ prompts_per_step = 1, group_size = 4, max_new_tokens = 4 }}
         train = {{ steps = 5, checkpoint_every = 2, learning_rate = 0.01 }}
         reward = {{ lambda_prm = 0, verifier.type = 'faulty' }}",
        source("tests/fixtures/models/llama")
    );
    sandbox.write("c.toml", config);
    sandbox
}

fn train(sandbox: &Sandbox, out: &str, sets: &[&str]) -> Output {
    sandbox.configured(&["train", "c.toml", "--out", out], sets).output().unwrap().into()
}

#[test]
fn a_crash_costs_nothing_isolated_and_no_more_than_a_checkpoint_in_process() {
    let sandbox = project(CRASHING);
    assert_says(&train(&sandbox, "isolated", &[ISOLATED]).succeeds().stderr, &["SIGSEGV"]);
    let crashed = train(&sandbox, "resumed", &[]);
    assert_eq!(crashed.code, None);
    assert_says(&crashed.stderr, &["libfaulty.so crashed"]);

    sandbox.write("mended", "");
    assert_says(&train(&sandbox, "resumed", &[ISOLATED]).succeeds().stderr, &["resuming after step 2"]);
    train(&sandbox, "whole", &[]).succeeds();
    let weights = |run: &str| fs::read(sandbox.path().join(run).join("model/model.safetensors")).unwrap();
    assert!(weights("resumed") == weights("whole") && weights("isolated") == weights("whole"));
}

#[test]
fn a_run_is_not_resumed_with_another_library() {
    let sandbox = project("-DMINOR=0");
    train(&sandbox, "run", &["train.steps=1"]).fails_with(&["nothing was trained"]);
    sandbox.compile(source("tests/fixtures/plugins/faulty.c"), "libfaulty.so", &["-DMINOR=1"]);
    train(&sandbox, "run", &[]).fails_with(&["plugin libfaulty.so has changed"]);
}

#[test]
fn ctrl_c_leaves_a_child_alive_until_the_trainer_has_saved() {
    let sandbox =
        project("-DEACH=if (calls == 3) { note_process(\"waiting\"); while (access(\"go\", F_OK)) {} }");
    let sets = [ISOLATED, "plugin_restarts=0", "train.steps=1000"];
    let trainer = start(sandbox.configured(&["train", "c.toml", "--out", "run"], &sets));
    wait_until("the third step is being graded", || sandbox.path().join("waiting").exists());
    // SAFETY: this signals only the trainer's own group, as its terminal would.
    assert_eq!(unsafe { libc::killpg(trainer.id() as libc::pid_t, libc::SIGINT) }, 0);
    sandbox.write("go", "");
    let output = finish(trainer);
    let steps = json_lines(&fs::read_to_string(sandbox.path().join("run/metrics.jsonl")).unwrap()).len();
    assert_says(&output.stderr, &[&format!("stopped after step {steps}")]);
    assert!(!output.stderr.contains("libfaulty.so"), "{}", output.stderr);
}
