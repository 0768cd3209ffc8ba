//! Greedy layer-wise pre-training: each hidden stage learns, without the target, to reconstruct
//! what the frozen stages below it write.
//!
//! An autoencoder stage is denoising (Vincent et al., 2008), because a stage wider than its input
//! could otherwise copy it. A restricted Boltzmann machine learns by one step of contrastive
//! divergence (Hinton, Osindero and Teh, 2006); the first has Gaussian visible units.

use std::ops::Range;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::backpropagation::Pass;
use super::descent::Exercise;
use super::{Course, Job, Layer, Network, Rows, Schedule, Trained, phase_name};
use crate::base::{Error, Result};
use crate::data::Units;
use crate::device::Device;
use crate::ops::network::{Activation, Affine, Loss, Map, Op, Optimizer, Program};
use crate::solvers::Watcher;

const LEARNING_RATE: f64 = 0.002;
/// The share of an autoencoder's inputs that is blanked.
const NOISE: f64 = 0.2;

/// How the hidden layers are trained before they see the target.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Pretrain {
    /// They start at random.
    #[default]
    None,
    /// Each as a denoising autoencoder of the one below.
    Autoencoder,
    /// Each as a restricted Boltzmann machine, so that together they are a deep belief network.
    Rbm,
}

/// One hidden stage's task.
pub struct Stage {
    pub exercise: Exercise,
    /// The network up to the stage's end, and then its decoder.
    network: Network,
    /// Where the parameters of the stage itself lie.
    own: Range<usize>,
    /// A Boltzmann machine's layer and the decoder that is tied to it.
    tied: Option<[Affine; 2]>,
}

impl Course {
    /// A stage starts at each dense layer or convolution but the last.
    pub(super) fn stages(&self) -> Vec<Stage> {
        let is_affine = |&index: &usize| matches!(self.network.layers[index], Layer::Affine(..));
        let starts: Vec<usize> = (0..self.network.layers.len()).filter(is_affine).collect();
        let stage = |(index, ends): (usize, &[usize])| self.stage(index, ends[0]..ends[1]);
        match self.pretrain {
            Pretrain::None => Vec::new(),
            _ => starts.windows(2).enumerate().map(stage).collect(),
        }
    }

    fn stage(&self, index: usize, layers: Range<usize>) -> Stage {
        let Layer::Affine(encoder, _) = self.network.layers[layers.start] else {
            unreachable!("stages start at such layers")
        };
        let (below, is_rbm) = (self.network.first(layers.start), self.pretrain == Pretrain::Rbm);
        let mut network = if is_rbm { below.clone() } else { below.clone().dropout() };
        let own_layers = &self.network.layers[layers];
        network
            .layers
            .extend(own_layers.iter().filter(|layer| !matches!(layer, Layer::Dropout(_))));
        let own = encoder.first..network.parameters();
        if let Some(&Layer::Pool(pool)) = network.layers.last() {
            network = network.unpooled(pool);
        }
        let (shape, channels) = (encoder.output(), encoder.input.channels);
        let network = network.affine(shape, encoder.filter, channels, Activation::Linear);
        let decoder = Affine { input: shape, outputs: channels, first: own.end, ..encoder };

        let (parameters, learning) = (network.parameters(), &network.layers[below.layers.len()..]);
        let units = |layers: &[Layer]| {
            let mut activations = layers.iter().rev().map(|layer| layer.activation());
            activations.find(|&it| it != Activation::Linear).unwrap_or(Activation::Linear)
        };
        let machine = Boltzmann {
            encoder,
            decoder,
            hidden: units(own_layers),
            visible: units(&below.layers),
        };
        let exercise = Exercise::new(
            phase_name(Some(index)),
            Program::new(network.input.values(), self.batch, parameters),
            Optimizer::Adam,
            parameters,
            |pass| {
                pass.apply(&below.layers);
                let loss = Loss::Reconstruction(pass.top);
                if is_rbm {
                    machine.contrast(pass);
                } else {
                    pass.learn(learning);
                    pass.backward(loss);
                }
                pass.ops.push(Op::Update {
                    optimizer: Optimizer::Adam,
                    parameters: own.start..parameters,
                });
            },
            |pass| {
                pass.apply(&below.layers);
                let loss = Loss::Reconstruction(pass.top);
                let mean_field = [
                    Layer::Affine(encoder, machine.hidden),
                    Layer::Affine(decoder, machine.visible),
                ];
                pass.apply(if is_rbm { &mean_field } else { learning });
                pass.charge(loss);
            },
        );
        Stage { exercise, network, own, tied: is_rbm.then_some([encoder, decoder]) }
    }
}

struct Boltzmann {
    encoder: Affine,
    decoder: Affine,
    hidden: Activation,
    visible: Activation,
}

impl Boltzmann {
    /// The gradient is the correlation of visible and hidden units after one Gibbs step, less that
    /// in the data. The decoder starts as the encoder's mirror and gets the mirror of its gradient,
    /// so the two stay tied, and its biases are the visible ones.
    fn contrast(&self, pass: &mut Pass<'_>) {
        let (&Self { encoder, decoder, hidden, visible }, seen) = (self, pass.top);
        let sums = pass.affine(encoder, Activation::Linear, seen);
        let felt = pass.map(Map::Activate(hidden), sums);
        let states = pass.map(Map::Sample(hidden), sums);
        let dreamt = pass.affine(decoder, visible, states);
        let echo = pass.affine(encoder, hidden, dreamt);
        for (visible, hidden, is_data) in [(dreamt, echo, false), (seen, felt, true)] {
            for (layer, x, y) in [(encoder, visible, hidden), (decoder, hidden, visible)] {
                let dy = pass.map(Map::Weigh { negate: is_data }, y);
                pass.ops.push(Op::WeightGradient { layer, x, dy, add: is_data });
            }
        }
        pass.top = dreamt;
        pass.charge(Loss::Reconstruction(seen));
    }
}

impl Stage {
    /// Trains the stage in each of `starts` that has not failed.
    pub fn run(
        &self,
        device: &Device,
        jobs: &[Job],
        starts: &mut [Result<Trained>],
        watcher: &Watcher,
    ) -> Result<()> {
        let unsupervised = |job: &Job| {
            let epochs = vec![job.schedule.pretrain_epochs];
            let schedule = Schedule { dropout: NOISE, ..Schedule::plain(LEARNING_RATE, epochs) };
            // Rows of any size may be reconstructed, so only a loss that is not finite has diverged.
            let rows =
                Rows { units: Units::PLAIN, plain_loss: f64::INFINITY, ..(*job.rows).clone() };
            Job { rows: rows.into(), seed: job.seed, schedule }
        };
        let jobs: Vec<Job> = jobs.iter().map(unsupervised).collect();
        let start = |job: usize| {
            let mut parameters = self.network.initial(jobs[job].seed);
            if let Ok(start) = &starts[job] {
                parameters[..self.own.end].copy_from_slice(&start.parameters[..self.own.end]);
            }
            if let Some([encoder, decoder]) = self.tied {
                let (weights, mirrored) = parameters.split_at_mut(decoder.first);
                encoder.mirror(&weights[encoder.first..], mirrored);
            }
            parameters
        };
        let outcomes = self.exercise.run(device, &jobs, start, watcher)?;
        for (start, mut outcome) in starts.iter_mut().zip(outcomes) {
            match (&mut *start, outcome.remove(0)) {
                (Ok(start), Ok(stage)) => {
                    start.parameters[self.own.clone()]
                        .copy_from_slice(&stage.parameters[self.own.clone()]);
                    start.curves.extend(stage.curves);
                }
                (Ok(_), Err(_)) => {
                    *start = Err(Error::failed(format!(
                        "{} diverged; let `scale` bring the columns to one size",
                        self.exercise.phase
                    )));
                }
                (Err(_), _) => {}
            }
        }
        Ok(())
    }
}
