//! The last few steps, from which L-BFGS corrects a rough inverse Hessian.

use std::collections::VecDeque;

use fearless_simd::dispatch;
use rayon::prelude::*;

use super::curvature::pick;
use crate::ops::simd_level;
use crate::ops::vector;

pub const MOST_PAIRS: usize = 10;

/// Oldest first.
#[derive(Default)]
pub struct History(VecDeque<Pair>);

struct Pair {
    step: Vec<f64>,
    /// What the step did to the gradient.
    change: Vec<f64>,
    curvature: f64,
}

impl History {
    pub fn push(&mut self, step: Vec<f64>, change: Vec<f64>) {
        let curvature = dot(&step, &change);
        if curvature > 0.0 && curvature.is_normal() {
            if self.0.len() == MOST_PAIRS {
                self.0.pop_front();
            }
            self.0.push_back(Pair { step, change, curvature });
        }
    }

    /// The same steps, as `variables` alone saw them.
    pub fn restricted(&self, variables: &[usize]) -> Self {
        let mut restricted = Self::default();
        for Pair { step, change, .. } in &self.0 {
            restricted.push(pick(step, variables), pick(change, variables));
        }
        restricted
    }

    /// The quasi-Newton step. `invert` applies the rough inverse Hessian to each of some vectors.
    pub fn step(&self, gradient: &[f64], invert: impl FnOnce(&mut [Vec<f64>])) -> Vec<f64> {
        let mut step: Vec<f64> = gradient.iter().map(|slope| -slope).collect();
        let mut shares = Vec::new();
        for pair in self.0.iter().rev() {
            let share = dot(&pair.step, &step) / pair.curvature;
            add_scaled(&mut step, -share, &pair.change);
            shares.push(share);
        }
        let mut vectors = vec![step];
        vectors.extend(self.0.back().map(|last| last.change.clone()));
        invert(&mut vectors);
        let scale = self.0.back().map(|last| last.curvature / dot(&last.change, &vectors[1]));
        let (mut step, scale) = (vectors.swap_remove(0), scale.filter(|it| it.is_normal()));
        step.iter_mut().for_each(|value| *value *= scale.unwrap_or(1.0));
        for (pair, share) in self.0.iter().zip(shares.iter().rev()) {
            let undone = dot(&pair.change, &step) / pair.curvature;
            add_scaled(&mut step, share - undone, &pair.step);
        }
        step
    }
}

/// Values per task. With many classes of sparse rows, this arithmetic rivals a pass over the rows.
const RUN: usize = 1 << 15;

fn dot(a: &[f64], b: &[f64]) -> f64 {
    let runs = a.par_chunks(RUN).zip(b.par_chunks(RUN));
    let sums: Vec<f64> =
        runs.map(|(a, b)| dispatch!(simd_level(), _ => vector::dot(a, b))).collect();
    sums.iter().sum()
}

fn add_scaled(sum: &mut [f64], factor: f64, values: &[f64]) {
    let runs = sum.par_chunks_mut(RUN).zip(values.par_chunks(RUN));
    runs.for_each(|(sum, it)| dispatch!(simd_level(), _ => vector::add_scaled(sum, factor, it)));
}
