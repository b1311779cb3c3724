//! Setting the advantages that a run stored beside those of other reward settings.

use progrs_core::{Group, ScoredGroup};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::monitors::Observed;
use crate::rows::{Cells, RowError};

/// Advantages that are this close differ only by rounding.
const TIE: f64 = 1e-9;

/// What a line of `rollouts.jsonl` has beside its group. The lists have `None` for a rollout that was excluded.
#[derive(Clone, Debug)]
pub struct Stored {
    /// The step that sampled it.
    pub step: usize,
    correct: Vec<Option<bool>>,
    process: Vec<Option<f64>>,
    advantages: Vec<Option<f64>>,
    tokens: Vec<usize>,
}

impl Stored {
    /// Reads a line of `rollouts.jsonl`.
    pub fn read(mut cells: Cells) -> Result<(Group, Self), RowError> {
        fn take<T: DeserializeOwned>(cells: &mut Cells, name: &str) -> Result<T, RowError> {
            let missing =
                format!("`{name}` is missing, so these are not the rollouts of a policy's training");
            cells.numbers(name)?.ok_or_else(|| cells.error(missing))
        }
        let stored = Self {
            advantages: take(&mut cells, "advantages")?,
            correct: take(&mut cells, "correct")?,
            process: take(&mut cells, "process")?,
            tokens: take(&mut cells, "tokens")?,
            step: take(&mut cells, "step")?,
        };
        let uneven = cells.error("its lists do not all have an item for each completion".into());
        let group = cells.into_group()?;
        let lengths =
            [stored.correct.len(), stored.process.len(), stored.advantages.len(), stored.tokens.len()];
        if lengths == [group.completions.len(); 4] { Ok((group, stored)) } else { Err(uneven) }
    }

    /// The group as the run's monitors saw it.
    pub fn observed(&self) -> Vec<Observed> {
        let observe = |i: usize| {
            let (correct, process, advantage) = (self.correct[i]?, self.process[i]?, self.advantages[i]?);
            Some(Observed { correct, process, advantage, tokens: self.tokens[i] })
        };
        (0..self.tokens.len()).filter_map(observe).collect()
    }

    /// The group as they would have seen it, had it been `replayed`.
    pub fn observed_as(&self, replayed: &ScoredGroup) -> Vec<Observed> {
        Observed::group(replayed, self.tokens.iter().copied())
    }

    /// How the advantages of the `replayed` group differ.
    pub fn change(&self, replayed: &ScoredGroup) -> Change {
        Change::between(self.advantages.iter().map(|a| a.unwrap_or(0.0)).collect(), replayed.advantages())
    }
}

/// One group's advantages under two settings. An excluded rollout has 0.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Change {
    /// As the run stored them.
    pub before: Vec<f64>,
    /// As they were replayed.
    pub after: Vec<f64>,
    /// For each rollout, whether it has moved between negative, zero and positive.
    pub sign_changed: Vec<bool>,
    /// For each rollout, whether it has moved between below, level with and above any other of the group.
    pub rank_changed: Vec<bool>,
}

impl Change {
    fn between(before: Vec<f64>, after: Vec<f64>) -> Self {
        let sign = |value: f64| i8::from(value > TIE) - i8::from(value < -TIE);
        let pairs = || before.iter().zip(&after);
        let overtakes = |(was, is): (&f64, &f64)| pairs().any(|(w, i)| sign(was - w) != sign(is - i));
        Self {
            sign_changed: pairs().map(|(&was, &is)| sign(was) != sign(is)).collect(),
            rank_changed: pairs().map(overtakes).collect(),
            before,
            after,
        }
    }

    /// Whether any sign or rank has changed.
    pub fn is_notable(&self) -> bool {
        self.sign_changed.iter().chain(&self.rank_changed).any(|&changed| changed)
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_shift_changes_signs_and_a_swap_changes_ranks() {
        let shifted = Change::between(vec![1.0, 0.0, -0.25], vec![1.5, 0.5, 0.25]);
        assert_eq!((shifted.sign_changed, shifted.rank_changed), (vec![false, true, true], vec![false; 3]));
        let swapped = Change::between(vec![1.0, -0.25, -0.5], vec![1.0, -0.5, -0.25]);
        assert_eq!((swapped.sign_changed, swapped.rank_changed), (vec![false; 3], vec![false, true, true]));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn scale_and_rounding_change_nothing(drawn in vec((-3..4i8, -1e-12..1e-12), 0..9), scale in 0.01..100.0) {
            let before = drawn.iter().map(|&(a, _)| f64::from(a)).collect();
            let after = drawn.iter().map(|&(a, noise)| scale * f64::from(a) + noise).collect();
            prop_assert!(!Change::between(before, after).is_notable());
        }
    }
}
