//! The Cholesky factor of a Gram matrix whose columns may depend on each other.
//!
//! Columns are taken in order, and one that the earlier ones explain is set aside, as R's `lm` does.

use fearless_simd::dispatch;
use ndarray::ArrayView2;

use crate::base::memory::Aligned;
use crate::ops::simd_level;
use crate::ops::vector::{add_scaled, dot};

/// `L` in `L Lᵀ`. A redundant column takes no part: solutions are zero there.
#[derive(Clone, Debug)]
pub struct Cholesky {
    /// The rows below the diagonal, one after another.
    lower: Vec<f64>,
    /// One over each diagonal value, or zero for a redundant column.
    inverse: Vec<f64>,
}

impl Cholesky {
    /// Factors the symmetric `gram`. Column `j` is redundant if the earlier ones leave no more than
    /// `floor(j)` of its sum of squares unexplained.
    pub fn new(gram: ArrayView2<'_, f64>, floor: impl Fn(usize) -> f64) -> Self {
        // New rows are found side by side, one to a lane, so that no sum has to cross lanes.
        const RUN: usize = 32;
        let size = gram.nrows();
        let mut lower: Vec<f64> = Vec::with_capacity(start(size));
        let (mut inverse, mut columns) = (vec![0.0; size], Aligned::<f64>::zeros(size * RUN));
        let columns = columns.as_chunks_mut::<RUN>().0;
        dispatch!(simd_level(), _ => for first in (0..size).step_by(RUN) {
            let end = size.min(first + RUN);
            for (lane, i) in (first..end).enumerate() {
                columns.iter_mut().zip(gram.row(i)).take(end).for_each(|(column, &it)| column[lane] = it);
            }
            for j in 0..end {
                if j >= first {
                    lower.extend(columns[..j].iter().map(|column| column[j - first]));
                }
                let mut rest = columns[j];
                for (column, known) in columns.iter().zip(&lower[start(j)..][..j]) {
                    (0..RUN).for_each(|lane| rest[lane] -= known * column[lane]);
                }
                columns[j] = rest;
                if j >= first {
                    let pivot = columns[j][j - first];
                    inverse[j] = if pivot > floor(j) { pivot.sqrt().recip() } else { 0.0 };
                }
                let share = inverse[j];
                columns[j].iter_mut().for_each(|it| *it *= share);
            }
        });
        Self { lower, inverse }
    }

    /// What the earlier columns leave of column `j`'s sum of squares, or zero if it is redundant.
    pub fn pivot(&self, j: usize) -> f64 {
        if self.inverse[j] == 0.0 { 0.0 } else { self.inverse[j].powi(-2) }
    }

    /// Row `i` of `L`, as far as its diagonal.
    pub fn line(&self, i: usize) -> impl Iterator<Item = f64> {
        self.row(i).iter().copied().chain([self.pivot(i).sqrt()])
    }

    /// Whether each column is kept.
    pub fn kept(&self) -> impl Iterator<Item = bool> {
        self.inverse.iter().map(|&inverse| inverse != 0.0)
    }

    /// Replaces `b` with the `x` of `gram x = b`.
    pub fn solve(&self, b: &mut [f64]) {
        self.forward(b, 0);
        dispatch!(simd_level(), _ => for i in (0..b.len()).rev() {
            b[i] *= self.inverse[i];
            let value = b[i];
            add_scaled(b, -value, self.row(i));
        });
    }

    /// `aᵀ gram⁻¹ a`: the variance of a combination of coefficients, if `gram` is their information.
    pub fn variance_of(&self, mut a: Vec<f64>) -> f64 {
        let first = a.iter().position(|&value| value != 0.0).unwrap_or(a.len());
        self.forward(&mut a, first);
        dot(&a, &a)
    }

    /// Solves `L x = b`, for a `b` that is zero before `first`.
    fn forward(&self, b: &mut [f64], first: usize) {
        dispatch!(simd_level(), _ => for i in first..b.len() {
            b[i] = (b[i] - dot(&self.row(i)[first..], &b[first..])) * self.inverse[i];
        });
    }

    #[inline(always)]
    fn row(&self, i: usize) -> &[f64] {
        &self.lower[start(i)..][..i]
    }
}

#[inline(always)]
fn start(row: usize) -> usize {
    row * row.saturating_sub(1) / 2
}

#[cfg(test)]
mod tests {
    use ndarray::{Array1, Array2};
    use rand::RngExt;

    use super::*;
    use crate::base::random::stream;

    #[test]
    fn it_solves_and_sets_aside_what_earlier_columns_explain() {
        let mut random = stream(1, "cholesky", 0);
        for size in [4, 32, 33, 70] {
            let mut x = Array2::from_shape_fn((80, size), |_| random.random_range(-1.0..1.0));
            let sum = &x.column(0) + &x.column(1);
            x.column_mut(2).assign(&sum);
            let gram = x.t().dot(&x);
            let factor = Cholesky::new(gram.view(), |j| 1e-12 * gram[[j, j]]);
            assert!(factor.kept().enumerate().all(|(j, kept)| kept == (j != 2)));

            let truth = Array1::from_shape_fn(size, |j| j as f64 - 2.0);
            let b = gram.dot(&truth);
            let mut solved = b.to_vec();
            factor.solve(&mut solved);
            assert!(solved.iter().zip(&truth).all(|(a, b)| (a - b).abs() < 1e-9), "{solved:?}");
            assert!((factor.variance_of(b.to_vec()) / b.dot(&truth) - 1.0).abs() < 1e-12);
        }
    }
}
