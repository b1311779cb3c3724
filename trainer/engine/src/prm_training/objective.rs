//! What a PRM's heads are fitted with.

use std::path::Path;
use std::{fmt, fs};

use progrs_study::Config;
use progrs_study::prm::pinball;
use progrs_study::run::Checkpoint;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::prm::sigmoid;
use crate::{Error, Result};

/// In a checkpoint, the objective that its heads are ready for.
const FILE: &str = "objective.json";

/// A loss on one head's logit for one step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Objective {
    /// Every head learns the label's mean. Its gradient does not vanish where a head is sure and wrong.
    CrossEntropy,
    /// Each head learns its quantile of the label.
    Pinball,
}

/// Where fitting starts or resumes.
pub(super) struct Start<'a> {
    pub checkpoint: Option<&'a Checkpoint>,
    /// What the heads are ready for. The config cannot tell, as `train.steps` may have changed.
    pub objective: Objective,
}

impl<'a> Start<'a> {
    /// `earlier` is the config that the run was last started with.
    pub fn of(config: &Config, checkpoint: Option<&'a Checkpoint>, earlier: Option<Value>) -> Result<Self> {
        let objective = match checkpoint.map(|checkpoint| (checkpoint.step, checkpoint.dir.join(FILE))) {
            None => Objective::at(config, 1),
            Some((_, path)) if path.exists() => {
                let read =
                    || -> progrs_core::Result<Objective> { Ok(serde_json::from_slice(&fs::read(&path)?)?) };
                read().map_err(|cause| Error::Invalid(format!("{}: {cause}", path.display())))?
            }
            // The first release wrote no such file, and readied the heads after any step but the last.
            Some((step, _)) => {
                let earlier = earlier.and_then(|earlier| serde_json::from_value::<Config>(earlier).ok());
                let earlier = earlier.as_ref().unwrap_or(config);
                Objective::at(earlier, earlier.train.steps.min(step + 1))
            }
        };
        Ok(Self { checkpoint, objective })
    }
}

impl Objective {
    /// Writes it into a checkpoint's folder.
    pub(super) fn save(self, dir: &Path) -> Result<()> {
        let path = dir.join(FILE);
        fs::write(&path, format!("\"{self}\"\n"))
            .map_err(|cause| Error::Invalid(format!("{}: {cause}", path.display())))
    }

    /// The objective that is planned for `step`, counted from 1.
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
