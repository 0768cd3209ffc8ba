//! Cells as bytes: each is replaced by its rank among the values that an ensemble tests.
//!
//! That is exact, and it makes rows a quarter of the size and a test one byte comparison.

use std::hint::select_unpredictable;

use fearless_simd::dispatch;

use crate::base::{Row, View};
use crate::ops::simd_level;

/// The code of a missing cell, and of a level that its slot does not list.
pub const MISSING: u8 = u8::MAX;
/// Rows are coded this many at a time, slot after slot.
pub const TILE: usize = 256;

/// One byte of a coded row. A column with more marks than a byte can rank takes several slots.
#[derive(Clone, Debug, PartialEq)]
pub struct Slot {
    /// The table's column.
    pub column: u32,
    /// Whether `marks` are levels, whose code is their position, rather than thresholds, where a
    /// cell's code is the number of them below it.
    pub nominal: bool,
    /// Ascending.
    pub marks: Vec<f32>,
}

impl Slot {
    /// The most codes besides [`MISSING`].
    pub const MOST_CODES: usize = MISSING as usize;

    /// How many codes there are besides [`MISSING`].
    pub fn codes(&self) -> usize {
        self.marks.len() + usize::from(!self.nominal)
    }

    /// One cell's code.
    pub fn code(&self, cell: f32) -> u8 {
        self.checked(cell, self.marks.partition_point(|&mark| mark < cell) as u32)
    }

    #[inline(always)]
    fn checked(&self, cell: f32, rank: u32) -> u8 {
        let known = match self.nominal {
            true => self.marks.get(rank as usize) == Some(&cell),
            false => !cell.is_nan(),
        };
        if known { rank as u8 } else { MISSING }
    }
}

/// Counts the ascending `marks` that are below each cell. A missing cell has none.
#[inline(always)]
pub fn rank(marks: &[f32], cells: &[f32], ranks: &mut [u32]) {
    const FEW_MARKS: usize = 24;
    ranks.fill(0);
    if marks.len() <= FEW_MARKS {
        for &mark in marks {
            ranks.iter_mut().zip(cells).for_each(|(rank, &cell)| *rank += u32::from(mark < cell));
        }
        return;
    }
    // All cells take each step of a binary search together, so that no load waits for another.
    let mut span = marks.len();
    while span > 0 {
        let half = span.div_ceil(2);
        for (rank, &cell) in ranks.iter_mut().zip(cells) {
            // SAFETY: a rank plus `span` never passes the number of marks, and 1 <= half <= span.
            let mark = unsafe { *marks.get_unchecked(*rank as usize + half - 1) };
            *rank = select_unpredictable(mark < cell, *rank + half as u32, *rank);
        }
        span /= 2;
    }
}

/// How rows become bytes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Coding {
    /// In column order.
    pub slots: Vec<Slot>,
}

impl Coding {
    /// The bytes of one tile. Leaves read slot zero, so there always is one.
    pub fn tile_bytes(&self) -> usize {
        self.slots.len().max(1) * TILE
    }

    /// The slots of one column, with their numbers.
    pub fn slots_of(&self, column: u32) -> impl Iterator<Item = (usize, &Slot)> {
        let first = self.slots.partition_point(|slot| slot.column < column);
        (first..).zip(&self.slots[first..]).take_while(move |(_, slot)| slot.column == column)
    }

    /// Codes the rows of `x` from `first` on into one tile, and says whether any code is
    /// [`MISSING`]. Places past the last row hold anything.
    pub fn code_tile(&self, x: &View, first: usize, tile: &mut [u8]) -> bool {
        let rows: Vec<Row> = (first..x.len().min(first + TILE)).map(|index| x.row(index)).collect();
        let lines = tile.as_chunks_mut::<TILE>().0;
        if x.table.is_sparse() {
            self.code_sparse(&rows, lines);
        } else {
            self.code_dense(&rows, lines);
        }
        lines.iter().any(|line| line[..rows.len()].contains(&MISSING))
    }

    fn code_dense(&self, rows: &[Row], lines: &mut [[u8; TILE]]) {
        let rows: Vec<&[f32]> = rows.iter().map(|row| row.values()).collect();
        let (cells, ranks) = (&mut [0.0; TILE][..rows.len()], &mut [0; TILE][..rows.len()]);
        dispatch!(simd_level(), _ => {
            for (slot, line) in self.slots.iter().zip(lines) {
                for (cell, row) in cells.iter_mut().zip(&rows) {
                    *cell = row[slot.column as usize];
                }
                rank(&slot.marks, cells, ranks);
                for ((code, &cell), &rank) in line.iter_mut().zip(&*cells).zip(&*ranks) {
                    *code = slot.checked(cell, rank);
                }
            }
        });
    }

    fn code_sparse(&self, rows: &[Row], lines: &mut [[u8; TILE]]) {
        self.slots.iter().zip(&mut *lines).for_each(|(slot, line)| line.fill(slot.code(0.0)));
        for (place, row) in rows.iter().enumerate() {
            for (column, cell) in row.entries() {
                for (number, slot) in self.slots_of(column) {
                    lines[number][place] = slot.code(cell);
                }
            }
        }
    }
}
