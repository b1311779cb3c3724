//! Reading a study file: a config, and a `[study]` table that says how to vary it.

use std::collections::BTreeMap;

use progrs_core::did_you_mean;
use serde_json::{Value, json};

use super::document::Presets;
use super::schema::conform;
use super::study::{Seeds, StudyConfig};
use super::tree::{Node, Shape};
use super::{Config, ConfigError, Layers};
use crate::studies::{FORMAT_VERSION, Index, IndexedArm};

const MAX_RUNS: usize = 10_000;
const MAX_NAME: usize = 200;

/// A study, with its arms laid out but their configs not yet checked.
#[derive(Clone, Debug)]
pub struct Design {
    /// Its name, arms and seeds.
    pub index: Index,
    /// `[study]`.
    pub settings: StudyConfig,
    /// The config of each of `index.arms`.
    pub arms: Vec<Layers>,
}

/// A name, and what it changes in the study's config.
#[derive(Clone, Default)]
struct Variant {
    names: Vec<String>,
    layers: Vec<Node>,
}

impl Design {
    /// Reads the file or preset `spec`. `sets` change the file's own keys, and each arm lies on top of those.
    pub fn read(presets: Presets, spec: &str, sets: &[String]) -> Result<Self, ConfigError> {
        let whole = Layers::read(presets, Some(spec), sets)?;
        let mut base = whole.clone();
        let mut table = base.take("study").ok_or_else(|| {
            whole.blame("study", "there is no such table; a study needs [[study.arms]] or a [study.grid]")
        })?;
        let (arms, grid) = (table.remove("arms"), table.remove("grid"));
        let settings = settings(table, &whole)?;
        let seeds = seeds(&settings.seeds, &base)?;

        let mut axes = Vec::from_iter(arms.map(named_arms).transpose()?);
        axes.extend(grid.map(grid_axes).transpose()?.into_iter().flatten());
        if axes.is_empty() || axes.iter().any(Vec::is_empty) {
            return Err(whole.blame("study", "there are no arms; add [[study.arms]] or a [study.grid]"));
        }
        if axes.iter().map(Vec::len).fold(seeds.len(), usize::saturating_mul) > MAX_RUNS {
            return Err(whole.blame("study", &format!("arms × seeds may be at most {MAX_RUNS} runs")));
        }
        let variants = axes.iter().fold(vec![Variant::default()], |all, axis| product(&all, axis));
        let arms: Vec<_> = variants.iter().map(|arm| IndexedArm::named(&arm.names.join(", "))).collect();
        refuse_namesakes(&arms, &variants)?;
        warn_of_overruled(sets, &arms, &variants);

        let names: Vec<&str> = arms.iter().map(|arm| &*arm.name).collect();
        let baseline = settings.baseline.clone().unwrap_or_else(|| names[0].into());
        if !names.contains(&&*baseline) {
            let message = format!("no arm is named `{baseline}`{}", did_you_mean(&baseline, &names));
            return Err(whole.blame("study.baseline", &message));
        }
        let (name, target_accuracy) = (whole.name().into(), settings.target_accuracy);
        Ok(Self {
            index: Index { format: FORMAT_VERSION, name, baseline, seeds, arms, target_accuracy },
            settings,
            arms: variants.into_iter().map(|arm| monitored(base.with(arm.layers))).collect(),
        })
    }
}

fn settings(mut table: Node, whole: &Layers) -> Result<StudyConfig, ConfigError> {
    let mut schema = super::schema::of::<StudyConfig>();
    // They are gone by now, but a misspelling of either should be recognised.
    for key in ["arms", "grid"] {
        schema["properties"][key] = json!({});
    }
    conform(&mut table, "study", &schema, &Config::schema())?;
    serde_path_to_error::deserialize(table.to_json())
        .map_err(|error| whole.blame(&format!("study.{}", error.path()), &error.inner().to_string()))
}

fn seeds(seeds: &Seeds, base: &Layers) -> Result<Vec<u64>, ConfigError> {
    let first = base.get("seed").map(Node::to_json).unwrap_or_default();
    match (seeds, first.as_u64()) {
        (Seeds::List(seeds), Some(0)) => Ok(seeds.clone()),
        (Seeds::List(_), _) => Err(base.blame("seed", "has no effect when study.seeds is a list")),
        (Seeds::Count(count), Some(first)) if first <= i64::MAX as u64 - count => {
            Ok((first..first + count).collect())
        }
        (Seeds::Count(_), _) => Err(base.blame("seed", "expected a whole number from 0 to 2^62")),
    }
}

fn refuse(node: &Node, key: &str, message: &str) -> ConfigError {
    ConfigError::new(&node.origin.place, format!("{key}: {message}"))
}

/// Refuses what an arm may not change.
fn check_layer(layer: &Node, key: &str) -> Result<(), ConfigError> {
    match ["seed", "study", "extends"].into_iter().find_map(|name| Some((name, layer.get(name)?))) {
        Some(("seed", node)) => Err(refuse(node, key, "all arms share their seeds; set study.seeds")),
        Some((name, node)) => Err(refuse(node, key, &format!("an arm cannot have its own `{name}`"))),
        None => Ok(()),
    }
}

fn named_arms(arms: Node) -> Result<Vec<Variant>, ConfigError> {
    const KEY: &str = "study.arms";
    let Shape::List(items) = arms.shape else {
        return Err(refuse(&arms, KEY, "expected a list: start each arm with [[study.arms]] and a `name`"));
    };
    let variant = |mut layer: Node| {
        let name = layer.remove("name").ok_or_else(|| refuse(&layer, KEY, "an arm needs a `name`"))?;
        let fits = |text: &&str| {
            (1..=MAX_NAME).contains(&text.trim().chars().count()) && !text.contains(char::is_control)
        };
        let message = format!("a name is one line of 1 to {MAX_NAME} characters, in quotes");
        let text = name.as_str().filter(fits).ok_or_else(|| refuse(&name, KEY, &message))?;
        check_layer(&layer, KEY)?;
        Ok(Variant { names: vec![text.trim().into()], layers: vec![layer] })
    };
    items.into_iter().map(variant).collect()
}

/// An axis for each key, in the keys' alphabetical order.
fn grid_axes(grid: Node) -> Result<Vec<Vec<Variant>>, ConfigError> {
    let mut lists = BTreeMap::new();
    collect_lists(grid, "study.grid", &mut lists)?;
    let keys: Vec<String> = lists.keys().cloned().collect();
    let axis = |(key, values): (String, Vec<Node>)| {
        let path: Vec<&str> = key.split('.').skip(2).collect();
        // The shortest end of the key that no other has, and that says more than `type` does.
        let ends = (0..path.len()).rev().map(|start| path[start..].join("."));
        let shared = |end: &str| keys.iter().filter(|key| key.ends_with(&format!(".{end}"))).count() > 1;
        let label = ends.into_iter().find(|end| end != "type" && !shared(end)).unwrap_or(path.join("."));
        let variant = |value: Node| {
            let json = value.to_json();
            let text = json.as_str().filter(|text| !text.contains(char::is_control));
            let name = format!("{label}={}", text.map_or_else(|| json.to_string(), String::from));
            let layer = value.under(&path);
            check_layer(&layer, &key).map(|()| Variant { names: vec![name], layers: vec![layer] })
        };
        values.into_iter().map(variant).collect()
    };
    lists.into_iter().map(axis).collect()
}

/// Finds the lists of values by their dotted keys, whether or not those were written in quotes.
fn collect_lists(node: Node, key: &str, lists: &mut BTreeMap<String, Vec<Node>>) -> Result<(), ConfigError> {
    let refusal = |message| refuse(&node, key, message);
    match &node.shape {
        _ if key.split('.').count() > super::tree::MAX_KEY_DEPTH => Err(refusal("no key is that deep")),
        Shape::Table(entries) => entries
            .iter()
            .try_for_each(|(name, entry)| collect_lists(entry.clone(), &format!("{key}.{name}"), lists)),
        Shape::List(values) if !values.is_empty() && key != "study.grid" => {
            lists.insert(key.into(), values.clone()).map_or(Ok(()), |_| Err(refusal("is given twice")))
        }
        _ => Err(refusal("expected keys with lists of values, such as reward.lambda_prm = [0.25, 0.5]")),
    }
}

fn product(firsts: &[Variant], seconds: &[Variant]) -> Vec<Variant> {
    let join = |first: &Variant, second: &Variant| Variant {
        names: [&first.names[..], &second.names].concat(),
        layers: [&first.layers[..], &second.layers].concat(),
    };
    firsts.iter().flat_map(|first| seconds.iter().map(move |second| join(first, second))).collect()
}

/// Letter case does not tell folders apart on every file system.
fn refuse_namesakes(arms: &[IndexedArm], variants: &[Variant]) -> Result<(), ConfigError> {
    let mut seen = BTreeMap::new();
    for (arm, variant) in arms.iter().zip(variants) {
        if let Some(earlier) = seen.insert(arm.folder.to_lowercase(), &arm.name) {
            let message = format!("`{}` cannot be told from the earlier arm `{earlier}`", arm.name);
            return Err(refuse(&variant.layers[0], "study", &message));
        }
    }
    Ok(())
}

fn warn_of_overruled(sets: &[String], arms: &[IndexedArm], variants: &[Variant]) {
    for (key, _) in sets.iter().filter_map(|set| set.split_once('=')) {
        let sets_it = |arm: &Variant| arm.layers.iter().any(|layer| layer.at(key.trim()).is_some());
        let mut own = arms.iter().zip(variants).filter(|(_, variant)| sets_it(variant));
        if let Some((first, _)) = own.next() {
            let (name, others) = (&first.name, own.count());
            tracing::warn!("--set {key} does not reach `{name}` and {others} other arms, which set it too");
        }
    }
}

/// Has the scorer run in outcome-only arms too, so that all arms can be watched alike.
fn monitored(arm: Layers) -> Layers {
    let is_default = arm.get("reward.monitor").is_some_and(|node| node.origin.place.is_empty());
    let has_scorer = arm.get("reward.scorer.type").and_then(Node::as_str) != Some("recorded");
    let monitor = Node::from_json(Value::Bool(true)).under(&["reward", "monitor"]);
    if is_default && has_scorer { arm.with([monitor]) } else { arm }
}
