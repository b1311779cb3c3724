//! Equations, inequalities, and values that come with a label.

use dashu::rational::RBig;

use super::Judge;
use crate::verifiers::math::eval::{Complex, Evaluator, Real, Result};
use crate::verifiers::math::lex::token::Function;
use crate::verifiers::math::node::{Kind, Node};

/// Whether this only names a quantity: `x`, `f(x)`, `AB`, `|z|`, `(x, y)` or words.
pub fn is_label(node: &Node) -> bool {
    match &node.kind {
        Kind::Variable(_) | Kind::Text(_) | Kind::Apply(_) => true,
        Kind::Bracket(..) => node.parts.iter().all(is_label),
        Kind::Multiply => node
            .parts
            .iter()
            .all(|part| part.variable().is_some_and(|name| !name.starts_with(['x', 'y', 'z']))),
        _ => false,
    }
}

/// Whether this is a length or a ratio of things that have names, as `|AB|` and `V_1 : V_2` are.
fn is_named_quantity(node: &Node) -> bool {
    !node.any(&|part| match &part.kind {
        Kind::Variable(name) => name.starts_with(char::is_lowercase),
        Kind::Multiply | Kind::Reciprocal | Kind::Ratio | Kind::Call(Function::Abs) => false,
        _ => true,
    })
}

/// A chain of equalities as its label, if it has one, and the rest: `x` and `1 + 2 = 3`.
pub struct Assignment<'a> {
    pub label: Option<&'a Node>,
    pub values: &'a [Node],
    is_approximate: bool,
}

impl<'a> Assignment<'a> {
    pub fn of(node: &'a Node) -> Option<Self> {
        let Kind::Relation(relations) = &node.kind else { return None };
        if !relations.iter().all(|relation| "=≈".contains(*relation)) && relations != &['∈'] {
            return None;
        }
        let (label, values) = match &node.parts[..] {
            [first, rest @ ..] if is_label(first) => (Some(first), rest),
            [rest @ .., last] if last.variable().is_some() && rest[0].is_constant() => (Some(last), rest),
            all => (None, all),
        };
        Some(Self { label, values, is_approximate: relations.last() == Some(&'≈') })
    }

    pub fn value(&self) -> &'a Node {
        &self.values[self.values.len() - 1]
    }

    /// Whether this gives a value rather than stating an equation.
    fn is_solved(&self) -> bool {
        match self.label {
            // `a = b = c` is a statement.
            Some(_) if self.values.len() > 1 && self.values.iter().all(is_label) => false,
            Some(label) => label.variable().is_none_or(|name| !self.value().variables().contains(&name)),
            None => {
                self.values[0].is_constant()
                    || is_named_quantity(&self.values[0]) && self.value().is_constant()
            }
        }
    }
}

/// Whether this gives one value to several names, as `x = y = 2` does.
pub fn is_multiple_assignment(node: &Node) -> bool {
    match (&node.kind, &node.parts[..]) {
        (Kind::Relation(relations), [names @ .., _]) => {
            (2..=16).contains(&names.len())
                && relations.iter().all(|relation| *relation == '=')
                && names.iter().all(is_label)
        }
        _ => false,
    }
}

/// The general term of `{kπ | k ∈ ℤ}` or `{x | x = kπ, k ∈ ℤ}`.
pub fn family(node: &Node) -> Option<&Node> {
    let is_integer = |condition: &Node| {
        condition.kind == Kind::Relation(vec!['∈'])
            && (condition.parts[1].kind == Kind::Text("ℤ".into())
                || condition.parts[1].variable() == Some("Z"))
    };
    match (&node.kind, &node.parts[..]) {
        (Kind::SetBuilder, [head, condition]) if is_integer(condition) && !is_label(head) => Some(head),
        (Kind::SetBuilder, [head, Node { kind: Kind::List { or: false }, parts, .. }]) => match &parts[..] {
            [term, condition] if is_integer(condition) => {
                Assignment::of(term).filter(|term| term.label == Some(head)).map(|term| term.value())
            }
            _ => None,
        },
        _ => None,
    }
}

/// The name and the bound variables of `f(x, y)` or `a_n`.
fn signature(label: &Node) -> Option<(&str, Vec<&str>)> {
    match &label.kind {
        Kind::Apply(name) => Some((name, label.parts.iter().map(Node::variable).collect::<Option<_>>()?)),
        Kind::Variable(name) => name
            .split_once('_')
            .filter(|(_, index)| matches!(*index, "j" | "k" | "m" | "n"))
            .map(|(name, index)| (name, vec![index])),
        _ => None,
    }
}

/// The links of a chain of relations, each turned to read `<`, `≤`, `=` or `≠`, in rising order.
fn links(node: &Node) -> Vec<(char, Node)> {
    let Kind::Relation(relations) = &node.kind else { return Vec::new() };
    let link = |(relation, sides): (&char, &[Node])| match relation {
        '>' => ('<', sides[1].clone().minus(sides[0].clone())),
        '≥' => ('≤', sides[1].clone().minus(sides[0].clone())),
        _ => (if *relation == '≈' { '=' } else { *relation }, sides[0].clone().minus(sides[1].clone())),
    };
    let mut links: Vec<_> = relations.iter().zip(node.parts.windows(2)).map(link).collect();
    if matches!(relations[0], '>' | '≥') {
        links.reverse();
    }
    links
}

/// Whether `a` is the same multiple of `b` here as at another point, and if `positive`, a positive one.
fn is_proportional(evaluator: &mut Evaluator, a: &Node, b: &Node, positive: bool) -> Result<bool> {
    let ratio = |evaluator: &mut Evaluator| {
        let (a, b) = (evaluator.value(a)?, evaluator.value(b)?);
        evaluator.divide(&a, &b)
    };
    let here = ratio(evaluator)?;
    evaluator.point += 1001;
    let there = ratio(evaluator)?;
    let has_sign = !positive || here.real().is_ok_and(|ratio| !ratio.is_negative());
    Ok(!here.is_zero() && has_sign && evaluator.subtract(&here, &there)?.is_zero())
}

/// Whether `name = value` is the one solution of `equation = 0`, as it is if that is linear in `name`.
fn is_only_solution(evaluator: &mut Evaluator, name: &str, value: &Node, equation: &Node) -> Result<bool> {
    let solution = evaluator.value(value)?;
    let mut at_offset = |offset: i32| -> Result<Complex> {
        let moved = evaluator.add(&solution, &Real::of(offset).into())?;
        evaluator.bound = vec![(name.into(), moved)];
        evaluator.value(equation)
    };
    let (at_solution, above, below, far) = (at_offset(0)?, at_offset(1)?, at_offset(-1)?, at_offset(7)?);
    let expected = evaluator.scale(&above, &Real::of(7))?;
    Ok(at_solution.is_zero()
        && !above.is_zero()
        && evaluator.add(&above, &below)?.is_zero()
        && evaluator.subtract(&far, &expected)?.is_zero())
}

impl Judge<'_> {
    /// Compares two nodes of which at least one is a relation.
    pub(super) fn same_statement(&mut self, gold: &Node, answer: &Node) -> bool {
        let is_relation = |node: &Node| matches!(node.kind, Kind::Relation(_));
        // `a = b = 2` gives a pair.
        if [(gold, answer), (answer, gold)]
            .iter()
            .any(|(chain, other)| is_multiple_assignment(chain) && matches!(other.kind, Kind::Bracket(..)))
        {
            return self.same_collection(gold, answer);
        }
        let (wanted, given) = (Assignment::of(gold), Assignment::of(answer));
        match (wanted.filter(Assignment::is_solved), given) {
            (Some(wanted), Some(given)) if given.is_solved() && self.same_assignment(&wanted, &given) => true,
            (Some(wanted), _) if !is_relation(answer) => {
                self.readings(&wanted).iter().any(|gold| self.same(gold, answer))
            }
            (_, Some(given)) if !is_relation(gold) => {
                names_result(&given, gold)
                    && self.readings(&given).iter().any(|answer| self.same(gold, answer))
            }
            // `2x + 3 = 13` restates the problem whose answer is `x = 5`.
            (Some(wanted), Some(given))
                if wanted.value().is_constant() && *given.value() != Node::exact(0) =>
            {
                false
            }
            _ => is_relation(gold) && is_relation(answer) && self.same_relation(gold, answer),
        }
    }

    /// The values that a chain of equalities offers: its last, and the exact one that a final decimal
    /// stands for. A chain that is false offers none, so that it cannot list guesses.
    fn readings<'n>(&mut self, chain: &Assignment<'n>) -> Vec<&'n Node> {
        let [earlier @ .., exact, last] = chain.values else { return vec![chain.value()] };
        let is_false = |judge: &mut Self, a: &Node, b: &Node| {
            a.is_constant() && b.is_constant() && !judge.same(b, a) && !judge.approximates(b, a)
        };
        if chain.values.windows(2).take(earlier.len()).any(|pair| is_false(self, &pair[0], &pair[1])) {
            Vec::new()
        } else if !exact.is_constant() || !last.is_constant() {
            vec![last]
        } else if !is_false(self, exact, last) {
            vec![last, exact]
        } else if chain.is_approximate
            && exact.whole().is_none()
            && self.is_near(last, exact, &(RBig::ONE / RBig::from(50)))
        {
            vec![exact]
        } else {
            Vec::new()
        }
    }

    fn same_assignment(&mut self, wanted: &Assignment, given: &Assignment) -> bool {
        let mut renaming = Vec::new();
        if let (Some(a), Some(b)) = (wanted.label, given.label) {
            match signature(a).zip(signature(b)) {
                Some(((name, to), (other, from))) if name == other && to.len() == from.len() => {
                    // `f(t) = 2x` is a constant function.
                    if given.value().variables().iter().any(|name| to.contains(name) && !from.contains(name))
                    {
                        return false;
                    }
                    renaming = from.into_iter().zip(to).collect();
                }
                _ if self.same_label(a, b) => {}
                _ => return false,
            }
        }
        let (wanted, given) = (self.readings(wanted), self.readings(given));
        given.iter().any(|answer| {
            let answer = answer.renamed(&renaming);
            wanted.iter().any(|gold| self.same(gold, &answer))
        })
    }

    /// Whether two labels may name the same quantity.
    pub(super) fn same_label(&mut self, a: &Node, b: &Node) -> bool {
        match (&a.kind, &b.kind) {
            (Kind::Variable(a), Kind::Variable(b)) => {
                a == b
                    || [(a, b), (b, a)]
                        .iter()
                        .any(|(a, b)| a.split_once('_').is_some_and(|(stem, _)| stem == *b))
            }
            (Kind::Text(a), Kind::Text(b)) => {
                let is = |text: &str, ends: [&str; 3]| ends.iter().any(|end| text.contains(end));
                let extreme =
                    |text| (is(text, ["min", "least", "smallest"]), is(text, ["max", "greatest", "largest"]));
                let shares_word = a.split(' ').any(|word| b.split(' ').any(|other| other == word));
                extreme(a) == extreme(b) && (shares_word || extreme(a) != (false, false))
            }
            (Kind::Text(_), _) | (_, Kind::Text(_)) => true,
            (Kind::Variable(name), Kind::Apply(function)) | (Kind::Apply(function), Kind::Variable(name)) => {
                name == function || name == "y"
            }
            _ => self.same(a, b),
        }
    }

    /// Whether two equations or inequalities say the same.
    fn same_relation(&mut self, gold: &Node, answer: &Node) -> bool {
        let is_symmetric = matches!(&gold.kind, Kind::Relation(relations) if relations.iter().all(|relation| *relation == '='));
        if gold.kind == answer.kind
            && if is_symmetric {
                self.in_any_order(&gold.parts, &answer.parts)
            } else {
                self.in_order(&gold.parts, &answer.parts)
            }
        {
            return true;
        }
        let (wanted, given) = (links(gold), links(answer));
        let proportional = wanted.len() == given.len()
            && !gold.is_constant()
            && wanted.iter().zip(&given).all(|((relation, a), (other, b))| {
                relation == other
                    && self.holds(&[a, b], |evaluator| {
                        is_proportional(evaluator, a, b, "<≤".contains(*relation))
                    })
            });
        let mut solves = |solved: &Node, other: &[(char, Node)]| match (
            Assignment::of(solved).filter(Assignment::is_solved),
            other,
        ) {
            (Some(Assignment { label: Some(label), values: [value], .. }), [('=', equation)])
                if !value.is_constant() =>
            {
                label.variable().is_some_and(|name| {
                    self.holds(&[solved, equation], |evaluator| {
                        is_only_solution(evaluator, name, value, equation)
                    })
                })
            }
            _ => false,
        };
        let matched = proportional || solves(gold, &given) || solves(answer, &wanted);
        self.by("equivalent relation", matched)
    }

    /// Compares `{x | …}` with `{t | …}`.
    pub(super) fn same_builder(&mut self, gold: &Node, answer: &Node) -> bool {
        let (to, from) = (gold.parts[0].variables(), answer.parts[0].variables());
        let renaming: Vec<_> = from.into_iter().zip(to).collect();
        self.in_order(&gold.parts, &answer.renamed(&renaming).parts)
    }
}

/// Whether the left of an equation is a name for the gold, as in `a + b = 17` and `sin θ = 1/2`, rather than
/// something left unsolved, as in `2x + 1 = 5`.
fn names_result(given: &Assignment, gold: &Node) -> bool {
    let [left, _, ..] = given.values else { return given.is_solved() };
    let is_named = |node: &Node| {
        matches!(
            node.kind,
            Kind::Apply(_)
                | Kind::Call(
                    Function::Circular(_)
                        | Function::Abs
                        | Function::Gcd
                        | Function::Lcm
                        | Function::Min
                        | Function::Max
                )
        )
    };
    let is_zero_form = *given.value() == Node::exact(0) && left.any(&|node| node.whole().is_some());
    given.is_solved()
        || given.values.len() > 2
        || gold.is_constant() && !is_zero_form && (left.variables().len() > 1 || left.any(&is_named))
}
