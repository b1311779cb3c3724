//! Answers in `\boxed{…}`.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use memchr::memmem::Finder;

/// The commands, each with the offset of "box" in it.
const COMMANDS: [(&str, usize); 3] = [("\\boxed", 1), ("\\fbox", 2), ("\\framebox", 6)];

/// The most boxes that are looked at as one answer.
const MAX_BOXES: usize = 256;

/// The longest text, in bytes, between two boxes of one answer.
const LONGEST_GAP: usize = 120;

/// Words that may stand between the boxes of one list, whether of solutions or of guesses.
const LISTING: [&str; 22] = [
    "and",
    "or",
    "maybe",
    "perhaps",
    "possibly",
    "probably",
    "also",
    "either",
    "else",
    "alternatively",
    "it",
    "could",
    "might",
    "may",
    "be",
    "even",
    "text",
    "textbf",
    "mbox",
    "mathrm",
    "quad",
    "qquad",
];

/// Which boxes before the last belong to the answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gather {
    /// Those with only punctuation, "and", "or" and the like between them.
    Adjacent,
    /// Also those that "and" links within a sentence: "the least is □ and the greatest is □".
    Sentence,
}

struct Found {
    whole: Range<usize>,
    content: Range<usize>,
}

/// The content of the last box that is not empty, after that of the boxes listed with it.
///
/// A last box that is never closed is no answer, unless it was cut off while repeating the one before.
pub fn boxed(text: &str, gather: Gather) -> Option<Cow<'_, str>> {
    boxed_with_tail(text, gather).map(|(answer, _)| answer)
}

/// As [`boxed`], with the text after the last box.
pub fn boxed_with_tail(text: &str, gather: Gather) -> Option<(Cow<'_, str>, &str)> {
    let (boxes, unclosed) = scan(text);
    let content = |found: &Found| text[found.content.clone()].trim();
    let (last, tail) = boxes.last().map(|last| (content(last), &text[last.whole.end..]))?;
    if unclosed.is_some_and(|start| !last.starts_with(text[start..].trim())) {
        return None;
    }
    let mut listed = Vec::new();
    for pair in boxes.windows(2).rev().take(MAX_BOXES) {
        let gap = &text[pair[0].whole.end..pair[1].whole.start];
        if !links(gap, gather) {
            break;
        }
        if content(&pair[0]) != content(&pair[1]) || gap.contains("and") || gap.contains(',') {
            listed.push(content(&pair[0]));
        }
    }
    if listed.is_empty() {
        return Some((last.into(), tail));
    }
    listed.reverse();
    listed.push(last);
    Some((listed.join(", ").into(), tail))
}

/// The outermost boxes that hold anything, and the start of the content of an unclosed box after them.
fn scan(text: &str) -> (Vec<Found>, Option<usize>) {
    let bytes = text.as_bytes();
    let mut boxes: Vec<Found> = Vec::new();
    // The start of each open box, that of its content, and the depth of braces outside it.
    let mut open: Vec<(usize, usize, usize)> = Vec::new();
    let (mut at, mut depth) = (0, 0);
    loop {
        let rest = bytes.get(at..).unwrap_or_default();
        let next = match open.is_empty() {
            true => next_command(rest),
            false => memchr::memchr3(b'{', b'}', b'\\', rest),
        };
        let Some(start) = next.map(|offset| at + offset) else { break };
        at = start + 1;
        match bytes[start] {
            b'{' => depth += 1,
            b'}' => {
                depth -= 1;
                if let Some((first, content, _)) = open.pop_if(|(.., outside)| *outside == depth) {
                    boxes.truncate(boxes.partition_point(|earlier| earlier.whole.start < first));
                    if !is_placeholder(&text[content..start]) {
                        boxes.push(Found { whole: first..at, content: content..start });
                    }
                }
            }
            _ => match COMMANDS.iter().find_map(|(command, _)| text[start..].strip_prefix(command)) {
                Some(after) => {
                    let argument = after.trim_start_matches(' ');
                    at = text.len() - argument.len();
                    if argument.starts_with('{') {
                        at += 1;
                        open.push((start, at, depth));
                        depth += 1;
                    } else if open.is_empty() && after.starts_with(' ') {
                        let content = at..at + bare_argument(argument);
                        if !content.is_empty() {
                            at = content.end;
                            boxes.push(Found { whole: start..at, content });
                        }
                    }
                }
                None => at += 1,
            },
        }
    }
    let last_end = boxes.last().map_or(0, |found| found.whole.end);
    (boxes, open.last().map(|&(_, content, _)| content).filter(|&content| content > last_end))
}

/// The offset of the next backslash that starts one of [`COMMANDS`].
fn next_command(bytes: &[u8]) -> Option<usize> {
    static STEM: LazyLock<Finder> = LazyLock::new(|| Finder::new("box"));
    STEM.find_iter(bytes).find_map(|stem| {
        COMMANDS.iter().find_map(|(command, offset)| {
            let start = stem.checked_sub(*offset).filter(|&start| bytes[start] == b'\\')?;
            bytes[start..].starts_with(command.as_bytes()).then_some(start)
        })
    })
}

/// The length of the argument in `\boxed 9`, which is a number or a single letter.
fn bare_argument(text: &str) -> usize {
    let word = text.split(|c: char| c == '$' || c == '\\' || c.is_whitespace()).next().unwrap_or_default();
    let word = word.trim_end_matches(['.', ',']);
    if word.len() == 1 || word.contains(|c: char| c.is_ascii_digit()) { word.len() } else { 0 }
}

/// Whether a box only echoes an instruction to use one.
fn is_placeholder(content: &str) -> bool {
    content.len() < 16
        && matches!(content.trim(), "" | "{}" | "..." | "\\dots" | "\\ldots" | "\\cdots" | "\\quad")
}

fn links(gap: &str, gather: Gather) -> bool {
    if gap.len() > LONGEST_GAP {
        return false;
    }
    let words = || gap.split(|c: char| !c.is_alphabetic()).filter(|word| !word.is_empty());
    let has = |wanted: &str| words().any(|word| word.eq_ignore_ascii_case(wanted));
    let ends_sentence = gap.contains(['.', '?', '!']);
    let names_variable = words().any(|word| word.len() == 1);
    let only_listing = words()
        .all(|word| word.len() == 1 || LISTING.iter().any(|l| word.eq_ignore_ascii_case(l)))
        && !gap.contains(['+', '/', '^', '<', '>'])
        && (names_variable || !gap.contains('='))
        && (has("or") || !ends_sentence);
    only_listing || gather == Gather::Sentence && has("and") && !ends_sentence
}
