//! The sentences that head a report. None starts with a name, which Markdown could take for markup.

use super::numbers::{count, one_line};
use super::results::{Comparison, Results, Verdict};
use super::statistics::{ERROR_RATE, Mean};
use super::subject::Subject;
use super::target::Target;
use crate::run::Warnings;

/// A sentence names at most this many arms.
const MAX_NAMES: usize = 8;

/// Which arms beat the baseline, which lost to it, and which cannot be told from it.
pub(super) fn findings(subject: &Subject, results: &Results) -> Vec<String> {
    let (baseline, measure) = (&subject.arms[subject.baseline].name, &results.measure.name);
    let kinds = [
        (Verdict::Better, "Better than"),
        (Verdict::Worse, "Worse than"),
        (Verdict::NoClearDifference, "No clear difference from"),
    ];
    let sentence = |(verdict, words)| {
        let names = names(results, |comparison| comparison.verdict() == verdict)?;
        Some(format!("{words} {baseline} on {measure}: {names}."))
    };
    kinds.into_iter().filter_map(sentence).collect()
}

/// What is missing from the results, and what they cannot show.
pub(super) fn notices(subject: &Subject, all: &[Results], target: Option<&Target>) -> Vec<String> {
    let mut notices = if subject.is_study { of_study(subject) } else { of_run(subject) };
    notices.extend(warnings(subject));
    if subject.is_measured_on_training() {
        notices.push(
            "No benchmark was evaluated, so accuracy is that of the training rollouts, over each tenth of a run. \
             Set eval.benchmarks for held-out figures."
                .into(),
        );
    }
    let Some(leading) = all.first() else {
        notices.push("Nothing has been evaluated or trained yet.".into());
        return notices;
    };
    let is_tied = |mean: Mean| mean.seeds > 1 && mean.margin.is_none();
    if all.iter().flat_map(|results| &results.outcomes).any(|outcome| outcome.last.is_some_and(is_tied)) {
        notices.push(
            "Where all seeds gave the same value, there is no variance to make an interval from.".into(),
        );
    }
    let is_corrected_away = |c: &Comparison| {
        c.difference.p.is_some_and(|p| p < ERROR_RATE) && c.verdict() == Verdict::NoClearDifference
    };
    notices.extend(names(leading, is_corrected_away).map(|names| {
        format!("The interval leaves out 0, but not by enough for this many comparisons, for: {names}.")
    }));
    for results in all.iter().filter(|results| !results.measure.is_mean()) {
        let name = &results.measure.name;
        notices.extend(names(results, |comparison| comparison.unlike_problems).map(|names| {
            format!("The problems of {name} were not the baseline's, which may itself make a difference, for: {names}.")
        }));
    }
    if target.is_none() && leading.outcomes[subject.baseline].last.is_some() {
        let whose = if subject.is_study { "baseline" } else { "run" };
        notices.push(format!(
            "The {whose} gained too little to set a target accuracy by. Give one with --target to see its cost."
        ));
    }
    notices
}

/// What the runs warned of. Of those that `check` gives, each is said once; of the others, the first of each kind.
fn warnings(subject: &Subject) -> Vec<String> {
    // By a warning's text or kind: its text, and the arm of each run that gave it.
    let mut given: Vec<(&String, &String, Vec<&str>)> = Vec::new();
    for arm in &subject.arms {
        for Warnings { checked, watched } in arm.started().map(|run| &run.warnings) {
            for (kind, text) in checked.iter().zip(checked).chain(watched) {
                match given.iter_mut().find(|known| known.0 == kind) {
                    Some(known) => known.2.push(&arm.name),
                    None => given.push((kind, text, vec![&arm.name])),
                }
            }
        }
    }
    let sentence = |(_, text, mut arms): (_, &String, Vec<&str>)| {
        let runs = count(arms.len(), "run");
        arms.dedup();
        let more = if arms.len() > MAX_NAMES { " and others" } else { "" };
        arms.truncate(MAX_NAMES);
        let whose =
            if subject.is_study { format!(" in {runs} of {}{more}", arms.join("; ")) } else { String::new() };
        format!("Warning{whose}: {}", one_line(text))
    };
    given.into_iter().map(sentence).collect()
}

fn of_run(subject: &Subject) -> Vec<String> {
    let unfinished = subject.arms[0].counted.iter().filter(|run| run.finished.is_none());
    let state =
        unfinished.map(|run| format!("This run is unfinished, at step {} of {}.", run.done(), run.planned()));
    state.chain(["One run has no interval over seeds. A study runs several.".into()]).collect()
}

fn of_study(subject: &Subject) -> Vec<String> {
    let mut notices = Vec::new();
    let (counted, planned) = (
        subject.arms.iter().map(|arm| arm.counted.len()).sum::<usize>(),
        subject.arms.len() * subject.seeds.len(),
    );
    if counted < planned {
        notices.push(format!(
            "Finished: {counted} of {}. The results leave the others out, and arms are compared on the seeds that \
             both have finished.",
            count(planned, "run")
        ));
    }
    let mut unreadable = subject.arms.iter().flat_map(|arm| &arm.unreadable);
    if let Some((_, error)) = unreadable.next() {
        let runs = count(1 + unreadable.count(), "run");
        notices.push(format!("Could not read {runs}. The first error is: {}", one_line(&error.to_string())));
    }
    if subject.arms.iter().any(|arm| arm.counted.len() == 1) {
        notices.push("One seed gives no interval, and cannot show whether arms differ.".into());
    }
    notices
}

/// The arms whose comparison with the baseline `is_meant`; `None` if there are none.
fn names(results: &Results, is_meant: impl Fn(&Comparison) -> bool) -> Option<String> {
    let meant = results.comparisons().filter(|(_, comparison)| is_meant(comparison));
    match meant.map(|(arm, _)| &*arm.name).collect::<Vec<_>>() {
        names if names.len() > MAX_NAMES => Some(count(names.len(), "arm")),
        names => (!names.is_empty()).then(|| names.join("; ")),
    }
}
