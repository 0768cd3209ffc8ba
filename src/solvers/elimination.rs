//! Backward elimination for least squares: terms are dropped one at a time, cheapest first.

use ndarray::{Array1, Array2, ArrayView2, Axis, s};

use super::cholesky::Cholesky;

/// A term that the earlier ones explain but for this share of its sum of squares is redundant.
const UNEXPLAINED: f64 = 1e-10;

/// A least-squares fit on some of the terms.
#[derive(Clone, Debug)]
pub struct Subset {
    /// The terms that are kept, each with its coefficient.
    pub terms: Vec<(usize, f64)>,
    /// The weighted sum of squared errors.
    pub error: f64,
}

/// Of the fits met on the way from all terms to none, the one of least `cost`, which is given the
/// number of terms and the error. Of equals, the smallest wins.
///
/// `scatter` has the weighted sums of products of the centred terms and, last, of the target.
pub fn best_subset(scatter: ArrayView2<'_, f64>, cost: impl Fn(usize, f64) -> f64) -> Subset {
    let count = scatter.nrows() - 1;
    let (gram, total) = (scatter.slice(s![..count, ..count]), scatter[(count, count)]);
    let factor = Cholesky::new(gram, |term| UNEXPLAINED * gram[(term, term)]);
    let mut kept: Vec<usize> =
        (0..count).zip(factor.kept()).filter(|it| it.1).map(|it| it.0).collect();
    let solved = |mut right: Vec<f64>| {
        factor.solve(&mut right);
        Array1::from(right)
    };
    let pulls = scatter.slice(s![count, ..count]);
    let (mut coefficients, mut inverse) = (solved(pulls.to_vec()), Array2::zeros((count, count)));
    for &term in &kept {
        inverse.row_mut(term).assign(&solved((0..count).map(|it| f64::from(it == term)).collect()));
    }
    // Below this, an error is the rounding of the cells, and no reason to keep a term.
    let least = 1e-12 * total;
    let mut error = (total - coefficients.dot(&pulls)).max(0.0);
    let mut best = (f64::INFINITY, Subset { terms: Vec::new(), error: total });
    loop {
        let own = cost(kept.len(), error.max(least));
        if own <= best.0 {
            let terms = kept.iter().map(|&term| (term, coefficients[term])).collect();
            best = (own, Subset { terms, error: error.max(least) });
        }
        let rise = |&place: &usize| {
            coefficients[kept[place]].powi(2) / inverse[(kept[place], kept[place])]
        };
        let Some(place) = (0..kept.len()).rev().min_by(|a, b| rise(a).total_cmp(&rise(b))) else {
            return best.1;
        };
        error += rise(&place).max(0.0);
        let dropped = kept.remove(place);
        let line = inverse.index_axis(Axis(0), dropped).to_owned();
        let step = -coefficients[dropped] / line[dropped];
        coefficients.scaled_add(step, &line);
        for &term in &kept {
            inverse.row_mut(term).scaled_add(-line[term] / line[dropped], &line);
        }
    }
}

/// Weighted means, and sums of products about them.
#[derive(Clone, Debug)]
pub struct Scatter {
    /// The weight of the rows.
    pub weight: f64,
    /// Per variable.
    pub means: Array1<f64>,
    /// Per pair of variables.
    pub products: Array2<f64>,
}

impl Scatter {
    /// Of `rows`, which hold one value for each variable and are not empty.
    pub fn of(mut rows: Array2<f64>, weights: &[f64]) -> Self {
        // Measured from the first row, a constant has no spread at all.
        let (first, weight) = (rows.row(0).to_owned(), weights.iter().sum::<f64>());
        rows -= &first;
        let offsets = ndarray::aview1(weights).dot(&rows) / weight;
        for (mut row, own) in rows.rows_mut().into_iter().zip(weights) {
            row.zip_mut_with(&offsets, |value, offset| *value = (*value - offset) * own.sqrt());
        }
        let mut products = Array2::zeros([rows.ncols(); 2]);
        let all = products.as_slice_mut().expect("a new array is contiguous");
        fearless_simd::dispatch!(crate::ops::simd_level(), _ => for row in rows.rows() {
            let row = row.to_slice().expect("rows are contiguous");
            for (line, &value) in all.chunks_exact_mut(row.len()).zip(row) {
                crate::ops::vector::add_scaled(line, value, row);
            }
        });
        Self { weight, means: first + offsets, products }
    }

    /// Of its rows and those of `other` together, by Chan's update.
    #[must_use]
    pub fn merge(mut self, other: &Self) -> Self {
        let (gaps, weight) = (&other.means - &self.means, self.weight + other.weight);
        self.products += &other.products;
        for (mut line, gap) in self.products.rows_mut().into_iter().zip(&gaps) {
            line.scaled_add(gap * self.weight * other.weight / weight, &gaps);
        }
        self.means.scaled_add(other.weight / weight, &gaps);
        Self { weight, ..self }
    }
}
