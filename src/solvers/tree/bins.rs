//! Bins, found from the training rows alone, and those rows as the numbers of their bins.

use std::cmp::Reverse;

use fearless_simd::dispatch;
use rayon::prelude::*;

use super::columns::{Codes, Columns, Kind, Ranks, SparseCodes};
use crate::base::{Error, Result, Row, View, memory};
use crate::ops::simd_level;
use crate::ops::trees::{Coding, MISSING, Slot, TILE, rank};

/// Where fewer than one cell in this many is other than zero, only those cells are kept. The cells
/// decide, never the table's layout, so that both layouts give the same model.
const SPARSE_BELOW: usize = 48;
/// A nominal column takes at most this many slots. Its rarest levels beyond them count as missing.
const MOST_SLOTS_OF_LEVELS: usize = 16;
/// The flat layout has 24 bits for a slot.
const MOST_SLOTS: usize = 1 << 24;

/// One column's bins, ascending. Each level of a nominal column is a bin.
#[derive(Clone, Debug)]
pub(super) struct Bins {
    pub column: u32,
    pub nominal: bool,
    /// Each bin's least value.
    pub lows: Vec<f32>,
    /// Each bin's greatest value.
    pub highs: Vec<f32>,
    counts: Vec<u32>,
    /// How many cells are other than zero.
    filled: usize,
}

impl Bins {
    /// `None` if the column, which is `cells` and then zeros, never varies.
    fn new(column: usize, nominal: bool, cells: &[f32], rows: usize, most: usize) -> Option<Self> {
        // Integers in the order of the floats sort faster. The mapping is its own inverse.
        let flip = |bits: i32| bits ^ ((bits >> 31) as u32 >> 1) as i32;
        let mut keys = Vec::with_capacity(cells.len());
        let filled = cells.iter().filter(|&&cell| cell != 0.0).count();
        let present = cells.iter().filter(|cell| cell.abs() > 0.0);
        keys.extend(present.map(|cell| flip(cell.to_bits() as i32)));
        keys.sort_unstable();
        let run = |run: &[i32]| (f32::from_bits(flip(run[0]) as u32), run.len());
        let mut runs: Vec<(f32, usize)> = keys.chunk_by(|a, b| a == b).map(run).collect();
        if filled < rows {
            runs.insert(runs.partition_point(|run| run.0 < 0.0), (0.0, rows - filled));
        }
        if runs.len() + usize::from(keys.len() < filled) < 2 {
            return None;
        }
        let room = if nominal { runs.len() } else { runs.len().min(most) };
        let ([lows, highs], counts) =
            ([(); 2].map(|()| Vec::with_capacity(room)), Vec::with_capacity(room));
        let mut bins = Self { column: column as u32, nominal, lows, highs, counts, filled };
        if nominal || runs.len() <= most {
            runs.chunks(1).for_each(|run| bins.push(run));
        } else {
            bins.push_evenly(&runs, most);
        }
        Some(bins)
    }

    fn push(&mut self, runs: &[(f32, usize)]) {
        self.lows.push(runs[0].0);
        self.highs.push(runs[runs.len() - 1].0);
        self.counts.push(runs.iter().map(|run| run.1 as u32).sum());
    }

    /// A value that would fill a bin gets its own, and the others share the rest equally.
    fn push_evenly(&mut self, runs: &[(f32, usize)], most: usize) {
        let total: usize = runs.iter().map(|run| run.1).sum();
        let is_heavy = |run: &(f32, usize)| run.1 * most > total;
        let mut heavy_left = runs.iter().filter(|run| is_heavy(run)).count();
        let mut light_rows: usize = runs.iter().filter(|run| !is_heavy(run)).map(|run| run.1).sum();
        let (mut start, mut held) = (0, 0);
        for (index, pair) in runs.windows(2).enumerate() {
            let bins_left = most - self.lows.len();
            if bins_left == 1 {
                break;
            }
            heavy_left -= usize::from(is_heavy(&pair[0]));
            held += if is_heavy(&pair[0]) { 0 } else { pair[0].1 };
            let is_full = held * bins_left.saturating_sub(heavy_left).max(1) >= light_rows;
            if is_full || pair.iter().any(is_heavy) {
                self.push(&runs[start..=index]);
                (start, light_rows, held) = (index + 1, light_rows - held, 0);
            }
        }
        self.push(&runs[start..]);
    }

    /// A threshold that has the bins up to `below` on one side, and those from `above` on the other.
    pub fn between(&self, below: u32, above: u32) -> f32 {
        let (low, high) = (self.highs[below as usize], self.lows[above as usize]);
        Some(low.midpoint(high)).filter(|&middle| middle < high).unwrap_or(low)
    }

    /// The levels that these bins of a nominal column hold.
    pub fn levels(&self, bins: &[u32]) -> Vec<u32> {
        bins.iter().map(|&bin| self.lows[bin as usize] as u32).collect()
    }

    fn slots(&self) -> Vec<Slot> {
        let slot = |marks| Slot { column: self.column, nominal: self.nominal, marks };
        if !self.nominal {
            return vec![slot(
                (1..self.lows.len() as u32).map(|it| self.between(it - 1, it)).collect(),
            )];
        }
        let mut bins: Vec<usize> = (0..self.lows.len()).collect();
        bins.sort_by_key(|&bin| Reverse(self.counts[bin]));
        let part = |bins: &mut [usize]| {
            bins.sort_unstable();
            slot(bins.iter().map(|&bin| self.lows[bin]).collect())
        };
        bins.chunks_mut(Slot::MOST_CODES).take(MOST_SLOTS_OF_LEVELS).map(part).collect()
    }

    fn code(&self, cell: f32) -> u32 {
        let bin = self.highs[..self.highs.len() - 1].partition_point(|&high| high < cell);
        (if cell.is_nan() { self.highs.len() } else { bin }) as u32
    }

    fn ranks(&self, cells: &[f32]) -> Ranks {
        let (mut codes, missing) = (vec![0; cells.len()], self.highs.len());
        dispatch!(simd_level(), _ => {
            for (cells, codes) in cells.chunks(TILE).zip(codes.chunks_mut(TILE)) {
                rank(&self.highs[..missing - 1], cells, codes);
                for (code, cell) in codes.iter_mut().zip(cells) {
                    *code = if cell.is_nan() { missing as u32 } else { *code };
                }
            }
        });
        Ranks::narrowed(codes, missing)
    }
}

/// The bins of the columns that vary, at most `most` for each numeric one.
fn find_bins(x: &View, most: usize) -> Vec<Bins> {
    let columns: Vec<usize> = (0..x.table.columns()).collect();
    let is_nominal =
        |column| x.encoding.nominal.binary_search_by_key(&column, |it| it.column).is_ok();
    let bins = |column, cells: &[f32]| Bins::new(column, is_nominal(column), cells, x.len(), most);
    let found: Vec<Option<Bins>> = if x.table.is_sparse() {
        let mut stored = vec![Vec::new(); columns.len()];
        for (column, cell) in (0..x.len()).flat_map(|index| x.row(index).entries()) {
            stored[column as usize].push(cell);
        }
        stored.into_par_iter().enumerate().map(|(column, cells)| bins(column, &cells)).collect()
    } else {
        map_columns(x, &columns, bins)
    };
    found.into_iter().flatten().collect()
}

/// Maps every cell of each of `columns`, with the column's place in that list.
fn map_columns<T: Send>(
    x: &View,
    columns: &[usize],
    map: impl Fn(usize, &[f32]) -> T + Sync,
) -> Vec<T> {
    /// The cells of a cache line are fetched together.
    const TOGETHER: usize = 16;
    let (mut mapped, map) = (Vec::new(), &map);
    let group_size =
        TOGETHER * rayon::current_num_threads().div_ceil(TOGETHER).max((1 << 14) / x.len());
    let mut cells = memory::zeros::<f32>(x.len() * group_size.min(columns.len()));
    for group in columns.chunks(group_size) {
        const BLOCK: usize = 4 * TILE;
        let mut blocks: Vec<Vec<&mut [f32]>> = Vec::new();
        blocks.resize_with(x.len().div_ceil(BLOCK), Vec::new);
        for line in cells.chunks_mut(x.len()).take(group.len()) {
            blocks
                .iter_mut()
                .zip(line.chunks_mut(BLOCK))
                .for_each(|(block, part)| block.push(part));
        }
        blocks.into_par_iter().enumerate().for_each(|(block, parts)| {
            let rows: Vec<Row> = (0..parts[0].len()).map(|it| x.row(block * BLOCK + it)).collect();
            for (part, &column) in parts.into_iter().zip(group) {
                part.iter_mut().zip(&rows).for_each(|(cell, row)| *cell = row.get(column));
            }
        });
        let first = mapped.len();
        let lines = cells.par_chunks(x.len()).take(group.len()).with_max_len(1).enumerate();
        mapped.par_extend(lines.map(|(index, line)| map(first + index, line)));
    }
    mapped
}

fn is_sparse(bins: &[Bins], rows: usize) -> bool {
    bins.iter().map(|bins| bins.filled).sum::<usize>() * SPARSE_BELOW < rows * bins.len()
}

/// Training rows as each cell's rank in its column, for trees that look at every threshold.
#[derive(Debug)]
pub struct RankedRows {
    pub(super) bins: Vec<Bins>,
    rows: usize,
    pub(super) columns: Columns,
}

impl RankedRows {
    /// A numeric column with more than `most_bins` values is binned.
    pub fn new(x: &View, most_bins: usize) -> Self {
        let bins = find_bins(x, most_bins);
        let kind = |bins: &Bins| {
            let codes = bins.lows.len() as u32;
            Kind { nominal: bins.nominal, codes, missing: codes, zero: bins.code(0.0) }
        };
        let kinds: Vec<Kind> = bins.iter().map(kind).collect();
        let codes = if is_sparse(&bins, x.len()) {
            Codes::Sparse(SparseCodes::new(x, &kinds, |column, cell| {
                let slot = bins.binary_search_by_key(&column, |bins| bins.column).ok();
                slot.map(|slot| (slot, bins[slot].code(cell))).into_iter()
            }))
        } else {
            let columns: Vec<usize> = bins.iter().map(|bins| bins.column as usize).collect();
            Codes::Columns(map_columns(x, &columns, |slot, cells| bins[slot].ranks(cells)))
        };
        Self { bins, columns: Columns { kinds, codes }, rows: x.len() }
    }

    /// The columns that have missing cells, ascending.
    pub fn holed_columns(&self) -> Vec<u32> {
        let holed =
            self.bins.iter().filter(|bins| bins.counts.iter().sum::<u32>() < self.rows as u32);
        holed.map(|bins| bins.column).collect()
    }
}

/// Training rows as bytes, for the trees of ensembles.
#[derive(Debug)]
pub struct ByteRows {
    /// How the rows were coded, and how others must be.
    pub coding: Coding,
    pub(super) columns: Columns,
    pub(super) rows: usize,
}

impl ByteRows {
    /// Dense rows are followed by this many bytes, so that a vector can be loaded from any of them.
    pub(super) const PADDING: usize = 64;

    /// Codes the rows of `x` with at most `most_bins` bins, found from the rows of `binned` alone.
    pub fn new(x: &View, binned: &View, most_bins: usize) -> Result<Self> {
        let bins = find_bins(binned, most_bins.min(Slot::MOST_CODES));
        let coding = Coding { slots: bins.iter().flat_map(Bins::slots).collect() };
        if coding.slots.len() > MOST_SLOTS {
            return Err(Error::input(format!("an ensemble takes at most {MOST_SLOTS} columns")));
        }
        let kind = |slot: &Slot| Kind {
            nominal: slot.nominal,
            codes: slot.codes() as u32,
            missing: MISSING.into(),
            zero: slot.code(0.0).into(),
        };
        let kinds: Vec<Kind> = coding.slots.iter().map(kind).collect();
        let codes = if is_sparse(&bins, binned.len()) {
            Codes::Sparse(SparseCodes::new(x, &kinds, |column, cell| {
                coding.slots_of(column).map(move |(number, slot)| (number, slot.code(cell).into()))
            }))
        } else {
            dense_rows(x, &coding)
        };
        Ok(Self { coding, columns: Columns { kinds, codes }, rows: x.len() })
    }

    /// One row's code in one slot.
    pub fn code(&self, row: usize, slot: usize) -> u8 {
        self.columns.code(row as u32, slot as u32) as u8
    }
}

fn dense_rows(x: &View, coding: &Coding) -> Codes {
    let slots = coding.slots.len();
    // A narrow row then lies within one cache line.
    let stride = if slots <= ByteRows::PADDING { slots.next_power_of_two() } else { slots };
    let mut bytes = memory::Aligned::zeros(x.len() * stride + ByteRows::PADDING);
    bytes[..x.len() * stride].par_chunks_mut(TILE * stride).enumerate().for_each_init(
        || vec![0; coding.tile_bytes()],
        |tile, (number, rows)| {
            coding.code_tile(x, number * TILE, tile);
            for (place, row) in rows.chunks_exact_mut(stride).enumerate() {
                let lines = tile.as_chunks::<TILE>().0;
                row.iter_mut().zip(lines).for_each(|(code, line)| *code = line[place % TILE]);
            }
        },
    );
    Codes::Rows { stride, bytes }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_common_value_takes_one_bin_and_leaves_the_others_to_the_rest() {
        let cells: Vec<f32> = (1..=900).map(|it| it as f32).chain([1000.0; 9000]).collect();
        let bins = Bins::new(0, false, &cells, cells.len(), 10).unwrap();
        assert_eq!(bins.counts, [vec![100; 9], vec![9000]].concat());
    }

    #[test]
    fn zeros_of_either_sign_and_unstored_ones_are_one_value() {
        let bins = Bins::new(0, false, &[2.0, -0.0, -1.0, 0.0, f32::NAN], 7, 255).unwrap();
        assert_eq!((bins.lows, bins.counts), (vec![-1.0, 0.0, 2.0], vec![1, 4, 1]));
        assert!(Bins::new(0, false, &[3.0, 3.0], 2, 255).is_none());
        assert!(Bins::new(0, false, &[3.0, f32::NAN], 2, 255).is_some());
    }

    #[test]
    fn a_threshold_parts_neighbouring_floats() {
        for low in [1.0_f32, 1.0_f32.next_up(), f32::MAX.next_down(), -f32::MAX] {
            let bins = Bins::new(0, false, &[low, low.next_up()], 2, 255).unwrap();
            assert_eq!(bins.between(0, 1), low);
        }
    }
}
