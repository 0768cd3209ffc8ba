//! Shortcuts for the linear kernel, whose cost grows linearly with the rows.
//!
//! They keep the expansion as one weight per coordinate and land at or near the optimum. SMO then
//! checks the result and finishes it.

mod coordinate;
mod hessian;
mod newton;

use fearless_simd::dispatch;

use super::Problem;
use crate::base::Stop;
use crate::ops::kernel::Points;
use crate::ops::simd_level;
use crate::ops::vector::dot;

#[derive(Clone, Copy)]
struct Variable {
    place: u32,
    point: u32,
    side: u8,
    /// The sum constraint that it is under.
    group: u8,
    low: f64,
    high: f64,
    /// Its score when all weights are zero.
    target: f64,
    value: f64,
}

impl Variable {
    fn is_free(&self) -> bool {
        self.low < self.value && self.value < self.high
    }

    #[inline(always)]
    fn clip(&self, value: f64) -> f64 {
        value.max(self.low).min(self.high)
    }
}

/// What a vector of one weight per coordinate, and then two levels, makes of each variable.
#[derive(Clone, Copy)]
struct Design<'a>(&'a Points);

impl Design<'_> {
    fn width(self) -> usize {
        self.0.width()
    }

    #[inline(always)]
    fn dot(self, variable: &Variable, vector: &[f64]) -> f64 {
        let (weights, levels) = vector.split_at(self.width());
        self.0.dot(variable.point as usize, weights) + levels[usize::from(variable.group)]
    }

    #[inline(always)]
    fn add_to(self, variable: &Variable, factor: f64, vector: &mut [f64]) {
        let (weights, levels) = vector.split_at_mut(self.width());
        self.0.add_to(variable.point as usize, factor, weights);
        levels[usize::from(variable.group)] += factor;
    }
}

/// Variables that may break the sum constraints for a while.
struct Relaxed<'a> {
    design: Design<'a>,
    variables: Vec<Variable>,
    /// The variables' weighted points, and then each constraint's surplus.
    sums: Vec<f64>,
    /// Per constraint, the score that its free variables should have.
    levels: [f64; 2],
}

/// With few rows to a column, the variables hardly interact but Newton's systems are large.
fn is_wide(points: &Points, places: usize) -> bool {
    points.width() > hessian::WIDEST_STORED
        && places < coordinate::MOST_ROWS_PER_COLUMN * points.width()
}

/// Whether this round of SMO should give way to a shortcut. Newton's method needs free variables to
/// start from, and easy problems never get that far. Later tries come ever more rarely.
pub fn is_due(points: &Points, places: usize, round: usize) -> bool {
    const ROUNDS_BEFORE_NEWTON: usize = 24;
    // A few working sets hold a small dense problem, which SMO then finishes sooner.
    let is_small = points.dense_cells().is_some() && places <= 1024;
    round == 1 && is_wide(points, places) && !is_small
        || round.is_multiple_of(ROUNDS_BEFORE_NEWTON)
            && (round / ROUNDS_BEFORE_NEWTON).is_power_of_two()
}

/// Feasible variables that are closer to the optimum than `start`, which is feasible too.
pub fn approach(
    problem: &Problem,
    points: &Points,
    c: f64,
    start: &[[f64; 2]],
    levels: [f64; 2],
    tolerance: f64,
    stop: &Stop,
) -> Vec<[f64; 2]> {
    let mut variables = Vec::with_capacity(start.len());
    for (place, side) in (0..start.len()).flat_map(|place| [(place, 0), (place, 1)]) {
        let (low, high) = problem.bounds(c, place, side);
        variables.extend((low < high).then(|| Variable {
            place: place as u32,
            point: problem.point(place) as u32,
            side: side as u8,
            group: problem.group(side) as u8,
            low,
            high,
            target: problem.targets[place] + problem.shift(side),
            value: start[place][side],
        }));
    }
    let mut sums = vec![0.0; points.width() + 2];
    dispatch!(simd_level(), _ => for variable in variables.iter().filter(|it| it.value != 0.0) {
        points.add_to(variable.point as usize, variable.value, &mut sums[..points.width()]);
    });
    let mut relaxed = Relaxed { design: Design(points), variables, sums, levels };
    let before = relaxed.objective();
    if !(is_wide(points, start.len()) && coordinate::descend(&mut relaxed, tolerance, stop)) {
        newton::descend(&mut relaxed, tolerance, stop);
    }
    relaxed.make_feasible();
    let mut values = start.to_vec();
    if relaxed.objective() <= before {
        for variable in &relaxed.variables {
            values[variable.place as usize][usize::from(variable.side)] = variable.value;
        }
    }
    values
}

impl Relaxed<'_> {
    fn objective(&self) -> f64 {
        let weights = &self.sums[..self.design.width()];
        let gains = self.variables.iter().map(|variable| variable.target * variable.value);
        dot(weights, weights) / 2.0 - gains.sum::<f64>()
    }

    /// Takes the constraints' surplus from the variables, from free ones first.
    fn make_feasible(&mut self) {
        let width = self.design.width();
        let mut free_left = self.variables.iter().filter(|it| it.is_free()).count();
        for evenly in [true, false] {
            for variable in self.variables.iter_mut().filter(|it| !evenly || it.is_free()) {
                let surplus = self.sums[width + usize::from(variable.group)];
                // A surplus of mere rounding must not lift a variable off its bound.
                if evenly || surplus.abs() > 1e-10 * (variable.high - variable.low) {
                    let value = variable.clip(variable.value - surplus / free_left.max(1) as f64);
                    let change = value - std::mem::replace(&mut variable.value, value);
                    self.design.add_to(variable, change, &mut self.sums);
                }
                free_left = free_left.saturating_sub(1);
            }
        }
    }
}
