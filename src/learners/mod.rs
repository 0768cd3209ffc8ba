//! The learners, and the traits that they implement.

mod contract;
mod cost;
mod diagram;
pub mod ensembles;
mod erased;
mod examples;
mod explanation;
mod held_out;
pub mod knn;
pub mod linear_models;
mod log_scores;
mod member;
pub mod naive_bayes;
pub mod networks;
mod projection;
pub mod readable;
mod scores;
mod sharing;
mod stored_rows;
pub mod svm;
pub mod trees;
pub(crate) mod values;

pub use contract::{
    BadSetting, Context, Fitted, Fold, Learner, Loading, Model, Outputs, Precedent, Seconds, Sink,
    Updated, Updating,
};
pub use cost::{Cost, Size};
pub use diagram::{Branch, Conclusion, Diagram, DiagramNode};
pub use erased::AnyLearner;
pub use examples::Examples;
pub use explanation::{Body, Cell, Section, Subject};
pub(crate) use held_out::HeldOut;
pub use member::{Blueprint, Member};
pub(crate) use projection::Projection;
pub use values::Limit;
