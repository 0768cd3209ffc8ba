//! The settings of `mlp` and `cnn`.

use std::num::NonZeroUsize;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::require_learning_rate;
use crate::base::Task;
use crate::learners::BadSetting;
use crate::learners::values::{OrOff, OrUnset, first_idle, never_none, require, require_amount};
use crate::ops::network::{Activation, Optimizer, Pooling};
use crate::solvers::network::Pretrain;

/// Declares the settings that both learners have. Flattening a shared struct into each would lose
/// the place of an error and the refusal of unknown keys.
macro_rules! shared_settings {
    ($($(#[$help:meta])+ $key:ident: $type:ty = $default:expr,)+) => {
        /// Multilayer perceptron: dense layers, trained by backpropagation.
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(default, deny_unknown_fields)]
        pub struct Mlp {
            $($(#[$help])+ pub $key: $type,)+
        }

        /// Convolutional network: stages of convolution and pooling, and then dense layers. It reads
        /// images, and takes any other row as a signal along its columns.
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(default, deny_unknown_fields)]
        pub struct Cnn {
            /// The channels of each stage.
            pub conv: Vec<usize>,
            /// The side of the square filters. Images are padded with zeros to keep their size.
            pub filter: usize,
            /// The side of the windows that each stage pools. 1 pools nothing.
            pub pool: usize,
            /// What pooling takes from a window.
            pub pooling: Pooling,
            /// Whether each convolution's outputs are normalised over the batch.
            pub batch_norm: bool,
            /// For images kept as flat rows: `[height, width]` or `[height, width, channels]`, with
            /// the last varying fastest.
            #[serde(with = "OrUnset::<Vec<usize>>", skip_serializing_if = "Option::is_none")]
            pub shape: Option<Vec<usize>>,
            $($(#[$help])+ pub $key: $type,)+
        }

        impl Default for Mlp {
            fn default() -> Self {
                Self { $($key: $default,)+ }
            }
        }

        impl Mlp {
            /// The same network, as a convolutional one with no stages.
            pub(super) fn as_cnn(&self) -> Cnn {
                Cnn {
                    conv: Vec::new(),
                    filter: 3,
                    pool: 2,
                    pooling: Pooling::Max,
                    batch_norm: false,
                    shape: None,
                    $($key: self.$key.clone(),)+
                }
            }
        }
    };
}

shared_settings! {
    /// The units of each dense hidden layer.
    hidden: Vec<usize> = vec![128, 128],
    /// What a hidden unit makes of its weighted sum.
    activation: Activation = Activation::Relu,
    /// How gradients move the weights.
    optimizer: Optimizer = Optimizer::Adam,
    /// The size of a step. Unless given, it is 0.01 for `sgd` and 0.001 for `adam`. Under `adam`,
    /// a dense network whose widest layer, with the inputs, is under 100 gets 0.1 / that, up to 0.02.
    #[serde(with = "OrUnset::<f64>", skip_serializing_if = "Option::is_none")]
    learning_rate: Option<f64> = None,
    /// How much of the past gradients survives a step. It is also Adam's first decay rate.
    momentum: f64 = 0.9,
    /// The L2 penalty: half of this times the sum of the squared weights joins the mean loss.
    l2: f64 = 0.0,
    /// The share of hidden values that each step zeroes on their way into a dense layer.
    dropout: f64 = 0.0,
    /// The most rows in a step. Unless given, it grows with the training rows from 32 to 256.
    #[serde(with = "OrUnset::<NonZeroUsize>", skip_serializing_if = "Option::is_none")]
    batch: Option<NonZeroUsize> = None,
    /// The most passes over the training rows. Unless given, it is 200 with early stopping, and
    /// otherwise 30, or more if that makes under 300 steps.
    #[serde(deserialize_with = "never_none", skip_serializing_if = "Option::is_none")]
    epochs: Option<NonZeroUsize> = None,
    /// What a row's outputs are charged.
    loss: LossName = LossName::Auto,
    /// Training stops once an epoch's mean loss is this low, and is flagged if none is. A squared
    /// error is in the target's own units. Unless given, there is no target.
    #[serde(with = "OrUnset::<f64>", skip_serializing_if = "Option::is_none")]
    target_loss: Option<f64> = None,
    /// Whether to hold out some training rows, stop once their loss no longer falls, and keep the
    /// best epoch's weights. Unless given, it is on from 500 rows.
    #[serde(with = "OrOff::<bool>", skip_serializing_if = "Option::is_none")]
    early_stopping: Option<bool> = None,
    /// The share of the training rows that early stopping holds out.
    validation: f64 = 0.1,
    /// The epochs that early stopping waits for a lower loss.
    #[serde(deserialize_with = "never_none")]
    patience: NonZeroUsize = const { NonZeroUsize::new(10).unwrap() },
    /// Whether the model is an average of the weights over the last tenth or so of the steps, which
    /// evens out their noise, or else the last weights.
    averaged: bool = true,
    /// How the hidden layers are trained before they see the target.
    pretrain: Pretrain = Pretrain::None,
    /// The passes over the training rows for each pre-trained layer.
    pretrain_epochs: NonZeroUsize = const { NonZeroUsize::new(10).unwrap() },
}

impl Default for Cnn {
    fn default() -> Self {
        Self { conv: vec![32, 64], hidden: vec![128], ..Mlp::default().as_cnn() }
    }
}

/// What a row's outputs are charged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LossName {
    /// Cross-entropy for classes, and squared error for numbers.
    Auto,
    /// Minus the logarithm of the true class's probability.
    CrossEntropy,
    /// The squared distance from the target, or from the probabilities to the true class.
    SquaredError,
}

impl LossName {
    pub(super) const fn tasks(self) -> &'static [Task] {
        match self {
            Self::CrossEntropy => &[Task::Classification],
            _ => &[Task::Classification, Task::Regression],
        }
    }
}

const MOST_LAYERS: usize = 64;
const MOST_UNITS: usize = 1 << 16;
const MOST_CHANNELS: usize = 1 << 12;
const WIDEST_WINDOW: usize = 63;

fn require_size(key: &'static str, size: usize, most: usize) -> Result<(), BadSetting> {
    require(key, size as f64, &format!("from 1 to {most}"), (1..=most).contains(&size))
}

fn require_layers(key: &'static str, sizes: &[usize], most: usize) -> Result<(), BadSetting> {
    let must = format!("at most {MOST_LAYERS} layers long");
    require(key, sizes.len() as f64, &must, sizes.len() <= MOST_LAYERS)?;
    sizes.iter().try_for_each(|&size| require_size(key, size, most))
}

impl Cnn {
    pub(super) fn check(&self) -> Result<(), BadSetting> {
        require_layers("hidden", &self.hidden, MOST_UNITS)?;
        require_layers("conv", &self.conv, MOST_CHANNELS)?;
        require_size("filter", self.filter, WIDEST_WINDOW)?;
        require_size("pool", self.pool, WIDEST_WINDOW)?;
        if self.shape.as_ref().is_some_and(|it| !(2..=3).contains(&it.len()) || it.contains(&0)) {
            let message =
                "`shape` must be [height, width] or [height, width, channels], all from 1";
            return Err(BadSetting { key: "shape", message: message.into() });
        }
        self.learning_rate.map_or(Ok(()), require_learning_rate)?;
        for (key, share) in [("momentum", self.momentum), ("dropout", self.dropout)] {
            require(key, share, "at least 0 and below 1", (0.0..1.0).contains(&(share as f32)))?;
        }
        require_amount("l2", self.l2)?;
        require_amount("target_loss", self.target_loss.unwrap_or(0.0))?;
        let is_share = self.validation > 0.0 && self.validation < 1.0;
        require("validation", self.validation, "between 0 and 1", is_share)
    }

    pub(super) fn idle(&self) -> Option<BadSetting> {
        let usual = Self::default();
        let never_stops = self.early_stopping == Some(false);
        let is_flat = self.hidden.is_empty() && self.conv.is_empty();
        let pretrains = self.pretrain != Pretrain::None;
        let (stopping, layers) = ("with early_stopping = false", "without hidden layers");
        first_idle(&[
            ("validation", never_stops && self.validation != usual.validation, stopping),
            ("patience", never_stops && self.patience != usual.patience, stopping),
            ("dropout", is_flat && self.dropout > 0.0, layers),
            ("pretrain", is_flat && pretrains, layers),
            ("batch_norm", self.conv.is_empty() && self.batch_norm, "without `conv` stages"),
            (
                "pretrain_epochs",
                !pretrains && self.pretrain_epochs != usual.pretrain_epochs,
                "without `pretrain`",
            ),
        ])
    }
}
