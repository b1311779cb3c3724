//! Whether two trees are the same answer. The two are not alike: the gold says what form is asked for.

mod collection;
mod region;
mod relation;
mod scalar;

use super::eval::{self, Calculator, Evaluator, Stop};
use super::node::{Kind, Node};
pub use relation::{Assignment, is_label};

/// Compares trees for one verdict, on one budget.
pub struct Judge<'a> {
    reals: Calculator,
    /// The gold's and the answer's text, which seed the points that variables are tried at.
    texts: (&'a str, &'a str),
    seed: Option<u64>,
    /// The relative difference that two numbers may have.
    tolerance: f64,
    /// Whether some comparison was too costly, so that "different" only means "not shown to be the same".
    pub gave_up: bool,
    /// The loosest rule that a match has needed.
    pub rule: &'static str,
}

impl<'a> Judge<'a> {
    pub fn new(gold: &'a str, answer: &'a str, tolerance: f64) -> Self {
        let texts = (gold, answer);
        Self { reals: Calculator::new(), texts, seed: None, tolerance, gave_up: false, rule: "same value" }
    }

    /// Compares whole answers.
    pub fn same_answer(&mut self, gold: &Node, answer: &Node) -> bool {
        self.same_options(gold, answer).unwrap_or_else(|| self.same(gold, answer))
    }

    fn same(&mut self, gold: &Node, answer: &Node) -> bool {
        if self.reals.spend(200 + 60 * (gold.size + answer.size)).is_err() {
            self.gave_up = true;
            return false;
        }
        if gold == answer || self.same_region(gold, answer) {
            return true;
        }
        let families = [gold, answer].map(relation::family);
        if families.iter().any(Option::is_some)
            && self.same(families[0].unwrap_or(gold), families[1].unwrap_or(answer))
        {
            return true;
        }
        match (&gold.kind, &answer.kind) {
            (Kind::List { .. } | Kind::Set, _) | (_, Kind::List { .. } | Kind::Set) => {
                self.same_collection(gold, answer)
            }
            (Kind::Relation(_), _) | (_, Kind::Relation(_)) => self.same_statement(gold, answer),
            (Kind::Measure(_), _) | (_, Kind::Measure(_)) => self.same_quantity(gold, answer),
            _ if collection::is_array(gold) || collection::is_array(answer) => self.same_array(gold, answer),
            (Kind::Union, Kind::Union) | (Kind::Intersection, Kind::Intersection) => {
                self.in_any_order(&gold.parts, &answer.parts)
            }
            (Kind::Difference, Kind::Difference) => self.in_order(&gold.parts, &answer.parts),
            (Kind::SetBuilder, Kind::SetBuilder) => self.same_builder(gold, answer),
            _ if [gold, answer]
                .iter()
                .any(|node| matches!(node.kind, Kind::Text(_)) || region::is_region(node)) =>
            {
                false
            }
            _ => self.same_quantity(gold, answer),
        }
    }

    fn in_order<'n>(
        &mut self,
        gold: impl IntoIterator<Item = &'n Node>,
        answer: impl IntoIterator<Item = &'n Node>,
    ) -> bool {
        let mut answer = answer.into_iter();
        gold.into_iter().all(|gold| answer.next().is_some_and(|answer| self.same(gold, answer)))
            && answer.next().is_none()
    }

    /// Whether each of `gold` has a partner of its own in `answer`, with none left over.
    fn in_any_order(&mut self, gold: &[Node], answer: &[Node]) -> bool {
        let mut left: Vec<&Node> = answer.iter().collect();
        gold.len() == answer.len()
            && gold.iter().all(|gold| {
                // One that is written alike is the best partner, and the cheapest to find.
                let partner = left.iter().take(64).position(|answer| gold == *answer);
                partner
                    .or_else(|| left.iter().position(|answer| self.same(gold, answer)))
                    .map(|at| left.remove(at))
                    .is_some()
            })
    }

    /// Whether `test` passes wherever the variables of `nodes` are tried.
    fn holds(&mut self, nodes: &[&Node], test: impl FnMut(&mut Evaluator) -> eval::Result<bool>) -> bool {
        let seed = || *self.seed.get_or_insert_with(|| eval::hash(self.texts));
        let result = eval::holds(&mut self.reals, nodes, seed, test);
        self.gave_up |= result == Err(Stop::TooCostly);
        result == Ok(true)
    }

    /// Records the rule by which something matched, if it did.
    fn by(&mut self, rule: &'static str, matched: bool) -> bool {
        if matched {
            self.rule = rule;
        }
        matched
    }

    /// Compares answers to a multiple-choice question, if that is what they are.
    fn same_options(&mut self, gold: &Node, answer: &Node) -> Option<bool> {
        let values = [gold, answer].map(|node| match node.kind {
            Kind::Choice(_) => node.parts.first(),
            _ => Some(node),
        });
        let Some(wanted) = options(gold) else {
            if let Some(run) = letter_run(gold)
                && answer.parts.len() > 1
                && options(answer).is_some()
            {
                return Some(
                    self.by("same choice", answer.parts.iter().map(option).eq(run.into_iter().map(Some))),
                );
            }
            return matches!(answer.kind, Kind::Choice(_))
                .then(|| values[1].is_some_and(|value| self.same(gold, value)));
        };
        let given = options(answer).or_else(|| match &answer.kind {
            Kind::Variable(name) if name.len() == 1 => Some(vec![name.to_ascii_uppercase().chars().next()?]),
            _ => letter_run(answer),
        });
        match (given, values) {
            (Some(mut given), _) => {
                given.sort_unstable();
                Some(self.by("same choice", given == wanted))
            }
            (None, [Some(value), _]) if matches!(gold.kind, Kind::Choice(_)) => {
                Some(self.same(value, answer))
            }
            (None, _) => None,
        }
    }
}

fn option(node: &Node) -> Option<char> {
    match &node.kind {
        Kind::Choice(letter) => Some(*letter),
        Kind::Variable(name) => name.parse().ok().filter(|letter| ('A'..='J').contains(letter)),
        _ => None,
    }
}

/// The letters of options that are run together, as in `AC` and `ACD`.
fn letter_run(node: &Node) -> Option<Vec<char>> {
    match &node.kind {
        Kind::Multiply => node.parts.iter().map(option).collect(),
        Kind::Text(run) => Some(run.to_ascii_uppercase().chars().collect()),
        _ => None,
    }
}

/// The letters, sorted, if this names one or more options of a multiple-choice question.
pub fn options(node: &Node) -> Option<Vec<char>> {
    let mut letters = match node.kind {
        Kind::List { .. } => node.parts.iter().map(option).collect::<Option<_>>()?,
        _ => vec![option(node)?],
    };
    letters.sort_unstable();
    Some(letters)
}
