//! The `[reward]` table, and the pipeline that it describes.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::advantage::OutcomeAdvantage;
use crate::{Context, Descriptor, Instance, Kind, Params, Pipeline, PipelineError, Registry, did_you_mean};

/// A component's name and parameters.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ComponentConfig {
    /// The component's name, as `progrs plugin list` shows it.
    #[serde(rename = "type")]
    pub name: String,
    /// Every other key of the table.
    #[serde(flatten)]
    pub params: Params,
}

impl ComponentConfig {
    /// The component with its default parameters.
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: name.into(), params: Params::new() }
    }
}

/// What to do when a verifier or scorer fails on one rollout.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum OnError {
    /// Stop, naming the component and the rollout.
    #[default]
    Stop,
    /// Leave the rollout out of every statistic, and count it.
    Exclude,
}

/// How rollouts become advantages.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RewardConfig {
    /// The weight of the centred process score in the advantage. 0 is outcome-only.
    pub lambda_prm: f64,
    /// The text between two steps of a solution.
    pub step_separator: String,
    /// Whether every prompt opens `<think>`. It is needed only where progrs does not see the prompts.
    pub open_think: bool,
    /// How a group's outcomes become the outcome advantage.
    pub advantage: OutcomeAdvantage,
    /// Run the scorer even when `lambda_prm` is 0, for its statistics.
    pub monitor: bool,
    /// What to do when a verifier or scorer fails on one rollout.
    pub on_error: OnError,
    /// Decides whether the final answer is right.
    pub verifier: ComponentConfig,
    /// Scores each step.
    pub scorer: ComponentConfig,
    /// Turns step scores into one process score.
    pub coherence: ComponentConfig,
    /// Sets the process score against the rest of the group.
    pub centering: ComponentConfig,
}

impl Default for RewardConfig {
    fn default() -> Self {
        Self {
            lambda_prm: 0.5,
            step_separator: "\n\n".into(),
            open_think: false,
            advantage: OutcomeAdvantage::default(),
            monitor: false,
            on_error: OnError::default(),
            verifier: ComponentConfig::named("math"),
            scorer: ComponentConfig::named("recorded"),
            coherence: ComponentConfig::named("windowed"),
            centering: ComponentConfig::named("incorrect-mean"),
        }
    }
}

/// A value under `[reward]` that cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("{key}: {message}")]
pub struct ConfigError {
    /// The dotted key from the top of the config, such as `reward.coherence.windows`.
    pub key: String,
    /// What is wrong with it.
    pub message: String,
}

impl RewardConfig {
    /// The table that configures one role.
    pub fn component(&self, kind: Kind) -> &ComponentConfig {
        match kind {
            Kind::Verifier => &self.verifier,
            Kind::Scorer => &self.scorer,
            Kind::Coherence => &self.coherence,
            Kind::Centering => &self.centering,
        }
    }

    /// Whether the scorer is built and run.
    pub fn runs_scorer(&self) -> bool {
        self.lambda_prm != 0.0 || self.monitor
    }

    /// Checks every value, and returns the config with each component's defaults written out. Builds nothing.
    pub fn resolve(&self, registry: &Registry) -> Result<Self, ConfigError> {
        let refuse = |key: &str, message: &str| ConfigError { key: key.into(), message: message.into() };
        if !(self.lambda_prm.is_finite() && self.lambda_prm >= 0.0) {
            return Err(refuse("reward.lambda_prm", "must be a finite number of at least 0"));
        }
        if self.step_separator.is_empty() {
            return Err(refuse("reward.step_separator", "must not be empty"));
        }
        let resolve = |kind| {
            let ComponentConfig { name, params } = self.component(kind);
            let params = (self.find(kind, registry)?.check)(params).map_err(|error| {
                refuse(format!("reward.{kind}.{}", error.key).trim_end_matches('.'), &error.message)
            })?;
            Ok(ComponentConfig { name: name.clone(), params })
        };
        Ok(Self {
            verifier: resolve(Kind::Verifier)?,
            scorer: resolve(Kind::Scorer)?,
            coherence: resolve(Kind::Coherence)?,
            centering: resolve(Kind::Centering)?,
            ..self.clone()
        })
    }

    /// What its user should know, if λ_PRM breaks the method's promise.
    pub fn warning(&self) -> Option<String> {
        // With the default centering, a wrong rollout's S̃ is less than 1 above a right one's. These are the least
        // by which its A_outcome is below.
        let safe = match self.advantage {
            OutcomeAdvantage::Zscore => 1.4,
            OutcomeAdvantage::Centered => 1.0,
        };
        (self.lambda_prm > safe)
            .then(|| format!("with reward.lambda_prm above {safe}, a wrong rollout can outrank a right one"))
    }

    /// Builds the components, which may load a model.
    pub fn build(&self, registry: &Registry, context: &Context) -> Result<Pipeline, PipelineError> {
        let config = self.resolve(registry)?;
        config.warning().inspect(|warning| tracing::warn!("{warning}"));
        let build = |kind| -> Result<(String, Instance), PipelineError> {
            let component = config.find(kind, registry)?;
            let label = component.label();
            match (component.build)(&config.component(kind).params, context) {
                Ok(instance) => Ok((label, instance)),
                Err(cause) => Err(PipelineError::Build { component: label, cause }),
            }
        };
        let (label, Instance::Verifier(verifier)) = build(Kind::Verifier)? else {
            let component = config.find(Kind::Verifier, registry)?.label();
            return Err(PipelineError::Build { component, cause: "it is not a verifier".into() });
        };
        let mut pipeline = Pipeline::labelled(label, verifier)
            .lambda_prm(config.lambda_prm)
            .step_separator(&config.step_separator)
            .open_think(config.open_think)
            .advantage(config.advantage)
            .on_error(config.on_error);
        if config.runs_scorer() {
            for kind in [Kind::Scorer, Kind::Coherence, Kind::Centering] {
                let (label, instance) = build(kind)?;
                pipeline = pipeline.with(label, instance);
            }
        }
        Ok(pipeline)
    }

    fn find<'r>(&self, kind: Kind, registry: &'r Registry) -> Result<&'r Descriptor, ConfigError> {
        let name = &self.component(kind).name;
        registry.get(kind, name).ok_or_else(|| {
            let known: Vec<&str> = registry.iter().filter(|c| c.kind == kind).map(|c| &*c.name).collect();
            let message = format!("unknown {kind} `{name}`{}", did_you_mean(name, &known));
            ConfigError { key: format!("reward.{kind}.type"), message }
        })
    }
}
