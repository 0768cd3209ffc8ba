//! What is minimised, and its value at a point.

use super::Penalty;
use crate::ops::linear::{Design, Evaluation, Response};
use crate::ops::vector::{add_scaled, difference, dot, sum_pairs};

/// A design under one penalty. Variable `output * terms + term` is one coefficient.
pub struct Objective<'a> {
    pub design: &'a Design<'a>,
    /// See [`Design::squared_lengths`].
    pub lengths: &'a [f32],
    pub penalty: Penalty,
    /// The terms whose coefficients may leave zero.
    pub terms: Vec<usize>,
    /// Per term.
    pub l1: Vec<f64>,
    /// Per term.
    pub l2: Vec<f64>,
    held: Vec<usize>,
}

/// A point that has been evaluated.
pub struct Point {
    pub x: Vec<f64>,
    /// Of the loss and the L2 penalty.
    pub gradient: Vec<f64>,
    /// The loss and both penalties.
    pub value: f64,
}

impl<'a> Objective<'a> {
    pub fn new(
        design: &'a Design<'a>,
        lengths: &'a [f32],
        penalty: Penalty,
        terms: Vec<usize>,
    ) -> Self {
        let (l1, l2) = penalty.per_term(design);
        let mut is_held = vec![true; design.terms()];
        terms.iter().for_each(|&term| is_held[term] = false);
        let held = (0..design.terms()).filter(|&term| is_held[term]).collect();
        Self { design, lengths, penalty, terms, l1, l2, held }
    }

    pub fn outputs(&self) -> usize {
        self.design.response().outputs()
    }

    pub fn term_of(&self, variable: usize) -> usize {
        variable % self.design.terms()
    }

    /// The variables of one output that may leave zero.
    pub fn variables_of(&self, output: usize) -> impl Iterator<Item = usize> {
        self.terms.iter().map(move |term| output * self.design.terms() + term)
    }

    /// The best model that has only intercepts, and its loss's mean curvature per unit of weight.
    pub fn start(&self) -> (Vec<f64>, f64) {
        let (design, mut x) = (self.design, vec![0.0; self.design.variables()]);
        let Response::Classes { labels, count } = design.response() else { return (x, 1.0) };
        let mut shares = vec![0.0; *count];
        for (row, &label) in labels.iter().enumerate() {
            shares[label as usize] += design.weight(row) / design.total_weight();
        }
        for (intercept, share) in x.iter_mut().step_by(design.terms()).zip(&shares) {
            *intercept = if *count == 2 { shares[1] / shares[0] } else { *share }.ln();
        }
        self.constrain(&mut x);
        (x, (1.0 - dot(&shares, &shares)).max(f64::EPSILON) / *count as f64)
    }

    pub fn point(&self, x: Vec<f64>, Evaluation { loss, mut gradient, .. }: Evaluation) -> Point {
        let (terms, mut l2) = (self.design.terms(), 0.0);
        for (slopes, x) in gradient.chunks_mut(terms).zip(x.chunks(terms)) {
            l2 += 0.5 * sum_pairs(x, &self.l2, |x, l2| l2 * x * x);
            slopes.iter_mut().zip(x).zip(&self.l2).for_each(|((slope, x), l2)| *slope += l2 * x);
        }
        self.constrain(&mut gradient);
        let l1 = self.l1_change(&vec![0.0; x.len()], &x);
        Point { x, gradient, value: loss + l2 + l1 }
    }

    /// What `step` adds to the L1 penalty at `x`.
    pub fn l1_change(&self, x: &[f64], step: &[f64]) -> f64 {
        if self.penalty.l1 == 0.0 {
            return 0.0;
        }
        let moves = x.iter().zip(step).zip(self.l1.iter().cycle());
        moves.map(|((x, step), l1)| l1 * ((x + step).abs() - x.abs())).sum()
    }

    /// The change in value between two points, and what the first one's slope foretold of it.
    ///
    /// A change that would be lost in the values' `noise` is taken from the two gradients instead,
    /// as in Hager and Zhang's (2005) approximate Wolfe conditions.
    pub fn change(&self, from: &Point, to: &Point, noise: f64) -> (f64, f64) {
        let step = difference(&to.x, &from.x);
        let l1 = self.l1_change(&from.x, &step);
        let (change, foretold) = (to.value - from.value, dot(&step, &from.gradient) + l1);
        if change.abs() <= noise * from.value {
            (0.5 * (foretold + dot(&step, &to.gradient) + l1), foretold)
        } else {
            (change, foretold)
        }
    }

    /// The slope of steepest descent, negated. It differs from the gradient under an L1 penalty.
    pub fn steepest(&self, at: &Point) -> Vec<f64> {
        let slope = |((&x, &slope), &l1): ((&f64, &f64), &f64)| {
            if x == 0.0 { slope - slope.clamp(-l1, l1) } else { slope + l1.copysign(x) }
        };
        at.x.iter().zip(&at.gradient).zip(self.l1.iter().cycle()).map(slope).collect()
    }

    /// Whether a term's coefficients are kept summing to zero over the classes. Adding a constant
    /// to them changes no probability, and the L2 penalty is least when they do.
    pub fn is_balanced(&self, term: usize) -> bool {
        self.outputs() > 1 && (term == 0 || self.penalty.l1 == 0.0)
    }

    /// Projects a point, step or gradient onto the space that is searched.
    pub fn constrain(&self, values: &mut [f64]) {
        let terms = self.design.terms();
        let balanced = (0..terms).take_while(|&term| self.is_balanced(term)).count();
        let (mut means, share) = (vec![0.0; balanced], (self.outputs() as f64).recip());
        for output in values.chunks_mut(terms) {
            self.held.iter().for_each(|&term| output[term] = 0.0);
            add_scaled(&mut means, share, output);
        }
        for output in values.chunks_mut(terms) {
            add_scaled(output, -1.0, &means);
        }
    }
}

impl Point {
    /// A stand-in for a point whose evaluation is yet to come.
    pub fn unevaluated(x: Vec<f64>) -> Self {
        Self { gradient: vec![0.0; x.len()], value: f64::INFINITY, x }
    }
}
