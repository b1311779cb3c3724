//! A seeded generator of problems such as `7 + 6 + 4 - 9`, which a small model learns in minutes.

use std::collections::HashSet;

use progrs_core::did_you_mean;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use sha2::{Digest, Sha256};

use super::{DataError, Problem, SourceTable};

const MAX_COUNT: usize = 1_000_000;
const MAX_NUMBERS: usize = 32;

/// The two parts of all expressions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Split {
    /// Seven eighths of them.
    Train,
    /// The other eighth.
    Test,
}

impl Split {
    /// The text alone decides, so no seed, count or range can put an expression in both splits.
    fn of(expression: &str) -> Self {
        if Sha256::digest(expression)[0].is_multiple_of(8) { Self::Test } else { Self::Train }
    }
}

/// Sums and differences whose running total stays above zero.
#[derive(Clone, Debug, PartialEq)]
pub struct Arithmetic {
    split: Split,
    count: usize,
    numbers: usize,
    min: u32,
    max: u32,
    seed: u64,
}

impl Arithmetic {
    pub(super) fn new(table: &SourceTable) -> Result<Self, String> {
        let (split, usual_count) = match table.split.as_deref() {
            Some("train") | None => (Split::Train, 10_000),
            Some("test") => (Split::Test, 200),
            Some(other) => {
                return Err(format!("unknown split `{other}`{}", did_you_mean(other, &["train", "test"])));
            }
        };
        let (count, numbers) = (table.count.unwrap_or(usual_count), table.numbers.unwrap_or(4));
        let (min, max) = (table.min.unwrap_or(1), table.max.unwrap_or(9));
        if !(1..=MAX_COUNT).contains(&count) {
            return Err(format!("`count` must be from 1 to {MAX_COUNT}"));
        }
        if !(2..=MAX_NUMBERS).contains(&numbers) {
            return Err(format!("`numbers` must be from 2 to {MAX_NUMBERS}"));
        }
        if min > max {
            return Err(format!("`min` ({min}) must not be above `max` ({max})"));
        }
        Ok(Self { split, count, numbers, min, max, seed: table.seed.unwrap_or(0) })
    }

    /// `count` different problems, drawn evenly. A larger count only adds to the end.
    pub fn generate(&self) -> Result<Vec<Problem>, DataError> {
        // After this many draws in vain, the chance that an expression is left is below e⁻²⁰, unless there
        // are too many to draw them all.
        let expressions = (2.0 * (f64::from(self.max - self.min) + 1.0)).powi(self.numbers as i32) / 2.0;
        let patience = (20.0 * expressions).min(2e6) as usize;
        let mut rng = ChaCha8Rng::seed_from_u64(self.seed);
        let (mut problems, mut seen, mut misses) = (Vec::new(), HashSet::new(), 0);
        while problems.len() < self.count {
            match self.draw(&mut rng) {
                Some(drawn)
                    if Split::of(&drawn.problem) == self.split && seen.insert(drawn.problem.clone()) =>
                {
                    problems.push(drawn);
                    misses = 0;
                }
                _ if misses < patience => misses += 1,
                _ => return Err(DataError::Exhausted { found: problems.len(), count: self.count }),
            }
        }
        Ok(problems)
    }

    /// Any expression, unless its running total falls to zero.
    fn draw(&self, rng: &mut ChaCha8Rng) -> Option<Problem> {
        let (mut problem, mut total) = (String::new(), 0);
        for index in 0..self.numbers {
            let number = i64::from(rng.random_range(self.min..=self.max));
            let subtract = index > 0 && rng.random();
            total += if subtract { -number } else { number };
            if total <= 0 {
                return None;
            }
            if index > 0 {
                problem += if subtract { " - " } else { " + " };
            }
            problem += &number.to_string();
        }
        Some(Problem { problem, answer: total.to_string(), ..Problem::default() })
    }
}
