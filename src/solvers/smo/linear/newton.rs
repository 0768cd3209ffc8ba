//! The proximal-point method on the dual, with each *stage* solved by semismooth Newton steps on
//! the weights (after Li, Sun and Toh, 2018).
//!
//! Given weights and levels, the new variables are `clip(old + sigma * (score - level))`; only
//! those that are not clipped enter the Hessian. It converges whatever the columns' scales.

use fearless_simd::dispatch;
use rayon::prelude::*;

use super::hessian::Hessian;
use super::{Design, Relaxed, Variable, dot};
use crate::base::Stop;
use crate::ops::simd_level;

const MOST_STAGES: usize = 40;
const MOST_STEPS_PER_STAGE: usize = 60;
const SIGMA_GROWTH: f64 = 4.0;
const TASK: usize = 4096;

/// A variable that may move in this stage.
struct Mover {
    variable: Variable,
    index: usize,
    /// Its value before clipping.
    unclipped: f64,
    /// How fast its score falls along the present direction.
    change: f64,
}

struct Newton<'a, 'b> {
    design: Design<'a>,
    hessian: Hessian<'a>,
    /// One weight per coordinate, and then the two levels.
    unknowns: Vec<f64>,
    sums: &'b mut [f64],
    sigma: f64,
}

pub fn descend(relaxed: &mut Relaxed<'_>, tolerance: f64, stop: &Stop) {
    let Relaxed { design, variables, sums, levels } = relaxed;
    let (design, width) = (*design, design.width());
    let (hessian, unknowns) = (Hessian::new(design), [&sums[..width], &levels[..]].concat());
    let mut newton = Newton { design, hessian, unknowns, sums, sigma: 0.0 };
    variables.iter().filter(|it| it.is_free()).for_each(|it| newton.hessian.toggle(it));
    let longest = design.0.largest_square().sqrt();
    // Each variable's score less its level.
    let mut excesses: Vec<f64> = Vec::new();
    for stage in 0..MOST_STAGES {
        let before = std::mem::replace(&mut excesses, newton.excesses(variables));
        let is_held = |variable: &Variable, excess: f64| {
            variable.value == if excess > 0.0 { variable.high } else { variable.low }
        };
        let pairs = || variables.iter().zip(excesses.iter().copied());
        let worst = (pairs().filter(|&(variable, excess)| !is_held(variable, excess)))
            .fold(0.0, |worst: f64, (_, excess)| worst.max(excess.abs()));
        let is_last = worst <= tolerance / 4.0;
        if stop.has_fired() || is_last && newton.error(longest) <= tolerance / 4.0 {
            break;
        }
        if stage == 0 {
            // At first, a typical excess carries a variable across its box.
            let boxes: f64 = variables.iter().map(|variable| variable.high - variable.low).sum();
            newton.sigma = boxes / excesses.iter().map(|it| it.abs()).sum::<f64>().max(1e-100);
        } else if !is_last {
            newton.sigma *= SIGMA_GROWTH;
        }

        // A variable sits a stage out if it is held at a bound by more than scores lately drift.
        let drift =
            |index: usize| before.get(index).map_or(f64::INFINITY, |it| it - excesses[index]);
        let typical =
            (0..excesses.len()).map(|it| drift(it).abs()).sum::<f64>() / excesses.len() as f64;
        let mut movers: Vec<Mover> = (pairs().enumerate())
            .filter(|&(index, (variable, excess))| {
                !is_held(variable, excess) || excess.abs() <= 2.0 * (typical + drift(index).abs())
            })
            .map(|(index, (&variable, excess))| {
                let unclipped = variable.value + newton.sigma * excess;
                Mover { variable, index, unclipped, change: 0.0 }
            })
            .collect();
        newton.advance(&mut movers, 0.0);
        for steps in 0..MOST_STEPS_PER_STAGE {
            let gradient = newton.gradient();
            let free = movers.iter().map(|mover| &mover.variable).filter(|it| it.is_free());
            let direction = newton.hessian.direction(newton.sigma, free, &gradient);
            let moved =
                |mover: &Mover| (mover.variable.value - variables[mover.index].value).powi(2);
            let is_solved = match is_last {
                true => newton.error(longest) <= tolerance / 8.0,
                false => {
                    let progress = movers.iter().map(moved).sum::<f64>() / newton.sigma;
                    steps > 0 && -dot(&gradient, &direction) <= 0.01 * progress
                }
            };
            if is_solved || stop.has_fired() || !newton.step(&mut movers, &direction) {
                break;
            }
        }
        movers.iter().for_each(|mover| variables[mover.index] = mover.variable);
    }
    levels.copy_from_slice(&newton.unknowns[width..]);
}

impl Newton<'_, '_> {
    fn excesses(&self, variables: &[Variable]) -> Vec<f64> {
        let mut excesses = vec![0.0; variables.len()];
        excesses.par_chunks_mut(TASK).zip(variables.par_chunks(TASK)).for_each(
            |(out, variables)| {
                dispatch!(simd_level(), _ => for (out, variable) in out.iter_mut().zip(variables) {
                    *out = variable.target - self.design.dot(variable, &self.unknowns);
                });
            },
        );
        excesses
    }

    fn gradient(&self) -> Vec<f64> {
        let weights = self.unknowns[..self.design.width()].iter().chain(&[0.0; 2]);
        weights.zip(&*self.sums).map(|(weight, sum)| weight - sum).collect()
    }

    /// How far a score can move when the variables' own weights replace the unknowns.
    fn error(&self, longest: f64) -> f64 {
        let gradient = self.gradient();
        let (weights, surplus) = gradient.split_at(self.design.width());
        (dot(weights, weights).sqrt() + (surplus[0].abs() + surplus[1].abs()) * longest) * longest
    }

    /// Moves the variables as far as `step` along the direction takes them.
    fn advance(&mut self, movers: &mut [Mover], step: f64) {
        dispatch!(simd_level(), _ => for Mover { variable, unclipped, change, .. } in movers {
            *unclipped -= step * self.sigma * *change;
            let (value, was_free) = (variable.clip(*unclipped), variable.is_free());
            if value != variable.value {
                self.design.add_to(variable, value - variable.value, self.sums);
                variable.value = value;
                if variable.is_free() != was_free {
                    self.hessian.toggle(variable);
                }
            }
        });
    }

    /// Moves to near the lowest point along `direction`, and tells whether that was any distance.
    fn step(&mut self, movers: &mut [Mover], direction: &[f64]) -> bool {
        let (design, sigma) = (self.design, self.sigma);
        movers.par_chunks_mut(TASK).for_each(|movers| {
            dispatch!(simd_level(), _ => for mover in movers {
                mover.change = design.dot(&mover.variable, direction);
            });
        });
        let square = dot(&direction[..design.width()], &direction[..design.width()]);
        let first_slope = dot(&self.gradient(), direction);
        // The slope is piecewise linear and never falls, so Newton's method in a bracket finds its zero.
        let (mut short, mut long, mut step) = (0.0, f64::INFINITY, 1.0);
        for _ in 0..60 {
            let (mut slope, mut curvature) = (first_slope + step * square, square);
            for Mover { variable, unclipped, change, .. } in &*movers {
                let unclipped = unclipped - step * sigma * change;
                let value = variable.clip(unclipped);
                slope -= (value - variable.value) * change;
                curvature += if value == unclipped { sigma * change * change } else { 0.0 };
            }
            if slope.abs() <= 0.05 * first_slope.abs() {
                break;
            }
            *(if slope < 0.0 { &mut short } else { &mut long }) = step;
            step = match step - slope / curvature {
                guess if short < guess && guess < long => guess,
                _ if long.is_finite() => (short + long) / 2.0,
                _ => 2.0 * step,
            };
        }
        let is_progress = first_slope < 0.0 && step.is_finite();
        if is_progress {
            self.unknowns.iter_mut().zip(direction).for_each(|(it, change)| *it += step * change);
            self.advance(movers, step);
        }
        is_progress
    }
}
