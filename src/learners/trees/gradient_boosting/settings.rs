//! The settings of gradient boosting.

use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::learners::Limit;
use crate::learners::values::{OrUnset, never_none};

/// Gradient boosting: small trees are added one by one, each correcting the sum of those before.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct GradientBoosting {
    /// How many trees are added. Past two classes, each class gets this many.
    pub rounds: NonZeroU32,
    /// The share of its correction that a tree makes.
    pub learning_rate: f64,
    /// The most leaves in a tree, or `none`.
    pub max_leaves: Limit,
    /// The most tests on the way to a leaf, or `none`.
    pub max_depth: Limit,
    /// The fewest rows in a leaf. Unless given it is 20, or a twentieth of the rows if that is less.
    #[serde(with = "OrUnset::<NonZeroU32>", skip_serializing_if = "Option::is_none")]
    pub min_leaf: Option<NonZeroU32>,
    /// The penalty on the square of a leaf's value.
    pub l2: f64,
    /// The most ranges that a numeric column is cut into, from 2 to 255.
    pub bins: u32,
    /// The share of the rows that a round draws.
    pub rows: f64,
    /// The share of the columns that a tree draws.
    pub columns: f64,
    /// Whether to hold some training rows out, and keep only the rounds up to their lowest loss.
    pub early_stopping: bool,
    /// The share of the rows that `early_stopping` holds out: 0.1 unless given.
    #[serde(with = "OrUnset::<f64>", skip_serializing_if = "Option::is_none")]
    pub validation: Option<f64>,
    /// How many rounds `early_stopping` waits for a lower loss: 10 unless given.
    #[serde(deserialize_with = "never_none", skip_serializing_if = "Option::is_none")]
    pub patience: Option<NonZeroU32>,
}

impl Default for GradientBoosting {
    fn default() -> Self {
        Self {
            rounds: const { NonZeroU32::new(100).unwrap() },
            learning_rate: 0.1,
            max_leaves: Limit(NonZeroU32::new(31)),
            max_depth: Limit(None),
            min_leaf: None,
            l2: 1.0,
            bins: 255,
            rows: 1.0,
            columns: 1.0,
            early_stopping: false,
            validation: None,
            patience: None,
        }
    }
}
