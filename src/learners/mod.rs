//! The learners, and the traits that they implement.

mod contract;
mod erased;
mod explanation;
pub mod knn;
pub mod linear_models;
mod log_scores;
pub mod naive_bayes;
pub mod networks;
mod stored_rows;
pub mod svm;

pub use contract::{
    BadSetting, Context, Examples, Fitted, Fold, Learner, Loading, Model, Outputs, Seconds, Sink,
};
pub use erased::AnyLearner;
pub use explanation::{Body, Cell, Section};
