//! Trains and compares classic predictive learners on any GPU, or on the CPU.
//!
//! A [`Trainer`] fits a [`TrainedModel`], which predicts, scores itself, and is saved and loaded.
//!
//! ```
//! # let folder = tempfile::tempdir().unwrap();
//! # let path = folder.path().join("iris.model");
//! use bakeoff::ndarray::array;
//! use bakeoff::{Metric, TrainedModel, Trainer};
//!
//! let x = array![[1.4, 0.2], [1.3, f64::NAN], [1.5, 0.3], [4.7, 1.4], [4.5, 1.5], [4.9, 1.5]];
//! let y = ["setosa", "setosa", "setosa", "versicolor", "versicolor", "versicolor"];
//! let model = Trainer::new("knn").set("k", 3).set("weights", "distance").fit(&x, y)?;
//! assert_eq!(model.evaluate(&x, y, Metric::Accuracy)?, 1.0);
//!
//! model.save(&path)?;
//! let model = TrainedModel::load(&path)?;
//! let species: Vec<String> = model.predict(&array![[1.6, 0.2], [4.4, 1.3]])?;
//! assert_eq!(species, ["setosa", "versicolor"]);
//! assert_eq!(model.probabilities(&array![[1.6, 0.2]])?, array![[1.0, 0.0]]);
//! # Ok::<(), bakeoff::Error>(())
//! ```
//!
//! A `y` of floats asks for regression. To read a file, see [`data::load`] and
//! [`Trainer::fit_dataset`]; to compare models, see [`experiment`].

// Each module uses only those above it. The hidden ones are public for the binary, the tests and the
// benchmarks alone, and may change in any release.
pub mod base;

pub mod device;

#[doc(hidden)]
pub mod ops;

pub mod data;

pub mod metrics;

#[doc(hidden)]
pub mod solvers;

pub mod learners;

pub mod pipeline;

pub mod experiment;

pub mod report;

#[doc(hidden)]
pub mod cli;

pub use base::memory::HugePages;
pub use base::{Error, Result};
pub use device::Device;
pub use metrics::Metric;
pub use ndarray;
pub use pipeline::{Label, TrainedModel, Trainer};
pub use solvers::{Epoch, LossCurve, Watcher};
