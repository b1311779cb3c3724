//! Problems and their gold answers: from a file, a hub data set, a benchmark preset or a generator.
//!
//! A config names a [`Source`]. [`Source::read`] streams its problems, and [`Source::load`] collects them
//! into a [`ProblemSet`].

mod arithmetic;
mod doubts;
mod hub;
mod layout;
mod overlap;
mod presets;
mod reader;
mod source;
mod splits;
#[cfg(test)]
mod tests;
mod values;

use std::fmt;

pub use arithmetic::{Arithmetic, Split};
pub use hub::HubData;
pub use layout::Mapping;
pub(crate) use layout::is_gold_column;
pub use overlap::ProblemIndex;
pub(crate) use overlap::squeezed;
pub use presets::{PRESETS, Preset};
use progrs_core::{Columns, Group};
pub use reader::Report;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};
pub use source::{Origin, Source, SourceTable};
pub use values::gold;

use crate::rows::{RowError, same_name};

/// One problem.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Problem {
    /// The problem, without the prompt around it.
    pub problem: String,
    /// The gold answer. Never empty.
    pub answer: String,
    /// The row's other columns, which reach the reward components.
    #[serde(default, skip_serializing_if = "Columns::is_empty")]
    pub columns: Columns,
}

impl Problem {
    /// One of its other columns: that of this very name, or else one that is [the same](same_name) but for spelling.
    pub fn column(&self, name: &str) -> Option<&Value> {
        let respelt =
            || self.columns.iter().find(|(column, _)| same_name(column, name)).map(|(_, value)| value);
        self.columns.get(name).or_else(respelt)
    }

    /// The problem with these solutions of it, as the reward pipeline takes them.
    pub fn group(&self, completions: impl IntoIterator<Item = impl Into<String>>) -> Group {
        Group { columns: self.columns.clone(), ..Group::new(&self.problem, &self.answer, completions) }
    }
}

/// The problems of one source, in its order. There is at least one.
#[derive(Clone, Debug, PartialEq)]
pub struct ProblemSet {
    /// What tables and logs call it.
    pub name: String,
    /// The problems.
    pub problems: Vec<Problem>,
    /// The rows that were left out.
    pub skipped: Skipped,
    /// The SHA-256 of the problems as they were understood, which moving or re-encoding the file leaves alone.
    pub hash: String,
}

impl ProblemSet {
    /// A set from which no row was left out.
    pub fn new(name: impl Into<String>, problems: Vec<Problem>) -> Self {
        let mut hasher = Sha256::new();
        for problem in &problems {
            hasher.update(serde_json::to_vec(problem).expect("strings and JSON values serialise"));
        }
        let hash = hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect();
        Self { name: name.into(), problems, skipped: Skipped::default(), hash }
    }
}

/// The rows of a source that have no gold answer.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Skipped {
    /// How many there are.
    pub count: usize,
    /// The first ten, each with its file, place and column.
    pub first: Vec<RowError>,
}

impl Skipped {
    fn add(&mut self, row: RowError) {
        self.count += 1;
        if self.first.len() < 10 {
            self.first.push(row);
        }
    }
}

impl fmt::Display for Skipped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "skipped {} row{} with an empty gold", self.count, if self.count == 1 { "" } else { "s" })?;
        self.first.iter().try_for_each(|row| write!(f, "\n  {row}"))?;
        match self.count - self.first.len() {
            0 => Ok(()),
            more => write!(f, "\n  and {more} more"),
        }
    }
}

/// Why a source's problems cannot be had.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say what each field is")]
pub enum DataError {
    #[error(transparent)]
    Row(#[from] RowError),
    #[error("the hub data set `{id}`: {message}")]
    Hub { id: String, message: String },
    #[error(
        "the generator found only {found} different problems, not {count}; lower `count`, or raise `numbers` or `max`"
    )]
    Exhausted { found: usize, count: usize },
    #[error(
        "prompt.examples is {count}, but {origin} starts with only {found} problems that have a worked solution, in a \
         column such as `solution` that ends in the answer; prompt.examples_from can name a file of them"
    )]
    Examples { origin: String, found: usize, count: usize },
    #[error("{origin} has no problems{}", if skipped.count > 0 { format!(": {skipped}") } else { String::new() })]
    Empty { origin: String, skipped: Skipped },
}
