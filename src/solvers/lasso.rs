//! Minimises a convex quadratic plus `Σ l1[j] |x[j]|`.
//!
//! Coordinate descent (Friedman, Hastie and Tibshirani, 2010) finds the support. It crawls on
//! correlated columns, so it alternates with Newton steps that hold the signs fixed.

use fearless_simd::dispatch;
use ndarray::{Array2, Axis};

use super::cholesky::Cholesky;
use crate::base::Stop;
use crate::ops::simd_level;
use crate::ops::vector::{add_scaled, difference, dot, sum_pairs};

const MOST_ROUNDS: usize = 1000;

/// A point, with the quadratic's gradient there.
#[derive(Clone, Debug)]
pub struct Lasso<'a> {
    /// The quadratic's symmetric matrix of second derivatives, in standard layout.
    pub hessian: &'a Array2<f64>,
    /// Each variable's penalty, which may be zero.
    pub l1: &'a [f64],
    /// The point.
    pub x: Vec<f64>,
    /// The quadratic's gradient at `x`.
    pub gradient: Vec<f64>,
    /// Ends the work short of the minimum.
    pub stop: &'a Stop,
}

impl Lasso<'_> {
    /// Moves to the minimum, and tells whether it got to where no step gains `tolerance`.
    pub fn minimise(&mut self, tolerance: f64) -> bool {
        let size = self.x.len();
        let stop = self.stop;
        let goes_on = |_: &usize| !stop.has_fired();
        for round in (0..MOST_ROUNDS).take_while(goes_on) {
            // The sweeps of a round take about as long as its Newton step.
            let support = self.x.iter().filter(|&&value| value != 0.0).count();
            for _ in 0..4 + support * support / (6 * size.max(1)) {
                if self.sweep() <= tolerance {
                    break;
                }
            }
            // A sweep can bring back the variable that a step dropped, so later rounds step on.
            if (0..=round).take_while(goes_on).any(|_| self.newton_step())
                && self.sweep() <= tolerance
            {
                return true;
            }
        }
        false
    }

    /// Minimises along each variable in turn, and returns about the largest gain.
    fn sweep(&mut self) -> f64 {
        let mut largest: f64 = 0.0;
        for j in 0..self.x.len() {
            let curvature = self.hessian[[j, j]];
            let pull = curvature * self.x[j] - self.gradient[j];
            let excess = pull.abs() - self.l1[j];
            let value = if excess > 0.0 && curvature > 0.0 {
                excess.copysign(pull) / curvature
            } else {
                0.0
            };
            largest = largest.max(curvature * (value - self.x[j]).powi(2));
            self.set(j, value);
        }
        largest
    }

    /// Heads for the minimum with the present signs, and tells whether it got there.
    fn newton_step(&mut self) -> bool {
        let is_free = |&j: &usize| self.x[j] != 0.0 || self.l1[j] == 0.0;
        let support: Vec<usize> = (0..self.x.len()).filter(is_free).collect();
        let mut hessian = self.hessian.select(Axis(0), &support).select(Axis(1), &support);
        // Along a flat direction the step is then huge, and ends where a variable reaches zero.
        hessian.diag_mut().mapv_inplace(|value| value * (1.0 + 1e-12));
        let downhill = |&j: &usize| -self.gradient[j] - self.l1[j].copysign(self.x[j]);
        let mut step: Vec<f64> = support.iter().map(downhill).collect();
        Cholesky::new(hessian.view(), |_| 0.0).solve(&mut step);

        let to_zero = |(&j, &step): (&usize, &f64)| {
            if self.l1[j] > 0.0 && self.x[j] * step < 0.0 {
                -self.x[j] / step
            } else {
                f64::INFINITY
            }
        };
        let limits: Vec<f64> = support.iter().zip(&step).map(to_zero).collect();
        let first_limit = limits.iter().copied().fold(1.0, f64::min);
        // A longer step can drop many variables at once, but is not sure to descend.
        let longer = [1.0, 0.5, 0.2, 0.05].into_iter().filter(|&length| length > first_limit);
        for length in longer.chain([first_limit]) {
            let mut moved = self.clone();
            for ((&j, step), &limit) in support.iter().zip(&step).zip(&limits) {
                moved.set(j, if length >= limit { 0.0 } else { self.x[j] + length * step });
            }
            if length == first_limit || self.change_to(&moved) < 0.0 {
                *self = moved;
                break;
            }
        }
        first_limit == 1.0
    }

    fn change_to(&self, other: &Self) -> f64 {
        let step = difference(&other.x, &self.x);
        let penalty = |x: &[f64]| sum_pairs(x, self.l1, |x, l1| l1 * x.abs());
        0.5 * (dot(&step, &self.gradient) + dot(&step, &other.gradient)) + penalty(&other.x)
            - penalty(&self.x)
    }

    fn set(&mut self, j: usize, value: f64) {
        let change = value - std::mem::replace(&mut self.x[j], value);
        if change != 0.0 {
            let row = self.hessian.row(j).to_slice().expect("the matrix is in standard layout");
            dispatch!(simd_level(), _ => add_scaled(&mut self.gradient, change, row));
        }
    }
}

#[cfg(test)]
mod tests {
    use ndarray::{Array1, aview1};
    use rand::RngExt;

    use super::*;
    use crate::base::random::stream;

    #[test]
    fn the_optimality_conditions_hold_on_correlated_and_wide_problems() {
        for seed in 0..40 {
            let mut random = stream(seed, "lasso", 0);
            let (rows, size) = (random.random_range(3..40), random.random_range(1..40));
            let own_share = [1.0, 1e-3][seed as usize % 2];
            let mut draw = || random.random_range(-1.0..1.0);
            let common = Array2::from_shape_fn((rows, 1), |_| draw());
            let x = Array2::from_shape_fn((rows, size), |_| own_share * draw()) + common;
            let pull = x.t().dot(&Array1::from_shape_fn(rows, |_| draw()));
            let hessian = x.t().dot(&x).as_standard_layout().into_owned();
            let l1 = vec![[0.1, 1e-2, 1e-4][seed as usize % 3]; size];
            let gradient = (-&pull).to_vec();
            let stop = &Stop::default();
            let mut lasso =
                Lasso { hessian: &hessian, l1: &l1, x: vec![0.0; size], gradient, stop };
            assert!(lasso.minimise(1e-20), "{seed}");
            for (slope, x) in (hessian.dot(&aview1(&lasso.x)) - pull).iter().zip(&lasso.x) {
                let excess = if *x == 0.0 {
                    slope.abs() - l1[0]
                } else {
                    (slope + l1[0] * x.signum()).abs()
                };
                assert!(excess < 1e-8, "{seed}: {excess}");
            }
        }
    }
}
