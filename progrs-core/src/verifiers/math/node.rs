//! The tree that an answer is parsed into.

use dashu::rational::RBig;

use super::lex::token::Function;
use super::units::Unit;

/// A value, or a structure of values.
#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub kind: Kind,
    pub parts: Vec<Node>,
    /// The number of nodes in the tree, which is what visiting it costs.
    pub size: usize,
}

/// What a node is. The comments say what its parts are.
#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    /// A numeral, and how many decimal places it was written to.
    Number {
        value: RBig,
        places: usize,
    },
    /// A numeral in another base. Parts: its value.
    Based {
        digits: String,
    },
    Pi,
    Infinity,
    /// Also `e` and `i`, which are constants unless a sum binds them.
    Variable(String),
    /// A function that has only a name. Parts: the arguments.
    Apply(String),
    /// Parts: the arguments.
    Call(Function),
    Add,
    Multiply,
    Negate,
    Reciprocal,
    /// Parts: the base and the exponent.
    Power,
    /// A finite sum or product. Parts: the first and last index, and the term.
    Series {
        index: String,
        product: bool,
    },
    Percent,
    Degrees,
    /// Parts: the magnitude.
    Measure(Box<Unit>),
    /// Parts: the terms.
    Ratio,
    /// A time, or a ratio that looks like one. Parts: the hours, minutes and any seconds.
    Clock {
        afternoon: Option<bool>,
    },
    /// Parts: the residue and the modulus.
    Residue,
    /// Words, in lower case and without articles.
    Text(String),
    /// An option's letter. Parts: the option's value, if that follows it.
    Choice(char),
    /// A tuple, vector or interval, by its two brackets.
    Bracket(char, char),
    /// Parts: the entries, row by row.
    Matrix {
        columns: usize,
    },
    /// Values with no brackets around them, and whether "or" joins them.
    List {
        or: bool,
    },
    /// Values in braces.
    Set,
    /// A chain of relations, each one of `= ≈ < ≤ > ≥ ≠ ∈ ∉`. Parts: one more than the relations.
    Relation(Vec<char>),
    /// Parts: the head and the condition of `{x | …}`.
    SetBuilder,
    Union,
    Intersection,
    Difference,
    Reals,
}

impl Node {
    pub fn new(kind: Kind, parts: impl Into<Vec<Node>>) -> Self {
        let parts = parts.into();
        Self { kind, size: 1 + parts.iter().map(|part| part.size).sum::<usize>(), parts }
    }

    pub fn leaf(kind: Kind) -> Self {
        Self::new(kind, [])
    }

    pub fn exact(value: impl Into<RBig>) -> Self {
        Self::leaf(Kind::Number { value: value.into(), places: 0 })
    }

    /// The only one of `parts`, or else a node of them all.
    pub fn join(kind: Kind, mut parts: Vec<Node>) -> Self {
        if parts.len() == 1 { parts.remove(0) } else { Self::new(kind, parts) }
    }

    /// This node as the only part of another.
    pub fn under(self, kind: Kind) -> Self {
        Self::new(kind, [self])
    }

    pub fn times(self, factor: Self) -> Self {
        Self::new(Kind::Multiply, [self, factor])
    }

    pub fn over(self, divisor: Self) -> Self {
        self.times(divisor.under(Kind::Reciprocal))
    }

    pub fn power(self, exponent: Self) -> Self {
        Self::new(Kind::Power, [self, exponent])
    }

    pub fn minus(self, other: Self) -> Self {
        Self::new(Kind::Add, [self, other.under(Kind::Negate)])
    }

    /// The value, if this is a whole number written without a point.
    pub fn whole(&self) -> Option<&RBig> {
        match &self.kind {
            Kind::Number { value, places: 0 } if value.is_int() => Some(value),
            _ => None,
        }
    }

    pub fn variable(&self) -> Option<&str> {
        if let Kind::Variable(name) = &self.kind { Some(name) } else { None }
    }

    /// Whether this node or any below it passes the test.
    pub fn any(&self, test: &impl Fn(&Self) -> bool) -> bool {
        test(self) || self.parts.iter().any(|part| part.any(test))
    }

    pub fn has(&self, kind: &Kind) -> bool {
        self.any(&|node| node.kind == *kind)
    }

    /// Calls `visit` on this node and all below it.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Self)) {
        visit(self);
        self.parts.iter().for_each(|part| part.walk(visit));
    }

    /// The names of the free variables, sorted.
    pub fn variables(&self) -> Vec<&str> {
        let (mut names, mut bound) = (Vec::new(), Vec::new());
        self.walk(&mut |node| match &node.kind {
            Kind::Variable(name) if name != "e" && name != "i" => names.push(name.as_str()),
            Kind::Series { index, .. } => bound.push(index.as_str()),
            _ => {}
        });
        names.sort_unstable();
        names.dedup();
        bound.sort_unstable();
        names.retain(|name| bound.binary_search(name).is_err());
        names
    }

    /// Whether this has one value, whatever any variable or unnamed function is.
    pub fn is_constant(&self) -> bool {
        self.is_constant_given(&mut vec![])
    }

    fn is_constant_given<'a>(&'a self, bound: &mut Vec<&'a str>) -> bool {
        let outer = bound.len();
        match &self.kind {
            Kind::Apply(_) | Kind::Text(_) => return false,
            Kind::Variable(name) => return name == "e" || name == "i" || bound.contains(&name.as_str()),
            Kind::Series { index, .. } => bound.push(index),
            _ => {}
        }
        let is_constant = self.parts.iter().all(|part| part.is_constant_given(bound));
        bound.truncate(outer);
        is_constant
    }

    /// A copy in which the first variable of each pair has become the second.
    pub fn renamed(&self, pairs: &[(&str, &str)]) -> Self {
        self.replace(&|node| {
            let (_, to) = pairs.iter().find(|(from, _)| node.variable() == Some(from))?;
            Some(Self::leaf(Kind::Variable(to.to_string())))
        })
    }

    /// A copy in which `replacement` has been tried on each node, from the top.
    pub fn replace(&self, replacement: &impl Fn(&Self) -> Option<Self>) -> Self {
        let below = || self.parts.iter().map(|part| part.replace(replacement)).collect::<Vec<_>>();
        replacement(self).unwrap_or_else(|| Self::new(self.kind.clone(), below()))
    }
}
