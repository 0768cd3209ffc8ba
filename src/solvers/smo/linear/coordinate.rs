//! Dual coordinate descent with shrinking (Hsieh et al., 2008). The sum constraints, which that
//! method lacks, are met through an augmented Lagrangian whose multipliers are the levels.

use fearless_simd::dispatch;
use rand::seq::SliceRandom;

use super::Relaxed;
use crate::base::{Stop, random};
use crate::ops::simd_level;

/// Past this, Newton's method is the quicker.
pub const MOST_ROWS_PER_COLUMN: usize = 64;
/// It gives up after the work of this many passes over all variables.
const MOST_PASSES: usize = 300;

/// Tells whether it reached the optimum.
pub fn descend(relaxed: &mut Relaxed<'_>, tolerance: f64, stop: &Stop) -> bool {
    let Relaxed { design, variables, sums, levels } = relaxed;
    let (points, width, count) = (design.0, design.width(), variables.len());
    let squares = variables.iter().map(|variable| points.squares[variable.point as usize]);
    let penalty = (squares.sum::<f64>() / count as f64 / 16.0).max(f64::MIN_POSITIVE);
    let mut order = random::stream(0, "coordinate descent", 0);
    let (mut active, mut last_worst, mut work) = (count, f64::INFINITY, 0);
    while work < MOST_PASSES * count && !stop.has_fired() {
        variables[..active].shuffle(&mut order);
        let (was_whole, mut worst, mut index) = (active == count, 0.0f64, 0);
        work += active.max(count / 64).max(1);
        dispatch!(simd_level(), _ => while index < active {
            let variable = &mut variables[index];
            let (point, group) = (variable.point as usize, usize::from(variable.group));
            let level = levels[group] + penalty * sums[width + group];
            let excess = variable.target - points.dot(point, &sums[..width]) - level;
            let is_held = variable.value == if excess > 0.0 { variable.high } else { variable.low };
            if is_held && excess.abs() > last_worst {
                active -= 1;
                variables.swap(index, active);
                continue;
            }
            if !is_held {
                worst = worst.max(excess.abs());
                let value = variable.clip(variable.value + excess / (points.squares[point] + penalty));
                let change = value - std::mem::replace(&mut variable.value, value);
                design.add_to(variable, change, sums);
            }
            index += 1;
        });
        for (level, surplus) in levels.iter_mut().zip(&sums[width..]) {
            *level += penalty * surplus;
            worst = worst.max((penalty * surplus).abs());
        }
        match worst <= tolerance / 3.0 {
            true if was_whole => return true,
            true => active = count,
            false => {}
        }
        last_worst = worst.max(tolerance);
    }
    false
}
