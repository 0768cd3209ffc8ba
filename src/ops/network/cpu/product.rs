//! The matrix product behind every layer and gradient.
//!
//! The left operand is read in place through two walks, so that a matrix, its transpose and an
//! image's windows are all the same to the kernel. The right one is packed a panel at a time. Each
//! sum takes its terms in order, so neither tiles nor threads change a result.

use std::cell::RefCell;

use fearless_simd::{dispatch, prelude::*};
use ndarray::{ArrayViewMut2, Axis};

use super::lanes::Lanes;
use super::skipping;
use crate::base::memory::Aligned;
use crate::ops::network::Activation;
use crate::ops::simd_level;

/// The widest panel: two vectors of AVX-512.
const PANEL: usize = 32;
/// Terms packed at a time, so that a panel stays in the first-level cache.
const DEPTH: usize = 208;

thread_local! {
    static PACKED: RefCell<Aligned<f32>> = RefCell::new(Aligned::zeros(DEPTH * PANEL));
}

/// Offsets that come in runs: `step` apart within one, and with `jump` between their starts.
#[derive(Clone, Copy)]
pub struct Walk {
    pub run: usize,
    pub step: usize,
    pub jump: usize,
}

impl Walk {
    pub fn strided(step: usize) -> Self {
        Self { run: usize::MAX, step, jump: 0 }
    }

    /// Fills `offsets` from the `first`th on, and returns the largest.
    #[inline(always)]
    fn fill(self, first: usize, offsets: &mut [usize]) -> usize {
        let (mut start, mut within) = if first < self.run {
            (0, first)
        } else {
            (first / self.run * self.jump, first % self.run)
        };
        let mut largest = 0;
        for offset in offsets {
            if within == self.run {
                (start, within) = (start + self.jump, 0);
            }
            *offset = start + within * self.step;
            largest = largest.max(*offset);
            within += 1;
        }
        largest
    }
}

/// What the sums start from.
#[derive(Clone, Copy)]
pub enum Start<'a> {
    Zero,
    /// One value for each column.
    Bias(&'a [f32]),
    /// What the output holds.
    Output,
}

/// What is done to the finished sums.
#[derive(Clone, Copy)]
pub enum Finish<'a> {
    Activate(Activation),
    /// Multiplies by the activation's slope at these outputs of it, which are shaped like the sums.
    Slope(Activation, &'a [f32]),
}

/// `out[i, j] = finish(start + sum over k of a[rows(i) + terms(k)] * b[k, j])`.
#[derive(Clone, Copy)]
pub struct Product<'a> {
    pub a: &'a [f32],
    pub rows: Walk,
    pub terms: Walk,
    pub depth: usize,
    pub columns: usize,
    /// `depth` rows of `columns`, or the other way round if it is `transposed`.
    pub b: &'a [f32],
    pub transposed: bool,
    pub start: Start<'a>,
    pub finish: Finish<'a>,
}

impl Product<'_> {
    /// Writes whole rows of `out`, in about this many `pieces` that other cores may take.
    pub fn write(&self, out: &mut [f32], pieces: usize) {
        if !out.is_empty() {
            let shape = (out.len() / self.columns, self.columns);
            let out = ArrayViewMut2::from_shape(shape, out).expect("whole rows");
            self.split(out, [0, 0], pieces, self.is_worth_skipping(shape.0));
        }
    }

    fn split(&self, out: ArrayViewMut2<'_, f32>, corner: [usize; 2], pieces: usize, skips: bool) {
        // Columns are split first, because pieces of the same columns pack the same panels.
        let panel = if skips { skipping::PANEL } else { PANEL };
        let (axis, unit) = if out.ncols() > panel { (1, panel) } else { (0, 24) };
        let units = out.len_of(Axis(axis)).div_ceil(unit);
        if pieces < 2 || units < 2 {
            let skipping = if skips { out.ncols() / panel * panel } else { 0 };
            let (wide, rest) = out.split_at(Axis(1), skipping);
            return PACKED.with_borrow_mut(|packed| {
                self.write_skipping(wide, corner, packed);
                let corner = [corner[0], corner[1] + skipping];
                dispatch!(simd_level(), simd => self.block(simd, rest, corner, packed));
            });
        }
        let (near, far) = out.split_at(Axis(axis), units / 2 * unit);
        let mut far_corner = corner;
        far_corner[axis] += units / 2 * unit;
        rayon::join(
            || self.split(near, corner, pieces / 2, skips),
            || self.split(far, far_corner, pieces.div_ceil(2), skips),
        );
    }

    #[inline(always)]
    fn block<S: Simd>(
        &self,
        simd: S,
        mut out: ArrayViewMut2<'_, f32>,
        [row, column]: [usize; 2],
        packed: &mut [f32],
    ) {
        let lanes = S::f32s::LEN;
        for (panel, out) in out.axis_chunks_iter_mut(Axis(1), 2 * lanes).enumerate() {
            let corner = [row, column + panel * 2 * lanes];
            // AVX-512 has the registers for 16 running sums, and the others for 12.
            match (out.ncols() > lanes, 2 * lanes == PANEL) {
                (true, true) => self.panel::<S, 8, 2>(simd, out, corner, packed),
                (true, false) => self.panel::<S, 6, 2>(simd, out, corner, packed),
                // The gradient of a first three-by-three filter has nine rows for each channel.
                (false, _) if out.nrows().is_multiple_of(9) => {
                    self.panel::<S, 9, 1>(simd, out, corner, packed)
                }
                (false, _) => self.panel::<S, 8, 1>(simd, out, corner, packed),
            }
        }
    }

    /// Works down one panel in tiles of `R` rows by `V` vectors.
    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "fixed index loops unroll into registers")]
    fn panel<S: Simd, const R: usize, const V: usize>(
        &self,
        simd: S,
        mut out: ArrayViewMut2<'_, f32>,
        [row, column]: [usize; 2],
        packed: &mut [f32],
    ) {
        let ((rows, width), lanes) = (out.dim(), S::f32s::LEN);
        let (corner, stride) = (out.as_mut_ptr(), self.columns);
        let line = |index: usize| {
            assert!(index < rows);
            // SAFETY: `out` is a block of a row-major matrix of `stride` columns, borrowed for this
            // call, and each line is dropped before the next is made.
            unsafe { std::slice::from_raw_parts_mut(corner.add(index * stride), width) }
        };
        let mut start = [0.0; PANEL];
        if let Start::Bias(bias) = self.start {
            start[..width].copy_from_slice(&bias[column..][..width]);
        }
        let mut firsts = [S::f32s::splat(simd, 0.0); V];
        for v in 0..V {
            firsts[v] = S::f32s::from_slice(simd, &start[v * lanes..][..lanes]);
        }
        let mut offsets = [0; DEPTH];
        let blocks = self.depth.div_ceil(DEPTH).max(1);
        for block in 0..blocks {
            let first_term = self.depth * block / blocks;
            let terms = &mut offsets[..self.depth * (block + 1) / blocks - first_term];
            let farthest = self.terms.fill(first_term, terms);
            let values = terms.len() * V * lanes;
            // A matrix as wide as the panel is laid out as one already.
            let packed = if !self.transposed && self.columns == V * lanes {
                &self.b[first_term * self.columns..][..values]
            } else {
                self.pack(first_term, column, width, V * lanes, &mut packed[..values]);
                &packed[..values]
            };
            let resumes = block > 0 || matches!(self.start, Start::Output);
            for first in (0..rows).step_by(R) {
                // Rows past the end repeat the first, and are dropped.
                let (live, mut starts) = (R.min(rows - first), [0; R]);
                let lowest = self.rows.fill(row + first, &mut starts[..live]);
                assert!(terms.is_empty() || lowest + farthest < self.a.len());
                let is_full = live == R && width == V * lanes;
                let mut sums = [firsts; R];
                // A tile at an edge goes through this, so that the others' loops have no copy in them.
                let mut edge;
                if resumes {
                    if is_full {
                        for r in 0..R {
                            for v in 0..V {
                                sums[r][v] = S::f32s::from_slice(
                                    simd,
                                    &line(first + r)[v * lanes..][..lanes],
                                );
                            }
                        }
                    } else {
                        edge = [[0.0; PANEL]; R];
                        (0..live).for_each(|r| edge[r][..width].copy_from_slice(line(first + r)));
                        for r in 0..R {
                            for v in 0..V {
                                sums[r][v] =
                                    S::f32s::from_slice(simd, &edge[r][v * lanes..][..lanes]);
                            }
                        }
                    }
                }
                let starts = starts.map(|start| self.a.as_ptr().wrapping_add(start));
                for (&term, packed) in terms.iter().zip(packed.chunks_exact(V * lanes)) {
                    let mut right = [S::f32s::splat(simd, 0.0); V];
                    for v in 0..V {
                        right[v] = S::f32s::from_slice(simd, &packed[v * lanes..][..lanes]);
                    }
                    for r in 0..R {
                        // SAFETY: the largest start plus the largest term was asserted to lie in `a`.
                        let left = S::f32s::splat(simd, unsafe { *starts[r].add(term) });
                        for v in 0..V {
                            sums[r][v] = left.mul_add(right[v], sums[r][v]);
                        }
                    }
                }
                if is_full {
                    for r in 0..R {
                        for v in 0..V {
                            sums[r][v].store_slice(&mut line(first + r)[v * lanes..][..lanes]);
                        }
                    }
                } else {
                    edge = [[0.0; PANEL]; R];
                    for r in 0..R {
                        for v in 0..V {
                            sums[r][v].store_slice(&mut edge[r][v * lanes..][..lanes]);
                        }
                    }
                    (0..live).for_each(|r| line(first + r).copy_from_slice(&edge[r][..width]));
                }
            }
        }
        if !matches!(
            self.finish,
            Finish::Activate(Activation::Linear) | Finish::Slope(Activation::Linear, _)
        ) {
            for index in 0..rows {
                self.finish_line(simd, [row + index, column], line(index));
            }
        }
    }

    /// Finishes some sums of one row, which start at `column`.
    #[inline(always)]
    pub(super) fn finish_line<S: Simd>(
        &self,
        simd: S,
        [row, column]: [usize; 2],
        line: &mut [f32],
    ) {
        Lanes::each(
            simd,
            line.len(),
            #[inline(always)]
            |lanes| {
                let sums = lanes.load(line);
                let finished = match self.finish {
                    Finish::Activate(activation) => lanes.activate(activation, sums),
                    Finish::Slope(activation, outputs) => {
                        let outputs = lanes.at(row * self.columns + column).load(outputs);
                        lanes.sloped(activation, outputs, sums)
                    }
                };
                lanes.store(finished, line);
            },
        );
    }

    /// Copies `width` columns of `b` to lines of `pitch` values. The rest of a line is never used.
    #[inline(always)]
    pub(super) fn pack(
        &self,
        first_term: usize,
        column: usize,
        width: usize,
        pitch: usize,
        packed: &mut [f32],
    ) {
        if self.transposed {
            for place in 0..width {
                let values = &self.b[(column + place) * self.depth + first_term..];
                for (line, &value) in packed.chunks_exact_mut(pitch).zip(values) {
                    line[place] = value;
                }
            }
            return;
        }
        for (term, line) in (first_term..).zip(packed.chunks_exact_mut(pitch)) {
            let values = &self.b[term * self.columns + column..];
            match values.get(..pitch) {
                Some(values) => line.copy_from_slice(values),
                None => line[..width].copy_from_slice(&values[..width]),
            }
        }
    }
}
