//! A progrs coherence policy: it turns a solution's step scores into one process score from 0 to 1.

use progrs_sdk::{CoherencePolicy, Component, Context, ParamError, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The fields are the keys of `[reward.coherence]`, and `progrs plugin list` shows their comments.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Coherence {
    /// The weight of the lowest step score against the mean, from 0 to 1.
    weight: f64,
}

impl Default for Coherence {
    fn default() -> Self {
        Self { weight: 0.5 }
    }
}

impl Coherence {
    /// Put your rule here. There is at least one score.
    fn process(&self, scores: &[f64]) -> f64 {
        let mean = scores.iter().sum::<f64>() / scores.len() as f64;
        let lowest = scores.iter().copied().fold(1.0, f64::min);
        mean + self.weight * (lowest - mean)
    }
}

impl CoherencePolicy for Coherence {
    fn aggregate(&self, step_scores: &[&[f64]]) -> Result<Vec<f64>> {
        Ok(step_scores.iter().map(|scores| self.process(scores)).collect())
    }
}

impl Component for Coherence {
    const NAME: &'static str = "@NAME@";
    const SUMMARY: &'static str = "A blend of the mean step score and the lowest";
    type Params = Self;

    fn check(params: &Self) -> Result<(), ParamError> {
        if !(0.0..=1.0).contains(&params.weight) {
            return Err(ParamError::new("weight", "must be from 0 to 1"));
        }
        Ok(())
    }

    fn build(params: Self, _: &Context) -> Result<Self> {
        Ok(params)
    }
}

progrs_sdk::export!(Coherence);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_bad_step_weighs_more_than_its_share() {
        assert_eq!(Coherence::default().process(&[1.0, 1.0, 1.0, 0.0]), 0.375);
    }
}
