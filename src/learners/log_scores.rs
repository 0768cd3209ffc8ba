//! Classes and probabilities from scores that are logarithms of probabilities, up to a constant.

use ndarray::Array2;
use rayon::prelude::*;

use super::Outputs;
use crate::base::Prediction;

/// `scores` has a value for each row and each of `count` classes, where minus infinity rules a
/// class out. A tie goes to the lower class.
pub fn prediction(mut scores: Vec<f64>, count: usize, outputs: Outputs) -> Prediction {
    let of_row = |scores: &mut [f64]| {
        let best = (1..count).fold(0, |best, it| if scores[it] > scores[best] { it } else { best });
        if outputs.probabilities {
            let top = scores[best];
            scores.iter_mut().for_each(|it| *it = if *it == top { 1.0 } else { (*it - top).exp() });
            let total: f64 = scores.iter().sum();
            scores.iter_mut().for_each(|odds| *odds /= total);
        }
        best as u32
    };
    let labels: Vec<u32> = scores.par_chunks_mut(count).with_min_len(1024).map(of_row).collect();
    let probabilities = (outputs.probabilities)
        .then(|| Array2::from_shape_vec((labels.len(), count), scores).expect("whole rows"));
    Prediction::Classes { labels, probabilities }
}
