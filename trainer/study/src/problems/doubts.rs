//! Rows that are read as they stand, but may not say what their author meant.

use super::layout::{Layout, reach};
use super::values;
use crate::rows::{Cell, Fields, Row};

const MONTHS: [&str; 12] =
    ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];

/// The warnings that one file may still get, once each. The default is none.
#[derive(Default)]
pub(super) struct Doubts {
    context: bool,
    decimal_commas: bool,
    dates: bool,
}

impl Doubts {
    /// `separator` is that of a CSV or TSV file.
    pub fn new(separator: Option<char>) -> Self {
        Self { context: true, decimal_commas: separator == Some(';'), dates: separator.is_some() }
    }

    pub fn raise(&mut self, row: &Row, fields: &Fields, layout: &Layout, gold: &str) {
        let warn = |watch: &mut bool, message: String| {
            *watch = false;
            tracing::warn!("{}", row.error(message));
        };
        let column = &layout.problem[0];
        if self.context && reach(fields, column).is_some_and(|raw| values::has_context(Cell(&raw))) {
            warn(
                &mut self.context,
                format!("only the user's last message in `{column}` is used; [prompt] gives the rest"),
            );
        }
        if self.decimal_commas && may_have_decimal_comma(gold) {
            warn(
                &mut self.decimal_commas,
                format!("if the comma in `{gold}` is a decimal comma, save the file with decimal points"),
            );
        }
        if self.dates && is_short_date(gold) {
            warn(
                &mut self.dates,
                format!(
                    "a spreadsheet may have turned a fraction into the date `{gold}`; format the column as text"
                ),
            );
        }
    }
}

/// Locales that separate cells with `;` write 1.5 as `1,5`, which is also a list of two answers.
fn may_have_decimal_comma(gold: &str) -> bool {
    gold.split_once(',')
        .is_some_and(|(whole, part)| is_number(whole, "-. \u{a0}\u{202f}") && is_number(part, ""))
}

/// Excel saves `1/2` as `2-Jan`, and `1/64` as `Jan-64`.
fn is_short_date(gold: &str) -> bool {
    let fits = |month, number| MONTHS.contains(&month) && is_number(number, "");
    gold.split_once('-').is_some_and(|(first, second)| fits(first, second) || fits(second, first))
}

fn is_number(text: &str, marks: &str) -> bool {
    text.ends_with(|c: char| c.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_digit() || marks.contains(c))
}
