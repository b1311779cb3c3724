//! A progrs scorer: it gives each step of a solution a score from 0 to 1.

use std::collections::HashSet;

use progrs_sdk::{Component, Context, Item, ParamError, ProcessScorer, Result, Rollout};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The fields are the keys of `[reward.scorer]`, and `progrs plugin list` shows their comments.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Scorer {
    /// The score of a step that repeats an earlier one, from 0 to 1.
    repeated: f64,
}

impl Scorer {
    /// Put your rule here. `rollout.columns` has the other columns of the problem's row.
    fn score_steps(&self, rollout: &Rollout) -> Vec<f64> {
        let mut seen = HashSet::new();
        rollout.steps.iter().map(|step| if seen.insert(step) { 1.0 } else { self.repeated }).collect()
    }
}

impl ProcessScorer for Scorer {
    /// An `Err` means that the scorer broke, and stops the run. A bad step is a low score.
    fn score(&self, rollouts: &[Rollout]) -> Result<Vec<Item<Vec<f64>>>> {
        Ok(rollouts.iter().map(|rollout| Ok(self.score_steps(rollout))).collect())
    }
}

impl Component for Scorer {
    const NAME: &'static str = "@NAME@";
    const SUMMARY: &'static str = "1 for a new step, and less for one that repeats an earlier step";
    type Params = Self;

    fn check(params: &Self) -> Result<(), ParamError> {
        if !(0.0..=1.0).contains(&params.repeated) {
            return Err(ParamError::new("repeated", "must be from 0 to 1"));
        }
        Ok(())
    }

    fn build(params: Self, _: &Context) -> Result<Self> {
        Ok(params)
    }
}

progrs_sdk::export!(Scorer);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeated_step_scores_low() {
        let rollout = Rollout { steps: &["a", "b", "a"], ..Rollout::new("problem", "gold", "a\nb\na") };
        assert_eq!(Scorer { repeated: 0.25 }.score_steps(&rollout), [1.0, 1.0, 0.25]);
    }
}
