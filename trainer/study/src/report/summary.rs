//! The results in words and tables, which the terminal, the page, Markdown and LaTeX all show.

use std::collections::BTreeSet;
use std::fmt;

use serde::Serialize;

use super::findings::{findings, notices};
use super::numbers::{NONE, compact, count, percent, points, with_interval, with_margin};
use super::results::{Comparison, Outcome, Results};
use super::subject::{Measure, Subject};
use super::table::{Column, Table, markdown};
use super::target::{Amount, Cost, Target};

#[derive(Debug, Serialize)]
pub(super) struct Summary {
    title: String,
    /// What the comparisons on the leading measure show.
    findings: Vec<String>,
    /// What a reader must know before trusting the tables.
    notices: Vec<String>,
    /// The leading measure, the cost of the target, and then any other measures.
    pub tables: Vec<Table>,
}

impl Summary {
    pub fn of(subject: &Subject, all: &[Results], target: Option<&Target>) -> Self {
        let mut tables: Vec<Table> = match subject.is_study {
            true => all.iter().map(|results| of_arms(subject, results)).collect(),
            false => (!all.is_empty()).then(|| of_run(subject)).into_iter().collect(),
        };
        if let Some(target) = target {
            tables.insert(1, of_costs(subject, target));
        }
        Self {
            title: subject.name.clone(),
            findings: all.first().map(|results| findings(subject, results)).unwrap_or_default(),
            notices: notices(subject, all, target),
            tables,
        }
    }

    pub fn markdown(&self) -> String {
        let paragraphs = self.findings.iter().chain(&self.notices).map(|text| markdown(text) + "\n");
        let title = format!("# {}\n", markdown(&self.title));
        let blocks = [title].into_iter().chain(paragraphs).chain(self.tables.iter().map(Table::markdown));
        blocks.collect::<Vec<_>>().join("\n")
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words: String =
            self.findings.iter().chain(&self.notices).map(|text| format!("{text}\n")).collect();
        let blocks =
            self.tables.iter().map(Table::to_string).chain(Some(words).filter(|text| !text.is_empty()));
        f.write_str(&blocks.collect::<Vec<_>>().join("\n"))
    }
}

fn of_arms(subject: &Subject, results: &Results) -> Table {
    let lengths: BTreeSet<u32> = results.outcomes.iter().filter_map(|outcome| outcome.step).collect();
    let row = |(index, Outcome { arm, step, first, last, comparison }): (usize, &Outcome)| {
        let (seeds, planned) = (last.map_or(0, |mean| mean.seeds), subject.seeds.len());
        let mut row = vec![
            arm.name.clone(),
            if seeds == planned { seeds.to_string() } else { format!("{seeds} of {planned}") },
            step.filter(|_| lengths.len() > 1).map(|step| step.to_string()).unwrap_or_default(),
            first.map_or(NONE.into(), |mean| percent(mean.value)),
            last.map_or(NONE.into(), |mean| with_margin(mean, percent)),
        ];
        let only = |verdict: &str| [String::new(), String::new(), verdict.into()];
        row.extend(match comparison {
            _ if subject.arms.len() == 1 => only(""),
            _ if index == subject.baseline => only("baseline"),
            None if seeds == 0 => only("no result"),
            None => only("no seed in common"),
            Some(comparison) => cells(comparison, seeds),
        });
        row
    };
    let mut caption = String::from(
        "Percent right in the finished runs, at the first evaluation and at the last, with ± for the 95% t \
         interval over seeds.",
    );
    if results.comparisons().any(|(_, comparison)| comparison.adjusted_p.is_some()) {
        let over = match results.comparisons().filter(|(_, comparison)| comparison.over_problems).count() {
            0 => "seeds",
            some if some < results.comparisons().count() => "seeds and, where the runs share them, problems",
            _ => "seeds and problems",
        };
        let family = match subject.measures.len() > 1 && !results.measure.is_mean() {
            true => "all comparisons on single benchmarks",
            false => "the comparisons in this table",
        };
        caption += &format!(
            " Differences from the baseline are in points, paired by seed, each with its own 95% interval over \
             {over}. The verdict follows p, which has Holm's correction for {family}."
        );
    }
    let figures =
        ["Seeds", "Steps", "Start", "Final", "Difference (95% CI)", "p (Holm)"].map(Column::figures);
    let columns = [Column::words("Arm")].into_iter().chain(figures).chain([Column::words("Verdict")]);
    let rows = results.outcomes.iter().enumerate().map(row).collect();
    Table::new(format!("pass@1 on {}", results.measure.name), caption, columns.collect(), rows)
}

/// The difference, p and verdict of an arm that has finished `seeds`.
fn cells(comparison: &Comparison, seeds: usize) -> [String; 3] {
    let (mean, verdict) = (comparison.difference.mean, comparison.verdict().words());
    let p = |p: f64| if p < 0.001 { "<0.001".into() } else { format!("{p:.3}") };
    [
        with_interval(mean, points),
        comparison.adjusted_p.map(p).unwrap_or_default(),
        match mean.seeds < seeds {
            true => format!("{verdict} ({} in common)", count(mean.seeds, "seed")),
            false => verdict.into(),
        },
    ]
}

fn of_run(subject: &Subject) -> Table {
    let run = &subject.arms[0].counted[0];
    let row = |measure: &Measure| {
        let curve = measure.curve(run);
        let ((_, first), (step, last)) = (curve.first()?, curve.last()?);
        let interval = run.history(&measure.benchmarks[0])?.interval.filter(|_| !measure.is_mean());
        let interval = interval.map(|[low, high]| format!("{} to {}", percent(low), percent(high)));
        let name = measure.name.clone();
        Some(vec![name, percent(*first), percent(*last), interval.unwrap_or_default(), step.to_string()])
    };
    let caption = "Percent right at the first evaluation and at the last. An interval is over the benchmark's \
                   problems, and does not say how another seed would do.";
    let figures = ["Start", "Latest", "95% CI", "At step"].map(Column::figures);
    let columns = [Column::words("Benchmark")].into_iter().chain(figures).collect();
    Table::new("pass@1".into(), caption.into(), columns, subject.measures.iter().filter_map(row).collect())
}

fn of_costs(subject: &Subject, target: &Target) -> Table {
    let row = |(name, cost): (&String, &Option<Cost>)| {
        let Some(cost) = cost else { return [name, NONE, NONE, "", NONE, ""].map(String::from).into() };
        let amount = |Amount { mean, log_ratio }: &Amount| {
            let bound = if cost.is_censored() { "over " } else { "" };
            let ratio = log_ratio.map(|mean| with_interval(mean, |log| format!("{:.2}", log.exp())));
            [format!("{bound}{}", with_margin(*mean, compact)), ratio.unwrap_or_default()]
        };
        let reached = [name.clone(), format!("{} of {}", cost.reached, cost.runs)];
        [reached, amount(&cost.rollouts), amount(&cost.tokens)].concat()
    };
    let mut caption = String::from(
        "What training had sampled by the first evaluation at or above the target, dropped groups included.",
    );
    if subject.is_study {
        caption += " Means over the finished runs, with ± for the 95% t interval unless they all tie. Ratios to \
                    the baseline are geometric means, paired by seed, with uncorrected 95% intervals.";
    }
    if target.costs.iter().flatten().any(Cost::is_censored) {
        caption += " A run that never reached the target counts with all that it sampled, so “over” marks a \
                    lower bound.";
    }
    if target.is_default {
        let whose = if subject.is_study { "baseline" } else { "run" };
        caption += &format!(
            " The target is the default: three quarters of the way from the {whose}'s first \
                             accuracy to its last."
        );
    }
    let figures = ["Reached", "Rollouts", "Rollout ratio", "Tokens", "Token ratio"].map(Column::figures);
    let columns = [Column::words(if subject.is_study { "Arm" } else { "Run" })].into_iter().chain(figures);
    let (accuracy, default) =
        (compact(100.0 * target.accuracy), if target.is_default { " (default target)" } else { "" });
    let title = format!("Cost of reaching {accuracy}% on {}{default}", target.measure.name);
    let rows = subject.arms.iter().map(|arm| &arm.name).zip(&target.costs).map(row).collect();
    Table::new(title, caption, columns.collect(), rows)
}
