//! Cells as small codes, and conditions as sets of them.
//!
//! A gene is one column. Its part of a condition is a word with a bit for each code that it accepts.

use rand::{Rng, RngExt};

use crate::base::{Row, View};
use crate::data::{ColumnKind, Schema};

/// The code of a missing cell, which meets every condition.
pub const UNKNOWN: u8 = u8::MAX;
/// The bits of a word.
pub const MOST_CODES: usize = 64;

/// How one column's cells become codes.
#[derive(Clone, Debug, PartialEq)]
pub struct Gene {
    /// The table's column.
    pub column: u32,
    /// Which sets of codes a condition may accept.
    pub kind: GeneKind,
    /// Ascending: the thresholds between codes, or the levels that have one.
    pub marks: Vec<f32>,
}

/// Which sets of codes a condition may accept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GeneKind {
    /// 0, 1 or both.
    Ternary,
    /// A run of neighbouring ranges.
    Interval,
    /// Any levels. Those past the commonest 64 count as missing.
    Set,
}

impl Gene {
    /// The genes of the columns that vary in `x`.
    pub fn all_of(x: &View, schema: &Schema) -> Vec<Self> {
        use rayon::prelude::*;
        let of_column = |(column, described): (usize, &crate::data::Column)| {
            let (kind, marks) = match described.kind {
                ColumnKind::Nominal(_) => {
                    let indicators = x
                        .encoding
                        .nominal
                        .iter()
                        .find(|it| it.column == column)
                        .filter(|it| it.count > 1)?;
                    let is_small = indicators.of_level.len() <= MOST_CODES;
                    let levels = indicators
                        .of_level
                        .iter()
                        .enumerate()
                        .filter(|it| is_small || (*it.1 as usize) < MOST_CODES);
                    (GeneKind::Set, levels.map(|it| it.0 as f32).collect())
                }
                ColumnKind::Numeric(units) | ColumnKind::Date(units) => {
                    let mut cells: Vec<f32> = (0..x.len())
                        .map(|row| x.row(row).get(column))
                        .filter(|it| !it.is_nan())
                        .collect();
                    cells.sort_unstable_by(f32::total_cmp);
                    let marks = thresholds(&cells);
                    let ends = [cells.first()?, cells.last()?].map(|&cell| units.restore(cell));
                    let is_binary = marks.len() == 1 && ends == [0.0, 1.0];
                    (if is_binary { GeneKind::Ternary } else { GeneKind::Interval }, marks)
                }
            };
            Some(Self { column: column as u32, kind, marks }).filter(|gene| gene.codes() > 1)
        };
        schema.columns.par_iter().enumerate().filter_map(of_column).collect()
    }

    /// How many codes it has.
    pub fn codes(&self) -> usize {
        self.marks.len() + usize::from(self.kind != GeneKind::Set)
    }

    /// The word that accepts every code.
    pub fn any(&self) -> u64 {
        u64::MAX >> (MOST_CODES - self.codes())
    }

    /// The code of its cell in `row`.
    #[inline]
    pub fn code(&self, row: Row<'_>) -> u8 {
        let cell = row.get(self.column as usize);
        let rank = self.marks.partition_point(|&mark| mark < cell);
        let is_known = if self.kind == GeneKind::Set {
            self.marks.get(rank) == Some(&cell)
        } else {
            !cell.is_nan()
        };
        if is_known { rank as u8 } else { UNKNOWN }
    }

    /// A word that accepts `code`, and not all others if it can help it.
    pub(super) fn around(&self, code: u8, random: &mut impl Rng) -> u64 {
        let (code, last) = (u32::from(code), self.codes() as u32 - 1);
        match self.kind {
            GeneKind::Ternary => 1 << code,
            GeneKind::Set => {
                (1 << code | random.random::<u64>() & random.random::<u64>()) & self.any()
            }
            // One open end is a plain threshold, which most columns call for.
            GeneKind::Interval if code == last || code > 0 && random.random() => {
                run(random.random_range(1..=code), last)
            }
            GeneKind::Interval => run(0, random.random_range(code..last)),
        }
    }

    /// A changed `word` that still accepts `code`, which it does now.
    pub(super) fn mutated(&self, word: u64, code: u8, random: &mut impl Rng) -> u64 {
        if code == UNKNOWN || word != self.any() && (self.codes() == 2 || random.random_bool(0.5)) {
            return self.any();
        } else if word == self.any() {
            return self.around(code, random);
        }
        let (code, last) = (u32::from(code), self.codes() as u32 - 1);
        if self.kind == GeneKind::Set {
            return word ^ 1 << ((code + random.random_range(1..=last)) % (last + 1));
        }
        let (low, high) = (word.trailing_zeros(), word.ilog2());
        let step =
            random.random_range(1..=last.div_ceil(5) as i32) * if random.random() { 1 } else { -1 };
        match random.random() {
            true => run(low.saturating_add_signed(step).min(code), high),
            false => run(low, high.saturating_add_signed(step).clamp(code, last)),
        }
    }
}

/// The bits from `low` to `high`.
fn run(low: u32, high: u32) -> u64 {
    u64::MAX >> (63 - high) & u64::MAX << low
}

/// Halfway between the `sorted` cells: between all, or so that each range has about as many.
fn thresholds(sorted: &[f32]) -> Vec<f32> {
    let is_few = sorted.chunk_by(|a, b| a == b).count() <= MOST_CODES;
    let (mut marks, mut part) = (Vec::new(), 0);
    for (place, &[low, high]) in sorted.array_windows().enumerate().filter(|it| it.1[0] != it.1[1])
    {
        let own = (place + 1) * MOST_CODES / sorted.len();
        if is_few || own > std::mem::replace(&mut part, own) {
            marks.push(Some(low.midpoint(high)).filter(|&middle| middle < high).unwrap_or(low));
        }
    }
    marks
}
