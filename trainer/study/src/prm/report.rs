//! How well a scorer tells right solutions and steps from wrong ones.

use std::fmt;

use progrs_core::advantage::mean;
use progrs_core::{Assessment, Group, OnError, Pipeline, PipelineError, Rollout};
use serde::Serialize;

use super::statistics::{auroc, correlation};
use super::{Calibration, Solutions, Stepwise};
use crate::Config;
use crate::eval::vote::majority;

/// A scorer's figures on one set of solutions. A figure that the set cannot give is `None`.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Report {
    /// The set's name.
    pub benchmark: String,
    /// The solutions that were scored.
    pub solutions: usize,
    /// The solutions that a component failed on, under `reward.on_error = "exclude"`.
    pub excluded: usize,
    /// The groups.
    pub problems: usize,
    /// The groups that have both right and wrong solutions.
    pub mixed_problems: usize,
    /// The chance that a right solution has a higher S than a wrong one of its group, a tie counting half,
    /// averaged over the mixed groups.
    pub auroc: Option<f64>,
    /// How often a solution picked at random is right. This and the next three are means over the groups.
    pub accuracy: Option<f64>,
    /// How often the solution with the highest S is right, when a tie is broken at random.
    pub best_of_n: Option<f64>,
    /// How often the commonest answer is right.
    pub majority: Option<f64>,
    /// How often any solution is right.
    pub any_right: Option<f64>,
    /// Pearson's correlation of S with a solution's characters, within groups.
    pub length_correlation: Option<f64>,
    /// The same among the wrong solutions, whose order the method learns from.
    pub length_correlation_wrong: Option<f64>,
    /// On the solutions that come as steps.
    pub first_error: Option<FirstError>,
    /// Of a quantile PRM, on the steps that have labels.
    #[serde(flatten)]
    pub calibration: Option<Calibration>,
}

/// ProcessBench's measure.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct FirstError {
    /// The harmonic mean of the other two.
    pub f1: Option<f64>,
    /// The share of solutions with an error whose first wrong step is the first that scores too low.
    pub found: Option<f64>,
    /// The share of the other solutions in which no step scores too low.
    pub cleared: Option<f64>,
}

fn average(values: &[f64]) -> Option<f64> {
    (!values.is_empty()).then(|| mean(values))
}

impl Report {
    /// Scores the solutions with `pipeline`, which must run its scorer. `calibration` is left to the caller.
    pub fn of(pipeline: &Pipeline, solutions: &Solutions, config: &Config) -> Result<Self, PipelineError> {
        let mut report = Self { benchmark: solutions.name.clone(), ..Self::default() };
        report.rank(pipeline, &solutions.groups.iter().map(|g| g.group.clone()).collect::<Vec<_>>())?;
        report.find_errors(pipeline, &solutions.stepwise, config)?;
        Ok(report)
    }

    fn rank(&mut self, pipeline: &Pipeline, groups: &[Group]) -> Result<(), PipelineError> {
        let [mut aurocs, mut accuracies, mut bests, mut any] = [(); 4].map(|()| Vec::new());
        let (mut votes, mut lengths, mut wrong_lengths) = (Vec::new(), Vec::new(), Vec::new());
        for (group, assessments) in groups.iter().zip(pipeline.assess(groups)?) {
            let paired = group.completions.iter().zip(&assessments);
            let scored: Vec<(&str, &Assessment)> =
                paired.filter_map(|(text, assessment)| Some((&**text, assessment.as_ref().ok()?))).collect();
            self.solutions += scored.len();
            self.excluded += assessments.len() - scored.len();
            let Some(top) = scored.iter().map(|(_, a)| a.process).reduce(f64::max) else { continue };
            let class = |right| scored.iter().filter(move |(_, a)| a.verdict.is_correct() == right);
            let [right, wrong] =
                [true, false].map(|right| class(right).map(|(_, a)| a.process).collect::<Vec<_>>());
            let [best_right, best_wrong] =
                [&right, &wrong].map(|all| all.iter().filter(|&&s| s == top).count());
            aurocs.extend(auroc(&right, &wrong));
            accuracies.push(right.len() as f64 / scored.len() as f64);
            bests.push(best_right as f64 / (best_right + best_wrong) as f64);
            any.push(f64::from(!right.is_empty()));
            let verdicts: Vec<_> = scored.iter().map(|&(text, a)| (text, &a.verdict)).collect();
            votes.push(majority(pipeline, group, &verdicts)?);
            let with_length = |(text, a): &(&str, &Assessment)| (text.chars().count() as f64, a.process);
            lengths.push(scored.iter().map(with_length).collect());
            wrong_lengths.push(class(false).map(with_length).collect());
        }
        (self.problems, self.mixed_problems) = (accuracies.len(), aurocs.len());
        [self.auroc, self.accuracy, self.best_of_n, self.any_right] =
            [aurocs, accuracies, bests, any].map(|values| average(&values));
        self.majority = votes.into_iter().collect::<Option<Vec<_>>>().and_then(|votes| average(&votes));
        (self.length_correlation, self.length_correlation_wrong) =
            (correlation(&lengths), correlation(&wrong_lengths));
        Ok(())
    }

    fn find_errors(
        &mut self,
        pipeline: &Pipeline,
        solutions: &[Stepwise],
        config: &Config,
    ) -> Result<(), PipelineError> {
        let steps: Vec<Vec<&str>> =
            solutions.iter().map(|s| s.steps.iter().map(|step| &**step).collect()).collect();
        let texts: Vec<String> =
            steps.iter().map(|steps| steps.join(&config.reward.step_separator)).collect();
        let rollout = |(at, solution): (usize, _)| {
            let Stepwise { problem, scores, .. }: &Stepwise = solution;
            Rollout {
                steps: &steps[at],
                recorded: scores.as_deref(),
                ..Rollout::new(problem, "", &texts[at])
            }
        };
        let scores = pipeline.step_scores(&solutions.iter().enumerate().map(rollout).collect::<Vec<_>>())?;
        let (mut found, mut cleared) = (Vec::new(), Vec::new());
        for (group, (solution, scores)) in solutions.iter().zip(scores).enumerate() {
            let first_below = |values: &[f64], bar| values.iter().position(|&value| value < bar);
            match (scores, config.reward.on_error) {
                (Ok(scores), _) => {
                    let error = first_below(&solution.labels, 0.5);
                    let hit = f64::from(first_below(&scores, config.prm.error_threshold) == error);
                    if error.is_some() { &mut found } else { &mut cleared }.push(hit);
                    self.solutions += 1;
                }
                (Err(_), OnError::Exclude) => self.excluded += 1,
                (Err(failure), OnError::Stop) => {
                    let problem = solution.problem.chars().take(80).collect();
                    return Err(PipelineError::Rollout { failure, group, rollout: 0, problem });
                }
            }
        }
        let (found, cleared) = (average(&found), average(&cleared));
        let f1 = found.zip(cleared).map(|(a, b)| if a + b > 0.0 { 2.0 * a * b / (a + b) } else { 0.0 });
        self.first_error = found.or(cleared).map(|_| FirstError { f1, found, cleared });
        Ok(())
    }
}

/// A heading, and a line for each figure that there is.
impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {} solutions", self.benchmark.escape_debug(), self.solutions)?;
        if self.problems > 0 {
            write!(f, ", {} problems, {} with both outcomes", self.problems, self.mixed_problems)?;
        }
        if self.excluded > 0 {
            write!(f, "; {} more excluded", self.excluded)?;
        }
        let figures = [
            ("AUROC within a problem", self.auroc),
            ("right: at random", self.accuracy),
            ("right: best of N by S", self.best_of_n),
            ("right: majority vote", self.majority),
            ("right: any", self.any_right),
            ("S against length", self.length_correlation),
            ("S against length, wrong only", self.length_correlation_wrong),
            ("first-error F1", self.first_error.and_then(|errors| errors.f1)),
            ("first error found", self.first_error.and_then(|errors| errors.found)),
            ("right solution cleared", self.first_error.and_then(|errors| errors.cleared)),
            ("pinball loss", self.calibration.as_ref().map(|calibration| calibration.pinball)),
        ];
        for (name, value) in figures {
            value.map_or(Ok(()), |value| write!(f, "\n  {name:30}{value:6.3}"))?;
        }
        if let Some(Calibration { coverage, coverage_bounds, .. }) = &self.calibration {
            for ((level, share), [low, high]) in coverage.iter().zip(coverage_bounds.values()) {
                write!(f, "\n  coverage of quantile {level:9}{share:6.3}  [{low:.3}, {high:.3}]")?;
            }
        }
        Ok(())
    }
}
