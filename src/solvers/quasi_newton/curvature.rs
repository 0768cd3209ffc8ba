//! Which part of the Hessian is worth estimating, and the steps that an estimate gives.

use ndarray::{Array2, aview1};
use rayon::prelude::*;

use super::hessian::Rows;
use super::objective::{Objective, Point};
use crate::ops::linear::{FastPasses, MOST_FACTORED};
use crate::ops::vector::{add_scaled, difference, dot};
use crate::solvers::cholesky::Cholesky;
use crate::solvers::lasso::Lasso;

/// The most variables in a proximal Newton step, which factors its support several times.
const MOST_WORKING: usize = 640;
/// The most values in all of a search's factors.
pub const MOST_FACTOR_VALUES: usize = 1 << 25;

/// The blocks along the Hessian's diagonal that an estimate would cover.
pub struct Plan {
    blocks: Vec<Vec<usize>>,
    /// Rows in each block's sample.
    rows: usize,
    /// What the estimate would cost, counted in passes.
    pub passes: f64,
}

/// How carefully to estimate.
#[derive(Clone, Copy)]
pub struct Care {
    /// Whether passes are in f64.
    pub exact: bool,
    /// A factor on the size of samples.
    pub richness: f64,
}

impl Plan {
    /// `None` if no block would be small enough to factor.
    pub fn new(objective: &Objective<'_>, at: &Point, care: Care) -> Option<Self> {
        let outputs = 0..objective.outputs();
        if objective.penalty.l1 > 0.0 {
            return Some(Self::of(objective, vec![working_set(objective, at)?], care));
        }
        let size = objective.terms.len();
        if size > MOST_FACTORED || outputs.len() * size * size / 2 > MOST_FACTOR_VALUES {
            return None;
        }
        let blocks: Vec<Vec<usize>> =
            outputs.map(|it| objective.variables_of(it).collect()).collect();
        // Blocks by class converge in some tens of passes, so one joint block must cost no more.
        let most_passes = if care.exact { 100.0 } else { 12.0 };
        let joint = (blocks.len() * size <= MOST_FACTORED)
            .then(|| Self::of(objective, vec![blocks.concat()], care));
        Some(
            joint
                .filter(|it| it.passes <= most_passes)
                .unwrap_or_else(|| Self::of(objective, blocks, care)),
        )
    }

    /// The costs are rough seconds on one core. They never depend on the machine, so fits repeat.
    fn of(objective: &Objective<'_>, blocks: Vec<Vec<usize>>, care: Care) -> Self {
        let design = objective.design;
        let [rows, terms, outputs, size, count] =
            [design.rows(), design.terms(), objective.outputs(), blocks[0].len(), blocks.len()]
                .map(|it| it as f64);
        let over_rows = match design.listed_terms() {
            None if care.exact => rows * (terms * (0.5 + 0.3 * outputs) + 15.0 * outputs),
            _ => 1e9 * FastPasses::core_seconds(design, 1),
        };
        let per_sampled_row = match design.listed_terms() {
            Some(listed) => 2.0 * listed + (listed * size / terms).powi(2),
            None => 1.5 * terms + 0.02 * size * size,
        };
        let pass = over_rows + 30.0 * terms * outputs + 1e4;
        let per_variable = (0.3 * pass / (count * size * per_sampled_row)).clamp(6.0, 32.0);
        let sampled = (per_variable * care.richness * size).max(256.0).min(rows);
        let estimate =
            count * (sampled * per_sampled_row + 0.02 * size.powi(3)) + 2.0 * rows * outputs;
        Self { blocks, rows: sampled as usize, passes: estimate / pass }
    }

    /// Whether the estimate would be the Hessian itself.
    pub fn is_whole(&self, objective: &Objective<'_>) -> bool {
        self.blocks.len() == 1 && self.rows == objective.design.rows()
    }

    /// `usual` is the loss's usual curvature along a variable.
    pub fn estimate(
        self,
        objective: &Objective<'_>,
        mut residuals: Vec<f32>,
        care: Care,
        usual: f64,
    ) -> Curvature {
        // Damping keeps the gradient's rounding from sending steps along flat directions.
        let damping = if care.exact { 1e-12 } else { 1e-6 };
        let (design, terms) = (objective.design, objective.design.terms());
        if !care.exact {
            temper(&mut residuals, objective.outputs());
        }
        let rows = Rows { design, residuals: &residuals };
        let hessian = |variables: &[usize]| {
            let outputs = variables[0] / terms..variables[variables.len() - 1] / terms + 1;
            let sample = rows.sample(self.rows, outputs.clone(), objective.lengths);
            let mut hessian = rows.hessian(&sample, variables);
            if outputs.len() > 1 {
                fill_flat_directions(objective, variables, &mut hessian);
            }
            for (value, variable) in hessian.diag_mut().iter_mut().zip(variables) {
                *value += objective.l2[variable % terms] + damping * (*value + 1e-3 * usual);
            }
            hessian
        };
        if objective.penalty.l1 > 0.0 {
            let variables = self.blocks.concat();
            return Curvature::Working(Working { hessian: hessian(&variables), variables });
        }
        let block = |variables: &Vec<usize>| {
            let hessian = hessian(variables);
            let factor = Cholesky::new(hessian.view(), |_| 0.0);
            let shares = (0..variables.len()).map(|j| factor.pivot(j) / hessian[[j, j]]);
            let is_flat = shares.fold(1.0, f64::min) < 30.0 * damping;
            Block { variables: variables.clone(), factor, is_flat }
        };
        Curvature::Blocks(self.blocks.par_iter().map(block).collect())
    }
}

/// Takes no row to be nearly sure of a wrong class. Such a row has a slope but next to no curvature,
/// and where a rare term is its own, Newton's step would be enormous.
fn temper(residuals: &mut [f32], outputs: usize) {
    const MOST: f32 = 0.85;
    if outputs == 1 {
        return residuals.iter_mut().for_each(|residual| *residual = residual.clamp(-MOST, MOST));
    }
    for row in residuals.chunks_exact_mut(outputs) {
        let largest = row.iter().fold(MOST, |largest, residual| residual.abs().max(largest));
        if largest > MOST {
            row.iter_mut().for_each(|residual| *residual *= MOST / largest);
        }
    }
}

/// The variables that are not zero, and those nearest to leaving it, in ascending order.
fn working_set(objective: &Objective<'_>, at: &Point) -> Option<Vec<usize>> {
    let all = (0..objective.outputs()).flat_map(|output| objective.variables_of(output));
    let l1 = |variable: usize| objective.l1[objective.term_of(variable)];
    let (mut working, mut rest): (Vec<_>, Vec<_>) =
        all.partition(|&it| at.x[it] != 0.0 || l1(it) == 0.0);
    let room = MOST_WORKING.checked_sub(working.len())?.min(working.len() / 2 + 64);
    if rest.len() > room {
        let pull = |variable: usize| at.gradient[variable].abs() / l1(variable);
        rest.select_nth_unstable_by(room, |&a, &b| pull(b).total_cmp(&pull(a)));
        rest.truncate(room);
    }
    working.extend(rest);
    working.sort_unstable();
    Some(working)
}

/// Gives curvature to the directions that shift all classes alike, which the search never takes.
fn fill_flat_directions(objective: &Objective<'_>, variables: &[usize], hessian: &mut Array2<f64>) {
    let mut places: Vec<usize> = (0..variables.len()).collect();
    let term = |place: usize| objective.term_of(variables[place]);
    places.retain(|&place| objective.is_balanced(term(place)));
    places.sort_by_key(|&place| term(place));
    for same in places.chunk_by(|&a, &b| term(a) == term(b)) {
        let trace: f64 = same.iter().map(|&place| hessian[[place, place]]).sum();
        for (&i, &j) in same.iter().flat_map(|i| same.iter().map(move |j| (i, j))) {
            hessian[[i, j]] += trace / (same.len() * same.len()) as f64;
        }
    }
}

/// What is known of the Hessian besides its usual diagonal.
pub enum Curvature {
    Unknown,
    Blocks(Vec<Block>),
    Working(Working),
}

pub struct Block {
    variables: Vec<usize>,
    factor: Cholesky,
    /// Whether some direction owes much of its curvature to the damping.
    pub is_flat: bool,
}

/// Multiplies each of `vectors` by the inverse of the blocks.
pub fn invert(blocks: &[Block], vectors: &mut [Vec<f64>]) {
    let solve = |block: &Block| -> Vec<Vec<f64>> {
        let solved = |vector: &Vec<f64>| {
            let mut part = pick(vector, &block.variables);
            block.factor.solve(&mut part);
            part
        };
        vectors.iter().map(solved).collect()
    };
    let least_per_task = (1 << 16) / blocks[0].variables.len().pow(2);
    let solved: Vec<_> = blocks.par_iter().with_min_len(least_per_task.max(1)).map(solve).collect();
    for (block, parts) in blocks.iter().zip(solved) {
        for (vector, part) in vectors.iter_mut().zip(parts) {
            block
                .variables
                .iter()
                .zip(part)
                .for_each(|(&variable, value)| vector[variable] = value);
        }
    }
}

/// Multiplies each of `vectors` by the inverse of the Hessian that uncorrelated terms would have.
///
/// It is diagonal once the terms are centred. Without that, the intercept could trade places with a
/// set of indicators only very slowly.
pub fn invert_usual(objective: &Objective<'_>, usual: f64, vectors: &mut [Vec<f64>]) {
    const LEAST_VARIANCE: f64 = 0.01;
    let (means, l2) = (&objective.design.means()[1..], &objective.l2[1..]);
    let outputs = vectors.par_iter_mut().flat_map(|it| it.par_chunks_mut(1 + means.len()));
    outputs.for_each(|output| {
        let (intercept, slopes) = output.split_first_mut().expect("there is an intercept");
        for ((slope, mean), l2) in slopes.iter_mut().zip(means).zip(l2) {
            let variance = (1.0 - mean * mean).max(LEAST_VARIANCE);
            *slope = (*slope - mean * *intercept) / (usual * variance + l2);
        }
        *intercept = *intercept / usual - dot(slopes, means);
    });
}

/// The Hessian over a working set, for proximal Newton steps.
pub struct Working {
    variables: Vec<usize>,
    hessian: Array2<f64>,
}

impl Working {
    /// The step to the minimum of the quadratic model plus the L1 penalty, unless variables outside
    /// the set have more to gain than those inside.
    pub fn step(&self, objective: &Objective<'_>, at: &Point) -> Option<Vec<f64>> {
        let steepest = objective.steepest(at);
        let inside = pick(&steepest, &self.variables);
        if dot(&steepest, &steepest) > 2.0 * dot(&inside, &inside) {
            return None;
        }
        let l1: Vec<f64> =
            self.variables.iter().map(|&it| objective.l1[objective.term_of(it)]).collect();
        let (x, gradient) = (pick(&at.x, &self.variables), pick(&at.gradient, &self.variables));
        let mut lasso =
            Lasso { hessian: &self.hessian, l1: &l1, x, gradient, stop: objective.design.stop() };
        let gains =
            inside.iter().zip(self.hessian.diag()).map(|(slope, curve)| slope * slope / curve);
        lasso.minimise(1e-6 * gains.fold(1e-14 * at.value, f64::max));
        let mut step = vec![0.0; at.x.len()];
        self.variables.iter().zip(lasso.x).for_each(|(&it, value)| step[it] = value - at.x[it]);
        Some(step)
    }

    /// The BFGS update for a step that has been taken.
    pub fn learn(&mut self, from: &Point, to: &Point) {
        let gap = |a, b| difference(&pick(a, &self.variables), &pick(b, &self.variables));
        let (step, change) = (gap(&to.x, &from.x), gap(&to.gradient, &from.gradient));
        let expected = self.hessian.dot(&aview1(&step)).to_vec();
        let (found, modelled) = (dot(&step, &change), dot(&step, &expected));
        if modelled.is_normal() && found > 0.01 * modelled && modelled > 0.01 * found {
            let cells = self.hessian.as_slice_mut().expect("the matrix is in standard layout");
            for (i, row) in cells.chunks_exact_mut(step.len()).enumerate() {
                add_scaled(row, change[i] / found, &change);
                add_scaled(row, -expected[i] / modelled, &expected);
            }
        }
    }
}

pub fn pick(all: &[f64], variables: &[usize]) -> Vec<f64> {
    variables.iter().map(|&variable| all[variable]).collect()
}
