//! `progrs score`.

use serde_json::{Value, json};

use crate::support::{Output, Sandbox, json_lines, public_data};

const EXPECTED: &str = include_str!("../progrs-core/tests/fixtures/expected_advantages.jsonl");

fn score(rows: &[Value], sets: &[&str]) -> Output {
    let sandbox = Sandbox::new();
    sandbox.write("groups.jsonl", rows.iter().map(|row| format!("{row}\n")).collect::<String>());
    let sets = sets.iter().flat_map(|set| ["--set", set]);
    sandbox.run(&["score", "groups.jsonl"].into_iter().chain(sets).collect::<Vec<_>>())
}

/// One right and two wrong rollouts, with `more` fields.
fn group(more: Value) -> Value {
    let mut row =
        json!({"problem": "2 + 2", "answer": 4, "completions": ["Answer: 4", "Answer: 5", "Answer: 6"]});
    row.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    row
}

#[track_caller]
fn assert_close(found: &Value, expected: &Value) {
    let [found, expected] =
        [found, expected].map(|list| serde_json::from_value::<Vec<f64>>(list.clone()).unwrap());
    assert_eq!(found.len(), expected.len());
    assert!(found.iter().zip(&expected).all(|(a, b)| (a - b).abs() <= 1e-9), "{found:?} is not {expected:?}");
}

#[test]
fn matches_an_independent_implementation() {
    let cases = json_lines(EXPECTED);
    assert_eq!(cases.len(), 33);
    for case in cases {
        let write = |right: &Value| if right == true { "\\boxed{1}" } else { "\\boxed{2}" };
        let completions: Vec<&str> = case["correct"].as_array().unwrap().iter().map(write).collect();
        let row =
            json!({"problem": "?", "answer": "1", "completions": completions, "scores": case["scores"]});
        let set = |(name, value): (&String, &Value)| match name.as_str() {
            "lambda_prm" => format!("reward.lambda_prm={value}"),
            "centering" => format!("reward.centering.type={value}"),
            _ => format!("reward.coherence.{name}={value}"),
        };
        let sets: Vec<String> = case["settings"].as_object().unwrap().iter().map(set).collect();
        let line =
            score(&[row], &sets.iter().map(String::as_str).collect::<Vec<_>>()).succeeds().rows().remove(0);
        assert_eq!(line["correct"], case["correct"]);
        assert_close(&line["process"], &case["process"]);
        assert_close(&line["advantages"], &case["advantages"]);
    }
}

#[test]
fn scores_are_needed_only_when_they_have_weight() {
    let rows = [group(json!({"scores": [[1.0], [0.5], [0.25]]})), group(json!({}))];
    let lines = score(&rows, &["reward.lambda_prm=0"]).succeeds().rows();
    assert_close(&lines[0]["process"], &json!([1.0, 0.5, 0.25]));
    assert_close(&lines[1]["process"], &json!([0, 0, 0]));
    assert_eq!(lines[0]["advantages"], lines[1]["advantages"]);
    assert_eq!(score(&rows, &[]).fails_with(&["groups.jsonl, line 2", "no `scores`"]).rows().len(), 1);
}

#[test]
fn penalties_are_added_to_the_outcome() {
    let rows = [group(json!({"penalties": [-0.5, 0, -0.25]}))];
    let lines = score(&rows, &["reward.lambda_prm=0", "reward.advantage=centered"]).succeeds().rows();
    assert_close(&lines[0]["advantages"], &json!([5.0 / 12.0, -1.0 / 12.0, -4.0 / 12.0]));
}

#[test]
fn another_scorer_reads_the_steps() {
    let row = group(json!({"completions": ["2 + 2 = 4\nAnswer: 4", "2 + 2 = 5\nAnswer: 5"]}));
    let lines =
        score(&[row], &["reward.scorer.type=arithmetic", r#"reward.step_separator="\n""#]).succeeds().rows();
    assert_eq!(lines[0]["scores"], json!([[1.0], [0.0]]));
}

#[test]
fn a_bad_row_is_named_and_the_rows_before_it_are_printed() {
    let good = group(json!({"scores": [[1], [1], [1]]}));
    let faults = [
        (json!({"scores": [[1], [1]]}), "`scores` has 2 items, but `completions` has 3"),
        (json!({"scores": [[1], [1, "high"], [1]]}), "`scores[1][1]`: invalid type: string"),
        (
            json!({"scores": [[1], [1.5], [1]]}),
            "the scorer `recorded` failed on rollout 2: the score 1.5 is not in [0, 1]",
        ),
        (json!({"completions": "Answer: 4"}), "`completions` must be a list"),
        (json!({"completions": ["Answer: 4", null]}), "`completions[1]`: invalid type: null"),
        (json!({"penalties": [0]}), "`penalties` has 1 items"),
        (json!({"penalties": [0, 1e308, 0]}), "`penalties[1]` must be from"),
    ];
    for (fault, phrase) in faults {
        let rows = [good.clone(), good.clone(), group(fault), json!({}), good.clone()];
        assert_eq!(score(&rows, &[]).fails_with(&["groups.jsonl, line 3", phrase]).rows().len(), 2);
    }
}

#[test]
fn an_excluded_rollout_is_null_and_counted_and_stays_so_when_scored_again() {
    let exclude = ["reward.on_error=exclude"];
    let output = score(&[group(json!({"scores": [[1], [7], [0.5]]}))], &exclude).succeeds();
    let line = output.rows().remove(0);
    assert_eq!(line["correct"], json!([true, null, false]));
    assert!(output.stderr.contains("1 excluded"), "{}", output.stderr);
    let again = score(&[group(json!({"scores": line["scores"]}))], &exclude).succeeds().rows();
    assert_eq!(again[0]["advantages"], line["advantages"]);
}

#[test]
fn reads_lists_as_a_data_frame_saves_them_in_csv() {
    let sandbox = Sandbox::new();
    let csv = "problem,answer,completions,scores\n\
               2 + 2,4,\"['Answer: 4', 'Answer: 5', 'Answer: 6']\",\"[[1.0], [0.5], []]\"\n";
    sandbox.write("groups.csv", csv);
    let from_json = score(&[group(json!({"scores": [[1.0], [0.5], []]}))], &[]).succeeds();
    assert_eq!(sandbox.run(&["score", "groups.csv"]).succeeds().stdout, from_json.stdout);
}

#[test]
#[ignore = "needs the public data in PROGRS_DATA"]
fn public_data_reads_published_groups_as_they_are() {
    let file = public_data("groups/math500_llama3b_beam3.jsonl");
    let lines = Sandbox::new().run(&["score", &file]).succeeds().rows();
    assert_eq!(lines.len(), 500);
    assert!(
        lines
            .iter()
            .all(|line| line["advantages"].as_array().unwrap().iter().filter(|a| a.is_f64()).count() == 3)
    );
}
