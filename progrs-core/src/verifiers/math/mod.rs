//! The `math` verifier.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::extract::{after_reasoning, stated};
use crate::{Component, Context, Item, Outcome, OutcomeVerifier, Result, Rollout, Verdict, register};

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
    /// The letter of an option.
    Choice,
    /// Words, or notation that is not understood: only the same text matches.
    Text,
    /// Empty or past the limits: every verdict is `bad_gold`.
    Unreadable,
}

/// Decides whether two mathematical answers are the same.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Math {
    /// Where an answer may be found.
    pub extract: Extract,
}

impl Math {
    /// Grades one response.
    pub fn grade(&self, gold: &str, response: &str) -> Verdict {
        let gold = Self::gold_answer(gold);
        if gold.is_empty() {
            return Verdict::new(Outcome::BadGold, "the gold is empty");
        }
        let Some(answer) = stated(after_reasoning(response)) else {
            return Verdict::new(Outcome::NoAnswer, "no box or marker");
        };
        let number = |text: &str| dashu::rational::RBig::from_str_radix(text.trim_end_matches(".0"), 10).ok();
        let same = gold == answer || number(gold).is_some_and(|gold| number(answer) == Some(gold));
        Verdict::from(same).with_extracted(answer)
    }

    /// The answer in a gold: its last box or marker if it is a worked solution, and otherwise all of it.
    pub fn gold_answer(gold: &str) -> &str {
        stated(gold).unwrap_or(gold).trim()
    }

    /// How a gold reads.
    pub fn gold_kind(gold: &str) -> GoldKind {
        match Self::gold_answer(gold) {
            "" => GoldKind::Unreadable,
            answer if answer.parse::<f64>().is_ok() => GoldKind::Maths,
            _ => GoldKind::Text,
        }
    }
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

    fn build(params: Self, _: &Context) -> Result<Self> {
        Ok(params)
    }
}

register!(verifier: Math);
