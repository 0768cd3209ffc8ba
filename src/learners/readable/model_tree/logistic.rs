//! Logistic leaves. As in LMT (Landwehr, Hall and Frank, 2005), every node gets a model, and the tree
//! is pruned at the cost per leaf that does best when all of this is cross-validated.

use rayon::prelude::*;

use super::{Leaves, ModelTree, ModelTreeModel, tidied};
use crate::base::{Prediction, Result, random};
use crate::learners::linear_models::{LinearModel, Logistic};
use crate::learners::{Context, Examples, Learner, Model, Outputs};
use crate::solvers::tree::DecisionTree;

pub const LEAF: Logistic = Logistic { c: 1.0, l1_ratio: 0.0 };
const FOLDS: usize = 5;
/// From this many rows on, one of the folds says enough.
const MANY_ROWS: usize = 5000;
/// In smoothing, each class lends a node so many rows from outside it, of this weight in all.
const LENT_ROWS: usize = 8;
const LENT_WEIGHT: f64 = 0.5;

/// A tree with a model in every node.
struct Grown {
    tree: DecisionTree,
    holed: Vec<u32>,
    models: Vec<LinearModel>,
    /// Per node: its model's loss on its training rows, per unit of all rows' weight.
    losses: Vec<f64>,
}

pub fn fit(settings: &ModelTree, context: &Context, train: &Examples) -> Result<ModelTreeModel> {
    let leaf_cost = if settings.prune { best_leaf_cost(settings, context, train)? } else { -1.0 };
    let root_alone = ModelTree { min_leaf: Some(std::num::NonZeroU32::MAX), ..*settings };
    let grown =
        Grown::new(if leaf_cost.is_finite() { settings } else { &root_alone }, context, train)?;
    let is_leaf = grown.leaves_at(leaf_cost);
    let Grown { mut tree, holed, models, .. } = grown;
    tree.nodes.iter_mut().zip(is_leaf).filter(|it| it.1).for_each(|it| it.0.test = None);
    let (tree, leaves) = tidied(tree, models.into_iter().map(Some).collect());
    Ok(ModelTreeModel { tree, holed, leaves: Leaves::Logistic(leaves), classes: train.y.classes() })
}

/// The cost with the least held-out loss. It is infinite where no test beats one model for all rows.
fn best_leaf_cost(settings: &ModelTree, context: &Context, train: &Examples) -> Result<f64> {
    let costs: Vec<f64> = [f64::INFINITY]
        .into_iter()
        .chain((2..36).map(|it| 0.5_f64.powf(f64::from(it) / 2.0)))
        .collect();
    if train.x.len() < 4 * FOLDS || train.population().most_folds() < FOLDS {
        return Ok(costs[0]);
    }
    let folds =
        train.population().k_fold(FOLDS, &mut random::stream(context.seed, "leaf cost", 0))?;
    let of_fold = |fold: usize| {
        let grown = Grown::new(settings, context, &train.select(&folds.train(fold)))?;
        let held_out =
            losses(&grown.tree, &grown.models, context, &train.select(folds.test(fold)))?;
        let at_cost = |&cost: &f64| {
            let (mut sums, is_leaf) = (held_out.clone(), grown.leaves_at(cost));
            for (number, node) in
                grown.tree.nodes.iter().enumerate().rev().filter(|it| !is_leaf[it.0])
            {
                sums[number] = sums[node.children()].iter().sum();
            }
            sums[0]
        };
        Ok(costs.iter().map(at_cost).collect())
    };
    let used = if train.x.len() < MANY_ROWS { FOLDS } else { 1 };
    let all: Vec<Vec<f64>> = (0..used).into_par_iter().map(of_fold).collect::<Result<_>>()?;
    let total = |place: usize| all.iter().map(|of_fold| of_fold[place]).sum::<f64>();
    // A larger tree must be clearly better, or the noise of the folds would choose it.
    let least = (0..costs.len()).map(total).fold(f64::INFINITY, f64::min);
    let slack = 1.0 + 0.3 / (train.x.len() as f64).sqrt();
    Ok((0..costs.len())
        .find(|&place| total(place) <= least * slack)
        .map_or(costs[0], |it| costs[it]))
}

impl Grown {
    fn new(settings: &ModelTree, context: &Context, train: &Examples) -> Result<Self> {
        let (tree, holed) = settings.grow(
            train.x.len().isqrt().max(5 + 5 * train.y.classes()),
            None,
            context,
            train,
        )?;
        let by_class = train.population().rows_by_class();
        let fit = |rows: &Vec<u32>| {
            let lesson = if settings.smooth {
                with_lent_rows(train, rows, &by_class)
            } else {
                train.select(rows)
            };
            LEAF.fit(context, &lesson)
        };
        let rows = rows_by_node(&tree, train);
        let models: Vec<LinearModel> =
            rows.par_iter().with_max_len(1).map(fit).collect::<Result<_>>()?;
        Ok(Self { losses: losses(&tree, &models, context, train)?, tree, holed, models })
    }

    /// Per node: whether one model costs no more than its best subtree.
    fn leaves_at(&self, leaf_cost: f64) -> Vec<bool> {
        let (mut costs, mut is_leaf) = (
            Vec::from_iter(self.losses.iter().map(|it| it + leaf_cost)),
            vec![true; self.losses.len()],
        );
        for (number, node) in
            self.tree.nodes.iter().enumerate().rev().filter(|it| it.1.test.is_some())
        {
            let below: f64 = costs[node.children()].iter().sum();
            if below < costs[number] {
                (costs[number], is_leaf[number]) = (below, false);
            }
        }
        is_leaf
    }
}

/// A node's ascending `rows`, and a few light ones of each class, so that it rules none out.
fn with_lent_rows(train: &Examples, rows: &[u32], by_class: &[Vec<u32>]) -> Examples {
    let one_row =
        rows.iter().map(|&row| train.weight(row as usize)).sum::<f64>() / rows.len() as f64;
    let mut all: Vec<(u32, f64)> =
        rows.iter().map(|&row| (row, train.weight(row as usize))).collect();
    for class in by_class.iter().filter(|class| !class.is_empty()) {
        let spread = class.iter().step_by(class.len().div_ceil(LENT_ROWS));
        let outside = spread.filter(|row| rows.binary_search(row).is_err());
        all.extend(outside.map(|&row| (row, one_row * LENT_WEIGHT / LENT_ROWS as f64)));
    }
    all.sort_by_key(|it| it.0);
    let (rows, weights): (Vec<u32>, Vec<f64>) = all.into_iter().unzip();
    Examples { weights: Some(weights.into()), ..train.select(&rows) }
}

/// For each node, the ascending rows that pass through it.
fn rows_by_node(tree: &DecisionTree, examples: &Examples) -> Vec<Vec<u32>> {
    let mut rows = tree.rows_by_leaf(&examples.x);
    for (number, node) in tree.nodes.iter().enumerate().rev().filter(|it| it.1.test.is_some()) {
        rows[number] = rows[node.children()].concat();
        rows[number].sort();
    }
    rows
}

/// For each node, its model's Brier loss on the `examples` that pass through it, per unit of all weight.
fn losses(
    tree: &DecisionTree,
    models: &[LinearModel],
    context: &Context,
    examples: &Examples,
) -> Result<Vec<f64>> {
    let total: f64 = (0..examples.x.len()).map(|row| examples.weight(row)).sum();
    let of_node = |(rows, model): (&Vec<u32>, &LinearModel)| {
        let own = examples.select(rows);
        let said: Prediction =
            model.predict(&context.device, &own.x, Outputs::with_probabilities(true))?;
        let loss = |(row, shares): (usize, ndarray::ArrayView1<'_, f64>)| {
            own.weight(row) * (shares.dot(&shares) - 2.0 * shares[own.y.get(row) as usize] + 1.0)
        };
        Ok(said.soft().rows().into_iter().enumerate().map(loss).sum::<f64>() / total)
    };
    rows_by_node(tree, examples).par_iter().zip(models).map(of_node).collect()
}
