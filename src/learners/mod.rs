//! The learners, and the traits that they implement.

mod contract;
mod diagram;
mod erased;
mod explanation;
pub mod knn;
pub mod linear_models;
mod log_scores;
mod member;
pub mod naive_bayes;
pub mod networks;
mod stored_rows;
pub mod svm;
pub mod trees;
mod values;

pub use contract::{
    BadSetting, Context, Examples, Fitted, Fold, Learner, Loading, Model, Outputs, Seconds, Sink,
};
pub use diagram::{Branch, Conclusion, Diagram, DiagramNode};
pub use erased::AnyLearner;
pub use explanation::{Body, Cell, Section};
pub use member::{Blueprint, Member};
pub use values::Limit;
