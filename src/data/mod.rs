//! File readers, the column schema, and transforms fitted on training rows.

mod batches;
mod dataset;
mod encode;
mod load;
mod schema;
mod source;

pub use batches::{Batch, Batches};
pub use dataset::{Dataset, Labelled};
pub use encode::{Scale, fit_encoding};
pub use load::load;
pub use schema::{Column, ColumnKind, ImageShape, Outcome, Reading, Schema, Units};
pub use source::{DateOrder, Format, Generate, Source};
