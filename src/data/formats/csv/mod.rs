//! CSV, TSV and other delimited text.

mod cells;
mod head;
mod quick;

use std::sync::Arc;

use self::cells::{Cell, Cells, Separator};
use self::head::{Expected, Record};
use super::lines::{Lines, Piece, decode};
use crate::base::{Error, Result, counted};
use crate::data::scan::{Block, Chunk, Declared, Field, Layout, Parse, Reader, Remark};
use crate::data::spelling::{Mark, quoted};
use crate::data::{Schema, Source, limits};
use crate::ops::simd_level;

/// The last piece has at least so much text before its last value, by which to judge its last row.
const LAST_PIECE_BYTES: usize = 4 << 10;

pub(super) fn open(
    mut lines: Lines,
    source: &Source,
    prefers_tabs: bool,
    schema: Option<&Schema>,
) -> Result<Reader<'static>> {
    let text = decode(lines.head(), 1)?;
    let mut start = Cells { text, separator: Separator(b','), at: 0, line: 1 };
    // Excel takes a first line such as "sep=;" as an instruction.
    let first_line = text.split_inclusive('\n').next().unwrap_or_default();
    let stated = first_line
        .trim_matches(['"', '\r', '\n'])
        .strip_prefix("sep=")
        .filter(|rest| rest.len() == 1);
    if stated.is_some() {
        (start.at, start.line) = (first_line.len(), 2);
    }
    let expected = Expected::new(source, schema);
    start.separator = match source.separator.as_deref().or(stated) {
        Some(given) => parse_separator(given)?,
        None => head::find_separator(&start, prefers_tabs, &expected),
    };
    let (separator, beginning) = (start.separator, start.at);
    let records = head::records(start)?;
    let (titles, records) = records.split_at(head::count_titles(&records, &expected));
    let first = records.first().ok_or_else(|| Error::input("it has no rows"))?;
    let has_header = source.header.map_or_else(|| head::has_header(records, &expected), Ok)?;
    let units = records.get(1).filter(|_| has_header && head::holds_units(&records[1..]));
    let body = &records[usize::from(has_header) + usize::from(units.is_some())..];

    let names = if has_header { header_names(first, body) } else { made_up_names(body) };
    let mut layout = Layout {
        named: names.into_iter().map(|name| Field::new(name, Declared::Unknown)).collect(),
        is_headless: !has_header,
        has_lines: true,
        has_semicolons: separator.0 == b';',
        ..Layout::default()
    };
    layout.tidy_names();
    if let Some(title) = titles.iter().find(|title| !title.text(0).starts_with('#')) {
        let title = quoted(title.texts().next().unwrap_or_default());
        layout.notices.push(format!(
            "The table starts on line {}; {title} above it is taken for a title.",
            first.line
        ));
    }
    if !has_header && source.header.is_none() {
        layout
            .notices
            .push("The first row holds values, so the columns are named x1, x2 and so on.".into());
    }
    layout.notices.extend(
        units.map(|units| {
            format!("Row {} is taken for the columns' units, and left out.", units.line)
        }),
    );
    let width = layout.fields();
    let quotes_text = |column: usize| {
        let mut cells = body.iter().filter_map(|record| record.cells.get(column));
        cells.clone().any(|cell| cell.is_quoted)
            && cells.all(|cell| cell.is_quoted || ["", "NA"].contains(&&*cell.text))
    };
    let table = Arc::new(Dialect {
        separator,
        header: has_header.then(|| text[first.span.0..first.span.1].to_owned()),
        quotes_text: (0..width).map(quotes_text).collect(),
    });
    lines.skip(match (has_header, titles) {
        (true, _) => units.unwrap_or(first).span.1,
        (false, []) => beginning,
        (false, _) => first.span.0,
    });
    layout.expected_rows = lines.expected_rows(width);
    Ok(Reader::new(layout, move |_| {
        let table = table.clone();
        let piece = lines.next_piece(|bytes| piece_end(separator, bytes))?;
        Ok(piece.map(|piece| {
            let most_rows = piece.line_count.min(piece.len() / width);
            Chunk::new(most_rows, move |block| table.decode(&piece, block))
        }))
    }))
}

/// Where to end a piece that is not the last, so that the last one has the last row with a value.
fn piece_end(separator: Separator, bytes: &[u8]) -> Option<usize> {
    let cut = separator
        .last_row_end(&bytes[..filled_end(separator, bytes).saturating_sub(LAST_PIECE_BYTES)]);
    // So many empty rows cannot be held until the next value comes.
    cut.or_else(|| separator.last_row_end(bytes).filter(|_| bytes.len() >= limits::LINE_BYTES / 2))
}

/// Where the last value ends. Only empty cells and rows follow it.
fn filled_end(separator: Separator, bytes: &[u8]) -> usize {
    let is_empty = |&byte: &u8| byte.is_ascii_whitespace() || byte == separator.0 || byte == b'"';
    bytes.iter().rposition(|byte| !is_empty(byte)).map_or(0, |last| last + 1)
}

fn parse_separator(given: &str) -> Result<Separator> {
    match given.as_bytes() {
        b"tab" | b"\\t" => Ok(Separator(b'\t')),
        b"space" => Ok(Separator::BLANKS),
        &[byte] if !byte.is_ascii_alphanumeric() && !b"\"\r\n.-".contains(&byte) => {
            Ok(Separator(byte))
        }
        _ => Err(Error::input(format!(
            "`separator`: {} is not one punctuation mark, \"tab\" or \"space\"",
            quoted(given)
        ))),
    }
}

fn header_names(header: &Record, body: &[Record]) -> Vec<String> {
    let mut names: Vec<String> = header.cells.iter().map(|cell| cell.text.to_string()).collect();
    // NumPy writes its header as a comment.
    if let Some(name) = names[0]
        .strip_prefix("# ")
        .filter(|_| !header.cells[0].is_quoted && !names[0].starts_with("# of"))
    {
        names[0] = name.to_owned();
    } else if names[0] == "#" && body.first().is_some_and(|first| first.cells.len() < names.len()) {
        names.remove(0);
    }
    // R gives its row names no header cell.
    let has_row_name =
        |record: &Record| record.extent() == names.len() + 1 && record.cells[0].is_quoted;
    if !body.is_empty() && body.iter().all(has_row_name) {
        names.insert(0, String::new());
    }
    let extent = body.iter().map(Record::extent).max().unwrap_or(0);
    while names.len() > extent && names.pop_if(|name| name.is_empty()).is_some() {}
    names
}

fn made_up_names(body: &[Record]) -> Vec<String> {
    let extent = body.iter().map(Record::extent).max().unwrap_or(0);
    (1..=extent.min(body[0].cells.len())).map(|number| format!("x{number}")).collect()
}

struct Dialect {
    separator: Separator,
    /// The header's text, which recurs where files were joined end to end.
    header: Option<String>,
    /// Per column: whether it quotes its text, so that a bare `NA` is missing, as R writes it.
    quotes_text: Vec<bool>,
}

impl Dialect {
    fn decode(&self, piece: &Piece, block: &mut Block) -> Result<()> {
        let mut cells =
            Cells { text: piece.text()?, separator: self.separator, at: 0, line: piece.line };
        let (runs, level) = (self.quick_runs(block), simd_level());
        let width = self.quotes_text.len();
        let is_for_predicting = block.plan.is_for_predicting;
        let filled = filled_end(self.separator, cells.text.as_bytes());
        let table_end = if piece.is_last && filled > 0 { filled } else { usize::MAX };
        let may_have_totals = piece.is_last && !is_for_predicting;
        let totals = may_have_totals.then(|| self.find_totals(&cells, filled)).flatten();
        while !cells.has_ended() {
            let line = cells.line;
            if Some(cells.at) == totals {
                block.remark(Remark::Totals, line);
                break;
            } else if self.is_at_header(&cells) {
                block.remark(Remark::RepeatedHeader, line);
                cells.row()?;
                continue;
            } else if self.skip_comment(&mut cells) {
                continue;
            }
            block.begin_row(line);
            let (mut field, mut extent, mut ends_row) = (0, 0, false);
            while !ends_row {
                if let Some(&(count @ 1.., decimal)) = runs.get(field) {
                    let read;
                    (read, ends_row) =
                        quick::numbers(level, &mut cells, decimal, block.run_cells(field, count));
                    field += read;
                    extent = if read > 0 { field } else { extent };
                    if ends_row || read == count {
                        continue;
                    }
                }
                let cell = match cells.bare_cell() {
                    Some((text, ends_row)) => {
                        Cell { text: text.into(), is_quoted: false, ends_row }
                    }
                    None => {
                        let cell = cells.cell()?;
                        if cells.line > line && self.holds_rows(&cell.text) {
                            block.remark(Remark::QuotedRows, line);
                        }
                        cell
                    }
                };
                if field < width {
                    let is_missing =
                        self.quotes_text[field] && !cell.is_quoted && cell.text == "NA";
                    block.text(field, if is_missing { "" } else { &cell.text });
                }
                field += 1;
                // A lone missing cell is written as "", which is a row wherever it stands.
                if !cell.text.is_empty() || (cell.is_quoted && width == 1) {
                    extent = field;
                }
                ends_row = cell.ends_row;
            }
            match extent {
                0 if !is_for_predicting || field < width => block.remark(Remark::BlankLine, line),
                // Spreadsheets append such lines for cells that have a format but no value.
                0 if cells.at > table_end => block.remark(Remark::EmptyEnd, line),
                _ if field >= width && extent <= width => block.end_row()?,
                _ => {
                    let found = counted(if extent > width { extent } else { field }, "cell");
                    let fault = format!(
                        "line {line} has {found}, but the table has {}",
                        counted(width, "column")
                    );
                    return Err(Error::input(format!(
                        "{fault}; correct it, or set `separator` or `header`"
                    )));
                }
            }
        }
        Ok(())
    }

    /// For each field: how many from it on may be read by [`quick::numbers`], and their decimal mark.
    fn quick_runs(&self, block: &Block) -> Vec<(usize, u8)> {
        let run = |(field, count)| match block.plan.parse(field) {
            Parse::Number(notation) if !notation.percent => {
                let decimal = if notation.mark == Mark::Comma { b',' } else { b'.' };
                (if decimal == self.separator.0 { 0 } else { count }, decimal)
            }
            _ => (0, 0),
        };
        (0..self.quotes_text.len()).zip(block.numeric_run()).map(run).collect()
    }

    fn is_at_header(&self, cells: &Cells) -> bool {
        let rest = &cells.text[cells.at..];
        let rest = rest.strip_prefix('\u{feff}').unwrap_or(rest);
        // In a lone column, the name may well be a value too.
        self.quotes_text.len() > 1
            && self.header.as_ref().is_some_and(|header| rest.starts_with(header))
    }

    /// Where the last row starts, if its first word is a label such as "Total" that no row near it has.
    /// Its last value ends at `filled`.
    fn find_totals(&self, cells: &Cells, filled: usize) -> Option<usize> {
        const LABELS: [&str; 7] =
            ["total", "totals", "grand total", "sum", "summe", "gesamt", "gesamtergebnis"];
        let start = cells.text[..filled].rfind('\n')? + 1;
        let row = Cells { at: start, ..cells.clone() }.row().ok()?;
        let mut words =
            row.iter().map(|cell| &*cell.text).filter(|text| text.contains(char::is_alphabetic));
        let label = words.next()?;
        let is_label = LABELS.contains(&label.trim_end_matches(':').to_lowercase().as_str());
        let has_number = row.iter().any(|cell| head::number(&cell.text).is_some());
        let has_gap = row.iter().any(|cell| cell.text.is_empty());
        let is_category = || cells.text[..start].contains(label);
        (is_label && has_number && (has_gap || words.next().is_none()) && !is_category())
            .then_some(start)
    }

    /// Whether a cell spans lines that have the table's shape, as happens between two stray quotes.
    fn holds_rows(&self, text: &str) -> bool {
        let count = |byte: u8| memchr::memchr_iter(byte, text.as_bytes()).count();
        let (feeds, between_cells) = (count(b'\n'), self.quotes_text.len() - 1);
        feeds * between_cells > 0 && count(self.separator.0) == feeds * between_cells
    }

    /// Passes over a line that starts with `#` and does not have a row's shape.
    fn skip_comment(&self, cells: &mut Cells) -> bool {
        let rest = &cells.text[cells.at..];
        let is_comment = rest.starts_with('#')
            && !cells.clone().row().is_ok_and(|row| row.len() >= self.quotes_text.len())
            && (rest.starts_with("# ")
                || !rest
                    .bytes()
                    .take_while(|&byte| byte != b'\n')
                    .any(|byte| byte == self.separator.0));
        if is_comment {
            cells.at += rest.find('\n').map_or(rest.len(), |end| end + 1);
            cells.line += 1;
        }
        is_comment
    }
}
