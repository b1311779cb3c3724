//! `progrs score`.

use std::path::PathBuf;

use progrs::scorers::Recorded;
use progrs::study::rows::RowError;
use progrs::{Component, Group, Outcome, Pipeline, PipelineError, ScoredGroup};

use crate::config_args::OptionalConfigArgs;
use crate::grading::{self, Cells, Grader};

const PROBLEM: &[&str] = &["problem", "question"];
const ANSWER: &[&str] = &["answer", "gold"];
const COMPLETIONS: &[&str] = &["completions", "responses"];

/// Far above any real penalty, and far below where a group's variance would overflow.
const MAX_PENALTY: f64 = 1e6;

/// Turn groups of rollouts into advantages, and print a JSON line for each group
#[derive(clap::Args)]
pub struct Args {
    /// Rows with `problem`, `answer`, `completions` and maybe `scores`, as JSON Lines, JSON, CSV, TSV or
    /// Parquet; `-` is standard input
    file: PathBuf,
    #[command(flatten)]
    config: OptionalConfigArgs,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let mut setup = self.config.load()?;
        let reward = &mut setup.config.reward;
        // S is part of the output even where it has no weight.
        reward.monitor = true;
        let scores_are_optional = reward.lambda_prm == 0.0 && reward.scorer.name == Recorded::NAME;
        grading::stream(&Score { pipeline: setup.pipeline()?, scores_are_optional }, &self.file)
    }
}

struct Score {
    pipeline: Pipeline,
    scores_are_optional: bool,
}

impl Grader for Score {
    const COLUMNS: &[&str] = &["problem", "question", "answer", "gold", "completions", "responses", "scores"];
    type Line = ScoredGroup;

    fn read(&self, mut cells: Cells) -> Result<Group, RowError> {
        cells.require(&[ANSWER, COMPLETIONS])?;
        let (problem, answer, completions) =
            (cells.text(PROBLEM)?, cells.gold(ANSWER)?, cells.texts(COMPLETIONS)?);
        let scores: Option<Vec<Option<Vec<f64>>>> = cells.numbers("scores")?;
        let penalties: Vec<f64> = cells.numbers("penalties")?.unwrap_or_default();
        let count = completions.len();
        let lengths = [
            ("scores", scores.as_ref().map(Vec::len)),
            ("penalties", Some(penalties.len()).filter(|&n| n > 0)),
        ];
        if let Some((name, Some(found))) =
            lengths.into_iter().find(|(_, found)| found.is_some_and(|n| n != count))
        {
            return Err(cells.error(format!("`{name}` has {found} items, but `completions` has {count}")));
        }
        if let Some(index) = penalties.iter().position(|penalty| penalty.abs() > MAX_PENALTY) {
            return Err(
                cells.error(format!("`penalties[{index}]` must be from -{MAX_PENALTY} to {MAX_PENALTY}"))
            );
        }
        // A null is a rollout that was excluded when it was recorded, and NaN makes it fail again.
        let fill = |scores: Vec<Option<_>>| {
            scores.into_iter().map(|p| p.unwrap_or_else(|| vec![f64::NAN])).collect()
        };
        let scores = scores.map(fill).or_else(|| self.scores_are_optional.then(|| vec![Vec::new(); count]));
        Ok(Group { problem, answer, completions, scores, penalties, columns: cells.into_columns()? })
    }

    fn grade(&self, groups: &[Group]) -> Result<Vec<ScoredGroup>, PipelineError> {
        self.pipeline.score_all(groups)
    }

    fn outcomes(line: &ScoredGroup) -> impl Iterator<Item = Option<Outcome>> {
        line.rollouts.iter().map(|rollout| Some(rollout.as_ref().ok()?.assessment.verdict.outcome))
    }
}
