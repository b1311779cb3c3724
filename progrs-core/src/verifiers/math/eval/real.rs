//! Real arithmetic on a budget: exact while values are rational, and at high precision after that.
//!
//! A difference that rounding alone could explain is taken to be exactly zero. That is sound only while
//! the precision is well above the finest detail in the calculation, so each operation records in
//! [`Calculator::demand`] how many bits it needs, and the caller repeats a calculation that had too few.

use std::cmp::Ordering;
use std::sync::LazyLock;

use dashu::base::{BitTest, Inverse, NthRoot, Sign, UnsignedAbs};
use dashu::float::round::mode::HalfEven;
use dashu::float::{ConstCache, Context, FpResult, Repr};
use dashu::integer::{IBig, UBig};
use dashu::rational::RBig;

type Float = dashu::float::FBig<HalfEven>;

/// The precision of a first attempt, in bits.
pub const FIRST_PRECISION: usize = 256;

/// The most bits in an exact number, and in the magnitude of an inexact one.
const MAX_BITS: usize = 1 << 20;

/// The work that one verdict may take. A unit is about a nanosecond, or one product of machine words.
const BUDGET: usize = 20_000_000;

/// The work of one exponential, logarithm or sine at the first precision.
const TRANSCENDENTAL: usize = 80_000;

/// Why there is no value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// There is none, as for 1/0.
    Undefined,
    /// It is too large, or the budget is spent.
    TooCostly,
}

pub type Result<T> = std::result::Result<T, Stop>;

#[derive(Clone, Debug)]
pub enum Real {
    Exact(RBig),
    /// Finite, and never zero.
    Rounded(Repr<2>),
}

impl Real {
    pub const ZERO: Self = Self::Exact(RBig::ZERO);
    pub const ONE: Self = Self::Exact(RBig::ONE);

    pub fn of(value: impl Into<RBig>) -> Self {
        Self::Exact(value.into())
    }

    pub fn is_zero(&self) -> bool {
        matches!(self, Self::Exact(value) if value.is_zero())
    }

    pub fn is_negative(&self) -> bool {
        Sign::Negative
            == match self {
                Self::Exact(value) => value.sign(),
                Self::Rounded(value) => value.sign(),
            }
    }

    pub fn negated(self) -> Self {
        match self {
            Self::Exact(value) => Self::Exact(-value),
            Self::Rounded(value) => Self::Rounded(-value),
        }
    }

    pub fn abs(self) -> Self {
        if self.is_negative() { self.negated() } else { self }
    }

    /// The base-2 logarithm of the absolute value, to within one.
    fn magnitude(&self) -> isize {
        match self {
            Self::Exact(value) => {
                value.numerator().bit_len() as isize - value.denominator().bit_len() as isize
            }
            Self::Rounded(value) => value.significand().bit_len() as isize + value.exponent(),
        }
    }
}

fn bits(value: &RBig) -> usize {
    value.numerator().bit_len() + value.denominator().bit_len()
}

fn words(value: &RBig) -> usize {
    bits(value) / 64 + 1
}

/// The cost of reducing a fraction made from `a` and `b`.
fn reduction(a: &RBig, b: &RBig) -> usize {
    let is_small = words(a).min(words(b)) == 1;
    if is_small {
        20 * (words(a) + words(b))
    } else {
        (words(a) + words(b)) * (2 * (words(a) + words(b)) + 200)
    }
}

/// The state that the operations of one verdict share.
pub struct Calculator {
    /// The bits that inexact results are rounded to.
    pub precision: usize,
    /// The bits of the finest detail, or of the deepest cancellation, that rounding has met.
    pub demand: usize,
    /// How often the budget has not covered an operation.
    pub refusals: usize,
    work_left: usize,
    constants: ConstCache,
}

impl Calculator {
    pub fn new() -> Self {
        Self {
            precision: FIRST_PRECISION,
            demand: 0,
            refusals: 0,
            work_left: BUDGET,
            constants: ConstCache::new(),
        }
    }

    /// Takes work from the budget, before it is done.
    pub fn spend(&mut self, work: usize) -> Result<()> {
        let left = self.work_left.checked_sub(work);
        self.refusals += usize::from(left.is_none());
        self.work_left = left.ok_or(Stop::TooCostly)?;
        Ok(())
    }

    fn context(&self) -> Context<HalfEven> {
        Context::new(self.precision)
    }

    /// Pays for an inexact operation that costs `work` at the first precision.
    fn spend_rounded(&mut self, work: usize) -> Result<()> {
        let scale = self.precision.div_ceil(FIRST_PRECISION);
        self.spend(work.saturating_mul(scale).saturating_mul(scale.div_ceil(2)))
    }

    fn need(&mut self, bits: usize) {
        self.demand = self.demand.max(bits);
    }

    fn float(&mut self, x: &Real) -> Result<Repr<2>> {
        match x {
            Real::Rounded(value) => Ok(value.clone()),
            Real::Exact(value) => {
                let twos = value.numerator().trailing_zeros().unwrap_or(0)
                    + value.denominator().trailing_zeros().unwrap_or(0);
                // Precision is four times the demand, which then keeps twice these bits.
                self.need((bits(value) - twos) / 2);
                self.spend(300 + words(value) * (self.precision / 16))?;
                Ok(value.to_float::<HalfEven, 2>(self.precision).value().into_repr())
            }
        }
    }

    fn finish(result: FpResult<Float>) -> Result<Real> {
        let value = result.map_err(|_| Stop::TooCostly)?.value().into_repr();
        match value {
            _ if value.is_infinite() => Err(Stop::Undefined),
            _ if value.significand().is_zero() => Ok(Real::ZERO),
            _ if value.exponent().unsigned_abs() > MAX_BITS => Err(Stop::TooCostly),
            _ => Ok(Real::Rounded(value)),
        }
    }

    /// Zero, if `result` is no more than the rounding error of operands of the magnitude `scale`.
    fn without_noise(&mut self, result: Real, scale: isize) -> Real {
        let lost = (scale - result.magnitude()).max(0) as usize;
        if result.is_zero() || lost > self.precision / 4 * 3 {
            return Real::ZERO;
        }
        self.need(lost);
        result
    }

    pub fn add(&mut self, a: &Real, b: &Real) -> Result<Real> {
        if let (Real::Exact(a), Real::Exact(b)) = (a, b) {
            self.spend(
                40 + if a.is_int() && b.is_int() { 2 * (words(a) + words(b)) } else { reduction(a, b) },
            )?;
            return Ok(Real::Exact(a + b));
        }
        if a.is_zero() || b.is_zero() {
            return Ok(if a.is_zero() { b } else { a }.clone());
        }
        self.spend_rounded(200)?;
        self.need(a.magnitude().abs_diff(b.magnitude()));
        let sum = Self::finish(self.context().add(&self.float(a)?, &self.float(b)?))?;
        Ok(self.without_noise(sum, a.magnitude().max(b.magnitude())))
    }

    pub fn subtract(&mut self, a: &Real, b: &Real) -> Result<Real> {
        self.add(a, &b.clone().negated())
    }

    pub fn compare(&mut self, a: &Real, b: &Real) -> Result<Ordering> {
        Ok(match self.subtract(a, b)? {
            difference if difference.is_zero() => Ordering::Equal,
            difference if difference.is_negative() => Ordering::Less,
            _ => Ordering::Greater,
        })
    }

    pub fn multiply(&mut self, a: &Real, b: &Real) -> Result<Real> {
        match (a, b) {
            _ if a.is_zero() || b.is_zero() => Ok(Real::ZERO),
            (Real::Exact(a), Real::Exact(b)) if bits(a) + bits(b) > MAX_BITS => Err(Stop::TooCostly),
            (Real::Exact(a), Real::Exact(b)) => {
                self.spend(
                    60 + if a.is_int() && b.is_int() { 2 * words(a) * words(b) } else { reduction(a, b) },
                )?;
                Ok(Real::Exact(a * b))
            }
            _ => {
                self.spend_rounded(200)?;
                Self::finish(self.context().mul(&self.float(a)?, &self.float(b)?))
            }
        }
    }

    pub fn divide(&mut self, a: &Real, b: &Real) -> Result<Real> {
        match b {
            _ if b.is_zero() => Err(Stop::Undefined),
            Real::Exact(b) => {
                let inverse = b.inv();
                self.multiply(a, &Real::Exact(inverse))
            }
            Real::Rounded(b) => {
                self.spend_rounded(400)?;
                Self::finish(self.context().div(&self.float(a)?, b))
            }
        }
    }

    pub fn integer_power(&mut self, base: &Real, exponent: &IBig) -> Result<Real> {
        match base {
            _ if exponent.is_zero() => Ok(Real::ONE),
            _ if base.is_zero() => {
                if exponent.sign() == Sign::Negative {
                    Err(Stop::Undefined)
                } else {
                    Ok(Real::ZERO)
                }
            }
            Real::Exact(unit) if unit.is_int() && unit.numerator().unsigned_abs().is_one() => {
                Ok(if exponent.bit(0) { base.clone() } else { Real::ONE })
            }
            _ => {
                let power = i32::try_from(exponent).map_err(|_| Stop::TooCostly)? as isize;
                let Real::Exact(base) = base else {
                    self.spend_rounded(500 * (exponent.bit_len() + 2))?;
                    return Self::finish(self.context().powi(&self.float(base)?, exponent.clone()));
                };
                let size = (bits(base) - 2).saturating_mul(power.unsigned_abs());
                if size > MAX_BITS {
                    return Err(Stop::TooCostly);
                }
                let words = size / 64 + 1;
                self.spend(100 + 8 * words * words.isqrt())?;
                Ok(Real::Exact(base.pow(power)))
            }
        }
    }

    /// The root of a positive number, for a small `degree`. It is exact if it is rational.
    pub fn root(&mut self, x: &Real, degree: usize) -> Result<Real> {
        if let Real::Exact(value) = x {
            self.spend((300 + 4 * words(value) * words(value)) * degree * degree / 4)?;
            let whole_root =
                |n: UBig| Some(NthRoot::nth_root(&n, degree)).filter(|root| root.pow(degree) == n);
            let top = whole_root(value.numerator().unsigned_abs());
            if let Some((top, bottom)) =
                top.and_then(|top| Some((top, whole_root(value.denominator().clone())?)))
            {
                return Ok(Real::Exact(RBig::from_parts(top.into(), bottom)));
            }
        }
        self.spend_rounded(if degree == 2 { 1000 } else { 2000 * degree })?;
        let x = self.float(x)?;
        Self::finish(if degree == 2 { self.context().sqrt(&x) } else { self.context().nth_root(degree, &x) })
    }

    /// The nearest integer that is no greater.
    pub fn floor(&mut self, x: &Real) -> Result<IBig> {
        match x {
            Real::Exact(value) => self.spend(100 + words(value) * words(value)).map(|()| value.floor()),
            Real::Rounded(_) if x.magnitude() < 0 => Ok(-IBig::from(x.is_negative())),
            Real::Rounded(value) => {
                self.need(x.magnitude().unsigned_abs());
                self.spend(500 + x.magnitude().unsigned_abs())?;
                let nearest = Float::from_repr(value.clone(), Context::new(0)).round().to_int().value();
                let is_below = self.compare(x, &Real::of(nearest.clone()))?.is_lt();
                Ok(nearest - IBig::from(is_below))
            }
        }
    }

    pub fn pi(&mut self) -> Result<Real> {
        static PI: LazyLock<Repr<2>> = LazyLock::new(|| Float::pi(FIRST_PRECISION).into_repr());
        if self.precision == FIRST_PRECISION {
            return Ok(Real::Rounded(PI.clone()));
        }
        self.spend_rounded(5000)?;
        Self::finish(Ok(self.context().pi(Some(&mut self.constants))))
    }

    /// Pays for a transcendental function of `x`, whose value is no finer than its argument is small or large.
    fn transcendental(&mut self, x: &Real) -> Result<Repr<2>> {
        let extent = x.magnitude().unsigned_abs();
        self.need(2 * extent);
        if extent > 4 * self.precision {
            return Err(Stop::TooCostly);
        }
        self.spend_rounded(TRANSCENDENTAL * (1 + extent / 128).pow(2))?;
        self.float(x)
    }

    pub fn exp(&mut self, x: &Real) -> Result<Real> {
        match x.magnitude() {
            _ if x.is_zero() => Ok(Real::ONE),
            20.. => Err(Stop::TooCostly),
            _ => Self::finish(self.context().exp(&self.transcendental(x)?, Some(&mut self.constants))),
        }
    }

    /// The logarithm of a positive number.
    pub fn ln(&mut self, x: &Real) -> Result<Real> {
        self.spend_rounded(TRANSCENDENTAL)?;
        let logarithm = Self::finish(self.context().ln(&self.float(x)?, Some(&mut self.constants)))?;
        Ok(self.without_noise(logarithm, 0))
    }

    pub fn sin_cos(&mut self, x: &Real) -> Result<(Real, Real)> {
        if x.is_zero() {
            return Ok((Real::ZERO, Real::ONE));
        }
        let (sin, cos) = self.context().sin_cos(&self.transcendental(x)?, Some(&mut self.constants));
        Ok((
            self.without_noise(Self::finish(sin)?, x.magnitude()),
            self.without_noise(Self::finish(cos)?, x.magnitude()),
        ))
    }

    /// The angle of the point (x, y), in (−π, π].
    pub fn angle(&mut self, x: &Real, y: &Real) -> Result<Real> {
        let angle = if x.is_zero() {
            let pi = self.pi()?;
            self.divide(&pi, &Real::of(if y.is_negative() { -2 } else { 2 }))?
        } else if y.is_zero() {
            Real::ZERO
        } else {
            let slope = self.divide(y, x)?;
            self.spend_rounded(TRANSCENDENTAL)?;
            Self::finish(self.context().atan(&self.transcendental(&slope)?, Some(&mut self.constants)))?
        };
        if !x.is_negative() {
            return Ok(angle);
        }
        let pi = self.pi()?;
        self.add(&angle, &if y.is_negative() { pi.negated() } else { pi })
    }
}
