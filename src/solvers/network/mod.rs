//! Training and running neural networks.
//!
//! A [`Course`] is what a stack of networks shares: its layers, loss, optimiser and batch size. A
//! [`Job`] is what each has of its own: rows, a seed and a [`Schedule`]. Jobs never affect one
//! another, so a stack's results are those of separate fits.

mod architecture;
mod backpropagation;
mod descent;
mod pretraining;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use architecture::{Layer, Network};
use backpropagation::Pass;
use descent::Exercise;
pub use pretraining::Pretrain;

use super::{LossCurve, Watcher};
use crate::base::{Error, Result, View};
use crate::data::Units;
use crate::device::Device;
use crate::ops::network::{Load, Loss, Op, Optimizer, Program, Tour, with_machines};

/// The rows of one job.
#[derive(Clone, Debug)]
pub struct Rows {
    /// Their features.
    pub x: View,
    /// Each row's class, or its scaled value.
    pub targets: Vec<f32>,
    /// Each row's weight, or none. They average one among the rows of each of the next two lists.
    pub weights: Vec<f32>,
    /// The rows to learn from. Never empty.
    pub train: Vec<u32>,
    /// The rows whose loss is watched, if any.
    pub validation: Vec<u32>,
    /// How a target gives the user's number. Losses are told and targeted in the user's units.
    pub units: Units,
    /// About the loss of a model that ignores the features, in the targets' own units.
    pub plain_loss: f64,
}

impl Rows {
    fn load<'a>(&'a self, parameters: &'a [f32]) -> Load<'a> {
        Load { x: &self.x, targets: &self.targets, weights: &self.weights, parameters }
    }
}

/// The settings in which the networks of one stack may differ.
#[derive(Clone, Debug, PartialEq)]
pub struct Schedule {
    /// The size of a step.
    pub learning_rate: f64,
    /// How much of the past gradients survives a step.
    pub momentum: f64,
    /// The L2 penalty.
    pub l2: f64,
    /// The share of values that the dropout layers zero.
    pub dropout: f64,
    /// Whether the result is the average of the recent weights, or else the last.
    pub averaged: bool,
    /// The epoch limits for which a result is wanted, ascending.
    pub epochs: Vec<usize>,
    /// The epochs without a better validation loss after which to stop and go back to the best.
    pub patience: Option<usize>,
    /// The training loss at which to stop.
    pub target_loss: Option<f64>,
    /// The epochs for each stage of pre-training.
    pub pretrain_epochs: usize,
}

impl Schedule {
    /// A fixed number of epochs, with the usual momentum and nothing else.
    pub fn plain(learning_rate: f64, epochs: Vec<usize>) -> Self {
        Self {
            learning_rate,
            momentum: 0.9,
            l2: 0.0,
            dropout: 0.0,
            averaged: false,
            epochs,
            patience: None,
            target_loss: None,
            pretrain_epochs: 0,
        }
    }

    fn last_epoch(&self) -> usize {
        self.epochs.last().copied().unwrap_or(0)
    }
}

/// One network to train.
#[derive(Clone, Debug)]
pub struct Job {
    /// Its rows.
    pub rows: Arc<Rows>,
    /// The seed of its starting weights, shuffles and dropout.
    pub seed: u64,
    /// Its own settings.
    pub schedule: Schedule,
}

/// A network's parameters, all finite, and how it came by them.
#[derive(Clone, Debug, PartialEq)]
pub struct Trained {
    /// As the [`Network`] lays them out.
    pub parameters: Vec<f32>,
    /// One for each phase, in order.
    pub curves: Vec<LossCurve>,
}

/// A job's result for each of its [`Schedule::epochs`].
pub type Outcome = Vec<Result<Trained>>;

/// What progress and loss curves call the pre-training of a `stage`, from 0, or else the training.
pub fn phase_name(stage: Option<usize>) -> String {
    stage.map_or(LossCurve::TRAINING.into(), |stage| format!("pre-training layer {}", stage + 1))
}

/// What the networks of a stack share.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Course {
    /// The layers. The last is dense and has no activation.
    pub network: Network,
    /// What its outputs are charged. With none, a single layer learns by the perceptron's rule.
    pub loss: Option<Loss>,
    /// How gradients move the weights.
    pub optimizer: Optimizer,
    /// The most rows in a step.
    pub batch: usize,
    /// What comes before that.
    pub pretrain: Pretrain,
}

impl Course {
    /// The bytes that one job takes while it runs, if it delivers this many `results`.
    pub fn bytes(&self, results: usize) -> u64 {
        let exercises = self.stages().into_iter().map(|stage| stage.exercise);
        let working = exercises.chain([self.exercise()]).map(|it| it.values()).max().unwrap_or(0);
        let values = working.saturating_add(self.network.parameters().saturating_mul(results));
        (values as u64).saturating_mul(size_of::<f32>() as u64)
    }

    /// Trains the jobs together. An error is the whole stack's; a job's own is in its outcome.
    pub fn train(&self, device: &Device, jobs: &[Job], watcher: &Watcher) -> Result<Vec<Outcome>> {
        let (exercise, stages) = (self.exercise(), self.stages());
        let bytes = self.bytes(1);
        if bytes > device.memory() {
            return Err(Error::input(format!(
                "a network of {} weights with batch = {} needs {}, but `--memory` allows {}; \
                 choose smaller layers or a smaller `batch`",
                self.network.parameters(),
                self.batch,
                bytesize::ByteSize(bytes),
                bytesize::ByteSize(device.memory())
            )));
        }
        if self.loss.is_none() {
            let zeros = |_| vec![0.0; 2 * self.network.parameters()];
            return self.perceptrons(jobs, |jobs| exercise.run(device, jobs, zeros, watcher));
        }
        if stages.is_empty() {
            return exercise.run(device, jobs, |job| self.network.initial(jobs[job].seed), watcher);
        }
        let initial = |job: &Job| {
            Ok(Trained { parameters: self.network.initial(job.seed), curves: Vec::new() })
        };
        let mut starts: Vec<Result<Trained>> = jobs.iter().map(initial).collect();
        for stage in &stages {
            stage.run(device, jobs, &mut starts, watcher)?;
        }
        let start = |job: usize| match &starts[job] {
            Ok(start) => start.parameters.clone(),
            Err(_) => vec![0.0; self.network.parameters()],
        };
        let outcomes = exercise.run(device, jobs, start, watcher)?;
        let joined = |start: &Result<Trained>, tuned: Result<Trained>| {
            let (start, tuned) = (start.as_ref().map_err(Error::clone)?, tuned?);
            Ok(Trained { curves: [start.curves.clone(), tuned.curves].concat(), ..tuned })
        };
        Ok((starts.iter().zip(outcomes))
            .map(|(start, outcome)| outcome.into_iter().map(|tuned| joined(start, tuned)).collect())
            .collect())
    }

    fn exercise(&self) -> Exercise {
        let (Self { network, optimizer, batch, .. }, phase) = (self, phase_name(None));
        let (features, parameters) = (network.input.values(), network.parameters());
        let Some(loss) = self.loss else {
            let (program, classes) = (Program::new(features, *batch, 0), network.output().values());
            let learn = |pass: &mut Pass<'_>| pass.ops.push(Op::Correct { classes });
            return Exercise::new(phase, program, Optimizer::Sgd, 2 * parameters, learn, |_| {});
        };
        let learn = |pass: &mut Pass<'_>| {
            pass.learn(&network.layers);
            pass.backward(loss);
            pass.ops.push(Op::Update { optimizer: *optimizer, parameters: 0..parameters });
        };
        let validate = |pass: &mut Pass<'_>| {
            pass.apply(&network.layers);
            pass.charge(loss);
        };
        Exercise::new(
            phase,
            Program::new(features, *batch, parameters),
            *optimizer,
            parameters,
            learn,
            validate,
        )
    }

    /// Runs the perceptron's rule, and lays its weights out as a dense layer's.
    ///
    /// The mean of the weights over all rows seen is the last weights less the timed corrections over
    /// that count (Daumé, 2006), so averaging costs nothing on rows that are right. Weights that
    /// have got a whole epoch right are left as they are.
    fn perceptrons(
        &self,
        jobs: &[Job],
        run: impl FnOnce(&[Job]) -> Result<Vec<Outcome>>,
    ) -> Result<Vec<Outcome>> {
        let unblended = |job: &Job| Job {
            schedule: Schedule { averaged: false, ..job.schedule.clone() },
            ..job.clone()
        };
        let mut outcomes = run(&jobs.iter().map(unblended).collect::<Vec<_>>())?;
        let (classes, width) = (self.network.output().values(), self.network.input.values() + 1);
        for (job, outcome) in jobs.iter().zip(&mut outcomes) {
            for Trained { parameters, curves } in outcome.iter_mut().flatten() {
                let seen = (curves[0].kept * job.rows.train.len()) as f32;
                let is_averaged = job.schedule.averaged && curves[0].training.last() != Some(&0.0);
                let (last, timed) = parameters.split_at(classes * width);
                let weight = |place: usize| {
                    last[place] - if is_averaged { timed[place] / seen } else { 0.0 }
                };
                *parameters =
                    (0..last.len()).map(|at| weight(at % classes * width + at / classes)).collect();
            }
        }
        Ok(outcomes)
    }
}

impl Network {
    /// The last layer's outputs for each row of `x`, one row after another.
    pub fn outputs(&self, device: &Device, parameters: &[f32], x: &View) -> Result<Vec<f32>> {
        /// A batch's slots take about this many values, so that they stay in a core's cache.
        const BATCH_VALUES: usize = 1 << 19;
        /// Rows go in parts, which cores take one each and a GPU stacks.
        const PART_ROWS: usize = 4096;
        let values: usize = self.layers.iter().map(|layer| layer.output().values()).sum();
        let batch = (BATCH_VALUES / (self.input.values() + values)).clamp(32, 512);
        let mut program = Program::new(self.input.values(), batch, 0);
        let mut pass = Pass::new(&mut program, 0);
        pass.apply(&self.layers);
        pass.ops.push(Op::Output { y: pass.top });
        pass.finish();

        // Each part holds a copy of the parameters, so a large network has few.
        let part_rows = PART_ROWS.max(parameters.len() / 64);
        let part = |first: usize| x.select(first..x.len().min(first + part_rows));
        let parts: Vec<View> = (0..x.len()).step_by(part_rows).map(part).collect();
        let loads: Vec<Load<'_>> =
            parts.iter().map(|x| Load { x, targets: &[], weights: &[], parameters }).collect();
        let steps = x.len().min(part_rows).div_ceil(batch);
        let outputs = with_machines(device, &program, &loads, steps, |machine, own| {
            let tour = |part: &View| Tour::new((0..part.len() as u32).collect(), batch);
            machine.run(&[(0, &parts[own].iter().map(tour).collect::<Vec<_>>())])
        })?;
        Ok(outputs.concat())
    }
}
