//! GRPO's clipped objective, one token at a time.

use progrs_study::config::{Average, LossConfig};

/// One token's term of the loss, before it is weighted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Term {
    pub loss: f64,
    /// The derivative of `loss` by the token's log-probability.
    pub slope: f64,
    /// The estimate of the KL divergence from the start model; 0 without one.
    pub kl: f64,
    pub clipped: bool,
}

/// −min(ρA, clip(ρ)A) + β · (exp(d) − d − 1), where ρ = p / p_old and d = log p_ref − log p.
pub(crate) fn term(
    config: &LossConfig,
    advantage: f64,
    log_prob: f64,
    old: f64,
    reference: Option<f64>,
) -> Term {
    let ratio = (log_prob - old).exp();
    let (free, bounded) =
        (ratio * advantage, ratio.clamp(1.0 - config.clip_low, 1.0 + config.clip_high) * advantage);
    let clipped = bounded < free;
    let (objective, objective_slope) = if clipped { (bounded, 0.0) } else { (free, free) };
    let d = reference.map_or(0.0, |reference| reference - log_prob);
    let kl = d.exp_m1() - d;
    Term {
        loss: config.kl_weight * kl - objective,
        slope: -config.kl_weight * d.exp_m1() - objective_slope,
        kl,
        clipped,
    }
}

/// What a step's loss is averaged over. It counts rollouts with no advantage too, although they cost no work.
#[derive(Clone, Copy)]
pub(crate) struct Totals {
    pub rollouts: usize,
    pub tokens: usize,
    pub max_new_tokens: usize,
}

impl Totals {
    /// The weight of each token of a rollout of `length`. No split into micro-batches can change it.
    pub fn weight(self, average: Average, length: usize) -> f64 {
        let denominator = match average {
            Average::Token => self.tokens,
            Average::Sequence => self.rollouts * length,
            Average::Constant => self.rollouts * self.max_new_tokens,
        };
        1.0 / denominator as f64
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
        fn the_slope_is_the_derivative_of_the_loss(advantage in -2.0..2.0, p in -3.0..-2.0, reference in -3.0..-2.0) {
            let config = LossConfig { kl_weight: 0.3, ..LossConfig::default() };
            let [below, at, above] = [-1e-7, 0.0, 1e-7].map(|h| term(&config, advantage, p + h, -2.5, Some(reference)));
            prop_assert!(((above.loss - below.loss) / 2e-7 - at.slope).abs() < 1e-6);
            let ratio = f64::exp(p + 2.5);
            prop_assert_eq!(at.clipped, if advantage > 0.0 { ratio > 1.28 } else { ratio < 0.8 });
        }
    }
}
