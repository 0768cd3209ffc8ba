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
            let spread = root_mean_square(centred(truth, weights), weights);
            (spread > 0.0).then(|| 1.0 - (root_mean_square(errors(), weights) / spread).powi(2))
        }
        _ => panic!("{metric} does not score numbers"),
    }
}

/// The derivative of `metric` by each row's weight.
pub(super) fn slopes(
    metric: Metric,
    truth: &[f64],
    predicted: &[f64],
    weights: Weights<'_>,
) -> Vec<f64> {
    let errors = truth.iter().zip(predicted).map(|(truth, predicted)| predicted - truth);
    let rmse = root_mean_square(errors.clone(), weights).max(f64::MIN_POSITIVE);
    weights.slopes_of_mean(match metric {
        Metric::Mae => errors.map(f64::abs).collect(),
        Metric::Rmse => errors.map(|error| error / rmse * error / 2.0).collect(),
        _ => {
            let spread = root_mean_square(centred(truth, weights), weights);
            let gain = |(error, offset): (f64, f64)| {
                (rmse / spread * offset / spread).powi(2) - (error / spread).powi(2)
            };
            errors.zip(centred(truth, weights)).map(gain).collect()
        }
    })
}

/// The values less their mean.
fn centred(values: &[f64], weights: Weights<'_>) -> impl Iterator<Item = f64> + Clone {
    // Measured from one of its own values, a constant target has a spread of exactly zero.
    let anchor = values[(0..values.len()).find(|&row| weights.of(row) > 0.0).unwrap_or(0)];
    let mean = weights.mean(values.iter().map(|value| value - anchor));
    values.iter().map(move |value| value - anchor - mean)
}

/// Scales before squaring, so that neither huge nor tiny values are lost.
fn root_mean_square(values: impl Iterator<Item = f64> + Clone, weights: Weights<'_>) -> f64 {
    let largest = values.clone().map(f64::abs).fold(f64::MIN_POSITIVE, f64::max);
    largest * weights.mean(values.map(|value| (value / largest).powi(2))).sqrt()
}
