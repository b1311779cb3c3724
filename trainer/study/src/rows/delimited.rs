//! CSV and TSV, as spreadsheets save them and people type them.

use std::io::{self, BufRead, Read};

use csv::{ByteRecord, Reader, ReaderBuilder};
use serde_json::{Map, Value};

use super::text::{Text, lines_in};
use super::{Batch, Fault, Format, MAX_ROW_BYTES, Place, same_name};

const SEPARATORS: [u8; 4] = *b",\t;|";
/// The header is looked for among this many rows, within this many bytes.
const HEADER_ROWS: usize = 30;
const HEADER_BYTES: usize = 64 << 10;

pub(super) struct Delimited {
    records: Reader<Tidy<Box<dyn BufRead + Send>>>,
    record: ByteRecord,
    /// The lines that came before the reader's first.
    lines_before: usize,
    header: Vec<String>,
}

impl Delimited {
    pub fn new(mut text: Text, expected: &[&str]) -> Result<Self, Fault> {
        text.read_up_to(HEADER_BYTES)?;
        if text.first_line()?.contains(&0) {
            return Err(Fault::whole("this is not text in UTF-8, or in UTF-16 with a byte-order mark"));
        }
        let head = &text.pending[..text.pending.len().min(HEADER_BYTES)];
        if let Some(json) =
            head.split(|&byte| byte == b'\n').take(3).position(|line| line.starts_with(b"{\""))
        {
            let message = format!("this line is not JSON, though line {} is", text.line + json);
            return Err(Fault::on_line(text.line, message));
        }
        let (separator, titles) = find_header(head, expected);
        let mut table = Self {
            lines_before: text.line - 1,
            records: records(Box::new(text.into_rest()), separator),
            record: ByteRecord::new(),
            header: Vec::new(),
        };
        let mut line = 1;
        for _ in 0..=titles {
            line = table.next_record()?.unwrap_or(line);
        }
        let name = |cell: &str| {
            expected.iter().find(|name| same_name(name, cell)).unwrap_or(&cell.trim()).to_string()
        };
        table.header = table.cells(line)?.into_iter().map(name).collect();
        while table.header.pop_if(|name| name.is_empty()).is_some() {}
        let is_repeated = |name: &&&str| table.header.iter().filter(|other| other == *name).count() > 1;
        match expected.iter().find(is_repeated) {
            Some(name) => Err(Fault::on_line(line, format!("two columns are named `{name}`"))),
            None => Ok(table),
        }
    }

    /// Reads a record, and returns the line on which it starts.
    fn next_record(&mut self) -> Result<Option<usize>, Fault> {
        let start = self.lines_before + self.records.position().line() as usize;
        match self.records.read_byte_record(&mut self.record) {
            Ok(true) => {
                let end = self.lines_before + self.records.position().line() as usize - 1;
                Ok(Some(end - lines_in(self.record.as_slice())))
            }
            Ok(false) => Ok(None),
            Err(error) => Err(Fault::on_line(start, error)),
        }
    }

    fn cells(&self, line: usize) -> Result<Vec<&str>, Fault> {
        self.record.iter().map(|cell| str::from_utf8(cell).map_err(|_| Fault::not_utf8(line))).collect()
    }
}

impl Format for Delimited {
    fn fill(&mut self, batch: &mut Batch) -> Result<(), Fault> {
        while !batch.is_full() {
            let Some(line) = self.next_record()? else { break };
            let cells = self.cells(line)?;
            let Some(last) = cells.iter().rposition(|cell| !cell.trim().is_empty()) else { continue };
            if last >= self.header.len() {
                let (found, named, separator) =
                    (last + 1, self.header.len(), self.records.get_ref().separator);
                let message = format!(
                    "the row has {found} cells but the header has {named}; a cell that holds {:?} needs quotes",
                    char::from(separator)
                );
                return Err(Fault::on_line(line, message));
            }
            let named = self.header.iter().zip(cells.into_iter().chain(std::iter::repeat("")));
            let row: Map<_, _> = named
                .filter(|(name, _)| !name.is_empty())
                .map(|(name, cell)| (name.clone(), cell.into()))
                .collect();
            batch.push(&Value::Object(row).to_string(), Place::Line(line));
        }
        Ok(())
    }

    fn separator(&self) -> Option<char> {
        Some(self.records.get_ref().separator.into())
    }
}

fn records<R: BufRead>(text: R, separator: u8) -> Reader<Tidy<R>> {
    let tidy = Tidy { text, separator, state: State::RowStart, after_cr: false, row_bytes: 0 };
    ReaderBuilder::new().delimiter(separator).has_headers(false).flexible(true).from_reader(tidy)
}

/// The separator, and the number of records above the header. The header is the first record with the most
/// expected names or, where none has any, with the most cells.
fn find_header(head: &[u8], expected: &[&str]) -> (u8, usize) {
    let mut best = ((0, 0), (SEPARATORS[0], 0));
    for separator in SEPARATORS {
        let records = records(head, separator).into_byte_records().take(HEADER_ROWS).map_while(Result::ok);
        for (index, record) in records.enumerate() {
            let cells: Vec<_> = record.iter().map(String::from_utf8_lossy).collect();
            let known = expected.iter().filter(|name| cells.iter().any(|cell| same_name(name, cell))).count();
            // Prose has more commas than a header has, so only the first record counts by its width.
            let width = if known > 0 || index == 0 { cells.len() } else { 0 };
            if (known, width) > best.0 {
                best = ((known, width), (separator, index));
            }
        }
    }
    best.1
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    RowStart,
    CellStart,
    Plain,
    Quoted,
    AfterQuote,
}

/// Stands before the `csv` crate, which takes a quote after a space for text, counts only LF as a line, and
/// lets an unclosed quote swallow the rest of the file. This drops the spaces that start a cell, ends every
/// line with LF, and fails on that quote.
struct Tidy<R> {
    text: R,
    separator: u8,
    state: State,
    after_cr: bool,
    row_bytes: usize,
}

impl<R: BufRead> Read for Tidy<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        use State::{AfterQuote, CellStart, Plain, Quoted, RowStart};
        let mut written = 0;
        while written == 0 && !out.is_empty() {
            if self.row_bytes > MAX_ROW_BYTES {
                return Err(io::Error::other(Fault::too_long(0).message));
            }
            let read = self.text.fill_buf()?;
            let count = read.len().min(out.len());
            let bytes: &[u8] = match (count, self.state) {
                (0, RowStart) => break,
                (0, Quoted) => return Err(io::Error::other("a quote opens in this row and is never closed")),
                (0, _) => b"\n",
                _ => &read[..count],
            };
            self.row_bytes += count;
            for &byte in bytes {
                let after_cr = std::mem::replace(&mut self.after_cr, byte == b'\r');
                let byte = match (byte, self.state) {
                    (b'\n', _) if after_cr => continue,
                    (b' ', RowStart | CellStart) => continue,
                    (b'\r', _) => b'\n',
                    _ => byte,
                };
                self.state = match (byte, self.state) {
                    (b'"', Quoted) => AfterQuote,
                    (_, Quoted) | (b'"', RowStart | CellStart | AfterQuote) => Quoted,
                    (b'\n', _) => {
                        self.row_bytes = 0;
                        RowStart
                    }
                    _ if byte == self.separator => CellStart,
                    _ => Plain,
                };
                out[written] = byte;
                written += 1;
            }
            self.text.consume(count);
        }
        Ok(written)
    }
}
