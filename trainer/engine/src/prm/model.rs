//! Running a PRM on many solutions.

use std::collections::BTreeMap;

use progrs_core::Rollout;
use progrs_model::{Batch, Decoder, common_start};

use super::{Encoded, Encoder, Head};
use crate::Result;
use crate::out_of_memory::Phase;

/// The default of [`Prm::batch_tokens`].
pub const BATCH_TOKENS: usize = 1024;

/// For each step of a solution, its quantiles in ascending order, or its one probability.
pub type Steps = Vec<Vec<f64>>;

/// A PRM in memory.
pub struct Prm {
    /// Its input.
    pub encoder: Encoder,
    /// Its body.
    pub decoder: Decoder,
    /// Its output.
    pub head: Head,
    /// The most tokens in one forward pass, unless a single solution has more. On the CPU it changes no score.
    pub batch_tokens: usize,
}

impl Prm {
    /// From parts that are in memory. [`Checkpoint::load`](super::Checkpoint::load) reads them from files.
    pub fn new(encoder: Encoder, decoder: Decoder, head: Head) -> Self {
        Self { encoder, decoder, head, batch_tokens: BATCH_TOKENS }
    }

    /// The scores of every step of each rollout. Steps that end past the PRM's context score 0.
    pub fn quantiles(&self, rollouts: &[Rollout]) -> Result<Vec<Steps>> {
        self.run(&self.encoder.encode_all(rollouts)?)
    }

    /// As [`quantiles`](Self::quantiles), for solutions that are encoded already.
    ///
    /// They are taken in the order of their tokens, so that those which start alike share a pass, in which
    /// what they have in common is computed once.
    pub fn run(&self, solutions: &[Encoded]) -> Result<Vec<Steps>> {
        let distinct = distinct(solutions);
        let mut scores = BTreeMap::new();
        for pass in passes(&distinct, self.batch_tokens) {
            let batch = Batch::marked(&pass.iter().map(|solution| solution.marked()).collect::<Vec<_>>())?;
            let states = self.decoder.states(&batch).map_err(|error| Phase::Scoring.blame(error))?;
            let mut rows = self.head.scores(&states)?.into_iter();
            for &solution in pass {
                scores.insert(solution, rows.by_ref().take(solution.marks.len()).collect::<Steps>());
            }
        }
        let zeros = vec![0.0; self.head.output.bias.elem_count()];
        let steps = |solution: &Encoded| solution.completed(scores.get(solution), zeros.clone());
        Ok(solutions.iter().map(steps).collect())
    }
}

/// The solutions that have a step to read, once each and in order.
pub(super) fn distinct(solutions: &[Encoded]) -> Vec<&Encoded> {
    let mut distinct: Vec<_> = solutions.iter().filter(|solution| !solution.marks.is_empty()).collect();
    distinct.sort_unstable();
    distinct.dedup();
    distinct
}

/// Cuts sorted solutions into runs whose prefix trees have up to `budget` tokens, or hold one solution.
pub(crate) fn passes<'a>(
    sorted: &'a [&'a Encoded],
    budget: usize,
) -> impl Iterator<Item = &'a [&'a Encoded]> {
    let mut rows = sorted.first().map_or(0, |first| first.tokens.len());
    sorted.chunk_by(move |previous, next| {
        rows += next.tokens.len() - common_start([&previous.tokens[..], &next.tokens[..]]).len();
        let fits = rows <= budget;
        if !fits {
            rows = next.tokens.len();
        }
        fits
    })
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
        fn passes_are_as_full_as_the_budget_allows(all in vec(vec(0..2u32, 1..9), 0..20), budget in 1..30usize) {
            let encode = |tokens: &Vec<u32>| Encoded { tokens: tokens.clone(), marks: vec![tokens.len() - 1], unread: 0 };
            let solutions: Vec<_> = all.iter().map(encode).collect();
            let sorted = distinct(&solutions);
            let rows = |pass: &[&Encoded]| Batch::marked(&pass.iter().map(|s| s.marked()).collect::<Vec<_>>()).unwrap().rows();
            let mut start = 0;
            for pass in passes(&sorted, budget) {
                prop_assert!(pass.len() == 1 || rows(pass) <= budget);
                prop_assert!(sorted.get(start..=start + pass.len()).is_none_or(|more| rows(more) > budget));
                start += pass.len();
            }
            prop_assert_eq!(start, sorted.len());
        }
    }
}
