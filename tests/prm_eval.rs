//! `progrs prm eval`, on files. Its tests with a PRM are with those of `progrs prm train`.

use serde_json::{Value, json};

use crate::support::{Sandbox, public_data};

fn report(rows: &[Value], sets: &[&str]) -> Value {
    let sandbox = Sandbox::new();
    sandbox.write("rows.json", json!(rows).to_string());
    let sets = sets.iter().flat_map(|set| ["--set", set]);
    let args: Vec<_> = ["prm", "eval", "rows.json", "--json"].into_iter().chain(sets).collect();
    sandbox.run(&args).succeeds().rows().remove(0)
}

#[track_caller]
fn assert_near(report: &Value, figures: &[(&str, f64)]) {
    for (name, expected) in figures {
        assert!((report[name].as_f64().unwrap() - expected).abs() < 1e-4, "{name} in {report}");
    }
}

/// A group whose gold is 1, from each solution's answer and its one step's score.
fn group(solutions: &[(u32, f64)]) -> Value {
    let (completions, scores): (Vec<_>, Vec<_>) =
        solutions.iter().map(|(answer, score)| (format!("\\boxed{{{answer}}}"), [score])).unzip();
    json!({"problem": "p", "answer": "1", "completions": completions, "scores": scores})
}

#[test]
fn the_figures_of_groups_are_those_worked_out_separately() {
    let groups = [
        group(&[(1, 0.9), (22, 0.9), (22, 0.5), (3, 0.1)]),
        group(&[(1, 0.2), (1, 0.3), (4, 0.1)]),
        group(&[(5, 1.0), (666, 0.8)]),
    ];
    let report = report(&groups, &[]);
    assert_near(
        &report,
        &[
            ("solutions", 9.0),
            ("mixed_problems", 2.0),
            ("auroc", (2.5 / 3.0 + 1.0) / 2.0),
            ("accuracy", (0.25 + 2.0 / 3.0) / 3.0),
            ("best_of_n", 0.5),
            ("majority", 1.0 / 3.0),
            ("any_right", 2.0 / 3.0),
            ("length_correlation", 0.0),
            ("length_correlation_wrong", 0.2 / (8.0 / 3.0 * 0.34f64).sqrt()),
        ],
    );
    assert!(report["first_error"].is_null());
}

#[test]
fn only_the_very_step_counts_as_finding_the_first_error() {
    let row = |steps: &[&str], label: i32| json!({"problem": "p", "steps": steps, "label": label});
    let (right, wrong) = ("1 + 1 = 2\n\n2 + 2 = 4", "1 + 1 = 3");
    let rows = [
        row(&[right, wrong, wrong], 1),
        row(&[right, wrong], 0),
        row(&[wrong, wrong], 1),
        row(&[right], 0),
        row(&[right, right], -1),
        row(&[wrong], -1),
    ];
    let figures = [("found", 0.25), ("cleared", 0.5), ("f1", 1.0 / 3.0)];
    assert_near(&report(&rows, &["reward.scorer.type=arithmetic"])["first_error"], &figures);
    let lenient = report(&rows, &["reward.scorer.type=arithmetic", "prm.error_threshold=0"]);
    assert_near(&lenient["first_error"], &[("found", 0.0), ("cleared", 1.0), ("f1", 0.0)]);
}

#[test]
fn a_scorers_failure_stops_it_or_is_counted() {
    let rows = [
        json!({"problem": "p", "steps": ["a"], "label": 0, "scores": [0.1]}),
        json!({"problem": "unscored", "steps": ["a"], "label": 0}),
        json!({"answer": "1", "completions": ["a", "b"], "scores": [[0.5], null]}),
    ];
    assert_near(&report(&rows, &["reward.on_error=exclude"]), &[("solutions", 2.0), ("excluded", 2.0)]);
    let sandbox = Sandbox::new();
    sandbox.write("rows.json", json!(rows[..2]).to_string());
    sandbox.run(&["prm", "eval", "rows.json"]).fails_with(&["unscored", "reward.scorer.type"]);
    sandbox.run(&["prm", "eval"]).fails_with(&["nothing to score"]);
    sandbox.run(&["prm", "eval", "--set", "eval.benchmarks=arithmetic"]).fails_with(&["no recorded scores"]);
}

#[test]
#[ignore = "needs the public data in PROGRS_DATA"]
fn public_data_reads_the_public_files() {
    let files = ["groups/math500_llama3b_beam3.jsonl", "steps/processbench_gsm8k.json"].map(public_data);
    let [groups, steps] = files;
    let table = Sandbox::new().run(&["prm", "eval", &groups]).succeeds().stdout;
    assert!(table.contains("1500 solutions, 500 problems") && table.contains("AUROC"), "{table}");
    let table =
        Sandbox::new().run(&["prm", "eval", &steps, "--set", "reward.scorer.type=random"]).succeeds().stdout;
    assert!(table.contains("400 solutions") && table.contains("first-error F1"), "{table}");
}
