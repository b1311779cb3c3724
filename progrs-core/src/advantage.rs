//! The outcome half of the advantage, and the two statistics that the method is built from.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::EPSILON;

/// How a group's rewards become A_outcome.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum OutcomeAdvantage {
    /// (r − mean r) / (sample deviation of r + ε), as in GRPO.
    #[default]
    Zscore,
    /// r − mean r, as in Dr. GRPO.
    Centered,
}

impl OutcomeAdvantage {
    /// A_outcome for one group. Equal rewards give exactly 0, however their mean rounds.
    pub fn of(self, rewards: &[f64]) -> Vec<f64> {
        if rewards.iter().all(|&r| r == rewards[0]) {
            return vec![0.0; rewards.len()];
        }
        let scale = match self {
            Self::Zscore => deviation(rewards, rewards.len() - 1) + EPSILON,
            Self::Centered => 1.0,
        };
        let center = mean(rewards);
        rewards.iter().map(|r| (r - center) / scale).collect()
    }
}

/// The mean; 0 for no values. Equal values give exactly that value, so that centering them leaves exactly
/// 0 and the trainer can skip them.
pub fn mean(values: &[f64]) -> f64 {
    let Some(&first) = values.first() else { return 0.0 };
    first + values.iter().map(|v| v - first).sum::<f64>() / values.len() as f64
}

/// The standard deviation, with `freedom` degrees of freedom: n for a population and n − 1 for a sample.
pub fn deviation(values: &[f64], freedom: usize) -> f64 {
    let center = mean(values);
    (values.iter().map(|v| (v - center).powi(2)).sum::<f64>() / freedom as f64).sqrt()
}
