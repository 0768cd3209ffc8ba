//! Metrics of predicted numbers.

use super::{Metric, Weights};

pub(super) fn score(
    metric: Metric,
    truth: &[f64],
    predicted: &[f64],
    weights: Weights<'_>,
) -> Option<f64> {
    let errors = || truth.iter().zip(predicted).map(|(truth, predicted)| predicted - truth);
    match metric {
        Metric::Mae => Some(weights.mean(errors().map(f64::abs))),
        Metric::Rmse => Some(root_mean_square(errors(), weights)),
        Metric::R2 => {
            // Measured from one of its own values, a constant target has a spread of exactly zero.
            let anchor = truth[(0..truth.len()).find(|&row| weights.of(row) > 0.0)?];
            let offsets = truth.iter().map(|value| value - anchor);
            let mean = weights.mean(offsets.clone());
            let spread = root_mean_square(offsets.map(|offset| offset - mean), weights);
            (spread > 0.0).then(|| 1.0 - (root_mean_square(errors(), weights) / spread).powi(2))
        }
        _ => panic!("{metric} does not score numbers"),
    }
}

/// Scales before squaring, so that neither huge nor tiny values are lost.
fn root_mean_square(values: impl Iterator<Item = f64> + Clone, weights: Weights<'_>) -> f64 {
    let largest = values.clone().map(f64::abs).fold(f64::MIN_POSITIVE, f64::max);
    largest * weights.mean(values.map(|value| (value / largest).powi(2))).sqrt()
}
