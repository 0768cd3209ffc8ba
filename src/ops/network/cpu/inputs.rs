//! A batch's features: dense rows, or only their entries where nearly all are zero.
//! GPU twin: shaders/network/gather.wgsl.

use std::ops::Range;

use fearless_simd::dispatch;
use rayon::prelude::*;

use super::{TERMS_PER_VALUE, spread};
use crate::base::memory::prefetch;
use crate::base::{Features, Row, SparseRows, View};
use crate::ops::network::{INPUTS, Loss, Op, Program};
use crate::ops::simd_level;

/// Below this share of features that are set, skipping the rest beats the dense product.
const SPARSE_BELOW: f64 = 0.08;
/// Rows are fetched this far ahead of their use.
const AHEAD: usize = 4;
/// Rows that one core encodes together.
const PART_ROWS: usize = 1024;

pub struct Inputs<'a> {
    x: &'a View,
    features: Features<'a>,
    /// Those of every row, in parts, if nearly all features are zero.
    entries: Option<Vec<SparseRows>>,
}

/// A batch's features that are not zero.
#[derive(Clone, Copy)]
pub struct Entries<'a> {
    parts: &'a [SparseRows],
    rows: &'a [u32],
}

impl<'a> Entries<'a> {
    /// One row's features and their values. It starts fetching a later row's.
    #[inline(always)]
    pub fn row(self, index: usize) -> (&'a [u32], &'a [f32]) {
        let of = |row: u32| self.parts[row as usize / PART_ROWS].row(row as usize % PART_ROWS);
        if let Some((features, values)) = self.rows.get(index + AHEAD).map(|&row| of(row)) {
            prefetch(features);
            prefetch(values);
        }
        of(self.rows[index])
    }

    /// About how many there are.
    pub fn count(self) -> usize {
        self.rows.len() * self.parts[0].values.len() / (self.parts[0].starts.len() - 1)
    }
}

impl<'a> Inputs<'a> {
    pub fn new(program: &Program, x: &'a View) -> Self {
        let takes_entries = |op: &Op| match *op {
            Op::Affine { layer, x: INPUTS, .. } => layer.is_dense(),
            Op::WeightGradient { layer, x: INPUTS, add, .. } => layer.is_dense() && !add,
            Op::Pool { x: INPUTS, .. } | Op::Normalise { x: INPUTS, .. } => false,
            Op::Map { x: INPUTS, .. } | Op::Loss { loss: Loss::Reconstruction(INPUTS), .. } => {
                false
            }
            Op::Output { y: INPUTS } => false,
            _ => true,
        };
        let features = Features::new(&x.encoding);
        let is_sparse = features.density(x) < SPARSE_BELOW
            && program.passes.iter().flatten().all(takes_entries);
        let of_part = |first: usize| encode(x, &features, first..x.len().min(first + PART_ROWS));
        let entries = is_sparse
            .then(|| (0..x.len()).into_par_iter().step_by(PART_ROWS).map(of_part).collect());
        Self { x, features, entries }
    }

    /// The batch of these `rows`, if it is kept as entries and not in its slot.
    pub fn sparse<'r>(&'r self, rows: &'r [u32]) -> Option<Entries<'r>> {
        self.entries.as_deref().map(|parts| Entries { parts, rows })
    }

    /// One row of the batch of these `rows`, whose slot is `dense`.
    #[inline(always)]
    pub fn row<'r>(&'r self, rows: &'r [u32], dense: &'r [f32], index: usize) -> Row<'r> {
        match self.sparse(rows).map(|entries| entries.row(index)) {
            Some((features, values)) => Row::Sparse(features, values),
            None => Row::Dense(&dense[index * self.features.width()..][..self.features.width()]),
        }
    }

    pub fn gather(&self, rows: &[u32], out: &mut [f32]) {
        let Self { x, features, entries: None } = self else { return };
        // Narrow rows take too little time to hide a miss behind the few before them.
        if features.width() <= 16 {
            rows.iter().for_each(|&row| prefetch(x.row(row as usize).values()));
        }
        let width = features.width();
        spread(out, width, out.len() * 2 * TERMS_PER_VALUE, |first, out| {
            dispatch!(simd_level(), _ => for (index, out) in (first..).zip(out.chunks_exact_mut(width)) {
                if let Some(&later) = rows.get(index + AHEAD) {
                    prefetch(x.row(later as usize).values());
                }
                features.write(x.row(rows[index] as usize), None, out);
            });
        });
    }
}

/// The features of `rows` that are not zero.
fn encode(x: &View, features: &Features<'_>, rows: Range<usize>) -> SparseRows {
    let cells = rows.clone().map(|row| x.row(row).values().len()).sum();
    let (mut columns, mut values) = (Vec::with_capacity(cells), Vec::with_capacity(cells));
    let ends = rows.map(|row| {
        features.each(x.row(row), |feature, value| {
            columns.push(feature as u32);
            values.push(value as f32);
        });
        values.len()
    });
    let starts = std::iter::once(0).chain(ends).collect();
    SparseRows { starts, columns, values }
}
