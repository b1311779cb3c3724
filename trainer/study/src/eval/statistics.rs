//! pass@k, and confidence intervals for a mean over problems.

use serde::{Deserialize, Serialize};

/// The standard normal's 97.5th percentile, which makes intervals 95% ones.
const Z: f64 = 1.959963984540054;

/// The unbiased estimate of the chance that one of `k` samples is right, from `correct` right ones among
/// `samples`: 1 − C(samples − correct, k) / C(samples, k). `k` must be at most `samples`.
pub fn pass_at_k(samples: usize, correct: usize, k: usize) -> f64 {
    if k == 1 {
        return correct as f64 / samples as f64;
    }
    let wrong = samples - correct;
    1.0 - (0..k).map(|drawn| wrong.saturating_sub(drawn) as f64 / (samples - drawn) as f64).product::<f64>()
}

/// A share from 0 to 1, with its 95% confidence interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    /// The mean over the problems.
    pub value: f64,
    /// The interval's lower end.
    pub low: f64,
    /// The interval's upper end.
    pub high: f64,
}

impl Estimate {
    /// The mean of one share per problem, each of which rests on `trials` independent trials.
    ///
    /// The interval is Wilson's, with the number of trials that would give the variance seen between the
    /// problems. That is the number of problems when every share is 0 or 1, and at most `trials` times it, so
    /// that many samples of a few problems never pass for many problems. With no share, it is all of [0, 1].
    pub fn of(shares: &[f64], trials: usize) -> Self {
        if shares.is_empty() {
            return Self { value: 0.0, low: 0.0, high: 1.0 };
        }
        let problems = shares.len() as f64;
        let value = shares.iter().sum::<f64>() / problems;
        let variance = shares.iter().map(|share| (share - value).powi(2)).sum::<f64>() / problems;
        let binomial = value * (1.0 - value);
        let gain =
            if variance > 1e-12 { (binomial / variance).clamp(1.0, trials.max(1) as f64) } else { 1.0 };
        let pull = Z * Z / (problems * gain);
        let centre = (value + pull / 2.0) / (1.0 + pull);
        let radius = (pull * binomial + pull * pull / 4.0).sqrt() / (1.0 + pull);
        Self { value, low: (centre - radius).clamp(0.0, value), high: (centre + radius).clamp(value, 1.0) }
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    /// `scipy.stats.hypergeom.sf(0, samples, correct, k)`
    #[test]
    fn pass_at_k_matches_scipy() {
        let cases = [
            (8, 3, 1, 0.375),
            (8, 3, 4, 0.9285714285714286),
            (16, 1, 8, 0.5),
            (1024, 7, 100, 0.5140004340141167),
            (8, 5, 4, 1.0),
            (8, 0, 8, 0.0),
        ];
        for (samples, correct, k, expected) in cases {
            assert!((pass_at_k(samples, correct, k) - expected).abs() < 1e-12, "{samples} {correct} {k}");
        }
    }

    #[test]
    fn pass_at_k_is_the_mean_over_every_subset() {
        for (correct, k) in (0..=7).flat_map(|correct| (1..=7).map(move |k| (correct, k))) {
            let subsets: Vec<u32> =
                (0..1u32 << 7).filter(|subset| subset.count_ones() as usize == k).collect();
            let passing = subsets.iter().filter(|&subset| subset & ((1 << correct) - 1) != 0).count();
            assert!((pass_at_k(7, correct, k) - passing as f64 / subsets.len() as f64).abs() < 1e-12);
        }
    }

    /// `scipy.stats.binomtest(correct, problems).proportion_ci(method="wilson")`
    #[test]
    fn the_interval_of_zeros_and_ones_matches_scipy() {
        let cases = [
            (0, 30, 0.0, 0.11351339317396875),
            (3, 30, 0.034599888747334176, 0.2562108257918408),
            (30, 30, 0.8864866068260312, 1.0),
            (374, 500, 0.7081521755124419, 0.7840661516186281),
            (1, 1, 0.20654931437723745, 1.0),
        ];
        for (correct, problems, low, high) in cases {
            let shares: Vec<f64> = (0..problems).map(|index| f64::from(index < correct)).collect();
            // Samples that always agree add nothing, however many there are.
            for estimate in [Estimate::of(&shares, 1), Estimate::of(&shares, 64)] {
                assert!(
                    (estimate.low - low).abs() < 1e-12 && (estimate.high - high).abs() < 1e-12,
                    "{estimate:?}"
                );
            }
        }
    }

    #[test]
    fn the_interval_covers_the_truth_when_problems_differ_in_difficulty() {
        let mut rng = ChaCha8Rng::seed_from_u64(0);
        for power in [1, 4] {
            let truth = 1.0 / f64::from(power + 1);
            let mut covers = || {
                let mut share = || {
                    let chance = rng.random::<f64>().powi(power);
                    (0..8).filter(|_| rng.random_bool(chance)).count() as f64 / 8.0
                };
                let Estimate { low, high, .. } =
                    Estimate::of(&(0..40).map(|_| share()).collect::<Vec<_>>(), 8);
                (low..=high).contains(&truth)
            };
            let covered = (0..1000).filter(|_| covers()).count();
            assert!((925..=975).contains(&covered), "{covered}");
        }
    }
}
