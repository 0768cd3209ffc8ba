//! Sweeps in which one fit, of the largest candidate, serves a whole group.

use std::time::Instant;

use rayon::prelude::*;

use super::trees::importances::Importances;
use crate::base::{ErrorKind, Prediction, Result, View};
use crate::device::Device;
use crate::learners::{Context, Examples, Fitted, Fold, Learner, Outputs, Seconds, Sink};

/// A learner whose candidates, if they have one share key, are all parts of one model.
pub trait SharedFit: Learner {
    type Shared;

    fn fit_group(group: &[&Self], context: &Context, train: &Examples) -> Result<Self::Shared>;

    /// One prediction for each of the `group` that was fitted.
    fn predict_group(
        shared: &Self::Shared,
        group: &[&Self],
        device: &Device,
        x: &View,
        outputs: Outputs,
    ) -> Result<Vec<Prediction>>;

    /// Those of one member of the group, or else of the whole shared fit.
    fn importances(shared: &Self::Shared, member: usize, columns: usize) -> Option<Importances>;

    /// See [`Model::unconverged`](crate::learners::Model::unconverged).
    fn unconverged(_: &Self::Shared) -> Option<String> {
        None
    }
}

/// [`Learner::sweep`], with all folds at once.
pub fn sweep<L: SharedFit>(group: &[&L], folds: &[Fold], outputs: Outputs, sink: Sink<'_>) {
    folds.par_iter().with_max_len(1).enumerate().for_each(|(index, fold)| {
        match fit_and_predict(group, fold, outputs) {
            Ok(all) => (0..).zip(all).for_each(|(candidate, it)| sink(index, candidate, Ok(it))),
            // A smaller candidate may stop before the round whose rows its base learner refused.
            Err(error) if group.len() > 1 && error.kind() == ErrorKind::Input => {
                (0..).zip(group).for_each(|(candidate, &alone)| {
                    let fitted = fit_and_predict(&[alone], fold, outputs);
                    sink(index, candidate, fitted.map(|mut all| all.remove(0)));
                })
            }
            Err(error) => {
                (0..group.len()).for_each(|candidate| sink(index, candidate, Err(error.clone())))
            }
        }
    });
}

/// [`sweep`] for ensembles of so many `members`. A large one keeps all cores busy by itself, and
/// several at once would fill the memory.
pub fn sweep_large<L: SharedFit>(
    group: &[&L],
    members: usize,
    folds: &[Fold],
    outputs: Outputs,
    sink: Sink<'_>,
) {
    const MOST_ROWS_TIMES_MEMBERS: usize = 1 << 25;
    let rows = folds.iter().map(|fold| fold.train.x.len()).max().unwrap_or(1);
    let together = (MOST_ROWS_TIMES_MEMBERS / (rows * members)).max(1);
    for (folds, first) in folds.chunks(together).zip((0..).step_by(together)) {
        sweep(group, folds, outputs, &|fold, candidate, it| sink(first + fold, candidate, it));
    }
}

fn fit_and_predict<L: SharedFit>(
    group: &[&L],
    fold: &Fold,
    outputs: Outputs,
) -> Result<Vec<Fitted>> {
    let start = Instant::now();
    let share = || start.elapsed().as_secs_f64() / group.len() as f64;
    let shared = L::fit_group(group, &fold.context, &fold.train)?;
    let fit = share();
    let predictions = L::predict_group(&shared, group, &fold.context.device, &fold.test, outputs)?;
    let seconds = Seconds { fit, predict: share() - fit };
    let fitted = |(member, prediction)| Fitted {
        importances: L::importances(&shared, member, fold.test.table.columns())
            .map_or(Vec::new(), |it| it.0),
        unconverged: L::unconverged(&shared),
        ..Fitted::new(prediction, seconds)
    };
    Ok(predictions.into_iter().enumerate().map(fitted).collect())
}

/// The distinct `values`, ascending.
pub fn distinct<T: Ord>(values: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut values: Vec<T> = values.into_iter().collect();
    values.sort_unstable();
    values.dedup();
    values
}

/// One answer for each of `sizes`, given a way to answer for distinct, ascending ones.
pub fn by_stage(
    sizes: &[usize],
    predict: impl FnOnce(&[usize]) -> Result<Vec<Prediction>>,
) -> Result<Vec<Prediction>> {
    let stages = distinct(sizes.iter().copied());
    let predictions = predict(&stages)?;
    if stages == sizes {
        return Ok(predictions);
    }
    Ok(sizes
        .iter()
        .map(|size| predictions[stages.partition_point(|it| it < size)].clone())
        .collect())
}
