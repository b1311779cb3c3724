//! The tokens that every spelling is reduced to.

/// A function that can be evaluated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Function {
    /// One of the six circular functions.
    Circular(Trig),
    /// One of the six hyperbolic functions.
    Hyperbolic(Trig),
    /// The inverse of a circular function.
    Inverse(Trig),
    Exp,
    /// The natural logarithm, or with a second argument the logarithm to that base.
    Ln,
    /// The logarithm to base 10 unless a base is given. The parser turns it into `Ln`.
    Log,
    Abs,
    Floor,
    Ceil,
    Factorial,
    DoubleFactorial,
    Binomial,
    Gcd,
    Lcm,
    Mod,
    Min,
    Max,
    Re,
    Im,
    /// cos x + i sin x.
    Cis,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trig {
    Sin,
    Cos,
    Tan,
    Cot,
    Sec,
    Csc,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Token {
    /// Digits with at most one point, without thousands separators.
    Number(String),
    /// The `e-3` of `1e-3`.
    Exponent(i32),
    /// A letter that stands for a quantity.
    Letter(char),
    /// A word in lower case, or a unit's symbol as it was written.
    Word(String),
    Function(Function),
    /// An operator, relation or bracket, as one Unicode character whatever its spelling. `{` and `}` are
    /// LaTeX's groups; a set has [`SET_OPEN`] and [`SET_CLOSE`].
    Symbol(char),
    /// A command that has no meaning here, so that the answer can only be compared as text.
    Unknown(String),
}

pub const SET_OPEN: char = '⦃';
pub const SET_CLOSE: char = '⦄';
pub const ABS_OPEN: char = '⎸';
pub const ABS_CLOSE: char = '⎹';
pub const MATRIX_OPEN: char = '⟦';
pub const MATRIX_CLOSE: char = '⟧';
pub const ROW: char = '⏎';
pub const FRACTION: char = '⁄';
pub const OVER: char = '⌿';
pub const CHOOSE: char = '∁';
pub const OVERLINE: char = '‾';
pub const DOT: char = '˙';
pub const DOUBLE_DOT: char = '¨';
pub const SUCH_THAT: char = '∣';

impl Token {
    /// The word, if this is one.
    pub fn word(&self) -> Option<&str> {
        if let Self::Word(word) = self { Some(word) } else { None }
    }

    /// Whether this is one of the characters of `symbols`.
    pub fn is_any(&self, symbols: &str) -> bool {
        matches!(self, Self::Symbol(symbol) if symbols.contains(*symbol))
    }
}

/// The tokens as one string, for comparing answers as text: layout, articles, a final full stop and
/// braces around a single token are left out.
pub fn spelling(tokens: &[Token]) -> String {
    let tokens = tokens.strip_suffix(&[Token::Symbol('.')]).unwrap_or(tokens);
    let tokens = match tokens {
        [Token::Symbol('{'), inside @ .., Token::Symbol('}')]
            if !inside.iter().any(|token| token.is_any("{")) =>
        {
            inside
        }
        _ => tokens,
    };
    let is =
        |at: Option<usize>, brace| at.and_then(|at| tokens.get(at)).is_some_and(|token| token.is_any(brace));
    let mut text = String::new();
    for (at, token) in tokens.iter().enumerate() {
        match token {
            Token::Symbol('{') if is(Some(at + 2), "}") => {}
            Token::Symbol('}') if is(at.checked_sub(2), "{") => {}
            Token::Symbol('-')
                if at > 0
                    && tokens[at - 1].word().is_some()
                    && tokens.get(at + 1).is_some_and(|next| next.word().is_some()) => {}
            Token::Word(word) if word == "the" => {}
            Token::Word(word) => text.push_str(word),
            Token::Letter(c) | Token::Symbol(c) => text.push(*c),
            other => text.push_str(&format!("{other:?}")),
        }
    }
    text
}
