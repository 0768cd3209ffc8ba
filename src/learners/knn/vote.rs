//! From neighbours to answers.

use std::sync::Arc;

use ndarray::Array2;
use rayon::prelude::*;

use super::Weighting;
use crate::base::{Prediction, Target};
use crate::learners::Examples;
use crate::ops::{Neighbour, Neighbours};

/// What the training rows bring to a vote.
#[derive(Clone, Debug)]
pub struct Voters {
    pub y: Target,
    pub weights: Option<Arc<[f64]>>,
}

/// One way to count: the first `k` neighbours, under a weighting.
#[derive(Clone, Copy, Debug)]
pub struct Rule {
    pub k: usize,
    pub weighting: Weighting,
}

/// Queries per parallel task.
const BATCH: usize = 512;

impl Voters {
    pub fn of(cases: &Examples) -> Self {
        Self { y: cases.y.clone(), weights: cases.weights.clone() }
    }

    /// One query's number, or that of its class. `votes` is a zero for each class, and stays so.
    pub fn answer(&self, rule: Rule, near: &[Neighbour], votes: &mut [f64]) -> f64 {
        let say = self.say(rule, near);
        match &self.y {
            Target::Classes { labels, .. } => {
                elect(say.map(|(row, say)| (labels[row] as usize, say)), votes, None).into()
            }
            Target::Values(truth) => {
                let add =
                    |(sum, total), (row, say): (usize, f64)| (sum + say * truth[row], total + say);
                let (sum, total) = say.fold((0.0, 0.0), add);
                sum / total
            }
        }
    }

    /// Answers the rows of `prediction` from `first` on, one for each query of `near`.
    pub fn tally(&self, rule: Rule, near: &Neighbours, first: usize, prediction: &mut Prediction) {
        let rows = first..first + near.queries();
        match (&self.y, prediction) {
            (
                Target::Classes { labels: truth, count },
                Prediction::Classes { labels, probabilities },
            ) => {
                let mut shares = (probabilities.as_mut().and_then(Array2::as_slice_mut))
                    .map(|shares| shares[first * count..].chunks_mut(BATCH * count));
                let batches: Vec<_> = (labels[rows].chunks_mut(BATCH))
                    .map(|labels| (labels, shares.as_mut().and_then(Iterator::next)))
                    .collect();
                batches.into_par_iter().enumerate().for_each(|(batch, (labels, mut shares))| {
                    let mut votes = vec![0.0; *count];
                    for (index, label) in labels.iter_mut().enumerate() {
                        let ballots = (self.say(rule, near.of(batch * BATCH + index)))
                            .map(|(row, say)| (truth[row] as usize, say));
                        let shares = shares.as_mut().map(|all| &mut all[index * count..][..*count]);
                        *label = elect(ballots, &mut votes, shares);
                    }
                });
            }
            (Target::Values(_), Prediction::Values(values)) => {
                let values = values[rows].par_iter_mut().with_min_len(BATCH);
                values.enumerate().for_each(|(query, value)| {
                    *value = self.answer(rule, near.of(query), &mut []);
                });
            }
            _ => unreachable!("the prediction was made for this target"),
        }
    }

    /// The training rows that have a say, and how much.
    #[inline]
    fn say<'a>(
        &'a self,
        rule: Rule,
        near: &'a [Neighbour],
    ) -> impl Iterator<Item = (usize, f64)> + Clone + 'a {
        let mut near = &near[..rule.k];
        let mut by_distance = rule.weighting == Weighting::Distance;
        if by_distance && near[0].distance == 0.0 {
            near = &near[..near.partition_point(|neighbour| neighbour.distance == 0.0)];
            by_distance = false;
        }
        near.iter().map(move |neighbour| {
            let row = neighbour.row as usize;
            let weight = self.weights.as_ref().map_or(1.0, |weights| weights[row]);
            (row, if by_distance { weight / neighbour.distance } else { weight })
        })
    }
}

/// The class with the most say; the earlier class wins a tie. `votes` is zeros before and after,
/// and only the classes that were voted for are touched, however many there are.
#[inline]
fn elect(
    ballots: impl Iterator<Item = (usize, f64)> + Clone,
    votes: &mut [f64],
    mut shares: Option<&mut [f64]>,
) -> u32 {
    let (mut total, mut winner, mut most) = (0.0, 0, 0.0);
    for (class, say) in ballots.clone() {
        votes[class] += say;
        total += say;
        let leads = (votes[class] > most) | ((votes[class] == most) & (class < winner));
        (winner, most) = if leads { (class, votes[class]) } else { (winner, most) };
    }
    for (class, _) in ballots {
        let received = std::mem::take(&mut votes[class]);
        if let Some(shares) = &mut shares {
            shares[class] += received / total;
        }
    }
    winner as u32
}
