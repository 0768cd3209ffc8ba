//! Training rows as the solvers see them: a constant term, then features of unit size.
//!
//! This change of variables leaves the model alone. It lets f32 hold timestamps and tiny values, and
//! gives every coefficient about the same curvature.

use std::ops::Range;

use fearless_simd::dispatch;
use ndarray::{Array2, s};
use rayon::prelude::*;

use super::Response;
use super::sparse::SparseTerms;
use crate::base::{Features, Stop, View};
use crate::ops::simd_level;
use crate::ops::vector::{add_scaled, dot};

/// Below this share of features set, rows are kept as lists.
const SPARSE: f64 = 0.1;

/// Rows in the unit of work of the dense passes.
pub(super) const BLOCK: usize = 256;

/// Rows, weights and outcomes. Term 0 is the constant 1, and term `1 + f` is feature `f`, less its
/// centre, times its gain.
#[derive(Debug)]
pub struct Design<'a> {
    x: &'a View,
    features: Features<'a>,
    pub(super) weights: Option<&'a [f64]>,
    response: Response,
    total_weight: f64,
    centre: Vec<f64>,
    gain: Vec<f64>,
    means: Vec<f64>,
    products: Option<Array2<f64>>,
    stop: Stop,
    pub(super) sparse: Option<SparseTerms>,
}

impl<'a> Design<'a> {
    /// `x` has an encoding that was fitted on its rows, and `weights` are positive.
    ///
    /// Long work is cut short once `stop` fires. What it then returns is meaningless, so callers
    /// check `stop` before they use it.
    pub fn new(x: &'a View, weights: Option<&'a [f64]>, response: Response, stop: &Stop) -> Self {
        let features = Features::new(&x.encoding);
        let is_sparse = features.density(x) < SPARSE;
        let (mut centre, mut gain) = (vec![0.0], vec![1.0]);
        for (source, mean) in features.sources().iter().zip(features.centre()) {
            let reach = match source.level {
                Some(_) => 1.0,
                None => x.encoding.reach[source.column] * x.encoding.scale[source.column],
            };
            // Lists are centred only where they have no zeros to lose.
            let origin = if is_sparse && reach >= mean.abs() { 0.0 } else { mean };
            centre.push(origin);
            gain.push(inverse(reach + (mean - origin).abs()));
        }
        let total_weight = weights.map_or(x.len() as f64, |weights| weights.iter().sum());
        let (means, products, stop) = (Vec::new(), None, stop.clone());
        let mut design = Self {
            x,
            features,
            weights,
            response,
            total_weight,
            centre,
            gain,
            means,
            products,
            stop,
            sparse: None,
        };
        design.sparse = is_sparse.then(|| SparseTerms::new(&design));
        design.products = design.sum_products();

        let sums = match &design.products {
            Some(all) => [all.row(0), all.diag()].map(|it| it.slice(s![..-1]).to_vec()).concat(),
            None => design.sums(),
        };
        let (sums, squares) = sums.split_at(design.terms());
        let factors: Vec<f64> =
            squares.iter().map(|sum| inverse((sum / total_weight).sqrt())).collect();
        design.means = sums.iter().zip(&factors).map(|(sum, it)| sum / total_weight * it).collect();
        design.gain.iter_mut().zip(&factors).skip(1).for_each(|(gain, factor)| *gain *= factor);
        if let Some(sparse) = &mut design.sparse {
            sparse.rescale(&factors);
        }
        let factor = |term: usize| factors.get(term).copied().unwrap_or(1.0);
        for ((i, j), product) in design.products.iter_mut().flat_map(|it| it.indexed_iter_mut()) {
            *product *= factor(i) * factor(j);
        }
        design
    }

    /// See [`Design::new`].
    pub fn stop(&self) -> &Stop {
        &self.stop
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.x.len()
    }

    /// One more than the number of features.
    pub fn terms(&self) -> usize {
        self.gain.len()
    }

    /// The length of a point.
    pub fn variables(&self) -> usize {
        self.terms() * self.response.outputs()
    }

    /// The outcomes.
    pub fn response(&self) -> &Response {
        &self.response
    }

    /// One row's weight.
    #[inline(always)]
    pub fn weight(&self, row: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights[row])
    }

    /// The weight of all rows, which is also each live term's weighted sum of squares.
    pub fn total_weight(&self) -> f64 {
        self.total_weight
    }

    /// Per term: a feature's coefficient over the term's. It is zero if the feature never varies.
    pub fn gain(&self) -> &[f64] {
        &self.gain
    }

    /// Each term's weighted mean. Indicators and sparse columns are not centred.
    pub fn means(&self) -> &[f64] {
        &self.means
    }

    /// The weighted sum of the products of each pair of terms, with the response as one more, if
    /// it is a number, the rows are dense, and the terms are few enough to factor.
    pub fn products(&self) -> Option<&Array2<f64>> {
        self.products.as_ref()
    }

    /// Those [`products`](Self::products) that are between `terms`, in their order.
    pub fn products_among(&self, terms: &[usize]) -> Option<Array2<f64>> {
        let (all, size) = (self.products()?, terms.len());
        Some(Array2::from_shape_fn((size, size), |(i, j)| all[[terms[i], terms[j]]]))
    }

    /// How many terms of a row are stored on average, if rows are kept as lists.
    pub fn listed_terms(&self) -> Option<f64> {
        self.sparse.as_ref().map(|sparse| sparse.entries() as f64 / self.rows() as f64)
    }

    /// The terms that vary. Each nominal column's commonest level comes last, so that it is the one
    /// found redundant, and becomes the baseline.
    pub fn live_terms(&self) -> Vec<usize> {
        let first_indicator = 1 + self.features.numeric();
        let order = (0..first_indicator).chain((first_indicator..self.terms()).rev());
        order.filter(|&term| self.gain[term] != 0.0).collect()
    }

    /// Per term: how much of it may be no more than the rounding of its cells to f32.
    pub fn rounding(&self) -> Vec<f64> {
        let encoding = &self.x.encoding;
        let of_features =
            self.features.sources().into_iter().zip(&self.gain[1..]).map(|(it, gain)| {
                let mean = f64::from(encoding.fill[it.column].abs()) * encoding.scale[it.column];
                f64::from(f32::EPSILON) * mean * gain
            });
        std::iter::once(0.0).chain(of_features).collect()
    }

    /// The terms of a row that has these features.
    pub fn terms_at(&self, features: &[f64]) -> Vec<f64> {
        let mut terms = [&[1.0], features].concat();
        self.standardise(&mut terms);
        terms
    }

    /// The same model as `point`, with coefficients for the features themselves.
    pub fn in_features(&self, point: &[f64]) -> Vec<f64> {
        let mut plain = point.to_vec();
        for output in plain.chunks_exact_mut(self.terms()) {
            output.iter_mut().zip(&self.gain).for_each(|(value, gain)| *value *= gain);
            output[0] -= dot(output, &self.centre);
        }
        plain
    }

    /// The most that `step` changes any row's margin.
    pub fn largest_margin(&self, step: &[f64]) -> f64 {
        let margins = super::margins(self.x, &self.in_features(step));
        margins.iter().fold(0.0, |largest, margin| margin.abs().max(largest))
    }

    /// Each row's sum of squared terms.
    pub fn squared_lengths(&self) -> Vec<f32> {
        if let Some(sparse) = &self.sparse {
            let length = |(_, values): (_, &[f64])| dot(values, values) as f32;
            return (0..self.rows()).map(|row| length(sparse.row(row))).collect();
        }
        let of_part = |rows: Range<usize>| {
            let mut lengths = Vec::with_capacity(rows.len());
            self.each_row(
                rows,
                #[inline(always)]
                |_, terms| lengths.push(dot(terms, terms) as f32),
            );
            lengths
        };
        self.parts().map(of_part).collect::<Vec<_>>().concat()
    }

    /// The weighted sum of each term, and then of each term's square.
    fn sums(&self) -> Vec<f64> {
        let mut all = vec![0.0; 2 * self.terms()];
        if let Some(sparse) = &self.sparse {
            for row in 0..self.rows() {
                let (terms, values) = sparse.row(row);
                for (&term, value) in terms.iter().zip(values) {
                    all[term as usize] += self.weight(row) * value;
                    all[self.terms() + term as usize] += self.weight(row) * value * value;
                }
            }
            return all;
        }
        let of_part = |rows: Range<usize>| {
            let mut part = vec![0.0; 2 * self.terms()];
            let (sums, squares) = part.split_at_mut(self.terms());
            self.each_row(
                rows,
                #[inline(always)]
                |row, terms| {
                    let weight = self.weight(row);
                    add_scaled(sums, weight, terms);
                    squares
                        .iter_mut()
                        .zip(terms)
                        .for_each(|(sum, term)| *sum += weight * term * term);
                },
            );
            part
        };
        let parts: Vec<_> = self.parts().map(of_part).collect();
        parts.iter().for_each(|part| add_scaled(&mut all, 1.0, part));
        all
    }

    /// How many rows are summed together before their sum joins the rest. It is a number of whole
    /// blocks that depends on the shape alone, so that sums repeat.
    pub(super) fn part_rows(&self) -> usize {
        const PARTS: usize = 48;
        const CELLS: Range<usize> = 1 << 15..1 << 23;
        let blocks_of = |cells: usize| cells.div_ceil(BLOCK * self.terms());
        let blocks = self.rows().div_ceil(PARTS * BLOCK);
        BLOCK * blocks.clamp(blocks_of(CELLS.start), blocks_of(CELLS.end))
    }

    pub(super) fn parts(&self) -> impl IndexedParallelIterator<Item = Range<usize>> + use<> {
        let (rows, step) = (self.rows(), self.part_rows());
        (0..rows).into_par_iter().step_by(step).map(move |first| first..rows.min(first + step))
    }

    /// Visits rows with all their terms. An inlined `visit` gets the widest SIMD.
    #[inline(always)]
    pub(super) fn each_row(
        &self,
        rows: impl Iterator<Item = usize> + Clone,
        mut visit: impl FnMut(usize, &[f64]),
    ) {
        const AHEAD: usize = 4;
        let (mut terms, mut ahead) = (vec![1.0; self.terms()], rows.clone().skip(AHEAD));
        dispatch!(simd_level(), _ => for row in rows {
            if let Some(row) = ahead.next() {
                crate::base::memory::prefetch(self.x.row(row).values());
            }
            self.features.write_exact(self.x.row(row), &mut terms[1..]);
            self.standardise(&mut terms);
            visit(row, &terms);
        });
    }

    /// Whether the rows are so narrow that [`Design::write_term`] beats [`Design::each_row`].
    pub(super) fn is_narrow(&self) -> bool {
        self.terms() <= 16 && !self.x.table.is_sparse() && self.x.encoding.nominal.is_empty()
    }

    /// Writes one term of narrow rows, from `first` on, to `out`.
    #[inline(always)]
    pub(super) fn write_term(&self, term: usize, first: usize, out: &mut [f64]) {
        let Some(feature) = term.checked_sub(1) else { return out.fill(1.0) };
        self.features.write_column(self.x, feature, first, out);
        let (centre, gain) = (self.centre[term], self.gain[term]);
        out.iter_mut().for_each(|it| *it = (*it - centre) * gain);
    }

    /// Visits a row's terms that are not zero, if the design is sparse.
    pub(super) fn each_term(&self, row: usize, mut visit: impl FnMut(usize, f64)) {
        visit(0, 1.0);
        self.features.each(self.x.row(row), |feature, value| {
            visit(1 + feature, (value - self.centre[1 + feature]) * self.gain[1 + feature]);
        });
    }

    #[inline(always)]
    fn standardise(&self, terms: &mut [f64]) {
        let changes = self.centre[1..].iter().zip(&self.gain[1..]);
        for (term, (centre, gain)) in terms[1..].iter_mut().zip(changes) {
            *term = (*term - centre) * gain;
        }
    }
}

fn inverse(size: f64) -> f64 {
    if size.is_normal() { size.recip() } else { 0.0 }
}
