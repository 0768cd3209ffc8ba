//! Numerical cores, one of each. Learners are thin formulations over them.

mod progress;

pub use progress::{Epoch, LossCurve, Watcher};
