//! Sums, products, powers and what else is written after an operand.

use super::{MAX_DEPTH, Parser};
use crate::verifiers::math::lex::token::*;
use crate::verifiers::math::node::{Kind, Node};
use crate::verifiers::math::words;

impl Parser<'_> {
    pub(super) fn sum(&mut self) -> Option<Node> {
        let mut terms = vec![self.term()?];
        // The hyphen of "28-sided" is no minus.
        let is_hyphen = |rest: &[Token]| matches!(rest, [Token::Symbol('-'), Token::Word(word), ..] if !words::is_numeral(word));
        while self.sees("+-±∓") && !is_hyphen(self.rest()) {
            terms.push(self.term()?);
        }
        let sum = Node::join(Kind::Add, terms);
        Some(match self.eat("⌿∁") {
            Some(OVER) => sum.over(self.nested(Self::sum)?),
            Some(_) => Node::new(Kind::Call(Function::Binomial), [sum, self.nested(Self::sum)?]),
            None => sum,
        })
    }

    /// Takes any signs, and says whether they come to a minus.
    fn negative(&mut self) -> bool {
        let mut negative = self.eat_word(&["negative", "minus"]).is_some();
        while let Some(sign) = self.eat("+-±∓") {
            let mut lower = false;
            if matches!(sign, '±' | '∓') {
                lower = self.signs.lower >> self.signs.seen.min(31) & 1 == 1;
                self.signs.seen += 1;
                self.signs.linked |= sign == '∓';
            }
            negative ^= matches!(sign, '-' | '∓') != lower;
        }
        negative
    }

    pub(super) fn signed(&mut self, rule: impl FnOnce(&mut Self) -> Option<Node>) -> Option<Node> {
        let negative = self.negative();
        rule(self).map(|node| if negative { node.under(Kind::Negate) } else { node })
    }

    pub(super) fn term(&mut self) -> Option<Node> {
        let term = self.signed(Self::product)?;
        if self.peek() != Some(&Token::Function(Function::Mod)) {
            return Some(term);
        }
        self.advance(1);
        Some(Node::new(Kind::Call(Function::Mod), [term, self.product()?]))
    }

    /// Factors from left to right, so that `1/2x` is half of x.
    fn product(&mut self) -> Option<Node> {
        let mut factors = vec![self.factor()?];
        loop {
            match self.eat("*/÷") {
                Some('*') => factors.push(self.signed(Self::factor)?),
                Some(_) => {
                    let mut divisor = self.signed(Self::factor)?;
                    // In `100/3%` the sign belongs to the fraction.
                    let numerator = factors.last().filter(|last| last.whole().is_some());
                    if numerator.is_some() && matches!(divisor.kind, Kind::Percent | Kind::Degrees) {
                        factors.push(divisor.parts.remove(0).under(Kind::Reciprocal));
                        factors.push(Node::exact(1).under(divisor.kind));
                    } else {
                        factors.push(divisor.under(Kind::Reciprocal));
                    }
                }
                None if self.sees_factor() => factors.push(self.factor()?),
                None => return Some(Node::join(Kind::Multiply, factors)),
            }
        }
    }

    /// Whether a factor comes next with no sign before it.
    pub(super) fn sees_factor(&self) -> bool {
        let starts_word = |rest: &[Token]| {
            rest.iter().find(|token| !token.is_any("({⁄")).is_some_and(|token| token.word().is_some())
        };
        match self.rest() {
            // Two numerals side by side are a list that lost its comma, or a numeral that is not understood.
            [Token::Number(_), ..] => {
                self.digits_taken > 0
                    || !matches!(self.tokens[self.at - 1], Token::Number(_))
                    || self.at > 1 && self.tokens[self.at - 2].is_any("^_")
            }
            [Token::Letter(_), ..] => true,
            // A remark in brackets.
            [Token::Symbol('('), Token::Symbol('=' | '≈') | Token::Function(Function::Mod), ..] => false,
            [Token::Function(function), ..] => *function != Function::Mod,
            [Token::Symbol('|'), ..] => !self.in_bars,
            // The `[` of `]0, 1[` closes.
            [Token::Symbol('['), next, ..] => !next.is_any("∪∩∖,") && next.word().is_none(),
            rest @ [first, ..] => {
                first.is_any("({⁄√π⌊⌈⎸⟦‾˙¨ˆ˜∠△∑∏…") && !starts_word(&rest[..rest.len().min(3)])
            }
            [] => false,
        }
    }

    /// An operand with its powers, factorials and signs for per cent and degrees.
    pub(super) fn factor(&mut self) -> Option<Node> {
        self.nested(|parser| {
            let mut factor = parser.operand()?;
            // Each suffix makes the tree one deeper.
            for _ in parser.depth..MAX_DEPTH.min(parser.depth + 4) {
                factor = match parser.eat("^!%‰°") {
                    Some('^') => parser.superscript(factor)?,
                    Some('!') if parser.eat("!").is_some() => {
                        factor.under(Kind::Call(Function::DoubleFactorial))
                    }
                    Some('!') => factor.under(Kind::Call(Function::Factorial)),
                    Some('%') => factor.under(Kind::Percent),
                    Some('‰') => factor.over(Node::exact(1000)),
                    Some(_) => parser.degrees(factor),
                    None => match parser.eat_word(&["squared", "cubed"]) {
                        Some(word) => factor.power(Node::exact(if word == "squared" { 2 } else { 3 })),
                        None => return Some(factor),
                    },
                };
            }
            None
        })
    }

    fn superscript(&mut self, base: Node) -> Option<Node> {
        let mark = match self.rest() {
            [Token::Symbol('{'), mark, Token::Symbol('}'), ..] => Some((mark, 3)),
            rest => rest.first().map(|mark| (mark, 1)),
        };
        match mark? {
            (Token::Symbol('°'), length) => {
                self.advance(length);
                Some(self.degrees(base))
            }
            (Token::Word(suffix), length) if matches!(suffix.as_str(), "st" | "nd" | "rd" | "th") => {
                self.advance(length);
                Some(base)
            }
            (Token::Symbol('+'), length) if base.kind == Kind::Reals => {
                self.advance(length);
                Some(Node::new(Kind::Bracket('(', ')'), [Node::exact(0), Node::leaf(Kind::Infinity)]))
            }
            (Token::Letter('T'), length) | (Token::Symbol('⊤'), length)
                if matches!(base.kind, Kind::Bracket(..) | Kind::Matrix { .. }) =>
            {
                self.advance(length);
                Some(transpose(base))
            }
            _ => Some(base.power(self.exponent()?)),
        }
    }

    /// What follows `^`. Unlike LaTeX this takes a whole number, as people who type `2^10` mean.
    pub(super) fn exponent(&mut self) -> Option<Node> {
        self.nested(|parser| {
            parser.signed(|parser| {
                let exponent = match parser.peek()? {
                    Token::Number(_) => parser.plain_numeral()?,
                    Token::Letter(letter) => {
                        parser.advance(1);
                        Node::leaf(Kind::Variable(letter.to_string()))
                    }
                    _ => parser.operand()?,
                };
                let is_tower = matches!(parser.rest(), [Token::Symbol('^'), next, ..] if !next.is_any("°"));
                if is_tower {
                    parser.next().and_then(|_| Some(exponent.power(parser.exponent()?)))
                } else {
                    Some(exponent)
                }
            })
        })
    }

    /// An angle, with any minutes and seconds after its degree sign.
    fn degrees(&mut self, degrees: Node) -> Node {
        let mut terms = vec![degrees];
        for (primes, parts) in [(1, 60), (2, 3600)] {
            terms.extend(self.attempt(|parser| {
                let count = parser.plain_numeral()?;
                (parser.primes() == primes).then(|| count.over(Node::exact(parts)))
            }));
        }
        Node::join(Kind::Add, terms).under(Kind::Degrees)
    }

    /// Takes `''` or `^{\prime\prime}`, and counts the primes.
    pub(super) fn primes(&mut self) -> usize {
        let count = |parser: &mut Self| std::iter::from_fn(|| parser.eat("'")).count();
        let raised = self.attempt(|parser| {
            parser.eat("^")?;
            let braced = parser.eat("{").is_some();
            Some(count(parser)).filter(|&primes| primes > 0 && (!braced || parser.eat("}").is_some()))
        });
        raised.unwrap_or_else(|| count(self))
    }

    /// A number in words, such as "twenty-one", "two thirds" or "fifth".
    pub(super) fn spelled_number(&mut self) -> Option<Node> {
        let (mut total, mut group) = (0u64, None::<u64>);
        let start = self.at;
        while let Some(word) = self.word().filter(|_| self.at - start < 24) {
            let has_room = |value: u64| {
                group.is_none_or(|group| {
                    group % 100 == 0 || group % 100 >= 20 && group % 10 == 0 && value < 10
                })
            };
            let is_first = self.at == start;
            match (words::cardinal(word), words::scale(word), words::denominator(word)) {
                (Some(value), ..) if has_room(value) => group = Some(group.unwrap_or(0).checked_add(value)?),
                (_, Some(scale), _) if scale <= 100 => group = Some(group.unwrap_or(1).checked_mul(scale)?),
                (_, Some(scale), _) => {
                    total = total.checked_add(group.take().unwrap_or(1).checked_mul(scale)?)?
                }
                (.., Some(parts)) if group.is_some_and(|count| count < 20) || is_first && parts == 2 => {
                    self.advance(1);
                    return Some(
                        Node::exact(total.checked_add(group.unwrap_or(1))?).over(Node::exact(parts)),
                    );
                }
                _ => match words::ordinal(word).filter(|&value| has_room(value)) {
                    Some(value) => group = Some(group.unwrap_or(0).checked_add(value)?),
                    None => break,
                },
            }
            let hyphen = matches!(self.rest(), [_, Token::Symbol('-'), Token::Word(_), ..]);
            self.advance(1 + usize::from(hyphen));
        }
        total.checked_add(group.unwrap_or(0)).filter(|_| self.at > start).map(Node::exact)
    }
}

fn transpose(node: Node) -> Node {
    let columns = if let Kind::Matrix { columns } = node.kind { columns } else { node.parts.len() };
    let entries = (0..columns).flat_map(|column| node.parts.iter().skip(column).step_by(columns).cloned());
    Node::new(Kind::Matrix { columns: node.parts.len() / columns }, entries.collect::<Vec<_>>())
}
