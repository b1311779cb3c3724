//! Which differences between two starts of a run stop it from resuming.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::Value;

use super::RunError;
use super::manifest::Manifest;
use crate::Config;

/// Keys and tables that cannot alter the results of a step, but for how its sums are rounded.
pub(crate) const FREE: &[&str] = &[
    "model.device",
    "eval.every",
    "train.steps",
    "train.checkpoint_every",
    "train.keep_checkpoints",
    "train.micro_batch_tokens",
    "train.activation_gib",
    "rollout.batch_size",
    "isolation",
    "plugin_deadline_seconds",
    "plugin_restarts",
];

/// Keys that only say where an input is, and how the name of that input's hash starts.
const LOCATIONS: &[(&str, &str)] = &[
    ("model.id", "model"),
    ("model.revision", "model"),
    ("plugins", "plugin"),
    ("prm.model", "prm.model"),
    ("prm.revision", "prm.model"),
    ("prm.train_file", "prm.train_file"),
    ("prm.eval_file", "prm.eval_file"),
];

/// Keys of which the same holds for the paths inside them.
const SOURCES: &[(&str, &str)] =
    &[("data.train", "data"), ("eval.benchmarks", "benchmark"), ("prompt.examples_from", "examples")];

/// For the scorers that run a PRM: the parameters that say only how it is reached. The `prm` scorer's model
/// is held to its hash instead.
const FREE_PARAMS: &[(&str, &[&str])] = &[
    ("prm", &["model", "revision", "base", "batch_tokens", "device"]),
    ("http", &["url", "api_key_env", "batch_size", "timeout_seconds", "retries"]),
];

/// Refuses a start of the run in `dir` that differs from the `old` one in a way that matters.
pub(super) fn refuse(dir: &Path, old: &Manifest, new: &Manifest) -> Result<(), RunError> {
    let differences = differences(old, new);
    if differences.is_empty() { Ok(()) } else { Err(RunError::Changed { dir: dir.into(), differences }) }
}

/// A line for each difference that matters.
fn differences(old: &Manifest, new: &Manifest) -> Vec<String> {
    // Reading it as a config gives the keys of later releases their defaults.
    let complete = serde_json::from_value::<Config>(old.config.clone()).and_then(serde_json::to_value);
    let mut lines = Vec::new();
    Starts { old, new }.compare("", complete.as_ref().unwrap_or(&old.config), &new.config, &mut lines);
    for name in old.inputs.keys().chain(new.inputs.keys()).collect::<BTreeSet<_>>() {
        match (old.inputs.get(name), new.inputs.get(name)) {
            (Some(was), Some(is)) if was == is => {}
            (Some(was), Some(is)) => {
                lines.push(format!("{name} has changed: its hash was {was}, and is now {is}"))
            }
            (Some(_), None) => lines.push(format!("{name} is no longer an input")),
            (None, _) => lines.push(format!("{name} is a new input")),
        }
    }
    lines
}

struct Starts<'a> {
    old: &'a Manifest,
    new: &'a Manifest,
}

impl Starts<'_> {
    fn compare(&self, key: &str, was: &Value, is: &Value, lines: &mut Vec<String>) {
        if FREE.contains(&key) || self.is_free_param(key) || self.is_hashed(key, LOCATIONS) {
            return;
        }
        // Such a run did not store what it came to, so any precision may be the one.
        if key.ends_with(".precision") && was == "auto" {
            return;
        }
        let mut descend = |name: &str, was, is| {
            self.compare(format!("{key}.{name}").trim_start_matches('.'), was, is, lines)
        };
        match (was, is) {
            // Another component has other parameters, and listing those would only bury its name.
            (Value::Object(_), Value::Object(_)) if was["type"] != is["type"] => {
                descend("type", &was["type"], &is["type"])
            }
            (Value::Object(old), Value::Object(new)) => {
                for name in old.keys().chain(new.keys().filter(|name| !old.contains_key(*name))) {
                    descend(name, &was[name], &is[name]);
                }
            }
            _ if self.are_same(key, was, is) => {}
            _ => {
                let show = |value: &Value| if value.is_null() { "not set".into() } else { value.to_string() };
                lines.push(format!("{key} was {}, and is now {}", show(was), show(is)));
            }
        }
    }

    fn is_free_param(&self, key: &str) -> bool {
        let scorer = &self.new.config["reward"]["scorer"]["type"];
        key.strip_prefix("reward.scorer.").is_some_and(|param| {
            FREE_PARAMS.iter().any(|(name, free)| scorer == name && free.contains(&param))
        })
    }

    fn are_same(&self, key: &str, was: &Value, is: &Value) -> bool {
        match (was, is) {
            (Value::Array(old), Value::Array(new)) => {
                old.len() == new.len() && old.iter().zip(new).all(|(was, is)| self.are_same(key, was, is))
            }
            (Value::Object(old), Value::Object(new)) => {
                old.keys().chain(new.keys()).all(|name| self.are_same(key, &was[name], &is[name]))
            }
            (Value::String(old), Value::String(new)) if old != new => {
                let (old, new) = (Path::new(old), Path::new(new));
                old.is_absolute()
                    && new.is_absolute()
                    && (self.is_hashed(key, SOURCES) || self.moved_along(old, new))
            }
            _ => was == is,
        }
    }

    /// Whether `key` is within one of `keys` whose input has a hash, and has kept it.
    fn is_hashed(&self, key: &str, keys: &[(&str, &str)]) -> bool {
        keys.iter().filter(|(table, _)| key.starts_with(table)).any(|(_, input)| {
            let [old, new] = [self.old, self.new].map(|start| {
                start.inputs.iter().filter(|(name, _)| name.starts_with(input)).collect::<Vec<_>>()
            });
            !old.is_empty() && old == new
        })
    }

    /// Whether a path has kept its place relative to the run folder, as when the project around both is moved.
    fn moved_along(&self, old: &Path, new: &Path) -> bool {
        let same_way_down =
            |(was, is)| old.strip_prefix(was).is_ok_and(|rest| new.strip_prefix(is) == Ok(rest));
        self.old.folder.ancestors().zip(self.new.folder.ancestors()).any(same_way_down)
    }
}
