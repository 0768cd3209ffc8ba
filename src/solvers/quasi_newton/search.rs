//! One penalty's way to its minimum. It asks for a point, and is handed the evaluation.

use super::curvature::{self, Care, Curvature, MOST_FACTOR_VALUES, Plan, pick};
use super::history::{History, MOST_PAIRS};
use super::objective::{Objective, Point};
use super::{Ending, Solution};
use crate::ops::linear::{Design, Evaluation, MOST_FACTORED, Query, Response};
use crate::ops::vector::{difference, dot, sum_pairs};

const MOST_PASSES: usize = 5000;
/// A search ends when a full step promises less than this share of the objective.
const TOLERANCE: f64 = 1e-8;
/// The same, for a problem that is finished with care.
const FINE_TOLERANCE: f64 = 1e-13;
/// A search that has run out of precision is at its minimum if a step promises less than this.
const ROUGH_TOLERANCE: f64 = 1e-7;
/// A problem of this many multiplications per pass is finished with care, as that costs nothing.
const SMALL: usize = 1 << 18;
/// An estimate of the Hessian is stale once the objective has fallen by this share.
const STALE: f64 = 0.02;

pub struct Search<'a> {
    objective: Objective<'a>,
    care: Care,
    tolerance: f64,
    /// The best point so far. There is none until the first evaluation at the present precision.
    here: Option<Point>,
    step: Step,
    trial: Vec<f64>,
    /// What to estimate at the trial point, if it is accepted.
    plan: Option<Plan>,
    curvature: Curvature,
    /// The objective and the count of passes when the curvature was estimated.
    estimated_at: (f64, usize),
    history: History,
    /// The loss's usual curvature along a variable, from the last step.
    usual: f64,
    first_value: Option<f64>,
    /// Successive steps that promised less than the tolerance.
    calm: usize,
    passes: usize,
    ending: Option<Ending>,
}

#[derive(Default)]
struct Step {
    direction: Vec<f64>,
    length: f64,
    /// The fall that the slope promises at full length, which is about twice the distance to the
    /// minimum.
    promise: f64,
    /// If not empty, the step keeps to the orthant of the point and this slope's descent.
    steepest: Vec<f64>,
}

impl<'a> Search<'a> {
    pub fn new(objective: Objective<'a>) -> Self {
        let (design, (trial, curvature)) = (objective.design, objective.start());
        let mut search = Self {
            care: Care { exact: false, richness: 1.0 },
            tolerance: TOLERANCE,
            here: None,
            step: Step::default(),
            trial,
            plan: None,
            curvature: Curvature::Unknown,
            estimated_at: (f64::INFINITY, 0),
            history: History::default(),
            usual: curvature * design.total_weight(),
            first_value: None,
            calm: 0,
            passes: 0,
            ending: None,
            objective,
        };
        // Where the rows leave coefficients open, f32's rounding would pick them.
        let is_open =
            search.objective.penalty.is_none() && search.objective.terms.len() > design.rows();
        if is_open {
            search.take_care();
        }
        search.plan = search.due_plan(&search.origin());
        search
    }

    /// Roughly the memory that one search takes.
    pub fn bytes(design: &Design<'_>) -> usize {
        let factored = if design.terms() > MOST_FACTORED { 0 } else { design.terms() };
        let factors = (design.variables() * factored).min(MOST_FACTOR_VALUES);
        let residuals = 2 * design.rows() * design.response().outputs();
        size_of::<f64>() * ((2 * MOST_PAIRS + 16) * design.variables() + factors + residuals)
    }

    pub fn is_active(&self, exact: bool) -> bool {
        self.ending.is_none() && self.care.exact == exact
    }

    pub fn query(&self) -> Query<'_> {
        Query { point: &self.trial, wants_residuals: self.plan.is_some() }
    }

    pub fn solution(self) -> Solution {
        let ending = self.ending.expect("the search has ended");
        Solution { point: self.trial, ending }
    }

    /// Takes the evaluation of the last query.
    pub fn advance(&mut self, mut evaluation: Evaluation) {
        self.passes += 1;
        let residuals = std::mem::take(&mut evaluation.residuals);
        let next = self.objective.point(std::mem::take(&mut self.trial), evaluation);
        self.first_value.get_or_insert(next.value);
        if let Some(here) = self.here.take() {
            let (change, foretold) =
                self.objective.change(&here, &next, if self.care.exact { 1e-11 } else { 1e-6 });
            let descends = foretold < 0.0 && change <= 1e-4 * foretold;
            if !descends {
                return self.shorten(here, foretold / (2.0 * (foretold - change)));
            }
            self.learn(&here, &next);
        }
        if let Some(plan) = self.plan.take() {
            self.estimate(plan, residuals, next.value);
        }
        self.step = self.step_from(&next);
        self.trial = self.step.end(&self.objective, &next);
        let is_calm = self.step.promise <= self.tolerance * self.scale(&next);
        self.calm = if is_calm { self.calm + 1 } else { 0 };
        if self.is_separated(&next) {
            (self.trial, self.ending) = (next.x, Some(Ending::Separable));
        } else if self.passes >= MOST_PASSES {
            self.give_up(next);
        } else if is_calm {
            self.settle(next);
        } else {
            self.plan = self.due_plan(&next);
            self.here = Some(next);
        }
    }

    fn origin(&self) -> Point {
        Point::unevaluated(self.trial.clone())
    }

    /// What tolerances are shares of. The floor is for a loss that can reach zero.
    fn scale(&self, at: &Point) -> f64 {
        at.value.max(1e-6 * self.first_value.unwrap_or(0.0))
    }

    fn learn(&mut self, from: &Point, to: &Point) {
        let (step, change) = (difference(&to.x, &from.x), difference(&to.gradient, &from.gradient));
        match &mut self.curvature {
            Curvature::Working(working) => working.learn(from, to),
            Curvature::Blocks(_) => {}
            Curvature::Unknown => {
                let l2 = |step| sum_pairs(step, &self.objective.l2, |step, l2| l2 * step * step);
                let of_penalty: f64 = step.chunks(self.objective.design.terms()).map(l2).sum();
                let found = (dot(&step, &change) - of_penalty) / dot(&step, &step);
                if found.is_finite() {
                    self.usual = found.clamp(0.3 * self.usual, 3.0 * self.usual).max(1e-100);
                }
            }
        }
        self.history.push(step, change);
    }

    fn estimate(&mut self, plan: Plan, residuals: Vec<f32>, value: f64) {
        self.curvature = Curvature::Unknown;
        self.curvature = plan.estimate(&self.objective, residuals, self.care, self.usual);
        self.estimated_at = (value, self.passes);
        if matches!(self.curvature, Curvature::Blocks(_)) {
            self.history = History::default();
        }
    }

    fn is_stale(&self, value: f64) -> bool {
        matches!(self.curvature, Curvature::Unknown) || value < (1.0 - STALE) * self.estimated_at.0
    }

    /// An estimate that the passes since the last one have paid for, if one would help.
    fn due_plan(&mut self, at: &Point) -> Option<Plan> {
        let plan = Plan::new(&self.objective, at, self.care)?;
        let since = (self.passes + 1 - self.estimated_at.1) as f64;
        let is_stale = self.is_stale(at.value - 0.5 * self.step.promise);
        if is_stale || plan.is_whole(&self.objective) {
            return (since >= plan.passes).then_some(plan);
        }
        // Slow progress under a fresh estimate is the fault of its sample.
        (since >= 12.0 + 3.0 * plan.passes).then(|| {
            self.care.richness *= 2.0;
            plan
        })
    }

    fn step_from(&mut self, at: &Point) -> Step {
        let objective = &self.objective;
        let newton = match &self.curvature {
            Curvature::Unknown => None,
            Curvature::Working(working) => working.step(objective, at),
            Curvature::Blocks(blocks) => {
                Some(self.history.step(&at.gradient, |vectors| curvature::invert(blocks, vectors)))
            }
        };
        let (mut direction, steepest) = match newton {
            Some(direction) => (direction, Vec::new()),
            None => {
                self.curvature = Curvature::Unknown;
                self.diagonal_step(at)
            }
        };
        self.objective.constrain(&mut direction);
        let slope = if steepest.is_empty() {
            dot(&direction, &at.gradient) + self.objective.l1_change(&at.x, &direction)
        } else {
            dot(&direction, &steepest)
        };
        Step { direction, length: 1.0, promise: slope.abs(), steepest }
    }

    /// The L-BFGS step on the Hessian's usual diagonal, and the slope that bounds its orthant.
    fn diagonal_step(&self, at: &Point) -> (Vec<f64>, Vec<f64>) {
        let objective = &self.objective;
        if objective.penalty.l1 == 0.0 {
            let invert = |vectors: &mut _| curvature::invert_usual(objective, self.usual, vectors);
            return (self.history.step(&at.gradient, invert), Vec::new());
        }
        let steepest = objective.steepest(at);
        let free: Vec<usize> =
            (0..at.x.len()).filter(|&it| at.x[it] != 0.0 || steepest[it] != 0.0).collect();
        let l2: Vec<f64> = free.iter().map(|&it| objective.l2[objective.term_of(it)]).collect();
        let mut direction = vec![0.0; at.x.len()];
        if !free.is_empty() {
            let divide = |vectors: &mut [Vec<f64>]| {
                for vector in vectors {
                    vector.iter_mut().zip(&l2).for_each(|(value, l2)| *value /= self.usual + l2);
                }
            };
            let step = self.history.restricted(&free).step(&pick(&steepest, &free), divide);
            free.iter().zip(step).for_each(|(&variable, value)| direction[variable] = value);
        }
        (direction, steepest)
    }

    /// Tries a shorter step. A parabola puts the minimum at `share` of the last one.
    fn shorten(&mut self, here: Point, share: f64) {
        self.step.length *= if share.is_nan() { 0.1 } else { share.clamp(0.1, 0.5) };
        let is_hopeless =
            self.step.length * self.step.promise <= 0.01 * self.tolerance * self.scale(&here);
        if is_hopeless || self.step.length < 1e-20 || self.passes >= MOST_PASSES {
            return self.give_up(here);
        }
        self.trial = self.step.end(&self.objective, &here);
        self.here = Some(here);
    }

    /// Ends the search at this precision, short of its tolerance.
    fn give_up(&mut self, here: Point) {
        let is_near = self.step.promise <= ROUGH_TOLERANCE * self.scale(&here);
        self.trial = here.x;
        if self.tolerance != FINE_TOLERANCE && self.passes < MOST_PASSES {
            self.restart_with_care();
        } else {
            self.ending = Some(if is_near { self.final_ending() } else { Ending::OutOfSteps });
        }
    }

    /// Decides what follows a step that promises less than the tolerance.
    fn settle(&mut self, here: Point) {
        // A rough Hessian can hide a flat direction, so the promise wants a second opinion.
        const WORTH_CHECKING_PASSES: f64 = 20.0;
        const CALM_STEPS: usize = 3;
        if self.is_stale(here.value) && self.step.promise > 0.0 {
            let plan = Plan::new(&self.objective, &here, self.care);
            let is_new = self.estimated_at.1 < self.passes;
            self.plan = plan
                .filter(|it| is_new && it.passes <= WORTH_CHECKING_PASSES.max(self.passes as f64));
            if self.plan.is_some() {
                return self.trial = here.x;
            } else if self.calm < CALM_STEPS {
                return self.here = Some(here);
            }
        }
        if self.tolerance != FINE_TOLERANCE && self.needs_care() {
            self.restart_with_care();
        } else {
            self.ending = Some(self.final_ending());
        }
    }

    fn needs_care(&self) -> bool {
        let design = self.objective.design;
        let is_flat = matches!(&self.curvature, Curvature::Blocks(blocks) if blocks.iter().any(|it| it.is_flat));
        is_flat || self.objective.penalty.is_none() || design.rows() * design.variables() <= SMALL
    }

    fn take_care(&mut self) {
        // A sample would miss the rows that are all but separated.
        let more = if self.objective.penalty.is_none() { f64::INFINITY } else { 4.0 };
        self.care = Care { exact: true, richness: more * self.care.richness };
        self.tolerance = FINE_TOLERANCE;
    }

    /// Goes on from the trial point in f64.
    fn restart_with_care(&mut self) {
        self.take_care();
        self.plan = Plan::new(&self.objective, &self.origin(), self.care);
        (self.history, self.calm) = (History::default(), 0);
    }

    fn can_separate(&self) -> bool {
        self.objective.penalty.is_none()
            && matches!(self.objective.design.response(), Response::Classes { .. })
    }

    /// Whether every row is on its own class's side, so that larger coefficients always do better.
    fn is_separated(&self, at: &Point) -> bool {
        let design = self.objective.design;
        self.can_separate() && (0..design.rows()).all(|row| at.value < 1e-3 * design.weight(row))
    }

    /// Towards a minimum the steps vanish. Where only some rows can be separated the loss levels
    /// off just the same, but each Newton step still moves those rows' margins by about one.
    fn final_ending(&self) -> Ending {
        let drifts = || self.objective.design.largest_margin(&self.step.direction) > 0.05;
        if self.can_separate() && drifts() { Ending::Separable } else { Ending::Optimum }
    }
}

impl Step {
    fn end(&self, objective: &Objective<'_>, from: &Point) -> Vec<f64> {
        let moved = from.x.iter().zip(&self.direction).map(|(x, step)| x + self.length * step);
        let mut end: Vec<f64> = moved.collect();
        let bounds = from.x.iter().zip(&self.steepest).zip(objective.l1.iter().cycle());
        for (end, ((&x, &slope), &l1)) in end.iter_mut().zip(bounds) {
            let side = if x == 0.0 { -slope } else { x };
            if l1 > 0.0 && *end * side <= 0.0 {
                *end = 0.0;
            }
        }
        end
    }
}
