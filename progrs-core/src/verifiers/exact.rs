use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::extract::{after_reasoning, stated};
use crate::{Component, Context, Item, Outcome, OutcomeVerifier, Result, Rollout, Verdict, register};

/// The part of a completion that is compared with the gold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    /// The boxed or marked answer, or else all that is outside `<think>`.
    #[default]
    Answer,
    /// The last line that is not blank.
    LastLine,
    /// The whole completion.
    Whole,
}

/// Compares text with the gold, character by character.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Exact {
    /// The part of the completion that is compared.
    pub part: Part,
    /// Whether upper and lower case count as the same.
    pub ignore_case: bool,
    /// Whether white space around either text is ignored.
    pub trim: bool,
}

impl Default for Exact {
    fn default() -> Self {
        Self { part: Part::default(), ignore_case: false, trim: true }
    }
}

impl Exact {
    /// Grades one response.
    pub fn grade(&self, gold: &str, response: &str) -> Verdict {
        let visible = after_reasoning(response);
        match self.part {
            Part::Answer => self.compare(gold, stated(visible).as_deref().or(Some(visible))),
            Part::LastLine => self.compare(gold, visible.lines().rfind(|line| !line.trim().is_empty())),
            Part::Whole => self.compare(gold, Some(response)),
        }
    }

    /// Compares an answer that has been extracted, if there is one.
    pub(super) fn compare(&self, gold: &str, answer: Option<&str>) -> Verdict {
        if gold.trim().is_empty() {
            return Verdict::new(Outcome::BadGold, "the gold is empty");
        }
        let Some(answer) = answer.filter(|answer| !answer.trim().is_empty()) else {
            return Verdict::new(Outcome::NoAnswer, "no answer was found");
        };
        let (gold, answer) = if self.trim { (gold.trim(), answer.trim()) } else { (gold, answer) };
        let verdict = match gold == answer || self.ignore_case && gold.to_lowercase() == answer.to_lowercase()
        {
            true => Verdict::new(Outcome::Correct, "same text"),
            false => Verdict::new(Outcome::Wrong, "different text"),
        };
        verdict.with_extracted(answer)
    }
}

impl OutcomeVerifier for Exact {
    fn verify(&self, rollouts: &[Rollout]) -> Result<Vec<Item<Verdict>>> {
        Ok(rollouts.iter().map(|rollout| Ok(self.grade(rollout.answer, rollout.completion))).collect())
    }
}

impl Component for Exact {
    const NAME: &'static str = "exact";
    const SUMMARY: &'static str = "The answer's text equals the gold's";
    type Params = Self;

    fn build(params: Self, _: &Context) -> Result<Self> {
        Ok(params)
    }
}

register!(verifier: Exact);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn compares_the_stated_answer_or_else_everything() {
        let outcome = |response| Exact::default().grade("Paris", response).outcome;
        assert_eq!(outcome(" Paris\n"), Outcome::Correct);
        assert_eq!(outcome("It is in France.\nAnswer: Paris"), Outcome::Correct);
        assert_eq!(outcome("<think>Paris</think>Lyon"), Outcome::Wrong);
        assert_eq!(outcome("paris"), Outcome::Wrong);
        assert_eq!(outcome(" "), Outcome::NoAnswer);
        assert_eq!(Exact::default().grade("", "").outcome, Outcome::BadGold);
    }

    #[test]
    fn each_parameter_changes_the_verdict() {
        let default = Exact::default();
        for (changed, response) in [
            (Exact { ignore_case: true, ..default }, "ÉTÉ"),
            (Exact { trim: false, ..default }, "été "),
            (Exact { part: Part::LastLine, ..default }, "So:\r\nété\r\n\r\n"),
            (Exact { part: Part::Whole, ..default }, "\\boxed{été}"),
        ] {
            assert_ne!(changed.grade("été", response).outcome, default.grade("été", response).outcome);
        }
    }
}
