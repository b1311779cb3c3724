//! The `[prompt]` table.

use progrs_core::ConfigError;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value};

use crate::problems::Source;

/// How a problem becomes a prompt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PromptConfig {
    /// Use the model's chat template.
    pub chat: bool,
    /// The system message of a chat. In a config file, `""` is none.
    #[serde(serialize_with = "none_as_empty", deserialize_with = "empty_as_none")]
    #[schemars(with = "String")]
    pub system: Option<String>,
    /// The text around the problem. `{problem}` and `{COLUMN}` are replaced, and every other brace stays.
    pub template: String,
    /// Variables of the chat template, such as `enable_thinking`.
    pub template_variables: Map<String, Value>,
    /// The worked examples that come before the problem.
    #[schemars(range(max = 1000))]
    pub examples: usize,
    /// Where they come from. The default is `data.train`.
    pub examples_from: Option<Source>,
}

impl PromptConfig {
    /// What starts each example in plain text: the template up to its first brace.
    pub fn label(&self) -> &str {
        self.template.split('{').next().unwrap_or_default().trim_end()
    }

    /// Checks the rules that the schema does not state. `has_stops` says whether `rollout.stop` has any string.
    pub(super) fn check(&self, has_stops: bool) -> Result<(), ConfigError> {
        let require = |holds: bool, key: &str, message: &str| match holds {
            true => Ok(()),
            false => Err(ConfigError { key: format!("prompt.{key}"), message: message.into() }),
        };
        require(self.template.contains("{problem}"), "template", "must contain `{problem}`")?;
        let has_variables = !self.template_variables.is_empty();
        require(
            self.chat || !has_variables,
            "template_variables",
            "has no effect unless prompt.chat is true",
        )?;
        for name in ["messages", "add_generation_prompt", "tools", "documents"] {
            let message = format!("`{name}` is set by progrs");
            require(!self.template_variables.contains_key(name), "template_variables", &message)?;
        }
        require(
            self.chat || self.examples == 0 || has_stops || !self.label().is_empty(),
            "template",
            "after examples in plain text a model goes on to a problem of its own, so it must be stopped: start the \
             template with a label, as in \"Question: {problem}\\nAnswer:\", or set rollout.stop",
        )
    }
}

impl Default for PromptConfig {
    fn default() -> Self {
        let system = "Please reason step by step, and put your final answer within \\boxed{}.";
        Self {
            chat: true,
            system: Some(system.into()),
            template: "{problem}".into(),
            template_variables: Map::new(),
            examples: 0,
            examples_from: None,
        }
    }
}

// TOML has no null, and leaving the key out would bring the default back.
fn none_as_empty<S: Serializer>(text: &Option<String>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(text.as_deref().unwrap_or_default())
}

fn empty_as_none<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    Ok(Some(String::deserialize(deserializer)?).filter(|text| !text.is_empty()))
}
