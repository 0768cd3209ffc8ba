//! Numerical cores, one of each. Learners are thin formulations over them.

pub mod cholesky;
pub mod elimination;
pub mod lasso;
pub mod least_squares;
pub mod network;
mod progress;
pub mod quasi_newton;
pub(crate) mod search;
pub(crate) mod smo;
pub(crate) mod splines;
pub mod tree;
pub mod xcs;

pub use progress::{Epoch, LossCurve, Watcher};
