//! Scores from predictions, with row weights. The conventions are scikit-learn's.
//!
//! Whether a metric is defined on some rows depends on their true outcomes alone, never on the
//! predictions, so every model is scored on the same folds in the same way.

mod confusion;
mod curves;
mod influence;
mod ranking;
mod regression;
mod threshold;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use ndarray::{ArrayView2, s};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::confusion::Confusion;
pub use self::curves::Curves;
pub use self::threshold::Threshold;
use crate::base::{Prediction, Target, Task};
use crate::data::Outcome;

/// A measure of how good predictions are.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema, clap::ValueEnum,
)]
#[serde(rename_all = "snake_case")]
#[value(rename_all = "snake_case")]
pub enum Metric {
    /// The share of rows predicted rightly.
    Accuracy,
    /// The mean of the classes' recalls.
    BalancedAccuracy,
    /// The share of predicted positives that are positive.
    Precision,
    /// The share of positives that are found.
    Recall,
    /// The share of negatives that are predicted negative.
    Specificity,
    /// The share of predicted negatives that are negative.
    Npv,
    /// The share of negatives that are predicted positive.
    Fpr,
    /// The share of positives that are missed.
    Fnr,
    /// The harmonic mean of precision and recall.
    F1,
    /// Matthews' correlation coefficient.
    Mcc,
    /// Cohen's kappa.
    Kappa,
    /// The area under the ROC curve.
    Auc,
    /// The mean of the precisions at which the positives are found.
    AveragePrecision,
    /// The mean of minus the natural logarithm of the true class's probability.
    LogLoss,
    /// The mean squared error of the probabilities.
    Brier,
    /// The root of the mean squared error.
    Rmse,
    /// The mean absolute error.
    Mae,
    /// The share of the target's variance that is explained.
    R2,
}

impl Metric {
    /// The metrics used when none are chosen.
    pub fn defaults(task: Task) -> Vec<Self> {
        match task {
            Task::Classification => vec![Self::Accuracy, Self::BalancedAccuracy, Self::F1],
            Task::Regression => vec![Self::Rmse, Self::Mae, Self::R2],
        }
    }

    /// The kind of target that it scores.
    pub fn task(self) -> Task {
        match self {
            Self::Rmse | Self::Mae | Self::R2 => Task::Regression,
            _ => Task::Classification,
        }
    }

    /// Whether it scores probabilities rather than classes or values.
    pub fn needs_probabilities(self) -> bool {
        matches!(self, Self::Auc | Self::AveragePrecision | Self::LogLoss | Self::Brier)
    }

    /// Whether a better model has a lower score.
    pub fn lower_is_better(self) -> bool {
        matches!(self, Self::Fpr | Self::Fnr | Self::LogLoss | Self::Brier | Self::Rmse | Self::Mae)
    }

    /// The factor that makes a better score the higher one.
    pub fn sign(self) -> f64 {
        if self.lower_is_better() { -1.0 } else { 1.0 }
    }

    /// The lowest and the highest score that there can be.
    pub fn bounds(self) -> (f64, f64) {
        match self {
            Self::Mcc | Self::Kappa => (-1.0, 1.0),
            Self::Brier => (0.0, 2.0),
            Self::LogLoss | Self::Rmse | Self::Mae => (0.0, f64::INFINITY),
            Self::R2 => (f64::NEG_INFINITY, 1.0),
            _ => (0.0, 1.0),
        }
    }
}

impl fmt::Display for Metric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// What predictions are scored against.
#[derive(Clone, Debug)]
pub struct Truth {
    /// Each row's outcome.
    pub y: Target,
    /// Each row's weight.
    pub weights: Option<Arc<[f64]>>,
    /// The class that counts as positive when there are two. With more, each takes its turn and
    /// the scores are averaged.
    pub positive: u32,
}

impl Truth {
    /// Outcomes with their weights, under what the schema says of the target.
    pub fn new(y: Target, weights: Option<Arc<[f64]>>, outcome: &Outcome) -> Self {
        let positive = match outcome {
            Outcome::Classes { positive, .. } => *positive,
            Outcome::Values => 0,
        };
        Self { y, weights, positive }
    }

    fn weights_of(&self, rows: Range<usize>) -> Weights<'_> {
        Weights(self.weights.as_ref().map(|weights| &weights[rows]))
    }

    /// How the classes that were `said` for `rows` compare with the true ones.
    fn confusion(&self, said: &[u32], rows: Range<usize>) -> Confusion {
        let Target::Classes { labels, count } = &self.y else { panic!("numbers have no classes") };
        let positive = (*count == 2).then_some(self.positive as usize);
        Confusion::new(&labels[rows.clone()], said, self.weights_of(rows), *count, positive)
    }

    /// Whether `metric` has a value on `rows`, which no prediction can change.
    pub fn defines(&self, metric: Metric, rows: Range<usize>) -> bool {
        let weights = self.weights_of(rows.clone());
        !weights.are_all_zero()
            && match &self.y {
                Target::Values(values) => {
                    regression::score(metric, &values[rows.clone()], &values[rows], weights)
                        .is_some()
                }
                Target::Classes { labels, .. } => {
                    let confusion = self.confusion(&labels[rows.clone()], rows);
                    match metric {
                        Metric::LogLoss | Metric::Brier => true,
                        Metric::Auc | Metric::AveragePrecision => {
                            confusion.true_classes().count() > 1
                        }
                        _ => confusion.score(metric).is_some(),
                    }
                }
            }
    }

    /// Each metric on `rows` of the truth and of `prediction`, or `None` where it is undefined.
    ///
    /// # Panics
    /// If `prediction` is of another task, or lacks probabilities that a metric needs.
    pub fn score(
        &self,
        metrics: &[Metric],
        prediction: &Prediction,
        rows: Range<usize>,
    ) -> Vec<Option<f64>> {
        let weights = self.weights_of(rows.clone());
        if weights.are_all_zero() {
            return vec![None; metrics.len()];
        }
        match (&self.y, prediction) {
            (Target::Values(truth), Prediction::Values(values)) => {
                let (truth, values) = (&truth[rows.clone()], &values[rows]);
                metrics.iter().map(|&m| regression::score(m, truth, values, weights)).collect()
            }
            (Target::Classes { labels, .. }, Prediction::Classes { labels: said, .. }) => {
                let confusion = self.confusion(&said[rows.clone()], rows.clone());
                let scored = |&metric: &Metric| {
                    if !metric.needs_probabilities() {
                        return confusion.score(metric);
                    }
                    let probabilities = prediction.soft().slice_move(s![rows.clone(), ..]);
                    Soft::new(&labels[rows.clone()], probabilities, weights, &confusion)
                        .score(metric)
                };
                metrics.iter().map(scored).collect()
            }
            _ => panic!("the prediction is of another task than the truth"),
        }
    }
}

#[derive(Clone, Copy)]
struct Weights<'a>(Option<&'a [f64]>);

impl Weights<'_> {
    fn are_all_zero(self) -> bool {
        self.0.is_some_and(|weights| weights.iter().all(|&weight| weight == 0.0))
    }

    fn of(self, row: usize) -> f64 {
        self.0.map_or(1.0, |weights| weights[row])
    }

    /// The weighted mean of one value per row.
    fn mean(self, values: impl Iterator<Item = f64>) -> f64 {
        let (mut sum, mut total) = (0.0, 0.0);
        for (row, value) in values.enumerate() {
            sum += self.of(row) * value;
            total += self.of(row);
        }
        sum / total
    }
}

fn mean(values: impl Iterator<Item = f64>) -> f64 {
    Weights(None).mean(values)
}

/// Predicted probabilities beside the true classes.
struct Soft<'a> {
    truth: &'a [u32],
    probabilities: ArrayView2<'a, f64>,
    weights: Weights<'a>,
    positive: Option<usize>,
    /// The classes that the truth has.
    present: Vec<usize>,
}

impl<'a> Soft<'a> {
    /// `confusion` is that of the same rows.
    fn new(
        truth: &'a [u32],
        probabilities: ArrayView2<'a, f64>,
        weights: Weights<'a>,
        confusion: &Confusion,
    ) -> Self {
        let (positive, present) = (confusion.positive, confusion.true_classes().collect());
        Self { truth, probabilities, weights, positive, present }
    }

    fn score(&self, metric: Metric) -> Option<f64> {
        match metric {
            Metric::LogLoss | Metric::Brier => Some(self.weights.mean(self.losses(metric))),
            _ if self.present.len() < 2 => None,
            _ => Some(mean(self.ranked_classes().iter().map(|&class| {
                let order = ranking::order(self.probabilities.column(class), self.weights);
                let steps = ranking::steps(&order, self.truth, class as u32, self.weights);
                match metric {
                    Metric::Auc => ranking::auc(&steps),
                    _ => ranking::average_precision(&steps),
                }
            }))),
        }
    }

    /// Each row's `log_loss` or `brier`.
    fn losses(&self, metric: Metric) -> impl Iterator<Item = f64> {
        // With two classes the custom is to count the error once, not once for each.
        let share = if self.positive.is_some() { 0.5 } else { 1.0 };
        self.truth.iter().zip(self.probabilities.rows()).map(move |(&class, p)| {
            let class = class as usize;
            let gap = |(other, p): (usize, &f64)| (p - f64::from(other == class)).powi(2);
            match metric {
                Metric::LogLoss => p[class].clamp(f64::EPSILON, 1.0).recip().ln(),
                _ => share * p.iter().enumerate().map(gap).sum::<f64>(),
            }
        })
    }

    /// The classes that take a turn as the positive one.
    fn ranked_classes(&self) -> &[usize] {
        self.positive.as_ref().map_or(&self.present, std::slice::from_ref)
    }
}
