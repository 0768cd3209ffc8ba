//! File readers, the column schema, and transforms fitted on training rows.
//!
//! `formats` cut files into chunks, and `scan` decodes them in parallel under a plan. `survey` finds
//! the plan for a new file, which [`load`] and [`inspect`] then use. [`Batches`] takes its plan from
//! a saved [`Schema`].

mod arrays;
mod batches;
mod cell_words;
mod column_runs;
mod columns;
mod dataset;
mod encode;
mod formats;
mod infer;
mod inspect;
mod leaks;
mod levels;
mod limits;
mod load;
mod matched;
pub(crate) mod moments;
mod roles;
mod scan;
mod schema;
mod source;
mod spelling;
mod survey;
mod target;
mod units;

pub use arrays::Float;
pub use batches::{Batch, Batches};
pub use dataset::{Dataset, Labelled};
pub(crate) use encode::extend_encoding;
pub use encode::{Scale, fit_encoding};
pub use inspect::{ColumnSummary, ColumnType, Inspection, Range, Role, inspect};
pub use load::{load, load_start};
pub use schema::{Column, ColumnKind, ImageShape, Outcome, Reading, Schema, Units};
pub use source::{DateOrder, Format, Generate, Source};
pub use spelling::format_date;
