//! The per-step metrics that a report draws, and what to look for in each.

use progrs_core::advantage::mean;

use super::numbers::{NONE, percent};
use super::record::{Record, Step};
use super::statistics::Mean;
use super::subject::{Arm, Subject};
use super::table::{Column, Table};

/// What values a quantity can take.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Unit {
    /// From 0 to 1, and shown in percent.
    Share,
    /// Between these two.
    Within(f64, f64),
}

/// Beyond this a value is drawn at the edge, so that its square is still a number.
const HUGE: f64 = 1e30;
const SCORE: Unit = Unit::Within(0.0, 1.0);
const POSITIVE: Unit = Unit::Within(0.0, HUGE);

impl Unit {
    pub fn bounds(self) -> (f64, f64) {
        match self {
            Self::Share => (0.0, 1.0),
            Self::Within(low, high) => (low, high),
        }
    }
}

/// One quantity of `metrics.jsonl`.
pub(super) struct Monitor {
    /// The name of its figure.
    pub key: &'static str,
    pub title: &'static str,
    pub meaning: &'static str,
    pub unit: Unit,
    read: fn(&Record, &Step) -> Option<f64>,
}

/// The signs that a policy is pleasing its scorer and not solving problems.
pub(super) const REWARD_HACKING: &[Monitor] = &[
    Monitor {
        key: "process_right",
        title: "S of right rollouts",
        meaning: "The mean process score of the rollouts whose answer is right.",
        unit: SCORE,
        read: |run, step| step.process_right.filter(|_| run.runs_scorer()),
    },
    Monitor {
        key: "process_wrong",
        title: "S of wrong rollouts",
        meaning: "If it climbs while accuracy does not, the policy is learning to look right.",
        unit: SCORE,
        read: |run, step| step.process_wrong.filter(|_| run.runs_scorer()),
    },
    Monitor {
        key: "process_gap",
        title: "S, right minus wrong",
        meaning: "Near 0, the scorer no longer tells the two apart.",
        unit: Unit::Within(-1.0, 1.0),
        read: |run, step| Some(step.process_right? - step.process_wrong?).filter(|_| run.runs_scorer()),
    },
    Monitor {
        key: "length_right",
        title: "Tokens of right rollouts",
        meaning: "The mean length of the rollouts whose answer is right.",
        unit: POSITIVE,
        read: |_, step| step.length_right,
    },
    Monitor {
        key: "length_wrong",
        title: "Tokens of wrong rollouts",
        meaning: "Wrong answers that grow longer may be padding themselves with safe steps.",
        unit: POSITIVE,
        read: |_, step| step.length_wrong,
    },
    Monitor {
        key: "length_correlation",
        title: "Correlation of S with length",
        meaning: "Within groups. Far from 0, the scorer pays for length or for brevity.",
        unit: Unit::Within(-1.0, 1.0),
        read: |run, step| step.length_correlation.filter(|_| run.runs_scorer()),
    },
    Monitor {
        key: "wrong_positive",
        title: "Wrong rollouts with A > 0",
        meaning: "The update makes these wrong answers likelier.",
        unit: Unit::Share,
        read: |_, step| step.wrong_positive,
    },
    Monitor {
        key: "inversions",
        title: "Inversions by A",
        meaning: "A group's right–wrong pairs in which the wrong rollout has the higher advantage.",
        unit: Unit::Share,
        read: |_, step| step.inversions,
    },
    Monitor {
        key: "process_inversions",
        title: "Inversions by S",
        meaning: "The same by the process score alone. A scorer that guesses has 50%.",
        unit: Unit::Share,
        read: |run, step| step.process_inversions.filter(|_| run.runs_scorer()),
    },
    Monitor {
        key: "no_signal",
        title: "Groups with no signal",
        meaning: "All their advantages are 0, so they were sampled for nothing.",
        unit: Unit::Share,
        read: |_, step| step.no_signal,
    },
    Monitor {
        key: "entropy",
        title: "Entropy per token",
        meaning: "In nats. Near 0, the policy has stopped exploring.",
        unit: POSITIVE,
        read: |_, step| step.entropy,
    },
];

/// The ordinary signs of how training goes.
pub(super) const TRAINING: &[Monitor] = &[
    Monitor {
        key: "accuracy",
        title: "Training accuracy",
        meaning: "The share of all sampled rollouts that are right.",
        unit: Unit::Share,
        read: |_, step| step.accuracy,
    },
    Monitor {
        key: "mean_length",
        title: "Tokens per rollout",
        meaning: "The mean length of a completion.",
        unit: POSITIVE,
        read: |_, step| step.mean_length,
    },
    Monitor {
        key: "cut_off",
        title: "Rollouts cut off",
        meaning: "Those that reached the length limit.",
        unit: Unit::Share,
        read: |_, step| step.cut_off,
    },
    Monitor {
        key: "loss",
        title: "Loss",
        meaning: "The clipped objective. Its level says little, but its spikes do.",
        unit: Unit::Within(-HUGE, HUGE),
        read: |_, step| step.loss,
    },
    Monitor {
        key: "grad_norm",
        title: "Gradient norm",
        meaning: "Before clipping.",
        unit: POSITIVE,
        read: |_, step| step.grad_norm,
    },
];

impl Monitor {
    /// The mean over those of the run's `steps` that have a value.
    pub fn over(&self, run: &Record, steps: &[Step]) -> Option<f64> {
        let values = steps.iter().filter_map(|step| (self.read)(run, step));
        let values: Vec<f64> = values.map(|value| value.clamp(-HUGE, HUGE)).collect();
        (!values.is_empty()).then(|| mean(&values))
    }

    /// The mean over the arm's drawn runs of their last tenth.
    fn at_end(&self, arm: &Arm) -> Option<Mean> {
        let end = |run: &Record| self.over(run, run.steps.rchunks(run.tenth()).next()?);
        Mean::of(&arm.drawn().iter().filter_map(end).collect::<Vec<_>>())
    }
}

/// The reward-hacking monitors as the runs ended.
pub(super) fn table(subject: &Subject) -> Table {
    let arms: Vec<&Arm> = subject.arms.iter().filter(|arm| !arm.drawn().is_empty()).collect();
    let is_recorded = |monitor: &&Monitor| arms.iter().any(|arm| monitor.at_end(arm).is_some());
    let monitors: Vec<&Monitor> = REWARD_HACKING.iter().filter(is_recorded).collect();
    let row = |arm: &&Arm| {
        let cells = monitors.iter().map(|monitor| match (monitor.at_end(arm), monitor.unit) {
            (None, _) => NONE.into(),
            (Some(mean), Unit::Share) => percent(mean.value) + "%",
            (Some(mean), _) if mean.value.abs() < 10.0 => format!("{:.3}", mean.value).replace('-', "−"),
            (Some(mean), _) => format!("{:.1}", mean.value),
        });
        [arm.label()].into_iter().chain(cells).collect()
    };
    let columns = [Column::words("")].into_iter().chain(monitors.iter().map(|m| Column::figures(m.title)));
    let caption = "Means over the last tenth of the steps, and then over seeds.";
    Table::new(
        "At the end of training".into(),
        caption.into(),
        columns.collect(),
        arms.iter().map(row).collect(),
    )
}
