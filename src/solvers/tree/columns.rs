//! The training rows' codes, in the layout that suits their use.

use std::sync::OnceLock;

use rayon::prelude::*;

use super::Sample;
use super::grower::partition;
use crate::base::View;
use crate::base::memory::Aligned;

/// What a slot's codes mean.
#[derive(Clone, Copy, Debug)]
pub struct Kind {
    pub nominal: bool,
    /// Cells that are present have the codes below this.
    pub codes: u32,
    /// Above all other codes.
    pub missing: u32,
    /// The code of a cell that is zero.
    pub zero: u32,
}

#[derive(Debug)]
pub struct Columns {
    /// One per slot.
    pub kinds: Vec<Kind>,
    pub codes: Codes,
}

#[derive(Debug)]
pub enum Codes {
    /// Slot after slot, for searches that read every slot.
    Columns(Vec<Ranks>),
    /// Row after row, for searches that read a few slots of rows from all over the table.
    Rows {
        stride: usize,
        bytes: Aligned<u8>,
    },
    Sparse(SparseCodes),
}

/// One slot's codes, as narrow as they can be.
#[derive(Debug)]
pub enum Ranks {
    Bytes(Vec<u8>),
    Halves(Vec<u16>),
    Words(Vec<u32>),
}

impl Ranks {
    pub fn narrowed(codes: Vec<u32>, highest: usize) -> Self {
        match highest {
            ..=0xff => Self::Bytes(codes.iter().map(|&code| code as u8).collect()),
            0x100..=0xffff => Self::Halves(codes.iter().map(|&code| code as u16).collect()),
            _ => Self::Words(codes),
        }
    }
}

/// Each row's ascending (slot, code) pairs, where the code is not that of zero.
#[derive(Debug)]
pub struct SparseCodes {
    starts: Vec<usize>,
    pairs: Vec<(u32, u32)>,
    /// The same by slot, with (row, code) pairs, once they are asked for.
    by_slot: OnceLock<Box<SparseCodes>>,
}

impl SparseCodes {
    /// `coded` gives the (slot, code) pairs of one column's cell.
    pub fn new<I: Iterator<Item = (usize, u32)>>(
        x: &View,
        kinds: &[Kind],
        coded: impl Fn(u32, f32) -> I + Sync,
    ) -> Self {
        let of_row = |index: usize| -> Vec<(u32, u32)> {
            let cells = x.row(index).entries().filter(|&(_, cell)| cell != 0.0);
            (cells.flat_map(|(column, cell)| coded(column, cell)))
                .filter(|&(slot, code)| code != kinds[slot].zero)
                .map(|(slot, code)| (slot as u32, code))
                .collect()
        };
        let rows: Vec<_> = (0..x.len()).into_par_iter().map(of_row).collect();
        let mut starts = vec![0];
        rows.iter().for_each(|row| starts.push(starts[starts.len() - 1] + row.len()));
        Self { starts, pairs: rows.concat(), by_slot: OnceLock::new() }
    }

    #[inline]
    pub fn row(&self, row: u32) -> &[(u32, u32)] {
        &self.pairs[self.starts[row as usize]..self.starts[row as usize + 1]]
    }

    pub fn rows(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn cells(&self) -> usize {
        self.pairs.len()
    }

    /// The (row, code) pairs of one of `slots` slots.
    pub fn slot(&self, slot: u32, slots: usize) -> &[(u32, u32)] {
        let transposed = || {
            let mut starts = vec![0; slots + 1];
            self.pairs.iter().for_each(|pair| starts[pair.0 as usize] += 1);
            (0..slots).for_each(|slot| starts[slot + 1] += starts[slot]);
            let mut pairs = vec![(0, 0); self.pairs.len()];
            for row in (0..self.rows() as u32).rev() {
                for &(slot, code) in self.row(row) {
                    starts[slot as usize] -= 1;
                    pairs[starts[slot as usize]] = (row, code);
                }
            }
            Box::new(Self { starts, pairs, by_slot: OnceLock::new() })
        };
        self.by_slot.get_or_init(transposed).row(slot)
    }
}

/// Binds `$code` to a closure from a row to its code in one slot. Each layout gets a copy of
/// `$body`, so that no loop in it has to ask which layout it reads.
macro_rules! with_slot {
    ($columns:expr, $slot:expr, $code:ident => $body:expr) => {{
        let slot = $slot as usize;
        macro_rules! run {
            ($read:expr) => {{
                let $code = $read;
                $body
            }};
        }
        match &$columns.codes {
            Codes::Columns(all) => match &all[slot] {
                Ranks::Bytes(codes) => run!(|row: u32| u32::from(codes[row as usize])),
                Ranks::Halves(codes) => run!(|row: u32| u32::from(codes[row as usize])),
                Ranks::Words(codes) => run!(|row: u32| codes[row as usize]),
            },
            Codes::Rows { stride, bytes } => {
                let (stride, bytes) = (*stride, &bytes[slot..]);
                run!(|row: u32| u32::from(bytes[row as usize * stride]))
            }
            Codes::Sparse(sparse) => run!(|row: u32| {
                let pairs = sparse.row(row);
                let found = pairs.binary_search_by_key(&(slot as u32), |pair| pair.0);
                found.map_or($columns.kinds[slot].zero, |place| pairs[place].1)
            }),
        }
    }};
}

impl Columns {
    #[inline]
    pub fn code(&self, row: u32, slot: u32) -> u32 {
        with_slot!(self, slot, code => code(row))
    }

    /// Puts the codes that `samples` have in one slot in `codes`.
    pub fn gather(&self, slot: u32, samples: &[Sample], codes: &mut Vec<u32>) {
        codes.clear();
        with_slot!(self, slot, code => codes.extend(samples.iter().map(|sample| code(sample.row))));
    }

    /// [`partition`] by the code in one slot.
    pub fn partition(
        &self,
        slot: u32,
        samples: &mut [Sample],
        spare: &mut Vec<Sample>,
        goes_left: impl Fn(u32) -> bool,
    ) -> usize {
        if let Codes::Sparse(sparse) = &self.codes
            && samples.len() > 16 + sparse.rows() / 512
            && let cells = sparse.slot(slot, self.kinds.len())
            && cells.len() < 8 * samples.len()
        {
            // Marking the few rows that part from the zeros beats a search in every row.
            let (zero_goes_left, mut parting) = (
                goes_left(self.kinds[slot as usize].zero),
                vec![0_u64; sparse.rows().div_ceil(64)],
            );
            for &(row, code) in cells {
                parting[row as usize / 64] |=
                    u64::from(goes_left(code) != zero_goes_left) << (row % 64);
            }
            return partition(samples, spare, |it| {
                (parting[it.row as usize / 64] >> (it.row % 64) & 1 == 1) != zero_goes_left
            });
        }
        with_slot!(self, slot, code => partition(samples, spare, |it| goes_left(code(it.row))))
    }
}
