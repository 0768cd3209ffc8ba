//! Splits delimited text into cells, as RFC 4180 says and as people bend it.

use std::borrow::Cow;

use memchr::{memchr, memchr2, memrchr};

use crate::base::{Error, Result};
use crate::data::limits;

/// The byte between cells. A space stands for any run of spaces and tabs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Separator(pub u8);

pub(super) struct Cell<'t> {
    /// Without quotes or padding.
    pub text: Cow<'t, str>,
    pub is_quoted: bool,
    pub ends_row: bool,
}

/// A place in text that ends with a line feed.
#[derive(Clone)]
pub(super) struct Cells<'t> {
    pub text: &'t str,
    pub separator: Separator,
    pub at: usize,
    pub line: u64,
}

impl Separator {
    pub const BLANKS: Self = Self(b' ');

    fn is_padding(self, byte: u8) -> bool {
        byte == b' ' || (byte == b'\t' && self.0 != b'\t')
    }

    /// Where the last whole row ends, in bytes that start with a row.
    pub fn last_row_end(self, bytes: &[u8]) -> Option<usize> {
        let (mut at, mut end) = (0, None);
        loop {
            let quote = self.next_opening_quote(bytes, at);
            let outside = &bytes[at..quote.unwrap_or(bytes.len())];
            end = memrchr(b'\n', outside).map(|feed| at + feed + 1).or(end);
            match quote.and_then(|quote| closing_quote(bytes, quote)) {
                Some(close) => at = close + 1,
                None => return end,
            }
        }
    }

    /// A quote opens a cell only at its start. Elsewhere it is an inch mark or the like.
    fn next_opening_quote(self, bytes: &[u8], mut at: usize) -> Option<usize> {
        loop {
            let quote = at + memchr(b'"', &bytes[at..])?;
            let is_skipped = |&&byte: &&u8| self != Self::BLANKS && self.is_padding(byte);
            let before = bytes[..quote].iter().rev().find(|byte| !is_skipped(byte));
            if before.is_none_or(|&byte| byte == b'\n' || byte == self.0 || self.is_padding(byte)) {
                return Some(quote);
            }
            at = quote + 1;
        }
    }
}

fn closing_quote(bytes: &[u8], opening: usize) -> Option<usize> {
    let mut at = opening + 1;
    loop {
        let quote = at + memchr(b'"', &bytes[at..])?;
        if bytes.get(quote + 1) != Some(&b'"') {
            return Some(quote);
        }
        at = quote + 2;
    }
}

impl<'t> Cells<'t> {
    pub fn has_ended(&self) -> bool {
        self.at == self.text.len()
    }

    fn skip_padding(&mut self) {
        while self.separator.is_padding(self.text.as_bytes()[self.at]) {
            self.at += 1;
        }
    }

    /// The text up to the next separator or line feed, and whether it is a line feed.
    fn until_separator(&mut self) -> (&'t str, bool) {
        let (bytes, start) = (self.text.as_bytes(), self.at);
        let length = match self.separator {
            Separator::BLANKS => bytes[start..].iter().position(|byte| b" \t\n".contains(byte)),
            Separator(separator) => memchr2(separator, b'\n', &bytes[start..]),
        };
        self.at += length.expect("the text ends with a line feed");
        let text = &self.text[start..self.at];
        if self.separator == Separator::BLANKS {
            self.skip_padding();
            self.at += usize::from(bytes[self.at..].starts_with(b"\r\n"));
            self.at -= usize::from(bytes[self.at] != b'\n');
        }
        let ends_row = bytes[self.at] == b'\n';
        self.at += 1;
        self.line += u64::from(ends_row);
        (text, ends_row)
    }

    /// A short cell that has no quotes or padding, and whether it ends its row.
    #[inline]
    pub fn bare_cell(&mut self) -> Option<(&'t str, bool)> {
        const LONGEST: usize = 32;
        let (rest, separator) = (&self.text.as_bytes()[self.at..], self.separator.0);
        let is_end = |&byte: &u8| byte == separator || byte < b' ';
        let length = rest.iter().take(LONGEST).position(is_end)?;
        let feed = length + usize::from(rest[length] == b'\r');
        let ends_row = rest[feed] == b'\n';
        let is_bare = match rest[..length] {
            [] => true,
            [first, ..] => {
                first.is_ascii_graphic() && first != b'"' && rest[length - 1].is_ascii_graphic()
            }
        };
        if !is_bare
            || self.separator == Separator::BLANKS
            || !(ends_row || rest[length] == separator)
        {
            return None;
        }
        let text = &self.text[self.at..][..length];
        self.at += feed + 1;
        self.line += u64::from(ends_row);
        Some((text, ends_row))
    }

    pub fn cell(&mut self) -> Result<Cell<'t>> {
        let (bytes, line) = (self.text.as_bytes(), self.line);
        self.skip_padding();
        let cell = if bytes[self.at] == b'"' {
            let left_open =
                || Error::input(format!("line {line} opens a quote that is not closed"));
            let close = closing_quote(bytes, self.at).ok_or_else(left_open)?;
            let inside = &self.text[self.at + 1..close];
            let feeds = inside.bytes().filter(|&byte| byte == b'\n').count();
            (self.at, self.line) = (close + 1, line + feeds as u64);
            let (after, ends_row) = self.until_separator();
            let text = match after.trim_end() {
                "" if !inside.contains('"') => inside.trim().into(),
                // Taking this leniently would swallow the rows between two stray quotes.
                after if !after.is_empty() && feeds > 0 => return Err(left_open()),
                after => (inside.replace("\"\"", "\"") + after).trim().to_owned().into(),
            };
            Cell { text, is_quoted: true, ends_row }
        } else {
            let (text, ends_row) = self.until_separator();
            Cell { text: text.trim().into(), is_quoted: false, ends_row }
        };
        limits::at_most(cell.text.len(), limits::CELL_BYTES, "bytes in one cell")
            .map_err(|error| error.at(format!("line {line}")))?;
        Ok(cell)
    }

    pub fn row(&mut self) -> Result<Vec<Cell<'t>>> {
        let mut row: Vec<Cell> = Vec::new();
        while !row.last().is_some_and(|cell| cell.ends_row) {
            limits::at_most(row.len() + 1, limits::NAMED_COLUMNS, "columns")?;
            row.push(self.cell()?);
        }
        Ok(row)
    }
}
