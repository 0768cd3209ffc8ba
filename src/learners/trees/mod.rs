//! Decision trees, and the ensembles that are built from them.

mod adaboost;
mod forest;
mod gradient_boosting;
mod importances;
mod scores;
mod sharing;
mod tree;

use std::num::NonZeroU32;

pub use adaboost::{AdaBoost, AdaBoostModel, Boosting, Emphasis};
pub use forest::{Forest, ForestModel, Importance, MaxFeatures};
pub use gradient_boosting::{GradientBoosting, GradientBoostingModel};
pub use tree::{Algorithm, Criterion, Prune, Tree, TreeModel};

use super::BadSetting;
use crate::data::{Outcome, Schema};

/// How many classes a target has. A number has none.
fn class_count(schema: &Schema) -> usize {
    match &schema.outcome {
        Outcome::Classes { names, .. } => names.len(),
        Outcome::Values => 0,
    }
}

/// Refuses a setting that is not as it `must` be.
fn require(
    key: &'static str,
    value: impl ToString,
    must: &str,
    holds: bool,
) -> Result<(), BadSetting> {
    let message = || format!("`{key}` must be {must}, but is {}", value.to_string());
    holds.then_some(()).ok_or_else(|| BadSetting { key, message: message() })
}

/// Refuses more trees or rounds than could ever be meant.
fn require_size(key: &'static str, size: NonZeroU32) -> Result<(), BadSetting> {
    require(key, size, "at most 1000000", size.get() <= 1_000_000)
}

fn require_learning_rate(rate: f64) -> Result<(), BadSetting> {
    require("learning_rate", rate, "above 0 and at most 10", rate > 0.0 && rate <= 10.0)
}
