//! Refusing an answer that hands the problem's own formula back. It has the gold's value, and a policy that was paid
//! for it would never learn to calculate.
//!
//! Disguises are endless, so none is looked for. A problem is open to copying if one of its formulas already has the
//! gold's value, in another form. Only then must an answer be as finished as the gold, and more like it than like
//! that formula.

mod form;
mod formulas;

use super::compare::{Judge, is_label, options};
use super::node::{Kind, Node};
use super::read;
use super::reading::Reading;
use form::Form;

/// The most formulas of a problem that are evaluated. The largest come first.
const MAX_FORMULAS: usize = 64;
/// The most links of a chain of equalities that may hold its result. The last come first.
const MAX_LINKS: usize = 8;

/// Whether `answer`, which has the value of `gold`, leaves undone the work that `problem` sets.
pub(super) fn is_left_undone(problem: &str, gold: &str, answer: &str, tolerance: f64) -> bool {
    let Some((wanted, given)) = tree(gold).zip(tree(answer)) else { return false };
    if options(&wanted).and(options(&given)).is_some() {
        return false;
    }
    // All that evaluates the answer shares one budget. The problem's formulas get their own, which it cannot use up.
    let new_judge = || Judge::new(gold, answer, tolerance);
    let mut judge = new_judge();

    // A chain of equalities is as finished as its best link.
    let links = if matches!(given.kind, Kind::Relation(_)) { &given.parts[..] } else { &[] };
    if !matches!(wanted.kind, Kind::Relation(_)) && restates_condition(problem, links) {
        return true;
    }
    let results = links.iter().rev().take(MAX_LINKS).filter(|link| judge.same_answer(&wanted, link));
    let (goal, results) = (Form::of(&wanted), Vec::from_iter(results.chain([&given]).map(Form::of)));
    if results.contains(&goal) {
        return false;
    }
    let is_unfinished = |formula: &Node| {
        let start = Form::of(formula);
        start != goal && !results.iter().any(|result| result.is_worked_out(&start, &goal))
    };
    let mut suspects = formulas::of(problem).into_iter().filter(is_unfinished).take(MAX_FORMULAS);
    // An equation may match the gold only once it is rearranged, as the answer has it.
    suspects.any(|formula| {
        new_judge().same_answer(&wanted, &formula) || !links.is_empty() && judge.same_answer(&given, &formula)
    })
}

/// In the first of its meanings that has one.
fn tree(text: &str) -> Option<Node> {
    let Reading { tree, doubts, .. } = read(text)?;
    tree.or_else(|| doubts.subsets().find_map(|second| Reading::new(text, second).tree))
}

/// Whether a chain has an equation that the problem gives, such as `x + 2y = 4`, whose right side is the gold by chance.
fn restates_condition(problem: &str, links: &[Node]) -> bool {
    let is_condition = |sides: &[Node]| !is_label(&sides[0]) && !sides[0].is_constant();
    let is_restated = |formula: Node| {
        matches!(formula.kind, Kind::Relation(_))
            && is_condition(&formula.parts)
            && links.windows(formula.parts.len()).any(|sides| sides == formula.parts)
    };
    links.windows(2).any(is_condition) && formulas::of(problem).into_iter().any(is_restated)
}
