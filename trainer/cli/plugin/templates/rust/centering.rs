//! A progrs centering: it sets each process score against the rest of its group.

use progrs_sdk::{Centering, Component, Context, ParamError, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The fields are the keys of `[reward.centering]`, and `progrs plugin list` shows their comments.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct BelowBest {
    /// The share of its score that a right rollout keeps, from 0 to 1.
    keep: f64,
}

impl Default for BelowBest {
    fn default() -> Self {
        Self { keep: 1.0 }
    }
}

impl Centering for BelowBest {
    /// Put your rule here. The group may be all right, all wrong, or a single rollout.
    fn center(&self, scores: &[f64], correct: &[bool]) -> Result<Vec<f64>> {
        let group = || scores.iter().copied().zip(correct.iter().copied());
        let best_wrong = group().filter(|&(_, right)| !right).map(|(score, _)| score).fold(0.0, f64::max);
        Ok(group().map(|(score, right)| if right { self.keep * score } else { score - best_wrong }).collect())
    }
}

impl Component for BelowBest {
    const NAME: &'static str = "@NAME@";
    const SUMMARY: &'static str = "Wrong rollouts lose the best score among them, so that none gains";
    type Params = Self;

    fn check(params: &Self) -> Result<(), ParamError> {
        if !(0.0..=1.0).contains(&params.keep) {
            return Err(ParamError::new("keep", "must be from 0 to 1"));
        }
        Ok(())
    }

    fn build(params: Self, _: &Context) -> Result<Self> {
        Ok(params)
    }
}

progrs_sdk::export!(BelowBest);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_wrong_rollout_gains() {
        let centered = BelowBest::default().center(&[0.5, 0.75, 0.25], &[true, false, false]).unwrap();
        assert_eq!(centered, [0.5, 0.0, -0.5]);
    }
}
