//! The keys of `[study]`, but for its arms and grid.

use schemars::JsonSchema;
use serde::Deserialize;

pub(super) const MAX_SEEDS: usize = 1000;

/// How a study is run and judged.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct StudyConfig {
    /// A list of seeds, or how many to take, counting up from `seed`.
    pub seeds: Seeds,
    /// The arm that the others are compared with. The first if left out.
    pub baseline: Option<String>,
    /// The accuracy whose cost in rollouts and tokens is reported.
    #[schemars(extend("exclusiveMinimum" = 0), range(max = 1))]
    pub target_accuracy: Option<f64>,
    /// What stays of a finished run.
    pub keep: Keep,
    /// What each run asks of Slurm.
    pub slurm: SlurmConfig,
}

/// A study's seeds, as they are written.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Seeds {
    /// So many, counting up from the config's `seed`.
    Count(#[schemars(range(min = 1, max = MAX_SEEDS))] u64),
    /// These.
    List(#[schemars(length(min = 1, max = MAX_SEEDS), extend("uniqueItems" = true))] Vec<u64>),
}

impl Default for Seeds {
    fn default() -> Self {
        Self::Count(5)
    }
}

/// What stays of a finished run. Its config, manifest and logs always do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Keep {
    /// The model, and the checkpoints from which it can take more steps.
    #[default]
    All,
    /// The model.
    Model,
    /// No weights.
    Logs,
}

/// The resources of one run. What is left out is the cluster's default.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SlurmConfig {
    /// sbatch's `--partition`.
    pub partition: Option<String>,
    /// sbatch's `--account`.
    pub account: Option<String>,
    /// sbatch's `--time`, such as `"12:00:00"`.
    pub time: Option<String>,
    /// sbatch's `--mem`, such as `"64G"`.
    pub memory: Option<String>,
    /// sbatch's `--cpus-per-task`.
    #[schemars(range(min = 1, max = 65_536))]
    pub cpus: Option<usize>,
    /// sbatch's `--gres=gpu:N`.
    #[schemars(range(max = 64))]
    pub gpus: usize,
    /// How long before its time limit a run saves and goes back into the queue.
    #[schemars(range(min = 1, max = 65_535))]
    pub save_seconds: usize,
    /// Further options of sbatch, such as `"--qos=long"`.
    pub options: Vec<String>,
}

impl Default for SlurmConfig {
    fn default() -> Self {
        Self {
            partition: None,
            account: None,
            time: None,
            memory: None,
            cpus: None,
            gpus: 0,
            save_seconds: 120,
            options: Vec::new(),
        }
    }
}
