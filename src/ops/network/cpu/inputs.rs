//! A batch's features: dense rows, or only their entries where nearly all are zero.
//! GPU twin: shaders/network/gather.wgsl.

use fearless_simd::dispatch;

use super::{TERMS_PER_VALUE, spread};
use crate::base::memory::prefetch;
use crate::base::{Features, Row, SparseRows, View};
use crate::ops::network::{INPUTS, Loss, Op, Program};
use crate::ops::simd_level;

/// Below this share of features that are set, skipping the rest beats the dense product.
const SPARSE_BELOW: f64 = 0.08;

pub struct Inputs<'a> {
    x: &'a View,
    features: Features<'a>,
    entries: Option<SparseRows>,
    /// Those of every row, which are kept once a second pass over the rows has begun.
    all_entries: Option<SparseRows>,
    gathered: usize,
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
        Self {
            x,
            features,
            entries: is_sparse.then(SparseRows::default),
            all_entries: None,
            gathered: 0,
        }
    }

    /// The gathered batch, if it is kept as entries and not in its slot.
    pub fn sparse(&self) -> Option<&SparseRows> {
        self.entries.as_ref()
    }

    /// One row of the gathered batch, whose slot is `dense`.
    #[inline]
    pub fn row<'r>(&'r self, dense: &'r [f32], index: usize) -> Row<'r> {
        match &self.entries {
            Some(SparseRows { starts, columns, values }) => {
                let own = starts[index]..starts[index + 1];
                Row::Sparse(&columns[own.clone()], &values[own])
            }
            None => Row::Dense(&dense[index * self.features.width()..][..self.features.width()]),
        }
    }

    pub fn gather(&mut self, rows: &[u32], out: &mut [f32]) {
        let (x, features) = (self.x, &self.features);
        if let Some(batch) = &mut self.entries {
            self.gathered += rows.len();
            if self.gathered > x.len() && self.all_entries.is_none() {
                encode(x, features, 0..x.len(), self.all_entries.insert(SparseRows::default()));
            }
            batch.starts.truncate(1);
            batch.columns.clear();
            batch.values.clear();
            let rows = rows.iter().map(|&row| row as usize);
            let Some(all) = &self.all_entries else { return encode(x, features, rows, batch) };
            for own in rows.map(|row| all.starts[row]..all.starts[row + 1]) {
                batch.columns.extend_from_slice(&all.columns[own.clone()]);
                batch.values.extend_from_slice(&all.values[own]);
                batch.starts.push(batch.values.len());
            }
            return;
        }
        // Narrow rows take too little time to hide a miss behind the few before them.
        if features.width() <= 16 {
            rows.iter().for_each(|&row| prefetch(x.row(row as usize).values()));
        }
        const AHEAD: usize = 4;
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

/// Appends the features of `rows` that are not zero.
fn encode(
    x: &View,
    features: &Features<'_>,
    rows: impl Iterator<Item = usize>,
    to: &mut SparseRows,
) {
    for row in rows {
        features.each(x.row(row), |feature, value| {
            to.columns.push(feature as u32);
            to.values.push(value as f32);
        });
        to.starts.push(to.values.len());
    }
}
