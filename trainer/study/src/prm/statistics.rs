//! Ranking, correlation and calibration.

use std::collections::BTreeMap;

use progrs_core::advantage::mean;
use serde::Serialize;

/// A label this near a predicted quantile may be taken to lie on it.
const TIE: f64 = 0.05;

/// The chance that one of `right` scores above one of `wrong`, a tie counting half. None if either is empty.
pub(super) fn auroc(right: &[f64], wrong: &[f64]) -> Option<f64> {
    let mut wrong = wrong.to_vec();
    wrong.sort_by(f64::total_cmp);
    let halves = |score: &f64| wrong.partition_point(|w| w < score) + wrong.partition_point(|w| w <= score);
    let pairs = right.len() * wrong.len();
    (pairs > 0).then(|| right.iter().map(halves).sum::<usize>() as f64 / (2 * pairs) as f64)
}

/// Pearson's correlation, with each pair taken against the mean of its own class. None if a side is constant.
pub(crate) fn correlation(classes: &[Vec<(f64, f64)>]) -> Option<f64> {
    let (mut xy, mut xx, mut yy) = (0.0, 0.0, 0.0);
    for pairs in classes {
        let (xs, ys): (Vec<_>, Vec<_>) = pairs.iter().copied().unzip();
        let (x_mean, y_mean) = (mean(&xs), mean(&ys));
        for (x, y) in pairs.iter().map(|(x, y)| (x - x_mean, y - y_mean)) {
            (xy, xx, yy) = (xy + x * y, xx + x * x, yy + y * y);
        }
    }
    (xx > 0.0 && yy > 0.0).then(|| xy / (xx.sqrt() * yy.sqrt()))
}

/// The loss of predicting `quantile` at `level` for `label`, and its derivative by `quantile`.
pub fn pinball(level: f64, quantile: f64, label: f64) -> (f64, f64) {
    let slope = if label > quantile { -level } else { 1.0 - level };
    (slope * (quantile - label), slope)
}

/// How well predicted quantiles fit the labels of their steps. Maps are by the quantile's level.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Calibration {
    /// The share of labels at or below the predicted quantile.
    pub coverage: BTreeMap<String, f64>,
    /// The same share without and with the labels that lie within 0.05 of the prediction. Labels of exactly 0
    /// and 1 are common, so a calibrated quantile has its level within these bounds, and not at `coverage`.
    pub coverage_bounds: BTreeMap<String, [f64; 2]>,
    /// The mean pinball loss.
    pub pinball: f64,
}

impl Calibration {
    /// `steps` has each step's label, and its quantile for each of `levels`. None if it is empty.
    pub fn of(levels: &[f64], steps: &[(f64, &[f64])]) -> Option<Self> {
        let average = |head: usize, term: &dyn Fn(f64, f64) -> f64| {
            steps.iter().map(|(label, quantiles)| term(quantiles[head], *label)).sum::<f64>()
                / steps.len() as f64
        };
        let covered =
            |head, margin: f64| average(head, &|quantile, label| f64::from(label <= quantile + margin));
        let heads = || levels.iter().map(f64::to_string).enumerate();
        let loss = |head: usize| average(head, &|quantile, label| pinball(levels[head], quantile, label).0);
        (!steps.is_empty()).then(|| Self {
            coverage: heads().map(|(head, level)| (level, covered(head, 0.0))).collect(),
            coverage_bounds: heads()
                .map(|(head, level)| (level, [covered(head, -TIE), covered(head, TIE)]))
                .collect(),
            pinball: (0..levels.len()).map(loss).sum::<f64>() / levels.len() as f64,
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn auroc_is_the_mean_over_all_pairs(right in vec(0..5u8, 0..6), wrong in vec(0..5u8, 0..6)) {
            let wins: Vec<f64> =
                right.iter().flat_map(|r| wrong.iter().map(move |w| f64::from(r.cmp(w) as i8 + 1) / 2.0)).collect();
            let [right, wrong] = [right, wrong].map(|scores| scores.into_iter().map(f64::from).collect::<Vec<_>>());
            let expected = (!wins.is_empty()).then(|| wins.iter().sum::<f64>() / wins.len() as f64);
            prop_assert_eq!(auroc(&right, &wrong), expected);
        }

        #[test]
        fn the_least_pinball_loss_has_its_level_within_the_bounds(labels in vec(0..=4u8, 1..30), level in 0.05..0.95) {
            let fit = |quantile: u8| {
                let quantile = [f64::from(quantile) / 4.0];
                let steps: Vec<_> = labels.iter().map(|&label| (f64::from(label) / 4.0, &quantile[..])).collect();
                Calibration::of(&[level], &steps).unwrap()
            };
            let best = (0..=4).map(fit).min_by(|a, b| a.pinball.total_cmp(&b.pinball)).unwrap();
            let [low, high] = best.coverage_bounds[&level.to_string()];
            prop_assert!(low <= level && level <= high);
        }
    }

    #[test]
    fn correlation_ignores_what_differs_between_classes() {
        let classes = [vec![(0.0, 1.0), (1.0, 0.0)], vec![(10.0, 11.0), (11.0, 10.0)]];
        assert!((correlation(&classes).unwrap() + 1.0).abs() < 1e-12);
        assert!((correlation(&[classes.concat()]).unwrap() - 99.0 / 101.0).abs() < 1e-12);
        assert_eq!(correlation(&[vec![(0.1, 1.0), (0.1, 2.0), (0.1, 4.0)]]), None);
    }
}
