//! Lists and structs that a spreadsheet holds as text: in JSON, or as Python and NumPy print them.

use std::str::Chars;

use serde_json::value::RawValue;

/// The list or struct that `text` spells, as JSON. Only one that starts with a string or a struct counts, so
/// that the interval `[1, 2]` and the set `{1}` stay text.
pub(super) fn nested(text: &str) -> Option<Box<RawValue>> {
    let inner = text.trim().strip_prefix(['[', '{'])?;
    if !inner.trim_start().starts_with(['"', '\'', '{']) {
        return None;
    }
    serde_json::from_str(text).ok().or_else(|| RawValue::from_string(python_to_json(text)?).ok())
}

fn python_to_json(text: &str) -> Option<String> {
    let (mut json, mut rest, mut after_value) = (String::new(), text.trim_start(), false);
    while let Some(first) = rest.chars().next() {
        // NumPy prints no commas between items.
        if after_value && !matches!(first, ',' | ':' | ']' | '}') {
            json.push(',');
        }
        after_value = !matches!(first, ',' | ':' | '[' | '{');
        let mut chars = rest[first.len_utf8()..].chars();
        match first {
            '\'' | '"' => json.push_str(&serde_json::to_string(&string(&mut chars, first)?).ok()?),
            ',' | ':' | '[' | ']' | '{' | '}' => json.push(first),
            _ => {
                let end = rest.find(|c: char| c.is_whitespace() || ",:]}".contains(c))?;
                json.push_str(match &rest[..end] {
                    "None" | "nan" => "null",
                    "True" => "true",
                    "False" => "false",
                    number => number,
                });
                chars = rest[end..].chars();
            }
        }
        rest = chars.as_str().trim_start();
    }
    Some(json)
}

/// Reads what `repr` writes after an opening `quote`.
fn string(chars: &mut Chars, quote: char) -> Option<String> {
    let code = |chars: &mut Chars, digits| {
        char::from_u32(u32::from_str_radix(&chars.take(digits).collect::<String>(), 16).ok()?)
    };
    let mut text = String::new();
    loop {
        text.push(match chars.next()? {
            '\\' => match chars.next()? {
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                'x' => code(chars, 2)?,
                'u' => code(chars, 4)?,
                'U' => code(chars, 8)?,
                escaped @ ('\\' | '\'' | '"') => escaped,
                _ => return None,
            },
            closing if closing == quote => return Some(text),
            plain => plain,
        });
    }
}
