//! A genetic search with tournament selection, uniform crossover and mutation.
//!
//! The parents of each generation are the best points of all earlier ones, so nothing good is lost.
//! Equal scores go to the earlier trial.

use std::collections::HashSet;

use rand::RngExt;
use rand_distr::StandardNormal;

use super::{Dimension, Point, Trial, below, draw, sample, size};
use crate::base::Result;
use crate::base::random::Generator;

/// The budget is spread over this many generations, where the population's bounds allow.
const GENERATIONS: usize = 8;
const LEAST_POPULATION: usize = 5;
const MOST_POPULATION: usize = 40;
/// The usual length of a mutation along an ordered dimension, as a share of its choices.
const STEP: f64 = 0.12;
/// A child that is still no new point after this many mutations is drawn afresh.
const MOST_MUTATIONS: usize = 16;

/// Tries `budget` points, or all if there are fewer, and returns them in the order tried.
///
/// `score` takes a generation, and gives each point's score or `None` for one that cannot be scored.
pub fn genetic(
    space: &[Dimension],
    budget: usize,
    random: &mut Generator,
    mut score: impl FnMut(&[Point]) -> Result<Vec<Option<f64>>>,
) -> Result<Vec<Trial>> {
    let budget = budget.min(size(space));
    let population = (budget / GENERATIONS).clamp(LEAST_POPULATION, MOST_POPULATION);
    // A wide start keeps the search from settling on the first hill that it finds.
    let mut generation = sample(space, (2 * population).min(budget.div_ceil(2)), random);
    let mut seen: HashSet<Point> = generation.iter().cloned().collect();
    let (mut trials, mut parents) = (Vec::new(), Vec::<Trial>::new());
    while !generation.is_empty() {
        let scores = score(&generation)?;
        for (point, score) in generation.into_iter().zip(scores) {
            trials.push(Trial { point: point.clone(), score });
            parents.push(Trial { point, score });
        }
        let merit = |trial: &Trial| trial.score.unwrap_or(f64::NEG_INFINITY);
        parents.sort_by(|a, b| merit(b).total_cmp(&merit(a)));
        parents.truncate(population);
        generation = (0..population.min(budget - trials.len()))
            .map(|_| new_child(space, &parents, &mut seen, random))
            .collect();
    }
    Ok(trials)
}

/// A point that is not yet among those `seen`, bred from `parents`, which come best first.
fn new_child(
    space: &[Dimension],
    parents: &[Trial],
    seen: &mut HashSet<Point>,
    random: &mut Generator,
) -> Point {
    let mut select = || below(parents.len(), random).min(below(parents.len(), random));
    let (mother, father) = (&parents[select()].point, &parents[select()].point);
    let inherit = |(&a, &b): (&usize, &usize)| if random.random() { a } else { b };
    let mut child: Point = mother.iter().zip(father).map(inherit).collect();
    for attempt in 0.. {
        match attempt < MOST_MUTATIONS {
            true => mutate(space, &mut child, random),
            false => child = draw(space, random),
        }
        if seen.insert(child.clone()) {
            break;
        }
    }
    child
}

/// Changes one dimension on average.
fn mutate(space: &[Dimension], point: &mut Point, random: &mut Generator) {
    for (choice, &Dimension { choices, is_ordered }) in point.iter_mut().zip(space) {
        if choices == 1 || below(space.len(), random) > 0 {
            continue;
        }
        *choice = if is_ordered {
            let step = random.sample::<f64, _>(StandardNormal) * STEP * choices as f64;
            let step = step.abs().ceil().copysign(step);
            choice.saturating_add_signed(step as isize).min(choices - 1)
        } else {
            (*choice + 1 + below(choices - 1, random)) % choices
        };
    }
}
