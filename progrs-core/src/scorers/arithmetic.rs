use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::calculation::check_calculations;
use crate::{Component, Context, Item, ParamError, ProcessScorer, Result, Rollout, register};

/// Checks the calculations written in each step: 1 if all are right, and 0 if any is wrong.
///
/// A last step that only states the answer gets no score, as the verifier judges it.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Arithmetic {
    /// The score of a step with no calculation, from 0 to 1.
    pub no_calculation: f64,
}

impl Arithmetic {
    fn score_steps(&self, steps: &[&str]) -> Vec<f64> {
        let score = |(index, &step): (usize, &&str)| match check_calculations(step) {
            Some(right) => Some(f64::from(u8::from(right))),
            None if index + 1 == steps.len() && states_answer(step) => None,
            None => Some(self.no_calculation),
        };
        steps.iter().enumerate().filter_map(score).collect()
    }
}

fn states_answer(step: &str) -> bool {
    step.contains("####") || step.contains("\\boxed") || step.to_lowercase().contains("answer")
}

impl ProcessScorer for Arithmetic {
    fn score(&self, rollouts: &[Rollout]) -> Result<Vec<Item<Vec<f64>>>> {
        Ok(rollouts.iter().map(|rollout| Ok(self.score_steps(rollout.steps))).collect())
    }
}

impl Component for Arithmetic {
    const NAME: &'static str = "arithmetic";
    const SUMMARY: &'static str = "1 for a step whose written calculations are right, 0 for one with a slip";
    type Params = Self;

    fn check(params: &Self) -> Result<(), ParamError> {
        match (0.0..=1.0).contains(&params.no_calculation) {
            true => Ok(()),
            false => Err(ParamError::new("no_calculation", "must be from 0 to 1")),
        }
    }

    fn build(params: Self, _: &Context) -> Result<Self> {
        Ok(params)
    }
}

register!(scorer: Arithmetic);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scores_each_line_and_skips_the_answer() {
        let steps = ["7 + 6 = 13", "13 + 4 = 18", "so far so good", "Answer: 18"];
        assert_eq!(Arithmetic::default().score_steps(&steps), [1.0, 0.0, 0.0]);
        assert_eq!(Arithmetic { no_calculation: 0.5 }.score_steps(&steps), [1.0, 0.0, 0.5]);
    }
}
