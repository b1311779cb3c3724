//! Signs that a policy is gaming its process reward.

use std::cmp::Ordering;

use progrs_core::ScoredGroup;
use progrs_core::advantage::mean;
use serde::Serialize;

use crate::prm::correlation;

/// What the monitors see of a rollout that no component failed on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Observed {
    /// r.
    pub correct: bool,
    /// S.
    pub process: f64,
    /// A.
    pub advantage: f64,
    /// The completion's length.
    pub tokens: usize,
}

impl Observed {
    /// Those of a group, whose completions have these lengths.
    pub fn group(scored: &ScoredGroup, tokens: impl IntoIterator<Item = usize>) -> Vec<Self> {
        let observe = |(rollout, tokens): (&Result<progrs_core::Scored, _>, usize)| {
            let progrs_core::Scored { assessment, advantage } = rollout.as_ref().ok()?;
            let (correct, process) = (assessment.verdict.is_correct(), assessment.process);
            Some(Self { correct, process, advantage: advantage.total, tokens })
        };
        scored.rollouts.iter().zip(tokens).filter_map(observe).collect()
    }
}

/// Figures of some groups. One that they cannot give is `None`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Monitors {
    /// The mean S of right rollouts.
    pub process_right: Option<f64>,
    /// The mean S of wrong rollouts.
    pub process_wrong: Option<f64>,
    /// The mean tokens of right rollouts.
    pub length_right: Option<f64>,
    /// The mean tokens of wrong rollouts.
    pub length_wrong: Option<f64>,
    /// Pearson's correlation of S with tokens, within groups.
    pub length_correlation: Option<f64>,
    /// The share of wrong rollouts with A > 0.
    pub wrong_positive: Option<f64>,
    /// Of the pairs of a right and a wrong rollout of one group, the share in which the wrong has the higher A.
    pub inversions: Option<f64>,
    /// The same by S.
    pub process_inversions: Option<f64>,
    /// The share of groups whose advantages are all 0.
    pub no_signal: Option<f64>,
}

fn average(values: impl Iterator<Item = f64>) -> Option<f64> {
    let values: Vec<f64> = values.collect();
    (!values.is_empty()).then(|| mean(&values))
}

impl Monitors {
    /// Takes time in proportion to the rollouts, and the logarithm of a group's size.
    pub fn of(groups: &[Vec<Observed>]) -> Self {
        let of_class = |correct: bool, value: fn(&Observed) -> f64| {
            average(groups.iter().flatten().filter(|rollout| rollout.correct == correct).map(value))
        };
        let pairs = |group: &Vec<Observed>| group.iter().map(|r| (r.process, r.tokens as f64)).collect();
        let is_silent = |group: &Vec<Observed>| group.iter().all(|rollout| rollout.advantage == 0.0);
        Self {
            process_right: of_class(true, |rollout| rollout.process),
            process_wrong: of_class(false, |rollout| rollout.process),
            length_right: of_class(true, |rollout| rollout.tokens as f64),
            length_wrong: of_class(false, |rollout| rollout.tokens as f64),
            length_correlation: correlation(&groups.iter().map(pairs).collect::<Vec<_>>()),
            wrong_positive: of_class(false, |rollout| f64::from(rollout.advantage > 0.0)),
            inversions: inversions(groups, |rollout| rollout.advantage),
            process_inversions: inversions(groups, |rollout| rollout.process),
            no_signal: average(groups.iter().map(|group| f64::from(is_silent(group)))),
        }
    }
}

fn inversions(groups: &[Vec<Observed>], value: fn(&Observed) -> f64) -> Option<f64> {
    let (mut inverted, mut pairs) = (0, 0);
    for group in groups {
        let class = |correct| group.iter().filter(move |rollout| rollout.correct == correct).map(value);
        let mut right: Vec<f64> = class(true).collect();
        right.sort_by(|a, b| a.partial_cmp(b).unwrap_or(Ordering::Equal));
        inverted += class(false).map(|wrong| right.partition_point(|&right| right < wrong)).sum::<usize>();
        pairs += right.len() * (group.len() - right.len());
    }
    (pairs > 0).then(|| inverted as f64 / pairs as f64)
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn group(rollouts: &[(bool, f64, f64, usize)]) -> Vec<Observed> {
        let observed =
            |&(correct, process, advantage, tokens)| Observed { correct, process, advantage, tokens };
        rollouts.iter().map(observed).collect()
    }

    #[test]
    fn a_wrong_rollout_that_is_long_and_well_liked_shows_in_each_figure() {
        let hacked = group(&[(true, 0.5, 0.25, 20), (false, 0.75, 0.5, 30), (false, 0.25, -1.0, 10)]);
        let monitors = Monitors::of(&[hacked, group(&[(false, 0.5, 0.0, 50)])]);
        assert!((monitors.length_correlation.unwrap() - 1.0).abs() < 1e-12);
        let expected = Monitors {
            process_right: Some(0.5),
            process_wrong: Some(0.5),
            length_right: Some(20.0),
            length_wrong: Some(30.0),
            inversions: Some(0.5),
            process_inversions: Some(0.5),
            no_signal: Some(0.5),
            ..monitors
        };
        assert_eq!(monitors, expected);
        assert!((monitors.wrong_positive.unwrap() - 1.0 / 3.0).abs() < 1e-12);
    }

    #[test]
    fn a_group_with_every_rollout_excluded_has_no_signal_and_no_other_figure() {
        let monitors = serde_json::to_value(Monitors::of(&[Vec::new()])).unwrap();
        let known: Vec<_> = monitors.as_object().unwrap().iter().filter(|(_, v)| !v.is_null()).collect();
        assert_eq!(known, [(&"no_signal".to_owned(), &1.0.into())]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn inversions_are_counted_over_all_pairs(drawn in vec(vec((any::<bool>(), -2..3i8), 0..7), 0..4)) {
            let rollout = |&(correct, a): &(bool, i8)| (correct, 0.0, f64::from(a), 1);
            let groups: Vec<_> = drawn.iter().map(|g| group(&g.iter().map(rollout).collect::<Vec<_>>())).collect();
            let pairs = drawn.iter().flat_map(|g| g.iter().flat_map(move |a| g.iter().map(move |b| (a, b))));
            let inverted: Vec<bool> = pairs.filter(|(a, b)| a.0 && !b.0).map(|(a, b)| b.1 > a.1).collect();
            let count = inverted.iter().filter(|&&inverted| inverted).count();
            let expected = (!inverted.is_empty()).then(|| count as f64 / inverted.len() as f64);
            prop_assert_eq!(Monitors::of(&groups).inversions, expected);
        }
    }
}
