//! The report's figures: which there are, and the points in each.

use std::collections::{BTreeMap, HashSet};

use progrs_core::advantage::mean;
use serde::Serialize;

use super::monitors::{self, Monitor, Unit};
use super::plot::{self, Chart, Line, Look};
use super::record::Record;
use super::results::Results;
use super::statistics::Mean;
use super::subject::{Arm, Measure, Subject};

/// A curve of evaluations has about this many points at most.
const MAX_EVALUATIONS: usize = 50;

/// A drawing, and what the page says of it.
#[derive(Debug, Serialize)]
pub(super) struct Figure {
    /// Its file in `figures/`.
    pub file: String,
    pub title: String,
    pub meaning: &'static str,
    pub svg: String,
}

/// The curves of the baseline and of as many other arms as can be told apart in one figure.
#[derive(Debug, Serialize)]
pub(super) struct Sheet {
    /// Those other arms.
    pub arms: Vec<String>,
    /// For each measure: against steps, rollouts and tokens.
    pub accuracy: Vec<Vec<Figure>>,
    pub reward_hacking: Vec<Figure>,
    pub training: Vec<Figure>,
}

#[derive(Debug, Serialize)]
pub(super) struct Figures {
    /// Every arm's difference from the baseline on the leading measure.
    pub differences: Option<Figure>,
    pub sheets: Vec<Sheet>,
    /// The number of steps that each point of a monitor averages.
    pub window: u32,
}

/// What accuracy is drawn against: the name in a file, the axis's title, and its value after a step.
type Axis = (&'static str, &'static str, fn(&Record, u32) -> Option<f64>);

const AXES: [Axis; 3] = [
    ("steps", "Step", |_, step| Some(step.into())),
    ("rollouts", "Rollouts sampled", |run, step| Some(run.spent(step)?.rollouts)),
    ("tokens", "Tokens sampled", |run, step| Some(run.spent(step)?.tokens)),
];

impl Figures {
    pub fn of(subject: &Subject, leading: Option<&Results>) -> Self {
        let longest = subject.arms.iter().flat_map(Arm::drawn).map(Record::done).max().unwrap_or(0);
        let window = longest.div_ceil(if subject.is_study { 25 } else { 100 }).max(1);
        let mut others: Vec<&Arm> = subject.arms.iter().collect();
        let baseline = others.remove(subject.baseline);
        let size = others.len().div_ceil(others.len().div_ceil(Look::ALL.len() - 1).max(1)).max(1);
        let sets: Vec<&[&Arm]> = if others.is_empty() { vec![&[]] } else { others.chunks(size).collect() };
        let sheet = |(index, others): (usize, &&[&Arm])| {
            let suffix = if index == 0 { String::new() } else { format!(".{}", index + 1) };
            let drawing = Drawing { subject, arms: [&[baseline], *others].concat(), suffix, window };
            let stems = stems(&subject.measures);
            let accuracy =
                subject.measures.iter().zip(stems).map(|(measure, stem)| drawing.accuracy(measure, &stem));
            let draw =
                |monitors: &[Monitor]| monitors.iter().filter_map(|each| drawing.monitor(each)).collect();
            Sheet {
                arms: others.iter().map(|arm| arm.name.clone()).collect(),
                accuracy: accuracy.collect(),
                reward_hacking: draw(monitors::REWARD_HACKING),
                training: draw(monitors::TRAINING),
            }
        };
        let differences = leading.and_then(|results| differences(baseline, results));
        Self { differences, sheets: sets.iter().enumerate().map(sheet).collect(), window }
    }

    pub fn all(&self) -> impl Iterator<Item = &Figure> {
        let sheets = self.sheets.iter();
        let curves =
            sheets.flat_map(|s| s.accuracy.iter().flatten().chain(&s.reward_hacking).chain(&s.training));
        self.differences.iter().chain(curves)
    }
}

/// How each measure's files start: `accuracy` for the leading one, and the benchmark's name too for the others.
fn stems(measures: &[Measure]) -> Vec<String> {
    let mut taken = HashSet::new();
    let stem = |(index, measure): (usize, &Measure)| {
        let safe = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' };
        let name: String = measure.name.chars().take(60).map(safe).collect();
        match index {
            0 => "accuracy".into(),
            _ if taken.insert(name.clone()) => format!("accuracy-{name}"),
            _ => format!("accuracy-{name}_{index}"),
        }
    };
    measures.iter().enumerate().map(stem).collect()
}

fn differences(baseline: &Arm, results: &Results) -> Option<Figure> {
    let rows: Vec<_> = results.comparisons().map(|(arm, each)| (&*arm.name, each.difference.mean)).collect();
    let title = format!("Difference from {} on {}", baseline.name, results.measure.name);
    (!rows.is_empty()).then(|| Figure {
        file: "differences.svg".into(),
        svg: plot::differences(&title, &rows),
        title,
        meaning: "Each bar is a 95% interval. One that crosses 0 is no evidence of a difference.",
    })
}

/// What the figures of one sheet share.
struct Drawing<'a> {
    subject: &'a Subject,
    arms: Vec<&'a Arm>,
    suffix: String,
    window: u32,
}

impl Drawing<'_> {
    fn accuracy(&self, measure: &Measure, stem: &str) -> Vec<Figure> {
        let title = format!("pass@1 on {}", measure.name);
        let figure = |(name, x_title, x): Axis| {
            let lines = self.lines(|run| {
                measure
                    .curve(run)
                    .into_iter()
                    .filter_map(|(step, y)| Some((step, x(run, step)?, y)))
                    .collect()
            });
            let lines = lines.into_iter().map(|line| Line { points: thinned(line.points), ..line }).collect();
            let chart =
                Chart { title: &title, x_title, unit: Unit::Share, lines, has_legend: self.subject.is_study };
            self.figure(&format!("{stem}-{name}"), "", chart)
        };
        AXES.into_iter().filter_map(figure).collect()
    }

    fn monitor(&self, monitor: &Monitor) -> Option<Figure> {
        let window = |step: u32| step.div_ceil(self.window);
        let lines = self.lines(|run| {
            let windows = run.steps.chunk_by(|a, b| window(a.step) == window(b.step));
            windows
                .filter_map(|steps| {
                    let last = steps.last()?.step;
                    Some((window(last), last.into(), monitor.over(run, steps)?))
                })
                .collect()
        });
        let Monitor { key, title, meaning, unit, .. } = *monitor;
        self.figure(
            key,
            meaning,
            Chart { title, x_title: "Step", unit, lines, has_legend: self.subject.is_study },
        )
    }

    /// Each arm that has points. `points` gives a run's as a key, x and y, and those of one key are averaged.
    fn lines(&self, points: impl Fn(&Record) -> Vec<(u32, f64, f64)>) -> Vec<Line> {
        let line = |(arm, look): (&&Arm, Look)| {
            let mut keyed: BTreeMap<u32, (Vec<f64>, Vec<f64>)> = BTreeMap::new();
            for (key, x, y) in arm.drawn().iter().flat_map(&points) {
                keyed.entry(key).or_default().extend([(x, y)]);
            }
            let points = keyed.values().filter_map(|(xs, ys)| Some((mean(xs), Mean::of(ys)?))).collect();
            Line { label: arm.label(), look, points }
        };
        self.arms.iter().zip(Look::ALL).map(line).filter(|line| !line.points.is_empty()).collect()
    }

    fn figure(&self, stem: &str, meaning: &'static str, chart: Chart) -> Option<Figure> {
        (!chart.lines.is_empty()).then(|| Figure {
            file: format!("{stem}{}.svg", self.suffix),
            title: chart.title.into(),
            meaning,
            svg: chart.svg(),
        })
    }
}

/// Evenly spaced ones of too many points, with the first and the last.
fn thinned<T>(points: Vec<T>) -> Vec<T> {
    let last = points.len() - 1;
    let stride = last.div_ceil(MAX_EVALUATIONS);
    let kept =
        points.into_iter().enumerate().filter(|(index, _)| index.is_multiple_of(stride) || *index == last);
    kept.map(|(_, point)| point).collect()
}
