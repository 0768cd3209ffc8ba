//! Training rows, as learners take them.

use std::sync::Arc;

use super::Loading;
use crate::base::split::{Population, groups_among};
use crate::base::{Table, Target, View, picked};
use crate::data::{Labelled, Scale, Schema, fit_encoding};
use crate::metrics::Truth;

/// Training rows. `y`, `weights`, `groups` and `numbers` follow the order of `x`.
#[derive(Clone, Debug)]
pub struct Examples {
    /// What the columns mean.
    pub schema: Arc<Schema>,
    /// The inputs, dense or sparse, under an encoding fitted on these rows. Never empty.
    pub x: View,
    /// The outcomes.
    pub y: Target,
    /// Positive weights, with class weights multiplied in. Rows of no weight are left out.
    pub weights: Option<Arc<[f64]>>,
    /// Groups that an inner split must keep whole.
    pub groups: Option<Arc<[u32]>>,
    /// Each row's place among the data rows of its file, from zero.
    pub numbers: Arc<[u32]>,
    /// How the encoding scales.
    pub scale: Scale,
}

impl Examples {
    /// The ascending `rows` of `data`. They have no encoding until a recipe prepares them.
    pub fn of(schema: &Arc<Schema>, data: &Labelled, rows: Vec<u32>) -> Self {
        let rows: Arc<[u32]> = rows.into();
        Self {
            schema: schema.clone(),
            y: data.y.select(&rows),
            weights: data.weights.as_ref().map(|all| picked(all, &rows)),
            groups: groups_among(data.groups.as_deref(), &rows),
            numbers: data.source_rows.as_ref().map_or(rows.clone(), |all| picked(all, &rows)),
            scale: Scale::None,
            x: View::unencoded(data.x.clone(), rows),
        }
    }

    /// The examples at ascending `indices`. The copies of a row form a group, unless it has one.
    #[must_use]
    pub fn select(&self, indices: &[u32]) -> Self {
        Self {
            x: self.x.select(indices.iter().map(|&index| index as usize)),
            y: self.y.select(indices),
            weights: self.weights.as_ref().map(|all| picked(all, indices)),
            groups: groups_among(self.groups.as_deref(), indices),
            numbers: picked(&self.numbers, indices),
            ..self.clone()
        }
    }

    /// These rows and then `more`, in a table of their own and under the schema and encoding of
    /// `more`.
    #[must_use]
    pub fn joined(&self, more: &Self) -> Self {
        let (own, rows) = (self.x.len(), self.x.len() + more.x.len());
        let part = |row: usize| if row < own { (self, row) } else { (more, row - own) };
        let (columns, sparse) = (self.x.table.columns(), self.x.table.is_sparse());
        let table = Table::of_entries(rows, columns, sparse, |row, entries| {
            entries.extend(part(row).0.x.row(part(row).1).entries());
        });
        let weights = (0..rows).map(part).map(|(examples, row)| examples.weight(row));
        Self {
            x: View::whole(Arc::new(table), more.x.encoding.clone()),
            y: self.y.joined(&more.y),
            weights: (self.weights.is_some() || more.weights.is_some()).then(|| weights.collect()),
            groups: None,
            numbers: [&self.numbers[..], &more.numbers].concat().into(),
            ..more.clone()
        }
    }

    /// The same rows under an encoding that is fitted on them.
    #[must_use]
    pub fn encoded(self, scale: Scale) -> Self {
        let (View { table, rows, .. }, weights) = (&self.x, self.weights.as_deref());
        let encoding = Arc::new(fit_encoding(&self.schema, table, rows, weights, scale));
        Self { x: self.x.under(&encoding), scale, ..self }
    }

    /// One row's weight.
    #[inline]
    pub fn weight(&self, index: usize) -> f64 {
        self.weights.as_ref().map_or(1.0, |weights| weights[index])
    }

    /// Whether a learner that minds a numeric target's units should standardise it.
    pub fn scales_target(&self) -> bool {
        self.scale != Scale::None
    }

    /// The rows, for an inner split.
    pub fn population(&self) -> Population<'_> {
        Population { y: &self.y, groups: self.groups.as_deref() }
    }

    /// What predictions for these rows are scored against.
    pub fn truth(&self) -> Truth {
        Truth::new(self.y.clone(), self.weights.clone(), &self.schema.outcome)
    }

    /// What a model of these rows is fitted under.
    pub fn loading(&self) -> Loading {
        Loading { schema: self.schema.clone(), encoding: self.x.encoding.clone() }
    }
}
