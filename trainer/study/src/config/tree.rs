//! Config values that remember where they were written.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::Value;
use toml::Spanned;
use toml::de::DeValue;

use super::ConfigError;

/// Keys deeper than this in a `--set` are refused. The TOML parser has its own limit for files.
pub(super) const MAX_KEY_DEPTH: usize = 16;

/// Where a value was written.
#[derive(Clone, Debug, Default)]
pub(super) struct Origin {
    /// What errors call it; empty for a default.
    pub place: String,
    /// What its relative paths start from; empty for the current folder.
    pub folder: PathBuf,
    /// The text after the `=`, if this is the whole value of a `--set`.
    pub typed: Option<String>,
}

#[derive(Clone, Debug)]
pub(super) enum Shape {
    Scalar(Value),
    List(Vec<Node>),
    Table(BTreeMap<String, Node>),
}

#[derive(Clone, Debug)]
pub(super) struct Node {
    pub shape: Shape,
    pub origin: Origin,
}

impl Node {
    /// Values that no file wrote. Nulls are left out, as TOML has none.
    pub fn from_json(value: Value) -> Self {
        let shape = match value {
            Value::Array(items) => Shape::List(items.into_iter().map(Self::from_json).collect()),
            Value::Object(entries) => {
                let present = entries.into_iter().filter(|(_, value)| !value.is_null());
                Shape::Table(present.map(|(key, value)| (key, Self::from_json(value))).collect())
            }
            scalar => Shape::Scalar(scalar),
        };
        Self { shape, origin: Origin::default() }
    }

    /// `origin` gives the origin of a byte offset. Dates, `inf` and `nan` become text, as JSON has none.
    pub fn from_toml(value: &Spanned<DeValue>, origin: &dyn Fn(usize) -> Origin) -> Self {
        let number = |text: &str| match text.parse::<f64>() {
            Ok(number) if number.is_finite() => Value::from(number),
            _ => Value::from(text),
        };
        let shape = match value.get_ref() {
            DeValue::String(text) => Shape::Scalar(text.as_ref().into()),
            DeValue::Boolean(flag) => Shape::Scalar((*flag).into()),
            DeValue::Datetime(date) => Shape::Scalar(date.to_string().into()),
            DeValue::Float(float) => Shape::Scalar(number(float.as_str())),
            DeValue::Integer(integer) => {
                let whole = i128::from_str_radix(integer.as_str(), integer.radix()).ok();
                let exact = whole.and_then(serde_json::Number::from_i128);
                Shape::Scalar(exact.map_or_else(|| number(&integer.to_string()), Value::Number))
            }
            DeValue::Array(items) => {
                Shape::List(items.iter().map(|item| Self::from_toml(item, origin)).collect())
            }
            DeValue::Table(entries) => Shape::Table(
                entries
                    .iter()
                    .map(|(key, value)| (key.get_ref().to_string(), Self::from_toml(value, origin)))
                    .collect(),
            ),
        };
        Self { shape, origin: origin(value.span().start) }
    }

    /// The table that one `--set KEY=VALUE` stands for.
    pub fn from_set(set: &str) -> Result<Self, ConfigError> {
        let origin = Origin { place: format!("--set {set}"), ..Origin::default() };
        let refuse = |message| ConfigError::new(&origin.place, message);
        let (key, text) =
            set.split_once('=').ok_or_else(|| refuse("expected KEY=VALUE, such as train.steps=100"))?;
        let keys: Vec<&str> = key.split('.').map(str::trim).collect();
        if keys.contains(&"") || keys.len() > MAX_KEY_DEPTH {
            return Err(refuse("expected a dotted key before the `=`, such as train.steps"));
        }
        if keys == ["extends"] {
            return Err(refuse("`extends` can only be written in a file"));
        }
        let shape = match DeValue::parse(text.trim()) {
            Ok(value) => Self::from_toml(&value, &|_| origin.clone()).shape,
            Err(_) => Shape::Scalar(text.into()),
        };
        Ok(Self { shape, origin: Origin { typed: Some(text.into()), ..origin } }.under(&keys))
    }

    /// This value within a table for each of `keys`, the outermost first.
    pub fn under(self, keys: &[&str]) -> Self {
        let origin = Origin { typed: None, ..self.origin.clone() };
        let nest = |inner, key: &&str| Self {
            shape: Shape::Table([(key.to_string(), inner)].into()),
            origin: origin.clone(),
        };
        keys.iter().rev().fold(self, nest)
    }

    pub fn to_json(&self) -> Value {
        match &self.shape {
            Shape::Scalar(value) => value.clone(),
            Shape::List(items) => items.iter().map(Self::to_json).collect(),
            Shape::Table(entries) => {
                entries.iter().map(|(key, node)| (key.clone(), node.to_json())).collect()
            }
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        match &self.shape {
            Shape::Scalar(value) => value.as_str(),
            _ => None,
        }
    }

    /// An entry of a table, or an item of a list by its index.
    pub fn get(&self, key: &str) -> Option<&Self> {
        match &self.shape {
            Shape::Table(entries) => entries.get(key),
            Shape::List(items) => items.get(key.parse::<usize>().ok()?),
            Shape::Scalar(_) => None,
        }
    }

    /// The value of a dotted key.
    pub fn at(&self, key: &str) -> Option<&Self> {
        key.split('.').try_fold(self, Self::get)
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut Self> {
        match &mut self.shape {
            Shape::Table(entries) => entries.get_mut(key),
            _ => None,
        }
    }

    pub fn remove(&mut self, key: &str) -> Option<Self> {
        match &mut self.shape {
            Shape::Table(entries) => entries.remove(key),
            _ => None,
        }
    }

    /// Where `key`, such as `eval.benchmarks[0].path`, was written, or else the nearest table around it.
    pub fn place_of(&self, key: &str) -> Option<&str> {
        let mut parts = key.split(['.', '[', ']']).filter(|part| !part.is_empty());
        let path = std::iter::successors(Some(self), |node| node.get(parts.next()?));
        path.skip(1).map(|node| node.origin.place.as_str()).filter(|place| !place.is_empty()).last()
    }

    /// Lays `over` on top. Two tables merge unless `replaces` says of them that the upper one stands alone.
    pub fn merge(&mut self, over: Self, replaces: fn(&Self, &Self) -> bool) {
        let alone = replaces(self, &over);
        self.origin = over.origin;
        match (&mut self.shape, over.shape) {
            (Shape::Table(entries), Shape::Table(upper)) if !alone => {
                for (key, node) in upper {
                    match entries.get_mut(&key) {
                        Some(lower) => lower.merge(node, replaces),
                        None => drop(entries.insert(key, node)),
                    }
                }
            }
            (shape, upper) => *shape = upper,
        }
    }
}
