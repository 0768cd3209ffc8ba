//! File readers, the column schema, and transforms fitted on training rows.

mod dataset;
mod encode;
mod schema;

pub use dataset::{Dataset, Labelled};
pub use encode::{Scale, fit_encoding};
pub use schema::{Column, ColumnKind, ImageShape, Outcome, Schema, Units};
