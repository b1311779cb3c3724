//! A problem and its steps as a PRM reads them.

use progrs_core::Rollout;
use progrs_model::{Marked, ModelFiles, Part, Splicer, Turn};
use rayon::prelude::*;

use super::Format;
use crate::{Error, Result};

/// A solution's tokens, up to the last one at which a score is read.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Encoded {
    /// No more than the PRM's context.
    pub tokens: Vec<u32>,
    /// For each step that ends within the context, the index at which its score is read.
    pub marks: Vec<usize>,
    /// The steps after those. They are not read, and score 0.
    pub unread: usize,
}

impl Encoded {
    /// As [`Batch::marked`](progrs_model::Batch::marked) takes it.
    pub fn marked(&self) -> Marked<'_> {
        Marked { tokens: &self.tokens, marks: &self.marks }
    }

    /// A score for every step: those that were `read`, and then a `zero` for each that was not.
    pub(super) fn completed<T: Clone>(&self, read: Option<&Vec<T>>, zero: T) -> Vec<T> {
        read.into_iter().flatten().cloned().chain(std::iter::repeat_n(zero, self.unread)).collect()
    }
}

/// How a family lays out its input.
pub(super) enum Layout {
    /// One exchange in the chat template, in whose answer a marker follows each step.
    Answer { system: &'static str, marker: u32 },
    /// An exchange for each step, which is answered with a plus.
    Dialogue { plus: u32 },
    /// BOS and the problem's line; then each line alone, and a newline.
    Lines { bos: u32, newline: u32 },
    /// Any BOS, the problem and each step, all encoded alone.
    Pieces { after_problem: Vec<u32>, after_step: Vec<u32> },
}

impl Layout {
    pub fn pieces(splicer: &Splicer, separator: &str, after_problem: bool) -> Result<Self> {
        let after_step = splicer.trusted(separator)?;
        if after_step.is_empty() {
            return Err(Error::Invalid(format!("the PRM's step separator {separator:?} has no tokens")));
        }
        Ok(Self::Pieces {
            after_problem: if after_problem { after_step.clone() } else { Vec::new() },
            after_step,
        })
    }
}

/// Turns solutions into tokens. Whatever a step spells, it is only text, and has exactly one mark.
pub struct Encoder {
    splicer: Splicer,
    layout: Layout,
    context: usize,
}

impl Encoder {
    /// The encoder of a PRM of ours, on the tokenizer of `files`, that reads up to `context` tokens.
    pub fn for_format(files: &ModelFiles, format: &Format, context: usize) -> Result<Self> {
        let splicer = Splicer::load(files)?;
        let layout = Layout::pieces(&splicer, &format.step_separator, true)?;
        Self::new(splicer, layout, context)
    }

    pub(super) fn new(splicer: Splicer, layout: Layout, context: usize) -> Result<Self> {
        let encoder = Self { splicer, layout, context: usize::MAX };
        let (one, two) = (encoder.encode("problem", &["one"])?, encoder.encode("problem", &["one", "two"])?);
        if !two.tokens.starts_with(&one.tokens) {
            return Err(Error::Invalid(
                "the PRM's chat template rewrites a turn when another follows it".into(),
            ));
        }
        Ok(Self { context, ..encoder })
    }

    /// The most tokens that are read.
    pub fn context(&self) -> usize {
        self.context
    }

    pub(super) fn splicer(&self) -> &Splicer {
        &self.splicer
    }

    /// Encodes one solution.
    pub fn encode(&self, problem: &str, steps: &[impl AsRef<str>]) -> Result<Encoded> {
        let steps: Vec<&str> = steps.iter().map(AsRef::as_ref).collect();
        let (mut tokens, mut marks) =
            if steps.is_empty() { Default::default() } else { self.lay_out(problem, &steps)? };
        marks.retain(|&mark| mark < self.context);
        tokens.truncate(marks.last().map_or(0, |last| last + 1));
        Ok(Encoded { tokens, unread: steps.len() - marks.len(), marks })
    }

    /// Encodes each rollout's problem and steps.
    pub fn encode_all(&self, rollouts: &[Rollout]) -> Result<Vec<Encoded>> {
        rollouts.par_iter().map(|rollout| self.encode(rollout.problem, rollout.steps)).collect()
    }

    fn lay_out(&self, problem: &str, steps: &[&str]) -> Result<(Vec<u32>, Vec<usize>)> {
        let splicer = &self.splicer;
        match &self.layout {
            &Layout::Answer { system, marker } => {
                let answer = steps.iter().flat_map(|step| [Part::Text(step), Part::Marker(marker)]);
                let turn = |role, text| (role, vec![Part::Text(text)]);
                Ok(splicer.chat(&[
                    turn("system", system),
                    turn("user", problem),
                    ("assistant", answer.collect()),
                ])?)
            }
            &Layout::Dialogue { plus } => {
                let first = format!("{problem} {}", steps[0]);
                let said = [&*first].into_iter().chain(steps[1..].iter().copied());
                let exchange =
                    |text| [("user", vec![Part::Text(text)]), ("assistant", vec![Part::Marker(plus)])];
                let (tokens, pluses) = splicer.chat(&said.flat_map(exchange).collect::<Vec<Turn>>())?;
                Ok((tokens, pluses.into_iter().map(|plus| plus.saturating_sub(1)).collect()))
            }
            &Layout::Lines { bos, newline } => {
                let start = [vec![bos], splicer.text(&format!("{problem}\n"))?].concat();
                append_steps(start, steps, |tokens, step| {
                    for line in step.split('\n') {
                        tokens.extend(splicer.text(line)?.into_iter().chain([newline]));
                    }
                    Ok(())
                })
            }
            Layout::Pieces { after_problem, after_step } => {
                let start = [Vec::from_iter(splicer.bos()), splicer.text(problem)?, after_problem.clone()];
                append_steps(start.concat(), steps, |tokens, step| {
                    tokens.extend(splicer.text(step)?.iter().chain(after_step));
                    Ok(())
                })
            }
        }
    }
}

/// Marks the last of the tokens that `append` adds for each step.
fn append_steps(
    mut tokens: Vec<u32>,
    steps: &[&str],
    append: impl Fn(&mut Vec<u32>, &str) -> Result<()>,
) -> Result<(Vec<u32>, Vec<usize>)> {
    let marks = steps.iter().map(|step| append(&mut tokens, step).map(|()| tokens.len() - 1));
    let marks = marks.collect::<Result<_>>()?;
    Ok((tokens, marks))
}
