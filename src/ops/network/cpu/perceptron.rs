//! The error-correcting rule. GPU twin: shaders/network/correct.wgsl.

use fearless_simd::{dispatch, f32x16, prelude::*};

use super::Batch;
use crate::base::Row;
use crate::ops::simd_level;

/// Runs the rule over a batch. `parameters` has a line of `width` for each class, ending in its
/// bias, and then as many lines again for the timed corrections.
pub fn correct<'r>(
    batch: Batch<'_>,
    features: impl Fn(usize) -> Row<'r>,
    width: usize,
    parameters: &mut [f32],
    mistakes: &mut [f32],
) {
    let (weights, timed) = parameters.split_at_mut(parameters.len() / 2);
    // What one of two classes gains the other loses, so their lines mirror each other.
    let is_pair = weights.len() == 2 * width;
    // Shuffled rows' targets miss the cache. In a loop of their own, the misses overlap.
    mistakes.iter_mut().zip(batch.rows).for_each(|(own, &row)| *own = batch.load.target(row));
    dispatch!(simd_level(), simd => for (index, (&row, mistake)) in batch.rows.iter().zip(mistakes).enumerate() {
        let (x, truth) = (features(index), *mistake as usize);
        let (mut own, mut rival) = (0.0, (truth, f32::MIN));
        let mut score = 0.0;
        for (class, line) in weights.chunks_exact(width).enumerate() {
            score = if is_pair && class == 1 { -score } else { dot(simd, x, line) + line[width - 1] };
            if class == truth {
                own = score;
            } else if score > rival.1 {
                rival = (class, score);
            }
        }
        // A tie is a mistake, or weights of zero would never move.
        *mistake = if own > rival.1 { 0.0 } else { batch.load.weight(row) };
        if *mistake > 0.0 {
            let (size, seen) = (batch.step.rate * *mistake, batch.step.seen + index as f32);
            for (class, size) in [(truth, size), (rival.0, -size)] {
                add(size, x, &mut weights[class * width..][..width]);
                add(size * seen, x, &mut timed[class * width..][..width]);
            }
        }
    });
}

#[inline(always)]
fn dot<S: Simd>(simd: S, x: Row<'_>, line: &[f32]) -> f32 {
    let x = match x {
        Row::Dense(x) => x,
        Row::Sparse(features, values) => {
            // Two running sums take turns, so that each addition need not wait for the last.
            let terms = features.iter().zip(values).map(|(&it, value)| value * line[it as usize]);
            let (one, other) = terms.fold((0.0, 0.0), |(one, other), term| (other, one + term));
            return one + other;
        }
    };
    let ((whole, rest), mut sums) = (x.as_chunks::<16>(), f32x16::splat(simd, 0.0));
    for (x, line) in whole.iter().zip(line.as_chunks::<16>().0) {
        sums = f32x16::from_slice(simd, x).mul_add(f32x16::from_slice(simd, line), sums);
    }
    let rest = rest.iter().zip(&line[whole.len() * 16..]);
    let rest = rest.map(|(x, weight)| x * weight).sum::<f32>();
    if whole.is_empty() { rest } else { sums.reduce_sum() + rest }
}

#[inline(always)]
fn add(size: f32, x: Row<'_>, line: &mut [f32]) {
    match x {
        Row::Dense(x) => line.iter_mut().zip(x).for_each(|(weight, x)| *weight += size * x),
        Row::Sparse(features, values) => {
            features.iter().zip(values).for_each(|(&it, x)| line[it as usize] += size * x);
        }
    }
    line[line.len() - 1] += size;
}
