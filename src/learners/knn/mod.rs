//! k-nearest neighbours (Cover and Hart, 1967).
//!
//! The search is exact and equal distances go to the lower row, so a short neighbour list is a
//! prefix of a long one: one search serves every `k` and weighting of a grid.

mod settings;
mod vote;

use std::time::Instant;

use rayon::prelude::*;

pub use settings::{Count, Knn, MetricName, Weighting};
use vote::{Rule, Voters};

use super::stored_rows::{load_rows, load_target, save_rows, save_target};
use super::{
    BadSetting, Context, Examples, Fitted, Fold, Learner, Loading, Model, Outputs, Seconds,
    Section, Sink,
};
use crate::base::{Archive, Prediction, Result, Task, View};
use crate::device::Device;
use crate::ops::{Neighbour, NeighbourIndex};

/// The training rows, ready to be searched.
#[derive(Debug)]
pub struct KnnModel {
    rule: Rule,
    x: View,
    index: NeighbourIndex,
    voters: Voters,
}

impl Knn {
    fn rule(&self, rows: usize) -> Result<Rule> {
        Ok(Rule { k: self.k.among(rows)?, weighting: self.weights })
    }

    fn model(&self, rule: Rule, x: View, voters: Voters) -> KnnModel {
        KnnModel { rule, index: NeighbourIndex::new(&x, self.distance(), rule.k), x, voters }
    }
}

fn voters(train: &Examples) -> Voters {
    Voters { y: train.y.clone(), weights: train.weights.clone() }
}

impl Learner for Knn {
    const NAME: &'static str = "knn";
    const TASKS: &'static [Task] = &[Task::Classification, Task::Regression];
    type Model = KnnModel;

    fn depends_on_units(&self) -> bool {
        true
    }

    fn validate(&self) -> Result<(), BadSetting> {
        match self.p {
            Some(p) if p.is_nan() || p < 1.0 => {
                Err(BadSetting { key: "p", message: format!("`p` must be at least 1, but is {p}") })
            }
            _ => Ok(()),
        }
    }

    fn idle_setting(&self) -> Option<BadSetting> {
        (self.p.is_some() && self.metric != MetricName::Minkowski).then(|| BadSetting {
            key: "p",
            message: "`p` has no effect unless metric = \"minkowski\"".into(),
        })
    }

    fn fit(&self, _: &Context, train: &Examples) -> Result<KnnModel> {
        Ok(self.model(self.rule(train.x.len())?, train.x.clone(), voters(train)))
    }

    fn load(&self, archive: &mut Archive, loading: &Loading) -> Result<KnnModel> {
        let y = load_target(archive, loading)?;
        let x = load_rows(archive, loading, y.rows())?;
        let sound = |weights: &[f64]| {
            weights.len() == y.rows() && weights.iter().all(|&w| w.is_finite() && w > 0.0)
        };
        let weights = archive.has("weights").then(|| archive.take("weights", sound)).transpose()?;
        Ok(self.model(self.rule(y.rows())?, x, Voters { y, weights: weights.map(Into::into) }))
    }

    fn share_key(&self) -> Option<String> {
        Some(format!("{:?}", self.distance()))
    }

    fn sweep(group: &[&Self], folds: &[Fold], outputs: Outputs, sink: Sink<'_>) {
        folds.par_iter().enumerate().for_each(|(index, fold)| {
            sweep_fold(group, fold, outputs, |candidate, result| sink(index, candidate, result));
        });
    }
}

fn sweep_fold(
    group: &[&Knn],
    fold: &Fold,
    outputs: Outputs,
    report: impl Fn(usize, Result<Fitted>),
) {
    let start = Instant::now();
    let (mut candidates, mut rules) = (Vec::new(), Vec::new());
    for (candidate, knn) in group.iter().enumerate() {
        match knn.rule(fold.train.x.len()) {
            Ok(rule) => {
                candidates.push(candidate);
                rules.push(rule);
            }
            Err(error) => report(candidate, Err(error)),
        }
    }
    let Some(&widest) = rules.iter().max_by_key(|rule| rule.k) else { return };
    let model = group[0].model(widest, fold.train.x.clone(), voters(&fold.train));
    let share = || start.elapsed().as_secs_f64() / rules.len() as f64;
    let fit = share();
    match model.predict_each(&rules, &fold.context.device, &fold.test, outputs) {
        Ok(predictions) => {
            let seconds = Seconds { fit, predict: share() - fit };
            for (candidate, prediction) in candidates.into_iter().zip(predictions) {
                report(candidate, Ok(Fitted::new(prediction, seconds)));
            }
        }
        Err(error) => {
            candidates.into_iter().for_each(|candidate| report(candidate, Err(error.clone())))
        }
    }
}

impl KnnModel {
    /// One prediction for each rule, none of which may want more neighbours than the model's own.
    fn predict_each(
        &self,
        rules: &[Rule],
        device: &Device,
        x: &View,
        outputs: Outputs,
    ) -> Result<Vec<Prediction>> {
        // Queries go in blocks, so that their neighbour lists stay small however large k is.
        const LIST_BYTES: u64 = 64 << 20;
        let list_bytes = LIST_BYTES.min(device.memory() / 8) as usize;
        let block =
            (list_bytes / (self.rule.k * size_of::<Neighbour>())).max(rayon::current_num_threads());

        let mut predictions: Vec<_> =
            rules.iter().map(|_| self.voters.blank(x.len(), outputs)).collect();
        for first in (0..x.len()).step_by(block) {
            let near = self.index.search(device, &x.select(first..x.len().min(first + block)))?;
            (predictions.par_iter_mut().zip(rules))
                .for_each(|(prediction, &rule)| self.voters.tally(rule, &near, first, prediction));
        }
        Ok(predictions)
    }
}

impl Model for KnnModel {
    fn predict(&self, device: &Device, x: &View, outputs: Outputs) -> Result<Prediction> {
        Ok(self.predict_each(&[self.rule], device, x, outputs)?.remove(0))
    }

    fn explain(&self, _: &Loading) -> Vec<Section> {
        let facts = [("stored rows", self.x.len()), ("neighbours", self.rule.k)];
        vec![Section::facts("Nearest neighbours", facts.map(|(name, count)| (name, count.into())))]
    }

    fn save(&self, archive: &mut Archive) {
        save_rows(&self.x, archive);
        save_target(&self.voters.y, archive);
        if let Some(weights) = &self.voters.weights {
            archive.put("weights", weights.to_vec());
        }
    }
}
