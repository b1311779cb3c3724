//! Lists, relations, brackets, sets and matrices.

use super::{Parser, Signs};
use crate::verifiers::math::lex::token::*;
use crate::verifiers::math::node::{Kind, Node};
use crate::verifiers::math::words;

const RELATIONS: &str = "=≈<≤>≥≠∈∉≡↦";

/// How many independent `±` one item may hold.
const MAX_SIGNS: u32 = 4;

impl Parser<'_> {
    pub(super) fn list(&mut self) -> Option<Node> {
        let (items, or) = self.items()?;
        Some(Node::join(Kind::List { or }, items))
    }

    /// Items that commas, "and" or "or" join, with `±` expanded, and whether "or" was among the joiners.
    fn items(&mut self) -> Option<(Vec<Node>, bool)> {
        let (mut items, mut or) = (Vec::new(), false);
        self.eat_word(&["either", "both"]);
        loop {
            self.item(&mut items)?;
            if matches!(self.rest(), [Token::Symbol('('), Token::Word(word), ..] if word == "or") {
                self.advance(2);
                self.item(&mut items)?;
                self.eat(")")?;
                or = true;
            }
            let comma = self.eat(",;").is_some();
            let word = self.eat_word(&["and", "or"]);
            or |= word == Some("or");
            if !comma && word.is_none() || self.eat_word(&["respectively"]).is_some() {
                return Some((self.without_ellipsis(items), or));
            }
        }
    }

    fn item(&mut self, items: &mut Vec<Node>) -> Option<()> {
        let (outer, start) = (std::mem::take(&mut self.signs), self.at);
        items.push(self.relation()?);
        let Signs { seen, linked, .. } = self.signs;
        if seen > MAX_SIGNS && !linked {
            return None;
        }
        let choices = if linked { u32::MAX - 1..u32::MAX } else { 0..(1 << seen) - 1 };
        for lower in choices.map(|choice| choice + 1) {
            (self.at, self.signs) = (start, Signs { lower, ..Signs::default() });
            items.push(self.relation()?);
        }
        self.signs = outer;
        Some(())
    }

    fn relation(&mut self) -> Option<Node> {
        self.eat("=≈⇒");
        let (mut sides, mut relations) = (Vec::new(), Vec::new());
        if let Some(label) = self.label().or_else(|| self.formula_label()) {
            sides.push(label);
            relations.push('=');
        }
        loop {
            self.eat_word(&["approximately", "about", "approx", "exactly", "only"]);
            sides.push(self.side()?);
            if let [Token::Symbol('('), Token::Symbol(relation @ ('=' | '≈')), ..] = self.rest() {
                self.advance(2);
                relations.push(*relation);
                sides.push(self.side().filter(|_| self.eat(")").is_some())?);
            }
            let is_member =
                matches!(self.rest(), [Token::Word(word), next, ..] if word == "in" && next.is_any("([⦃ℝ"));
            relations.push(match self.eat(RELATIONS) {
                // `x ↦ x²` and `f: x ↦ x²` define a function.
                Some('↦')
                    if let Some(variable) = sides.last()?.variables().last()
                        && self.rest().iter().take(64).any(
                            |token| matches!(token, Token::Letter(letter) if variable.starts_with(*letter)),
                        ) =>
                {
                    let mut names = sides
                        .pop()
                        .map(|side| if side.kind == Kind::Ratio { side.parts } else { vec![side] })?;
                    let argument = names.pop()?;
                    sides
                        .push(argument.under(Kind::Apply(
                            names.first().and_then(Node::variable).unwrap_or("f").into(),
                        )));
                    '='
                }
                Some('≡' | '↦') => '=',
                Some(relation) => relation,
                None if is_member => self.next().map(|_| '∈')?,
                None if matches!(self.word(), Some("is" | "equals"))
                    && sides.len() == 1
                    && !sides[0].is_constant() =>
                {
                    self.next().map(|_| '=')?
                }

                None if sides[0].variable().is_some() && self.word().is_some_and(words::is_property) => '=',
                None => break,
            });
        }
        Some(Node::join(Kind::Relation(relations), sides))
    }

    /// The words before the value in "maximum: 5" and "the area of ABC is 5".
    fn label(&mut self) -> Option<Node> {
        self.word()?;
        let is_verb =
            |token: &Token| token.is_any("=:≈") || matches!(token.word(), Some("is" | "are" | "equals"));
        let length = self.rest().iter().take(16).position(is_verb)?;
        let mut label = Vec::new();
        for token in &self.rest()[..length] {
            match token {
                Token::Word(word) if word == "the" => {}
                Token::Word(word) if word == "least" || !words::alters_value(word) && word != "and" => {
                    label.push(word.as_str())
                }
                Token::Letter(_) | Token::Symbol('∠' | '△') => {}
                _ => return None,
            }
        }
        let label = Node::leaf(Kind::Text(label.join(" ")));
        self.advance(length + 1);
        self.eat(":");
        Some(label)
    }

    /// The left of `\det A = 5`, `Var(X) = 5` or `\int f = 5`, which names a quantity and is not evaluated.
    fn formula_label(&mut self) -> Option<Node> {
        let is_named = match self.rest() {
            [Token::Unknown(name), ..] => matches!(
                name.as_str(),
                "det" | "dim" | "deg" | "arg" | "lim" | "int" | "Pr" | "mathbb E" | "mathbb P"
            ),
            [Token::Word(word), Token::Symbol('('), ..] => !words::alters_value(word),
            [Token::Symbol('∑'), next, ..] => !next.is_any("_"),
            rest => rest.first()?.is_any("‖"),
        };
        is_named.then_some(())?;
        let mut depth = 0;
        let length = self.rest().iter().take(64).position(|token| {
            depth += i32::from(token.is_any("({[")) - i32::from(token.is_any(")}]"));
            depth <= 0 && (token.is_any(RELATIONS) || token.is_any(",;") || token.word() == Some("or"))
        })?;
        let label = self.rest()[length].is_any("=").then(|| spelling(&self.rest()[..length]))?;
        self.advance(length + 1);
        Some(Node::leaf(Kind::Text(label)))
    }

    /// One side of a relation: values joined by the operations on sets.
    fn side(&mut self) -> Option<Node> {
        let mut side = self.attempt(Self::ratio).or_else(|| self.phrase())?;
        let mut last = None;
        let mut changes = 0;
        while let Some(operation) = self.eat("∪∩∖") {
            let operand = self.ratio()?;
            if last.replace(operation) == Some(operation) {
                side.size += operand.size;
                side.parts.push(operand);
                continue;
            }
            changes += 1;
            if changes > 8 {
                return None;
            }
            let kind = match operation {
                '∪' => Kind::Union,
                '∩' => Kind::Intersection,
                _ => Kind::Difference,
            };
            side = Node::new(kind, [side, operand]);
        }
        Some(side)
    }

    /// Words that are an answer by themselves.
    fn phrase(&mut self) -> Option<Node> {
        let mut phrase = Vec::new();
        while let Some(word) = self.word().filter(|word| !matches!(*word, "and" | "or")) {
            phrase.extend(Some(word).filter(|word| !matches!(*word, "the" | "an")));
            let hyphen = matches!(self.rest(), [_, Token::Symbol('-'), Token::Word(_), ..]);
            self.advance(1 + usize::from(hyphen));
        }
        Some(match words::synonym(&phrase.join(" ")) {
            "" => return None,
            "∅" => Node::leaf(Kind::Set),
            "ℝ" => Node::leaf(Kind::Reals),
            "∞" => Node::leaf(Kind::Infinity),
            text => Node::leaf(Kind::Text(text.into())),
        })
    }

    /// What follows an opening bracket, up to its partner: a value in parentheses, a tuple or an interval.
    pub(super) fn bracketed(&mut self, open: char) -> Option<Node> {
        let mut entries = self.entries()?;
        let close = self.eat(if open == '⟨' { "⟩" } else { ")][" })?;
        // `]0, 1[` is the French open interval.
        let brackets = (if open == ']' { '(' } else { open }, if close == '[' { ')' } else { close });
        match (entries.len(), open, close) {
            (1, '(', ')') | (1, '[', ']') => entries.pop(),
            (1, ..) => None,
            _ => Some(Node::new(Kind::Bracket(brackets.0, brackets.1), entries)),
        }
    }

    /// Values between brackets, in order.
    pub(super) fn entries(&mut self) -> Option<Vec<Node>> {
        let outer = std::mem::take(&mut self.in_bars);
        let mut entries = Vec::new();
        let complete = loop {
            let Some(entry) = self.relation() else { break false };
            entries.push(entry);
            if self.eat(",;").is_none() {
                break true;
            }
        };
        self.in_bars = outer;
        complete.then_some(entries)
    }

    /// What follows `{`: a group, or a set whose writer did not escape its braces.
    pub(super) fn group(&mut self) -> Option<Node> {
        if let Some(builder) = self.set_builder("}") {
            return builder;
        }
        let entries = self.entries()?;
        self.eat("}").map(|_| Node::join(Kind::Set, entries))
    }

    /// What follows `\{`.
    pub(super) fn set(&mut self) -> Option<Node> {
        if let Some(builder) = self.set_builder("⦄") {
            return builder;
        }
        let items = if self.sees("⦄") { Vec::new() } else { self.items()?.0 };
        self.eat("⦄").map(|_| Node::new(Kind::Set, items))
    }

    /// The result of parsing `x | x > 0` and the closing brace, if that is what comes next.
    fn set_builder(&mut self, close: &str) -> Option<Option<Node>> {
        let inside = || self.rest().iter().take(64).take_while(|token| !token.is_any("⦃⦄"));
        let bar = inside().take(24).position(|token| token.is_any("|:∣"))?;
        let has_condition = inside().skip(bar).any(|token| token.is_any(RELATIONS));
        let leaves_group = close == "}" && inside().take(bar).any(|token| token.is_any("}"));
        if bar == 0 || !has_condition || leaves_group {
            return None;
        }
        let end = self.at + bar;
        let outer = self.such_that.replace(end);
        let head = self.relation().filter(|_| self.at == end);
        self.such_that = outer;
        Some(head.and_then(|head| {
            self.advance(1);
            let condition = self.list()?;
            self.eat(close).map(|_| Node::new(Kind::SetBuilder, [head, condition]))
        }))
    }

    /// What follows the start of a matrix.
    pub(super) fn matrix(&mut self) -> Option<Node> {
        let (mut entries, mut columns) = (Vec::new(), None);
        loop {
            let before = entries.len();
            loop {
                self.eat_word(&["if", "for", "when"]);
                entries.push(self.relation()?);
                self.eat(",;.");
                if self.eat("&").is_none() {
                    break;
                }
            }
            let width = entries.len() - before;
            let more = self.eat("⏎").is_some();
            if *columns.get_or_insert(width) != width {
                return None;
            }
            if self.eat("⟧").is_some() {
                return Some(Node::new(Kind::Matrix { columns: width }, entries));
            }
            more.then_some(())?;
        }
    }
}
