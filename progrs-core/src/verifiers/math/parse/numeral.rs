//! Numerals: decimals, repeating decimals, mixed numbers, ordinals and other bases.

use dashu::integer::UBig;
use dashu::rational::RBig;

use super::Parser;
use crate::verifiers::math::lex::token::*;
use crate::verifiers::math::node::{Kind, Node};
use crate::verifiers::math::words;

/// The most digits that a numeral may have. Reducing a decimal takes time quadratic in its places.
const MAX_DIGITS: usize = 20_000;
const MAX_PLACES: usize = 2000;

/// The value of digits with at most one point, and the number of places after it.
pub fn decimal(digits: &str) -> Option<(RBig, usize)> {
    if let Ok(small) = digits.parse::<u64>() {
        return Some((small.into(), 0));
    }
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    (digits.len() <= MAX_DIGITS && fraction.len() <= MAX_PLACES).then_some(())?;
    let scaled = [whole, fraction].concat().parse().ok()?;
    Some((RBig::from_parts(scaled, UBig::from(10u8).pow(fraction.len())), fraction.len()))
}

/// The value of `digits` followed by `block` for ever.
fn repeating(digits: &str, block: &str) -> Option<Node> {
    let (start, _) = decimal(digits)?;
    let (once, _) = decimal(&[digits, block].concat())?;
    let period = RBig::from(10).pow(block.len() as isize);
    Some(Node::exact((once - &start) * &period / (period - RBig::ONE) + start))
}

impl<'a> Parser<'a> {
    /// Takes what is left of the current number.
    fn digits(&mut self) -> Option<&'a str> {
        let Token::Number(digits) = self.peek()? else { return None };
        let digits = &digits[self.digits_taken..];
        self.advance(1);
        // A long numeral costs as much as many tokens.
        self.steps += digits.len() / 2;
        Some(digits)
    }

    /// Takes one digit, as a command with no braces does.
    pub(super) fn digit(&mut self) -> Option<Node> {
        let Token::Number(digits) = self.peek()? else { return None };
        let digit = digits[self.digits_taken..].chars().next()?.to_digit(10)?;
        self.digits_taken += 1;
        if self.digits_taken == digits.len() {
            self.advance(1);
        }
        Some(Node::exact(digit))
    }

    pub(super) fn plain_numeral(&mut self) -> Option<Node> {
        decimal(self.digits()?).map(|(value, places)| Node::leaf(Kind::Number { value, places }))
    }

    pub(super) fn numeral(&mut self) -> Option<Node> {
        if let Some(based) = self.attempt(Self::based) {
            return Some(based);
        }
        let digits = self.digits()?;
        if digits.contains('.')
            && let Some(exact) = self.attempt(|parser| parser.repetition(digits))
        {
            return Some(exact);
        }
        let (value, places) = decimal(digits)?;
        let number = Node::leaf(Kind::Number { value, places });
        if let Some(Token::Exponent(exponent)) = self.peek() {
            self.advance(1);
            return Some(number.times(Node::exact(10).power(Node::exact(*exponent))));
        }
        if places > 0 {
            self.eat("…");
        } else if let Some(fraction) = self.attempt(Self::proper_fraction) {
            return Some(Node::new(Kind::Add, [number, fraction]));
        } else {
            self.eat_word(&["st", "nd", "rd", "th"]);
        }
        Some(number)
    }

    /// The fraction of a mixed number.
    fn proper_fraction(&mut self) -> Option<Node> {
        let (top, bottom) = if self.eat("⁄").is_some() {
            let mut whole_argument = || match self.eat("{") {
                Some(_) => self.plain_numeral().filter(|_| self.eat("}").is_some()),
                None => self.digit(),
            };
            (whole_argument()?, whole_argument()?)
        } else {
            (self.plain_numeral()?, self.eat("/").and_then(|_| self.plain_numeral())?)
        };
        let is_raised = matches!(self.rest(), [Token::Symbol('^'), rest @ ..] if !rest.iter().take(2).any(|token| token.is_any("°")));
        (top.whole()? < bottom.whole()? && !is_raised).then(|| top.over(bottom))
    }

    /// The rest of `0.1\overline{6}`, `0.\dot{1}4\dot{2}`, `0.(3)`, `0.333…` or "0.3 repeating".
    fn repetition(&mut self, digits: &str) -> Option<Node> {
        let braced = |parser: &mut Self| match parser.eat("{") {
            Some(_) => parser.digits().filter(|_| parser.eat("}").is_some()),
            None => parser.digits(),
        };
        let is_said = self.eat_word(&["repeating", "recurring"]).is_some();
        let block = match if is_said { '…' } else { self.eat("‾˙(…")? } {
            OVERLINE => braced(self)?.to_owned(),
            DOT => {
                let first = braced(self)?;
                let rest = self.attempt(|parser| {
                    let middle = parser.digits().unwrap_or_default();
                    parser.eat("˙").and_then(|_| Some([middle, braced(parser)?].concat()))
                });
                [first, &rest.unwrap_or_default()].concat()
            }
            // `2.5(3)` is a product.
            '(' if digits.ends_with('.') || digits.starts_with("0.") && self.rest().len() == 2 => {
                self.digits().filter(|_| self.eat(")").is_some())?.to_owned()
            }
            '(' => return None,
            _ => {
                let (_, places) = digits.split_once('.')?;
                let mut blocks =
                    (1..=places.len().min(24) / 2).map(|length| &places[places.len() - length..]);
                let times = |block: &str| if block.len() == 1 && !is_said { 3 } else { 2 };
                // "0.6 repeating" has one meaning, and "0.16 repeating" two.
                let only = Some(places).filter(|places| is_said && places.len() == 1);
                only.or_else(|| blocks.find(|block| places.ends_with(&block.repeat(times(block)))))?
                    .to_owned()
            }
        };
        repeating(digits, &block)
    }

    /// `52_8`, `A5_{11}`, `(101)_2`, `0x1F` or "52 (base 8)".
    pub(super) fn based(&mut self) -> Option<Node> {
        let bracketed = self.eat("({").is_some();
        let mut digits = String::new();
        while digits.len() < 256 {
            match self.peek() {
                Some(Token::Number(more)) if more.len() < 256 => digits.push_str(self.digits()?),
                Some(Token::Letter(letter @ ('A'..='F' | 'a'..='f' | 'x'))) => {
                    digits.push(self.next().map(|_| *letter)?)
                }
                _ => break,
            }
        }
        (!bracketed || self.eat(")}").is_some()).then_some(())?;
        let prefixed = [("0x", 16), ("0b", 2)]
            .into_iter()
            .find_map(|(prefix, base)| Some((digits.strip_prefix(prefix)?, base)));
        let (digits, base) = prefixed.or_else(|| Some((&digits, self.base()?)))?;
        // `a_{12}` and `2a_{12}` name a variable.
        let is_variable = digits.ends_with(|c: char| c.is_ascii_lowercase())
            || !digits.contains(|c: char| c.is_ascii_digit()) && digits.len() < 2;
        if is_variable && prefixed.is_none() || !(2..=36).contains(&base) {
            return None;
        }
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        let scaled = UBig::from_str_radix(&[whole, fraction].concat(), base).ok()?;
        let value = RBig::from_parts(scaled.into(), UBig::from(base).pow(fraction.len()));
        Some(Node::exact(value).under(Kind::Based { digits: digits.to_ascii_uppercase() }))
    }

    fn base(&mut self) -> Option<u32> {
        let is_subscript = self.eat("_").is_some();
        let bracketed = self.eat(if is_subscript { "{" } else { "(" }).is_some();
        let inner = is_subscript && self.eat("(").is_some();
        if !is_subscript {
            self.eat_word(&["in"]);
            self.eat_word(&["base"])?;
        }
        let base = match self.next()? {
            Token::Number(digits) => digits.parse().ok()?,
            word => words::cardinal(word.word()?)? as u32,
        };
        ((!inner || self.eat(")").is_some()) && (!bracketed || self.eat(")}").is_some())).then_some(base)
    }
}
