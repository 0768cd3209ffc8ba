//! The passes over the rows that linear models need: margins, loss with gradient, and Gram matrices.
//!
//! A *point* is one model's coefficients: for each output in turn, the intercept and then one per
//! feature. Several points share a pass, and a point's result never depends on the others.

mod design;
mod exact;
mod fast;
mod gpu;
mod gram;
mod panels;
mod response;
mod sparse;
#[cfg(test)]
mod tests;

pub use design::Design;
pub use exact::margins;
pub use fast::FastPasses;
pub use gram::{MOST_FACTORED, Scaled};
pub use response::Response;

/// A point at which the loss is wanted.
#[derive(Clone, Copy, Debug)]
pub struct Query<'a> {
    /// Coefficients of a [`Design`]'s terms.
    pub point: &'a [f64],
    /// Whether to return each row's residuals too.
    pub wants_residuals: bool,
}

/// The weighted loss of a [`Design`]'s rows at one point.
#[derive(Clone, Debug, PartialEq)]
pub struct Evaluation {
    /// Summed over the rows.
    pub loss: f64,
    /// Laid out as the point is.
    pub gradient: Vec<f64>,
    /// Per row and output: the prediction less the truth. Empty unless asked for.
    pub residuals: Vec<f32>,
}

impl Evaluation {
    fn zero(variables: usize) -> Self {
        Self { loss: 0.0, gradient: vec![0.0; variables], residuals: Vec::new() }
    }

    /// Joins the evaluations of consecutive runs of rows, each of which has one for every point.
    fn join(parts: Vec<Vec<Self>>) -> Vec<Self> {
        let mut parts = parts.into_iter();
        let mut all = parts.next().unwrap_or_default();
        for part in parts {
            for (all, part) in all.iter_mut().zip(part) {
                all.loss += part.loss;
                crate::ops::vector::add_scaled(&mut all.gradient, 1.0, &part.gradient);
                all.residuals.extend(part.residuals);
            }
        }
        all
    }
}
