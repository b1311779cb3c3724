//! The four roles in a reward pipeline. Each takes a batch, so that a model or a plugin is called once.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::Rollout;

/// Why a component's call failed. `?` and `"text".into()` both produce one.
pub type Error = Box<dyn std::error::Error + Send + Sync>;

/// The result of a whole call. An error here always stops a run.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The result for one rollout. An error means that the component broke, never that the answer is wrong.
pub type Item<T> = std::result::Result<T, String>;

/// What became of a final answer. Only `Correct` is rewarded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// The answer equals the gold.
    Correct,
    /// The answer differs from the gold.
    Wrong,
    /// The response states no answer.
    NoAnswer,
    /// The verifier cannot tell.
    Undecided,
    /// The gold cannot be read.
    BadGold,
}

/// An outcome, with the evidence for it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    /// What became of the answer.
    #[serde(rename = "verdict")]
    pub outcome: Outcome,
    /// The answer that was found in the response.
    #[serde(default)]
    pub extracted: Option<String>,
    /// A few words on why; may be empty.
    #[serde(default)]
    pub reason: Cow<'static, str>,
}

impl Verdict {
    /// A verdict with its reason.
    pub fn new(outcome: Outcome, reason: impl Into<Cow<'static, str>>) -> Self {
        Self { outcome, extracted: None, reason: reason.into() }
    }

    /// Records the answer that was judged.
    pub fn with_extracted(self, answer: impl Into<String>) -> Self {
        Self { extracted: Some(answer.into()), ..self }
    }

    /// Whether r = 1.
    pub fn is_correct(&self) -> bool {
        self.outcome == Outcome::Correct
    }
}

impl From<bool> for Verdict {
    fn from(correct: bool) -> Self {
        Self::new(if correct { Outcome::Correct } else { Outcome::Wrong }, "")
    }
}

/// Decides whether final answers are right.
pub trait OutcomeVerifier: Send + Sync {
    /// One item per rollout, in order. An item must not depend on the rest of the batch.
    fn verify(&self, rollouts: &[Rollout]) -> Result<Vec<Item<Verdict>>>;
}

/// Scores the steps of solutions.
pub trait ProcessScorer: Send + Sync {
    /// One item per rollout, in order: scores in [0, 1], usually one per step. An item must not depend on
    /// the rest of the batch.
    fn score(&self, rollouts: &[Rollout]) -> Result<Vec<Item<Vec<f64>>>>;

    /// How many of all the rollouts that it has scored were too long for it to read to their end.
    fn overlong(&self) -> usize {
        0
    }
}

/// Turns a solution's step scores into its process score S.
pub trait CoherencePolicy: Send + Sync {
    /// One S in [0, 1] per solution, in order. The pipeline gives S = 0 to a solution with no step scores
    /// and does not pass it here.
    fn aggregate(&self, step_scores: &[&[f64]]) -> Result<Vec<f64>>;
}

/// Sets each process score against the rest of its group.
pub trait Centering: Send + Sync {
    /// One finite S̃ per rollout of a single group, in order.
    fn center(&self, scores: &[f64], correct: &[bool]) -> Result<Vec<f64>>;
}
