//! The unread text of a file, with the number of the line that it starts on.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::{BATCH_BYTES, Fault, MAX_ROW_BYTES};

pub(super) struct Text {
    reader: BufReader<Box<dyn Read + Send>>,
    /// What has been read and not yet taken. Its UTF-8 is unchecked.
    pub pending: Vec<u8>,
    /// The line on which `pending` starts, from 1.
    pub line: usize,
    pub ended: bool,
}

impl Text {
    /// Reads UTF-8, or UTF-16 that has a byte-order mark.
    pub fn new(bytes: impl Read + Send + 'static) -> Self {
        let decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
        let reader = BufReader::with_capacity(BATCH_BYTES, Box::new(decoded) as Box<dyn Read + Send>);
        Self { reader, pending: Vec::new(), line: 1, ended: false }
    }

    /// Adds what one read gives, so that a pipe's rows are answered as they arrive. Call it only when
    /// `pending` holds no whole row.
    pub fn read_more(&mut self) -> Result<(), Fault> {
        if self.pending.len() > MAX_ROW_BYTES {
            return Err(Fault::too_long(self.line));
        }
        let read = self.reader.fill_buf()?;
        self.pending.extend_from_slice(read);
        let count = read.len();
        self.reader.consume(count);
        self.ended = count == 0;
        Ok(())
    }

    /// Reads until `size` bytes are pending or the file ends.
    pub fn read_up_to(&mut self, size: usize) -> Result<(), Fault> {
        while self.pending.len() < size && !self.ended {
            self.read_more()?;
        }
        Ok(())
    }

    /// Drops the first `count` pending bytes.
    pub fn advance(&mut self, count: usize) {
        self.line += lines_in(&self.pending[..count]);
        self.pending.drain(..count);
    }

    /// Drops the empty lines at the start, and returns the first byte that is not white space.
    pub fn skip_blanks(&mut self) -> Result<Option<u8>, Fault> {
        let mut start = 0;
        loop {
            start += self.pending[start..].iter().take_while(|byte| byte.is_ascii_whitespace()).count();
            let first = self.pending.get(start).copied();
            if first.is_some() || self.ended {
                self.advance(memchr::memrchr2(b'\n', b'\r', &self.pending[..start]).map_or(0, |end| end + 1));
                return Ok(first);
            }
            self.read_more()?;
        }
    }

    /// The first pending line, read to its end.
    pub fn first_line(&mut self) -> Result<&[u8], Fault> {
        let mut searched = 0;
        loop {
            match memchr::memchr2(b'\n', b'\r', &self.pending[searched..]) {
                Some(end) => return Ok(&self.pending[..searched + end]),
                None if self.ended => return Ok(&self.pending),
                None => searched = self.pending.len(),
            }
            self.read_more()?;
        }
    }

    /// Everything that has not been taken.
    pub fn into_rest(self) -> impl BufRead + Send {
        io::Read::chain(Cursor::new(self.pending), self.reader)
    }
}

/// The offsets of the line ends: each LF, and each CR that no LF follows.
pub(super) fn line_ends(bytes: &[u8]) -> impl Iterator<Item = usize> {
    memchr::memchr2_iter(b'\n', b'\r', bytes).filter(|&at| !bytes[at..].starts_with(b"\r\n"))
}

pub(super) fn lines_in(bytes: &[u8]) -> usize {
    line_ends(bytes).count()
}
