//! Batch normalisation, with its gradients. GPU twin: shaders/network/normalise.wgsl.
//!
//! `moments` holds each channel's mean and then its variance, like the running ones.

use fearless_simd::{dispatch, prelude::*};

use super::lanes::Lanes;
use super::{TERMS_PER_VALUE, spread, sum_in_parts};
use crate::base::memory::Aligned;
use crate::ops::network::{Activation, Norm};
use crate::ops::simd_level;

/// Adds to `sums`, per channel, the totals of `a - a_centre` and of `(a - a_centre) (x - x_centre)`.
fn add_moments(
    norm: Norm,
    (a, a_centre): (&[f32], Option<&[f32]>),
    (x, x_centre): (&[f32], &[f32]),
    sums: &mut [f32],
    scratch: &mut Aligned<f32>,
) {
    let (channels, unit) = (norm.image.channels, norm.image.values());
    sum_in_parts(x.len() / unit, x.len() * TERMS_PER_VALUE, sums, scratch, |images, sums| {
        dispatch!(simd_level(), simd => for image in images {
            Lanes::each(simd, channels, #[inline(always)] |lanes| {
                let (zero, x_centre) = (lanes.splat(0.0), lanes.load(x_centre));
                let a_centre = if let Some(centre) = a_centre { lanes.load(centre) } else { zero };
                let (mut total, mut products) = (zero, zero);
                for pixel in 0..norm.image.pixels() {
                    let lanes = lanes.at(image * unit + pixel * channels);
                    let a = lanes.load(a) - a_centre;
                    total += a;
                    products = a.mul_add(lanes.load(x) - x_centre, products);
                }
                lanes.store(lanes.load(sums) + total, sums);
                lanes.at(channels).store(lanes.at(channels).load(sums) + products, sums);
            });
        });
    });
}

/// Writes the batch's `moments`, and moves the running ones towards them.
pub fn measure(
    norm: Norm,
    x: &[f32],
    parameters: &mut [f32],
    moments: &mut [f32],
    scratch: &mut Aligned<f32>,
) {
    let channels = norm.image.channels;
    let (count, moments) = ((x.len() / channels) as f32, &mut moments[..2 * channels]);
    // Measuring from the first pixel keeps a large mean from cancelling the variance.
    moments.fill(0.0);
    add_moments(norm, (x, Some(x)), (x, x), moments, scratch);
    let running = &mut parameters[norm.first + 2 * channels..];
    for channel in 0..channels {
        let offset = moments[channel] / count;
        let variance = (moments[channels + channel] / count - offset * offset).max(0.0);
        (moments[channel], moments[channels + channel]) = (x[channel] + offset, variance);
        let unbiased = variance * count / (count - 1.0).max(1.0);
        for (place, moment) in [(channel, moments[channel]), (channels + channel, unbiased)] {
            running[place] += Norm::MOMENTUM * (moment - running[place]);
        }
    }
}

#[inline(always)]
fn inverse_deviation<S: Simd>(norm: Norm, lanes: Lanes<S>, moments: &[f32]) -> S::f32s {
    lanes.splat(1.0) / (lanes.at(norm.image.channels).load(moments) + Norm::EPSILON).sqrt()
}

/// Normalises by the batch's `moments`, or else by the running ones.
pub fn forward(
    norm: Norm,
    activation: Activation,
    parameters: &[f32],
    moments: Option<&[f32]>,
    x: &[f32],
    y: &mut [f32],
) {
    let (channels, unit, own) =
        (norm.image.channels, norm.image.values(), &parameters[norm.first..]);
    let moments = moments.unwrap_or(&own[2 * channels..]);
    spread(y, unit, x.len() * TERMS_PER_VALUE, |first, y| {
        dispatch!(simd_level(), simd => for (y, x) in y.chunks_mut(unit).zip(x[first * unit..].chunks(unit)) {
            Lanes::each(simd, channels, #[inline(always)] |lanes| {
                let gain = lanes.load(own) * inverse_deviation(norm, lanes, moments);
                let (mean, bias) = (lanes.load(moments), lanes.at(channels).load(own));
                for pixel in 0..norm.image.pixels() {
                    let lanes = lanes.at(pixel * channels);
                    lanes.store(lanes.activate(activation, (lanes.load(x) - mean).mul_add(gain, bias)), y);
                }
            });
        });
    });
}

pub fn weight_gradient(
    norm: Norm,
    moments: &[f32],
    x: &[f32],
    dy: &[f32],
    gradient: &mut [f32],
    scratch: &mut Aligned<f32>,
) {
    let channels = norm.image.channels;
    let own = &mut gradient[norm.first..][..2 * channels];
    own.fill(0.0);
    add_moments(norm, (dy, None), (x, moments), own, scratch);
    for channel in 0..channels {
        let deviation = (moments[channels + channel] + Norm::EPSILON).sqrt();
        (own[channel], own[channels + channel]) =
            (own[channels + channel] / deviation, own[channel]);
    }
}

/// Follows [`weight_gradient`], whose sums it uses.
pub fn input_gradient(
    norm: Norm,
    parameters: &[f32],
    moments: &[f32],
    gradient: &[f32],
    x: &[f32],
    dy: &[f32],
    dx: &mut [f32],
) {
    let (channels, unit, sums) =
        (norm.image.channels, norm.image.values(), &gradient[norm.first..]);
    let share = channels as f32 / x.len() as f32;
    spread(dx, unit, x.len() * TERMS_PER_VALUE, |first, dx| {
        dispatch!(simd_level(), simd => for (image, dx) in (first..).zip(dx.chunks_mut(unit)) {
            let (x, dy) = (&x[image * unit..], &dy[image * unit..]);
            Lanes::each(simd, channels, #[inline(always)] |lanes| {
                let (mean, inverse) = (lanes.load(moments), inverse_deviation(norm, lanes, moments));
                let gain = lanes.at(norm.first).load(parameters) * inverse;
                let (tilt, level) = (lanes.load(sums) * inverse * share, lanes.at(channels).load(sums) * share);
                for pixel in 0..norm.image.pixels() {
                    let lanes = lanes.at(pixel * channels);
                    lanes.store(gain * (lanes.load(dy) - (lanes.load(x) - mean).mul_add(tilt, level)), dx);
                }
            });
        });
    });
}
