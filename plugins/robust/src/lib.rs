//! A coherence policy and a centering for step scores that are noisy or badly calibrated.
#![forbid(unsafe_code)]

use progrs_sdk::{Centering, CoherencePolicy, Component, Context, NoParams, ParamError, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A mean that leans towards the lowest step: S = Σ pᵢ·exp(−pᵢ/T) / Σ exp(−pᵢ/T).
///
/// The plain minimum lets one noisy score decide, and the plain mean lets padding hide a bad step.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct SoftMin {
    /// Near 0, S is the lowest step score. Far above 1, it is their mean.
    temperature: f64,
}

impl Default for SoftMin {
    fn default() -> Self {
        Self { temperature: 0.25 }
    }
}

impl SoftMin {
    fn process(&self, scores: &[f64]) -> f64 {
        let lowest = scores.iter().copied().fold(1.0, f64::min);
        // Measured from the lowest score, the largest weight is 1, so their sum cannot underflow.
        let weight = |score: &f64| ((lowest - score) / self.temperature).exp();
        scores.iter().map(|score| score * weight(score)).sum::<f64>() / scores.iter().map(weight).sum::<f64>()
    }
}

impl CoherencePolicy for SoftMin {
    fn aggregate(&self, step_scores: &[&[f64]]) -> Result<Vec<f64>> {
        Ok(step_scores.iter().map(|scores| self.process(scores)).collect())
    }
}

impl Component for SoftMin {
    const NAME: &'static str = "soft-min";
    const SUMMARY: &'static str = "A mean of the step scores that leans towards the lowest";
    type Params = Self;

    fn check(params: &Self) -> Result<(), ParamError> {
        if params.temperature > 0.0 { Ok(()) } else { Err(ParamError::new("temperature", "must be above 0")) }
    }

    fn build(params: Self, _: &Context) -> Result<Self> {
        Ok(params)
    }
}

/// Replaces S by its rank among the rollouts with the same outcome, from −½ to ½. Ties share a rank.
///
/// Only the order of the scores matters, so λ_PRM means the same with any scorer.
struct Rank;

impl Centering for Rank {
    fn center(&self, scores: &[f64], correct: &[bool]) -> Result<Vec<f64>> {
        let group = || scores.iter().zip(correct);
        let rank = |(own, outcome)| {
            let peers = || group().filter(|&(_, other)| other == outcome).map(|(score, _)| score);
            let beaten = peers().filter(|&score| score < own).count() as f64;
            let lost_to = peers().filter(|&score| score > own).count() as f64;
            (beaten - lost_to) / (2 * (peers().count() - 1).max(1)) as f64
        };
        Ok(group().map(rank).collect())
    }
}

impl Component for Rank {
    const NAME: &'static str = "rank";
    const SUMMARY: &'static str = "The rank of S among rollouts with the same outcome, from -0.5 to 0.5";
    type Params = NoParams;

    fn build(_: NoParams, _: &Context) -> Result<Self> {
        Ok(Self)
    }
}

progrs_sdk::export!(SoftMin, Rank);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_temperature_moves_s_from_the_minimum_to_the_mean() {
        let at = |temperature| SoftMin { temperature }.process(&[0.9, 0.1, 0.8]);
        assert_eq!(at(1e-9), 0.1);
        assert!(at(0.1) < at(1.0));
        assert!((at(1e9) - 0.6).abs() < 1e-9);
    }

    #[test]
    fn ranks_stay_within_an_outcome_and_ties_share() {
        let centered = Rank.center(&[0.99, 0.1, 0.7, 0.7], &[true, false, false, false]).unwrap();
        assert_eq!(centered, [0.0, -0.5, 0.25, 0.25]);
    }
}
