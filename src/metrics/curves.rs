//! ROC, precision-recall and calibration curves.

use ndarray::Array2;

use super::{Truth, ranking};
use crate::base::Target;

/// A curve keeps a point only once it has moved this far, which no screen would show.
const FINEST: f64 = 0.004;
/// Past this, a curve is drawn from evenly spaced rows.
const MOST_CASES: usize = 1 << 20;
const CALIBRATION_BINS: usize = 10;
/// A share of fewer cases is mostly noise, so such a bin takes in the next.
const LEAST_BIN_CASES: f64 = 20.0;

/// How probabilities of one class compare with the truth.
#[derive(Clone, Debug, PartialEq)]
pub struct Curves {
    /// False-positive rate and recall, from the highest threshold down.
    pub roc: Vec<[f64; 2]>,
    /// Recall and precision, likewise.
    pub precision_recall: Vec<[f64; 2]>,
    /// The mean probability and the share of positives, in tenths of the scale.
    pub calibration: Vec<[f64; 2]>,
}

impl Truth {
    /// The curves of the positive class. Past two classes, every pair of a row and a class counts
    /// as a case. `None` unless there are both positives and negatives.
    pub fn curves(&self, probabilities: &Array2<f64>) -> Option<Curves> {
        let Target::Classes { labels, count } = &self.y else { return None };
        let classes = if *count == 2 { self.positive..self.positive + 1 } else { 0..*count as u32 };
        let weights = self.weights_of(0..labels.len());
        let step = (labels.len() * classes.len()).div_ceil(MOST_CASES).max(1);
        let (mut scores, mut hits, mut case_weights) = (Vec::new(), Vec::new(), Vec::new());
        for class in classes {
            scores.extend(probabilities.column(class as usize).iter().step_by(step));
            hits.extend(labels.iter().step_by(step).map(|&label| u32::from(label == class)));
            case_weights.extend(weights.0.into_iter().flatten().step_by(step));
        }
        let weights = super::Weights(weights.0.map(|_| &case_weights[..]));
        let order = ranking::order(ndarray::aview1(&scores), weights);
        let steps = ranking::steps(&order, &hits, 1, weights);
        let all = ranking::total(&steps);
        if all.positive == 0.0 || all.negative == 0.0 {
            return None;
        }

        let above = || ranking::running_totals(&steps);
        let roc = above().map(|it| [it.negative / all.negative, it.positive / all.positive]);
        let precision_recall = above()
            .map(|it| [it.positive / all.positive, it.positive / (it.positive + it.negative)]);
        let mut bins = [[0.0; 3]; CALIBRATION_BINS];
        for (tied, step) in ranking::ties(&order).zip(&steps) {
            let (score, weight) = (tied[0].0, step.positive + step.negative);
            let bin = ((score * CALIBRATION_BINS as f64) as usize).min(CALIBRATION_BINS - 1);
            let [total, said, found] = bins[bin];
            bins[bin] = [total + weight, said + weight * score, found + step.positive];
        }
        let least = LEAST_BIN_CASES * (all.positive + all.negative) / scores.len() as f64;
        let mut merged = Vec::<[f64; 3]>::new();
        for bin in bins.into_iter().filter(|bin| bin[0] > 0.0) {
            match merged.last_mut().filter(|last| last[0] < least) {
                Some(last) => *last = std::array::from_fn(|part| last[part] + bin[part]),
                None => merged.push(bin),
            }
        }
        Some(Curves {
            roc: thinned(std::iter::once([0.0; 2]).chain(roc)),
            precision_recall: thinned(precision_recall),
            calibration: merged
                .iter()
                .map(|[total, said, found]| [said / total, found / total])
                .collect(),
        })
    }
}

fn thinned(points: impl Iterator<Item = [f64; 2]>) -> Vec<[f64; 2]> {
    let (mut kept, mut skipped) = (Vec::<[f64; 2]>::new(), None);
    for [x, y] in points {
        let gap = kept.last().map_or(1.0, |last| (x - last[0]).abs() + (y - last[1]).abs());
        if gap < FINEST {
            skipped = Some([x, y]);
            continue;
        }
        // A long jump must start from its true corner.
        kept.extend(skipped.take().filter(|_| gap > 2.0 * FINEST));
        kept.push([x, y]);
    }
    kept.extend(skipped);
    kept
}
