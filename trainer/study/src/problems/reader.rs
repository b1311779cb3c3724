//! Turns a source's rows into problems.

use std::path::Path;

use progrs_core::Columns;

use super::doubts::Doubts;
use super::layout::{Layout, reach};
use super::{DataError, Mapping, Origin, Problem, ProblemSet, Skipped, Source, values};
use crate::rows::{Cell, Fields, Row, RowError, Rows, same_name};

/// The columns are recognised from this many rows, since a row of JSON may leave some out.
const SAMPLE_ROWS: usize = 100;

/// What reading a source found, apart from its problems.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Report {
    /// The number of problems.
    pub count: usize,
    /// The columns that gave the problem and the answer, unless the problems were generated.
    pub columns: Option<(String, String)>,
    /// The rows that were left out.
    pub skipped: Skipped,
}

impl Source {
    /// Collects the problems, and logs a warning that names the rows left out.
    pub fn load(&self) -> Result<ProblemSet, DataError> {
        let mut problems = Vec::new();
        let Report { skipped, .. } = self.read(|problem| {
            problems.push(problem);
            Ok::<(), DataError>(())
        })?;
        if skipped.count > 0 {
            tracing::warn!("{skipped}");
        }
        Ok(ProblemSet { skipped, ..ProblemSet::new(self.name(), problems) })
    }

    /// Hands each problem to `take`, in order. A file is never held whole. A source with no problem is an error.
    pub fn read<E: From<DataError>>(&self, take: impl FnMut(Problem) -> Result<(), E>) -> Result<Report, E> {
        let mut reader = Reader {
            mapping: self.table().columns.clone().unwrap_or_default(),
            limit: self.table().limit.unwrap_or(usize::MAX),
            take,
            report: Report::default(),
        };
        match self.origin() {
            Origin::File(path) => reader.read_file(path, None)?,
            Origin::Hub(data) => {
                data.fetch()?.iter().try_for_each(|(name, path)| reader.read_file(path, Some(name)))?;
            }
            Origin::Arithmetic(generator) => {
                generator
                    .generate()?
                    .into_iter()
                    .take(reader.limit)
                    .try_for_each(|problem| reader.give(problem))?;
            }
        }
        match reader.report {
            Report { count: 0, skipped, .. } => {
                Err(DataError::Empty { origin: self.origin().to_string(), skipped }.into())
            }
            report => Ok(report),
        }
    }
}

impl Problem {
    /// Reads a row of another program's data set as a file's rows are read; none if its gold is empty.
    pub fn from_row(row: &Row, mapping: &Mapping) -> Result<Option<Self>, RowError> {
        File { doubts: Doubts::default(), ..File::new(&[*row], mapping, None)? }.problem(row)
    }
}

struct Reader<F> {
    mapping: Mapping,
    limit: usize,
    take: F,
    report: Report,
}

impl<E: From<DataError>, F: FnMut(Problem) -> Result<(), E>> Reader<F> {
    fn give(&mut self, problem: Problem) -> Result<(), E> {
        self.report.count += 1;
        (self.take)(problem)
    }

    fn read_file(&mut self, path: &Path, name: Option<&str>) -> Result<(), E> {
        let named = |error: RowError| {
            DataError::Row(RowError { file: name.map_or(error.file, String::from), ..error })
        };
        let rows = Rows::open(path, &self.mapping.expected()).map_err(named)?;
        let separator = rows.separator();
        let mut file = None;
        for batch in rows {
            let batch = batch.map_err(named)?;
            let rows = batch.rows();
            let file = match &mut file {
                Some(file) => file,
                None => file.insert(File::new(&rows, &self.mapping, separator).map_err(named)?),
            };
            self.report.columns = Some((file.layout.problem[0].clone(), file.layout.answer[0].clone()));
            for row in &rows {
                if self.report.count == self.limit {
                    return Ok(());
                }
                match file.problem(row).map_err(named)? {
                    Some(problem) => self.give(problem)?,
                    None => {
                        let file_name = name.unwrap_or(row.file);
                        let row = Row { file: file_name, ..*row };
                        self.report
                            .skipped
                            .add(row.error(format!("`{}` has no value", file.layout.answer[0])));
                    }
                }
            }
        }
        Ok(())
    }
}

/// What is known of the file being read.
struct File {
    layout: Layout,
    doubts: Doubts,
}

impl File {
    fn new(rows: &[Row], mapping: &Mapping, separator: Option<char>) -> Result<Self, RowError> {
        let sample: Vec<Fields> = rows.iter().take(SAMPLE_ROWS).map(Row::fields).collect::<Result<_, _>>()?;
        let layout = Layout::recognise(&sample, mapping);
        let layout = layout.map_err(|message| RowError { place: None, ..rows[0].error(message) })?;
        Ok(Self { layout, doubts: Doubts::new(separator) })
    }

    /// The row's problem; none if its gold is empty.
    fn problem(&mut self, row: &Row) -> Result<Option<Problem>, RowError> {
        let (fields, layout) = (row.fields()?, &self.layout);
        let answer = self.agreed(row, &fields, "answer", &layout.answer, values::gold)?;
        if answer.is_empty() {
            return Ok(None);
        }
        let problem = self.agreed(row, &fields, "problem", &layout.problem, values::problem)?;
        if problem.is_empty() {
            return Err(row.error(format!("`{}` is empty, null or missing", layout.problem[0])));
        }
        let mut columns = Columns::new();
        for (name, cell) in &fields.0 {
            // A chat, a struct or a worked solution holds more than was taken from it, so it stays.
            let gave = |names: &[String], taken: &str| {
                names.iter().any(|used| same_name(used, name))
                    && cell.text().is_some_and(|text| text.trim() == taken)
            };
            if !gave(&layout.problem, &problem) && !gave(&layout.answer, &answer) {
                let value = cell.parse().map_err(|error| row.error(format!("`{name}`: {error}")))?;
                columns.insert(name.to_string(), value);
            }
        }
        self.doubts.raise(row, &fields, layout, &answer);
        Ok(Some(Problem { problem, answer, columns }))
    }

    /// The one value that the columns for a role have in this row; empty if they all are.
    fn agreed(
        &self,
        row: &Row,
        fields: &Fields,
        role: &str,
        names: &[String],
        read: fn(Cell) -> values::Reading,
    ) -> Result<String, RowError> {
        let mut agreed: Option<(&String, String)> = None;
        for name in names {
            let Some(raw) = reach(fields, name) else { continue };
            let value = read(Cell(&raw)).map_err(|fault| row.error(format!("`{name}` {fault}")))?;
            match &agreed {
                _ if value.is_empty() => {}
                None => agreed = Some((name, value)),
                Some((_, first)) if *first == value => {}
                Some((first, _)) => {
                    let advice = self.layout.advice(role);
                    return Err(row.error(format!(
                        "`{first}` and `{name}` differ, and either could be the {role}; {advice}"
                    )));
                }
            }
        }
        Ok(agreed.map(|(_, value)| value).unwrap_or_default())
    }
}
