//! The one stored copy of a data set's input columns.

use std::sync::atomic::{AtomicU64, Ordering};

use rayon::prelude::*;

/// Rows of f32 cells. NaN is a missing cell, a nominal cell holds its level's number, and no cell
/// is infinite. The data set's schema says what the columns mean.
#[derive(Debug)]
pub struct Table {
    id: u64,
    rows: usize,
    columns: usize,
    cells: Cells,
}

/// How a table is laid out.
#[derive(Clone, Debug)]
pub enum Cells {
    /// Every cell, row after row.
    Dense(Vec<f32>),
    /// Only the cells that are not zero.
    Sparse(SparseRows),
}

/// Compressed sparse rows.
#[derive(Clone, Debug)]
pub struct SparseRows {
    /// Row `r` owns the entries `starts[r]..starts[r + 1]`.
    pub starts: Vec<usize>,
    /// Each entry's column, ascending within a row.
    pub columns: Vec<u32>,
    /// Each entry's value.
    pub values: Vec<f32>,
}

impl Default for SparseRows {
    fn default() -> Self {
        Self { starts: vec![0], columns: Vec::new(), values: Vec::new() }
    }
}

impl SparseRows {
    /// Appends a row of (column, value) entries in ascending column order, leaving out zeros.
    pub fn push_row(&mut self, entries: impl IntoIterator<Item = (u32, f32)>) {
        for (column, value) in entries.into_iter().filter(|&(_, value)| value != 0.0) {
            self.columns.push(column);
            self.values.push(value);
        }
        self.starts.push(self.values.len());
    }

    /// One row's columns and values.
    #[inline(always)]
    pub fn row(&self, row: usize) -> (&[u32], &[f32]) {
        let entries = self.starts[row]..self.starts[row + 1];
        (&self.columns[entries.clone()], &self.values[entries])
    }
}

/// One row of a table.
#[derive(Clone, Copy, Debug)]
pub enum Row<'a> {
    /// Every cell.
    Dense(&'a [f32]),
    /// Ascending columns and their values. Other cells are zero.
    Sparse(&'a [u32], &'a [f32]),
}

impl<'a> Row<'a> {
    /// The cell in one column.
    #[inline]
    pub fn get(self, column: usize) -> f32 {
        match self {
            Self::Dense(cells) => cells[column],
            Self::Sparse(columns, values) => {
                columns.binary_search(&(column as u32)).map_or(0.0, |entry| values[entry])
            }
        }
    }

    /// The values of the stored cells.
    #[inline]
    pub fn values(self) -> &'a [f32] {
        match self {
            Self::Dense(values) | Self::Sparse(_, values) => values,
        }
    }

    /// The stored cells as (column, value), in column order.
    #[inline]
    pub fn entries(self) -> impl Iterator<Item = (u32, f32)> + 'a {
        let (columns, values) = match self {
            Self::Dense(cells) => (None, cells),
            Self::Sparse(columns, values) => (Some(columns), values),
        };
        let column = move |entry: usize| columns.map_or(entry as u32, |columns| columns[entry]);
        (values.iter().enumerate()).map(move |(entry, &value)| (column(entry), value))
    }

    /// Every cell. A sparse row is spread over `scratch`, which must be as long as the row.
    #[inline]
    pub fn dense<'s>(self, scratch: &'s mut [f32]) -> &'s [f32]
    where
        'a: 's,
    {
        match self {
            Self::Dense(cells) => cells,
            Self::Sparse(..) => {
                scratch.fill(0.0);
                for (column, value) in self.entries() {
                    scratch[column as usize] = value;
                }
                scratch
            }
        }
    }
}

impl Table {
    /// A table of `rows` by `columns` cells, given row after row.
    pub fn dense(rows: usize, columns: usize, cells: Vec<f32>) -> Self {
        assert_eq!(cells.len(), rows * columns);
        Self::new(rows, columns, Cells::Dense(cells))
    }

    /// A sparse table whose entries lie in the first `columns` columns.
    pub fn sparse(columns: usize, rows: SparseRows) -> Self {
        Self::new(rows.starts.len() - 1, columns, Cells::Sparse(rows))
    }

    /// A table for each of whose rows `list` pushes ascending (column, cell) entries. Other cells
    /// are zero.
    pub fn of_entries(
        rows: usize,
        columns: usize,
        sparse: bool,
        list: impl Fn(usize, &mut Vec<(u32, f32)>) + Sync,
    ) -> Self {
        if sparse {
            let (mut cells, mut entries) = (SparseRows::default(), Vec::new());
            for row in 0..rows {
                list(row, &mut entries);
                cells.push_row(entries.drain(..));
            }
            return Self::sparse(columns, cells);
        }
        let mut cells = super::memory::zeros(rows * columns);
        let lines = cells.par_chunks_mut(columns.max(1)).with_min_len(256).enumerate();
        lines.for_each_init(Vec::new, |entries, (row, line)| {
            list(row, entries);
            entries.drain(..).for_each(|(column, cell)| line[column as usize] = cell);
        });
        Self::dense(rows, columns, cells)
    }

    fn new(rows: usize, columns: usize, cells: Cells) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self { id: NEXT_ID.fetch_add(1, Ordering::Relaxed), rows, columns, cells }
    }

    /// Tells this table from every other in the process, so that a device uploads it once.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The number of columns.
    pub fn columns(&self) -> usize {
        self.columns
    }

    /// The stored cells.
    pub fn cells(&self) -> &Cells {
        &self.cells
    }

    /// Whether only the cells that are not zero are stored.
    pub fn is_sparse(&self) -> bool {
        matches!(self.cells, Cells::Sparse(_))
    }

    /// How many cells are stored.
    pub fn stored_cells(&self) -> usize {
        match &self.cells {
            Cells::Dense(cells) => cells.len(),
            Cells::Sparse(sparse) => sparse.values.len(),
        }
    }

    /// One row.
    #[inline(always)]
    pub fn row(&self, row: usize) -> Row<'_> {
        match &self.cells {
            Cells::Dense(cells) => Row::Dense(&cells[row * self.columns..][..self.columns]),
            Cells::Sparse(sparse) => {
                let (columns, values) = sparse.row(row);
                Row::Sparse(columns, values)
            }
        }
    }
}
