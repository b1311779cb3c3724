//! The labelled cases of `progrs plugin check`. The shape of a row says which kind it is for.

use std::path::Path;

use progrs::sdk::host::conformance::{Output, Sample};
use progrs::study::rows::{Cell, Fields, Place, Row, RowError, Rows, same_name};
use progrs::{Kind, Outcome, split_steps};
use serde::de::DeserializeOwned;
use serde_json::Value;

const NAMES: [&str; 8] = ["label", "gold", "response", "problem", "steps", "scores", "process", "correct"];

/// A label is written to a few decimal places.
const TOLERANCE: f64 = 1e-4;

/// One row: a rollout, or a group for a centering.
pub struct Case {
    pub place: Place,
    pub kind: Kind,
    pub samples: Vec<Sample>,
    pub label: Label,
}

#[derive(Debug)]
pub enum Label {
    Rewarded(bool),
    Verdict(Outcome),
    Numbers(Vec<f64>),
}

impl Label {
    pub fn agrees_with(&self, output: &Output) -> bool {
        match (self, output) {
            (Self::Rewarded(rewarded), Output::Verdict(verdict)) => verdict.is_correct() == *rewarded,
            (Self::Verdict(outcome), Output::Verdict(verdict)) => verdict.outcome == *outcome,
            (Self::Numbers(numbers), _) => Output::Numbers(numbers.clone()).is_near(output, TOLERANCE),
            _ => false,
        }
    }
}

impl std::fmt::Display for Label {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Rewarded(rewarded) => write!(f, "{rewarded}"),
            Self::Verdict(outcome) => write!(f, "{}", serde_json::json!(outcome)),
            Self::Numbers(numbers) => write!(f, "{numbers:?}"),
        }
    }
}

pub fn read(path: &Path) -> Result<Vec<Case>, RowError> {
    let mut cases = Vec::new();
    for batch in Rows::open(path, &NAMES)? {
        for row in batch?.rows() {
            cases.push(case(&row, &row.fields()?).map_err(|message| row.error(message))?);
        }
    }
    Ok(cases)
}

/// A cell's value, which a spreadsheet holds as text, in any letter case.
fn value<T: DeserializeOwned>(cell: Cell) -> Option<T> {
    let text = || cell.text().map(|text| text.trim().to_owned());
    let spelled = || serde_json::from_str(&text()?).or(serde_json::from_str(&text()?.to_lowercase())).ok();
    let word = || serde_json::from_value(Value::String(text()?.to_lowercase())).ok();
    cell.parse().ok().or_else(spelled).or_else(word)
}

fn case(row: &Row, fields: &Fields) -> Result<Case, String> {
    let cell = |name| fields.get(name).filter(|cell| !cell.is_null());
    let filled = |name| cell(name).filter(|cell| cell.0.get() != "\"\"");
    let numbers = |name| {
        filled(name).map(|c| value::<Vec<f64>>(c).ok_or(format!("`{name}` must be a list of numbers")))
    };
    let label = filled("label").ok_or("the row has no `label`")?;
    let case = |kind, samples, label| Ok(Case { place: row.place, kind, samples, label });

    if let Some(process) = numbers("process").transpose()? {
        let correct = filled("correct").and_then(value::<Vec<bool>>).filter(|r| r.len() == process.len());
        let correct = correct.ok_or("`correct` must list true or false for each of `process`")?;
        let group = process.into_iter().zip(correct).map(|(process, correct)| Sample {
            process,
            correct,
            ..Sample::default()
        });
        return case(
            Kind::Centering,
            group.collect(),
            Label::Numbers(numbers("label").transpose()?.unwrap_or_default()),
        );
    }
    let scores = numbers("scores").transpose()?;
    let steps = filled("steps")
        .map(|c| value::<Vec<String>>(c).ok_or("`steps` must be a list of strings"))
        .transpose()?;
    if scores.as_ref().is_some_and(|scores| !scores.is_empty())
        && steps.is_none()
        && filled("response").is_none()
    {
        let label = value(label).ok_or("with `scores` and no `response`, `label` must be a number")?;
        return case(
            Kind::Coherence,
            vec![Sample { scores, ..Sample::default() }],
            Label::Numbers(vec![label]),
        );
    }

    let text = |name| fields.text(name).map(String::from);
    let completion = text("response").filter(|text| !text.is_empty() || steps.is_none());
    let completion = completion.or(steps.as_ref().map(|steps| steps.join("\n\n")));
    let completion = completion.ok_or("the row has none of `response`, `steps`, `scores` and `process`")?;
    let others = fields.0.iter().filter(|(name, _)| !NAMES.iter().any(|known| same_name(known, name)));
    let column = |(name, cell): &(_, Cell)| {
        Ok((format!("{name}"), cell.parse().map_err(|e| format!("`{name}`: {e}"))?))
    };
    let sample = Sample {
        problem: text("problem").unwrap_or_default(),
        answer: text("gold").unwrap_or_default(),
        steps: steps
            .unwrap_or_else(|| split_steps(&completion, "\n\n").into_iter().map(Into::into).collect()),
        completion,
        columns: others.map(column).collect::<Result<_, String>>()?,
        scores,
        ..Sample::default()
    };
    if let Some(scores) = value(label) {
        return case(Kind::Scorer, vec![sample], Label::Numbers(scores));
    }
    let flag = value(label).or_else(|| value::<u8>(label).filter(|&flag| flag <= 1).map(|flag| flag == 1));
    let label = flag.map(Label::Rewarded).or_else(|| value(label).map(Label::Verdict));
    let label = label
        .ok_or("`label` must be true, false, a verdict such as \"no_answer\", or a list of step scores")?;
    text("gold").ok_or("the row has no `gold`")?;
    case(Kind::Verifier, vec![sample], label)
}
