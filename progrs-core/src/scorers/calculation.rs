//! Finds the calculations in a line of prose, such as `48 / 2 = 24`, and checks them in exact arithmetic.
//!
//! Anything that is not plainly numbers and operators, such as `2x + 3 = 7`, is left unjudged.

use dashu::base::{Abs, BitTest};
use dashu::integer::UBig;
use dashu::rational::RBig;

/// A longer side, a longer number or a larger power is left unjudged, which bounds the work per byte.
const MAX_TOKENS: usize = 200;
const MAX_DIGITS: usize = 60;
const MAX_POWER_BITS: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Token<'a> {
    Number(&'a str),
    /// One of `+ - * / ^ % ( )`, or `f` for `\frac`.
    Symbol(char),
    Equals,
    Word,
    /// A variable or a function, which puts its side out of reach.
    Algebra,
    Break,
}

/// Whether every calculation in `text` is right; `None` if it has none.
pub(super) fn check_calculations(text: &str) -> Option<bool> {
    let mut verdict = None;
    for line in text.lines() {
        let line = line.trim_start();
        let tokens =
            drop_units(&tokenize(line.strip_prefix("- ").or(line.strip_prefix("* ")).unwrap_or(line)));
        for run in tokens.split(|token| matches!(token, Token::Word | Token::Break)) {
            let sides: Vec<_> = run.split(|token| *token == Token::Equals).collect();
            for right in sides.windows(2).filter_map(|pair| check(pair[0], pair[1])) {
                verdict = Some(verdict.unwrap_or(true) && right);
            }
        }
    }
    verdict
}

fn check(left: &[Token], right: &[Token]) -> Option<bool> {
    let numbers = |side: &[Token]| side.iter().filter(|token| matches!(token, Token::Number(_))).count();
    if numbers(left) < 2 && numbers(right) < 2 {
        return None;
    }
    let error = (evaluate(left)? - evaluate(right)?).abs();
    // A decimal result may be rounded at its last digit.
    let places = match right {
        [Token::Number(n)] | [Token::Symbol('-'), Token::Number(n)] => {
            n.split_once('.').map(|(_, d)| d.len())
        }
        _ => None,
    };
    Some(
        error.is_zero()
            || places.is_some_and(|n| error * RBig::from(UBig::from(10u8).pow(n) * 2u8) <= RBig::ONE),
    )
}

fn tokenize(line: &str) -> Vec<Token<'_>> {
    let mut tokens = Vec::new();
    let mut rest = line;
    while let Some(first) = rest.chars().next() {
        let letters = |text: &str| text.find(|c: char| !c.is_alphabetic()).unwrap_or(text.len());
        let after_number = matches!(tokens.last(), Some(Token::Number(_) | Token::Symbol(')')));
        let (token, length) = match first {
            '0'..='9' => (Some(Token::Number(&rest[..number_length(rest)])), number_length(rest)),
            '.' if rest[1..].starts_with(|c: char| c.is_ascii_digit()) => {
                (Some(Token::Number(&rest[..number_length(rest)])), number_length(rest))
            }
            // Markdown's bold.
            '*' if rest.starts_with("**") => (None, 2),
            '\\' => {
                let length = 1 + letters(&rest[1..]);
                let token = match &rest[1..length] {
                    "times" | "cdot" => Some(Token::Symbol('*')),
                    "div" => Some(Token::Symbol('/')),
                    "frac" | "dfrac" | "tfrac" => Some(Token::Symbol('f')),
                    "left" | "right" | "boxed" => None,
                    "text" | "quad" | "approx" => Some(Token::Break),
                    "" if rest[1..].starts_with(['(', ')', '[', ']', '\\']) => {
                        rest = &rest[1..];
                        Some(Token::Break)
                    }
                    "" => None,
                    _ => Some(Token::Algebra),
                };
                (token, length)
            }
            'x' if after_number
                && rest[1..].trim_start_matches([' ', '$']).starts_with(|c: char| c.is_ascii_digit()) =>
            {
                (Some(Token::Symbol('*')), 1)
            }
            c if c.is_alphabetic() => {
                let length = letters(rest);
                (Some(if length == c.len_utf8() { Token::Algebra } else { Token::Word }), length)
            }
            c => (symbol(c), c.len_utf8()),
        };
        tokens.extend(token);
        rest = &rest[length..];
    }
    tokens
}

fn symbol(c: char) -> Option<Token<'static>> {
    Some(match c {
        '+' | '-' | '*' | '/' | '^' | '%' | '(' | ')' => Token::Symbol(c),
        '−' | '–' => Token::Symbol('-'),
        '×' | '·' => Token::Symbol('*'),
        '÷' => Token::Symbol('/'),
        '{' | '[' => Token::Symbol('('),
        '}' | ']' => Token::Symbol(')'),
        '=' => Token::Equals,
        '_' | '|' | '√' | '!' | '²' | '³' => Token::Algebra,
        '$' | '€' | '£' | '&' => return None,
        c if c.is_whitespace() => return None,
        _ => Token::Break,
    })
}

/// The length of the number that starts `text`, with its thousands separators and decimals.
fn number_length(text: &str) -> usize {
    let digits = |from: usize| text[from..].bytes().take_while(u8::is_ascii_digit).count();
    let mut end = digits(0);
    while text[end..].starts_with(',') && digits(end + 1) == 3 {
        end += 4;
    }
    if text[end..].starts_with('.') && digits(end + 1) > 0 {
        end += 1 + digits(end + 1);
    }
    end
}

/// Drops the words between a number and an operator, so that `3 pens + 4 pens = 7` is a calculation.
fn drop_units<'a>(tokens: &[Token<'a>]) -> Vec<Token<'a>> {
    let mut kept: Vec<Token> = Vec::with_capacity(tokens.len());
    for &token in tokens {
        if matches!(token, Token::Symbol('+' | '-' | '*' | '/') | Token::Equals) {
            let words = kept.iter().rev().take(4).take_while(|t| **t == Token::Word).count();
            if words < 4 && matches!(kept[..kept.len() - words].last(), Some(Token::Number(_))) {
                kept.truncate(kept.len() - words);
            }
        }
        kept.push(token);
    }
    kept
}

/// The value of a whole side; `None` unless every token is used.
fn evaluate(side: &[Token]) -> Option<RBig> {
    let mut parser = Parser { rest: Some(side).filter(|side| side.len() <= MAX_TOKENS)? };
    parser.sum().filter(|_| parser.rest.is_empty())
}

struct Parser<'a> {
    rest: &'a [Token<'a>],
}

impl Parser<'_> {
    fn eat(&mut self, symbol: char) -> bool {
        let found = self.rest.first() == Some(&Token::Symbol(symbol));
        self.rest = &self.rest[usize::from(found)..];
        found
    }

    fn sum(&mut self) -> Option<RBig> {
        let mut value = self.product()?;
        loop {
            if self.eat('+') {
                value += self.product()?;
            } else if self.eat('-') {
                value -= self.product()?;
            } else {
                return Some(value);
            }
        }
    }

    fn product(&mut self) -> Option<RBig> {
        let mut value = self.signed()?;
        loop {
            if self.eat('*') || self.rest.first() == Some(&Token::Symbol('(')) {
                value *= self.signed()?;
            } else if self.eat('/') {
                value /= self.signed().filter(|divisor| !divisor.is_zero())?;
            } else {
                return Some(value);
            }
        }
    }

    fn signed(&mut self) -> Option<RBig> {
        if self.eat('-') {
            return Some(-self.signed()?);
        }
        let base = self.atom()?;
        if self.eat('%') {
            return Some(base / RBig::from(100));
        }
        if !self.eat('^') {
            return Some(base);
        }
        let exponent = u8::try_from(self.atom().filter(RBig::is_int)?.numerator()).ok()?;
        let bits = base.numerator().bit_len() + base.denominator().bit_len();
        (bits * usize::from(exponent) <= MAX_POWER_BITS).then(|| base.pow(exponent.into()))
    }

    fn atom(&mut self) -> Option<RBig> {
        if self.eat('(') {
            return self.sum().filter(|_| self.eat(')'));
        }
        if self.eat('f') {
            return Some(self.atom()? / self.atom().filter(|divisor| !divisor.is_zero())?);
        }
        let [Token::Number(text), rest @ ..] = self.rest else { return None };
        self.rest = rest;
        let (whole, decimals) =
            Some(text).filter(|t| t.len() <= MAX_DIGITS).map(|t| t.split_once('.').unwrap_or((t, "")))?;
        let digits = (whole.replace(',', "") + decimals).parse().ok()?;
        Some(RBig::from_parts(digits, UBig::from(10u8).pow(decimals.len())))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn judges_calculations_as_people_write_them() {
        let right = [
            "7 + 6 = 13",
            "So -3 + 5 = 2.",
            "- 3 + 4 = 7",
            "She sold 48/2 = <<48/2=24>>24 clips.",
            "3 pens + 4 pens = 7 pens",
            r"\( 3 \times (4 + 1) = 3 \cdot 5 = 15 \)",
            r"$\frac{1}{2} + \frac{1}{4} = \boxed{0.75}$",
            "$1,200 x 15% = $180",
            "2 / 3 = 0.667",
            "2^10 = **1024**",
            "Step 1: x = 9 − 4 = 5",
        ];
        let wrong =
            ["7 + 6 = 14", "2 / 3 = 0.66", "7 / 2 = 3", "1 + 1 = 2, and 2 + 2 = 5", "1 + 2 = 3 + 4 = 7"];
        let none = [
            "5 = 5",
            "2x + 3 = 7",
            "x - 3 + 1 = 7",
            r"\sqrt{4} + 1 = 3",
            "1 / 0 = 1",
            "9^9^9 = 1",
            "3! + 1 = 7",
        ];
        for (texts, expected) in [(&right[..], Some(true)), (&wrong, Some(false)), (&none, None)] {
            for text in texts {
                assert_eq!(check_calculations(text), expected, "{text}");
            }
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn agrees_with_integer_arithmetic(a in -999i64..999, b in 0i64..999, c in 0i64..999, slip in -2i64..3) {
            let text = format!("Then {a} - {b} * {c} = {} in all.", a - b * c + slip);
            prop_assert_eq!(check_calculations(&text), Some(slip == 0));
        }

        #[test]
        fn needs_an_equals_sign_and_never_panics(text in r"[0-9x+*/^%(){}\\.,=é× -]{0,60}") {
            prop_assert!(check_calculations(&text).is_none() || text.contains('='));
        }
    }
}
