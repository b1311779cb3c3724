//! The `math` verifier: extract, then lex, parse and compare.
//!
//! Its rules are in `docs/verifier.md`. Three decisions shape the code:
//!
//! - A parse uses every token or fails, and then only the same text matches. No part of an answer is dropped.
//! - Expressions are compared by value, exactly where they are rational, and never by rewriting, so no input
//!   can send a simplifier astray.
//! - Every step is charged to a budget of work. No clock is read, so a verdict is a function of the two texts.

mod compare;
mod eval;
mod lex;
mod node;
mod parse;
mod reading;
#[cfg(test)]
mod tests;
mod units;
mod words;

use std::borrow::Cow;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::extract::{self, Gather};
use crate::{
    Component, Context, Item, Outcome, OutcomeVerifier, ParamError, Result, Rollout, Verdict, register,
};
use compare::Judge;
use lex::{Doubt, Doubts};
use reading::{MAX_LENGTH, Reading};

/// Where an answer may be found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Extract {
    /// In a box, after a marker, or as the whole response.
    #[default]
    Strict,
    /// Also as the last expression or number in prose.
    Lenient,
}

/// How a gold answer reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum GoldKind {
    /// Mathematics: any spelling of the same value matches.
    Maths,
    /// The letter of an option, or several.
    Choice,
    /// Words, or notation that is not understood: only the same text matches.
    Text,
    /// Empty: every verdict is `bad_gold`.
    Unreadable,
}

/// Decides whether two mathematical answers are the same.
///
/// ```
/// use progrs_core::verifiers::Math;
///
/// let verdict = Math::default().grade(r"\frac{\sqrt2}{2}", r"So the sine is \boxed{1/\sqrt{2}}.");
/// assert!(verdict.is_correct());
/// assert_eq!(verdict.extracted.as_deref(), Some(r"1/\sqrt{2}"));
/// ```
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Math {
    /// Where an answer may be found: `strict`, or `lenient` to fall back on the last value in prose.
    pub extract: Extract,
    /// The relative error that a number may have, for measured quantities such as those of physics.
    pub tolerance: f64,
}

impl Math {
    /// Grades one response. The verdict depends on nothing but the two texts and the parameters.
    pub fn grade(&self, gold: &str, response: &str) -> Verdict {
        let gold = Self::gold_answer(gold);
        if is_blank(&gold) {
            return Verdict::new(Outcome::BadGold, "the gold is empty");
        }
        let text = extract::after_reasoning(response);
        if let Some(answer) = extract::boxed(text, Gather::Adjacent) {
            let verdict = self.judge(&gold, &answer);
            // Boxes that a sentence links are one answer only if the gold has several parts too.
            let linked = || extract::boxed(text, Gather::Sentence).filter(|linked| *linked != answer);
            return match verdict.outcome {
                Outcome::Wrong if let Some(linked) = linked() => {
                    Some(self.judge(&gold, &linked)).filter(Verdict::is_correct).unwrap_or(verdict)
                }
                _ => verdict,
            };
        }
        if let Some(answer) = extract::marked(text) {
            return self.judge_sentence(&gold, answer);
        }
        let whole = text.trim();
        if !is_prose(whole) && !is_blank(whole) {
            let verdict = self.judge(&gold, whole);
            let is_expression = |reading: Reading| reading.is_maths() && !reading.is_sentence();
            if integer(whole).is_some()
                || whole == gold
                || match read(whole) {
                    Some(reading) if verdict.is_correct() => !reading.is_sentence(),
                    reading => reading.is_some_and(is_expression),
                }
            {
                return verdict;
            }
        } else if whole == gold {
            return self.judge(&gold, whole);
        }
        match self.extract {
            Extract::Lenient if let Some(value) = extract::last_value(text) => self.judge_prose(&gold, value),
            Extract::Lenient => Verdict::new(Outcome::NoAnswer, "no box, marker or final value"),
            Extract::Strict => Verdict::new(Outcome::NoAnswer, "no box or marker"),
        }
    }

    /// The answer in a gold: its last box or marker if it is a worked solution, and otherwise all of it.
    pub fn gold_answer(gold: &str) -> Cow<'_, str> {
        let gold = gold.trim();
        if integer(gold).is_some() {
            return gold.into();
        }
        extract::stated(gold).unwrap_or(if gold.contains("\\boxed{}") { "" } else { gold }.into())
    }

    /// How a gold reads.
    pub fn gold_kind(gold: &str) -> GoldKind {
        let gold = Self::gold_answer(gold);
        match read(&gold) {
            _ if is_blank(&gold) => GoldKind::Unreadable,
            _ if integer(&gold).is_some() => GoldKind::Maths,
            Some(Reading { tree: Some(tree), .. }) if compare::options(&tree).is_some() => GoldKind::Choice,
            Some(reading) if reading.is_maths() => GoldKind::Maths,
            _ => GoldKind::Text,
        }
    }

    /// Judges what follows a marker, which may be a sentence with the value in it.
    fn judge_sentence(&self, gold: &str, sentence: &str) -> Verdict {
        let verdict = self.judge(gold, sentence);
        let is_plain_prose = |reading: Reading| reading.tree.is_none() && !reading.is_qualified();
        match verdict.outcome {
            Outcome::Wrong
                if verdict.reason == NOT_UNDERSTOOD && read(sentence).is_some_and(is_plain_prose) =>
            {
                extract::sole_value(sentence).map_or(verdict, |value| self.judge(gold, value))
            }
            _ => verdict,
        }
    }

    /// Judges a value from prose, which may be the end of a calculation that is not understood as a whole.
    fn judge_prose(&self, gold: &str, value: &str) -> Verdict {
        let verdict = self.judge(gold, value);
        match value.rsplit_once('=') {
            Some((left, right)) if !verdict.is_correct() && !gold.contains('=') && !left.contains(" or ") => {
                Some(self.judge(gold, right.trim())).filter(Verdict::is_correct).unwrap_or(verdict)
            }
            _ => verdict,
        }
    }

    fn judge(&self, gold: &str, answer: &str) -> Verdict {
        let (outcome, reason) = match (integer(gold), integer(answer)) {
            _ if gold == answer => (Outcome::Correct, "same text"),
            (Some(gold), Some(answer)) if gold == answer => (Outcome::Correct, "same value"),
            (Some(_), Some(_)) if self.tolerance == 0.0 => (Outcome::Wrong, "different value"),
            _ => self.compare(gold, answer),
        };
        Verdict::new(outcome, reason).with_extracted(answer)
    }

    fn compare(&self, gold: &str, answer: &str) -> (Outcome, &'static str) {
        let Some((wanted, given)) = read(gold).zip(read(answer)) else {
            return (Outcome::Undecided, "too long to read");
        };
        let mut judge = Judge::new(gold, answer, self.tolerance);
        let mut matches = |wanted: &Reading, given: &Reading| {
            wanted
                .tree
                .as_ref()
                .zip(given.tree.as_ref())
                .is_some_and(|(gold, answer)| judge.same_answer(gold, answer))
        };
        // A gold is taken to be well written: its commas are no decimal points, and if it marks off its
        // mathematics, its letters are variables.
        let settled = |doubts: Doubts| match gold.contains('$') && !gold.contains("\\$") {
            true => doubts.without(Doubt::DecimalComma).without(Doubt::BareUnit),
            false => doubts.without(Doubt::DecimalComma),
        };
        let mut other_meanings = settled(wanted.doubts).union(given.doubts).subsets().take(MAX_READINGS);
        if matches(&wanted, &given)
            || other_meanings
                .any(|second| matches(&Reading::new(gold, settled(second)), &Reading::new(answer, second)))
        {
            return (Outcome::Correct, judge.rule);
        }
        match (wanted.is_maths(), given.is_maths()) {
            (true, true) if judge.gave_up => (Outcome::Undecided, "too costly to work out"),
            (true, true) => (Outcome::Wrong, "different value"),
            _ if wanted.is_spelled_like(&given) => (Outcome::Correct, "same text"),
            _ if wanted.is_empty() => (Outcome::BadGold, "the gold is empty"),
            _ if given.is_empty() => (Outcome::NoAnswer, "the answer is empty"),
            (true, false) => (Outcome::Wrong, NOT_UNDERSTOOD),
            (false, _) => (Outcome::Wrong, "different text"),
        }
    }
}

const NOT_UNDERSTOOD: &str = "the answer does not read as mathematics";

/// How many second meanings of ambiguous spellings are tried.
const MAX_READINGS: usize = 3;

fn read(text: &str) -> Option<Reading> {
    (text.len() <= MAX_LENGTH).then(|| Reading::new(text, Doubts::default()))
}

fn is_blank(text: &str) -> bool {
    text.chars().all(|c| c.is_whitespace() || "${}".contains(c)) || text == "\\text{}"
}

/// The sign and significant digits of a plain integer, which may be of any size.
fn integer(text: &str) -> Option<(bool, &str)> {
    let text = text.strip_prefix('$').and_then(|inside| inside.strip_suffix('$')).unwrap_or(text);
    let digits = text.strip_prefix('-').unwrap_or(text);
    let significant = digits.trim_start_matches('0');
    (!digits.is_empty() && digits.bytes().all(|c| c.is_ascii_digit()))
        .then_some((digits.len() < text.len() && !significant.is_empty(), significant))
}

/// Whether text has too many words to be an answer by itself.
fn is_prose(text: &str) -> bool {
    text.split(' ')
        .filter(|word| word.len() > 2 && word.bytes().all(|c| c.is_ascii_alphabetic()) && *word != "and")
        .nth(8)
        .is_some()
}

impl OutcomeVerifier for Math {
    fn verify(&self, rollouts: &[Rollout]) -> Result<Vec<Item<Verdict>>> {
        Ok(rollouts.iter().map(|rollout| Ok(self.grade(rollout.answer, rollout.completion))).collect())
    }
}

impl Component for Math {
    const NAME: &'static str = "math";
    const SUMMARY: &'static str = "The final answer equals the gold as mathematics";
    type Params = Self;

    fn check(params: &Self) -> Result<(), ParamError> {
        match (0.0..1.0).contains(&params.tolerance) {
            true => Ok(()),
            false => Err(ParamError::new("tolerance", "must be at least 0 and less than 1")),
        }
    }

    fn build(params: Self, _: &Context) -> Result<Self> {
        Ok(params)
    }
}

register!(verifier: Math);
