//! Finding and parsing one TOML document: a file or a preset.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytes;
use progrs_core::did_you_mean;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::ConfigError;
use super::tree::{Node, Origin};

/// Configs that are part of the program: each one's name, such as `ablations/grpo`, and its TOML.
pub type Presets<'a> = &'a [(&'a str, &'a str)];

const MAX_BYTES: u64 = 1 << 20;

#[derive(Clone, Debug)]
pub(super) enum Document<'a> {
    File(PathBuf),
    Preset { name: &'a str, text: &'a str },
}

impl<'a> Document<'a> {
    /// What `spec` names when it is written in `parent`, or on the command line. A preset comes before a
    /// file of that very name, and that before the file with `.toml` added. A preset extends only presets.
    pub fn find(spec: &str, parent: Option<&Self>, presets: Presets<'a>) -> Result<Self, String> {
        let preset = |wanted: &str| {
            presets.iter().find(|(name, _)| *name == wanted).map(|&(name, text)| Self::Preset { name, text })
        };
        let names: Vec<&str> = presets.iter().map(|(name, _)| *name).collect();
        let hint = || did_you_mean(spec.trim_end_matches(".toml"), &names);
        let folder = match parent {
            Some(Self::Preset { name, .. }) => {
                let found = preset(spec).or_else(|| preset(&sibling(name, spec)?));
                return found.ok_or_else(|| format!("there is no preset `{spec}`{}", hint()));
            }
            Some(Self::File(path)) => path.parent().unwrap_or(Path::new("")),
            None => Path::new(""),
        };
        let path = folder.join(super::paths::expand_home(spec));
        let file = |path: PathBuf| (path.exists() && !path.is_dir()).then_some(Self::File(path));
        let holds_settings =
            |file: Self| file.parse().is_ok_and(|table| table.to_json() != serde_json::json!({}));
        if preset(spec).is_some() && file(path.clone()).is_some_and(holds_settings) {
            tracing::warn!("`{spec}` is taken for the preset; the file of that name is `./{spec}`");
        }
        let found =
            preset(spec).or_else(|| file(path.clone())).or_else(|| file(path.with_added_extension("toml")));
        found.ok_or_else(|| {
            format!("there is no file {} and no preset of that name{}", path.display(), hint())
        })
    }

    /// The file's stem, or the preset's name.
    pub fn name(&self) -> String {
        match self {
            Self::File(path) => path.file_stem().unwrap_or_default().to_string_lossy().into(),
            Self::Preset { name, .. } => (*name).into(),
        }
    }

    /// What errors call it.
    pub fn label(&self) -> String {
        match self {
            Self::File(path) => path.display().to_string(),
            Self::Preset { name, .. } => format!("preset {name}"),
        }
    }

    /// Whether both are one document, however their paths are spelled.
    pub fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::File(a), Self::File(b)) => {
                a.canonicalize().is_ok_and(|a| b.canonicalize().is_ok_and(|b| a == b))
            }
            (Self::Preset { name: a, .. }, Self::Preset { name: b, .. }) => a == b,
            _ => false,
        }
    }

    pub fn parse(&self) -> Result<Node, ConfigError> {
        let label = self.label();
        let (text, folder) = match self {
            Self::File(path) => {
                let text = read(path).map_err(|error| ConfigError::new(&label, error.to_string()))?;
                (text, path.parent().map(Path::to_owned).unwrap_or_default())
            }
            Self::Preset { text, .. } => ((*text).to_owned(), PathBuf::new()),
        };
        let line_ends: Vec<usize> = text.match_indices('\n').map(|(offset, _)| offset).collect();
        let line = |offset| line_ends.partition_point(|&end| end < offset);
        let place = |offset| format!("{label}:{}", line(offset) + 1);
        let table = DeTable::parse(&text).map_err(|error| {
            let offset = error.span().map_or(0, |span| span.start);
            let source = text.lines().nth(line(offset)).unwrap_or_default().trim();
            let source = source.replace(char::is_control, " ");
            ConfigError::new(
                place(offset),
                format!("not valid TOML: {}, in `{source:.100}`", error.message()),
            )
        })?;
        let root = Spanned::new(table.span(), DeValue::Table(table.into_inner()));
        Ok(Node::from_toml(&root, &|offset| Origin {
            place: place(offset),
            folder: folder.clone(),
            typed: None,
        }))
    }
}

fn read(path: &Path) -> std::io::Result<String> {
    let mut bytes = Vec::new();
    DecodeReaderBytes::new(File::open(path)?).take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(std::io::Error::other("a config may be at most 1 MiB; is this a data file?"));
    }
    String::from_utf8(bytes).map_err(|error| std::io::Error::other(format!("save it as UTF-8: {error}")))
}

/// The name of the preset at the relative path `spec` from the preset `name`.
fn sibling(name: &str, spec: &str) -> Option<String> {
    let mut parts: Vec<&str> = name.split('/').collect();
    parts.pop();
    for part in spec.strip_suffix(".toml").unwrap_or(spec).split('/') {
        match part {
            "." => {}
            ".." => drop(parts.pop()?),
            _ => parts.push(part),
        }
    }
    Some(parts.join("/"))
}
