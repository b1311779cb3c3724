//! `progrs presets`

use std::io::Write;

use anyhow::Context;
use progrs::study::problems;
use progrs::{PRESETS, did_you_mean};

/// List the configs and data sets that are known by name, or print one config
#[derive(clap::Args)]
pub struct Args {
    /// The config to print, such as `gsm8k`
    name: Option<String>,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let mut out = crate::terminal::output()?;
        let names: Vec<&str> = PRESETS.iter().map(|(name, _)| *name).collect();
        if let Some(name) = self.name {
            let found = PRESETS.iter().find(|(known, _)| *known == name);
            let (_, text) = found
                .with_context(|| format!("there is no preset `{name}`{}", did_you_mean(&name, &names)))?;
            return Ok(out.write_all(text.as_bytes())?);
        }
        let width = names.iter().map(|name| name.len()).max().unwrap_or(0);
        writeln!(out, "Configs, in place of a file or after `extends`:")?;
        for (name, text) in PRESETS {
            writeln!(out, "  {name:width$}  {}", first_sentence(text))?;
        }
        writeln!(out, "\nData sets, for data.train and eval.benchmarks:")?;
        for problems::Preset { name, id, file, .. } in problems::PRESETS {
            writeln!(out, "  {name:width$}  {id}, {file}")?;
        }
        Ok(())
    }
}

/// Of the comment on a config's first line.
fn first_sentence(config: &str) -> &str {
    let line = config.lines().next().and_then(|line| line.strip_prefix("# ")).unwrap_or_default();
    let mut ends = line.match_indices(['.', '?']).map(|(at, _)| line.split_at(at + 1));
    ends.find(|(sentence, rest)| rest.starts_with(' ') && !sentence.ends_with("Dr."))
        .map_or(line, |end| end.0)
}
