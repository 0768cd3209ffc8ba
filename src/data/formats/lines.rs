//! Text, cut into pieces of whole lines.

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use memchr::{memchr, memchr_iter, memrchr};

use super::bytes::Stream;
use crate::base::{Error, Result};
use crate::data::limits;
use crate::data::spelling::quoted;

/// The first piece is small, because it is also read as a sample.
const HEAD_BYTES: usize = 32 << 10;
const HEAD_LINES: usize = 16;
const PIECE_BYTES: usize = 128 << 10;

/// Whole lines, each ending in a line feed.
pub(super) struct Piece {
    bytes: Vec<u8>,
    /// The first line's number, from 1.
    pub line: u64,
    pub line_count: usize,
    pub is_last: bool,
}

impl Piece {
    pub fn text(&self) -> Result<&str> {
        decode(&self.bytes, self.line)
    }

    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    /// Each line with its number. Comments need not be UTF-8, so the lines are still bytes.
    pub fn lines(&self) -> impl Iterator<Item = (u64, &[u8])> {
        let mut start = 0;
        let lines = memchr_iter(b'\n', &self.bytes)
            .map(move |end| &self.bytes[std::mem::replace(&mut start, end + 1)..end]);
        (self.line..).zip(lines)
    }
}

/// Bytes that start on line `line`, as text.
pub(super) fn decode(bytes: &[u8], line: u64) -> Result<&str> {
    str::from_utf8(bytes).map_err(|fault| not_text(&bytes[..fault.valid_up_to()], line))
}

fn not_text(before: &[u8], first_line: u64) -> Error {
    let line = first_line + memchr_iter(b'\n', before).count() as u64;
    Error::input(format!(
        "line {line} is not UTF-8 text; set `encoding` to the file's, such as \"windows-1252\" or \"utf-16le\""
    ))
}

/// Where the last whole line ends.
pub(super) fn last_line_end(bytes: &[u8]) -> Option<usize> {
    memrchr(b'\n', bytes).map(|end| end + 1)
}

pub(super) struct Lines {
    stream: Stream,
    /// Bytes that were read but not yet given out, from `start` on.
    pending: Vec<u8>,
    start: usize,
    line: u64,
    has_ended: bool,
    /// Whether lines end in a carriage return alone, as old Mac programs write them.
    has_bare_returns: bool,
    size: Option<u64>,
}

impl Lines {
    pub fn new(stream: Stream, encoding: Option<&str>) -> Result<Self> {
        let known = |label: &str| {
            let found =
                [label.to_owned(), label.replace(['-', '_'], ""), label.replace("-sig", "")];
            (found.iter().find_map(|label| Encoding::for_label_no_replacement(label.as_bytes())))
                .ok_or_else(|| {
                    Error::input(format!("`encoding`: {} is not a known encoding", quoted(label)))
                })
        };
        let encoding =
            encoding.map(known).transpose()?.filter(|&given| given != encoding_rs::UTF_8);
        let size = stream.size;
        let text = (DecodeReaderBytesBuilder::new().encoding(encoding))
            .utf8_passthru(true)
            .strip_bom(true)
            .bom_override(true)
            .build(stream);
        let mut lines = Self {
            stream: Stream::new(text, None),
            pending: Vec::new(),
            start: 0,
            line: 1,
            has_ended: false,
            has_bare_returns: false,
            size,
        };
        lines.fill(HEAD_BYTES)?;
        let count = |byte, bytes: &[u8]| memchr_iter(byte, bytes).count();
        // UTF-16 without its mark can be valid UTF-8, but so many NULs are no table's text.
        if 3 * count(0, &lines.pending) > lines.pending.len() {
            return Err(not_text(&[], 1));
        }
        let feeds = count(b'\n', &lines.pending)
            - usize::from(lines.has_ended && !lines.pending.is_empty());
        lines.has_bare_returns =
            count(b'\r', &lines.pending) > 2 * feeds + usize::from(!lines.has_ended);
        lines.mend_returns(0);
        while !lines.has_ended
            && count(b'\n', &lines.pending) < HEAD_LINES
            && (lines.pending.len() < limits::LINE_BYTES / 32
                || memchr(b'\n', &lines.pending).is_none())
        {
            lines.grow()?;
        }
        Ok(lines)
    }

    fn mend_returns(&mut self, from: usize) {
        if self.has_bare_returns {
            self.pending[from..]
                .iter_mut()
                .filter(|byte| **byte == b'\r')
                .for_each(|byte| *byte = b'\n');
        }
    }

    fn fill(&mut self, count: usize) -> Result<()> {
        let from = self.pending.len();
        self.has_ended = self.has_ended || self.stream.append(count, &mut self.pending)? < count;
        self.mend_returns(from);
        if self.has_ended && self.pending.last().is_some_and(|&last| last != b'\n') {
            self.pending.push(b'\n');
        }
        Ok(())
    }

    /// Reads more, for a row that has not ended yet.
    fn grow(&mut self) -> Result<()> {
        let held = self.pending.len() - self.start;
        if held >= limits::LINE_BYTES {
            let (line, limit) = (self.line, limits::LINE_BYTES >> 20);
            return Err(Error::input(format!(
                "line {line} is longer than the limit of {limit} MiB, or leaves a quote open"
            )));
        }
        self.fill(held.max(HEAD_BYTES).min(limits::LINE_BYTES - held))
    }

    /// The whole lines that have been read but not given out.
    pub fn head(&self) -> &[u8] {
        let pending = &self.pending[self.start..];
        &pending[..last_line_end(pending).unwrap_or(0)]
    }

    /// Passes over some whole lines of the head.
    pub fn skip(&mut self, bytes: usize) {
        self.line += memchr_iter(b'\n', &self.pending[self.start..][..bytes]).count() as u64;
        self.start += bytes;
    }

    pub fn next_line(&mut self) -> Result<Option<(u64, Vec<u8>)>> {
        loop {
            if let Some(end) = memchr(b'\n', &self.pending[self.start..]) {
                let line = (self.line, self.pending[self.start..][..end].to_vec());
                self.skip(end + 1);
                return Ok(Some(line));
            }
            if self.has_ended {
                return Ok(None);
            }
            self.pending.drain(..std::mem::take(&mut self.start));
            self.grow()?;
        }
    }

    /// The next piece. `last_row_end` says where the last whole row in some bytes ends.
    pub fn next_piece(
        &mut self,
        last_row_end: impl Fn(&[u8]) -> Option<usize>,
    ) -> Result<Option<Piece>> {
        self.pending.drain(..std::mem::take(&mut self.start));
        if self.pending.len() < HEAD_BYTES / 2 {
            self.fill(PIECE_BYTES)?;
        }
        let end = loop {
            match last_row_end(&self.pending) {
                _ if self.has_ended => break self.pending.len(),
                Some(end) => break end,
                None => self.grow()?,
            }
        };
        let rest = self.pending.split_off(end);
        let bytes = std::mem::replace(&mut self.pending, rest);
        let line_count = memchr_iter(b'\n', &bytes).count();
        let piece = Piece { line: self.line, line_count, is_last: self.has_ended, bytes };
        self.line += piece.line_count as u64;
        Ok((end > 0).then_some(piece))
    }

    /// A generous guess at how many rows of at least `shortest` bytes remain, or zero.
    pub fn expected_rows(&self, shortest: usize) -> usize {
        let head = self.head();
        let typical = head.len() / memchr_iter(b'\n', head).count().max(1);
        self.size.map_or(0, |size| size as usize / (typical * 3 / 4).max(shortest).max(1) + 1)
    }
}
