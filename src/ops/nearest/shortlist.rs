//! The rows that may still be among a query's nearest, and the one routine that ranks them exactly.
//!
//! A filter offers each row with an interval that holds its true distance. The `k`th smallest upper
//! end is a limit that the `k`th neighbour cannot exceed, so a row is dropped only when its lower
//! end is above it. Every filter on every device ends here.

use bytemuck::{Pod, Zeroable};
use fearless_simd::{Level, dispatch};

use super::Neighbour;
use crate::base::memory::prefetch;
use crate::base::{Row, View};
use crate::ops::distance::Metric;
use crate::ops::distance::exact::Ruler;

/// A row whose distance, in its filter's units, lies from `low` to `high`. Neither is negative.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Candidate {
    pub low: f32,
    pub high: f32,
    pub row: u32,
}

impl Candidate {
    /// Rounds an interval outwards to f32.
    pub fn between(low: f64, high: f64, row: u32) -> Self {
        Self { low: (low as f32).next_down().max(0.0), high: (high as f32).next_up(), row }
    }
}

/// What a search looks for.
#[derive(Clone, Debug)]
pub struct Goal {
    pub rows: View,
    pub metric: Metric,
    pub k: usize,
    pub level: Level,
}

/// Turns a ranking key into a filter's units. It never decreases.
pub type Units<'a> = &'a (dyn Fn(f64) -> f64 + Sync);

impl Goal {
    /// Sets each of `near`'s distances to its row's ranking key.
    pub fn measure(&self, query: Row<'_>, near: &mut [Neighbour]) {
        const AHEAD: usize = 4;
        let row = |neighbour: &Neighbour| self.rows.row(neighbour.row as usize);
        near.iter().take(AHEAD).for_each(|neighbour| prefetch(row(neighbour).values()));
        dispatch!(self.level, _ => {
            let ruler = Ruler::new(self.metric, &self.rows.encoding, query);
            for index in 0..near.len() {
                if let Some(later) = near.get(index + AHEAD) {
                    prefetch(row(later).values());
                }
                near[index].distance = ruler.key(row(&near[index]));
            }
        });
    }

    /// Cuts measured rows down to the `k` nearest, in no order.
    pub fn keep_nearest(&self, near: &mut Vec<Neighbour>) {
        if near.len() > self.k {
            near.select_nth_unstable_by_key(self.k - 1, rank);
            near.truncate(self.k);
        }
    }

    /// The answer, from measured rows that include the `k` nearest.
    pub fn conclude(&self, mut near: Vec<Neighbour>) -> Vec<Neighbour> {
        if near.len() > 2 * self.k {
            self.keep_nearest(&mut near);
        }
        near.sort_unstable_by_key(rank);
        near.truncate(self.k);
        near.shrink_to_fit();
        near.iter_mut().for_each(|found| found.distance = self.metric.distance_of(found.distance));
        near
    }
}

/// Keys are never negative, so their bits sort as they do. Ties go to the lower row.
fn rank(neighbour: &Neighbour) -> u128 {
    u128::from(neighbour.distance.to_bits()) << 32 | u128::from(neighbour.row)
}

/// One query's candidates.
pub struct Shortlist<'a> {
    goal: &'a Goal,
    query: Row<'a>,
    units: Units<'a>,
    candidates: Vec<Candidate>,
    limit: f32,
    /// The length at which it is worth tightening the limit again.
    due: usize,
}

impl<'a> Shortlist<'a> {
    pub fn new(goal: &'a Goal, query: Row<'a>, units: Units<'a>) -> Self {
        Self { goal, query, units, candidates: Vec::new(), limit: f32::INFINITY, due: goal.k }
    }

    /// No row that is further than this can be among the nearest.
    #[inline]
    pub fn limit(&self) -> f32 {
        self.limit
    }

    /// Each row may be offered once.
    #[inline]
    pub fn offer(&mut self, candidate: Candidate) {
        if candidate.low <= self.limit {
            self.candidates.push(candidate);
        }
    }

    /// Call after a run of offers: it tightens the limit once enough of them have gathered.
    #[inline]
    pub fn settle(&mut self) {
        if self.candidates.len() >= self.due {
            self.tighten();
            let k = self.goal.k;
            // The intervals cannot tell these rows apart, so measure them before they pile up.
            if self.candidates.len() > 4 * k + 128 {
                self.narrow();
            }
            self.due = self.candidates.len() + k.max(self.candidates.len() / 2).div_ceil(3);
        }
    }

    fn tighten(&mut self) {
        let kth = self.goal.k - 1;
        let by_high = |candidate: &Candidate| candidate.high.to_bits();
        self.limit =
            self.limit.min(self.candidates.select_nth_unstable_by_key(kth, by_high).1.high);
        let mut kept = kth + 1;
        for index in kth + 1..self.candidates.len() {
            let candidate = self.candidates[index];
            self.candidates[kept] = candidate;
            kept += usize::from(candidate.low <= self.limit);
        }
        self.candidates.truncate(kept);
    }

    fn narrow(&mut self) {
        let mut near = self.measured();
        self.goal.keep_nearest(&mut near);
        self.candidates.clear();
        self.candidates.extend(near.iter().map(|found| {
            let distance = (self.units)(found.distance);
            Candidate::between(distance, distance, found.row)
        }));
        self.tighten();
    }

    fn measured(&self) -> Vec<Neighbour> {
        let unmeasured = |candidate: &Candidate| Neighbour { distance: 0.0, row: candidate.row };
        let mut near: Vec<_> = self.candidates.iter().map(unmeasured).collect();
        self.goal.measure(self.query, &mut near);
        near
    }

    /// The nearest rows, once every row has been offered or shown to lie past the limit.
    pub fn finish(mut self) -> Vec<Neighbour> {
        self.tighten();
        self.goal.conclude(self.measured())
    }
}
