//! The weighted mean of several models' answers.

use ndarray::Array2;

use crate::base::Prediction;
use crate::learners::Outputs;
use crate::learners::scores::from_shares;

/// Sums so far, for each row.
pub struct Average {
    sums: Array2<f64>,
    weight: f64,
    classes: usize,
}

impl Average {
    /// For a number, there are no `classes`.
    pub fn new(rows: usize, classes: usize) -> Self {
        Self { sums: Array2::zeros((rows, classes.max(1))), weight: 0.0, classes }
    }

    /// Counts a model's numbers or probabilities, or if it gave none, its classes.
    pub fn add(&mut self, said: &Prediction, weight: f64) {
        self.weight += weight;
        match said {
            Prediction::Classes { labels, probabilities: None } => {
                (0..).zip(labels).for_each(|(row, &it)| self.sums[(row, it as usize)] += weight);
            }
            _ => self.sums.scaled_add(weight, &said.soft()),
        }
    }

    pub fn prediction(&self, outputs: Outputs) -> Prediction {
        if self.classes == 0 {
            return Prediction::Values(self.sums.iter().map(|sum| sum / self.weight).collect());
        }
        from_shares(self.sums.nrows(), self.classes, outputs, |row, shares| {
            shares.iter_mut().zip(self.sums.row(row)).for_each(|(share, &sum)| *share = sum);
        })
    }
}
