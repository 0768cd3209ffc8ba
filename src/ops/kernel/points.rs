//! Rows as the f32 points that a kernel sees.

use fearless_simd::dispatch;
use rayon::prelude::*;

use crate::base::memory::zeros;
use crate::base::{Cells, Features, Row, SparseRows, Table, View};
use crate::ops::simd_level;
use crate::ops::vector::lane_sum;

/// Coordinates stop here, so that no square or product overflows whatever a query holds.
const LARGEST_COORDINATE: f32 = 1e15;
/// Below this share of non-zero features, an index of columns beats dense arithmetic.
const SPARSE_DENSITY: f64 = 0.04;
/// Fewer cells than this are not worth handing to another core.
const TASK_CELLS: usize = 1 << 14;

/// How features become points: `(feature - centre) * gain`.
#[derive(Clone, Debug)]
pub struct Placement {
    /// Per feature. Zeros unless the model is unchanged by moving the origin.
    pub centre: Vec<f64>,
    /// A power of two that brings the training rows near to one.
    pub gain: f64,
    sparse: bool,
}

impl Placement {
    /// The centre and the gain depend on `rows`' encoding and layout alone, so any training rows
    /// give the same ones.
    pub fn new(rows: &View, movable: bool) -> Self {
        let (encoding, features) = (&*rows.encoding, Features::new(&rows.encoding));
        let centred = movable && !rows.table.is_sparse();
        let extent = |c: usize| {
            let offset =
                if centred { 0.0 } else { (f64::from(encoding.fill[c]) - encoding.shift[c]).abs() };
            (encoding.reach[c] + offset) * encoding.scale[c]
        };
        let indicator = if encoding.nominal.is_empty() { 0.0 } else { 1.0 };
        let largest = (0..encoding.fill.len()).map(extent).fold(indicator, f64::max);
        let stored: usize = (0..rows.len()).map(|row| rows.row(row).values().len()).sum();
        let implied = if rows.table.is_sparse() { rows.len() * encoding.nominal.len() } else { 0 };
        Self {
            centre: if centred { features.centre() } else { vec![0.0; features.width()] },
            gain: if largest > 0.0 {
                (-largest.log2()).round().clamp(-400.0, 400.0).exp2()
            } else {
                1.0
            },
            sparse: ((stored + implied) as f64)
                < SPARSE_DENSITY * (rows.len() * features.width()) as f64,
        }
    }

    pub fn points(&self, view: &View) -> Points {
        let features = Features::new(&view.encoding);
        let width = features.width().max(1);
        let bounded = |value: f32| value.clamp(-LARGEST_COORDINATE, LARGEST_COORDINATE);
        let coordinate = |centred: f64| bounded((centred * self.gain) as f32);
        let table = if self.sparse {
            // Only a dense table's numeric features have a centre, and they come first.
            let moved =
                self.centre.iter().rposition(|&centre| centre != 0.0).map_or(0, |last| last + 1);
            let (mut rows, mut entries) = (SparseRows::default(), Vec::new());
            for row in 0..view.len() {
                entries.extend(
                    (0..moved).map(|feature| (feature as u32, coordinate(-self.centre[feature]))),
                );
                features.each(view.row(row), |feature, value| {
                    match coordinate(value - self.centre[feature]) {
                        value if feature < moved => entries[feature].1 = value,
                        value => entries.push((feature as u32, value)),
                    }
                });
                rows.push_row(entries.drain(..));
            }
            Table::sparse(width, rows)
        } else {
            let mut cells = zeros(view.len() * width);
            // Features pass through f32 before the gain only when that is sure to hold them.
            let in_range = (1e-20..1e20).contains(&self.gain);
            let gain = self.gain as f32;
            let points = cells.par_chunks_mut(width).with_min_len(TASK_CELLS.div_ceil(width));
            points.enumerate().for_each(|(row, point): (usize, &mut [f32])| {
                if in_range {
                    return dispatch!(simd_level(), _ => {
                        features.write(view.row(row), Some(&self.centre), point);
                        point.iter_mut().for_each(|value| *value = bounded(*value * gain));
                    });
                }
                point
                    .iter_mut()
                    .zip(&self.centre)
                    .for_each(|(it, centre)| *it = coordinate(-centre));
                features.each(view.row(row), |feature, value| {
                    point[feature] = coordinate(value - self.centre[feature])
                });
            });
            Table::dense(view.len(), width, cells)
        };
        Points::new(table)
    }
}

/// Dense or sparse points, with their squared lengths.
#[derive(Debug)]
pub struct Points {
    pub table: Table,
    pub squares: Vec<f64>,
}

impl Points {
    pub fn new(table: Table) -> Self {
        let square = |row: usize| dispatch!(simd_level(), _ => lane_sum(table.row(row).values(), |it| f64::from(it).powi(2)));
        let task = (TASK_CELLS * table.rows()).div_ceil(table.stored_cells().max(1));
        let squares = (0..table.rows()).into_par_iter().with_min_len(task).map(square).collect();
        Self { table, squares }
    }

    pub fn len(&self) -> usize {
        self.squares.len()
    }

    pub fn width(&self) -> usize {
        self.table.columns()
    }

    pub fn largest_square(&self) -> f64 {
        self.squares.iter().copied().fold(0.0, f64::max)
    }

    pub fn dense_cells(&self) -> Option<&[f32]> {
        if let Cells::Dense(cells) = self.table.cells() { Some(cells) } else { None }
    }

    /// A point's product with a weight for each coordinate.
    #[inline(always)]
    pub fn dot(&self, point: usize, weights: &[f64]) -> f64 {
        const LANES: usize = 8;
        match self.table.row(point) {
            Row::Dense(values) => {
                let (values, weights) = (values.as_chunks::<LANES>(), weights.as_chunks::<LANES>());
                let mut lanes = [0.0; LANES];
                for (values, weights) in values.0.iter().zip(weights.0) {
                    (0..LANES)
                        .for_each(|lane| lanes[lane] += f64::from(values[lane]) * weights[lane]);
                }
                let rest: f64 = values
                    .1
                    .iter()
                    .zip(weights.1)
                    .map(|(&value, weight)| f64::from(value) * weight)
                    .sum();
                let halves: [f64; 4] = std::array::from_fn(|lane| lanes[lane] + lanes[lane + 4]);
                (halves[0] + halves[2]) + (halves[1] + halves[3]) + rest
            }
            Row::Sparse(columns, values) => columns
                .iter()
                .zip(values)
                .map(|(&column, &value)| f64::from(value) * weights[column as usize])
                .sum(),
        }
    }

    /// Adds `factor` times a point to `sums`.
    #[inline(always)]
    pub fn add_to(&self, point: usize, factor: f64, sums: &mut [f64]) {
        match self.table.row(point) {
            Row::Dense(values) => sums
                .iter_mut()
                .zip(values)
                .for_each(|(sum, &value)| *sum += factor * f64::from(value)),
            Row::Sparse(columns, values) => columns
                .iter()
                .zip(values)
                .for_each(|(&column, &value)| sums[column as usize] += factor * f64::from(value)),
        }
    }
}
