//! Multivariate adaptive regression splines (Friedman, 1991).
//!
//! The forward pass adds the pair of hinges, times an earlier term, that lowers the squared error
//! most. The backward pass keeps the terms with the least generalised cross-validation error. Knots
//! are training values: all of them, or evenly spaced ones in a column that has many.

mod knots;
mod variables;

use fearless_simd::dispatch;
use ndarray::Array2;
use rayon::prelude::*;

use knots::{Knots, LANES, Lanes, Spans, Totals, hinge_sums};
pub use variables::Variable;

use super::elimination::best_subset;
use crate::base::{Result, Stop};
use crate::ops::simd_level;
use crate::ops::vector::{self, add_scaled, dot};

/// The forward pass ends at a step that explains less than this share of the variance that is left,
/// and less than [`SMALL_GAIN`] of all of it.
const SMALL_GAIN_OF_REST: f64 = 0.01;
const SMALL_GAIN: f64 = 1e-4;

/// How terms are added and pruned.
#[derive(Clone, Copy, Debug)]
pub struct Splines {
    /// The most factors in a term.
    pub degree: usize,
    /// The most terms of the forward pass, with the intercept.
    pub max_terms: usize,
    /// What a knot costs, in degrees of freedom.
    pub penalty: f64,
}

/// A function of one variable, with a knot that is given by its place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bend {
    /// The variable less its first knot.
    Straight,
    /// How far it is above the knot.
    Above(usize),
    /// How far it is below the knot.
    Below(usize),
}

/// The factors of a term: each a variable's place and its function.
pub type Term = Vec<(usize, Bend)>;

/// A fitted model.
#[derive(Debug)]
pub struct Spline {
    /// The value where every term is zero.
    pub intercept: f64,
    /// Each with its coefficient.
    pub terms: Vec<(f64, Term)>,
    /// The share of the variance that it explains, and the same by generalised cross-validation.
    pub explained: [f64; 2],
}

/// A term that later ones may be multiples of.
struct Parent {
    term: usize,
    /// Times the root of each row's weight.
    values: Vec<f64>,
    /// Per variable, unless the term has a factor of its column.
    knots: Vec<Option<Knots>>,
    /// How many directions have been taken out of them.
    known: usize,
}

struct Forward<'a> {
    settings: &'a Splines,
    variables: &'a [Variable],
    /// Centred, and times the root of each row's weight.
    y: Vec<f64>,
    terms: Vec<Term>,
    /// An orthonormal basis of the terms, with the product of each direction and `y`.
    directions: Vec<(Vec<f64>, f64)>,
    /// Each term in that basis.
    coordinates: Vec<Vec<f64>>,
    parents: Vec<Parent>,
}

impl Splines {
    /// Fits `y`, which is not empty.
    pub fn fit(
        &self,
        variables: &[Variable],
        y: &[f64],
        weights: Option<&[f64]>,
        stop: &Stop,
    ) -> Result<Spline> {
        let total = weights.map_or(y.len() as f64, |all| all.iter().sum());
        let share = |row: usize| weights.map_or(1.0, |all| all[row]) / total;
        let mean = vector::mean(y, weights);
        let unit = vector::reach(y, mean);
        let roots: Vec<f64> = (0..y.len()).map(|row| share(row).sqrt()).collect();
        let y = y.iter().zip(&roots).map(|(it, root)| (it - mean) / unit * root).collect();
        let (terms, directions, coordinates, parents) = Default::default();
        let mut forward =
            Forward { settings: self, variables, y, terms, directions, coordinates, parents };
        forward.add(Vec::new(), roots);
        while forward.terms.len() < self.max_terms && forward.step() {
            stop.check()?;
        }
        let Spline { intercept, mut terms, explained } = forward.pruned();
        terms.iter_mut().for_each(|term| term.0 *= unit);
        let intercept = Some(mean + unit * intercept).filter(|it| it.abs() > 1e-12 * unit);
        Ok(Spline { intercept: intercept.unwrap_or(0.0), terms, explained })
    }

    /// The generalised cross-validation error of so many `terms` besides the intercept.
    fn judged(&self, terms: usize, error: f64, rows: usize) -> f64 {
        let left = 1.0 - (1.0 + terms as f64 * (1.0 + self.penalty / 2.0)) / rows as f64;
        if left > 0.0 { error / (left * left) } else { f64::INFINITY }
    }
}

impl Forward<'_> {
    /// Adds the best offer, and says whether to go on.
    fn step(&mut self) -> bool {
        self.catch_up();
        let (total, rows) = (dot(&self.y, &self.y), self.y.len());
        let error = (total - self.directions.iter().map(|it| it.1 * it.1).sum::<f64>()).max(0.0);
        // A bend must earn its degrees of freedom, or the straight line is taken alone.
        let price = ((1.0 + self.settings.penalty) * 2.0 * error / rows as f64).min(0.5 * error);
        let of_parent = |(parent, it): (usize, &Parent)| {
            let offers = it
                .knots
                .iter()
                .enumerate()
                .filter_map(|(at, own)| Some((at, own.as_ref()?.offer())));
            let judged = offers.map(|(variable, offer)| {
                let has_line = offer.line > 0.0;
                let price = if has_line { price * (1.0 - offer.line / error) } else { 0.0 };
                let bends = offer.bend > price + 1e-11 * total;
                (
                    offer.line + if bends { offer.bend } else { 0.0 },
                    parent,
                    variable,
                    if bends { offer.knot } else { 0 },
                )
            });
            judged.reduce(|best, next| if next.0 > best.0 * (1.0 + 1e-9) { next } else { best })
        };
        let offers: Vec<_> = self.parents.par_iter().enumerate().filter_map(of_parent).collect();
        let best = offers
            .into_iter()
            .reduce(|best, next| if next.0 > best.0 * (1.0 + 1e-9) { next } else { best });
        let Some((gain, parent, variable, knot)) = best else { return false };
        if gain <= 1e-11 * total || gain < (SMALL_GAIN * total).min(SMALL_GAIN_OF_REST * error) {
            return false;
        }

        let (cells, before) = (self.variables[variable].cells(rows), self.terms.len());
        let at = f64::from(self.variables[variable].knots[knot]);
        let bends = if knot == 0 {
            vec![Bend::Straight]
        } else {
            vec![Bend::Above(knot), Bend::Below(knot)]
        };
        for bend in bends.into_iter().take(self.settings.max_terms - before) {
            let sign = if bend == Bend::Below(knot) { -1.0 } else { 1.0 };
            let Parent { term, values, .. } = &self.parents[parent];
            let values =
                values.iter().zip(&cells).map(|(own, cell)| own * (sign * (cell - at)).max(0.0));
            self.add([&self.terms[*term][..], &[(variable, bend)]].concat(), values.collect());
        }
        match &mut self.parents[parent].knots[variable] {
            Some(knots) if self.terms.len() == before => knots.withdraw(knot),
            Some(knots) if knot > 0 => knots.keep_clear_of(knot),
            _ => {}
        }
        self.settings.judged(self.terms.len() - 1, 1.0, rows).is_finite()
    }

    /// Adds a term with these `values`, unless the others explain it.
    fn add(&mut self, term: Term, values: Vec<f64>) {
        let (mut rest, mut coordinates) = (values.clone(), vec![0.0; self.directions.len()]);
        let (whole, length, along) = dispatch!(simd_level(), _ => {
            let whole = dot(&values, &values);
            // A second round restores orthogonality where the first has cancelled most digits.
            for _ in 0..2 {
                for ((direction, _), coordinate) in self.directions.iter().zip(&mut coordinates) {
                    let along = dot(direction, &rest);
                    add_scaled(&mut rest, -along, direction);
                    *coordinate += along;
                }
                if dot(&rest, &rest) > 1e-3 * whole {
                    break;
                }
            }
            (whole, dot(&rest, &rest).sqrt(), dot(&rest, &self.y))
        });
        if length * length <= 1e-9 * whole {
            return;
        }
        rest.iter_mut().for_each(|value| *value /= length);
        coordinates.push(length);
        self.directions.push((rest, along / length));
        self.coordinates.push(coordinates);
        if term.len() < self.settings.degree {
            let knots = self.knots_under(&term, &values);
            self.parents.push(Parent { term: self.terms.len(), values, knots, known: 0 });
        }
        self.terms.push(term);
    }

    fn knots_under(&self, term: &Term, values: &[f64]) -> Vec<Option<Knots>> {
        let rows = values.iter().filter(|&&value| value != 0.0).count();
        let all = Totals { square: dot(values, values), pull: dot(values, &self.y), rows };
        let spans = Spans::new(self.variables.len(), self.y.len(), rows, !term.is_empty());
        let knots = |variable: &Variable| {
            let is_used = term.iter().any(|it| self.variables[it.0].column == variable.column);
            (!is_used).then(|| Knots::new(variable, values, &self.y, all, spans))
        };
        self.variables.par_iter().map(knots).collect()
    }

    /// Takes each direction out of the sums of every parent that does not know it yet.
    fn catch_up(&mut self) {
        const RUN: usize = 4096;
        let unknown = |(place, parent): (usize, &Parent)| {
            (parent.known..self.directions.len()).map(move |it| (place, it))
        };
        let pending: Vec<(usize, usize)> =
            self.parents.iter().enumerate().flat_map(unknown).collect();
        let mut products = vec![Lanes::default(); self.y.len()];
        for batch in pending.chunks(LANES) {
            let fill = |(run, rows): (usize, &mut [Lanes])| {
                let mut totals = Lanes::default();
                for (lane, &(parent, direction)) in batch.iter().enumerate() {
                    let (a, b) = (
                        &self.parents[parent].values[run * RUN..],
                        &self.directions[direction].0[run * RUN..],
                    );
                    rows.iter_mut()
                        .zip(a.iter().zip(b))
                        .for_each(|(row, (a, b))| row.0[lane] = a * b);
                    totals.0[lane] = dot(&a[..rows.len()], b);
                }
                totals
            };
            let parts: Vec<Lanes> = products.par_chunks_mut(RUN).enumerate().map(fill).collect();
            let totals =
                Lanes(std::array::from_fn(|lane| parts.iter().map(|part| part.0[lane]).sum()));
            let sums: Vec<_> =
                self.variables.par_iter().map(|it| hinge_sums(it, &products, totals)).collect();
            for (lane, &(parent, direction)) in batch.iter().enumerate() {
                for (knots, sums) in self.parents[parent].knots.iter_mut().zip(&sums) {
                    let along = self.directions[direction].1;
                    knots
                        .iter_mut()
                        .for_each(|it| it.take_out(sums.iter().map(|sum| sum.0[lane]), along));
                }
                self.parents[parent].known = direction + 1;
            }
        }
    }

    /// The backward pass. Leaving out the first direction, the intercept's, centres the terms.
    fn pruned(self) -> Spline {
        let (count, rows, total) = (self.terms.len() - 1, self.y.len(), dot(&self.y, &self.y));
        let y: Vec<f64> = self.directions.iter().map(|it| it.1).collect();
        let centred = |place: usize| &self.coordinates.get(place + 1).unwrap_or(&y)[1..];
        let mut scatter = Array2::from_shape_fn([count + 1; 2], |(a, b)| {
            dot(centred(a.min(b)), centred(a.max(b)))
        });
        scatter[(count, count)] = total;
        let best =
            best_subset(scatter.view(), |terms, error| self.settings.judged(terms, error, rows));
        let judged = self.settings.judged(best.terms.len(), best.error, rows)
            / self.settings.judged(0, total, rows);
        Spline {
            intercept: -best
                .terms
                .iter()
                .map(|&(term, own)| own * self.coordinates[term + 1][0])
                .sum::<f64>(),
            terms: best
                .terms
                .iter()
                .map(|&(term, own)| (own, self.terms[term + 1].clone()))
                .collect(),
            explained: [best.error / total, judged]
                .map(|left| if left.is_finite() { 1.0 - left } else { 0.0 }),
        }
    }
}
