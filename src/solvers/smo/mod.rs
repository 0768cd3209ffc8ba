//! Sequential minimal optimisation for every kind of support vector machine.
//!
//! Each point has a positive variable in `[0, c * weight]` and a negative one in `[-c * weight, 0]`,
//! either of which may have no weight. With `b` the sum of a point's two, it minimises
//!
//! ```text
//! 1/2 b'Kb - targets'b + epsilon * sum(|variables|)
//! ```
//!
//! keeping the sum of all variables at zero or, for the nu formulations, the sum on each side fixed.
//! A variable's *score* is its point's residual, less `epsilon` on the positive side and plus it on
//! the negative. The optimum is where none that can rise outscores one that can fall.
//!
//! Pairs are chosen by second-order gain (Fan, Chen and Lin, 2005) inside a working set, which is
//! renewed each round from the worst offenders (as in Wen et al., 2018). All problems advance
//! together, so that they share kernel values and fill a GPU.

mod linear;
mod narrowing;
mod state;
mod subproblem;
mod working_set;

use std::cmp::Reverse;
use std::ops::Range;

use rayon::prelude::*;

use crate::base::Result;
use crate::device::Device;
use crate::ops::kernel::{Function, Measure, Points, Term, Values};
use crate::ops::smo_round::{Job, Moves, Rounds, with_rounds};
use state::State;

/// One problem, or a path of them that differ in `c`.
pub struct Problem {
    /// The points that take part, as whole classes. Its *places* count through them in order.
    pub classes: Vec<Range<usize>>,
    /// Per place.
    pub targets: Vec<f64>,
    /// Per place, for its positive and its negative variable.
    pub weights: Vec<[f64; 2]>,
    pub function: Function,
    pub epsilon: f64,
    /// For the nu formulations, each side's total size per unit of `c`.
    pub side_total: Option<f64>,
    /// Whether the tolerance is relative to the margin, which nu-SVC leaves free.
    pub free_margin: bool,
    pub tolerance: f64,
    /// Ascending. Each solution is the start for the next.
    pub path: Vec<f64>,
    /// Whether solutions carry their residuals.
    pub wants_residuals: bool,
}

/// The solution at one `c`.
#[derive(Clone, Debug)]
pub struct Solution {
    pub terms: Vec<Term>,
    /// The score that free variables have, on the positive and on the negative side.
    pub levels: [f64; 2],
    /// Per place, if they were wanted.
    pub residuals: Vec<f64>,
    /// Why it is not the optimum, if it is not.
    pub unconverged: Option<String>,
}

/// Each problem's solutions along its path. `classes` cover the points in order. The functions are
/// all Gaussian, all of products, or all linear. Problems are made a wave at a time, as memory allows.
pub fn solve(
    device: &Device,
    points: &Points,
    classes: &[Range<usize>],
    functions: &[Function],
    problems: impl Iterator<Item = Problem> + Clone,
) -> Result<Vec<Vec<Solution>>> {
    let is_linear = functions.iter().all(|&function| function == Function::Identity);
    let values = Values::shared_by(functions.iter().copied(), points);
    // A kernel too sharp to take its distances from products cannot take its points from them.
    let narrow = (values.measure != Measure::Square).then(|| narrowing::narrowed(points)).flatten();
    let points = narrow.as_ref().unwrap_or(points);
    with_rounds(device, points, classes, (!is_linear).then_some(values), |rounds| {
        let (mut problems, mut solved) = (problems.clone().peekable(), Vec::new());
        while let Some(first) = problems.next() {
            let mut places = first.targets.len();
            let mut wave = vec![first];
            while let Some(next) =
                problems.next_if(|next| places + next.targets.len() <= rounds.most_places())
            {
                places += next.targets.len();
                wave.push(next);
            }
            solved.extend(solve_wave(rounds, points, values, &wave, device)?);
        }
        Ok(solved)
    })
}

fn solve_wave(
    rounds: &mut dyn Rounds,
    points: &Points,
    values: Values,
    wave: &[Problem],
    device: &Device,
) -> Result<Vec<Vec<Solution>>> {
    let mut states: Vec<State<'_>> = wave
        .iter()
        .map(|problem| State::new(problem, points, values, rounds.most_working_set()))
        .collect();
    const MOST_KEPT_BYTES: u64 = 128 << 20;
    let (stop, mut room) = (device.stop(), MOST_KEPT_BYTES.min(device.memory() / 8) as usize);
    let mut by_size: Vec<_> = states.iter_mut().collect();
    by_size.sort_by_key(|state| Reverse(state.problem.targets.len()));
    by_size.into_iter().for_each(|state| state.claim(&mut room));
    let jobs: Vec<Job<'_>> = (wave.iter().zip(&states))
        .map(|(problem, state)| Job {
            classes: &problem.classes,
            targets: &problem.targets,
            function: problem.function,
            buckets: state.buckets(),
        })
        .collect();
    rounds.start(&jobs);

    let mut solved = vec![Vec::new(); wave.len()];
    for stage in 0..wave.iter().map(|problem| problem.path.len()).max().unwrap_or(0) {
        let on_path =
            |state: &mut State<'_>| state.problem.path.get(stage).map(|&c| state.begin(c));
        let mut moves: Vec<Option<Moves>> = states.par_iter_mut().map(on_path).collect();
        while moves.iter().any(Option::is_some) {
            stop.check()?;
            let leaders = rounds.round(&moves)?;
            for (job, state) in
                states.iter_mut().enumerate().filter(|(job, _)| moves[*job].is_some())
            {
                state.refresh(|place| rounds.residual_at_hand(job, place));
            }
            (states.par_iter_mut().zip(&mut moves).zip(&leaders).with_max_len(1)).for_each(
                |((state, moves), leaders)| {
                    *moves = moves.take().and_then(|_| state.advance(leaders, stop))
                },
            );
        }
        let mut residuals = if wave.iter().any(|problem| problem.wants_residuals) {
            rounds.residuals()?
        } else {
            Vec::new()
        };
        for (job, state) in
            states.iter().enumerate().filter(|(_, state)| stage < state.problem.path.len())
        {
            let residuals = if state.problem.wants_residuals {
                std::mem::take(&mut residuals[job])
            } else {
                Vec::new()
            };
            solved[job].push(state.solution(residuals));
        }
    }
    Ok(solved)
}

impl Problem {
    /// The point at a place.
    fn point(&self, place: usize) -> usize {
        match place.checked_sub(self.classes[0].len()) {
            None => self.classes[0].start + place,
            Some(past) => self.classes[1].start + past,
        }
    }

    /// What a side adds to a residual to make a score.
    fn shift(&self, side: usize) -> f64 {
        [-self.epsilon, self.epsilon][side]
    }

    /// The sum constraint that a side is under.
    fn group(&self, side: usize) -> usize {
        if self.side_total.is_some() { side } else { 0 }
    }

    /// A variable's lowest and highest value.
    fn bounds(&self, c: f64, place: usize, side: usize) -> (f64, f64) {
        let size = c * self.weights[place][side];
        [(0.0, size), (-size, 0.0)][side]
    }
}
