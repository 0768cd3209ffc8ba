//! The loss's second derivatives, from all rows or from a sample.

use ndarray::{Array1, Array2, s};
use rayon::prelude::*;

use crate::ops::linear::{Design, MOST_FACTORED, Query, Response, Scaled};
use crate::solvers::cholesky::Cholesky;
use crate::solvers::least_squares::Gram;

/// The rows of a design at one point.
pub struct Rows<'a> {
    pub design: &'a Design<'a>,
    /// As an evaluation gives them.
    pub residuals: &'a [f32],
}

/// Rows, with the weights that make them stand for all.
pub struct Sample {
    rows: Vec<u32>,
    weights: Vec<f64>,
}

impl Rows<'_> {
    /// Every row.
    pub fn all(&self) -> Sample {
        let rows = 0..self.design.rows();
        Sample {
            weights: rows.clone().map(|row| self.design.weight(row)).collect(),
            rows: rows.map(|row| row as u32).collect(),
        }
    }

    /// About `size` rows, chosen in proportion to their share of the Hessian's trace over `outputs`.
    pub fn sample(&self, size: usize, outputs: std::ops::Range<usize>, lengths: &[f32]) -> Sample {
        let (design, response) = (self.design, self.design.response());
        if size >= design.rows() {
            return self.all();
        }
        let curvature = |&residual: &f32| f64::from(response.curvature(residual));
        let mut shares: Vec<f64> = match response.outputs() {
            1 => self.residuals.iter().map(curvature).collect(),
            all => (self.residuals.chunks_exact(all))
                .map(|residuals| residuals[outputs.clone()].iter().map(curvature).sum())
                .collect(),
        };
        for (row, (share, &length)) in shares.iter_mut().zip(lengths).enumerate() {
            *share *= f64::from(length) * design.weight(row);
        }
        let gain = size as f64 / crate::ops::vector::sum_pairs(&shares, &shares, |share, _| share);
        // Multiples of the golden ratio spread evenly, and fall in with no period of the rows.
        const GOLDEN: u32 = 0x9e37_79b9;
        let mut sample = Sample { rows: Vec::new(), weights: Vec::new() };
        for (row, share) in (0..design.rows() as u32).zip(shares) {
            let chance = share * gain;
            if f64::from((row + 1).wrapping_mul(GOLDEN)) < chance * f64::from(u32::MAX) {
                sample.rows.push(row);
                sample.weights.push(design.weight(row as usize) / chance.min(1.0));
            }
        }
        sample
    }

    /// The loss's Hessian over `variables`, in which those of one output are together.
    pub fn hessian(&self, sample: &Sample, variables: &[usize]) -> Array2<f64> {
        let (design, terms) = (self.design, self.design.terms());
        let of_output = |variables: &[usize]| {
            let root = |(&row, weight): (&u32, &f64)| {
                (weight * self.curvature(row as usize, variables[0] / terms)).sqrt()
            };
            let roots: Vec<f64> = sample.rows.iter().zip(&sample.weights).map(root).collect();
            let columns: Vec<_> =
                variables.iter().map(|it| Scaled { term: it % terms, by: 0 }).collect();
            design.gram(&sample.rows, &roots, &columns)
        };
        let outputs: Vec<&[usize]> = variables.chunk_by(|a, b| a / terms == b / terms).collect();
        if outputs.len() == 1 {
            return of_output(variables);
        }
        let mut multipliers = Vec::new();
        for (&row, weight) in sample.rows.iter().zip(&sample.weights) {
            let classes = 0..design.response().outputs();
            multipliers
                .extend(classes.map(|class| weight.sqrt() * self.probability(row as usize, class)));
        }
        let scaled = |variable: &usize| Scaled { term: variable % terms, by: variable / terms };
        let mut hessian = -design.gram(
            &sample.rows,
            &multipliers,
            &variables.iter().map(scaled).collect::<Vec<_>>(),
        );
        let mut first = 0;
        for block in outputs.into_par_iter().map(of_output).collect::<Vec<_>>() {
            let end = first + block.nrows();
            hessian.slice_mut(s![first..end, first..end]).assign(&block);
            first = end;
        }
        hessian
    }

    fn residuals(&self, row: usize) -> &[f32] {
        let outputs = self.design.response().outputs();
        &self.residuals[row * outputs..][..outputs]
    }

    /// The second derivative along one margin. With several, it is the sum of the cross terms, so
    /// that rounded residuals still give a positive semidefinite matrix.
    fn curvature(&self, row: usize, output: usize) -> f64 {
        let residuals = self.residuals(row);
        if let [residual] = residuals {
            return self.design.response().curvature(*residual).into();
        }
        let others = (0..residuals.len()).filter(|&class| class != output);
        self.probability(row, output)
            * others.map(|class| self.probability(row, class)).sum::<f64>()
    }

    fn probability(&self, row: usize, class: usize) -> f64 {
        let is_truth = matches!(
            self.design.response(),
            Response::Classes { labels, .. } if labels[row] as usize == class
        );
        (f64::from(self.residuals(row)[class]) + f64::from(is_truth)).max(0.0)
    }
}

/// The standard errors of the features' coefficients at the minimum of a loss without a penalty.
///
/// Each intercept's is that of the margin at the features `origin`. Past two classes they are those
/// of the differences from the first class. A redundant feature's is zero. There are none if the
/// variables are too many to factor, or leave the rows no freedom.
pub fn standard_errors(design: &Design<'_>, point: &[f64], origin: &[f64]) -> Option<Vec<f64>> {
    let (width, outputs) = (design.terms(), design.response().outputs());
    let terms = Gram::new(design)?.independent_terms();
    let free_outputs = usize::from(outputs > 1)..outputs;
    let variables: Vec<usize> = free_outputs
        .flat_map(|output| terms.iter().map(move |term| output * width + term))
        .collect();
    if variables.len() > MOST_FACTORED || terms.len() == design.rows() {
        return None;
    }
    let (loss, hessian) = from_products(design, point, &terms).unwrap_or_else(|| {
        let evaluation = design.evaluate(&[Query { point, wants_residuals: true }]).remove(0);
        let rows = Rows { design, residuals: &evaluation.residuals };
        (evaluation.loss, rows.hessian(&rows.all(), &variables))
    });
    let dispersion = match design.response() {
        Response::Classes { .. } => 1.0,
        Response::Values(_) => 2.0 * loss / (design.rows() - terms.len()) as f64,
    };
    let factor = Cholesky::new(hessian.view(), |_| 0.0);
    factor.kept().all(|kept| kept).then_some(())?;

    let at_origin = design.terms_at(origin);
    let of_variable = |&own: &usize| {
        let share = |&other: &usize| match own % width {
            0 if other / width == own / width => at_origin[other % width],
            term if other == own => design.gain()[term],
            _ => 0.0,
        };
        (dispersion * factor.variance_of(variables.iter().map(share).collect())).sqrt()
    };
    let mut errors = vec![0.0; design.variables()];
    let found: Vec<f64> = variables.par_iter().map(of_variable).collect();
    variables.iter().zip(found).for_each(|(&variable, error)| errors[variable] = error);
    errors.iter().all(|error| error.is_finite()).then_some(errors)
}

/// The squared error's loss and its Hessian over `terms`, with no pass over the rows. It declines a
/// loss so small that cancelling would spoil it.
fn from_products(
    design: &Design<'_>,
    point: &[f64],
    terms: &[usize],
) -> Option<(f64, Array2<f64>)> {
    let (all, shares) = (design.products()?, Array1::from([point, &[-1.0]].concat()));
    let loss = shares.dot(&all.dot(&shares)) / 2.0;
    let size = (&all.diag() * &shares).dot(&shares);
    (loss > 1e-6 * size).then_some(loss).zip(design.products_among(terms))
}
