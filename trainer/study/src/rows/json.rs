//! JSON Lines, JSON arrays, and JSON objects that each take several lines.

use serde::de::IgnoredAny;

use super::row::syntax_message;
use super::text::{Text, line_ends, lines_in};
use super::{Batch, Fault, Format, Place};

/// One object a line.
pub(super) struct JsonLines(pub Text);

impl JsonLines {
    /// Reads until a whole line is pending, and returns where the last whole one ends.
    fn whole_lines(&mut self) -> Result<usize, Fault> {
        let Self(text) = self;
        let mut searched = 0;
        while !text.ended {
            // A CR at the very end may be half of a CRLF.
            let settled = text.pending.strip_suffix(b"\r").unwrap_or(&text.pending);
            if let Some(end) = memchr::memrchr2(b'\n', b'\r', &settled[searched..]) {
                return Ok(searched + end + 1);
            }
            searched = settled.len();
            text.read_more()?;
        }
        Ok(text.pending.len())
    }
}

impl Format for JsonLines {
    fn fill(&mut self, batch: &mut Batch) -> Result<(), Fault> {
        while batch.spans.is_empty() {
            let end = self.whole_lines()?;
            let Self(text) = self;
            if end == 0 {
                break;
            }
            let rest = text.pending.split_off(end);
            batch.text = String::from_utf8(std::mem::replace(&mut text.pending, rest)).map_err(|error| {
                Fault::not_utf8(text.line + lines_in(&error.as_bytes()[..error.utf8_error().valid_up_to()]))
            })?;
            let mut start = 0;
            for end in line_ends(batch.text.as_bytes()).chain([end]) {
                // Joining files that Windows saved leaves their byte-order marks at the starts of lines.
                let line = batch.text[start..end].trim_start_matches('\u{feff}');
                if !line.trim_start().is_empty() {
                    batch.spans.push((end - line.len()..end, Place::Line(text.line)));
                }
                text.line += usize::from(end < batch.text.len());
                start = end + 1;
            }
        }
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Bracket {
    Unopened,
    Open,
    /// Closed, or the file is no array.
    Outside,
}

/// Objects laid out in any way, in an array or one after another.
pub(super) struct JsonValues {
    text: Text,
    bracket: Bracket,
}

impl JsonValues {
    pub fn array(text: Text) -> Self {
        Self { text, bracket: Bracket::Unopened }
    }

    pub fn loose(text: Text) -> Self {
        Self { text, bracket: Bracket::Outside }
    }

    /// Moves every whole object from the pending text to the batch.
    fn take_objects(&mut self, batch: &mut Batch) -> Result<(), Fault> {
        let pending = &self.text.pending;
        let (mut at, mut counted, mut line) = (0, 0, self.text.line);
        while let Some(&byte) = pending.get(at) {
            match (byte, self.bracket) {
                (b'[', Bracket::Unopened) => self.bracket = Bracket::Open,
                (b']', Bracket::Open) => self.bracket = Bracket::Outside,
                (b'\r', _) if at + 1 == pending.len() && !self.text.ended => break,
                (b',' | b' ' | b'\t' | b'\r' | b'\n', _) => {}
                _ => {
                    line += lines_in(&pending[counted..at]);
                    counted = at;
                    let Some(json) = object_at(&pending[at..], line, self.text.ended)? else { break };
                    batch.push(json, Place::Line(line));
                    at += json.len() - 1;
                }
            }
            at += 1;
        }
        self.text.advance(at);
        Ok(())
    }
}

impl Format for JsonValues {
    fn fill(&mut self, batch: &mut Batch) -> Result<(), Fault> {
        loop {
            self.take_objects(batch)?;
            if !batch.spans.is_empty() {
                return Ok(());
            }
            if self.text.ended {
                return match self.bracket {
                    Bracket::Open => {
                        Err(Fault::on_line(self.text.line, "the file ends before its closing `]`"))
                    }
                    _ => Ok(()),
                };
            }
            // Doubling keeps the time linear when one object spans many reads.
            self.text.read_up_to(2 * self.text.pending.len() + 1)?;
        }
    }
}

/// The object that `bytes` start with; none if more must be read first.
fn object_at(bytes: &[u8], line: usize, ended: bool) -> Result<Option<&str>, Fault> {
    if !bytes.starts_with(b"{") {
        let found = String::from_utf8_lossy(&bytes[..bytes.len().min(20)]);
        let found = found.lines().next().unwrap_or_default();
        return Err(Fault::on_line(
            line,
            format!("a row must be a JSON object, but this one starts `{found}`"),
        ));
    }
    let mut values = serde_json::Deserializer::from_slice(bytes).into_iter::<IgnoredAny>();
    match values.next() {
        // A number that a read cut short is reported as invalid, not as unfinished.
        Some(Err(error)) if !ended && (error.is_eof() || is_at_end(&error, bytes)) => Ok(None),
        Some(Err(error)) => Err(Fault::on_line(line + error.line() - 1, syntax_message(&error, bytes))),
        _ => match str::from_utf8(&bytes[..values.byte_offset()]) {
            Ok(json) => Ok(Some(json)),
            Err(error) => Err(Fault::not_utf8(line + lines_in(&bytes[..error.valid_up_to()]))),
        },
    }
}

fn is_at_end(error: &serde_json::Error, bytes: &[u8]) -> bool {
    let mut lines = bytes.split(|&byte| byte == b'\n').skip(error.line() - 1);
    lines.next().is_some_and(|line| error.column() >= line.len()) && lines.next().is_none()
}
