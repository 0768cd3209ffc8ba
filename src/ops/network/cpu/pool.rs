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
    spread(y, pool.output().values(), x.len() * TERMS_PER_VALUE, |first, y| {
        forward_on_one_core(pool, &x[first * pool.input.values()..], y);
    });
}

pub fn forward_on_one_core(pool: Pool, x: &[f32], y: &mut [f32]) {
    let images = y.len() / pool.output().values();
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
}

/// The gradient below a pooling of `x`, which is the output of `activation`.
#[derive(Clone, Copy)]
pub struct Gradient<'a> {
    pub pool: Pool,
    pub activation: Activation,
    pub x: &'a [f32],
    pub dy: &'a [f32],
}

impl Gradient<'_> {
    pub fn write(self, dx: &mut [f32]) {
        let terms = dx.len() * TERMS_PER_VALUE;
        spread(dx, self.pool.input.values(), terms, |first, dx| self.write_on_one_core(first, dx));
    }

    /// Writes that of the images from `first` on.
    pub fn write_on_one_core(self, first: usize, dx: &mut [f32]) {
        // Naming the variants in an arm compiles a loop for them.
        dispatch!(simd_level(), simd => match (self.activation, self.pool.pooling) {
            (Activation::Relu, Pooling::Max) => {
                let pool = Pool { pooling: Pooling::Max, ..self.pool };
                Self { activation: Activation::Relu, pool, ..self }.write_with(simd, first, dx)
            }
            _ => self.write_with(simd, first, dx),
        });
    }

    #[inline(always)]
    fn write_with<S: Simd>(self, simd: S, first: usize, dx: &mut [f32]) {
        let (Self { pool, activation, x, dy }, unit) = (self, self.pool.input.values());
        let (x, dy) = (&x[first * unit..], &dy[first * pool.output().values()..]);
        let images = dx.len() / unit;
        each_window(
            simd,
            pool,
            images,
            #[inline(always)]
            |output, window, lanes| {
                let (gradient, zero) = (lanes.at(output).load(dy), lanes.splat(0.0));
                if pool.pooling == Pooling::Average {
                    let gradient = gradient * window.share();
                    return window.each(
                        #[inline(always)]
                        |pixel| {
                            let lanes = lanes.at(pixel);
                            lanes.store(lanes.sloped(activation, lanes.load(x), gradient), dx);
                        },
                    );
                }
                let largest = window.largest(lanes, x);
                let mut unspent = lanes.sloped(activation, largest, gradient);
                window.each(
                    #[inline(always)]
                    |pixel| {
                        let wins = lanes.at(pixel).load(x).simd_eq(largest);
                        lanes.at(pixel).store(wins.select(unspent, zero), dx);
                        unspent = wins.select(zero, unspent);
                    },
                );
            },
        );
    }
}
