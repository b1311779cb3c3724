//! A cell as the text of a problem or of a gold answer.

use progrs_core::verifiers::Math;

use super::layout::ANSWER;
use crate::rows::{Cell, Fields};

/// What spreadsheets and data frames write where a value is missing or lost.
const NO_VALUE: [&str; 10] =
    ["nan", "n/a", "<na>", "#n/a", "#value!", "#ref!", "#name?", "#div/0!", "#num!", "#null!"];

/// The text of a problem; empty if there is none. Of a chat, it is the user's last message.
pub(super) fn problem(cell: Cell) -> Result<String, &'static str> {
    if cell.is_null() {
        return Ok(String::new());
    }
    if let Some(text) = cell.text() {
        return Ok(text.trim().into());
    }
    let messages: Vec<Fields> = cell.parse().map_err(|_| "is neither text nor a list of chat messages")?;
    let asked = messages.iter().rfind(|message| message.text("role").is_some_and(|role| role == "user"));
    let content = asked.and_then(|message| message.get("content")).ok_or("has no message from the user")?;
    let joined_parts = || {
        let parts: Vec<Fields> = content.parse().ok()?;
        parts.iter().map(|part| part.text("text")).collect::<Option<String>>()
    };
    let text =
        content.text().map(String::from).or_else(joined_parts).ok_or("has a message that is not text")?;
    Ok(text.trim().into())
}

/// Whether the cell is a chat with a system message or earlier turns, which [`problem`] leaves out.
pub(super) fn has_context(cell: Cell) -> bool {
    let is_context = |messages: Vec<Fields>| {
        messages.iter().rposition(|message| message.text("role").is_some_and(|role| role == "user")) > Some(0)
    };
    cell.0.get().starts_with('[') && cell.parse().is_ok_and(is_context)
}

/// The gold answer in a cell; empty if there is none. A worked solution gives its final answer, a list's items are joined by commas, and a struct is
/// searched for a usual name.
pub(super) fn gold(cell: Cell) -> Result<String, &'static str> {
    if let Ok(fields) = cell.parse::<Fields>() {
        let inner = ANSWER.concat().into_iter().find_map(|name| fields.get(name));
        return gold_list(
            inner.ok_or("is a struct with no `answer` or `target`; map the column as `column.field`")?,
        );
    }
    gold_list(cell)
}

fn gold_list(cell: Cell) -> Result<String, &'static str> {
    let mut answers = Vec::new();
    for item in cell.parse().unwrap_or(vec![cell]).into_iter().filter(|item: &Cell| !item.is_null()) {
        let text = item.text().ok_or("is not text, a number or a list of those")?;
        let answer = Math::gold_answer(&text).to_owned();
        let is_missing = answer.is_empty() || NO_VALUE.iter().any(|mark| answer.eq_ignore_ascii_case(mark));
        // Several worked solutions to one problem end in the same answer.
        let is_repeat = answer != text.trim() && answers.contains(&answer);
        if !is_missing && !is_repeat {
            answers.push(answer);
        }
    }
    Ok(answers.join(", "))
}
