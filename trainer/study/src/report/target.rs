//! The rollouts and tokens that each arm needed to reach a target accuracy.

use std::collections::BTreeMap;

use super::record::Spent;
use super::results::Results;
use super::statistics::Mean;
use super::subject::{Arm, Measure, Subject};

/// The default target is this far along the way from the baseline's first accuracy to its last. Its last would
/// be missed by about half of its own runs.
const SHARE_OF_GAIN: f64 = 0.75;

/// An accuracy this close to the target is at it.
const ROUNDING: f64 = 1e-9;

/// The cost of one accuracy on one measure.
pub(super) struct Target<'a> {
    pub measure: &'a Measure,
    pub accuracy: f64,
    pub is_default: bool,
    /// In the order of the arms. `None` without a counted run, or if one has lost lines of its metrics.
    pub costs: Vec<Option<Cost>>,
}

/// What an arm's counted runs had sampled by their first evaluation at or above the target.
pub(super) struct Cost {
    pub reached: usize,
    pub runs: usize,
    pub rollouts: Amount,
    pub tokens: Amount,
}

/// A cost in one unit.
pub(super) struct Amount {
    /// A run that never reached the target is in it with all that it sampled. The mean is then a lower bound,
    /// and has no interval.
    pub mean: Mean,
    /// The logarithm of the ratio to the baseline's cost, paired by seed, if all those runs reached the target.
    pub log_ratio: Option<Mean>,
}

/// By seed: whether the run reached the target, and what it had spent by then or by its end.
type Arrivals = BTreeMap<u64, (bool, Spent)>;

impl<'a> Target<'a> {
    /// `None` if no target is given and a run of the baseline was at the default before training.
    pub fn of(subject: &Subject, results: &Results<'a>) -> Option<Self> {
        let baseline = &results.outcomes[subject.baseline];
        let default = || {
            let (first, last) = (baseline.first?.value, baseline.last?.value);
            let percent = (100.0 * (first + SHARE_OF_GAIN * (last - first)) + ROUNDING).floor();
            let mut starts =
                baseline.arm.counted.iter().flat_map(|run| results.measure.curve(run).into_iter().take(1));
            Some(percent / 100.0).filter(|&target| starts.all(|(_, start)| start < target - ROUNDING))
        };
        let (measure, accuracy) = (results.measure, subject.target.or_else(default)?);
        let of_baseline = arrivals(baseline.arm, measure, accuracy).unwrap_or_default();
        let cost = |(index, arm)| {
            let against = Some(&of_baseline).filter(|_| index != subject.baseline);
            Cost::of(&arrivals(arm, measure, accuracy)?, against)
        };
        let costs = subject.arms.iter().enumerate().map(cost).collect();
        Some(Self { measure, accuracy, is_default: subject.target.is_none(), costs })
    }
}

fn arrivals(arm: &Arm, measure: &Measure, target: f64) -> Option<Arrivals> {
    let evaluated = arm.counted.iter().filter_map(|run| Some((run, measure.last(run)?.0)));
    evaluated
        .map(|(run, last)| {
            let first = measure.curve(run).into_iter().find(|&(_, accuracy)| accuracy >= target - ROUNDING);
            Some((run.seed, (first.is_some(), run.spent(first.map_or(last, |(step, _)| step))?)))
        })
        .collect()
}

impl Cost {
    fn of(own: &Arrivals, baseline: Option<&Arrivals>) -> Option<Self> {
        let reached = own.values().filter(|(reached, _)| *reached).count();
        let amount = |unit: fn(&Spent) -> f64| {
            let mean = Mean::of(&own.values().map(|(_, spent)| unit(spent)).collect::<Vec<_>>())?;
            let pairs = own.iter().filter_map(|(seed, own)| Some([own, baseline?.get(seed)?]));
            let log =
                |(reached, spent): &(bool, Spent)| (*reached && unit(spent) > 0.0).then(|| unit(spent).ln());
            let logs: Option<Vec<f64>> =
                pairs.map(|[own, baseline]| Some(log(own)? - log(baseline)?)).collect();
            Some(Amount {
                mean: Mean { margin: mean.margin.filter(|_| reached == own.len()), ..mean },
                log_ratio: logs.as_deref().and_then(Mean::of),
            })
        };
        let (rollouts, tokens) = (amount(|spent| spent.rollouts)?, amount(|spent| spent.tokens)?);
        Some(Self { reached, runs: own.len(), rollouts, tokens })
    }

    /// Whether its amounts are only lower bounds.
    pub fn is_censored(&self) -> bool {
        self.reached < self.runs
    }
}
