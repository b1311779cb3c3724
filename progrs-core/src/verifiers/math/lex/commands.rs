//! What each LaTeX command means.

use super::token::*;

/// A command's effect on the tokens.
pub enum Meaning {
    Token(Token),
    /// Layout, which changes nothing.
    Nothing,
    /// Its argument is words.
    Text,
    /// Its argument is read as if the command were not there.
    Transparent,
    /// Its argument is not part of the answer.
    Hidden,
    Left,
    Right,
    Begin,
    End,
    Blackboard,
}

const GREEK: [(&str, char); 41] = [
    ("alpha", 'α'),
    ("beta", 'β'),
    ("gamma", 'γ'),
    ("delta", 'δ'),
    ("epsilon", 'ε'),
    ("varepsilon", 'ε'),
    ("zeta", 'ζ'),
    ("eta", 'η'),
    ("theta", 'θ'),
    ("vartheta", 'θ'),
    ("iota", 'ι'),
    ("kappa", 'κ'),
    ("lambda", 'λ'),
    ("mu", 'μ'),
    ("nu", 'ν'),
    ("xi", 'ξ'),
    ("rho", 'ρ'),
    ("varrho", 'ρ'),
    ("sigma", 'σ'),
    ("tau", 'τ'),
    ("upsilon", 'υ'),
    ("phi", 'φ'),
    ("varphi", 'φ'),
    ("chi", 'χ'),
    ("psi", 'ψ'),
    ("omega", 'ω'),
    ("Gamma", 'Γ'),
    ("Delta", 'Δ'),
    ("Theta", 'Θ'),
    ("Lambda", 'Λ'),
    ("Xi", 'Ξ'),
    ("Pi", 'Π'),
    ("Sigma", 'Σ'),
    ("Phi", 'Φ'),
    ("Psi", 'Ψ'),
    ("Omega", 'Ω'),
    ("hbar", 'ℏ'),
    ("ell", 'l'),
    ("imath", 'i'),
    ("odot", '⊙'),
    ("aleph", 'ℵ'),
];

/// The meaning of `\name`, if it is known.
pub fn command(name: &str) -> Option<Meaning> {
    let symbol = match name {
        "frac" | "dfrac" | "tfrac" | "cfrac" | "nicefrac" | "sfrac" => FRACTION,
        "left" | "bigl" | "Bigl" | "biggl" | "Biggl" => return Some(Meaning::Left),
        "right" | "bigr" | "Bigr" | "biggr" | "Biggr" => return Some(Meaning::Right),
        "text" | "textbf" | "textit" | "textrm" | "textsf" | "texttt" | "textnormal" | "textup" | "mbox"
        | "hbox" | "emph" | "mathrm" | "operatorname" | "fbox" | "framebox" | "unit" | "si" => {
            return Some(Meaning::Text);
        }
        "boxed" | "mathbf" | "mathit" | "mathsf" | "mathtt" | "mathcal" | "mathscr" | "boldsymbol" | "bm"
        | "underline" | "vec" | "overrightarrow" | "num" | "ensuremath" => return Some(Meaning::Transparent),
        "phantom" | "hphantom" | "vphantom" | "hspace" | "vspace" | "color" | "textcolor" | "label"
        | "tag" => {
            return Some(Meaning::Hidden);
        }
        "displaystyle" | "textstyle" | "scriptstyle" | "quad" | "qquad" | "space" | "enspace"
        | "thinspace" | "big" | "Big" | "bigg" | "Bigg" | "middle" | "limits" | "nolimits" | "rm" | "bf"
        | "it" | "large" | "Large" | "huge" | "Huge" | "small" | "strut" | "allowbreak" | "hline"
        | "therefore" | "checkmark" | "noindent" | "indent" | "hfill" | "hfil" | "vfill" | "par"
        | "smallskip" | "medskip" | "bigskip" | "centering" | "newpage" | "clearpage" | "pagebreak"
        | "linebreak" | "nonumber" | "notag" | "normalsize" | "footnotesize" | "qed" | "blacksquare" => {
            return Some(Meaning::Nothing);
        }
        "begin" => return Some(Meaning::Begin),
        "end" => return Some(Meaning::End),
        "mathbb" | "Bbb" => return Some(Meaning::Blackboard),
        "lor" | "vee" => return Some(Meaning::Token(Token::Word("or".into()))),
        "land" | "wedge" => return Some(Meaning::Token(Token::Word("and".into()))),
        "AA" => return Some(Meaning::Token(Token::Word("å".into()))),
        "forall" => return Some(Meaning::Token(Token::Word("for".into()))),
        "mod" | "pmod" => return Some(Meaning::Token(Token::Word("mod".into()))),
        "int" | "inf" | "intop" | "lim" | "leftarrow" | "rightarrow" | "leftrightarrow" | "sim" | "neg"
        | "subset" => {
            return Some(Meaning::Token(Token::Unknown(name.into())));
        }
        "cdot" | "times" | "ast" => '*',
        "div" => '÷',
        "pm" => '±',
        "mp" => '∓',
        "le" | "leq" | "leqslant" | "leqq" => '≤',
        "ge" | "geq" | "geqslant" | "geqq" => '≥',
        "lt" => '<',
        "gt" => '>',
        "ne" | "neq" => '≠',
        "approx" | "simeq" | "doteq" => '≈',
        "equiv" => '≡',
        "in" => '∈',
        "notin" => '∉',
        "not" => '¬',
        "cup" | "bigcup" => '∪',
        "cap" => '∩',
        "setminus" | "backslash" | "smallsetminus" => '∖',
        "emptyset" | "varnothing" | "empty" => '∅',
        "implies" | "Rightarrow" | "Longrightarrow" => '⇒',
        "Vert" | "lVert" | "rVert" => '‖',
        "to" | "mapsto" => '↦',
        "circ" | "degree" | "textdegree" => '°',
        "prime" => '\'',
        "colon" => ':',
        "percent" => '%',
        "dollar" | "textdollar" => '$',
        "euro" => '€',
        "pounds" => '£',
        "dots" | "ldots" | "cdots" | "dotsc" | "dotsb" | "dotsm" => '…',
        "lbrace" => SET_OPEN,
        "rbrace" => SET_CLOSE,
        "lbrack" => '[',
        "rbrack" => ']',
        "langle" => '⟨',
        "rangle" => '⟩',
        "lfloor" => '⌊',
        "rfloor" => '⌋',
        "lceil" => '⌈',
        "rceil" => '⌉',
        "vert" => '|',
        "lvert" => ABS_OPEN,
        "rvert" => ABS_CLOSE,
        "mid" => SUCH_THAT,
        "over" => OVER,
        "choose" => CHOOSE,
        "overline" | "bar" => OVERLINE,
        "dot" => DOT,
        "ddot" => DOUBLE_DOT,
        "hat" | "widehat" => 'ˆ',
        "tilde" => '˜',
        "angle" | "measuredangle" => '∠',
        "triangle" => '△',
        "sum" => '∑',
        "prod" => '∏',
        "cr" | "newline" => ROW,
        _ => {
            let letter = GREEK.iter().find(|greek| greek.0 == name).map(|greek| Token::Letter(greek.1));
            return plain_name(name).or(letter).map(Meaning::Token);
        }
    };
    Some(Meaning::Token(Token::Symbol(symbol)))
}

/// The meaning of a name that needs no backslash.
pub fn plain_name(name: &str) -> Option<Token> {
    Some(Token::Function(match name {
        "pi" => return Some(Token::Symbol('π')),
        "sqrt" | "surd" => return Some(Token::Symbol('√')),
        "infty" | "infinity" | "inf" | "oo" => return Some(Token::Symbol('∞')),
        "alpha" | "beta" | "gamma" | "theta" | "lambda" | "sigma" | "omega" | "phi" => {
            return GREEK.iter().find(|greek| greek.0 == name).map(|greek| Token::Letter(greek.1));
        }
        "exp" => Function::Exp,
        "ln" => Function::Ln,
        "log" | "lg" => Function::Log,
        "abs" => Function::Abs,
        "floor" => Function::Floor,
        "ceil" => Function::Ceil,
        "factorial" => Function::Factorial,
        "binom" | "dbinom" | "tbinom" | "binomial" | "comb" => Function::Binomial,
        "gcd" => Function::Gcd,
        "lcm" => Function::Lcm,
        "bmod" => Function::Mod,
        "min" => Function::Min,
        "max" => Function::Max,
        "Re" => Function::Re,
        "Im" => Function::Im,
        "cis" => Function::Cis,
        "asin" | "acos" | "atan" => Function::Inverse(trig(&name[1..])?),
        _ => match (name.strip_prefix("arc"), name.strip_suffix('h')) {
            (Some(stem), _) => Function::Inverse(trig(stem)?),
            (_, Some(stem)) => Function::Hyperbolic(trig(stem)?),
            _ => Function::Circular(trig(name)?),
        },
    }))
}

fn trig(name: &str) -> Option<Trig> {
    Some(match name {
        "sin" => Trig::Sin,
        "cos" => Trig::Cos,
        "tan" | "tg" => Trig::Tan,
        "cot" | "ctg" => Trig::Cot,
        "sec" => Trig::Sec,
        "csc" | "cosec" => Trig::Csc,
        _ => return None,
    })
}
