//! How a component is described and built, apart from what it does.
//!
//! Describing is cheap and building may load a model, so checking a config only ever describes.

use std::fmt;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Centering, CoherencePolicy, OutcomeVerifier, ProcessScorer, Result, did_you_mean};

/// A component's parameters, as its table in a config gives them, less `type`.
pub type Params = serde_json::Map<String, Value>;

/// The four roles.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// An [`OutcomeVerifier`].
    Verifier,
    /// A [`ProcessScorer`].
    Scorer,
    /// A [`CoherencePolicy`].
    Coherence,
    /// A [`Centering`].
    Centering,
}

impl Kind {
    /// Every kind, in pipeline order.
    pub const ALL: [Self; 4] = [Self::Verifier, Self::Scorer, Self::Coherence, Self::Centering];

    /// The kind's key under `[reward]`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Verifier => "verifier",
            Self::Scorer => "scorer",
            Self::Coherence => "coherence",
            Self::Centering => "centering",
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// What a component may know of the run that builds it.
#[derive(Clone, Debug, Default)]
pub struct Context {
    /// The run's seed.
    pub seed: u64,
}

/// A parameter that a component refuses.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct ParamError {
    /// The parameter at fault; empty if it is the table as a whole.
    pub key: String,
    /// What is wrong with it.
    pub message: String,
}

impl ParamError {
    /// Blames the parameter `key`.
    pub fn new(key: impl Into<String>, message: impl Into<String>) -> Self {
        Self { key: key.into(), message: message.into() }
    }

    /// Refuses the first key of `params` that is not among the `properties` of a JSON Schema, unless the
    /// schema sets `additionalProperties` to something other than `false`.
    pub fn refuse_unknown(params: &Params, schema: &Value) -> Result<(), Self> {
        if schema.get("additionalProperties").is_some_and(|allowed| allowed != false) {
            return Ok(());
        }
        let known: Vec<&str> =
            schema["properties"].as_object().into_iter().flat_map(|p| p.keys().map(String::as_str)).collect();
        match params.keys().find(|key| !known.contains(&key.as_str())) {
            Some(key) => {
                Err(Self::new(key, format!("unknown parameter `{key}`{}", did_you_mean(key, &known))))
            }
            None => Ok(()),
        }
    }
}

/// The parameters of a component that has none.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct NoParams {}

/// A verifier, scorer, coherence policy or centering that a config can name.
pub trait Component: Sized + 'static {
    /// The value of `type` that selects it.
    const NAME: &'static str;
    /// One line for `progrs plugin list`.
    const SUMMARY: &'static str;
    /// Its parameters. Field comments are what users see. Mark a file name with
    /// `#[schemars(extend("format" = "path"))]` to have it resolved against the config that gives it.
    type Params: Serialize + DeserializeOwned + JsonSchema;

    /// Refuses values that the parameter types allow but the component does not. Must be quick.
    fn check(_params: &Self::Params) -> Result<(), ParamError> {
        Ok(())
    }

    /// Builds the component from parameters that have passed [`check`](Self::check).
    fn build(params: Self::Params, context: &Context) -> Result<Self>;
}

/// A built component of any kind.
pub enum Instance {
    /// A verifier.
    Verifier(Box<dyn OutcomeVerifier>),
    /// A scorer.
    Scorer(Box<dyn ProcessScorer>),
    /// A coherence policy.
    Coherence(Box<dyn CoherencePolicy>),
    /// A centering.
    Centering(Box<dyn Centering>),
}

type Check = dyn Fn(&Params) -> Result<Params, ParamError> + Send + Sync;
type Build = dyn Fn(&Params, &Context) -> Result<Instance> + Send + Sync;

/// A component with its type erased: what a [`Registry`](crate::Registry) holds.
#[derive(Clone)]
pub struct Descriptor {
    /// Its role.
    pub kind: Kind,
    /// The value of `type` that selects it.
    pub name: String,
    /// One line for `progrs plugin list`.
    pub summary: String,
    /// The crate or library that it comes from.
    pub origin: String,
    /// The JSON Schema of its parameters.
    pub schema: Value,
    /// Validates parameters, and returns them with their defaults filled in.
    pub check: Arc<Check>,
    /// Builds an instance of [`kind`](Self::kind).
    pub build: Arc<Build>,
}

impl Descriptor {
    /// Describes a verifier.
    pub fn verifier<C: Component + OutcomeVerifier>() -> Self {
        Self::of::<C>(Kind::Verifier, |c| Instance::Verifier(Box::new(c)))
    }

    /// Describes a scorer.
    pub fn scorer<C: Component + ProcessScorer>() -> Self {
        Self::of::<C>(Kind::Scorer, |c| Instance::Scorer(Box::new(c)))
    }

    /// Describes a coherence policy.
    pub fn coherence<C: Component + CoherencePolicy>() -> Self {
        Self::of::<C>(Kind::Coherence, |c| Instance::Coherence(Box::new(c)))
    }

    /// Describes a centering.
    pub fn centering<C: Component + Centering>() -> Self {
        Self::of::<C>(Kind::Centering, |c| Instance::Centering(Box::new(c)))
    }

    /// What errors call it: its kind, its name and, unless it is built in, where it comes from.
    pub fn label(&self) -> String {
        let Self { kind, name, origin, .. } = self;
        match origin == env!("CARGO_PKG_NAME") {
            true => format!("the {kind} `{name}`"),
            false => format!("the {kind} `{name}` from {origin}"),
        }
    }

    fn of<C: Component>(kind: Kind, erase: fn(C) -> Instance) -> Self {
        Self {
            kind,
            name: C::NAME.into(),
            summary: C::SUMMARY.into(),
            origin: std::any::type_name::<C>().split("::").next().unwrap_or_default().replace('_', "-"),
            schema: schema::<C>(),
            check: Arc::new(|params| match serde_json::to_value(parse::<C>(params)?) {
                Ok(Value::Object(all)) => Ok(all.into_iter().filter(|(_, value)| !value.is_null()).collect()),
                _ => Err(ParamError::new("", "the component's parameters are not a struct")),
            }),
            build: Arc::new(move |params, context| C::build(parse::<C>(params)?, context).map(erase)),
        }
    }
}

fn schema<C: Component>() -> Value {
    let settings = schemars::generate::SchemaSettings::default().with(|s| s.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<C::Params>().to_value()
}

fn parse<C: Component>(params: &Params) -> Result<C::Params, ParamError> {
    ParamError::refuse_unknown(params, &schema::<C>())?;
    let parsed = serde_path_to_error::deserialize(Value::Object(params.clone())).map_err(|error| {
        let key = error.path().iter().next().map(ToString::to_string).unwrap_or_default();
        ParamError::new(key, error.inner().to_string())
    })?;
    C::check(&parsed)?;
    Ok(parsed)
}

/// Declares and registers a built-in component that has no parameters.
macro_rules! plain_component {
    ($kind:ident: $type:ident, $name:literal, $summary:literal) => {
        #[doc = concat!($summary, ".")]
        #[derive(Clone, Copy, Debug, Default)]
        pub struct $type;

        impl $crate::Component for $type {
            const NAME: &'static str = $name;
            const SUMMARY: &'static str = $summary;
            type Params = $crate::NoParams;

            fn build(_: $crate::NoParams, _: &$crate::Context) -> $crate::Result<Self> {
                Ok(Self)
            }
        }

        $crate::register!($kind: $type);
    };
}

pub(crate) use plain_component;
