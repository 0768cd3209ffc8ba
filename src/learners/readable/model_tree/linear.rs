//! Linear leaves, as in M5' (Quinlan, 1992; Wang and Witten, 1997).
//!
//! Two trees are grown, and the one with the lower expected error is kept. In that of M5', tests lower
//! the target's variance and a node fits the columns that its subtree tests. In the other, tests look
//! for kinks in what a node's model leaves, and a node fits every column.
//!
//! Terms are dropped by Akaike's criterion. A nominal column's levels are ordered by their mean target,
//! and each place in that order is a term. Sums of products are added up from the leaves.

use ndarray::{Array1, Array2};
use rayon::prelude::*;

use super::{Leaves, ModelTree, ModelTreeModel, tidied};
use crate::base::{Features, Indicators, Result, Stop, View};
use crate::learners::readable::equation::{Equation, Factor, Shape};
use crate::learners::{Context, Examples};
use crate::solvers::elimination::{Scatter, best_subset};
use crate::solvers::tree::DecisionTree;
use crate::solvers::tree::relevance::correlations;
use crate::solvers::tree::trend::{Trend, expected_error};

/// The columns that correlate most give at most so many terms, of which one column has at most so many.
const MOST_TERMS: usize = 96;
const MOST_TERMS_OF_COLUMN: usize = 32;
/// In smoothing, a parent's model counts as this many rows.
const PARENT_ROWS: f64 = 15.0;
/// In pruning, a coefficient or a test counts as this many degrees of freedom.
const PRUNING_FACTOR: usize = 2;
/// A leaf is held to the range of the targets in the nearest node that has this many rows.
const RANGE_ROWS: usize = 30;

/// A leaf's equation, and the least and the most that it may give.
#[derive(Debug)]
pub struct Leaf {
    pub equation: Equation,
    pub bounds: [f64; 2],
}

impl Leaf {
    pub fn values(&self, x: &View) -> Vec<f64> {
        let value = |row| self.equation.value(x.row(row), &x.encoding.fill);
        (0..x.len()).map(|row| value(row).clamp(self.bounds[0], self.bounds[1])).collect()
    }
}

/// What all nodes share.
struct Fitting<'a> {
    settings: &'a ModelTree,
    train: &'a Examples,
    tree: &'a DecisionTree,
    is_kinked: bool,
    rows_by_leaf: Vec<Vec<u32>>,
    factors: &'a [Factor],
    stop: &'a Stop,
}

/// A node with its model, and those below it that pruning has left.
struct Fitted {
    number: usize,
    rows: usize,
    /// One for each factor, and then the intercept.
    coefficients: Array1<f64>,
    /// The least and the greatest target.
    range: [f64; 2],
    /// The share of the target's variance that its own model leaves.
    unexplained: f64,
    children: Vec<Fitted>,
}

/// What a subtree hands up.
struct Summary {
    /// Of the factors, and then the target.
    scatter: Scatter,
    /// One bit for each factor whose column it tests.
    tested: u128,
    error: f64,
    parameters: usize,
}

pub fn fit(settings: &ModelTree, context: &Context, train: &Examples) -> Result<ModelTreeModel> {
    let (x, factors) = (&train.x, factors(train));
    let mut trend = Trend(Array2::zeros((x.len(), factors.len())));
    let lines = trend
        .0
        .as_slice_mut()
        .expect("a new array is contiguous")
        .par_chunks_mut(factors.len().max(1));
    lines.enumerate().for_each(|(row, line)| {
        line.iter_mut()
            .zip(&factors)
            .for_each(|(own, it)| *own = it.value(x.row(row), &x.encoding.fill) as f32);
    });
    let grown = |trend| grow(settings, trend, &factors, context, train);
    let (plain, kinked) = rayon::join(|| grown(None), || grown(Some(&trend)));
    let (plain, kinked) = (plain?, kinked?);
    Ok(if kinked.1 < plain.1 { kinked.0 } else { plain.0 })
}

/// A pruned tree, and the error that is expected of it.
fn grow(
    settings: &ModelTree,
    trend: Option<&Trend>,
    factors: &[Factor],
    context: &Context,
    train: &Examples,
) -> Result<(ModelTreeModel, f64)> {
    let usual_leaf = (train.x.len() as f64).powf(if trend.is_some() { 0.35 } else { 0.25 });
    let (mut tree, holed) = settings.grow((usual_leaf as usize).max(2), trend, context, train)?;
    let (rows_by_leaf, stop) = (tree.rows_by_leaf(&train.x), context.device.stop());
    let is_kinked = trend.is_some();
    let fitting = Fitting { settings, train, tree: &tree, is_kinked, rows_by_leaf, factors, stop };
    let (root, summary) = fitting.subtree(0)?;
    let mut models: Vec<Option<Leaf>> = tree.nodes.iter().map(|_| None).collect();
    fitting.finish(&root, Array1::zeros(root.coefficients.len()), 1.0, root.range, &mut models);
    tree.nodes.iter_mut().zip(&models).filter(|it| it.1.is_some()).for_each(|it| it.0.test = None);
    let (tree, leaves) = tidied(tree, models);
    let model = ModelTreeModel { tree, holed, leaves: Leaves::Linear(leaves), classes: 0 };
    Ok((model, expected(root.rows, summary.error, summary.parameters)))
}

/// The error to expect on new rows, up to a factor.
fn expected(rows: usize, error: f64, parameters: usize) -> f64 {
    match rows.checked_sub(parameters) {
        Some(left @ 1..) => {
            error.sqrt() * (rows + PRUNING_FACTOR * parameters) as f64 / left as f64
        }
        _ => f64::INFINITY,
    }
}

/// The terms that a model may have, in the order of their columns.
fn factors(train: &Examples) -> Vec<Factor> {
    let encoding = &train.x.encoding;
    let mut columns = Vec::from_iter(0..train.x.table.columns());
    if Features::new(encoding).width() > MOST_TERMS {
        let merits = correlations(&train.x, &train.y, train.weights.as_deref());
        columns.sort_by(|&a, &b| merits[b].total_cmp(&merits[a]));
    }
    let of_column = |column: usize| {
        let shapes = match encoding.nominal.binary_search_by_key(&column, |it| it.column) {
            Ok(nominal) => higher_levels(train, &encoding.nominal[nominal]),
            Err(_) => vec![Shape::From(encoding.fill[column])],
        };
        shapes.into_iter().map(move |shape| Factor { column: column as u32, shape })
    };
    let mut factors: Vec<Factor> =
        columns.into_iter().flat_map(of_column).take(MOST_TERMS).collect();
    factors.sort_by_key(|factor| factor.column);
    factors
}

/// For places in the order of the levels' mean targets, the set of the levels from there on.
fn higher_levels(train: &Examples, indicators: &Indicators) -> Vec<Shape> {
    let mut sums = vec![(0.0, 0.0); indicators.of_level.len()];
    for row in 0..train.x.len() {
        let cell = train.x.row(row).get(indicators.column);
        if let Some((sum, weight)) = sums.get_mut(cell as usize).filter(|_| !cell.is_nan()) {
            (*sum, *weight) =
                (*sum + train.weight(row) * train.y.get(row), *weight + train.weight(row));
        }
    }
    let mean = |&level: &u32| sums[level as usize].0 / sums[level as usize].1;
    let mut levels: Vec<u32> =
        (0..sums.len() as u32).filter(|&it| sums[it as usize].1 > 0.0).collect();
    levels.sort_by(|a, b| mean(a).total_cmp(&mean(b)));
    let step = levels.len().div_ceil(MOST_TERMS_OF_COLUMN).max(1);
    let set = |first: usize| {
        let mut set = levels[first..].to_vec();
        set.sort_unstable();
        Shape::Among(set)
    };
    (step..levels.len()).step_by(step).map(set).collect()
}

impl Fitting<'_> {
    fn subtree(&self, number: usize) -> Result<(Fitted, Summary)> {
        self.stop.check()?;
        let node = &self.tree.nodes[number];
        if node.test.is_none() {
            let (scatter, range) = self.leaf_sums(&self.rows_by_leaf[number]);
            return Ok(self.node(number, self.rows_by_leaf[number].len(), range, scatter, 0));
        }
        let first = node.first_child as usize;
        let (left, right) = rayon::join(|| self.subtree(first), || self.subtree(first + 1));
        let ((left, a), (right, b)) = (left?, right?);
        let own = self.factors.iter().enumerate().filter(|it| it.1.column == node.column);
        let tested = own.fold(a.tested | b.tested, |tested, (place, _)| tested | 1 << place);
        let range = [left.range[0].min(right.range[0]), left.range[1].max(right.range[1])];
        let (mut fitted, mut summary) =
            self.node(number, left.rows + right.rows, range, a.scatter.merge(&b.scatter), tested);

        // A kink was chosen for its place, its step and its bend.
        let test = if self.is_kinked { 3 } else { 1 };
        let (error, parameters) = (a.error + b.error, a.parameters + b.parameters + test);
        let expected = |error, parameters| expected(fitted.rows, error, parameters);
        let is_exact = fitted.unexplained < 1e-11;
        if !self.settings.prune
            || !is_exact
                && expected(error, parameters) < expected(summary.error, summary.parameters)
        {
            (summary.error, summary.parameters, fitted.children) =
                (error, parameters, vec![left, right]);
        }
        Ok((fitted, summary))
    }

    fn leaf_sums(&self, rows: &[u32]) -> (Scatter, [f64; 2]) {
        let Examples { x, y, .. } = self.train;
        let of_run = |rows: &[u32]| {
            let values =
                Array2::from_shape_fn((rows.len(), self.factors.len() + 1), |(row, factor)| {
                    let row = rows[row] as usize;
                    self.factors
                        .get(factor)
                        .map_or_else(|| y.get(row), |it| it.value(x.row(row), &x.encoding.fill))
                });
            Scatter::of(
                values,
                &Vec::from_iter(rows.iter().map(|&row| self.train.weight(row as usize))),
            )
        };
        let targets = rows.iter().map(|&row| y.get(row as usize));
        let range = [
            targets.clone().fold(f64::INFINITY, f64::min),
            targets.fold(f64::NEG_INFINITY, f64::max),
        ];
        (
            rows.chunks(1024)
                .map(of_run)
                .reduce(|all, run| all.merge(&run))
                .expect("a leaf has rows"),
            range,
        )
    }

    /// The node as a leaf, with its best model.
    fn node(
        &self,
        number: usize,
        rows: usize,
        range: [f64; 2],
        scatter: Scatter,
        tested: u128,
    ) -> (Fitted, Summary) {
        let target = self.factors.len();
        let takes_all = self.is_kinked && (rows > 2 * target || number == 0);
        let is_offered = |place: &usize| takes_all || tested >> place & 1 == 1;
        let places: Vec<usize> = (0..target).filter(is_offered).chain([target]).collect();
        let own = Array2::from_shape_fn([places.len(); 2], |(a, b)| {
            scatter.products[(places[a], places[b])]
        });
        let cost = |terms, error| expected_error(rows, terms, error);
        let (best, mut coefficients) = (best_subset(own.view(), cost), Array1::zeros(target + 1));
        best.terms.iter().for_each(|&(term, own)| coefficients[places[term]] = own);
        coefficients[target] = scatter.means[target] - coefficients.dot(&scatter.means);
        let unexplained = best.error / scatter.products[(target, target)].max(f64::MIN_POSITIVE);
        (
            Fitted { number, rows, coefficients, range, unexplained, children: Vec::new() },
            Summary { scatter, tested, error: best.error, parameters: best.terms.len() + 1 },
        )
    }

    /// Gives each leaf its model. Those above add up to `inherited`, and leave it this `share`.
    fn finish(
        &self,
        node: &Fitted,
        inherited: Array1<f64>,
        share: f64,
        around: [f64; 2],
        models: &mut [Option<Leaf>],
    ) {
        for child in &node.children {
            let lent = if self.settings.smooth {
                PARENT_ROWS / (child.rows as f64 + PARENT_ROWS)
            } else {
                0.0
            };
            let around = if child.rows < RANGE_ROWS { around } else { child.range };
            self.finish(
                child,
                &inherited + share * lent * &node.coefficients,
                share * (1.0 - lent),
                around,
                models,
            );
        }
        if !node.children.is_empty() {
            return;
        }
        let all = inherited + share * &node.coefficients;
        let terms = all
            .iter()
            .zip(self.factors)
            .filter(|it| *it.0 != 0.0)
            .map(|(&own, it)| (own, vec![it.clone()]));
        let equation = Equation { intercept: all[self.factors.len()], terms: terms.collect() };
        // An outlying cell could send a small leaf's equation anywhere. The better it fits, the
        // further it is trusted.
        let margin = match node.number == 0 || node.unexplained < 1e-6 && !equation.terms.is_empty()
        {
            true => f64::INFINITY,
            false => 0.01 * (around[1] - around[0]) / node.unexplained.max(1e-6),
        };
        models[node.number] =
            Some(Leaf { equation, bounds: [around[0] - margin, around[1] + margin] });
    }
}
