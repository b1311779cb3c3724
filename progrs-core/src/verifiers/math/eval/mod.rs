//! The values of expressions, and whether a statement about them holds wherever it is tried.

mod complex;
mod functions;
mod points;
mod real;

use dashu::rational::RBig;

pub use complex::Complex;
pub use points::hash;
pub use real::{Calculator, Real, Result, Stop};

use super::lex::token::{Function, OVERLINE};
use super::node::{Kind, Node};
use points::Points;
use real::FIRST_PRECISION;

/// The most terms in a sum or product.
const MAX_TERMS: i64 = 10_000;

/// The precision past which a point is given up, since another will do.
const MAX_SAMPLED_PRECISION: usize = 2048;

/// Evaluates expressions at one point.
pub struct Evaluator<'a> {
    pub reals: &'a mut Calculator,
    points: Points,
    /// Which point variables are taken at.
    pub point: u64,
    /// Variables that are held at a value, innermost last.
    pub bound: Vec<(String, Complex)>,
    /// Whether an even root or a logarithm of a negative number was taken.
    left_reals: bool,
}

/// Whether `test` passes at every point for the variables of `nodes`.
///
/// Points where it is undefined are passed over. So are those outside the real domain of a root or a
/// logarithm, if enough others remain: that makes ln x² equal to 2 ln x.
pub fn holds(
    reals: &mut Calculator,
    nodes: &[&Node],
    seed: impl FnOnce() -> u64,
    mut test: impl FnMut(&mut Evaluator) -> Result<bool>,
) -> Result<bool> {
    const ENOUGH: u32 = 4;
    let points = Points::new(nodes, seed);
    let mut evaluator = Evaluator { reals, points, point: 0, bound: Vec::new(), left_reals: false };
    if points.constant {
        return evaluator.settle(0, &mut test);
    }
    let refusals = evaluator.reals.refusals;
    let (mut inside, mut outside, mut fails_outside, mut stop) = (0, 0, false, Stop::Undefined);
    for point in 0..points.count() {
        match evaluator.settle(point, &mut test) {
            Ok(false) if !evaluator.left_reals || points.absolute => return Ok(false),
            Ok(false) => fails_outside = true,
            Ok(true) if evaluator.left_reals => outside += 1,
            Ok(true) => inside += 1,
            // The budget has cut the sample short. Smooth functions that agree at a few points agree everywhere.
            Err(_) if evaluator.reals.refusals > refusals => {
                return if inside >= ENOUGH && !points.has_steps { Ok(true) } else { Err(Stop::TooCostly) };
            }
            Err(Stop::TooCostly) => stop = Stop::TooCostly,
            Err(Stop::Undefined) => {}
        }
    }
    if inside >= 2 || !fails_outside && inside + outside >= ENOUGH {
        Ok(true)
    } else if fails_outside {
        Ok(false)
    } else {
        Err(stop)
    }
}

impl Evaluator<'_> {
    /// The result of `test` at a precision that is high enough to trust it.
    fn settle(&mut self, point: u64, test: &mut impl FnMut(&mut Self) -> Result<bool>) -> Result<bool> {
        self.reals.precision = FIRST_PRECISION;
        let mut failed_before = false;
        loop {
            (self.point, self.reals.demand, self.left_reals) = (point, 0, false);
            self.bound.clear();
            let result = test(self);
            let needed = 4 * self.reals.demand;
            if needed <= self.reals.precision || result == Err(Stop::TooCostly) {
                return if failed_before && result == Err(Stop::TooCostly) && self.points.constant {
                    Ok(false)
                } else {
                    result
                };
            }
            if needed > MAX_SAMPLED_PRECISION && !self.points.constant {
                return Err(Stop::TooCostly);
            }
            failed_before = result == Ok(false);
            self.reals.precision = (needed + 1).next_multiple_of(FIRST_PRECISION);
        }
    }

    pub fn value(&mut self, node: &Node) -> Result<Complex> {
        self.reals.spend(100)?;
        match (&node.kind, &node.parts[..]) {
            (Kind::Number { value, .. }, _) => Ok(Real::Exact(value.clone()).into()),
            (Kind::Based { .. }, [value]) => self.value(value),
            (Kind::Pi, _) => Ok(self.reals.pi()?.into()),
            (Kind::Variable(name), _) => self.variable(name),
            (Kind::Negate, [x]) => Ok(self.value(x)?.negated()),
            (Kind::Add, terms) => self.fold(terms, Complex::ZERO, Self::add),
            (Kind::Multiply, factors) => self.fold(factors, Complex::ONE, Self::multiply),
            (Kind::Reciprocal, _) => self.fold(&node.parts, Complex::ONE, Self::divide),
            (Kind::Power, [base, exponent]) => {
                let exponent = self.value(exponent)?;
                if base.variable() == Some("e") && self.bound.iter().all(|(name, _)| name != "e") {
                    return self.exp(&exponent);
                }
                let base = self.value(base)?;
                self.power(&base, &exponent)
            }
            (Kind::Percent, [x]) => {
                let x = self.value(x)?;
                self.divide(&x, &Real::of(100).into())
            }
            (Kind::Degrees, [x]) => {
                let (x, pi) = (self.value(x)?, self.reals.pi()?);
                let turned = self.scale(&x, &pi)?;
                self.divide(&turned, &Real::of(180).into())
            }
            (Kind::Call(function), arguments) => self.call_on(*function, arguments),
            (Kind::Apply(name), [x])
                if name.starts_with(OVERLINE) && x.any(&|part| part.variable() == Some("i")) =>
            {
                Ok(self.value(x)?.conjugate())
            }
            (Kind::Apply(name), arguments) => self.unnamed(name, arguments),
            (Kind::Series { index, product }, [first, last, term]) => {
                self.series(index, *product, [first, last], term)
            }
            _ => Err(Stop::Undefined),
        }
    }

    /// The value of `a − b`.
    pub fn difference(&mut self, a: &Node, b: &Node) -> Result<Complex> {
        let (a, b) = (self.value(a)?, self.value(b)?);
        self.subtract(&a, &b)
    }

    fn fold(
        &mut self,
        nodes: &[Node],
        start: Complex,
        operation: fn(&mut Self, &Complex, &Complex) -> Result<Complex>,
    ) -> Result<Complex> {
        nodes.iter().try_fold(start, |total, node| {
            let value = self.value(node)?;
            operation(self, &total, &value)
        })
    }

    fn call_on(&mut self, function: Function, arguments: &[Node]) -> Result<Complex> {
        let values = arguments.iter().map(|argument| self.value(argument)).collect::<Result<Vec<_>>>()?;
        self.call(function, &values)
    }

    fn variable(&mut self, name: &str) -> Result<Complex> {
        self.reals.spend(300 + 4 * name.len() + 8 * self.bound.len())?;
        match self.bound.iter().rfind(|(bound, _)| bound == name) {
            Some((_, value)) => Ok(value.clone()),
            None if name == "i" => Ok(Complex::I),
            None if name == "e" => self.exp(&Complex::ONE),
            None if self.points.constant => Err(Stop::Undefined),
            None => Ok(Real::Exact(self.points.value(name, self.point)).into()),
        }
    }

    /// A function that is known only by name, as a quadratic with no symmetry that depends on that name.
    fn unnamed(&mut self, name: &str, arguments: &[Node]) -> Result<Complex> {
        self.reals.spend(4 * name.len() * (arguments.len() + 2))?;
        let points = self.points;
        let coefficient = |index| Real::Exact(points.coefficient(name, index));
        let mut linear = Complex::from(coefficient(0));
        for (index, argument) in arguments.iter().enumerate() {
            let value = self.value(argument)?;
            let term = self.scale(&value, &coefficient(index + 2))?;
            linear = self.add(&linear, &term)?;
        }
        let square = self.multiply(&linear, &linear)?;
        self.add(&square, &coefficient(1).into())
    }

    fn series(&mut self, index: &str, product: bool, bounds: [&Node; 2], term: &Node) -> Result<Complex> {
        let mut bound = |node| {
            let value = self.value(node)?;
            i32::try_from(self.integer(&value)?).map(i64::from).map_err(|_| Stop::TooCostly)
        };
        let (first, last) = (bound(bounds[0])?, bound(bounds[1])?);
        if last - first >= MAX_TERMS {
            return Err(Stop::TooCostly);
        }
        (first..=last).try_fold(if product { Complex::ONE } else { Complex::ZERO }, |total, at| {
            self.bound.push((index.into(), Real::Exact(RBig::from(at)).into()));
            let value = self.value(term);
            self.bound.pop();
            if product { self.multiply(&total, &value?) } else { self.add(&total, &value?) }
        })
    }
}
