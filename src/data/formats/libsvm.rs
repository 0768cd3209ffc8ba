//! LIBSVM and SVMlight: a label, then `index:value` pairs.

use super::lines::{Lines, decode, last_line_end};
use crate::base::{Error, Result};
use crate::data::scan::{Block, Chunk, Declared, Field, Layout, Reader, Remark};
use crate::data::spelling::{Notation, is_missing_number, leading_number, quoted};
use crate::data::{Schema, Source, limits};

/// Which indices are columns. Training never saw the others, so they can carry no information.
#[derive(Clone, Copy)]
pub(super) struct Indices {
    first: usize,
    count: usize,
    /// Whether they are a guess, because the model was not trained on this format.
    is_strict: bool,
}

impl Indices {
    pub fn of_schema(schema: &Schema) -> Self {
        let reading = &schema.reading;
        let count = schema.columns.len() + reading.unused.len()
            - usize::from(reading.target_position.is_some());
        Self {
            first: usize::from(!reading.zero_based),
            count,
            is_strict: !(reading.sparse && reading.unnamed),
        }
    }

    /// Finds the lowest and highest index. They count from 1 unless some row has a 0.
    pub fn scan(mut lines: Lines) -> Result<Self> {
        let (mut first, mut last) = (1, 0);
        while let Some(piece) = lines.next_piece(last_line_end)? {
            for (line, bytes) in piece.lines() {
                let mut indices =
                    uncommented(bytes).split(u8::is_ascii_whitespace).filter_map(|pair| {
                        let index = &pair[..pair.iter().position(|&byte| byte == b':')?];
                        str::from_utf8(index).ok()?.parse::<usize>().ok()
                    });
                for index in [indices.next(), indices.next_back()].into_iter().flatten() {
                    (first, last) = (first.min(index), last.max(index));
                }
                limits::at_most(last, limits::COLUMNS, "columns")
                    .map_err(|error| error.at(format!("line {line}")))?;
            }
        }
        Ok(Self { first, count: last + 1 - first, is_strict: true })
    }
}

fn uncommented(line: &[u8]) -> &[u8] {
    line[..memchr::memchr(b'#', line).unwrap_or(line.len())].trim_ascii()
}

/// Whether a line has this format's shape.
pub(super) fn could_be_row(line: &str) -> bool {
    let mut words = line.split('#').next().unwrap_or_default().split_ascii_whitespace();
    let is_index = |index: &str| index == "qid" || index.parse::<u64>().is_ok();
    let is_pair = |word: &str| {
        word.split_once(':')
            .is_some_and(|(index, value)| is_index(index) && !value.contains([',', ';', ':']))
    };
    let is_label = |word: &str| {
        is_pair(word)
            || word.split(',').all(|label| label.parse::<f64>().is_ok())
            || !word.contains([',', ';'])
    };
    words.next().is_some_and(is_label) && words.take(8).all(is_pair)
}

pub(super) fn open(mut lines: Lines, indices: Indices, source: &Source) -> Result<Reader<'static>> {
    let layout = Layout {
        matrix: indices.count,
        named: vec![Field::aside("y", Declared::Unknown), Field::aside("qid", Declared::Numbers)],
        zero_based: indices.first == 0,
        is_sparse: true,
        target: Some(indices.count),
        has_lines: true,
        ..Layout::default()
    };
    if source.target.as_ref().is_some_and(|target| !target.eq_ignore_ascii_case("y")) {
        return Err(Error::input("`target`: in a LIBSVM file the target starts each line"));
    }
    Ok(Reader::new(layout, move |_| {
        Ok(lines.next_piece(last_line_end)?.map(|piece| {
            Chunk::new(piece.line_count, move |block| {
                let mut rows = piece
                    .lines()
                    .map(|(line, bytes)| (line, uncommented(bytes)))
                    .filter(|(_, row)| !row.is_empty());
                rows.try_for_each(|(line, row)| {
                    decode_row(decode(row, line)?, line, indices, block)
                })
            })
        }))
    }))
}

fn decode_row(row: &str, line: u64, indices: Indices, block: &mut Block) -> Result<()> {
    let refuse =
        |text: &str, fault: &str| Error::input(format!("line {line}: {} {fault}", quoted(text)));
    let (target, query) = (indices.count, indices.count + 1);
    block.begin_sparse_row(line);
    block.number(query, f64::NAN);
    let first_word = word_at(row, 0);
    let label = if first_word.contains(':') { "" } else { first_word };
    if label.contains(',') {
        return Err(refuse(label, "is several labels, but a row can have only one"));
    } else if Notation::PLAIN.parse(label).is_none() && !is_missing_number(label) {
        return Err(refuse(label, "is not a number, as a label must be"));
    }
    block.text(target, label);
    let (bytes, mut end, mut lowest) = (row.as_bytes(), label.len(), 0);
    while let Some(gap) = bytes[end..].iter().position(|byte| !byte.is_ascii_whitespace()) {
        let start = end + gap;
        let refuse = |fault: &str| refuse(word_at(row, start), fault);
        let (index, value);
        (index, value, end) = match plain_pair(bytes, start) {
            Some(pair) => pair,
            None => {
                let pair = word_at(row, start);
                let not_a_pair = || refuse("is not a pair such as 3:0.5");
                let (index, text) = pair.split_once(':').ok_or_else(not_a_pair)?;
                let missing = (!text.is_empty() && is_missing_number(text)).then_some(f64::NAN);
                let value =
                    missing.or_else(|| Notation::PLAIN.parse(text)).ok_or_else(not_a_pair)?;
                if index == "qid" {
                    block.number(query, value);
                    end = start + pair.len();
                    continue;
                }
                (index.parse().map_err(|_| not_a_pair())?, value, start + pair.len())
            }
        };
        if index < lowest {
            return Err(refuse("is out of order: indices must rise along a row"));
        }
        lowest = index.saturating_add(1);
        match index.checked_sub(indices.first).filter(|&field| field < indices.count) {
            Some(field) => block.number(field, value),
            None if indices.is_strict && words_are_sorted(row) => {
                let (first, last) = (indices.first, indices.first + indices.count - 1);
                return Err(refuse(&format!(
                    "is outside the columns, which are {first} to {last}"
                )));
            }
            None if index == 0 => block.remark(Remark::IndexZero, line),
            None => block.remark(Remark::IndexTooHigh, line),
        }
    }
    block.end_row()
}

fn word_at(row: &str, start: usize) -> &str {
    row[start..].split_ascii_whitespace().next().unwrap_or_default()
}

/// The index and value of a pair that is just digits and a plain number, and where it ends.
#[inline]
fn plain_pair(bytes: &[u8], start: usize) -> Option<(usize, f64, usize)> {
    const LONGEST_INDEX: usize = 9;
    let (mut index, mut colon) = (0, start);
    while let digit @ b'0'..=b'9' = *bytes.get(colon)?
        && colon - start < LONGEST_INDEX
    {
        (index, colon) = (10 * index + usize::from(digit - b'0'), colon + 1);
    }
    let (value, end) = leading_number(bytes, colon + 1)?;
    let is_whole = bytes.get(end).is_none_or(u8::is_ascii_whitespace);
    (colon > start && bytes[colon] == b':' && is_whole).then_some((index, value, end))
}

/// A row that is out of order hides its highest index from the scan, and that is then the fault.
fn words_are_sorted(row: &str) -> bool {
    row.split_ascii_whitespace()
        .filter_map(|pair| pair.split_once(':')?.0.parse::<usize>().ok())
        .is_sorted()
}
