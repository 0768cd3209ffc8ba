//! Tests for a tree whose nodes will hold linear models.
//!
//! A test that only follows the slope of a node's own model would be wasted. So tests are chosen on
//! what that model leaves, and a threshold is credited for a change of slope as well as of level.

use ndarray::Array2;

use super::bins::Bins;
use super::search::Rule;
use super::tally::{Entry, Survey};
use super::{Outcomes, Sample};
use crate::solvers::elimination::{Scatter, best_subset};

/// Each training row's value of each term that the linear models may have.
#[derive(Debug)]
pub struct Trend(pub Array2<f32>);

impl Trend {
    /// Fits `slopes` anew, unless the node has too few rows to improve on its parent's.
    pub(super) fn refit(
        &self,
        samples: &[Sample],
        outcomes: &Outcomes,
        slopes: &mut Vec<(usize, f64)>,
    ) {
        let terms = self.0.ncols();
        if samples.len() < 40 + 6 * terms && samples.len() < self.0.nrows() {
            return;
        }
        let some: Vec<&Sample> =
            samples.iter().step_by(samples.len().div_ceil(2000 + 20 * terms)).collect();
        let rows = Array2::from_shape_fn((some.len(), terms + 1), |(place, term)| {
            let row = some[place].row as usize;
            if term < terms { self.0[(row, term)].into() } else { outcomes.values[row] }
        });
        let scatter = Scatter::of(rows, &Vec::from_iter(some.iter().map(|sample| sample.weight)));
        *slopes = best_subset(scatter.products.view(), |terms, error| {
            expected_error(some.len(), terms, error)
        })
        .terms;
    }

    /// What `slopes` leave of a row's target.
    pub(super) fn rest(&self, row: u32, outcomes: &Outcomes, slopes: &[(usize, f64)]) -> f64 {
        let cells = self.0.row(row as usize);
        slopes.iter().fold(outcomes.values[row as usize], |rest, &(term, slope)| {
            rest - slope * f64::from(cells[term])
        })
    }
}

/// Akaike's final prediction error, for a fit of so many `terms` and an intercept.
pub fn expected_error(rows: usize, terms: usize, error: f64) -> f64 {
    match rows.checked_sub(terms + 1) {
        Some(left @ 1..) => error * (rows + terms + 1) as f64 / left as f64,
        _ => f64::INFINITY,
    }
}

/// The threshold at which a straight line on either side explains most, with that gain. No entry is
/// of a missing cell.
pub(super) fn best_kink(
    entries: &[Entry],
    bins: &Bins,
    survey: &Survey,
    min_leaf: usize,
) -> Option<(Rule, f64)> {
    let value =
        |code: u32| f64::from(bins.lows[code as usize]).midpoint(bins.highs[code as usize].into());
    let origin = value(entries[entries.len() / 2].code);
    // Rows, and the sums of w, w x, w x², w y and w x y.
    let add = |sums: [f64; 6], Entry { code, tally, .. }: &Entry| {
        let (x, weight, amount) = (value(*code) - origin, tally.weight, tally.amount);
        let own = [tally.rows as f64, weight, weight * x, weight * x * x, amount, amount * x];
        std::array::from_fn(|it| sums[it] + own[it])
    };
    let all = entries.iter().fold([0.0; 6], add);
    let explained = |[_, weight, x, squares, y, products]: [f64; 6]| {
        let spread = squares - x * x / weight;
        let by_slope = if spread > 1e-10 * all[3] {
            (products - x * y / weight).powi(2) / spread
        } else {
            0.0
        };
        y * y / weight + by_slope
    };
    let (mut left, mut best) = ([0.0; 6], None::<(Rule, f64)>);
    for [entry, next] in entries.array_windows() {
        left = add(left, entry);
        if entry.code == next.code || left[0].min(all[0] - left[0]) < min_leaf as f64 {
            continue;
        }
        let gain = explained(left) + explained(std::array::from_fn(|it| all[it] - left[it]));
        if gain.is_finite() && best.as_ref().is_none_or(|best| gain > best.1 + survey.tolerance()) {
            let missing_left = 2.0 * left[1] > all[1];
            best = Some((Rule::Cut { below: entry.code, above: next.code, missing_left }, gain));
        }
    }
    best
}
