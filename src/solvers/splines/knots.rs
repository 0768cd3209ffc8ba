//! What a hinge at each knot of one variable, times one parent term, would add to the fit.
//!
//! With `h` that product and `l` the one at the first knot, the pair of hinges adds the span of `l`
//! and `h`. Their sums are kept net of the directions that the model already has. A direction never
//! changes, so each is taken out once, by a histogram and a sweep from the last knot down.

use std::ops::{AddAssign, SubAssign};

use fearless_simd::dispatch;

use super::Variable;
use crate::ops::simd_level;

/// How many products of a parent and a direction go through the rows together.
pub const LANES: usize = 8;
/// One value for each of them.
#[derive(Clone, Copy, Debug, Default)]
#[repr(align(64))]
pub struct Lanes(pub [f64; LANES]);

/// A hinge that the model explains but for this share of its sum of squares adds nothing.
const UNEXPLAINED: f64 = 1e-9;

#[derive(Clone, Copy, Debug, Default)]
struct Knot {
    /// `h·h`, `l·h` and `y·h`.
    square: f64,
    cross: f64,
    pull: f64,
    /// The least net `square` that counts. It is infinite too near either end.
    floor: f64,
    /// How many of the parent's rows are at it or above.
    rows: usize,
}

/// The fewest of a parent's rows in a piece, so that it is unlikely to fit a chance run of errors of
/// one sign.
#[derive(Clone, Copy, Debug)]
pub struct Spans {
    /// Between two knots: Friedman's equation 43.
    between: usize,
    /// Beyond the outer knots: his equation 45, doubled in a product, and within a quarter of the rows.
    end: usize,
}

impl Spans {
    pub fn new(variables: usize, rows: usize, parent_rows: usize, is_product: bool) -> Self {
        const CHANCE: f64 = 0.05;
        let variables = variables.max(1) as f64;
        let between = (variables * parent_rows as f64 / -(1.0 - CHANCE).ln()).log2() / 2.5;
        let end = (3.0 + (variables / CHANCE).log2()) as usize * (1 + usize::from(is_product));
        Self { between: (between as usize).max(1), end: end.min(rows / 4).max(1) }
    }
}

/// The sums for one parent and one variable.
#[derive(Debug)]
pub struct Knots {
    all: Vec<Knot>,
    span: usize,
}

/// The best that one parent and one variable offer.
#[derive(Clone, Copy, Debug, Default)]
pub struct Offer {
    /// The drop in squared error from the straight line alone.
    pub line: f64,
    /// The further drop from a bend at `knot`.
    pub bend: f64,
    pub knot: usize,
}

/// The sums over some rows of `p²`, `p y` and 1, for a parent `p` that is not zero there.
#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    pub square: f64,
    pub pull: f64,
    pub rows: usize,
}

impl AddAssign for Totals {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        self.square += other.square;
        self.pull += other.pull;
        self.rows += other.rows;
    }
}

impl SubAssign for Totals {
    #[inline(always)]
    fn sub_assign(&mut self, other: Self) {
        self.square -= other.square;
        self.pull -= other.pull;
        self.rows -= other.rows;
    }
}

impl Knots {
    /// `parent` and `y` are times the root of each row's weight.
    pub fn new(variable: &Variable, parent: &[f64], y: &[f64], all: Totals, spans: Spans) -> Self {
        // Per bin: the totals, and then the sums of p² d, p² d² and p y d, for `d` past its knot.
        let (mut bins, mut rest) = (vec![(Totals::default(), [0.0; 3]); variable.knots.len()], all);
        for &placed in &variable.listed {
            let (own, past) = (parent[placed.row as usize], variable.past(placed));
            let (square, pull, rows) =
                (own * own, own * y[placed.row as usize], usize::from(own != 0.0));
            let (totals, sums) = &mut bins[placed.bin as usize];
            *totals += Totals { square, pull, rows };
            *sums =
                [sums[0] + square * past, sums[1] + square * past * past, sums[2] + pull * past];
        }
        bins.iter().for_each(|&(totals, _)| rest -= totals);
        if rest.rows > 0 {
            bins[variable.usual].0 += rest;
        }

        let mut knots = vec![Knot::default(); bins.len()];
        let (mut above, mut first, mut second, mut pull) = (Totals::default(), 0.0, 0.0, 0.0);
        for (bin, (totals, sums)) in bins.into_iter().enumerate().rev() {
            let width = variable.width(bin);
            second += width * (2.0 * first + width * above.square) + sums[1];
            first += width * above.square + sums[0];
            pull += width * above.pull + sums[2];
            above += totals;
            let from_first = f64::from(variable.knots[bin]) - f64::from(variable.knots[0]);
            let is_inside =
                bin == 0 || (above.rows > spans.end && all.rows - above.rows >= spans.end);
            let floor = if is_inside { UNEXPLAINED * second } else { f64::INFINITY };
            knots[bin] = Knot {
                square: second,
                cross: second + from_first * first,
                pull,
                floor,
                rows: above.rows,
            };
        }
        Self { all: knots, span: spans.between }
    }

    /// Takes out a direction that has these `products` with each knot's hinge, and `along` with `y`.
    pub fn take_out(&mut self, products: impl Iterator<Item = f64> + Clone, along: f64) {
        let line = products.clone().next().unwrap_or(0.0);
        for (knot, own) in self.all.iter_mut().zip(products) {
            knot.square -= own * own;
            knot.cross -= own * line;
            knot.pull -= own * along;
        }
    }

    pub fn offer(&self) -> Offer {
        let line = self.all[0];
        let inverse = if line.square > line.floor { line.square.recip() } else { 0.0 };
        let mut offer = Offer { line: line.pull * line.pull * inverse, ..Offer::default() };
        for (place, knot) in self.all.iter().enumerate().skip(1) {
            let square = knot.square - knot.cross * knot.cross * inverse;
            let bend = (knot.pull - knot.cross * line.pull * inverse).powi(2) / square;
            if square > knot.floor && bend > offer.bend {
                (offer.bend, offer.knot) = (bend, place);
            }
        }
        offer
    }

    /// Withdraws the knots near one that is taken. A short piece would fit noise, as at the ends.
    pub fn keep_clear_of(&mut self, knot: usize) {
        let taken = self.all[knot].rows;
        let near = self.all[1..].iter_mut().filter(|it| it.rows.abs_diff(taken) < self.span);
        near.for_each(|it| it.floor = f64::INFINITY);
    }

    /// Withdraws an offer that rounding has led astray.
    pub fn withdraw(&mut self, knot: usize) {
        self.all[knot].floor = f64::INFINITY;
    }
}

/// For each knot, the sums over the rows of `values` times how far the cell is above it. `totals`
/// are the sums of `values`.
pub fn hinge_sums(variable: &Variable, values: &[Lanes], totals: Lanes) -> Vec<Lanes> {
    let mut bins = vec![[Lanes::default(); 2]; variable.knots.len()];
    let mut sums = vec![Lanes::default(); bins.len()];
    dispatch!(simd_level(), _ => {
        for &placed in &variable.listed {
            let (own, past) = (values[placed.row as usize].0, variable.past(placed));
            let [plain, weighted] = &mut bins[placed.bin as usize];
            plain.0 = std::array::from_fn(|lane| plain.0[lane] + own[lane]);
            weighted.0 = std::array::from_fn(|lane| weighted.0[lane] + own[lane] * past);
        }
        let mut rest = totals.0;
        bins.iter().for_each(|[plain, _]| rest = std::array::from_fn(|it| rest[it] - plain.0[it]));
        let usual = &mut bins[variable.usual][0].0;
        *usual = std::array::from_fn(|lane| usual[lane] + rest[lane]);
        let (mut above, mut sum) = ([0.0; LANES], [0.0; LANES]);
        for (bin, [plain, weighted]) in bins.iter().enumerate().rev() {
            let width = variable.width(bin);
            sum = std::array::from_fn(|lane| sum[lane] + width * above[lane] + weighted.0[lane]);
            above = std::array::from_fn(|lane| above[lane] + plain.0[lane]);
            sums[bin].0 = sum;
        }
    });
    sums
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_span_between_knots_grows_with_the_rows() {
        let spans = |variables, rows| {
            let Spans { between, end } = Spans::new(variables, rows, rows, false);
            (between, end)
        };
        assert_eq!([spans(1, 100), spans(1, 1_000_000), spans(10, 200)], [(4, 7), (9, 7), (6, 10)]);
    }
}
