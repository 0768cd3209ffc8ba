//! A loaded data set.

use std::sync::Arc;

use super::Schema;
use crate::base::{Table, Target};

/// Rows with their outcomes. Cloning moves no cells.
#[derive(Clone, Debug)]
pub struct Labelled {
    /// The input columns.
    pub x: Arc<Table>,
    /// Each row's outcome.
    pub y: Target,
    /// Each row's weight: finite, not negative, and not all zero.
    pub weights: Option<Arc<[f64]>>,
    /// Each row's group, numbered from zero. No split parts the rows of a group.
    pub groups: Option<Arc<[u32]>>,
    /// Each row's place among the file's data rows, from zero, when some rows were dropped.
    pub source_rows: Option<Arc<[u32]>>,
}

impl Dataset {
    /// The memory that it takes.
    pub fn bytes(&self) -> u64 {
        let of_rows = |Labelled { x, y, weights, groups, .. }: &Labelled| {
            let beside = 8 + weights.as_ref().map_or(0, |_| 8) + groups.as_ref().map_or(0, |_| 4);
            (x.stored_cells() * if x.is_sparse() { 8 } else { 4 } + y.rows() * beside) as u64
        };
        of_rows(&self.rows) + self.test.as_ref().map_or(0, of_rows)
    }
}

/// A data set, ready to be split and fitted.
#[derive(Clone, Debug)]
pub struct Dataset {
    /// What the columns mean, in `rows` and in `test` alike.
    pub schema: Arc<Schema>,
    /// The rows of the main file.
    pub rows: Labelled,
    /// The rows of the user's own test file.
    pub test: Option<Labelled>,
    /// The user's own fold for each of `rows`, numbered from zero.
    pub folds: Option<Vec<u32>>,
    /// What the user should know about how the data was read, one sentence each.
    pub notices: Vec<String>,
}
