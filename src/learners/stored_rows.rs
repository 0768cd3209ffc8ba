//! Saving and loading training rows, for the models that keep some.

use std::sync::Arc;

use super::Loading;
use crate::base::{Archive, Result, SparseRows, Table, Target, View};
use crate::data::Outcome;
use crate::ops::vector::none;

pub fn save_rows(x: &View, archive: &mut Archive) {
    let rows = || (0..x.len()).map(|index| x.row(index));
    let mut cells = Vec::with_capacity(rows().map(|row| row.values().len()).sum());
    // NaN has many spellings, and processors differ in the one that they make.
    let spelled_once = |&cell: &f32| if cell.is_nan() { f32::from_bits(0x7fc0_0000) } else { cell };
    rows().for_each(|row| cells.extend(row.values().iter().map(spelled_once)));
    archive.put("cells", cells);
    if x.table.is_sparse() {
        let columns = rows().flat_map(|row| row.entries().map(|(column, _)| column));
        archive.put("cell_columns", columns.collect());
        archive.put("row_lengths", rows().map(|row| row.values().len() as u32).collect());
    }
}

pub fn load_rows(archive: &mut Archive, loading: &Loading, rows: usize) -> Result<View> {
    let width = loading.encoding.fill.len();
    let take_cells = |archive: &mut Archive, count: usize| {
        archive.take("cells", |cells: &[f32]| cells.len() == count && none(cells, f32::is_infinite))
    };
    let table = if archive.has("row_lengths") {
        let lengths = archive.take("row_lengths", |lengths: &[u32]| lengths.len() == rows)?;
        let mut starts = vec![0];
        for length in lengths {
            starts.push(starts[starts.len() - 1] + length as usize);
        }
        let values = take_cells(archive, starts[rows])?;
        let columns = archive.take("cell_columns", |columns: &[u32]| {
            columns.len() == values.len()
                && columns.iter().all(|&column| (column as usize) < width)
                && (starts.windows(2)).all(|row| columns[row[0]..row[1]].is_sorted_by(|a, b| a < b))
        })?;
        Table::sparse(width, SparseRows { starts, columns, values })
    } else {
        Table::dense(rows, width, take_cells(archive, rows.saturating_mul(width))?)
    };
    Ok(View::whole(Arc::new(table), loading.encoding.clone()))
}

pub fn save_target(y: &Target, archive: &mut Archive) {
    match y {
        Target::Classes { labels, .. } => archive.put("labels", labels.to_vec()),
        Target::Values(values) => archive.put("targets", values.to_vec()),
    }
}

/// Never empty.
pub fn load_target(archive: &mut Archive, loading: &Loading) -> Result<Target> {
    Ok(match &loading.schema.outcome {
        Outcome::Classes { names, .. } => {
            let labels = archive.take("labels", |labels: &[u32]| {
                labels.iter().max().is_some_and(|&label| (label as usize) < names.len())
            })?;
            Target::Classes { labels: labels.into(), count: names.len() }
        }
        Outcome::Values => {
            let values = archive.take("targets", |values: &[f64]| {
                !values.is_empty() && values.iter().all(|value| value.is_finite())
            })?;
            Target::Values(values.into())
        }
    })
}
