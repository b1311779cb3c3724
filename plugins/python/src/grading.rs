//! The `math` verifier alone, with no config to read.

use progrs::verifiers::Math;
use progrs::{Component, OutcomeVerifier, Rollout};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use serde_json::json;

use crate::{ComponentError, rows};

/// How many rows are graded between two looks for Ctrl-C.
const CHUNK: usize = 256;

/// The fields of Python's `Verdict`.
type Fields = (String, Option<String>, String);

/// One row. It takes microseconds, which is less than handing the GIL over and getting it back.
#[pyfunction]
pub fn grade(row: [Bound<PyAny>; 3], extract: &str, tolerance: f64) -> PyResult<Fields> {
    Ok(verdicts(&math(extract, tolerance)?, &[rows::texts(row.each_ref())?])?.remove(0))
}

/// Rows of a problem, a gold and a response, without the GIL.
#[pyfunction]
pub fn grade_all(
    py: Python,
    rows: Vec<[Bound<PyAny>; 3]>,
    extract: &str,
    tolerance: f64,
) -> PyResult<Vec<Fields>> {
    let (math, mut graded) = (math(extract, tolerance)?, Vec::with_capacity(rows.len()));
    for chunk in rows.chunks(CHUNK) {
        let texts: Vec<_> = chunk.iter().map(|row| rows::texts(row.each_ref())).collect::<PyResult<_>>()?;
        graded.extend(py.detach(|| verdicts(&math, &texts))?);
        py.check_signals()?;
    }
    Ok(graded)
}

fn math(extract: &str, tolerance: f64) -> PyResult<Math> {
    let refuse = |key: &str, why: String| PyValueError::new_err(format!("{key}: {why}"));
    let extract =
        serde_json::from_value(extract.into()).map_err(|error| refuse("extract", error.to_string()))?;
    let math = Math { extract, tolerance };
    Math::check(&math).map(|()| math).map_err(|error| refuse(&error.key, error.message))
}

fn verdicts(math: &Math, rows: &[[String; 3]]) -> PyResult<Vec<Fields>> {
    let rollouts: Vec<_> =
        rows.iter().map(|[problem, gold, text]| Rollout::new(problem, gold, text)).collect();
    let items = math.verify(&rollouts).map_err(|error| ComponentError::new_err(error.to_string()))?;
    let fields = |verdict: progrs::Verdict| {
        let outcome = json!(verdict.outcome).as_str().unwrap_or_default().to_owned();
        (outcome, verdict.extracted, verdict.reason.into())
    };
    items.into_iter().map(|item| item.map(fields).map_err(ComponentError::new_err)).collect()
}
