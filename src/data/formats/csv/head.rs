//! Finds a table's separator, title and header in its first rows.

use std::collections::{HashMap, HashSet};

use super::cells::{Cell, Cells, Separator};
use crate::base::{Error, Result};
use crate::data::roles::loose_name;
use crate::data::spelling::{Mark, Notation, is_missing, is_missing_number, parse_date};
use crate::data::{DateOrder, Schema, Source};

const MOST_RECORDS: usize = 100;

/// A row that is not blank.
pub(super) struct Record<'t> {
    pub cells: Vec<Cell<'t>>,
    pub line: u64,
    /// Where its text starts and ends.
    pub span: (usize, usize),
}

impl Record<'_> {
    pub fn text(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", |cell| &cell.text)
    }

    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(|cell| &*cell.text).filter(|text| !text.is_empty())
    }

    /// How many cells it has, up to the last one with text.
    pub fn extent(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.text.is_empty()).map_or(0, |last| last + 1)
    }

    fn is_comment(&self) -> bool {
        self.text(0).starts_with('#') && !self.cells[0].is_quoted
    }
}

/// The first records, as far as they can be read.
pub(super) fn records(mut cells: Cells) -> Result<Vec<Record>> {
    let mut records = Vec::new();
    while !cells.has_ended() && records.len() < MOST_RECORDS {
        let (start, line) = (cells.at, cells.line);
        match cells.row() {
            Ok(row) => records.push(Record { cells: row, line, span: (start, cells.at) }),
            Err(error) if records.is_empty() => return Err(error),
            Err(_) => break,
        }
        records.pop_if(|record| record.extent() == 0);
    }
    Ok(records)
}

/// The most usual of some counts, and how often it occurs. Ties go to the larger.
fn mode(counts: impl Iterator<Item = usize>) -> (usize, usize) {
    let mut tally: HashMap<usize, usize> = HashMap::new();
    counts.for_each(|count| *tally.entry(count).or_default() += 1);
    tally.into_iter().max_by_key(|&(count, times)| (times, count)).unwrap_or((0, 0))
}

/// The column names that the caller expects to find.
pub(super) struct Expected {
    names: HashSet<String>,
    /// Whether the training file had a header, if there was one.
    had_header: Option<bool>,
}

impl Expected {
    pub fn new(source: &Source, schema: Option<&Schema>) -> Self {
        let trained = schema.into_iter().flat_map(|schema| schema.columns.iter().take(1000));
        let given = source.target.iter().filter(|name| name.parse::<usize>().is_err());
        let names = trained.map(|column| &column.name).chain(given).map(|name| loose_name(name));
        Self { names: names.collect(), had_header: schema.map(|schema| !schema.reading.unnamed) }
    }

    fn is_met_by(&self, record: &Record) -> bool {
        let found = record.texts().filter(|text| self.names.contains(&loose_name(text))).count();
        2 * found > self.names.len()
    }
}

/// The separator that gives the most rows one width.
pub(super) fn find_separator(start: &Cells, prefers_tabs: bool, expected: &Expected) -> Separator {
    let trial = |separator: Separator| {
        let records = records(Cells { separator, ..start.clone() }).unwrap_or_default();
        let rows = || records.iter().filter(|record| !record.is_comment());
        let (width, times) = mode(rows().map(|record| record.cells.len()));
        let has_values = rows().any(|record| record.texts().any(is_value));
        let is_plausible = width > 1
            && 2 * times >= rows().count()
            && (separator != Separator::BLANKS || has_values);
        (
            records.first().is_some_and(|first| expected.is_met_by(first)),
            if is_plausible { times } else { 0 },
        )
    };
    // Commas also occur inside numbers and text, so they lose ties.
    let candidates = b",|;\t".map(Separator);
    let best = candidates
        .into_iter()
        .map(|separator| (trial(separator), separator))
        .max_by_key(|&(score, _)| score);
    let ((is_expected, times), best) = best.expect("there are candidates");
    let header_is_one_cell = || {
        records(Cells { separator: best, ..start.clone() }).is_ok_and(|all| all[0].cells.len() == 1)
    };
    match (is_expected, times) {
        // A lone column, whose commas are decimal marks.
        (true, _) if header_is_one_cell() => Separator(b'\t'),
        (false, 0) if !prefers_tabs && trial(Separator::BLANKS).1 > 0 => Separator::BLANKS,
        (_, 0) => {
            let is_in_first_line = |separator: &Separator| {
                start.text[start.at..]
                    .bytes()
                    .take_while(|&byte| byte != b'\n')
                    .any(|byte| byte == separator.0)
            };
            candidates
                .into_iter()
                .rev()
                .find(is_in_first_line)
                .unwrap_or(Separator(if prefers_tabs { b'\t' } else { b',' }))
        }
        _ => best,
    }
}

pub(super) fn number(text: &str) -> Option<f64> {
    let percent = text.ends_with('%');
    [Mark::Point, Mark::Comma].into_iter().find_map(|mark| Notation { mark, percent }.parse(text))
}

fn is_value(text: &str) -> bool {
    number(text).is_some()
        || [DateOrder::Dmy, DateOrder::Mdy]
            .iter()
            .any(|&order| parse_date(text, Some(order)).is_some())
}

/// How many records stand above the table, as a title or comments do.
pub(super) fn count_titles(records: &[Record], expected: &Expected) -> usize {
    let (width, _) =
        mode(records.iter().filter(|record| !record.is_comment()).map(|record| record.cells.len()));
    let most_filled = records.iter().map(|record| record.texts().count()).max().unwrap_or(0);
    let is_names = |record: &Record| {
        record.texts().count() + 1 >= most_filled.max(3) && !record.texts().any(is_value)
    };
    let is_title = |&(index, record): &(usize, &Record)| {
        let (filled, later) = (record.texts().count(), &records[index + 1..]);
        let is_short =
            record.cells.len() + 1 < width || (record.cells.len() < width && filled == 1);
        let is_sparse = filled < most_filled && (filled == 1 || 2 * filled <= most_filled);
        let is_set_apart = later.first().is_some_and(|next| next.line > record.line + 1);
        let has_header_below =
            later.iter().take(12).any(|later| is_names(later) && later.texts().count() > filled);
        match () {
            () if later.is_empty() || (expected.is_met_by(record) && !is_short) => false,
            () if record.is_comment() => {
                // NumPy writes its header as a comment, whose mark may be a cell of its own.
                let names =
                    record.cells.len() - usize::from(record.text(0) == "#" && filled > width);
                names != width
                    || is_names(&later[0])
                    || (later[0].is_comment() && names < filled)
                    || filled == 1
            }
            () if is_value(record.text(0)) && filled > 1 => false,
            () if is_short && filled == 1 => !is_value(record.text(0)) || has_header_below,
            () => {
                (is_short || is_sparse || is_set_apart)
                    && has_header_below
                    && !(is_names(record) && filled > 2)
            }
        }
    };
    records.iter().enumerate().take_while(is_title).count()
}

/// Whether the first record names the columns.
pub(super) fn has_header(records: &[Record], expected: &Expected) -> Result<bool> {
    let Some((first, body)) = records.split_first() else {
        return Ok(false);
    };
    if expected.is_met_by(first) {
        return Ok(true);
    }
    let below = |column: usize| {
        body.iter().map(move |record| record.text(column)).filter(|text| !is_missing_number(text))
    };
    let holds_values = |&column: &usize| match body.is_empty() {
        true => is_value(first.text(column)),
        false => {
            2 * below(column).take(20).filter(|text| is_value(text)).count()
                > below(column).take(20).count()
        }
    };
    let filled = (0..first.cells.len()).filter(|&column| !is_missing_number(first.text(column)));
    let (typed, untyped): (Vec<usize>, Vec<usize>) = filled.partition(holds_values);
    let recurs = |&column: &usize| below(column).any(|text| text == first.text(column));
    if typed.is_empty() {
        return Ok(expected.had_header.unwrap_or(
            2 * untyped.iter().filter(|column| recurs(column)).count() < untyped.len().max(1),
        ));
    }
    let values = typed.iter().filter(|&&column| is_value(first.text(column))).count();
    if 2 * values <= typed.len() {
        return Ok(true);
    }

    // Columns may be named by numbers: their positions, years or wavelengths.
    let numbers: Vec<f64> = typed.iter().filter_map(|&column| number(first.text(column))).collect();
    let is_rising = numbers.len() >= 2 && numbers.windows(2).all(|pair| pair[0] < pair[1]);
    let is_counting = is_rising && numbers.windows(2).all(|pair| pair[0] + 1.0 == pair[1]);
    let repeats =
        |&column: &usize| below(column).collect::<HashSet<_>>().len() * 4 <= below(column).count();
    let has_name =
        values < typed.len() || untyped.iter().any(|column| repeats(column) && !recurs(column));
    let has_fractions = || {
        typed.iter().any(|&column| {
            2 * below(column).filter_map(number).filter(|value| value.fract() != 0.0).count()
                > body.len()
        })
    };
    let could_be_names =
        is_counting && !untyped.iter().any(recurs) && expected.had_header != Some(false);
    match () {
        () if has_name && (is_counting || (is_rising && numbers.len() > 3)) => Ok(true),
        () if could_be_names && numbers[0] == 0.0 && has_fractions() => Ok(true),
        () if could_be_names && numbers.len() > 2 && (numbers[0] == 0.0 || numbers[0] > 1000.0) => {
            Err(Error::input(format!(
                "line {} could name the columns or hold values; set `header` to true or false",
                first.line
            )))
        }
        () => Ok(false),
    }
}

/// Whether the first record gives units, as `[kg]`, `$` or a dash, for columns of values.
pub(super) fn holds_units(records: &[Record]) -> bool {
    let [first, next, ..] = records else { return false };
    let is_unit = |column| {
        let text = first.text(column);
        let is_bracketed = text.starts_with(['[', '(']) && text.ends_with([']', ')']);
        let is_sign = text.chars().count() == 1 && text.contains(['-', '%', '$', '€', '£', '¥']);
        is_sign || (is_bracketed && !is_value(text) && !is_missing(text))
    };
    let is_above_value = |column| is_value(next.text(column));
    let could_be_unit = |column| match first.text(column) {
        "" => true,
        text => is_unit(column) || (is_above_value(column) && !is_value(text)),
    };
    let mut columns = 0..first.cells.len();
    columns.len() > 1
        && columns.clone().all(could_be_unit)
        && columns.any(|column| is_unit(column) && is_above_value(column))
}
