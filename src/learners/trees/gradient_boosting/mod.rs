//! Gradient boosting (Friedman, 2001) with second-order steps, under the squared, logistic or
//! softmax loss.
//!
//! No round depends on how many follow it, so one fit serves every `rounds` of a grid.

mod loss;
mod rounds;
mod settings;

use std::num::NonZeroU32;

pub use settings::GradientBoosting;

use super::importances::Importances;
use super::{require, require_learning_rate, require_size};
use crate::base::{Archive, Prediction, Result, Task, View};
use crate::device::Device;
use crate::learners::scores::are_classes;
use crate::learners::sharing::{self, SharedFit, by_stage};
use crate::learners::values::{first_idle, require_amount, require_share};
use crate::learners::{
    BadSetting, Cell, Context, Cost, Examples, Fold, Learner, Loading, Model, Outputs, Section,
    Sink, Size, log_scores,
};
use crate::ops::trees::{Ensemble, Request, Slot};

/// Boosted trees, round after round.
#[derive(Debug)]
pub struct GradientBoostingModel {
    ensemble: Ensemble,
    link: Link,
    /// Under early stopping, the held-out rows' loss before the first round and after each.
    losses: Vec<f64>,
    importances: Importances,
}

/// What the trees' sums mean.
#[derive(Clone, Debug)]
struct Link {
    /// How many classes the data set has. Zero for regression.
    classes: usize,
    /// Those that the training rows have. Of two, only the second has an output.
    present: Vec<u32>,
    /// Per output: the score before any tree.
    start: Vec<f64>,
    /// What a regression score of one stands for.
    unit: f64,
}

impl Link {
    fn outputs(present: &[u32]) -> usize {
        if present.len() > 2 { present.len() } else { 1 }
    }

    fn answers(&self, sums: &[f32], outputs: Outputs) -> Prediction {
        let Self { classes, present, start, unit } = self;
        if *classes == 0 {
            return Prediction::Values(
                sums.iter().map(|&it| unit * (start[0] + f64::from(it))).collect(),
            );
        }
        let scored = &present[present.len() - start.len()..];
        let mut scores = vec![f64::NEG_INFINITY; sums.len() / start.len() * classes];
        for (scores, sums) in scores.chunks_exact_mut(*classes).zip(sums.chunks_exact(start.len()))
        {
            scores[present[0] as usize] = 0.0;
            for ((&class, start), &sum) in scored.iter().zip(start).zip(sums) {
                scores[class as usize] = start + f64::from(sum);
            }
        }
        log_scores::prediction(scores, *classes, outputs)
    }
}

/// The first round, of those that have `losses`, after which the loss was lowest.
fn best_round(losses: &[f64]) -> usize {
    (0..losses.len()).min_by(|&a, &b| losses[a].total_cmp(&losses[b])).unwrap_or(0)
}

impl GradientBoostingModel {
    /// The answers of the first `stages` trees.
    fn predict_stages(
        &self,
        stages: &[usize],
        device: &Device,
        x: &View,
        outputs: Outputs,
    ) -> Result<Vec<Prediction>> {
        let sums = self.ensemble.staged_sums(device, x, Request { stages, depth: u32::MAX })?;
        Ok(sums.iter().map(|sums| self.link.answers(sums, outputs)).collect())
    }
}

impl Learner for GradientBoosting {
    const NAME: &'static str = "gradient_boosting";
    const TASKS: &'static [Task] = &[Task::Classification, Task::Regression];
    type Model = GradientBoostingModel;

    fn holds_rows_out(&self) -> bool {
        self.early_stopping
    }

    fn depends_on_units(&self) -> bool {
        false
    }

    fn validate(&self) -> Result<(), BadSetting> {
        let Self { l2, bins, .. } = *self;
        require_size("rounds", self.rounds)?;
        require_learning_rate(self.learning_rate)?;
        require("max_leaves", self.max_leaves.get(), "at least 2", self.max_leaves.get() >= 2)?;
        require_amount("l2", l2)?;
        require("bins", bins, "from 2 to 255", (2..=Slot::MOST_CODES).contains(&(bins as usize)))?;
        for (key, share) in [("rows", self.rows), ("columns", self.columns)] {
            require_share(key, share)?;
        }
        (self.validation)
            .map_or(Ok(()), |it| require("validation", it, "between 0 and 1", it > 0.0 && it < 1.0))
    }

    fn idle_setting(&self) -> Option<BadSetting> {
        let (never_stops, when) = (!self.early_stopping, "unless early_stopping = true");
        first_idle(&[
            ("validation", never_stops && self.validation.is_some(), when),
            ("patience", never_stops && self.patience.is_some(), when),
        ])
    }

    fn cost(&self, size: Size) -> Cost {
        let outputs = if size.outputs > 2.0 { size.outputs } else { 1.0 };
        let seconds = f64::from(self.rounds.get())
            * outputs
            * (1e-9 * size.rows * (2.0 * size.cells + 30.0) + 2e-5 * size.cells);
        Cost::new(seconds, size.rows * (2.3 * size.cells + 70.0 + 16.0 * outputs))
    }

    fn fit(&self, context: &Context, train: &Examples) -> Result<GradientBoostingModel> {
        rounds::boost(self, context, train)
    }

    fn load(
        &self,
        archive: &mut Archive,
        Loading { schema, .. }: &Loading,
    ) -> Result<GradientBoostingModel> {
        let classes = schema.classes();
        let present = archive.take("classes", |present| are_classes(present, classes))?;
        let outputs = Link::outputs(&present);
        let start = archive.take("start", |start: &[f64]| start.len() == outputs)?;
        let unit = archive.take("unit", |unit: &[f64]| unit.len() == 1)?[0];
        Ok(GradientBoostingModel {
            ensemble: Ensemble::load(archive, schema.columns.len(), outputs)?,
            link: Link { classes, present, start, unit },
            losses: archive.take("losses", |_| true)?,
            importances: Importances::load(archive, "importances", schema)?,
        })
    }

    fn share_key(&self) -> Option<String> {
        Some(format!("{:?}", Self { rounds: NonZeroU32::MIN, ..*self }))
    }

    fn sweep(group: &[&Self], folds: &[Fold], outputs: Outputs, sink: Sink<'_>) {
        // Its rows take about as much memory as those of this many trees of a forest.
        sharing::sweep_large(group, 16, folds, outputs, sink);
    }
}

impl SharedFit for GradientBoosting {
    type Shared = GradientBoostingModel;

    fn fit_group(group: &[&Self], context: &Context, train: &Examples) -> Result<Self::Shared> {
        group.iter().max_by_key(|it| it.rounds).expect("a group has members").fit(context, train)
    }

    fn importances(model: &Self::Shared, _: usize, _: usize) -> Option<Importances> {
        Some(model.importances.clone())
    }

    fn predict_group(
        model: &Self::Shared,
        group: &[&Self],
        device: &Device,
        x: &View,
        outputs: Outputs,
    ) -> Result<Vec<Prediction>> {
        let trees = |settings: &&Self| {
            let mut rounds = settings.rounds.get() as usize;
            if settings.early_stopping {
                rounds = best_round(&model.losses[..model.losses.len().min(rounds + 1)]);
            }
            (rounds * model.ensemble.outputs()).min(model.ensemble.trees().len())
        };
        let sizes: Vec<usize> = group.iter().map(trees).collect();
        by_stage(&sizes, |stages| model.predict_stages(stages, device, x, outputs))
    }
}

impl Model for GradientBoostingModel {
    fn predict(&self, device: &Device, x: &View, outputs: Outputs) -> Result<Prediction> {
        Ok(self.predict_stages(&[self.ensemble.trees().len()], device, x, outputs)?.remove(0))
    }

    fn save(&self, archive: &mut Archive) {
        self.ensemble.save(archive);
        archive.put("classes", self.link.present.clone());
        archive.put("start", self.link.start.clone());
        archive.put("unit", vec![self.link.unit]);
        archive.put("losses", self.losses.clone());
        self.importances.save(archive, "importances");
    }

    fn explain(&self, Loading { schema, .. }: &Loading) -> Vec<Section> {
        let trees = self.ensemble.trees();
        let mut facts: Vec<(_, Cell)> = vec![
            ("rounds", (trees.len() / self.ensemble.outputs()).into()),
            ("trees", trees.len().into()),
            ("leaves", trees.iter().map(|tree| tree.leaves()).sum::<usize>().into()),
        ];
        if let Some(&loss) = self.losses.get(best_round(&self.losses)) {
            facts.push(("rounds tried", (self.losses.len() - 1).into()));
            facts.push(match self.link.classes {
                0 => ("held-out rmse", (self.link.unit * loss.sqrt()).into()),
                _ => ("held-out log_loss", loss.into()),
            });
        }
        [Section::facts("Boosted trees", facts)]
            .into_iter()
            .chain(self.importances.section(schema))
            .collect()
    }
}
