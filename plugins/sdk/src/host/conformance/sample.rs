//! One input and one output type for all four kinds, so that each check is written once.

use std::borrow::Cow;

use progrs_core::{Columns, Instance, Item, Result, Verdict};

use crate::host::protocol::{WireRollout, excerpt, with_rollouts};

/// What one rollout is to every kind of component. Each kind reads its own fields.
#[derive(Clone, Debug, Default)]
pub struct Sample {
    /// The problem.
    pub problem: String,
    /// The gold answer.
    pub answer: String,
    /// What the policy wrote.
    pub completion: String,
    /// The completion's steps.
    pub steps: Vec<String>,
    /// The data row's other columns.
    pub columns: Columns,
    /// A scorer's recorded scores, and a coherence policy's input.
    pub scores: Option<Vec<f64>>,
    /// S, for a centering.
    pub process: f64,
    /// r, for a centering.
    pub correct: bool,
}

/// A component's result for one rollout.
#[derive(Clone, Debug, PartialEq)]
pub enum Output {
    /// A verifier's.
    Verdict(Verdict),
    /// A scorer's step scores, or the one number of the other two kinds.
    Numbers(Vec<f64>),
}

impl Output {
    /// Whether the two are the same, but for `tolerance` in each number.
    pub fn is_near(&self, other: &Self, tolerance: f64) -> bool {
        match (self, other) {
            (Self::Numbers(a), Self::Numbers(b)) => {
                let near = |(a, b): (&f64, &f64)| a.to_bits() == b.to_bits() || (a - b).abs() <= tolerance;
                a.len() == b.len() && a.iter().zip(b).all(near)
            }
            _ => self == other,
        }
    }
}

impl std::fmt::Display for Output {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Verdict(verdict) => write!(f, "{}", serde_json::json!(verdict)),
            Self::Numbers(numbers) => f.write_str(&excerpt(&format!("{numbers:?}"))),
        }
    }
}

impl Sample {
    /// What a message calls this sample, as `instance` sees it.
    pub(super) fn name(&self, instance: &Instance) -> String {
        match instance {
            Instance::Verifier(_) | Instance::Scorer(_) => {
                format!("the completion {:?} (gold {:?})", excerpt(&self.completion), excerpt(&self.answer))
            }
            Instance::Coherence(_) => {
                format!("the step scores {}", Output::Numbers(self.step_scores().into()))
            }
            Instance::Centering(_) => format!("S = {}, correct = {}", self.process, self.correct),
        }
    }

    fn step_scores(&self) -> &[f64] {
        self.scores.as_deref().unwrap_or_default()
    }

    fn wire(&self) -> WireRollout<'_> {
        WireRollout {
            problem: Cow::Borrowed(&self.problem),
            answer: Cow::Borrowed(&self.answer),
            completion: Cow::Borrowed(&self.completion),
            cut_off: false,
            steps: self.steps.iter().map(Cow::from).collect(),
            recorded: self.scores.as_deref().map(Cow::Borrowed),
            columns: Cow::Borrowed(&self.columns),
        }
    }
}

/// One call of `instance`. To a centering, the batch is one group.
pub fn run(instance: &Instance, batch: &[Sample]) -> Result<Vec<Item<Output>>> {
    let wire: Vec<WireRollout> = batch.iter().map(Sample::wire).collect();
    let numbers = |numbers: Vec<f64>| numbers.into_iter().map(|n| Ok(Output::Numbers(vec![n]))).collect();
    Ok(match instance {
        Instance::Verifier(verifier) => with_rollouts(&wire, |r| verifier.verify(r))?
            .into_iter()
            .map(|v| v.map(Output::Verdict))
            .collect(),
        Instance::Scorer(scorer) => {
            with_rollouts(&wire, |r| scorer.score(r))?.into_iter().map(|p| p.map(Output::Numbers)).collect()
        }
        Instance::Coherence(policy) => {
            numbers(policy.aggregate(&batch.iter().map(Sample::step_scores).collect::<Vec<_>>())?)
        }
        Instance::Centering(centering) => {
            let (process, correct): (Vec<f64>, Vec<bool>) =
                batch.iter().map(|s| (s.process, s.correct)).unzip();
            numbers(centering.center(&process, &correct)?)
        }
    })
}
