//! Finds the problems that two sets share.

use std::collections::HashSet;

use super::Problem;

/// Text that starts or ends every problem of a set is an instruction if it has this many characters.
const INSTRUCTION_CHARS: usize = 20;

/// A set of problems to look others up in. Letter case, white space, `$`, closing punctuation and an
/// instruction that all problems of a set share do not count. A rewording is not found.
pub struct ProblemIndex(HashSet<String>);

impl ProblemIndex {
    /// Indexes the problems.
    pub fn new(problems: &[Problem]) -> Self {
        Self(keys(problems).flatten().collect())
    }

    /// The indices of those of `problems` that the index has.
    pub fn shared(&self, problems: &[Problem]) -> Vec<usize> {
        let found =
            keys(problems).enumerate().filter(|(_, keys)| keys.iter().any(|key| self.0.contains(key)));
        found.map(|(index, _)| index).collect()
    }
}

/// A problem's text without what does not count.
pub(crate) fn squeezed(problem: &str) -> String {
    let text = problem.to_lowercase().replace(|c: char| c.is_whitespace() || c == '$', "");
    text.trim_end_matches(['.', '?', '!']).into()
}

/// Each problem's text, with and without the set's instruction.
fn keys(problems: &[Problem]) -> impl Iterator<Item = [String; 2]> {
    let texts: Vec<String> = problems.iter().map(|problem| squeezed(&problem.problem)).collect();
    let prefix = instruction_bytes(texts.iter().map(|text| text.chars()));
    let suffix = instruction_bytes(texts.iter().map(|text| text.chars().rev()));
    texts.into_iter().map(move |text| {
        let bare = text.get(prefix..text.len() - suffix).filter(|bare| !bare.is_empty()).unwrap_or(&text);
        [&*text, bare].map(|key| key.trim_end_matches(['.', '?', '!']).to_owned())
    })
}

/// The size of the instruction that all texts start with, or 0.
fn instruction_bytes<I: Iterator<Item = char>>(mut texts: impl Iterator<Item = I>) -> usize {
    let mut shared: Vec<char> = texts.next().into_iter().flatten().collect();
    for text in texts {
        shared.truncate(shared.iter().zip(text).take_while(|(a, b)| *a == b).count());
    }
    if shared.len() < INSTRUCTION_CHARS { 0 } else { shared.iter().map(|c| c.len_utf8()).sum() }
}
