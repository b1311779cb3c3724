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
}

/// What the decoder computes in one pass.
///
/// A prompt is computed once for all of its completions, and the start that all prompts have in common,
/// such as a system prompt or worked examples, once for all prompts. Completion tokens are numbered in the
/// order given.
#[derive(Default)]
pub struct Batch {
    pub(crate) tokens: Vec<u32>,
    pub(crate) positions: Vec<u32>,
    pub(crate) segments: Segments,
    /// The segment in which each prompt ends.
    pub(crate) prompts: Vec<usize>,
    /// Every completion token, and the row that predicts it.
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
        let common =
            if groups.len() > 1 { common_start(groups.iter().map(|group| group.prompt)) } else { &[] };
        let root = batch.push(common, 0, None);
        for Continuations { prompt, completions } in groups {
            let segment =
                batch.push(&prompt[common.len()..], common.len(), root).expect("the prompt is not empty");
            batch.prompts.push(segment);
            for completion in completions {
                // The last token predicts nothing, so it needs no row.
                let Some((_, inputs)) = completion.split_last() else { continue };
                let (prompt_end, first) = (batch.segments.rows(segment).end, batch.tokens.len());
                batch.push(inputs, prompt.len(), Some(segment));
                batch.targets.extend(*completion);
                batch.predictors.extend(
                    [prompt_end - 1].into_iter().chain(first..batch.tokens.len()).map(|row| row as u32),
                );
            }
        }
        Ok(batch)
    }

    /// The tokens that the decoder computes.
    pub fn rows(&self) -> usize {
        self.tokens.len()
    }

    /// Adds `tokens` after `parent`, and returns the segment that now ends the sequence.
    fn push(&mut self, tokens: &[u32], position: usize, parent: Option<usize>) -> Option<usize> {
        if tokens.is_empty() {
            return parent;
        }
        self.segments.0.push((self.tokens.len()..self.tokens.len() + tokens.len(), parent));
        self.tokens.extend(tokens);
        self.positions.extend((position..position + tokens.len()).map(|position| position as u32));
        Some(self.segments.len() - 1)
    }
}

/// The longest start that all of the prompts have.
pub fn common_start<'a>(prompts: impl IntoIterator<Item = &'a [u32]>) -> &'a [u32] {
    let shorten = |common: &'a [u32], prompt: &'a [u32]| {
        &common[..common.iter().zip(prompt).take_while(|(a, b)| a == b).count()]
    };
    prompts.into_iter().reduce(shorten).unwrap_or_default()
}
