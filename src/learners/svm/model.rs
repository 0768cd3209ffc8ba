//! Fitted machines, and their answers.

use fearless_simd::dispatch;
use ndarray::{Array2, ArrayView2, Axis, s};
use rayon::prelude::*;

use super::calibration::{Slopes, probabilities, ranking_scores, winner};
use super::formulation::function;
use super::{Kernel, Svm};
use crate::base::{Prediction, Result, View};
use crate::device::Device;
use crate::learners::Outputs;
use crate::ops::kernel::{Expansion, Placement, Points, Term, expand};
use crate::ops::simd_level;

/// One decision function: for a pair of classes, positive for the first, or for a numeric target.
#[derive(Clone, Debug)]
pub struct Machine {
    pub terms: Vec<Term>,
    pub intercept: f64,
}

/// What one candidate learned.
#[derive(Clone, Debug)]
pub struct Learned {
    pub gamma: f64,
    /// The classes that the training rows had. Regression has none.
    pub labels: Vec<u32>,
    /// In regression, the origin and the unit of the decision value.
    pub target_units: (f64, f64),
    pub machines: Vec<Machine>,
    /// One per machine, unless calibration was skipped.
    pub slopes: Vec<Slopes>,
    pub unconverged: Option<String>,
}

/// Candidates with one kind of kernel, and the support vectors that they have between them.
#[derive(Debug)]
pub struct Ensemble {
    pub support: View,
    pub placement: Placement,
    pub points: Points,
    pub members: Vec<(Svm, Learned)>,
    /// How many classes the data set has.
    pub classes: usize,
}

impl Ensemble {
    /// Keeps those of `rows` that the members' terms name.
    pub fn new(rows: &View, mut members: Vec<(Svm, Learned)>, classes: usize) -> Self {
        let mut numbers = vec![0; rows.len()];
        let machines = members.iter().flat_map(|member| &member.1.machines);
        machines
            .flat_map(|machine| &machine.terms)
            .for_each(|term| numbers[term.point as usize] = 1);
        let kept: Vec<usize> = (0..rows.len()).filter(|&row| numbers[row] == 1).collect();
        kept.iter().zip(0..).for_each(|(&row, number)| numbers[row] = number);
        let machines = members.iter_mut().flat_map(|member| &mut member.1.machines);
        machines
            .flat_map(|machine| &mut machine.terms)
            .for_each(|term| term.point = numbers[term.point as usize]);
        let support = rows.select(kept);
        let placement = Placement::new(&support, members[0].0.is_movable());
        Self { points: placement.points(&support), support, placement, members, classes }
    }

    fn machines(&self) -> impl Iterator<Item = &Machine> {
        self.members.iter().flat_map(|member| &member.1.machines)
    }

    /// A linear machine's weight for each coordinate of a point.
    pub fn weights(&self, machine: &Machine) -> Vec<f64> {
        let mut weights = vec![0.0; self.points.width()];
        dispatch!(simd_level(), _ => for term in &machine.terms {
            self.points.add_to(term.point as usize, term.coefficient, &mut weights);
        });
        weights
    }

    /// One line per machine of every member, and one column per row of `x`.
    pub fn decisions(&self, device: &Device, x: &View) -> Result<Array2<f64>> {
        let queries = self.placement.points(x);
        let mut decisions = if self.members[0].0.kernel == Kernel::Linear {
            self.linear_sums(&queries)
        } else {
            let expansions: Vec<Expansion<'_>> = (self.members.iter())
                .flat_map(|(svm, learned)| {
                    let function = function(svm, learned.gamma, self.placement.gain);
                    learned
                        .machines
                        .iter()
                        .map(move |machine| Expansion { function, terms: &machine.terms })
                })
                .collect();
            expand(device, &self.points, &expansions, &queries)?
        };
        decisions
            .rows_mut()
            .into_iter()
            .zip(self.machines())
            .for_each(|(mut line, machine)| line += machine.intercept);
        Ok(decisions)
    }

    fn linear_sums(&self, queries: &Points) -> Array2<f64> {
        let machines: Vec<&Machine> = self.machines().collect();
        let mut sums = vec![0.0; machines.len() * queries.len()];
        sums.par_chunks_mut(queries.len().max(1)).zip(&machines).for_each(|(line, machine)| {
            let weights = self.weights(machine);
            line.par_chunks_mut(1024).enumerate().for_each(|(chunk, sums)| {
                dispatch!(simd_level(), _ => for (index, sum) in sums.iter_mut().enumerate() {
                    *sum = queries.dot(chunk * 1024 + index, &weights);
                });
            });
        });
        Array2::from_shape_vec((machines.len(), queries.len()), sums)
            .expect("one sum per machine and query")
    }

    /// Each member's prediction.
    pub fn predict(&self, device: &Device, x: &View, outputs: Outputs) -> Result<Vec<Prediction>> {
        // Rows go in blocks, so that their points and decision values stay small.
        let words =
            2 * self.machines().count() + x.table.stored_cells() / x.table.rows().max(1) + 1;
        let block = ((device.memory() as usize / 16).min(256 << 20) / (4 * words)).max(256);
        let blank = Prediction::blank(x.len(), self.classes, outputs.probabilities);
        let mut predictions = vec![blank; self.members.len()];
        for first in (0..x.len()).step_by(block) {
            let decisions = self.decisions(device, &x.select(first..x.len().min(first + block)))?;
            let mut rest = decisions.view();
            for ((_, learned), prediction) in self.members.iter().zip(&mut predictions) {
                let own;
                (own, rest) = rest.split_at(Axis(0), learned.machines.len());
                learned.answer(own, first, outputs, prediction);
            }
        }
        Ok(predictions)
    }
}

impl Learned {
    /// Fills in the rows of `prediction` from `first` on.
    fn answer(
        &self,
        decisions: ArrayView2<'_, f64>,
        first: usize,
        outputs: Outputs,
        prediction: &mut Prediction,
    ) {
        let (labels, all_shares) = match prediction {
            Prediction::Values(values) => {
                let (origin, unit) = self.target_units;
                return values[first..]
                    .iter_mut()
                    .zip(decisions)
                    .for_each(|(value, decision)| *value = origin + unit * decision);
            }
            Prediction::Classes { labels, probabilities } => (labels, probabilities),
        };
        let present = self.labels.len();
        let answers: Vec<(usize, Vec<f64>)> = (0..decisions.ncols())
            .into_par_iter()
            .with_min_len(256)
            .map(|row| {
                let decisions = decisions.slice(s![.., row]).to_vec();
                let winner = winner(present, &decisions);
                let shares = match outputs {
                    Outputs { probabilities: false, .. } => Vec::new(),
                    Outputs { ranks_only: true, .. } => ranking_scores(present, &decisions),
                    _ => probabilities(present, &decisions, &self.slopes, winner),
                };
                (winner, shares)
            })
            .collect();
        for (row, (winner, shares)) in (first..).zip(answers) {
            labels[row] = self.labels[winner];
            if let Some(all) = all_shares {
                self.labels
                    .iter()
                    .zip(shares)
                    .for_each(|(&label, share)| all[(row, label as usize)] = share);
            }
        }
    }
}
