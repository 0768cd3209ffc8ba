//! A convolution's gradients when most of `dy` is zero, as it is below max pooling.
//!
//! Each pixel's window is held in registers, some vectors at a time, and meets only the output
//! channels whose gradient is not zero there.

use std::cell::RefCell;

use fearless_simd::{dispatch, prelude::*};

use super::affine::Windows;
use super::lanes::{Lanes, add_rows, nonzero_bits};
use super::{spread, sum_in_parts};
use crate::base::memory::Aligned;
use crate::ops::network::{Activation, Affine, Image};
use crate::ops::simd_level;

/// The vectors of a window that are held at once. They divide any three-by-three filter's.
const HELD: usize = 9;
/// The values in the widest vector.
const WIDEST: usize = 16;

thread_local! {
    static SUMS: RefCell<Aligned<f32>> = RefCell::default();
}

/// Whether whole vectors tile the layer, and the first image's `dy` is mostly zero.
pub fn suits(layer: Affine, dy: &[f32]) -> bool {
    let first = &dy[..layer.output().values().min(dy.len())];
    [layer.input.channels, layer.outputs].iter().all(|count| count.is_multiple_of(WIDEST))
        && (layer.taps() / WIDEST).is_multiple_of(HELD)
        && 3 * first.iter().filter(|&&value| value != 0.0).count() <= first.len()
}

pub fn input_gradient(
    layer: Affine,
    activation: Activation,
    weights: &[f32],
    x: &[f32],
    dy: &[f32],
    dx: &mut [f32],
    scratch: &mut Aligned<f32>,
) {
    let (windows, unit, Image { width, channels, .. }) =
        (Windows::of_input(layer), layer.input.values(), layer.input);
    let by_output = scratch.grown(weights.len());
    for (tap, weights) in weights.chunks_exact(layer.outputs).enumerate() {
        by_output[tap..]
            .iter_mut()
            .step_by(layer.taps())
            .zip(weights)
            .for_each(|(to, &from)| *to = from);
    }
    let by_output = &*by_output;
    spread(dx, unit, dx.len() / unit * layer.terms() / 4, |first, dx| {
        SUMS.with_borrow_mut(|padded| {
            let padded = padded.grown(windows.padded_values());
            dispatch!(simd_level(), simd => for (index, dx) in (first..).zip(dx.chunks_exact_mut(unit)) {
                padded.fill(0.0);
                scatter(simd, layer, by_output, &dy[index * layer.output().values()..], padded);
                let lines = dx.chunks_exact_mut(width * channels).zip(x[index * unit..].chunks(width * channels));
                for ((dx, x), sums) in lines.zip(padded[windows.first_inside()..].chunks(windows.pitch())) {
                    Lanes::each(simd, dx.len(), #[inline(always)] |lanes| {
                        lanes.store(lanes.sloped(activation, lanes.load(x), lanes.load(sums)), dx);
                    });
                }
            });
        });
    });
}

/// Adds to `gradient`, which has the weights' and then the biases'.
pub fn weight_gradient(
    layer: Affine,
    x: &[f32],
    dy: &[f32],
    gradient: &mut [f32],
    scratch: &mut Aligned<f32>,
) {
    let (unit, weights) = (layer.output().values(), layer.taps() * layer.outputs);
    let rows = dy.len() / unit;
    sum_in_parts(rows, rows * layer.terms() / 4, gradient, scratch, |images, sums| {
        SUMS.with_borrow_mut(|by_output| {
            let by_output = by_output.grown(weights);
            by_output.fill(0.0);
            Windows::of_input(layer).each(x, images, |index, padded| {
                let dy = &dy[index * unit..][..unit];
                dispatch!(simd_level(), simd => collect(simd, layer, padded, dy, by_output));
                add_rows(dy, layer.outputs, &mut sums[weights..]);
            });
            for (tap, sums) in sums[..weights].chunks_exact_mut(layer.outputs).enumerate() {
                sums.iter_mut()
                    .zip(by_output[tap..].iter().step_by(layer.taps()))
                    .for_each(|(to, &from)| *to = from);
            }
        });
    });
}

/// Adds each output's weights, times its gradient, to the windows of a padded image.
#[inline(always)]
fn scatter<S: Simd>(simd: S, layer: Affine, by_output: &[f32], dy: &[f32], padded: &mut [f32]) {
    let lanes = S::f32s::LEN;
    each_window::<S>(
        layer,
        dy,
        #[inline(always)]
        |first_tap, corner, places, dy| {
            let mut sums = [S::f32s::splat(simd, 0.0); HELD];
            each_nonzero(
                simd,
                dy,
                #[inline(always)]
                |output, factor| {
                    let weights = &by_output[output * layer.taps() + first_tap..][..HELD * lanes];
                    for (held, sum) in sums.iter_mut().enumerate() {
                        *sum = S::f32s::from_slice(simd, &weights[held * lanes..][..lanes])
                            .mul_add(factor, *sum);
                    }
                },
            );
            for (&sum, place) in sums.iter().zip(places) {
                let values = &mut padded[corner + place..][..lanes];
                (S::f32s::from_slice(simd, values) + sum).store_slice(values);
            }
        },
    );
}

/// Adds each window of a padded image, times an output's gradient, to that output's sums.
#[inline(always)]
fn collect<S: Simd>(simd: S, layer: Affine, padded: &[f32], dy: &[f32], by_output: &mut [f32]) {
    let lanes = S::f32s::LEN;
    each_window::<S>(
        layer,
        dy,
        #[inline(always)]
        |first_tap, corner, places, dy| {
            let mut window = [S::f32s::splat(simd, 0.0); HELD];
            for (values, place) in window.iter_mut().zip(places) {
                *values = S::f32s::from_slice(simd, &padded[corner + place..][..lanes]);
            }
            each_nonzero(
                simd,
                dy,
                #[inline(always)]
                |output, factor| {
                    let sums = &mut by_output[output * layer.taps() + first_tap..][..HELD * lanes];
                    for (held, values) in window.iter().enumerate() {
                        let sums = &mut sums[held * lanes..][..lanes];
                        values.mul_add(factor, S::f32s::from_slice(simd, sums)).store_slice(sums);
                    }
                },
            );
        },
    );
}

/// Calls `visit(first tap, window's offset, its held vectors' offsets from that, pixel's dy)`.
#[inline(always)]
fn each_window<S: Simd>(
    layer: Affine,
    dy: &[f32],
    mut visit: impl FnMut(usize, usize, &[usize; HELD], &[f32]),
) {
    let (Image { height, width, channels }, pitch) =
        (layer.input, Windows::of_input(layer).pitch());
    let run = layer.filter[1] * channels;
    for first_tap in (0..layer.taps()).step_by(HELD * S::f32s::LEN) {
        let taps: [usize; HELD] = std::array::from_fn(|held| first_tap + held * S::f32s::LEN);
        let places = taps.map(|tap| tap / run * pitch + tap % run);
        for down in 0..height {
            for across in 0..width {
                let dy = &dy[(down * width + across) * layer.outputs..][..layer.outputs];
                visit(first_tap, down * pitch + across * channels, &places, dy);
            }
        }
    }
}

#[inline(always)]
fn each_nonzero<S: Simd>(simd: S, values: &[f32], mut visit: impl FnMut(usize, f32)) {
    let mut first = 0;
    for values in values.chunks(64) {
        let mut bits = nonzero_bits(simd, values);
        while bits != 0 {
            let place = bits.trailing_zeros() as usize;
            visit(first + place, values[place]);
            bits &= bits - 1;
        }
        first += 64;
    }
}
