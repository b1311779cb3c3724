//! `progrs verify`.

use std::path::PathBuf;

use progrs::study::rows::{Cells, RowError};
use progrs::{Group, Outcome, Pipeline, PipelineError, Verdict};
use serde::Serialize;

use crate::config_args::OptionalConfigArgs;
use crate::grading::{self, Grader};

const GOLD: &[&str] = &["gold", "answer"];
const RESPONSE: &[&str] = &["response", "completion"];
const PROBLEM: &[&str] = &["problem", "question"];

/// Grade responses against gold answers, and print a JSON line with each verdict
#[derive(clap::Args)]
pub struct Args {
    /// Rows with `gold` and `response`, as JSON Lines, JSON, CSV, TSV or Parquet; `-` is standard input
    file: PathBuf,
    #[command(flatten)]
    config: OptionalConfigArgs,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let mut setup = self.config.load()?;
        // The config's scorer may be a large model, and is not needed.
        (setup.config.reward.lambda_prm, setup.config.reward.monitor) = (0.0, false);
        grading::stream(&Verify(setup.pipeline()?), &self.file)
    }
}

struct Verify(Pipeline);

#[derive(Serialize)]
#[serde(untagged)]
enum Line {
    Judged(Verdict),
    Excluded { verdict: (), error: String },
}

impl Grader for Verify {
    const COLUMNS: &[&str] = &["gold", "answer", "response", "completion"];
    type Line = Line;

    fn read(&self, mut cells: Cells) -> Result<Group, RowError> {
        cells.require(&[GOLD, RESPONSE])?;
        let group = Group::new(cells.text(PROBLEM)?, cells.gold(GOLD)?, [cells.text(RESPONSE)?]);
        let cut_off = Vec::from_iter(cells.take_if("cut_off"));
        let open_think = cells.take_if("open_think").unwrap_or_default();
        Ok(Group { cut_off, open_think, columns: cells.into_columns()?, ..group })
    }

    fn grade(&self, groups: &[Group]) -> Result<Vec<Line>, PipelineError> {
        let excluded = |failure: progrs::Failure| Line::Excluded { verdict: (), error: failure.to_string() };
        Ok(self
            .0
            .verify(groups)?
            .into_iter()
            .flatten()
            .map(|item| item.map_or_else(excluded, Line::Judged))
            .collect())
    }

    fn outcomes(line: &Line) -> impl Iterator<Item = Option<Outcome>> {
        std::iter::once(match line {
            Line::Judged(verdict) => Some(verdict.outcome),
            Line::Excluded { .. } => None,
        })
    }
}
