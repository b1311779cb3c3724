//! Which columns of a file hold the problem and the gold answer.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::rows::{Cell, Fields, same_name};

/// The usual names, in ranks. The first rank that a file has decides, and its columns must agree.
const PROBLEM: &[&[&str]] =
    &[&["problem", "question"], &["prompt", "messages", "query", "input", "instruction"]];
pub(super) const ANSWER: &[&[&str]] = &[
    &["reward_model.ground_truth", "reward_model.ground_truth.target"],
    &[
        "answer",
        "final_answer",
        "gold",
        "gold_answer",
        "ground_truth",
        "target",
        "expected_answer",
        "correct_answer",
        "reference_answer",
        "gt_answer",
    ],
    &["answers", "solution"],
    &["label", "reference", "output"],
];

/// Whether a column of this name usually holds the gold, or a solution that ends in it.
pub(crate) fn is_gold_column(name: &str) -> bool {
    ANSWER.concat().iter().any(|usual| usual.split('.').next().is_some_and(|usual| same_name(usual, name)))
}

/// The columns that hold the problem and the answer. A dot reaches into a struct: `extra_info.question`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Mapping {
    /// The column of the problem.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
    /// The column of the gold answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answer: Option<String>,
}

impl Mapping {
    /// Every column that may be looked for.
    pub(super) fn expected(&self) -> Vec<&str> {
        let names = [(&self.problem, PROBLEM), (&self.answer, ANSWER)].map(|(mapped, usual)| match mapped {
            Some(name) => vec![name.as_str()],
            None => usual.concat(),
        });
        let with_root = |name| [name, str::split(name, '.').next().unwrap_or(name)];
        let mut names: Vec<&str> = names.concat().into_iter().flat_map(with_root).collect();
        names.sort_unstable();
        names.dedup();
        names
    }
}

/// The columns that a file's first rows show it to have.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Layout {
    /// At least one.
    pub problem: Vec<String>,
    /// At least one.
    pub answer: Vec<String>,
    /// Every column.
    pub columns: Vec<String>,
}

impl Layout {
    pub fn recognise(sample: &[Fields], mapping: &Mapping) -> Result<Self, String> {
        let mut layout = Self { problem: Vec::new(), answer: Vec::new(), columns: Vec::new() };
        let mut seen = std::collections::HashSet::new();
        let names = sample.iter().flat_map(|fields| &fields.0).map(|(name, _)| name);
        layout.columns = names.filter(|&name| seen.insert(name)).map(ToString::to_string).collect();
        if *mapping == Mapping::default() && is_whole_table(sample) {
            return Err(format!(
                "the file is one JSON object, in which {}; write an array of rows, or one row a line \
                 (in pandas, `orient=\"records\"`)",
                layout.listing()
            ));
        }
        let is_present = |name: &str| sample.iter().any(|fields| reach(fields, name).is_some());
        let find = |role: &str, mapped: &Option<String>, usual: &[&[&str]]| match mapped {
            Some(name) if is_present(name) => Ok(vec![name.clone()]),
            Some(name) => Err(format!("there is no column `{name}`; {}", layout.listing())),
            None => {
                let present =
                    |rank: &&[&str]| rank.iter().filter(|name| is_present(name)).map(|&n| n.into()).collect();
                let found = usual.iter().map(present).find(|names: &Vec<String>| !names.is_empty());
                found.ok_or_else(|| format!("no column is recognised as the {role}; {}", layout.advice(role)))
            }
        };
        let (problem, answer) =
            (find("problem", &mapping.problem, PROBLEM)?, find("answer", &mapping.answer, ANSWER)?);
        Ok(Self { problem, answer, ..layout })
    }

    /// The columns, and how to say which of them plays a role.
    pub fn advice(&self, role: &str) -> String {
        let listing = self.listing();
        format!(
            "{listing}. Name it with `columns.{role}` in the source's table, or `progrs data --{role} COLUMN`"
        )
    }

    fn listing(&self) -> String {
        let shown: Vec<String> = self.columns.iter().take(50).map(|name| format!("`{name:.60}`")).collect();
        match shown.len() {
            0 => "the rows have no columns".into(),
            count => format!(
                "the columns are {}{}",
                shown.join(", "),
                if count < self.columns.len() { ", …" } else { "" }
            ),
        }
    }
}

/// The value at a column's name, or at a dotted path through structs, which may be held as text.
pub(super) fn reach(fields: &Fields, path: &str) -> Option<Box<RawValue>> {
    fields.get(path).map(|cell| cell.0.to_owned()).or_else(|| {
        let (column, rest) = path.split_once('.')?;
        let cell = fields.get(column)?;
        reach(&cell.nested().as_deref().map_or(cell, Cell).parse().ok()?, rest)
    })
}

/// Whether a file's only row looks like a whole table: `{"data": [{…}, …]}`, or pandas' `{"problem": {"0": …}}`.
fn is_whole_table(sample: &[Fields]) -> bool {
    let holds_rows = |cell: Cell| {
        cell.parse::<Vec<Fields>>().is_ok_and(|rows| rows.len() > 1 && rows[0].get("role").is_none())
    };
    let is_by_index = |cell: Cell| cell.parse::<Fields>().is_ok_and(|column| column.get("0").is_some());
    let [Fields(cells)] = sample else { return false };
    let has_problem = PROBLEM.concat().iter().any(|name| sample[0].text(name).is_some());
    !has_problem && cells.iter().any(|&(_, cell)| holds_rows(cell) || is_by_index(cell))
}
