//! Lists, sets, tuples, vectors and matrices.

use std::borrow::Cow;

use super::Judge;
use super::relation::{Assignment, is_label, is_multiple_assignment};
use crate::verifiers::math::node::{Kind, Node};

fn is_collection(node: &Node) -> bool {
    matches!(node.kind, Kind::List { .. } | Kind::Set)
}

fn items(node: &Node) -> &[Node] {
    if is_collection(node) { &node.parts } else { std::slice::from_ref(node) }
}

fn equation(label: &Node, value: &Node) -> Node {
    Node::new(Kind::Relation(vec!['=']), [label.clone(), value.clone()])
}

/// The label of each item, if every one has one.
fn labels(items: &[Node]) -> Option<Vec<&Node>> {
    items.iter().map(|item| Assignment::of(item)?.label).collect()
}

fn stem(label: &Node) -> Option<&str> {
    label.variable()?.split('_').next()
}

/// Whether the items give different quantities, as `x = 1, y = 2` does and `x₁ = 1, x₂ = 2` need not.
fn names_several(items: &[Node]) -> bool {
    labels(items).is_some_and(|labels| {
        labels
            .windows(2)
            .any(|pair| pair[0] != pair[1] && (stem(pair[0]).is_none() || stem(pair[0]) != stem(pair[1])))
    })
}

/// The values of `x₁ = 2, x₂ = 3`, which number the roots of an equation in no particular order.
fn roots(items: &[Node]) -> Option<Vec<Node>> {
    let root = |item| {
        Assignment::of(item)
            .filter(|root| root.label.and_then(stem) == Some("x") && root.values.len() == 1)
            .map(|root| root.value().clone())
    };
    items.iter().map(root).collect()
}

/// The items in the order of a tuple: that of their labels if those are neighbours in the alphabet.
fn as_tuple(items: &[Node]) -> Vec<&Node> {
    let names =
        labels(items).and_then(|labels| labels.into_iter().map(Node::variable).collect::<Option<Vec<_>>>());
    let mut named: Vec<(&str, &Node)> = names.into_iter().flatten().zip(items).collect();
    named.sort_by_key(|(name, _)| *name);
    let initial = |name: &str| name.chars().next().map_or(0, u32::from);
    let are_neighbours = named.windows(2).all(|pair| initial(pair[1].0) - initial(pair[0].0) <= 1);
    if are_neighbours && !named.is_empty() {
        named.into_iter().map(|(_, item)| item).collect()
    } else {
        items.iter().collect()
    }
}

/// `node` in the form in which it meets a list.
fn unpack(node: &Node) -> Cow<'_, Node> {
    let list = |items: Vec<Node>| Cow::Owned(Node::new(Kind::List { or: false }, items));
    match (&node.kind, &node.parts[..]) {
        // `x ∈ {1, 2}`
        (Kind::Relation(_), [label, set])
            if set.kind == Kind::Set && is_label(label) && Assignment::of(node).is_some() =>
        {
            Cow::Borrowed(set)
        }
        (_, [names @ .., value]) if is_multiple_assignment(node) => {
            list(names.iter().map(|name| equation(name, value)).collect())
        }
        // `x = 1, y = 2 or x = 3, y = 4`
        (Kind::List { .. }, items)
            if names_several(items)
                && let Some(labels) = labels(items) =>
        {
            let period = 1 + labels[1..].iter().take_while(|label| **label != labels[0]).count();
            if period == 1 || period == items.len() || items.len() % period != 0 {
                return Cow::Borrowed(node);
            }
            let tuple = |items| {
                Node::new(Kind::Bracket('(', ')'), as_tuple(items).into_iter().cloned().collect::<Vec<_>>())
            };
            list(items.chunks(period).map(tuple).collect())
        }
        _ => Cow::Borrowed(node),
    }
}

/// The entries of `(x, y) = (1, 2)` as `x = 1` and `y = 2`, or those of a plain tuple.
fn coordinates(node: &Node) -> Option<Vec<Node>> {
    let is_tuple = |node: &Node| {
        matches!(node.kind, Kind::Bracket('(', ')') | Kind::Bracket('⟨', '⟩'))
            || node.kind == Kind::Bracket('[', ']') && node.parts.len() > 2
    };
    match Assignment::of(node) {
        Some(Assignment { label: Some(label), values: [value], .. }) if is_tuple(value) => {
            Some(match label.parts.len() == value.parts.len() && is_tuple(label) {
                true => label
                    .parts
                    .iter()
                    .zip(&value.parts)
                    .map(|(label, value)| equation(label, value))
                    .collect(),
                false => value.parts.clone(),
            })
        }
        _ => is_tuple(node).then(|| node.parts.clone()),
    }
}

/// The entries of a vector or matrix, row by row, and its number of columns unless it is written as a tuple.
fn array(node: &Node) -> Option<(Vec<Node>, Option<usize>)> {
    match (&node.kind, &node.parts[..]) {
        (Kind::Matrix { columns }, entries) => Some((entries.to_vec(), Some(*columns))),
        (Kind::Bracket('[', ']'), rows @ [first, ..])
            if rows.iter().all(|row| row.kind == node.kind && row.parts.len() == first.parts.len()) =>
        {
            Some((rows.iter().flat_map(|row| row.parts.clone()).collect(), Some(first.parts.len())))
        }
        (Kind::Bracket('(', ')') | Kind::Bracket('[', ']') | Kind::Bracket('⟨', '⟩'), entries) => {
            Some((entries.to_vec(), None))
        }
        // The point `P(1, 2)`.
        (Kind::Apply(name), entries) if name.starts_with(char::is_uppercase) => {
            Some((entries.to_vec(), None))
        }
        (Kind::Negate, [inner]) => array(inner).map(|(entries, columns)| {
            (entries.into_iter().map(|entry| entry.under(Kind::Negate)).collect(), columns)
        }),
        (Kind::Multiply, factors) => {
            let at = factors
                .iter()
                .position(|factor| matches!(factor.kind, Kind::Matrix { .. } | Kind::Bracket(..)))?;
            let (entries, columns) =
                array(&factors[at]).filter(|(entries, _)| entries.len() * node.size < 20_000)?;
            let scaled =
                |entry| Node::new(Kind::Multiply, [&factors[..at], &[entry], &factors[at + 1..]].concat());
            Some((entries.into_iter().map(scaled).collect(), columns))
        }
        _ => None,
    }
}

/// The components of `2i − j + 3k`, as a vector of `length` entries.
fn components(sum: &Node, length: usize) -> Option<Vec<Node>> {
    let axis = |node: &Node| {
        ["i", "j", "k"]
            .iter()
            .position(|name| node.variable().is_some_and(|own| own.trim_end_matches('ˆ') == *name))
    };
    let axes = |term: &Node| {
        let mut axes = Vec::new();
        term.walk(&mut |node| axes.extend(axis(node)));
        axes
    };
    let is_linear = sum.kind == Kind::Add
        && sum.parts.iter().all(|term| matches!(axes(term)[..], [axis] if axis < length));
    let along = |wanted| sum.replace(&|node| axis(node).map(|axis| Node::exact(u8::from(axis == wanted))));
    (is_linear && length <= 3).then(|| (0..length).map(along).collect())
}

/// Whether this is a vector or matrix, or a multiple of one.
pub fn is_array(node: &Node) -> bool {
    match node.kind {
        Kind::Matrix { .. } | Kind::Bracket(..) => true,
        Kind::Negate | Kind::Multiply => node.parts.iter().any(is_array),
        _ => false,
    }
}

impl Judge<'_> {
    /// Compares two nodes of which at least one is a list or a set.
    pub(super) fn same_collection(&mut self, gold: &Node, answer: &Node) -> bool {
        let (gold, answer) = (unpack(gold), unpack(answer));
        let (wanted, given) = (items(&gold), items(&answer));
        let is_plain_list = |node: &Node| node.kind == Kind::List { or: false };
        // A tuple may be written without its brackets, or as its coordinates by name.
        if is_plain_list(&gold)
            && let Some(given) = coordinates(&answer)
        {
            return self.same_coordinates(wanted, &given);
        }
        if is_plain_list(&answer)
            && let Some(wanted) = coordinates(&gold)
        {
            return self.same_coordinates(&wanted, given);
        }
        let has_dots = wanted.iter().any(|item| item.variable() == Some("…"));
        if has_dots || is_plain_list(&gold) && names_several(wanted) && labels(given).is_none() {
            return self.in_order(wanted, given);
        }
        // Repeats count in a list of roots, but not in a set, nor in one value that is spelled two ways.
        let is_one_value = wanted.len() == 1 && !names_several(given)
            || given.len() == 1 && gold.kind == Kind::List { or: true };
        if wanted.len() != given.len() && (is_one_value || gold.kind == Kind::Set) {
            return given.iter().all(|answer| wanted.iter().any(|gold| self.same(gold, answer)))
                && wanted.iter().all(|gold| given.iter().any(|answer| self.same(gold, answer)));
        }
        match roots(wanted).zip(roots(given)) {
            Some((wanted, given)) => self.in_any_order(&wanted, &given),
            None => self.in_any_order(wanted, given),
        }
    }

    fn same_coordinates(&mut self, wanted: &[Node], given: &[Node]) -> bool {
        match (labels(wanted), labels(given)) {
            (Some(_), Some(_)) => self.in_any_order(wanted, given),
            // `x = 1, x = 2` are two solutions, not one pair.
            (Some(labels), _) | (_, Some(labels)) if labels.windows(2).any(|pair| pair[0] == pair[1]) => {
                false
            }
            _ => self.in_order(as_tuple(wanted), as_tuple(given)),
        }
    }

    /// Compares two nodes of which at least one is a tuple, an interval, a vector or a matrix.
    pub(super) fn same_array(&mut self, gold: &Node, answer: &Node) -> bool {
        if let (Kind::Bracket(a, _), Kind::Bracket(b, _)) = (&gold.kind, &answer.kind) {
            // Around two entries, the brackets tell the kinds of interval apart.
            let may_differ = gold.parts.len() > 2 || *a == '⟨' || *b == '⟨';
            if gold.kind == answer.kind || !may_differ {
                return gold.kind == answer.kind && self.in_order(&gold.parts, &answer.parts);
            }
        }
        let ((wanted, columns), (given, other)) = match (array(gold), array(answer)) {
            (Some(wanted), Some(given)) => (wanted, given),
            (Some(wanted), None) if let Some(given) = components(answer, wanted.0.len()) => {
                (wanted, (given, None))
            }
            (None, Some(given)) if let Some(wanted) = components(gold, given.0.len()) => {
                ((wanted, None), given)
            }
            _ => return false,
        };
        // The rows of a function that is given by cases, each a value and its condition, have no order.
        if (columns, other) == (Some(2), Some(2)) && matches!(wanted[1].kind, Kind::Relation(_)) {
            let rows = |entries: &[Node]| {
                Vec::from_iter(entries.chunks(2).map(|row| Node::new(Kind::Bracket('(', ')'), row)))
            };
            return self.in_any_order(&rows(&wanted), &rows(&given));
        }
        let fits = match (columns, other) {
            (Some(columns), Some(other)) => columns == other,
            (Some(columns), None) | (None, Some(columns)) => columns == 1 || columns == wanted.len(),
            (None, None) => true,
        };
        fits && self.in_order(&wanted, &given)
    }
}
