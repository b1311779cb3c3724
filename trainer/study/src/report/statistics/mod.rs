//! Intervals over seeds, paired differences over seeds and problems, and Holm's correction.

use progrs_core::advantage::{deviation, mean};
use statrs::distribution::{ContinuousCDF, StudentsT};

/// The share of comparisons without a true difference in which one is claimed.
pub(super) const ERROR_RATE: f64 = 0.05;

/// A variance below this is rounding, and counts as none.
const NO_VARIANCE: f64 = 1e-24;

/// A mean over seeds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Mean {
    pub value: f64,
    pub seeds: usize,
    /// Half the width of the 95% interval. `None` for one seed, and for values that do not vary.
    pub margin: Option<f64>,
}

impl Mean {
    /// With Student's t interval; `None` for no values.
    pub fn of(values: &[f64]) -> Option<Self> {
        let margin = Variance::of_mean(values).map(Variance::margin);
        (!values.is_empty()).then(|| Self { value: mean(values), seeds: values.len(), margin })
    }

    /// The two ends of the interval.
    pub fn interval(&self) -> Option<[f64; 2]> {
        self.margin.map(|margin| [self.value - margin, self.value + margin])
    }
}

/// The estimated variance of a mean, above 0, with its degrees of freedom.
#[derive(Clone, Copy, Debug)]
struct Variance {
    value: f64,
    freedom: f64,
}

impl Variance {
    fn new(value: f64, freedom: usize) -> Option<Self> {
        (freedom > 0 && value > NO_VARIANCE).then_some(Self { value, freedom: freedom as f64 })
    }

    fn of_mean(values: &[f64]) -> Option<Self> {
        let freedom = values.len().checked_sub(1)?;
        Self::new(deviation(values, freedom).powi(2) / values.len() as f64, freedom)
    }

    /// The sum of independent parts, with Satterthwaite's degrees of freedom.
    fn plus(self, other: Self) -> Self {
        let value = self.value + other.value;
        let weight = |part: Self| (part.value / value).powi(2) / part.freedom;
        Self { value, freedom: 1.0 / (weight(self) + weight(other)) }
    }

    fn student(self) -> StudentsT {
        StudentsT::new(0.0, 1.0, self.freedom).expect("the degrees of freedom are above 0")
    }

    fn margin(self) -> f64 {
        self.value.sqrt() * self.student().inverse_cdf(1.0 - ERROR_RATE / 2.0)
    }

    /// The two-sided p of `mean` against 0.
    fn p(self, mean: f64) -> f64 {
        2.0 * self.student().sf(mean.abs() / self.value.sqrt())
    }
}

/// One benchmark's differences between two arms: a row for each seed, and in it a value for each problem.
pub(super) type Grid = Vec<Vec<f64>>;

/// The mean difference between two arms, over the seeds that both have.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Paired {
    pub mean: Mean,
    /// Two-sided, and below [`ERROR_RATE`] just when the interval leaves out 0. `None` without an interval.
    pub p: Option<f64>,
}

impl Paired {
    /// `by_seed` is each seed's difference, averaged over benchmarks. `grids` has each of those benchmarks, or
    /// is empty, and the result is then the paired t test.
    ///
    /// Seeds and problems are crossed random effects: the mean varies by which seeds were run, and by which
    /// problems happen to favour an arm, which more seeds do not average out. Satterthwaite's interval for the
    /// sum of the two is too narrow when two or three seeds agree by chance, so the result is the wider of that
    /// and the interval over seeds alone.
    pub fn of(by_seed: &[f64], grids: &[Grid]) -> Option<Self> {
        let seeds = Some(by_seed.len()).filter(|&seeds| seeds > 0)?;
        let weight = (grids.len() as f64).powi(-2);
        let parts: Vec<Parts> = grids.iter().filter_map(Parts::of).collect();
        // Accuracies are counts, so seeds can tie. They are still at least as noisy as their residuals say.
        let residual = || Variance::new(parts.iter().map(|part| weight * part.residual).sum(), seeds - 1);
        let of_seeds = Variance::of_mean(by_seed).or_else(residual);
        let of_problems = parts.iter().filter_map(|part| Variance::new(weight * part.problems, part.freedom));
        let of_both = of_seeds.into_iter().chain(of_problems).reduce(Variance::plus);

        let (value, tests) = (mean(by_seed), || of_seeds.into_iter().chain(of_both));
        let margin = tests().map(Variance::margin).reduce(f64::max);
        let p = tests().map(|variance| variance.p(value)).reduce(f64::max);
        Some(Self { mean: Mean { value, seeds, margin }, p })
    }
}

/// What a two-way analysis of variance says of the variance of a grid's mean.
struct Parts {
    /// The part that comes from the choice of problems.
    problems: f64,
    /// Its degrees of freedom.
    freedom: usize,
    /// The part that belongs to no seed and no problem. The variance between seeds includes it.
    residual: f64,
}

impl Parts {
    /// `None` for fewer than two seeds or problems.
    fn of(grid: &Grid) -> Option<Self> {
        let (seeds, problems) = (grid.len(), grid.first()?.len());
        if seeds < 2 || problems < 2 {
            return None;
        }
        let column = |problem: usize| grid.iter().map(|row| row[problem]).sum::<f64>() / seeds as f64;
        let columns: Vec<f64> = (0..problems).map(column).collect();
        let squares = |row: &Vec<f64>| {
            let rest: Vec<f64> = row.iter().zip(&columns).map(|(value, column)| value - column).collect();
            deviation(&rest, problems - 1).powi(2)
        };
        let residual = grid.iter().map(squares).sum::<f64>() / ((seeds - 1) * seeds * problems) as f64;
        let between = deviation(&columns, problems - 1).powi(2) / problems as f64;
        Some(Self { problems: between - residual, freedom: problems - 1, residual })
    }
}

/// Holm's adjustment, in place. If a difference is claimed where the adjusted p is below some rate, the chance
/// of any false claim among them all is at most that rate.
pub(super) fn holm(mut ps: Vec<&mut f64>) {
    ps.sort_by(|a, b| a.total_cmp(b));
    let (count, mut highest) = (ps.len(), 0.0);
    for (rank, p) in ps.into_iter().enumerate() {
        highest = f64::max(highest, *p * (count - rank) as f64).min(1.0);
        *p = highest;
    }
}

#[cfg(test)]
mod tests;
