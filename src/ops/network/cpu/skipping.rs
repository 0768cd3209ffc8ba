//! A dense layer's product that passes over the zeros of its left operand, as ReLU and the
//! background of images leave them. The other terms keep their order, so the sums are the same.
//!
//! Each multiply-add needs a load of its own. That pays with AVX2, where a row's sums for a panel
//! take eight registers.

use fearless_simd::{dispatch, prelude::*};
use ndarray::{ArrayViewMut2, Axis};

use super::lanes::nonzero_bits;
use super::product::{Product, Start};
use crate::base::memory::prefetch_beyond;
use crate::ops::simd_level;

const LANES: usize = 8;
const VECTORS: usize = 8;
pub const PANEL: usize = LANES * VECTORS;
/// Terms packed at a time: one for each bit of a word.
const DEPTH: usize = 64;

impl Product<'_> {
    /// Whether the product has the shape for it, and a sample of its `rows` enough zeros.
    pub(super) fn is_worth_skipping(&self, rows: usize) -> bool {
        const SAMPLE: usize = 256;
        const LEAST_ZEROS: usize = SAMPLE * 2 / 5;
        let is_matrix = [self.rows.run, self.terms.run] == [usize::MAX; 2];
        // The fractions of the golden ratio spread evenly over rows and columns alike.
        let cell = |draw: u64| {
            let fraction = (draw * 0x9e37_79b9) as u32;
            self.a[((u128::from(fraction) * (rows * self.depth) as u128) >> 32) as usize]
        };
        is_matrix
            && self.columns.min(self.depth) >= PANEL
            && rows >= 32
            && dispatch!(simd_level(), simd => has_lanes(simd))
            && (0..SAMPLE as u64).filter(|&draw| cell(draw) == 0.0).count() >= LEAST_ZEROS
    }

    /// Writes whole panels, if there are any.
    pub(super) fn write_skipping(
        &self,
        mut out: ArrayViewMut2<'_, f32>,
        [row, column]: [usize; 2],
        packed: &mut [f32],
    ) {
        for (out, column) in out.axis_chunks_iter_mut(Axis(1), PANEL).zip((column..).step_by(PANEL))
        {
            dispatch!(simd_level(), simd => if has_lanes(simd) {
                self.skipping_panel(simd, out, [row, column], packed);
            });
        }
    }

    #[inline(always)]
    fn skipping_panel<S: Simd>(
        &self,
        simd: S,
        mut out: ArrayViewMut2<'_, f32>,
        [row, column]: [usize; 2],
        packed: &mut [f32],
    ) {
        let load = |values: &[f32]| S::f32s::from_slice(simd, values);
        let (mut nonzero, step) = (vec![0; out.nrows()], self.terms.step);
        let start = match self.start {
            Start::Zero => Some(&[0.0; PANEL][..]),
            Start::Bias(bias) => Some(&bias[column..][..PANEL]),
            Start::Output => None,
        };
        for first in (0..self.depth).step_by(DEPTH) {
            let terms = DEPTH.min(self.depth - first);
            self.pack(first, column, PANEL, PANEL, &mut packed[..terms * PANEL]);
            let right = &packed.as_chunks::<PANEL>().0[..DEPTH];
            let left_of = |index: usize| &self.a[(row + index) * self.rows.step + first * step..];
            nonzero.fill(u64::MAX >> (DEPTH - terms));
            if step == 1 {
                for (index, bits) in nonzero.iter_mut().enumerate() {
                    *bits = nonzero_bits(simd, &left_of(index)[..terms]);
                }
            } else {
                for (index, bits) in nonzero.as_chunks_mut().0.iter_mut().enumerate() {
                    *bits = nonzero_across(simd, left_of(index * LANES), step, terms);
                }
            }
            for (index, line) in out.outer_iter_mut().enumerate() {
                let line = &mut line.into_slice().expect("a row is contiguous")[..PANEL];
                let (left, mut bits) = (left_of(index), nonzero[index]);
                prefetch_beyond(line, self.columns);
                if step == 1 {
                    prefetch_beyond(&left[..terms], self.rows.step);
                }
                let so_far = start.filter(|_| first == 0).unwrap_or(line);
                let mut sums = [S::f32s::splat(simd, 0.0); VECTORS];
                for (sum, values) in sums.iter_mut().zip(so_far[..PANEL].chunks(LANES)) {
                    *sum = load(values);
                }
                while bits != 0 {
                    let term = bits.trailing_zeros() as usize;
                    let factor = left[term * step];
                    for (sum, values) in sums.iter_mut().zip(right[term].chunks(LANES)) {
                        *sum = load(values).mul_add(factor, *sum);
                    }
                    bits &= bits - 1;
                }
                for (sum, values) in sums.iter().zip(line.chunks_mut(LANES)) {
                    sum.store_slice(values);
                }
                if first + terms == self.depth {
                    self.finish_line(simd, [row + index, column], line);
                }
            }
        }
    }
}

#[inline(always)]
fn has_lanes<S: Simd>(_: S) -> bool {
    S::f32s::LEN == LANES
}

/// [`nonzero_bits`] for a vector of neighbouring rows, whose `terms` lie `step` apart.
#[inline(always)]
fn nonzero_across<S: Simd>(simd: S, left: &[f32], step: usize, terms: usize) -> [u64; LANES] {
    let mut halves = [S::u32s::splat(simd, 0); 2];
    for (half, bits) in halves.iter_mut().enumerate() {
        for term in (32 * half..terms.min(32 * (half + 1))).rev() {
            let values = S::f32s::from_slice(simd, &left[term * step..][..LANES]);
            let doubled = *bits + *bits;
            *bits = values.simd_eq(0.0).select(doubled, doubled + 1);
        }
    }
    let [low, high] = halves.each_ref().map(|half| half.as_slice());
    std::array::from_fn(|lane| u64::from(high[lane]) << 32 | u64::from(low[lane]))
}

#[cfg(test)]
mod tests {
    use super::super::product::{Finish, Walk};
    use super::*;
    use crate::ops::network::Activation;

    #[test]
    fn passing_over_zeros_changes_no_sum() {
        let (rows, depth, columns) = (43, 150, 141);
        let noise = |index: usize| (index.wrapping_mul(2_654_435_761) % 1009) as f32 / 500.0 - 1.0;
        let a: Vec<f32> = (0..rows * depth).map(|it| noise(it).max(0.2) - 0.2).collect();
        let b: Vec<f32> = (0..depth * columns).map(|it| noise(it + 7)).collect();
        let walks = [[depth, 1], [1, rows]];
        for ([row_step, term_step], transposed) in walks.into_iter().zip([true, false]) {
            for (start, pieces) in [(Start::Zero, 1), (Start::Bias(&b), 3), (Start::Output, 8)] {
                let product = Product {
                    a: &a,
                    rows: Walk::strided(row_step),
                    terms: Walk::strided(term_step),
                    depth,
                    columns,
                    b: &b,
                    transposed,
                    start,
                    finish: Finish::Activate(Activation::Relu),
                };
                let has_kernel = dispatch!(simd_level(), simd => has_lanes(simd));
                assert_eq!(product.is_worth_skipping(rows), has_kernel);
                let mut out = vec![0.5; rows * columns];
                product.write(&mut out, pieces);
                for (index, found) in out.into_iter().enumerate() {
                    let (row, column) = (index / columns, index % columns);
                    let first = match start {
                        Start::Zero => 0.0,
                        Start::Bias(bias) => bias[column],
                        Start::Output => 0.5,
                    };
                    let sum = (0..depth).fold(first, |sum: f32, term| {
                        let place = if transposed {
                            column * depth + term
                        } else {
                            term * columns + column
                        };
                        a[row * row_step + term * term_step].mul_add(b[place], sum)
                    });
                    let slack = if has_kernel { 0.0 } else { 1e-4 };
                    assert!((found - sum.max(0.0)).abs() <= slack, "at {row}, {column}");
                }
            }
        }
    }
}
