//! Finding the final answer in a response. Nothing here sees the gold, so a response has one answer
//! whatever it is graded against, and every search takes time linear in the response.

mod boxes;
mod markers;
mod prose;

use std::borrow::Cow;

use memchr::memmem;

pub use boxes::{Gather, boxed, boxed_with_tail};
pub use markers::marked;
pub use prose::{last_value, sole_value};

/// What is outside the model's private reasoning: the text after the last `</think>` that any follows, up
/// to the next `<think>`.
pub fn after_reasoning(response: &str) -> &str {
    if memchr::memchr(b'<', response.as_bytes()).is_none() {
        return response;
    }
    let mut pieces = response.rsplit("</think>").peekable();
    while let Some(piece) = pieces.next() {
        let opening = memmem::find(piece.as_bytes(), b"<think>");
        // A chat template may open the reasoning, so a piece that `</think>` ends need not hold `<think>`.
        let is_last = piece.as_bytes().as_ptr_range().end == response.as_bytes().as_ptr_range().end;
        let visible = &piece[..opening.unwrap_or(if is_last { piece.len() } else { 0 })];
        if !visible.trim().is_empty() || pieces.peek().is_none() {
            return visible;
        }
    }
    ""
}

/// The last box, or else what the last marker introduces.
pub fn stated(text: &str) -> Option<Cow<'_, str>> {
    boxed(text, Gather::Adjacent).or_else(|| marked(text).map(Cow::from))
}

/// The length of the delimited mathematics that `text` starts with, if it starts with any.
fn math_span(text: &str) -> Option<usize> {
    const LONGEST: usize = 2000;
    let delimiters = [("$$", "$$"), ("\\[", "\\]"), ("\\(", "\\)"), ("$", "$")];
    let (open, close) = delimiters.into_iter().find(|(open, _)| text.starts_with(open))?;
    let inside = &text.as_bytes()[open.len()..text.len().min(LONGEST)];
    let unescaped = |&at: &usize| close != "$" || at == 0 || inside[at - 1] != b'\\';
    let length = memmem::find_iter(inside, close).find(unescaped)?;
    // In "$5 or $6" the signs are currency.
    let currency = open == "$"
        && (inside[..length].contains(&b'\n') || inside.get(length + 1).is_some_and(u8::is_ascii_digit));
    (!currency).then_some(open.len() + length + close.len())
}
