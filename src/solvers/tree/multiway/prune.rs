//! C4.5's pruning. From the leaves up, a subtree gives way to a leaf, or to its own heaviest
//! branch, when a pessimistic estimate of the errors says that little or nothing is lost.
//!
//! To judge a branch, only the other branches' rows are sent down it, so the work does not grow
//! with the rows that it already has. A raised branch is pruned again to leaves, but not to branches.

use std::collections::BTreeMap;

use statrs::distribution::{ContinuousCDF, Normal};

use super::LEAST_SHARE;
use crate::base::View;
use crate::solvers::tree::{DecisionTree, Node, Sample};

/// The simpler tree wins unless it is expected to make this many errors more.
const MARGIN: f64 = 0.1;

/// Cuts subtrees that correct no training row, and then, given a `confidence`, prunes.
pub fn prune(
    tree: &mut DecisionTree,
    x: &View,
    leaves: Vec<(u32, Vec<Sample>)>,
    confidence: Option<f64>,
) {
    let mut rows = vec![Vec::new(); tree.nodes.len()];
    leaves.into_iter().for_each(|(number, samples)| rows[number as usize] = samples);
    let mut errors = vec![0.0; tree.nodes.len()];
    let mut is_futile = vec![false; tree.nodes.len()];
    for (number, node) in tree.nodes.iter().enumerate().rev() {
        let below: f64 = errors[node.children()].iter().sum();
        errors[number] = if node.test.is_some() { below } else { node.wrong_weight() };
        is_futile[number] = errors[number] >= node.wrong_weight() - 1e-3;
    }
    let estimate = confidence.map(Estimate::new);
    for number in (0..tree.nodes.len()).rev() {
        let children = tree.nodes[number].children();
        let weight = |&child: &usize| tree.nodes[child].weight;
        let heaviest = children.clone().rev().max_by(|a, b| weight(a).total_cmp(&weight(b)));
        let mut others = Vec::new();
        for child in children.filter(|&child| Some(child) != heaviest) {
            others.append(&mut std::mem::take(&mut rows[child]));
        }
        if is_futile[number] {
            tree.nodes[number].test = None;
        }
        if let Some(estimate) = &estimate {
            let mut pruner = Pruner { tree, x, estimate, errors: &mut errors };
            pruner.prune(number, heaviest, &others);
        }
        if let Some(heaviest) = heaviest {
            rows[number] = std::mem::take(&mut rows[heaviest]);
            rows[number].append(&mut others);
        }
    }
}

struct Pruner<'a> {
    tree: &'a mut DecisionTree,
    x: &'a View,
    estimate: &'a Estimate,
    /// Per node below this one: the errors expected of its subtree.
    errors: &'a mut [f64],
}

impl Pruner<'_> {
    fn prune(&mut self, number: usize, heaviest: Option<usize>, others: &[Sample]) {
        let node = &self.tree.nodes[number];
        let as_leaf = self.estimate.of(node);
        let Some(heaviest) = heaviest.filter(|_| node.test.is_some()) else {
            self.errors[number] = as_leaf;
            return;
        };
        let as_tree: f64 = self.errors[node.children()].iter().sum();
        let swollen = self.with_rows(heaviest, others);
        let leaves = swollen.iter().filter(|(_, node)| node.test.is_none());
        let more: f64 =
            leaves.map(|(&leaf, node)| self.estimate.of(node) - self.errors[leaf]).sum();
        let as_branch = self.errors[heaviest] + more;

        if as_leaf <= as_tree.min(as_branch) + MARGIN {
            (self.tree.nodes[number].test, self.errors[number]) = (None, as_leaf);
        } else if as_branch <= as_tree + MARGIN {
            for (changed, mut node) in swollen.into_iter().rev() {
                let as_leaf = self.estimate.of(&node);
                self.errors[changed] = self.errors[node.children()].iter().sum();
                if node.test.is_none() || as_leaf <= self.errors[changed] + MARGIN {
                    (node.test, self.errors[changed]) = (None, as_leaf);
                }
                self.tree.nodes[changed] = node;
            }
            self.tree.nodes[number] = std::mem::take(&mut self.tree.nodes[heaviest]);
            self.errors[number] = self.errors[heaviest];
        } else {
            self.errors[number] = as_tree;
        }
    }

    /// The nodes that would change if `samples` too went down from `start`, as they would then be.
    fn with_rows(&self, start: usize, samples: &[Sample]) -> BTreeMap<usize, Node> {
        let mut changed = BTreeMap::new();
        for sample in samples {
            self.tree.descend(
                start,
                self.x.row(sample.row as usize),
                LEAST_SHARE,
                |number, share| {
                    let node =
                        changed.entry(number).or_insert_with(|| self.tree.nodes[number].clone());
                    node.add_row(sample.class, share * sample.weight);
                },
            );
        }
        changed
    }
}

/// The upper end of a one-sided interval for a binomial count of errors.
struct Estimate {
    confidence: f64,
    deviations: f64,
}

impl Estimate {
    fn new(confidence: f64) -> Self {
        Self { confidence, deviations: -Normal::standard().inverse_cdf(confidence) }
    }

    fn of(&self, leaf: &Node) -> f64 {
        self.upper(leaf.weight, leaf.wrong_weight())
    }

    /// Exact for no errors, Wilson's bound with a continuity correction from one, and linear between.
    fn upper(&self, weight: f64, wrong: f64) -> f64 {
        if wrong < 1.0 {
            let flawless = weight * (1.0 - self.confidence.powf(weight.recip()));
            return flawless + wrong * (self.upper(weight, 1.0) - flawless);
        }
        let (seen, square) = (wrong + 0.5, self.deviations * self.deviations);
        if seen >= weight {
            return weight.max(wrong);
        }
        let margin = (square * (seen * (1.0 - seen / weight) + square / 4.0)).sqrt();
        weight * (seen + square / 2.0 + margin) / (weight + square)
    }
}

#[cfg(test)]
mod tests {
    use super::Estimate;

    #[test]
    fn flawless_leaves_get_the_exact_binomial_bound() {
        // The error rate at which 6, 9 and 1 rows are all right a quarter of the time.
        for (rows, rate) in [(6.0, 0.206), (9.0, 0.143), (1.0, 0.75)] {
            assert!((Estimate::new(0.25).upper(rows, 0.0) / rows - rate).abs() < 5e-4);
        }
    }
}
