//! The `[eval]` table.

use progrs_core::ConfigError;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::problems::{DataError, ProblemSet, Source};

const MAX_SAMPLES: usize = 65_536;

/// What to evaluate on, and how to sample for it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct EvalConfig {
    /// The problem sets, each with a name of its own.
    pub benchmarks: Vec<Source>,
    /// Steps between evaluations in training. 0 evaluates only before and after it.
    pub every: usize,
    /// Completions per problem.
    pub samples: usize,
    /// The sampling temperature. 0 is greedy.
    pub temperature: f64,
    /// Sample from the likeliest tokens whose probabilities add up to this.
    pub top_p: f64,
    /// The longest completion. The default is `rollout.max_new_tokens`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_new_tokens: Option<usize>,
    /// Use only this many problems of each benchmark, from its start.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<usize>,
    /// The k of each pass@k to report beside pass@1. The default is `samples`.
    pub k: Vec<usize>,
}

impl Default for EvalConfig {
    fn default() -> Self {
        Self {
            benchmarks: Vec::new(),
            every: 0,
            samples: 1,
            temperature: 0.0,
            top_p: 1.0,
            max_new_tokens: None,
            limit: None,
            k: Vec::new(),
        }
    }
}

impl EvalConfig {
    /// Refuses values that the types allow but an evaluation does not. Reads no file.
    pub fn check(&self) -> Result<(), ConfigError> {
        let require = |holds: bool, key: &str, message: &str| match holds {
            true => Ok(()),
            false => Err(ConfigError { key: format!("eval.{key}"), message: message.into() }),
        };
        let Self { samples, temperature, top_p, .. } = *self;
        require(
            (1..=MAX_SAMPLES).contains(&samples),
            "samples",
            &format!("must be from 1 to {MAX_SAMPLES}"),
        )?;
        require(
            temperature.is_finite() && temperature >= 0.0,
            "temperature",
            "must be a finite number of at least 0",
        )?;
        let alike = "greedy completions are all alike, so more than 1 needs an `eval.temperature` above 0";
        require(samples == 1 || temperature > 0.0, "samples", alike)?;
        require(top_p > 0.0 && top_p <= 1.0, "top_p", "must be above 0 and at most 1")?;
        require(self.max_new_tokens != Some(0), "max_new_tokens", "must be at least 1")?;
        require(self.limit != Some(0), "limit", "must be at least 1")?;
        let in_range = self.k.iter().all(|k| (1..=samples).contains(k));
        require(in_range, "k", &format!("each must be from 1 to `eval.samples`, which is {samples}"))?;
        let names: Vec<String> = self.benchmarks.iter().map(Source::name).collect();
        names.iter().enumerate().try_for_each(|(index, name)| {
            let message = format!("two are named `{name}`; give one a `name` of its own");
            require(!names[..index].contains(name), "benchmarks", &message)
        })
    }

    /// The k above 1 for which pass@k is reported, rising.
    pub fn ks(&self) -> Vec<usize> {
        let mut ks = if self.k.is_empty() { vec![self.samples] } else { self.k.clone() };
        ks.retain(|&k| k > 1);
        ks.sort_unstable();
        ks.dedup();
        ks
    }

    /// Reads every benchmark, up to `limit`.
    pub fn load(&self) -> Result<Vec<ProblemSet>, DataError> {
        self.benchmarks.iter().map(|source| source.limited(self.limit).load()).collect()
    }
}
