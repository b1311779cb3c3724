//! `progrs plugin list`.

use std::io::{self, Write};

use progrs::{Descriptor, Kind};
use serde_json::{Value, json};

use crate::config_args::OptionalConfigArgs;

/// List the components, with their parameters; a config adds those of its plugins
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    config: OptionalConfigArgs,
    /// Print a JSON line per component, with the JSON Schema of its parameters
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let registry = self.config.load()?.registry;
        let mut out = crate::terminal::text()?;
        if self.json {
            for Descriptor { kind, name, summary, origin, schema, .. } in registry.iter() {
                let line = json!({ "kind": kind, "name": name, "summary": summary, "origin": origin, "schema": schema });
                writeln!(out, "{line}")?;
            }
            return Ok(());
        }
        for kind in Kind::ALL {
            let gap = if kind == Kind::ALL[0] { "" } else { "\n" };
            writeln!(out, "{gap}[reward.{kind}]")?;
            for component in registry.iter().filter(|component| component.kind == kind) {
                describe(component, &mut out)?;
            }
        }
        Ok(())
    }
}

fn describe(
    Descriptor { name, summary, origin, schema, .. }: &Descriptor,
    out: &mut impl Write,
) -> io::Result<()> {
    writeln!(out, "  {name:<16} {summary} ({origin})")?;
    for (key, parameter) in schema["properties"].as_object().into_iter().flatten() {
        let required = schema["required"].as_array().is_some_and(|keys| keys.iter().any(|name| name == key));
        let setting = match &parameter["default"] {
            Value::Null if required => format!("{key} (required)"),
            Value::Null => format!("{key} (optional)"),
            default => format!("{key} = {default}"),
        };
        let words: Vec<&str> =
            parameter["description"].as_str().unwrap_or_default().split_whitespace().collect();
        let line = format!("      {setting:<24} {}{}", words.join(" "), choices(parameter));
        writeln!(out, "{}", line.trim_end())?;
    }
    Ok(())
}

/// The values that an enum allows, as the tail of its description.
fn choices(parameter: &Value) -> String {
    let documented =
        parameter["oneOf"].as_array().into_iter().flatten().filter_map(|variant| variant.get("const"));
    let plain = parameter["enum"].as_array().into_iter().flatten();
    let values: Vec<String> =
        documented.chain(plain).filter(|value| !value.is_null()).map(Value::to_string).collect();
    if values.is_empty() { String::new() } else { format!(" One of {}.", values.join(", ")) }
}
