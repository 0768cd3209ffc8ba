//! The similarity of cases over mixed columns (Gower, 1971), as a Manhattan distance.
//!
//! A number's dissimilarity is its scaled difference, and a level's is 0 or 1. The distance is their
//! mean under the columns' importances, and so one less the similarity.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::base::{Encoding, Error, Indicators, Result, Table, View, unknown};
use crate::learners::Loading;

/// Turns rows into those between which the Manhattan distance is the wanted one.
#[derive(Debug)]
pub struct Similarity {
    /// Per column. They sum to one.
    pub importances: Vec<f64>,
    nominal: Vec<Indicators>,
    /// Of the columns and then of each indicator, as the search gives all indicators one weight.
    encoding: Arc<Encoding>,
}

impl Similarity {
    /// Columns that `given` does not name have an importance of one.
    pub fn new(
        given: &BTreeMap<String, f64>,
        Loading { schema, encoding }: &Loading,
    ) -> Result<Self> {
        if let Some(stray) = given.keys().find(|&name| schema.known_names().all(|it| it != name)) {
            return Err(
                Error::input(unknown("column", stray, schema.known_names())).at("`importance`")
            );
        }
        let of_column =
            || schema.columns.iter().map(|column| *given.get(&column.name).unwrap_or(&1.0));
        let total = of_column().sum::<f64>().max(f64::MIN_POSITIVE);
        let importances: Vec<f64> = of_column().map(|own| own / total).collect();
        let mut weighted = Encoding::clone(encoding);
        weighted.scale.iter_mut().zip(&importances).for_each(|(scale, it)| *scale *= it);
        let nominal = std::mem::take(&mut weighted.nominal);
        for &Indicators { column, count, .. } in &nominal {
            let width = weighted.scale.len() + count;
            // Two levels differ in two indicators.
            weighted.scale.resize(width, importances[column] / 2.0);
            weighted.fill.resize(width, 0.0);
            weighted.shift.resize(width, 0.0);
            weighted.reach.resize(width, 1.0);
        }
        Ok(Self { importances, nominal, encoding: Arc::new(weighted) })
    }

    pub fn rows(&self, x: &View) -> View {
        if self.nominal.is_empty() {
            return x.under(&self.encoding);
        }
        let (columns, width) = (x.table.columns(), self.encoding.scale.len());
        let sparse = x.table.is_sparse() || width > 8 * columns + 64;
        let table = Table::of_entries(x.len(), width, sparse, |index, entries| {
            let (row, mut first) = (x.row(index), columns as u32);
            entries.extend(row.entries());
            for indicators in &self.nominal {
                let own = Some(indicators.of(row.get(indicators.column)));
                entries
                    .extend(own.filter(|&it| it != Indicators::NONE).map(|it| (first + it, 1.0)));
                first += indicators.count as u32;
            }
        });
        View::whole(Arc::new(table), self.encoding.clone())
    }

    /// What two rows share exactly when they pose the same problem.
    pub fn problem(&self, x: &View, index: usize) -> Vec<(u32, u32)> {
        let cells = x.row(index).entries();
        let counted =
            cells.filter(|&(column, cell)| cell != 0.0 && self.importances[column as usize] > 0.0);
        counted
            .map(|(column, cell)| (column, if cell.is_nan() { u32::MAX } else { cell.to_bits() }))
            .collect()
    }
}
