//! Finding the formulas in a problem, whether or not it marks them off.

use std::cmp::Reverse;
use std::sync::LazyLock;

use regex::Regex;

use super::form::is_plain_value;
use crate::verifiers::math::lex::token::Token;
use crate::verifiers::math::lex::{Doubts, lex};
use crate::verifiers::math::node::Node;
use crate::verifiers::math::parse::parse;
use crate::verifiers::math::reading::MAX_LENGTH;

/// What starts or ends mathematics, in the first group. A line break and a dollar sign do neither.
static DELIMITER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\\\\|\\\$|(\$+|\\[()\[\]]|\\(?:begin|end)\{(?:align|eqnarray|equation|gather)\*?\}|\n\n)")
        .expect("the pattern is valid")
});

/// A short word next to another. The lexer may take it for a product of variables, as it does the "as" of "0.35 as a fraction".
static SHORT_WORD: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\s[a-z]{2,3}\s+([a-zA-Z])|([a-zA-Z])\s+[a-z]{2,3}\s").expect("the pattern is valid")
});

/// Every stretch that reads as mathematics, and each side of its equations, from the largest.
///
/// A plain value is left out unless the problem has no other numeral, as in "write 7/20 as a decimal". Among several
/// it is one of the data, and has the answer's value by chance.
pub(super) fn of(problem: &str) -> Vec<Node> {
    let (mut formulas, mut numerals) = (Vec::new(), 0);
    for segment in segments(problem).filter(|segment| segment.len() <= MAX_LENGTH) {
        let (tokens, doubts) = lex(segment, Doubts::default());
        numerals += count_numerals(&tokens);
        let lines = segment.trim().lines().filter(|line| line.len() < segment.trim().len());
        let without_words = Some(SHORT_WORD.replace_all(segment, "$2 ? $1")).filter(|text| text != segment);
        let readings = lines.chain(without_words.as_deref()).map(|text| lex(text, Doubts::default()).0);
        let second = (doubts != Doubts::default()).then(|| lex(segment, doubts).0);
        for tokens in readings.chain(second).chain([tokens]) {
            let tree = |stretch| Some((parse(stretch)?, count_numerals(stretch)));
            formulas.extend(stretches(&tokens).into_iter().filter_map(tree));
        }
    }
    formulas.retain(|(tree, own)| !is_plain_value(tree) || *own == numerals);
    formulas.sort_by_key(|(tree, _)| Reverse(tree.size));
    formulas.into_iter().map(|(tree, _)| tree).collect()
}

fn count_numerals(tokens: &[Token]) -> usize {
    tokens.iter().filter(|token| matches!(token, Token::Number(_))).count()
}

/// The text between delimiters. Prose and mathematics are not told apart, as a dollar sign may be money.
fn segments(problem: &str) -> impl Iterator<Item = &str> {
    let delimiters = DELIMITER.captures_iter(problem).filter_map(|found| Some(found.get(1)?.range()));
    let end = problem.len()..problem.len();
    delimiters
        .chain([end])
        .scan(0, |start, next| Some(&problem[std::mem::replace(start, next.end)..next.start]))
}

/// All of the tokens; the runs between words, with and without the word after them, which may be a unit; and the
/// parts of those between punctuation, and between equals signs.
fn stretches(tokens: &[Token]) -> Vec<&[Token]> {
    let is_prose = |token: &Token| matches!(token, Token::Word(_) | Token::Unknown(_)) || token.is_any("?");
    let mut stretches = vec![tokens];
    for run in tokens.split_inclusive(is_prose) {
        let bare = if run.last().is_some_and(is_prose) { &run[..run.len() - 1] } else { run };
        stretches.extend([run, bare]);
        for clause in split_outside_brackets(bare, ",.:;") {
            stretches.push(clause);
            stretches.extend(split_outside_brackets(clause, "=≈≡"));
        }
    }
    let is_mathematics = |token: &Token| !is_prose(token);
    stretches.retain(|stretch| stretch.iter().any(is_mathematics));
    stretches.dedup_by(|a, b| std::ptr::eq(*a, *b));
    stretches
}

fn split_outside_brackets<'a>(tokens: &'a [Token], symbols: &'a str) -> impl Iterator<Item = &'a [Token]> {
    let mut depth = 0usize;
    tokens.split(move |token| {
        depth += usize::from(token.is_any("([{⦃⟦⟨"));
        depth = depth.saturating_sub(usize::from(token.is_any(")]}⦄⟧⟩")));
        depth == 0 && token.is_any(symbols)
    })
}
