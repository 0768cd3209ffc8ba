//! What a fit will take, estimated before it starts. Shards are balanced by these figures, and
//! memory is budgeted by them.

use crate::data::{ColumnKind, Dataset};

/// The size of some training rows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Size {
    /// How many there are.
    pub rows: f64,
    /// The stored cells of one.
    pub cells: f64,
    /// The numeric columns and the levels of the nominal ones.
    pub features: f64,
    /// How many classes there are, or one for a number.
    pub outputs: f64,
}

impl Size {
    /// Of so many `rows` of `data`.
    pub fn of(data: &Dataset, rows: usize) -> Self {
        let features = data.schema.columns.iter().map(|column| match &column.kind {
            ColumnKind::Nominal(levels) => levels.len(),
            _ => 1,
        });
        Self {
            rows: rows as f64,
            cells: (data.rows.x.stored_cells() as f64 / data.rows.x.rows() as f64).max(1.0),
            features: features.sum::<usize>() as f64,
            outputs: data.schema.classes().max(1) as f64,
        }
    }

    /// The same columns, with this `factor` on the rows.
    #[must_use]
    pub(crate) fn scaled(self, factor: f64) -> Self {
        Self { rows: self.rows * factor, ..self }
    }

    /// The cells of all the rows.
    pub(crate) fn all_cells(self) -> f64 {
        self.rows * self.cells
    }

    /// How deep a tree of these rows gets, under a `limit`.
    pub(crate) fn depth(self, limit: u32) -> f64 {
        (self.rows as u64).max(2).ilog2().min(limit).into()
    }
}

/// One fit's needs, beside the table and any cache that shrinks to fit.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cost {
    /// On one core.
    pub seconds: f64,
    /// The bytes that it works in.
    pub working: f64,
    /// The bytes of its model.
    pub kept: f64,
    /// Whether most of its time goes to ops that a GPU can run.
    pub suits_gpu: bool,
}

impl Cost {
    /// Of a fit that stays on the CPU and makes a small model.
    pub fn new(seconds: f64, working: f64) -> Self {
        Self { seconds, working, ..Self::default() }
    }

    /// All the bytes that it needs at once.
    pub fn bytes(self) -> f64 {
        self.working + self.kept
    }

    /// Of so many such fits in turn, whose models are all kept.
    #[must_use]
    pub(crate) fn times(self, count: f64) -> Self {
        Self { seconds: count * self.seconds, kept: count * self.kept, ..self }
    }

    /// Of this fit and then the `next`.
    #[must_use]
    pub(crate) fn then(self, next: Self) -> Self {
        Self {
            seconds: self.seconds + next.seconds,
            working: self.working.max(next.working),
            kept: self.kept + next.kept,
            suits_gpu: if self.seconds > next.seconds { self.suits_gpu } else { next.suits_gpu },
        }
    }

    /// Of this fit, and of one on each of so many inner `folds`.
    #[must_use]
    pub(crate) fn with_folds(self, folds: f64) -> Self {
        Self { seconds: folds * self.seconds, working: self.working + self.bytes(), ..self }
    }
}
