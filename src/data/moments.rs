//! Each column's weight, mean, spread and range, in one pass that skips missing cells.

use fearless_simd::{Level, dispatch};
use rayon::prelude::*;

use super::Units;
use crate::base::{Row, Table};

/// The cells of one column that are present.
#[derive(Clone, Copy, Debug, Default)]
pub struct Moments {
    pub weight: f64,
    pub mean: f64,
    /// The weighted sum of squared distances from the mean.
    pub scatter: f64,
    pub min: f64,
    pub max: f64,
    /// Whether some value lies strictly between `min` and `max`.
    pub has_middle: bool,
}

impl Moments {
    fn constant(value: f64, weight: f64) -> Self {
        Self { weight, mean: value, scatter: 0.0, min: value, max: value, has_middle: false }
    }

    /// Chan's pairwise update.
    pub fn merge(self, other: Self) -> Self {
        if self.weight == 0.0 || other.weight == 0.0 {
            return if other.weight == 0.0 { self } else { other };
        }
        let weight = self.weight + other.weight;
        let (gap, share) = (other.mean - self.mean, other.weight / weight);
        let (min, max) = (self.min.min(other.min), self.max.max(other.max));
        let ends = [self.min, self.max, other.min, other.max];
        Self {
            weight,
            mean: self.mean + gap * share,
            scatter: self.scatter + other.scatter + gap * gap * self.weight * share,
            min,
            max,
            has_middle: self.has_middle
                || other.has_middle
                || ends.iter().any(|&end| min < end && end < max),
        }
    }

    pub fn deviation(&self) -> f64 {
        if self.min == self.max { 0.0 } else { (self.scatter / self.weight).sqrt() }
    }

    pub fn is_indicator(&self, units: Units) -> bool {
        let seen = self.mapped(units.origin, units.unit);
        !seen.has_middle && (seen.min, seen.max) == (0.0, 1.0)
    }

    pub fn stored_as(&self, units: Units) -> Self {
        self.mapped(-units.origin / units.unit, 1.0 / units.unit)
    }

    /// The moments of `offset + factor * value`, for a positive factor.
    pub fn mapped(&self, offset: f64, factor: f64) -> Self {
        Self {
            mean: offset + factor * self.mean,
            scatter: self.scatter * factor * factor,
            min: offset + factor * self.min,
            max: offset + factor * self.max,
            ..*self
        }
    }
}

/// `weights`, if given, has one entry for each of `rows`.
pub fn column_moments(table: &Table, rows: &[u32], weights: Option<&[f64]>) -> Vec<Moments> {
    let weight = |index: usize| weights.map_or(1.0, |weights| weights[index]);
    if table.is_sparse() {
        return sparse_moments(table, rows, weight);
    }
    // The parts depend on the shape alone, so that sums repeat whatever the thread count.
    const MOST_PARTS: usize = 64;
    let part_rows = rows.len().div_ceil(MOST_PARTS).max(1024);
    let parts: Vec<Vec<Moments>> = (rows.par_chunks(part_rows).enumerate())
        .map(|(part, rows)| {
            let mut sums = DenseSums::new(table.columns());
            dispatch!(Level::new(), _ => {
                for (index, &row) in rows.iter().enumerate() {
                    if let Row::Dense(cells) = table.row(row as usize) {
                        sums.add(cells, weight(part * part_rows + index));
                    }
                }
            });
            sums.moments()
        })
        .collect();
    (0..table.columns())
        .map(|column| (parts.iter()).fold(Moments::default(), |all, part| all.merge(part[column])))
        .collect()
}

fn sparse_moments(table: &Table, rows: &[u32], weight: impl Fn(usize) -> f64) -> Vec<Moments> {
    let mut moments = vec![Moments::default(); table.columns()];
    let mut stored = vec![(0, 0.0); table.columns()];
    for (index, &row) in rows.iter().enumerate() {
        for (column, cell) in table.row(row as usize).entries() {
            let (count, stored_weight) = &mut stored[column as usize];
            *count += 1;
            *stored_weight += weight(index);
            if !cell.is_nan() {
                let column = &mut moments[column as usize];
                *column = column.merge(Moments::constant(cell.into(), weight(index)));
            }
        }
    }
    let total: f64 = (0..rows.len()).map(&weight).sum();
    for (column, (count, stored_weight)) in moments.iter_mut().zip(stored) {
        if count < rows.len() {
            *column = column.merge(Moments::constant(0.0, (total - stored_weight).max(0.0)));
        }
    }
    moments
}

/// Running sums over dense rows, one array per quantity so that the loop vectorises.
///
/// Values are taken from each column's first one, which keeps the squares from cancelling.
struct DenseSums {
    first: Vec<f32>,
    min: Vec<f32>,
    max: Vec<f32>,
    has_middle: Vec<u32>,
    weight: Vec<f64>,
    sum: Vec<f64>,
    squares: Vec<f64>,
}

impl DenseSums {
    fn new(columns: usize) -> Self {
        Self {
            first: vec![f32::NAN; columns],
            min: vec![f32::INFINITY; columns],
            max: vec![f32::NEG_INFINITY; columns],
            has_middle: vec![0; columns],
            weight: vec![0.0; columns],
            sum: vec![0.0; columns],
            squares: vec![0.0; columns],
        }
    }

    #[inline(always)]
    fn add(&mut self, cells: &[f32], row_weight: f64) {
        if row_weight == 0.0 {
            return;
        }
        let n = cells.len();
        let (first, has_middle) = (&mut self.first[..n], &mut self.has_middle[..n]);
        let (min, max) = (&mut self.min[..n], &mut self.max[..n]);
        for c in 0..n {
            let cell = cells[c];
            first[c] = if first[c].is_nan() { cell } else { first[c] };
            let is_third = (min[c] < max[c]) & !cell.is_nan() & (cell != min[c]) & (cell != max[c]);
            has_middle[c] |= u32::from(is_third);
            min[c] = if cell < min[c] { cell } else { min[c] };
            max[c] = if cell > max[c] { cell } else { max[c] };
        }
        let (weight, sum) = (&mut self.weight[..n], &mut self.sum[..n]);
        let squares = &mut self.squares[..n];
        for c in 0..n {
            let present = !cells[c].is_nan();
            let gap = if present { f64::from(cells[c]) - f64::from(first[c]) } else { 0.0 };
            weight[c] += if present { row_weight } else { 0.0 };
            sum[c] += row_weight * gap;
            squares[c] += row_weight * gap * gap;
        }
    }

    fn moments(&self) -> Vec<Moments> {
        let of_column = |c: usize| {
            if self.weight[c] == 0.0 {
                return Moments::default();
            }
            let mean_gap = self.sum[c] / self.weight[c];
            Moments {
                weight: self.weight[c],
                mean: f64::from(self.first[c]) + mean_gap,
                scatter: (self.squares[c] - mean_gap * self.sum[c]).max(0.0),
                min: self.min[c].into(),
                max: self.max[c].into(),
                has_middle: self.has_middle[c] != 0,
            }
        };
        (0..self.first.len()).map(of_column).collect()
    }
}
