//! The kernel matrix of a set of points that changes a little at a time.

use rayon::prelude::*;

use super::packed::{BATCH, Packed};
use super::{Points, Values};
use crate::base::memory::Aligned;
use crate::ops::distance::panel::PANEL;

/// Holds the same values, to the bit, whichever sets it held before.
pub struct Among {
    chosen: Vec<u32>,
    packed: Packed,
    matrix: Aligned<f32>,
}

impl Among {
    /// The matrix of `chosen`. Points that have the place they had in the `last` keep their values.
    pub fn new(last: Option<Self>, points: &Points, chosen: Vec<u32>, values: Values) -> Self {
        let Some(mut last) = last.filter(|last| last.chosen.len() == chosen.len()) else {
            let packed = Packed::new(points, &chosen);
            return Self { matrix: lines(&packed, points, &chosen, values), chosen, packed };
        };
        let changed: Vec<usize> =
            (0..chosen.len()).filter(|&place| chosen[place] != last.chosen[place]).collect();
        last.packed.update(points, &chosen, &changed);
        let newcomers: Vec<u32> = changed.iter().map(|&place| chosen[place]).collect();
        last.replace(&changed, &lines(&last.packed, points, &newcomers, values));
        Self { chosen, ..last }
    }

    /// About the bytes that it holds for `size` of `points`.
    pub fn bytes(points: &Points, size: usize) -> usize {
        let stored = points.table.stored_cells().div_ceil(points.len());
        let words_per_cell = if points.table.is_sparse() { 5 } else { 1 };
        size.next_multiple_of(PANEL) * size_of::<f32>() * (size + words_per_cell * stored + 3)
    }

    /// Line after line, each padded to whole panels.
    pub fn matrix(&self) -> &[f32] {
        &self.matrix
    }

    /// Writes the `fresh` lines at their `places`, and by symmetry the columns there.
    fn replace(&mut self, places: &[usize], fresh: &[f32]) {
        /// A cache line of each fresh line serves this many of the matrix's.
        const BAND: usize = 16;
        let stride = self.packed.stride();
        let bands = self.matrix.par_chunks_mut(BAND * stride).enumerate();
        bands.with_min_len(4096 / places.len().max(1)).for_each(|(band, lines)| {
            let columns: Vec<[f32; BAND]> =
                fresh.chunks_exact(stride).map(|line| line.as_chunks().0[band]).collect();
            for (own, line) in lines.chunks_exact_mut(stride).take(BAND).enumerate() {
                match places.binary_search(&(band * BAND + own)) {
                    Ok(index) => line.copy_from_slice(&fresh[index * stride..][..stride]),
                    Err(_) => (places.iter().zip(&columns))
                        .for_each(|(&place, column)| line[place] = column[own]),
                }
            }
        });
    }
}

fn lines(packed: &Packed, points: &Points, sources: &[u32], values: Values) -> Aligned<f32> {
    let task = if points.width() < 128 { 4 * BATCH } else { BATCH };
    let mut lines = Aligned::zeros(sources.len() * packed.stride());
    let tasks = lines.par_chunks_mut(task * packed.stride()).zip(sources.par_chunks(task));
    tasks.for_each(|(lines, sources)| {
        packed.fill(points, &sources.iter().copied().zip(0..).collect::<Vec<_>>(), values, lines);
    });
    lines
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::base::random::stream;
    use crate::base::{SparseRows, Table};
    use crate::ops::kernel::{Function, Measure};

    #[test]
    fn a_matrix_that_is_brought_up_to_date_equals_a_fresh_one() {
        let mut random = stream(1, "among", 0);
        let cells: Vec<f32> = (0..300 * 7).map(|_| random.random_range(-1.0..1.0)).collect();
        let mut sparse = SparseRows::default();
        for row in cells.chunks(7) {
            sparse.push_row((0..).zip(row.iter().copied()).filter(|entry| entry.1 > 0.0));
        }
        for points in [Table::dense(300, 7, cells), Table::sparse(7, sparse)].map(Points::new) {
            for measure in [Measure::Product, Measure::ExpandedSquare, Measure::Square] {
                let values = Values { measure, stored: Function::Gaussian { gamma: 0.3 } };
                let (mut chosen, mut last): (Vec<u32>, _) = ((0..101).collect(), None);
                for changes in [0, 0, 1, 30, 400] {
                    (0..changes).for_each(|_| {
                        chosen[random.random_range(0..101)] = random.random_range(0..300)
                    });
                    let updated = Among::new(last, &points, chosen.clone(), values);
                    let fresh = Among::new(None, &points, chosen.clone(), values);
                    assert!(updated.matrix() == fresh.matrix(), "{measure:?} after {changes}");
                    last = Some(updated);
                }
            }
        }
    }
}
