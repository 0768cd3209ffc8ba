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
        Self { x, features, entries: is_sparse.then(SparseRows::default) }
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
        if let Some(SparseRows { starts, columns, values }) = &mut self.entries {
            starts.truncate(1);
            columns.clear();
            values.clear();
            for &row in rows {
                features.each(x.row(row as usize), |feature, value| {
                    columns.push(feature as u32);
                    values.push(value as f32);
                });
                starts.push(values.len());
            }
            return;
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
