//! The losses, and their first two derivatives in each row's scores.

use std::f32::consts::LOG2_E;

use fearless_simd::{dispatch, prelude::*};
use rayon::prelude::*;

use super::Link;
use crate::base::Target;
use crate::learners::Examples;
use crate::learners::scores::present_classes;
use crate::ops::simd_level;
use crate::ops::simd_math::exp2;
use crate::ops::vector;
use crate::solvers::tree::Outcomes;
use crate::solvers::tree::gradient::{GradientTrees, Pair, Steps};

/// Every list of rows is padded to whole vectors of any width.
const PADDED: usize = 16;
/// Threads take this many rows at a time.
const BLOCK: usize = 512 * PADDED;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Squared,
    Logistic,
    Softmax,
}

pub struct Loss {
    kind: Kind,
    /// Per row: its target's distance from the mean, or its class's place among those present.
    targets: Vec<f32>,
    weights: Vec<f32>,
    heaviest: f64,
    total_weight: f64,
    /// Per output: a row's score before any tree.
    first_scores: Vec<f32>,
    /// For softmax, per row: the highest score, and one over the sum of the exponentials below it.
    tops: Vec<f32>,
    scales: Vec<f32>,
}

impl Loss {
    /// The loss of these rows, and what the scores will mean.
    pub fn new(train: &Examples) -> (Self, Link) {
        let Outcomes { classes, values, unit, samples } =
            Outcomes::new(&train.y, train.weights.as_deref());
        let total_weight: f64 = samples.iter().map(|sample| sample.weight).sum();
        let (kind, present, start, mut targets): (_, _, Vec<f64>, Vec<f32>) = match &train.y {
            Target::Values(_) => {
                let weights: Vec<f64> = samples.iter().map(|it| it.weight).collect();
                let mean = vector::mean(&values, Some(&weights));
                (
                    Kind::Squared,
                    Vec::new(),
                    vec![mean],
                    values.iter().map(|it| (it - mean) as f32).collect(),
                )
            }
            Target::Classes { labels, count } => {
                let (present, mut totals) = (present_classes(labels, *count), vec![0.0; *count]);
                samples.iter().for_each(|sample| totals[sample.class as usize] += sample.weight);
                let places = labels
                    .iter()
                    .map(|label| present.partition_point(|it| it < label) as f32)
                    .collect();
                let odds =
                    |&class: &u32| (totals[class as usize] / totals[present[0] as usize]).ln();
                let start =
                    present[present.len() - Link::outputs(&present)..].iter().map(odds).collect();
                (
                    if present.len() > 2 { Kind::Softmax } else { Kind::Logistic },
                    present,
                    start,
                    places,
                )
            }
        };
        let padded = samples.len().next_multiple_of(PADDED);
        let mut weights: Vec<f32> = samples.iter().map(|sample| sample.weight as f32).collect();
        weights.resize(padded, 0.0);
        targets.resize(padded, 0.0);
        let first_score = |&start: &f64| if kind == Kind::Squared { 0.0 } else { start as f32 };
        let softmax_rows = if kind == Kind::Softmax { padded } else { 0 };
        let loss = Self {
            kind,
            targets,
            heaviest: weights.iter().copied().fold(0.0, f32::max).into(),
            weights,
            total_weight,
            first_scores: start.iter().map(first_score).collect(),
            tops: vec![0.0; softmax_rows],
            scales: vec![0.0; softmax_rows],
        };
        (loss, Link { classes, present, start, unit })
    }

    /// Per output, each row's score before any tree.
    pub fn first_scores(&self) -> Vec<Vec<f32>> {
        self.first_scores.iter().map(|&score| vec![score; self.targets.len()]).collect()
    }

    /// Takes in the scores that a round starts from, and gives the units of its derivatives.
    pub fn start_round(&mut self, scores: &[Vec<f32>], trees: &GradientTrees) -> Steps {
        if self.kind == Kind::Softmax {
            self.normalise(scores);
        }
        let gradient = if self.kind == Kind::Squared {
            let rows = scores[0].iter().zip(&self.targets).zip(&self.weights);
            let sizes =
                rows.map(|((score, target), weight)| ((score - target) * weight).abs().to_bits());
            f32::from_bits(sizes.max().unwrap_or(0)).into()
        } else {
            self.heaviest
        };
        let curvature = if self.kind == Kind::Squared { 1.0 } else { 0.5 };
        trees.steps(gradient, curvature * self.heaviest, curvature * self.total_weight)
    }

    fn normalise(&mut self, scores: &[Vec<f32>]) {
        let blocks = self.tops.par_chunks_mut(BLOCK).zip(self.scales.par_chunks_mut(BLOCK));
        blocks.enumerate().for_each(|(block, (tops, scales))| {
            dispatch!(simd_level(), simd => normalise(simd, scores, block * BLOCK, tops, scales));
        });
    }

    /// Writes each row's derivatives in its score for one output.
    pub fn differentiate(&self, output: usize, scores: &[f32], steps: Steps, pairs: &mut [Pair]) {
        pairs.par_chunks_mut(BLOCK).enumerate().for_each(|(block, pairs)| {
            dispatch!(simd_level(), simd => self.differentiate_with(simd, output, scores, steps, block * BLOCK, pairs));
        });
    }

    #[inline(always)]
    fn differentiate_with<S: Simd>(
        &self,
        simd: S,
        output: usize,
        scores: &[f32],
        steps: Steps,
        first: usize,
        pairs: &mut [Pair],
    ) {
        let (lanes, one) = (S::f32s::LEN, S::f32s::splat(simd, 1.0));
        let (per_gradient, per_curvature) =
            (steps.gradient.recip() as f32, steps.curvature.recip() as f32);
        // All classes step at once, and their scores are redundant, so each takes less than its own Newton step.
        let outputs = self.first_scores.len() as f32;
        let redundancy = outputs / (outputs - 1.0);
        for (first, pairs) in (first..).step_by(lanes).zip(pairs.chunks_exact_mut(lanes)) {
            let load = |all: &[f32]| S::f32s::from_slice(simd, &all[first..first + lanes]);
            let (score, target, weight) = (load(scores), load(&self.targets), load(&self.weights));
            let (gradient, curvature) = match self.kind {
                Kind::Squared => (score - target, one),
                Kind::Logistic => {
                    let share = one / (exp2(simd, score * -LOG2_E) + 1.0);
                    (share - target, share * (one - share))
                }
                Kind::Softmax => {
                    let share =
                        exp2(simd, (score - load(&self.tops)) * LOG2_E) * load(&self.scales);
                    (
                        target.simd_eq(output as f32).select(share - 1.0, share),
                        share * (one - share) * redundancy,
                    )
                }
            };
            let gradient: S::i32s = (gradient * weight * per_gradient).to_int();
            let curvature: S::i32s = (curvature * weight * per_curvature).max(1.0).to_int();
            let (low, high) = pairs.as_flattened_mut().split_at_mut(lanes);
            gradient.zip_low(curvature).store_slice(low);
            gradient.zip_high(curvature).store_slice(high);
        }
    }

    /// The weighted mean over `rows` of the squared error, or of the log loss.
    pub fn mean(&self, scores: &[Vec<f32>], rows: &[u32]) -> f64 {
        let loss = |row: usize| {
            let (score, target) =
                (|output: usize| f64::from(scores[output][row]), self.targets[row]);
            match self.kind {
                Kind::Squared => (score(0) - f64::from(target)).powi(2),
                Kind::Logistic => {
                    let against = if target == 0.0 { score(0) } else { -score(0) };
                    against.max(0.0) + (-against.abs()).exp().ln_1p()
                }
                Kind::Softmax => {
                    let top = (0..scores.len()).map(score).fold(f64::MIN, f64::max);
                    let total: f64 =
                        (0..scores.len()).map(|output| (score(output) - top).exp()).sum();
                    total.ln() + top - score(target as usize)
                }
            }
        };
        let weight = |&row: &u32| f64::from(self.weights[row as usize]);
        rows.iter().map(|row| weight(row) * loss(*row as usize)).sum::<f64>()
            / rows.iter().map(weight).sum::<f64>()
    }
}

#[inline(always)]
fn normalise<S: Simd>(
    simd: S,
    scores: &[Vec<f32>],
    first: usize,
    tops: &mut [f32],
    scales: &mut [f32],
) {
    let lanes = S::f32s::LEN;
    let rows = tops.chunks_exact_mut(lanes).zip(scales.chunks_exact_mut(lanes));
    for ((tops, scales), first) in rows.zip((first..).step_by(lanes)) {
        let (mut top, mut total) = (S::f32s::splat(simd, f32::MIN), S::f32s::splat(simd, 0.0));
        for scores in scores {
            top = top.max(S::f32s::from_slice(simd, &scores[first..first + lanes]));
        }
        for scores in scores {
            total += exp2(
                simd,
                (S::f32s::from_slice(simd, &scores[first..first + lanes]) - top) * LOG2_E,
            );
        }
        top.store_slice(tops);
        (S::f32s::splat(simd, 1.0) / total).store_slice(scales);
    }
}
