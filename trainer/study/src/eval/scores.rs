//! A benchmark's figures, from its completions.

use std::collections::BTreeMap;

use progrs_core::{Group, Outcome, Pipeline, PipelineError, Verdict};
use serde::Serialize;

use super::Completion;
use super::statistics::{Estimate, pass_at_k};
use super::vote::majority;
use crate::problems::{Problem, ProblemSet};

/// The verifier is given about this many completions a call.
const BATCH: usize = 1024;

/// How a model did on one benchmark. Shares are from 0 to 1.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Scores {
    /// The benchmark's name.
    pub benchmark: String,
    /// The problems that were graded.
    pub problems: usize,
    /// Completions per problem.
    pub samples: usize,
    /// The share of completions that are right, averaged over problems.
    pub pass_at_1: f64,
    /// The lower and upper end of its 95% confidence interval.
    pub pass_at_1_interval: [f64; 2],
    /// Unbiased pass@k, by k.
    pub pass_at_k: BTreeMap<usize, Estimate>,
    /// How often the commonest answer is right. None with one sample, or if the verifier reports no answers.
    pub majority: Option<Estimate>,
    /// A completion's mean length in tokens.
    pub mean_tokens: f64,
    /// The share of completions that ended at the length limit.
    pub cut_off: f64,
    /// The share of completions that state no answer.
    pub no_answer: f64,
    /// The problems whose gold the verifier cannot read. They count as wrong.
    pub bad_golds: usize,
    /// The completions on which the verifier failed, under `reward.on_error = "exclude"`. No share of right
    /// answers counts them.
    pub excluded: usize,
    /// Each graded problem's share of right completions, in the benchmark's order.
    pub by_problem: Vec<f64>,
}

/// Grades a benchmark. `completions` has as many for each of its problems, in order, and `ks` are the k of
/// pass@k.
pub fn grade(
    pipeline: &Pipeline,
    set: &ProblemSet,
    completions: &[Vec<Completion>],
    ks: &[usize],
) -> Result<Scores, PipelineError> {
    let samples = completions.first().map_or(0, Vec::len);
    let (mut counts, mut majorities) = (Vec::new(), (samples > 1).then(Vec::new));
    let (mut no_answer, mut bad_golds) = (0, 0);
    let size = BATCH.div_ceil(samples.max(1));
    for (problems, completions) in set.problems.chunks(size).zip(completions.chunks(size)) {
        let groups: Vec<Group> = problems.iter().zip(completions).map(group).collect();
        for (group, verdicts) in groups.iter().zip(pipeline.verify(&groups)?) {
            let graded = group.completions.iter().zip(&verdicts);
            let votes: Vec<(&str, &Verdict)> =
                graded.filter_map(|(c, v)| Some((&**c, v.as_ref().ok()?))).collect();
            if votes.is_empty() {
                continue;
            }
            let count = |outcome| votes.iter().filter(|(_, verdict)| verdict.outcome == outcome).count();
            counts.push((votes.len(), count(Outcome::Correct)));
            no_answer += count(Outcome::NoAnswer);
            bad_golds += usize::from(count(Outcome::BadGold) > 0);
            if let Some(shares) = &mut majorities {
                match majority(pipeline, group, &votes)? {
                    Some(share) => shares.push(share),
                    None => majorities = None,
                }
            }
        }
    }
    let pass_at = |k: usize| {
        let shares: Vec<f64> = counts.iter().map(|&(n, correct)| pass_at_k(n, correct, k.min(n))).collect();
        Estimate::of(&shares, samples / k)
    };
    let all = || completions.iter().flatten();
    let per_completion = |sum: usize| sum as f64 / all().count().max(1) as f64;
    let Estimate { value: pass_at_1, low, high } = pass_at(1);
    Ok(Scores {
        benchmark: set.name.clone(),
        problems: counts.len(),
        samples,
        pass_at_1,
        pass_at_1_interval: [low, high],
        pass_at_k: ks.iter().map(|&k| (k, pass_at(k))).collect(),
        majority: majorities.map(|shares| Estimate::of(&shares, 1)),
        mean_tokens: per_completion(all().map(|completion| completion.tokens).sum()),
        cut_off: per_completion(all().filter(|completion| completion.cut_off).count()),
        no_answer: per_completion(no_answer),
        bad_golds,
        excluded: all().count() - counts.iter().map(|&(graded, _)| graded).sum::<usize>(),
        by_problem: counts.iter().map(|&(graded, correct)| correct as f64 / graded as f64).collect(),
    })
}

fn group((problem, completions): (&Problem, &Vec<Completion>)) -> Group {
    Group {
        cut_off: completions.iter().map(|completion| completion.cut_off).collect(),
        open_think: completions.iter().any(|completion| completion.open_think),
        ..problem.group(completions.iter().map(|completion| &completion.text))
    }
}

/// The scores as aligned text in percent: a line per benchmark and, for several, their unweighted mean.
pub fn table(all: &[Scores]) -> String {
    let Some(first) = all.first() else { return String::new() };
    let column = |title: &str, cell: &dyn Fn(&Scores) -> String, last: String| {
        let last = Some(last).filter(|_| all.len() > 1);
        [title.to_owned()].into_iter().chain(all.iter().map(cell)).chain(last).collect::<Vec<_>>()
    };
    let estimates = |title: &str, pick: &dyn Fn(&Scores) -> Option<Estimate>| {
        let show = |Estimate { value, low, high }| {
            format!("{:5.1} [{:4.1}, {:5.1}]", 100.0 * value, 100.0 * low, 100.0 * high)
        };
        let sum: Option<f64> = all.iter().map(|scores| Some(pick(scores)?.value)).sum();
        let mean = sum.map(|sum| format!("{:5.1}{:14}", 100.0 * sum / all.len() as f64, ""));
        column(title, &|scores| pick(scores).map_or("-".into(), show), mean.unwrap_or_default())
    };
    let mut columns = vec![
        column("benchmark", &|scores| scores.benchmark.escape_debug().to_string(), "mean".into()),
        column("problems", &|scores| scores.problems.to_string(), String::new()),
        estimates("pass@1 [95% CI]", &|scores| {
            let [low, high] = scores.pass_at_1_interval;
            Some(Estimate { value: scores.pass_at_1, low, high })
        }),
    ];
    for k in first.pass_at_k.keys() {
        columns.push(estimates(&format!("pass@{k}"), &|scores| scores.pass_at_k.get(k).copied()));
    }
    if first.samples > 1 {
        columns.push(estimates(&format!("maj@{}", first.samples), &|scores| scores.majority));
    }
    columns.extend([
        column("tokens", &|scores| format!("{:.1}", scores.mean_tokens), String::new()),
        column("cut off", &|scores| format!("{:.1}%", 100.0 * scores.cut_off), String::new()),
        column("no answer", &|scores| format!("{:.1}%", 100.0 * scores.no_answer), String::new()),
    ]);
    let mut lines = vec![String::new(); columns[0].len()];
    for (index, cells) in columns.iter().enumerate() {
        let width = cells.iter().map(|cell| cell.chars().count()).max().unwrap_or(0);
        for (line, cell) in lines.iter_mut().zip(cells) {
            *line += &if index == 0 { format!("{cell:width$}") } else { format!("  {cell:>width$}") };
        }
    }
    lines.iter().map(|line| format!("{}\n", line.trim_end())).collect()
}

#[cfg(test)]
mod tests {
    use progrs_core::verifiers::Math;
    use progrs_core::{Item, OnError, OutcomeVerifier, Rollout};

    use super::*;

    /// Scores one problem for each list of responses. Every gold is 2.
    fn scores(pipeline: &Pipeline, responses: &[&[&str]]) -> Scores {
        let problem = Problem { problem: "p".into(), answer: "2".into(), ..Problem::default() };
        let completion = |text: &&str| Completion {
            text: text.to_string(),
            tokens: 3,
            cut_off: text.is_empty(),
            open_think: false,
        };
        let completions: Vec<Vec<_>> =
            responses.iter().map(|texts| texts.iter().map(completion).collect()).collect();
        grade(pipeline, &ProblemSet::new("set", vec![problem; responses.len()]), &completions, &[2]).unwrap()
    }

    fn vote(answers: &[&str]) -> f64 {
        let boxed =
            |answer: &&str| if answer.is_empty() { String::new() } else { format!("\\boxed{{{answer}}}") };
        let texts: Vec<String> = answers.iter().map(boxed).collect();
        let texts: Vec<&str> = texts.iter().map(String::as_str).collect();
        scores(&Pipeline::new(Math::default()), &[&texts]).majority.unwrap().value
    }

    #[test]
    fn equivalent_answers_vote_together_whether_right_or_wrong() {
        assert_eq!(vote(&["3", "3", "2", "2.0", "4/2"]), 1.0);
        assert_eq!(vote(&["2", "2", "3", "3.0", "6/2"]), 0.0);
    }

    #[test]
    fn a_tie_is_shared_and_no_answer_is_no_vote() {
        assert_eq!(vote(&["1", "2", "3", "4"]), 0.25);
        assert_eq!(vote(&["", "", "2"]), 1.0);
        assert_eq!(vote(&["", ""]), 0.0);
    }

    #[test]
    fn the_figures_are_those_worked_out_by_hand() {
        let (right, wrong) = ("\\boxed{2}", "\\boxed{3}");
        let responses: [&[&str]; 2] = [&[right, wrong, wrong, ""], &[right; 4]];
        let scores = scores(&Pipeline::new(Math::default()), &responses);
        assert_eq!((scores.pass_at_1, scores.pass_at_k[&2].value), (0.625, 0.75));
        assert_eq!((scores.mean_tokens, scores.cut_off, scores.no_answer), (3.0, 0.125, 0.125));
        let table = table(&[scores.clone(), scores]);
        let lines: Vec<Vec<&str>> = table.lines().map(|line| line.split_whitespace().collect()).collect();
        assert_eq!(lines[1][..3], ["set", "2", "62.5"]);
        assert_eq!(lines[3], ["mean", "62.5", "75.0", "50.0"]);
    }

    #[test]
    fn a_failure_is_left_out_and_a_verifier_without_answers_has_no_vote() {
        struct Plain;
        impl OutcomeVerifier for Plain {
            fn verify(&self, rollouts: &[Rollout]) -> progrs_core::Result<Vec<Item<Verdict>>> {
                Ok(rollouts
                    .iter()
                    .map(|r| r.completion.parse::<bool>().map(Verdict::from).or(Err("?".into())))
                    .collect())
            }
        }
        let pipeline = Pipeline::new(Plain).on_error(OnError::Exclude);
        let scores = scores(&pipeline, &[&["true", "?"], &["?", "?"], &["false", "false"]]);
        assert_eq!((scores.problems, scores.excluded, scores.pass_at_1), (2, 3, 0.5));
        assert_eq!(scores.majority, None);
    }
}
