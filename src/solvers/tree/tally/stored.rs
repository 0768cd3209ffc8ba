//! Gathers a node's cells from sparse columns.

use crate::solvers::tree::Sample;
use crate::solvers::tree::columns::SparseCodes;

/// A cell as one number, which sorts by its code and then by its sample's place.
#[inline]
pub(super) fn key(code: u32, sample: u32) -> u64 {
    u64::from(code) << 32 | u64::from(sample)
}

/// The stored cells of a node's sparse rows, slot by slot. The work follows their number, never
/// the table's width.
#[derive(Debug, Default)]
pub struct Stored {
    /// Per slot: where its cells start, and how many there are. Zero outside `present`.
    spans: Vec<(usize, u32)>,
    present: Vec<u32>,
    pub(super) cells: Vec<u64>,
    /// Per row: its place among the samples, if it is one of them.
    places: Vec<u32>,
    /// One bit per row, set for the samples.
    members: Vec<u64>,
}

impl Stored {
    const UNWANTED: usize = usize::MAX;

    /// Lists the slots in which the node has any stored cell, in the order in which they turn up.
    pub fn count(&mut self, sparse: &SparseCodes, slots: usize, samples: &[Sample]) -> &[u32] {
        self.clear(slots);
        for &(slot, _) in samples.iter().flat_map(|sample| sparse.row(sample.row)) {
            let count = &mut self.spans[slot as usize].1;
            if *count == 0 {
                self.present.push(slot);
            }
            *count += 1;
        }
        &self.present
    }

    /// Collects the cells of some of the slots that [`Stored::count`] just gave, each at most once.
    pub fn fill(&mut self, sparse: &SparseCodes, wanted: &[u32], samples: &[Sample]) {
        self.present.iter().for_each(|&slot| self.spans[slot as usize].0 = Self::UNWANTED);
        let mut end = 0;
        for &slot in wanted {
            let span = &mut self.spans[slot as usize];
            end += span.1 as usize;
            span.0 = end;
        }
        self.cells.resize(end, 0);
        for (sample, index) in samples.iter().zip(0..) {
            for &(slot, code) in sparse.row(sample.row) {
                let start = &mut self.spans[slot as usize].0;
                if *start != Self::UNWANTED {
                    *start -= 1;
                    self.cells[*start] = key(code, index);
                }
            }
        }
    }

    /// In place of [`Stored::count`], gets ready to [`Stored::fetch`] a few slots of a large node.
    pub fn enter(&mut self, sparse: &SparseCodes, slots: usize, samples: &[Sample]) {
        self.clear(slots);
        self.cells.clear();
        self.places.resize(sparse.rows(), 0);
        self.members.clear();
        self.members.resize(sparse.rows().div_ceil(64), 0);
        for (sample, place) in samples.iter().zip(0..) {
            self.places[sample.row as usize] = place;
            self.members[sample.row as usize / 64] |= 1 << (sample.row % 64);
        }
    }

    /// Collects the node's cells in one slot, and tells whether it has any.
    pub fn fetch(&mut self, sparse: &SparseCodes, slot: u32) -> bool {
        let start = self.cells.len();
        for &(row, code) in sparse.slot(slot, self.spans.len()) {
            if self.members[row as usize / 64] >> (row % 64) & 1 == 1 {
                self.cells.push(key(code, self.places[row as usize]));
            }
        }
        if self.cells.len() > start {
            self.spans[slot as usize] = (start, (self.cells.len() - start) as u32);
            self.present.push(slot);
        }
        self.cells.len() > start
    }

    fn clear(&mut self, slots: usize) {
        self.spans.resize(slots, (Self::UNWANTED, 0));
        self.present.drain(..).for_each(|slot| self.spans[slot as usize] = (Self::UNWANTED, 0));
    }

    #[inline]
    pub(super) fn cells(&self, slot: u32) -> Option<&[u64]> {
        self.spans.get(slot as usize).map(|&(start, count)| &self.cells[start..][..count as usize])
    }
}
