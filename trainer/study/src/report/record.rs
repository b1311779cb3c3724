//! What a run has recorded so far. It is read without the run's lock, and nothing in the folder changes.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind, Read};
use std::ops::Add;
use std::path::{Path, PathBuf};

use progrs_core::advantage::mean;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::ReportError;
use crate::run::{Log, Manifest, Warnings};

/// The longest line of a log, in bytes.
pub(super) const MAX_LINE: u64 = 64 << 20;

/// A line of `metrics.jsonl`. Runs of earlier releases lack some of the monitors.
#[derive(Debug, Deserialize)]
pub(super) struct Step {
    pub step: u32,
    rollouts: u32,
    sampled_tokens: u64,
    pub accuracy: Option<f64>,
    pub mean_length: Option<f64>,
    pub cut_off: Option<f64>,
    pub entropy: Option<f64>,
    pub process_right: Option<f64>,
    pub process_wrong: Option<f64>,
    pub wrong_positive: Option<f64>,
    pub length_right: Option<f64>,
    pub length_wrong: Option<f64>,
    pub length_correlation: Option<f64>,
    pub inversions: Option<f64>,
    pub process_inversions: Option<f64>,
    pub no_signal: Option<f64>,
    pub loss: Option<f64>,
    pub grad_norm: Option<f64>,
}

/// A line of `eval.jsonl`.
#[derive(Debug, Deserialize)]
struct Evaluation {
    step: u32,
    benchmark: String,
    pass_at_1: f64,
    pass_at_1_interval: Option<[f64; 2]>,
    by_problem: Option<Vec<Option<f64>>>,
}

/// A run's evaluations on one benchmark.
#[derive(Debug, Default)]
pub(super) struct History {
    /// pass@1, by step.
    pub accuracy: BTreeMap<u32, f64>,
    /// The last one's 95% interval over problems.
    pub interval: Option<[f64; 2]>,
    /// The last one's share of right samples for each problem, if every problem has one.
    pub by_problem: Option<Vec<f64>>,
}

/// What training has sampled up to some step.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Spent {
    pub rollouts: f64,
    pub tokens: f64,
}

impl Add<&Step> for Spent {
    type Output = Self;

    fn add(self, step: &Step) -> Self {
        Self {
            rollouts: self.rollouts + f64::from(step.rollouts),
            tokens: self.tokens + step.sampled_tokens as f64,
        }
    }
}

/// One run of a policy.
#[derive(Debug)]
pub(super) struct Record {
    pub dir: PathBuf,
    pub seed: u64,
    pub config: Value,
    /// The step at which it finished.
    pub finished: Option<u32>,
    pub steps: Vec<Step>,
    pub warnings: Warnings,
    /// In the order in which the benchmarks first appear.
    pub evaluations: Vec<(String, History)>,
    inputs: BTreeMap<String, String>,
    /// By step, for as long as the log has every step.
    spent: Vec<Spent>,
}

impl Record {
    /// `None` if the run has not started.
    pub fn read(dir: &Path) -> Result<Option<Self>, ReportError> {
        // The run writes in the opposite order, so nothing read here is ahead of what is read after it.
        let Some(manifest) = Manifest::read(dir)? else { return Ok(None) };
        let trains_prm = |manifest: &Manifest| manifest.inputs.contains_key("prm.model");
        let is_labelling = dir.canonicalize().is_ok_and(|dir| dir.ends_with("labels"))
            && Manifest::read(&dir.join("..")).is_ok_and(|above| above.as_ref().is_some_and(trains_prm));
        if trains_prm(&manifest) || is_labelling {
            return Err(ReportError::PrmRun { dir: dir.into() });
        }
        let mut record = Self {
            dir: dir.into(),
            seed: manifest.config["seed"].as_u64().unwrap_or_default(),
            finished: manifest.finished_at().and_then(|step| step.try_into().ok()),
            config: manifest.config,
            inputs: manifest.inputs,
            steps: Vec::new(),
            warnings: Warnings::read(dir),
            evaluations: Vec::new(),
            spent: vec![Spent::default()],
        };
        read_log(dir, Log::Eval, |evaluation| record.add_evaluation(evaluation))?;
        read_log(dir, Log::Metrics, |step| record.add_step(step))?;
        Ok(Some(record))
    }

    /// The run under the seed that its study files it by.
    pub fn with_seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    fn add_evaluation(&mut self, line: Evaluation) -> Result<(), String> {
        let shares = line.by_problem.iter().flatten().flatten().chain([&line.pass_at_1]);
        if let Some(share) = shares.copied().find(|share| !(0.0..=1.0).contains(share)) {
            return Err(format!("an accuracy is from 0 to 1, and not {share}"));
        }
        let known = self.evaluations.iter().position(|(name, _)| *name == line.benchmark);
        let index = known.unwrap_or_else(|| {
            self.evaluations.push((line.benchmark, History::default()));
            self.evaluations.len() - 1
        });
        let history = &mut self.evaluations[index].1;
        history.accuracy.insert(line.step, line.pass_at_1);
        if history.accuracy.keys().next_back() == Some(&line.step) {
            history.interval = line.pass_at_1_interval;
            history.by_problem = line.by_problem.and_then(|shares| shares.into_iter().collect());
        }
        Ok(())
    }

    fn add_step(&mut self, step: Step) -> Result<(), String> {
        if step.step <= self.done() {
            return Err(format!("step {} follows step {}", step.step, self.done()));
        }
        if step.step as usize == self.spent.len() {
            self.spent.push(self.spent[self.spent.len() - 1] + &step);
        }
        self.steps.push(step);
        Ok(())
    }

    /// Gives the run a benchmark of this name: its training accuracy, averaged over each tenth of its length.
    pub fn evaluate_on_training(&mut self, name: &str) {
        let point = |steps: &[Step]| {
            let shares: Vec<f64> = steps.iter().filter_map(|step| step.accuracy).collect();
            (!shares.is_empty()).then(|| (steps[steps.len() - 1].step, mean(&shares).clamp(0.0, 1.0)))
        };
        let accuracy: BTreeMap<_, _> = self.steps.rchunks(self.tenth()).filter_map(point).collect();
        if !accuracy.is_empty() {
            self.evaluations.push((name.into(), History { accuracy, ..History::default() }));
        }
    }

    /// The last step that is logged.
    pub fn done(&self) -> u32 {
        self.steps.last().map_or(0, |step| step.step)
    }

    /// `train.steps`.
    pub fn planned(&self) -> u64 {
        self.config["train"]["steps"].as_u64().unwrap_or(self.done().into())
    }

    /// The steps in a tenth of the run, which are at least 1.
    pub fn tenth(&self) -> usize {
        self.planned().div_ceil(10).max(1) as usize
    }

    /// False if every S is 0 only because nothing scored the steps.
    pub fn runs_scorer(&self) -> bool {
        let reward = &self.config["reward"];
        reward["lambda_prm"].as_f64() != Some(0.0) || reward["monitor"] == true
    }

    /// What was sampled up to and including `step`; `None` if the log lacks one of those steps.
    pub fn spent(&self, step: u32) -> Option<Spent> {
        self.spent.get(step as usize).copied()
    }

    pub fn history(&self, benchmark: &str) -> Option<&History> {
        self.evaluations.iter().find(|(name, _)| name == benchmark).map(|(_, history)| history)
    }

    /// The hash of a benchmark's problems.
    pub fn problems(&self, benchmark: &str) -> Option<&String> {
        self.inputs.get(&format!("benchmark {benchmark}"))
    }
}

/// A line of a log, without what an editor may have put around it.
pub(super) fn content(line: &[u8]) -> &[u8] {
    line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii()
}

/// Hands `take` each line of a log, which may be absent. A last line that is still being written is left out.
fn read_log<T: DeserializeOwned>(
    dir: &Path,
    log: Log,
    mut take: impl FnMut(T) -> Result<(), String>,
) -> Result<(), ReportError> {
    let path = dir.join(log.file_name());
    let mut reader = match File::open(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        file => BufReader::new(file.map_err(ReportError::at(&path))?),
    };
    let mut bytes = Vec::new();
    for line in 1.. {
        bytes.clear();
        let length = (&mut reader).take(MAX_LINE).read_until(b'\n', &mut bytes);
        let length = length.map_err(ReportError::at(&path))? as u64;
        let is_last = !bytes.ends_with(b"\n");
        let text = content(&bytes);
        let taken = match serde_json::from_slice(text) {
            _ if length == MAX_LINE => Err(format!("it is longer than {} MiB", MAX_LINE >> 20)),
            Ok(row) => take(row),
            Err(_) if text.is_empty() => Ok(()),
            Err(error) if is_last && !error.is_data() && error.column() == text.len() => Ok(()),
            Err(error) => Err(error.to_string().replace(" at line 1 column", " at column")),
        };
        taken.map_err(|problem| ReportError::Line { path: path.clone(), line, problem })?;
        if is_last {
            break;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn count(dir: &Path, bytes: &[u8]) -> Result<usize, ReportError> {
        std::fs::write(dir.join(Log::Eval.file_name()), bytes).unwrap();
        let mut lines = 0;
        let take = |_: Evaluation| {
            lines += 1;
            Ok(())
        };
        read_log(dir, Log::Eval, take).map(|()| lines)
    }

    #[test]
    fn a_log_cut_at_any_byte_gives_its_whole_lines() {
        let dir = tempfile::tempdir().unwrap();
        let line = r#"{"step":10,"benchmark":"π\u0001","x":[-1.5e-7,true],"pass_at_1":2.5e-1,"by_problem":[null,1.0]}"#;
        let log = format!("{line}\n{line}\n");
        for length in 0..=log.len() {
            let lines = count(dir.path(), &log.as_bytes()[..length]).map_err(|error| error.to_string());
            assert_eq!(lines, Ok((length + 1) / (line.len() + 1)), "{length}");
        }
        assert!(count(dir.path(), log.replace('\n', "\r").as_bytes()).is_err());
    }
}
