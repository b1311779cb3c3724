//! `progrs plugin check`.

use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{anyhow, bail, ensure};
use progrs::sdk::abi;
use progrs::sdk::host::conformance::{self, Finding, Output, Sample};
use progrs::sdk::host::{self, Options};
use progrs::{Context, Descriptor, Instance, Item, Kind, Params, Registry, did_you_mean};
use serde_json::{Value, json};

use super::cases::{self, Case};
use crate::terminal;

const SHOWN_DISAGREEMENTS: usize = 10;
const BATCH: usize = 256;

/// Test a plugin in a child process: version, empty and large batches, Unicode, ranges, determinism, order
#[derive(clap::Args)]
pub struct Args {
    /// The library. This runs its code
    #[arg(required_unless_present = "command", conflicts_with = "command")]
    library: Option<PathBuf>,
    /// Labelled cases: for a verifier, rows of `gold`, `response`, `label` and any other columns
    #[arg(long, value_name = "FILE")]
    cases: Option<PathBuf>,
    /// The percentage of the cases that must agree with their labels
    #[arg(long, value_name = "PERCENT", default_value_t = 100.0, value_parser = percentage)]
    min_agreement: f64,
    /// Check only the components of this name
    #[arg(long, value_name = "NAME")]
    component: Option<String>,
    /// Check only the components of this kind; for a command, the default is verifier
    #[arg(long, value_parser = super::kind_parser())]
    kind: Option<Kind>,
    /// A parameter, for each component that has it; a value that is not TOML is a string
    #[arg(long = "set", value_name = "KEY=VALUE", value_parser = parameter)]
    params: Vec<(String, Value)>,
    /// How many seconds one call may take
    #[arg(long, value_name = "SECONDS", default_value_t = 20, value_parser = clap::value_parser!(u64).range(1..))]
    deadline: u64,
    /// In place of a library, the command line of a `command` component
    #[arg(last = true)]
    command: Vec<String>,
}

fn percentage(text: &str) -> Result<f64, &'static str> {
    text.trim_end_matches('%').parse().ok().filter(|n| (0.0..=100.0).contains(n)).ok_or("expected 0 to 100")
}

fn parameter(text: &str) -> Result<(String, Value), &'static str> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
    Ok((key.trim().into(), value.trim().parse::<toml::Value>().map_or_else(|_| json!(value), |v| json!(v))))
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let cases = self.cases.as_deref().map(cases::read).transpose()?.unwrap_or_default();
        let mut out = terminal::text()?;
        let components = self.components(&mut out)?;
        if let Some(file) = &self.cases {
            let applies = |case: &Case| components.iter().any(|(component, _)| component.kind == case.kind);
            ensure!(
                cases.iter().any(applies),
                "{} has no case for a {}",
                file.display(),
                components[0].0.kind
            );
        }
        let mut failed = Vec::new();
        for (component, params) in &components {
            writeln!(out, "\n{} `{}`", component.kind, component.name)?;
            let mut report = Report { out: &mut out, failures: Vec::new() };
            self.check(component, params, &cases, &mut report)?;
            if !report.failures.is_empty() {
                failed.push(format!("{} failed: {}", component.label(), report.failures.join(", ")));
            }
        }
        ensure!(failed.is_empty(), failed.join("; "));
        Ok(())
    }

    /// What is to be checked, with the parameters that each is given.
    fn components(&self, out: &mut impl Write) -> anyhow::Result<Vec<(Descriptor, Params)>> {
        let deadline = Some(Duration::from_secs(self.deadline));
        let options = Options { isolated: true, deadline, restarts: usize::MAX, ..Options::default() };
        let params: Params = self.params.iter().cloned().collect();
        let Some(library) = &self.library else {
            writeln!(out, "{}", self.command.join(" "))?;
            let params = Params::from_iter([
                ("command".into(), json!(self.command)),
                ("params".into(), params.into()),
            ]);
            return Ok(vec![(host::command_bare(self.kind.unwrap_or(Kind::Verifier), &options), params)]);
        };
        let host::Plugin { abi: (major, minor), mut components, .. } = host::load_bare(library, &options)?;
        let ours = format!("{}.{}", abi::MAJOR, abi::MINOR);
        writeln!(out, "{}: plugin ABI version {major}.{minor}; this progrs has {ours}", library.display())?;
        let mut registry = Registry::linked()?;
        host::commands(&options)
            .chain(components.clone())
            .try_for_each(|component| registry.add(component))?;

        components.retain(|component| self.kind.is_none_or(|kind| component.kind == kind));
        if let Some(name) = &self.component {
            let known: Vec<&str> = components.iter().map(|component| &*component.name).collect();
            ensure!(
                known.contains(&name.as_str()),
                "unknown component `{name}`{}",
                did_you_mean(name, &known)
            );
            components.retain(|component| component.name == *name);
        }
        ensure!(!components.is_empty(), "{} has no component of that kind", library.display());
        let has = |component: &Descriptor, key: &str| component.schema["properties"].get(key).is_some();
        // A key that none of them has goes to all, to be refused by name.
        let own = |component: &Descriptor| {
            let takes = |key: &str| has(component, key) || !components.iter().any(|other| has(other, key));
            (component.clone(), params.clone().into_iter().filter(|(key, _)| takes(key)).collect())
        };
        Ok(components.iter().map(own).collect())
    }

    fn check(
        &self,
        component: &Descriptor,
        params: &Params,
        cases: &[Case],
        report: &mut Report,
    ) -> anyhow::Result<()> {
        let params = match (component.check)(params) {
            Ok(params) => params,
            Err(error) => {
                let key = if error.key.is_empty() { String::new() } else { format!("{}: ", error.key) };
                return report
                    .add("parameters", Finding::Failed(format!("{key}{error} (--set gives parameters)")));
            }
        };
        let reads_text = |kind| matches!(kind, Kind::Verifier | Kind::Scorer);
        let usable =
            |case: &&Case| case.kind == component.kind || reads_text(case.kind) && reads_text(component.kind);
        let samples: Vec<Sample> =
            cases.iter().filter(usable).flat_map(|case| case.samples.clone()).collect();
        match conformance::check(component, &params, &samples) {
            Ok(mut findings) => findings.try_for_each(|(name, finding)| report.add(name, finding))?,
            Err(error) => return report.add("build", Finding::Failed(error.to_string())),
        }
        let cases: Vec<&Case> = cases.iter().filter(|case| case.kind == component.kind).collect();
        if cases.is_empty() {
            return Ok(());
        }
        let instance = (component.build)(&params, &Context::default()).map_err(|error| anyhow!(error))?;
        self.agreement(&instance, &cases, report)
    }

    fn agreement(&self, instance: &Instance, cases: &[&Case], report: &mut Report) -> anyhow::Result<()> {
        let start = Instant::now();
        let outputs = match outputs(instance, cases) {
            Ok(outputs) => outputs,
            Err(error) => return report.add("labelled cases", Finding::Failed(error.to_string())),
        };
        let speed = cases.len() as f64 / start.elapsed().as_secs_f64();
        let disagreements: Vec<String> = (cases.iter().zip(outputs))
            .filter(|(case, output)| !output.as_ref().is_ok_and(|output| case.label.agrees_with(output)))
            .map(|(case, output)| {
                let output =
                    output.map_or_else(|error| format!("the error: {error}"), |output| output.to_string());
                format!("{}: the label is {}, and it gave {output}", case.place, case.label)
            })
            .collect();
        let (agreed, all) = (cases.len() - disagreements.len(), cases.len());
        let rate = 100.0 * agreed as f64 / all as f64;
        let summary = format!("{agreed} of {all} agree ({rate:.1}%), at {speed:.0} cases a second");
        report.line(if rate >= self.min_agreement { "ok" } else { FAILED }, "labelled cases", &summary)?;
        for disagreement in disagreements.iter().take(SHOWN_DISAGREEMENTS) {
            writeln!(report.out, "          {disagreement}")?;
        }
        Ok(())
    }
}

/// One output per case. A centering's is the numbers of its whole group.
fn outputs(instance: &Instance, cases: &[&Case]) -> anyhow::Result<Vec<Item<Output>>> {
    let grouped = matches!(instance, Instance::Centering(_));
    let mut all = Vec::new();
    for batch in cases.chunks(if grouped { 1 } else { BATCH }) {
        let samples: Vec<Sample> = batch.iter().flat_map(|case| case.samples.clone()).collect();
        let outputs = match conformance::run(instance, &samples) {
            Ok(outputs) => outputs,
            Err(error) => bail!("in the batch that starts at {}, {error}", batch[0].place),
        };
        if grouped {
            let numbers =
                |output| if let Ok(Output::Numbers(numbers)) = output { numbers } else { Vec::new() };
            all.push(Ok(Output::Numbers(outputs.into_iter().flat_map(numbers).collect())));
        } else {
            all.extend(outputs);
        }
    }
    Ok(all)
}

const FAILED: &str = "FAILED";

struct Report<'a> {
    out: &'a mut dyn Write,
    failures: Vec<&'static str>,
}

impl Report<'_> {
    fn add(&mut self, check: &'static str, finding: Finding) -> anyhow::Result<()> {
        match finding {
            Finding::Passed => self.line("ok", check, ""),
            Finding::Irrelevant => Ok(()),
            Finding::Untested(why) => self.line(
                "skipped",
                check,
                &format!("it refused every sample ({why}); --cases gives it others"),
            ),
            Finding::Failed(why) => self.line(FAILED, check, &why),
        }
    }

    fn line(&mut self, status: &str, check: &'static str, detail: &str) -> anyhow::Result<()> {
        if status == FAILED {
            self.failures.push(check);
        }
        let colon = if detail.is_empty() { "" } else { ": " };
        Ok(writeln!(self.out, "  {status:<7} {check}{colon}{detail}")?)
    }
}
