//! Numerical cores, one of each. Learners are thin formulations over them.

pub mod cholesky;
pub mod lasso;
pub mod least_squares;
pub mod network;
mod progress;
pub mod quasi_newton;
pub mod search;
pub(crate) mod smo;
pub mod tree;

pub use progress::{Epoch, LossCurve, Watcher};
