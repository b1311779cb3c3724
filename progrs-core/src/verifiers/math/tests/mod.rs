//! Tests of the whole verifier, through its public interface.

mod limits;
mod properties;
mod worked_out;

use super::{Extract, GoldKind, Math};
use crate::Outcome;

const LENIENT: Math = Math { extract: Extract::Lenient, tolerance: 0.0 };

/// The gold, the sign and the answer of each case in a table.
fn cases(table: &str) -> Vec<(String, char, String)> {
    let mut cases = Vec::new();
    for line in table.lines().filter(|line| !line.is_empty() && !line.starts_with("# ")) {
        let line = line.replace('⏎', "\n");
        let sign = line.chars().find(|c| "⇔⇎⇝".contains(*c)).unwrap_or_else(|| panic!("no sign in {line}"));
        let (gold, answers) = line.split_once(sign).unwrap();
        cases.extend(
            answers.split('¦').map(|answer| (gold.trim().into(), sign, answer.trim_matches(' ').into())),
        );
    }
    cases
}

/// Fails with every case whose verdict is not the expected one.
fn expect<'a>(cases: impl IntoIterator<Item = (Math, &'a str, String, bool)>) {
    let misses = cases.into_iter().filter_map(|(math, gold, response, expected)| {
        let verdict = math.grade(gold, &response);
        let (extract, reason) = (math.extract, &verdict.reason);
        (verdict.is_correct() != expected)
            .then(|| format!("{gold}  |  {response}  |  {extract:?}: {reason}\n"))
    });
    let misses: String = misses.collect();
    assert!(misses.is_empty(), "\n{misses}");
}

#[test]
fn pairs_of_answers() {
    let cases = cases(include_str!("answers.txt"));
    expect(cases.iter().map(|(gold, sign, answer)| {
        (Math::default(), &**gold, format!("\\boxed{{{answer}}}"), *sign == '⇔')
    }));
}

#[test]
fn whole_responses() {
    let cases = cases(include_str!("responses.txt"));
    expect(cases.iter().flat_map(|(gold, sign, response)| {
        [
            (Math::default(), &**gold, response.clone(), *sign == '⇔'),
            (LENIENT, gold, response.clone(), *sign != '⇎'),
        ]
    }));
}

/// Faults reported against other verifiers: tiny numbers that compare equal, dropped factors, partly
/// compared lists, power towers, and answers taken from the wrong place.
#[test]
fn hard_cases() {
    let rows: Vec<serde_json::Value> =
        include_str!("hard_cases.jsonl").lines().map(|line| line.parse().unwrap()).collect();
    expect(rows.iter().flat_map(|row| {
        let (gold, response) = (row["gold"].as_str().unwrap(), row["response"].as_str().unwrap());
        [Math::default(), LENIENT].map(|math| (math, gold, response.to_owned(), row["label"] == true))
    }));
}

#[test]
fn only_the_completion_is_graded() {
    use crate::{OutcomeVerifier, Rollout};
    let rollout = Rollout::new(r"Give your answer like \boxed{4}.", "4", "I do not know.");
    assert_eq!(LENIENT.verify(&[rollout]).unwrap()[0].as_ref().unwrap().outcome, Outcome::NoAnswer);
}

#[test]
fn each_outcome_comes_with_its_evidence() {
    for (gold, response, outcome, extracted, reason) in [
        ("1/2", r"\boxed{0.5}", Outcome::Correct, Some("0.5"), "same value"),
        ("0.667", "Answer: 2/3.", Outcome::Correct, Some("2/3"), "same value after rounding"),
        ("1/2", r"\boxed{2} or \boxed{3}", Outcome::Wrong, Some("2, 3"), "different value"),
        ("1/2", r"\boxed{\foo}", Outcome::Wrong, Some(r"\foo"), "the answer does not read as mathematics"),
        ("1/2", "It is hard to say.", Outcome::NoAnswer, None, "no box or marker"),
        ("1/2", r"\boxed{9^{9^{9}}}", Outcome::Undecided, Some("9^{9^{9}}"), "too costly to work out"),
        (" $ $", r"\boxed{1}", Outcome::BadGold, None, "the gold is empty"),
    ] {
        let verdict = Math::default().grade(gold, response);
        assert_eq!(
            (verdict.outcome, verdict.extracted.as_deref(), &*verdict.reason),
            (outcome, extracted, reason)
        );
    }
}

#[test]
fn golds_are_classified() {
    for (gold, kind) in [
        (r"So $\boxed{\sqrt2}$.", GoldKind::Maths),
        (r"\text{(B)}", GoldKind::Choice),
        ("A, C", GoldKind::Choice),
        (r"\text{east}", GoldKind::Text),
        (r"\int f", GoldKind::Text),
        ("", GoldKind::Unreadable),
        (r"It is $\boxed{}$.", GoldKind::Unreadable),
    ] {
        assert_eq!(Math::gold_kind(gold), kind, "{gold}");
    }
}

#[test]
fn a_tolerance_is_relative_and_checked() {
    use crate::Component;
    let math = Math { tolerance: 0.02, ..Math::default() };
    expect(
        [
            ("4.5e33", r"4.47\times10^{33} \text{ erg}", true),
            ("100", "101", true),
            ("1e-9", "2e-9", false),
            ("x", "1.01x", false),
        ]
        .map(|(gold, answer, expected)| (math, gold, format!("\\boxed{{{answer}}}"), expected)),
    );
    for tolerance in [-0.1, 1.0, f64::NAN] {
        assert_eq!(Math::check(&Math { tolerance, ..math }).unwrap_err().key, "tolerance");
    }
}

#[test]
fn a_scale_after_the_box_is_a_unit_if_the_problem_asks_in_it() {
    let is_right =
        |problem| Math::default().grade_for(problem, "5", r"\boxed{5} million people").is_correct();
    assert_eq!(["How many people, in millions?", "How many people?"].map(is_right), [true, false]);
}

/// Kinds of fault that were seen in public data sets and bug reports. The rows are ours, and model-labelled.
#[test]
fn faults() {
    for line in include_str!("faults.jsonl").lines() {
        let row: serde_json::Value = serde_json::from_str(line).unwrap();
        let [problem, gold, response] =
            ["problem", "gold", "response"].map(|key| row[key].as_str().unwrap_or(""));
        for math in [Math::default(), LENIENT] {
            assert_eq!(row["label"], math.grade_for(problem, gold, response).is_correct(), "{line}");
        }
    }
}
