//! Grades arbitrary text: a gold, a response and a problem, with a tab between them.

#![no_main]

use progrs_core::Outcome;
use progrs_core::verifiers::{Extract, Math};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let text = String::from_utf8_lossy(input);
    let (gold, response) = text.split_once('\t').unwrap_or(("1", &text));
    let (response, problem) = response.split_once('\t').unwrap_or((response, response));
    let math = Math { extract: Extract::Lenient, tolerance: if input.len() % 8 == 0 { 0.01 } else { 0.0 } };
    let verdict = math.grade_for(problem, gold, response);
    assert!(verdict.extracted.is_some() || matches!(verdict.outcome, Outcome::NoAnswer | Outcome::BadGold));
    Math::gold_kind(gold);
});
