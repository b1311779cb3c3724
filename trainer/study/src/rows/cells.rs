//! Taking a row's cells as the values of a group.

use std::borrow::Cow;

use progrs_core::{Columns, Group};
use serde::de::DeserializeOwned;

use super::{Cell, Fields, Row, RowError};

const PROBLEM: &[&str] = &["problem", "question"];
const ANSWER: &[&str] = &["answer", "gold"];
const COMPLETIONS: &[&str] = &["completions", "responses"];

/// The cells of a row that have not been taken yet. Methods take a column's names, the usual one first.
pub struct Cells<'a> {
    row: Row<'a>,
    fields: Fields<'a>,
}

impl<'a> Cells<'a> {
    /// The columns that [`into_group`](Self::into_group) looks for.
    pub const GROUP: &'static [&'static str] =
        &["problem", "question", "answer", "gold", "completions", "responses", "scores"];

    /// Far above any real penalty, and far below where a group's variance would overflow.
    pub const MAX_PENALTY: f64 = 1e6;

    /// All of a row's cells.
    pub fn new(row: Row<'a>) -> Result<Self, RowError> {
        Ok(Self { row, fields: row.fields()? })
    }

    /// An error that names the row's file and place.
    pub fn error(&self, message: String) -> RowError {
        self.row.error(message)
    }

    /// Whether the row has this column, and it has not been taken.
    pub fn has(&self, names: &[&str]) -> bool {
        self.position(names).is_some()
    }

    /// Refuses a row that lacks one of these columns.
    pub fn require(&self, columns: &[&[&str]]) -> Result<(), RowError> {
        let Some(names) = columns.iter().find(|names| !self.has(names)) else { return Ok(()) };
        let present: Vec<String> =
            self.fields.0.iter().take(50).map(|(name, _)| format!("`{name:.60}`")).collect();
        let present = if present.is_empty() { "no fields".into() } else { present.join(", ") };
        Err(self.error(format!("`{}` is missing; the row has {present}", names[0])))
    }

    /// Text, or a number as it is spelled. Empty if the cell is null or absent.
    pub fn text(&mut self, names: &[&str]) -> Result<String, RowError> {
        self.take(names).map_or(Ok(String::new()), |(name, cell)| self.text_of(&name, cell))
    }

    /// As [`text`](Self::text), but a list of answers is joined by commas.
    pub fn gold(&mut self, names: &[&str]) -> Result<String, RowError> {
        let Some((name, cell)) = self.take(names) else { return Ok(String::new()) };
        match cell.0.get().starts_with('[') {
            true => Ok(self.items(&name, cell)?.join(", ")),
            false => self.text_of(&name, cell),
        }
    }

    /// A list of texts.
    pub fn texts(&mut self, names: &[&str]) -> Result<Vec<String>, RowError> {
        let (name, cell) = self.take(names).ok_or_else(|| self.error(format!("`{}` is null", names[0])))?;
        self.items(&name, cell.nested().as_deref().map_or(cell, Cell))
    }

    /// Numbers or booleans in lists, which CSV holds as text. `None` if the cell is null, empty or absent.
    pub fn numbers<T: DeserializeOwned>(&mut self, name: &str) -> Result<Option<T>, RowError> {
        let Some((name, cell)) = self.take(&[name]) else { return Ok(None) };
        let json = cell.text().map_or(Cow::from(cell.0.get()), |text| text.to_ascii_lowercase().into());
        if json.trim().is_empty() { Ok(None) } else { self.parse(&name, &json).map(Some) }
    }

    /// As [`numbers`](Self::numbers), but a cell of another type is left, as it is the data's own column of that name.
    pub fn take_if<T: DeserializeOwned>(&mut self, name: &str) -> Option<T> {
        let cell = self.fields.get(name)?;
        let json = cell.text().map_or(Cow::from(cell.0.get()), |text| text.to_ascii_lowercase().into());
        serde_json::from_str(&json).ok().inspect(|_| drop(self.take(&[name])))
    }

    /// The cells that are left, as a problem with its answer, its completions and any scores of theirs.
    pub fn into_group(mut self) -> Result<Group, RowError> {
        self.require(&[ANSWER, COMPLETIONS])?;
        let (problem, answer, completions) =
            (self.text(PROBLEM)?, self.gold(ANSWER)?, self.texts(COMPLETIONS)?);
        let scores: Option<Vec<Option<Vec<f64>>>> = self.numbers("scores")?;
        let penalties: Vec<f64> = self.numbers("penalties")?.unwrap_or_default();
        let cut_off: Vec<bool> = self.take_if("cut_off").unwrap_or_default();
        let open_think = self.take_if("open_think").unwrap_or_default();
        let count = completions.len();
        let lengths = [
            ("scores", scores.as_ref().map(Vec::len)),
            ("penalties", Some(penalties.len()).filter(|&n| n > 0)),
            ("cut_off", Some(cut_off.len()).filter(|&n| n > 0)),
        ];
        if let Some((name, Some(found))) =
            lengths.into_iter().find(|(_, found)| found.is_some_and(|n| n != count))
        {
            return Err(self.error(format!("`{name}` has {found} items, but `completions` has {count}")));
        }
        if let Some(index) = penalties.iter().position(|penalty| penalty.abs() > Self::MAX_PENALTY) {
            let most = Self::MAX_PENALTY;
            return Err(self.error(format!("`penalties[{index}]` must be from -{most} to {most}")));
        }
        // A null is a rollout that was excluded when it was recorded, and NaN makes it fail again.
        let fill = |scores: Vec<Option<_>>| {
            scores.into_iter().map(|p| p.unwrap_or_else(|| vec![f64::NAN])).collect()
        };
        let scores = scores.map(fill);
        Ok(Group {
            problem,
            answer,
            completions,
            cut_off,
            open_think,
            scores,
            penalties,
            columns: self.into_columns()?,
        })
    }

    /// All the cells that are left.
    pub fn into_columns(self) -> Result<Columns, RowError> {
        self.fields
            .0
            .iter()
            .map(|(name, cell)| Ok((name.to_string(), self.parse(name, cell.0.get())?)))
            .collect()
    }

    fn position(&self, names: &[&str]) -> Option<usize> {
        names.iter().find_map(|name| self.fields.position(name))
    }

    fn take(&mut self, names: &[&str]) -> Option<(Cow<'a, str>, Cell<'a>)> {
        Some(self.fields.0.remove(self.position(names)?)).filter(|(_, cell)| !cell.is_null())
    }

    fn text_of(&self, name: &str, cell: Cell) -> Result<String, RowError> {
        match cell.text() {
            Some(text) => Ok(text.into_owned()),
            None => self.parse(name, cell.0.get()),
        }
    }

    fn items(&self, name: &str, list: Cell) -> Result<Vec<String>, RowError> {
        let items: Vec<Cell> = list.parse().map_err(|_| self.error(format!("`{name}` must be a list")))?;
        let text = |(index, item): (usize, Cell)| match item.text() {
            Some(text) => Ok(text.into_owned()),
            None => self.parse(&format!("{name}[{index}]"), item.0.get()),
        };
        items.into_iter().enumerate().map(text).collect()
    }

    /// Parses one cell, with an error that starts with its name and any index within it.
    fn parse<T: DeserializeOwned>(&self, name: &str, json: &str) -> Result<T, RowError> {
        Row { json, ..self.row }.parse().map_err(|error| match error.message.strip_prefix("`[") {
            Some(within) => self.error(format!("`{name}[{within}")),
            None => self.error(format!("`{name}`: {}", error.message)),
        })
    }
}
