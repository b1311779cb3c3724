//! What a run says of itself: its warnings, its summary, and `progrs show`.

use std::fs;

use super::{Project, number};

const NO_SIGNAL: [&str; 2] = ["reward.lambda_prm=0", "reward.verifier.pattern=never"];

#[test]
fn a_run_without_signal_says_why_early_fails_and_is_reported_so() {
    let project = Project::new();
    let sets = [&NO_SIGNAL[..], &["train.steps=6"]].concat();
    let log = project.attempt("run", &sets).fails_with(&[
        "of the last 24 rollouts were cut off",
        "rollout.max_new_tokens from 20",
        "One of them: \"",
        "step 3: no gradient has flowed",
        "nothing was trained",
    ]);
    assert!(
        log.stderr.matches("were cut off").count() == 1 && !log.stderr.contains("finished"),
        "{}",
        log.stderr
    );
    assert!(project.log("run", "metrics").iter().all(|line| line["no_answer"] == 1.0));
    project.attempt("run", &sets).fails_with(&["nothing was trained"]);
    project
        .0
        .run(&["report", "run"])
        .succeeds()
        .prints(&["Warning: step 2: ", "Warning: step 3: no gradient"]);
}

#[test]
fn rollouts_that_end_without_an_answer_and_ones_that_are_all_right_have_other_advice() {
    let project = Project::new();
    let ending = ["rollout.stop=['\u{fffd}']", "reward.verifier.pattern=never", "rollout.group_size=8"];
    project.attempt("unanswered", &ending).logs(&["step 1:", "ended with no answer", "prompt.examples"]);
    project
        .attempt("wrong", &["reward.verifier.pattern=never"])
        .succeeds()
        .logs(&["only process scores have given"]);
    let verifier = r#"reward.verifier={type="command", command=["python3", "yes.py"]}"#;
    project.0.write("yes.py", verifier_script("True"));
    project
        .attempt("right", &[verifier, "reward.lambda_prm=0"])
        .fails_with(&["every rollout was right", "harder"]);
}

/// A `command` verifier whose result for the rollout `r` is `expression`.
pub(super) fn verifier_script(expression: &str) -> String {
    format!(
        "import json, os, sys\nfor line in sys.stdin:\n  call = json.loads(line)\n  \
         results = [{expression} for r in call['rollouts']]\n  \
         os.write(3, (json.dumps({{'id': call['id'], 'results': results}}) + '\\n').encode())\n"
    )
}

#[test]
fn a_study_keeps_an_arm_that_learnt_nothing_and_says_so() {
    let project = Project::study("");
    project
        .attempt("study", &NO_SIGNAL[1..])
        .succeeds()
        .prints(&["Warning in 2 runs of plain: step 3: no gradient"]);
}

#[test]
fn a_group_of_one_is_refused_only_where_it_can_give_no_gradient() {
    let project = Project::new();
    for more in ["reward.lambda_prm=0", "reward.centering.type=per-outcome", "rollout.resample_rounds=2"] {
        project.attempt("run", &["rollout.group_size=1", more]).fails_with(&["rollout.group_size is 1"]);
        project.check(&["rollout.group_size=1", more]).fails_with(&["rollout.group_size is 1"]);
    }
    assert!(!project.path("run").exists());
    project.train("run", &["rollout.group_size=1", "reward.centering.type=none"]);
}

#[test]
fn train_and_its_report_give_the_warnings_of_check() {
    let project = Project::new();
    let sets = [
        "eval.benchmarks=problems.jsonl",
        "prompt.template={problem} {hnit}",
        "reward.advantage=centered",
        "reward.lambda_prm=1.2",
    ];
    let warnings =
        ["overlap with the training problems", "has `{hnit}`", "lambda_prm above 1, a wrong rollout"];
    project.check(&sets).succeeds().prints(&warnings).prints(&["disk       up to"]);
    project.attempt("run", &sets).succeeds().logs(&warnings);
    project.0.run(&["report", "run"]).succeeds().prints(&warnings);
    assert!(fs::read_to_string(project.path("run/report.html")).unwrap().contains(warnings[0]));
    assert!(!project.check(&sets[3..]).stdout.contains("outrank"));
}

#[test]
fn check_finds_a_missing_script_and_faults_of_the_prm_table() {
    let project = Project::new();
    let command = |words: &str| format!(r#"reward.verifier={{type="command", command=[{words}]}}"#);
    project.check(&[&command(r#""python3", "-u", "gone.py""#)]).fails_with(&["no script `gone.py`"]);
    project.check(&[&command(r#""python3", "-m", "a.module""#)]).succeeds();
    project.check(&["prm.train_file=gone.jsonl"]).fails_with(&["gone.jsonl"]);
    project.check(&["prm.model=./gone"]).fails_with(&["gone"]);
    project.check(&["prm.from_policy=true"]).fails_with(&["needs a warmed-up policy"]);
    project.check(&["prm.samples=2", "reward.scorer.type=recorded"]).succeeds();
}

#[test]
fn a_run_ends_with_a_summary() {
    let project = Project::new();
    let output =
        project.attempt("a run", &["eval.benchmarks=problems.jsonl", "eval.temperature=1.0"]).succeeds();
    let [before, after] = [0, 1].map(|at| 100.0 * number(&project.log("a run", "eval")[at]["pass_at_1"]));
    let accuracy = format!("accuracy  {before:.1}% → {after:.1}% on problems");
    output.logs(&["step 1/3: accuracy", " left\n", &accuracy, "time  ", "disk  ", "progrs show 'a run'"]);
}

#[test]
fn show_prints_and_filters_what_the_run_stored() {
    let project = Project::new();
    project.train("run", &[]);
    let show = |more: &[&str]| project.0.run(&[&["show", "run"], more].concat()).succeeds();
    let latest = show(&["--json"]).rows();
    let stored = project.log("run", "rollouts").pop().unwrap();
    assert!(latest.len() == 12 && latest.iter().all(|rollout| rollout["step"] == 3));
    for (shown, field) in [
        ("advantage", "advantages"),
        ("scores", "scores"),
        ("extracted", "extracted"),
        ("cut_off", "cut_off"),
    ] {
        assert_eq!(latest[11][shown], stored[field][5], "{shown}");
    }
    let right = show(&["--json", "--verdict", "Correct", "--problem", "SAY"]).rows();
    let all_right: f64 =
        project.log("run", "metrics").iter().map(|line| 12.0 * number(&line["accuracy"])).sum();
    assert!(
        right.len() == all_right.round() as usize && right.iter().all(|rollout| rollout["extracted"] == "e")
    );

    let text =
        show(&["--verdict", "correct", "--limit", "2"]).prints(&["gold: e", "correct, A +", "answer `e`"]);
    assert!(!text.logs(&["those are 2 of"]).stdout.contains(|c: char| c.is_control() && !"\n\t".contains(c)));
    show(&["--step", "9"]).logs(&["the latest step is 3"]);
    project.0.run(&["show", "llama"]).fails_with(&["llama is no run"]);
}

#[test]
fn a_verifier_that_always_fails_gives_no_score_rather_than_zero() {
    let project = Project::new();
    project.0.write("broken.py", verifier_script("{'error': 'out of \\x1b[31morder'}"));
    let verifier = r#"reward.verifier={type="command", command=["python3", "broken.py"]}"#;
    let sets = [verifier, "reward.on_error=exclude", "eval.benchmarks=problems.jsonl"];
    let trained = project.attempt("run", &sets).fails_with(&["problems has no score", "nothing was trained"]);
    assert!(project.log("run", "eval").is_empty() && !trained.stderr.contains("pass@1"));
    let evaluated = project.0.run(&["eval", "run"]).fails_with(&["problems has no score"]);
    assert_eq!(evaluated.stdout, "");
}

#[test]
fn terminal_escapes_in_names_and_errors_are_not_printed() {
    let project = Project::new();
    project.0.write("odd.csv", "a\x1b[2J,b\u{9b}1m\n1,2\n");
    project.0.write("broken.py", verifier_script("{'error': 'out of \\x1b[31morder\\r'}"));
    let named = r#"eval.benchmarks=[{path="problems.jsonl", name="x\u001b]0;title\u0007"}]"#;
    let outputs = [
        project.check(&["data.train=odd.csv"]).fails_with(&["the columns are"]),
        project.check(&[named]).succeeds().prints(&["title"]),
        project.attempt("named", &[named]).succeeds().logs(&["title"]),
        project
            .attempt("run", &[r#"reward.verifier={type="command", command=["python3", "broken.py"]}"#])
            .fails_with(&["order"]),
    ];
    for output in outputs {
        assert!(!(output.stdout + &output.stderr).contains(['\x1b', '\u{9b}', '\x07', '\r']));
    }
}
