//! Metrics of how well scores put one class above the rest. Only equal scores are ties.

use ndarray::ArrayView1;

use super::Weights;

/// The weight of the rows that share one score.
#[derive(Clone, Copy, Default)]
pub(super) struct Step {
    positive: f64,
    negative: f64,
}

/// One step for each distinct score, from the highest.
pub(super) fn steps(
    scores: ArrayView1<'_, f64>,
    truth: &[u32],
    class: u32,
    weights: Weights<'_>,
) -> Vec<Step> {
    let mut rows: Vec<(f64, u32)> = scores
        .iter()
        .copied()
        .zip(0..)
        .filter(|&(_, row)| weights.of(row as usize) > 0.0)
        .collect();
    rows.sort_unstable_by(|a, b| b.0.total_cmp(&a.0));
    let step = |tied: &[(f64, u32)]| {
        let mut step = Step::default();
        for &(_, row) in tied {
            let is_positive = truth[row as usize] == class;
            let side = if is_positive { &mut step.positive } else { &mut step.negative };
            *side += weights.of(row as usize);
        }
        step
    };
    rows.chunk_by(|a, b| a.0 == b.0).map(step).collect()
}

/// The chance that a positive outranks a negative, with a tie counting half.
pub(super) fn auc(steps: &[Step]) -> f64 {
    let (mut positives, mut negatives, mut area) = (0.0, 0.0, 0.0);
    for step in steps {
        area += step.negative * (positives + step.positive / 2.0);
        positives += step.positive;
        negatives += step.negative;
    }
    area / (positives * negatives)
}

/// The precision at each step, weighted by the recall that it adds, without interpolation.
pub(super) fn average_precision(steps: &[Step]) -> f64 {
    let (mut positives, mut negatives, mut sum) = (0.0, 0.0, 0.0);
    for step in steps {
        positives += step.positive;
        negatives += step.negative;
        sum += step.positive * positives / (positives + negatives);
    }
    sum / positives
}
