//! What may surround a value: currency, units, the colons of ratios and times, and a modulus.

use super::Parser;
use crate::verifiers::math::lex::token::{FRACTION, Function, Token};
use crate::verifiers::math::node::{Kind, Node};
use crate::verifiers::math::units::{self, Unit};
use crate::verifiers::math::words;

const CURRENCIES: &str = "$€£¥₹¢";

const MAX_RATIO_TERMS: usize = 12;

/// How many words a unit may have.
const MAX_UNIT_WORDS: usize = 6;

impl Parser<'_> {
    pub(super) fn ratio(&mut self) -> Option<Node> {
        if let Some(clock) = self.attempt(Self::clock) {
            return Some(clock);
        }
        let mut terms = vec![self.quantity()?];
        while self.eat(":").is_some()
            || self.eat_word(&["to"]).is_some()
            || self
                .attempt(|parser| parser.eat_word(&["out"]).and_then(|_| parser.eat_word(&["of"])))
                .is_some()
        {
            terms.push(self.quantity()?);
        }
        (terms.len() <= MAX_RATIO_TERMS).then(|| Node::join(Kind::Ratio, terms))
    }

    /// `4:30`, `4:51:06` or `4 pm`.
    fn clock(&mut self) -> Option<Node> {
        let mut fields = Vec::new();
        loop {
            let Token::Number(digits) = self.next()? else { return None };
            let value = digits.parse::<u8>().ok()?;
            let fits = if fields.is_empty() { value <= 24 } else { digits.len() == 2 && value < 60 };
            (fits && fields.len() < 3).then(|| fields.push(value))?;
            if self.eat(":").is_none() {
                break;
            }
        }
        let afternoon =
            self.eat_word(&["am", "pm", "midnight", "noon"]).map(|half| matches!(half, "pm" | "noon"));
        let ends =
            self.peek().is_none_or(|next| next.is_any(",;)}⦄=") || matches!(next.word(), Some("and" | "or")));
        if !ends || fields.len() == 1 && afternoon.is_none() {
            return None;
        }
        fields.resize(fields.len().max(2), 0);
        Some(Node::new(Kind::Clock { afternoon }, fields.into_iter().map(Node::exact).collect::<Vec<_>>()))
    }

    fn quantity(&mut self) -> Option<Node> {
        let negative = matches!(self.rest(), [Token::Symbol('-'), next, ..] if next.is_any(CURRENCIES));
        self.advance(usize::from(negative));
        let currency = self.eat(CURRENCIES);
        let mut value = self.sum()?;
        if negative {
            value = value.under(Kind::Negate);
        }
        if let Some(scale) = self.word().and_then(words::scale) {
            self.advance(1);
            value = value.times(Node::exact(scale));
        }
        if let Some(modulus) = self.attempt(Self::modulus) {
            return Some(Node::new(Kind::Residue, [value, modulus]));
        }
        if self.eat_word(&["percent", "percentage", "pct"]).is_some() {
            value = value.under(Kind::Percent);
        } else if self.eat_word(&["degrees", "degree", "deg", "度"]).is_some() {
            value = value.under(Kind::Degrees);
        }
        let currency = currency.or_else(|| self.eat(CURRENCIES));
        let unit = self.attempt(Self::unit);
        match (currency, unit) {
            // In "$5 per hour" and "$5 dollars" the sign says enough.
            (Some(sign), _) => {
                let mut unit = Unit::default();
                unit.include(sign.encode_utf8(&mut [0; 4]), 1);
                Some(value.under(Kind::Measure(unit.into())))
            }
            (None, Some(unit)) => Some(self.with_smaller_units(value, unit)),
            (None, None) => Some(value),
        }
    }

    /// Adds the rest of "1 hour 30 minutes".
    fn with_smaller_units(&mut self, value: Node, unit: Unit) -> Node {
        // The degree sign of a temperature is part of its unit.
        let value = if value.kind == Kind::Degrees { Node::join(Kind::Add, value.parts) } else { value };
        let mut terms = vec![value];
        while let Some(term) = self.attempt(|parser| {
            parser.eat_word(&["and"]);
            let count = parser.numeral()?;
            let size = parser.unit()?.in_terms_of(&unit).filter(|size| *size < 1.into())?;
            Some(count.times(Node::exact(size)))
        }) {
            terms.push(term);
        }
        Node::join(Kind::Add, terms).under(Kind::Measure(unit.into()))
    }

    /// `mod 7` or `(mod 7)`.
    fn modulus(&mut self) -> Option<Node> {
        let bracketed = self.eat("(").is_some();
        self.next().filter(|name| {
            **name == Token::Function(Function::Mod) || matches!(name.word(), Some("mod" | "modulo"))
        })?;
        let modulus = self.sum()?;
        (!bracketed || self.eat(")").is_some()).then_some(modulus)
    }

    fn unit(&mut self) -> Option<Unit> {
        let mut unit = Unit::default();
        let bracketed = self.eat("(-") == Some('(');
        if self.eat(FRACTION.encode_utf8(&mut [0; 4])).is_some() {
            for sign in [1, -1] {
                self.eat("{")?;
                self.unit_words(&mut unit, sign)?;
                self.eat("}")?;
            }
        } else {
            self.unit_words(&mut unit, 1)?;
        }
        (!bracketed || self.eat(")").is_some()).then_some(unit)
    }

    fn unit_words(&mut self, unit: &mut Unit, mut sign: i32) -> Option<()> {
        let (mut count, mut power) = (0, 1);
        while let Some(word) = self.word() {
            let is_member = word == "in" && self.rest().get(1).is_some_and(|next| next.is_any("([⦃ℝ"));
            if is_member
                || matches!(
                    word,
                    "and" | "or" | "to" | "out" | "is" | "are" | "equals" | "am" | "pm" | "respectively"
                )
            {
                break;
            }
            count += 1;
            let is_last = self.rest().get(1).and_then(Token::word).is_none();
            // "Third graders" are no thirds.
            let is_rank = words::ordinal(word).is_some()
                && self.rest().get(1).and_then(Token::word).is_some_and(|noun| {
                    matches!(noun, "grade" | "place" | "class")
                        || noun.ends_with('s') && !units::is_symbol(noun)
                });
            if count > MAX_UNIT_WORDS
                || words::alters_value(word) && !is_rank
                || is_last && words::is_property(word)
            {
                return None;
            }
            self.advance(1);
            match word {
                "per" => sign = -1,
                "square" | "sq" if self.word().is_some() || self.sees(".") => power = 2,
                "cubic" => power = 3,
                _ => {
                    let written = self.attempt(Self::unit_power).unwrap_or(1);
                    // The "in" of "5 apples in total" is no inch.
                    if word != "in" || self.word().is_none_or(|next| next == "per") {
                        unit.include(word, sign * written * std::mem::replace(&mut power, 1));
                    }
                }
            }
            if let [Token::Symbol('/'), Token::Symbol('('), Token::Word(_), ..] = self.rest() {
                self.advance(2);
                self.nested(|parser| parser.unit_words(unit, -1))?;
                self.eat(")")?;
            }
            if let [Token::Symbol(joiner @ ('/' | '*' | '.' | '-')), Token::Word(_), ..] = self.rest() {
                sign = if *joiner == '/' { -1 } else { sign };
                self.advance(1);
            }
        }
        (count > 0).then_some(())
    }

    fn unit_power(&mut self) -> Option<i32> {
        if let Some(word) = self.eat_word(&["squared", "cubed"]) {
            return Some(if word == "squared" { 2 } else { 3 });
        }
        self.eat("^")?;
        let braced = self.eat("{").is_some();
        let sign = if self.eat("-").is_some() { -1 } else { 1 };
        let Token::Number(digits) = self.next()? else { return None };
        let power = digits.parse::<i32>().ok().filter(|power| *power < 10)?;
        (!braced || self.eat("}").is_some()).then_some(sign * power)
    }
}
