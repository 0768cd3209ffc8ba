//! The settings of AdaBoost.

use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::learners::Member;

/// AdaBoost: one learner is fitted again and again, each time with more weight on the rows that it
/// got wrong. The models vote, or for a number give their weighted median, as in AdaBoost.R2.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AdaBoost {
    /// The learner that is boosted: a model table, or a learner's name. A table without `learner`
    /// changes the default.
    pub base: Member,
    /// The most models. Boosting ends sooner at one that is perfect, or no better than chance.
    pub rounds: NonZeroU32,
    /// A factor on each model's say, and so on how far the rows' weights move.
    pub learning_rate: f64,
    /// How the base learner is told of the weights.
    pub by: Emphasis,
    /// How a classifier's error sets its say.
    pub algorithm: Boosting,
}

/// How the base learner is told of the weights.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Emphasis {
    /// It gets all rows, with their weights.
    Weights,
    /// It gets rows that are drawn by weight, with replacement.
    Resampling,
}

/// How a classifier's error sets its say.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Boosting {
    /// A model must beat a guess among the classes.
    Samme,
    /// A model must get more than half of the weight right. With two classes this is `samme`.
    M1,
}

impl Default for AdaBoost {
    fn default() -> Self {
        Self {
            base: Member::new(toml::toml! { learner = "tree" max_depth = 1 }),
            rounds: const { NonZeroU32::new(50).unwrap() },
            learning_rate: 1.0,
            by: Emphasis::Weights,
            algorithm: Boosting::Samme,
        }
    }
}
