//! Answers that words announce: `####`, `Answer:`, "the final answer is", `<answer>`.

use memchr::memmem;

use super::math_span;

/// How many candidates are examined, from the end.
const CANDIDATES: usize = 32;

/// How far past a marker the end of its sentence is looked for; a longer answer runs to the line's end.
const LONGEST_SENTENCE: usize = 4000;

const EMPHASIS: [char; 7] = ['*', '_', '`', ' ', '\t', '\u{a0}', '\u{202f}'];

/// Markers that do without the word "answer".
const PHRASES: [&str; 14] = [
    "correct option is",
    "correct choice is",
    "答案是",
    "答案为",
    "答案：",
    "答案:",
    "答：",
    "答:",
    "应选",
    "故选",
    "答えは",
    "答え：",
    "答え:",
    "正解は",
];

/// What may stand between "answer" and its verb.
const OBJECTS: [&str; 6] =
    ["to the problem", "to this problem", "to the question", "to this question", "to your question", "here"];

const VERBS: [&str; 6] = ["is", "are", "would be", "should be", "will be", "must be"];

/// What starts the explanation that follows an answer in the same sentence.
const EXPLANATIONS: [&str; 9] =
    [" because", " since", " (because", " (since", ", which", ", as ", " I hope", "<|", "</"];

/// What follows "the answer is" in a remark about an answer.
const REMARKS: [&str; 9] = [
    "correct",
    "right",
    "consistent",
    "reasonable",
    "valid",
    "verified",
    "indeed correct",
    "in ",
    "the same",
];

/// What the last marker introduces, to the end of its sentence.
pub fn marked(text: &str) -> Option<&str> {
    let bytes = text.as_bytes();
    let last = |needle: &'static str| memmem::rfind_iter(bytes, needle).take(CANDIDATES);
    let has = |needle: &str| memmem::find(bytes, needle.as_bytes()).is_some();
    let mut found: Vec<(usize, &str)> = Vec::new();
    for stem in ["nswer", "NSWER"].into_iter().filter(|stem| has(stem)) {
        found.extend(last(stem).find_map(|at| Some((at, after_word(text, at)?))));
    }
    let is_ascii = text.is_ascii();
    for phrase in PHRASES.into_iter().filter(|phrase| (!is_ascii || phrase.is_ascii()) && has(phrase)) {
        found.extend(last(phrase).find_map(|at| Some((at, sentence(&text[at + phrase.len()..])?))));
    }
    if has("####") {
        found.extend(last("####").find_map(|at| Some((at, after_hashes(&text[at + 4..])?))));
    }
    found.into_iter().max_by_key(|(at, _)| *at).map(|(_, answer)| answer).or_else(|| after_last_a(text))
}

/// The answer in a last line of `A: 15`, unless that is one of a list of options.
fn after_last_a(text: &str) -> Option<&str> {
    let (above, line) = text.trim_end().rsplit_once('\n')?;
    sentence(line.strip_prefix("A:").filter(|_| !above.contains("\nB:"))?)
}

/// The answer after the word whose second letter is at `at`.
fn after_word(text: &str, at: usize) -> Option<&str> {
    let before = text[..at].strip_suffix(['a', 'A'])?;
    let after = &text[at + "nswer".len()..];
    if before.ends_with('<') {
        let inside = after.strip_prefix('>')?;
        let inside = inside.split_once("</").map_or(inside, |(inside, _)| inside).trim();
        return (!inside.is_empty()).then_some(inside);
    }
    let after = after.strip_prefix('s').unwrap_or(after).trim_start_matches(EMPHASIS);
    let after = strip_word(after, &OBJECTS).unwrap_or(after);
    let after = after.strip_prefix('}').unwrap_or(after).trim_start_matches(EMPHASIS);
    let is_heading = || {
        let line = before.rsplit('\n').next().unwrap_or_default().trim_matches(['#', '*', '_', ' ']);
        after.starts_with(['\n', '\r']) && (line.is_empty() || line.eq_ignore_ascii_case("final"))
    };
    let answer =
        sentence(match after.strip_prefix([':', '：', '=']).or_else(|| strip_word(after, &VERBS)) {
            Some(rest) => rest,
            None => is_heading().then_some(after)?,
        })?;
    let is_remark = REMARKS.iter().any(|remark| answer.starts_with(remark))
        && !answer.contains(|c: char| c.is_ascii_digit());
    (!is_remark).then_some(answer)
}

/// The answer after `####`, unless that is a Markdown heading.
fn after_hashes(rest: &str) -> Option<&str> {
    let (line, below) = rest.split_once('\n').unwrap_or((rest, ""));
    let title = line.trim_start_matches(EMPHASIS);
    let numbered = title.trim_start_matches(|c: char| c.is_ascii_digit()).strip_prefix(['.', ')']);
    let title = numbered.filter(|title| title.starts_with(' ')).unwrap_or(title).trim_start_matches(EMPHASIS);
    let starts_with_word = title.chars().take(3).filter(|c| c.is_alphabetic()).count() == 3;
    if starts_with_word && (title.starts_with("Step") || !below.trim().is_empty()) {
        None
    } else {
        sentence(rest)
    }
}

/// `text` without the first of `words` that it starts with, in either case.
fn strip_word<'a>(text: &'a str, words: &[&str]) -> Option<&'a str> {
    words.iter().find_map(|word| {
        let (start, rest) = text.split_at_checked(word.len())?;
        (start.eq_ignore_ascii_case(word) && !rest.starts_with(char::is_alphabetic)).then_some(rest)
    })
}

/// The first sentence of `text`, without the Markdown around it.
fn sentence(text: &str) -> Option<&str> {
    let text =
        text.trim_start_matches(|c: char| c.is_whitespace() || EMPHASIS.contains(&c) || ":：}>".contains(c));
    let text = text
        .strip_prefix("- ")
        .filter(|item| !item.starts_with(|c: char| c.is_ascii_digit()))
        .unwrap_or(text);
    let mut end = 0;
    while let Some(c) = text[end..].chars().next() {
        let rest = &text[end..];
        if end > LONGEST_SENTENCE {
            end += rest.find('\n').unwrap_or(rest.len());
            break;
        }
        let full_stop =
            c == '.' && rest[1..].starts_with(EMPHASIS) && !is_abbreviation(&text[..end], &rest[1..]);
        if c == '\n' || c == '。' || full_stop || EXPLANATIONS.iter().any(|start| rest.starts_with(start)) {
            break;
        }
        end += math_span(rest).unwrap_or(if rest.starts_with("\\$") { 2 } else { c.len_utf8() });
    }
    let answer =
        text[..end].trim_end_matches(|c: char| c.is_whitespace() || EMPHASIS.contains(&c) || c == ',');
    let answer = if answer.ends_with("..") { answer } else { answer.strip_suffix('.').unwrap_or(answer) };
    // The marker may have stood inside `\text{…}`.
    let answer = answer.strip_suffix('}').filter(|inside| !inside.contains('{')).unwrap_or(answer);
    Some(answer.trim_end_matches(EMPHASIS)).filter(|answer| !answer.is_empty())
}

/// Whether the sentence goes on after a full stop: past an ellipsis or "sq.", or to offer another guess.
fn is_abbreviation(before: &str, after: &str) -> bool {
    before.ends_with("..") || before.ends_with(" sq") || strip_word(after.trim_start(), &["or"]).is_some()
}
