//! Fits any number of candidates with one kind of kernel, in one run of the solver.

use rayon::prelude::*;

use super::Svm;
use super::calibration::{HeldOut, Slopes, fit_slopes};
use super::formulation::{CALIBRATION_FOLDS, Training, function};
use super::model::{Learned, Machine};
use crate::base::Result;
use crate::learners::Context;
use crate::ops::kernel::{Function, Term};
use crate::solvers::smo::{Solution, solve};

/// Candidates that differ only in `c`, which one warm-started path serves.
struct Path<'a> {
    svm: &'a Svm,
    gamma: f64,
    function: Function,
    /// Ascending.
    cs: Vec<f64>,
}

/// What each candidate learned, with terms that index `training`'s points.
pub fn fit(
    group: &[&Svm],
    context: &Context,
    training: &Training<'_>,
    calibrate: bool,
) -> Result<Vec<Result<Learned>>> {
    let default_gamma =
        group.iter().any(|svm| svm.gamma.is_none()).then(|| training.default_gamma());
    let mut paths: Vec<Path<'_>> = Vec::new();
    let mut path_of = |svm| -> Result<usize> {
        let svm: &Svm = svm;
        let gamma = svm.gamma.or(default_gamma).expect("one is set");
        let function = function(svm, gamma, training.placement.gain);
        training.check(svm, function)?;
        let is_alike = |path: &Path<'_>| {
            path.function == function
                && (path.svm.nu, path.svm.epsilon, path.svm.tol) == (svm.nu, svm.epsilon, svm.tol)
        };
        let index = paths.iter().position(is_alike).unwrap_or(paths.len());
        if index == paths.len() {
            paths.push(Path { svm, gamma, function, cs: Vec::new() });
        }
        let cs = &mut paths[index].cs;
        if let Err(place) = cs.binary_search_by(|c| c.total_cmp(&svm.c)) {
            cs.insert(place, svm.c);
        }
        Ok(index)
    };
    let placed: Vec<Result<usize>> = group.iter().map(|&svm| path_of(svm)).collect();

    let machines = training.machines();
    let folds = (calibrate && !training.labels.is_empty())
        .then(|| training.calibration_folds(context.seed));
    // Each machine is solved on all rows, and then without each inner fold.
    let runs = 1 + folds.as_ref().map_or(0, |_| CALIBRATION_FOLDS);
    let problems = (0..machines.len() * paths.len() * runs).map(|index| {
        let (machine, path, run) =
            (index / runs / paths.len(), &paths[index / runs % paths.len()], index % runs);
        let held_out = folds.as_deref().zip((run as u8).checked_sub(1));
        training.problem(path.svm, path.function, &path.cs, &machines[machine], held_out)
    });
    let functions: Vec<Function> = paths.iter().map(|path| path.function).collect();
    let solved = if problems.len() == 0 {
        Vec::new()
    } else {
        solve(&context.device, &training.points, &training.classes, &functions, problems)?
    };

    let learned = |svm: &Svm, index: usize| {
        let stage = paths[index].cs.partition_point(|&c| c < svm.c);
        let runs_of = |machine: usize| &solved[(machine * paths.len() + index) * runs..][..runs];
        let free_margin = svm.nu.is_some() && !training.labels.is_empty();
        let slopes = |machine: usize| {
            let inner: Vec<&Solution> =
                runs_of(machine)[1..].iter().map(|run| &run[stage]).collect();
            folds
                .as_ref()
                .map(|folds| calibrated(training, &machines[machine], folds, &inner, free_margin))
        };
        let whole = || (0..machines.len()).map(|machine| &runs_of(machine)[0][stage]);
        let no_margin = whole()
            // The solver resolves a margin down to a thousandth of `tol`. One near that is noise.
            .any(|solution| free_margin && margin(solution) <= 0.01 * svm.tol)
            .then(|| "the classes overlap too much for this `nu`; raise it".into());
        Learned {
            gamma: paths[index].gamma,
            labels: training.labels.clone(),
            target_units: training.target_units,
            machines: whole().map(|solution| machine(solution, free_margin)).collect(),
            slopes: (0..machines.len()).into_par_iter().filter_map(slopes).collect(),
            unconverged: no_margin
                .or_else(|| whole().find_map(|solution| solution.unconverged.clone())),
        }
    };
    Ok(group
        .par_iter()
        .zip(placed)
        .map(|(svm, path)| path.map(|path| learned(svm, path)))
        .collect())
}

/// Under nu-SVC, half the distance between the two classes' levels.
fn margin(solution: &Solution) -> f64 {
    (solution.levels[1] - solution.levels[0]) / 2.0
}

/// The intercept, and the factor that puts the margin at one.
fn intercept_and_factor(solution: &Solution, free_margin: bool) -> (f64, f64) {
    let factor = if free_margin && margin(solution) > 0.0 { margin(solution).recip() } else { 1.0 };
    ((solution.levels[0] + solution.levels[1]) / 2.0, factor)
}

fn machine(solution: &Solution, free_margin: bool) -> Machine {
    let (intercept, factor) = intercept_and_factor(solution, free_margin);
    let terms =
        solution.terms.iter().map(|term| Term { coefficient: term.coefficient * factor, ..*term });
    Machine { terms: terms.collect(), intercept: intercept * factor }
}

/// The solver's residuals at the points that took no part are their decision values, free of charge.
fn calibrated(
    training: &Training<'_>,
    classes: &[usize],
    folds: &[u8],
    inner: &[&Solution],
    free_margin: bool,
) -> Slopes {
    let points = classes
        .iter()
        .enumerate()
        .flat_map(|(side, &class)| training.classes[class].clone().map(move |point| (side, point)));
    let held_out = points.enumerate().filter_map(|(place, (side, point))| {
        let solution = inner[usize::from(folds[point])];
        let (intercept, factor) = intercept_and_factor(solution, free_margin);
        let target = if free_margin { 0.0 } else { [1.0, -1.0][side] };
        let decision = (target - solution.residuals[place] + intercept) * factor;
        // A machine with no terms saw only one class, and says nothing about the real one.
        (!solution.terms.is_empty()).then_some(HeldOut {
            decision,
            is_first_class: side == 0,
            weight: training.weights[point],
        })
    });
    fit_slopes(&held_out.collect::<Vec<_>>())
}
