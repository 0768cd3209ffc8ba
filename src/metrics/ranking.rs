//! Metrics of how well scores put one class above the rest. Only equal scores are ties.

use ndarray::ArrayView1;

use super::Weights;

/// A figure for the positives and one for the negatives among the rows that share one score.
#[derive(Clone, Copy, Default)]
pub(super) struct Step {
    pub positive: f64,
    pub negative: f64,
}

/// The rows of any weight with their scores, from the highest.
pub(super) fn order(scores: ArrayView1<'_, f64>, weights: Weights<'_>) -> Vec<(f64, u32)> {
    let has_weight = |&(_, row): &(f64, u32)| weights.of(row as usize) > 0.0;
    let mut rows: Vec<(f64, u32)> = scores.iter().copied().zip(0..).filter(has_weight).collect();
    rows.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
    rows
}

/// The rows of each distinct score.
pub(super) fn ties(order: &[(f64, u32)]) -> impl Iterator<Item = &[(f64, u32)]> {
    order.chunk_by(|a, b| a.0 == b.0)
}

/// The weight at each distinct score.
pub(super) fn steps(
    order: &[(f64, u32)],
    truth: &[u32],
    class: u32,
    weights: Weights<'_>,
) -> Vec<Step> {
    let step = |tied: &[(f64, u32)]| {
        let mut step = Step::default();
        for &(_, row) in tied {
            let is_positive = truth[row as usize] == class;
            let side = if is_positive { &mut step.positive } else { &mut step.negative };
            *side += weights.of(row as usize);
        }
        step
    };
    ties(order).map(step).collect()
}

/// The weight at or above each step.
pub(super) fn running_totals(steps: &[Step]) -> impl Iterator<Item = Step> {
    steps.iter().scan(Step::default(), |sum, step| {
        sum.positive += step.positive;
        sum.negative += step.negative;
        Some(*sum)
    })
}

pub(super) fn total(steps: &[Step]) -> Step {
    running_totals(steps).last().unwrap_or_default()
}

/// The chance that a positive outranks a negative, with a tie counting half.
pub(super) fn auc(steps: &[Step]) -> f64 {
    let strip =
        |(step, above): (&Step, Step)| step.negative * (above.positive - step.positive / 2.0);
    let all = total(steps);
    steps.iter().zip(running_totals(steps)).map(strip).sum::<f64>() / (all.positive * all.negative)
}

/// The derivative of [`auc`] by each step's weights.
pub(super) fn auc_slopes(steps: &[Step]) -> Vec<Step> {
    let (all, auc) = (total(steps), auc(steps));
    let slope = |(step, above): (&Step, Step)| Step {
        positive: (1.0 - (above.negative - step.negative / 2.0) / all.negative - auc)
            / all.positive,
        negative: ((above.positive - step.positive / 2.0) / all.positive - auc) / all.negative,
    };
    steps.iter().zip(running_totals(steps)).map(slope).collect()
}

/// The precision at each step, weighted by the recall that it adds, without interpolation.
pub(super) fn average_precision(steps: &[Step]) -> f64 {
    let part = |(step, above): (&Step, Step)| {
        step.positive * above.positive / (above.positive + above.negative)
    };
    steps.iter().zip(running_totals(steps)).map(part).sum::<f64>() / total(steps).positive
}

/// The derivative of [`average_precision`] by each step's weights.
pub(super) fn average_precision_slopes(steps: &[Step]) -> Vec<Step> {
    let (positives, score) = (total(steps).positive, average_precision(steps));
    let mut slopes: Vec<Step> = running_totals(steps).collect();
    // A row also moves the precision of every step from its own down.
    let (mut raised, mut lowered) = (0.0, 0.0);
    for (slope, step) in slopes.iter_mut().zip(steps).rev() {
        let rows = slope.positive + slope.negative;
        let precision = slope.positive / rows;
        raised += step.positive * (1.0 - precision) / rows;
        lowered += step.positive * precision / rows;
        *slope = Step {
            positive: (precision - score + raised) / positives,
            negative: -lowered / positives,
        };
    }
    slopes
}
