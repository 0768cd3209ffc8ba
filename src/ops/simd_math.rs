//! Elementary functions on SIMD vectors.

use std::f32::consts::LOG2_E;

use fearless_simd::prelude::*;

const MANTISSA_BITS: u32 = 23;
/// Adding this rounds to a whole number, and leaves it in the lowest bits.
pub const ROUNDER: f32 = (3 << (MANTISSA_BITS - 1)) as f32;

/// Two to the power `x`, to about 2e-7. The result stops at 2^-126 and 2^127, so it is never
/// subnormal or infinite.
#[inline(always)]
pub fn exp2<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    exp2_in_range(simd, x.max(-126.0).min(127.0))
}

/// [`exp2`] of an `x` from -126 to 127.
#[inline(always)]
pub fn exp2_in_range<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    // Of least relative error from -1/2 to 1/2, among those that are exact at zero.
    #[expect(clippy::approx_constant, reason = "a fitted coefficient")]
    const POLYNOMIAL: [f32; 6] =
        [0.001_326_473, 0.009_671_513, 0.055_507_336, 0.240_222_42, 0.693_147, 1.0];
    let rounded = x + ROUNDER;
    let fraction: S::i32s = horner(simd, x - (rounded - ROUNDER), POLYNOMIAL).bitcast();
    (fraction + (rounded.bitcast::<S::i32s>() << MANTISSA_BITS)).bitcast()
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
