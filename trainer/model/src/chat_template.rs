//! A model's Jinja chat template, rendered as transformers renders it.

use std::collections::BTreeMap;
use std::io;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Kwargs, Serde};
use minijinja::{AutoEscape, Environment, Error, ErrorKind, Value};
use serde::Serialize;
use serde_json::json;
use serde_json::ser::{Formatter, PrettyFormatter, Serializer};

const NAME: &str = "chat_template";

/// What `strftime_now` takes for the present, so that a run resumed tomorrow has today's prompts. It is
/// the date that Llama 3's templates fall back on.
const NOW: jiff::civil::DateTime = jiff::civil::datetime(2024, 7, 26, 0, 0, 0, 0);

/// A compiled template.
pub(crate) struct ChatTemplate(Environment<'static>);

impl ChatTemplate {
    /// `special_tokens` become variables such as `bos_token`.
    pub fn compile(source: &str, special_tokens: &BTreeMap<String, String>) -> Result<Self, Error> {
        let mut environment = Environment::new();
        environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
        environment.set_auto_escape_callback(|_| AutoEscape::None);
        environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment.add_filter("tojson", tojson);
        environment.add_function("raise_exception", |message: String| Err::<String, _>(failure(message)));
        environment.add_function("strftime_now", |format: String| {
            jiff::fmt::strtime::format(format, NOW).map_err(failure)
        });
        for (name, token) in special_tokens {
            environment.add_global(name.clone(), token.clone());
        }

        // Jinja reads any line ending as a newline, and transformers' `generation` block only marks a span.
        let mut source = source.replace("\r\n", "\n");
        for open in ["{% ", "{%- "] {
            source = source
                .replace(&format!("{open}generation "), &format!("{open}if true "))
                .replace(&format!("{open}endgeneration "), &format!("{open}endif "));
        }
        environment.add_template_owned(NAME, source)?;
        Ok(Self(environment))
    }

    /// Makes `value` known to the template, as a keyword argument of `apply_chat_template` is. Returns whether the
    /// template's text has that name anywhere.
    pub fn define(&mut self, name: &str, value: &serde_json::Value) -> bool {
        self.0.add_global(name.to_owned(), Value::from(Serde(value)));
        self.0.get_template(NAME).is_ok_and(|template| template.source().contains(name))
    }

    /// The `turns`, each a role and its content, and then the start of an answer if one is `awaited`.
    pub fn render(&self, turns: &[(&str, &str)], awaited: bool) -> Result<String, Error> {
        let messages: Vec<_> =
            turns.iter().map(|(role, content)| json!({"role": role, "content": content})).collect();
        let context =
            json!({"messages": messages, "add_generation_prompt": awaited, "tools": null, "documents": null});
        self.0.get_template(NAME)?.render(Serde(&context))
    }
}

fn failure(cause: impl ToString) -> Error {
    Error::new(ErrorKind::InvalidOperation, cause.to_string())
}

/// Python's `json.dumps`, which transformers puts in place of Jinja's HTML-escaping filter.
fn tojson(value: &Value, options: Kwargs) -> Result<String, Error> {
    let indent: Option<u8> = options.get("indent")?;
    if options.get::<Option<bool>>("ensure_ascii")? == Some(true) {
        return Err(failure("tojson(ensure_ascii=true) is not supported"));
    }
    options.assert_all_used()?;
    let mut text = Vec::new();
    match indent {
        None => value.serialize(&mut Serializer::with_formatter(&mut text, Spaced)),
        Some(width) => {
            let indent = vec![b' '; width.into()];
            value.serialize(&mut Serializer::with_formatter(&mut text, PrettyFormatter::with_indent(&indent)))
        }
    }
    .map_err(failure)?;
    String::from_utf8(text).map_err(failure)
}

/// JSON on one line, with a space after each comma and colon.
struct Spaced;

impl Formatter for Spaced {
    fn begin_array_value<W: io::Write + ?Sized>(&mut self, writer: &mut W, first: bool) -> io::Result<()> {
        writer.write_all(if first { b"" } else { b", " })
    }

    fn begin_object_key<W: io::Write + ?Sized>(&mut self, writer: &mut W, first: bool) -> io::Result<()> {
        self.begin_array_value(writer, first)
    }

    fn begin_object_value<W: io::Write + ?Sized>(&mut self, writer: &mut W) -> io::Result<()> {
        writer.write_all(b": ")
    }
}
