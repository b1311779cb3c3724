//! Streams the rows of a JSON Lines, JSON, CSV, TSV or Parquet file, in flat memory.
//!
//! The format is told from the content, so standard input works like a file. Whatever the format, a row
//! comes out as the text of one JSON object, in a [`Batch`] whose rows can be parsed borrowed and in
//! parallel. JSON Lines are only cut apart here, never parsed.
//!
//! ```no_run
//! use progrs_study::rows::Rows;
//!
//! for batch in Rows::open("responses.jsonl".as_ref(), &["gold", "response"])? {
//!     for row in batch?.rows() {
//!         println!("{}: {:?}", row.place, row.fields()?.text("gold"));
//!     }
//! }
//! # Ok::<(), progrs_study::rows::RowError>(())
//! ```

mod cells;
mod delimited;
mod json;
mod literal;
mod parquet;
mod row;
#[cfg(test)]
mod tests;
mod text;

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

pub use cells::Cells;
pub use row::{Cell, Fields, Place, Row, same_name};

use self::delimited::Delimited;
use self::json::{JsonLines, JsonValues};
use self::parquet::Parquet;
use self::text::Text;

/// A batch ends at the first row past this size.
const BATCH_BYTES: usize = 1 << 20;

/// The size of the largest row.
pub const MAX_ROW_BYTES: usize = 64 << 20;

/// Formats that people bring and that are not read: their first bytes, and what to do.
const FOREIGN: [(&[u8], &str); 5] = [
    (b"PK\x03\x04", "this is a zip archive or a workbook; unpack it, or save the sheet as \"CSV UTF-8\""),
    (b"\xd0\xcf\x11\xe0", "this is an Excel workbook; save the sheet as \"CSV UTF-8\""),
    (b"\x1f\x8b", "this is compressed with gzip; decompress it first"),
    (b"\x28\xb5\x2f\xfd", "this is compressed with zstd; decompress it first"),
    (b"\xff\xff\xff\xff", "this is an Arrow stream; save it as Parquet or JSON Lines"),
];

/// A file, or a row of it, that cannot be read.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{file}{}: {message}", place.map(|place| format!(", {place}")).unwrap_or_default())]
pub struct RowError {
    /// The file's name.
    pub file: String,
    /// The row at fault, unless it is the file as a whole.
    pub place: Option<Place>,
    /// What is wrong.
    pub message: String,
}

/// A [`RowError`] that does not know its file yet.
#[derive(Debug)]
struct Fault {
    place: Option<Place>,
    message: String,
}

impl Fault {
    fn whole(message: impl ToString) -> Self {
        Self { place: None, message: message.to_string() }
    }

    fn on_line(line: usize, message: impl ToString) -> Self {
        Self { place: Some(Place::Line(line)), message: message.to_string() }
    }

    fn not_utf8(line: usize) -> Self {
        Self::on_line(line, "the text is not UTF-8; save the file as UTF-8 (in Excel, \"CSV UTF-8\")")
    }

    fn too_long(line: usize) -> Self {
        Self::on_line(line, format!("the row is longer than {} MiB", MAX_ROW_BYTES >> 20))
    }

    fn in_file(self, file: &str) -> RowError {
        RowError { file: file.into(), place: self.place, message: self.message }
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::whole(error)
    }
}

/// Consecutive rows of one file.
#[derive(Debug)]
pub struct Batch {
    file: Arc<str>,
    text: String,
    spans: Vec<(Range<usize>, Place)>,
}

impl Batch {
    /// The rows, in order. There is at least one.
    pub fn rows(&self) -> Vec<Row<'_>> {
        let row = |(span, place): &(Range<usize>, Place)| Row {
            file: &self.file,
            place: *place,
            json: &self.text[span.clone()],
        };
        self.spans.iter().map(row).collect()
    }

    fn push(&mut self, json: &str, place: Place) {
        let start = self.text.len();
        self.text.push_str(json);
        self.spans.push((start..self.text.len(), place));
    }

    fn is_full(&self) -> bool {
        self.text.len() >= BATCH_BYTES
    }
}

trait Format: Send {
    /// Puts the next rows in an empty batch, and none only at the end of the file. After a fault, the batch
    /// holds the rows that came before it.
    fn fill(&mut self, batch: &mut Batch) -> Result<(), Fault>;

    /// What separates the cells, if a character does.
    fn separator(&self) -> Option<char> {
        None
    }
}

/// An open file: an iterator over its batches, which ends after its first error.
pub struct Rows {
    file: Arc<str>,
    format: Box<dyn Format>,
    fault: Option<Fault>,
    ended: bool,
}

impl Rows {
    /// Opens a file, or standard input if the path is `-`.
    ///
    /// `expected` names the columns that the caller looks for. In CSV and TSV they tell the header from any
    /// titles above it, and a header cell that is the [same name](same_name) as one takes its spelling.
    pub fn open(path: &Path, expected: &[&str]) -> Result<Self, RowError> {
        if path == Path::new("-") {
            return Self::from_reader("standard input", io::stdin(), expected);
        }
        let name = path.display().to_string();
        let open = || {
            let file = File::open(path)?;
            let seekable = file.metadata()?.is_file().then(|| file.try_clone()).transpose()?;
            recognise(file, seekable, expected)
        };
        Self::new(&name, open())
    }

    /// As [`open`](Self::open), for any stream. Errors call it `name`.
    pub fn from_reader(
        name: &str,
        reader: impl Read + Send + 'static,
        expected: &[&str],
    ) -> Result<Self, RowError> {
        Self::new(name, recognise(reader, None, expected))
    }

    /// What errors call the file.
    pub fn name(&self) -> &str {
        &self.file
    }

    /// What separates the cells of a CSV or TSV file.
    pub fn separator(&self) -> Option<char> {
        self.format.separator()
    }

    fn new(name: &str, format: Result<Box<dyn Format>, Fault>) -> Result<Self, RowError> {
        let format = format.map_err(|fault| fault.in_file(name))?;
        Ok(Self { file: name.into(), format, fault: None, ended: false })
    }
}

impl Iterator for Rows {
    type Item = Result<Batch, RowError>;

    fn next(&mut self) -> Option<Self::Item> {
        if !self.ended {
            let mut batch = Batch { file: self.file.clone(), text: String::new(), spans: Vec::new() };
            self.fault = self.format.fill(&mut batch).err();
            self.ended = self.fault.is_some() || batch.spans.is_empty();
            if !batch.spans.is_empty() {
                return Some(Ok(batch));
            }
        }
        self.fault.take().map(|fault| Err(fault.in_file(&self.file)))
    }
}

/// Chooses the format. `seekable` is the same input as `reader`, if that is a plain file.
fn recognise(
    mut reader: impl Read + Send + 'static,
    seekable: Option<File>,
    expected: &[&str],
) -> Result<Box<dyn Format>, Fault> {
    let mut magic = Vec::new();
    reader.by_ref().take(4).read_to_end(&mut magic)?;
    if let Some((_, advice)) = FOREIGN.iter().find(|(start, _)| magic.starts_with(start)) {
        return Err(Fault::whole(advice));
    }
    let is_parquet = magic == b"PAR1";
    let mut reader = Cursor::new(magic).chain(reader);
    if is_parquet {
        // Parquet keeps its index at the end, so a stream has to be stored first.
        let mut store = || -> io::Result<File> {
            let mut file = tempfile::tempfile()?;
            io::copy(&mut reader, &mut file)?;
            Ok(file)
        };
        return Ok(Box::new(Parquet::new(seekable.map_or_else(&mut store, Ok)?)?));
    }
    let mut text = Text::new(reader);
    Ok(match text.skip_blanks()? {
        Some(b'[') => Box::new(JsonValues::array(text)),
        Some(b'{') if !text.first_line()?.trim_ascii_end().ends_with(b"}") => {
            Box::new(JsonValues::loose(text))
        }
        Some(b'{') | None => Box::new(JsonLines(text)),
        Some(_) => Box::new(Delimited::new(text, expected)?),
    })
}
