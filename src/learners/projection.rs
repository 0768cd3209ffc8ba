//! Some of a table's columns, as a table of their own.

use std::sync::Arc;

use super::Examples;
use crate::base::{Archive, Result, Row, Table, View};
use crate::data::Schema;

/// A choice of columns.
#[derive(Clone, Debug)]
pub struct Projection {
    /// Ascending, and never empty.
    pub columns: Vec<u32>,
    /// What they mean.
    pub schema: Arc<Schema>,
}

impl Projection {
    /// These ascending `columns` of those that `whole` describes.
    pub fn new(whole: &Arc<Schema>, columns: Vec<u32>) -> Self {
        let kept = columns.iter().map(|&column| whole.columns[column as usize].clone());
        Self { schema: whole.derived(kept.collect()), columns }
    }

    /// A copy of the chosen cells, under no encoding yet.
    pub fn rows(&self, x: &View) -> View {
        let list = |index, entries: &mut Vec<(u32, f32)>| match x.row(index) {
            Row::Dense(cells) => {
                entries.extend((0..).zip(self.columns.iter().map(|&it| cells[it as usize])));
            }
            sparse => entries.extend(sparse.entries().filter_map(|(column, cell)| {
                Some((self.columns.binary_search(&column).ok()? as u32, cell))
            })),
        };
        Table::of_entries(x.len(), self.columns.len(), x.table.is_sparse(), list).into()
    }

    /// The same for training rows.
    pub fn examples(&self, train: &Examples) -> Examples {
        Examples { schema: self.schema.clone(), x: self.rows(&train.x), ..train.clone() }
    }

    /// Any `values` of the chosen columns, in their places among `columns` zeros.
    pub fn spread(&self, values: &[f64], columns: usize) -> Vec<f64> {
        let mut all = vec![0.0; columns];
        self.columns.iter().zip(values).for_each(|(&column, &value)| all[column as usize] = value);
        all
    }

    /// Stores the choice.
    pub fn save(&self, archive: &mut Archive) {
        archive.put("columns", self.columns.clone());
    }

    /// The choice that was stored, if there is one.
    pub fn load(archive: &mut Archive, whole: &Arc<Schema>) -> Result<Option<Self>> {
        let is_sound = |columns: &[u32]| {
            columns.is_sorted_by(|a, b| a < b)
                && columns.last().is_some_and(|&last| (last as usize) < whole.columns.len())
        };
        let columns = archive.has("columns").then(|| archive.take("columns", is_sound));
        Ok(columns.transpose()?.map(|columns| Self::new(whole, columns)))
    }
}
