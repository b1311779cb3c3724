//! Python's values as groups, problems and golds, by the rules of the commands that read them from files.

use progrs::Group;
use progrs::study::problems::{self, Mapping, Problem};
use progrs::study::rows::{Cell, Cells, Place, Row, RowError};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use serde_json::{Value, json};

use crate::json;

/// Has `read` make sense of `row`. Its error loses the place, as there is no file.
fn as_row<T>(row: &Value, read: impl FnOnce(Row) -> Result<T, RowError>) -> Result<T, String> {
    read(Row { file: "", place: Place::Row(1), json: &row.to_string() }).map_err(|error| error.message)
}

/// A row of `progrs score`, whose further columns may also stand together under `columns`.
pub fn group(mut row: Value) -> Result<Group, String> {
    let cells = row.as_object_mut().ok_or("expected a mapping with `answer` and `completions`")?;
    let columns = match cells.shift_remove("columns") {
        None | Some(Value::Null) => Default::default(),
        Some(Value::Object(columns)) => columns,
        Some(_) => return Err("`columns` must be a mapping".into()),
    };
    // A NaN came as null. A row spells that for a rollout's whole list, which then fails that rollout alone.
    for scores in cells.get_mut("scores").and_then(Value::as_array_mut).into_iter().flatten() {
        if scores.as_array().is_some_and(|scores| scores.contains(&Value::Null)) {
            *scores = Value::Null;
        }
    }
    let mut group = as_row(&row, |row| Cells::new(row)?.into_group())?;
    group.columns.extend(columns);
    Ok(group)
}

/// What the second half of the method needs of a group.
#[derive(Default)]
pub struct Assessed {
    /// For every rollout, whether it is in the other lists.
    pub included: Vec<bool>,
    pub correct: Vec<bool>,
    pub process: Vec<f64>,
    pub penalties: Vec<f64>,
}

impl Assessed {
    /// A rollout with None for `correct` or `process` is excluded. `penalties` may be None as a whole.
    pub fn read(correct: &Bound<PyAny>, process: &Bound<PyAny>, penalties: &Bound<PyAny>) -> PyResult<Self> {
        let correct = numbers("correct", correct, None, "true or false", |r| r == 0.0 || r == 1.0)?;
        let count = Some(correct.len());
        let process = numbers("process", process, count, "in [0, 1]", |s| (0.0..=1.0).contains(&s))?;
        let penalties = match penalties.is_none() {
            true => vec![None; correct.len()],
            false => {
                numbers("penalties", penalties, count, "within ±10⁶", |p| p.abs() <= Cells::MAX_PENALTY)?
            }
        };
        let mut group = Self::default();
        for ((correct, process), penalty) in correct.into_iter().zip(process).zip(penalties) {
            group.included.push(correct.and(process).is_some());
            if let Some((correct, process)) = correct.zip(process) {
                group.correct.push(correct == 1.0);
                group.process.push(process);
                group.penalties.push(penalty.unwrap_or_default());
            }
        }
        Ok(group)
    }
}

/// The items of `list`, of which there must be `count`, each None or a number that `holds` to the `rule`.
fn numbers(
    name: &str,
    list: &Bound<PyAny>,
    count: Option<usize>,
    rule: &str,
    holds: fn(f64) -> bool,
) -> PyResult<Vec<Option<f64>>> {
    let read = |(index, item): (usize, PyResult<Bound<PyAny>>)| {
        let item = item?;
        let number = item.extract::<Option<f64>>().ok().filter(|number| number.is_none_or(holds));
        number.ok_or_else(|| {
            PyValueError::new_err(format!("`{name}[{index}]` is {item:?}, and must be {rule}"))
        })
    };
    let numbers: Vec<_> = list.try_iter()?.enumerate().map(read).collect::<PyResult<_>>()?;
    match count.filter(|&count| count != numbers.len()) {
        Some(count) => Err(PyValueError::new_err(format!(
            "`{name}` has {} items, but `correct` has {count}",
            numbers.len()
        ))),
        None => Ok(numbers),
    }
}

/// The cells of a row of `progrs verify`, as its problem, gold and response.
pub fn texts([problem, gold, response]: [&Bound<PyAny>; 3]) -> PyResult<[String; 3]> {
    let [problem, gold, response] = [problem, gold, response].map(json::from_python);
    match (problem?, gold?, response?) {
        (Value::String(problem), Value::String(gold), Value::String(response)) => {
            Ok([problem, gold, response])
        }
        (problem, gold, response) => {
            let read = |row: Row| {
                let mut cells = Cells::new(row)?;
                Ok([cells.text(&["problem"])?, cells.gold(&["gold"])?, cells.text(&["response"])?])
            };
            as_row(&json!({ "problem": problem, "gold": gold, "response": response }), read)
                .map_err(PyValueError::new_err)
        }
    }
}

/// The gold answer in a cell of a data set; empty if there is none.
#[pyfunction]
pub fn read_gold(cell: &Bound<PyAny>) -> PyResult<String> {
    let cell = serde_json::value::to_raw_value(&json::from_python(cell)?).expect("a value serialises");
    problems::gold(Cell(&cell)).map_err(|fault| PyValueError::new_err(format!("the gold {fault}")))
}

/// A row of a data set as the JSON of its `problem`, `answer` and `columns`; null if it has no gold.
#[pyfunction]
pub fn read_problem(row: &Bound<PyAny>, problem: Option<String>, answer: Option<String>) -> PyResult<String> {
    let problem =
        as_row(&json::from_python(row)?, |row| Problem::from_row(&row, &Mapping { problem, answer }));
    Ok(json!(problem.map_err(PyValueError::new_err)?).to_string())
}
