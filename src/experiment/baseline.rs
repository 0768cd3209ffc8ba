//! The predictor that ignores the columns: the commonest class, or the mean.

use ndarray::Array2;

use crate::base::{Prediction, Target};
use crate::data::Labelled;
use crate::learners::Outputs;
use crate::pipeline::class_totals;

/// Its answer for each of `count` rows after seeing `train`. A tie goes to the first class.
pub(super) fn predict(
    data: &Labelled,
    train: &[u32],
    count: usize,
    outputs: Outputs,
) -> Prediction {
    match &data.y {
        Target::Classes { count: classes, .. } => {
            let totals = class_totals(data, train);
            let total: f64 = totals.iter().sum();
            let share = |class: usize| match total > 0.0 {
                true => totals[class] / total,
                false => 1.0 / *classes as f64,
            };
            let commonest = (0..*classes).rev().max_by(|&a, &b| totals[a].total_cmp(&totals[b]));
            Prediction::Classes {
                labels: vec![commonest.unwrap_or(0) as u32; count],
                probabilities: (outputs.probabilities)
                    .then(|| Array2::from_shape_fn((count, *classes), |(_, class)| share(class))),
            }
        }
        Target::Values(values) => {
            let (mut sum, mut total) = (0.0, 0.0);
            for &row in train {
                let weight = data.weights.as_ref().map_or(1.0, |weights| weights[row as usize]);
                sum += weight * values[row as usize];
                total += weight;
            }
            Prediction::Values(vec![if total > 0.0 { sum / total } else { 0.0 }; count])
        }
    }
}
