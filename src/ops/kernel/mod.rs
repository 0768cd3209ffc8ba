//! Kernel values between points, and weighted sums of them.
//!
//! Training and prediction both come down to one step: for a block of target points, subtract
//! `sum(coefficient * K(source, target))` over a list of source points. Each source's values against
//! a block are computed once and cached, and every list that names the source shares them.

mod among;
mod cache;
pub mod cpu;
mod expand;
mod function;
pub mod gpu;
mod packed;
mod points;

pub use among::Among;
pub use expand::{Expansion, expand};
pub use function::{Function, Measure, Values};
pub use points::{Placement, Points};

/// A source point with its coefficient.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Term {
    pub point: u32,
    pub coefficient: f64,
}

/// Orders terms so that their running total stays near zero, which keeps an f32 sum's digits.
pub fn balanced(terms: Vec<Term>) -> Vec<Term> {
    let (positive, negative): (Vec<Term>, Vec<Term>) =
        terms.into_iter().partition(|term| term.coefficient > 0.0);
    let (mut positive, mut negative, mut total) = (positive.into_iter(), negative.into_iter(), 0.0);
    std::iter::from_fn(|| {
        let term = if total > 0.0 {
            negative.next().or_else(|| positive.next())
        } else {
            positive.next().or_else(|| negative.next())
        }?;
        total += term.coefficient;
        Some(term)
    })
    .collect()
}
