//! An answer's text as tokens and, if it has a meaning, as a tree.

use super::lex::token::{Token, spelling};
use super::lex::{Doubts, lex};
use super::node::{Kind, Node};
use super::parse::parse;
use super::words;

/// The longest answer that is read, in bytes. A longer one matches only the same text or the same integer.
pub const MAX_LENGTH: usize = 32 * 1024;

pub struct Reading {
    tokens: Vec<Token>,
    pub tree: Option<Node>,
    /// The spellings in the text that have a second meaning.
    pub doubts: Doubts,
}

impl Reading {
    /// Reads text of at most [`MAX_LENGTH`], with the second meaning of each of `second`.
    pub fn new(text: &str, second: Doubts) -> Self {
        let (tokens, doubts) = lex(text, second);
        Self { tree: parse(&tokens), tokens, doubts }
    }

    pub fn is_empty(&self) -> bool {
        self.tokens.iter().all(|token| token.is_any("{}.,"))
    }

    /// Whether this is mathematics rather than words.
    pub fn is_maths(&self) -> bool {
        let is_text = |node: &Node| matches!(node.kind, Kind::Text(_));
        self.tree.as_ref().is_some_and(|tree| {
            !(is_text(tree) || matches!(tree.kind, Kind::List { .. }) && tree.parts.iter().any(is_text))
        })
    }

    /// Whether this is prose that ends in a value, as "the total is 5" and "we get x = 5" are.
    pub fn is_sentence(&self) -> bool {
        let is_clause = |node: &Node| matches!(&node.kind, Kind::Text(words) if words.contains(' '));
        let has_verb = self.tokens.iter().any(|token| matches!(token.word(), Some("is" | "are" | "equals")));
        self.is_maths() && (has_verb || self.tree.as_ref().is_some_and(|tree| tree.any(&is_clause)))
    }

    /// Whether some word may deny or change a value that stands next to it.
    pub fn is_qualified(&self) -> bool {
        self.tokens.iter().filter_map(Token::word).any(words::alters_value)
    }

    /// Whether the two are written alike, apart from layout, and from letter case if either has words.
    pub fn is_spelled_like(&self, other: &Self) -> bool {
        let (a, b) = (spelling(&self.tokens), spelling(&other.tokens));
        let has_words = self.tokens.iter().chain(&other.tokens).any(|token| token.word().is_some());
        !a.is_empty() && (a == b || has_words && a.eq_ignore_ascii_case(&b))
    }
}
