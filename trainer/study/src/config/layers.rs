//! Merging a config's layers, and turning them into a checked [`Config`].

use std::sync::Arc;

use progrs_core::{Kind, Registry};
use serde_json::Value;

use super::document::{Document, Presets};
use super::schema::conform;
use super::tree::{Node, Shape};
use super::{Config, ConfigError};
use crate::problems::SourceTable;

/// The longest chain of `extends`.
const MAX_CHAIN: usize = 64;

/// The defaults, a file or preset with all that it extends, and `--set` values, merged but not yet checked.
#[derive(Clone, Debug)]
pub struct Layers {
    name: String,
    label: String,
    merged: Node,
    schema: Arc<Value>,
}

impl Layers {
    /// Reads the file or preset `spec`, if there is one, and lays `sets`, each `KEY=VALUE`, on top.
    pub fn read(presets: Presets, spec: Option<&str>, sets: &[String]) -> Result<Self, ConfigError> {
        Self::read_over(Value::Object(Default::default()), presets, spec, sets)
    }

    /// As [`read`](Self::read), with the tables of `base` between the defaults and the file.
    pub fn read_over(
        base: Value,
        presets: Presets,
        spec: Option<&str>,
        sets: &[String],
    ) -> Result<Self, ConfigError> {
        let find =
            |spec| Document::find(spec, None, presets).map_err(|message| ConfigError::new("config", message));
        let document = spec.map(find).transpose()?;
        let (name, label) = match &document {
            Some(document) => (document.name(), document.label()),
            None => ("default".into(), "the default config".into()),
        };
        let defaults =
            serde_json::to_value(Config::default()).expect("the defaults have no path or map key to fail on");
        let mut merged = Node::from_json(defaults);
        lay(&mut merged, Node::from_json(base));
        for layer in chain(document, presets)?.into_iter().rev() {
            lay(&mut merged, layer);
        }
        // All of `sets` are one layer, so that a parameter may come before the `type` that it belongs to.
        let mut overrides = Node::from_json(Value::Object(Default::default()));
        for set in sets {
            let set = Node::from_set(set)?;
            prepare_source(&mut overrides, &set);
            overrides.merge(set, |_, _| false);
        }
        lay(&mut merged, overrides);
        Ok(Self { name, label, merged, schema: Config::schema().into() })
    }

    /// The file's stem or the preset's name; `default` if there is neither.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The config with everything checked and resolved except the components under `[reward]`.
    pub fn config(&self) -> Result<Config, ConfigError> {
        self.check(self.merged.clone())
    }

    /// The whole config, checked, with absolute paths and each component's defaults written out. Builds nothing.
    pub fn resolve(&self, registry: &Registry) -> Result<Config, ConfigError> {
        let mut tree = self.merged.clone();
        for kind in Kind::ALL {
            if let Some(table) = tree.get_mut("reward").and_then(|reward| reward.get_mut(kind.as_str()))
                && let Some(component) = table.get("type").and_then(|name| registry.get(kind, name.as_str()?))
            {
                // The component itself refuses unknown parameters, and `type` is not among its own.
                let parameters = serde_json::json!({ "properties": component.schema["properties"] });
                conform(table, &format!("reward.{kind}"), &parameters, &self.schema)?;
            }
        }
        let config = self.check(tree)?;
        let reward =
            config.reward.resolve(registry).map_err(|error| self.blame(&error.key, &error.message))?;
        if reward.step_separator.split("\\n").all(str::is_empty) {
            tracing::warn!(
                "reward.step_separator is a backslash and an n; for a line break, write \"\\n\" in double quotes, \
                 as in --set 'reward.step_separator=\"\\n\"'"
            );
        }
        Ok(Config { reward, ..config })
    }

    /// An error about the dotted `key`, at the place that wrote it.
    pub fn blame(&self, key: &str, message: &str) -> ConfigError {
        ConfigError::new(self.merged.place_of(key).unwrap_or(&self.label), format!("{key}: {message}"))
    }

    pub(super) fn get(&self, key: &str) -> Option<&Node> {
        self.merged.at(key)
    }

    pub(super) fn take(&mut self, table: &str) -> Option<Node> {
        self.merged.remove(table)
    }

    /// These layers, with more on top.
    pub(super) fn with(&self, layers: impl IntoIterator<Item = Node>) -> Self {
        let mut all = self.clone();
        layers.into_iter().for_each(|layer| lay(&mut all.merged, layer));
        all
    }

    fn check(&self, mut tree: Node) -> Result<Config, ConfigError> {
        if tree.get("study").is_some() {
            return Err(self.blame("study", "this is a study, and not one run; `progrs study` runs it"));
        }
        conform(&mut tree, "", &self.schema, &self.schema)?;
        let config: Config = serde_path_to_error::deserialize(tree.to_json())
            .map_err(|error| self.blame(&error.path().to_string(), &error.inner().to_string()))?;
        config.check_rules().map_err(|error| self.blame(&error.key, &error.message))?;
        Ok(config)
    }
}

/// A document and then its ancestors, each without its `extends`.
fn chain<'a>(mut next: Option<Document<'a>>, presets: Presets<'a>) -> Result<Vec<Node>, ConfigError> {
    let (mut documents, mut layers) = (Vec::new(), Vec::new());
    while let Some(document) = next.take() {
        let mut layer = document.parse()?;
        documents.push(document);
        if let Some(extends) = layer.remove("extends") {
            let refuse =
                |message: String| ConfigError::new(&extends.origin.place, format!("extends: {message}"));
            let spec =
                extends.as_str().ok_or_else(|| refuse("expected one preset or path, in quotes".into()))?;
            let parent = Document::find(spec, documents.last(), presets).map_err(refuse)?;
            if documents.iter().any(|document| document.is(&parent)) {
                let labels: Vec<String> = documents.iter().chain([&parent]).map(Document::label).collect();
                return Err(refuse(format!("this makes a cycle: {}", labels.join(" -> "))));
            }
            if documents.len() == MAX_CHAIN {
                return Err(refuse(format!("a chain may have at most {MAX_CHAIN} configs")));
            }
            next = Some(parent);
        }
        layers.push(layer);
    }
    Ok(layers)
}

fn lay(merged: &mut Node, layer: Node) {
    prepare_source(merged, &layer);
    merged.merge(layer, changes_type);
}

/// Readies `data.train` for a table that `upper` lays on it. A string becomes the table that it stands for, so
/// that a key such as `limit` adds to it. A source of another kind goes, as a table does when its `type` changes.
fn prepare_source(lower: &mut Node, upper: &Node) {
    let table = upper
        .get("data")
        .and_then(|data| data.get("train"))
        .filter(|node| matches!(node.shape, Shape::Table(_)));
    let (Some(table), Some(source)) = (table, lower.get_mut("data").and_then(|data| data.get_mut("train")))
    else {
        return;
    };
    let kind = |source: &Node| {
        ["path", "preset", "hub", "generator"].into_iter().find(|key| source.get(key).is_some())
    };
    if let Some(text) = source.as_str() {
        let named = serde_json::to_value(SourceTable::named(text)).ok().map(Node::from_json);
        let key =
            if source.origin.folder.join(text).is_file() { None } else { named.as_ref().and_then(kind) };
        source.shape = Shape::Table([(key.unwrap_or("path").into(), source.clone())].into());
    }
    if kind(table).zip(kind(source)).is_some_and(|(new, old)| new != old) {
        source.shape = Shape::Table(Default::default());
    }
}

/// Whether `upper` names another component than `lower` does, so that `lower`'s parameters must not leak in.
fn changes_type(lower: &Node, upper: &Node) -> bool {
    upper.get("type").is_some_and(|name| lower.get("type").and_then(Node::as_str) != name.as_str())
}
