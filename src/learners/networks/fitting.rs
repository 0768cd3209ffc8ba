//! Trains candidates on folds. Those that differ only in `epochs` are one job, and the jobs of one
//! shape are one stack.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use rayon::prelude::*;

use super::{Design, Lesson, NetworkModel};
use crate::base::random::stream;
use crate::base::{Result, Target, lock};
use crate::data::Units;
use crate::learners::{Context, Examples, Fitted, Fold, Model, Outputs, Seconds, Sink};
use crate::ops::vector::{length, mean};
use crate::solvers::network::{Course, Job, Rows, Schedule, Trained};

pub fn fit_each(design: &impl Design, jobs: &[(&Context, &Examples)]) -> Vec<Result<NetworkModel>> {
    let fitted: Vec<_> = jobs.iter().map(|_| Mutex::new(None)).collect();
    train_all(std::slice::from_ref(design), jobs, &|job, _, model, _| {
        *lock(&fitted[job]) = Some(model);
    });
    fitted.iter().map(|model| lock(model).take().expect("every fit is reported")).collect()
}

pub fn sweep(designs: &[impl Design], folds: &[Fold], outputs: Outputs, sink: Sink<'_>) {
    let sets: Vec<_> = folds.iter().map(|fold| (&fold.context, &fold.train)).collect();
    train_all(designs, &sets, &|fold, candidate, model, fit| {
        let (Fold { context, test, .. }, start) = (&folds[fold], Instant::now());
        let answers = |model: NetworkModel| {
            let prediction = model.predict(&context.device, test, outputs)?;
            let seconds = Seconds { fit, predict: start.elapsed().as_secs_f64() };
            Ok(Fitted::by(&model, prediction, seconds))
        };
        sink(fold, candidate, model.and_then(answers));
    });
}

/// Takes `(fold, candidate, model, seconds)`.
type Report<'a> = &'a (dyn Fn(usize, usize, Result<NetworkModel>, f64) + Sync);

/// A job, and whom it serves.
struct Assignment {
    fold: usize,
    job: Job,
    /// Each candidate, with the epochs that it asks for.
    candidates: Vec<(usize, usize)>,
}

fn train_all<D: Design>(designs: &[D], sets: &[(&Context, &Examples)], report: Report<'_>) {
    let start = Instant::now();
    let of_fold = |(fold, &(context, train))| assign(designs, fold, context, train, report);
    let assigned: Vec<_> = sets.par_iter().enumerate().flat_map_iter(of_fold).collect();
    let mut stacks: Vec<(Course, Vec<Assignment>)> = Vec::new();
    for (course, assignment) in assigned {
        match stacks.iter_mut().find(|stack| stack.0 == course) {
            Some(stack) => stack.1.push(assignment),
            None => stacks.push((course, vec![assignment])),
        }
    }
    let preparing = start.elapsed().as_secs_f64() / (designs.len() * sets.len()) as f64;

    let Some(&(Context { device, watcher, .. }, _)) = sets.first() else { return };
    for round in rounds(&stacks, device.memory()) {
        round.into_par_iter().with_max_len(1).for_each(|(course, stack)| {
            let (start, jobs) = (Instant::now(), stack.iter().map(|it| it.job.clone()));
            let outcomes = course.train(device, &jobs.collect::<Vec<_>>(), watcher);
            let served: usize = stack.iter().map(|it| it.candidates.len()).sum();
            let training = preparing + start.elapsed().as_secs_f64() / served as f64;
            stack.par_iter().enumerate().for_each(
                |(index, Assignment { fold, job, candidates })| {
                    for &(candidate, epochs) in candidates {
                        let (start, place) = (
                            Instant::now(),
                            job.schedule.epochs.partition_point(|&it| it < epochs),
                        );
                        let trained = outcomes
                            .as_ref()
                            .map_err(Clone::clone)
                            .and_then(|all| all[index][place].clone());
                        let model = trained
                            .and_then(|it| finish(&designs[candidate], sets[*fold], &job.rows, it));
                        report(*fold, candidate, model, training + start.elapsed().as_secs_f64());
                    }
                },
            );
        });
    }
}

/// Cuts the stacks into parts, and lists together those that `memory` can hold at once.
fn rounds(stacks: &[(Course, Vec<Assignment>)], memory: u64) -> Vec<Vec<(&Course, &[Assignment])>> {
    let (mut rounds, mut free) = (Vec::<Vec<_>>::new(), 0);
    for (course, stack) in stacks {
        let results = stack.iter().map(|it| it.job.schedule.epochs.len()).max().unwrap_or(1);
        let each = course.bytes(results);
        for part in stack.chunks((memory / each).max(1) as usize) {
            let bytes = each.saturating_mul(part.len() as u64);
            match rounds.last_mut() {
                Some(round) if bytes <= free => round.push((course, part)),
                _ => {
                    rounds.push(vec![(course, part)]);
                    free = memory;
                }
            }
            free = free.saturating_sub(bytes);
        }
    }
    rounds
}

/// The jobs that serve every candidate on one fold. A candidate that the fold cannot bear is reported.
fn assign(
    designs: &[impl Design],
    fold: usize,
    context: &Context,
    train: &Examples,
    report: Report<'_>,
) -> Vec<(Course, Assignment)> {
    let mut splits: Vec<(Option<f64>, Arc<Rows>)> = Vec::new();
    let mut assigned: Vec<(Course, Assignment)> = Vec::new();
    let mut assign_one = |candidate: usize| -> Result<()> {
        let design = &designs[candidate];
        let Lesson { course, schedule, held_out } =
            design.lesson(design.network(&train.loading())?, train)?;
        let rows = match splits.iter().find(|split| split.0 == held_out) {
            Some(split) => split.1.clone(),
            None => {
                splits.push_mut((held_out, rows(train, held_out, context.seed)?.into())).1.clone()
            }
        };
        let epochs = schedule.epochs[0];
        let serves = |(its_course, it): &&mut (Course, Assignment)| {
            let but_for_epochs = Schedule { epochs: vec![epochs], ..it.job.schedule.clone() };
            *its_course == course && Arc::ptr_eq(&it.job.rows, &rows) && but_for_epochs == schedule
        };
        let Some((_, Assignment { job, candidates, .. })) = assigned.iter_mut().find(serves) else {
            let job = Job { rows, seed: context.seed, schedule };
            assigned
                .push((course, Assignment { fold, job, candidates: vec![(candidate, epochs)] }));
            return Ok(());
        };
        candidates.push((candidate, epochs));
        if let Err(place) = job.schedule.epochs.binary_search(&epochs) {
            job.schedule.epochs.insert(place, epochs);
        }
        Ok(())
    };
    for candidate in 0..designs.len() {
        if let Err(error) = assign_one(candidate) {
            report(fold, candidate, Err(error), 0.0);
        }
    }
    assigned
}

fn finish(
    design: &impl Design,
    (context, train): (&Context, &Examples),
    rows: &Rows,
    trained: Trained,
) -> Result<NetworkModel> {
    let mut model = NetworkModel::new(design, &train.loading(), trained, rows.units)?;
    design.calibrate(&mut model, &context.device, rows).map(|()| model)
}

/// The training rows as the solver takes them, with the share `held_out` set aside.
fn rows(examples: &Examples, held_out: Option<f64>, seed: u64) -> Result<Rows> {
    let Examples { x, y, .. } = examples;
    let (mut train, mut validation) = ((0..x.len() as u32).collect(), Vec::new());
    if let Some(share) = held_out {
        let split = examples
            .population()
            .holdout(share, &mut stream(seed, "early stopping", 0))
            .map_err(|error| error.at("`early_stopping`"))?;
        (train, validation) = (split.train(0), split.test(0).to_vec());
    }
    let mut weights = Vec::new();
    if let Some(given) = &examples.weights {
        weights.resize(given.len(), 0.0);
        for part in [&train, &validation] {
            let mean: f64 = part.iter().map(|&row| given[row as usize] / part.len() as f64).sum();
            for &row in part {
                weights[row as usize] = (given[row as usize] / mean) as f32;
            }
        }
    }
    let (targets, units, plain_loss) = match y {
        Target::Classes { labels, count } => {
            let targets = labels.iter().map(|&label| label as f32).collect();
            (targets, Units::PLAIN, (*count as f64).ln().max(1.0))
        }
        Target::Values(values) => {
            let standard = standard_units(values, examples.weights.as_deref());
            let units = if examples.scales_target() { standard } else { Units::PLAIN };
            let spread = standard.unit.hypot(standard.origin - units.origin) / units.unit;
            (values.iter().map(|&value| units.store(value)).collect(), units, spread * spread)
        }
    };
    Ok(Rows { x: x.clone(), targets, weights, train, validation, units, plain_loss })
}

/// The units in which `values` have mean 0 and standard deviation 1.
fn standard_units(values: &[f64], weights: Option<&[f64]>) -> Units {
    let total = weights.map_or(values.len() as f64, |weights| weights.iter().sum());
    let share = |row: usize| weights.map_or(1.0, |weights| weights[row]) / total;
    let origin = mean(values, weights);
    let unit =
        length(values.iter().enumerate().map(|(row, value)| share(row).sqrt() * (value - origin)));
    Units { origin, unit: unit.max(f64::MIN_POSITIVE) }
}
