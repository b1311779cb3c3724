//! Grades arbitrary text: what comes before the first tab is the gold, and the rest the response.

#![no_main]

use progrs_core::Outcome;
use progrs_core::verifiers::{Extract, Math};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let text = String::from_utf8_lossy(input);
    let (gold, response) = text.split_once('\t').unwrap_or(("1", &text));
    let math = Math { extract: Extract::Lenient, tolerance: if input.len() % 8 == 0 { 0.01 } else { 0.0 } };
    let verdict = math.grade(gold, response);
    assert!(verdict.extracted.is_some() || matches!(verdict.outcome, Outcome::NoAnswer | Outcome::BadGold));
    Math::gold_kind(gold);
});
