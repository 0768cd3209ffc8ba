//! Metrics of predicted classes. They need only the confusion matrix's margins and diagonal.
//!
//! A ratio that the predictions leave at 0/0, such as precision when nothing is predicted
//! positive, counts as zero.

use super::{Metric, Weights, mean};

/// The weight of one class's rows.
#[derive(Clone, Copy, Default)]
struct Tally {
    actual: f64,
    predicted: f64,
    right: f64,
}

#[derive(Clone)]
pub(super) struct Confusion {
    classes: Vec<Tally>,
    total: f64,
    /// Set when there are two classes.
    pub positive: Option<usize>,
}

impl Confusion {
    pub fn new(
        truth: &[u32],
        predicted: &[u32],
        weights: Weights<'_>,
        count: usize,
        positive: Option<usize>,
    ) -> Self {
        let mut confusion = Self { classes: vec![Tally::default(); count], total: 0.0, positive };
        for (row, (&actual, &predicted)) in truth.iter().zip(predicted).enumerate() {
            confusion.add(actual, predicted, weights.of(row));
        }
        confusion
    }

    pub fn add(&mut self, actual: u32, predicted: u32, weight: f64) {
        self.total += weight;
        self.classes[predicted as usize].predicted += weight;
        self.classes[actual as usize].actual += weight;
        self.classes[actual as usize].right += if actual == predicted { weight } else { 0.0 };
    }

    /// The derivative of `metric` by the weight in a cell that has some, by a forward difference.
    pub fn slope(&self, metric: Metric, actual: u32, predicted: u32) -> f64 {
        let margin =
            self.classes[actual as usize].actual.min(self.classes[predicted as usize].predicted);
        let (step, mut moved) = (margin * 1e-6, self.clone());
        moved.add(actual, predicted, step);
        moved
            .score(metric)
            .zip(self.score(metric))
            .map_or(0.0, |(after, before)| (after - before) / step)
    }

    /// The classes that the truth has.
    pub fn true_classes(&self) -> impl Iterator<Item = usize> {
        (0..self.classes.len()).filter(|&class| self.classes[class].actual > 0.0)
    }

    pub fn score(&self, metric: Metric) -> Option<f64> {
        let total = self.total;
        let sum = |of: &dyn Fn(&Tally) -> f64| self.classes.iter().map(of).sum::<f64>();
        let accuracy = sum(&|class| class.right) / total;
        let by_chance = sum(&|class| (class.actual / total) * (class.predicted / total));
        if metric != Metric::Accuracy && !self.is_defined(metric) {
            return None;
        }
        Some(match metric {
            Metric::Accuracy => accuracy,
            Metric::BalancedAccuracy => mean(
                self.true_classes().map(|class| self.rate(Metric::Recall, self.classes[class])),
            ),
            Metric::Kappa => ratio(accuracy - by_chance, 1.0 - by_chance),
            Metric::Mcc => {
                let actual_spread = 1.0 - sum(&|class| (class.actual / total).powi(2));
                let predicted_spread = 1.0 - sum(&|class| (class.predicted / total).powi(2));
                ratio(accuracy - by_chance, (actual_spread * predicted_spread).sqrt())
            }
            _ => match self.positive {
                Some(positive) => self.rate(metric, self.classes[positive]),
                None => {
                    let occurs = |class: &&Tally| class.actual > 0.0 || class.predicted > 0.0;
                    mean(self.classes.iter().filter(occurs).map(|&class| self.rate(metric, class)))
                }
            },
        })
    }

    fn is_defined(&self, metric: Metric) -> bool {
        match (metric, self.positive) {
            (Metric::Recall | Metric::Fnr, Some(positive)) => self.classes[positive].actual > 0.0,
            (Metric::Specificity | Metric::Fpr, Some(positive)) => {
                self.classes[1 - positive].actual > 0.0
            }
            _ => self.true_classes().count() > 1,
        }
    }

    /// A rate of one class against the rest.
    fn rate(&self, metric: Metric, Tally { actual, predicted, right }: Tally) -> f64 {
        let (negatives, false_alarms) = (self.total - actual, predicted - right);
        let true_negatives = (negatives - false_alarms).max(0.0);
        let rate = match metric {
            Metric::Precision => ratio(right, predicted),
            Metric::Recall => ratio(right, actual),
            Metric::Fnr => 1.0 - ratio(right, actual),
            Metric::Specificity => ratio(true_negatives, negatives),
            Metric::Fpr => ratio(false_alarms, negatives),
            Metric::Npv => ratio(true_negatives, self.total - predicted),
            Metric::F1 => ratio(2.0 * right, actual + predicted),
            _ => panic!("{metric} does not score classes"),
        };
        rate.min(1.0)
    }
}

fn ratio(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}
