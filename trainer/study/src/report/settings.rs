//! The baseline's config, and where each other arm's departs from it.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::Value;

use super::subject::{Arm, Subject};

/// Values by their dotted keys.
type Keys = BTreeMap<String, String>;

/// A key, the reference's value and the arm's.
type Change = (String, Option<String>, Option<String>);

#[derive(Serialize)]
pub(super) struct Settings {
    /// The baseline, or the first arm that has started while it has not.
    reference: String,
    config: Keys,
    /// The other arms.
    arms: Vec<Changes>,
}

#[derive(Serialize)]
struct Changes {
    arm: String,
    /// `None` until one of the arm's runs starts.
    keys: Option<Vec<Change>>,
}

impl Settings {
    /// `None` if no run has started.
    pub fn of(subject: &Subject) -> Option<Self> {
        let keys = |arm: &Arm| {
            let mut keys = Keys::new();
            flatten("", &arm.started().next()?.config, &mut keys);
            keys.retain(|key, _| !subject.is_study || key != "seed");
            Some(keys)
        };
        let mut candidates = [subject.baseline].into_iter().chain(0..subject.arms.len());
        let (reference, config) = candidates.find_map(|index| Some((index, keys(&subject.arms[index])?)))?;
        let differences = |own: Keys| {
            let changed = config.keys().chain(own.keys()).filter(|&key| config.get(key) != own.get(key));
            let row = |key: &String| (key.clone(), config.get(key).cloned(), own.get(key).cloned());
            changed.collect::<BTreeSet<_>>().into_iter().map(row).collect()
        };
        let others = subject.arms.iter().enumerate().filter(|&(index, _)| index != reference);
        let arms = others
            .map(|(_, arm)| Changes { arm: arm.name.clone(), keys: keys(arm).map(differences) })
            .collect();
        Some(Self { reference: subject.arms[reference].name.clone(), config, arms })
    }
}

fn flatten(key: &str, value: &Value, keys: &mut Keys) {
    match value {
        Value::Null => {}
        Value::Object(table) => {
            for (name, value) in table {
                flatten(format!("{key}.{name}").trim_start_matches('.'), value, keys);
            }
        }
        _ => drop(keys.insert(key.into(), value.to_string())),
    }
}
