//! Out-of-fold predictions, gathered and scored.
//!
//! The test rows of all folds are laid end to end, so that each fold and each repeat is a range.

use std::ops::Range;

use super::Spread;
use super::fitter::Split;
use crate::base::{Prediction, picked};
use crate::data::{Labelled, Outcome};
use crate::learners::Outputs;
use crate::metrics::{Metric, Truth};

/// One fold of one repeat.
#[derive(Clone, Debug)]
pub(super) struct Slot {
    /// The repeat, from 0.
    pub repeat: usize,
    /// The fold within it, from 0.
    pub fold: usize,
    /// Where its test rows lie among all.
    pub span: Range<usize>,
    /// How many different rows it trains on.
    pub trained: usize,
}

/// A data set's test rows, fold after fold.
#[derive(Debug)]
pub(super) struct Layout {
    /// The folds.
    pub slots: Vec<Slot>,
    /// Each place's row among the data rows of its file, from 0.
    pub rows: Vec<u32>,
    /// Each place's outcome and weight.
    pub truth: Truth,
    /// Each place's group, if rows come in groups.
    pub groups: Option<Vec<u32>>,
    pub metrics: Vec<Metric>,
    /// The metrics that are computed per repeat rather than per fold.
    pub pooled: Vec<Metric>,
}

/// The bytes of one candidate's answer for one row.
pub(super) fn answer_bytes(classes: usize, outputs: Outputs) -> usize {
    if outputs.probabilities { 4 + 8 * classes } else { 8 }
}

impl Layout {
    /// The test rows of `splits` in `tested`. A first fold begins a new repeat.
    pub fn new(
        tested: &Labelled,
        outcome: &Outcome,
        splits: &[Split<'_>],
        metrics: &[Metric],
    ) -> Self {
        let (mut rows, mut slots, mut repeats) = (Vec::new(), Vec::new(), 0);
        for split @ &Split { folds, fold, .. } in splits {
            let start = rows.len();
            rows.extend_from_slice(&split.test());
            repeats += usize::from(fold == 0);
            let trained = folds.different_training_rows(fold);
            slots.push(Slot { repeat: repeats - 1, fold, span: start..rows.len(), trained });
        }
        let weights = tested.weights.as_ref().map(|all| picked(all, &rows));
        let mut layout = Self {
            slots,
            truth: Truth::new(tested.y.select(&rows), weights, outcome),
            groups: tested.groups.as_ref().map(|all| picked(all, &rows)),
            rows: tested.source_rows.as_ref().map(|all| picked(all, &rows)).unwrap_or(rows),
            metrics: metrics.to_vec(),
            pooled: Vec::new(),
        };
        if layout.slots.iter().any(|slot| slot.fold > 0) {
            // Averaging one-row folds would turn rmse into mae, and would drop the row weights.
            let suits = |metric, span: &Range<usize>| {
                span.len() > 1 && layout.truth.defines(metric, span.clone())
            };
            let needs_pooling =
                |&metric: &Metric| !layout.slots.iter().all(|it| suits(metric, &it.span));
            layout.pooled = metrics.iter().copied().filter(needs_pooling).collect();
        }
        layout
    }

    /// What the metrics need of a prediction.
    pub fn outputs(&self) -> Outputs {
        Outputs::for_metrics(&self.metrics)
    }

    /// The places of each repeat.
    pub fn repeats(&self) -> impl Iterator<Item = Range<usize>> {
        let repeats = self.slots.chunk_by(|a, b| a.repeat == b.repeat);
        repeats.map(|slots| slots[0].span.start..slots[slots.len() - 1].span.end)
    }

    /// Room for one candidate's predictions.
    pub fn blank(&self) -> Prediction {
        Prediction::blank(self.rows.len(), self.truth.y.classes(), self.outputs().probabilities)
    }

    /// Copies the predictions for the `slot`th fold to their place among `all`.
    pub fn fill(&self, all: &mut Prediction, slot: usize, part: &Prediction) {
        all.place(self.slots[slot].span.clone(), part);
    }

    /// Each metric on each fold.
    pub fn fold_scores(&self, prediction: &Prediction) -> Vec<Vec<Option<f64>>> {
        let scores = |slot: &Slot| self.truth.score(&self.metrics, prediction, slot.span.clone());
        self.slots.iter().map(scores).collect()
    }

    /// Each metric over the `folds`, or over the repeats if it is pooled.
    pub fn spreads(
        &self,
        prediction: &Prediction,
        folds: &[Vec<Option<f64>>],
    ) -> Vec<(Metric, Spread)> {
        let spread = |(index, &metric): (usize, &Metric)| {
            let of_repeat = |span| self.truth.score(&[metric], prediction, span)[0];
            match self.pooled.contains(&metric) {
                true => (metric, Spread::of(self.repeats().filter_map(of_repeat))),
                false => (metric, Spread::of(folds.iter().filter_map(|scores| scores[index]))),
            }
        };
        self.metrics.iter().enumerate().map(spread).collect()
    }

    /// The first metric's mean, signed so that higher is better.
    pub fn merit(&self, prediction: &Prediction) -> Option<f64> {
        let (metric, spread) = self.spreads(prediction, &self.fold_scores(prediction))[0];
        Some(metric.sign() * spread.mean?).filter(|merit| merit.is_finite())
    }
}
