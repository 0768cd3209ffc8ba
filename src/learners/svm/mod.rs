//! Support vector machines (Cortes and Vapnik, 1995), one class against one as in LIBSVM.
//!
//! Candidates with one kind of kernel are fitted and predicted together: they share distances across
//! gamma, kernel values across `c` and class pairs, and solutions along `c`.

mod calibration;
mod explain;
mod fit;
mod formulation;
mod model;
mod settings;
mod storage;
#[cfg(test)]
mod tests;

use std::time::Instant;

use rayon::prelude::*;

use super::{
    BadSetting, Context, Cost, Examples, Fitted, Fold, Learner, Loading, Model, Outputs, Seconds,
    Section, Sink, Size,
};
use crate::base::{Archive, Prediction, Result, Task, View};
use crate::device::Device;
use formulation::Training;
use model::Ensemble;
pub use settings::{Kernel, Svm};

/// Support vectors, with their coefficients in each machine.
#[derive(Debug)]
pub struct SvmModel(Ensemble);

impl Learner for Svm {
    const NAME: &'static str = "svm";
    const TASKS: &'static [Task] = &[Task::Classification, Task::Regression];
    type Model = SvmModel;

    fn holds_rows_out(&self) -> bool {
        true
    }

    fn depends_on_units(&self) -> bool {
        true
    }

    fn validate(&self) -> Result<(), BadSetting> {
        self.check()
    }

    fn idle_setting(&self) -> Option<BadSetting> {
        self.idle()
    }

    fn cost(&self, size: Size) -> Cost {
        let working = size.rows * (4.0 * size.cells + 100.0);
        match self.kernel {
            Kernel::Linear => Cost::new(1e-7 * size.all_cells() * size.outputs, working),
            _ => Cost {
                seconds: 2e-11 * size.rows * size.rows * (size.cells + 64.0),
                working,
                kept: size.all_cells(),
                suits_gpu: true,
            },
        }
    }

    fn fit(&self, context: &Context, train: &Examples) -> Result<SvmModel> {
        let training = Training::new(train, self.is_movable());
        let learned = fit::fit(&[self], context, &training, true)?.remove(0)?;
        Ok(SvmModel(Ensemble::new(&training.x, vec![(self.clone(), learned)], train.y.classes())))
    }

    fn load(&self, archive: &mut Archive, loading: &Loading) -> Result<SvmModel> {
        storage::load(self, archive, loading).map(SvmModel)
    }

    fn ranks_uncalibrated(&self) -> bool {
        true
    }

    fn solver_tolerance(&self) -> f64 {
        20.0 * self.tol
    }

    fn share_key(&self) -> Option<String> {
        let measure = match self.kernel {
            Kernel::Rbf => "distances",
            Kernel::Linear => "weights",
            Kernel::Polynomial | Kernel::Sigmoid => "products",
        };
        Some(measure.into())
    }

    fn sweep(group: &[&Self], folds: &[Fold], outputs: Outputs, sink: Sink<'_>) {
        // Folds run side by side only while each can cache its whole kernel matrix.
        let Some(first) = folds.first() else { return };
        let matrix_bytes = 4 * (first.train.x.len() as u64).pow(2);
        let together = (first.context.device.memory() / 2 / matrix_bytes)
            .clamp(1, folds.len() as u64) as usize;
        for (wave, folds) in folds.chunks(together).enumerate() {
            folds.par_iter().enumerate().with_max_len(1).for_each(|(index, fold)| {
                let report = |candidate, result| sink(wave * together + index, candidate, result);
                match sweep_fold(group, fold, outputs) {
                    Ok(results) => results
                        .into_iter()
                        .enumerate()
                        .for_each(|(candidate, result)| report(candidate, result)),
                    Err(error) => {
                        (0..group.len()).for_each(|candidate| report(candidate, Err(error.clone())))
                    }
                }
            });
        }
    }
}

fn sweep_fold(group: &[&Svm], fold: &Fold, outputs: Outputs) -> Result<Vec<Result<Fitted>>> {
    let start = Instant::now();
    let training = Training::new(&fold.train, group[0].is_movable());
    let learned =
        fit::fit(group, &fold.context, &training, outputs.probabilities && !outputs.ranks_only)?;
    let (mut members, mut outcomes) = (Vec::new(), Vec::new());
    for (&svm, learned) in group.iter().zip(learned) {
        outcomes.push(learned.map(|learned| {
            let unconverged = learned.unconverged.clone();
            members.push((svm.clone(), learned));
            unconverged
        }));
    }
    let count = members.len() as f64;
    let ensemble =
        (!members.is_empty()).then(|| Ensemble::new(&training.x, members, fold.train.y.classes()));
    drop(training);
    let fit = start.elapsed().as_secs_f64() / count;
    let predictions = ensemble
        .map(|ensemble| ensemble.predict(&fold.context.device, &fold.test, outputs))
        .transpose()?;
    let seconds = Seconds { fit, predict: start.elapsed().as_secs_f64() / count - fit };
    let mut predictions = predictions.into_iter().flatten();
    let mut fitted = |unconverged| Fitted {
        unconverged,
        ..Fitted::new(predictions.next().expect("one per member"), seconds)
    };
    Ok(outcomes.into_iter().map(|outcome| outcome.map(&mut fitted)).collect())
}

impl Model for SvmModel {
    fn predict(&self, device: &Device, x: &View, outputs: Outputs) -> Result<Prediction> {
        Ok(self.0.predict(device, x, outputs)?.remove(0))
    }

    fn save(&self, archive: &mut Archive) {
        storage::save(&self.0, archive);
    }

    fn explain(&self, under: &Loading) -> Vec<Section> {
        explain::sections(&self.0, under)
    }

    fn unconverged(&self) -> Option<String> {
        self.0.members[0].1.unconverged.clone()
    }
}
