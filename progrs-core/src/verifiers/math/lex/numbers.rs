//! Numerals, and which commas are inside them.

use super::token::Token;
use super::{Doubt, Lexer};

/// Thousands separators that cannot be the comma of a list.
const SEPARATORS: [&str; 8] = ["{,}", ",\\! ", ",\\!", "\\,", "\\ ", "\\;", "~", " "];

fn leading_digits(text: &str) -> &str {
    &text[..text.bytes().take_while(u8::is_ascii_digit).count()]
}

impl Lexer<'_> {
    pub(super) fn number(&mut self) {
        let start = self.at;
        let mut digits = self.take_while(|c| c.is_ascii_digit()).to_owned();
        // In `\frac12 345`, `2^3 456` and `x_1,234` the first digits are an argument.
        let is_argument = self.tokens.last().is_some_and(|last| last.is_any("^_⁄√"));
        if (1..=3).contains(&digits.len()) && !digits.starts_with('0') && !is_argument {
            let commas = self.commas_group(start);
            while let Some(separator) = SEPARATORS.iter().chain(commas.then_some(&",")).find(|separator| {
                self.rest().strip_prefix(**separator).is_some_and(|group| leading_digits(group).len() == 3)
            }) {
                self.at += separator.len();
                digits.push_str(self.take_while(|c| c.is_ascii_digit()));
            }
        }
        if self.decimal_point(start) {
            digits.push('.');
            digits.push_str(self.take_while(|c| c.is_ascii_digit()));
        }
        let is_whole = !digits.contains('.');
        self.tokens.push(Token::Number(digits));
        if !is_argument {
            self.exponent(is_whole);
        }
    }

    /// Whether the bare commas that follow the first group of digits separate thousands.
    fn commas_group(&mut self, start: usize) -> bool {
        let in_list = self.text[..start]
            .strip_suffix(',')
            .is_some_and(|before| before.ends_with(|c: char| c.is_ascii_digit()));
        if in_list {
            return false;
        }
        let (mut rest, mut padded) = (self.rest(), false);
        while let Some(group) = rest.strip_prefix(',').map(leading_digits).filter(|group| !group.is_empty()) {
            if group.len() != 3 {
                return false;
            }
            padded |= group.starts_with('0');
            rest = &rest[4..];
        }
        if padded || rest.len() == self.rest().len() {
            return padded;
        }
        // `(2,251,252)` is a triple, but `(1,200, 5)` shows how its writer separates entries.
        let in_bracket = self.brackets.last() == Some(&self.groups.len());
        let spaced = rest.starts_with(", ") || self.text[..start].ends_with(", ");
        (!in_bracket || spaced) && !self.doubt(Doubt::ListComma)
    }

    /// Takes a decimal point, if one comes next.
    fn decimal_point(&mut self, start: usize) -> bool {
        let rest = self.rest();
        if let Some(after) = rest.strip_prefix('.') {
            let repeats = ["\\overline", "\\bar", "\\dot{", "\\dot ", "(", "/"]
                .iter()
                .any(|mark| after.starts_with(mark));
            return (repeats || !leading_digits(after).is_empty()) && self.eat(".");
        }
        let is_whole_text = |comma: &str| {
            let decimals =
                rest.strip_prefix(comma).map(|after| after.trim_end_matches(['$', ' ', '%', '\\', ')']));
            self.text[..start].trim_start_matches(['$', ' ', '-', '\\', '(']).is_empty()
                && !self.tokens.iter().any(|token| token.is_any("("))
                && decimals
                    .is_some_and(|decimals| !decimals.is_empty() && leading_digits(decimals) == decimals)
        };
        if self.tokens.len() > 1 {
            return false;
        }
        if is_whole_text("{,}") {
            return self.eat("{,}");
        }
        is_whole_text(",")
            && rest.contains(|c| ('1'..='9').contains(&c))
            && self.doubt(Doubt::DecimalComma)
            && self.eat(",")
    }

    fn exponent(&mut self, after_whole_number: bool) {
        let Some(signed) = self.rest().strip_prefix(['e', 'E']) else { return };
        let sign = usize::from(signed.starts_with(['+', '-']));
        let length = sign + leading_digits(&signed[sign..]).len();
        let Ok(exponent) = signed[..length].parse() else { return };
        if !(sign == 1 && after_whole_number && self.rest().starts_with('e') && self.doubt(Doubt::Euler)) {
            self.at += 1 + length;
            self.tokens.push(Token::Exponent(exponent));
        }
    }
}
