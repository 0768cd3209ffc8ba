//! Distances between rows.

pub(super) mod exact;
mod norm;
mod pairwise;
pub(super) mod panel;

pub(super) use norm::{Norm, ROUNDING};
pub use pairwise::pairwise_distances;

use super::Neighbour;
use crate::base::View;

/// A way to measure the distance between two rows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Metric {
    /// The straight line.
    Euclidean,
    /// The sum of the differences.
    Manhattan,
    /// The largest difference.
    Chebyshev,
    /// The `p`th root of the summed `p`th powers of the differences, for `p` of at least 1.
    Minkowski(f64),
    /// One minus the cosine of the angle between the rows. It is 1 if either is all zeros.
    Cosine,
}

impl Metric {
    /// The same metric by its own name, where a Minkowski power has one.
    #[must_use]
    pub fn simplified(self) -> Self {
        match self {
            Self::Minkowski(1.0) => Self::Manhattan,
            Self::Minkowski(2.0) => Self::Euclidean,
            Self::Minkowski(f64::INFINITY) => Self::Chebyshev,
            other => other,
        }
    }

    /// The distance behind a ranking key.
    pub(super) fn distance_of(self, key: f64) -> f64 {
        if self == Self::Euclidean { key.sqrt() } else { key }
    }

    /// The norm that kernels take for this metric; under `Cosine`, of rows brought to length one.
    /// For a very high power it is the largest difference, which is only a lower bound.
    pub(super) fn norm(self) -> Norm {
        match self {
            Self::Euclidean | Self::Cosine => Norm::Squares,
            Self::Manhattan => Norm::Sum,
            Self::Minkowski(p) if p <= Norm::HIGHEST_POWER => Norm::Power(p as f32),
            Self::Minkowski(_) | Self::Chebyshev => Norm::Largest,
        }
    }
}

/// The exact distance from the `query`th row of `x` to each of `others`, as a search would find it.
pub fn distances_within(metric: Metric, x: &View, query: usize, others: &[u32]) -> Vec<Neighbour> {
    let mut near: Vec<_> = others.iter().map(|&row| Neighbour { distance: 0.0, row }).collect();
    fearless_simd::dispatch!(super::simd_level(), _ => {
        let ruler = exact::Ruler::new(metric, &x.encoding, x.row(query));
        for other in &mut near {
            other.distance = metric.distance_of(ruler.key(x.row(other.row as usize)));
        }
    });
    near
}
