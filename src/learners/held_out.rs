//! Predictions for training rows, each by a model that saw neither the row nor its group.

use std::sync::Mutex;

use super::{Blueprint, Context, Examples, Fold, Outputs, Sink};
use crate::base::split::Folds;
use crate::base::{Error, Prediction, Result, lock, random};

/// Folds within some training rows.
#[derive(Debug)]
pub struct HeldOut {
    context: Context,
    folds: Folds,
}

/// One candidate's predictions so far, and the folds that failed.
type Gathered = (Prediction, Vec<(usize, Error)>);

impl HeldOut {
    /// Splits `train` into `count` folds, or into fewer if it has fewer rows or groups.
    pub fn new(context: &Context, train: &Examples, count: usize) -> Result<Self> {
        let (rows, random) = (train.population(), &mut random::stream(context.seed, "held out", 0));
        let folds = rows.k_fold(count.min(rows.most_folds()).max(2), random)?;
        Ok(Self { context: context.clone(), folds })
    }

    /// One model's predictions, with probabilities, for the rows that were split.
    pub fn of(&self, model: &dyn Blueprint, train: &Examples) -> Result<Prediction> {
        self.swept(train, 1, |folds, outputs, sink| model.sweep(folds, outputs, sink)).remove(0)
    }

    /// The same for each of the `candidates` that `sweep` fits.
    pub fn swept(
        &self,
        train: &Examples,
        candidates: usize,
        sweep: impl Fn(&[Fold], Outputs, Sink<'_>),
    ) -> Vec<Result<Prediction>> {
        let classes = train.y.classes();
        let blank = |_| (Prediction::blank(train.x.len(), classes, true), Vec::new());
        let gathered: Vec<Mutex<Gathered>> = (0..candidates).map(blank).map(Mutex::new).collect();
        let fold = |&number: &usize| Fold {
            context: self.context.within("held-out fit", number),
            train: train.select(&self.folds.train(number)),
            test: train.x.select(self.folds.test(number).iter().map(|&row| row as usize)),
        };
        let numbers: Vec<usize> = (0..self.folds.count()).collect();
        for wave in numbers.chunks(fits_at_once(&self.context, train)) {
            let folds: Vec<Fold> = wave.iter().map(fold).collect();
            sweep(&folds, Outputs::with_probabilities(classes > 0), &|index, candidate, fitted| {
                let (all, errors) = &mut *lock(&gathered[candidate]);
                let rows = self.folds.test(wave[index]).iter().map(|&row| row as usize);
                match fitted.and_then(|it| it.prediction.check_finite().map(|()| it)) {
                    Ok(fitted) => all.place(rows, &fitted.prediction),
                    Err(error) => errors.push((wave[index], error)),
                }
            });
        }
        let finish = |own: Mutex<Gathered>| {
            let (all, errors) = own.into_inner().expect("no sink panics");
            errors.into_iter().min_by_key(|it| it.0).map_or(Ok(all), |(_, error)| Err(error))
        };
        gathered.into_iter().map(finish).collect()
    }
}

/// How many fits on rows like `train` may be under way, if each keeps a copy of its cells.
pub fn fits_at_once(context: &Context, train: &Examples) -> usize {
    /// More than this fills neither the cores nor a GPU any better.
    const ENOUGH_BYTES: u64 = 1 << 27;
    let table = &train.x.table;
    let bytes = (train.x.len() * (32 + 4 * table.stored_cells() / table.rows())) as u64;
    let busy = (ENOUGH_BYTES / bytes).max(rayon::current_num_threads() as u64);
    (context.device.memory() / 4 / bytes).clamp(1, busy) as usize
}
