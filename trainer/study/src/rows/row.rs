//! One row, and its cells.

use std::borrow::Cow;
use std::fmt;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::{RowError, literal};

/// Where a row is in its file, counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// The line of a text file on which the row starts.
    Line(usize),
    /// A row of a Parquet file.
    Row(usize),
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line(line) => write!(f, "line {line}"),
            Self::Row(row) => write!(f, "row {row}"),
        }
    }
}

/// A row that has not been parsed.
#[derive(Clone, Copy, Debug)]
pub struct Row<'a> {
    /// The name of its file.
    pub file: &'a str,
    /// Where it is in the file.
    pub place: Place,
    /// Its text, which is a JSON object unless the file is at fault. The cells of CSV and TSV are strings.
    pub json: &'a str,
}

impl<'a> Row<'a> {
    /// Parses the row in one pass. An error names the field at fault.
    pub fn parse<T: Deserialize<'a>>(&self) -> Result<T, RowError> {
        serde_json::from_str(self.json).map_err(|error| {
            if !error.is_data() {
                return self.error(syntax_message(&error, self.json.as_bytes()));
            }
            let traced =
                serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_str(self.json));
            match traced.err().filter(|traced| traced.path().iter().len() > 0) {
                Some(traced) => self.error(format!("`{}`: {}", traced.path(), without_position(&error))),
                None => self.error(without_position(&error)),
            }
        })
    }

    /// The row's cells by name, unparsed.
    pub fn fields(&self) -> Result<Fields<'a>, RowError> {
        self.parse()
    }

    /// An error that names this row's file and place.
    pub fn error(&self, message: impl Into<String>) -> RowError {
        RowError { file: self.file.into(), place: Some(self.place), message: message.into() }
    }
}

fn without_position(error: &serde_json::Error) -> String {
    let message = error.to_string();
    message.rsplit_once(" at line ").map_or(message.clone(), |(cause, _)| cause.into())
}

/// The cause of an error in `json`, with the text around it.
pub(super) fn syntax_message(error: &serde_json::Error, json: &[u8]) -> String {
    let line = json.split(|&byte| byte == b'\n').nth(error.line().saturating_sub(1)).unwrap_or_default();
    let column = error.column().min(line.len());
    let near = String::from_utf8_lossy(&line[column.saturating_sub(20)..line.len().min(column + 10)]);
    format!("invalid JSON near `{}`: {}", near.trim().replace(char::is_control, " "), without_position(error))
}

/// Whether two column names differ only in letter case, in white space around them, or in `_`, `-` and space.
pub fn same_name(a: &str, b: &str) -> bool {
    let fold = |byte: u8| if matches!(byte, b' ' | b'-') { b'_' } else { byte.to_ascii_lowercase() };
    let (a, b) = (a.trim(), b.trim());
    a.len() == b.len() && a.bytes().map(fold).eq(b.bytes().map(fold))
}

/// The cells of a row or of a struct within it, in the file's order.
#[derive(Debug, Default)]
pub struct Fields<'a>(pub Vec<(Cow<'a, str>, Cell<'a>)>);

impl<'a> Fields<'a> {
    /// The index of the cell with this name or, failing that, the [same name](same_name).
    pub fn position(&self, name: &str) -> Option<usize> {
        let names = || self.0.iter().map(|(name, _)| name);
        names().position(|other| other == name).or_else(|| names().position(|other| same_name(other, name)))
    }

    /// The cell at [`position`](Self::position).
    pub fn get(&self, name: &str) -> Option<Cell<'a>> {
        self.position(name).map(|index| self.0[index].1)
    }

    /// The [text](Cell::text) of the cell with this name.
    pub fn text(&self, name: &str) -> Option<Cow<'a, str>> {
        self.get(name)?.text()
    }
}

/// A string that is borrowed unless it has escapes.
#[derive(Deserialize)]
struct Borrowed<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de: 'a, 'a> Deserialize<'de> for Fields<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Object;

        impl<'de> Visitor<'de> for Object {
            type Value = Fields<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a JSON object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Fields<'de>, A::Error> {
                let mut fields = Fields::default();
                while let Some((Borrowed(name), cell)) = map.next_entry()? {
                    fields.0.push((name, cell));
                }
                Ok(fields)
            }
        }

        deserializer.deserialize_map(Object)
    }
}

/// One value, as the file spells it in JSON.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(transparent)]
pub struct Cell<'a>(#[serde(borrow)] pub &'a RawValue);

impl<'a> Cell<'a> {
    /// Whether it is `null`.
    pub fn is_null(self) -> bool {
        self.0.get() == "null"
    }

    /// Whether it is a list.
    pub fn is_list(self) -> bool {
        self.0.get().starts_with('[')
    }

    /// Whether it is a struct.
    pub fn is_struct(self) -> bool {
        self.0.get().starts_with('{')
    }

    /// A string's content, or a number or boolean as it is spelled, so that `27.0` and integers of any size
    /// survive. None for `null`, a list, a struct, or a string with half of a surrogate pair.
    pub fn text(self) -> Option<Cow<'a, str>> {
        match self.0.get().as_bytes()[0] {
            b'"' => self.parse().ok().map(|Borrowed(text)| text),
            b'n' | b'[' | b'{' => None,
            _ => Some(self.0.get().into()),
        }
    }

    /// Parses the value.
    pub fn parse<T: Deserialize<'a>>(self) -> serde_json::Result<T> {
        serde_json::from_str(self.0.get())
    }

    /// The list or struct that a string spells in JSON or as Python prints it, which is how spreadsheets hold
    /// them. It must start with a string or a struct, so that the interval `[1, 2]` stays text.
    pub fn nested(self) -> Option<Box<RawValue>> {
        let start = self.0.get().strip_prefix('"')?.trim_start();
        start.starts_with(['[', '{']).then(|| literal::nested(&self.text()?))?
    }
}
