//! Checks parameters against a JSON Schema, for plugins that have no JSON parser of their own.
//!
//! It reads `properties`, `required`, `default`, `type`, `enum`, `items` and the four bounds. Anything else
//! in a schema is left for the plugin's `create` to check.

use progrs_core::{ParamError, Params};
use serde_json::Value;

/// The parameters, with their defaults filled in.
pub fn apply(schema: &Value, given: &Params) -> Result<Params, ParamError> {
    let mut all = given.clone();
    for (key, property) in schema["properties"].as_object().into_iter().flatten() {
        match given.get(key) {
            Some(value) => check(property, value).map_err(|message| ParamError::new(key, message))?,
            None if property["default"].is_null() => {}
            None => drop(all.insert(key.clone(), property["default"].clone())),
        }
    }
    match one_or_many(&schema["required"]).filter_map(Value::as_str).find(|&key| !all.contains_key(key)) {
        Some(key) => Err(ParamError::new("", format!("missing field `{key}`"))),
        None => Ok(all),
    }
}

fn one_or_many(value: &Value) -> std::slice::Iter<'_, Value> {
    match value {
        Value::Null => [].iter(),
        Value::Array(values) => values.iter(),
        one => std::slice::from_ref(one).iter(),
    }
}

fn check(schema: &Value, value: &Value) -> Result<(), String> {
    let types: Vec<&str> = one_or_many(&schema["type"]).filter_map(Value::as_str).collect();
    if !types.is_empty() && !types.iter().any(|name| has_type(value, name)) {
        return Err(format!("expected {}, found {value}", types.join(" or ")));
    }
    if schema["enum"].as_array().is_some_and(|allowed| !allowed.contains(value)) {
        return Err(format!("expected one of {}, found {value}", schema["enum"]));
    }
    let bounds = [
        ("minimum", "at least", f64::ge as fn(&f64, &f64) -> bool),
        ("maximum", "at most", f64::le),
        ("exclusiveMinimum", "above", f64::gt),
        ("exclusiveMaximum", "below", f64::lt),
    ];
    for (keyword, words, holds) in bounds {
        if value.as_f64().zip(schema[keyword].as_f64()).is_some_and(|(value, bound)| !holds(&value, &bound)) {
            return Err(format!("must be {words} {}", schema[keyword]));
        }
    }
    value.as_array().into_iter().flatten().try_for_each(|item| check(&schema["items"], item))
}

fn has_type(value: &Value, name: &str) -> bool {
    match name {
        "string" => value.is_string(),
        "number" => value.is_number(),
        "integer" => value.as_f64().is_some_and(|number| number.fract() == 0.0),
        "boolean" => value.is_boolean(),
        "array" => value.is_array(),
        "object" => value.is_object(),
        _ => value.is_null(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn resolve(params: Value) -> Result<Value, String> {
        let schema = json!({ "required": ["mode"], "properties": {
            "mode": { "enum": ["a", "b"] },
            "rate": { "type": "number", "default": 0.5, "minimum": 0, "exclusiveMaximum": 1 },
            "sizes": { "type": "array", "items": { "type": "integer" } },
        }});
        apply(&schema, params.as_object().unwrap()).map(Value::Object).map_err(|e| format!("{}: {e}", e.key))
    }

    #[test]
    fn fills_defaults_and_blames_the_key() {
        assert_eq!(resolve(json!({ "mode": "a" })), Ok(json!({ "mode": "a", "rate": 0.5 })));
        for (params, message) in [
            (json!({}), ": missing field `mode`"),
            (json!({ "mode": "c" }), r#"mode: expected one of ["a","b"], found "c""#),
            (json!({ "mode": "a", "rate": "x" }), r#"rate: expected number, found "x""#),
            (json!({ "mode": "a", "rate": -1 }), "rate: must be at least 0"),
            (json!({ "mode": "a", "rate": 1 }), "rate: must be below 1"),
            (json!({ "mode": "a", "sizes": [1, 2.5] }), "sizes: expected integer, found 2.5"),
        ] {
            assert_eq!(resolve(params), Err(message.into()));
        }
    }
}
