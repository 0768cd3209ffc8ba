//! Learners that answer from stored rows: k-nearest neighbours (Cover and Hart, 1967), and
//! case-based reasoning.
//!
//! The search is exact and equal distances go to the lower row, so a short neighbour list is a
//! prefix of a long one: one search serves every `k` and weighting of a grid.

mod case_based;
mod cases;
mod prototypes;
mod settings;
mod similarity;
mod vote;

use std::time::Instant;

use rand::seq::SliceRandom;
use rayon::prelude::*;

pub use case_based::{Adapt, CaseBased, CaseBasedModel, Retain};
use cases::Neighbourhood;
use prototypes::Sieve;
pub use settings::{Count, Knn, MetricName, Prototypes, Weighting};
use vote::Rule;

use super::values::{first_idle, require};
use super::{
    BadSetting, Context, Cost, Examples, Fitted, Fold, Learner, Loading, Model, Outputs, Precedent,
    Seconds, Section, Sink, Size, Updated, Updating,
};
use crate::base::{Archive, Prediction, Result, Task, View, random};
use crate::device::Device;

/// The kept rows, ready to be searched.
#[derive(Debug)]
pub struct KnnModel {
    settings: Knn,
    cases: Examples,
    neighbourhood: Neighbourhood,
}

impl Knn {
    fn rule(&self, rows: usize) -> Result<Rule> {
        Ok(Rule { k: self.k.among(rows)?, weighting: self.weights })
    }

    fn model(&self, cases: Examples) -> Result<KnnModel> {
        let neighbourhood = Neighbourhood::new(&cases, self.distance(), self.rule(cases.x.len())?);
        Ok(KnnModel { settings: self.clone(), cases, neighbourhood })
    }

    /// The prototypes among `all`, of which the first `settled` are prototypes already.
    fn kept(&self, all: &Examples, settled: usize, context: &Context) -> Result<Examples> {
        if self.prototypes == Prototypes::All {
            return Ok(all.clone());
        }
        let (rule, tolerance) = (self.rule(all.x.len())?, prototypes::tolerance(&all.y));
        let mut sieve = Sieve::new(all, self.distance(), rule, tolerance, &context.device);
        // Files are often sorted by class, which would keep far too many of the later ones.
        let mut order: Vec<u32> = (settled as u32..all.x.len() as u32).collect();
        order.shuffle(&mut random::stream(context.seed, "prototypes", 0));
        Ok(all.select(&match self.prototypes {
            Prototypes::Elimination if settled == 0 => sieve.eliminate(&order)?,
            _ => sieve.insert((0..settled as u32).collect(), order)?,
        }))
    }
}

impl Learner for Knn {
    const NAME: &'static str = "knn";
    const TASKS: &'static [Task] = &[Task::Classification, Task::Regression];
    type Model = KnnModel;

    fn depends_on_units(&self) -> bool {
        true
    }

    fn updating(&self) -> Option<Updating> {
        Some(Updating::Whole)
    }

    fn validate(&self) -> Result<(), BadSetting> {
        self.p.map_or(Ok(()), |p| require("p", p, "at least 1", p >= 1.0))
    }

    fn idle_setting(&self) -> Option<BadSetting> {
        let needs_all = self.k == Count::All && self.prototypes != Prototypes::All;
        let has_no_power = self.p.is_some() && self.metric != MetricName::Minkowski;
        first_idle(&[
            ("prototypes", needs_all, "with k = \"all\", which needs every row"),
            ("p", has_no_power, "unless metric = \"minkowski\""),
        ])
    }

    fn cost(&self, size: Size) -> Cost {
        let kept = size.rows * (2.0 * size.cells + 24.0);
        Cost {
            seconds: size.all_cells() * (2e-8 + 2e-12 * size.rows),
            working: 0.0,
            kept,
            suits_gpu: true,
        }
    }

    fn fit(&self, context: &Context, train: &Examples) -> Result<KnnModel> {
        self.model(self.kept(train, 0, context)?)
    }

    fn load(&self, archive: &mut Archive, loading: &Loading) -> Result<KnnModel> {
        self.model(cases::load(archive, loading)?)
    }

    fn share_key(&self) -> Option<String> {
        (self.prototypes == Prototypes::All).then(|| format!("{:?}", self.distance()))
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
    let kept = group[0].kept(&fold.train, 0, &fold.context);
    let model = kept.map(|kept| Neighbourhood::new(&kept, group[0].distance(), widest));
    let share = || start.elapsed().as_secs_f64() / rules.len() as f64;
    let fit = share();
    match model.and_then(|it| it.predict_each(&rules, &fold.context.device, &fold.test, outputs)) {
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

impl Model for KnnModel {
    fn predict(&self, device: &Device, x: &View, outputs: Outputs) -> Result<Prediction> {
        self.neighbourhood.predict(device, x, outputs)
    }

    fn explain(&self, _: &Loading) -> Vec<Section> {
        let facts =
            [("stored rows", self.cases.x.len()), ("neighbours", self.neighbourhood.rule.k)];
        vec![Section::facts("Nearest neighbours", facts.map(|(name, count)| (name, count.into())))]
    }

    fn save(&self, archive: &mut Archive) {
        cases::save(&self.cases, archive);
    }

    fn precedents(&self, device: &Device, x: &View) -> Result<Vec<Vec<Precedent>>> {
        self.neighbourhood.precedents(&self.cases, device, x)
    }

    /// Prototypes are no fair sample of the rows, so with them the scaling stays as it was.
    fn update(&mut self, context: &Context, more: &Examples) -> Result<Updated> {
        let (before, all) = (self.cases.x.len(), self.cases.joined(more));
        *self = self.settings.model(match self.settings.prototypes {
            Prototypes::All => all.encoded(more.scale),
            _ => self.settings.kept(&all, before, context)?,
        })?;
        let counts = vec![(self.cases.x.len() - before, "stored")];
        Ok(Updated { encoding: self.cases.x.encoding.clone(), counts })
    }
}
