//! The boosting loop.

use rand::RngExt;
use rand::seq::index;
use rayon::prelude::*;

use super::loss::Loss;
use super::{GradientBoosting, GradientBoostingModel, best_round};
use crate::base::{Result, random};
use crate::learners::trees::importances::Importances;
use crate::learners::{Context, Examples};
use crate::ops::trees::{Coding, Ensemble};
use crate::solvers::tree::ByteRows;
use crate::solvers::tree::gradient::{GradientTrees, Round, Scratch, Settings};

pub fn boost(
    settings: &GradientBoosting,
    context: &Context,
    train: &Examples,
) -> Result<GradientBoostingModel> {
    let seed = context.seed;
    let all = Rows::held_out(settings, seed, train)?;
    let binned = train.x.select(all.fitted.iter().map(|&row| row as usize));
    let rows = ByteRows::new(&train.x, &binned, settings.bins as usize)?;
    let (mut loss, link) = Loss::new(train);
    let outputs = link.start.len();
    let trees = GradientTrees::new(
        &rows,
        Settings {
            max_leaves: settings.max_leaves.get(),
            max_depth: settings.max_depth.get(),
            min_leaf: settings
                .min_leaf
                .map_or((all.fitted.len() / 20).clamp(1, 20), |it| it.get() as usize),
            l2: settings.l2,
            learning_rate: settings.learning_rate,
            outputs,
        },
    );

    let mut scores = loss.first_scores();
    let mut scratch: Vec<Scratch> =
        (0..outputs.min(2 * rayon::current_num_threads())).map(|_| Scratch::default()).collect();
    let (mut grown, mut losses) = (Vec::new(), Vec::new());
    let rounds = if link.present.len() == 1 { 0 } else { settings.rounds.get() as usize };
    for round in 0..=rounds {
        if settings.early_stopping {
            losses.push(loss.mean(&scores, &all.carried));
            if round - best_round(&losses) >= settings.patience.map_or(10, |it| it.get() as usize) {
                break;
            }
        }
        if round == rounds {
            break;
        }
        context.device.stop().check()?;
        let drawn_rows = (settings.rows < 1.0).then(|| all.drawn(settings.rows, seed, round));
        let Rows { fitted, carried } = drawn_rows.as_ref().unwrap_or(&all);
        let steps = loss.start_round(&scores, &trees);
        let grow = |output: usize, scores: &mut [f32], scratch: &mut Scratch| {
            let drawn =
                &drawn_slots(&rows.coding, settings.columns, seed, round * outputs + output);
            loss.differentiate(output, scores, steps, scratch.pairs(scores.len()));
            trees.grow(Round { fitted, carried, drawn, steps }, output, scores, scratch)
        };
        let each = outputs.div_ceil(scratch.len());
        let parts = scores.par_chunks_mut(each).zip(&mut scratch).with_max_len(1).enumerate();
        grown.par_extend(parts.flat_map_iter(|(part, (scores, scratch))| {
            (part * each..).zip(scores).map(move |(output, scores)| grow(output, scores, scratch))
        }));
    }
    if settings.early_stopping {
        grown.truncate(best_round(&losses) * outputs);
    }
    let (flat, gains): (_, Vec<Vec<_>>) = grown.into_iter().unzip();
    let importances =
        Importances::of_slots(gains.into_iter().flatten(), &rows.coding, train.x.table.columns());
    Ok(GradientBoostingModel {
        ensemble: Ensemble::new(rows.coding, flat, outputs),
        link,
        losses,
        importances,
    })
}

/// The rows that trees are fitted to, and the others, whose scores are only kept up to date.
struct Rows {
    fitted: Vec<u32>,
    carried: Vec<u32>,
}

impl Rows {
    fn held_out(settings: &GradientBoosting, seed: u64, train: &Examples) -> Result<Self> {
        if !settings.early_stopping {
            return Ok(Self { fitted: (0..train.x.len() as u32).collect(), carried: Vec::new() });
        }
        let split = train
            .population()
            .holdout(settings.validation.unwrap_or(0.1), &mut random::stream(seed, "validation", 0))
            .map_err(|error| error.at("`early_stopping`"))?;
        Ok(Self { fitted: split.train(0), carried: split.test(0).to_vec() })
    }

    /// Each fitted row stays so with a chance of `share`, and at least one does.
    fn drawn(&self, share: f64, seed: u64, round: usize) -> Self {
        let mut random = random::stream(seed, "boosting rows", round as u64);
        let (sure, limit) = (
            self.fitted[random.random_range(0..self.fitted.len())],
            (share * 2_f64.powi(32)) as u32,
        );
        let (fitted, mut carried): (_, Vec<u32>) =
            self.fitted.iter().partition(|&&row| random.random::<u32>() < limit || row == sure);
        carried.extend(&self.carried);
        Self { fitted, carried }
    }
}

/// Per slot, whether it is among the `share` of them that a tree may test.
fn drawn_slots(coding: &Coding, share: f64, seed: u64, tree: usize) -> Vec<bool> {
    let slots = coding.slots.len();
    let count = ((share * slots as f64).round() as usize).max(1);
    let mut drawn = vec![count >= slots; slots];
    if count < slots {
        let mut random = random::stream(seed, "boosting columns", tree as u64);
        index::sample(&mut random, slots, count).into_iter().for_each(|slot| drawn[slot] = true);
    }
    drawn
}
