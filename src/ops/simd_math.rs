//! Elementary functions on SIMD vectors.

use std::f32::consts::{LN_2, LOG2_E};

use fearless_simd::prelude::*;

const MANTISSA_BITS: u32 = 23;

/// Two to the power `x`, to about 2e-7. The result stops at 2^-126 and 2^127, so it is never
/// subnormal or infinite.
#[inline(always)]
pub fn exp2<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    let x = x.max(-126.0).min(127.0);
    let whole = x.round_ties_even();
    let taylor = [1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0];
    let two_to_whole: S::f32s = ((whole.to_int::<S::i32s>() + 127) << MANTISSA_BITS).bitcast();
    horner(simd, (x - whole) * LN_2, taylor) * two_to_whole
}

/// The base-2 logarithm of a positive `x`. Zero gives about -127.
#[inline(always)]
pub fn log2<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    // x = 2^exponent * mantissa, with the mantissa within a factor of sqrt(2) of one.
    let bits: S::i32s = x.bitcast();
    let exponent = (bits - std::f32::consts::FRAC_1_SQRT_2.to_bits() as i32) >> MANTISSA_BITS;
    let mantissa: S::f32s = (bits - (exponent << MANTISSA_BITS)).bitcast();
    // ln(m) = 2 atanh(t), by its series.
    let t = (mantissa - 1.0) / (mantissa + 1.0);
    let series = horner(simd, t * t, [1.0 / 7.0, 1.0 / 5.0, 1.0 / 3.0, 1.0]);
    (t * series).mul_add(2.0 * LOG2_E, exponent.to_float::<S::f32s>())
}

/// The hyperbolic tangent, to about 2e-7 absolute.
#[inline(always)]
pub fn tanh<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    let grown = exp2(simd, x.max(-15.0).min(15.0) * (2.0 * LOG2_E));
    (grown - 1.0) / (grown + 1.0)
}

#[inline(always)]
fn horner<S: Simd, const N: usize>(simd: S, x: S::f32s, highest_first: [f32; N]) -> S::f32s {
    let mut value = S::f32s::splat(simd, highest_first[0]);
    for &coefficient in &highest_first[1..] {
        value = value.mul_add(x, coefficient);
    }
    value
}
