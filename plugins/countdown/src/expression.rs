//! Exact arithmetic on whole numbers, with + − × ÷ and brackets.

use std::fmt;

/// Longer text is refused, which also bounds the depth of brackets.
const MAX_BYTES: usize = 512;

/// In lowest terms, with a positive denominator.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fraction(i64, i64);

impl From<i64> for Fraction {
    fn from(whole: i64) -> Self {
        Self(whole, 1)
    }
}

impl fmt::Display for Fraction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.1 == 1 { write!(f, "{}", self.0) } else { write!(f, "{}/{}", self.0, self.1) }
    }
}

impl Fraction {
    /// `None` for a division by zero, or a result beyond 64 bits.
    fn apply(self, operator: char, other: Self) -> Option<Self> {
        let [a, b, c, d] = [self.0, self.1, other.0, other.1].map(i128::from);
        let (top, bottom) = match operator {
            '+' => (a * d + c * b, b * d),
            '-' => (a * d - c * b, b * d),
            '*' => (a * c, b * d),
            _ => (a * d, b * c),
        };
        let (mut divisor, mut rest) = (top.abs(), bottom.abs());
        while rest != 0 {
            (divisor, rest) = (rest, divisor % rest);
        }
        let reduce = |part: i128| part.checked_div(divisor * bottom.signum())?.try_into().ok();
        Some(Self(reduce(top)?, reduce(bottom)?))
    }
}

pub struct Calculation {
    pub value: Fraction,
    /// The numbers that are written in it.
    pub numbers: Vec<Fraction>,
}

pub fn evaluate(text: &str) -> Result<Calculation, &'static str> {
    if text.len() > MAX_BYTES {
        return Err("a calculation is too long");
    }
    let spellings =
        [("×", "*"), ("\\times", "*"), ("\\cdot", "*"), ("÷", "/"), ("\\div", "/"), ("−", "-"), ("$", "")];
    let text = spellings.iter().fold(text.to_owned(), |text, (from, to)| text.replace(from, to));
    let mut parser = Parser { rest: text.trim().trim_end_matches('.'), numbers: Vec::new() };
    let value = parser.sum().filter(|_| parser.rest.trim().is_empty()).ok_or("a calculation has no value")?;
    Ok(Calculation { value, numbers: parser.numbers })
}

struct Parser<'a> {
    rest: &'a str,
    numbers: Vec<Fraction>,
}

impl Parser<'_> {
    fn take(&mut self, symbols: &[char]) -> Option<char> {
        let mut chars = self.rest.trim_start().chars();
        let symbol = chars.next().filter(|c| symbols.contains(c))?;
        self.rest = chars.as_str();
        Some(symbol)
    }

    fn chain(&mut self, operators: &[char], operand: fn(&mut Self) -> Option<Fraction>) -> Option<Fraction> {
        let mut value = operand(self)?;
        while let Some(operator) = self.take(operators) {
            value = value.apply(operator, operand(self)?)?;
        }
        Some(value)
    }

    fn sum(&mut self) -> Option<Fraction> {
        self.chain(&['+', '-'], |parser| parser.chain(&['*', '/'], Self::operand))
    }

    /// A minus sign here is part of the number, so `-3` is only in play after a move that gave it.
    fn operand(&mut self) -> Option<Fraction> {
        if self.take(&['(']).is_some() {
            return self.sum().filter(|_| self.take(&[')']).is_some());
        }
        let text = self.rest.trim_start();
        self.rest = text.strip_prefix('-').unwrap_or(text).trim_start_matches(|c: char| c.is_ascii_digit());
        let number = Fraction::from(text[..text.len() - self.rest.len()].parse::<i64>().ok()?);
        self.numbers.push(number);
        Some(number)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn value(text: &str) -> Option<String> {
        evaluate(text).ok().map(|calculation| calculation.value.to_string())
    }

    #[test]
    fn is_exact_and_refuses_what_has_no_value() {
        assert_eq!(value("8 / (3 - 8 / 3)").as_deref(), Some("24"));
        assert_eq!(value("$1 − 2 \\times 3 ÷ 4$.").as_deref(), Some("-1/2"));
        for text in ["1 / 0", "0 / 0", "1 2", "(1", "1 +", "", "9999999999 * 9999999999"] {
            assert_eq!(value(text), None, "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(4), ..Default::default() })]

        #[test]
        fn follows_precedence(a in -99..99i64, b in -99..99i64, c in 1..99i64) {
            let text = format!("{a} - {b} * {c} - ({a} + {b}) / {c} * {c}");
            prop_assert_eq!(value(&text), Some((a - b * c - (a + b)).to_string()));
        }

        #[test]
        fn any_text_gives_a_value_or_an_error(text in "[0-9+*/() é×−-]{0,40}") {
            prop_assert!(evaluate(&text).ok().is_none_or(|calculation| calculation.value.1 > 0));
        }
    }
}
