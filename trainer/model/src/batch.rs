//! Sequences packed into rows with no padding, and with what they share laid down once.

use std::ops::Range;

use crate::{Error, Result};

/// A prompt and the completions that continue it.
#[derive(Clone, Debug)]
pub struct Continuations<'a> {
    /// At least one token.
    pub prompt: &'a [u32],
    /// Any number, of any length.
    pub completions: Vec<&'a [u32]>,
}

/// A sequence, and the places in it at which the decoder's state is wanted.
#[derive(Clone, Copy, Debug)]
pub struct Marked<'a> {
    /// The whole sequence.
    pub tokens: &'a [u32],
    /// Indices into `tokens`.
    pub marks: &'a [usize],
}

/// Runs of rows that form a forest: each continues its parent.
#[derive(Default)]
pub(crate) struct Segments(Vec<(Range<usize>, Option<usize>)>);

impl Segments {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn rows(&self, segment: usize) -> Range<usize> {
        self.0[segment].0.clone()
    }

    /// The segment and its ancestors, oldest first.
    pub fn lineage(&self, segment: usize) -> Vec<usize> {
        let mut lineage: Vec<_> = std::iter::successors(Some(segment), |&child| self.0[child].1).collect();
        lineage.reverse();
        lineage
    }

    /// The rows that the segment's last token sees.
    pub fn context(&self, segment: usize) -> Vec<Range<usize>> {
        self.lineage(segment).into_iter().map(|segment| self.rows(segment)).collect()
    }

    /// Its [`context`](Self::context), row by row. They ascend, as a segment is laid down after its parent.
    pub fn context_rows(&self, segment: usize) -> Vec<u32> {
        self.context(segment).into_iter().flatten().map(|row| row as u32).collect()
    }
}

/// What the decoder computes in one pass.
///
/// The sequences are laid down as a prefix tree, so whatever they start with in common is computed once: a
/// system prompt or worked examples for all prompts, a prompt for all of its completions, and the first
/// steps on which completions agree. Completion tokens are numbered in the order given.
#[derive(Default)]
pub struct Batch {
    pub(crate) tokens: Vec<u32>,
    pub(crate) positions: Vec<u32>,
    pub(crate) segments: Segments,
    /// The segment in which each prompt ends.
    pub(crate) prompts: Vec<usize>,
    /// Every completion token, and the row that predicts it; or no tokens, and the marked rows.
    pub(crate) targets: Vec<u32>,
    pub(crate) predictors: Vec<u32>,
}

impl Batch {
    /// Packs the groups. An empty prompt is an error.
    pub fn new(groups: &[Continuations]) -> Result<Self> {
        if groups.iter().any(|group| group.prompt.is_empty()) {
            return Err(Error::Invalid("a prompt has no tokens".into()));
        }
        let mut batch = Self::default();
        let prompts: Vec<_> = groups.iter().map(|group| group.prompt).collect();
        batch.prompts = batch.insert(&prompts, 0, None).into_iter().flatten().collect();
        for (index, Continuations { prompt, completions }) in groups.iter().enumerate() {
            // The last token predicts nothing, so it needs no row.
            let inputs: Vec<_> =
                completions.iter().map(|tokens| &tokens[..tokens.len().saturating_sub(1)]).collect();
            let ends = batch.insert(&inputs, prompt.len(), Some(batch.prompts[index]));
            for (completion, end) in completions.iter().zip(ends.into_iter().flatten()) {
                let rows = batch.segments.context(end).into_iter().flatten().skip(prompt.len() - 1);
                batch.predictors.extend(rows.take(completion.len()).map(|row| row as u32));
                batch.targets.extend(*completion);
            }
        }
        Ok(batch)
    }

    /// Packs sequences for [`Decoder::states`](crate::Decoder::states), which has a row for each mark, in
    /// order. Tokens past a sequence's last mark are not computed. A mark past its end is an error.
    pub fn marked(sequences: &[Marked]) -> Result<Self> {
        let needed =
            sequences.iter().map(|s| s.tokens.get(..s.marks.iter().max().map_or(0, |last| last + 1)));
        let needed: Vec<_> = needed
            .collect::<Option<_>>()
            .ok_or_else(|| Error::Invalid("a mark lies past its sequence".into()))?;
        let mut batch = Self::default();
        for (sequence, end) in sequences.iter().zip(batch.insert(&needed, 0, None)) {
            let rows: Vec<usize> =
                end.into_iter().flat_map(|end| batch.segments.context(end)).flatten().collect();
            batch.predictors.extend(sequence.marks.iter().map(|&mark| rows[mark] as u32));
        }
        Ok(batch)
    }

    /// The tokens that the decoder computes.
    pub fn rows(&self) -> usize {
        self.tokens.len()
    }

    /// Lays down the prefix tree of `sequences`, which start at `position` after the segment `parent`.
    /// Returns the segment in which each ends.
    fn insert(&mut self, sequences: &[&[u32]], position: usize, parent: Option<usize>) -> Vec<Option<usize>> {
        let mut ends = vec![parent; sequences.len()];
        let mut sorted: Vec<usize> = (0..sequences.len()).collect();
        sorted.sort_by_key(|&index| sequences[index]);
        // Sequences that agree up to a depth, and the segment that ends there.
        let mut forks = vec![(&sorted[..], 0, parent)];
        while let Some((members, depth, parent)) = forks.pop() {
            for branch in members.chunk_by(|&a, &b| sequences[a].get(depth) == sequences[b].get(depth)) {
                let run = common_start(branch.iter().map(|&index| &sequences[index][depth..]));
                if run.is_empty() {
                    continue;
                }
                let segment = Some(self.segments.len());
                self.segments.0.push((self.tokens.len()..self.tokens.len() + run.len(), parent));
                self.tokens.extend(run);
                self.positions.extend((position + depth..).take(run.len()).map(|position| position as u32));
                branch.iter().for_each(|&index| ends[index] = segment);
                forks.push((branch, depth + run.len(), segment));
            }
        }
        ends
    }
}

/// The longest start that all of the prompts have.
pub fn common_start<'a>(prompts: impl IntoIterator<Item = &'a [u32]>) -> &'a [u32] {
    let shorten = |common: &'a [u32], prompt: &'a [u32]| {
        &common[..common.iter().zip(prompt).take_while(|(a, b)| a == b).count()]
    };
    prompts.into_iter().reduce(shorten).unwrap_or_default()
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
        fn each_target_is_predicted_from_exactly_the_tokens_before_it(
            groups in vec((vec(0..2u32, 1..5), vec(vec(0..2u32, 0..6), 0..5)), 0..5),
        ) {
            let continuations: Vec<_> = groups
                .iter()
                .map(|(prompt, completions)| Continuations { prompt, completions: completions.iter().map(|c| &c[..]).collect() })
                .collect();
            let batch = Batch::new(&continuations).unwrap();
            let mut predictions = batch.predictors.iter().zip(&batch.targets);
            for (prompt, completion) in groups.iter().flat_map(|(p, completions)| completions.iter().map(move |c| (p, c))) {
                for (index, token) in completion.iter().enumerate() {
                    let (row, target) = predictions.next().map(|(&row, target)| (row as usize, target)).unwrap();
                    let segment = (0..batch.segments.len()).find(|&s| batch.segments.rows(s).contains(&row)).unwrap();
                    let seen = batch.segments.context(segment).into_iter().flatten().filter(|&other| other <= row);
                    let seen: Vec<_> = seen.map(|row| (batch.positions[row], batch.tokens[row])).collect();
                    let before: Vec<_> = (0..).zip(prompt.iter().chain(&completion[..index]).copied()).collect();
                    prop_assert_eq!((seen, target), (before, token));
                }
            }
            prop_assert!(predictions.next().is_none());
        }
    }

    #[test]
    fn shared_starts_have_one_row_each() {
        let batch = Batch::new(&[
            Continuations {
                prompt: &[1, 2, 3],
                completions: vec![&[7, 8, 9, 0], &[7, 8, 5, 0], &[7, 8, 9, 0]],
            },
            Continuations { prompt: &[1, 2, 4], completions: vec![&[7, 0]] },
        ]);
        assert_eq!(batch.unwrap().rows(), [1, 2, 3, 4, 7, 8, 9, 5, 7].len());
    }
}
