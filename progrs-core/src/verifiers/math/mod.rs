//! The `math` verifier: extract, then lex, parse and compare.
//!
//! Its rules are in `docs/verifier.md`. Three decisions shape the code:
//!
//! - A parse uses every token or fails, and then only the same text matches. No part of an answer is dropped.
//! - Expressions are compared by value, exactly where they are rational, and never by rewriting, so no input
//!   can send a simplifier astray.
//! - Every step is charged to a budget of work. No clock is read, so a verdict is a function of the two texts.

mod afterword;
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
mod worked_out;

use std::borrow::Cow;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::extract::{self, Gather};
use crate::{
    Component, Context, Item, Outcome, OutcomeVerifier, ParamError, Result, Rollout, Verdict, register,
};
use afterword::Afterword;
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
        self.grade_value("", gold, response)
    }

    fn grade_value(&self, problem: &str, gold: &str, response: &str) -> Verdict {
        let gold = Self::gold_answer(gold);
        if is_blank(&gold) {
            return Verdict::new(Outcome::BadGold, "the gold is empty");
        }
        let text = extract::after_reasoning(response).trim();
        let stated = self
            .grade_boxes(problem, &gold, text)
            .or_else(|| self.grade_marked(&gold, text))
            .or_else(|| self.grade_whole(&gold, text));
        match (stated, self.extract) {
            (Some(verdict), _) => verdict,
            (None, Extract::Strict) => Verdict::new(Outcome::NoAnswer, "no box or marker"),
            (None, Extract::Lenient) => self
                .grade_prose(&gold, text)
                .unwrap_or(Verdict::new(Outcome::NoAnswer, "no box, marker or final value")),
        }
    }

    /// As [`grade`](Self::grade), but an answer that hands back a formula of `problem` in place of its result is wrong.
    pub fn grade_for(&self, problem: &str, gold: &str, response: &str) -> Verdict {
        let verdict = self.grade_value(problem, gold, response);
        let is_left_undone = |answer: &str| {
            let gold = Self::gold_answer(gold);
            let is_plain = gold == answer || integer(&gold).and(integer(answer)).is_some();
            !is_plain && worked_out::is_left_undone(problem, &gold, answer, self.tolerance)
        };
        match verdict.is_correct()
            && !problem.is_empty()
            && verdict.extracted.as_deref().is_some_and(is_left_undone)
        {
            true => Verdict {
                outcome: Outcome::Wrong,
                reason: "the problem's formula, not worked out".into(),
                ..verdict
            },
            false => verdict,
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

    fn grade_boxes(&self, problem: &str, gold: &str, text: &str) -> Option<Verdict> {
        let (answer, tail) = extract::boxed_with_tail(text, Gather::Adjacent)?;
        let verdict = match Afterword::of(&answer, tail) {
            None => self.judge(gold, &answer),
            Some(Afterword::Denial) => {
                return Some(Verdict::new(Outcome::NoAnswer, "the answer is taken back"));
            }
            Some(Afterword::Correction(later)) => return Some(self.judge(gold, later)),
            Some(Afterword::Guesses(others)) => {
                return Some(self.judge(gold, &format!("{answer} or {others}")));
            }
            Some(Afterword::Scale(word)) => {
                // A problem may ask "how many million".
                let in_those =
                    || problem.to_lowercase().contains(&word.to_lowercase()).then_some(answer.clone());
                return Some(self.or_better(self.judge(gold, &format!("{answer} {word}")), gold, in_those));
            }
        };
        // Boxes that a sentence links may be the parts of the answer, or steps towards the last.
        let linked = || extract::boxed(text, Gather::Sentence).filter(|linked| *linked != answer);
        Some(self.or_better(verdict, gold, linked))
    }

    /// Grades what follows a marker, which may be a sentence with the value in it.
    fn grade_marked(&self, gold: &str, text: &str) -> Option<Verdict> {
        let sentence = extract::marked(text)?;
        let verdict = self
            .or_better(self.judge(gold, sentence), gold, || self.without_flourish(sentence).map(Cow::from));
        if verdict.reason != NOT_UNDERSTOOD {
            return Some(verdict);
        }
        match extract::sole_value(sentence) {
            Some(value) if read(sentence).is_some_and(|reading| !reading.is_qualified()) => {
                Some(self.judge(gold, value))
            }
            // "The answer is the sum of both areas" only says how to go on.
            None if self.extract == Extract::Lenient && !sentence.contains(char::is_numeric) => None,
            _ => Some(verdict),
        }
    }

    /// The value of "5!" as an exclamation, or of "5 (2 + 3)", in which the brackets only say it again.
    fn without_flourish<'a>(&self, sentence: &'a str) -> Option<&'a str> {
        sentence.strip_suffix('!').or_else(|| {
            let (value, remark) = sentence.strip_suffix(')')?.split_once(" (")?;
            self.judge(value, remark).is_correct().then_some(value)
        })
    }

    /// Grades a response that is nothing but an answer.
    fn grade_whole(&self, gold: &str, text: &str) -> Option<Verdict> {
        if text == gold || integer(text).is_some() {
            return Some(self.judge(gold, text));
        }
        let reading = Some(text)
            .filter(|text| !is_prose(text))
            .and_then(read)
            .filter(|reading| !reading.is_sentence())?;
        Some(self.judge(gold, text)).filter(|verdict| verdict.is_correct() || reading.is_maths())
    }

    /// Grades the last value in prose, which may end a calculation that is not understood as a whole.
    fn grade_prose(&self, gold: &str, text: &str) -> Option<Verdict> {
        let value = extract::last_value(text)?;
        let result = || {
            value
                .rsplit_once('=')
                .filter(|(left, _)| !gold.contains('=') && !is_list(left))
                .map(|(_, right)| right.trim().into())
        };
        Some(self.or_better(self.judge(gold, value), gold, result))
    }

    /// In place of a verdict of `Wrong`, that on another extent of the same answer, if that is right.
    fn or_better<'a>(
        &self,
        verdict: Verdict,
        gold: &str,
        other: impl FnOnce() -> Option<Cow<'a, str>>,
    ) -> Verdict {
        let other = if verdict.outcome == Outcome::Wrong { other() } else { None };
        other.map(|answer| self.judge(gold, &answer)).filter(Verdict::is_correct).unwrap_or(verdict)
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
        // An answer's comma is a decimal point only where the gold has one.
        let open = if gold.contains('.') { given.doubts } else { given.doubts.without(Doubt::DecimalComma) };
        let mut other_meanings = settled(wanted.doubts).union(open).subsets().take(MAX_READINGS);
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

/// Whether the start of a calculation gives other values, or denies this one.
fn is_list(start: &str) -> bool {
    [" or ", " and ", "not ", "n't "].iter().any(|word| start.contains(word))
        || start.contains('=') && start.contains(", ")
        || start.ends_with(['<', '>', '!'])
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
        let grade = |rollout: &Rollout| self.grade_for(rollout.problem, rollout.answer, rollout.completion);
        Ok(rollouts.iter().map(grade).map(Ok).collect())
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
