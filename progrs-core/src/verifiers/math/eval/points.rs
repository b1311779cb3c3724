//! The points at which expressions with variables are compared.
//!
//! They are seeded by both answers, so that no answer can be made to agree with the gold only at them.

use std::hash::{Hash, Hasher};

use dashu::rational::RBig;

use crate::verifiers::math::lex::token::Function;
use crate::verifiers::math::node::{Kind, Node};

/// FNV-1a with a final mix. The standard library's hashers may change between releases.
struct Fnv(u64);

impl Hasher for Fnv {
    fn write(&mut self, bytes: &[u8]) {
        self.0 =
            bytes.iter().fold(self.0, |state, &byte| (state ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
    }

    fn finish(&self) -> u64 {
        (self.0 ^ self.0 >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 16
    }
}

/// A number that depends on all of `key`, and is the same in every run.
pub fn hash(key: impl Hash) -> u64 {
    let mut hasher = Fnv(0xcbf2_9ce4_8422_2325);
    key.hash(&mut hasher);
    hasher.finish()
}

/// The integers from 2 that a whole variable takes in turn, which tell apart floors of any short period.
const RUN: u64 = 24;

/// How the variables of some expressions are to be sampled.
#[derive(Clone, Copy, Debug, Default)]
pub struct Points {
    seed: u64,
    /// Whether there is nothing to sample.
    pub constant: bool,
    /// Whether there is an absolute value, which makes the sign of a variable matter.
    pub absolute: bool,
    /// Whether variables also take negative values. Those of a formula with several are taken to be positive.
    signed: bool,
    /// Whether there is a corner or a step, which few points could miss.
    pub has_steps: bool,
    /// Whether there is a root, which may hide a corner, and may be real only far from zero.
    has_roots: bool,
    /// Whether there is a floor, so that `n` is whole although `x` is not.
    rounds: bool,
    /// Whether there is a factorial or the like, so that every variable is whole.
    counts: bool,
    /// The largest number written, which some points lie beyond.
    reach: u64,
}

impl Points {
    pub fn new(nodes: &[&Node], seed: impl FnOnce() -> u64) -> Self {
        if nodes.iter().all(|node| node.is_constant()) {
            return Self { constant: true, ..Self::default() };
        }
        let mut points = Self { seed: seed(), reach: 1, ..Self::default() };
        nodes.iter().for_each(|node| node.walk(&mut |node| points.observe(node)));
        let mut names: Vec<&str> = nodes.iter().flat_map(|node| node.variables()).collect();
        names.dedup();
        points.signed = points.absolute || names.len() == 1;
        points
    }

    fn observe(&mut self, node: &Node) {
        use Function::*;
        match &node.kind {
            Kind::Number { value, .. } => {
                self.reach = self.reach.max(u64::try_from(value.ceil()).unwrap_or(0).min(1 << 32))
            }
            Kind::Power if node.parts[0].kind == Kind::Negate => self.counts |= !node.parts[1].is_constant(),
            Kind::Power if node.parts[1].has(&Kind::Reciprocal) => {
                self.has_roots |= !node.parts[0].is_constant()
            }
            Kind::Series { .. } => self.counts |= node.parts[..2].iter().any(|bound| !bound.is_constant()),
            Kind::Call(function) if node.parts.iter().any(|part| !part.is_constant()) => {
                self.absolute |= *function == Abs;
                self.has_steps |= matches!(function, Abs | Min | Max | Floor | Ceil | Mod | Gcd | Lcm);
                self.rounds |= matches!(function, Floor | Ceil);
                self.counts |= matches!(function, Factorial | DoubleFactorial | Binomial | Mod | Gcd | Lcm);
            }
            Kind::Relation(_) | Kind::Bracket(..) => self.has_steps = true,
            _ => {}
        }
    }

    /// How many points are tried.
    pub fn count(&self) -> u64 {
        match self {
            Self { constant: true, .. } => 1,
            Self { has_steps: true, .. } | Self { has_roots: true, .. } => RUN + 16,
            _ => 8,
        }
    }

    /// The value of a variable at a point.
    pub fn value(&self, name: &str, point: u64) -> RBig {
        let random = hash((self.seed, name, point));
        if self.counts || self.rounds && !name.starts_with(['x', 'y', 'z', 't']) {
            let own = hash((self.seed, name));
            let stride = [1, 5, 7, 11, 13, 17, 19, 23][own as usize % 8];
            let far = if self.counts { 64 } else { 64 + 8 * self.reach };
            return RBig::from(
                2 + if point < RUN { (own / 8 + point * stride) % RUN } else { RUN + random % far },
            );
        }
        // An odd number of 4096ths between 1/2 and 3/2, times a size that changes from point to point.
        let fraction = RBig::from(2049 + 2 * (random % 2048)) / RBig::from(4096);
        let size = match point % 8 {
            1 | 4 => RBig::from(1) / RBig::from(2),
            2 | 7 => RBig::from(3),
            3 => RBig::from(8),
            5 | 6 if self.has_steps || self.has_roots => RBig::from(self.reach * (1 + (random >> 16) % 4)),
            5 | 6 => RBig::ONE / RBig::from(2 * self.reach),
            _ => RBig::ONE,
        };
        let is_negative =
            self.signed && if point < 8 { matches!(point, 2 | 4 | 6) } else { random >> 24 & 1 == 1 };
        if is_negative { -fraction * size } else { fraction * size }
    }

    /// The coefficients that make an unnamed function some particular one.
    pub fn coefficient(&self, name: &str, index: usize) -> RBig {
        RBig::from(1 + hash((self.seed, name, index as u64, 0u8)) % 4096) / RBig::from(1024)
    }
}
