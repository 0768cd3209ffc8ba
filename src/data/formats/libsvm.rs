//! LIBSVM and SVMlight: a label, then `index:value` pairs.

use super::lines::{Lines, decode, last_line_end};
use crate::base::{Error, Result};
use crate::data::scan::{Block, Chunk, Declared, Field, Layout, Reader};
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
    let mut words = row.split_ascii_whitespace().peekable();
    match words.next_if(|word| !word.contains(':')).unwrap_or_default() {
        label if label.contains(',') => {
            return Err(refuse(label, "is several labels, but a row can have only one"));
        }
        label if Notation::PLAIN.parse(label).is_some() || is_missing_number(label) => {
            block.text(target, label)
        }
        label => return Err(refuse(label, "is not a number, as a label must be")),
    }
    let mut lowest = 0;
    for pair in words {
        let not_a_pair = || refuse(pair, "is not a pair such as 3:0.5");
        let colon = pair.bytes().position(|byte| byte == b':').ok_or_else(not_a_pair)?;
        let (index, text) = (&pair[..colon], &pair[colon + 1..]);
        let value = match leading_number(text.as_bytes(), 0, b'.') {
            Some((value, end)) if end == text.len() => value,
            _ if !text.is_empty() && is_missing_number(text) => f64::NAN,
            _ => Notation::PLAIN.parse(text).ok_or_else(not_a_pair)?,
        };
        if index == "qid" {
            block.number(query, value);
            continue;
        }
        let index: usize = index.parse().map_err(|_| not_a_pair())?;
        if index < lowest {
            return Err(refuse(pair, "is out of order: indices must rise along a row"));
        }
        lowest = index.saturating_add(1);
        match index.checked_sub(indices.first).filter(|&field| field < indices.count) {
            Some(field) => block.number(field, value),
            None if indices.is_strict && words_are_sorted(row) => {
                let (first, last) = (indices.first, indices.first + indices.count - 1);
                return Err(refuse(
                    pair,
                    &format!("is outside the columns, which are {first} to {last}"),
                ));
            }
            None => {}
        }
    }
    block.end_row()
}

/// A row that is out of order hides its highest index from the scan, and that is then the fault.
fn words_are_sorted(row: &str) -> bool {
    row.split_ascii_whitespace()
        .filter_map(|pair| pair.split_once(':')?.0.parse::<usize>().ok())
        .is_sorted()
}
