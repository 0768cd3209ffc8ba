//! Bagging (Breiman, 1996), with random subspaces (Ho, 1998).
//!
//! A row that is drawn several times is given once, with that many times its weight. A member depends
//! on its own seed alone, so one fit serves every `models` of a grid. Plain CART trees are grown and
//! scored as a forest's are.

mod fitting;
mod model;

use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use model::BaggingModel;

use crate::base::{Archive, Prediction, Result, Task, View};
use crate::device::Device;
use crate::learners::sharing::{self, SharedFit, by_stage};
use crate::learners::trees::forest::Growth;
use crate::learners::trees::importances::Importances;
use crate::learners::trees::{Algorithm, Criterion, Prune, Tree, as_tree};
use crate::learners::values::{require_share, require_size};
use crate::learners::{
    BadSetting, Context, Cost, Examples, Fold, Learner, Loading, Member, Model, Outputs, Sink, Size,
};

/// Bagging: one learner is fitted on many samples of the rows, and the answers are averaged.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Bagging {
    /// The learner that is bagged: a model table, or a learner's name. A table without `learner`
    /// changes the default.
    pub base: Member,
    /// How many models there are.
    pub models: NonZeroU32,
    /// The size of each model's sample, as a share of the rows. It is drawn with replacement.
    pub rows: f64,
    /// The share of the columns that each model sees.
    pub columns: f64,
}

impl Default for Bagging {
    fn default() -> Self {
        Self {
            base: Member::new(toml::toml! { learner = "tree" }),
            models: const { NonZeroU32::new(100).unwrap() },
            rows: 1.0,
            columns: 1.0,
        }
    }
}

impl Bagging {
    /// The base learner, if a forest's grower can grow it.
    fn plain_tree(&self) -> Result<Option<&Tree>> {
        Ok(as_tree(self.base.blueprint()?).filter(|tree| {
            tree.algorithm == Algorithm::Cart
                && matches!(tree.criterion, Criterion::Auto | Criterion::Gini | Criterion::Variance)
                && matches!(tree.prune, Prune::Auto | Prune::None)
                && tree.min_split.get() <= 2
        }))
    }
}

impl Learner for Bagging {
    const NAME: &'static str = "bagging";
    const TASKS: &'static [Task] = &[Task::Classification, Task::Regression];
    type Model = BaggingModel;

    fn tasks(&self) -> &'static [Task] {
        Member::common_tasks([&self.base])
    }

    fn members(&mut self) -> Vec<(&'static str, Option<usize>, &mut Member)> {
        vec![("base", None, &mut self.base)]
    }

    fn holds_rows_out(&self) -> bool {
        self.base.holds_rows_out()
    }

    fn depends_on_units(&self) -> bool {
        false
    }

    fn validate(&self) -> Result<(), BadSetting> {
        require_size("models", self.models)?;
        require_share("rows", self.rows).and(require_share("columns", self.columns))
    }

    fn idle_setting(&self) -> Option<BadSetting> {
        self.base.idle_setting("base").or_else(|| self.base.idle_threshold("base"))
    }

    fn cost(&self, size: Size) -> Cost {
        let size = Size { cells: size.cells * self.columns, ..size };
        match self.plain_tree() {
            Ok(Some(tree)) => Growth::cost(
                size.scaled(self.rows),
                self.models.get(),
                size.cells,
                tree.max_depth.get(),
                tree.min_leaf.map_or(1, Into::into),
            ),
            _ => Member::cost([&self.base], size.scaled(0.63 * self.rows))
                .times(self.models.get().into()),
        }
    }

    fn fit(&self, context: &Context, train: &Examples) -> Result<BaggingModel> {
        self.fit_probing(context, train, true)
    }

    fn load(&self, archive: &mut Archive, loading: &Loading) -> Result<BaggingModel> {
        BaggingModel::load(self, archive, loading)
    }

    fn solver_tolerance(&self) -> f64 {
        Member::tolerance([&self.base])
    }

    fn share_key(&self) -> Option<String> {
        Some(format!("{:?}", (self.base.table(), self.rows, self.columns)))
    }

    fn sweep(group: &[&Self], folds: &[Fold], outputs: Outputs, sink: Sink<'_>) {
        let models = group.iter().map(|it| it.models.get() as usize).max().unwrap_or(1);
        sharing::sweep_large(group, models, folds, outputs, sink);
    }
}

impl SharedFit for Bagging {
    type Shared = BaggingModel;

    fn fit_group(group: &[&Self], context: &Context, train: &Examples) -> Result<BaggingModel> {
        let largest = group.iter().max_by_key(|it| it.models).expect("a group has members");
        largest.fit_probing(context, train, false)
    }

    fn predict_group(
        model: &BaggingModel,
        group: &[&Self],
        device: &Device,
        x: &View,
        outputs: Outputs,
    ) -> Result<Vec<Prediction>> {
        let sizes: Vec<usize> = group.iter().map(|it| it.models.get() as usize).collect();
        by_stage(&sizes, |stages| model.predict_stages(stages, device, x, outputs))
    }

    fn importances(model: &BaggingModel, _: usize, _: usize) -> Option<Importances> {
        model.importances().cloned()
    }

    fn unconverged(model: &BaggingModel) -> Option<String> {
        model.unconverged()
    }
}
