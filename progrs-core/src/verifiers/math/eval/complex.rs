//! Complex arithmetic as pairs of reals, so that `(1 + 2i)²` is as exact as `3²`.

use dashu::base::{BitTest, Sign, UnsignedAbs};
use dashu::integer::IBig;

use super::Evaluator;
use super::real::{Real, Result, Stop};

/// Rational powers with a denominator up to this are taken as roots, which may be exact.
const MAX_ROOT: usize = 32;

#[derive(Clone, Debug)]
pub struct Complex {
    pub re: Real,
    pub im: Real,
}

impl From<Real> for Complex {
    fn from(re: Real) -> Self {
        Self { re, im: Real::ZERO }
    }
}

impl Complex {
    pub const ZERO: Self = Self { re: Real::ZERO, im: Real::ZERO };
    pub const ONE: Self = Self { re: Real::ONE, im: Real::ZERO };
    pub const I: Self = Self { re: Real::ZERO, im: Real::ONE };

    pub fn is_zero(&self) -> bool {
        self.re.is_zero() && self.im.is_zero()
    }

    pub fn negated(self) -> Self {
        Self { re: self.re.negated(), im: self.im.negated() }
    }

    pub fn conjugate(self) -> Self {
        Self { re: self.re, im: self.im.negated() }
    }

    pub fn times_i(self) -> Self {
        Self { re: self.im.negated(), im: self.re }
    }

    pub fn real(&self) -> Result<&Real> {
        if self.im.is_zero() { Ok(&self.re) } else { Err(Stop::Undefined) }
    }
}

impl Evaluator<'_> {
    pub fn add(&mut self, a: &Complex, b: &Complex) -> Result<Complex> {
        let im = if b.im.is_zero() { a.im.clone() } else { self.reals.add(&a.im, &b.im)? };
        Ok(Complex { re: self.reals.add(&a.re, &b.re)?, im })
    }

    pub fn subtract(&mut self, a: &Complex, b: &Complex) -> Result<Complex> {
        self.add(a, &b.clone().negated())
    }

    pub fn multiply(&mut self, a: &Complex, b: &Complex) -> Result<Complex> {
        let scaled = self.scale(a, &b.re)?;
        if b.im.is_zero() {
            return Ok(scaled);
        }
        let turned = self.scale(a, &b.im)?.times_i();
        self.add(&scaled, &turned)
    }

    pub fn scale(&mut self, z: &Complex, factor: &Real) -> Result<Complex> {
        Ok(Complex { re: self.reals.multiply(&z.re, factor)?, im: self.reals.multiply(&z.im, factor)? })
    }

    pub fn divide(&mut self, a: &Complex, b: &Complex) -> Result<Complex> {
        if b.im.is_zero() {
            let im = if a.im.is_zero() { Real::ZERO } else { self.reals.divide(&a.im, &b.re)? };
            return Ok(Complex { re: self.reals.divide(&a.re, &b.re)?, im });
        }
        let conjugate = b.clone().conjugate();
        let (top, bottom) = (self.multiply(a, &conjugate)?, self.multiply(b, &conjugate)?);
        self.divide(&top, &bottom.re.into())
    }

    pub fn modulus(&mut self, z: &Complex) -> Result<Real> {
        if z.im.is_zero() {
            return Ok(z.re.clone().abs());
        }
        let square = self.multiply(z, &z.clone().conjugate())?;
        self.reals.root(&square.re, 2)
    }

    /// The value as an integer, if it is one.
    pub fn integer(&mut self, z: &Complex) -> Result<IBig> {
        let floor = self.reals.floor(z.real()?)?;
        let is_whole = self.reals.compare(&z.re, &Real::of(floor.clone()))?.is_eq();
        if is_whole { Ok(floor) } else { Err(Stop::Undefined) }
    }

    pub fn exp(&mut self, z: &Complex) -> Result<Complex> {
        let (length, (im, re)) = (self.reals.exp(&z.re)?, self.reals.sin_cos(&z.im)?);
        self.scale(&Complex { re, im }, &length)
    }

    /// The principal logarithm.
    pub fn ln(&mut self, z: &Complex) -> Result<Complex> {
        if z.is_zero() {
            return Err(Stop::Undefined);
        }
        self.left_reals |= z.im.is_zero() && z.re.is_negative();
        let length = self.modulus(z)?;
        Ok(Complex { re: self.reals.ln(&length)?, im: self.reals.angle(&z.re, &z.im)? })
    }

    /// The principal power, except that an odd root of a negative number is real.
    pub fn power(&mut self, base: &Complex, exponent: &Complex) -> Result<Complex> {
        if let Ok(Real::Exact(ratio)) = exponent.real() {
            if ratio.is_int() {
                return self.integer_power(base, ratio.numerator());
            }
            if let (Ok(x), Ok(degree @ ..=MAX_ROOT)) = (base.real(), usize::try_from(ratio.denominator()))
                && !x.is_zero()
                && (!x.is_negative() || degree % 2 == 1 || degree == 2)
            {
                let root = Complex::from(self.reals.root(&x.clone().abs(), degree)?);
                self.left_reals |= x.is_negative() && degree == 2;
                let root = match x.is_negative() {
                    true if degree == 2 => root.times_i(),
                    true => root.negated(),
                    false => root,
                };
                return self.integer_power(&root, ratio.numerator());
            }
        }
        if base.is_zero() {
            return if exponent.real()?.is_negative() { Err(Stop::Undefined) } else { Ok(Complex::ZERO) };
        }
        let logarithm = self.ln(base)?;
        let product = self.multiply(&logarithm, exponent)?;
        self.exp(&product)
    }

    fn integer_power(&mut self, base: &Complex, exponent: &IBig) -> Result<Complex> {
        if base.im.is_zero() {
            return Ok(self.reals.integer_power(&base.re, exponent)?.into());
        }
        let count = exponent.unsigned_abs();
        let mut power = Complex::ONE;
        for bit in (0..count.bit_len()).rev() {
            power = self.multiply(&power, &power)?;
            if count.bit(bit) {
                power = self.multiply(&power, base)?;
            }
        }
        if exponent.sign() == Sign::Negative { self.divide(&Complex::ONE, &power) } else { Ok(power) }
    }
}
