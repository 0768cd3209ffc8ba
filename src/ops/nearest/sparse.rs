//! The search over wide sparse rows, through an index from each column to the rows that use it.
//!
//! A sum over columns is both rows' sums against zero, corrected on the columns that they share, so
//! a query touches only the rows that share a column with it and then makes one pass over a vector.

use fearless_simd::dispatch;
use rayon::prelude::*;

use super::Neighbour;
use super::shortlist::{Candidate, Goal, Shortlist};
use crate::base::{Encoding, Indicators, Row, View};
use crate::ops::distance::Metric;
use crate::ops::distance::exact::{power, square};

#[derive(Debug)]
pub struct SparseIndex {
    features: Features,
    /// Feature `f` owns the postings `starts[f]..starts[f + 1]`.
    starts: Vec<usize>,
    rows: Vec<u32>,
    values: Vec<f32>,
    /// Each row's sum against the row of zeros.
    sizes: Vec<f64>,
    /// Under the cosine metric, each row's length.
    lengths: Vec<f64>,
}

/// Rows as differences from the row of zeros, which keeps indicators sparse too.
#[derive(Debug)]
struct Features {
    /// Per column: its place in the encoding's nominal columns, and its first feature.
    nominal: Vec<Option<(u32, u32)>>,
    /// Per feature.
    scale: Vec<f64>,
    p: f64,
}

impl Features {
    fn new(encoding: &Encoding, p: f64) -> Self {
        let (mut nominal, mut scale) = (vec![None; encoding.scale.len()], encoding.scale.clone());
        for (index, column) in encoding.nominal.iter().enumerate() {
            nominal[column.column] = Some((index as u32, scale.len() as u32));
            scale.resize(scale.len() + column.count, 1.0);
        }
        Self { nominal, scale, p }
    }

    /// Visits a row's (feature, unscaled value) pairs.
    fn each(&self, encoding: &Encoding, row: Row<'_>, mut visit: impl FnMut(usize, f32)) {
        for (column, cell) in row.entries() {
            let column = column as usize;
            let Some((index, first)) = self.nominal[column] else {
                visit(column, if cell.is_nan() { encoding.fill[column] } else { cell });
                continue;
            };
            let indicators = &encoding.nominal[index as usize];
            let (set, cleared) = (indicators.of(cell), indicators.of(0.0));
            for (indicator, value) in [(set, 1.0), (cleared, -1.0)] {
                if indicator != Indicators::NONE && set != cleared {
                    visit((first + indicator) as usize, value);
                }
            }
        }
    }

    fn size(&self, feature: usize, value: f64) -> f64 {
        power((value * self.scale[feature]).abs(), self.p)
    }
}

impl SparseIndex {
    /// `None` for a metric that is not a sum over columns.
    pub fn new(goal: &Goal) -> Option<Self> {
        let p = match goal.metric {
            Metric::Euclidean | Metric::Cosine => 2.0,
            Metric::Manhattan => 1.0,
            Metric::Minkowski(p) => p,
            Metric::Chebyshev => return None,
        };
        let (view, encoding) = (&goal.rows, &*goal.rows.encoding);
        let features = Features::new(encoding, p);
        let mut starts = vec![0; features.scale.len() + 1];
        let mut sizes = vec![0.0; view.len()];
        for (row, size) in sizes.iter_mut().enumerate() {
            features.each(encoding, view.row(row), |feature, value| {
                starts[feature] += 1;
                *size += features.size(feature, value.into());
            });
        }
        for feature in 1..starts.len() {
            starts[feature] += starts[feature - 1];
        }
        // Filling from the back turns each feature's end into its start.
        let postings = starts[starts.len() - 1];
        let (mut rows, mut values) = (vec![0; postings], vec![0.0; postings]);
        for row in (0..view.len()).rev() {
            features.each(encoding, view.row(row), |feature, value| {
                starts[feature] -= 1;
                (rows[starts[feature]], values[starts[feature]]) = (row as u32, value);
            });
        }
        let measured = if goal.metric == Metric::Cosine { view.len() } else { 0 };
        let lengths = (0..measured)
            .into_par_iter()
            .map(|row| square(encoding, view.row(row)).sqrt())
            .collect();
        Some(Self { features, starts, rows, values, sizes, lengths })
    }

    pub fn search(&self, goal: &Goal, queries: &View) -> Vec<Vec<Neighbour>> {
        (0..queries.len())
            .into_par_iter()
            .map_init(Vec::new, |sums, query| self.search_one(goal, queries.row(query), sums))
            .collect()
    }

    fn search_one(&self, goal: &Goal, query: Row<'_>, sums: &mut Vec<f64>) -> Vec<Neighbour> {
        let own_size = self.sum_against_all(&goal.rows.encoding, query, sums);
        let own_length = square(&goal.rows.encoding, query).sqrt();
        let p = self.features.p;
        // The filter works in sums, and under the cosine metric in keys.
        let units =
            |key: f64| if let Metric::Minkowski(_) = goal.metric { power(key, p) } else { key };
        let mut shortlist = Shortlist::new(goal, query, &units);
        // Far above f64 rounding over any real row, and far below what f32 intervals resolve.
        let tolerance = 1e-10 * p;
        let interval = |row: usize| {
            let (sum, size) = (sums[row] + own_size, self.sizes[row] + own_size);
            if goal.metric != Metric::Cosine {
                return (sum, tolerance * size + 1e-290);
            }
            let length = self.lengths[row];
            let (gap, product) = (length - own_length, 2.0 * length * own_length);
            let doubt = tolerance * (size + length * length + own_length * own_length);
            if product == 0.0 { (1.0, 0.0) } else { ((sum - gap * gap) / product, doubt / product) }
        };
        dispatch!(goal.level, _ => {
            for first in (0..sums.len()).step_by(64) {
                let (rows, limit) = (first..sums.len().min(first + 64), f64::from(shortlist.limit()));
                let beyond = |row: usize| interval(row).0 - interval(row).1 > limit;
                if rows.clone().fold(true, |all, row| all & beyond(row)) {
                    continue;
                }
                for row in rows.filter(|&row| !beyond(row)) {
                    let (low, high) = match interval(row) {
                        (value, doubt) if (value + doubt).is_finite() => (value - doubt, value + doubt),
                        _ => (0.0, f64::INFINITY),
                    };
                    shortlist.offer(Candidate::between(low, high.max(0.0), row as u32));
                }
                shortlist.settle();
            }
        });
        shortlist.finish()
    }

    /// Sets `sums` to each row's sum against the query, less the query's own size, and returns that.
    fn sum_against_all(&self, encoding: &Encoding, query: Row<'_>, sums: &mut Vec<f64>) -> f64 {
        sums.clone_from(&self.sizes);
        let mut own_size = 0.0;
        self.features.each(encoding, query, |feature, own| {
            let (own, scale) = (f64::from(own), self.features.scale[feature]);
            let size = self.features.size(feature, own);
            own_size += size;
            let postings = self.starts[feature]..self.starts[feature + 1];
            let postings = (self.rows[postings.clone()].iter().zip(&self.values[postings]))
                .map(|(&row, &value)| (row as usize, f64::from(value)));
            if self.features.p == 2.0 {
                let factor = -2.0 * own * scale * scale;
                postings.for_each(|(row, value)| sums[row] += factor * value);
            } else {
                let size_of = |value| self.features.size(feature, value);
                postings.for_each(|(row, value)| {
                    sums[row] += size_of(value - own) - size_of(value) - size
                });
            }
        });
        own_size
    }
}
