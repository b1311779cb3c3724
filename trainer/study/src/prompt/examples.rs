//! The worked examples that come before a problem.

use std::collections::HashSet;

use serde_json::json;

use crate::problems::{DataError, Problem, ProblemSet, Source, squeezed};

/// The columns that may hold a worked solution, in order of preference.
const SOLUTIONS: [&str; 8] = [
    "solution",
    "rationale",
    "reasoning",
    "response",
    "completion",
    "answer",
    "output",
    "generated_solution",
];
/// Examples are looked for in this many problems, from the start.
const SEARCHED: usize = 2000;

/// A problem with its worked solution.
#[derive(Clone, Debug)]
pub struct Example {
    /// With its row's columns.
    pub problem: Problem,
    /// As the model should write one.
    pub solution: String,
    key: String,
}

/// The first worked problems of a source, and a spare one for when the problem that is asked is among them.
#[derive(Clone, Debug, Default)]
pub struct Examples {
    pool: Vec<Example>,
    count: usize,
}

impl Examples {
    /// Takes `count` of them.
    pub fn load(source: &Source, count: usize) -> Result<Self, DataError> {
        let mut seen = HashSet::new();
        let mut pool = Vec::new();
        source.limited(Some(SEARCHED)).read(|problem| {
            let key = squeezed(&problem.problem);
            if let Some(solution) =
                solution(&problem).filter(|_| pool.len() <= count && seen.insert(key.clone()))
            {
                pool.push(Example { problem, solution, key });
            }
            Ok::<(), DataError>(())
        })?;
        match pool.len() {
            found if found < count => {
                Err(DataError::Examples { origin: source.origin().to_string(), found, count })
            }
            _ => Ok(Self { pool, count }),
        }
    }

    /// The examples for a problem. None is that problem, however it is spaced or capitalised.
    pub fn before(&self, asked: &Problem) -> impl Iterator<Item = &Example> {
        let key = if self.pool.is_empty() { String::new() } else { squeezed(&asked.problem) };
        self.pool.iter().filter(move |example| example.key != key).take(self.count)
    }

    /// A hash of them all, if there are any.
    pub fn hash(&self) -> Option<String> {
        let row = |example: &Example| Problem {
            answer: json!([example.solution, self.count]).to_string(),
            ..example.problem.clone()
        };
        (!self.pool.is_empty()).then(|| ProblemSet::new("", self.pool.iter().map(row).collect()).hash)
    }
}

/// A column that says more than the gold does.
fn solution(problem: &Problem) -> Option<String> {
    let mut texts = SOLUTIONS.into_iter().filter_map(|name| problem.column(name)?.as_str()).map(str::trim);
    texts.find(|text| text.len() > problem.answer.len()).map(without_calculator)
}

/// GSM8K's solutions have notes such as `<<48/2=24>>`, which were meant for a calculator.
fn without_calculator(solution: &str) -> String {
    let mut pieces = solution.split("<<");
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |text, piece| match piece.split_once(">>") {
        Some((note, rest)) if note.contains('=') && !note.contains('\n') => text + rest,
        _ => text + "<<" + piece,
    })
}
