//! Parquet. Every column is decoded a few thousand rows at a time, side by side with the others.

mod column;
mod pages;

use std::ops::Range;
use std::sync::Arc;

use ::parquet::basic::Type;
use ::parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use rayon::prelude::*;

use self::column::{Cells, Column, Meaning};
use self::pages::PageSource;
use super::bytes::Cursor;
use super::guarded;
use crate::base::memory::prefetch;
use crate::base::{Error, Result};
use crate::data::limits;
use crate::data::scan::{Block, Chunk, Field, Layout, Parse, Plan, Reader};
use crate::data::spelling::quoted;

/// Each column is asked for enough rows that the asking costs little.
const STRIPE_CELLS: usize = 1 << 18;
/// Columns become rows this many at a time, so that each cache line is fetched once.
const TILE_ROWS: usize = 16;

pub(super) fn open(file: Cursor) -> Result<Reader<'static>> {
    let whole = PageSource { file: file.clone(), most_bytes: u64::MAX };
    let metadata =
        guarded(|| ParquetMetaDataReader::new().parse_and_finish(&whole).map_err(Error::input))?;
    let schema = metadata.file_metadata().schema_descr();
    limits::at_most(schema.num_columns(), limits::NAMED_COLUMNS, "columns")?;
    let indexes = pandas_indexes(&metadata);
    let (mut named, mut leaves) = (Vec::new(), Vec::new());
    for (leaf, column) in schema.columns().iter().enumerate() {
        let meaning = Meaning::of(column);
        // A list may have several leaves, but the user knows it as one column.
        let name = if column.max_rep_level() > 0 {
            column.path().parts()[0].clone()
        } else {
            column.path().string()
        };
        if column.max_rep_level() == 0 || named.last().is_none_or(|last: &Field| last.name != name)
        {
            let is_index = indexes.contains(&name) || name.starts_with("__index_level_");
            named.push(Field { is_index, ..Field::new(name, meaning.declared()) });
            leaves.push((leaf, meaning));
        }
    }
    let groups = metadata.row_groups();
    let total = |sizes: &mut dyn Iterator<Item = i64>| {
        sizes.fold(0_u64, |sum, size| sum.saturating_add(size as u64))
    };
    let rows = total(&mut groups.iter().map(|group| group.num_rows()));
    limits::at_most(rows as usize, limits::ROWS, "rows")?;
    let pages = total(
        &mut groups
            .iter()
            .flat_map(|group| group.columns())
            .map(|column| column.uncompressed_size()),
    );
    limits::check_expansion(file.size, pages.max(rows * named.len() as u64))?;
    let mut layout = Layout {
        // Runs can pack many rows into a byte, but a claim of that is believed only as they arrive.
        expected_rows: rows.min(64 * file.size / named.len().max(1) as u64) as usize,
        named,
        has_bulky_chunks: true,
        ..Layout::default()
    };
    layout.tidy_names();
    let mut stripes = Stripes {
        file,
        metadata,
        leaves,
        group: 0,
        rows_left: 0,
        first_row: 0,
        columns: Vec::new(),
    };
    let mut chunks = Vec::new().into_iter();
    Ok(Reader::new(layout, move |plan| {
        if chunks.len() == 0 {
            chunks = stripes.next(plan)?.into_iter();
        }
        Ok(chunks.next())
    }))
}

/// The columns that pandas made from a data frame's index, and wrote after the others.
fn pandas_indexes(metadata: &ParquetMetaData) -> Vec<String> {
    let find = || {
        let entry = metadata
            .file_metadata()
            .key_value_metadata()?
            .iter()
            .find(|entry| entry.key == "pandas")?;
        let notes: serde_json::Value = serde_json::from_str(entry.value.as_ref()?).ok()?;
        let names = notes.get("index_columns")?.as_array()?.iter();
        Some(names.filter_map(|name| Some(name.as_str()?.to_owned())).collect())
    };
    find().unwrap_or_default()
}

/// Reads a file in stripes of rows, which lie within its row groups.
struct Stripes {
    file: Cursor,
    metadata: ParquetMetaData,
    /// Each field's column in the file.
    leaves: Vec<(usize, Meaning)>,
    /// The next row group.
    group: usize,
    rows_left: usize,
    first_row: usize,
    columns: Vec<(usize, Column)>,
}

impl Stripes {
    fn start_group(&mut self, plan: &Plan) -> Result<()> {
        let group = self.metadata.row_group(self.group);
        self.rows_left = group.num_rows() as usize;
        self.columns.clear();
        for (field, &(leaf, meaning)) in
            self.leaves.iter().enumerate().filter(|(field, _)| plan.wants(*field))
        {
            let column = group.column(leaf);
            let pages = pages::open(&self.file, column, self.rows_left).map_err(Error::input)?;
            let is_code = plan.parse(field) == Parse::Word
                && [Meaning::Number(1.0), Meaning::Unsigned].contains(&meaning);
            let is_long = column.column_type() == Type::INT64;
            let code = Meaning::Code { signed: meaning != Meaning::Unsigned };
            let meaning = if is_code && is_long { code } else { meaning };
            self.columns.push((field, Column::new(column.column_descr_ptr(), pages, meaning)));
        }
        self.group += 1;
        Ok(())
    }

    /// The next stripe's chunks, or none at the end.
    fn next(&mut self, plan: &Plan) -> Result<Vec<Chunk>> {
        while self.rows_left == 0 && self.group < self.metadata.num_row_groups() {
            guarded(|| self.start_group(plan))?;
        }
        let rows =
            (STRIPE_CELLS / self.columns.len().max(1)).clamp(64, 1 << 16).min(self.rows_left);
        let read = |(field, column): &mut (usize, Column)| {
            let place = || format!("column {}", quoted(&plan.layout.name(*field)));
            Ok((*field, guarded(|| column.read(rows)).map_err(|error| error.at(place()))?))
        };
        let stripe: Vec<Result<_>> =
            self.columns.par_iter_mut().with_max_len(1).map(read).collect();
        let stripe: Arc<[(usize, Cells)]> = stripe.into_iter().collect::<Result<_>>()?;
        let (first_row, step) = (self.first_row, Chunk::rows_of(stripe.len()));
        (self.first_row, self.rows_left) = (first_row + rows, self.rows_left - rows);
        let chunk = |start: usize| {
            let (stripe, rows) = (stripe.clone(), start..rows.min(start + step));
            Chunk::new(rows.len(), move |block| decode(&stripe, first_row, rows.clone(), block))
        };
        Ok((0..rows).step_by(step).map(chunk).collect())
    }
}

/// Gives some rows of a stripe, which has `first_row` rows of the file before it.
fn decode(
    stripe: &[(usize, Cells)],
    first_row: usize,
    rows: Range<usize>,
    block: &mut Block,
) -> Result<()> {
    let (mut plain, mut others) = (Vec::new(), Vec::new());
    for (field, cells) in stripe {
        match (cells, block.place_in_row(*field)) {
            (Cells::Numbers(numbers), Some(place)) => plain.push((place, numbers.as_slice())),
            _ => others.push((*field, cells)),
        }
    }
    let width = block.row_mut().len();
    let mut tile = vec![0.0; TILE_ROWS * width];
    for start in rows.clone().step_by(TILE_ROWS) {
        let rows = start..rows.end.min(start + TILE_ROWS);
        for &(place, numbers) in &plain {
            prefetch(&numbers[rows.end..numbers.len().min(rows.end + TILE_ROWS)]);
            for (index, &number) in numbers[rows.clone()].iter().enumerate() {
                tile[index * width + place] = number;
            }
        }
        for (index, row) in rows.enumerate() {
            block.begin_row((first_row + row + 1) as u64);
            block.row_mut().copy_from_slice(&tile[index * width..][..width]);
            for &(field, cells) in &others {
                match cells {
                    Cells::Numbers(numbers) => block.number(field, numbers[row]),
                    Cells::Texts { text, ends } => {
                        block.text(field, &text[ends[row]..ends[row + 1]])
                    }
                }
            }
            block.end_row()?;
        }
    }
    Ok(())
}
