//! Holding config values to a JSON Schema, with messages for the person who wrote them.
//!
//! Only the keywords that fields use are read. Whatever else is wrong is left for deserialisation to find.

use std::path::Path;

use progrs_core::did_you_mean;
use serde_json::Value;

use super::tree::{Node, Origin, Shape};
use super::{ConfigError, paths};
use crate::problems::Source;

/// The schema of `T`, with no references in it.
pub(super) fn of<T: schemars::JsonSchema>() -> Value {
    let settings = schemars::generate::SchemaSettings::default().with(|s| s.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<T>().to_value()
}

/// Checks types, choices, ranges and keys under `node`, whose dotted key is `key`, and makes its paths
/// absolute. `root` is the schema of the whole config, in which a misplaced key is looked for.
pub(super) fn conform(node: &mut Node, key: &str, schema: &Value, root: &Value) -> Result<(), ConfigError> {
    let forms = forms(schema);
    if !forms.iter().any(|form| admits(form, node)) {
        reread(node, &forms);
    }
    let fitting: Vec<&Value> = forms.iter().copied().filter(|form| admits(form, node)).collect();
    let place = node.origin.place.clone();
    let refuse = |message| ConfigError::new(&place, format!("{key}: {message}"));
    if fitting.is_empty() {
        return Err(refuse(mismatch(node, key, &forms)));
    }
    if let Some(message) = node.as_str().and_then(|text| unknown_choice(text, &fitting)) {
        return Err(refuse(message));
    }
    let [form] = fitting[..] else { return Ok(()) };
    if let Some(message) = out_of_range(node, form) {
        return Err(refuse(message));
    }
    match &mut node.shape {
        Shape::Scalar(Value::String(text)) if is_path(text, form, &node.origin.folder) => {
            let path =
                paths::absolute(text, &node.origin.folder).map_err(|error| refuse(error.to_string()))?;
            *text =
                path.into_os_string().into_string().map_err(|_| refuse("the path is not UTF-8".into()))?;
        }
        Shape::Scalar(_) => {}
        Shape::List(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                conform(item, &format!("{key}[{index}]"), &form["items"], root)?;
            }
        }
        Shape::Table(entries) => {
            for (name, entry) in entries {
                let dotted = join(key, name);
                match form["properties"].get(name).unwrap_or(&form["additionalProperties"]) {
                    Value::Bool(false) => {
                        let message = format!("unknown key `{dotted}`{}", suggest_key(name, form, root));
                        return Err(ConfigError::new(&entry.origin.place, message));
                    }
                    schema => conform(entry, &dotted, schema, root)?,
                }
            }
        }
    }
    Ok(())
}

fn join(table: &str, name: &str) -> String {
    if table.is_empty() { name.into() } else { format!("{table}.{name}") }
}

/// The alternatives that a schema allows.
fn forms(schema: &Value) -> Vec<&Value> {
    match schema.get("anyOf").or(schema.get("oneOf")).and_then(Value::as_array) {
        Some(alternatives) if schema.get("properties").is_none() => {
            alternatives.iter().flat_map(forms).collect()
        }
        _ => vec![schema],
    }
}

fn types(form: &Value) -> Vec<&str> {
    match &form["type"] {
        Value::Array(names) => names.iter().filter_map(Value::as_str).collect(),
        name => name.as_str().into_iter().collect(),
    }
}

fn admits(form: &Value, node: &Node) -> bool {
    let is = |name: &&str| match (*name, &node.shape) {
        ("integer", Shape::Scalar(value)) => value.is_i64() || value.is_u64(),
        ("number", Shape::Scalar(value)) => value.is_number(),
        ("string", Shape::Scalar(value)) => value.is_string(),
        ("boolean", Shape::Scalar(value)) => value.is_boolean(),
        ("array", Shape::List(_)) | ("object", Shape::Table(_)) => true,
        _ => false,
    };
    let types = types(form);
    types.is_empty() || types.iter().any(is)
}

/// Reads a `--set` value again as its key needs it: `123` as text, `.5` as a number, or `x` as a list of one.
fn reread(node: &mut Node, forms: &[&Value]) {
    let Some(typed) = node.origin.typed.clone() else { return };
    let wants = |name| forms.iter().any(|form| types(form).contains(&name));
    if wants("string") {
        node.shape = Shape::Scalar(typed.into());
    } else if wants("array") && !typed.trim_start().starts_with('[') {
        let list = Origin { typed: None, ..node.origin.clone() };
        *node = Node { shape: Shape::List(vec![node.clone()]), origin: list };
    } else if let Some(number) =
        typed.parse().ok().and_then(serde_json::Number::from_f64).filter(|_| wants("number"))
    {
        node.shape = Shape::Scalar(number.into());
    }
}

fn mismatch(node: &Node, key: &str, forms: &[&Value]) -> String {
    let describe = |name| match name {
        "integer" => Some("a whole number"),
        "number" => Some("a finite number"),
        "string" => Some("text in quotes"),
        "boolean" => Some("true or false"),
        "array" => Some("a list in brackets"),
        "object" => Some("a table"),
        _ => None,
    };
    let mut expected: Vec<&str> = forms.iter().flat_map(|form| types(form)).filter_map(describe).collect();
    expected.dedup();
    let found = match &node.shape {
        Shape::Scalar(value) => value.to_string(),
        Shape::List(_) => "a list".into(),
        Shape::Table(_) => "a table".into(),
    };
    let hint = match node.as_str() {
        Some(_) if forms.iter().any(|form| form["properties"].get("type").is_some()) => {
            format!("; did you mean `{key}.type = {found}`?")
        }
        Some(text) if node.origin.typed.is_some() && text.starts_with(['[', '{']) => {
            "; text inside it needs quotes that the shell keeps, as in --set 'key=[\"a\", \"b\"]'".into()
        }
        _ => String::new(),
    };
    format!("expected {}, found {found}{hint}", expected.join(" or "))
}

fn unknown_choice(text: &str, forms: &[&Value]) -> Option<String> {
    let mut known = Vec::new();
    for form in forms {
        let choices = match form.get("const") {
            Some(only) => std::slice::from_ref(only),
            None => form["enum"].as_array()?,
        };
        known.extend(choices.iter().filter_map(Value::as_str));
    }
    (!known.contains(&text)).then(|| format!("unknown value `{text}`{}", did_you_mean(text, &known)))
}

fn out_of_range(node: &Node, form: &Value) -> Option<String> {
    type Bound = (&'static str, &'static str, fn(&f64, &f64) -> bool);
    const NUMBER: [Bound; 4] = [
        ("minimum", "at least", f64::ge),
        ("exclusiveMinimum", "above", f64::gt),
        ("maximum", "at most", f64::le),
        ("exclusiveMaximum", "below", f64::lt),
    ];
    const ITEMS: [Bound; 2] = [("minItems", "at least", f64::ge), ("maxItems", "at most", f64::le)];
    let broken = |value: f64, bounds: &[Bound]| {
        let stated =
            || bounds.iter().filter_map(|(keyword, words, holds)| Some((form.get(keyword)?, words, holds)));
        let holds =
            stated().all(|(limit, _, holds)| limit.as_f64().is_none_or(|limit| holds(&value, &limit)));
        (!holds).then(|| {
            stated().map(|(limit, words, _)| format!("{words} {limit}")).collect::<Vec<_>>().join(" and ")
        })
    };
    match &node.shape {
        Shape::Scalar(Value::Number(number)) => {
            broken(number.as_f64()?, &NUMBER).map(|range| format!("must be {range}, not {number}"))
        }
        Shape::Scalar(Value::String(text)) if text.is_empty() && form["minLength"].as_u64() > Some(0) => {
            Some("must not be empty".into())
        }
        Shape::List(items) => {
            if let Some(range) = broken(items.len() as f64, &ITEMS) {
                return Some(format!("its length must be {range}, not {}", items.len()));
            }
            let mut seen = std::collections::HashSet::new();
            let twice = |item: &Value| form["uniqueItems"] == true && !seen.insert(item.clone());
            items.iter().map(Node::to_json).find(twice).map(|item| format!("lists {item} twice"))
        }
        _ => None,
    }
}

fn is_path(text: &str, form: &Value, folder: &Path) -> bool {
    !text.is_empty()
        && match form["format"].as_str() {
            Some("path") => true,
            Some("argument") => text.starts_with("~/") || folder.join(text).is_file(),
            Some("model") => paths::is_model_folder(text, folder),
            Some("source") => Source::is_path(text) || folder.join(text).is_file(),
            _ => false,
        }
}

/// The same name in another table if there is one, and otherwise the nearest name in this one.
fn suggest_key(name: &str, table: &Value, root: &Value) -> String {
    if name == "extends" {
        return "; `extends` belongs at the top of the file, before any table".into();
    }
    let in_table =
        |(table, schema): (&String, &Value)| schema["properties"].get(name).map(|_| join(table, name));
    let mut elsewhere: Vec<String> =
        root["properties"].as_object().into_iter().flatten().filter_map(in_table).collect();
    if root["properties"].get(name).is_some() {
        return format!("; `{name}` belongs at the top level, before any table");
    }
    if elsewhere.is_empty() {
        let known = table["properties"].as_object().into_iter().flatten().map(|(name, _)| name.as_str());
        return did_you_mean(name, &known.collect::<Vec<_>>());
    }
    elsewhere.sort();
    format!("; did you mean `{}`?", elsewhere.join("` or `"))
}
