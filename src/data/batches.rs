//! Reads new rows under a saved schema, a bounded number at a time.

use super::{Schema, Source};
use crate::base::{Error, Result, Table, Target};

/// Some consecutive rows of a file.
#[derive(Debug)]
pub struct Batch {
    /// The input columns.
    pub x: Table,
    /// Each row's outcome, if it was asked for.
    pub y: Option<Target>,
    /// Each row's weight.
    pub weights: Option<Vec<f64>>,
}

/// The rows of a file, read under a schema.
pub struct Batches {}

impl Batches {
    /// Opens a file and matches its columns with the schema's.
    pub fn open(_source: &Source, _schema: &Schema, _with_target: bool) -> Result<Self> {
        Err(Error::failed("no reader is built yet"))
    }

    /// The schema's classes, then any others met so far.
    pub fn classes(&self) -> &[String] {
        &[]
    }

    /// What the user should know about the rows read so far.
    pub fn notices(&self) -> Vec<String> {
        Vec::new()
    }
}

impl Iterator for Batches {
    type Item = Result<Batch>;

    fn next(&mut self) -> Option<Self::Item> {
        None
    }
}
