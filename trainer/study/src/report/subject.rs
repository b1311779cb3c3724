//! What a report is about: a study's arms and their runs. A single run is a study of one arm and one seed.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use progrs_core::advantage::mean;

use super::ReportError;
use super::numbers::one_line;
use super::record::Record;
use crate::run::RunError;
use crate::studies::{Index, RunId};

/// The benchmark that stands in when no run has one.
const TRAINING: &str = "training rollouts";

/// A study or a single run.
pub(super) struct Subject {
    pub name: String,
    pub is_study: bool,
    pub arms: Vec<Arm>,
    /// An index into `arms`.
    pub baseline: usize,
    /// The seeds that each arm should have.
    pub seeds: Vec<u64>,
    pub target: Option<f64>,
    /// The first is the one that the report leads with. It is the mean, if there are several benchmarks.
    pub measures: Vec<Measure>,
}

/// One set of settings, and its runs by seed.
#[derive(Default)]
pub(super) struct Arm {
    /// On one line.
    pub name: String,
    /// The runs whose last evaluation is a result: those that took all of the arm's steps, or a single run.
    pub counted: Vec<Record>,
    /// The others that have started.
    pub unfinished: Vec<Record>,
    /// Seeds, and why their runs cannot be read.
    pub unreadable: Vec<(u64, ReportError)>,
    /// By seed, where in the study's folder a process has left its output.
    pub logs: BTreeMap<u64, PathBuf>,
}

/// A benchmark, or the unweighted mean of several.
pub(super) struct Measure {
    /// On one line.
    pub name: String,
    pub benchmarks: Vec<String>,
}

impl Subject {
    pub fn read(dir: &Path) -> Result<Self, ReportError> {
        dir.read_dir().map_err(ReportError::at(dir))?;
        let mut subject = match Index::read(dir)? {
            Some(index) => Self::of_study(dir, index)?,
            None => Self::of_run(dir)?,
        };
        if subject.arms.iter().flat_map(Arm::started).all(|run| run.evaluations.is_empty()) {
            let runs =
                subject.arms.iter_mut().flat_map(|arm| arm.counted.iter_mut().chain(&mut arm.unfinished));
            runs.for_each(|run| run.evaluate_on_training(TRAINING));
        }
        subject.measures = Measure::all(&subject.arms);
        Ok(subject)
    }

    fn of_run(dir: &Path) -> Result<Self, ReportError> {
        let run = match Record::read(dir) {
            Ok(None) | Err(ReportError::Run(RunError::NotARun { .. })) => None,
            other => other?,
        };
        let run = run.ok_or_else(|| ReportError::NothingToReport { dir: dir.into() })?;
        let path = dir.canonicalize().map_err(ReportError::at(dir))?;
        let name = one_line(&path.file_name().unwrap_or_default().to_string_lossy());
        let seeds = vec![run.seed];
        let arm = Arm { name: name.clone(), counted: vec![run], ..Arm::default() };
        Ok(Self {
            name,
            is_study: false,
            arms: vec![arm],
            baseline: 0,
            seeds,
            target: None,
            measures: vec![],
        })
    }

    fn of_study(dir: &Path, index: Index) -> Result<Self, ReportError> {
        let baseline = index.arms.iter().position(|arm| arm.name == index.baseline);
        let baseline = baseline
            .ok_or_else(|| ReportError::NoBaseline { dir: dir.into(), name: index.baseline.clone() })?;
        let arms = index.arms.iter().map(|arm| {
            let (mut started, mut unreadable) = (Vec::new(), Vec::new());
            for &seed in &index.seeds {
                match Record::read(&arm.run_dir(dir, seed)) {
                    Ok(run) => started.extend(run.map(|run| run.with_seed(seed))),
                    Err(error) => unreadable.push((seed, error)),
                }
            }
            // After a study's steps are raised, runs that finished at the old number are behind again.
            let length = started.iter().map(Record::planned).max();
            let (counted, unfinished) =
                started.into_iter().partition(|run| run.finished.map(u64::from) == length);
            let logs = index.seeds.iter().map(|&seed| (seed, RunId::new(arm, seed).log(Path::new(""))));
            let logs = logs.filter(|(_, log)| dir.join(log).exists()).collect();
            Arm { name: one_line(&arm.name), counted, unfinished, unreadable, logs }
        });
        Ok(Self {
            name: one_line(&index.name),
            is_study: true,
            arms: arms.collect(),
            baseline,
            seeds: index.seeds.clone(),
            target: index.target_accuracy,
            measures: Vec::new(),
        })
    }

    /// Whether accuracy is that of the training rollouts, for want of a benchmark.
    pub fn is_measured_on_training(&self) -> bool {
        let is_evaluated = |run: &Record| run.history(TRAINING).is_none() || run.problems(TRAINING).is_some();
        !self.arms.iter().flat_map(Arm::started).all(is_evaluated)
    }
}

impl Arm {
    pub fn started(&self) -> impl Iterator<Item = &Record> {
        self.counted.iter().chain(&self.unfinished)
    }

    /// The runs that its curves average. Unfinished ones would make a curve jump where they end, so they are
    /// drawn only while there are no others.
    pub fn drawn(&self) -> &[Record] {
        if self.counted.is_empty() { &self.unfinished } else { &self.counted }
    }

    /// Its name beside what is made of the [drawn](Self::drawn) runs.
    pub fn label(&self) -> String {
        if self.counted.is_empty() { format!("{} (unfinished)", self.name) } else { self.name.clone() }
    }
}

impl Measure {
    /// Each benchmark, with those that every evaluated arm has first, and before them their mean.
    fn all(arms: &[Arm]) -> Vec<Self> {
        let mut names: Vec<&String> = Vec::new();
        for (name, _) in arms.iter().flat_map(Arm::started).flat_map(|run| &run.evaluations) {
            if !names.contains(&name) {
                names.push(name);
            }
        }
        let lacks = |arm: &Arm, name: &str| {
            arm.started().any(|run| !run.evaluations.is_empty())
                && arm.started().all(|run| run.history(name).is_none())
        };
        let (shared, others): (Vec<String>, _) =
            names.into_iter().cloned().partition(|name| !arms.iter().any(|arm| lacks(arm, name)));
        let mean =
            Self { name: format!("the mean of {} benchmarks", shared.len()), benchmarks: shared.clone() };
        let single = |name: String| Self { name: one_line(&name), benchmarks: vec![name] };
        Some(mean)
            .filter(Self::is_mean)
            .into_iter()
            .chain(shared.into_iter().chain(others).map(single))
            .collect()
    }

    pub fn is_mean(&self) -> bool {
        self.benchmarks.len() > 1
    }

    /// The run's accuracy at each step that has all of the benchmarks.
    pub fn curve(&self, run: &Record) -> Vec<(u32, f64)> {
        let histories: Option<Vec<_>> = self.benchmarks.iter().map(|name| run.history(name)).collect();
        let histories = histories.unwrap_or_default();
        let point = |step: &u32| {
            let all: Option<Vec<f64>> =
                histories.iter().map(|each| each.accuracy.get(step).copied()).collect();
            Some((*step, mean(&all?)))
        };
        histories.iter().take(1).flat_map(|first| first.accuracy.keys()).filter_map(point).collect()
    }

    /// The run's latest accuracy and its step. For a finished run, only that of its last step will do.
    pub fn last(&self, run: &Record) -> Option<(u32, f64)> {
        self.curve(run).pop().filter(|&(step, _)| run.finished.is_none_or(|last| last == step))
    }
}
