//! One decision tree, by CART, ID3 or C4.5. It considers every threshold.
//!
//! CART chooses a node's test without regard to the depth limit or to pruning, so one tree serves
//! every `max_depth` and `prune` of a grid.

pub(in crate::learners) mod diagram;
mod settings;

use rayon::prelude::*;

pub use settings::{Algorithm, Criterion, Prune, Tree};

use super::importances::Importances;
use crate::base::{Archive, Error, Prediction, Result, Stop, Task, View};
use crate::data::{ColumnKind, Schema};
use crate::device::Device;
use crate::learners::scores::from_shares;
use crate::learners::sharing::{self, SharedFit};
use crate::learners::values::{require, require_amount};
use crate::learners::{
    BadSetting, Context, Cost, Examples, Fold, Learner, Limit, Loading, Model, Outputs, Section,
    Sink, Size,
};
use crate::solvers::tree::cart::{self, Cart};
use crate::solvers::tree::multiway::Multiway;
use crate::solvers::tree::{Answer, DecisionTree, Impurity, Outcomes, RankedRows, Sample};

/// A grown and pruned tree.
#[derive(Debug)]
pub struct TreeModel {
    tree: DecisionTree,
    classes: usize,
    /// The columns in which training rows had missing cells, ascending.
    holed: Vec<u32>,
}

impl Tree {
    /// The finished tree of `samples`. `rows` were made from `x`.
    pub(super) fn grow(
        &self,
        x: &View,
        rows: &RankedRows,
        outcomes: &Outcomes,
        samples: Vec<Sample>,
        stop: &Stop,
    ) -> Result<DecisionTree> {
        let is_c45 = self.algorithm == Algorithm::C45;
        let (max_depth, min_split) = (self.max_depth.get(), self.min_split.get());
        let min_leaf = self.min_leaf.map_or(if is_c45 { 2 } else { 1 }, Into::into);
        if self.algorithm == Algorithm::Cart {
            let impurity = match self.criterion {
                Criterion::Entropy => Impurity::Entropy,
                _ => Impurity::Squares,
            };
            let cart = Cart {
                impurity,
                max_depth,
                min_leaf: min_leaf as usize,
                min_split: min_split as usize,
                trend: None,
            };
            return Ok(self.trimmed(cart.grow(rows, outcomes, samples, stop)?, outcomes));
        }
        let multiway = Multiway {
            by_ratio: self.criterion == Criterion::GainRatio
                || is_c45 && self.criterion == Criterion::Auto,
            guarded: is_c45,
            max_depth,
            min_leaf: min_leaf.into(),
            min_split: min_split.into(),
            confidence: match self.prune {
                Prune::Auto => Some(0.25),
                Prune::None => None,
                Prune::By(confidence) => Some(confidence),
            },
        };
        multiway.grow(x, rows, outcomes, samples, stop)
    }

    fn trimmed(&self, tree: DecisionTree, outcomes: &Outcomes) -> DecisionTree {
        let leaf_cost = if let Prune::By(cost) = self.prune { cost } else { 0.0 };
        cart::trimmed(tree, self.max_depth.get(), leaf_cost / outcomes.unit / outcomes.unit)
    }

    /// Refuses a criterion that the algorithm lacks. In a grid of both, that fails one candidate.
    pub(super) fn check_criterion(&self) -> Result<()> {
        match (self.algorithm, self.criterion) {
            (Algorithm::Cart, Criterion::GainRatio) => {
                Err(Error::input("criterion = \"gain_ratio\" needs algorithm = \"c45\" or \"id3\""))
            }
            (Algorithm::C45 | Algorithm::Id3, Criterion::Gini | Criterion::Variance) => {
                Err(Error::input("`gini` and `variance` need algorithm = \"cart\""))
            }
            _ => Ok(()),
        }
    }
}

impl Learner for Tree {
    const NAME: &'static str = "tree";
    const TASKS: &'static [Task] = &[Task::Classification, Task::Regression];
    type Model = TreeModel;

    fn tasks(&self) -> &'static [Task] {
        match (self.algorithm, self.criterion) {
            _ if self.check_criterion().is_err() => Self::TASKS,
            (Algorithm::Cart, Criterion::Auto) => Self::TASKS,
            (Algorithm::Cart, Criterion::Variance) => &[Task::Regression],
            _ => &[Task::Classification],
        }
    }

    fn depends_on_units(&self) -> bool {
        false
    }

    fn validate(&self) -> Result<(), BadSetting> {
        let Prune::By(amount) = self.prune else { return Ok(()) };
        match self.algorithm {
            Algorithm::C45 => require(
                "prune",
                amount,
                "above 0 and at most 0.5 for c45",
                amount > 0.0 && amount <= 0.5,
            ),
            _ => require_amount("prune", amount),
        }
    }

    fn idle_setting(&self) -> Option<BadSetting> {
        if let Err(error) = self.check_criterion() {
            return Some(BadSetting { key: "criterion", message: error.to_string() });
        }
        (self.algorithm == Algorithm::Id3 && matches!(self.prune, Prune::By(_))).then(|| {
            BadSetting {
                key: "prune",
                message: "`prune` has no effect, because id3 never prunes".into(),
            }
        })
    }

    fn cost(&self, size: Size) -> Cost {
        Cost::new(
            4e-9 * size.all_cells() * size.depth(self.max_depth.get()),
            // Each different value is a bin, and a tree of numbers has a leaf for most rows.
            size.rows * (18.0 * size.cells + if size.outputs > 1.0 { 150.0 } else { 400.0 }),
        )
    }

    fn fit(&self, context: &Context, train: &Examples) -> Result<TreeModel> {
        Ok(Self::fit_group(&[self], context, train)?.remove(0))
    }

    fn load(&self, archive: &mut Archive, loading: &Loading) -> Result<TreeModel> {
        let tree = load_trees(archive, &loading.schema)?.swap_remove(0);
        let holed = archive.take("holed", |columns: &[u32]| columns.is_sorted())?;
        Ok(TreeModel { tree, classes: loading.schema.classes(), holed })
    }

    fn share_key(&self) -> Option<String> {
        let growth = Self { max_depth: Limit(None), prune: Prune::None, ..self.clone() };
        Some(format!("{:?}", if self.algorithm == Algorithm::Cart { &growth } else { self }))
    }

    fn sweep(group: &[&Self], folds: &[Fold], outputs: Outputs, sink: Sink<'_>) {
        sharing::sweep(group, folds, outputs, sink);
    }
}

impl SharedFit for Tree {
    type Shared = Vec<TreeModel>;

    fn fit_group(group: &[&Self], context: &Context, train: &Examples) -> Result<Vec<TreeModel>> {
        let deepest =
            group.iter().max_by_key(|it| it.max_depth.get()).expect("a group has members");
        deepest.check_criterion()?;
        let rows = RankedRows::new(&train.x, usize::MAX);
        let outcomes = Outcomes::new(&train.y, train.weights.as_deref());
        let grow = |settings: &Self| {
            settings.grow(
                &train.x,
                &rows,
                &outcomes,
                outcomes.samples.clone(),
                context.device.stop(),
            )
        };
        let trees = if group.len() > 1 && deepest.algorithm == Algorithm::Cart {
            let whole = grow(&Self { prune: Prune::None, ..(*deepest).clone() })?;
            group.iter().map(|settings| settings.trimmed(whole.clone(), &outcomes)).collect()
        } else {
            vec![grow(deepest)?; group.len()]
        };
        let model =
            |tree| TreeModel { tree, classes: outcomes.classes, holed: rows.holed_columns() };
        Ok(trees.into_iter().map(model).collect())
    }

    fn importances(models: &Vec<TreeModel>, member: usize, columns: usize) -> Option<Importances> {
        Some(Importances::of_trees([(&models[member].tree, 1.0)], columns))
    }

    fn predict_group(
        models: &Vec<TreeModel>,
        _: &[&Self],
        device: &Device,
        x: &View,
        outputs: Outputs,
    ) -> Result<Vec<Prediction>> {
        models.iter().map(|model| model.predict(device, x, outputs)).collect()
    }
}

/// The saved trees, of which there is at least one.
pub(in crate::learners) fn load_trees(
    archive: &mut Archive,
    schema: &Schema,
) -> Result<Vec<DecisionTree>> {
    let levels = schema.columns.iter().map(|column| match &column.kind {
        ColumnKind::Nominal(levels) => Some(levels.len()),
        _ => None,
    });
    DecisionTree::load_all(archive, &levels.collect::<Vec<_>>(), schema.classes())
}

/// The answers of the leaves that each row reaches, mixed in the shares of it that do.
pub(super) fn predict(
    tree: &DecisionTree,
    classes: usize,
    x: &View,
    outputs: Outputs,
) -> Prediction {
    let stops = tree.stops(x);
    if classes > 0 {
        return from_shares(x.len(), classes, outputs, |row, shares| {
            tree.reach(stops[row], x.row(row), |leaf, share| {
                if let Answer::Classes(classes) = &leaf.answer {
                    let per_weight = share / leaf.weight;
                    classes.iter().for_each(|it| shares[it.0 as usize] += per_weight * it.1);
                }
            });
        });
    }
    let value = |row: usize| {
        let mut value = 0.0;
        tree.reach(stops[row], x.row(row), |leaf, share| value += share * leaf.answer.mean());
        value
    };
    Prediction::Values((0..x.len()).into_par_iter().with_min_len(1024).map(value).collect())
}

impl Model for TreeModel {
    fn predict(&self, _: &Device, x: &View, outputs: Outputs) -> Result<Prediction> {
        Ok(predict(&self.tree, self.classes, x, outputs))
    }

    fn save(&self, archive: &mut Archive) {
        DecisionTree::save_all(std::slice::from_ref(&self.tree), archive);
        archive.put("holed", self.holed.clone());
    }

    fn explain(&self, under: &Loading) -> Vec<Section> {
        let (tree, schema) = (&self.tree, &*under.schema);
        let importances = Importances::of_trees([(tree, 1.0)], schema.columns.len());
        let sections = diagram::sections(tree, diagram::of(tree, schema, &self.holed));
        sections.into_iter().chain(importances.section(schema)).collect()
    }
}
