//! C-SVC, nu-SVC, epsilon-SVR and nu-SVR as problems for the one solver, following Chang and Lin (2011).

use std::ops::Range;

use rand::seq::SliceRandom;

use super::calibration::pairs;
use super::{Kernel, Svm};
use crate::base::{Error, Result, Target, View, random};
use crate::data::Outcome;
use crate::learners::Examples;
use crate::ops::kernel::{Function, Placement, Points};
use crate::ops::vector;
use crate::solvers::smo::Problem;

/// Probabilities are calibrated on decision values from this many inner folds.
pub const CALIBRATION_FOLDS: usize = 5;

/// Training rows, sorted by class and ready for the solver.
pub struct Training<'a> {
    examples: &'a Examples,
    pub x: View,
    pub placement: Placement,
    pub points: Points,
    /// The points of each class that is present. Regression has one range.
    pub classes: Vec<Range<usize>>,
    /// The label of each of `classes`. Regression has none.
    pub labels: Vec<u32>,
    /// Per point.
    pub weights: Vec<f64>,
    /// Per point, in regression: the target, less `target_units.0` and over `target_units.1`.
    targets: Vec<f64>,
    pub target_units: (f64, f64),
    /// Each point's row in the examples.
    order: Vec<usize>,
}

impl<'a> Training<'a> {
    pub fn new(examples: &'a Examples, movable: bool) -> Self {
        let mut order: Vec<usize> = (0..examples.x.len()).collect();
        let (mut classes, mut present) = (Vec::new(), Vec::new());
        if let Target::Classes { labels, .. } = &examples.y {
            order.sort_by_key(|&row| labels[row]);
            for run in order.chunk_by(|&a, &b| labels[a] == labels[b]) {
                let start = classes.last().map_or(0, |last: &Range<usize>| last.end);
                classes.push(start..start + run.len());
                present.push(labels[run[0]]);
            }
        } else {
            classes.push(0..order.len());
        }
        let weights: Vec<f64> = order.iter().map(|&row| examples.weight(row)).collect();
        let (mut targets, mut target_units) = (Vec::new(), (0.0, 1.0));
        if let Target::Values(values) = &examples.y {
            // The intercept is free, so centring changes nothing but the digits that survive.
            let mean = vector::mean(values, Some(&weights));
            let squares: Vec<f64> = values.iter().map(|y| (y - mean).powi(2)).collect();
            let spread = vector::mean(&squares, Some(&weights)).sqrt();
            target_units =
                (mean, if examples.scales_target() && spread > 0.0 { spread } else { 1.0 });
            targets = values.iter().map(|y| (y - mean) / target_units.1).collect();
        }
        let x = examples.x.select(order.iter().copied());
        let placement = Placement::new(&x, movable);
        Self {
            examples,
            points: placement.points(&x),
            x,
            placement,
            classes,
            labels: present,
            weights,
            targets,
            target_units,
            order,
        }
    }

    /// The classes of each machine.
    pub fn machines(&self) -> Vec<Vec<usize>> {
        if self.labels.is_empty() {
            vec![vec![0]]
        } else {
            pairs(self.labels.len()).map(|(a, b)| vec![a, b]).collect()
        }
    }

    /// One over the number of features times the variance of all their values.
    pub fn default_gamma(&self) -> f64 {
        let (count, Placement { centre, gain, .. }) = (self.points.len() as f64, &self.placement);
        let mut means = vec![0.0; self.points.width()];
        (0..self.points.len()).for_each(|point| self.points.add_to(point, 1.0 / count, &mut means));
        let within = self.points.squares.iter().sum::<f64>() / count
            - means.iter().map(|mean| mean * mean).sum::<f64>();
        let means: Vec<f64> =
            means.iter().zip(centre).map(|(mean, centre)| mean / gain + centre).collect();
        let overall = means.iter().sum::<f64>() / means.len() as f64;
        let between: f64 = means.iter().map(|mean| (mean - overall).powi(2)).sum();
        let total = within.max(0.0) / (gain * gain) + between;
        if total > 0.0 { 1.0 / total } else { 1.0 }
    }

    /// Refuses settings that these rows cannot bear.
    pub fn check(&self, svm: &Svm, function: Function) -> Result<()> {
        if function.size_at(self.points.largest_square()) > 1e30 {
            return Err(Error::input(
                "the polynomial kernel overflows; scale the columns, or lower `gamma` or `degree`",
            ));
        }
        let (Some(nu), Outcome::Classes { names, .. }) = (svm.nu, &self.examples.schema.outcome)
        else {
            return Ok(());
        };
        if svm.c != Svm::default().c {
            return Err(Error::input("for classes, give `c` or `nu` but not both"));
        }
        let totals: Vec<f64> =
            self.classes.iter().map(|class| self.weights[class.clone()].iter().sum()).collect();
        let most =
            |&(a, b): &(usize, usize)| 2.0 * totals[a].min(totals[b]) / (totals[a] + totals[b]);
        match pairs(totals.len())
            .min_by(|a, b| most(a).total_cmp(&most(b)))
            .filter(|pair| nu > most(pair))
        {
            Some(pair @ (a, b)) => {
                let [a, b] = [a, b].map(|class| &names[self.labels[class] as usize]);
                Err(Error::input(format!(
                    "nu = {nu} is too high: `{a}` and `{b}` are so unequal in size that it can be {:.3} at most",
                    (most(&pair) * 1e3).floor() / 1e3
                )))
            }
            None => Ok(()),
        }
    }

    /// Each point's inner fold. Classes are dealt evenly, and a group stays together.
    pub fn calibration_folds(&self, seed: u64) -> Vec<u8> {
        let mut random = random::stream(seed, "svm calibration", 0);
        let (mut folds, mut of_group) =
            (vec![0; self.order.len()], std::collections::HashMap::new());
        for class in &self.classes {
            let mut points: Vec<usize> = class.clone().collect();
            points.shuffle(&mut random);
            for point in points {
                let group = self
                    .examples
                    .groups
                    .as_ref()
                    .map_or(point, |groups| groups[self.order[point]] as usize);
                let next = (of_group.len() % CALIBRATION_FOLDS) as u8;
                folds[point] = *of_group.entry(group).or_insert(next);
            }
        }
        folds
    }

    /// The problem of one machine along a path of `c`. Points that are `held_out` take no part, but
    /// still get residuals.
    pub fn problem(
        &self,
        svm: &Svm,
        function: Function,
        path: &[f64],
        machine: &[usize],
        held_out: Option<(&[u8], u8)>,
    ) -> Problem {
        let classes: Vec<Range<usize>> =
            machine.iter().map(|&class| self.classes[class].clone()).collect();
        let is_regression = self.labels.is_empty();
        let free_margin = svm.nu.is_some() && !is_regression;
        // The linear kernel of magnified points is magnified too, which smaller variables undo.
        let shrink = if svm.kernel == Kernel::Linear { self.placement.gain.powi(-2) } else { 1.0 };
        let (mut targets, mut weights) = (Vec::new(), Vec::new());
        for (side, class) in classes.iter().enumerate() {
            for point in class.clone() {
                let is_held_out = held_out.is_some_and(|(folds, fold)| folds[point] == fold);
                let weight = if is_held_out { 0.0 } else { self.weights[point] * shrink };
                weights.push(if is_regression {
                    [weight; 2]
                } else {
                    [[weight, 0.0], [0.0, weight]][side]
                });
                targets.push(match (is_regression, free_margin) {
                    (true, _) => self.targets[point],
                    (_, true) => 0.0,
                    _ => [1.0, -1.0][side],
                });
            }
        }
        let totals = [0, 1].map(|side| weights.iter().map(|weights| weights[side]).sum::<f64>());
        let total = if is_regression { totals[0] } else { totals[0] + totals[1] };
        Problem {
            classes,
            targets,
            weights,
            function,
            epsilon: if is_regression && svm.nu.is_none() { svm.epsilon } else { 0.0 },
            // An inner fold may hold a class a little smaller than nu needs.
            side_total: svm.nu.map(|nu| (nu * total / 2.0).min(totals[0]).min(totals[1])),
            free_margin,
            tolerance: svm.tol,
            path: path.to_vec(),
            wants_residuals: held_out.is_some(),
        }
    }
}

/// The kernel as a function of points that were magnified by `gain`.
pub fn function(svm: &Svm, gamma: f64, gain: f64) -> Function {
    let (gamma, offset) = ((gamma / (gain * gain)).min(1e30) as f32, svm.coef0 as f32);
    match svm.kernel {
        Kernel::Linear => Function::Identity,
        Kernel::Rbf => Function::Gaussian { gamma },
        Kernel::Polynomial => Function::Polynomial { gamma, offset, degree: svm.degree },
        Kernel::Sigmoid => Function::Sigmoid { gamma, offset },
    }
}
