//! Trains and compares classic predictive learners on any GPU, or on the CPU.

// Each module uses only those above it.
pub mod base;

pub mod device;

pub mod ops;

pub mod data;

pub mod metrics;

pub mod solvers;

pub mod learners;

pub mod pipeline;

pub mod experiment;

pub mod report;

pub mod cli;

pub use base::{Error, Result};
pub use device::Device;
pub use metrics::Metric;
pub use pipeline::{TrainedModel, Trainer};
