//! The built-in ways to turn step scores into S.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::advantage::{deviation, mean};
use crate::component::plain_component;
use crate::{CoherencePolicy, Component, Context, EPSILON, ParamError, Result, register};

/// The paper's coherence: a blend of the mean step score and of window means that shrink where the scores
/// inside the window disagree.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Windowed {
    /// The weight of the window scores against the plain mean, from 0 to 1.
    pub alpha_coh: f64,
    /// How strongly variation inside a window lowers its score.
    pub lambda_var: f64,
    /// Window sizes, in steps. The results of several are averaged.
    pub windows: Vec<usize>,
}

impl Default for Windowed {
    fn default() -> Self {
        Self { alpha_coh: 0.6, lambda_var: 2.0, windows: vec![3] }
    }
}

impl Windowed {
    /// cⱼ = μⱼ · exp(−λ_var · σⱼ / (μⱼ + ε))
    fn window(&self, p: &[f64]) -> f64 {
        let (mu, sigma) = (mean(p), deviation(p, p.len()));
        mu * (-self.lambda_var * sigma / (mu + EPSILON)).exp()
    }

    /// S = (1 − α_coh) · mean(p) + α_coh · mean(c)
    fn process(&self, p: &[f64]) -> f64 {
        let at_size = |&size| mean(&p.chunks(size).map(|window| self.window(window)).collect::<Vec<_>>());
        let coherence = mean(&self.windows.iter().map(at_size).collect::<Vec<_>>());
        // Only rounding can take it out of the range.
        ((1.0 - self.alpha_coh) * mean(p) + self.alpha_coh * coherence).clamp(0.0, 1.0)
    }
}

impl CoherencePolicy for Windowed {
    fn aggregate(&self, step_scores: &[&[f64]]) -> Result<Vec<f64>> {
        Self::check(self).map_err(|error| format!("{} {error}", error.key))?;
        Ok(step_scores.iter().map(|p| self.process(p)).collect())
    }
}

impl Component for Windowed {
    const NAME: &'static str = "windowed";
    const SUMMARY: &'static str = "The mean step score, lowered where neighbouring steps disagree";
    type Params = Self;

    fn check(params: &Self) -> Result<(), ParamError> {
        if !(0.0..=1.0).contains(&params.alpha_coh) {
            return Err(ParamError::new("alpha_coh", "must be from 0 to 1"));
        }
        if !(params.lambda_var.is_finite() && params.lambda_var >= 0.0) {
            return Err(ParamError::new("lambda_var", "must be a finite number of at least 0"));
        }
        if params.windows.is_empty() || params.windows.contains(&0) {
            return Err(ParamError::new("windows", "must list one or more sizes of at least 1"));
        }
        Ok(())
    }

    fn build(params: Self, _: &Context) -> Result<Self> {
        Ok(params)
    }
}

register!(coherence: Windowed);

plain_component!(coherence: Min, "min", "The lowest step score");
plain_component!(coherence: Product, "product", "The product of the step scores");
plain_component!(coherence: Last, "last", "The last step's score");

fn reduce(step_scores: &[&[f64]], combine: fn(f64, f64) -> f64) -> Result<Vec<f64>> {
    Ok(step_scores.iter().map(|p| p.iter().copied().reduce(combine).unwrap_or(0.0)).collect())
}

impl CoherencePolicy for Min {
    fn aggregate(&self, step_scores: &[&[f64]]) -> Result<Vec<f64>> {
        reduce(step_scores, f64::min)
    }
}

impl CoherencePolicy for Product {
    fn aggregate(&self, step_scores: &[&[f64]]) -> Result<Vec<f64>> {
        reduce(step_scores, |product, p| product * p)
    }
}

impl CoherencePolicy for Last {
    fn aggregate(&self, step_scores: &[&[f64]]) -> Result<Vec<f64>> {
        reduce(step_scores, |_, p| p)
    }
}
