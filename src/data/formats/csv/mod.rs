//! CSV, TSV and other delimited text.

mod cells;
mod head;

use std::sync::Arc;

use self::cells::{Cells, Separator};
use self::head::{Expected, Record};
use super::lines::{Lines, Piece, decode};
use crate::base::{Error, Result};
use crate::data::scan::{Block, Chunk, Declared, Field, Layout, Parse, Reader};
use crate::data::spelling::{Mark, counted, leading_number, quoted};
use crate::data::{Schema, Source};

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
    let separator = start.separator;
    let records = head::records(start)?;
    let (titles, records) = records.split_at(head::count_titles(&records, &expected));
    let first = records.first().ok_or_else(|| Error::input("it has no rows"))?;
    let has_header = source.header.map_or_else(|| head::has_header(records, &expected), Ok)?;
    let body = &records[usize::from(has_header)..];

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
        let title = quoted(title.text(title.extent().min(1) - 1));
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
    let width = layout.fields();
    let quotes_text = |column: usize| {
        let mut cells = body.iter().filter_map(|record| record.cells.get(column));
        cells.clone().any(|cell| cell.is_quoted)
            && cells.all(|cell| cell.is_quoted || ["", "NA"].contains(&&*cell.text))
    };
    let table = Arc::new(Dialect { separator, quotes_text: (0..width).map(quotes_text).collect() });
    let body_start = if has_header { first.span.1 } else { first.span.0 };
    lines.skip(body_start);
    layout.expected_rows = lines.expected_rows(width);
    Ok(Reader::new(layout, move |_| {
        let table = table.clone();
        let piece = lines.next_piece(|bytes| separator.last_row_end(bytes))?;
        Ok(piece.map(|piece| {
            let most_rows = piece.line_count.min(piece.len() / width);
            Chunk::new(most_rows, move |block| table.decode(&piece, block))
        }))
    }))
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
    } else if names[0] == "#" && body.iter().all(|record| record.cells.len() < names.len()) {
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
    /// Per column: whether it quotes its text, so that a bare `NA` is missing, as R writes it.
    quotes_text: Vec<bool>,
}

impl Dialect {
    fn decode(&self, piece: &Piece, block: &mut Block) -> Result<()> {
        let mut cells =
            Cells { text: piece.text()?, separator: self.separator, at: 0, line: piece.line };
        let runs = self.quick_runs(block);
        let width = self.quotes_text.len();
        while !cells.has_ended() {
            if self.skip_comment(&mut cells) {
                continue;
            }
            let line = cells.line;
            block.begin_row(line);
            let (mut field, mut extent, mut ends_row) = (0, 0, false);
            while !ends_row {
                if let Some(&(count @ 1.., decimal)) = runs.get(field) {
                    let read;
                    (read, ends_row) =
                        quick_numbers(&mut cells, decimal, block.run_cells(field, count));
                    field += read;
                    extent = if read > 0 { field } else { extent };
                    if ends_row || read == count {
                        continue;
                    }
                }
                let cell = cells.cell()?;
                if field < width {
                    let is_missing =
                        self.quotes_text[field] && !cell.is_quoted && cell.text == "NA";
                    block.text(field, if is_missing { "" } else { &cell.text });
                }
                field += 1;
                // A lone missing cell is written as "", since a blank line is no row.
                if !cell.text.is_empty() || (cell.is_quoted && width == 1) {
                    extent = field;
                }
                ends_row = cell.ends_row;
            }
            match extent {
                0 => {}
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

    /// For each field: how many from it on may be read by [`quick_numbers`], and their decimal mark.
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

/// Reads bare numbers for as long as they last. Says how many, and whether the last ended its row.
#[inline(never)]
fn quick_numbers(cells: &mut Cells, decimal: u8, values: &mut [f64]) -> (usize, bool) {
    let (bytes, separator) = (cells.text.as_bytes(), cells.separator.0);
    let mut at = cells.at;
    // After a run of blanks, only the careful path knows whether the row goes on.
    let continues = |end: usize| separator != b' ' || bytes[end + 1] > b' ';
    for (count, value) in values.iter_mut().enumerate() {
        let Some((number, end)) = leading_number(bytes, at, decimal) else {
            cells.at = at;
            return (count, false);
        };
        *value = number;
        if bytes[end] == separator && continues(end) {
            at = end + 1;
            continue;
        }
        let feed = end + usize::from(bytes[end] == b'\r');
        let ends_row = bytes[feed] == b'\n';
        cells.at = if ends_row { feed + 1 } else { at };
        cells.line += u64::from(ends_row);
        return (count + usize::from(ends_row), ends_row);
    }
    cells.at = at;
    (values.len(), false)
}
