//! How sure one can be of a score: what varies independently in it, and by how much.

use std::collections::HashSet;
use std::ops::Range;

use super::Test;
use super::scoring::Layout;
use super::statistics::{SIGNIFICANCE, Uncertainty};
use crate::base::{Prediction, Target};
use crate::metrics::Metric;
use crate::ops::vector::difference;

/// The bias correction resamples this many blocks of rows.
const BLOCKS: usize = 128;
/// Beside the folds' scores, the rows' influence is kept in at most this many blocks. It is a prime,
/// so that the rows of a block do not all have the same place in their folds.
const FINE_BLOCKS: usize = 65_521;

/// Weighs predictions of one data set's test rows by its ranking metric.
pub(super) struct Scales<'a> {
    layout: &'a Layout,
    metric: Metric,
    /// The places whose scores are averaged: the folds, or the repeats if the metric is pooled.
    spans: Vec<Range<usize>>,
    /// Those of them that differ in their rows.
    folds: Vec<Range<usize>>,
    /// Each place's row, or its group, numbered from zero.
    units: Vec<u32>,
    unit_count: usize,
    pub test: Option<Test>,
}

/// What varies independently in a score, or in the difference between two.
#[derive(Default)]
pub(super) struct Evidence {
    /// Each fold's score, if the test is on those.
    folds: Vec<f64>,
    /// The influence of each row or group, or beside `folds`, of up to [`FINE_BLOCKS`] blocks of them.
    units: Vec<f64>,
}

impl Evidence {
    pub fn less(&self, other: &Self) -> Self {
        Self {
            folds: difference(&self.folds, &other.folds),
            units: difference(&self.units, &other.units),
        }
    }
}

impl<'a> Scales<'a> {
    pub fn new(layout: &'a Layout) -> Self {
        let metric = layout.metrics[0];
        let is_pooled = layout.pooled.contains(&metric);
        let mut spans: Vec<_> = match is_pooled {
            true => layout.repeats().collect(),
            false => layout.slots.iter().map(|slot| slot.span.clone()).collect(),
        };
        spans.retain(|span| layout.truth.defines(metric, span.clone()));

        let keys = layout.groups.as_ref().unwrap_or(&layout.rows);
        let mut numbers = vec![None; keys.iter().max().map_or(0, |&key| key as usize + 1)];
        let mut unit_count = 0;
        let number = |&key: &u32| {
            *numbers[key as usize].get_or_insert_with(|| {
                unit_count += 1;
                unit_count as u32 - 1
            })
        };
        let units = keys.iter().map(number).collect();
        // With few rows or groups, repeats draw the same folds again, and add no evidence.
        let mut seen = HashSet::new();
        let is_new = |span: &&Range<usize>| seen.insert(&layout.rows[(*span).clone()]);
        let folds: Vec<_> = spans.iter().filter(is_new).cloned().collect();
        let test = match folds.len() {
            _ if unit_count < 2 || !has_enough_rows(layout) => None,
            0 => None,
            2.. if !is_pooled => Some(Test::CorrectedResampled),
            _ => Some(Test::PairedRows),
        };
        Self { layout, metric, spans, folds, units, unit_count, test }
    }

    /// The influence of each block of rows on the score, signed so that higher is better.
    pub fn blocks(&self, prediction: &Prediction) -> Vec<f64> {
        let mut blocks = self.influence(prediction, self.unit_count.min(BLOCKS));
        blocks.iter_mut().for_each(|block| *block *= self.metric.sign());
        blocks
    }

    /// The gap that luck seldom passes between two scores with these [`Scales::blocks`].
    pub fn noise(&self, a: &[f64], b: &[f64]) -> f64 {
        self.test.map_or(f64::INFINITY, |_| self.widened(&difference(a, b)).margin())
    }

    /// What the test compares.
    pub fn evidence(&self, prediction: &Prediction) -> Evidence {
        let score = |span: &Range<usize>| {
            self.layout.truth.score(&[self.metric], prediction, span.clone())[0]
        };
        match self.test {
            Some(Test::CorrectedResampled) => Evidence {
                folds: self.folds.iter().filter_map(score).collect(),
                units: self.influence(prediction, self.unit_count.min(FINE_BLOCKS)),
            },
            _ => Evidence { folds: Vec::new(), units: self.influence(prediction, self.unit_count) },
        }
    }

    /// Of a score with this `evidence`, or of a difference between two. A `correction` for a
    /// grid's choice is itself an estimate, and widens the interval by about its own size.
    pub fn uncertainty(
        &self,
        Evidence { folds, units }: &Evidence,
        correction: f64,
    ) -> Option<Uncertainty> {
        let mut uncertainty = match self.test? {
            Test::CorrectedResampled => {
                let mut of_folds = Uncertainty::of_folds(folds, self.test_per_train());
                of_folds.freedom = of_folds.freedom.min((self.unit_count - 1) as f64);
                // Folds can agree by luck or by being stratified, but are no surer than their rows.
                of_folds.no_surer_than(Uncertainty::of_units(units))
            }
            Test::PairedRows => self.widened(units),
        };
        uncertainty.error += correction / 2.0;
        Some(uncertainty).filter(|it| it.error.is_finite())
    }

    /// The least margin of a model's score. A perfect one does not vary among the rows, but they may
    /// all have missed a share of others on which it fails (Clopper and Pearson, 1934).
    pub fn least_margin(&self) -> f64 {
        let (least, most) = self.metric.bounds();
        let unseen = 1.0 - (SIGNIFICANCE / 2.0).powf((self.unit_count as f64).recip());
        if (most - least).is_finite() { unseen * (most - least) } else { 0.0 }
    }

    /// Of rows with this `influence`. Fits that overlap, as folds do, get the same widening.
    fn widened(&self, influence: &[f64]) -> Uncertainty {
        let (mut uncertainty, folds) = (Uncertainty::of_units(influence), self.layout.slots.len());
        if folds > 1 {
            let folds_per_repeat = folds as f64 / self.layout.repeats().count() as f64;
            uncertainty.error *= (1.0 + folds_per_repeat * self.test_per_train()).sqrt();
        }
        uncertainty
    }

    fn test_per_train(&self) -> f64 {
        let trained: usize = self.layout.slots.iter().map(|slot| slot.trained).sum();
        self.layout.rows.len() as f64 / trained as f64
    }

    /// The rows' influence on the mean score, dealt by unit into `count` sums.
    fn influence(&self, prediction: &Prediction, count: usize) -> Vec<f64> {
        let (mut sums, share) = (vec![0.0; count], (self.spans.len() as f64).recip());
        for span in &self.spans {
            let influence = self.layout.truth.influence(self.metric, prediction, span.clone());
            for (&unit, influence) in self.units[span.clone()].iter().zip(influence) {
                sums[(unit % count as u32) as usize] += share * influence;
            }
        }
        sums
    }
}

/// Whether the test rows show enough of how a score varies: five rows of each of two classes, or
/// ten numbers that are not all the same.
fn has_enough_rows(Layout { rows, truth, .. }: &Layout) -> bool {
    const LEAST: usize = 5;
    let weighs = |place: &usize| truth.weights.as_ref().is_none_or(|weights| weights[*place] > 0.0);
    let mut places = (0..rows.len()).filter(weighs);
    match &truth.y {
        Target::Classes { labels, count } => {
            let (mut seen, mut full) = (vec![Vec::new(); *count], 0);
            places.any(|place| {
                let own = &mut seen[labels[place] as usize];
                if own.len() < LEAST && !own.contains(&rows[place]) {
                    own.push(rows[place]);
                    full += usize::from(own.len() == LEAST);
                }
                full == 2
            })
        }
        Target::Values(_) => {
            let mut seen = HashSet::new();
            places.any(|place| seen.insert(rows[place]) && seen.len() == 2 * LEAST)
                && truth.defines(Metric::R2, 0..rows.len())
        }
    }
}
