//! What a table's columns mean. A saved model keeps this, to read new rows as it read the old.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::DateOrder;
use crate::base::Task;

/// The input columns of a data set, and its target.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Schema {
    /// One per column of the table.
    #[serde(with = "super::column_runs")]
    pub columns: Vec<Column>,
    /// Set when each row is an image, with the channel varying fastest.
    pub image: Option<ImageShape>,
    /// The target column's name.
    pub target: String,
    /// What the target holds.
    pub outcome: Outcome,
    /// How the training file was laid out and spelled.
    pub reading: Reading,
}

impl Schema {
    /// How many classes the target has. A number has none.
    pub fn classes(&self) -> usize {
        match &self.outcome {
            Outcome::Classes { names, .. } => names.len(),
            Outcome::Values => 0,
        }
    }

    /// The kind of target.
    pub fn task(&self) -> Task {
        if self.outcome == Outcome::Values { Task::Regression } else { Task::Classification }
    }

    /// The same target, from `columns` that were picked or made from its own.
    pub(crate) fn derived(self: &Arc<Self>, columns: Vec<Column>) -> Arc<Self> {
        let reading = Reading { derived_from: Some(self.clone()), ..Reading::default() };
        let (target, outcome) = (self.target.clone(), self.outcome.clone());
        Arc::new(Self { columns, image: None, target, outcome, reading })
    }

    /// Whether its columns were picked or made from another schema's.
    pub(crate) fn is_derived(&self) -> bool {
        self.reading.derived_from.is_some()
    }

    /// The names of its columns, and of those that it was derived from.
    pub(crate) fn known_names(&self) -> impl Iterator<Item = &str> {
        let lineage = std::iter::successors(Some(self), |it| it.reading.derived_from.as_deref());
        lineage.flat_map(|schema| &schema.columns).map(|column| column.name.as_str())
    }
}

/// What a training file settled, for later files that leave it open.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Reading {
    /// Whether the columns had no names of their own.
    pub(super) unnamed: bool,
    /// The positions of the file's columns that are not inputs, ascending.
    pub(super) unused: Vec<usize>,
    /// The target's position, if it is one of `unused`.
    pub(super) target_position: Option<usize>,
    /// Whether the table is sparse.
    pub(super) sparse: bool,
    /// Whether a LIBSVM file counted its columns from zero.
    pub(super) zero_based: bool,
    pub(super) decimal: Option<char>,
    /// Whether a point or comma stood between thousands.
    pub(super) groups_digits: bool,
    pub(super) date_order: Option<DateOrder>,
    /// The user's own spellings of a missing value.
    pub(super) missing: Vec<String>,
    /// The name of the column that `weight` chose.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) weight: Option<String>,
    /// Set for columns that come from another schema's, and not from a file.
    #[serde(skip)]
    pub(super) derived_from: Option<Arc<Schema>>,
}

/// One input column.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    /// Its name in the file.
    pub name: String,
    /// What its cells mean.
    pub kind: ColumnKind,
}

/// What a column's stored cells mean.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ColumnKind {
    /// Numbers.
    Numeric(Units),
    /// Moments, as seconds since 1970 in UTC.
    Date(Units),
    /// Level numbers, which index these names.
    Nominal(Vec<String>),
}

/// How a stored f32 gives the user's number: `origin + unit * stored`.
///
/// Timestamps and tiny values keep their digits this way. Sparse columns have origin zero.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Units {
    /// The user's number that is stored as zero.
    pub origin: f64,
    /// A power of two.
    pub unit: f64,
}

impl Units {
    /// Numbers stored as they are.
    pub const PLAIN: Self = Self { origin: 0.0, unit: 1.0 };

    /// The cell that stands for a number. One far beyond the training rows is held at f32's edge.
    #[inline]
    pub fn store(self, value: f64) -> f32 {
        (((value - self.origin) / self.unit) as f32).clamp(f32::MIN, f32::MAX)
    }

    /// The number that a cell stands for.
    #[inline]
    pub fn restore(self, cell: f32) -> f64 {
        self.origin + self.unit * f64::from(cell)
    }
}

/// The size of one image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ImageShape {
    /// Pixels from top to bottom.
    pub height: usize,
    /// Pixels from left to right.
    pub width: usize,
    /// Values per pixel.
    pub channels: usize,
}

/// What a target holds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// Classes.
    Classes {
        /// The classes as the user spelled them. A label indexes these.
        names: Vec<String>,
        /// The class that two-class metrics count as positive.
        positive: u32,
    },
    /// Numbers.
    Values,
}
