//! Max and average pooling, with their gradients. GPU twin: shaders/network/pool.wgsl.

use fearless_simd::{dispatch, prelude::*};

use super::lanes::Lanes;
use super::{TERMS_PER_VALUE, spread};
use crate::ops::network::{Activation, Image, Pool, Pooling};
use crate::ops::simd_level;

/// The pixels that one output stands for, as offsets in an image.
#[derive(Clone, Copy)]
struct Window {
    corner: usize,
    size: [usize; 2],
    steps: [usize; 2],
}

impl Window {
    #[inline(always)]
    fn each(self, mut visit: impl FnMut(usize)) {
        for down in 0..self.size[0] {
            for across in 0..self.size[1] {
                visit(self.corner + down * self.steps[0] + across * self.steps[1]);
            }
        }
    }

    #[inline(always)]
    fn share(self) -> f32 {
        1.0 / (self.size[0] * self.size[1]) as f32
    }

    #[inline(always)]
    fn largest<S: Simd>(self, lanes: Lanes<S>, x: &[f32]) -> S::f32s {
        let mut largest = lanes.splat(f32::MIN);
        self.each(
            #[inline(always)]
            |pixel| largest = largest.max(lanes.at(pixel).load(x)),
        );
        largest
    }
}

/// Calls `visit(output offset, window, channels)` across `images` images.
#[inline(always)]
fn each_window<S: Simd>(
    simd: S,
    pool: Pool,
    images: usize,
    mut visit: impl FnMut(usize, Window, Lanes<S>),
) {
    let (Image { height, width, channels }, pooled) = (pool.input, pool.output());
    let (steps, mut output) = ([width * channels, channels], 0);
    // The usual window gets loops of its own, which unroll.
    let is_usual = pool.size == 2 && height % 2 == 0 && width % 2 == 0;
    for image in 0..images {
        for top in (0..pooled.height).map(|down| down * pool.size) {
            for left in (0..pooled.width).map(|across| across * pool.size) {
                let corner = ((image * height + top) * width + left) * channels;
                let size = [pool.size.min(height - top), pool.size.min(width - left)];
                Lanes::each(
                    simd,
                    channels,
                    #[inline(always)]
                    |lanes| match is_usual {
                        true => visit(output, Window { corner, size: [2, 2], steps }, lanes),
                        false => visit(output, Window { corner, size, steps }, lanes),
                    },
                );
                output += channels;
            }
        }
    }
}

pub fn forward(pool: Pool, x: &[f32], y: &mut [f32]) {
    let unit = pool.output().values();
    spread(y, unit, x.len() * TERMS_PER_VALUE, |first, y| {
        let (x, images) = (&x[first * pool.input.values()..], y.len() / unit);
        dispatch!(simd_level(), simd => each_window(simd, pool, images, #[inline(always)] |output, window, lanes| {
            let pooled = match pool.pooling {
                Pooling::Max => window.largest(lanes, x),
                Pooling::Average => {
                    let mut sum = lanes.splat(0.0);
                    window.each(#[inline(always)] |pixel| sum += lanes.at(pixel).load(x));
                    sum * window.share()
                }
            };
            lanes.at(output).store(pooled, y);
        }));
    });
}

pub fn backward(pool: Pool, activation: Activation, x: &[f32], dy: &[f32], dx: &mut [f32]) {
    let unit = pool.input.values();
    spread(dx, unit, dx.len() * TERMS_PER_VALUE, |first, dx| {
        let (x, dy) = (&x[first * unit..], &dy[first * pool.output().values()..]);
        let images = dx.len() / unit;
        dispatch!(simd_level(), simd => each_window(simd, pool, images, #[inline(always)] |output, window, lanes| {
            let (gradient, zero) = (lanes.at(output).load(dy), lanes.splat(0.0));
            if pool.pooling == Pooling::Average {
                let gradient = gradient * window.share();
                return window.each(#[inline(always)] |pixel| {
                    let lanes = lanes.at(pixel);
                    lanes.store(lanes.sloped(activation, lanes.load(x), gradient), dx);
                });
            }
            let largest = window.largest(lanes, x);
            let mut unspent = lanes.sloped(activation, largest, gradient);
            window.each(#[inline(always)] |pixel| {
                let wins = lanes.at(pixel).load(x).simd_eq(largest);
                lanes.at(pixel).store(wins.select(unspent, zero), dx);
                unspent = wins.select(zero, unspent);
            });
        }));
    });
}
