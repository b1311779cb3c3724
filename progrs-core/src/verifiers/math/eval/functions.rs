//! The named functions.

use dashu::base::Sign;
use dashu::rational::RBig;

use super::Evaluator;
use super::complex::Complex;
use super::real::{Real, Result, Stop};
use crate::verifiers::math::lex::token::{Function, Trig};

/// The most factors in a factorial or a binomial coefficient.
const MAX_FACTORS: u32 = 20_000;

impl Evaluator<'_> {
    pub(super) fn call(&mut self, function: Function, arguments: &[Complex]) -> Result<Complex> {
        match (function, arguments) {
            (Function::Circular(trig), [x]) => {
                let (sin, cos) = match x.real() {
                    Ok(x) => self.reals.sin_cos(x).map(|(sin, cos)| (sin.into(), cos.into()))?,
                    Err(_) => self
                        .sinh_cosh(&x.clone().times_i())
                        .map(|(sinh, cosh)| (sinh.times_i().negated(), cosh))?,
                };
                self.quotient(trig, sin, cos)
            }
            (Function::Hyperbolic(trig), [x]) => {
                let (sinh, cosh) = self.sinh_cosh(x)?;
                self.quotient(trig, sinh, cosh)
            }
            (Function::Inverse(trig), [x]) => Ok(self.inverse(trig, x.real()?)?.into()),
            (Function::Exp, [x]) => self.exp(x),
            (Function::Cis, [x]) => self.exp(&x.clone().times_i()),
            (Function::Ln, [x]) => self.ln(x),
            (Function::Ln, [x, base]) => {
                let (top, bottom) = (self.ln(x)?, self.ln(base)?);
                self.divide(&top, &bottom)
            }
            (Function::Abs, [x]) => Ok(self.modulus(x)?.into()),
            (Function::Re, [x]) => Ok(x.re.clone().into()),
            (Function::Im, [x]) => Ok(x.im.clone().into()),
            (Function::Floor, [x]) => Ok(Real::of(self.reals.floor(x.real()?)?).into()),
            (Function::Ceil, [x]) => Ok(Real::of(-self.reals.floor(&x.real()?.clone().negated())?).into()),
            (Function::Factorial, [n]) => self.factorial(n, 1),
            (Function::DoubleFactorial, [n]) => self.factorial(n, 2),
            (Function::Binomial, [n, k]) => self.binomial(n, k),
            (Function::Mod, [x, modulus]) => {
                let quotient = self.divide(x, modulus)?;
                let times = Real::of(self.reals.floor(quotient.real()?)?);
                let multiple = self.scale(modulus, &times)?;
                self.subtract(x, &multiple)
            }
            (Function::Gcd | Function::Lcm | Function::Min | Function::Max, [first, rest @ ..])
                if !rest.is_empty() =>
            {
                rest.iter().try_fold(first.clone(), |a, b| self.combine(function, &a, b))
            }
            _ => Err(Stop::Undefined),
        }
    }

    fn sinh_cosh(&mut self, x: &Complex) -> Result<(Complex, Complex)> {
        let power = self.exp(x)?;
        let half = Real::of(RBig::ONE / RBig::from(2));
        let (up, down) = (self.scale(&power, &half)?, self.divide(&half.into(), &power)?);
        Ok((self.subtract(&up, &down)?, self.add(&up, &down)?))
    }

    fn quotient(&mut self, trig: Trig, sin: Complex, cos: Complex) -> Result<Complex> {
        match trig {
            Trig::Sin => Ok(sin),
            Trig::Cos => Ok(cos),
            Trig::Tan => self.divide(&sin, &cos),
            Trig::Cot => self.divide(&cos, &sin),
            Trig::Sec => self.divide(&Complex::ONE, &cos),
            Trig::Csc => self.divide(&Complex::ONE, &sin),
        }
    }

    fn inverse(&mut self, trig: Trig, x: &Real) -> Result<Real> {
        let x = match trig {
            Trig::Tan => return self.reals.angle(&Real::ONE, x),
            Trig::Cot => return self.reals.angle(x, &Real::ONE),
            Trig::Sin | Trig::Cos => x.clone(),
            Trig::Sec | Trig::Csc => self.reals.divide(&Real::ONE, x)?,
        };
        let square = self.reals.multiply(&x, &x)?;
        let other = match self.reals.subtract(&Real::ONE, &square)? {
            rest if rest.is_negative() => return Err(Stop::Undefined),
            rest if rest.is_zero() => rest,
            rest => self.reals.root(&rest, 2)?,
        };
        if matches!(trig, Trig::Sin | Trig::Csc) {
            self.reals.angle(&other, &x)
        } else {
            self.reals.angle(&x, &other)
        }
    }

    /// The value as a number of factors.
    fn count(&mut self, n: &Complex) -> Result<u32> {
        match self.integer(n)? {
            n if n.sign() == Sign::Negative => Err(Stop::Undefined),
            n => u32::try_from(n).ok().filter(|&n| n <= MAX_FACTORS).ok_or(Stop::TooCostly),
        }
    }

    fn factorial(&mut self, n: &Complex, step: usize) -> Result<Complex> {
        let mut factors = (2..=self.count(n)?).rev().step_by(step);
        Ok(factors
            .try_fold(Real::ONE, |product, factor| self.reals.multiply(&product, &Real::of(factor)))?
            .into())
    }

    fn binomial(&mut self, n: &Complex, k: &Complex) -> Result<Complex> {
        let rest = self.subtract(n, k)?;
        let is_natural = self.integer(n).is_ok_and(|n| n.sign() == Sign::Positive);
        let k = if is_natural && self.reals.compare(&rest.re, &k.re)?.is_lt() { &rest } else { k };
        if self.integer(k)?.sign() == Sign::Negative {
            return Ok(Complex::ZERO);
        }
        (0..self.count(k)?).try_fold(Complex::ONE, |product, taken| {
            let factor = self.subtract(n, &Real::of(taken).into())?;
            let product = self.multiply(&product, &factor)?;
            self.divide(&product, &Real::of(taken + 1).into())
        })
    }

    fn combine(&mut self, function: Function, a: &Complex, b: &Complex) -> Result<Complex> {
        if matches!(function, Function::Min | Function::Max) {
            let a_is_less = self.reals.compare(a.real()?, b.real()?)?.is_lt();
            return Ok(if a_is_less == (function == Function::Min) { a } else { b }.clone());
        }
        let (m, n) = (Real::of(self.integer(a)?), Real::of(self.integer(b)?));
        // Reducing m/n divides both by their greatest common divisor.
        let Real::Exact(ratio) = self.reals.divide(&m, &n)? else { return Err(Stop::Undefined) };
        let cofactor = Real::of(ratio.denominator().clone());
        let result = match function {
            Function::Gcd => self.reals.divide(&n, &cofactor)?,
            _ => self.reals.multiply(&m, &cofactor)?,
        };
        Ok(result.abs().into())
    }
}
