//! Operands: variables, fractions, roots, functions and whatever brackets enclose.

use std::cmp::Reverse;

use super::Parser;
use crate::verifiers::math::lex::token::*;
use crate::verifiers::math::node::{Kind, Node};

impl Parser<'_> {
    pub(super) fn operand(&mut self) -> Option<Node> {
        match self.peek()? {
            Token::Number(_) => self.numeral(),
            Token::Word(_) => self.spelled_number(),
            Token::Letter('C') | Token::Symbol('_' | '^')
                if let Some(binomial) = self.attempt(Self::combinations) =>
            {
                Some(binomial)
            }
            Token::Letter('A'..='F') | Token::Symbol('(' | '{')
                if let Some(based) = self.attempt(Self::based) =>
            {
                Some(based)
            }
            Token::Letter(_) => self.variable(String::new()),
            Token::Function(function) => self.next().and_then(|_| self.call(*function)),
            Token::Symbol(symbol) => self.next().and_then(|_| self.after_symbol(*symbol)),
            Token::Exponent(_) | Token::Unknown(_) => None,
        }
    }

    fn after_symbol(&mut self, symbol: char) -> Option<Node> {
        match symbol {
            '(' | '[' | ']' | '⟨' => self.bracketed(symbol),
            '{' => self.group(),
            SET_OPEN => self.set(),
            MATRIX_OPEN => self.matrix(),
            '<' => {
                let mut entries = vec![self.sum()?];
                while self.eat(",").is_some() {
                    entries.push(self.sum()?);
                }
                self.eat(">")
                    .filter(|_| entries.len() > 1)
                    .map(|_| Node::new(Kind::Bracket('⟨', '⟩'), entries))
            }
            FRACTION => {
                self.attempt(Self::derivative).or_else(|| Some(self.argument()?.over(self.argument()?)))
            }
            '√' => {
                let index = match self.eat("[") {
                    Some(_) => self.sum().filter(|_| self.eat("]").is_some())?,
                    None => Node::exact(2),
                };
                let radicand = self.signed(|parser| {
                    if let Some(Token::Number(_)) = parser.peek() {
                        parser.plain_numeral()
                    } else {
                        parser.argument()
                    }
                });
                Some(radicand?.power(index.under(Kind::Reciprocal)))
            }
            '|' => self.enclosed(Function::Abs, "|"),
            ABS_OPEN => self.enclosed(Function::Abs, "⎹"),
            '⌊' => self.enclosed(Function::Floor, "⌋"),
            '⌈' => self.enclosed(Function::Ceil, "⌉"),
            '∑' | '∏' => self.series(symbol == '∏'),
            'π' => Some(Node::leaf(Kind::Pi)),
            '∞' => Some(Node::leaf(Kind::Infinity)),
            '∅' => Some(Node::leaf(Kind::Set)),
            'ℝ' => Some(Node::leaf(Kind::Reals)),
            'ℤ' | 'ℕ' | 'ℚ' | 'ℂ' => Some(Node::leaf(Kind::Text(symbol.into()))),
            '…' => Some(Node::leaf(Kind::Variable("…".into()))),
            '∠' | '△' => self.figure(symbol),
            OVERLINE => Some(self.argument()?.under(Kind::Apply(symbol.into()))),
            DOT | DOUBLE_DOT | 'ˆ' | '˜' => {
                let letter = self.argument()?;
                let mark = match symbol {
                    DOT => "'".into(),
                    DOUBLE_DOT => "''".into(),
                    other => other.to_string(),
                };
                self.named([letter.variable()?, &mark].concat())
            }
            _ => None,
        }
    }

    /// `C_n^3`, `C^{10}_3`, `_{10}C_3` or `^{10}C_3`.
    fn combinations(&mut self) -> Option<Node> {
        let mut counts = Vec::new();
        let mut script = |parser: &mut Self| {
            let count = parser.eat("_^").and_then(|_| parser.argument())?;
            (count.whole().is_some() || count.variable() == Some("n")).then(|| counts.push(count))
        };
        let is_prefixed = self.sees("_^");
        if is_prefixed {
            script(self)?;
        }
        self.next().filter(|letter| **letter == Token::Letter('C'))?;
        for _ in usize::from(is_prefixed)..2 {
            script(self)?;
        }
        counts.sort_by_key(|count| count.whole().cloned().map(Reverse));
        Some(Node::new(Kind::Call(Function::Binomial), counts))
    }

    /// A command's argument: a group, or one digit, letter or command.
    fn argument(&mut self) -> Option<Node> {
        match self.peek()? {
            Token::Number(_) => self.digit(),
            Token::Letter(letter) => self.next().map(|_| Node::leaf(Kind::Variable(letter.to_string()))),
            Token::Symbol('{') => self.next().and_then(|_| self.nested(Self::group)),
            _ => self.nested(Self::operand),
        }
    }

    fn enclosed(&mut self, function: Function, close: &str) -> Option<Node> {
        let outer = std::mem::replace(&mut self.in_bars, close == "|");
        let inside = self.sum();
        self.in_bars = outer;
        self.eat(close).and(inside).map(|inside| inside.under(Kind::Call(function)))
    }

    /// A letter, as the end of a name that starts with `name`.
    fn variable(&mut self, mut name: String) -> Option<Node> {
        let Token::Letter(letter) = self.next()? else { return None };
        name.push(*letter);
        self.named(name)
    }

    /// A variable with its subscript and primes, or a function of that name with its arguments.
    fn named(&mut self, mut name: String) -> Option<Node> {
        name.push_str(&"'".repeat(self.primes()));
        if self.eat("_").is_some() {
            name.push('_');
            name.push_str(&self.subscript()?);
            name.push_str(&"'".repeat(self.primes()));
        }
        if let [
            Token::Symbol('^'),
            Token::Symbol('{'),
            Token::Symbol('-'),
            Token::Number(one),
            Token::Symbol('}'),
            Token::Symbol('('),
            ..,
        ] = self.rest()
            && one == "1"
            && matches!(name.as_str(), "f" | "g" | "h")
        {
            self.advance(5);
            name.push('⁻');
        }
        if name == "Γ" && self.sees("(") {
            return Some(
                self.nested(Self::operand)?.minus(Node::exact(1)).under(Kind::Call(Function::Factorial)),
            );
        }
        // `a(b + c)` is a product, but `f(b + c)`, `x(t)` and `P(2, 3)` are not.
        let is_function = match self.rest() {
            [Token::Symbol('('), Token::Number(_) | Token::Letter(_), Token::Symbol(')' | ','), ..] => {
                name != "i" && name != "e"
            }
            [Token::Symbol('('), Token::Word(_), ..] => name == "P",
            [Token::Symbol('('), inside @ ..] => {
                let has_comma = inside
                    .iter()
                    .take(32)
                    .take_while(|token| !token.is_any("()[]"))
                    .any(|token| token.is_any(","));
                name.starts_with(['f', 'g', 'P'])
                    || name.ends_with(['\'', '⁻'])
                    || has_comma && name.starts_with(char::is_uppercase)
            }
            _ => false,
        };
        if !is_function {
            return Some(Node::leaf(Kind::Variable(name)));
        }
        self.advance(1);
        let arguments = self.entries().filter(|_| self.eat(")").is_some())?;
        let is_binomial = name == "C" && arguments.len() == 2;
        Some(Node::new(
            if is_binomial { Kind::Call(Function::Binomial) } else { Kind::Apply(name) },
            arguments,
        ))
    }

    /// The text of a subscript.
    fn subscript(&mut self) -> Option<String> {
        let mut depth = 0;
        let length = 1 + self.rest().iter().position(|token| {
            depth += i32::from(token.is_any("{")) - i32::from(token.is_any("}"));
            depth <= 0
        })?;
        let tokens = &self.rest()[..length];
        self.advance(length);
        let inside = if length > 1 { &tokens[1..length - 1] } else { tokens };
        let name = |token: &Token| match token {
            Token::Number(digits) => digits.clone(),
            Token::Function(function) => format!("{function:?}").to_lowercase(),
            other => spelling(std::slice::from_ref(other)),
        };
        (depth == 0).then(|| inside.iter().map(name).collect())
    }

    /// The name of an angle or a triangle.
    fn figure(&mut self, symbol: char) -> Option<Node> {
        let mut points = Vec::new();
        while let Some(Token::Letter(_)) = self.peek() {
            points.push(self.variable(String::new())?.variable()?.to_owned());
        }
        if points.is_empty() {
            points.push(self.next().map(|label| spelling(std::slice::from_ref(label)))?);
        }
        if symbol == '∠' && points.first() > points.last() {
            points.reverse();
        }
        Some(Node::leaf(Kind::Variable(format!("{symbol}{}", points.concat()))))
    }

    /// What follows `\frac` in dx/dt or d²x/dt², which are named as x′ and x″ are.
    fn derivative(&mut self) -> Option<Node> {
        let [Token::Symbol('{'), Token::Letter('d'), ..] = self.rest() else { return None };
        self.advance(2);
        let order = |parser: &mut Self| match parser.eat("^") {
            Some(_) => {
                usize::try_from(parser.argument()?.whole()?.numerator()).ok().filter(|order| *order < 10)
            }
            None => Some(1),
        };
        let primes = order(self)?;
        let name = self.variable(String::new())?.variable()?.to_owned();
        let [Token::Symbol('}'), Token::Symbol('{'), Token::Letter('d'), Token::Letter(_), ..] = self.rest()
        else {
            return None;
        };
        self.advance(4);
        (order(self)? == primes && self.eat("}").is_some())
            .then(|| Node::leaf(Kind::Variable(name + &"'".repeat(primes))))
    }

    /// What follows `\sum` or `\prod`.
    fn series(&mut self, product: bool) -> Option<Node> {
        let [Token::Symbol('_'), Token::Symbol('{'), Token::Letter(index), Token::Symbol('='), ..] =
            self.rest()
        else {
            return None;
        };
        self.advance(4);
        let first = self.sum().filter(|_| self.eat("}").is_some())?;
        let last = self.eat("^").and_then(|_| self.exponent())?;
        let term = self.term()?;
        // A name such as `a_k` does not change with the index, so such a series cannot be added up.
        let is_indexed = |node: &Node| {
            node.variable()
                .is_some_and(|name| name.split_once('_').is_some_and(|(_, sub)| sub.contains(*index)))
        };
        (!term.any(&is_indexed))
            .then(|| Node::new(Kind::Series { index: index.to_string(), product }, [first, last, term]))
    }

    /// What follows a function's name.
    fn call(&mut self, mut function: Function) -> Option<Node> {
        if function == Function::Binomial && !self.sees("(") {
            return Some(Node::new(Kind::Call(function), [self.argument()?, self.argument()?]));
        }
        let mut base = if function == Function::Log { self.logarithm_base()? } else { None };
        let mut power = match self.eat("^") {
            Some(_) if self.sees("-") => Some(self.exponent()?),
            Some(_) => Some(self.argument()?),
            None => None,
        };
        if let Function::Circular(trig) = function
            && power == Some(Node::exact(1).under(Kind::Negate))
        {
            (function, power) = (Function::Inverse(trig), None);
        }
        let mut arguments = self.arguments()?;
        if function == Function::Log {
            function = Function::Ln;
            if arguments.len() == 1 {
                arguments.push(base.take().unwrap_or_else(|| Node::exact(10)));
            }
        }
        let call = Node::new(Kind::Call(function), arguments);
        base.is_none().then(|| power.into_iter().fold(call, Node::power))
    }

    /// The base after `log`, if one is given.
    fn logarithm_base(&mut self) -> Option<Option<Node>> {
        let is_named = matches!(self.rest(), [Token::Number(base), Token::Symbol('('), ..] if base == "2" || base == "10");
        if !is_named && self.eat("_").is_none() {
            return Some(None);
        }
        // `\log_10 x` has base 10, and `\log_28` base 2.
        let whole = self.attempt(|parser| {
            parser
                .plain_numeral()
                .filter(|_| parser.sees_factor() || matches!(parser.peek(), Some(Token::Number(_))))
        });
        whole.or_else(|| self.argument()).map(Some)
    }

    /// Arguments in brackets, or else the factors up to the next function: `\sin 2x \cos x`.
    fn arguments(&mut self) -> Option<Vec<Node>> {
        if let Some(open) = self.eat("([⦃") {
            let close = match open {
                '(' => ")",
                '[' => "]",
                _ => "⦄",
            };
            return self.entries().filter(|_| self.eat(close).is_some());
        }
        let is_braced = self.sees("{");
        let mut factors = vec![self.signed(Self::factor)?];
        while !is_braced && self.sees_factor() && !self.sees("([√") && !self.sees_function() {
            factors.push(self.factor()?);
        }
        // `\sin \pi/6` is the sine of π/6, but `\ln 2/2` is half of ln 2.
        if factors.last()?.kind == Kind::Pi
            && let [Token::Symbol('/'), Token::Number(_), ..] = self.rest()
        {
            self.advance(1);
            factors.push(self.plain_numeral()?.under(Kind::Reciprocal));
        }
        Some(vec![Node::join(Kind::Multiply, factors)])
    }

    fn sees_function(&self) -> bool {
        matches!(
            self.rest(),
            [Token::Function(_), ..]
                | [Token::Letter('e'), Token::Symbol('^'), ..]
                | [Token::Letter('i'), Token::Function(_), ..]
        )
    }
}
