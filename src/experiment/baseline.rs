//! The predictor that ignores the columns: the commonest class, or the mean.

use ndarray::Array2;
use rand::RngExt;
use rand::seq::SliceRandom;

use super::scoring::Layout;
use crate::base::{Prediction, Target, random};
use crate::data::{Dataset, Labelled, Outcome};
use crate::learners::Outputs;
use crate::metrics::Metric;
use crate::pipeline::class_totals;

/// Its name in results.
pub(super) const BASELINE: &str = "baseline";

/// The one answer that it gives for every row.
#[derive(Debug)]
pub(super) enum Baseline {
    Shares(Vec<f64>),
    Mean(f64),
}

impl Baseline {
    pub fn fit(data: &Labelled, train: &[u32]) -> Self {
        let weight = |row: u32| data.weights.as_ref().map_or(1.0, |weights| weights[row as usize]);
        let total: f64 = train.iter().map(|&row| weight(row)).sum();
        match &data.y {
            Target::Classes { count, .. } if total == 0.0 => {
                Self::Shares(vec![1.0 / *count as f64; *count])
            }
            Target::Classes { .. } => {
                let totals = class_totals(data, train.iter().copied());
                Self::Shares(totals.iter().map(|own| own / total).collect())
            }
            Target::Values(_) if total == 0.0 => Self::Mean(0.0),
            Target::Values(values) => Self::Mean(
                train.iter().map(|&row| weight(row) / total * values[row as usize]).sum(),
            ),
        }
    }

    /// Its answer for each of `count` rows. A tie goes to the first class.
    pub fn predict(&self, count: usize, outputs: Outputs) -> Prediction {
        match self {
            Self::Mean(mean) => Prediction::Values(vec![*mean; count]),
            Self::Shares(shares) => {
                let commonest =
                    (0..shares.len()).rev().max_by(|&a, &b| shares[a].total_cmp(&shares[b]));
                let rows = || Array2::from_shape_vec((count, shares.len()), shares.repeat(count));
                Prediction::Classes {
                    labels: vec![commonest.unwrap_or(0) as u32; count],
                    probabilities: outputs
                        .probabilities
                        .then(|| rows().expect("each row has each class")),
                }
            }
        }
    }
}

/// Other ways to answer without a look at the columns, if the ranking metric may favour them over
/// the `usual` one. Under `f1`, the commonest class scores zero and would lose to a coin.
pub(super) fn blind_guesses(layout: &Layout, usual: &Prediction, seed: u64) -> Vec<Prediction> {
    use Metric::*;
    let (Target::Classes { labels: truth, count }, Prediction::Classes { labels, probabilities }) =
        (&layout.truth.y, usual)
    else {
        return Vec::new();
    };
    let random = &mut random::stream(seed, "blind guesses", 0);
    let saying = |labels| Prediction::Classes { labels, probabilities: probabilities.clone() };
    match layout.metrics[0] {
        Precision | Recall | Specificity | Npv | Fpr | Fnr | F1 if *count == 2 => {
            [0, 1].map(|class| saying(vec![class; truth.len()])).into()
        }
        Precision | F1 => {
            let mut shuffled = truth.to_vec();
            shuffled.shuffle(random);
            vec![saying(shuffled)]
        }
        AveragePrecision => {
            let scores = Array2::from_shape_simple_fn((truth.len(), *count), || random.random());
            vec![Prediction::Classes { labels: labels.clone(), probabilities: Some(scores) }]
        }
        _ => Vec::new(),
    }
}

/// If some class has under a quarter of an even share of the weight, a model that never predicts it
/// loses little accuracy. This then says that `metric` ranks instead.
pub(super) fn rare_class_notice(data: &Dataset, metric: Metric) -> Option<String> {
    let Outcome::Classes { names, .. } = &data.schema.outcome else { return None };
    let totals = class_totals(&data.rows, 0..data.rows.y.rows() as u32);
    let present = || names.iter().zip(&totals).filter(|(_, total)| **total > 0.0);
    let (name, least) = present().min_by(|a, b| a.1.total_cmp(b.1))?;
    let share = least / totals.iter().sum::<f64>();
    (4.0 * share * (present().count() as f64) < 1.0).then(|| {
        let percent = 100.0 * share;
        let digits = (1.0 - percent.log10().floor()).max(0.0) as usize;
        format!(
            "the class {name:?} is rare ({percent:.digits$}% of the rows), so models are ranked by \
             {metric}, which always saying the commonest class cannot win"
        )
    })
}
