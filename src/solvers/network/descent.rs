//! The one training loop: shuffled epochs, weight averaging, early stopping and divergence.
//!
//! Nothing in an epoch depends on how many will follow, so one run serves every `epochs` value.
//! A network's parameters are held three times: as the optimiser has them, averaged over its recent
//! steps, and as they were at the best epoch. The average is what is validated and kept.

use rand::RngExt;
use rand::seq::SliceRandom;

use super::backpropagation::Pass;
use super::{Job, Outcome, Trained};
use crate::base::random::stream;
use crate::base::{Error, Result};
use crate::device::Device;
use crate::ops::network::{Load, Machine, Op, Optimizer, Program, Step, Tour, with_machines};
use crate::solvers::{Epoch, LossCurve, Watcher};

const LEARN: usize = 0;
const VALIDATE: usize = 1;
const KEEP: usize = 2;

/// The average takes in the weights after every so many steps, and at the end of an epoch.
const STEPS_PER_BLEND: usize = 8;
/// The average weights step `t` by about `t` to this power (Shamir and Zhang, 2013), so it spans
/// the last tenth of the run, however long that is.
const RECENCY: f64 = 9.0;
/// An epoch must lower the best validation loss by this share to renew the patience.
const WORTHWHILE_GAIN: f64 = 1e-3;
/// Below this share of the plain loss, a gain is judged as if the loss were that large.
const SMALL_LOSS: f64 = 0.01;
/// A loss this many times the starting one has blown up, although it is still finite.
const BLOWN_UP: f64 = 1e3;
const PROBE_ROWS: usize = 16;

/// One phase of training, ready to run.
pub struct Exercise {
    pub program: Program,
    pub phase: String,
    optimizer: Optimizer,
    /// How many parameters there are in each of the three copies.
    parameters: usize,
}

impl Exercise {
    /// `learn` writes a step on the optimiser's parameters, and `validate` a loss on the average.
    pub fn new(
        phase: String,
        mut program: Program,
        optimizer: Optimizer,
        parameters: usize,
        learn: impl FnOnce(&mut Pass<'_>),
        validate: impl FnOnce(&mut Pass<'_>),
    ) -> Self {
        let mut pass = Pass::new(&mut program, 0);
        learn(&mut pass);
        pass.ops.push(Op::Blend { from: 0, to: parameters, len: parameters });
        pass.finish();
        let mut pass = Pass::new(&mut program, parameters);
        validate(&mut pass);
        pass.finish();
        program.passes.push(vec![Op::Blend {
            from: parameters,
            to: 2 * parameters,
            len: parameters,
        }]);
        Self { program, phase, optimizer, parameters }
    }

    /// The numbers that one network holds while it runs.
    pub fn values(&self) -> usize {
        self.program.working_values().saturating_add(self.parameters.saturating_mul(6))
    }

    /// Trains each job from the parameters that `start` gives for its index.
    pub fn run(
        &self,
        device: &Device,
        jobs: &[Job],
        start: impl Fn(usize) -> Vec<f32>,
        watcher: &Watcher,
    ) -> Result<Vec<Outcome>> {
        let starts: Vec<_> = (0..jobs.len()).map(|job| start(job).repeat(3)).collect();
        let loads: Vec<Load<'_>> =
            jobs.iter().zip(&starts).map(|(job, start)| job.rows.load(start)).collect();
        let steps = |Job { rows, schedule, .. }: &Job| {
            schedule.last_epoch().saturating_mul(rows.train.len().div_ceil(self.program.batch))
        };
        let steps = jobs.iter().map(steps).max().unwrap_or(0);
        with_machines(device, &self.program, &loads, steps, |machine, own| {
            self.descend(machine, &jobs[own], watcher)
        })
    }

    fn descend(
        &self,
        machine: &mut dyn Machine,
        jobs: &[Job],
        watcher: &Watcher,
    ) -> Result<Vec<Outcome>> {
        let mut runs: Vec<Run<'_>> = jobs.iter().map(|job| Run::new(self, job)).collect();
        for epoch in 1.. {
            let (learn, validate): (Vec<Tour>, Vec<Tour>) =
                runs.iter_mut().map(|run| run.tours(epoch)).unzip();
            let losses = machine.run(&[(LEARN, &learn), (VALIDATE, &validate)])?;
            let keep = |(run, losses): (&mut Run<'_>, Vec<f32>)| {
                let mut tour = Tour::default();
                if run.is_going && run.judge(epoch, &losses, watcher) {
                    tour = Tour {
                        order: vec![0],
                        steps: vec![Step { rows: 1, blend: 1.0, ..Step::default() }],
                    };
                }
                tour
            };
            let keep: Vec<Tour> = runs.iter_mut().zip(losses).map(keep).collect();
            machine.run(&[(KEEP, &keep)])?;

            // What a stopped run kept stays as it is, so it can wait for the last read.
            let is_over = runs.iter().all(|run| !run.is_going);
            if is_over || runs.iter().any(|run| run.is_going && run.due(epoch)) {
                for (run, parameters) in runs.iter_mut().zip(machine.parameters()?) {
                    run.deliver(epoch, &parameters[2 * self.parameters..]);
                }
            }
            if is_over {
                break;
            }
        }
        Ok(runs.into_iter().map(|run| run.delivered).collect())
    }
}

/// One job's progress.
struct Run<'a> {
    exercise: &'a Exercise,
    job: &'a Job,
    is_going: bool,
    steps: usize,
    curve: LossCurve,
    /// The loss that counts as blown up, once the first batch has shown where it started.
    ceiling: Option<f64>,
    best: f64,
    /// The last epoch that renewed the patience, and its loss.
    renewed: (usize, f64),
    diverged: Option<usize>,
    delivered: Outcome,
}

impl<'a> Run<'a> {
    fn new(exercise: &'a Exercise, job: &'a Job) -> Self {
        Self {
            exercise,
            job,
            is_going: true,
            steps: 0,
            curve: LossCurve { phase: exercise.phase.clone(), ..LossCurve::default() },
            ceiling: None,
            best: f64::INFINITY,
            renewed: (0, f64::INFINITY),
            diverged: None,
            delivered: Vec::new(),
        }
    }

    /// An epoch's tours for learning and for validation.
    fn tours(&mut self, epoch: usize) -> (Tour, Tour) {
        if !self.is_going {
            return Default::default();
        }
        let (Job { rows, seed, schedule }, batch) = (self.job, self.exercise.program.batch);
        let mut random = stream(*seed, &self.exercise.phase, epoch as u64);
        let mut order = rows.train.clone();
        order.shuffle(&mut random);
        let mut tour = Tour::new(order, batch);
        let (count, mut seen) = (tour.steps.len(), (epoch - 1) * rows.train.len());
        for (index, step) in tour.steps.iter_mut().enumerate() {
            self.steps += 1;
            let learned = |memory: f64| match self.exercise.optimizer {
                Optimizer::Adam => 1.0 - memory.powf(self.steps as f64),
                Optimizer::Sgd => 1.0,
            };
            let (unblended, is_last) = (index % STEPS_PER_BLEND + 1, index + 1 == count);
            let blend = match schedule.averaged {
                true if is_last || unblended == STEPS_PER_BLEND => {
                    1.0 - (1.0 - unblended as f64 / self.steps as f64).powf(RECENCY)
                }
                _ => f64::from(is_last),
            };
            *step = Step {
                rows: step.rows,
                seed: random.random(),
                rate: (schedule.learning_rate / learned(schedule.momentum)) as f32,
                correction: learned(Optimizer::ADAM_MEMORY).sqrt().recip() as f32,
                momentum: schedule.momentum as f32,
                l2: schedule.l2 as f32,
                dropout: schedule.dropout as f32,
                blend: blend as f32,
                seen: seen as f32,
            };
            seen += step.rows as usize;
        }
        // With no rows held out, a few others show whether the epoch's last steps blew up.
        let probe = &rows.train[..rows.train.len().min(PROBE_ROWS)];
        let checked = if rows.validation.is_empty() { probe } else { &rows.validation };
        (tour, Tour::new(checked.into(), batch))
    }

    /// Takes in an epoch's losses, row by row, and says whether its weights are the ones to keep.
    fn judge(&mut self, epoch: usize, losses: &[f32], watcher: &Watcher) -> bool {
        let Job { rows, schedule, .. } = self.job;
        let mean = |losses: &[f32]| {
            losses.iter().map(|&loss| f64::from(loss)).sum::<f64>() / losses.len() as f64
        };
        let (trained, checked) = losses.split_at(rows.train.len());
        let (training, validation) =
            (mean(trained), (!rows.validation.is_empty()).then(|| mean(checked)));
        let first_batch = &trained[..self.exercise.program.batch.min(trained.len())];
        let ceiling = *self.ceiling.get_or_insert_with(|| {
            // Batches hold more than half of the most that they may.
            BLOWN_UP * mean(&first_batch[..first_batch.len().div_ceil(2)]).max(rows.plain_loss)
        });
        // One outlier among the checked rows may have any loss, so they are counted instead.
        let blown_up = checked.iter().filter(|&&loss| f64::from(loss) > ceiling).count();
        let is_finite = losses.iter().all(|loss| loss.is_finite());
        if !is_finite || training > ceiling || 2 * blown_up > checked.len() {
            (self.diverged, self.is_going) = (Some(epoch), false);
            return false;
        }
        let told = |loss: f64| (loss * rows.units.unit * rows.units.unit).min(f64::MAX);
        let (phase, most, training) = (&self.exercise.phase, schedule.last_epoch(), told(training));
        self.curve.training.push(training);
        self.curve.validation.extend(validation.map(told));
        watcher.tell(&Epoch {
            phase,
            number: epoch,
            most,
            training,
            validation: validation.map(told),
        });

        let on_target = schedule.target_loss.is_some_and(|target| training <= target);
        let (mut is_best, mut is_stuck) = (true, false);
        if let Some((loss, patience)) = validation.zip(schedule.patience) {
            is_best = loss < self.best;
            self.best = self.best.min(loss);
            if self.renewed.1 - loss > WORTHWHILE_GAIN * loss.max(SMALL_LOSS * rows.plain_loss) {
                self.renewed = (epoch, loss);
            }
            is_stuck = epoch - self.renewed.0 >= patience;
        }
        self.is_going = epoch < most && !on_target && !is_stuck;
        if is_best {
            self.curve.kept = epoch;
        }
        is_best
    }

    /// Whether a result that is not yet delivered is settled by the end of `epoch`.
    fn due(&self, epoch: usize) -> bool {
        let next = self.job.schedule.epochs.get(self.delivered.len());
        next.is_some_and(|&wanted| wanted <= epoch || !self.is_going)
    }

    fn deliver(&mut self, epoch: usize, kept: &[f32]) {
        while self.due(epoch) {
            let spoiled = kept.iter().any(|value| !value.is_finite()).then_some(self.curve.kept);
            self.delivered.push(match self.diverged.or(spoiled) {
                Some(epoch) => Err(Error::failed(format!(
                    "{} diverged in epoch {epoch} with learning_rate = {}; lower `learning_rate`, \
                     or let `scale` bring the columns to one size",
                    self.exercise.phase, self.job.schedule.learning_rate
                ))),
                None => Ok(Trained { parameters: kept.to_vec(), curves: vec![self.curve.clone()] }),
            });
        }
    }
}
