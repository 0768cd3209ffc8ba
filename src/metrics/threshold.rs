//! Predicting a class from a probability that is not one half, and finding the best such one.

use ndarray::{ArrayView1, ArrayView2};

use super::{Metric, Truth};
use crate::base::{Prediction, Target};

/// A row gets `class` if that has at least this `probability`, and else the likeliest other one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Threshold {
    /// The positive class.
    pub class: usize,
    /// From 0 to 1.
    pub probability: f64,
}

impl Threshold {
    /// Replaces the classes of a prediction that has probabilities.
    pub fn apply(self, prediction: &mut Prediction) {
        let Prediction::Classes { labels, probabilities: Some(all) } = prediction else { return };
        for (label, shares) in labels.iter_mut().zip(all.rows()) {
            let is_reached = shares[self.class] >= self.probability;
            *label = if is_reached { self.class as u32 } else { rival(shares, self.class) };
        }
    }

    /// The one under which `metric` is best. It lies halfway between two rows' probabilities, and of
    /// equally good ones it is the nearest to one half.
    pub fn best(metric: Metric, truth: &Truth, probabilities: ArrayView2<'_, f64>) -> Self {
        let (class, rows) = (truth.positive as usize, truth.y.rows());
        let mut best = (f64::NEG_INFINITY, 0.5);
        let Target::Classes { labels, .. } = &truth.y else {
            return Self { class, probability: best.1 };
        };
        let (own, weights) = (probabilities.column(class), truth.weights_of(0..rows));
        let rivals: Vec<u32> =
            probabilities.rows().into_iter().map(|it| rival(it, class)).collect();
        let mut confusion = truth.confusion(&rivals, 0..rows);
        let mut order: Vec<usize> = (0..rows).collect();
        order.sort_by(|&a, &b| own[b].total_cmp(&own[a]));
        let mut above = 1.0;
        for place in 0..=rows {
            let below = order.get(place).map_or(0.0, |&row| own[row]);
            if let Some(score) = (below < above).then(|| confusion.score(metric)).flatten() {
                let score = metric.sign() * score;
                let cut = below.midpoint(above).max(below.next_up());
                let is_nearer = (cut - 0.5).abs() < (best.1 - 0.5_f64).abs();
                if score > best.0 + 1e-12 || score > best.0 - 1e-12 && is_nearer {
                    best = (score, cut);
                }
            }
            if let Some(&row) = order.get(place) {
                confusion.add(labels[row], rivals[row], -weights.of(row));
                confusion.add(labels[row], class as u32, weights.of(row));
            }
            above = below;
        }
        Self { class, probability: best.1 }
    }
}

/// The likeliest class besides `class`, or the first of equals.
fn rival(shares: ArrayView1<'_, f64>, class: usize) -> u32 {
    let others = (0..shares.len()).filter(|&other| other != class);
    others.reduce(|best, it| if shares[it] > shares[best] { it } else { best }).unwrap_or(class)
        as u32
}
