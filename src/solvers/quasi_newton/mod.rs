//! Minimises a linear model's loss plus an elastic-net penalty.
//!
//! The method is L-BFGS (Nocedal, 1980) on top of a Hessian that is estimated from a sample of rows
//! whenever the passes so far have cost as much as estimating it would. A narrow problem so takes
//! Newton steps, and a very wide one never forms a matrix. Under an L1 penalty the steps keep to an
//! orthant (Andrew and Gao, 2007) until the support is small, and are then proximal Newton steps.
//!
//! Passes are in f32. A problem that is small, ill-conditioned or without a penalty is then
//! finished in f64. Several penalties advance in the same passes, each exactly as it would alone.

mod curvature;
mod hessian;
mod history;
mod objective;
mod search;

use rayon::prelude::*;

pub use hessian::standard_errors;
use objective::Objective;
use search::Search;

use super::least_squares::Gram;
use crate::base::Result;
use crate::device::Device;
use crate::ops::linear::{Design, FastPasses, Query};

/// `l1 Σ |b| + l2 Σ b² / 2` over the features' coefficients. Intercepts go free.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Penalty {
    /// Not negative.
    pub l1: f64,
    /// Not negative.
    pub l2: f64,
}

impl Penalty {
    /// Whether there is no penalty at all.
    pub fn is_none(self) -> bool {
        self == Self::default()
    }

    /// The same penalty on the coefficients of `design`'s terms, as `(l1, l2)`.
    pub(super) fn per_term(self, design: &Design<'_>) -> (Vec<f64>, Vec<f64>) {
        // This much holds a coefficient at zero, and more could overflow.
        let most = 1e60 * design.total_weight();
        let of_feature =
            |&gain: &f64| ((self.l1 * gain).min(most), (self.l2 * gain * gain).min(most));
        std::iter::once((0.0, 0.0)).chain(design.gain()[1..].iter().map(of_feature)).unzip()
    }
}

/// Why a fit ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// It is at the minimum.
    Optimum,
    /// There is no minimum, because some rows' classes can be told apart without error.
    Separable,
    /// It ran out of steps or of precision.
    OutOfSteps,
}

/// Where a fit ended.
#[derive(Clone, Debug)]
pub struct Solution {
    /// Coefficients of the design's terms.
    pub point: Vec<f64>,
    /// Why it ended there.
    pub ending: Ending,
}

/// The minimum under each penalty. Without one, a redundant term's coefficients are zero.
pub fn minimise(
    device: &Device,
    design: &Design<'_>,
    penalties: &[Penalty],
) -> Result<Vec<Solution>> {
    let gram = penalties.iter().any(|it| it.is_none()).then(|| Gram::new(design)).flatten();
    let independent = gram.map(|gram| gram.independent_terms());
    let lengths = design.squared_lengths();
    let together = (device.memory() as usize / 4 / Search::bytes(design)).max(1);
    let mut fast = FastPasses::new(device, design, together.min(penalties.len()));

    let mut solutions = Vec::new();
    for penalties in penalties.chunks(together) {
        let start = |&penalty: &Penalty| {
            let terms = independent.clone().filter(|_| penalty.is_none());
            let terms = terms.unwrap_or_else(|| design.live_terms());
            Search::new(Objective::new(design, &lengths, penalty, terms))
        };
        let mut searches: Vec<Search<'_>> = penalties.iter().map(start).collect();
        for exact in [false, true] {
            loop {
                let mut active: Vec<_> =
                    searches.iter_mut().filter(|it| it.is_active(exact)).collect();
                if active.is_empty() {
                    break;
                }
                design.stop().check()?;
                let queries: Vec<Query<'_>> = active.iter().map(|search| search.query()).collect();
                let evaluations =
                    if exact { design.evaluate(&queries) } else { fast.evaluate(&queries)? };
                active.par_iter_mut().zip(evaluations).for_each(|(search, it)| search.advance(it));
            }
        }
        solutions.extend(searches.into_iter().map(Search::solution));
    }
    Ok(solutions)
}
