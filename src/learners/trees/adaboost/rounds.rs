//! The boosting loop, which is the same for classes and numbers once each row has a loss from 0 to 1.
//!
//! A model whose mean loss is `e` has a say of `ln((1 - e) / e)`, plus `ln(classes - 1)` under SAMME.
//! A row's weight then shrinks by `exp(-say * (1 - loss))`.

use rand_distr::Distribution;
use rand_distr::weighted::WeightedAliasIndex;

use super::{AdaBoost, Boosting, Emphasis};
use crate::base::{Error, Prediction, Result, Target, random};
use crate::learners::{Context, Examples};
use crate::solvers::tree::Outcomes;

/// The say of a first model that is no better than chance, which is kept so that there is one.
pub const TOKEN_SAY: f64 = 1e-9;

/// One model that was kept.
#[derive(Clone, Copy, Debug)]
pub struct Round {
    /// Counted from zero.
    pub number: u32,
    /// Its mean loss under that round's weights.
    pub error: f64,
    pub say: f64,
}

/// The rows that one round fits.
pub enum Lesson<'a> {
    /// All, with these weights.
    Weighted(&'a [f64]),
    /// These, ascending, which all weigh the same.
    Drawn(Vec<u32>),
}

/// `fit` takes a round's number and rows, and gives a model with its answers for all of `train`.
pub fn boost<M>(
    settings: &AdaBoost,
    context: &Context,
    train: &Examples,
    classes: usize,
    mut fit: impl FnMut(u32, Lesson) -> Result<(M, Prediction)>,
) -> Result<(Vec<M>, Vec<Round>)> {
    let rows = train.x.len();
    let mut weights = train.weights.as_deref().map_or_else(|| vec![1.0; rows], <[f64]>::to_vec);
    // The total stays as it is, because a penalty or a least leaf is measured against it.
    let total: f64 = weights.iter().sum();
    let wrong_classes = if settings.algorithm == Boosting::Samme { classes.max(2) - 1 } else { 1 };
    let log_odds = |error: f64| ((1.0 - error) / error * wrong_classes as f64).ln();
    let (mut models, mut rounds) = (Vec::new(), Vec::<Round>::new());
    for number in 0..settings.rounds.get() {
        context.device.stop().check()?;
        let lesson = match settings.by {
            Emphasis::Weights => Lesson::Weighted(&weights),
            Emphasis::Resampling => Lesson::Drawn(draw(&weights, context.seed, number)?),
        };
        let (model, answers) = fit(number, lesson)?;
        answers.check_finite()?;
        let losses = losses(&train.y, &answers);
        let error = (weights.iter().zip(&losses).map(|(weight, loss)| weight * loss).sum::<f64>()
            / total)
            .min(1.0);
        let is_useful = log_odds(error) > TOKEN_SAY;
        let say = if error == 0.0 {
            // The formula's say is infinite. This one also outvotes all others, and leaves some doubt.
            rounds.iter().map(|round| round.say).sum::<f64>() + log_odds(1.0 / (rows + 2) as f64)
        } else {
            (settings.learning_rate * log_odds(error)).max(TOKEN_SAY)
        };
        if is_useful || models.is_empty() {
            models.push(model);
            rounds.push(Round { number, error, say });
        }
        // Other draws may do better, but the same weights would give the same model again.
        if error == 0.0 || !is_useful && settings.by == Emphasis::Weights {
            break;
        }
        if is_useful {
            reweigh(&mut weights, &losses, say, total);
        }
    }
    Ok((models, rounds))
}

fn draw(weights: &[f64], seed: u64, round: u32) -> Result<Vec<u32>> {
    let by_weight = WeightedAliasIndex::new(weights.to_vec())
        .map_err(|it| Error::failed(it).at("resampling"))?;
    let mut random = random::stream(seed, "boosting sample", round.into());
    let mut rows: Vec<u32> = weights.iter().map(|_| by_weight.sample(&mut random) as u32).collect();
    rows.sort_unstable();
    Ok(rows)
}

/// Whether each row is wrong, or its error as a share of the largest.
fn losses(truth: &Target, answers: &Prediction) -> Vec<f64> {
    match (truth, answers) {
        (Target::Classes { labels: truth, .. }, Prediction::Classes { labels, .. }) => {
            truth.iter().zip(labels).map(|(truth, label)| f64::from(truth != label)).collect()
        }
        (Target::Values(truth), Prediction::Values(values)) => {
            let errors =
                truth.iter().zip(values).map(|(truth, value)| (truth / 2.0 - value / 2.0).abs());
            let largest = errors.clone().fold(f64::MIN_POSITIVE, f64::max);
            errors.map(|error| error / largest).collect()
        }
        _ => unreachable!("a model answers in kind"),
    }
}

fn reweigh(weights: &mut [f64], losses: &[f64], say: f64, total: f64) {
    let flawless = (-say).exp();
    for (weight, &loss) in weights.iter_mut().zip(losses) {
        *weight *= if loss == 0.0 { flawless } else { (say * (loss - 1.0)).exp() };
    }
    let (sum, least) =
        (weights.iter().sum::<f64>(), Outcomes::LEAST_WEIGHT * total / weights.len() as f64);
    weights.iter_mut().for_each(|weight| *weight = (*weight / sum * total).max(least));
}
