//! Reports on a study or on a single run, finished or not.
//!
//! [`write()`] reads the runs without locking them, so it may be called while they train. In order:
//!
//! 1. `record` and `subject` read the runs, and sort them into arms.
//! 2. `results` and `target` compare the arms, with the maths of `statistics`.
//! 3. `summary`, `findings` and `curves` put that into tables, sentences and figures.
//! 4. `page`, `table`, `latex`, `spreadsheet` and `plot` each write a format, and escape what users and models
//!    wrote for it.

mod curves;
mod findings;
mod latex;
mod monitors;
mod numbers;
mod page;
mod plot;
mod record;
mod results;
mod samples;
mod settings;
mod spreadsheet;
mod statistics;
mod subject;
mod summary;
mod table;
mod target;

use std::fmt;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use self::curves::Figures;
use self::results::Results;
use self::subject::Subject;
use self::summary::Summary;
use self::target::Target;
use crate::run::RunError;
use crate::studies::StudyError;

/// Why there is no report.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say what each field is")]
pub enum ReportError {
    #[error(
        "{dir} is neither a study nor a run; give the folder that `progrs study` or `progrs train` wrote"
    )]
    NothingToReport { dir: PathBuf },
    #[error(
        "{dir} is part of training a PRM, and reports are on policies. `progrs prm eval` measures a PRM, and \
         `progrs report` takes the warm-up in the training's policy/ folder"
    )]
    PrmRun { dir: PathBuf },
    #[error("the baseline of the study in {dir}, {name:?}, is none of its arms")]
    NoBaseline { dir: PathBuf, name: String },
    #[error("a target accuracy is from 0 to 1, as 0.7 is for 70%, and not {0}")]
    Target(f64),
    #[error("{path}, line {line}: {problem}")]
    Line { path: PathBuf, line: usize, problem: String },
    #[error("{path}: {cause}")]
    Io { path: PathBuf, cause: io::Error },
    #[error(transparent)]
    Run(#[from] RunError),
    #[error(transparent)]
    Study(#[from] StudyError),
}

impl ReportError {
    fn at(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Io { path: path.into(), cause }
    }
}

/// A report that has been written. It displays as its tables and findings, in lines of plain text.
#[derive(Debug)]
pub struct Written {
    /// The path of `report.html`.
    pub html: PathBuf,
    summary: Summary,
}

impl fmt::Display for Written {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.summary.fmt(f)
    }
}

/// Writes `report.html`, `summary.csv`, `summary.md`, `summary.tex` and `figures/*.svg` into `dir`, which holds a
/// study or a run. Each file is replaced whole. A run of a study that cannot be read is left out, and the
/// report says so.
pub fn write(dir: &Path) -> Result<Written, ReportError> {
    write_with_target(dir, None)
}

/// As [`write()`]. `target` is the accuracy whose cost is reported, from 0 to 1, in place of the study's own or
/// the default.
pub fn write_with_target(dir: &Path, target: Option<f64>) -> Result<Written, ReportError> {
    if let Some(target) = target.filter(|target| !(0.0..=1.0).contains(target)) {
        return Err(ReportError::Target(target));
    }
    let mut subject = Subject::read(dir)?;
    subject.target = target.or(subject.target);
    let results = Results::all(&subject);
    let target = results.first().and_then(|leading| Target::of(&subject, leading));
    let summary = Summary::of(&subject, &results, target.as_ref());
    let figures = Figures::of(&subject, results.first());

    let (folder, html) = (dir.join("figures"), dir.join("report.html"));
    fs::create_dir_all(&folder).map_err(ReportError::at(&folder))?;
    figures.all().try_for_each(|figure| replace(&folder.join(&figure.file), &figure.svg))?;
    replace(&dir.join("summary.csv"), spreadsheet::csv(&subject, &results, target.as_ref()))?;
    replace(&dir.join("summary.md"), summary.markdown())?;
    replace(&dir.join("summary.tex"), latex::document(&summary.tables))?;
    replace(&html, page::html(&subject, &summary, &figures))?;
    Ok(Written { html, summary })
}

/// How a run's accuracy moved, from 0 to 1.
#[derive(Clone, Debug, PartialEq)]
pub struct Gain {
    /// A benchmark, the mean of several, or for want of any the training rollouts of the first and the last tenth.
    pub measure: String,
    /// At the first evaluation.
    pub before: f64,
    /// At the last.
    pub after: f64,
}

/// The gains of the run in `dir`, as its report has them. Writes nothing.
pub fn gains(dir: &Path) -> Result<Vec<Gain>, ReportError> {
    let subject = Subject::read(dir)?;
    let gain = |measure: &subject::Measure| {
        let curve = measure.curve(subject.arms[0].started().next()?);
        Some(Gain { measure: measure.name.clone(), before: curve.first()?.1, after: curve.last()?.1 })
    };
    Ok(subject.measures.iter().filter_map(gain).collect())
}

/// The draft has a name of its own, because a study and its user may both be reporting.
fn replace(path: &Path, contents: impl AsRef<[u8]>) -> Result<(), ReportError> {
    let write = || {
        // A plain temporary file would be readable by its owner alone.
        let mut draft =
            tempfile::Builder::new().make_in(path.with_file_name(""), |draft| File::create_new(draft))?;
        draft.as_file_mut().write_all(contents.as_ref())?;
        draft.persist(path).map(drop).map_err(io::Error::from)
    };
    write().map_err(ReportError::at(path))
}
