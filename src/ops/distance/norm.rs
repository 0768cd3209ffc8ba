//! The norms that f32 kernels take of the difference between two rows.

use fearless_simd::prelude::*;

use crate::ops::simd_math::{exp2, log2};

/// One rounding's relative error in f32, doubled to allow for GPUs that truncate.
pub const ROUNDING: f32 = f32::EPSILON;

/// A norm, as a kernel accumulates it: a *sum* whose root is the *length*.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Norm {
    Sum,
    Squares,
    Largest,
    /// A power from 1 to [`Norm::HIGHEST_POWER`].
    Power(f32),
}

impl Norm {
    /// Past this, f32 has too little range for the powers of ordinary data.
    pub const HIGHEST_POWER: f64 = 16.0;

    fn exponent(self) -> f32 {
        match self {
            Self::Sum | Self::Largest => 1.0,
            Self::Squares => 2.0,
            Self::Power(p) => p,
        }
    }

    #[inline(always)]
    pub fn raise(self, length: f32) -> f32 {
        match self {
            Self::Sum | Self::Largest => length,
            Self::Squares => length * length,
            Self::Power(p) => length.powf(p),
        }
    }

    #[inline(always)]
    pub fn root(self, sum: f32) -> f32 {
        match self {
            Self::Sum | Self::Largest => sum,
            Self::Squares => sum.sqrt(),
            Self::Power(p) => sum.powf(p.recip()),
        }
    }

    /// A bound on the relative error of a length over `width` columns, on any device.
    pub fn relative_error(self, width: usize) -> f32 {
        // WGSL allows `log2` and `exp2` errors that grow with the exponent.
        let powers = if matches!(self, Self::Power(_)) { 2e-4 } else { 0.0 };
        (width + 16) as f32 * ROUNDING + powers
    }

    /// A bound on the length that is lost when small terms underflow.
    pub fn absolute_error(self, width: usize) -> f32 {
        self.root((width + 1) as f32 * 8.0 * f32::MIN_POSITIVE)
    }

    /// The power of two that brings `largest` to a size where sums neither overflow nor vanish.
    pub fn gain_for(self, largest: f64) -> f64 {
        let room = 60.0 / f64::from(self.exponent().max(2.0));
        if largest > 0.0 {
            (room - largest.log2()).floor().clamp(-900.0, 900.0).exp2()
        } else {
            1.0
        }
    }

    /// The largest coordinate with which a sum is sure to stay finite.
    pub fn ceiling(self) -> f32 {
        (84.0 / self.exponent().max(2.0)).exp2()
    }

    /// Longer than any length between points under the ceiling, yet safe to raise. It stands for
    /// infinity in shaders, which have none.
    pub fn unbounded(self) -> f32 {
        (120.0 / self.exponent().max(2.0)).exp2()
    }

    /// Adds one column's differences to running sums. A caller that fixes `self` loses the branch.
    #[inline(always)]
    pub fn step<S: Simd>(self, simd: S, sums: S::f32s, gaps: S::f32s) -> S::f32s {
        match self {
            Self::Sum => sums + gaps.abs(),
            Self::Squares => gaps.mul_add(gaps, sums),
            Self::Largest => sums.max(gaps.abs()),
            Self::Power(3.0) => (gaps * gaps).mul_add(gaps.abs(), sums),
            Self::Power(4.0) => (gaps * gaps).mul_add(gaps * gaps, sums),
            Self::Power(p) => sums + exp2(simd, log2(simd, gaps.abs()) * p),
        }
    }
}
