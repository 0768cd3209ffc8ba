//! Excel workbooks. A sheet is laid out as a saved CSV file is, so it is read as one.

use std::fmt::Write;
use std::io::{self, BufReader, Read};

use calamine::{DataRef, Reader as _, SheetType, SheetVisible, Xlsx};

use super::bytes::{Cursor, Stream};
use super::lines::Lines;
use super::{csv, guarded};
use crate::base::{Error, Result};
use crate::data::scan::Reader;
use crate::data::spelling::{listed, quoted};
use crate::data::{Schema, Source, limits};

/// Excel's own limits.
const ROWS: usize = 1 << 20;
const COLUMNS: usize = 1 << 14;

pub(super) fn open(
    file: Cursor,
    source: &Source,
    schema: Option<&Schema>,
) -> Result<Reader<'static>> {
    check_expansion(&file)?;
    let (text, notice) = guarded(|| sheet_text(file.clone(), source))?;
    let size = text.len() as u64;
    let lines = Lines::new(Stream::new(io::Cursor::new(text), Some(size)), None)?;
    let source = Source { separator: Some("tab".to_owned()), ..source.clone() };
    let mut reader = csv::open(lines, &source, true, schema)?;
    reader.layout.has_lines = false;
    reader.layout.notices.extend(notice);
    Ok(reader)
}

/// Unpacks every member once, since the sizes that an archive states prove nothing.
fn check_expansion(file: &Cursor) -> Result<()> {
    let mut archive = zip::ZipArchive::new(BufReader::new(file.clone())).map_err(Error::input)?;
    let mut unpacked = 0;
    for index in 0..archive.len() {
        let mut member = archive.by_index(index).map_err(Error::input)?;
        while let count @ 1.. =
            io::copy(&mut member.by_ref().take(1 << 20), &mut io::sink()).map_err(Error::input)?
        {
            unpacked += count;
            limits::check_expansion(file.size, unpacked)?;
        }
    }
    Ok(())
}

/// The chosen sheet as tab-separated text, and a notice if there was a choice.
fn sheet_text(file: Cursor, source: &Source) -> Result<(String, Option<String>)> {
    let size = file.size;
    let mut book = Xlsx::new(BufReader::new(file)).map_err(Error::input)?;
    let sheets = book.sheets_metadata().to_vec();
    let decimal = source.decimal.unwrap_or('.');
    if let Some(asked) = &source.sheet {
        let named = sheets
            .iter()
            .find(|sheet| sheet.name.trim().to_lowercase() == asked.trim().to_lowercase());
        let numbered = || sheets.get(asked.parse::<usize>().ok()?.checked_sub(1)?);
        let sheet = named.or_else(numbered).ok_or_else(|| {
            let known = listed(sheets.iter().map(|sheet| &sheet.name));
            Error::input(format!("`sheet`: there is no sheet {}; there are {known}", quoted(asked)))
        })?;
        return Ok((Grid::read(&mut book, &sheet.name, decimal, size)?.text(size)?, None));
    }
    let shown: Vec<_> = (sheets.iter())
        .filter(|sheet| sheet.typ == SheetType::WorkSheet && sheet.visible == SheetVisible::Visible)
        .collect();
    let mut chosen: Option<(Grid, &str)> = None;
    for sheet in &shown {
        let grid = Grid::read(&mut book, &sheet.name, decimal, size)?;
        let is_table = grid.is_table();
        if is_table || (chosen.is_none() && !grid.rows.is_empty()) {
            chosen = Some((grid, &sheet.name));
        }
        if is_table {
            break;
        }
    }
    let (grid, name) = chosen.ok_or_else(|| Error::input("it has no rows"))?;
    let notice =
        format!("Sheet {} is read, of {}; set `sheet` for another.", quoted(name), shown.len());
    Ok((grid.text(size)?, (shown.len() > 1).then_some(notice)))
}

/// A sheet's filled rows.
#[derive(Default)]
struct Grid {
    rows: Vec<Line>,
}

struct Line {
    row: usize,
    /// The first and last filled columns, and the cells between them.
    first: usize,
    last: usize,
    text: String,
    has_number: bool,
}

impl Grid {
    fn read(
        book: &mut Xlsx<BufReader<Cursor>>,
        sheet: &str,
        decimal: char,
        file_size: u64,
    ) -> Result<Self> {
        let mut cells = book.worksheet_cells_reader(sheet).map_err(Error::input)?;
        let (mut grid, mut bytes) = (Self::default(), 0);
        while let Some(cell) = cells.next_cell().map_err(Error::input)? {
            let (row, column) = (cell.get_position().0 as usize, cell.get_position().1 as usize);
            let Some(text) = spelled(cell.get_value(), decimal) else { continue };
            let is_in_order =
                grid.rows.last().is_none_or(|line| (line.row, line.last) < (row, column));
            if row >= ROWS || column >= COLUMNS || !is_in_order {
                return Err(Error::input(format!(
                    "it is damaged: a cell of row {} is out of place",
                    row + 1
                )));
            }
            if grid.rows.last().is_none_or(|line| line.row != row) {
                grid.rows.push(Line {
                    row,
                    first: column,
                    last: column,
                    text: String::new(),
                    has_number: false,
                });
            }
            let line = grid.rows.last_mut().expect("a line was just added");
            // Many cells can point at one long shared string.
            bytes += (text.len() + column - line.last) as u64;
            limits::check_expansion(file_size, bytes)?;
            line.text.extend(std::iter::repeat_n('\t', column - line.last));
            line.text += &text;
            line.last = column;
            line.has_number |= !text.starts_with('"');
        }
        Ok(grid)
    }

    /// Whether it is more than a cover page or notes.
    fn is_table(&self) -> bool {
        let wide = self.rows.iter().filter(|line| line.last > line.first);
        wide.clone().count() > 10 || wide.filter(|line| line.has_number).count() > 1
    }

    /// One line for each row, so that messages give the sheet's own row numbers.
    fn text(self, file_size: u64) -> Result<String> {
        let first = self.rows.iter().map(|line| line.first).min().unwrap_or(0);
        let last = self.rows.iter().map(|line| line.last).max().unwrap_or(0);
        let [top, bottom] =
            [self.rows.first(), self.rows.last()].map(|line| line.map_or(0, |it| it.row));
        limits::check_expansion(file_size, (bottom + 1 - top) as u64 * (last - first) as u64)?;
        let (mut text, mut row, empty) = ("\n".repeat(top), top, "\t".repeat(last - first) + "\n");
        for line in self.rows {
            let (gap, before, after) = (line.row - row, line.first - first, last - line.last);
            writeln!(
                text,
                "{}{}{}{}",
                empty.repeat(gap),
                "\t".repeat(before),
                line.text,
                "\t".repeat(after)
            )
            .map_err(Error::failed)?;
            row = line.row + 1;
        }
        Ok(text)
    }
}

/// A cell as CSV would hold it, unless it is empty.
fn spelled(cell: &DataRef, decimal: char) -> Option<String> {
    let number = |value: f64| {
        let text = value.to_string().replace('.', &decimal.to_string());
        // A fourth decimal keeps 1.234 from being taken for thousands.
        if text.rfind(decimal).is_some_and(|mark| mark + 4 == text.len()) {
            text + "0"
        } else {
            text
        }
    };
    let text = |text: &str| {
        let text = text.trim().replace('"', "\"\"").replace(['\r', '\n'], " ");
        (!text.is_empty()).then(|| format!("\"{text}\""))
    };
    match cell {
        DataRef::Empty => None,
        DataRef::Int(value) => Some(value.to_string()),
        DataRef::Float(value) => Some(number(*value)),
        DataRef::Bool(value) => Some(if *value { "TRUE" } else { "FALSE" }.to_owned()),
        DataRef::SharedString(value) => text(value),
        DataRef::String(value) | DataRef::DateTimeIso(value) | DataRef::DurationIso(value) => {
            text(value)
        }
        DataRef::Error(error) => text(&error.to_string()),
        DataRef::DateTime(span) if span.is_duration() => Some(number(span.as_f64() * 86_400.0)),
        DataRef::DateTime(moment) => {
            let (year, month, day, hour, minute, second, milli) = moment.to_ymd_hms_milli();
            let (date, time) = (
                format!("{year:04}-{month:02}-{day:02}"),
                format!("{hour:02}:{minute:02}:{second:02}.{milli:03}"),
            );
            Some(match moment.as_f64() {
                ..1.0 => time,
                days if days.fract() == 0.0 => date,
                _ => format!("{date}T{time}"),
            })
        }
    }
}
