//! Out-of-fold predictions, gathered and scored.
//!
//! The test rows of all folds are laid end to end, so that each fold and each repeat is a range.

use std::ops::Range;

use ndarray::{Array2, s};

use super::{FoldScores, Spread};
use crate::base::split::Folds;
use crate::base::{Error, Prediction, Result, Target};
use crate::data::{Dataset, Labelled};
use crate::learners::{Fitted, Outputs, Seconds};
use crate::metrics::{Metric, Truth};
use crate::solvers::LossCurve;

/// One fold of one repeat.
pub(super) struct Slot {
    pub repeat: usize,
    pub fold: usize,
    /// Where its test rows lie among all.
    pub span: Range<usize>,
}

/// A data set's test rows, fold after fold.
pub(super) struct Layout<'a> {
    /// The rows that are tested: the data set's own test rows, or else its main ones.
    pub tested: &'a Labelled,
    /// Each place's row in `tested`.
    pub rows: Vec<u32>,
    pub slots: Vec<Slot>,
    pub truth: Truth,
    pub outputs: Outputs,
    metrics: &'a [Metric],
    /// For each metric, whether it is computed per repeat rather than per fold.
    is_pooled: Vec<bool>,
}

/// One candidate's answers for every place of a [`Layout`].
pub(super) struct Answers {
    pub prediction: Prediction,
    /// What each fold took, once it has answered.
    seconds: Vec<Option<Seconds>>,
    /// Each fold's loss curves.
    curves: Vec<Vec<LossCurve>>,
    /// The first fold that failed, and why.
    pub failure: Option<(usize, Error)>,
    /// The first fold whose fit did not converge, and why.
    pub unconverged: Option<(usize, String)>,
}

impl<'a> Layout<'a> {
    pub fn new(dataset: &'a Dataset, repeats: &[Folds], metrics: &'a [Metric]) -> Self {
        let tested = dataset.test.as_ref().unwrap_or(&dataset.rows);
        let (mut rows, mut slots) = (Vec::new(), Vec::new());
        for (repeat, folds) in repeats.iter().enumerate() {
            for fold in 0..folds.count() {
                let start = rows.len();
                rows.extend_from_slice(folds.test(fold));
                slots.push(Slot { repeat, fold, span: start..rows.len() });
            }
        }
        let weights = (tested.weights.as_ref())
            .map(|weights| rows.iter().map(|&row| weights[row as usize]).collect());
        let truth = Truth::new(tested.y.select(&rows), weights, &dataset.schema.outcome);
        let outputs = Outputs::for_metrics(metrics);
        let is_pooled = vec![false; metrics.len()];
        Self { tested, rows, slots, truth, outputs, metrics, is_pooled }
    }

    /// Settles which metrics are pooled, from any model's answers, and returns them.
    pub fn choose_pooled(&mut self, answers: &Answers) -> Vec<Metric> {
        if self.slots.iter().all(|slot| slot.fold == 0) {
            return Vec::new();
        }
        for slot in &self.slots {
            let scores = self.truth.score(self.metrics, &answers.prediction, slot.span.clone());
            for (is_pooled, score) in self.is_pooled.iter_mut().zip(scores) {
                // Averaging one-row folds would turn rmse into mae, and would drop the row weights.
                *is_pooled |= score.is_none() || slot.span.len() == 1;
            }
        }
        self.metrics.iter().zip(&self.is_pooled).filter(|it| *it.1).map(|it| *it.0).collect()
    }

    /// Room for one candidate's answers.
    pub fn blank(&self) -> Answers {
        let rows = self.rows.len();
        let prediction = match self.truth.y {
            Target::Classes { count, .. } => Prediction::Classes {
                labels: vec![0; rows],
                probabilities: self.outputs.probabilities.then(|| Array2::zeros((rows, count))),
            },
            Target::Values(_) => Prediction::Values(vec![0.0; rows]),
        };
        Answers {
            prediction,
            seconds: vec![None; self.slots.len()],
            curves: vec![Vec::new(); self.slots.len()],
            failure: None,
            unconverged: None,
        }
    }

    /// The bytes of one candidate's answer for one row.
    pub fn answer_bytes(&self) -> usize {
        match self.truth.y {
            Target::Classes { count, .. } if self.outputs.probabilities => 4 + 8 * count,
            _ => 8,
        }
    }

    /// A candidate's scores on each fold. A failed one has none on any.
    pub fn fold_scores(&self, answers: &Answers) -> Vec<FoldScores> {
        let scored = |(index, slot): (usize, &Slot)| FoldScores {
            repeat: slot.repeat + 1,
            fold: slot.fold + 1,
            rows: slot.span.len(),
            scores: match answers.failure {
                None => self.truth.score(self.metrics, &answers.prediction, slot.span.clone()),
                Some(_) => vec![None; self.metrics.len()],
            },
            seconds: answers.seconds[index].unwrap_or_default(),
            curves: answers.curves[index].clone(),
        };
        self.slots.iter().enumerate().map(scored).collect()
    }

    /// Each metric over the `folds` of a candidate that did not fail.
    pub fn spreads(&self, answers: &Answers, folds: &[FoldScores]) -> Vec<(Metric, Spread)> {
        let of_repeat = |metric: Metric, slots: &[Slot]| {
            let span = slots[0].span.start..slots[slots.len() - 1].span.end;
            self.truth.score(&[metric], &answers.prediction, span)[0]
        };
        let spread = |(index, &metric): (usize, &Metric)| {
            let repeats = self.slots.chunk_by(|a, b| a.repeat == b.repeat);
            match self.is_pooled[index] {
                true => (metric, Spread::of(repeats.filter_map(|slots| of_repeat(metric, slots)))),
                false => (metric, Spread::of(folds.iter().filter_map(|fold| fold.scores[index]))),
            }
        };
        self.metrics.iter().enumerate().map(spread).collect()
    }
}

impl Answers {
    /// Takes the result of the layout's `index`th fold.
    pub fn put(&mut self, layout: &Layout<'_>, index: usize, result: Result<Fitted>) {
        let span = layout.slots[index].span.clone();
        match result.and_then(|fitted| self.copy(span, &fitted.prediction).map(|()| fitted)) {
            Ok(Fitted { seconds, unconverged, curves, .. }) => {
                self.curves[index] = curves;
                self.seconds[index] = Some(seconds);
                if let Some(reason) = unconverged {
                    keep_first(&mut self.unconverged, index, reason);
                }
            }
            Err(error) => keep_first(&mut self.failure, index, error),
        }
    }

    /// Whether the `index`th fold has given its predictions.
    pub fn has(&self, index: usize) -> bool {
        self.seconds[index].is_some()
    }

    fn copy(&mut self, span: Range<usize>, part: &Prediction) -> Result<()> {
        part.check_finite()?;
        match (&mut self.prediction, part) {
            (Prediction::Values(all), Prediction::Values(part)) if part.len() == span.len() => {
                all[span].copy_from_slice(part);
            }
            (
                Prediction::Classes { labels: all, probabilities: room },
                Prediction::Classes { labels, probabilities },
            ) if labels.len() == span.len() && (room.is_none() || probabilities.is_some()) => {
                all[span.clone()].copy_from_slice(labels);
                if let (Some(all), Some(part)) = (room, probabilities) {
                    all.slice_mut(s![span, ..]).assign(part);
                }
            }
            _ => return Err(Error::failed("the learner did not answer what it was asked")),
        }
        Ok(())
    }
}

/// Folds finish in any order, but what is reported must not depend on it.
fn keep_first<T>(kept: &mut Option<(usize, T)>, fold: usize, reason: T) {
    if kept.as_ref().is_none_or(|(first, _)| fold < *first) {
        *kept = Some((fold, reason));
    }
}
