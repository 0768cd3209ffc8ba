//! Sums of gradients, curvatures and rows, bin by bin.
//!
//! The sums are integers. A sibling's histogram is therefore exactly the parent's less its own, and
//! no order of adding, nor any number of threads, can change a tree.

use std::ops::{Add, AddAssign, Sub};

use bytemuck::Zeroable;
use rayon::prelude::*;

use crate::solvers::tree::ByteRows;
use crate::solvers::tree::columns::{Codes, SparseCodes};

/// A group's histograms, of this many lines, fit the first-level cache.
const LANES: usize = 8;
const BYTES: usize = 256;

/// One row's gradient, and its curvature, which is positive, as whole numbers of steps.
pub type Pair = [i32; 2];

/// A gradient, and then a curvature above a count of rows.
#[repr(C, align(16))]
#[derive(Clone, Copy, Debug, Default, Zeroable)]
pub struct Sums(pub [i64; 2]);

impl Sums {
    #[inline(always)]
    pub fn of([gradient, curvature]: Pair, count_bits: u32) -> Self {
        Self([gradient.into(), i64::from(curvature) << count_bits | 1])
    }
}

impl Add for Sums {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self([self.0[0] + other.0[0], self.0[1] + other.0[1]])
    }
}

impl AddAssign for Sums {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sub for Sums {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self([self.0[0] - other.0[0], self.0[1] - other.0[1]])
    }
}

/// Where one slot's bins are. It has one for each code, and then one for missing cells.
#[derive(Clone, Copy, Debug)]
pub struct Member {
    pub slot: u32,
    pub nominal: bool,
    /// Its first bin in the group's histogram.
    pub first: usize,
    pub codes: usize,
    /// A bin that is never added to, and holds whatever the others leave of the node.
    pub implied: Option<usize>,
    /// For dense rows, the line that has its bytes.
    pub line: usize,
}

/// Slots whose histograms are filled in one pass over the rows.
#[derive(Debug)]
pub struct Group {
    pub members: Vec<Member>,
    pub bins: usize,
    cells: Cells,
}

#[derive(Debug)]
enum Cells {
    /// Per row, the bytes of this many lines.
    Dense(Vec<[u8; LANES]>, usize),
    /// Each row's start among the bins that rows add to.
    Sparse(Vec<usize>, Vec<u32>),
}

/// The rows, laid out for filling histograms and for parting nodes.
#[derive(Debug)]
pub struct Layout {
    pub groups: Vec<Group>,
    /// Per line, each row's bin in it. Slots that never leave their commonest code in the same row,
    /// such as the indicators of one nominal column, share a line. Sparse rows have none.
    pub lines: Vec<Vec<u8>>,
}

impl Layout {
    /// Sparse slots with fewer than `min_leaf` stored cells could never be split, and are left out.
    pub fn new(rows: &ByteRows, min_leaf: usize) -> Self {
        let member = |slot: usize| {
            let kind = rows.columns.kinds[slot];
            let (nominal, codes) = (kind.nominal, kind.codes as usize);
            Member { slot: slot as u32, nominal, first: 0, codes, implied: None, line: 0 }
        };
        let members: Vec<Member> = (0..rows.columns.kinds.len()).map(member).collect();
        match &rows.columns.codes {
            Codes::Sparse(sparse) => Self {
                groups: vec![sparse_group(rows, sparse, members, min_leaf)],
                lines: Vec::new(),
            },
            _ => Self::dense(rows, members),
        }
    }

    fn dense(rows: &ByteRows, members: Vec<Member>) -> Self {
        let mut lines: Vec<Line> = Vec::new();
        for own in members.into_par_iter().map(|it| Line::new(rows, it)).collect::<Vec<_>>() {
            const MOST_TRIED: usize = 32;
            let mut open =
                lines.iter_mut().rev().filter(|line| !line.busy.is_empty()).take(MOST_TRIED);
            match open.find(|line| line.has_room_for(&own)) {
                Some(line) => line.absorb(own),
                None => lines.push(own),
            }
        }
        // Equal groups, and an even number of them, share out well among threads.
        let count = lines.len().div_ceil(LANES);
        let width = lines.len().div_ceil(count.next_multiple_of(count.clamp(1, 2)).max(1)).max(1);
        let group = |(number, lines): (usize, &[Line])| {
            let mut cells = vec![[0; LANES]; rows.rows];
            let mut members = Vec::new();
            for (lane, line) in lines.iter().enumerate() {
                cells.iter_mut().zip(&line.bytes).for_each(|(cell, &byte)| cell[lane] = byte);
                let placed = |it: &Member| Member {
                    first: lane * BYTES + it.first,
                    line: number * width + lane,
                    ..*it
                };
                members.extend(line.members.iter().map(placed));
            }
            Group { members, bins: lines.len() * BYTES, cells: Cells::Dense(cells, lines.len()) }
        };
        let groups = lines.par_chunks(width).enumerate().map(group).collect();
        Self { groups, lines: lines.into_iter().map(|line| line.bytes).collect() }
    }
}

impl Member {
    /// The code that a byte of its line stands for. The count of codes stands for a missing cell.
    pub fn code_of(&self, byte: usize) -> usize {
        let own = byte.checked_sub(self.first % BYTES).filter(|&code| code <= self.codes);
        own.or(self.implied).unwrap_or(self.codes)
    }
}

struct Line {
    members: Vec<Member>,
    bytes: Vec<u8>,
    /// One bit per row, set where a member is off its commonest code. Empty if it is not for sharing.
    busy: Vec<u64>,
}

impl Line {
    fn new(rows: &ByteRows, mut member: Member) -> Self {
        let bin = |row| rows.code(row, member.slot as usize).min(member.codes as u8);
        let mut bytes: Vec<u8> = (0..rows.rows).map(bin).collect();
        let mut busy = Vec::new();
        if member.codes < BYTES / 2 {
            let mut counts = [0; BYTES];
            bytes.iter().for_each(|&byte| counts[usize::from(byte)] += 1);
            if let Some(usual) = counts.iter().position(|&count| 2 * count >= rows.rows) {
                // In a shared line, byte zero says that every member has its commonest code.
                (member.first, member.implied) = (1, Some(usual));
                bytes.iter_mut().for_each(|it| *it = if *it == usual as u8 { 0 } else { *it + 1 });
                let word =
                    |bytes: &[u8]| bytes.iter().fold(0, |word, &it| word << 1 | u64::from(it != 0));
                busy = bytes.chunks(64).map(word).collect();
            }
        }
        Self { members: vec![member], bytes, busy }
    }

    fn end(&self) -> usize {
        self.members.last().map_or(0, |last| last.first + last.codes + 1)
    }

    fn has_room_for(&self, other: &Self) -> bool {
        !other.busy.is_empty()
            && self.end() + other.end() - 1 <= BYTES
            && self.busy.iter().zip(&other.busy).all(|(own, other)| own & other == 0)
    }

    fn absorb(&mut self, other: Self) {
        let first = self.end();
        for (own, &byte) in self.bytes.iter_mut().zip(&other.bytes) {
            *own = if byte == 0 { *own } else { byte.wrapping_add((first - 1) as u8) };
        }
        self.busy.iter_mut().zip(other.busy).for_each(|(own, other)| *own |= other);
        self.members.push(Member { first, ..other.members[0] });
    }
}

fn sparse_group(rows: &ByteRows, sparse: &SparseCodes, all: Vec<Member>, min_leaf: usize) -> Group {
    let each_row = || (0..rows.rows as u32).map(|row| sparse.row(row));
    let mut counts = vec![0; all.len()];
    each_row().flatten().for_each(|&(slot, _)| counts[slot as usize] += 1);
    let mut bins = 0;
    let place = |member: Member| {
        let (slot, first) = (member.slot as usize, bins);
        (counts[slot] >= min_leaf).then(|| {
            bins += member.codes + 1;
            let zero = member.codes.min(rows.columns.kinds[slot].zero as usize);
            Member { first, implied: Some(zero), ..member }
        })
    };
    let kept: Vec<Option<Member>> = all.into_iter().map(place).collect();
    let (mut starts, mut cells) = (vec![0], Vec::new());
    for pairs in each_row() {
        let bin = |&(slot, code): &(u32, u32)| {
            kept[slot as usize]
                .map(|member| (member.first + member.codes.min(code as usize)) as u32)
        };
        cells.extend(pairs.iter().filter_map(bin));
        starts.push(cells.len());
    }
    Group {
        members: kept.into_iter().flatten().collect(),
        bins,
        cells: Cells::Sparse(starts, cells),
    }
}

impl Group {
    /// The histogram of `rows`.
    pub fn fill(&self, rows: &[u32], pairs: &[Pair], count_bits: u32) -> Vec<Sums> {
        /// More rows than this, and than there are bins, are shared among threads.
        const SHARED_ROWS: usize = 1 << 16;
        if rows.len() > SHARED_ROWS.max(self.bins) {
            let (first, second) = rows.split_at(rows.len() / 2);
            let fill = |rows| self.fill(rows, pairs, count_bits);
            let (mut histogram, more) = rayon::join(|| fill(first), || fill(second));
            histogram.iter_mut().zip(more).for_each(|(bin, more)| *bin += more);
            return histogram;
        }
        let mut histogram = vec![Sums::default(); self.bins];
        let sums =
            rows.iter().map(|&row| (row as usize, Sums::of(pairs[row as usize], count_bits)));
        match &self.cells {
            Cells::Dense(cells, lanes) => {
                let lines = histogram.as_chunks_mut().0;
                let add = [
                    add::<1>, add::<2>, add::<3>, add::<4>, add::<5>, add::<6>, add::<7>, add::<8>,
                ];
                add[lanes - 1](lines, cells, rows, pairs, count_bits);
            }
            Cells::Sparse(starts, cells) => {
                for (row, sums) in sums {
                    cells[starts[row]..starts[row + 1]]
                        .iter()
                        .for_each(|&bin| histogram[bin as usize] += sums);
                }
            }
        }
        histogram
    }
}

fn add<const N: usize>(
    lines: &mut [[Sums; BYTES]],
    cells: &[[u8; LANES]],
    rows: &[u32],
    pairs: &[Pair],
    count_bits: u32,
) {
    let (lines, pairs) = (&mut lines[..N], &pairs[..cells.len()]);
    fearless_simd::dispatch!(crate::ops::simd_level(), simd => {
        use fearless_simd::{i64x2, prelude::*};
        for &row in rows {
            let (bytes, sums) = (&cells[row as usize], Sums::of(pairs[row as usize], count_bits));
            let sums = i64x2::load_array(simd, sums.0);
            for (line, &byte) in lines.iter_mut().zip(bytes) {
                let bin = &mut line[usize::from(byte)].0;
                (i64x2::load_array_ref(simd, bin) + sums).store_array(bin);
            }
        }
    });
}
