//! The small text files of a model folder.

use std::fs;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::{Error, Result};

/// The top level of a JSON settings file.
pub(crate) type Object = Map<String, Value>;

/// Reads a UTF-8 file, less any byte-order mark.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    let text = fs::read_to_string(path).map_err(Error::io(path))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// Reads a file that holds one JSON object.
pub(crate) fn read(path: &Path) -> Result<Object> {
    serde_json::from_str(&read_text(path)?).map_err(|cause| Error::malformed(path, cause))
}

/// Gives the object read from `path` a type. An error names the key at fault.
pub(crate) fn typed<T: DeserializeOwned>(path: &Path, object: &Object) -> Result<T> {
    serde_path_to_error::deserialize(object).map_err(|cause| Error::malformed(path, cause))
}

/// Whether `key` holds something that Python takes as true.
pub(crate) fn is_set(object: &Object, key: &str) -> bool {
    match object.get(key) {
        None | Some(Value::Null) => false,
        Some(Value::Bool(set)) => *set,
        Some(Value::Number(number)) => number.as_f64() != Some(0.0),
        Some(Value::String(text)) => !text.is_empty(),
        Some(Value::Array(items)) => !items.is_empty(),
        Some(Value::Object(entries)) => !entries.is_empty(),
    }
}

/// Writes `value` indented, as transformers does.
pub(crate) fn write(path: &Path, value: &Value) -> Result<()> {
    fs::write(path, format!("{value:#}\n")).map_err(Error::io(path))
}
