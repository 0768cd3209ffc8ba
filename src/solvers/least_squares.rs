//! Least squares by the normal equations, in f64 on centred columns of unit size.
//!
//! Cells are f32, so squaring the condition number in f64 loses nothing that the data had. One Gram
//! matrix serves every penalty.

use ndarray::Array2;
use rayon::prelude::*;

use super::cholesky::Cholesky;
use super::lasso::Lasso;
use super::quasi_newton::{Ending, Penalty, Solution};
use crate::ops::linear::{Design, MOST_FACTORED, Query, Response, Scaled};
use crate::ops::row_products;
use crate::ops::vector::{add_scaled, dot};

/// The weighted Gram matrix of a design's live terms.
#[derive(Debug)]
pub struct Gram<'a> {
    design: &'a Design<'a>,
    terms: Vec<usize>,
    matrix: Array2<f64>,
}

impl<'a> Gram<'a> {
    /// Declines terms that are too many to factor, or that outnumber the rows.
    pub fn new(design: &'a Design<'a>) -> Option<Self> {
        let terms = design.live_terms();
        (terms.len() <= design.rows().min(MOST_FACTORED)).then(|| {
            if let Some(matrix) = design.products_among(&terms) {
                return Self { design, matrix, terms };
            }
            let rows: Vec<u32> = (0..design.rows() as u32).collect();
            let roots: Vec<f64> = (0..design.rows()).map(|row| design.weight(row).sqrt()).collect();
            let columns: Vec<_> = terms.iter().map(|&term| Scaled { term, by: 0 }).collect();
            Self { design, matrix: design.gram(&rows, &roots, &columns), terms }
        })
    }

    /// The terms that those before them do not explain.
    pub fn independent_terms(&self) -> Vec<usize> {
        let factor = self.factor(&self.matrix);
        self.terms.iter().zip(factor.kept()).filter(|it| it.1).map(|it| *it.0).collect()
    }

    /// Minimises half the weighted squared error plus each penalty. Without one, a redundant term's
    /// coefficient is zero.
    pub fn minimise(&self, penalties: &[Penalty]) -> Vec<Solution> {
        let origin = vec![0.0; self.design.terms()];
        let (loss, gradient) = match self.design.products() {
            Some(all) => {
                let with_response = all.row(origin.len());
                (with_response[origin.len()] / 2.0, (-&with_response).to_vec())
            }
            None => {
                let query = Query { point: &origin, wants_residuals: false };
                let start = self.design.evaluate(&[query]).remove(0);
                (start.loss, start.gradient)
            }
        };
        let gradient = self.of_terms(&gradient);
        let solve = |penalty: &Penalty| {
            let (l1, l2) = penalty.per_term(self.design);
            let mut hessian = self.matrix.clone();
            hessian.diag_mut().zip_mut_with(&ndarray::aview1(&self.of_terms(&l2)), |a, b| *a += b);
            let (x, converged) = if penalty.l1 == 0.0 {
                let mut x: Vec<f64> = gradient.iter().map(|slope| -slope).collect();
                self.factor(&hessian).solve(&mut x);
                (x, true)
            } else {
                let (l1, x) = (&self.of_terms(&l1), vec![0.0; self.terms.len()]);
                let mut lasso = Lasso {
                    hessian: &hessian,
                    l1,
                    x,
                    gradient: gradient.clone(),
                    stop: self.design.stop(),
                };
                let converged = lasso.minimise(1e-16 * loss);
                (lasso.x, converged)
            };
            let mut point = origin.clone();
            self.terms.iter().zip(x).for_each(|(&term, value)| point[term] = value);
            let ending = if converged { Ending::Optimum } else { Ending::OutOfSteps };
            Solution { point, ending }
        };
        penalties.par_iter().map(solve).collect()
    }

    fn of_terms(&self, all: &[f64]) -> Vec<f64> {
        self.terms.iter().map(|&term| all[term]).collect()
    }

    /// A term is redundant when what sets it apart is within the rounding of the cells.
    fn factor(&self, matrix: &Array2<f64>) -> Cholesky {
        // Each earlier term brings the rounding of its own cells, and that of the factoring.
        let unexplained = 4e-15 * (16 + self.terms.len()) as f64;
        let rounding = self.of_terms(&self.design.rounding());
        let floor = |j: usize| unexplained + (2.0 * rounding[j]).powi(2).min(1e-6);
        Cholesky::new(matrix.view(), |j| floor(j) * self.design.total_weight())
    }
}

/// Ridge regression through the products of the rows, for dense designs that are wider than tall.
/// The response is centred. Declines other designs, and penalties too slight to keep that system well-posed.
pub fn ridge_by_rows(design: &Design<'_>, penalties: &[Penalty]) -> Option<Vec<Solution>> {
    const MOST_CELLS: usize = 1 << 25;
    let Response::Values(y) = design.response() else { return None };
    let (rows, terms) = (design.rows(), design.terms());
    let is_small = rows < terms.min(MOST_FACTORED) && rows * terms <= MOST_CELLS;
    let squares = design.gain()[1..].iter().filter(|&&it| it != 0.0).map(|it| it.powi(-2));
    let least = 1e-10 * design.total_weight() * squares.sum::<f64>();
    if !is_small
        || design.listed_terms().is_some()
        || penalties.iter().any(|it| it.l1 > 0.0 || it.l2 <= least)
    {
        return None;
    }
    let cells = design.centred_rows();
    let products = row_products(&cells, rows);
    let solve = |penalty: &Penalty| {
        let mut system = products.clone();
        system.diag_mut().mapv_inplace(|it| it + penalty.l2);
        let mut shares: Vec<f64> =
            (0..rows).map(|row| design.weight(row).sqrt() * y[row]).collect();
        Cholesky::new(system.view(), |_| 0.0).solve(&mut shares);
        let mut point = vec![0.0; terms];
        cells
            .chunks_exact(terms)
            .zip(shares)
            .for_each(|(line, share)| add_scaled(&mut point, share, line));
        point
            .iter_mut()
            .zip(design.gain())
            .filter(|it| *it.1 != 0.0)
            .for_each(|(it, gain)| *it /= gain);
        point[0] = -dot(&point, design.means());
        Solution { point, ending: Ending::Optimum }
    };
    Some(penalties.par_iter().map(solve).collect())
}
