//! Imputing, scaling and one-hot encoding, fitted on training rows alone.

use std::cmp::Reverse;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::moments::{Moments, column_moments};
use super::{ColumnKind, Schema};
use crate::base::{Encoding, Indicators, Table};

/// How numeric columns are scaled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Scale {
    /// As `standard` for learners that depend on units, but 0/1 columns stay as they are, images
    /// are scaled per channel, and very sparse columns are divided by their largest size.
    #[default]
    Auto,
    /// The user's numbers.
    None,
    /// To mean 0 and standard deviation 1.
    Standard,
    /// To the range 0 to 1.
    Minmax,
    /// What `Auto` does to images of this many channels, for a learner that sees one in a flat row.
    #[serde(skip)]
    Image(usize),
}

/// Below this share of stored cells, a sparse table is taken for word counts or the like, where
/// dividing by the standard deviation would make the rarest columns the loudest.
const VERY_SPARSE: f64 = 0.1;

/// Fits an encoding on `rows` of `table`. `weights`, if given, has one entry for each of `rows`.
///
/// Missing numbers become the mean. A scaled column that never varies becomes zeros. Sparse rows
/// are never centred.
pub fn fit_encoding(
    schema: &Schema,
    table: &Table,
    rows: &[u32],
    weights: Option<&[f64]>,
    scale: Scale,
) -> Encoding {
    let own = column_moments(table, rows, weights);
    let (scale, channels) = match scale {
        Scale::Auto => (scale, schema.image.map(|image| image.channels)),
        Scale::Image(channels) => (Scale::Auto, Some(channels.min(table.columns()))),
        _ => (scale, None),
    };
    let channels = channels.map(|channels| channel_summaries(schema, &own, channels));
    let stored: usize = match table.is_sparse() {
        true => (rows.iter()).map(|&row| table.row(row as usize).values().len()).sum(),
        false => usize::MAX,
    };
    let very_sparse = (stored as f64) < VERY_SPARSE * (rows.len() * table.columns()) as f64;

    let mut encoding = Encoding {
        fill: vec![0.0; table.columns()],
        shift: vec![0.0; table.columns()],
        scale: vec![0.0; table.columns()],
        reach: vec![0.0; table.columns()],
        nominal: fit_indicators(schema, table, rows),
    };
    for (index, (column, own)) in schema.columns.iter().zip(&own).enumerate() {
        let (ColumnKind::Numeric(units) | ColumnKind::Date(units)) = column.kind else {
            continue;
        };
        let plain = (-units.origin / units.unit, units.unit);
        let seen = match &channels {
            Some(channels) => channels[index % channels.len()].stored_as(units),
            None => *own,
        };
        let (shift, factor) = match scale {
            // With no training value to stand in for it, the column can say nothing.
            _ if own.weight == 0.0 => (0.0, 0.0),
            Scale::None => plain,
            Scale::Auto if seen.is_indicator(units) && channels.is_none() => plain,
            Scale::Auto if very_sparse => (0.0, inverse(seen.max.max(-seen.min))),
            Scale::Auto | Scale::Standard | Scale::Image(_) => {
                (seen.mean, inverse(seen.deviation()))
            }
            Scale::Minmax => (seen.min, inverse(seen.max - seen.min)),
        };
        let fill = own.mean as f32;
        encoding.fill[index] = fill;
        encoding.shift[index] = if table.is_sparse() { 0.0 } else { shift };
        encoding.scale[index] = factor;
        encoding.reach[index] = (own.max - f64::from(fill)).max(f64::from(fill) - own.min);
    }
    encoding
}

/// `old`, made to cover further rows, on which `new` was fitted. Each feature that `old` gives stays
/// as it is, and new levels get the next indicators.
pub fn extend_encoding(old: &Encoding, mut new: Encoding) -> Encoding {
    for column in (0..old.scale.len()).filter(|&column| old.scale[column] != 0.0) {
        let moved = (f64::from(new.fill[column]) - f64::from(old.fill[column])).abs();
        new.reach[column] = old.reach[column].max(new.reach[column] + moved);
        (new.fill[column], new.shift[column]) = (old.fill[column], old.shift[column]);
        new.scale[column] = old.scale[column];
    }
    for Indicators { column, of_level, count } in &mut new.nominal {
        let Ok(place) = old.nominal.binary_search_by_key(column, |it| it.column) else { continue };
        let known = &old.nominal[place];
        *count = known.count;
        for (level, indicator) in of_level.iter_mut().enumerate() {
            match known.of(level as f32) {
                Indicators::NONE if *indicator == Indicators::NONE => {}
                Indicators::NONE => (*indicator, *count) = (*count as u32, *count + 1),
                own => *indicator = own,
            }
        }
    }
    new
}

fn inverse(spread: f64) -> f64 {
    if spread > 0.0 { 1.0 / spread } else { 0.0 }
}

fn fit_indicators(schema: &Schema, table: &Table, rows: &[u32]) -> Vec<Indicators> {
    let mut counts: Vec<Vec<usize>> = (schema.columns.iter())
        .map(|column| match &column.kind {
            ColumnKind::Nominal(levels) => vec![0; levels.len()],
            _ => Vec::new(),
        })
        .collect();
    if counts.iter().all(Vec::is_empty) {
        return Vec::new();
    }
    // A sparse row leaves out level 0, so that count is whatever the others leave.
    let mut others = vec![0; counts.len()];
    for &row in rows {
        for (column, cell) in table.row(row as usize).entries() {
            let levels = &mut counts[column as usize];
            if !levels.is_empty() && cell != 0.0 {
                others[column as usize] += 1;
                levels[cell as usize] += usize::from(!cell.is_nan());
            }
        }
    }
    let nominal = counts.into_iter().enumerate().filter(|(_, counts)| !counts.is_empty());
    nominal
        .map(|(column, mut counts)| {
            counts[0] = rows.len() - others[column];
            let mut seen: Vec<usize> =
                (0..counts.len()).filter(|&level| counts[level] > 0).collect();
            seen.sort_by_key(|&level| Reverse(counts[level]));
            let mut of_level = vec![Indicators::NONE; counts.len()];
            for (indicator, &level) in seen.iter().enumerate() {
                of_level[level] = indicator as u32;
            }
            Indicators { column, of_level, count: seen.len() }
        })
        .collect()
}

/// The moments of each image channel over all pixels, in the user's units.
fn channel_summaries(schema: &Schema, pixels: &[Moments], channels: usize) -> Vec<Moments> {
    let mut pooled = vec![Moments::default(); channels];
    for (index, (column, pixel)) in schema.columns.iter().zip(pixels).enumerate() {
        if let ColumnKind::Numeric(units) = column.kind {
            let channel = &mut pooled[index % channels];
            *channel = channel.merge(pixel.mapped(units.origin, units.unit));
        }
    }
    pooled
}
