//! Functions of single values, and the optimisers' steps.
//! GPU twins: shaders/network/{map,update,blend}.wgsl.

use fearless_simd::{dispatch, prelude::*};
use rayon::prelude::*;

use super::lanes::Lanes;
use super::{Batch, TERMS_PER_VALUE, pieces, spread};
use crate::ops::network::{Activation, Map, Optimizer, Step};
use crate::ops::simd_level;

/// Flat arrays are spread in multiples of this many values, which are whole cache lines.
const UNIT: usize = 64;

/// Random bits at an address: Wellons's `lowbias32` hash.
#[inline(always)]
fn bits(seed: u32, place: usize) -> u32 {
    let mut bits = (place as u32).wrapping_mul(0x9e37_79b9).wrapping_add(seed);
    bits = (bits ^ bits >> 16).wrapping_mul(0x7feb_352d);
    bits = (bits ^ bits >> 15).wrapping_mul(0x846c_a68b);
    bits ^ bits >> 16
}

#[inline(always)]
fn uniform(bits: u32) -> f32 {
    (bits >> 8) as f32 / (1 << 24) as f32
}

/// Binary units for the bounded activations, and Nair and Hinton's (2010) noisy rectified units.
fn sample(activation: Activation, sum: f32, bits: u32) -> f32 {
    let sigmoid = |sum: f32| 1.0 / (1.0 + (-sum).exp());
    // The sum of four bytes is near enough to normal.
    let normal = (bits.to_le_bytes().map(f32::from).iter().sum::<f32>() - 510.0) / 147.8;
    match activation {
        Activation::Sigmoid => f32::from(uniform(bits) < sigmoid(sum)),
        Activation::Tanh => 2.0 * f32::from(uniform(bits) < sigmoid(2.0 * sum)) - 1.0,
        Activation::Relu => (sum + normal * sigmoid(sum).sqrt()).max(0.0),
        Activation::Linear => sum + normal,
    }
}

pub fn map(map: Map, batch: Batch<'_>, x: &[f32], y: &mut [f32]) {
    let (Step { seed, dropout, .. }, width) = (*batch.step, y.len() / batch.rows.len());
    spread(y, width, x.len() * TERMS_PER_VALUE, |first, y| {
        let x = &x[first * width..][..y.len()];
        let places = first * width..first * width + y.len();
        dispatch!(simd_level(), simd => match map {
            Map::Activate(activation) => Lanes::each(simd, y.len(), #[inline(always)] |lanes| {
                lanes.store(lanes.activate(activation, lanes.load(x)), y);
            }),
            Map::Slope(activation) => Lanes::each(simd, y.len(), #[inline(always)] |lanes| {
                lanes.store(lanes.sloped(activation, lanes.load(x), lanes.load(y)), y);
            }),
            Map::Sample(activation) => for ((y, &x), place) in y.iter_mut().zip(x).zip(places) {
                *y = sample(activation, x, bits(seed, place));
            },
            Map::Dropout { salt } => {
                let (seed, gain) = (bits(seed, salt as usize), 1.0 / (1.0 - dropout));
                for ((y, &x), place) in y.iter_mut().zip(x).zip(places) {
                    *y = if uniform(bits(seed, place)) < dropout { 0.0 } else { x * gain };
                }
            }
            Map::Weigh { negate } => {
                let share = if negate { -1.0 } else { 1.0 } / batch.rows.len() as f32;
                for ((y, x), &row) in y.chunks_mut(width).zip(x.chunks(width)).zip(&batch.rows[first..]) {
                    let factor = share * batch.load.weight(row);
                    y.iter_mut().zip(x).for_each(|(y, x)| *y = factor * x);
                }
            }
        });
    });
}

/// `sums += factor * values`.
pub fn add_scaled(factor: f32, values: &[f32], sums: &mut [f32]) {
    spread(sums, UNIT, values.len() * TERMS_PER_VALUE, |first, sums| {
        let values = &values[first * UNIT..];
        dispatch!(simd_level(), simd => Lanes::each(simd, sums.len(), #[inline(always)] |lanes| {
            lanes.store(lanes.load(values).mul_add(factor, lanes.load(sums)), sums);
        }));
    });
}

pub fn blend(share: f32, from: &[f32], to: &mut [f32]) {
    if share == 1.0 {
        return to.copy_from_slice(from);
    }
    spread(to, UNIT, from.len() * TERMS_PER_VALUE, |first, to| {
        let from = &from[first * UNIT..];
        dispatch!(simd_level(), simd => Lanes::each(simd, to.len(), #[inline(always)] |lanes| {
            let old = lanes.load(to);
            lanes.store((lanes.load(from) - old).mul_add(share, old), to);
        }));
    });
}

/// Moves `[values, mean gradient, mean squared gradient]` as PyTorch's optimisers do.
pub fn update(optimizer: Optimizer, step: &Step, gradient: &[f32], state: [&mut [f32]; 3]) {
    let pieces = pieces(gradient.len() * 2 * TERMS_PER_VALUE);
    if pieces == 1 {
        return update_piece(optimizer, step, gradient, state);
    }
    let len = gradient.len().div_ceil(pieces).next_multiple_of(UNIT);
    let [values, mean, square] = state.map(|state| state.par_chunks_mut(len));
    (gradient.par_chunks(len), values, mean, square).into_par_iter().for_each(
        |(gradient, values, mean, square)| {
            update_piece(optimizer, step, gradient, [values, mean, square]);
        },
    );
}

fn update_piece(optimizer: Optimizer, step: &Step, gradient: &[f32], state: [&mut [f32]; 3]) {
    const FORGET: f32 = (1.0 - Optimizer::ADAM_MEMORY) as f32;
    let ([values, mean, square], Step { rate, correction, momentum, .. }) = (state, *step);
    dispatch!(simd_level(), simd => Lanes::each(simd, gradient.len(), #[inline(always)] |lanes| {
        let (gradient, old) = (lanes.load(gradient), lanes.load(mean));
        let (new, stride) = match optimizer {
            Optimizer::Sgd => (old.mul_add(momentum, gradient), lanes.splat(rate)),
            Optimizer::Adam => {
                let squared = lanes.load(square);
                let squared = flushed(lanes, gradient.mul_sub(gradient, squared).mul_add(FORGET, squared));
                lanes.store(squared, square);
                let root = squared.sqrt().mul_add(correction, Optimizer::ADAM_EPSILON);
                ((gradient - old).mul_add(1.0 - momentum, old), lanes.splat(rate) / root)
            }
        };
        lanes.store(flushed(lanes, new), mean);
        lanes.store(flushed(lanes, lanes.load(values) - stride * new), values);
    }));
}

/// Zero in place of tiny values. Those of an idle unit would decay into subnormal numbers, on which
/// many processors are a hundred times slower.
#[inline(always)]
fn flushed<S: Simd>(lanes: Lanes<S>, values: S::f32s) -> S::f32s {
    values.abs().simd_lt(1e-24).select(lanes.splat(0.0), values)
}
