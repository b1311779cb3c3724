//! Sets of real numbers, whether written as intervals, inequalities or in set-builder notation.
//!
//! Two such sets are the same if they agree at every end point of either, and between each two neighbours.

use std::cmp::Ordering;
use std::collections::BTreeSet;

use super::Judge;
use super::relation::is_label;
use super::scalar::infinity;
use crate::verifiers::math::eval::{Evaluator, Real, Result, Stop};
use crate::verifiers::math::lex::token::Function;
use crate::verifiers::math::node::{Kind, Node};

enum Region {
    /// The numbers that stand in one of these orders to the end point of this index.
    Side(usize, &'static [Ordering]),
    /// Between two sides. It is no set of numbers if that leaves nothing, since `(5, 3)` is a pair.
    Interval(Vec<Region>),
    All(Vec<Region>),
    Any(Vec<Region>),
    /// Parts joined by commas or "and" (what they share, or all of them if they share nothing), or by "or".
    /// If one part is the result by itself, the others are guesses, and this is no set of numbers.
    Listed {
        parts: Vec<Region>,
        or: bool,
    },
    Not(Box<Region>),
}

fn orders(relation: char) -> Option<&'static [Ordering]> {
    use Ordering::*;
    Some(match relation {
        '<' => &[Less],
        '≤' => &[Less, Equal],
        '=' => &[Equal],
        '≥' => &[Equal, Greater],
        '>' => &[Greater],
        '≠' => &[Less, Greater],
        _ => return None,
    })
}

fn mirrored(relation: char) -> char {
    "<≤≥>".chars().zip(">≥≤<".chars()).find(|pair| pair.0 == relation).map_or(relation, |pair| pair.1)
}

/// Whether this can only be meant as a set of numbers.
pub fn is_region(node: &Node) -> bool {
    match &node.kind {
        Kind::Union | Kind::Intersection | Kind::Difference | Kind::SetBuilder | Kind::Reals => true,
        Kind::Relation(relations) if relations.iter().any(|relation| "<≤>≥≠∉".contains(*relation)) => {
            true
        }
        Kind::List { .. } | Kind::Relation(_) | Kind::Add => node.parts.iter().any(is_region),
        _ => false,
    }
}

/// Reads trees as regions, and collects their end points.
#[derive(Default)]
struct Reader<'a> {
    ends: Vec<Node>,
    /// What the conditions are about.
    subject: Option<&'a Node>,
}

impl<'a> Reader<'a> {
    fn side(&mut self, relation: char, end: &Node) -> Option<Region> {
        let orders = orders(relation)?;
        if let Some(sign) = infinity(end) {
            return Some(if orders.contains(&0.cmp(&sign)) {
                Region::All(Vec::new())
            } else {
                Region::Any(Vec::new())
            });
        }
        self.ends.push(if let Kind::Measure(_) = end.kind { end.parts[0].clone() } else { end.clone() });
        Some(Region::Side(self.ends.len() - 1, orders))
    }

    fn each(&mut self, nodes: &'a [Node]) -> Option<Vec<Region>> {
        nodes.iter().map(|node| self.region(node)).collect()
    }

    /// Whether `node` is what the conditions are about. The first name that is asked about becomes that.
    fn is_subject(&mut self, node: &'a Node) -> bool {
        is_label(node) && !node.is_constant() && *self.subject.get_or_insert(node) == node
    }

    fn region(&mut self, node: &'a Node) -> Option<Region> {
        Some(match (&node.kind, &node.parts[..]) {
            (Kind::Reals, _) => Region::All(Vec::new()),
            (Kind::Variable(name), _) if name == "R" => Region::All(Vec::new()),
            (Kind::Bracket(open @ ('(' | '['), close), [low, high]) => Region::Interval(vec![
                self.side(if *open == '(' { '>' } else { '≥' }, low)?,
                self.side(if *close == ')' { '<' } else { '≤' }, high)?,
            ]),
            (Kind::Set, members) => {
                Region::Any(members.iter().map(|member| self.side('=', member)).collect::<Option<_>>()?)
            }
            (Kind::Union, parts) => Region::Any(self.each(parts)?),
            (Kind::List { or: false }, [first, rest @ ..])
                if first.kind == Kind::Relation(vec!['≠']) && rest.iter().all(Node::is_constant) =>
            {
                // `x ≠ 1, 2`
                let others = rest.iter().map(|other| self.side('≠', other)).collect::<Option<_>>()?;
                Region::All(vec![Region::All(others), self.region(first)?])
            }
            (Kind::List { or }, parts) => Region::Listed { parts: self.each(parts)?, or: *or },
            (Kind::Intersection, parts) => Region::All(self.each(parts)?),
            (Kind::Difference, [whole, removed @ ..]) => {
                Region::All(vec![self.region(whole)?, Region::Not(Region::Any(self.each(removed)?).into())])
            }
            (Kind::Add, [whole, Node { kind: Kind::Negate, parts, .. }]) if parts[0].kind == Kind::Set => {
                Region::All(vec![self.region(whole)?, Region::Not(self.region(&parts[0])?.into())])
            }
            (Kind::SetBuilder, [head, condition]) => {
                let outer = self.subject.take();
                let domain = if self.is_subject(head) { Region::All(Vec::new()) } else { self.region(head)? };
                let region = Region::All(vec![domain, self.region(condition)?]);
                self.subject = outer;
                region
            }
            (Kind::Relation(relations), sides) => self.condition(relations, sides)?,
            _ if node.is_constant() => self.side('=', node)?,
            _ => return None,
        })
    }

    fn condition(&mut self, relations: &[char], sides: &'a [Node]) -> Option<Region> {
        match (relations, sides) {
            (['∈' | '='], [subject, set])
                if (relations == ['∈'] || is_region(set) || matches!(set.kind, Kind::Bracket(..)))
                    && self.is_subject(subject) =>
            {
                self.region(set)
            }
            (['∉'], [subject, set]) if self.is_subject(subject) => {
                Some(Region::Not(self.region(set)?.into()))
            }
            (&[first, second], [low, subject, high]) => Some(Region::All(vec![
                self.bound(subject, mirrored(first), low)?,
                self.bound(subject, second, high)?,
            ])),
            (&[relation], [left, right]) => {
                self.bound(left, relation, right).or_else(|| self.bound(right, mirrored(relation), left))
            }
            _ => None,
        }
    }

    /// The region of `x < end` or `|x| < end`, and so on.
    fn bound(&mut self, subject: &'a Node, relation: char, end: &Node) -> Option<Region> {
        if subject.kind != Kind::Call(Function::Abs) {
            let is_free = subject.variable().is_none_or(|name| !end.variables().contains(&name));
            return if is_free && self.is_subject(subject) { self.side(relation, end) } else { None };
        }
        let (subject, centre) = match (&subject.parts[0].kind, &subject.parts[0].parts[..]) {
            (Kind::Add, [subject, offset]) if offset.is_constant() => {
                (subject, offset.clone().under(Kind::Negate))
            }
            _ => (&subject.parts[0], Node::exact(0)),
        };
        (self.is_subject(subject) && end.is_constant() && end.kind != Kind::Negate).then_some(())?;
        let above = self.side(relation, &Node::new(Kind::Add, [centre.clone(), end.clone()]))?;
        let sides = vec![above, self.side(mirrored(relation), &centre.minus(end.clone()))?];
        Some(if "<≤≠".contains(relation) { Region::All(sides) } else { Region::Any(sides) })
    }
}

impl Region {
    /// Whether the region holds each of `count` places. Place 2n + 1 is the end point of rank n, and the even
    /// places lie between.
    fn members(&self, ranks: &[usize], count: usize) -> Result<Vec<bool>> {
        let combine = |parts: &[Region], all: bool| {
            parts.iter().try_fold(vec![all; count], |so_far, part| {
                let members = part.members(ranks, count)?;
                Ok(so_far
                    .iter()
                    .zip(members)
                    .map(|(&a, b)| if all { a && b } else { a || b })
                    .collect::<Vec<_>>())
            })
        };
        match self {
            Self::Side(end, orders) => {
                Ok((0..count).map(|place| orders.contains(&place.cmp(&(2 * ranks[*end] + 1)))).collect())
            }
            Self::All(parts) => combine(parts, true),
            Self::Any(parts) => combine(parts, false),
            Self::Not(part) => Ok(part.members(ranks, count)?.into_iter().map(|member| !member).collect()),
            Self::Interval(sides) => {
                Some(combine(sides, true)?).filter(|members| members.contains(&true)).ok_or(Stop::Undefined)
            }
            Self::Listed { parts, or } => {
                let members =
                    parts.iter().map(|part| part.members(ranks, count)).collect::<Result<Vec<_>>>()?;
                let shared: Vec<bool> =
                    (0..count).map(|place| members.iter().all(|part| part[place])).collect();
                let joined = || (0..count).map(|place| members.iter().any(|part| part[place])).collect();
                let result = if !or && shared.contains(&true) { shared } else { joined() };
                let is_guess = |part: &Vec<bool>| *part != result && part.contains(&false);
                if members.contains(&result) && members.iter().any(is_guess) {
                    Err(Stop::Undefined)
                } else {
                    Ok(result)
                }
            }
        }
    }
}

/// For each end point, how many different ones are less.
fn ranks(evaluator: &mut Evaluator, ends: &[Node]) -> Result<Vec<usize>> {
    let values =
        ends.iter().map(|end| evaluator.value(end)?.real().cloned()).collect::<Result<Vec<Real>>>()?;
    let less = |value| {
        values
            .iter()
            .try_fold(0, |less, other| Ok(less + usize::from(evaluator.reals.compare(other, value)?.is_lt())))
    };
    let counts = values.iter().map(less).collect::<Result<Vec<usize>>>()?;
    let distinct = BTreeSet::from_iter(&counts);
    Ok(counts.iter().map(|count| distinct.range::<&usize, _>(..count).count()).collect())
}

impl Judge<'_> {
    /// Whether both read as sets of real numbers, at least one for certain, and those are the same.
    pub(super) fn same_region(&mut self, gold: &Node, answer: &Node) -> bool {
        if !is_region(gold) && !is_region(answer) {
            return false;
        }
        let mut reader = Reader::default();
        let Some(wanted) = reader.region(gold) else { return false };
        let subject = reader.subject.take();
        let Some(given) = reader.region(answer) else { return false };
        if subject.zip(reader.subject).is_some_and(|(a, b)| !self.same_label(a, b)) {
            return false;
        }
        let is_constant = reader.ends.iter().all(Node::is_constant);
        let ends = Node::new(Kind::Bracket('(', ')'), reader.ends);
        let matched = self.holds(&[&ends], |evaluator| {
            let count = 2 * ends.parts.len() + 1;
            evaluator.reals.spend(4 * count * (gold.size + answer.size))?;
            let ranks = ranks(evaluator, &ends.parts)?;
            let (wanted, given) = (wanted.members(&ranks, count)?, given.members(&ranks, count)?);
            // Where end points depend on a variable, two sets that are both empty show nothing.
            if is_constant || wanted.contains(&true) || given.contains(&true) {
                Ok(wanted == given)
            } else {
                Err(Stop::Undefined)
            }
        });
        self.by("same set of numbers", matched)
    }
}
