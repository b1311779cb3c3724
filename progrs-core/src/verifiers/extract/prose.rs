//! Values that stand in running text.

use std::ops::Range;

use super::math_span;

/// How much of the end of a response is searched, in bytes.
const TAIL: usize = 1500;

const OPERATORS: &str = "+-−*/^=<>≤≥≈×÷·±∪";

#[derive(Clone, Copy, PartialEq)]
enum Class {
    /// Holds a digit or a constant.
    Value,
    /// Mathematics with no digit, such as `x` or `$f(x)$`.
    Name,
    Operator,
    /// "and" or "or".
    Joiner,
    /// "million" and the like.
    Scale,
    /// "is" and the like.
    Verb,
    Denial,
    Word,
}

/// A word, or a span of delimited mathematics.
struct Piece {
    range: Range<usize>,
    class: Class,
    before_comma: bool,
    ends_sentence: bool,
}

/// Pieces that read as one expression or list.
struct Value {
    range: Range<usize>,
    sentence: usize,
    after_verb: bool,
}

/// The value that prose ends on. In the last sentence that has any, that is the last one after "is" or
/// "are", or else simply the last. Values listed together are returned together.
///
/// Text that is cut off in the middle of a sentence has not come to a value.
pub fn last_value(text: &str) -> Option<&str> {
    let text = text.trim_end();
    let text = &text[text.ceil_char_boundary(text.len().saturating_sub(TAIL))..];
    // Starting at a paragraph keeps `$` signs paired.
    let starts = text.rmatch_indices("\n\n").map(|(at, _)| at).take(2).chain([0]);
    let (text, values) =
        starts.map(|at| (&text[at..], values(&text[at..]))).find(|(_, found)| !found.is_empty())?;
    let last = values.last()?;
    let after = text[last.range.end..].trim_end_matches(['*', '`', '"', ')']);
    if !after.ends_with(['.', '!', '。'])
        && (after.contains(['.', '\n']) || after.split_whitespace().count() > 2)
    {
        return None;
    }
    let stated = values
        .iter()
        .rev()
        .take_while(|value| value.sentence == last.sentence)
        .find(|value| value.after_verb);
    Some(&text[stated.unwrap_or(last).range.clone()])
}

/// The value in a sentence that holds exactly one.
pub fn sole_value(text: &str) -> Option<&str> {
    match &values(Some(text).filter(|text| text.len() <= TAIL)?)[..] {
        [value] => Some(&text[value.range.clone()]),
        _ => None,
    }
}

fn values(text: &str) -> Vec<Value> {
    let pieces = pieces(text);
    let mut values = Vec::new();
    let (mut first, mut sentence) = (0, 0);
    for (at, piece) in pieces.iter().enumerate() {
        if continues(text, &pieces, at) {
            continue;
        }
        let run = &pieces[first..=at];
        let after_verb = first > 0 && pieces[first - 1].class == Class::Verb;
        let delimited_name = piece.class == Class::Name && piece.range.len() > 1;
        if run.iter().any(|piece| piece.class == Class::Value) || after_verb && delimited_name {
            values.push(Value { range: run[0].range.start..piece.range.end, sentence, after_verb });
        }
        sentence += usize::from(piece.ends_sentence);
        first = at + 1;
    }
    values
}

/// Whether the piece after `pieces[at]` belongs to the same value.
fn continues(text: &str, pieces: &[Piece], at: usize) -> bool {
    use Class::*;
    let class = |offset: isize| pieces.get(at.wrapping_add_signed(offset)).map_or(Word, |piece| piece.class);
    let starts_value =
        |offset| class(offset) == Value || class(offset) == Name && class(offset + 1) == Operator;
    let piece = &pieces[at];
    !piece.ends_sentence
        && match (piece.class, class(1)) {
            (Value | Scale, Joiner) => starts_value(2),
            (Joiner, _) => {
                matches!(class(-1), Value | Scale) && !pieces[at - 1].ends_sentence && starts_value(1)
            }
            (Value, _) if piece.before_comma => starts_value(1),
            (Name, Value) if piece.before_comma => text[piece.range.clone()].starts_with(['(', '[']),
            (Value, Value | Scale)
            | (Denial, Value)
            | (Value | Name, Operator)
            | (Operator, Value | Name | Operator) => true,
            _ => false,
        }
}

fn pieces(text: &str) -> Vec<Piece> {
    let mut pieces: Vec<Piece> = Vec::new();
    let mut at = 0;
    while let Some(start) = text[at..].find(|c: char| !c.is_whitespace()).map(|offset| at + offset) {
        let mut end = start;
        let is_same_script = |c: char| is_unspaced(c) == text[start..].starts_with(is_unspaced);
        while let Some(c) = text[end..].chars().next().filter(|&c| !c.is_whitespace() && is_same_script(c)) {
            end += math_span(&text[end..]).unwrap_or(c.len_utf8());
        }
        let raw = &text[start..end];
        let emphasis = |c: char| "*`\"".contains(c) && raw.len() > 1;
        let word = raw.trim_start_matches(emphasis);
        let first = end - word.len();
        let word = word.trim_end_matches(|c| emphasis(c) || ".,;:?。".contains(c));
        let punctuation = &text[first + word.len()..end];
        let ends_line = text[end..].trim_start_matches([' ', '\r']).starts_with('\n');
        let class = classify(word);
        pieces.push(Piece {
            range: first..first + word.len(),
            class,
            before_comma: punctuation.contains(','),
            ends_sentence: punctuation.contains(['.', '?', '。']) || ends_line && class != Class::Verb,
        });
        at = end;
    }
    pieces
}

/// Whether it is Chinese or Japanese, which puts no space around a value.
fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{3040}'..='\u{30ff}' | '\u{4e00}'..='\u{9fff}')
}

fn classify(word: &str) -> Class {
    let constant = ["\\pi", "π", "\\infty", "∞"].iter().any(|name| word.contains(name));
    match word {
        "and" | "or" | "和" | "或" => Class::Joiner,
        _ if word.starts_with(['万', '亿']) => Class::Scale,
        "thousand" | "million" | "billion" | "trillion" | "percent" | "squared" | "cubed" => Class::Scale,
        "is" | "are" | "be" | "equals" | "approximately" => Class::Verb,
        "" => Class::Word,
        // A denial stays with its value.
        _ if word == "not" || word.ends_with("n't") => Class::Denial,
        "\\cdot" | "\\times" | "\\div" | "\\approx" | "\\cup" | "\\pm" => Class::Operator,
        _ if constant || word.contains(char::is_numeric) => Class::Value,
        _ if word.chars().all(|c| OPERATORS.contains(c)) => Class::Operator,
        _ if word.len() == 1 || word.contains(['$', '\\', '+', '=', '^']) || word.ends_with("(x)") => {
            Class::Name
        }
        _ => Class::Word,
    }
}
