//! Models that people can read: equations, rules, and trees with a model in each leaf.

mod equation;
mod hoeffding_tree;
mod mars;
mod model_tree;
mod rule_set;
mod xcs;

pub use hoeffding_tree::{HoeffdingTree, HoeffdingTreeModel};
pub use mars::{Mars, MarsModel};
pub use model_tree::{ModelTree, ModelTreeModel};
pub use rule_set::{RuleSet, RuleSetModel};
pub use xcs::{Feedback, Xcs, XcsModel};
