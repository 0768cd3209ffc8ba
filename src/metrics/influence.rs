//! How much each row moves a score (Hampel's empirical influence).
//!
//! A row's influence is its weight times the score's derivative by that weight. The influences sum
//! to zero, and the score of any resample is, to first order, the score plus the influences of the
//! rows drawn. That is exact for a mean such as accuracy, and for `auc` the influences are DeLong's
//! components. So one pass gives standard errors, paired tests and bootstraps for every metric.

use std::ops::Range;

use foldhash::fast::FixedState;
use ndarray::s;

use super::{Confusion, Metric, Soft, Truth, Weights, ranking, regression};
use crate::base::{Prediction, Target};

impl Truth {
    /// The influence of each of `rows` on `metric`, which must be defined on them.
    pub fn influence(
        &self,
        metric: Metric,
        prediction: &Prediction,
        rows: Range<usize>,
    ) -> Vec<f64> {
        let weights = self.weights_of(rows.clone());
        let mut slopes = match (&self.y, prediction) {
            (Target::Values(truth), Prediction::Values(values)) => {
                regression::slopes(metric, &truth[rows.clone()], &values[rows], weights)
            }
            (
                Target::Classes { labels, .. },
                Prediction::Classes { labels: said, probabilities },
            ) => {
                let (truth, said) = (&labels[rows.clone()], &said[rows.clone()]);
                let confusion = self.confusion(said, rows.clone());
                match probabilities.as_ref().filter(|_| metric.needs_probabilities()) {
                    Some(all) => Soft::new(truth, all.slice(s![rows, ..]), weights, &confusion)
                        .slopes(metric),
                    None => slopes_by_cell(metric, &confusion, truth, said, weights),
                }
            }
            _ => panic!("the prediction is of another task than the truth"),
        };
        slopes.iter_mut().enumerate().for_each(|(row, slope)| *slope *= weights.of(row));
        slopes
    }
}

/// Rows in one cell of the confusion matrix have one slope.
fn slopes_by_cell(
    metric: Metric,
    confusion: &Confusion,
    truth: &[u32],
    said: &[u32],
    weights: Weights<'_>,
) -> Vec<f64> {
    let mut known = std::collections::HashMap::with_hasher(FixedState::default());
    let slope = |(row, (&actual, &predicted)): (usize, (&u32, &u32))| match weights.of(row) > 0.0 {
        true => *(known.entry((actual, predicted)))
            .or_insert_with(|| confusion.slope(metric, actual, predicted)),
        false => 0.0,
    };
    truth.iter().zip(said).enumerate().map(slope).collect()
}

impl Soft<'_> {
    fn slopes(&self, metric: Metric) -> Vec<f64> {
        if matches!(metric, Metric::LogLoss | Metric::Brier) {
            return self.weights.slopes_of_mean(self.losses(metric).collect());
        }
        let (classes, mut slopes) = (self.ranked_classes(), vec![0.0; self.truth.len()]);
        for &class in classes {
            let order = ranking::order(self.probabilities.column(class), self.weights);
            let steps = ranking::steps(&order, self.truth, class as u32, self.weights);
            let of_steps = match metric {
                Metric::Auc => ranking::auc_slopes(&steps),
                _ => ranking::average_precision_slopes(&steps),
            };
            for (tied, slope) in ranking::ties(&order).zip(of_steps) {
                for &(_, row) in tied {
                    let is_positive = self.truth[row as usize] as usize == class;
                    let slope = if is_positive { slope.positive } else { slope.negative };
                    slopes[row as usize] += slope / classes.len() as f64;
                }
            }
        }
        slopes
    }
}

impl Weights<'_> {
    /// The derivative of the weighted mean of `values` by each weight.
    pub(super) fn slopes_of_mean(self, mut values: Vec<f64>) -> Vec<f64> {
        let mean = self.mean(values.iter().copied());
        let total = self.0.map_or(values.len() as f64, |weights| weights.iter().sum());
        values.iter_mut().for_each(|value| *value = (*value - mean) / total);
        values
    }
}
