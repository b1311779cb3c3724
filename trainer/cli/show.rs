//! `progrs show`

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use progrs::study::rows::{Cells, Rows};
use progrs::study::run::{Log, stored_config};
use progrs::{Outcome, split_steps};
use serde::Serialize;
use serde_json::Value;

use crate::terminal;

/// Print a run's rollouts, each with its verdict, answer, step scores and advantage
#[derive(clap::Args)]
pub struct Args {
    /// A run's folder
    run: PathBuf,
    /// Only those of this step [default: with no other filter, the latest]
    #[arg(long, value_name = "N")]
    step: Option<u64>,
    /// Only those whose problem has this text, in any letter case
    #[arg(long, value_name = "TEXT")]
    problem: Option<String>,
    /// Only those with this verdict: correct, wrong, no_answer, undecided, bad_gold or excluded
    #[arg(long, value_parser = verdict)]
    verdict: Option<String>,
    /// The most that are printed; 0 is all [default: 32, and with --json all]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Print a JSON line for each rollout
    #[arg(long)]
    json: bool,
}

/// The verdict of a rollout that a component failed on.
const EXCLUDED: &str = "excluded";

fn verdict(text: &str) -> Result<String, serde_json::Error> {
    let name = text.to_lowercase().replace(['-', ' '], "_");
    if name == EXCLUDED { Ok(name) } else { serde_json::from_value::<Outcome>((*name).into()).map(|_| name) }
}

/// One rollout of a line of `rollouts.jsonl`. What an earlier release did not store is `None`.
#[derive(Serialize)]
struct Shown<'a> {
    step: Option<u64>,
    problem: &'a str,
    answer: &'a str,
    completion: &'a str,
    verdict: &'a str,
    extracted: Option<&'a str>,
    reason: Option<&'a str>,
    scores: Vec<f64>,
    process: Option<f64>,
    advantage: Option<f64>,
    tokens: Option<u64>,
    cut_off: Option<bool>,
}

impl<'a> Shown<'a> {
    fn all(line: &'a Value) -> impl Iterator<Item = Self> {
        let completions = line["completions"].as_array().into_iter().flatten().enumerate();
        completions.map(|(at, completion)| Self {
            step: line["step"].as_u64(),
            problem: line["problem"].as_str().unwrap_or_default(),
            answer: line["answer"].as_str().unwrap_or_default(),
            completion: completion.as_str().unwrap_or_default(),
            verdict: line["verdicts"][at].as_str().unwrap_or(EXCLUDED),
            extracted: line["extracted"][at].as_str(),
            reason: line["reasons"][at]
                .as_str()
                .or(line["errors"][at].as_str())
                .filter(|reason| !reason.is_empty()),
            scores: line["scores"][at].as_array().into_iter().flatten().filter_map(Value::as_f64).collect(),
            process: line["process"][at].as_f64(),
            advantage: line["advantages"][at].as_f64(),
            tokens: line["tokens"][at].as_u64(),
            cut_off: line["cut_off"][at].as_bool(),
        })
    }

    /// A line of facts, and then the steps, each after its score if it has one of its own.
    fn describe(&self, separator: &str) -> String {
        let steps = split_steps(self.completion, separator);
        let has_own = self.scores.len() == steps.len();
        let facts = [
            Some(self.verdict.to_owned()),
            self.advantage.map(|advantage| format!("A {advantage:+.2}")),
            self.process.filter(|_| !self.scores.is_empty()).map(|process| format!("S {process:.2}")),
            self.extracted.map(|answer| format!("answer `{}`", terminal::excerpt(answer))),
            self.reason.map(terminal::printable),
            self.tokens.map(|tokens| format!("{tokens} tokens")),
            (self.cut_off == Some(true)).then(|| "cut off".into()),
            (!has_own && !self.scores.is_empty()).then(|| format!("scores {:.2?}", self.scores)),
        ];
        let mut text = format!("  {}\n", facts.into_iter().flatten().collect::<Vec<_>>().join(", "));
        for (at, step) in steps.into_iter().enumerate() {
            let score = if has_own { format!("{:.2}", self.scores[at]) } else { String::new() };
            text += &format!("    {score:4} | {}\n", step.replace('\n', "\n         | "));
        }
        text
    }
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let config = stored_config(&self.run).with_context(|| {
            format!(
                "{} is no run that has taken a step; a study's are its runs/ARM/seed-N",
                self.run.display()
            )
        })?;
        let separator = config["reward"]["step_separator"].as_str().unwrap_or_default();
        let has_filter = self.problem.is_some() || self.verdict.is_some();
        let step = self.step.or_else(|| latest_step(&self.run).filter(|_| !has_filter));
        let problem = self.problem.as_deref().unwrap_or_default().to_lowercase();
        let is_wanted = |rollout: &Shown| {
            step.is_none_or(|step| rollout.step == Some(step))
                && self.verdict.as_ref().is_none_or(|verdict| verdict == rollout.verdict)
                && rollout.problem.to_lowercase().contains(&problem)
        };
        let limit =
            self.limit.or((!self.json).then_some(32)).filter(|&limit| limit > 0).unwrap_or(usize::MAX);

        let (mut out, mut found) = (terminal::text()?, 0);
        for batch in Rows::open(&self.run.join(Log::Rollouts.file_name()), Cells::GROUP)? {
            for row in batch?.rows() {
                let line: Value = row.parse()?;
                for (index, rollout) in Shown::all(&line).filter(is_wanted).enumerate() {
                    found += 1;
                    if found > limit {
                        continue;
                    }
                    if self.json {
                        writeln!(terminal::output()?, "{}", serde_json::to_string(&rollout)?)?;
                        continue;
                    }
                    if index == 0 {
                        let Shown { step, problem, answer, .. } = rollout;
                        writeln!(out, "step {}: {problem}\ngold: {answer}\n", step.unwrap_or(0))?;
                    }
                    writeln!(out, "{}", rollout.describe(separator))?;
                }
            }
        }
        match found {
            0 if !has_filter && step.is_none() => bail!("the run in {} has no rollouts", self.run.display()),
            0 => tracing::info!(
                "no rollout matches; the latest step is {}",
                latest_step(&self.run).unwrap_or(0)
            ),
            _ if found > limit => tracing::info!("those are {limit} of {found}; --limit 0 prints all"),
            _ => {}
        }
        Ok(())
    }
}

/// A step's metrics are logged after all of its rollouts.
fn latest_step(run: &Path) -> Option<u64> {
    let log = std::fs::read_to_string(run.join(Log::Metrics.file_name())).ok()?;
    log.lines().rev().find_map(|line| serde_json::from_str::<Value>(line).ok()?["step"].as_u64())
}
