//! What the rows that a tree was not grown on say of it.

use std::collections::BTreeMap;

use rand::seq::SliceRandom;
use rayon::prelude::*;

use super::{Growth, Trees};
use crate::base::{Prediction, Result, Task, picked, random};
use crate::learners::trees::importances::Importances;
use crate::learners::{Context, Examples, Outputs};
use crate::metrics::{Metric, Truth};
use crate::solvers::tree::Sample;
use crate::solvers::tree::random::Grown;

fn is_out(bag: &[u64], row: usize) -> bool {
    bag[row / 64] >> (row % 64) & 1 == 0
}

impl Growth {
    /// For one training row, the class or number of each tree that left it out.
    pub fn answers_out_of_bag(&self, row: usize) -> Vec<f64> {
        let answer = |grown: &Grown| {
            let mut best = (0, f32::NEG_INFINITY);
            grown.tree.each_amount(
                grown.tree.leaf(|slot| self.rows.code(row, slot)),
                |class, it| {
                    best = if it > best.1 { (class, it) } else { best };
                },
            );
            let value = self.outcomes.unit * (self.origin + f64::from(best.1));
            if self.outcomes.classes > 0 { best.0 as f64 } else { value }
        };
        self.grown.iter().filter(|grown| is_out(&grown.bag, row)).map(answer).collect()
    }
}

/// Accuracy or R², when each row is predicted by the trees that left it out, if there are any.
pub fn score(trees: &Trees, bags: &[Vec<u64>], train: &Examples) -> Option<f64> {
    let count = |row| bags.iter().filter(|bag| is_out(bag, row)).count();
    let counts: Vec<usize> = (0..train.x.len()).into_par_iter().map(count).collect();
    let judged: Vec<u32> =
        (0..counts.len() as u32).filter(|&row| counts[row as usize] > 0).collect();
    if judged.is_empty() {
        return None;
    }
    let sums = trees.ensemble.sums_without(&train.x, bags);
    let prediction = match trees.answers(&sums, |row| counts[row], Outputs::default()) {
        Prediction::Classes { labels, .. } => {
            Prediction::Classes { labels: picked(&labels, &judged), probabilities: None }
        }
        Prediction::Values(values) => Prediction::Values(picked(&values, &judged)),
    };
    let weights = train.weights.as_ref().map(|weights| picked(weights, &judged));
    let metric = if train.y.task() == Task::Regression { Metric::R2 } else { Metric::Accuracy };
    let truth = Truth::new(train.y.select(&judged), weights, &train.schema.outcome);
    truth.score(&[metric], &prediction, 0..judged.len())[0]
}

/// How much a tree's error on the rows that it left out rises when one column is shuffled among
/// them, averaged over the trees.
pub fn permutation_importances(
    growth: &Growth,
    columns: usize,
    context: &Context,
) -> Result<Importances> {
    let rises: Vec<_> = (0..growth.grown.len())
        .into_par_iter()
        .map(|it| context.device.stop().check().map(|()| rises(growth, it, context.seed)))
        .collect::<Result<_>>()?;
    let mut means = vec![0.0; columns];
    let scale = growth.outcomes.unit.powi(2) / rises.len() as f64;
    for (column, rise) in rises.into_iter().flatten() {
        means[column as usize] += (rise * scale).clamp(-1e300, 1e300);
    }
    Ok(Importances(means))
}

/// Only a column that is tested on a row's way can change its answer, so no other is tried.
fn rises(growth: &Growth, index: usize, seed: u64) -> BTreeMap<u32, f64> {
    let (Growth { rows, outcomes, origin, .. }, grown) = (growth, &growth.grown[index]);
    let left_out: Vec<&Sample> =
        outcomes.samples.iter().filter(|it| is_out(&grown.bag, it.row as usize)).collect();
    let total: f64 = left_out.iter().map(|sample| sample.weight).sum();
    let mut donors = left_out.clone();
    donors.shuffle(&mut random::stream(seed, "permutation", index as u64));

    let column_of = |slot: usize| rows.coding.slots[slot].column;
    let (mut rises, mut tested) = (BTreeMap::new(), Vec::new());
    for (sample, donor) in left_out.into_iter().zip(donors) {
        let (row, donor) = (sample.row as usize, donor.row as usize);
        let error = |leaf: u32| {
            let mut answer = 0.0;
            grown.tree.each_amount(leaf, |output, amount| {
                answer += if output == sample.class as usize { f64::from(amount) } else { 0.0 };
            });
            outcomes.values.get(row).map_or(1.0 - answer, |value| (origin + answer - value).powi(2))
        };
        let unshuffled = error(grown.tree.leaf(|slot| {
            tested.push(column_of(slot));
            rows.code(row, slot)
        }));
        tested.sort_unstable();
        tested.dedup();
        for column in tested.drain(..) {
            let leaf = grown
                .tree
                .leaf(|slot| rows.code(if column_of(slot) == column { donor } else { row }, slot));
            *rises.entry(column).or_default() += (error(leaf) - unshuffled) * sample.weight / total;
        }
    }
    rises
}
