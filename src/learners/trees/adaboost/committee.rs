//! The boosted models, and how their answers are combined.

use rayon::prelude::*;

use super::rounds::Round;
use crate::base::{Prediction, Result, View};
use crate::device::Device;
use crate::learners::trees::tree;
use crate::learners::{Model, Outputs};
use crate::ops::trees::{Adds, Ensemble, Request};
use crate::solvers::tree::DecisionTree;

#[derive(Debug)]
pub enum Committee {
    /// Trees, and unless one of them has a test that is not binary, the same for the scoring op.
    Trees(Vec<DecisionTree>, Option<Ensemble>),
    Models(Vec<Box<dyn Model>>),
}

impl Committee {
    /// For a number, each tree gets an output of its own, which tells the leaf that it reached.
    pub fn of_trees(trees: Vec<DecisionTree>, rounds: &[Round], classes: usize) -> Self {
        let flat = match classes {
            0 => DecisionTree::flatten(&trees, |index| Adds::Value(index as u32), trees.len()),
            _ => {
                DecisionTree::flatten(&trees, |index| Adds::Vote(rounds[index].say as f32), classes)
            }
        };
        Self::Trees(trees, flat)
    }

    fn ask(&self, index: usize, classes: usize, device: &Device, x: &View) -> Result<Prediction> {
        match self {
            Self::Trees(trees, _) => {
                Ok(tree::predict(&trees[index], classes, x, Outputs::default()))
            }
            Self::Models(models) => models[index].predict(device, x, Outputs::default()),
        }
    }

    /// For the first `stages` models: row after row, the say that each class gets.
    pub fn votes(
        &self,
        rounds: &[Round],
        stages: &[usize],
        classes: usize,
        device: &Device,
        x: &View,
    ) -> Result<Vec<Vec<f32>>> {
        if let Self::Trees(_, Some(flat)) = self {
            return flat.staged_sums(device, x, Request { stages, depth: u32::MAX });
        }
        let (mut votes, mut asked) = (vec![0.0; x.len() * classes], 0);
        let stage = |&end: &usize| {
            for (index, round) in
                rounds[..end].iter().enumerate().skip(std::mem::replace(&mut asked, end))
            {
                let Prediction::Classes { labels, .. } = self.ask(index, classes, device, x)?
                else {
                    continue;
                };
                for (votes, label) in votes.chunks_exact_mut(classes).zip(labels) {
                    votes[label as usize] += round.say as f32;
                }
            }
            Ok(votes.clone())
        };
        stages.iter().map(stage).collect()
    }

    /// For the first `stages` models: each row's weighted median of their answers.
    pub fn medians(
        &self,
        rounds: &[Round],
        stages: &[usize],
        device: &Device,
        x: &View,
    ) -> Result<Vec<Vec<f64>>> {
        const MOST_ANSWERS: usize = 1 << 22;
        let (mut medians, block) =
            (vec![Vec::new(); stages.len()], (MOST_ANSWERS / rounds.len()).max(1024));
        for first in (0..x.len()).step_by(block) {
            let answers =
                self.answers(rounds.len(), device, &x.select(first..x.len().min(first + block)))?;
            for (medians, &stage) in medians.iter_mut().zip(stages) {
                let rows = answers.par_chunks(rounds.len()).with_min_len(64);
                medians.par_extend(
                    rows.map_init(Vec::new, |it, row| median(&row[..stage], rounds, it)),
                );
            }
        }
        Ok(medians)
    }

    /// Row after row, each model's number.
    fn answers(&self, count: usize, device: &Device, x: &View) -> Result<Vec<f64>> {
        if let Self::Trees(trees, Some(flat)) = self {
            let leaves = flat.sums(device, x)?.into_iter().zip(trees.iter().cycle());
            return Ok(leaves
                .map(|(leaf, tree)| tree.nodes[leaf as usize].answer.mean())
                .collect());
        }
        let mut answers = vec![0.0; x.len() * count];
        for index in 0..count {
            if let Prediction::Values(values) = self.ask(index, 0, device, x)? {
                answers
                    .chunks_exact_mut(count)
                    .zip(values)
                    .for_each(|(row, value)| row[index] = value);
            }
        }
        Ok(answers)
    }
}

/// The least answer that, with those below it, has half of the say.
fn median(answers: &[f64], rounds: &[Round], sorted: &mut Vec<(f64, f64)>) -> f64 {
    sorted.clear();
    sorted.extend(answers.iter().zip(rounds).map(|(&answer, round)| (answer, round.say)));
    let mut wanted = sorted.iter().map(|&(_, say)| say).sum::<f64>() / 2.0;
    sorted.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let is_enough = |&&(_, say): &&(f64, f64)| {
        wanted -= say;
        wanted <= 0.0
    };
    sorted.iter().find(is_enough).map_or(f64::NAN, |&(answer, _)| answer)
}
