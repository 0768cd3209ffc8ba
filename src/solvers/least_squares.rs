//! Least squares by the normal equations, in f64 on centred columns of unit size.
//!
//! Cells are f32, so squaring the condition number in f64 loses nothing that the data had. One Gram
//! matrix serves every penalty.

use ndarray::Array2;
use rayon::prelude::*;

use super::cholesky::Cholesky;
use super::lasso::Lasso;
use super::quasi_newton::{Ending, Penalty, Solution};
use crate::ops::linear::{Design, Query, Scaled};

/// The most variables whose Gram matrix is factored.
pub const MOST_FACTORED: usize = 2048;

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
        let start =
            self.design.evaluate(&[Query { point: &origin, wants_residuals: false }]).remove(0);
        let gradient: Vec<f64> = self.of_terms(&start.gradient);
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
                let converged = lasso.minimise(1e-16 * start.loss);
                (lasso.x, converged)
            };
            let mut point = origin.clone();
            self.terms.iter().zip(x).for_each(|(&term, value)| point[term] = value);
            let ending = if converged { Ending::Optimum } else { Ending::OutOfSteps };
            Solution { point, ending, passes: 1 }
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
