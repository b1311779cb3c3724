//! Every key of a config, with its default and its range.
//!
//! The upper limits are far above any real run. They are there so that a slip of the finger is refused before
//! it overflows a product of counts or exhausts memory.

use std::path::PathBuf;

use progrs_core::RewardConfig;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Device, PromptConfig};
use crate::eval::EvalConfig;
use crate::prm::PrmConfig;
use crate::problems::Source;

const MAX_STEPS: usize = 10_000_000;
const MAX_TOKENS: usize = 1 << 20;
const MAX_ROLLOUTS_PER_STEP: usize = 1 << 20;
const PROJECTIONS: [&str; 7] = ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"];

/// Everything that decides a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// Selects every random draw of the run.
    pub seed: u64,
    /// Dynamic libraries whose components the config may name. Loading one runs its code.
    #[schemars(extend("items" = { "type": "string", "format": "path" }))]
    pub plugins: Vec<PathBuf>,
    /// Where those libraries run.
    pub isolation: Isolation,
    /// How long one call to a plugin or a `command` component may take. 0 is no limit.
    #[schemars(range(min = 0, max = 1_000_000))]
    pub plugin_deadline_seconds: f64,
    /// How often within an hour the process of an isolated or `command` component may be started again.
    #[schemars(range(max = 1_000_000))]
    pub plugin_restarts: usize,
    /// The policy.
    pub model: ModelConfig,
    /// Low-rank adapters.
    pub lora: LoraConfig,
    /// How a problem becomes a prompt.
    pub prompt: PromptConfig,
    /// The training problems.
    pub data: DataConfig,
    /// Sampling during training.
    pub rollout: RolloutConfig,
    /// The optimiser and checkpoints.
    pub train: TrainConfig,
    /// The clipped objective.
    pub loss: LossConfig,
    /// Evaluation.
    pub eval: EvalConfig,
    /// Training and evaluating a PRM.
    pub prm: PrmConfig,
    /// How rollouts become advantages.
    pub reward: RewardConfig,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            seed: 0,
            plugins: Vec::new(),
            isolation: Isolation::default(),
            plugin_deadline_seconds: 60.0,
            plugin_restarts: 30,
            model: ModelConfig::default(),
            lora: LoraConfig::default(),
            prompt: PromptConfig::default(),
            data: DataConfig::default(),
            rollout: RolloutConfig::default(),
            train: TrainConfig::default(),
            loss: LossConfig::default(),
            eval: EvalConfig::default(),
            prm: PrmConfig::default(),
            reward: RewardConfig::default(),
        }
    }
}

/// Where a plugin's library runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Isolation {
    /// In this process, which a crash or a hang of the plugin ends.
    #[default]
    None,
    /// In a child process, which is started again after a crash or a hang.
    Process,
}

/// The number format of the forward and backward passes. Master weights are always f32.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    /// Whichever suits the device.
    #[default]
    Auto,
    /// 32-bit floats.
    F32,
    /// bfloat16.
    Bf16,
}

/// The policy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ModelConfig {
    /// A hub name or a folder.
    #[schemars(length(min = 1), extend("format" = "model"))]
    pub id: String,
    /// The hub branch, tag or commit.
    #[schemars(length(min = 1))]
    pub revision: String,
    /// The number format of the forward and backward passes.
    pub precision: Precision,
    /// Where it runs: `auto`, `cpu`, `cuda` or `cuda:N`.
    pub device: Device,
}

impl Default for ModelConfig {
    fn default() -> Self {
        Self {
            id: "HuggingFaceTB/SmolLM2-135M-Instruct".into(),
            revision: "main".into(),
            precision: Precision::Auto,
            device: Device::Auto,
        }
    }
}

/// Low-rank adapters.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LoraConfig {
    /// The adapters' rank. 0 trains all weights instead.
    #[schemars(range(max = 4096))]
    pub rank: usize,
    /// An adapter's output is scaled by `alpha / rank`. Twice the rank if left out.
    #[schemars(extend("exclusiveMinimum" = 0), range(max = 1_000_000))]
    pub alpha: Option<f64>,
    /// The projections that get an adapter.
    #[schemars(length(min = 1), extend("uniqueItems" = true, "items" = { "type": "string", "enum": PROJECTIONS }))]
    pub targets: Vec<String>,
}

impl LoraConfig {
    /// `alpha`, or its default.
    pub fn alpha(&self) -> f64 {
        self.alpha.unwrap_or(2.0 * self.rank as f64)
    }
}

impl Default for LoraConfig {
    fn default() -> Self {
        Self { rank: 0, alpha: None, targets: PROJECTIONS.map(String::from).into() }
    }
}

/// The training problems.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DataConfig {
    /// A file, a hub data set, a preset or a generator.
    pub train: Option<Source>,
    /// Draw the problems in a new seeded order on each pass, rather than in the order of the file.
    pub shuffle: bool,
}

impl Default for DataConfig {
    fn default() -> Self {
        Self { train: None, shuffle: true }
    }
}

/// Sampling during training.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RolloutConfig {
    /// Problems in one step.
    #[schemars(range(min = 1, max = 65_536))]
    pub prompts_per_step: usize,
    /// Rollouts for each problem.
    #[schemars(range(min = 1, max = 4096))]
    pub group_size: usize,
    /// A rollout is cut off at this length.
    #[schemars(range(min = 1, max = MAX_TOKENS))]
    pub max_new_tokens: usize,
    /// A rollout cannot end before this length.
    #[schemars(range(max = MAX_TOKENS))]
    pub min_new_tokens: usize,
    /// The longest prompt that is trained on.
    #[schemars(range(min = 1, max = MAX_TOKENS))]
    pub max_prompt_tokens: usize,
    /// The sampling temperature.
    #[schemars(range(min = 0.001, max = 100))]
    pub temperature: f64,
    /// Sample among the likeliest tokens that hold this much probability.
    #[schemars(extend("exclusiveMinimum" = 0), range(max = 1))]
    pub top_p: f64,
    /// Strings or special tokens that end a rollout.
    #[schemars(length(max = 256), inner(length(min = 1)))]
    pub stop: Vec<String>,
    /// Rollouts that are decoded at once. By default as many as suit the device's memory.
    #[schemars(range(min = 1, max = 65_536))]
    pub batch_size: Option<usize>,
    /// DAPO's dynamic sampling: extra rounds that replace groups of equal outcomes. 0 keeps every group.
    #[schemars(range(max = 1000))]
    pub resample_rounds: usize,
    /// DAPO's penalty, from 0 to −1 over the last fifth of the length limit.
    pub length_penalty: bool,
}

impl Default for RolloutConfig {
    fn default() -> Self {
        Self {
            prompts_per_step: 4,
            group_size: 8,
            max_new_tokens: 1024,
            min_new_tokens: 0,
            max_prompt_tokens: 1024,
            temperature: 1.0,
            top_p: 1.0,
            stop: Vec::new(),
            batch_size: None,
            resample_rounds: 0,
            length_penalty: false,
        }
    }
}

/// How the learning rate moves after the warm-up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Schedule {
    /// It stays.
    #[default]
    Constant,
    /// It falls along a line.
    Linear,
    /// It falls along half a cosine.
    Cosine,
}

/// The optimiser, AdamW, and checkpoints.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TrainConfig {
    /// Rounds of sampling, reward and update.
    #[schemars(range(min = 1, max = MAX_STEPS))]
    pub steps: usize,
    /// Steps between two checkpoints.
    #[schemars(range(min = 1, max = MAX_STEPS))]
    pub checkpoint_every: usize,
    /// Checkpoints older than the latest this many are removed.
    #[schemars(range(min = 1, max = MAX_STEPS))]
    pub keep_checkpoints: usize,
    /// The learning rate at the end of the warm-up.
    #[schemars(range(min = 0, max = 1))]
    pub learning_rate: f64,
    /// How the learning rate moves after the warm-up.
    pub schedule: Schedule,
    /// Steps over which the learning rate rises.
    #[schemars(range(max = MAX_STEPS))]
    pub warmup_steps: usize,
    /// AdamW's weight decay.
    #[schemars(range(min = 0, max = 100))]
    pub weight_decay: f64,
    /// The decay rates of AdamW's two moments.
    #[schemars(extend("items" = { "type": "number", "minimum": 0, "exclusiveMaximum": 1 }))]
    pub betas: [f64; 2],
    /// AdamW's ε.
    #[schemars(range(min = 1e-30, max = 1))]
    pub epsilon: f64,
    /// The gradient is scaled down to this norm. 0 leaves it alone.
    #[schemars(range(min = 0))]
    pub max_grad_norm: f64,
    /// Optimiser updates for each step's rollouts.
    #[schemars(range(min = 1, max = 1000))]
    pub updates_per_batch: usize,
    /// Tokens in one forward and backward pass. By default as many as suit the device's memory.
    #[schemars(range(min = 1, max = 1 << 24))]
    pub micro_batch_tokens: Option<usize>,
    /// Memory for activations. Layers past it are computed again in the backward pass. By default what the device
    /// has to spare.
    #[schemars(range(min = 0, max = 65_536))]
    pub activation_gib: Option<f64>,
}

impl Default for TrainConfig {
    fn default() -> Self {
        Self {
            steps: 50,
            checkpoint_every: 10,
            keep_checkpoints: 1,
            learning_rate: 1e-6,
            schedule: Schedule::Constant,
            warmup_steps: 0,
            weight_decay: 0.0,
            betas: [0.9, 0.999],
            epsilon: 1e-8,
            max_grad_norm: 1.0,
            updates_per_batch: 1,
            micro_batch_tokens: None,
            activation_gib: None,
        }
    }
}

/// How the tokens' losses become one number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Average {
    /// The mean over all tokens of the step, as in DAPO.
    #[default]
    Token,
    /// The mean within each rollout and then over rollouts, as in GRPO.
    Sequence,
    /// The sum over rollouts × `rollout.max_new_tokens`, as in Dr. GRPO.
    Constant,
}

/// The clipped objective.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LossConfig {
    /// The probability ratio is clipped at 1 minus this.
    #[schemars(range(min = 0, max = 1))]
    pub clip_low: f64,
    /// The probability ratio is clipped at 1 plus this.
    #[schemars(range(min = 0, max = 1_000_000))]
    pub clip_high: f64,
    /// How the tokens' losses become one number.
    pub average: Average,
    /// The weight of the KL divergence from the starting model.
    #[schemars(range(min = 0, max = 1_000_000))]
    pub kl_weight: f64,
}

impl Default for LossConfig {
    fn default() -> Self {
        Self { clip_low: 0.2, clip_high: 0.28, average: Average::Token, kl_weight: 0.0 }
    }
}

impl Config {
    /// The JSON Schema of a config, less `extends` and the parameters of components.
    pub fn schema() -> serde_json::Value {
        super::schema::of::<Self>()
    }

    /// The config as a file that loads to the same config. Fails on a path that is not UTF-8.
    pub fn to_toml(&self) -> Result<String, toml::ser::Error> {
        toml::to_string(self)
    }

    /// Where the prompt's worked examples come from, if it has any.
    pub fn examples_source(&self) -> Option<&Source> {
        self.prompt.examples_from.as_ref().or(self.data.train.as_ref()).filter(|_| self.prompt.examples > 0)
    }

    /// The config with no training problems, and the same prompts.
    pub fn without_training_data(mut self) -> Self {
        self.prompt.examples_from = self.examples_source().cloned();
        self.data.train = None;
        self
    }

    /// Checks the rules that the schema does not state.
    pub(super) fn check_rules(&self) -> Result<(), progrs_core::ConfigError> {
        let refuse = |key: &str, message| Err(progrs_core::ConfigError { key: key.into(), message });
        let RolloutConfig { prompts_per_step, group_size, min_new_tokens, max_new_tokens, .. } = self.rollout;
        self.prompt.check(!self.rollout.stop.is_empty())?;
        if self.prompt.examples > 0 && self.examples_source().is_none() {
            return refuse(
                "prompt.examples",
                "needs data.train or prompt.examples_from to take them from".into(),
            );
        }
        if min_new_tokens > max_new_tokens {
            let message = format!("must be at most rollout.max_new_tokens, which is {max_new_tokens}");
            return refuse("rollout.min_new_tokens", message);
        }
        if prompts_per_step * group_size > MAX_ROLLOUTS_PER_STEP {
            let message = format!("times rollout.group_size must be at most {MAX_ROLLOUTS_PER_STEP}");
            return refuse("rollout.prompts_per_step", message);
        }
        if self.eval.max_new_tokens > Some(MAX_TOKENS) {
            return refuse("eval.max_new_tokens", format!("must be at most {MAX_TOKENS}"));
        }
        self.prm.check()?;
        self.eval.check()
    }
}
