//! `progrs eval` and `progrs check`, on the tiny models.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Output, Sandbox, json_lines};

fn model(family: &str) -> String {
    format!("{}/tests/fixtures/models/{family}", env!("CARGO_MANIFEST_DIR"))
}

/// A config with nothing but `[model]` and `[eval]`, in a folder of its own beside its benchmark.
fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("in/sums.csv", "problem,answer\n1 + 1,2\n2 + 2,4\n3 + 3,6\n");
    let eval = "benchmarks = ['sums.csv']\nsamples = 4\ntemperature = 1.0\nmax_new_tokens = 6";
    sandbox.write("in/e.toml", format!("[model]\nid = {:?}\n[eval]\n{eval}", model("qwen2")));
    sandbox
}

fn run(sandbox: &Sandbox, args: &[&str], sets: &[&str]) -> Output {
    let sets = sets.iter().flat_map(|set| ["--set", set]);
    sandbox.run(
        &[args[0], "in/e.toml"].into_iter().chain(args[1..].iter().copied()).chain(sets).collect::<Vec<_>>(),
    )
}

fn scores(sandbox: &Sandbox, out: &str, sets: &[&str]) -> Value {
    run(sandbox, &["eval", "--json", "--out", out], sets).succeeds().rows()[0]["benchmarks"][0].take()
}

fn generations(sandbox: &Sandbox, out: &str) -> Vec<Value> {
    let mut lines =
        json_lines(&fs::read_to_string(sandbox.path().join(out).join("generations.jsonl")).unwrap());
    lines.sort_by_key(Value::to_string);
    lines
}

#[test]
fn a_run_that_resumes_and_grows_equals_one_left_alone() {
    let sandbox = sandbox();
    let whole = scores(&sandbox, "whole", &[]);
    assert_eq!((&whole["problems"], &whole["samples"]), (&json!(3), &json!(4)));
    let all = generations(&sandbox, "whole");
    assert!(all.len() == 12 && all[0]["response"] != all[1]["response"]);

    scores(&sandbox, "parts", &["eval.limit=2", "eval.samples=2", "rollout.batch_size=1"]);
    let log = fs::read(sandbox.path().join("parts/generations.jsonl")).unwrap();
    sandbox.write("parts/generations.jsonl", &log[..log.len() - 9]);
    assert_eq!(scores(&sandbox, "parts", &[]), whole);
    assert_eq!(generations(&sandbox, "parts"), all);
}

#[test]
fn another_verifier_and_new_golds_grade_again_without_sampling() {
    let sandbox = sandbox();
    assert_eq!(scores(&sandbox, "out", &[])["pass_at_1"], 0.0);
    let mut lines = generations(&sandbox, "out");
    for (line, answer) in lines.iter_mut().zip(["2", "2.0", "2.0", "5"].into_iter().cycle()) {
        line["response"] = json!(format!("\\boxed{{{answer}}}"));
    }
    sandbox.write("out/generations.jsonl", lines.iter().map(|line| format!("{line}\n")).collect::<String>());
    sandbox.write("in/sums.csv", "problem,answer\n1 + 1,2\n2 + 2,2\n");
    let figures = |scores: Value| {
        json!([scores["pass_at_1"], scores["pass_at_k"]["4"]["value"], scores["majority"]["value"]])
    };
    assert_eq!(figures(scores(&sandbox, "out", &[])), json!([0.75, 1.0, 1.0]));
    assert_eq!(figures(scores(&sandbox, "out", &["reward.verifier.type=exact"])), json!([0.25, 1.0, 0.0]));
    let table = run(&sandbox, &["eval", "--out", "out"], &[]).succeeds();
    assert!(table.stderr.contains("none is sampled") && table.stdout.contains("75.0 ["), "{table:?}");
    assert_eq!(generations(&sandbox, "out"), lines);
}

#[test]
fn generations_of_another_model_or_setting_are_never_mixed_in() {
    let (sandbox, other) = (sandbox(), model("llama"));
    scores(&sandbox, "out", &[]);
    for set in
        ["seed=1", "eval.temperature=0.5", "eval.top_p=0.5", "eval.max_new_tokens=7", "prompt.chat=false"]
    {
        let key = set.split('=').next().unwrap();
        run(&sandbox, &["eval", "--out", "out"], &[set]).fails_with(&[&format!("{key} was")]);
    }
    run(&sandbox, &["eval", "--out", "out", "--model", &other], &[]).fails_with(&["model was"]);
    run(&sandbox, &["eval"], &[]).succeeds();
    run(&sandbox, &["eval", "--model", &other], &[]).succeeds();
    assert_eq!(fs::read_dir(sandbox.path().join("runs")).unwrap().count(), 2);
}

#[test]
fn training_evaluates_as_eval_does() {
    let sandbox = sandbox();
    let training = [
        "data.train=arithmetic",
        "data.train.count=9",
        "reward.lambda_prm=0",
        "train.steps=1",
        "rollout.max_new_tokens=2",
    ];
    let sets = [&training[..], &["eval.max_new_tokens=60"]].concat();
    run(&sandbox, &["train", "--out", "run"], &sets).fails_with(&["nothing was trained"]);
    let mut logged = json_lines(&fs::read_to_string(sandbox.path().join("run/eval.jsonl")).unwrap());
    assert_eq!(logged[1].as_object_mut().unwrap().remove("step"), Some(json!(1)));
    let alone = run(&sandbox, &["eval", "--json", "--model", "run"], &sets).succeeds().rows();
    assert_eq!(alone[0]["benchmarks"][0], logged[1]);
}

#[test]
fn a_prompt_that_does_not_fit_counts_as_wrong() {
    let sandbox = sandbox();
    sandbox.write("in/sums.csv", format!("problem,answer\n{},1", "1 + ".repeat(3000)));
    let scores = scores(&sandbox, "out", &[]);
    assert_eq!(json!([scores["problems"], scores["pass_at_1"], scores["cut_off"]]), json!([1, 0.0, 1.0]));
    assert!(
        run(&sandbox, &["check"], &[])
            .succeeds()
            .stdout
            .contains("over 2047 tokens: counted as wrong (1 of 1")
    );
}

#[test]
fn settings_that_cannot_be_evaluated_are_refused() {
    let cases = [
        ("eval.benchmarks=[]", "nothing to evaluate on"),
        ("eval.temperature=0", "e.toml:5: eval.samples: greedy"),
        ("eval.k=[5]", "eval.k: each must be from 1 to"),
        ("eval.benchmarks=['a/x.csv', 'b/x.csv']", "two are named `x`"),
        ("eval.benchmarks=[{ paht = 'x.csv' }]", "did you mean `path`?"),
        ("eval.benchmarks=math50", "eval.benchmarks[0]: unknown preset `math50`"),
    ];
    let sandbox = sandbox();
    for (set, phrase) in cases {
        run(&sandbox, &["eval"], &[set]).fails_with(&[phrase]);
    }
}

#[test]
fn check_shows_a_prompt_and_memory_for_evaluation_alone() {
    let report = run(&sandbox(), &["check"], &["prompt.template=Work out {problem}."]).succeeds().stdout;
    for phrase in ["sums: 3 problems", "GiB to evaluate", "Work out 1 + 1."] {
        assert!(report.contains(phrase), "{report}");
    }
    assert!(!report.contains("warning") && !report.contains("to train"), "{report}");
}

#[test]
fn check_reports_golds_long_prompts_and_overlap() {
    let sandbox = sandbox();
    let long = "9 + ".repeat(200);
    sandbox.write("train.tsv", format!("problem\tanswer\n2+2\t4\nq\t\\frac{{1}}{{\n{long}\t1\nr\t\n"));
    let sets = ["data.train=train.tsv", "rollout.max_prompt_tokens=200", "reward.lambda_prm=0"];
    let report = run(&sandbox, &["check"], &sets).succeeds().stdout;
    let phrases = [
        "empty gold: skipped (1 ",
        "(1 of 3 problems)\n    problem 2: q",
        "over 200 tokens: left out of training (1 of 3 problems)\n    problem 3: 9 + 9",
        "not held out (1 of 3 problems)\n    problem 2: 2 + 2",
        "GiB to train",
    ];
    for phrase in phrases {
        assert!(report.contains(phrase), "{phrase:?} is not in {report}");
    }
    run(&sandbox, &["check"], &sets[..2]).fails_with(&["reward.scorer.type"]);
}

#[test]
fn check_misses_the_weights_of_a_folder() {
    let sandbox = sandbox();
    for name in ["config.json", "tokenizer.json", "tokenizer_config.json"] {
        sandbox.write(&format!("bare/{name}"), fs::read(format!("{}/{name}", model("qwen2"))).unwrap());
    }
    run(&sandbox, &["check"], &["model.id=./bare"]).fails_with(&["safetensors"]);
}
