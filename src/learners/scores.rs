//! Which classes there are, and the prediction that each row's shares of them make.

use ndarray::Array2;
use rayon::prelude::*;

use crate::base::Prediction;
use crate::learners::Outputs;
use crate::ops::vector::first_highest;

/// `fill` adds to a row's shares, which start at zero and need not sum to one. Of equals, the
/// first class wins.
pub fn from_shares(
    rows: usize,
    classes: usize,
    outputs: Outputs,
    fill: impl Fn(usize, &mut [f64]) + Sync,
) -> Prediction {
    let label = |row: usize, shares: &mut [f64]| {
        shares.fill(0.0);
        fill(row, shares);
        first_highest(shares) as u32
    };
    let numbers = (0..rows).into_par_iter().with_min_len(1024);
    if !outputs.probabilities {
        let labels = numbers.map_init(|| vec![0.0; classes], |shares, row| label(row, shares));
        return Prediction::Classes { labels: labels.collect(), probabilities: None };
    }
    let mut all = vec![0.0; rows * classes];
    let answer = |(row, shares): (usize, &mut [f64])| {
        let (label, total) = (label(row, shares), shares.iter().sum::<f64>());
        shares.iter_mut().for_each(|share| *share /= total);
        label
    };
    let labels = numbers.zip(all.par_chunks_mut(classes)).map(answer).collect();
    Prediction::Classes { labels, probabilities: Array2::from_shape_vec((rows, classes), all).ok() }
}

/// The classes that some row has, ascending.
pub fn present_classes(labels: &[u32], count: usize) -> Vec<u32> {
    let mut is_present = vec![false; count];
    labels.iter().for_each(|&label| is_present[label as usize] = true);
    (0..count as u32).filter(|&class| is_present[class as usize]).collect()
}

/// Whether [`present_classes`] could have given `present`. A number has none.
pub fn are_classes(present: &[u32], count: usize) -> bool {
    present.is_sorted_by(|a, b| a < b)
        && present.last().map_or(count == 0, |&it| (it as usize) < count)
}
