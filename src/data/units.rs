//! Chooses how a column's numbers become f32, so that they keep their digits.
//!
//! The choice depends on the values alone, not on their order or their format.

use rayon::prelude::*;

use super::Units;
use super::scan::Extent;

/// Past these sizes f32 is close to overflow, or to losing digits to underflow.
const COMFORTABLE: std::ops::Range<f64> = 1e-30..1e30;

impl Extent {
    fn size(self) -> f64 {
        self.max.max(-self.min)
    }

    /// Whether plain f32 might lose what tells these numbers apart.
    pub(super) fn is_at_risk(self) -> bool {
        const FIRST_GAP_IN_WHOLE_NUMBERS: f64 = (1 << f32::MANTISSA_DIGITS) as f64;
        let is_huddled = self.min < self.max && (self.max - self.min) * 256.0 < self.size();
        let is_large = self.size() > FIRST_GAP_IN_WHOLE_NUMBERS;
        self.loss > 0.0 && (is_huddled || is_large || !COMFORTABLE.contains(&self.size()))
    }

    /// The units that hold these numbers without moving their origin.
    pub(super) fn units_from_zero(self) -> Units {
        if self.loss > 0.0 { units_for(0.0, self.size()) } else { Units::PLAIN }
    }
}

fn units_for(origin: f64, size: f64) -> Units {
    const EXPONENT: u64 = 0x7ff << 52;
    let power_of_two = f64::from_bits(size.max(f64::MIN_POSITIVE).to_bits() & EXPONENT);
    Units {
        origin,
        unit: if size == 0.0 || COMFORTABLE.contains(&size) { 1.0 } else { power_of_two },
    }
}

/// The units for a column. Its median becomes the origin if that keeps more of the digits.
pub(super) fn choose_units(values: &[f64]) -> Units {
    let extent = Extent::of_all(values.iter().copied());
    if !extent.is_at_risk() {
        return Units::PLAIN;
    }
    let mut sorted: Vec<f64> = values.iter().copied().filter(|value| !value.is_nan()).collect();
    sorted.par_sort_unstable_by(f64::total_cmp);
    let median = sorted[sorted.len() / 2];
    let plain = extent.units_from_zero();
    let centred = units_for(median, (extent.max - median).max(median - extent.min));
    let trial = |units: Units| {
        let distinct = sorted.chunk_by(|&a, &b| units.store(a) == units.store(b)).count();
        let errors = sorted.iter().map(|&value| (units.restore(units.store(value)) - value).abs());
        (distinct, errors.sum::<f64>())
    };
    let ((distinct, error), (distinct_before, error_before)) = (trial(centred), trial(plain));
    let gains =
        distinct > distinct_before || (distinct == distinct_before && 4.0 * error < error_before);
    if gains { centred } else { plain }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stored(values: &[f64]) -> Vec<f64> {
        let units = choose_units(values);
        values.iter().map(|&value| units.restore(units.store(value))).collect()
    }

    #[test]
    fn ordinary_numbers_stay_plain() {
        for values in
            [&[0.1, 5.3, -2.7][..], &[50000.0, 50003.0], &[0.1, 0.1], &[f64::NAN], &[1e-9, 1e9]]
        {
            assert_eq!(choose_units(values), Units::PLAIN, "{values:?}");
        }
    }

    #[test]
    fn close_large_numbers_stay_apart_even_beside_a_zero() {
        let values = [1_700_050_000.0, 1_700_050_003.0, 1_700_050_002.0];
        assert_eq!(stored(&values), values);
        assert_eq!(stored(&[&values[..], &[0.0]].concat())[..3], values);
    }

    #[test]
    fn extreme_sizes_keep_seven_digits() {
        for values in [[1e-50, 3e-50, -2e-50], [1e90, 3e90, -2e90], [1e-310, 3e-310, 2e-310]] {
            for (kept, value) in stored(&values).into_iter().zip(values) {
                assert!((kept / value - 1.0).abs() < 1e-7, "{value:e} became {kept:e}");
            }
        }
    }
}
