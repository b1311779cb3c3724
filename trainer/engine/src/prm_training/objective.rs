//! What a PRM's heads are fitted with.

use std::fmt;

use progrs_study::Config;
use progrs_study::prm::pinball;
use serde::Serialize;

use crate::prm::sigmoid;

/// A loss on one head's logit for one step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Objective {
    /// Every head learns the label's mean. Its gradient does not vanish where a head is sure and wrong.
    CrossEntropy,
    /// Each head learns its quantile of the label.
    Pinball,
}

impl Objective {
    /// The objective of `step`, counted from 1.
    pub(super) fn at(config: &Config, step: usize) -> Self {
        let first = (config.prm.cross_entropy_share * config.train.steps as f64).round() as usize;
        if step <= first { Self::CrossEntropy } else { Self::Pinball }
    }

    /// The loss of the head for the quantile `level`, and its derivative by `logit`.
    pub(super) fn term(self, level: f64, logit: f64, label: f64) -> (f64, f64) {
        let score = sigmoid(logit);
        match self {
            Self::CrossEntropy => (softplus(logit) - label * logit, score - label),
            Self::Pinball => {
                let (loss, slope) = pinball(level, score, label);
                (loss, slope * score * (1.0 - score))
            }
        }
    }
}

pub(super) fn softplus(x: f64) -> f64 {
    x.max(0.0) + (-x.abs()).exp().ln_1p()
}

impl fmt::Display for Objective {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn the_slope_is_the_derivative_of_the_loss(level in 0.01..0.99, logit in -9.0..9.0, label in 0.0..=1.0f64) {
            prop_assume!((sigmoid(logit) - label).abs() > 1e-4);
            for objective in [Objective::CrossEntropy, Objective::Pinball] {
                let loss = |logit| objective.term(level, logit, label).0;
                let slope = (loss(logit + 1e-5) - loss(logit - 1e-5)) / 2e-5;
                prop_assert!(loss(logit) > 0.0 && (objective.term(level, logit, label).1 - slope).abs() < 1e-7);
            }
        }
    }

    #[test]
    fn cross_entropy_is_finite_for_a_head_that_is_sure_and_wrong() {
        assert_eq!(Objective::CrossEntropy.term(0.5, -1000.0, 1.0), (1000.0, -1.0));
    }
}
