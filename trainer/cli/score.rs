//! `progrs score`.

use std::path::PathBuf;

use progrs::scorers::Recorded;
use progrs::study::rows::{Cells, RowError};
use progrs::{Component, Group, Outcome, Pipeline, PipelineError, ScoredGroup};

use crate::config_args::OptionalConfigArgs;
use crate::grading::{self, Grader};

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
    const COLUMNS: &[&str] = Cells::GROUP;
    type Line = ScoredGroup;

    fn read(&self, cells: Cells) -> Result<Group, RowError> {
        let mut group = cells.into_group()?;
        if self.scores_are_optional {
            group.scores.get_or_insert_with(|| vec![Vec::new(); group.completions.len()]);
        }
        Ok(group)
    }

    fn grade(&self, groups: &[Group]) -> Result<Vec<ScoredGroup>, PipelineError> {
        self.pipeline.score_all(groups)
    }

    fn outcomes(line: &ScoredGroup) -> impl Iterator<Item = Option<Outcome>> {
        line.rollouts.iter().map(|rollout| Some(rollout.as_ref().ok()?.assessment.verdict.outcome))
    }
}
