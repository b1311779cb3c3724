//! A loss on the order of the steps of one problem's solutions.
//!
//! Cross-entropy alone spends a small batch's gradient on how hard its few problems happen to be. That cancels in a
//! pair of steps of the same problem, which is also all that the method ever compares.

use crate::prm::sigmoid;

/// Pairs are formed within runs of this many steps, which bounds the work for a very large group.
const MAX_STEPS: usize = 1024;

/// The mean of softplus(z_worse − z_better) over the pairs of steps of one problem, each weighted by the gap between
/// its labels; and its derivative by each logit. A problem's steps are adjacent in all three lists.
pub(super) fn loss(problems: &[usize], labels: &[f64], logits: &[f64]) -> (f64, Vec<f64>) {
    let (mut sum, mut weights, mut slopes) = (0.0, 0.0, vec![0.0; logits.len()]);
    let indices: Vec<usize> = (0..logits.len()).collect();
    for steps in
        indices.chunk_by(|&a, &b| problems[a] == problems[b]).flat_map(|steps| steps.chunks(MAX_STEPS))
    {
        for &better in steps {
            for &worse in steps.iter().filter(|&&worse| labels[worse] < labels[better]) {
                let (weight, margin) = (labels[better] - labels[worse], logits[worse] - logits[better]);
                let slope = weight * sigmoid(margin);
                (sum, weights) = (sum + weight * super::objective::softplus(margin), weights + weight);
                slopes[worse] += slope;
                slopes[better] -= slope;
            }
        }
    }
    // A batch with one faint pair must not count as much as one with many clear ones.
    let weights = weights.max(1.0);
    (sum / weights, slopes.into_iter().map(|slope| slope / weights).collect())
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn only_steps_of_one_problem_are_compared() {
        let (value, slopes) = loss(&[0, 0, 1], &[1.0, 0.0, 0.5], &[2.0, 2.0, 9.0]);
        assert_eq!((value, slopes), (2f64.ln(), vec![-0.5, 0.5, 0.0]));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn the_slopes_are_its_derivative_and_a_shift_changes_nothing(
            steps in vec((0..=4u8, -5.0..5.0), 1..12),
            shift in -9.0..9.0,
        ) {
            let problems: Vec<usize> = (0..steps.len()).map(|index| index / 5).collect();
            let (labels, logits): (Vec<f64>, Vec<f64>) = steps.iter().map(|&(y, z)| (f64::from(y) / 4.0, z)).unzip();
            let moved = |by: &dyn Fn(usize) -> f64| {
                loss(&problems, &labels, &logits.iter().enumerate().map(|(i, z)| z + by(i)).collect::<Vec<_>>()).0
            };
            let (value, slopes) = loss(&problems, &labels, &logits);
            prop_assert!((moved(&|i| shift * problems[i] as f64) - value).abs() < 1e-9);
            for (index, slope) in slopes.into_iter().enumerate() {
                prop_assert!(((moved(&|i| 1e-6 * f64::from(i == index)) - value) / 1e-6 - slope).abs() < 1e-5);
            }
        }
    }
}
