//! SMO proper, on a working set whose kernel matrix is at hand.

use std::ops::Range;

use fearless_simd::{dispatch, prelude::*};

use super::Problem;
use super::working_set::Member;
use crate::base::memory::Aligned;
use crate::ops::simd_level;

/// Stands in for a curvature that is not positive, as the sigmoid kernel and equal points give.
const LEAST_CURVATURE: f32 = 1e-12;
const BARRED: f32 = f32::INFINITY;

pub struct Subproblem<'a> {
    matrix: &'a [f32],
    /// Less each one's level, so that f32 keeps the small differences that matter at the end.
    scores: Aligned<f32>,
    diagonal: Aligned<f32>,
    /// For each sum constraint: zero where a variable is under it and free to rise, else [`BARRED`].
    /// Then the same for falling.
    bars: Vec<[Aligned<f32>; 2]>,
    variables: Vec<Variable>,
}

struct Variable {
    value: f64,
    low: f64,
    high: f64,
    group: usize,
    /// What turns its score back into a residual.
    offset: f64,
}

/// The highest score that can rise, which variable has it, and the lowest score that can fall.
type Offender = (f32, usize, f32);

impl<'a> Subproblem<'a> {
    pub fn new(
        problem: &Problem,
        c: f64,
        values: &[[f64; 2]],
        members: &[Member],
        levels: [f64; 2],
        matrix: &'a [f32],
    ) -> Self {
        let stride = matrix.len() / members.len();
        let barred = || {
            let mut bars = Aligned::zeros(stride);
            bars.fill(BARRED);
            bars
        };
        let bars = (0..=problem.group(1)).map(|_| [barred(), barred()]).collect();
        let mut this = Self {
            matrix,
            scores: Aligned::zeros(stride),
            diagonal: Aligned::zeros(stride),
            bars,
            variables: Vec::new(),
        };
        for (index, &Member { place, side, residual, .. }) in members.iter().enumerate() {
            let ((low, high), offset) =
                (problem.bounds(c, place, side), levels[side] - problem.shift(side));
            this.variables.push(Variable {
                value: 0.0,
                low,
                high,
                group: problem.group(side),
                offset,
            });
            this.set(index, values[place][side]);
            this.scores[index] = (residual - offset) as f32;
            this.diagonal[index] = matrix[index * stride + index];
        }
        this
    }

    pub fn store(&self, values: &mut [[f64; 2]], members: &mut [Member]) {
        for ((member, variable), &score) in
            members.iter_mut().zip(&self.variables).zip(&*self.scores)
        {
            values[member.place][member.side] = variable.value;
            member.residual = f64::from(score) + variable.offset;
        }
    }

    #[inline(always)]
    fn set(&mut self, index: usize, value: f64) {
        let variable = &mut self.variables[index];
        variable.value = value;
        let [rising, falling] = &mut self.bars[variable.group];
        rising[index] = if value < variable.high { 0.0 } else { BARRED };
        falling[index] = if value > variable.low { 0.0 } else { BARRED };
    }

    /// Steps until the gap is within `tolerance`, and returns how many steps that took.
    pub fn solve(&mut self, tolerance: f64, most_steps: usize) -> usize {
        dispatch!(simd_level(), simd => self.solve_with(simd, tolerance as f32, most_steps))
    }

    #[inline(always)]
    fn solve_with<S: Simd>(&mut self, simd: S, tolerance: f32, most_steps: usize) -> usize {
        let (mut rising, mut falling, mut step) = (0, 0, 0.0);
        for steps in 0..most_steps {
            let (mut group, mut worst) =
                (0, self.apply_step(simd, 0, rising, falling, step as f32));
            if self.bars.len() == 2 {
                let other = self.apply_step(simd, 1, rising, falling, 0.0);
                if other.0 - other.2 > worst.0 - worst.2 {
                    (group, worst) = (1, other);
                }
            }
            let is_open = worst.0 - worst.2 > tolerance;
            if !is_open {
                return steps;
            }
            rising = worst.1;
            let Some(partner) = self.partner(simd, group, rising) else { return steps };
            falling = partner;

            let curvature = self.diagonal[rising] + self.diagonal[falling]
                - 2.0 * self.matrix[self.line(rising)][falling];
            let (up, down) = (&self.variables[rising], &self.variables[falling]);
            let (room_up, room_down) = (up.high - up.value, down.value - down.low);
            let unbounded = f64::from(self.scores[rising] - self.scores[falling])
                / f64::from(curvature.max(LEAST_CURVATURE));
            step = unbounded.min(room_up).min(room_down);
            // A variable that reaches its bound must land on it exactly.
            let new_up = if step == room_up { up.high } else { up.value + step };
            let new_down = if step == room_down { down.low } else { down.value - step };
            self.set(rising, new_up);
            self.set(falling, new_down);
        }
        self.apply_step(simd, 0, rising, falling, step as f32);
        most_steps
    }

    #[inline(always)]
    fn line(&self, index: usize) -> Range<usize> {
        index * self.scores.len()..(index + 1) * self.scores.len()
    }

    /// Updates the scores for a step, and finds one constraint's extremes in the same pass.
    #[inline(always)]
    fn apply_step<S: Simd>(
        &mut self,
        simd: S,
        group: usize,
        rising: usize,
        falling: usize,
        step: f32,
    ) -> Offender {
        let lanes = S::f32s::LEN;
        let load = |values: &[f32]| S::f32s::from_slice(simd, values);
        let lines = self.matrix[self.line(rising)]
            .chunks_exact(lanes)
            .zip(self.matrix[self.line(falling)].chunks_exact(lanes));
        let bars =
            self.bars[group][0].chunks_exact(lanes).zip(self.bars[group][1].chunks_exact(lanes));
        let (mut highest, mut lowest) = (Best::new(simd), S::f32s::splat(simd, BARRED));
        for ((scores, (up, down)), (rise_bars, fall_bars)) in
            self.scores.chunks_exact_mut(lanes).zip(lines).zip(bars)
        {
            let new = (load(down) - load(up)).mul_add(step, load(scores));
            new.store_slice(scores);
            highest.consider(new - load(rise_bars));
            lowest = lowest.min(new + load(fall_bars));
        }
        let (score, index) = highest.winner();
        (score, index, lowest.reduce_min())
    }

    /// The variable that gains most by falling as `rising` rises.
    #[inline(always)]
    fn partner<S: Simd>(&self, simd: S, group: usize, rising: usize) -> Option<usize> {
        let lanes = S::f32s::LEN;
        let load = |values: &[f32]| S::f32s::from_slice(simd, values);
        let own_score = S::f32s::splat(simd, self.scores[rising]);
        let scores = self.scores.chunks_exact(lanes).zip(self.bars[group][1].chunks_exact(lanes));
        let values = self.matrix[self.line(rising)]
            .chunks_exact(lanes)
            .zip(self.diagonal.chunks_exact(lanes));
        let mut best = Best::new(simd);
        for ((scores, bars), (shared, diagonal)) in scores.zip(values) {
            let gaps = (own_score - (load(scores) + load(bars))).max(0.0);
            let curvatures = load(shared)
                .mul_add(-2.0, load(diagonal) + self.diagonal[rising])
                .max(LEAST_CURVATURE);
            best.consider(gaps * gaps / curvatures);
        }
        let (gain, index) = best.winner();
        (gain > 0.0).then_some(index)
    }
}

/// A running maximum over vectors, and where it was.
struct Best<S: Simd> {
    values: S::f32s,
    places: S::f32s,
    next_places: S::f32s,
}

impl<S: Simd> Best<S> {
    #[inline(always)]
    fn new(simd: S) -> Self {
        let places = S::f32s::from_fn(simd, |lane| lane as f32);
        Self { values: S::f32s::splat(simd, -BARRED), places, next_places: places }
    }

    #[inline(always)]
    fn consider(&mut self, values: S::f32s) {
        self.places = values.simd_gt(self.values).select(self.next_places, self.places);
        self.values = self.values.max(values);
        self.next_places += S::f32s::LEN as f32;
    }

    /// The first of equals wins.
    #[inline(always)]
    fn winner(&self) -> (f32, usize) {
        let value = self.values.reduce_max();
        (
            value,
            self.values.simd_lt(value).select(self.next_places, self.places).reduce_min() as usize,
        )
    }
}
