//! Where problems come from, as a config writes it.

use std::borrow::Cow;
use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use progrs_core::did_you_mean;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::MapAccessDeserializer;
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Arithmetic, HubData, Mapping, PRESETS, Preset};

const GENERATOR: &str = "arithmetic";

/// A source's keys as they are written. Exactly one of `path`, `preset`, `hub` and `generator` is set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SourceTable {
    /// What tables and logs call it. The default is the name of the file, preset, data set or generator.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// A JSON Lines, JSON, CSV, TSV or Parquet file.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("format" = "path"))]
    pub path: Option<PathBuf>,
    /// A benchmark that is known by name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preset: Option<String>,
    /// A data set on the Hugging Face hub, as `owner/name`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hub: Option<String>,
    /// A built-in generator: `arithmetic`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub generator: Option<String>,
    /// One file of the hub data set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// A subset of the hub data set: a config of its card, or else a folder.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subset: Option<String>,
    /// A split of the hub data set, or the generator's `train` or `test`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub split: Option<String>,
    /// A branch, tag or commit of the hub data set or preset.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision: Option<String>,
    /// How many problems to generate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<usize>,
    /// How many numbers a generated problem has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub numbers: Option<usize>,
    /// The smallest number in a generated problem.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min: Option<u32>,
    /// The largest number in a generated problem.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max: Option<u32>,
    /// The generator's seed. It is apart from the run's, so that runs share their problems.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seed: Option<u64>,
    /// The columns that hold the problem and the answer, where their names are not the usual ones.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub columns: Option<Mapping>,
    /// Use only this many problems, from the start.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<usize>,
}

impl SourceTable {
    /// The table that a string stands for; see [`Source`].
    pub fn named(text: &str) -> Self {
        let some = Some(text.to_owned());
        if Source::is_path(text) {
            Self { path: Some(text.into()), ..Self::default() }
        } else if text.contains('/') {
            Self { hub: some, ..Self::default() }
        } else if text == GENERATOR {
            Self { generator: some, ..Self::default() }
        } else {
            Self { preset: some, ..Self::default() }
        }
    }

    fn origin(&self) -> Result<Origin, String> {
        let (origin, kind, own_keys): (_, _, &[&str]) = match (
            &self.path,
            &self.preset,
            &self.hub,
            &self.generator,
        ) {
            (Some(path), None, None, None) => (Origin::File(path.clone()), "path", &["columns"]),
            (None, Some(name), None, None) => {
                let data = preset(name)?.data(self.revision.clone());
                (Origin::Hub(data), "preset", &["revision", "columns"])
            }
            (None, None, Some(id), None) => (
                Origin::Hub(HubData::new(id, self)?),
                "hub",
                &["file", "subset", "split", "revision", "columns"],
            ),
            (None, None, None, Some(name)) if name == GENERATOR => {
                let keys = &["split", "count", "numbers", "min", "max", "seed"];
                (Origin::Arithmetic(Arithmetic::new(self)?), "generator", keys)
            }
            (None, None, None, Some(name)) => {
                return Err(format!("unknown generator `{name}`{}", did_you_mean(name, &[GENERATOR])));
            }
            _ => return Err("a source needs exactly one of `path`, `preset`, `hub` and `generator`".into()),
        };
        let written = serde_json::to_value(Self { path: None, ..self.clone() }).unwrap_or_default();
        let mut keys = written.as_object().into_iter().flat_map(|table| table.keys().map(String::as_str));
        match keys.find(|key| ![kind, "name", "limit"].contains(key) && !own_keys.contains(key)) {
            Some(key) => Err(format!("`{key}` does not apply to a source with `{kind}`")),
            None => Ok(origin),
        }
    }
}

fn preset(name: &str) -> Result<&'static Preset, String> {
    Preset::find(name).ok_or_else(|| {
        let known: Vec<&str> = PRESETS.iter().map(|preset| preset.name).chain([GENERATOR]).collect();
        format!("unknown preset `{name}` (a file of that name is `./{name}`){}", did_you_mean(name, &known))
    })
}

/// What a source reads.
#[derive(Clone, Debug, PartialEq)]
pub enum Origin {
    /// A local file; `-` is standard input.
    File(PathBuf),
    /// Files of a hub data set.
    Hub(HubData),
    /// The built-in generator.
    Arithmetic(Arithmetic),
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::Hub(data) => write!(f, "the hub data set `{}`", data.id),
            Self::Arithmetic(_) => write!(f, "the generator `{GENERATOR}`"),
        }
    }
}

/// A checked source of problems. A config writes it as a [`SourceTable`] or as a string, whose spelling alone
/// says what it is: a [path](Self::is_path), `owner/name` on the hub, or the name of a preset or generator.
#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    table: SourceTable,
    origin: Origin,
}

impl Source {
    /// Whether a string source names a file, and so is resolved against the config that wrote it: it has an
    /// extension of letters, or is neither a bare name nor `owner/name`.
    pub fn is_path(text: &str) -> bool {
        let is_name = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric())
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        let has_extension =
            text.rsplit_once('.').is_some_and(|(_, end)| end.chars().all(char::is_alphabetic));
        has_extension || text.split('/').count() > 2 || !text.split('/').all(is_name)
    }

    /// What tables and logs call it.
    pub fn name(&self) -> String {
        let own = match &self.origin {
            Origin::File(path) => path.file_stem().unwrap_or_default().to_string_lossy(),
            Origin::Hub(data) => match self.table.preset.as_deref().and_then(Preset::find) {
                Some(preset) => preset.name.into(),
                None => Path::new(&data.id).file_name().unwrap_or_default().to_string_lossy(),
            },
            Origin::Arithmetic(_) => GENERATOR.into(),
        };
        self.table.name.clone().unwrap_or(own.into())
    }

    /// What it reads.
    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    /// Its keys.
    pub fn table(&self) -> &SourceTable {
        &self.table
    }

    /// The same source, with at most `limit` problems if that is given.
    pub fn limited(&self, limit: Option<usize>) -> Self {
        let limit = self.table.limit.into_iter().chain(limit).min();
        Self { table: SourceTable { limit, ..self.table.clone() }, origin: self.origin.clone() }
    }
}

impl TryFrom<SourceTable> for Source {
    type Error = String;

    fn try_from(table: SourceTable) -> Result<Self, String> {
        if table.limit == Some(0) {
            return Err("`limit` must be at least 1".into());
        }
        if table.name.as_ref().is_some_and(|name| name.trim().is_empty()) {
            return Err("`name` must not be empty".into());
        }
        if table.path.as_ref().is_some_and(|path| path.as_os_str().is_empty()) {
            return Err("the path must not be empty".into());
        }
        Ok(Self { origin: table.origin()?, table })
    }
}

impl FromStr for Source {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        SourceTable::named(text).try_into()
    }
}

impl Serialize for Source {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.table.serialize(serializer)
    }
}

// By hand, because `#[serde(untagged)]` would hide which key of a table is at fault.
impl<'de> Deserialize<'de> for Source {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct StringOrTable;

        impl<'de> Visitor<'de> for StringOrTable {
            type Value = Source;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a path, a preset, a hub data set or a table")
            }

            fn visit_str<E: Error>(self, text: &str) -> Result<Source, E> {
                text.parse().map_err(E::custom)
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Source, A::Error> {
                SourceTable::deserialize(MapAccessDeserializer::new(map))?.try_into().map_err(Error::custom)
            }
        }

        deserializer.deserialize_any(StringOrTable)
    }
}

impl JsonSchema for Source {
    fn schema_name() -> Cow<'static, str> {
        "Source".into()
    }

    /// The string's format is `source`: it is a path only where [`Source::is_path`] says so.
    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({ "anyOf": [{ "type": "string", "format": "source" }, SourceTable::json_schema(generator)] })
    }
}
