//! The `[prm]` table.

use std::path::PathBuf;

use progrs_core::ConfigError;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What `progrs prm train` and `progrs prm eval` need beyond the other tables. For them `[model]` is the policy
/// that writes the solutions, and `[train]` is the PRM's optimiser.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PrmConfig {
    /// The language model that the PRM starts from, a hub name or a folder. The default is `model.id`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1), extend("format" = "model"))]
    pub model: Option<String>,
    /// The hub branch, tag or commit of `prm.model`.
    #[schemars(length(min = 1))]
    pub revision: String,
    /// Start the PRM from the warmed-up policy, in place of `prm.model`.
    pub from_policy: bool,
    /// The quantiles of a prefix's success rate that the PRM predicts, rising.
    #[schemars(length(min = 1, max = 99))]
    #[schemars(extend("items" = { "type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1 }))]
    pub quantiles: Vec<f64>,
    /// Labelled solutions to train on, in place of sampling and labelling `data.train`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1), extend("format" = "path"))]
    pub train_file: Option<PathBuf>,
    /// Solutions to evaluate on in training, after those of `eval.benchmarks`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1), extend("format" = "path"))]
    pub eval_file: Option<PathBuf>,
    /// Steps of outcome-only training that the policy gets before it writes the solutions.
    #[schemars(range(max = 10_000_000))]
    pub policy_steps: usize,
    /// The constant learning rate of those steps.
    #[schemars(range(min = 0, max = 1))]
    pub policy_learning_rate: f64,
    /// The fewest completions that a prefix's success rate rests on. Its group's own count among them.
    #[schemars(range(min = 1, max = 4096))]
    pub samples: usize,
    /// The groups of solutions that the heads are fitted to before the first update. With 0 they start at zero.
    #[schemars(range(max = 10_000_000))]
    pub probe_groups: usize,
    /// The groups of solutions in one update.
    #[schemars(range(min = 1, max = 65_536))]
    pub batch_size: usize,
    /// The learning rate of the new quantile heads. It follows `train.schedule`.
    #[schemars(range(min = 0, max = 1))]
    pub head_learning_rate: f64,
    /// The share of `train.steps`, from the start, that use cross-entropy rather than the pinball loss.
    #[schemars(range(min = 0, max = 1))]
    pub cross_entropy_share: f64,
    /// In those steps, the weight of a loss on the order of a problem's steps.
    #[schemars(range(min = 0, max = 1000))]
    pub ranking_weight: f64,
    /// In first-error F1, a step that scores below this is taken for wrong.
    #[schemars(range(min = 0, max = 1))]
    pub error_threshold: f64,
}

impl Default for PrmConfig {
    fn default() -> Self {
        Self {
            model: None,
            revision: "main".into(),
            from_policy: false,
            quantiles: vec![0.1, 0.5, 0.9],
            train_file: None,
            eval_file: None,
            policy_steps: 0,
            policy_learning_rate: 1e-6,
            samples: 8,
            probe_groups: 512,
            batch_size: 8,
            head_learning_rate: 5e-4,
            cross_entropy_share: 0.75,
            ranking_weight: 8.0,
            error_threshold: 0.5,
        }
    }
}

impl PrmConfig {
    /// Checks the rule that the schema does not state.
    pub(crate) fn check(&self) -> Result<(), ConfigError> {
        if self.quantiles.is_sorted_by(|a, b| a < b) && self.quantiles.contains(&0.5) {
            return Ok(());
        }
        Err(ConfigError {
            key: "prm.quantiles".into(),
            message: "must rise, and include the median, 0.5".into(),
        })
    }
}
