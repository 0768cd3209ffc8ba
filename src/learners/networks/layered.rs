//! Networks that learn by backpropagation. An `mlp` is a `cnn` with no convolutions.

use std::num::NonZeroUsize;

use super::model::{features, output_count};
use super::{Cnn, Design, Lesson, LossName, Mlp, learns_by_design};
use crate::base::{Archive, Error, Result, Task};
use crate::data::ImageShape;
use crate::data::Scale;
use crate::learners::{
    BadSetting, Context, Cost, Examples, Fold, Learner, Loading, Outputs, Sink, Size,
};
use crate::ops::network::{Activation, Image, Loss, Optimizer};
use crate::solvers::network::{Course, Network, Schedule};

/// With fewer rows, those held out are missed, and are too few to judge by.
const ROWS_FOR_EARLY_STOPPING: usize = 500;
const EPOCHS_WITH_EARLY_STOPPING: usize = 200;
const EPOCHS_WITHOUT: usize = 30;
const FEWEST_STEPS: usize = 300;
/// Rounding differs between devices, and the steps of a short fit magnify it about this far.
const DRIFT: f64 = 0.01;

impl Learner for Mlp {
    const NAME: &'static str = "mlp";
    const TASKS: &'static [Task] = LossName::Auto.tasks();
    learns_by_design!(Self::as_cnn);

    fn cost(&self, size: Size) -> Cost {
        self.as_cnn().cost(size)
    }

    fn tasks(&self) -> &'static [Task] {
        self.loss.tasks()
    }

    fn validate(&self) -> Result<(), BadSetting> {
        self.as_cnn().check()
    }

    fn idle_setting(&self) -> Option<BadSetting> {
        self.as_cnn().idle()
    }

    fn solver_tolerance(&self) -> f64 {
        DRIFT
    }
}

impl Learner for Cnn {
    const NAME: &'static str = "cnn";
    const TASKS: &'static [Task] = LossName::Auto.tasks();
    learns_by_design!(Self::clone);

    fn cost(&self, size: Size) -> Cost {
        let (mut pixels, mut channels, mut terms) = (size.features, 1.0, 0.0);
        for &next in &self.conv {
            terms += pixels * channels * (next * self.filter * self.filter) as f64;
            (pixels, channels) = ((pixels / (self.pool * self.pool) as f64).max(1.0), next as f64);
        }
        let layers = self.hidden.iter().map(|&units| units as f64).chain([size.outputs]);
        let (_, weights) = layers
            .fold((pixels * channels, 0.0), |(inputs, sum), units| (units, sum + inputs * units));
        let epochs = self.epochs.map_or(EPOCHS_WITHOUT, NonZeroUsize::get) as f64;
        let (seconds, working) = (
            epochs * size.rows * (2e-7 + 1e-10 * (terms + weights)),
            16.0 * size.rows + 32.0 * weights,
        );
        Cost { seconds, working, kept: 4.0 * weights, suits_gpu: true }
    }

    fn usual_scale(&self) -> Scale {
        self.shape.as_ref().map_or(Scale::Auto, |shape| Scale::Image(*shape.get(2).unwrap_or(&1)))
    }

    fn tasks(&self) -> &'static [Task] {
        self.loss.tasks()
    }

    fn validate(&self) -> Result<(), BadSetting> {
        self.check()
    }

    fn idle_setting(&self) -> Option<BadSetting> {
        self.idle()
    }

    fn solver_tolerance(&self) -> f64 {
        DRIFT
    }
}

impl Cnn {
    fn input(&self, under: &Loading) -> Result<Image> {
        let features = features(under);
        let Some(shape) = &self.shape else {
            let image = |ImageShape { height, width, channels }| Image { height, width, channels };
            return Ok(match under.schema.image.map(image) {
                _ if self.conv.is_empty() => Image::flat(features),
                Some(image) if image.values() == features => image,
                _ => Image { height: 1, width: features, channels: 1 },
            });
        };
        if let Some(nominal) = under.encoding.nominal.first() {
            let name = &under.schema.columns[nominal.column].name;
            return Err(Error::input(format!(
                "`shape` takes the columns as pixels, but `{name}` is nominal; `ignore` it"
            )));
        }
        if shape.iter().try_fold(1, |all: usize, &side| all.checked_mul(side)) != Some(features) {
            return Err(Error::input(format!(
                "shape = {shape:?} does not multiply out to the data's {features} columns"
            )));
        }
        Ok(Image { height: shape[0], width: shape[1], channels: *shape.get(2).unwrap_or(&1) })
    }

    fn loss_for(&self, task: Task) -> Loss {
        match (self.loss, task) {
            (_, Task::Regression) => Loss::Squared,
            (LossName::SquaredError, _) => Loss::Brier,
            _ => Loss::CrossEntropy,
        }
    }
}

impl Design for Cnn {
    fn network(&self, under: &Loading) -> Result<Network> {
        let mut network = Network::new(self.input(under)?);
        for &channels in &self.conv {
            network = match self.batch_norm {
                true => (network.convolution(channels, self.filter, Activation::Linear))
                    .normalised(self.activation),
                false => network.convolution(channels, self.filter, self.activation),
            };
            network = network.pooled(self.pool, self.pooling);
        }
        let hidden = self.hidden.iter().map(|&units| (units, self.activation));
        for (units, activation) in hidden.chain([(output_count(under), Activation::Linear)]) {
            if self.dropout > 0.0 && !network.layers.is_empty() {
                network = network.dropout();
            }
            network = network.dense(units, activation);
        }
        Ok(network)
    }

    fn lesson(&self, network: Network, train: &Examples) -> Result<Lesson> {
        let rows = train.x.len();
        let can_split =
            (train.groups.as_ref()).is_none_or(|all| all.iter().any(|&it| it != all[0]));
        let stops = self.early_stopping.unwrap_or(rows >= ROWS_FOR_EARLY_STOPPING && can_split);
        // Powers of two, so that folds of nearly one size share a stack.
        let usual_batch = (rows / 512).next_power_of_two().clamp(32, 256);
        let batch = self.batch.map_or(usual_batch, NonZeroUsize::get).min(rows.next_power_of_two());
        let usual_epochs = match stops {
            true => EPOCHS_WITH_EARLY_STOPPING,
            false => FEWEST_STEPS.div_ceil(rows.div_ceil(batch)).max(EPOCHS_WITHOUT),
        };
        // Adam moves every weight about as far, so a unit with few inputs moves too slowly.
        let widest = self.hidden.iter().fold(network.input.values(), |most, &it| most.max(it));
        let usual_rate = match self.optimizer {
            Optimizer::Adam if self.conv.is_empty() => (0.1 / widest as f64).clamp(0.001, 0.02),
            Optimizer::Adam => 0.001,
            Optimizer::Sgd => 0.01,
        };
        let (loss, &Self { optimizer, pretrain, .. }) = (Some(self.loss_for(train.y.task())), self);
        Ok(Lesson {
            course: Course { network, loss, optimizer, batch, pretrain },
            schedule: Schedule {
                learning_rate: self.learning_rate.unwrap_or(usual_rate),
                momentum: self.momentum,
                l2: self.l2,
                dropout: self.dropout,
                averaged: self.averaged,
                epochs: vec![self.epochs.map_or(usual_epochs, NonZeroUsize::get)],
                patience: stops.then_some(self.patience.get()),
                target_loss: self.target_loss,
                pretrain_epochs: self.pretrain_epochs.get(),
            },
            held_out: stops.then_some(self.validation),
        })
    }

    fn shortfall(&self, loss: f64) -> Option<String> {
        let target = self.target_loss.filter(|&target| loss > target)?;
        Some(format!("the training loss ended at {loss:.4}, above target_loss = {target}"))
    }
}
