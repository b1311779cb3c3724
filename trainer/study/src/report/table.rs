//! A table of words and figures, and its forms for the terminal and in Markdown.

use std::fmt;

use serde::Serialize;

/// Every string in it is plain text on one line, which each format escapes in its own way.
#[derive(Clone, Debug, Serialize)]
pub(super) struct Table {
    pub title: String,
    /// How to read it.
    pub caption: String,
    pub columns: Vec<Column>,
    /// Each has a cell for every column.
    pub rows: Vec<Vec<String>>,
}

#[derive(Clone, Debug, Serialize)]
pub(super) struct Column {
    pub heading: String,
    /// Figures are set flush right, and words flush left.
    pub is_figures: bool,
}

impl Column {
    pub fn words(heading: &str) -> Self {
        Self { heading: heading.into(), is_figures: false }
    }

    pub fn figures(heading: &str) -> Self {
        Self { heading: heading.into(), is_figures: true }
    }
}

impl Table {
    /// Leaves out the columns whose cells are all empty.
    pub fn new(title: String, caption: String, mut columns: Vec<Column>, mut rows: Vec<Vec<String>>) -> Self {
        for index in (1..columns.len()).rev() {
            if rows.iter().all(|row| row[index].is_empty()) {
                columns.remove(index);
                rows.iter_mut().for_each(|row| drop(row.remove(index)));
            }
        }
        Self { title, caption, columns, rows }
    }

    pub fn headings(&self) -> Vec<String> {
        self.columns.iter().map(|column| column.heading.clone()).collect()
    }

    /// With a heading, as GitHub reads it.
    pub fn markdown(&self) -> String {
        let line = |cells: &Vec<String>| {
            format!("| {} |\n", cells.iter().map(|cell| markdown(cell)).collect::<Vec<_>>().join(" | "))
        };
        let rule: String =
            self.columns.iter().map(|c| if c.is_figures { "---:|" } else { ":---|" }).collect();
        let body: String = self.rows.iter().map(line).collect();
        let (title, caption) = (markdown(&self.title), markdown(&self.caption));
        format!("## {title}\n\n{}|{rule}\n{body}\n{caption}\n", line(&self.headings()))
    }
}

/// The title and the aligned rows.
impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let headings = self.headings();
        let lines = || [&headings].into_iter().chain(&self.rows);
        let width = |index: usize| lines().map(|cells| cells[index].chars().count()).max().unwrap_or(0);
        let widths: Vec<usize> = (0..headings.len()).map(width).collect();
        writeln!(f, "{}", self.title)?;
        lines().try_for_each(|cells| {
            let aligned = cells.iter().zip(&self.columns).zip(&widths).map(|((cell, column), width)| {
                let gap = " ".repeat(width - cell.chars().count());
                if column.is_figures { format!("  {gap}{cell}") } else { format!("  {cell}{gap}") }
            });
            writeln!(f, "{}", aligned.collect::<String>().trim_end())
        })
    }
}

/// Text that Markdown shows as it is, anywhere but at the start of a line.
pub(super) fn markdown(text: &str) -> String {
    let escape = |c| match c {
        '<' => "&lt;".into(),
        '>' => "&gt;".into(),
        '&' => "&amp;".into(),
        '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '$' | '#' => format!("\\{c}"),
        _ => String::from(c),
    };
    text.chars().map(escape).collect()
}
