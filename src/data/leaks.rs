//! Warns of a column that gives the target away.

use rayon::prelude::*;

use super::spelling::quoted;
use super::{Column, ColumnKind};
use crate::base::{Table, Target};

/// Fewer rows than this may agree by chance.
const ENOUGH_ROWS: usize = 20;
/// Most columns are cleared by this many rows, so that only suspects cost a whole pass.
const SCREENING_ROWS: usize = 128;
const MOST_SUSPECTS: usize = 16;
/// Wider tables hold pixels or counts, not columns that someone forgot.
const MOST_COLUMNS: usize = 10_000;

/// `y` has the outcomes of the rows `kept` of `x`, or of all.
pub(super) fn find_leaks(
    columns: &[Column],
    x: &Table,
    kept: Option<&[u32]>,
    y: &Target,
    is_input: impl Fn(usize) -> bool + Sync,
) -> Vec<String> {
    if y.rows() < ENOUGH_ROWS || columns.len() > MOST_COLUMNS || columns.len() < 2 {
        return Vec::new();
    }
    let mut sample: Vec<usize> = (0..y.rows()).step_by(y.rows().div_ceil(SCREENING_ROWS)).collect();
    if let Target::Classes { labels, count } = y {
        let mut seen = vec![0_u8; *count];
        let mut is_early = |&row: &usize| {
            let seen = &mut seen[labels[row] as usize];
            *seen = seen.saturating_add(1);
            *seen <= 8
        };
        sample.extend((0..y.rows()).filter(|row| is_early(row)).take(8 * SCREENING_ROWS));
    }
    let cell = |row: usize, column| x.row(kept.map_or(row, |kept| kept[row] as usize)).get(column);
    let tells = |column: usize, rows: &mut dyn Iterator<Item = usize>| {
        let cells = rows.map(|row| (f64::from(cell(row, column)), row));
        let cells = cells.filter(|(cell, _)| !cell.is_nan());
        match (&columns[column].kind, y) {
            (ColumnKind::Nominal(levels), _) => {
                4 * levels.len() <= y.rows() && fixes_outcome(cells, levels.len(), y)
            }
            (_, Target::Classes { labels, count }) => parts_classes(cells, labels, *count),
            (_, Target::Values(values)) => is_linear(cells.map(|(cell, row)| (cell, values[row]))),
        }
    };
    let is_mostly_present = |&column: &usize| {
        2 * sample.iter().filter(|&&row| cell(row, column).is_nan()).count() < sample.len()
    };
    let screened = (0..columns.len())
        .into_par_iter()
        .with_min_len(256)
        .filter(|&column| is_input(column) && tells(column, &mut sample.iter().copied()));
    (screened.collect::<Vec<_>>().into_iter())
        .filter(is_mostly_present)
        .take(MOST_SUSPECTS)
        .filter(|&column| tells(column, &mut (0..y.rows())))
        .map(|column| {
            format!(
                "Warning: column {} alone gives the target away; list it in `ignore` if it will \
                 not be known when predicting.",
                quoted(&columns[column].name)
            )
        })
        .collect()
}

/// Whether the rows of each level share one outcome, and not all levels the same one.
fn fixes_outcome(mut cells: impl Iterator<Item = (f64, usize)>, levels: usize, y: &Target) -> bool {
    let mut of_level: Vec<Option<f64>> = vec![None; levels];
    cells.all(|(level, row)| *of_level[level as usize].get_or_insert(y.get(row)) == y.get(row))
        && of_level.iter().flatten().any(|other| Some(other) != of_level.iter().flatten().next())
}

/// Whether each class has a range of its own.
fn parts_classes(cells: impl Iterator<Item = (f64, usize)>, labels: &[u32], count: usize) -> bool {
    let mut ranges = vec![(f64::INFINITY, f64::NEG_INFINITY); count];
    let mut last = 0;
    for (cell, row) in cells {
        let class = labels[row] as usize;
        // Most columns soon put a cell inside another class's range.
        if class != last && (ranges[last].0..=ranges[last].1).contains(&cell) {
            return false;
        }
        let (min, max) = &mut ranges[class];
        (*min, *max, last) = (min.min(cell), max.max(cell), class);
    }
    ranges.retain(|(min, max)| min <= max);
    ranges.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    ranges.len() > 1 && ranges.windows(2).all(|pair| pair[0].1 < pair[1].0)
}

/// Whether the pairs lie on a line, up to rounding.
fn is_linear(pairs: impl Iterator<Item = (f64, f64)>) -> bool {
    // Sums are measured from the first pair, which keeps the digits of timestamps.
    let (mut first, mut count, mut sum_x, mut sum_y) = (None, 0.0, 0.0, 0.0);
    let (mut xx, mut yy, mut xy) = (0.0_f64, 0.0_f64, 0.0_f64);
    for pair in pairs {
        let origin = first.get_or_insert(pair);
        let (x, y) = (pair.0 - origin.0, pair.1 - origin.1);
        (count, sum_x, sum_y) = (count + 1.0, sum_x + x, sum_y + y);
        (xx, yy, xy) = (xx + x * x, yy + y * y, xy + x * y);
    }
    let spread = |squares: f64, sum: f64| (squares - sum / count * sum).sqrt();
    (xy - sum_x / count * sum_y).abs() > 0.9999 * spread(xx, sum_x) * spread(yy, sum_y)
}
