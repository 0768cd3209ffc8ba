//! A decision tree with a model in each leaf: linear for a number, and logistic for classes.

mod linear;
mod logistic;

use std::num::NonZeroU32;

use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::equation::Equation;
use crate::base::{Archive, Prediction, Result, Task, View};
use crate::device::Device;
use crate::learners::explanation::level;
use crate::learners::linear_models::LinearModel;
use crate::learners::trees::tree::{diagram, load_trees};
use crate::learners::values::OrUnset;
use crate::learners::{
    Body, Conclusion, Context, Cost, Examples, Learner, Loading, Model, Outputs, Section, Size,
};
use crate::solvers::tree::cart::{self, Cart};
use crate::solvers::tree::trend::Trend;
use crate::solvers::tree::{DecisionTree, Impurity, Outcomes, RankedRows};

/// Deeper trees could not be read, and are fitted by recursion.
const MOST_DEPTH: u32 = 48;

/// A model tree: a few tests lead each row to a leaf, which holds a linear equation as in M5', or for
/// classes a logistic one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ModelTree {
    /// The fewest rows in a leaf. Unless given, it grows with the number of rows.
    #[serde(with = "OrUnset::<NonZeroU32>", skip_serializing_if = "Option::is_none")]
    pub min_leaf: Option<NonZeroU32>,
    /// Whether a leaf's model leans on the rows around it, the more so the fewer it has.
    pub smooth: bool,
    /// Whether a subtree is replaced by one model where that is expected to do as well.
    pub prune: bool,
}

impl Default for ModelTree {
    fn default() -> Self {
        Self { min_leaf: None, smooth: true, prune: true }
    }
}

/// The tree and its leaves' models.
#[derive(Debug)]
pub struct ModelTreeModel {
    tree: DecisionTree,
    /// The columns in which training rows had missing cells, ascending.
    holed: Vec<u32>,
    /// In the order of the leaves among the nodes.
    leaves: Leaves,
    classes: usize,
}

#[derive(Debug)]
enum Leaves {
    Linear(Vec<linear::Leaf>),
    Logistic(Vec<LinearModel>),
}

impl ModelTree {
    /// The unpruned tree, and the columns that have missing cells.
    fn grow(
        &self,
        usual_leaf: usize,
        trend: Option<&Trend>,
        context: &Context,
        train: &Examples,
    ) -> Result<(DecisionTree, Vec<u32>)> {
        let (rows, outcomes) =
            (RankedRows::new(&train.x, 1 << 12), Outcomes::new(&train.y, train.weights.as_deref()));
        let cart = Cart {
            impurity: if outcomes.classes > 0 { Impurity::Entropy } else { Impurity::Squares },
            max_depth: MOST_DEPTH,
            min_leaf: self.min_leaf.map_or(usual_leaf, |it| it.get() as usize),
            min_split: 2,
            trend,
        };
        let tree = cart.grow(&rows, &outcomes, outcomes.samples.clone(), context.device.stop())?;
        Ok((cart::trimmed(tree, MOST_DEPTH, 0.0), rows.holed_columns()))
    }
}

/// The pruned `tree` in order, and the `models` of its leaves, which are given by node.
fn tidied<T>(tree: DecisionTree, mut models: Vec<Option<T>>) -> (DecisionTree, Vec<T>) {
    let (tree, before) = tree.renumbered();
    let kept = leaves(&tree).filter_map(|leaf| models[before[leaf]].take()).collect();
    (tree, kept)
}

fn leaves(tree: &DecisionTree) -> impl Iterator<Item = usize> {
    (0..tree.nodes.len()).filter(|&number| tree.nodes[number].test.is_none())
}

impl Learner for ModelTree {
    const NAME: &'static str = "model_tree";
    const TASKS: &'static [Task] = &[Task::Classification, Task::Regression];
    type Model = ModelTreeModel;

    fn holds_rows_out(&self) -> bool {
        true
    }

    /// The logistic models' penalty does.
    fn depends_on_units(&self) -> bool {
        true
    }

    fn cost(&self, size: Size) -> Cost {
        let per_cell =
            if size.outputs > 1.0 { 4e-7 * size.outputs } else { 2e-8 * size.depth(MOST_DEPTH) };
        Cost::new(per_cell * size.all_cells(), size.rows * (8.0 * size.cells + 180.0))
    }

    fn fit(&self, context: &Context, train: &Examples) -> Result<ModelTreeModel> {
        match train.y.task() {
            Task::Regression => linear::fit(self, context, train),
            Task::Classification => logistic::fit(self, context, train),
        }
    }

    fn load(&self, archive: &mut Archive, loading: &Loading) -> Result<ModelTreeModel> {
        let (schema, tree) =
            (&loading.schema, load_trees(archive, &loading.schema)?.swap_remove(0));
        let count = tree.leaves();
        let leaves = if schema.task() == Task::Regression {
            let is_sound =
                |all: &[f64]| all.len() == 2 * count && all.chunks(2).all(|it| it[0] <= it[1]);
            let (equations, bounds) =
                (Equation::load_all(archive, schema, count)?, archive.take("bounds", is_sound)?);
            let leaf = |(equation, &bounds)| linear::Leaf { equation, bounds };
            Leaves::Linear(equations.into_iter().zip(bounds.as_chunks().0).map(leaf).collect())
        } else {
            let load = |leaf: usize| {
                logistic::LEAF.load(&mut archive.take_part(&leaf.to_string()), loading)
            };
            Leaves::Logistic((0..count).map(load).collect::<Result<_>>()?)
        };
        let holed = archive.take("holed", |columns: &[u32]| columns.is_sorted())?;
        Ok(ModelTreeModel { tree, holed, leaves, classes: schema.classes() })
    }

    fn solver_tolerance(&self) -> f64 {
        logistic::LEAF.solver_tolerance()
    }
}

impl Model for ModelTreeModel {
    fn predict(&self, device: &Device, x: &View, outputs: Outputs) -> Result<Prediction> {
        let rows = self.tree.rows_by_leaf(x);
        let rows: Vec<&Vec<u32>> = leaves(&self.tree).map(|leaf| &rows[leaf]).collect();
        let of_leaf = |(leaf, &rows): (usize, &&Vec<u32>)| {
            let own = x.select(rows.iter().map(|&row| row as usize));
            let said = match &self.leaves {
                Leaves::Linear(all) => Prediction::Values(all[leaf].values(&own)),
                Leaves::Logistic(all) => all[leaf].predict(device, &own, outputs)?,
            };
            Ok((leaf, said))
        };
        let parts: Result<Vec<_>> =
            rows.par_iter().enumerate().filter(|it| !it.1.is_empty()).map(of_leaf).collect();
        let mut all = Prediction::blank(x.len(), self.classes, outputs.probabilities);
        parts?
            .iter()
            .for_each(|(leaf, said)| all.place(rows[*leaf].iter().map(|&row| row as usize), said));
        Ok(all)
    }

    fn save(&self, archive: &mut Archive) {
        DecisionTree::save_all(std::slice::from_ref(&self.tree), archive);
        archive.put("holed", self.holed.clone());
        match &self.leaves {
            Leaves::Linear(all) => {
                Equation::save_all(all.iter().map(|leaf| &leaf.equation), archive);
                archive.put("bounds", all.iter().flat_map(|leaf| leaf.bounds).collect());
            }
            Leaves::Logistic(all) => {
                (0..).zip(all).for_each(|(leaf, it): (u32, _)| {
                    archive.put_part(&leaf.to_string(), |part| it.save(part))
                });
            }
        }
    }

    fn explain(&self, under: &Loading) -> Vec<Section> {
        let (tree, schema) = (&self.tree, &under.schema);
        let (mut diagram, places) =
            (diagram::of(tree, schema, &self.holed), Vec::from_iter(leaves(tree)));
        let shown: Vec<_> =
            diagram.top_down().filter_map(|(node, _)| places.binary_search(&node).ok()).collect();
        let (mut lines, mut tables) = (Vec::new(), Vec::new());
        for (number, leaf) in (1..).zip(shown) {
            let formula = match &self.leaves {
                Leaves::Linear(all) => {
                    let mut formula = all[leaf].equation.formula(schema);
                    if let ([least, most], false) =
                        (all[leaf].bounds, all[leaf].equation.terms.is_empty())
                        && least.is_finite()
                    {
                        formula += &format!(", held within {} and {}", level(least), level(most));
                    }
                    lines.push(format!("model {number}: {} = {formula}", schema.target));
                    Some(formula)
                }
                Leaves::Logistic(all) => {
                    tables
                        .extend(all[leaf].explain(under).into_iter().map(|it| it.of_leaf(number)));
                    None
                }
            };
            diagram.nodes[places[leaf]].conclusion = Conclusion::Model { number, formula };
        }
        if let Leaves::Linear(all) = &self.leaves {
            tables.extend(Equation::fills(all.iter().map(|it| &it.equation), under));
        }
        let equations = (!lines.is_empty()).then(|| Section::new("Models", Body::Lines(lines)));
        diagram::sections(tree, diagram).into_iter().chain(equations).chain(tables).collect()
    }
}
