//! Vectors over slices of any length, and the activations on them.

use std::f32::consts::LOG2_E;

use fearless_simd::{dispatch, prelude::*};

use crate::ops::network::Activation;
use crate::ops::simd_level;
use crate::ops::simd_math::{exp2, tanh};

/// The place of one vector in a slice. Only a slice's last may be short.
#[derive(Clone, Copy)]
pub struct Lanes<S> {
    simd: S,
    first: usize,
    len: usize,
}

impl<S: Simd> Lanes<S> {
    /// Visits the vectors of a slice of `len` values.
    #[inline(always)]
    pub fn each(simd: S, len: usize, mut visit: impl FnMut(Self)) {
        let mut first = 0;
        while first + S::f32s::LEN <= len {
            visit(Self { simd, first, len: S::f32s::LEN });
            first += S::f32s::LEN;
        }
        if first < len {
            visit(Self { simd, first, len: len - first });
        }
    }

    /// The same lanes, `offset` values on.
    #[inline(always)]
    pub fn at(self, offset: usize) -> Self {
        Self { first: self.first + offset, ..self }
    }

    #[inline(always)]
    pub fn splat(self, value: f32) -> S::f32s {
        S::f32s::splat(self.simd, value)
    }

    /// Lanes past the end of a short vector hold the values that follow it, or zeros.
    #[inline(always)]
    pub fn load(self, values: &[f32]) -> S::f32s {
        if let Some(whole) = values.get(self.first..self.first + S::f32s::LEN) {
            return S::f32s::from_slice(self.simd, whole);
        }
        let mut vector = self.splat(0.0);
        vector.as_mut_slice()[..self.len].copy_from_slice(&values[self.first..][..self.len]);
        vector
    }

    #[inline(always)]
    pub fn store(self, vector: S::f32s, values: &mut [f32]) {
        if self.len == S::f32s::LEN {
            vector.store_slice(&mut values[self.first..self.first + S::f32s::LEN]);
        } else {
            values[self.first..][..self.len].copy_from_slice(&vector.as_slice()[..self.len]);
        }
    }

    #[inline(always)]
    pub fn activate(self, activation: Activation, sum: S::f32s) -> S::f32s {
        match activation {
            // A comparison keeps NaN, so that a fit which diverges is seen to.
            Activation::Relu => sum.simd_lt(0.0).select(self.splat(0.0), sum),
            Activation::Sigmoid => {
                self.splat(1.0) / (exp2(self.simd, sum.max(-30.0) * -LOG2_E) + 1.0)
            }
            Activation::Tanh => tanh(self.simd, sum),
            Activation::Linear => sum,
        }
    }

    /// `gradient` times the activation's slope where it gave `output`.
    #[inline(always)]
    pub fn sloped(self, activation: Activation, output: S::f32s, gradient: S::f32s) -> S::f32s {
        match activation {
            Activation::Relu => output.simd_gt(0.0).select(gradient, self.splat(0.0)),
            Activation::Sigmoid => gradient * output * (self.splat(1.0) - output),
            Activation::Tanh => gradient * (self.splat(1.0) - output * output),
            Activation::Linear => gradient,
        }
    }
}

/// One bit for each of up to 64 values, set unless the value is zero and lies in a whole vector.
#[inline(always)]
pub fn nonzero_bits<S: Simd>(simd: S, values: &[f32]) -> u64 {
    let mut bits = u64::MAX >> (64 - values.len());
    for (index, vector) in values.chunks_exact(S::f32s::LEN).enumerate() {
        bits ^=
            S::f32s::from_slice(simd, vector).simd_eq(0.0).to_bitmask() << (index * S::f32s::LEN);
    }
    bits
}

/// Adds to `sums` the first values of each row of `rows`, which start `stride` apart.
pub fn add_rows(rows: &[f32], stride: usize, sums: &mut [f32]) {
    dispatch!(simd_level(), simd => Lanes::each(simd, sums.len(), #[inline(always)] |lanes| {
        let mut sum = lanes.load(sums);
        let mut first = 0;
        while first < rows.len() {
            sum += lanes.at(first).load(rows);
            first += stride;
        }
        lanes.store(sum, sums);
    }));
}
