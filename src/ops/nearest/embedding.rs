//! Rows as f32 points, between which a norm gives the metric's distance up to known errors.
//!
//! Points are centred, so that their digits go to what differs between rows, and magnified by a
//! power of two, so that sums stay in range. Under the cosine metric they are first brought to
//! length one, where the squared straight line is twice the cosine distance.

use std::sync::Arc;

use fearless_simd::{Level, dispatch};

use super::shortlist::{Candidate, Goal};
use crate::base::memory::prefetch;
use crate::base::{Encoding, Indicators, Row, View};
use crate::ops::distance::{Metric, Norm, ROUNDING};
use crate::ops::vector::lane_sum;

/// A nominal column gets at most this many coordinates. Past that its levels share them, which
/// can only bring points closer together.
const MOST_SLOTS: usize = 64;

/// The map from rows to points. A point has one coordinate per column (zero for a nominal one),
/// then each nominal column's slots, then under the cosine metric one that marks a row of zeros.
#[derive(Debug)]
pub struct Embedding {
    pub encoding: Arc<Encoding>,
    pub width: usize,
    pub norm: Norm,
    /// The magnification.
    pub gain: f64,
    /// Under the cosine metric, the centre of the rows of length one.
    pub mean_direction: Option<Vec<f64>>,
    /// A true distance is at most this many times the one between points.
    pub stretch: f32,
    /// The relative error of a computed length.
    pub tolerance: f32,
    /// The part of each point's error that does not grow with its length.
    pub least_error: f32,
    metric: Metric,
    level: Level,
}

/// Embedded rows.
pub struct Points {
    /// One point after another.
    pub coordinates: Vec<f32>,
    /// How far each point may be from where it truly belongs. For a row that cannot be placed,
    /// this is infinite and the coordinates are zeros.
    pub errors: Vec<f32>,
}

/// How many coordinates a nominal column has.
pub fn slots(column: &Indicators) -> usize {
    column.count.min(MOST_SLOTS)
}

/// The slot of an indicator, if it is one.
pub fn slot_of(indicator: u32) -> Option<usize> {
    (indicator != Indicators::NONE).then_some(indicator as usize % MOST_SLOTS)
}

impl Embedding {
    pub fn width_for(encoding: &Encoding, metric: Metric) -> usize {
        let slots: usize = encoding.nominal.iter().map(slots).sum();
        (encoding.fill.len() + slots + usize::from(metric == Metric::Cosine)).max(1)
    }

    pub fn new(goal: &Goal) -> Self {
        let (metric, encoding) = (goal.metric, goal.rows.encoding.clone());
        let (norm, width) = (metric.norm(), Self::width_for(&encoding, metric));
        let largest = match metric {
            Metric::Cosine => 2.0,
            _ => (encoding.reach.iter().zip(&encoding.scale))
                .map(|(reach, scale)| reach * scale)
                .fold(if encoding.nominal.is_empty() { 0.0 } else { 1.0 }, f64::max),
        };
        let gain = norm.gain_for(largest);
        let stretch = match (metric, norm) {
            _ if encoding.nominal.iter().any(|column| column.count > MOST_SLOTS) => f32::INFINITY,
            (Metric::Minkowski(p), Norm::Largest) => (width as f64).powf(p.recip()) as f32,
            _ => 1.0,
        };
        // The exact cosine distance has f64 rounding of its own, which is large near zero.
        let key_error = if metric == Metric::Cosine {
            gain * ((width + 16) as f64 * f64::EPSILON).sqrt()
        } else {
            0.0
        };
        let mut embedding = Self {
            encoding,
            width,
            norm,
            gain,
            mean_direction: None,
            stretch,
            tolerance: norm.relative_error(width),
            least_error: norm.absolute_error(width) + key_error as f32,
            metric,
            level: goal.level,
        };
        if metric == Metric::Cosine {
            embedding.mean_direction = Some(embedding.sample_mean_direction(&goal.rows));
        }
        embedding
    }

    fn sample_mean_direction(&self, rows: &View) -> Vec<f64> {
        let sample = rows.len().min(256);
        let (mut mean, mut direction) = (vec![0.0; self.width], vec![0.0; self.width]);
        let mut scratch = vec![0.0; self.encoding.fill.len()];
        for index in 0..sample {
            self.direction(
                rows.row(index * rows.len() / sample).dense(&mut scratch),
                &mut direction,
            );
            mean.iter_mut()
                .zip(&direction)
                .for_each(|(mean, value)| *mean += value / sample as f64);
        }
        mean
    }

    /// The distance between points that a ranking key stands for.
    pub fn length_of(&self, key: f64) -> f64 {
        self.gain
            * if self.metric == Metric::Cosine {
                (2.0 * key).sqrt()
            } else {
                self.metric.distance_of(key)
            }
    }

    /// The interval around a computed length between points whose errors add up to `error`.
    #[inline(always)]
    pub fn candidate(&self, length: f32, error: f32, row: u32) -> Candidate {
        let doubt = length * self.tolerance + error;
        // Written so that an infinite doubt gives zero rather than NaN.
        let low = if length > doubt { length - doubt } else { 0.0 };
        Candidate { low, high: (length + doubt) * self.stretch, row }
    }

    /// The longest computed length whose [`Embedding::candidate`] could reach down to `limit`.
    #[inline(always)]
    pub fn reach(&self, limit: f32, error: f32) -> f32 {
        (limit + error) * (1.0 + 2.0 * self.tolerance)
    }

    /// The points of `view`'s rows at `positions`.
    pub fn points(&self, view: &View, positions: &[u32]) -> Points {
        let ahead = (128 / self.width).clamp(4, 32);
        let mut coordinates = vec![0.0; positions.len() * self.width];
        let mut errors = vec![0.0; positions.len()];
        let mut cells = vec![0.0; if view.table.is_sparse() { view.table.columns() } else { 0 }];
        let mut direction = vec![0.0; self.mean_direction.as_ref().map_or(0, Vec::len)];
        // In a loop of their own, the misses on scattered positions overlap.
        let rows: Vec<Row<'_>> = positions.iter().map(|&it| view.row(it as usize)).collect();
        rows.iter().take(ahead).for_each(|row| prefetch(row.values()));
        dispatch!(self.level, _ => with_short_known(self.width, #[inline(always)] |width| {
            for (index, point) in coordinates.chunks_exact_mut(width).enumerate() {
                if let Some(later) = rows.get(index + ahead) {
                    prefetch(later.values());
                }
                errors[index] = self.place(rows[index].dense(&mut cells), &mut direction, point);
            }
        }));
        Points { coordinates, errors }
    }

    /// Fills in a point that starts as zeros, and returns its error.
    #[inline(always)]
    fn place(&self, cells: &[f32], direction: &mut [f64], point: &mut [f32]) -> f32 {
        let mut extra = 0.0;
        if let Some(mean) = &self.mean_direction {
            self.direction(cells, direction);
            for ((coordinate, value), mean) in point.iter_mut().zip(&*direction).zip(mean) {
                *coordinate = ((value - mean) * self.gain) as f32;
            }
            // Two rows of zeros would coincide, though they count as being at right angles.
            extra = (direction[self.width - 1] * self.gain) as f32 * ZERO_ROW_ERROR;
        } else {
            let Encoding { fill, scale, .. } = &*self.encoding;
            for (((coordinate, &cell), &fill), scale) in
                point.iter_mut().zip(cells).zip(fill).zip(scale)
            {
                let offset = if cell.is_nan() { 0.0 } else { f64::from(cell) - f64::from(fill) };
                *coordinate = (offset * scale * self.gain) as f32;
            }
            self.set_slots(cells, point, self.gain as f32);
        }
        // The sum of sizes bounds every norm, but is loose for the straight line.
        let size = match self.norm {
            Norm::Squares => lane_sum(point, |value| value * value).sqrt(),
            _ => lane_sum(point, f32::abs),
        };
        if size > self.norm.ceiling() && point.iter().any(|value| value.abs() > self.norm.ceiling())
        {
            point.fill(0.0);
            return f32::INFINITY;
        }
        size * ROUNDING + self.least_error + extra
    }

    /// A row's features at length one.
    #[inline(always)]
    fn direction(&self, cells: &[f32], direction: &mut [f64]) {
        let Encoding { fill, shift, scale, .. } = &*self.encoding;
        let columns = cells.iter().zip(fill).zip(shift.iter().zip(scale));
        for (feature, ((&cell, &fill), (shift, scale))) in direction.iter_mut().zip(columns) {
            *feature = (f64::from(if cell.is_nan() { fill } else { cell }) - shift) * scale;
        }
        direction[cells.len()..].fill(0.0);
        self.set_slots(cells, direction, 1.0);
        match lane_sum(direction, |feature| feature * feature) {
            0.0 => direction[self.width - 1] = 1.0,
            square => {
                let shrink = square.sqrt().recip();
                direction.iter_mut().for_each(|feature| *feature *= shrink);
            }
        }
    }

    #[inline(always)]
    fn set_slots<T: Copy>(&self, cells: &[f32], point: &mut [T], one: T) {
        let mut first = cells.len();
        for column in &self.encoding.nominal {
            if let Some(slot) = slot_of(column.of(cells[column.column])) {
                point[first + slot] = one;
            }
            first += slots(column);
        }
    }
}

/// Compiles `work` apart for each of the widths at which a loop's overhead would outweigh its body.
#[inline(always)]
pub fn with_short_known(width: usize, mut work: impl FnMut(usize)) {
    match width {
        1 => work(1),
        2 => work(2),
        3 => work(3),
        4 => work(4),
        _ => work(width),
    }
}

/// Half the straight line between two directions at right angles, rounded up.
pub const ZERO_ROW_ERROR: f32 = 0.708;
