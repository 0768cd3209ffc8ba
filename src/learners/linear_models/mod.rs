//! Logistic and linear regression, under an elastic-net penalty.
//!
//! All the penalties of a grid are fitted and scored in the same passes over a fold's rows.

pub(super) mod coefficients;
mod linear;
mod logistic;
mod model;

use std::time::Instant;

use rayon::prelude::*;

pub use linear::Linear;
pub use logistic::Logistic;
pub use model::LinearModel;

use super::{Context, Cost, Examples, Fitted, Fold, Outputs, Seconds, Sink, Size};
use crate::base::Result;

/// A learner whose candidates differ only in their penalties.
trait Penalised: Sync {
    /// A model for each of `group`. Standard errors are for people, so a sweep leaves them out.
    fn fit_group(
        group: &[&Self],
        context: &Context,
        train: &Examples,
        with_errors: bool,
    ) -> Result<Vec<LinearModel>>;
}

fn sweep<L: Penalised>(group: &[&L], folds: &[Fold], outputs: Outputs, sink: Sink<'_>) {
    let of_fold = |(index, fold): (usize, &Fold)| {
        let start = Instant::now();
        let share = || start.elapsed().as_secs_f64() / group.len() as f64;
        let models = match L::fit_group(group, &fold.context, &fold.train, false) {
            Ok(models) => models,
            Err(error) => {
                return (0..group.len()).for_each(|it| sink(index, it, Err(error.clone())));
            }
        };
        let fit = share();
        let predictions =
            LinearModel::predict_each(&models.iter().collect::<Vec<_>>(), &fold.test, outputs);
        let seconds = Seconds { fit, predict: share() - fit };
        predictions.into_par_iter().zip(&models).enumerate().for_each(
            |(it, (prediction, model))| {
                sink(index, it, Ok(Fitted::by(model, prediction, seconds)));
            },
        );
    };
    // A large fold fills the cores by itself, and then has the cache and the memory to itself too.
    const LARGE_CELLS: usize = 1 << 22;
    if folds.iter().any(|fold| fold.train.x.table.stored_cells() >= LARGE_CELLS) {
        folds.iter().enumerate().for_each(of_fold);
    } else {
        folds.par_iter().enumerate().for_each(of_fold);
    }
}

/// Some forty passes over the rows, and the solver's history of points.
fn cost(size: Size) -> Cost {
    let seconds = size.all_cells() * (8.0 + 1.6 * size.outputs) * 1e-9;
    Cost {
        suits_gpu: true,
        ..Cost::new(seconds, (8.0 * size.rows + 240.0 * size.features) * size.outputs)
    }
}
