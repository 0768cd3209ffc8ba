//! Leaves out copies of a row past the `k`th. Ties go to the lower row, so they are nobody's
//! neighbours, yet no filter could tell them from the copies that are.

use std::collections::HashMap;

use crate::base::{Row, View};

const SAMPLE_CELLS: usize = 64 << 10;

/// The positions in `rows` that are worth searching, or `None` if a sample shows few copies.
pub fn without_surplus(rows: &View, k: usize) -> Option<Vec<u32>> {
    let cells_per_row = (rows.table.stored_cells() / rows.table.rows()).max(1);
    let sample = (SAMPLE_CELLS / cells_per_row).clamp(64, 2048).min(rows.len() / 4);
    let mut copies = Copies::default();
    let equal_pairs: usize =
        (0..sample).map(|index| copies.earlier(rows.row(index * rows.len() / sample))).sum();
    let copies_per_row = 2 * equal_pairs * rows.len() / (sample * sample).max(1);
    (copies_per_row > k + 16).then(|| {
        let mut copies = Copies::default();
        (0..rows.len() as u32)
            .filter(|&index| copies.earlier(rows.row(index as usize)) < k)
            .collect()
    })
}

#[derive(Default)]
struct Copies<'a>(HashMap<(&'a [u32], &'a [u32]), usize, foldhash::fast::RandomState>);

impl<'a> Copies<'a> {
    /// Counts `row`, and returns how many copies of it came before.
    fn earlier(&mut self, row: Row<'a>) -> usize {
        let columns = if let Row::Sparse(columns, _) = row { columns } else { &[] };
        let count = self.0.entry((columns, bytemuck::cast_slice(row.values()))).or_default();
        std::mem::replace(count, *count + 1)
    }
}
