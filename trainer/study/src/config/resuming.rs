//! What a config takes over from a stored run: the values that its user left to progrs, where progrs would now choose
//! others.

use serde_json::{Value, json};

use super::Layers;
use super::tree::Node;

/// The keys whose `auto` a run stores as what it came to.
const PRECISIONS: [&str; 2] = ["model.precision", "reward.scorer.precision"];

/// Each key whose default has changed, the preset that has that default if one does, and the former value.
fn former_defaults() -> [(&'static str, Option<&'static str>, Value); 2] {
    [("rollout.max_new_tokens", None, json!(128)), ("rollout.stop", Some("progrs"), json!([]))]
}

/// A key, and the value that a stored run has for it.
#[derive(Clone, Debug, PartialEq)]
pub struct Kept {
    /// Dotted.
    pub key: &'static str,
    /// The run's.
    pub value: Value,
}

impl Layers {
    /// What these layers leave open, and the run with the config `stored` has settled.
    pub fn kept_from(&self, stored: &Value) -> Vec<Kept> {
        let value = |key: &str| key.split('.').fold(stored, |table, name| &table[name]).clone();
        let former = former_defaults().into_iter().filter(|(key, _, former)| value(key) == *former);
        let precisions =
            PRECISIONS.into_iter().filter(|key| ["f32", "bf16"].map(Value::from).contains(&value(key)));
        let keys = former.map(|(key, ..)| key).chain(precisions).filter(|key| self.leaves_open(key));
        keys.map(|key| Kept { key, value: value(key) }).collect()
    }

    /// These layers, with the first of `kept` for each key that they leave open.
    pub fn keeping(&self, kept: &[Kept]) -> Self {
        let open = kept.iter().rev().filter(|kept| self.leaves_open(kept.key));
        self.with(
            open.map(|Kept { key, value }| {
                Node::from_json(value.clone()).under(&Vec::from_iter(key.split('.')))
            }),
        )
    }

    fn leaves_open(&self, key: &str) -> bool {
        let node = self.get(key);
        if PRECISIONS.contains(&key) {
            let has_prm = self.get("reward.scorer.type").and_then(Node::as_str) == Some("prm");
            return (has_prm || key == PRECISIONS[0])
                && node.is_none_or(|node| node.as_str() == Some("auto"));
        }
        let place = node.map_or("", |node| &node.origin.place);
        former_defaults().into_iter().filter(|former| former.0 == key).any(|(_, preset, _)| match preset {
            Some(preset) => place.starts_with(&format!("preset {preset}:")),
            None => place.is_empty(),
        })
    }
}
