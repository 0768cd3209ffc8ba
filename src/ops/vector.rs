//! Arithmetic on slices, written so that it vectorises to whatever SIMD its caller has.

use std::hint::select_unpredictable;
use std::ops::Add;

use fearless_simd::dispatch;

use super::simd_level;

/// Replaces a float if `condition` holds.
///
/// A plain `if` would vectorise to a masked store, which AMD's AVX2 does slowly. The compiler must
/// keep the added zero, because that changes a negative zero, and so it stores the whole vector.
#[inline(always)]
pub fn set_if<T: Copy + Default + Add<Output = T>>(condition: bool, place: &mut T, value: T) {
    *place = (if condition { value } else { *place }) + T::default();
}

/// Whether `test` holds for no value. It looks at all of them, many at a time.
#[inline(always)]
pub fn none<T: Copy>(values: &[T], test: impl Fn(T) -> bool) -> bool {
    dispatch!(simd_level(), _ => !values.iter().fold(false, |any, &value| any | test(value)))
}

/// The place of the first highest value. There must be one.
#[inline(always)]
pub fn first_highest<T: Copy + PartialOrd>(values: &[T]) -> usize {
    let (mut best, mut top) = (0, values[0]);
    for (place, &value) in values.iter().enumerate().skip(1) {
        // Among a few values, a branch would often be mispredicted.
        best = select_unpredictable(value > top, place, best);
        top = if value > top { value } else { top };
    }
    best
}

/// The dot product. The order of its sum is the same on every processor.
#[inline(always)]
pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    sum_pairs(a, b, |a, b| a * b)
}

/// The sum of `term` over the pairs of two slices, of which `b` may be the longer.
#[inline(always)]
pub fn sum_pairs(a: &[f64], b: &[f64], term: impl Fn(f64, f64) -> f64) -> f64 {
    const LANES: usize = 16;
    let ((a_runs, a_rest), (b_runs, b_rest)) =
        (a.as_chunks::<LANES>(), b[..a.len()].as_chunks::<LANES>());
    let mut sums = [0.0; LANES];
    for (a, b) in a_runs.iter().zip(b_runs) {
        for lane in 0..LANES {
            sums[lane] += term(a[lane], b[lane]);
        }
    }
    let rest = a_rest.iter().zip(b_rest).fold(0.0, |sum, (&a, &b)| sum + term(a, b));
    if a_runs.is_empty() { rest } else { rest + total(&sums) }
}

/// Out of line, because the compiler would otherwise narrow the loop above to suit this one.
#[inline(never)]
fn total(sums: &[f64; 16]) -> f64 {
    let fours: [f64; 4] =
        std::array::from_fn(|i| (sums[i] + sums[i + 8]) + (sums[i + 4] + sums[i + 12]));
    (fours[0] + fours[2]) + (fours[1] + fours[3])
}

/// A sum in 16 interleaved parts, which the compiler can vectorise.
#[inline(always)]
pub fn lane_sum<T: Copy, U: Copy + Default + Add<Output = U>>(
    values: &[T],
    term: impl Fn(T) -> U,
) -> U {
    let (blocks, rest) = values.as_chunks::<16>();
    let total = rest.iter().fold(U::default(), |total, &value| total + term(value));
    if blocks.is_empty() {
        return total;
    }
    let mut lanes = [U::default(); 16];
    for block in blocks {
        for (sum, &value) in lanes.iter_mut().zip(block) {
            *sum = *sum + term(value);
        }
    }
    for half in [8, 4, 2, 1] {
        for lane in 0..half {
            lanes[lane] = lanes[lane] + lanes[lane + half];
        }
    }
    total + lanes[0]
}

/// `sum += factor * values`.
#[inline(always)]
pub fn add_scaled(sum: &mut [f64], factor: f64, values: &[f64]) {
    for (sum, value) in sum.iter_mut().zip(values) {
        *sum += factor * value;
    }
}

/// The weighted mean. It is measured from the first value, so that of equal values is that value.
pub fn mean(values: &[f64], weights: Option<&[f64]>) -> f64 {
    let first = values[0];
    first
        + match weights {
            Some(weights) => {
                let total = sum_pairs(weights, weights, |weight, _| weight);
                sum_pairs(values, weights, |value, weight| weight / total * (value - first))
            }
            None => {
                let share = (values.len() as f64).recip();
                sum_pairs(values, values, |value, _| share * (value - first))
            }
        }
}

/// The most that any of `values` lies from `centre`. It is never zero.
pub fn reach(values: &[f64], centre: f64) -> f64 {
    // Sizes sort as their bits do, and the largest integer vectorises.
    let sizes = values.iter().map(|value| (value - centre).abs().to_bits());
    f64::from_bits(sizes.fold(f64::MIN_POSITIVE.to_bits(), u64::max))
}

/// `a - b`.
pub fn difference(a: &[f64], b: &[f64]) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a - b).collect()
}

/// The root of the sum of squares, which neither overflows nor vanishes.
pub fn length(values: impl Iterator<Item = f64> + Clone) -> f64 {
    let unit = values.clone().fold(f64::MIN_POSITIVE, |most, it| most.max(it.abs())).min(f64::MAX);
    unit * values.map(|it| (it / unit).powi(2)).sum::<f64>().abs().sqrt()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mean_of_equal_or_huge_values_is_exact() {
        assert_eq!(mean(&[0.1; 37], Some(&[0.3; 37])), 0.1);
        assert_eq!(mean(&[1.0, 4.0], Some(&[3.0, 1.0])), 1.75);
        assert_eq!(mean(&[0.0, 1.5e308, 1.5e308, 0.0], None), 0.75e308);
        assert_eq!(reach(&[1.0, -4.0, 2.5], -0.5), 3.5);
    }
}
