//! Keeps only the rows that answers depend on: by insertion (Hart, 1968) or by elimination.
//!
//! Both take one row at a time. A block of rows is searched at once, and each row's list is then
//! corrected for what happened earlier in the block, so the result is that of the plain loop.

use super::vote::{Rule, Voters};
use crate::base::{Result, Target};
use crate::device::Device;
use crate::learners::Examples;
use crate::ops::{Metric, Neighbour, NeighbourIndex, distances_within};

/// A number counts as right within this share of the target's standard deviation.
const TOLERANCE: f64 = 0.1;
const MOST_PASSES: usize = 32;

/// Rows to choose among.
pub struct Sieve<'a> {
    all: &'a Examples,
    voters: Voters,
    metric: Metric,
    rule: Rule,
    device: &'a Device,
    tolerance: f64,
    votes: Vec<f64>,
}

/// How far from each of the outcomes `y` an answer may be, and still count as right.
pub fn tolerance(y: &Target) -> f64 {
    if let Target::Values(values) = y { TOLERANCE * ndarray::aview1(values).std(0.0) } else { 0.0 }
}

impl<'a> Sieve<'a> {
    pub fn new(
        all: &'a Examples,
        metric: Metric,
        rule: Rule,
        tolerance: f64,
        device: &'a Device,
    ) -> Self {
        let (voters, votes) = (Voters::of(all), vec![0.0; all.y.classes()]);
        Self { all, voters, metric, rule, device, tolerance, votes }
    }

    /// Adds each of the `waiting` rows that the `kept` ones get wrong, and goes round again until
    /// there is none. Returns the kept rows, ascending.
    pub fn insert(&mut self, mut kept: Vec<u32>, mut waiting: Vec<u32>) -> Result<Vec<u32>> {
        /// More rows than this from one block cost more to measure singly than a new index does.
        const USUAL_ADDITIONS: usize = 128;
        kept.extend(waiting.drain(..self.rule.k.saturating_sub(kept.len()).min(waiting.len())));
        let mut size = 2 * USUAL_ADDITIONS;
        for _ in 0..MOST_PASSES {
            let (mut rest, mut left) = (&waiting[..], Vec::new());
            while !rest.is_empty() {
                let block = rest.split_off(..size.min(rest.len())).expect("the rest is that long");
                kept.sort_unstable();
                let known = kept.len();
                for (&row, mut near) in block.iter().zip(self.search(&kept, block, self.rule.k)?) {
                    near.extend(distances_within(
                        self.metric,
                        &self.all.x,
                        row as usize,
                        &kept[known..],
                    ));
                    let order = |a: &Neighbour, b: &Neighbour| {
                        a.distance.total_cmp(&b.distance).then(a.row.cmp(&b.row))
                    };
                    near.select_nth_unstable_by(self.rule.k - 1, order);
                    near[..self.rule.k].sort_unstable_by(order);
                    if self.is_right(row, &near) { left.push(row) } else { kept.push(row) }
                }
                let is_quiet = kept.len() - known < USUAL_ADDITIONS;
                size = if is_quiet { 2 * size } else { size / 2 }
                    .clamp(known.isqrt().max(256), 1 << 14);
            }
            if std::mem::replace(&mut waiting, left).len() == waiting.len() {
                break;
            }
        }
        kept.sort_unstable();
        Ok(kept)
    }

    /// Drops each row, in this `order`, that the others get right. Any that later losses leave wrong
    /// is then put back.
    pub fn eliminate(&mut self, order: &[u32]) -> Result<Vec<u32>> {
        /// Further neighbours, which stand in for those that the same block drops.
        const SPARE: usize = 12;
        let (mut is_kept, mut dropped, mut rest) = (vec![true; order.len()], Vec::new(), order);
        let kept = |is_kept: &[bool]| {
            Vec::from_iter((0..order.len() as u32).filter(|&it| is_kept[it as usize]))
        };
        while !rest.is_empty() && order.len() - dropped.len() > self.rule.k {
            let kept = kept(&is_kept);
            let block = &rest[..kept.len().div_ceil(6).min(rest.len()).min(1 << 16)];
            let listed = (self.rule.k * 5 / 4 + 1 + SPARE).min(kept.len());
            for (&row, mut near) in block.iter().zip(self.search(&kept, block, listed)?) {
                near.retain(|other| other.row != row && is_kept[other.row as usize]);
                if near.len() < self.rule.k {
                    break;
                }
                if self.is_right(row, &near) {
                    is_kept[row as usize] = false;
                    dropped.push(row);
                }
                rest = &rest[1..];
            }
        }
        self.insert(kept(&is_kept), dropped)
    }

    /// The `count` nearest of the ascending `kept` rows to each of `block`.
    fn search(&self, kept: &[u32], block: &[u32], count: usize) -> Result<Vec<Vec<Neighbour>>> {
        let view = |rows: &[u32]| self.all.x.select(rows.iter().map(|&row| row as usize));
        let found = NeighbourIndex::new(&view(kept), self.metric, count)
            .search(self.device, &view(block))?;
        let renumbered = |it: &Neighbour| Neighbour { row: kept[it.row as usize], ..*it };
        Ok((0..block.len()).map(|query| found.of(query).iter().map(renumbered).collect()).collect())
    }

    fn is_right(&mut self, row: u32, near: &[Neighbour]) -> bool {
        let answer = self.voters.answer(self.rule, near, &mut self.votes);
        (answer - self.all.y.get(row as usize)).abs() <= self.tolerance
    }
}
