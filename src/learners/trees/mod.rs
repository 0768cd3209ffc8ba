//! Decision trees, and the ensembles that are built from them.

mod adaboost;
pub(super) mod forest;
mod gradient_boosting;
pub(super) mod importances;
pub(super) mod tree;

use std::any::Any;

pub use adaboost::{AdaBoost, AdaBoostModel, Boosting, Emphasis};
pub use forest::{Forest, ForestModel, Importance, MaxFeatures};
pub use gradient_boosting::{GradientBoosting, GradientBoostingModel};
pub use tree::{Algorithm, Criterion, Prune, Tree, TreeModel};

use super::values::{require, require_size};
use super::{BadSetting, Blueprint};

/// An ensemble's base learner, if it is a tree that can be grown on columns that all members share.
pub(super) fn as_tree(base: &dyn Blueprint) -> Option<&Tree> {
    (base.learner() as &dyn Any).downcast_ref().filter(|_| base.only_scales())
}

fn require_learning_rate(rate: f64) -> Result<(), BadSetting> {
    require("learning_rate", rate, "above 0 and at most 10", rate > 0.0 && rate <= 10.0)
}
