//! All that is needed to find and score one data set's stored fits.

use rand::RngExt;
use rayon::prelude::*;

use super::baseline::Baseline;
use super::fit::{Answer, Facts, Failure};
use super::fitter::Split;
use super::scoring::{Layout, Slot};
use super::store::{Key, Store};
use super::{Candidate, DataSummary, Experiment};
use crate::base::split::Folds;
use crate::base::{Prediction, Result, random};
use crate::data::Dataset;
use crate::device::Choice;
use crate::learners::Outputs;
use crate::pipeline::Recipe;

#[derive(Debug)]
pub(super) struct Sheet {
    pub summary: DataSummary,
    pub layout: Layout,
    /// For each fold, the key of the data, the split and the seed.
    pub folds: Vec<Key>,
    /// Each fold's baseline.
    pub baselines: Vec<Baseline>,
    /// The baseline of all the main rows.
    pub overall: Baseline,
    /// Whether fits count whichever `--device` they were made under, as those of shards do.
    pub takes_any_device: bool,
}

/// What the store holds of one candidate.
pub(super) enum Gathered {
    /// Its predictions, and the facts of each fold.
    Whole(Prediction, Vec<Facts>),
    /// The failure of its first fold that has one.
    Failed(Failure),
}

/// Every fold of every repeat.
pub(super) fn splits(repeats: &[Folds], seed: u64) -> Vec<Split<'_>> {
    let all = repeats.iter().flat_map(|folds| (0..folds.count()).map(move |fold| (folds, fold)));
    let split = |(index, (folds, fold))| Split {
        folds,
        fold,
        among: None,
        seed: random::stream(seed, "fit", index).random(),
    };
    (0..).zip(all).map(split).collect()
}

/// Settings are taken with their defaults, so that it does not matter which of those a file spells out.
pub(super) fn recipe_key(recipe: &Recipe) -> Key {
    let mut settings = serde_json::Value::from(super::results::to_json(&recipe.settings()));
    settings.sort_all_objects();
    Key::of((recipe.learner.name(), settings.to_string()))
}

impl Sheet {
    pub fn new(
        mut summary: DataSummary,
        data: &Dataset,
        repeats: &[Folds],
        splits: &[Split<'_>],
    ) -> Self {
        let tested = data.test.as_ref().unwrap_or(&data.rows);
        let layout = Layout::new(tested, &data.schema.outcome, splits, &summary.metrics);
        summary.pooled = layout.pooled.clone();
        summary.fingerprint = Key::of_data(data).hex();
        let of_repeats: Vec<Key> =
            repeats.iter().map(|it| Key::of((&summary.fingerprint, it))).collect();
        let of_fold = |(slot, split): (&Slot, &Split<'_>)| {
            of_repeats[slot.repeat].with((split.fold, split.seed))
        };
        Self {
            folds: layout.slots.iter().zip(splits).map(of_fold).collect(),
            baselines: splits.par_iter().map(|it| Baseline::fit(&data.rows, &it.train())).collect(),
            overall: Baseline::fit(&data.rows, &(0..summary.rows as u32).collect::<Vec<_>>()),
            summary,
            layout,
            takes_any_device: false,
        }
    }

    /// The keys of a candidate's fits, fold by fold.
    pub fn keys(&self, candidate: &Candidate, experiment: &Experiment, store: &Store) -> Vec<Key> {
        let Outputs { probabilities, ranks_only } = self.layout.outputs();
        let mut own = recipe_key(&candidate.recipe).with((probabilities, ranks_only));
        if let Some(search) = &candidate.search {
            let (evaluation, fit_timeout) = (&experiment.evaluation, experiment.time_limit());
            let inner_split = (evaluation.inner_folds(), evaluation.is_in_time());
            // Stored trials are places on the axes, whose order the text does not keep.
            let axes: Vec<&str> = search.axes.0.iter().map(|axis| &*axis.key).collect();
            let written = (candidate.params.to_string(), search.written().to_string(), axes);
            own = own.with((written, inner_split, self.layout.metrics[0], fit_timeout));
        }
        // Whoever insists on a GPU wants its work, not the CPU's from an earlier run.
        let is_on_gpu = matches!(experiment.device, Choice::Gpu(_));
        let key = |fold: &Key| {
            let key = fold.with((own, is_on_gpu));
            let other = self.takes_any_device.then(|| fold.with((own, !is_on_gpu)));
            other.filter(|&other| store.rank(other) > store.rank(key)).unwrap_or(key)
        };
        self.folds.iter().map(key).collect()
    }

    /// Why a candidate with these `keys` has no score, if a fit of it has failed.
    pub fn failure(keys: &[Key], store: &Store) -> Result<Option<Failure>> {
        for &key in keys.iter().filter(|&&key| !store.has(key)) {
            if let Some(Err(failure)) = store.get::<Answer>(key)? {
                return Ok(Some(failure));
            }
        }
        Ok(None)
    }

    pub fn gather(
        &self,
        candidate: &Candidate,
        experiment: &Experiment,
        store: &Store,
    ) -> Result<Gathered> {
        let keys = self.keys(candidate, experiment, store);
        if let Some(failure) = Self::failure(&keys, store)? {
            return Ok(Gathered::Failed(failure));
        }
        let (mut prediction, mut facts) = (self.layout.blank(), Vec::new());
        for (slot, &key) in keys.iter().enumerate() {
            let fit = store
                .get::<Answer>(key)?
                .and_then(Result::ok)
                .expect("a fit is done unless one has failed");
            self.layout.fill(&mut prediction, slot, &fit.prediction);
            facts.push(fit.facts);
        }
        Ok(Gathered::Whole(prediction, facts))
    }

    /// The baseline's predictions.
    pub fn baseline(&self) -> Prediction {
        let mut all = self.layout.blank();
        for (index, (slot, baseline)) in self.layout.slots.iter().zip(&self.baselines).enumerate() {
            self.layout.fill(
                &mut all,
                index,
                &baseline.predict(slot.span.len(), self.layout.outputs()),
            );
        }
        all
    }
}
