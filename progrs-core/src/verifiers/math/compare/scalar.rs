//! Single values: expressions, and the rules for rounding, per cent, degrees, units, bases, ratios and times.

use dashu::integer::UBig;
use dashu::rational::RBig;

use super::Judge;
use crate::verifiers::math::eval::{Evaluator, Real, Result};
use crate::verifiers::math::lex::token::Function;
use crate::verifiers::math::node::{Kind, Node};
use crate::verifiers::math::parse::decimal;
use crate::verifiers::math::units::Unit;

/// A number as it was written out in decimals.
struct Decimal<'a> {
    mantissa: &'a RBig,
    places: usize,
}

impl<'a> Decimal<'a> {
    /// The numeral of `0.667`, `−66.7%` or `6.67 × 10⁻¹`.
    fn of(node: &'a Node) -> Option<Self> {
        match (&node.kind, &node.parts[..]) {
            (Kind::Number { value, places }, _) if *places > 0 || value.is_int() => {
                Some(Self { mantissa: value, places: *places })
            }
            (Kind::Negate | Kind::Percent | Kind::Degrees | Kind::Measure(_), [inner]) => Self::of(inner),
            (Kind::Multiply, [mantissa, Node { kind: Kind::Power, parts, .. }])
                if parts[0] == Node::exact(10) =>
            {
                Self::of(mantissa)
            }
            _ => None,
        }
    }

    /// The digits as a whole number: 667 for 0.667.
    fn digits(&self) -> RBig {
        self.mantissa * RBig::from(10).pow(self.places as isize)
    }

    /// Whether a gold that is written so may have been rounded. Halves, quarters and eighths are taken as exact.
    fn may_be_rounded_gold(&self) -> bool {
        !(self.mantissa * RBig::from(8)).is_int() && self.digits() >= RBig::from(100)
    }

    /// Whether an answer that is written so is precise enough to stand for an exact gold.
    fn is_precise_answer(&self) -> bool {
        self.places >= 6 && self.digits() >= RBig::from(1000)
    }

    /// The relative error of a number that is off by `units` in its last place.
    fn error(&self, units: RBig) -> Option<RBig> {
        Some(self.digits()).filter(|digits| !digits.is_zero()).map(|digits| units / digits)
    }

    fn is_float(&self) -> bool {
        (RBig::from(10u64.pow(14))..RBig::from(10u64.pow(17))).contains(&self.digits())
    }

    /// The relative error that rounding leaves, or that of a 64-bit float if it is printed like one.
    fn rounding_error(&self) -> Option<RBig> {
        let error = self.error(RBig::ONE / RBig::from(2))?;
        Some(if self.is_float() { error.max(RBig::from(f64::EPSILON.recip() as u64).pow(-1)) } else { error })
    }
}

/// Whether `value` differs from `reference` by less than the fraction `error` of it.
fn is_within(evaluator: &mut Evaluator, value: &Node, reference: &Node, error: &RBig) -> Result<bool> {
    let (difference, reference) = (evaluator.difference(value, reference)?, evaluator.value(reference)?);
    let (distance, size) = (evaluator.modulus(&difference)?, evaluator.modulus(&reference)?);
    let allowed = evaluator.reals.multiply(&size, &Real::Exact(error.clone()))?;
    Ok(evaluator.reals.compare(&distance, &allowed)?.is_lt())
}

/// Whether no decimal writes the value in full.
fn never_terminates(evaluator: &mut Evaluator, node: &Node) -> Result<bool> {
    let Real::Exact(value) = evaluator.value(node)?.re else { return Ok(true) };
    Ok(!(UBig::from(10u8).pow(64) % value.denominator()).is_zero())
}

/// The sign of an infinity.
pub fn infinity(node: &Node) -> Option<i8> {
    match (&node.kind, &node.parts[..]) {
        (Kind::Infinity, _) => Some(1),
        (Kind::Negate, [inner]) => infinity(inner).map(|sign| -sign),
        _ => None,
    }
}

/// `node` with its per cent or degree signs left off.
fn without(mark: &Kind, node: &Node) -> Node {
    node.replace(&|part| (part.kind == *mark).then(|| without(mark, &part.parts[0])))
}

impl Judge<'_> {
    pub(super) fn same_quantity(&mut self, gold: &Node, answer: &Node) -> bool {
        match ((&gold.kind, &gold.parts[..]), (&answer.kind, &answer.parts[..])) {
            ((Kind::Measure(wanted), [gold]), (Kind::Measure(given), [answer])) => {
                match given.in_terms_of(wanted) {
                    Some(factor) if factor.is_one() => self.same(gold, answer),
                    Some(factor) => {
                        let matched = self.same(gold, &answer.clone().times(Node::exact(factor)));
                        self.by("same value in another unit", matched)
                    }
                    None => false,
                }
            }
            ((Kind::Measure(unit), [value]), _) => self.same_magnitude(unit, value, answer),
            (_, (Kind::Measure(unit), [value])) => self.same_magnitude(unit, gold, value),
            ((Kind::Clock { .. } | Kind::Ratio, _), _) | (_, (Kind::Clock { .. } | Kind::Ratio, _)) => {
                self.same_colons(gold, answer)
            }
            ((Kind::Residue, [a, modulus]), (Kind::Residue, [b, other])) => {
                let remainder =
                    Node::new(Kind::Call(Function::Mod), [a.clone().minus(b.clone()), modulus.clone()]);
                self.same(modulus, other) && self.same_value(&remainder, &Node::exact(0))
            }
            ((Kind::Residue, [residue, _]), _) => residue.whole().is_some() && self.same(residue, answer),
            (_, (Kind::Residue, [residue, _])) => residue.whole().is_some() && self.same(gold, residue),
            ((Kind::Negate, [gold]), (Kind::Negate, [answer])) if matches!(gold.kind, Kind::Based { .. }) => {
                self.same(gold, answer)
            }
            // A gold in another base asks for those digits.
            ((Kind::Based { digits }, value), (kind, parts)) => match kind {
                Kind::Based { digits: given } => {
                    given.trim_start_matches('0') == digits.trim_start_matches('0') && value == parts
                }
                Kind::Number { value, .. } => {
                    let matched = decimal(digits).is_some_and(|(written, _)| written == *value);
                    self.by("same digits, without the base", matched)
                }
                _ => false,
            },
            _ => {
                self.same_value(gold, answer)
                    || self.same_without_mark(gold, answer)
                    || self.same_up_to_naming(gold, answer)
            }
        }
    }

    /// Compares two values of which one came with `unit`.
    fn same_magnitude(&mut self, unit: &Unit, gold: &Node, answer: &Node) -> bool {
        let is_marked = [gold, answer].iter().any(|node| matches!(node.kind, Kind::Degrees | Kind::Percent));
        let matched = match unit.is_radians() {
            true => self.same_value(gold, answer),
            false => !(is_marked && unit.excludes_marks()) && self.same(gold, answer),
        };
        self.by("same value, with a unit on one side", matched)
    }

    /// Ratios and times. Two that both look like times are compared as times.
    fn same_colons(&mut self, gold: &Node, answer: &Node) -> bool {
        if let (Kind::Clock { afternoon: a }, Kind::Clock { afternoon: b }) = (&gold.kind, &answer.kind) {
            let fields = |clock: &Node, afternoon: &Option<bool>| {
                let field = |at: usize| {
                    clock
                        .parts
                        .get(at)
                        .and_then(|field| u8::try_from(field.whole()?.numerator()).ok())
                        .unwrap_or(0)
                };
                let hours = afternoon.map_or(field(0), |afternoon| field(0) % 12 + 12 * u8::from(afternoon));
                [[hours, field(1), field(2)], [field(0), field(1), field(2)]]
            };
            let ([full_a, written_a], [full_b, written_b]) = (fields(gold, a), fields(answer, b));
            return full_a == full_b || a.is_none() != b.is_none() && written_a == written_b;
        }
        let terms = |node: &Node| match node.kind {
            Kind::Clock { afternoon: Some(_) } => None,
            Kind::Clock { .. } if node.parts[1].whole().is_some_and(|minutes| *minutes < RBig::from(10)) => {
                None
            }
            Kind::Clock { .. } | Kind::Ratio => {
                Some(node.parts[1..].iter().map(|term| node.parts[0].clone().over(term.clone())).collect())
            }
            _ => Some(vec![node.clone()]),
        };
        terms(gold).zip(terms(answer)).is_some_and(|(gold, answer)| self.in_order(&gold, &answer))
    }

    /// Whether two expressions have one value, exactly or by the rules for decimals.
    pub(super) fn same_value(&mut self, gold: &Node, answer: &Node) -> bool {
        if infinity(gold).is_some() || infinity(answer).is_some() {
            return infinity(gold) == infinity(answer);
        }
        let gave_up_before = std::mem::take(&mut self.gave_up);
        let equal =
            self.holds(&[gold, answer], |evaluator| Ok(evaluator.difference(gold, answer)?.is_zero()));
        let too_costly = self.gave_up;
        self.gave_up |= gave_up_before;
        if equal || too_costly {
            return equal || self.same_parts(gold, answer);
        }
        if let Some(tolerance) = RBig::try_from(self.tolerance).ok().filter(|tolerance| !tolerance.is_zero())
            && gold.is_constant()
            && self.holds(&[answer], |evaluator| is_within(evaluator, answer, gold, &tolerance))
        {
            return self.by("within the tolerance", true);
        }
        let rounded_gold = Decimal::of(gold).filter(Decimal::may_be_rounded_gold);
        let rounded_answer = Decimal::of(answer).filter(Decimal::is_precise_answer);
        let matched = [(rounded_gold, gold, answer), (rounded_answer, answer, gold)].into_iter().any(
            |(decimal, rounded, exact)| {
                // A float's last digits are noise, as in 0.30000000000000004.
                let is_noisy =
                    decimal.as_ref().is_some_and(|decimal| decimal.is_float() && decimal.places > 10);
                decimal.and_then(|decimal| decimal.rounding_error()).is_some_and(|error| {
                    self.holds(&[exact], |evaluator| {
                        Ok((is_noisy || never_terminates(evaluator, exact)?)
                            && is_within(evaluator, exact, rounded, &error)?)
                    })
                })
            },
        );
        self.by("same value after rounding", matched)
    }

    /// Compares values that are too large to work out, such as power towers, piece by piece.
    fn same_parts(&mut self, gold: &Node, answer: &Node) -> bool {
        let tolerance = std::mem::take(&mut self.tolerance);
        let matched = gold.kind == answer.kind
            && !gold.parts.is_empty()
            && match gold.kind {
                Kind::Add | Kind::Multiply => self.in_any_order(&gold.parts, &answer.parts),
                _ => self.in_order(&gold.parts, &answer.parts),
            };
        self.tolerance = tolerance;
        matched
    }

    /// Whether the two agree once a per cent or degree sign that only one has is left off.
    fn same_without_mark(&mut self, gold: &Node, answer: &Node) -> bool {
        let marks = |node: &Node| (node.has(&Kind::Percent), node.has(&Kind::Degrees));
        let is_function = |node: &Node| matches!(node.kind, Kind::Call(_));
        let matched = match (marks(gold), marks(answer)) {
            ((true, false), (false, false)) => self.same_value(&without(&Kind::Percent, gold), answer),
            // A gold below 1 is a proportion, so that 0.5% is not a way to write it.
            ((false, false), (true, false)) => {
                let is_proportion = |evaluator: &mut Evaluator| {
                    let size = evaluator.value(gold)?.re.abs();
                    Ok(evaluator.reals.compare(&size, &Real::ONE)?.is_lt())
                };
                !self.holds(&[gold], is_proportion) && self.same_value(gold, &without(&Kind::Percent, answer))
            }
            ((false, true), (false, false)) => {
                !gold.any(&is_function) && self.same_value(&without(&Kind::Degrees, gold), answer)
            }
            ((false, false), (false, true)) => {
                !gold.has(&Kind::Pi) && self.same_value(gold, &without(&Kind::Degrees, answer))
            }
            _ => false,
        };
        self.by("same number, with % or ° on one side", matched)
    }

    /// Whether the two differ only in the letter for √−1, an arbitrary constant, or the integer in `kπ`.
    fn same_up_to_naming(&mut self, gold: &Node, answer: &Node) -> bool {
        let (wanted, given) = (gold.variables(), answer.variables());
        if let [unit @ ("j" | "I")] = given[..]
            && wanted.is_empty()
            && gold.any(&|node| node.variable() == Some("i"))
        {
            return self.same_value(gold, &answer.renamed(&[(unit, "i")]));
        }
        let only = |names: &[&str], others: &[&str]| match names
            .iter()
            .filter(|name| others.binary_search(name).is_err())
            .collect::<Vec<_>>()[..]
        {
            [name] => Some(name.to_string()),
            _ => None,
        };
        let Some((to, from)) = only(&wanted, &given).zip(only(&given, &wanted)) else { return false };
        let both_among = |names: &[&str]| names.contains(&to.as_str()) && names.contains(&from.as_str());
        let is_arbitrary = both_among(&["c", "C", "k", "K"]) && wanted.len() > 1
            || both_among(&["k", "n", "m"]) && (gold.has(&Kind::Pi) || gold.has(&Kind::Degrees));
        is_arbitrary && self.same_value(gold, &answer.renamed(&[(&from, &to)]))
    }

    /// Whether `decimal` is a numeral, and `exact` is within one in its last place.
    pub(super) fn approximates(&mut self, decimal: &Node, exact: &Node) -> bool {
        Decimal::of(decimal)
            .and_then(|decimal| decimal.error(RBig::ONE))
            .is_some_and(|error| self.is_near(decimal, exact, &error))
    }

    /// Whether two magnitudes differ by less than the fraction `error`, whatever units they carry.
    pub(super) fn is_near(&mut self, reference: &Node, value: &Node, error: &RBig) -> bool {
        let magnitude = |node: &'_ Node| {
            if let Kind::Measure(_) = node.kind { node.parts[0].clone() } else { node.clone() }
        };
        let (reference, value) = (magnitude(reference), magnitude(value));
        let bare = [&reference, &value].map(|node| without(&Kind::Degrees, node));
        [[&reference, &value], bare.each_ref()].into_iter().any(|[reference, value]| {
            self.holds(&[reference, value], |evaluator| is_within(evaluator, value, reference, error))
        })
    }
}
