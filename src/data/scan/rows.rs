//! Decodes chunks in parallel, and joins what they give in the file's order.

use std::collections::BTreeMap;
use std::sync::Arc;

use rayon::prelude::*;

use super::block::Decoded;
use super::{Block, Chunk, Extent, Parse, Plan, Reader, Remark, Words};
use crate::base::{Error, Result, SparseRows, Table, memory};
use crate::data::limits;

/// A wave is the chunks that are decoded together. These bound it, for each thread.
const WAVE_CHUNKS: usize = 16;
const WAVE_CELLS: usize = 1 << 19;

/// A batch fills a GPU, yet is small beside any memory. It does not depend on the thread count.
const BATCH_CHUNKS: usize = 64;
const BATCH_CELLS: usize = 1 << 22;

/// Rows as one pass read them. A word's cell holds its number in its field's [`Words`].
pub(in crate::data) struct Rows {
    pub plan: Arc<Plan>,
    pub count: usize,
    /// A dense table's cells, with room to spare at the end.
    cells: Vec<f32>,
    sparse: SparseRows,
    /// Per column. Empty for those that came as f32 and were stored unseen.
    pub extents: Vec<Extent>,
    wide: Vec<Vec<f64>>,
    words: Vec<Words>,
    /// For each field with a cell that would not parse: the first one's line and text.
    pub strays: BTreeMap<usize, (u64, String)>,
    /// The first line that gave cause for each remark.
    pub remarks: BTreeMap<Remark, u64>,
    jumps: Vec<(usize, u64)>,
}

impl Rows {
    /// Reads every remaining row.
    pub fn all(reader: &mut Reader, plan: Arc<Plan>) -> Result<Self> {
        let threads = rayon::current_num_threads();
        let cells = if reader.layout.has_bulky_chunks { WAVE_CELLS / 8 } else { WAVE_CELLS };
        let next = |reader: &mut Reader| {
            take_chunks(reader, &plan, threads * WAVE_CHUNKS, threads * cells)
        };
        let mut rows = Self::new(plan.clone());
        // The count of a text file's rows is a guess from its first lines.
        let sure_rows = reader.layout.expected_rows / if reader.layout.has_lines { 2 } else { 1 };
        rows.check_size(sure_rows, reader)?;
        rows.reserve(reader.layout.expected_rows)?;
        // If this fails, they grow as the rows come.
        rows.wide.iter_mut().for_each(|cells| _ = cells.try_reserve(sure_rows));
        let mut wave = next(reader)?;
        while !wave.is_empty() {
            let (following, added) = rayon::join(|| next(reader), || rows.add(&wave));
            added?;
            rows.check_size(rows.count, reader)?;
            wave = following?;
        }
        Ok(rows)
    }

    /// Reads a bounded number of rows, or `None` at the end.
    pub fn batch(reader: &mut Reader, plan: Arc<Plan>) -> Result<Option<Self>> {
        let chunks = take_chunks(reader, &plan, BATCH_CHUNKS, BATCH_CELLS)?;
        let mut rows = Self::new(plan);
        rows.add(&chunks)?;
        Ok((!chunks.is_empty()).then_some(rows))
    }

    /// Reads as many rows as `batches` batches hold.
    pub fn leading(reader: &mut Reader, plan: Arc<Plan>, batches: usize) -> Result<Self> {
        let mut rows = Self::new(plan.clone());
        for _ in 0..batches {
            rows.add(&take_chunks(reader, &plan, BATCH_CHUNKS, BATCH_CELLS)?)?;
        }
        Ok(rows)
    }

    /// Reads the next few rows, and leaves them to be read again.
    pub fn sample(reader: &mut Reader, plan: Arc<Plan>) -> Result<Self> {
        let mut rows = Self::new(plan.clone());
        if let Some(chunk) = reader.peek_chunk(&plan)? {
            rows.add(std::slice::from_ref(chunk))?;
        }
        Ok(rows)
    }

    fn new(plan: Arc<Plan>) -> Self {
        Self {
            count: 0,
            cells: Vec::new(),
            sparse: SparseRows::default(),
            extents: vec![Extent::EMPTY; plan.width],
            wide: vec![Vec::new(); plan.wide_slots.len()],
            words: vec![Words::default(); plan.word_slots.len()],
            strays: BTreeMap::new(),
            remarks: BTreeMap::new(),
            jumps: Vec::new(),
            plan,
        }
    }

    fn dense_width(&self) -> usize {
        if self.plan.is_sparse { 0 } else { self.plan.width }
    }

    /// Refuses a file of which `rows` rows already pass the reader's bound.
    fn check_size(&self, rows: usize, reader: &Reader) -> Result<()> {
        let bytes = |rows: usize| {
            let of_row = 4 * self.dense_width() + 8 * self.wide.len();
            (rows as u64).saturating_mul(of_row as u64) + 8 * self.sparse.values.len() as u64
        };
        let Some(most) = reader.most_bytes.filter(|&most| bytes(rows) > most) else {
            return Ok(());
        };
        Err(Error::input(format!(
            "its table alone needs {} or more, but `--memory` allows {}; raise that, or leave \
             columns out with `ignore`",
            bytesize::ByteSize(bytes(rows.max(reader.layout.expected_rows))),
            bytesize::ByteSize(most)
        )))
    }

    fn reserve(&mut self, rows: usize) -> Result<()> {
        let needed = rows.saturating_mul(self.dense_width());
        let Some(more) = needed.checked_sub(self.cells.len()).filter(|&more| more > 0) else {
            return Ok(());
        };
        // Asking turns what would abort the process into an error.
        let grown = match self.cells.is_empty() {
            true => memory::try_zeros(needed).map(|cells| self.cells = cells),
            false => self.cells.try_reserve(more).ok().map(|()| self.cells.resize(needed, 0.0)),
        };
        grown.ok_or_else(|| {
            let width = self.plan.width;
            Error::failed(format!("{rows} rows of {width} columns do not fit in memory"))
        })
    }

    fn add(&mut self, chunks: &[Chunk]) -> Result<()> {
        let most_rows = self.count + chunks.iter().map(|chunk| chunk.most_rows).sum::<usize>();
        limits::at_most(most_rows, limits::ROWS, "rows")?;
        self.reserve(most_rows)?;
        let (plan, width) = (&*self.plan, self.dense_width());
        let mut room = &mut self.cells[self.count * width..];
        let parts: Vec<&mut [f32]> = (chunks.iter())
            .map(|chunk| room.split_off_mut(..chunk.most_rows * width).expect("room was reserved"))
            .collect();
        let decoded: Vec<Result<Decoded>> = (chunks.par_iter().zip(parts).with_max_len(1))
            .map(|(chunk, cells)| {
                let mut block = Block::new(plan, cells);
                (chunk.decode)(&mut block).map(|()| block.decoded)
            })
            .collect();
        let mut start = self.count * width;
        for (chunk, decoded) in chunks.iter().zip(decoded) {
            let decoded = decoded?;
            if start != self.count * width {
                self.cells.copy_within(start..start + decoded.rows * width, self.count * width);
            }
            start += chunk.most_rows * width;
            self.join(decoded);
        }
        Ok(())
    }

    fn join(&mut self, later: Decoded) {
        let (plan, width) = (&*self.plan, self.dense_width());
        let numbers: Vec<Vec<f32>> =
            (self.words.iter_mut().zip(&later.words)).map(|(all, new)| all.absorb(new)).collect();
        let numbers_of = |slot: usize| {
            let route = plan.routes[plan.fields[slot] as usize];
            (route.parse == Parse::Word).then(|| numbers[route.dictionary as usize].as_slice())
        };
        let word_columns = plan.word_slots.partition_point(|&slot| slot < width);
        if word_columns > 0 {
            let cells = &mut self.cells[self.count * width..][..later.rows * width];
            for row in cells.chunks_exact_mut(width) {
                for (&column, numbers) in plan.word_slots[..word_columns].iter().zip(&numbers) {
                    row[column] = renumbered(row[column], numbers);
                }
            }
        }
        for ((all, new), &slot) in self.wide.iter_mut().zip(later.wide).zip(&plan.wide_slots) {
            match numbers_of(slot) {
                Some(numbers) => {
                    all.extend(new.iter().map(|&v| f64::from(renumbered(v as f32, numbers))))
                }
                None => all.extend(new),
            }
        }
        for (all, new) in self.extents.iter_mut().zip(later.extents.iter()) {
            *all = all.with(new);
        }
        let mut start = 0;
        for end in later.row_ends {
            for &(slot, value) in &later.entries[std::mem::replace(&mut start, end)..end] {
                let column = slot as usize;
                let cell = match numbers_of(column) {
                    Some(numbers) => renumbered(value as f32, numbers),
                    None if value == 0.0 => continue,
                    None => plan.units(column).store(value),
                };
                self.extents[column] = self.extents[column].with(Extent::of(value));
                self.sparse.columns.push(slot);
                self.sparse.values.push(cell);
            }
            self.sparse.starts.push(self.sparse.values.len());
        }
        for (field, stray) in later.strays {
            self.strays.entry(field).or_insert(stray);
        }
        for (remark, line) in later.remarks {
            self.remarks.entry(remark).or_insert(line);
        }
        self.jumps.extend(later.jumps.iter().map(|&(row, line)| (self.count + row, line)));
        self.count += later.rows;
    }

    pub fn line(&self, row: usize) -> u64 {
        let (first, line) = self.jumps[self.jumps.partition_point(|&(first, _)| first <= row) - 1];
        line + (row - first) as u64
    }

    /// Names a cell, for a message.
    pub fn place(&self, row: usize, field: usize) -> String {
        self.plan.layout.place(self.line(row), field)
    }

    /// What the user should know about how the file was laid out.
    pub fn notices(&self) -> Vec<String> {
        self.plan.layout.notices_with(&self.remarks, false)
    }

    /// The words of a field that was read as words.
    pub fn words(&self, field: usize) -> Option<&Words> {
        let route = self.plan.routes[field];
        (route.parse == Parse::Word).then(|| &self.words[route.dictionary as usize])
    }

    /// The cells of a field that was kept as f64.
    pub fn wide(&self, field: usize) -> Option<&[f64]> {
        let index = self.plan.wide_slots.binary_search(&self.plan.slot(field)).ok()?;
        Some(&self.wide[index])
    }

    /// Changes each stored cell of some columns, which are ascending.
    ///
    /// `change` gets the row, the column's place in `columns`, and the cell.
    pub fn rewrite(&mut self, columns: &[usize], change: impl Fn(usize, usize, f32) -> f32 + Sync) {
        if columns.is_empty() {
            return;
        }
        if self.plan.is_sparse {
            let SparseRows { starts, columns: of_entry, values } = &mut self.sparse;
            for (row, ends) in starts.windows(2).enumerate() {
                for entry in ends[0]..ends[1] {
                    if let Ok(index) = columns.binary_search(&(of_entry[entry] as usize)) {
                        values[entry] = change(row, index, values[entry]);
                    }
                }
            }
            return;
        }
        let rows = self.cells[..self.count * self.plan.width].par_chunks_mut(self.plan.width);
        rows.enumerate().with_min_len(1024).for_each(|(row, cells)| {
            for (index, &column) in columns.iter().enumerate() {
                cells[column] = change(row, index, cells[column]);
            }
        });
    }

    /// Replaces word numbers by level numbers. Each column comes with the level of each word.
    pub fn relevel(&mut self, levels: &[(usize, Vec<f32>)]) {
        let columns: Vec<usize> = levels.iter().map(|(column, _)| *column).collect();
        self.rewrite(&columns, |_, index, cell| renumbered(cell, &levels[index].1));
    }

    /// Moves out the table of some ascending rows, or all, and some ascending columns.
    pub fn take_table(&mut self, rows: Option<&[u32]>, columns: &[usize]) -> Table {
        let (width, count) = (self.plan.width, rows.map_or(self.count, <[u32]>::len));
        let rows = (0..count).map(|index| rows.map_or(index, |rows| rows[index] as usize));
        if self.plan.is_sparse {
            let mut sparse = std::mem::take(&mut self.sparse);
            let (mut starts, mut end) = (vec![0], 0);
            for row in rows {
                for entry in sparse.starts[row]..sparse.starts[row + 1] {
                    let old = sparse.columns[entry] as usize;
                    let new =
                        if columns.len() == width { Ok(old) } else { columns.binary_search(&old) };
                    if let (Ok(column), true) = (new, sparse.values[entry] != 0.0) {
                        sparse.columns[end] = column as u32;
                        sparse.values[end] = sparse.values[entry];
                        end += 1;
                    }
                }
                starts.push(end);
            }
            sparse.columns.truncate(end);
            sparse.values.truncate(end);
            return Table::sparse(columns.len(), SparseRows { starts, ..sparse });
        }
        let mut cells = std::mem::take(&mut self.cells);
        if (count, columns.len()) != (self.count, width) {
            let runs: Vec<&[usize]> = columns.chunk_by(|a, b| a + 1 == *b).collect();
            let mut end = 0;
            for row in rows {
                for run in &runs {
                    let start = row * width + run[0];
                    cells.copy_within(start..start + run.len(), end);
                    end += run.len();
                }
            }
        }
        cells.truncate(count * columns.len());
        cells.shrink_to_fit();
        Table::dense(count, columns.len(), cells)
    }
}

#[inline]
fn renumbered(cell: f32, numbers: &[f32]) -> f32 {
    if cell.is_nan() { cell } else { numbers[cell as usize] }
}

fn take_chunks(
    reader: &mut Reader,
    plan: &Plan,
    most_chunks: usize,
    most_cells: usize,
) -> Result<Vec<Chunk>> {
    let (mut chunks, mut cells) = (Vec::new(), 0);
    while chunks.len() < most_chunks
        && cells < most_cells
        && let Some(chunk) = reader.next_chunk(plan)?
    {
        cells += chunk.most_rows * if plan.is_sparse { 1 } else { plan.fields.len() };
        chunks.push(chunk);
    }
    Ok(chunks)
}
