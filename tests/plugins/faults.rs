//! Libraries that misbehave on one rollout.

use super::*;

const EXCLUDE: &str = "reward.on_error=exclude";
const SHORT_DEADLINE: &str = "plugin_deadline_seconds=1";

/// Scores a group whose second completion is `order`, with the component `name` as its `kind`.
fn obey(sandbox: &Sandbox, kind: &str, name: &str, order: &str, more: &[&str]) -> Output {
    let plugins = format!("plugins={}", json!(["libfaulty.so", rust_plugin("testbed")]));
    let component = format!("reward.{kind}.type={name}");
    sandbox.score_completions(&["8", order, "9"], &[&[&*plugins, &component], more].concat())
}

#[test]
fn a_panic_or_bad_output_names_the_plugin_and_the_rollout() {
    let sandbox = Sandbox::with_faulty(&[]);
    let cases = [
        ("verifier", "rust-faulty", "panic", "libtestbed", "it panicked: told to"),
        ("scorer", "rust-faulty", "panic", "libtestbed", "it panicked: told to"),
        ("verifier", "rust-faulty", "refuse", "libtestbed", "told to refuse"),
        ("verifier", "faulty", "unwritten", "libfaulty.so", "left the verdict unwritten"),
        ("verifier", "faulty", "nan", "libfaulty.so", "77 is not a verdict"),
        ("scorer", "faulty", "unwritten", "libfaulty.so", "left step scores unwritten"),
        ("scorer", "faulty", "nan", "libfaulty.so", "NaN"),
    ];
    for (kind, name, order, library, cause) in cases {
        for isolation in BOTH {
            let output = obey(&sandbox, kind, name, order, &[isolation]).fails_with(&[]);
            assert_says(output.stderr.lines().last().unwrap(), &[library, "line 2", "rollout 2", cause]);
            assert_eq!(output.rows().len(), 1);
        }
    }
}

const CRASHES: [(&str, &str, &str); 5] = [
    ("faulty", "abort", "SIGABRT"),
    ("faulty", "segfault", "SIGSEGV"),
    ("faulty", "exit", "exit"),
    ("faulty", "hang", "did not answer within 1s"),
    ("rust-faulty", "overflow", "SIGSEGV"),
];

#[test]
fn isolated_a_crash_or_hang_is_an_error_that_names_the_rollout() {
    let sandbox = Sandbox::with_faulty(&[]);
    for (name, order, cause) in CRASHES {
        // The child's own handler turns a stack overflow into an abort.
        let cause = if order == "overflow" { "it crashed" } else { cause };
        let deadline = if order == "hang" { SHORT_DEADLINE } else { "seed=0" };
        let output = obey(&sandbox, "verifier", name, order, &[ISOLATED, deadline]).fails_with(&[]);
        assert_says(
            output.stderr.lines().last().unwrap(),
            &[&format!("`{name}` from /"), "line 2", "rollout 2", cause],
        );
    }
}

#[test]
fn in_process_a_crash_or_hang_names_the_plugin() {
    let sandbox = Sandbox::with_faulty(&[]);
    for (name, order, cause) in CRASHES {
        let deadline = if order == "hang" { SHORT_DEADLINE } else { "seed=0" };
        let output = obey(&sandbox, "verifier", name, order, &[deadline]);
        assert_ne!(output.code, Some(0));
        assert_says(
            &output.stderr,
            &[&format!("the verifier `{name}` from /"), cause, "isolation = \"process\""],
        );
    }
}

#[test]
fn isolated_only_the_rollout_at_fault_is_excluded() {
    let sandbox = Sandbox::with_faulty(&[]);
    for (name, order) in [("faulty", "segfault"), ("rust-faulty", "panic")] {
        let rows = obey(&sandbox, "scorer", name, order, &[ISOLATED, EXCLUDE]).succeeds().rows();
        assert_eq!(
            [&rows[0]["process"], &rows[1]["process"]],
            [&json!([0.5, 0.5]), &json!([0.5, null, 0.5])]
        );
    }
}

#[test]
fn a_crash_that_does_not_recur_costs_only_a_warning() {
    let output = obey(&Sandbox::with_faulty(&[]), "verifier", "faulty", "once", &[ISOLATED]).succeeds();
    assert_eq!(output.rows()[1]["correct"], json!([true, true, true]));
    assert_says(&output.stderr, &["libfaulty.so", "SIGSEGV", "tried again"]);
}

#[test]
fn restarts_are_bounded() {
    let sets = ["plugins=libfaulty.so", "reward.verifier.type=faulty", ISOLATED, EXCLUDE];
    let sandbox = Sandbox::with_faulty(&[]);
    let run = |limit| sandbox.score_completions(&["abort", "abort", "8"], &[&sets[..], &[limit]].concat());
    run("plugin_restarts=3").succeeds();
    run("plugin_restarts=2").fails_with(&[
        "libfaulty.so",
        "used up its 2 restarts",
        "the completion \"abort\"",
    ]);
    run("plugin_restarts=0").fails_with(&["SIGABRT", "used up its 0 restarts"]);
}

#[test]
fn a_poisoned_lock_does_not_shift_the_blame() {
    let plugins = format!("plugins={}", rust_plugin("testbed"));
    let output = Sandbox::new()
        .score_completions(&["lock", "poison"], &[&plugins, "reward.verifier.type=rust-faulty", EXCLUDE]);
    assert_says(output.fails_with(&[]).stderr.lines().last().unwrap(), &["with a lock held", "PoisonError"]);
}

#[test]
fn a_panic_while_building_names_the_plugin() {
    let sandbox = Sandbox::with_faulty(&[]);
    for isolation in BOTH {
        obey(&sandbox, "verifier", "rust-faulty", "8", &[isolation, "seed=13"])
            .fails_with(&["libtestbed", "could not be built: it panicked: unlucky seed"]);
    }
}

#[test]
fn faults_of_a_coherence_policy_or_centering_name_the_input() {
    let sandbox = Sandbox::with_faulty(&[]);
    let plugins = format!("plugins={}", json!(["libfaulty.so", rust_plugin("testbed")]));
    let cases: [(&str, f64, &[&str], &[&str]); 4] = [
        ("rust-faulty", 0.13, &BOTH, &["libtestbed", "0.13]", "it panicked: unlucky"]),
        ("faulty", 0.11, &[ISOLATED], &["libfaulty.so", "0.11]", "SIGSEGV"]),
        ("faulty", 0.22, &BOTH, &["libfaulty.so", "rollout 2", "NaN"]),
        ("faulty", 0.33, &BOTH, &["libfaulty.so", "rollout 2", "NaN"]),
    ];
    for (name, score, isolations, phrases) in cases {
        let row =
            json!({ "problem": "p", "answer": "8", "completions": ["8", "9"], "scores": [[0.5], [score]] });
        sandbox.write("groups.jsonl", lines([row]));
        for (kind, isolation) in
            ["coherence", "centering"].iter().flat_map(|k| isolations.iter().map(move |i| (k, i)))
        {
            let sets =
                [&plugins, *isolation, "reward.coherence.type=last", &format!("reward.{kind}.type={name}")];
            let output =
                Output::from(sandbox.configured(&["score", "groups.jsonl"], &sets).output().unwrap());
            assert_says(output.fails_with(&[kind]).stderr.lines().last().unwrap(), phrases);
        }
    }
}

#[test]
fn what_a_plugin_prints_or_logs_goes_to_standard_error() {
    let sandbox = Sandbox::with_faulty(&[]);
    let cases = [
        ("faulty", "print", "printed by C"),
        ("rust-faulty", "print", "printed by Rust"),
        ("faulty", "log", "libfaulty.so: logged by C"),
        ("rust-faulty", "log", ": logged by Rust count=3"),
    ];
    for (name, order, text) in cases {
        for isolation in BOTH {
            let output = obey(&sandbox, "verifier", name, order, &[isolation]).succeeds();
            assert_eq!(output.rows().len(), 2);
            assert_says(&output.stderr, &[text]);
        }
    }
}

#[test]
fn calls_from_several_threads_take_turns_unless_the_plugin_is_thread_safe() {
    let sandbox = Sandbox::with_faulty(&[]);
    sandbox.write("rows.jsonl", lines(vec![json!({ "gold": "8", "response": "alone" }); 600]));
    for isolation in BOTH {
        let sets = ["plugins=libfaulty.so", "reward.verifier.type=faulty", isolation];
        let output =
            succeed(sandbox.configured(&["verify", "rows.jsonl"], &sets).env("RAYON_NUM_THREADS", "4"));
        assert_eq!(output.rows().len(), 600);
    }
}
