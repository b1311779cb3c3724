//! `progrs data`

use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::anyhow;
use progrs::study::problems::{Mapping, Problem, Source, SourceTable};

/// Print a problem file as it is understood: JSON lines with `problem` and `answer`
#[derive(clap::Args)]
pub struct Args {
    /// A JSON Lines, JSON, CSV, TSV or Parquet file (- is standard input), a preset, a hub data set, or `arithmetic`
    #[arg(value_name = "FILE")]
    source: String,
    /// The column that holds the problem; a dot reaches into a struct
    #[arg(long, value_name = "COLUMN")]
    problem: Option<String>,
    /// The column that holds the gold answer
    #[arg(long, value_name = "COLUMN")]
    answer: Option<String>,
    /// Also print the other columns, which the reward components get, as `columns`
    #[arg(long)]
    columns: bool,
    /// Stop after this many problems
    #[arg(long)]
    limit: Option<usize>,
    /// The split of a hub data set or of the generator
    #[arg(long)]
    split: Option<String>,
    /// The subset of a hub data set: a config of its card, or else a folder
    #[arg(long)]
    subset: Option<String>,
    /// One file of a hub data set
    #[arg(long, value_name = "NAME")]
    file: Option<String>,
    /// The branch, tag or commit of a hub data set
    #[arg(long)]
    revision: Option<String>,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let Self { source, problem, answer, columns: with_columns, limit, split, subset, file, revision } =
            self;
        let named = match Path::new(&source).is_file() {
            true => SourceTable { path: Some(source.into()), ..SourceTable::default() },
            false => SourceTable::named(&source),
        };
        let columns = Some(Mapping { problem, answer }).filter(|mapping| *mapping != Mapping::default());
        let table = SourceTable { columns, limit, split, subset, file, revision, ..named };
        let mut out = BufWriter::new(crate::terminal::output()?);
        let report =
            Source::try_from(table).map_err(|message| anyhow!(message))?.read(|mut problem: Problem| {
                if !with_columns {
                    problem.columns.clear();
                }
                serde_json::to_writer(&mut out, &problem)?;
                anyhow::Ok(out.write_all(b"\n")?)
            })?;
        out.flush()?;
        if report.skipped.count > 0 {
            tracing::warn!("{}", report.skipped);
        }
        if let Some((problem, answer)) = report.columns {
            tracing::info!("read {} problems from `{problem}`, with golds from `{answer}`", report.count);
        }
        Ok(())
    }
}
