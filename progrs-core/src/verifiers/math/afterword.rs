//! What a response does to its boxed answer in the words after it. None of this sees the gold.

use std::sync::LazyLock;

use regex::Regex;

use super::reading::Reading;
use super::{Extract, Math, compare, read, words};
use crate::verifiers::extract;

/// How many other guesses after the box are read.
const MAX_GUESSES: usize = 4;
/// How many bytes after the box are searched for them.
const REACH: usize = 200;

/// Takes a rounded value for the same one: `\boxed{1/3}` "or 0.33".
const RESTATING: Math = Math { extract: Extract::Strict, tolerance: 0.02 };

fn pattern(text: &str) -> Regex {
    Regex::new(&format!("(?i){text}")).expect("the pattern is valid")
}

/// What closes the mathematics or the emphasis around a box.
static CLOSERS: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?:[ \t$*}~]|\\[)\],; ]|\\text\{)*"));
static DENIAL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"^[\s,.]*(?:(?:but|no|wait|that|this|it|which)[\s,]+){0,3}",
        r"(?:(?:is|was|would be) (?:wrong|incorrect|a mistake)|(?:is|was)(?: not|n't) (?:right|correct|the answer))",
        r"\s*(?:[.,;:!]|$|\n)"
    ))
});
/// Any unit, and the rest of a sentence that offers something else.
static OTHERS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^([a-z]+ )??[\s,.(]*(?:or\b|(?:but )?(?:maybe|perhaps|possibly|it (?:could|might|may) (?:also )?be)\b|或)((?:[^.\n]|\.\d)*)",
    )
});
static BETWEEN_GUESSES: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\b(?:or|maybe|perhaps|possibly|even|else|it is)\b|, |或"));

pub(super) enum Afterword<'a> {
    /// It calls the answer wrong, and states no other.
    Denial,
    /// It states another answer.
    Correction(&'a str),
    /// It offers these as well.
    Guesses(&'a str),
    /// It goes on with a word such as "million".
    Scale(&'a str),
}

impl<'a> Afterword<'a> {
    /// What `tail` does to `answer`, if it is not left standing.
    pub fn of(answer: &str, tail: &'a str) -> Option<Self> {
        let next = &tail[CLOSERS.find(tail)?.end()..];
        if next.trim_end_matches(['.', '\n']).is_empty() {
            return None;
        }
        let (next, later) = (&next[..next.floor_char_boundary(REACH)], extract::marked(tail));
        if DENIAL.is_match(next) {
            return Some(later.map_or(Self::Denial, Self::Correction));
        }
        if let Some(later) = later.filter(|later| is_other_answer(answer, later)) {
            return Some(Self::Correction(later));
        }
        if let Some(found) = OTHERS.captures(next) {
            let (unit, others) =
                (found.get(1).map_or("", |unit| unit.as_str().trim()), found.get(2)?.as_str());
            let others = if others.contains('(') { others } else { others.trim_end_matches([')', ' ']) };
            let is_guess = |other: &str| {
                let other = other.trim().trim_end_matches(unit);
                let is_bound = matches!(other, "more" | "less" | "fewer" | "so");
                // After a unit, a value with another one is a conversion.
                is_bound
                    || (unit.is_empty() || !other.contains(char::is_alphabetic))
                        && is_other_answer(answer, other)
            };
            let mut guesses =
                BETWEEN_GUESSES.split(others).filter(|other| !other.trim().is_empty()).take(MAX_GUESSES);
            return guesses.any(is_guess).then(|| Self::Guesses(others.trim()));
        }
        let word = next.split(|c: char| !c.is_alphabetic()).next()?;
        words::scale(&word.to_lowercase()).map(|_| Self::Scale(word))
    }
}

/// Whether both are values, or both are options, and they differ. "The answer is (C)" may follow `\boxed{12}`.
fn is_other_answer(answer: &str, other: &str) -> bool {
    let is_option = |text| {
        let Reading { tree, .. } =
            read(text).filter(|reading| reading.is_maths() && !reading.is_sentence())?;
        let tree = tree?;
        Some(compare::options(&tree).is_some())
    };
    is_option(other).is_some_and(|other| is_option(answer) == Some(other))
        && [(answer, other), (other, answer)].iter().all(|(a, b)| !RESTATING.judge(a, b).is_correct())
}
