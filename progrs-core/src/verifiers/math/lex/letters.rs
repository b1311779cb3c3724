//! Whether a run of letters is a function, a word, a unit or a product of variables.

use super::commands::plain_name;
use super::token::{Function, Token};
use super::{Doubt, Lexer};
use crate::verifiers::math::{units, words};

/// Units that are also likely products of variables, beside those of one letter.
const PRODUCT_LIKE: [&str; 5] = ["mg", "ms", "nm", "ml", "hr"];

const CURRENCIES: [(&str, char); 5] = [("USD", '$'), ("EUR", '€'), ("GBP", '£'), ("INR", '₹'), ("Rs", '₹')];

impl Lexer<'_> {
    pub(super) fn letters(&mut self) {
        let start = self.at;
        let run = self.take_while(|c| c.is_ascii_alphabetic());
        if matches!(run, "np" | "math" | "numpy" | "sympy") && self.eat(".") {
            return;
        }
        if let Some((_, sign)) = CURRENCIES.iter().find(|(code, _)| *code == run) {
            self.eat(".");
            return self.symbol(*sign);
        }
        if let Some(half) = ["am", "pm"].into_iter().find(|half| self.is_half_of_day(run, half)) {
            return self.tokens.push(Token::Word(half.into()));
        }
        if self.is_unit(run, start) {
            return self.tokens.push(Token::Word(run.into()));
        }
        if let [letter] = run.as_bytes() {
            return self.letter(char::from(*letter));
        }
        let lower = run.to_ascii_lowercase();
        if let Some(token) =
            plain_name(run).or_else(|| plain_name(&lower)).filter(|token| self.is_applied(token))
        {
            return self.push(token, &lower);
        }
        if let Some((before, name, after)) = glued_name(run)
            && let Some(token) = plain_name(name)
        {
            self.tokens.extend(before.chars().map(Token::Letter));
            self.push(token, name);
            return self.tokens.extend(after.chars().map(Token::Letter));
        }
        if self.is_word(run, &lower, start) {
            // A letter with an accent, as in "Zoë", goes on with the word.
            let tail = self.take_while(|c| c.is_alphabetic() && !('Α'..='ω').contains(&c));
            self.tokens.push(Token::Word(lower + &tail.to_lowercase()));
        } else {
            self.tokens.extend(run.chars().map(Token::Letter));
        }
    }

    fn letter(&mut self, letter: char) {
        let after_set = self.tokens.last().is_some_and(|last| last.is_any(")]}⦄"));
        let next = self.rest().trim_start();
        let before_set =
            next.starts_with(['(', '[', '{']) || next.starts_with("\\{") || next.starts_with("\\left");
        let before_word =
            self.rest().starts_with(' ') && next.bytes().take(3).filter(u8::is_ascii_lowercase).count() == 3;
        let starts_phrase = self.tokens.last().is_none_or(|last| last.word().is_some());
        match letter {
            'U' if after_set && before_set => self.symbol('∪'),
            'x' if self.is_times_sign() => self.symbol('*'),
            'a' | 'A'
                if before_word
                    && starts_phrase
                    && !next.starts_with("and")
                    && plain_name(&next[..3]).is_none() =>
            {
                self.tokens.push(Token::Word("the".into()));
            }
            _ => self.tokens.push(Token::Letter(letter)),
        }
    }

    /// A Greek letter, which after a number may be the ohm or the micro of a unit.
    pub(super) fn greek(&mut self, letter: char) {
        let next = self.rest().trim_start();
        let prefixes_text = next.starts_with("\\text") || next.starts_with("\\mathrm");
        match letter {
            'μ' if self.after_value() && prefixes_text => self.tokens.push(Token::Word("micro".into())),
            'Ω' if self.after_value() && self.doubt(Doubt::BareUnit) => {
                self.tokens.push(Token::Word("ohm".into()))
            }
            _ => self.tokens.push(Token::Letter(letter)),
        }
    }

    /// Whether the `x` just read is the one in `3 x 10^8`.
    fn is_times_sign(&self) -> bool {
        matches!(self.tokens.last(), Some(Token::Number(_))) && self.rest().trim_start().starts_with("10^")
    }

    fn after_value(&self) -> bool {
        match &self.tokens[..] {
            [.., Token::Number(_) | Token::Exponent(_) | Token::Word(_)] => true,
            [.., Token::Word(_), joiner] if joiner.is_any("/*") => true,
            [.., Token::Word(_), Token::Symbol('/'), Token::Symbol('(')] => true,
            [.., last] => last.is_any("})]π°"),
            [] => false,
        }
    }

    /// Takes "am", "a.m." or "A.M" after a number.
    fn is_half_of_day(&mut self, run: &str, half: &str) -> bool {
        matches!(self.tokens.last(), Some(Token::Number(_)))
            && (run.eq_ignore_ascii_case(half) && !self.rest().starts_with(['^', '_'])
                || run.eq_ignore_ascii_case(&half[..1])
                    && [".m.", ".M.", ".m", ".M"].iter().any(|end| self.eat(end)))
    }

    fn is_unit(&mut self, run: &str, start: usize) -> bool {
        let in_fraction = self.in_text() && self.tokens.last().is_some_and(|last| last.is_any("{"));
        let after_word = self.tokens.last().and_then(Token::word);
        let in_brackets =
            matches!(&self.tokens[..], [.., Token::Number(_) | Token::Symbol('}'), Token::Symbol('(')])
                && self.rest().starts_with([')', '}', '/', '^']);
        if !(self.after_value() || in_fraction || in_brackets)
            || after_word.is_some_and(|word| words::is_keyword(word) && !matches!(word, "per" | "in" | "min"))
            || !units::is_symbol(run)
        {
            return false;
        }
        if matches!(run, "C" | "F") && self.tokens.last().is_some_and(|last| last.is_any("°")) {
            return true;
        }
        if plain_name(run).is_some_and(|token| self.is_applied(&token)) {
            return false;
        }
        let after_unit = after_word.is_some_and(|word| {
            units::is_symbol(word) || matches!(word, "per" | "micro" | "square" | "cubic" | "degrees")
        });
        if run.len() == 1 && after_word.is_some() && !after_unit {
            return false;
        }
        let in_compound = after_unit || self.tokens.last().is_some_and(|last| last.is_any("/*"));
        if self.in_text() || in_compound || run.len() > 1 && !PRODUCT_LIKE.contains(&run) {
            return true;
        }
        let spaced = self.text[..start].trim_end_matches('(').ends_with([' ', '~', ',', ';']);
        spaced && self.doubt(Doubt::BareUnit)
    }

    /// Whether a name that could also be a word, as "min" and "sec" can, is followed by an argument.
    fn is_applied(&self, token: &Token) -> bool {
        let next = self.rest().trim_start_matches([' ', '}']);
        match token {
            Token::Function(Function::Min | Function::Max | Function::Floor | Function::Factorial) => {
                next.starts_with(['(', '{']) || next.starts_with("\\{") || next.starts_with("\\left")
            }
            Token::Function(_) => !next.is_empty() && !next.starts_with(['=', ',', '.', '$', ')', '/']),
            _ => true,
        }
    }

    fn is_word(&self, run: &str, lower: &str, start: usize) -> bool {
        let (before, after) = (&self.text[..start], self.rest());
        let after_number = self
            .tokens
            .iter()
            .rev()
            .find(|token| !token.is_any("^{"))
            .is_some_and(|token| matches!(token, Token::Number(_)));
        if matches!(lower, "st" | "nd" | "rd" | "th") {
            return after_number && !after.starts_with(['^', '_']);
        }
        let glued = before.ends_with(|c: char| c.is_ascii_digit()) || after.starts_with(['^', '_']);
        let is_upper = run.bytes().all(|c| c.is_ascii_uppercase());
        let names_figure = self.tokens.last().is_some_and(|last| last.is_any("∠△‾"));
        if names_figure || is_upper && glued {
            return false;
        }
        if words::is_keyword(lower) || words::is_numeral(lower) {
            return !(is_upper && run.len() == 2 && lower != "no" && lower != "or")
                && (!glued || matches!(lower, "or" | "and"));
        }
        if matches!(run, "It" | "We" | "So" | "He" | "An" | "As" | "At" | "By" | "On")
            && self.tokens.is_empty()
            && after.starts_with(' ')
        {
            return after[1..].starts_with(|c: char| c.is_ascii_alphanumeric());
        }
        let is_hyphenated = matches!(&self.tokens[..], [.., Token::Word(_), Token::Symbol('-')])
            && before.strip_suffix('-').is_some_and(|first| first.ends_with(char::is_alphabetic));
        if is_hyphenated && run.len() > 1 && !glued {
            return true;
        }
        let in_formula = glued
            || before.trim_end().ends_with(['+', '-', '*', '/', '^', ')'])
            || before.ends_with('{') && !self.in_text() && !self.is_whole_group(start)
            || after.trim_start().starts_with(['+', '-', '*', '/', '^'])
            || after.starts_with(|c: char| c == '(' || c.is_ascii_digit());
        if is_upper {
            let is_roman = run.bytes().all(|c| b"IVX".contains(&c));
            return (run.len() > 2 || is_roman) && !in_formula && !after_number;
        }
        self.in_text() || !glued && is_pronounceable(run) && (run.len() > 3 || !in_formula)
    }

    /// Whether the letters from `start` fill a group that is the whole text, as in `{odd}`.
    fn is_whole_group(&self, start: usize) -> bool {
        start == 1 && self.rest() == "}"
    }
}

/// A function or π with a variable on either side and no space, as in `xlnx` and `pir`.
fn glued_name(run: &str) -> Option<(&str, &str, &str)> {
    let is_variable = |letters: &str| matches!(letters, "" | "x" | "y" | "z" | "r" | "i" | "n");
    let names = ["sqrt", "sin", "cos", "tan", "cot", "sec", "csc", "log", "ln", "exp", "pi"];
    names.into_iter().find_map(|name| {
        let (before, after) = run.split_once(name)?;
        (run != name && run != "pin" && is_variable(before) && is_variable(after))
            .then_some((before, name, after))
    })
}

/// Whether letters look like a word rather than variables, which are few, in mixed case, without a vowel, in
/// alphabetical order (`abx`) or neighbours in the alphabet (`bca`).
fn is_pronounceable(run: &str) -> bool {
    let bytes = run.as_bytes();
    if bytes.len() < 3 || !bytes[1..].iter().all(u8::is_ascii_lowercase) {
        return false;
    }
    if bytes.len() > 4 || bytes[0].is_ascii_uppercase() {
        return run.contains(['a', 'e', 'i', 'o', 'u', 'A', 'E', 'I', 'O', 'U']) && !run.starts_with("abc");
    }
    let mut sorted = bytes.to_vec();
    sorted.sort_unstable();
    let neighbours = sorted.windows(2).all(|pair| pair[1] == pair[0] + 1);
    let usual_variables = bytes.iter().all(|c| b"abcxyz".contains(c));
    run.contains(['a', 'e', 'i', 'o', 'u'])
        && !neighbours
        && !usual_variables
        && !bytes.is_sorted_by(|a, b| a < b)
}
