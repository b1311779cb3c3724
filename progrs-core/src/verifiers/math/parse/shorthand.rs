//! Lists that are not written out: `1, 2, …, 9` and "(1, 2, 3) and its permutations".

use super::Parser;
use crate::verifiers::math::lex::token::{MATRIX_CLOSE, MATRIX_OPEN, ROW, Token};
use crate::verifiers::math::node::{Kind, Node};

/// The most items that a shorthand may stand for.
const MAX_ITEMS: usize = 128;

fn small_integer(node: &Node) -> Option<i64> {
    match (&node.kind, &node.parts[..]) {
        (Kind::Negate, [inner]) => small_integer(inner).map(|value| -value),
        _ => i32::try_from(node.whole()?.numerator()).ok().map(i64::from),
    }
}

/// The integers of an arithmetic progression that is given by its start, an ellipsis and its end.
fn progression(items: &[Node]) -> Option<Vec<Node>> {
    let dots = items.iter().position(|item| item.variable() == Some("…"))?;
    let integers = |items: &[Node]| items.iter().map(small_integer).collect::<Option<Vec<_>>>();
    let (start, end) = (integers(&items[..dots])?, integers(&items[dots + 1..])?);
    let (first, last) = (*start.first()?, *end.last()?);
    let step = start.get(1).map_or(1, |second| second - first);
    let steps = (last - first).checked_div(step).filter(|steps| (0..MAX_ITEMS as i64).contains(steps))?;
    let all: Vec<i64> = (0..=steps).map(|taken| first + taken * step).collect();
    (all.starts_with(&start) && all.ends_with(&end)).then(|| all.into_iter().map(Node::exact).collect())
}

impl Parser<'_> {
    /// The items, with a finite progression of integers written out.
    pub(super) fn without_ellipsis(&mut self, items: Vec<Node>) -> Vec<Node> {
        progression(&items).inspect(|all| self.steps += all.len()).unwrap_or(items)
    }
}

/// The tuples of "all permutations of …" or "… and their permutations", if that is what the tokens say.
pub fn without_permutations(tokens: &[Token]) -> Option<&[Token]> {
    let is_filler = |token: &&Token| {
        token.is_any(",")
            || matches!(
                token.word(),
                Some(
                    "and"
                        | "or"
                        | "all"
                        | "any"
                        | "the"
                        | "of"
                        | "its"
                        | "their"
                        | "up"
                        | "to"
                        | "permutation"
                        | "permutations"
                )
            )
    };
    let start = tokens.iter().take_while(is_filler).count();
    let end = tokens.len() - tokens[start..].iter().rev().take_while(is_filler).count();
    let mut words = tokens[..start].iter().chain(&tokens[end..]).filter_map(Token::word);
    words.any(|word| word.starts_with("permutation")).then_some(&tokens[start..end])
}

/// Every distinct order of the entries of each tuple.
pub fn permutations(tuples: Node) -> Option<Node> {
    let tuples = if let Kind::List { .. } = tuples.kind { tuples.parts } else { vec![tuples] };
    let mut all: Vec<Node> = Vec::new();
    for mut tuple in tuples {
        if tuple.kind == Kind::Relation(vec!['=']) {
            tuple = tuple.parts.pop()?;
        }
        (matches!(tuple.kind, Kind::Bracket(..)) && tuple.size <= 64).then_some(())?;
        // Swapping neighbours reaches every order.
        let mut next = all.len();
        all.push(tuple);
        while let Some(reached) = all.get(next).cloned() {
            for at in 1..reached.parts.len() {
                let mut swapped = reached.clone();
                swapped.parts.swap(at - 1, at);
                if !all.contains(&swapped) {
                    all.push(swapped);
                }
            }
            (all.len() <= MAX_ITEMS).then_some(())?;
            next += 1;
        }
    }
    Some(Node::join(Kind::List { or: false }, all))
}

/// The tokens of `[2, 1; 0, 3]` as those of a matrix. Without a comma it would be an interval, as `[0; 1]` is.
pub fn matrix_with_semicolons(tokens: &[Token]) -> Option<Vec<Token>> {
    let [Token::Symbol('['), inside @ .., Token::Symbol(']')] = tokens else { return None };
    let has = |symbols| inside.iter().any(|token| token.is_any(symbols));
    let entry = |token: &Token| match token {
        Token::Symbol(',') => Token::Symbol('&'),
        Token::Symbol(';') => Token::Symbol(ROW),
        other => other.clone(),
    };
    let (open, close) = (Token::Symbol(MATRIX_OPEN), Token::Symbol(MATRIX_CLOSE));
    (has(",") && has(";") && !has("[]"))
        .then(|| [open].into_iter().chain(inside.iter().map(entry)).chain([close]).collect())
}
