//! Each row's weighted loss, and the gradient of their mean. GPU twin: shaders/network/loss.wgsl.

use std::f32::consts::LOG2_E;

use fearless_simd::{dispatch, prelude::*};

use super::Batch;
use super::lanes::Lanes;
use crate::ops::network::Loss;
use crate::ops::simd_level;
use crate::ops::simd_math::exp2;

/// Scores this far below the best count as that far, which keeps gradients clear of subnormals.
const FARTHEST: f32 = -40.0;

/// The mean squared distance of each row of `y` from `wanted`, or else from the row's target.
pub fn squared(
    batch: Batch<'_>,
    y: &[f32],
    wanted: Option<&[f32]>,
    dy: &mut [f32],
    losses: &mut [f32],
) {
    let width = y.len() / batch.rows.len();
    for (index, (&row, loss)) in batch.rows.iter().zip(losses).enumerate() {
        let (own, target) = (index * width..(index + 1) * width, [batch.load.target(row)]);
        let wanted = wanted.map_or(&target[..], |wanted| &wanted[own.clone()]);
        let weight = batch.load.weight(row) / width.max(1) as f32;
        let (factor, mut sum) = (2.0 * weight / batch.rows.len() as f32, 0.0);
        for ((dy, y), wanted) in dy[own.clone()].iter_mut().zip(&y[own]).zip(wanted) {
            *dy = factor * (y - wanted);
            sum += (y - wanted) * (y - wanted);
        }
        *loss = weight * sum;
    }
}

/// A loss on the softmax of each row of `y`.
pub fn of_softmax(kind: Loss, batch: Batch<'_>, y: &[f32], dy: &mut [f32], losses: &mut [f32]) {
    let classes = y.len() / batch.rows.len();
    dispatch!(simd_level(), simd => {
        for ((y, dy), best) in y.chunks_exact(classes).zip(dy.chunks_exact_mut(classes)).zip(&mut *losses) {
            *best = y.iter().fold(f32::MIN, |best, &score| if score > best { score } else { best });
            dy.iter_mut().zip(y).for_each(|(dy, score)| *dy = score - *best);
        }
        // One sweep over the whole batch keeps the vectors full however few the classes are.
        Lanes::each(simd, dy.len(), #[inline(always)] |lanes| {
            lanes.store(exp2(simd, lanes.load(dy).max(FARTHEST) * LOG2_E), dy);
        });
        let rows = y.chunks_exact(classes).zip(dy.chunks_exact_mut(classes));
        for (((y, dy), loss), &row) in rows.zip(losses).zip(batch.rows) {
            let (class, weight) = (batch.load.target(row) as usize, batch.load.weight(row));
            let (factor, total) = (weight / batch.rows.len() as f32, dy.iter().sum::<f32>());
            let (best, inverse) = (*loss, total.recip());
            if kind == Loss::CrossEntropy {
                dy[class] -= total;
                dy.iter_mut().for_each(|dy| *dy *= factor * inverse);
                *loss = weight * (total.ln() + (best - y[class]));
                continue;
            }
            let right = dy[class] * inverse;
            let squares = dy.iter().map(|dy| dy * dy).sum::<f32>() * inverse * inverse;
            for (index, dy) in dy.iter_mut().enumerate() {
                let (share, wanted) = (*dy * inverse, f32::from(index == class));
                *dy = 2.0 * factor * share * (share - wanted - (squares - right));
            }
            *loss = weight * (squares - 2.0 * right + 1.0);
        }
    });
}
