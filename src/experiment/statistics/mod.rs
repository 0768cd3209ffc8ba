//! Intervals, tests and corrections, on plain numbers.

mod ranks;
mod selection;
#[cfg(test)]
mod tests;

use statrs::distribution::{ContinuousCDF, StudentsT};

use crate::ops::vector::length;

pub(super) use ranks::{critical_difference, friedman};
pub(super) use selection::optimism;

/// A difference is called real when its p-value is below this, and intervals cover the rest.
pub const SIGNIFICANCE: f64 = 0.05;

/// The standard error of an estimate that follows Student's t.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Uncertainty {
    pub error: f64,
    /// The degrees of freedom: above zero.
    pub freedom: f64,
}

impl Uncertainty {
    /// Of the mean of two or more folds' scores, or of their differences. Folds share training rows,
    /// so the variance is widened by the ratio of test rows to training rows (Nadeau and Bengio, 2003).
    pub fn of_folds(scores: &[f64], test_per_train: f64) -> Self {
        let count = scores.len() as f64;
        let mean = scores.iter().sum::<f64>() / count;
        let deviation = length(scores.iter().map(|score| score - mean)) / (count - 1.0).sqrt();
        Self { error: deviation * (1.0 / count + test_per_train).sqrt(), freedom: count - 1.0 }
    }

    /// Of a score, or of a difference, from the influence on it of two or more independent units.
    pub fn of_units(influence: &[f64]) -> Self {
        let count = influence.len() as f64;
        let error = length(influence.iter().copied()) * (count / (count - 1.0)).sqrt();
        Self { error, freedom: count - 1.0 }
    }

    /// The same, with its error raised until its interval is as wide as that of `floor`.
    pub fn no_surer_than(self, floor: Self) -> Self {
        let least = floor.margin() / Self { error: 1.0, ..self }.margin();
        if least > self.error { Self { error: least, ..self } } else { self }
    }

    /// Half the width of the confidence interval.
    pub fn margin(self) -> f64 {
        self.error * self.distribution().inverse_cdf(1.0 - SIGNIFICANCE / 2.0)
    }

    /// The two-sided p-value of an observed `difference` if the true one is zero.
    pub fn p_value(self, difference: f64) -> f64 {
        match (difference / self.error).abs() {
            t if t.is_nan() => 1.0,
            t => 2.0 * self.distribution().sf(t),
        }
    }

    fn distribution(self) -> StudentsT {
        StudentsT::new(0.0, 1.0, self.freedom).expect("there is some freedom")
    }
}

/// Holm's (1979) adjustment of some of a `family` of p-values. Those left out are taken to be the
/// largest, which can only raise the others.
pub(super) fn holm(p_values: &[f64], family: usize) -> Vec<f64> {
    let mut order: Vec<usize> = (0..p_values.len()).collect();
    order.sort_by(|&a, &b| p_values[a].total_cmp(&p_values[b]));
    let (mut adjusted, mut floor) = (vec![0.0; p_values.len()], 0.0_f64);
    for (place, &test) in order.iter().enumerate() {
        floor = floor.max(p_values[test] * (family - place) as f64).min(1.0);
        adjusted[test] = floor;
    }
    adjusted
}

/// Whether two scores differ only by the order of a sum.
pub(super) fn is_tie(a: f64, b: f64) -> bool {
    a == b || (a - b).abs() <= 1e-12 * a.abs().min(b.abs())
}
