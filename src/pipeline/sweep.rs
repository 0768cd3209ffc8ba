//! Fits and predicts recipes that share work, on folds that are not yet prepared.

use std::time::Instant;

use indexmap::IndexMap;
use rayon::prelude::*;

use super::prepared::{FOR_THRESHOLD, Prepared, decided, seen};
use super::weighting::weighty;
use super::{Cutoff, Preparation, Recipe, Resample, SelectBy};
use crate::base::Result;
use crate::learners::{
    AnyLearner, Context, Examples, Fitted, Fold, HeldOut, Outputs, Projection, Sink,
};
use crate::metrics::Threshold;

/// The folds on which a threshold is tuned.
const THRESHOLD_FOLDS: usize = 5;

impl Recipe {
    /// Recipes with equal keys are swept together. `None` shares nothing.
    pub fn share_key(&self) -> Option<String> {
        let Preparation { threshold, select_by, .. } = self.preparation;
        let has_threshold = threshold != Cutoff::None;
        let alike = || has_threshold.then(|| self.learner.settings().to_string());
        // The genetic search chooses columns to suit the learner's settings.
        let own =
            self.learner.share_key().filter(|_| select_by != SelectBy::Genetic).or_else(alike)?;
        let preparation = Preparation { threshold: Cutoff::None, ..self.effective_preparation() };
        let in_blocks = preparation.resample == Resample::Smote && self.learner.holds_rows_out();
        Some(format!("{:?}", (self.learner.name(), preparation, has_threshold, in_blocks, own)))
    }

    /// [`Learner::sweep`](crate::learners::Learner::sweep) for `recipes` of one key. Those that
    /// differ only in their thresholds take one fit.
    pub fn sweep_all(recipes: &[&Self], folds: &[Fold], outputs: Outputs, sink: Sink<'_>) {
        if recipes[0].preparation.threshold == Cutoff::None {
            return Self::sweep_learners(recipes, folds, outputs, sink);
        }
        let start = Instant::now();
        let tune = |fold: &Fold| Self::thresholds(recipes, &fold.context, &fold.train);
        let thresholds: Vec<_> = folds.par_iter().map(tune).collect();
        let tuning = start.elapsed().as_secs_f64() / (recipes.len() * folds.len()) as f64;
        let (distinct, served) = by_learner(recipes.iter().copied().enumerate());
        Self::sweep_learners(&distinct, folds, FOR_THRESHOLD, &|fold, learner, fitted| {
            let count = served[learner].len() as f64;
            for &member in &served[learner] {
                let decide = |mut fitted: Fitted| {
                    let threshold = thresholds[fold][member].clone()?.expect("all have one");
                    fitted.seconds.fit = fitted.seconds.fit / count + tuning;
                    fitted.seconds.predict /= count;
                    Ok(Fitted {
                        prediction: decided(fitted.prediction, threshold, outputs),
                        ..fitted
                    })
                };
                sink(fold, member, fitted.clone().and_then(decide));
            }
        });
    }

    /// Each recipe's threshold, if it has one, when it is fitted on `train`.
    pub(super) fn thresholds(
        recipes: &[&Self],
        context: &Context,
        train: &Examples,
    ) -> Vec<Result<Option<Threshold>>> {
        let class = train.truth().positive as usize;
        let given = |recipe: &&Self| match recipe.preparation.threshold {
            Cutoff::At(probability) => Ok(Some(Threshold { class, probability })),
            _ => Ok(None),
        };
        let mut all: Vec<_> = recipes.iter().map(given).collect();
        let metric = |recipe: &Self| match recipe.preparation.threshold {
            Cutoff::BestFor(metric) => Some(metric),
            _ => None,
        };
        let (distinct, served) =
            by_learner(recipes.iter().copied().enumerate().filter(|it| metric(it.1).is_some()));
        if distinct.is_empty() {
            return all;
        }
        let held_out = weighty(train, |index| train.weight(index)).and_then(|train| {
            let sweep = |folds: &[Fold], outputs, sink: Sink<'_>| {
                Self::sweep_learners(&distinct, folds, outputs, sink);
            };
            let folds = HeldOut::new(context, &train, THRESHOLD_FOLDS)?;
            Ok((folds.swept(&train, distinct.len(), sweep), train.truth()))
        });
        for (learner, members) in served.iter().enumerate() {
            for &member in members {
                let best = || {
                    let (predictions, truth) = held_out.as_ref().map_err(Clone::clone)?;
                    let said = predictions[learner].as_ref().map_err(Clone::clone)?.soft();
                    Ok(metric(recipes[member]).map(|metric| Threshold::best(metric, truth, said)))
                };
                all[member] = best().map_err(|error: crate::Error| error.at("`threshold`"));
            }
        }
        all
    }

    /// The sweep without any threshold.
    fn sweep_learners(recipes: &[&Self], folds: &[Fold], outputs: Outputs, sink: Sink<'_>) {
        let start = Instant::now();
        let prepare = |Fold { context, train, test }: &Fold| {
            let Prepared { train, projection } = recipes[0].prepare(context, train)?;
            let test = seen(test, projection.as_ref(), &train.x.encoding);
            Ok((Fold { context: context.clone(), train, test }, projection))
        };
        let prepared: Vec<Result<_>> = folds.par_iter().map(prepare).collect();
        let (mut ready, mut origins) = (Vec::new(), Vec::<(usize, Option<Projection>)>::new());
        for (index, fold) in prepared.into_iter().enumerate() {
            match fold {
                Ok((fold, projection)) => {
                    ready.push(fold);
                    origins.push((index, projection));
                }
                Err(error) => (0..recipes.len()).for_each(|it| sink(index, it, Err(error.clone()))),
            }
        }
        let preparing = start.elapsed().as_secs_f64() / (recipes.len() * folds.len()) as f64;
        let learners: Vec<&dyn AnyLearner> = recipes.iter().map(|it| &*it.learner).collect();
        learners[0].sweep(&learners, &ready, outputs, &|fold, member, mut result| {
            let (index, projection) = &origins[fold];
            if let Ok(Fitted { seconds, importances, .. }) = &mut result {
                seconds.fit += preparing;
                if let Some(projection) = projection {
                    *importances =
                        projection.spread(importances, folds[*index].test.table.columns());
                }
            }
            sink(*index, member, result);
        });
    }
}

/// The first recipe with each of the learners' settings, and the places of all that have them.
fn by_learner<'a>(
    recipes: impl Iterator<Item = (usize, &'a Recipe)>,
) -> (Vec<&'a Recipe>, Vec<Vec<usize>>) {
    let mut found: IndexMap<String, (&Recipe, Vec<usize>)> = IndexMap::new();
    for (place, recipe) in recipes {
        let settings = recipe.learner.settings().to_string();
        found.entry(settings).or_insert((recipe, Vec::new())).1.push(place);
    }
    found.into_values().unzip()
}
