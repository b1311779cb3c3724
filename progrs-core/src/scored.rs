//! What the pipeline returns: every intermediate value of the method.

use serde::{Serialize, Serializer};

use crate::Verdict;

/// The half of the method that looks at one rollout alone.
#[derive(Clone, Debug, PartialEq)]
pub struct Assessment {
    /// The verifier's verdict, which decides r.
    pub verdict: Verdict,
    /// The completion's steps.
    pub steps: Vec<String>,
    /// p₁…p_K; empty if the pipeline has no scorer.
    pub step_scores: Vec<f64>,
    /// The process score S.
    pub process: f64,
}

/// The half of the method that sets a rollout against its group.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Advantage {
    /// The centred process score S̃.
    pub centered: f64,
    /// A_outcome.
    pub outcome: f64,
    /// A = A_outcome + λ_PRM · S̃.
    pub total: f64,
}

/// Both halves for one rollout.
#[derive(Clone, Debug, PartialEq)]
pub struct Scored {
    /// r, the steps and S.
    pub assessment: Assessment,
    /// S̃, A_outcome and A.
    pub advantage: Advantage,
}

/// A component's failure on one rollout.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{component} failed: {message}")]
pub struct Failure {
    /// The component at fault.
    pub component: String,
    /// What it reported, or what was wrong with its output.
    pub message: String,
}

/// A group's results, in the order of its completions.
///
/// It serialises as a line of `progrs score`: an array per quantity, with `null` for an excluded rollout.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ScoredGroup {
    /// An error only under [`OnError::Exclude`](crate::OnError::Exclude).
    pub rollouts: Vec<Result<Scored, Failure>>,
}

impl ScoredGroup {
    /// The rollouts that were not excluded.
    pub fn included(&self) -> impl Iterator<Item = &Scored> {
        self.rollouts.iter().flatten()
    }

    /// A for every rollout; 0 for an excluded one.
    pub fn advantages(&self) -> Vec<f64> {
        self.column(|s| s.advantage.total).into_iter().map(Option::unwrap_or_default).collect()
    }

    fn column<'a, T>(&'a self, pick: impl Fn(&'a Scored) -> T) -> Vec<Option<T>> {
        self.rollouts.iter().map(|rollout| rollout.as_ref().ok().map(&pick)).collect()
    }
}

impl Serialize for ScoredGroup {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        use serde::ser::SerializeMap;
        let mut line = serializer.serialize_map(None)?;
        line.serialize_entry("correct", &self.column(|s| s.assessment.verdict.is_correct()))?;
        line.serialize_entry("process", &self.column(|s| s.assessment.process))?;
        line.serialize_entry("advantages", &self.column(|s| s.advantage.total))?;
        line.serialize_entry("centered", &self.column(|s| s.advantage.centered))?;
        line.serialize_entry("outcome_advantages", &self.column(|s| s.advantage.outcome))?;
        line.serialize_entry("verdicts", &self.column(|s| s.assessment.verdict.outcome))?;
        line.serialize_entry("scores", &self.column(|s| &s.assessment.step_scores))?;
        if self.rollouts.iter().any(Result::is_err) {
            let errors = self.rollouts.iter().map(|r| r.as_ref().err().map(Failure::to_string));
            line.serialize_entry("errors", &errors.collect::<Vec<_>>())?;
        }
        line.end()
    }
}
