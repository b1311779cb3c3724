//! `summary.csv`: a row for each arm on each measure, in shares from 0 to 1 and at full precision.

use csv::{QuoteStyle, WriterBuilder};

use super::results::{Outcome, Results};
use super::statistics::Mean;
use super::subject::Subject;
use super::target::{Amount, Cost, Target};

pub(super) fn csv(subject: &Subject, all: &[Results], target: Option<&Target>) -> Vec<u8> {
    let mut writer = WriterBuilder::new().quote_style(QuoteStyle::NonNumeric).from_writer(Vec::new());
    let mut write = |cells: Vec<String>| writer.write_record(cells).expect("every row has the same columns");
    let blank = Outcome {
        arm: &subject.arms[subject.baseline],
        step: None,
        first: None,
        last: None,
        comparison: None,
    };
    write(row(subject, "", &blank, None).into_iter().map(|(heading, _)| heading).collect());
    for (position, Results { measure, outcomes }) in all.iter().enumerate() {
        let benchmark = if measure.is_mean() { "(mean)" } else { &measure.name };
        for (index, outcome) in outcomes.iter().enumerate() {
            let cost =
                target.filter(|_| position == 0).and_then(|t| Some((t.accuracy, t.costs[index].as_ref()?)));
            write(row(subject, benchmark, outcome, cost).into_iter().map(|(_, cell)| cell).collect());
        }
    }
    writer.into_inner().expect("memory takes every write")
}

/// Each column's heading and cell.
fn row(
    subject: &Subject,
    benchmark: &str,
    outcome: &Outcome,
    cost: Option<(f64, &Cost)>,
) -> Vec<(String, String)> {
    let Outcome { arm, step, first, last, comparison } = outcome;
    let (comparison, (target, cost)) = (comparison.as_ref(), cost.unzip());
    let difference = comparison.map(|comparison| comparison.difference.mean);
    let over = comparison.filter(|comparison| comparison.difference.p.is_some());
    let mut row = vec![
        cell("arm", Some(text(&arm.name))),
        cell("benchmark", Some(text(benchmark))),
        cell("baseline", Some(text(&subject.arms[subject.baseline].name))),
        cell("seeds", Some(last.map_or(0, |mean| mean.seeds))),
        cell(
            "finished",
            Some(arm.counted.iter().filter(|run| run.finished.is_some()).count() == subject.seeds.len()),
        ),
        cell("step", *step),
        cell("start_pass_at_1", first.map(|mean| mean.value)),
    ];
    row.extend(estimate("pass_at_1", *last, |share| share));
    row.push(cell("paired_seeds", difference.map(|mean| mean.seeds)));
    row.extend(estimate("difference", difference, |share| share));
    row.extend([
        cell("difference_over", over.map(|c| if c.over_problems { "seeds and problems" } else { "seeds" })),
        cell("p", comparison.and_then(|comparison| comparison.difference.p)),
        cell("p_holm", comparison.and_then(|comparison| comparison.adjusted_p)),
        cell("verdict", comparison.map(|comparison| comparison.verdict().words())),
        cell("target", target),
        cell("reached", cost.map(|cost| cost.reached)),
        cell("costs_are_lower_bounds", cost.map(Cost::is_censored)),
    ]);
    for (unit, amount) in
        [("rollouts", cost.map(|cost| &cost.rollouts)), ("tokens", cost.map(|cost| &cost.tokens))]
    {
        row.extend(estimate(unit, amount.map(|Amount { mean, .. }| *mean), |count| count));
        row.extend(estimate(&format!("{unit}_ratio"), amount.and_then(|amount| amount.log_ratio), f64::exp));
    }
    row
}

fn cell(heading: &str, value: Option<impl ToString>) -> (String, String) {
    (heading.into(), value.map(|value| value.to_string()).unwrap_or_default())
}

fn estimate(name: &str, mean: Option<Mean>, scale: fn(f64) -> f64) -> [(String, String); 3] {
    let end = |index: usize| Some(scale(mean?.interval()?[index]));
    [
        cell(name, mean.map(|mean| scale(mean.value))),
        cell(&format!("{name}_low"), end(0)),
        cell(&format!("{name}_high"), end(1)),
    ]
}

/// A name, behind an apostrophe if a spreadsheet would take it for a formula.
fn text(name: &str) -> String {
    let is_formula = name.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    if is_formula { format!("'{name}") } else { name.into() }
}
