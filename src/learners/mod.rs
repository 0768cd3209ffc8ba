//! The learners, and the traits that they implement.

mod contract;
mod erased;
pub mod knn;

pub use contract::{
    BadSetting, Context, Examples, Fitted, Fold, Learner, Model, Outputs, Seconds, Sink,
};
pub use erased::AnyLearner;
