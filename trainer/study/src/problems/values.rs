//! A cell as the text of a problem or of a gold answer.

use progrs_core::verifiers::Math;

use super::layout::ANSWER;
use crate::rows::{Cell, Fields};

/// A cell's text, or the end of a sentence that starts with its column's name.
pub(super) type Reading = Result<String, &'static str>;

/// What spreadsheets and data frames write where a value is missing or lost.
const NO_VALUE: [&str; 10] =
    ["nan", "n/a", "<na>", "#n/a", "#value!", "#ref!", "#name?", "#div/0!", "#num!", "#null!"];

/// The text of a problem; empty if there is none. Of a chat, it is the user's last message.
pub(super) fn problem(cell: Cell) -> Reading {
    let text = match unpacked(cell, last_question).or_else(|| cell.text().map(String::from)) {
        Some(text) => text,
        None if cell.is_null() => String::new(),
        None => last_question(cell)?,
    };
    Ok(text.trim().into())
}

/// Whether the cell is a chat with a system message or earlier turns, which [`problem`] leaves out.
pub(super) fn has_context(cell: Cell) -> bool {
    let nested = cell.nested();
    let cell = nested.as_deref().map_or(cell, Cell);
    cell.is_list()
        && cell.parse().is_ok_and(|chat: Vec<Fields>| chat.iter().rposition(is_from_user) > Some(0))
}

/// The gold answer in a cell; empty if there is none. A worked solution gives its final answer, a list's
/// items are joined by commas, and a struct is searched for a usual name.
pub fn gold(cell: Cell) -> Reading {
    if let Some(gold) = unpacked(cell, gold) {
        return Ok(gold);
    }
    if !cell.is_struct() {
        return joined_golds(cell);
    }
    let fields: Fields = cell.parse().unwrap_or_default();
    let inner = ANSWER.concat().into_iter().find_map(|name| fields.get(name));
    joined_golds(inner.ok_or("is a struct with no `answer` or `target`; map the column as `column.field`")?)
}

/// What `read` makes of a list or struct that the cell holds as text. Where it makes nothing, text is text.
fn unpacked(cell: Cell, read: fn(Cell) -> Reading) -> Option<String> {
    read(Cell(&cell.nested()?)).ok()
}

fn is_from_user(message: &Fields) -> bool {
    message.text("role").is_some_and(|role| role == "user")
}

fn last_question(chat: Cell) -> Reading {
    let messages: Vec<Fields> = chat.parse().map_err(|_| "is neither text nor a list of chat messages")?;
    let asked = messages.iter().rfind(|message| is_from_user(message));
    let content = asked.and_then(|message| message.get("content")).ok_or("has no message from the user")?;
    let joined_parts = || content.parse::<Vec<Fields>>().ok()?.iter().map(|part| part.text("text")).collect();
    content.text().map(String::from).or_else(joined_parts).ok_or("has a message that is not text")
}

fn joined_golds(cell: Cell) -> Reading {
    let items = cell.is_list().then(|| cell.parse().ok()).flatten().unwrap_or(vec![cell]);
    let (mut answers, mut solved) = (Vec::new(), std::collections::HashSet::new());
    for item in items.into_iter().filter(|item| !item.is_null()) {
        let text = item.text().ok_or("is not text, a number or a list of those")?;
        let answer = Math::gold_answer(&text).into_owned();
        let is_missing = answer.is_empty() || NO_VALUE.iter().any(|mark| answer.eq_ignore_ascii_case(mark));
        // Several worked solutions to one problem end in the same answer.
        let is_repeat = answer != text.trim() && !solved.insert(answer.clone());
        if !is_missing && !is_repeat {
            answers.push(answer);
        }
    }
    Ok(answers.join(", "))
}
