//! One problem's variables, and what it does with each round's leaders.

use std::ops::RangeInclusive;

use super::subproblem::Subproblem;
use super::working_set::{Extremes, Member, renew};
use super::{Problem, Solution, linear};
use crate::base::Stop;
use crate::ops::kernel::{Among, Function, Points, Term, Values, balanced};
use crate::ops::smo_round::{Leaders, Moves};

/// Rounding noise in the decision values past which a solution is not vouched for, in margins.
const MOST_NOISE: f64 = 0.1;

pub struct State<'a> {
    pub problem: &'a Problem,
    points: &'a Points,
    values: Values,
    c: f64,
    /// Per place, its positive and its negative variable.
    variables: Vec<[f64; 2]>,
    members: Vec<Member>,
    /// The members' kernel matrix, if it is kept from round to round.
    among: Option<Among>,
    keeps_matrix: bool,
    /// The working set grows within this range, so as to hold the free variables.
    set_sizes: RangeInclusive<usize>,
    /// How many variables lie strictly between their bounds.
    free: usize,
    extremes: Extremes,
    rounds: usize,
    steps_left: usize,
    unconverged: Option<String>,
}

impl<'a> State<'a> {
    pub fn new(
        problem: &'a Problem,
        points: &'a Points,
        shared: Values,
        most_set_size: usize,
    ) -> Self {
        let variables = problem.weights.iter().flatten().filter(|&&weight| weight > 0.0).count();
        // A working set's own matrix should cost less than the lines that its moves will need.
        let share =
            |parts: usize| (variables / parts).next_multiple_of(64).clamp(128, most_set_size);
        let set_sizes = if variables <= 256 { 256..=256 } else { share(32)..=share(6) };
        Self {
            problem,
            points,
            values: Values { stored: problem.function, ..shared },
            c: 0.0,
            variables: vec![[0.0; 2]; problem.targets.len()],
            members: Vec::new(),
            among: None,
            keeps_matrix: false,
            set_sizes,
            free: 0,
            extremes: Extremes::default(),
            rounds: 0,
            steps_left: 0,
            unconverged: None,
        }
    }

    pub fn buckets(&self) -> usize {
        *self.set_sizes.start()
    }

    /// Keeps the working set's matrix between rounds, if its largest fits the `room` that is left.
    pub fn claim(&mut self, room: &mut usize) {
        let size = (*self.set_sizes.end()).min(2 * self.variables.len());
        if let Some(left) = room.checked_sub(Among::bytes(self.points, size)) {
            (*room, self.keeps_matrix) = (left, true);
        }
    }

    /// Moves to a feasible start for a new `c`.
    pub fn begin(&mut self, c: f64) -> Moves {
        let (problem, places) = (self.problem, self.variables.len());
        let mut start = self.variables.clone();
        match problem.side_total {
            Some(total) if self.c == 0.0 => {
                for (side, sign) in [1.0, -1.0].into_iter().enumerate() {
                    let mut left = c * total;
                    for (variables, weights) in start.iter_mut().zip(&problem.weights) {
                        let size = left.min(c * weights[side]);
                        (variables[side], left) = (sign * size, left - size);
                    }
                }
            }
            // A side's total grows with c, so its variables must too.
            Some(_) => self.rescale(&mut start, c),
            None => {}
        }
        self.c = c;
        (self.rounds, self.unconverged) = (0, None);
        self.steps_left = (20_000 * places).clamp(1_000_000, 20_000_000 + 200 * places);
        self.jump_to(start)
    }

    fn rescale(&self, variables: &mut [[f64; 2]], c: f64) {
        for (variables, weights) in variables.iter_mut().zip(&self.problem.weights) {
            for (variable, weight) in variables.iter_mut().zip(weights) {
                // Written so that a variable at its bound lands exactly on the new one.
                *variable = if *variable == 0.0 {
                    0.0
                } else {
                    *variable / (self.c * weight) * (c * weight)
                };
            }
        }
    }

    fn jump_to(&mut self, variables: Vec<[f64; 2]>) -> Moves {
        let before = std::mem::replace(&mut self.variables, variables);
        self.members.clear();
        self.free = self.count_free((0..before.len()).flat_map(|place| [(place, 0), (place, 1)]));
        self.moves(before.iter().enumerate().map(|(place, before)| (place, before[0] + before[1])))
    }

    /// The moves that bring places from the given coefficients to their present ones.
    fn moves(&self, before: impl Iterator<Item = (usize, f64)>) -> Moves {
        let (mut terms, mut freedoms) = (Vec::new(), Vec::new());
        for (place, before) in before {
            let coefficient = self.coefficient(place) - before;
            if coefficient != 0.0 {
                terms.push(Term { point: self.problem.point(place) as u32, coefficient });
            }
            freedoms.push((place as u32, self.freedom(place, 0) | self.freedom(place, 1) << 2));
        }
        Moves { terms: balanced(terms), freedoms }
    }

    fn coefficient(&self, place: usize) -> f64 {
        self.variables[place][0] + self.variables[place][1]
    }

    /// Bit 0 if the variable can rise, and bit 1 if it can fall.
    fn freedom(&self, place: usize, side: usize) -> u8 {
        let ((low, high), value) =
            (self.problem.bounds(self.c, place, side), self.variables[place][side]);
        u8::from(value < high) | u8::from(value > low) << 1
    }

    fn count_free(&self, variables: impl Iterator<Item = (usize, usize)>) -> usize {
        variables.filter(|&(place, side)| self.freedom(place, side) == 3).count()
    }

    /// Replaces the working set's running residuals with the device's, where it has them at hand.
    pub fn refresh(&mut self, residual: impl Fn(usize) -> Option<f64>) {
        self.members
            .iter_mut()
            .for_each(|member| member.residual = residual(member.place).unwrap_or(member.residual));
    }

    /// Works on the leaders. `None` means that this `c` is finished.
    pub fn advance(&mut self, leaders: &Leaders, stop: &Stop) -> Option<Moves> {
        let problem = self.problem;
        self.extremes = Extremes::among(problem, leaders);
        let (gap, tolerance) = (self.extremes.gap(), self.tolerance());
        if gap <= tolerance {
            return None;
        }
        if self.steps_left == 0 || !gap.is_finite() {
            self.unconverged = Some(format!(
                "SMO stopped with an optimality gap of {gap:.2e}; scale the columns or lower `c`"
            ));
            return None;
        }
        self.rounds += 1;
        if problem.function == Function::Identity
            && linear::is_due(self.points, self.variables.len(), self.rounds)
        {
            let closer = linear::approach(
                problem,
                self.points,
                self.c,
                &self.variables,
                self.extremes.levels(problem),
                tolerance,
                stop,
            );
            return Some(self.jump_to(closer));
        }

        let set_size = (self.free * 3 / 2)
            .next_multiple_of(64)
            .clamp(*self.set_sizes.start(), *self.set_sizes.end());
        let mut members = std::mem::take(&mut self.members);
        renew(&mut members, problem, leaders, &self.extremes, set_size, |member| {
            self.freedom(member.place, member.side) == 3
        });
        let mut before: Vec<(usize, f64)> =
            members.iter().map(|member| (member.place, self.coefficient(member.place))).collect();
        before.sort_unstable_by_key(|entry| entry.0);
        before.dedup_by_key(|entry| entry.0);

        let chosen: Vec<u32> =
            members.iter().map(|member| problem.point(member.place) as u32).collect();
        let among = Among::new(self.among.take(), self.points, chosen, self.values);
        let mut subproblem = Subproblem::new(
            problem,
            self.c,
            &self.variables,
            &members,
            self.extremes.levels(problem),
            among.matrix(),
        );
        // Polishing a working set is wasted while others still have much to change.
        let polish = if set_size >= 2 * self.variables.len() { 0.001 } else { 0.1 };
        let wanted = (polish * gap).max(0.5 * tolerance);
        let steps = subproblem.solve(wanted, (100 * set_size).min(self.steps_left));
        // A round costs a pass over the points, however few steps it made.
        self.steps_left =
            if steps == 0 { 0 } else { self.steps_left.saturating_sub(steps.max(set_size)) };
        self.free -= self.count_free(members.iter().map(|member| (member.place, member.side)));
        subproblem.store(&mut self.variables, &mut members);
        self.free += self.count_free(members.iter().map(|member| (member.place, member.side)));
        (self.members, self.among) = (members, self.keeps_matrix.then_some(among));
        Some(self.moves(before.into_iter()))
    }

    fn tolerance(&self) -> f64 {
        let [positive, negative] = self.extremes.levels(self.problem);
        let margin = if self.problem.free_margin {
            ((negative - positive) / 2.0).clamp(1e-3, 1.0)
        } else {
            1.0
        };
        // Residuals in f32 cannot be told apart more finely than this.
        (self.problem.tolerance * margin)
            .max(4.0 * f64::from(f32::EPSILON) * positive.abs().max(negative.abs()))
    }

    pub fn solution(&self, residuals: Vec<f64>) -> Solution {
        let terms = self.moves((0..self.variables.len()).map(|place| (place, 0.0))).terms;
        let unconverged = self.unconverged.clone().or_else(|| self.rounding_trouble(&terms));
        Solution { terms, levels: self.extremes.levels(self.problem), residuals, unconverged }
    }

    /// Kernel values are f32, so huge terms that cancel leave only noise. Linear weights are f64.
    fn rounding_trouble(&self, terms: &[Term]) -> Option<String> {
        let function = self.problem.function;
        let size = |term: &Term| {
            (term.coefficient * function.size_at(self.points.squares[term.point as usize])).powi(2)
        };
        // The typical decision value is noisier than at a short point and less so than at the longest.
        let mut sizes: Vec<f64> = terms.iter().map(size).collect();
        let typical = if sizes.is_empty() {
            0.0
        } else {
            *sizes.select_nth_unstable_by(terms.len() / 2, f64::total_cmp).1
        };
        let noise = f64::from(f32::EPSILON) / 2.0 * (typical * terms.len() as f64).sqrt();
        let [positive, negative] = self.extremes.levels(self.problem);
        let margin = match self.problem.free_margin {
            true => (negative - positive) / 2.0,
            false => self
                .problem
                .targets
                .iter()
                .fold(0.0, |largest: f64, target| largest.max(target.abs())),
        };
        (function != Function::Identity && noise > MOST_NOISE * margin.max(0.0))
            .then(|| "rounding in the kernel values outweighs the margin; scale the columns, or lower `c` or raise `nu`".into())
    }
}
