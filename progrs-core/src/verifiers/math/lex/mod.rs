//! LaTeX, plain text and Unicode to one stream of tokens. Lexing never fails: what has no meaning becomes
//! a token that the parser refuses.

mod commands;
mod letters;
mod numbers;
pub mod token;
mod unicode;

use commands::{Meaning, command};
use token::*;

/// A spelling that people use for two things. The lexer takes the first meaning unless it is told otherwise.
#[derive(Clone, Copy, Debug)]
pub enum Doubt {
    /// `45,135` is one number, or a list of two.
    ListComma,
    /// `5 m` is a product, or a length.
    BareUnit,
    /// `log` is to base 10, or to base e.
    NaturalLog,
    /// `2e-1` is 0.2, or 2e − 1.
    Euler,
    /// `2,5` is a list, or 2.5.
    DecimalComma,
}

/// A set of [`Doubt`]s.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Doubts(u8);

impl Doubts {
    pub fn has(self, doubt: Doubt) -> bool {
        self.0 & (1 << doubt as u8) != 0
    }

    pub fn without(self, doubt: Doubt) -> Self {
        Self(self.0 & !(1 << doubt as u8))
    }

    pub fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// Every subset but the empty one.
    pub fn subsets(self) -> impl Iterator<Item = Self> {
        (1..=self.0).filter(move |subset| subset & !self.0 == 0).map(Self)
    }
}

/// The tokens of `text`, with the second meaning of each of `second`, and the doubts that were met.
pub fn lex(text: &str, second: Doubts) -> (Vec<Token>, Doubts) {
    let text = unicode::simplify(text);
    let quoted = text.trim().strip_prefix('\'').and_then(|rest| rest.strip_suffix('\''));
    let mut lexer = Lexer { text: quoted.unwrap_or(&text), second, ..Lexer::default() };
    while let Some(c) = lexer.rest().chars().next() {
        match c {
            '\\' => lexer.backslash(),
            '0'..='9' => lexer.number(),
            '.' if lexer.rest()[1..].starts_with(|c: char| c.is_ascii_digit()) => lexer.number(),
            'a'..='z' | 'A'..='Z' => lexer.letters(),
            _ => lexer.other(c),
        }
    }
    if lexer.groups.iter().any(|group| !group.shown) {
        lexer.tokens.push(Token::Unknown("{".into()));
    }
    (lexer.tokens, lexer.doubts)
}

/// An open brace.
#[derive(Clone, Copy)]
struct Group {
    /// Whether it and its partner are tokens.
    shown: bool,
    /// Whether it holds words.
    text: bool,
}

#[derive(Default)]
struct Lexer<'a> {
    text: &'a str,
    at: usize,
    tokens: Vec<Token>,
    groups: Vec<Group>,
    /// For each open bracket, how many groups were open at it.
    brackets: Vec<usize>,
    /// For each open environment, whether it is a matrix.
    environments: Vec<bool>,
    second: Doubts,
    doubts: Doubts,
}

impl<'a> Lexer<'a> {
    fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    fn eat(&mut self, start: &str) -> bool {
        let found = self.rest().starts_with(start);
        self.at += if found { start.len() } else { 0 };
        found
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let rest = self.rest();
        let length = rest.find(|c| !wanted(c)).unwrap_or(rest.len());
        self.at += length;
        &rest[..length]
    }

    fn in_text(&self) -> bool {
        self.groups.last().is_some_and(|group| group.text)
    }

    /// Notes a doubt, and says whether to take its second meaning.
    fn doubt(&mut self, doubt: Doubt) -> bool {
        self.doubts.0 |= 1 << doubt as u8;
        self.second.has(doubt)
    }

    fn symbol(&mut self, symbol: char) {
        let negated = self.tokens.last().is_some_and(|last| last.is_any("¬"));
        let symbol = match symbol {
            '=' | '∈' if negated => {
                self.tokens.pop();
                if symbol == '=' { '≠' } else { '∉' }
            }
            _ => symbol,
        };
        match symbol {
            '(' | '[' | '⟨' | SET_OPEN => self.brackets.push(self.groups.len()),
            ')' | ']' | '⟩' | SET_CLOSE => drop(self.brackets.pop()),
            _ => {}
        }
        self.tokens.push(Token::Symbol(symbol));
    }

    fn push(&mut self, token: Token, name: &str) {
        match token {
            Token::Symbol(symbol) => self.symbol(symbol),
            Token::Function(Function::Log)
                if name == "log"
                    && !self.rest().trim_start().starts_with('_')
                    && self.doubt(Doubt::NaturalLog) =>
            {
                self.tokens.push(Token::Function(Function::Ln));
            }
            token => self.tokens.push(token),
        }
    }

    fn other(&mut self, c: char) {
        const DIGRAPHS: [(&str, char); 12] = [
            ("...", '…'),
            ("<=", '≤'),
            (">=", '≥'),
            ("=>", '⇒'),
            ("->", '↦'),
            ("==", '='),
            (":=", '='),
            ("+/-", '±'),
            ("+-", '±'),
            ("-/+", '∓'),
            ("~=", '≈'),
            ("<>", '≠'),
        ];
        let tight = self.text[..self.at].ends_with(|c: char| c.is_alphanumeric() || c == ')');
        if let Some((_, symbol)) = DIGRAPHS.iter().find(|(digraph, _)| self.eat(digraph)) {
            // After an operand, `+-` adds a negative number, and `!=` may follow a factorial.
            if *symbol == '±' && tight && self.text[..self.at].ends_with("+-") {
                return self.symbol('-');
            }
            return self.symbol(*symbol);
        }
        if self.rest().starts_with("!=")
            && !self.text[..self.at].ends_with(|c: char| c.is_ascii_digit() || c == ')')
        {
            self.at += 2;
            return self.symbol('≠');
        }
        if self.eat("**") {
            // Between operands this is Python's power, and elsewhere Markdown.
            let spaced = self.text[..self.at - 2].ends_with(' ') && self.rest().starts_with(' ');
            let operand =
                self.rest().trim_start().starts_with(|c: char| c.is_alphanumeric() || "(-".contains(c));
            if operand && (spaced || tight && !self.rest().starts_with(' ')) {
                self.symbol('^');
            }
            return;
        }
        self.at += c.len_utf8();
        match c {
            '$' | '~' | '∴' | '`' | '"' | '“' | '”' => {}
            '{' if self.eat("}") => {}
            // `{or}` is what is left of `\text{ or }` in data sets that have been stripped of commands.
            '{' => {
                self.open(!["or}", "and}"].iter().any(|word| self.rest().starts_with(word)), self.in_text())
            }
            '}' if self.groups.pop().is_some_and(|group| !group.shown) => {}
            '&' if self.environments.last() == Some(&false) && self.rest().trim_start().starts_with('=') => {}
            'π' => self.symbol('π'),
            'Α'..='ω' | 'ℏ' => self.greek(c),
            'ℝ' | 'ℤ' | 'ℕ' | 'ℚ' | 'ℂ' => self.symbol(c),
            '万' | '亿' => self.tokens.push(Token::Word(c.into())),
            _ if c.is_whitespace() => {}
            _ if c.is_alphabetic() => {
                let word = format!("{c}{}", self.take_while(char::is_alphabetic));
                self.tokens.push(Token::Word(word.to_lowercase()));
            }
            _ => self.symbol(c),
        }
    }

    fn open(&mut self, shown: bool, text: bool) {
        self.groups.push(Group { shown, text });
        if shown {
            self.symbol('{');
        }
    }

    /// A braced argument with no braces inside, or nothing.
    fn simple_argument(&mut self) -> &'a str {
        self.take_while(|c| c == ' ');
        if !self.eat("{") {
            return "";
        }
        let argument = self.take_while(|c| c != '}');
        self.eat("}");
        argument.trim()
    }

    fn backslash(&mut self) {
        self.at += 1;
        let name = self.take_while(|c| c.is_ascii_alphabetic());
        if name.is_empty() {
            return self.escape();
        }
        // Data sets that drop spaces leave `\pir` and `\leqg(x)`.
        let glued = || {
            let lengths = (2..name.len().min(12)).rev();
            let mut known = lengths.filter_map(|length| Some((length, command(&name[..length])?)));
            known.next().filter(|(length, meaning)| {
                let rest = &name[*length..];
                matches!(meaning, Meaning::Token(_))
                    && (rest.len() <= 2 || rest.bytes().all(|c| c.is_ascii_uppercase()))
            })
        };
        let Some((length, meaning)) = command(name).map(|meaning| (name.len(), meaning)).or_else(glued)
        else {
            return self.tokens.push(Token::Unknown(name.into()));
        };
        self.at -= name.len() - length;
        match meaning {
            Meaning::Token(Token::Letter(letter)) => self.greek(letter),
            Meaning::Token(Token::Symbol(ROW)) if self.environments.last() != Some(&true) => self.symbol(','),
            Meaning::Token(token) => self.push(token, &name[..length]),
            Meaning::Nothing => {}
            Meaning::Text | Meaning::Transparent => {
                self.take_while(|c| c == ' ');
                if self.eat("{") {
                    self.open(false, matches!(meaning, Meaning::Text));
                }
            }
            Meaning::Hidden => drop(self.simple_argument()),
            Meaning::Left | Meaning::Right => {
                self.take_while(|c| c == ' ');
                if self.eat("|") || self.eat("\\vert") {
                    self.symbol(if matches!(meaning, Meaning::Left) { ABS_OPEN } else { ABS_CLOSE });
                } else {
                    self.eat(".");
                }
            }
            Meaning::Begin => self.begin(),
            Meaning::End => {
                self.simple_argument();
                if self.environments.pop() == Some(true) {
                    self.symbol(MATRIX_CLOSE);
                }
            }
            Meaning::Blackboard => {
                let name = Some(self.simple_argument()).filter(|name| !name.is_empty());
                let name = name.unwrap_or_else(|| self.take_while(|c| c.is_ascii_uppercase()));
                let sets = [("R", 'ℝ'), ("Z", 'ℤ'), ("N", 'ℕ'), ("Q", 'ℚ'), ("C", 'ℂ')];
                let set = sets.iter().find(|set| set.0 == name).map(|set| Token::Symbol(set.1));
                self.tokens.push(set.unwrap_or_else(|| Token::Unknown(format!("mathbb {name}"))));
            }
        }
    }

    fn begin(&mut self) {
        let name = self.simple_argument().trim_end_matches('*');
        // Cases with conditions are a table, and those without are a system of equations.
        let start = &self.rest()[..self.rest().floor_char_boundary(256)];
        let first_row = start.split("\\\\").next().unwrap_or_default();
        let has_conditions =
            || first_row.split_once('&').is_some_and(|(_, after)| !after.trim_start().starts_with('='));
        let is_matrix =
            matches!(name, "pmatrix" | "bmatrix" | "Bmatrix" | "matrix" | "smallmatrix" | "array")
                || name == "cases" && has_conditions();
        if name == "array" {
            self.simple_argument();
        }
        self.environments.push(is_matrix);
        if is_matrix {
            self.symbol(MATRIX_OPEN);
        } else if !matches!(name, "cases" | "aligned" | "align" | "gathered" | "equation") {
            self.tokens.push(Token::Unknown(name.into()));
        }
    }

    /// What follows a backslash that starts no name.
    fn escape(&mut self) {
        let in_matrix = self.environments.last() == Some(&true);
        let Some(c) = self.rest().chars().next() else { return };
        // A row break whose second backslash was lost to unescaping.
        if in_matrix && (c.is_ascii_digit() || c == '-') {
            return self.symbol(ROW);
        }
        // A command whose backslash was escaped once too often.
        if c == '\\'
            && self.environments.is_empty()
            && self.rest()[1..].starts_with(|c: char| c.is_ascii_graphic())
        {
            return;
        }
        self.at += c.len_utf8();
        match c {
            '\\' => {
                if self.rest().starts_with('[')
                    && self
                        .rest()
                        .split_once(']')
                        .is_some_and(|(gap, _)| gap.len() < 9 && gap.ends_with(['t', 'm', 'x']))
                {
                    self.take_while(|c| c != ']');
                    self.at += 1;
                }
                self.symbol(if in_matrix { ROW } else { ',' });
            }
            '{' => self.symbol(SET_OPEN),
            '}' => self.symbol(SET_CLOSE),
            '(' | ')' | '[' | ']' | ',' | ';' | ':' | '!' | '>' | ' ' | '\n' => {}
            '$' | '%' => self.symbol(c),
            '|' => self.symbol('‖'),
            '&' => self.tokens.push(Token::Word("and".into())),
            _ => self.tokens.push(Token::Unknown(c.into())),
        }
    }
}
