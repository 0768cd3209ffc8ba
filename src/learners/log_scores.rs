//! Classes and probabilities from scores that are logarithms of probabilities, up to a constant.

use ndarray::Array2;
use rayon::prelude::*;

use super::Outputs;
use crate::base::Prediction;
use crate::ops::vector::first_highest;

/// `scores` has a value for each row and each of `count` classes, where minus infinity rules a
/// class out. A tie goes to the lower class.
pub fn prediction(mut scores: Vec<f64>, count: usize, outputs: Outputs) -> Prediction {
    const RUN: usize = 1024;
    let mut labels = vec![0; scores.len() / count];
    labels.par_chunks_mut(RUN).zip(scores.par_chunks_mut(RUN * count)).for_each(
        |(labels, lines)| {
            for (label, scores) in labels.iter_mut().zip(lines.chunks_exact_mut(count)) {
                *label = first_highest(scores) as u32;
                if outputs.probabilities {
                    let top = scores[*label as usize];
                    scores
                        .iter_mut()
                        .for_each(|it| *it = if *it == top { 1.0 } else { (*it - top).exp() });
                    let total: f64 = scores.iter().sum();
                    scores.iter_mut().for_each(|odds| *odds /= total);
                }
            }
        },
    );
    let probabilities = (outputs.probabilities)
        .then(|| Array2::from_shape_vec((labels.len(), count), scores).expect("whole rows"));
    Prediction::Classes { labels, probabilities }
}
