//! A built pipeline. Its results are JSON: for each group a list, with a record for each rollout.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::{mem, process};

use progrs::scorers::Recorded;
use progrs::sdk::host;
use progrs::{
    Advantage, Assessment, Component, ComponentConfig, Descriptor, Failure, Group, Kind, Pipeline,
    PipelineError, Scored, Setup,
};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use serde::Serialize;
use serde_json::{Value, json};

use crate::{ComponentError, ConfigError, job, json, rows};

/// The most groups in one call to a component. An interrupted batch ends with its chunk.
const CHUNK: usize = 256;

type ByGroup<T> = Result<Vec<Vec<Result<T, Failure>>>, PipelineError>;

/// The components of a config, for use in the process that built them.
#[pyclass(frozen, module = "progrs._native")]
pub struct Stages {
    pipeline: Arc<Pipeline>,
    scores_are_optional: bool,
    /// The process that built it.
    #[pyo3(get)]
    pid: u32,
    /// The JSON of the config, with absolute paths and every default written out.
    #[pyo3(get)]
    config: String,
    /// The hashes of the plugins and of the commands' files.
    #[pyo3(get)]
    hashes: BTreeMap<String, String>,
}

#[pymethods]
impl Stages {
    /// Reads `spec`, lays `overrides` on top, and builds. `callables` has the name of each kind's callable,
    /// to which the methods' `answer` passes requests.
    #[new]
    fn new(
        py: Python,
        spec: Option<String>,
        overrides: Vec<(String, Bound<PyAny>)>,
        callables: BTreeMap<String, String>,
    ) -> PyResult<Self> {
        let sets: Vec<_> = overrides.iter().map(|(key, value)| set(key, value)).collect::<PyResult<_>>()?;
        job::run(&py.None().into_bound(py), move |_| {
            let mut setup = progrs::load(spec.as_deref(), &sets).map_err(misconfigured)?;
            // By way of TOML, which leaves out the nulls that no override could give back.
            let config = setup.config.to_toml().map_err(misconfigured)?;
            let config = toml::from_str::<Value>(&config).map_err(misconfigured)?.to_string();
            for kind in Kind::ALL {
                callables.get(kind.as_str()).map_or(Ok(()), |name| replace(&mut setup, kind, name))?;
            }
            let reward = &setup.config.reward;
            Ok(Self {
                scores_are_optional: reward.lambda_prm == 0.0 && reward.scorer.name == Recorded::NAME,
                pipeline: Arc::new(setup.pipeline().map_err(|error| exception(&error, None))?),
                pid: process::id(),
                config,
                hashes: setup.plugin_hashes,
            })
        })?
    }

    /// The verdicts alone.
    fn grade(&self, answer: &Bound<PyAny>, groups: &Bound<PyAny>) -> PyResult<String> {
        self.each_group(answer, groups, Pipeline::verify, |verdict| json!(verdict))
    }

    /// The first half of the method.
    fn assess(&self, answer: &Bound<PyAny>, groups: &Bound<PyAny>) -> PyResult<String> {
        self.each_group(answer, groups, Pipeline::assess, |assessment| record(assessment, None))
    }

    /// Both halves.
    fn score(&self, answer: &Bound<PyAny>, groups: &Bound<PyAny>) -> PyResult<String> {
        let score = |pipeline: &Pipeline, groups: &[Group]| {
            Ok(pipeline.score_all(groups)?.into_iter().map(|group| group.rollouts).collect())
        };
        self.each_group(answer, groups, score, |scored: Scored| {
            record(scored.assessment, Some(scored.advantage))
        })
    }

    /// The second half, for one group. An excluded rollout gets 0.
    fn advantages(
        &self,
        answer: &Bound<PyAny>,
        correct: &Bound<PyAny>,
        process: &Bound<PyAny>,
        penalties: &Bound<PyAny>,
    ) -> PyResult<Vec<f64>> {
        let (pipeline, group) = (self.pipeline.clone(), rows::Assessed::read(correct, process, penalties)?);
        job::run(answer, move |_| {
            let included = pipeline.advantages(&group.correct, &group.process, &group.penalties);
            let mut included = included.map_err(|error| exception(&error, None))?.into_iter();
            let next = |&is_included: &bool| is_included.then(|| included.next()).flatten();
            Ok(group.included.iter().map(next).map(|advantage| advantage.map_or(0.0, |a| a.total)).collect())
        })?
    }
}

impl Stages {
    fn each_group<T: 'static>(
        &self,
        answer: &Bound<PyAny>,
        rows: &Bound<PyAny>,
        stage: fn(&Pipeline, &[Group]) -> ByGroup<T>,
        describe: fn(T) -> Value,
    ) -> PyResult<String> {
        let read =
            |row: PyResult<Bound<PyAny>>| rows.py().check_signals().and_then(|()| json::from_python(&row?));
        let rows: Vec<Value> = rows.try_iter()?.map(read).collect::<PyResult<_>>()?;
        let (pipeline, scores_are_optional) = (self.pipeline.clone(), self.scores_are_optional);
        job::run(answer, move |caller| {
            let several = rows.len() > 1;
            let read = |(index, row)| {
                let refuse = |cause| PyValueError::new_err(placed(several.then_some(index), cause));
                let mut group = rows::group(row).map_err(refuse)?;
                if scores_are_optional {
                    group.scores.get_or_insert_with(|| vec![Vec::new(); group.completions.len()]);
                }
                Ok(group)
            };
            let groups: Vec<Group> = rows.into_iter().enumerate().map(read).collect::<PyResult<_>>()?;
            let record = |item: Result<T, Failure>| {
                item.map_or_else(|failure| json!({ "error": failure.to_string() }), describe)
            };
            let mut lines = Vec::with_capacity(groups.len());
            for chunk in groups.chunks(CHUNK).take_while(|_| caller.is_waiting()) {
                let first = several.then_some(lines.len());
                let results = stage(&pipeline, chunk).map_err(|error| exception(&error, first))?;
                lines.extend(
                    results
                        .into_iter()
                        .map(|group| Value::from_iter(group.into_iter().map(record)).to_string()),
                );
            }
            Ok(format!("[{}]", lines.join(",")))
        })?
    }
}

impl Drop for Stages {
    /// A forked process has only a copy, and to drop that would kill the children that serve its parent.
    fn drop(&mut self) {
        if self.pid != process::id() {
            mem::forget(self.pipeline.clone());
        }
    }
}

/// An override as `--set` takes it.
fn set(key: &str, value: &Bound<PyAny>) -> PyResult<String> {
    let mut set = format!("{key}=");
    let written = json::from_python(value)?.serialize(toml::ser::ValueSerializer::new(&mut set)).map(drop);
    written
        .map(|()| set)
        .map_err(|_| misconfigured(format!("{key}: a config cannot hold None, NaN or an infinity")))
}

/// Puts a callable in the place of the config's component, which is then never built.
fn replace(setup: &mut Setup, kind: Kind, callable: &str) -> PyResult<()> {
    // The brackets keep a function called `min` apart from the built-in.
    let name = format!("{callable}()");
    let reward = &mut setup.config.reward;
    *match kind {
        Kind::Verifier => &mut reward.verifier,
        Kind::Scorer => &mut reward.scorer,
        Kind::Coherence => &mut reward.coherence,
        Kind::Centering => &mut reward.centering,
    } = ComponentConfig::named(&name);
    let component = Descriptor {
        kind,
        name,
        summary: String::new(),
        origin: "Python".into(),
        schema: json!({}),
        check: Arc::new(|params| Ok(params.clone())),
        build: Arc::new(move |_, _| Ok(host::relay(kind, job::ask))),
    };
    setup.registry.add(component).map_err(misconfigured)
}

fn record(assessment: Assessment, advantage: Option<Advantage>) -> Value {
    let Assessment { verdict, steps, step_scores, process } = assessment;
    json!({
        "correct": verdict.is_correct(),
        "process": process,
        "verdicts": verdict.outcome,
        "extracted": verdict.extracted,
        "reasons": verdict.reason,
        "steps": steps,
        "scores": step_scores,
        "advantages": advantage.map(|a| a.total),
        "centered": advantage.map(|a| a.centered),
        "outcome_advantages": advantage.map(|a| a.outcome),
    })
}

fn misconfigured(error: impl ToString) -> PyErr {
    ConfigError::new_err(error.to_string())
}

/// `first` is the index, in a batch of several, of the first group that the pipeline was given.
fn exception(error: &PipelineError, first: Option<usize>) -> PyErr {
    match error {
        PipelineError::Config(error) => misconfigured(error),
        PipelineError::Rollout { group, .. } => {
            ComponentError::new_err(placed(first.map(|first| first + group), error.to_string()))
        }
        _ => ComponentError::new_err(error.to_string()),
    }
}

fn placed(group: Option<usize>, message: String) -> String {
    match group {
        Some(index) => format!("groups[{index}]: {message}"),
        None => message,
    }
}
