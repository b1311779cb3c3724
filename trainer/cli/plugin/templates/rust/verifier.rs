//! A progrs verifier: it decides whether a final answer is right.

use progrs_sdk::{Component, Context, Item, Outcome, OutcomeVerifier, ParamError, Result, Rollout, Verdict};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The fields are the keys of `[reward.verifier]`, and `progrs plugin list` shows their comments.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Verifier {
    /// How far the answer may be from the gold.
    tolerance: f64,
}

impl Verifier {
    /// Put your rule here. `rollout.columns` has the other columns of the problem's row.
    fn judge(&self, rollout: &Rollout) -> Verdict {
        let Some(gold) = last_number(rollout.answer) else {
            return Verdict::new(Outcome::BadGold, "the gold has no number");
        };
        match last_number(rollout.completion) {
            Some(answer) => {
                Verdict::from((answer - gold).abs() <= self.tolerance).with_extracted(answer.to_string())
            }
            None => Verdict::new(Outcome::NoAnswer, "the completion has no number"),
        }
    }
}

fn last_number(text: &str) -> Option<f64> {
    let mut runs = text.rsplit(|c: char| !c.is_ascii_digit() && c != '-' && c != '.');
    runs.find_map(|run| run.trim_end_matches('.').parse().ok())
}

impl OutcomeVerifier for Verifier {
    /// An `Err` means that the verifier broke, and stops the run. A wrong answer is an `Ok`.
    fn verify(&self, rollouts: &[Rollout]) -> Result<Vec<Item<Verdict>>> {
        Ok(rollouts.iter().map(|rollout| Ok(self.judge(rollout))).collect())
    }
}

impl Component for Verifier {
    const NAME: &'static str = "@NAME@";
    const SUMMARY: &'static str = "The last number in the completion equals the gold";
    type Params = Self;

    fn check(params: &Self) -> Result<(), ParamError> {
        if params.tolerance < 0.0 {
            return Err(ParamError::new("tolerance", "must be at least 0"));
        }
        Ok(())
    }

    fn build(params: Self, _: &Context) -> Result<Self> {
        Ok(params)
    }
}

progrs_sdk::export!(Verifier);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_last_number() {
        let outcome = |completion| Verifier::default().judge(&Rollout::new("3 + 5", "8", completion)).outcome;
        assert_eq!(outcome("3 + 5 = 8."), Outcome::Correct);
        assert_eq!(outcome("8, or rather 9"), Outcome::Wrong);
        assert_eq!(outcome("I cannot tell."), Outcome::NoAnswer);
    }
}
