//! Tokens to a tree, by recursive descent. A parse uses every token or fails.
//!
//! From the outside in: lists and relations (`structure`), values with units (`quantity`), arithmetic
//! (`expression`), and its operands (`operand`, `numeral`). `shorthand` writes out lists that are only described.

mod expression;
mod numeral;
mod operand;
mod quantity;
mod shorthand;
mod structure;

pub use numeral::decimal;

use super::lex::token::Token;
use super::node::{Kind, Node};
use super::words;

/// How deeply an answer may nest.
const MAX_DEPTH: usize = 48;

/// How many tokens may be read, counting each time that `±` has them read again.
const MAX_STEPS: usize = 20_000;

/// The tree of a whole answer, unless some of it has no meaning or it is past the limits.
pub fn parse(tokens: &[Token]) -> Option<Node> {
    let end = tokens.iter().rposition(|token| !token.is_any(".,;"))?;
    let tokens = without_declaration(&tokens[..=end]);
    if let Some(matrix) = shorthand::matrix_with_semicolons(tokens) {
        return parse_list(&matrix);
    }
    if let Some((letter, value)) = choice(tokens) {
        return Some(Node::new(Kind::Choice(letter), Vec::from_iter(parse_list(value))));
    }
    match shorthand::without_permutations(tokens) {
        Some(tuples) => shorthand::permutations(parse_list(tuples)?),
        None => parse_list(tokens),
    }
}

fn parse_list(tokens: &[Token]) -> Option<Node> {
    let mut parser = Parser { tokens, ..Parser::default() };
    parser.list().filter(|_| parser.at == tokens.len() && parser.steps <= MAX_STEPS)
}

/// The letter of `(C) 12`, `C. 12`, `C)` or "option C", and what follows, unless that names another option.
fn choice(tokens: &[Token]) -> Option<(char, &[Token])> {
    let filler = |token: &&Token| {
        token.word().is_some_and(|word| matches!(word, "the" | "option" | "choice" | "letter"))
    };
    let named = tokens.iter().take_while(filler).count();
    let (letter, rest) = match &tokens[named..] {
        [Token::Symbol('('), Token::Letter(letter), Token::Symbol(')'), rest @ ..] if !rest.is_empty() => {
            (*letter, rest)
        }
        [Token::Letter(letter), Token::Symbol(')' | '.' | ':'), rest @ ..] => (*letter, rest),
        [Token::Letter(letter)] | [Token::Symbol('('), Token::Letter(letter), Token::Symbol(')')]
            if named > 0 =>
        {
            (*letter, &[][..])
        }
        _ => return None,
    };
    let rest = rest.strip_prefix(&[Token::Symbol(':')]).unwrap_or(rest);
    let goes_on = rest.first().is_some_and(|next| {
        next.is_any("+*/^_=,") || next.word().is_some_and(|word| word == "or" || word == "and")
    });
    let another = rest.iter().any(|token| matches!(token, Token::Letter('A'..='J')));
    (matches!(letter, 'A'..='J') && !goes_on && !another).then_some((letter, rest))
}

/// The tokens before a closing declaration such as "for all real x" or `(k ∈ ℤ)`.
fn without_declaration(tokens: &[Token]) -> &[Token] {
    let is_domain = |token: &Token| token.is_any("ℝℤℕℚℂ") || matches!(token, Token::Letter('R' | 'Z' | 'N'));
    let allowed = |token: &&Token| match token {
        Token::Word(word) => words::declares(word),
        other => matches!(other, Token::Letter(_)) || other.is_any(",∈()ℝℤℕℚℂ"),
    };
    let tail = tokens.iter().rev().take(32).take_while(allowed).count();
    let starts_declaration = |at: &usize| match &tokens[*at..] {
        [Token::Word(word), _, ..] if matches!(word.as_str(), "for" | "where" | "with") => true,
        [Token::Letter(_), Token::Symbol('∈'), domain, ..] => is_domain(domain),
        [Token::Letter(_), Token::Word(word), _, ..] => word == "is" && tokens[at - 1].is_any(",("),
        _ => false,
    };
    match ((tokens.len() - tail).max(1)..tokens.len()).find(starts_declaration) {
        Some(at) if tokens[at - 1].word().is_none_or(|word| word == "and") => {
            let opener = |token: &&Token| token.is_any(",(;") || token.word() == Some("and");
            &tokens[..at - tokens[..at].iter().rev().take_while(opener).count()]
        }
        _ => tokens,
    }
}

#[derive(Default)]
struct Parser<'a> {
    tokens: &'a [Token],
    at: usize,
    /// How many digits of the current number have been taken as arguments, as in `\frac12`.
    digits_taken: usize,
    depth: usize,
    steps: usize,
    /// Whether a `|` here would close an absolute value.
    in_bars: bool,
    /// The position of the `:` or `|` that ends the head of a set-builder.
    such_that: Option<usize>,
    signs: Signs,
}

/// The `±` and `∓` of one list item, which is read once for each choice of them.
#[derive(Clone, Copy, Default)]
struct Signs {
    /// Bit n says whether the nth takes its lower sign.
    lower: u32,
    seen: u32,
    /// Whether there is a `∓`, so that all go together.
    linked: bool,
}

impl<'a> Parser<'a> {
    /// The tokens that are still to be read.
    fn rest(&self) -> &'a [Token] {
        let end = self.such_that.filter(|&end| end >= self.at).unwrap_or(self.tokens.len());
        if self.steps > MAX_STEPS { &[] } else { &self.tokens[self.at..end] }
    }

    fn peek(&self) -> Option<&'a Token> {
        self.rest().first()
    }

    fn advance(&mut self, count: usize) {
        self.at += count;
        self.steps += count;
        self.digits_taken = 0;
    }

    fn next(&mut self) -> Option<&'a Token> {
        self.peek().inspect(|_| self.advance(1))
    }

    fn sees(&self, symbols: &str) -> bool {
        self.peek().is_some_and(|token| token.is_any(symbols))
    }

    /// Takes the next token if it is one of `symbols`.
    fn eat(&mut self, symbols: &str) -> Option<char> {
        match self.peek()? {
            Token::Symbol(symbol) if symbols.contains(*symbol) => {
                self.advance(1);
                Some(*symbol)
            }
            _ => None,
        }
    }

    fn word(&self) -> Option<&'a str> {
        self.peek()?.word()
    }

    fn eat_word(&mut self, words: &[&str]) -> Option<&'a str> {
        self.word().filter(|word| words.contains(word)).inspect(|_| self.advance(1))
    }

    /// Runs a rule one level deeper.
    fn nested<T>(&mut self, rule: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        self.depth += 1;
        let result = if self.depth > MAX_DEPTH { None } else { rule(self) };
        self.depth -= 1;
        result
    }

    /// Runs a rule, and goes back to where it started if it fails.
    fn attempt<T>(&mut self, rule: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let start = (self.at, self.digits_taken, self.signs);
        let result = rule(self);
        if result.is_none() {
            (self.at, self.digits_taken, self.signs) = start;
        }
        result
    }
}
