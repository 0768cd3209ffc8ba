//! Sums of gradients, curvatures and rows, bin by bin.
//!
//! The sums are integers. A sibling's histogram is therefore exactly the parent's less its own, and
//! no order of adding, nor any number of threads, can change a tree.

use std::ops::{Add, AddAssign, Sub};

use bytemuck::Zeroable;
use fearless_simd::{dispatch, i64x2, prelude::*};
use rayon::prelude::*;

use super::derivatives::{Derivatives, Pair, RUN, unpacked};
use crate::base::memory::prefetch;
use crate::ops::simd_level;
use crate::solvers::tree::ByteRows;
use crate::solvers::tree::columns::{Codes, SparseCodes};

/// A group's sums of words, for this many lines, fit the first-level cache.
const LANES: usize = 16;
const BYTES: usize = 256;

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
            Codes::Sparse(sparse) => {
                Self { groups: sparse_groups(rows, sparse, members, min_leaf), lines: Vec::new() }
            }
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
        let count = count.next_multiple_of(if lines.len() > LANES / 2 { 2 } else { 1 });
        let group = |number: usize| {
            let first = number * lines.len() / count;
            let lines = &lines[first..(number + 1) * lines.len() / count];
            let mut cells = vec![[0; LANES]; rows.rows];
            let mut members = Vec::new();
            for (lane, line) in lines.iter().enumerate() {
                cells.iter_mut().zip(&line.bytes).for_each(|(cell, &byte)| cell[lane] = byte);
                let placed = |it: &Member| Member {
                    first: lane * BYTES + it.first,
                    line: first + lane,
                    ..*it
                };
                members.extend(line.members.iter().map(placed));
            }
            Group { members, bins: lines.len() * BYTES, cells: Cells::Dense(cells, lines.len()) }
        };
        let groups = (0..count).into_par_iter().map(group).collect();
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

fn sparse_groups(
    rows: &ByteRows,
    sparse: &SparseCodes,
    all: Vec<Member>,
    min_leaf: usize,
) -> Vec<Group> {
    /// A histogram of this many bins, and its sibling's, fit the second-level cache.
    const CACHED_BINS: usize = 1 << 13;
    let each_row = || (0..rows.rows as u32).map(|row| sparse.row(row));
    let mut counts = vec![0; all.len()];
    each_row().flatten().for_each(|&(slot, _)| counts[slot as usize] += 1);
    let kept = || all.iter().filter(|member| counts[member.slot as usize] >= min_leaf);
    // Each group lists every row, so there are no more of them than a row has cells.
    let most_groups = (counts.iter().sum::<usize>() / rows.rows).max(2);
    let most_bins = CACHED_BINS.max(kept().map(|it| it.codes + 1).sum::<usize>() / most_groups);

    let (mut groups, mut places) = (Vec::<Group>::new(), vec![None; all.len()]);
    for &member in kept() {
        if groups.last().is_none_or(|group| group.bins >= most_bins) {
            groups.push(Group {
                members: Vec::new(),
                bins: 0,
                cells: Cells::Sparse(Vec::new(), Vec::new()),
            });
        }
        let (number, slot) = (groups.len() - 1, member.slot as usize);
        let Group { members, bins, .. } = &mut groups[number];
        let zero = member.codes.min(rows.columns.kinds[slot].zero as usize);
        members.push(Member { first: *bins, implied: Some(zero), ..member });
        places[slot] = Some((number, *bins));
        *bins += member.codes + 1;
    }
    let mut lists = vec![(vec![0], Vec::new()); groups.len()];
    for pairs in each_row() {
        for &(slot, code) in pairs {
            if let Some((group, first)) = places[slot as usize] {
                lists[group].1.push((first + all[slot as usize].codes.min(code as usize)) as u32);
            }
        }
        lists.iter_mut().for_each(|(starts, cells)| starts.push(cells.len()));
    }
    for (group, (starts, cells)) in groups.iter_mut().zip(lists) {
        group.cells = Cells::Sparse(starts, cells);
    }
    groups
}

impl Group {
    /// The histogram of some `light` rows and some `heavy` ones, in the memory of an old one.
    pub fn fill(
        &self,
        mut histogram: Vec<Sums>,
        [light, heavy]: [&[u32]; 2],
        of: &Derivatives,
        count_bits: u32,
    ) -> Vec<Sums> {
        /// More rows than this, and than there are bins, are shared among threads.
        const SHARED_ROWS: usize = 1 << 16;
        if light.len() + heavy.len() > SHARED_ROWS.max(self.bins) {
            let [light, heavy] = [light, heavy].map(|rows| rows.split_at(rows.len() / 2));
            let fill = |memory, rows| self.fill(memory, rows, of, count_bits);
            let (mut histogram, more) = rayon::join(
                || fill(histogram, [light.0, heavy.0]),
                || fill(Vec::new(), [light.1, heavy.1]),
            );
            histogram.iter_mut().zip(more).for_each(|(bin, more)| *bin += more);
            return histogram;
        }
        histogram.clear();
        histogram.resize(self.bins, Sums::default());
        match &self.cells {
            Cells::Dense(cells, lanes) => {
                let lines = histogram.as_chunks_mut().0;
                add_pairs(lines, cells, heavy, &of.pairs, count_bits);
                for run in light.chunks(RUN) {
                    // Unpacking costs as much as adding a row to every bin.
                    match run.len() > BYTES {
                        true => ADD_WORDS[lanes - 1](lines, cells, run, &of.words, count_bits),
                        false => add_pairs(lines, cells, run, &of.pairs, count_bits),
                    }
                }
            }
            Cells::Sparse(starts, cells) => {
                for row in light.iter().chain(heavy).map(|&row| row as usize) {
                    let sums = Sums::of(of.pairs[row], count_bits);
                    cells[starts[row]..starts[row + 1]]
                        .iter()
                        .for_each(|&bin| histogram[bin as usize] += sums);
                }
            }
        }
        histogram
    }
}

/// Visits the cells and the value of each of `rows`, which may lie far apart.
#[inline(always)]
fn each_row<T: Copy>(
    cells: &[[u8; LANES]],
    values: &[T],
    rows: &[u32],
    mut visit: impl FnMut(&[u8; LANES], T),
) {
    const AHEAD: usize = 16;
    let values = &values[..cells.len()];
    for (index, &row) in rows.iter().enumerate() {
        if let Some(&later) = rows.get(index + AHEAD) {
            prefetch(&cells[later as usize]);
            prefetch(std::slice::from_ref(&values[later as usize]));
        }
        visit(&cells[row as usize], values[row as usize]);
    }
}

fn add_pairs(
    lines: &mut [[Sums; BYTES]],
    cells: &[[u8; LANES]],
    rows: &[u32],
    pairs: &[Pair],
    count_bits: u32,
) {
    dispatch!(simd_level(), simd => each_row(cells, pairs, rows, #[inline(always)] |bytes, pair| {
        let sums = i64x2::load_array(simd, Sums::of(pair, count_bits).0);
        for (line, &byte) in lines.iter_mut().zip(bytes) {
            let bin = &mut line[usize::from(byte)].0;
            (i64x2::load_array_ref(simd, bin) + sums).store_array(bin);
        }
    }));
}

type AddWords = fn(&mut [[Sums; BYTES]], &[[u8; LANES]], &[u32], &[i64], u32);

/// For one line, two, and so on.
#[rustfmt::skip]
const ADD_WORDS: [AddWords; LANES] = [
    add_words::<1>, add_words::<2>, add_words::<3>, add_words::<4>,
    add_words::<5>, add_words::<6>, add_words::<7>, add_words::<8>,
    add_words::<9>, add_words::<10>, add_words::<11>, add_words::<12>,
    add_words::<13>, add_words::<14>, add_words::<15>, add_words::<16>,
];

fn add_words<const N: usize>(
    lines: &mut [[Sums; BYTES]],
    cells: &[[u8; LANES]],
    run: &[u32],
    words: &[i64],
    count_bits: u32,
) {
    let mut sums = [[0; BYTES]; N];
    each_row(cells, words, run, |bytes, word| {
        // Shifts leave the load ports to the sums.
        let bytes = u128::from_le_bytes(*bytes);
        for (lane, line) in sums.iter_mut().enumerate() {
            line[usize::from((bytes >> (8 * lane)) as u8)] += word;
        }
    });
    unpack_into(lines.as_flattened_mut(), sums.as_flattened(), count_bits);
}

fn unpack_into(bins: &mut [Sums], words: &[i64], count_bits: u32) {
    dispatch!(simd_level(), _ => for (bin, &word) in bins.iter_mut().zip(words) {
        *bin += unpacked(word, count_bits);
    });
}
