//! Each arm's final accuracy, and how it stands to the baseline's.

use std::collections::BTreeMap;

use super::record::Record;
use super::statistics::{ERROR_RATE, Grid, Mean, Paired, holm};
use super::subject::{Arm, Measure, Subject};

/// The arms on one measure.
pub(super) struct Results<'a> {
    pub measure: &'a Measure,
    /// In the order of the arms.
    pub outcomes: Vec<Outcome<'a>>,
}

/// One arm on one measure, from its counted runs.
pub(super) struct Outcome<'a> {
    pub arm: &'a Arm,
    /// The step of the last evaluation.
    pub step: Option<u32>,
    /// The accuracy at the first evaluation.
    pub first: Option<Mean>,
    pub last: Option<Mean>,
    /// `None` for the baseline, and for an arm that has no finished seed in common with it.
    pub comparison: Option<Comparison>,
}

/// An arm minus the baseline.
pub(super) struct Comparison {
    pub difference: Paired,
    /// Whether the interval allows for the choice of problems as well as of seeds.
    pub over_problems: bool,
    /// Whether, for some seed, the two arms had other problems under the benchmark's name.
    pub unlike_problems: bool,
    /// After Holm's correction.
    pub adjusted_p: Option<f64>,
}

/// What a comparison shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Better,
    Worse,
    NoClearDifference,
    OneSeed,
    /// A difference that is the same throughout, so that nothing says how far chance could move it.
    NoVariance,
}

impl Verdict {
    pub fn words(self) -> &'static str {
        match self {
            Self::Better => "better",
            Self::Worse => "worse",
            Self::NoClearDifference => "no clear difference",
            Self::OneSeed => "one seed: cannot tell",
            Self::NoVariance => "no variance: cannot tell",
        }
    }
}

impl<'a> Results<'a> {
    /// For each of the subject's measures. The comparisons on the mean of the benchmarks are one family for
    /// Holm's correction, and those on all single benchmarks together are another.
    pub fn all(subject: &'a Subject) -> Vec<Self> {
        let mut all: Vec<Self> = subject.measures.iter().map(|measure| Self::of(subject, measure)).collect();
        for is_mean in [true, false] {
            let family = all.iter_mut().filter(|results| results.measure.is_mean() == is_mean);
            let outcomes = family.flat_map(|results| &mut results.outcomes);
            holm(outcomes.filter_map(|outcome| outcome.comparison.as_mut()?.adjusted_p.as_mut()).collect());
        }
        all
    }

    fn of(subject: &'a Subject, measure: &'a Measure) -> Self {
        let finals = |arm: &'a Arm| -> BTreeMap<u64, (&Record, f64)> {
            arm.counted.iter().filter_map(|run| Some((run.seed, (run, measure.last(run)?.1)))).collect()
        };
        let baseline = finals(&subject.arms[subject.baseline]);
        let outcome = |(index, arm)| {
            let own = finals(arm);
            let pairs = own.iter().filter_map(|(seed, own)| Some([*own, *baseline.get(seed)?]));
            let firsts = own.values().filter_map(|(run, _)| Some(measure.curve(run).first()?.1));
            Outcome {
                arm,
                step: own.values().find_map(|(run, _)| Some(measure.last(run)?.0)),
                first: Mean::of(&firsts.collect::<Vec<_>>()),
                last: Mean::of(&own.values().map(|&(_, accuracy)| accuracy).collect::<Vec<_>>()),
                comparison: Comparison::of(
                    measure,
                    &pairs.filter(|_| index != subject.baseline).collect::<Vec<_>>(),
                ),
            }
        };
        Self { measure, outcomes: subject.arms.iter().enumerate().map(outcome).collect() }
    }

    /// The arms that could be compared with the baseline.
    pub fn comparisons(&self) -> impl Iterator<Item = (&'a Arm, &Comparison)> {
        self.outcomes.iter().filter_map(|outcome| Some((outcome.arm, outcome.comparison.as_ref()?)))
    }
}

/// For one seed: the arm's run and its accuracy, and the baseline's.
type Pair<'a> = [(&'a Record, f64); 2];

impl Comparison {
    fn of(measure: &Measure, pairs: &[Pair]) -> Option<Self> {
        let by_seed: Vec<f64> = pairs.iter().map(|[own, baseline]| own.1 - baseline.1).collect();
        let grids: Option<Vec<Grid>> = measure.benchmarks.iter().map(|name| grid(name, pairs)).collect();
        let difference = Paired::of(&by_seed, grids.as_deref().unwrap_or_default())?;
        let is_unlike = |name: &String| {
            pairs.iter().any(|[own, baseline]| own.0.problems(name) != baseline.0.problems(name))
        };
        Some(Self {
            difference,
            over_problems: grids.is_some(),
            unlike_problems: measure.benchmarks.iter().any(is_unlike),
            adjusted_p: difference.p,
        })
    }

    pub fn verdict(&self) -> Verdict {
        let Mean { value, seeds, .. } = self.difference.mean;
        match self.adjusted_p {
            _ if seeds == 1 => Verdict::OneSeed,
            Some(p) if p < ERROR_RATE && value > 0.0 => Verdict::Better,
            Some(p) if p < ERROR_RATE => Verdict::Worse,
            None if value.abs() > 1e-12 => Verdict::NoVariance,
            _ => Verdict::NoClearDifference,
        }
    }
}

/// `None` unless every run has the same problems, and its result on each. Where each seed has problems of its
/// own, the variance between seeds covers the choice of problems already.
fn grid(benchmark: &str, pairs: &[Pair]) -> Option<Grid> {
    let first = pairs.first()?[0].0;
    let count = first.history(benchmark)?.by_problem.as_ref()?.len();
    let row = |pair: &Pair| {
        let [own, baseline] = pair.map(|(run, _)| {
            let shares = run.history(benchmark)?.by_problem.as_ref()?;
            (shares.len() == count && run.problems(benchmark) == first.problems(benchmark)).then_some(shares)
        });
        Some(own?.iter().zip(baseline?).map(|(own, baseline)| own - baseline).collect())
    };
    pairs.iter().map(row).collect()
}
