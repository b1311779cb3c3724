//! How an expression is written, apart from order, signs, brackets and labels.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use dashu::base::Gcd;
use dashu::rational::RBig;

use crate::verifiers::math::compare::Assignment;
use crate::verifiers::math::node::{Kind, Node};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Piece {
    Numeral(RBig),
    /// A variable, a constant, or an operation other than the four of arithmetic.
    Symbol(String),
}

/// What pads an expression without changing it, or is merely a matter of style, as in `\frac{1}{2} x`.
static NEUTRAL: LazyLock<[Piece; 2]> = LazyLock::new(|| [RBig::ZERO, RBig::ONE].map(Piece::Numeral));

#[derive(Debug, Default, PartialEq)]
pub(super) struct Form {
    /// How often each is written.
    pieces: BTreeMap<Piece, usize>,
    /// The calculations on constants that are still to be done.
    pending: usize,
}

impl Form {
    pub fn of(node: &Node) -> Self {
        let mut form = Self::default();
        form.add(node);
        form
    }

    /// Whether this is a result of working on `start`, whose gold has the form `goal`.
    pub fn is_worked_out(&self, start: &Self, goal: &Self) -> bool {
        let is_restyled = |form: &Self| form.telling().eq(goal.telling());
        let keeps_start = start.telling().all(|(piece, count)| self.pieces.get(piece) >= Some(count));
        let is_number =
            self.pending == 0 && self.pieces.keys().all(|piece| matches!(piece, Piece::Numeral(_)));
        let is_like_goal = self.distance(goal) < self.distance(start) && self.size() <= 2 * goal.size() + 2;
        self.pending <= goal.pending
            && (is_restyled(self) && !is_restyled(start) || !keeps_start && (is_number || is_like_goal))
    }

    fn add(&mut self, node: &Node) {
        if let Some(named) = Assignment::of(node).filter(|assignment| assignment.label.is_some()) {
            return named.values.iter().for_each(|value| self.add(value));
        }
        let piece = match &node.kind {
            Kind::Number { value, .. } => Some(Piece::Numeral(value.clone())),
            Kind::Variable(name) | Kind::Apply(name) => Some(Piece::Symbol(name.clone())),
            Kind::Pi | Kind::Power | Kind::Call(_) | Kind::Series { .. } | Kind::Based { .. } => {
                Some(Piece::Symbol(format!("{:?}", node.kind)))
            }
            _ => None,
        };
        piece.into_iter().for_each(|piece| *self.pieces.entry(piece).or_default() += 1);
        self.pending += usize::from(is_pending(node));
        // The `x` of `x > 3` is a label too: the interval is the same answer.
        let is_subject = |part: &&Node| {
            matches!(node.kind, Kind::Relation(_) | Kind::SetBuilder) && part.variable().is_some()
        };
        node.parts.iter().filter(|part| !is_subject(part)).for_each(|part| self.add(part));
    }

    fn telling(&self) -> impl Iterator<Item = (&Piece, &usize)> {
        self.pieces.iter().filter(|(piece, _)| !NEUTRAL.contains(piece))
    }

    fn size(&self) -> usize {
        self.pieces.values().sum()
    }

    /// How many of its pieces `other` lacks.
    fn excess(&self, other: &Self) -> usize {
        let lacked =
            |(piece, count): (_, &usize)| count.saturating_sub(*other.pieces.get(piece).unwrap_or(&0));
        self.pieces.iter().map(lacked).sum()
    }

    fn distance(&self, other: &Self) -> usize {
        self.excess(other) + other.excess(self)
    }
}

/// Whether this is one numeral, a fraction in lowest terms or a mixed number, with any sign or unit.
pub(super) fn is_plain_value(node: &Node) -> bool {
    match (&node.kind, &node.parts[..]) {
        (Kind::Percent | Kind::Degrees | Kind::Measure(_), [value]) => is_plain_value(value),
        // A repeating decimal.
        (Kind::Number { value, places: 0 }, _) if !value.is_int() => false,
        _ => is_arithmetic(node) && !node.any(&is_pending),
    }
}

/// Whether it has only numerals and the four operations.
fn is_arithmetic(node: &Node) -> bool {
    use Kind::*;
    !node.any(&|part| !matches!(part.kind, Number { .. } | Add | Multiply | Negate | Reciprocal))
}

/// Whether this node itself, its parts aside, is a calculation that could be done.
fn is_pending(node: &Node) -> bool {
    match &node.kind {
        Kind::Power | Kind::Call(_) | Kind::Series { .. } | Kind::Based { .. } => node.is_constant(),
        Kind::Add => {
            let mut terms = Vec::new();
            collect_terms(node, &mut terms);
            let numbers = terms.iter().filter(|term| is_arithmetic(term)).count();
            let is_zero = |term: &&Node| term.whole().is_some_and(RBig::is_zero);
            numbers > 1 && !is_mixed_number(node) || numbers > 0 && terms.iter().any(is_zero)
        }
        Kind::Multiply => {
            let mut sides = [Vec::new(), Vec::new()];
            collect_numerals(node, 0, &mut sides);
            match sides.each_ref().map(Vec::as_slice) {
                [[top], [bottom]] => !is_in_lowest_terms(top, bottom),
                [top, bottom] => top.len() + bottom.len() > 1,
            }
        }
        _ => false,
    }
}

/// Numerals past 128 bits are taken not to be, as finding out is slow.
fn is_in_lowest_terms(top: &RBig, bottom: &RBig) -> bool {
    let whole = |value: &RBig| u128::try_from(value.numerator()).ok().filter(|_| value.is_int());
    whole(top).zip(whole(bottom)).is_some_and(|(top, bottom)| bottom > 1 && top.gcd(bottom) == 1)
}

fn is_mixed_number(node: &Node) -> bool {
    let [whole, Node { kind: Kind::Multiply, parts, .. }] = &node.parts[..] else { return false };
    let [top, Node { kind: Kind::Reciprocal, parts: bottom, .. }] = &parts[..] else { return false };
    whole.whole().is_some() && top.whole().zip(bottom[0].whole()).is_some_and(|(top, bottom)| top < bottom)
}

fn collect_terms<'a>(node: &'a Node, terms: &mut Vec<&'a Node>) {
    match node.kind {
        Kind::Add | Kind::Negate => node.parts.iter().for_each(|part| collect_terms(part, terms)),
        _ => terms.push(node),
    }
}

/// Sorts the numerals of a product into those above the line and those below.
fn collect_numerals<'a>(node: &'a Node, side: usize, sides: &mut [Vec<&'a RBig>; 2]) {
    match &node.kind {
        Kind::Number { value, .. } => sides[side].push(value),
        Kind::Reciprocal => collect_numerals(&node.parts[0], 1 - side, sides),
        Kind::Multiply | Kind::Negate => {
            node.parts.iter().for_each(|part| collect_numerals(part, side, sides))
        }
        _ => {}
    }
}
