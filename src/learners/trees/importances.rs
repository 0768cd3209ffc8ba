//! How much a model's trees make of each column.

use crate::base::{Archive, Result};
use crate::data::Schema;
use crate::learners::Section;
use crate::ops::trees::Coding;
use crate::solvers::tree::DecisionTree;

/// One number per column.
#[derive(Clone, Debug)]
pub struct Importances(pub Vec<f64>);

impl Importances {
    /// Each column's share of the gains, which are given by slot.
    pub fn of_slots(
        gains: impl IntoIterator<Item = (u32, f64)>,
        coding: &Coding,
        columns: usize,
    ) -> Self {
        let by_column = |(slot, gain): (u32, f64)| (coding.slots[slot as usize].column, gain);
        Self::shares(gains.into_iter().map(by_column), columns)
    }

    /// Each column's share of a tree's gains, averaged over weighted trees.
    pub fn of_trees<'a>(
        trees: impl IntoIterator<Item = (&'a DecisionTree, f64)>,
        columns: usize,
    ) -> Self {
        let gains = trees.into_iter().flat_map(|(tree, weight)| {
            let total: f64 = tree.nodes.iter().map(|node| node.gain).sum();
            let gainful = tree.nodes.iter().filter(|node| node.gain > 0.0);
            gainful.map(move |node| (node.column, weight * node.gain / total))
        });
        Self::shares(gains, columns)
    }

    fn shares(gains: impl Iterator<Item = (u32, f64)>, columns: usize) -> Self {
        let mut sums = vec![0.0; columns];
        gains.for_each(|(column, gain)| sums[column as usize] += gain);
        let total = sums.iter().sum::<f64>().max(f64::MIN_POSITIVE);
        Self(sums.into_iter().map(|sum| sum / total).collect())
    }

    pub fn save(&self, archive: &mut Archive, name: &str) {
        archive.put(name, self.0.clone());
    }

    pub fn load(archive: &mut Archive, name: &str, schema: &Schema) -> Result<Self> {
        let is_sound =
            |all: &[f64]| all.len() == schema.columns.len() && all.iter().all(|it| it.is_finite());
        archive.take(name, is_sound).map(Self)
    }

    /// The shares of the gain as a section, unless no column has any.
    pub fn section(&self, schema: &Schema) -> Option<Section> {
        Section::importances("Column importances", "share of gain", schema, &self.0)
    }
}
