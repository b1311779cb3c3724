//! The built-in ways to set S against the rest of its group.

use crate::advantage::{OutcomeAdvantage, mean};
use crate::component::plain_component;
use crate::{Centering, Result};

plain_component!(centering: IncorrectMean, "incorrect-mean", "Wrong rollouts lose their mean S; right ones keep S");
plain_component!(centering: Uncentered, "none", "S as it is: the paper's ablation");
plain_component!(centering: PerOutcome, "per-outcome", "Right and wrong rollouts each lose their own mean S");
plain_component!(centering: CorrectZscore, "correct-zscore", "S is z-scored among right rollouts; wrong ones get 0 (PAPO)");

/// The scores of the rollouts whose correctness is `outcome`.
fn class(scores: &[f64], correct: &[bool], outcome: bool) -> Vec<f64> {
    scores.iter().zip(correct).filter(|(_, right)| **right == outcome).map(|(s, _)| *s).collect()
}

fn subtract(scores: &[f64], correct: &[bool], from_right: f64, from_wrong: f64) -> Vec<f64> {
    scores.iter().zip(correct).map(|(s, &right)| s - if right { from_right } else { from_wrong }).collect()
}

impl Centering for IncorrectMean {
    fn center(&self, scores: &[f64], correct: &[bool]) -> Result<Vec<f64>> {
        Ok(subtract(scores, correct, 0.0, mean(&class(scores, correct, false))))
    }
}

impl Centering for Uncentered {
    fn center(&self, scores: &[f64], _: &[bool]) -> Result<Vec<f64>> {
        Ok(scores.to_vec())
    }
}

impl Centering for PerOutcome {
    fn center(&self, scores: &[f64], correct: &[bool]) -> Result<Vec<f64>> {
        let [right, wrong] = [true, false].map(|outcome| mean(&class(scores, correct, outcome)));
        Ok(subtract(scores, correct, right, wrong))
    }
}

impl Centering for CorrectZscore {
    fn center(&self, scores: &[f64], correct: &[bool]) -> Result<Vec<f64>> {
        let mut z = OutcomeAdvantage::Zscore.of(&class(scores, correct, true)).into_iter();
        Ok(correct.iter().map(|&right| right.then(|| z.next()).flatten().unwrap_or(0.0)).collect())
    }
}
