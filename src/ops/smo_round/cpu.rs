//! Rounds on the CPU. Each block of points is one task, with its own cache and residuals.

use std::ops::Range;

use fearless_simd::dispatch;
use rayon::prelude::*;

use super::{Job, Leader, Leaders, Moves, Part, Rounds, WAYS, blocks, parts};
use crate::base::Result;
use crate::ops::distance::panel::PANEL;
use crate::ops::kernel::cpu::{Block, Subtraction};
use crate::ops::kernel::{Function, Points, Values};
use crate::ops::simd_level;
use crate::ops::vector::set_if;

pub struct CpuRounds<'a> {
    points: &'a Points,
    /// `None` for the linear kernel.
    values: Option<Values>,
    memory: usize,
    ranges: Vec<Range<usize>>,
    blocks: Vec<(Option<Block>, Vec<Standing>)>,
    /// Per job, `(first place, block, index in the block)` for each part.
    directory: Vec<Vec<(usize, usize, usize)>>,
    /// Under the linear kernel, each job's expansion as weights.
    weights: Vec<Vec<f64>>,
}

/// Where one part stands.
struct Standing {
    part: Part,
    function: Function,
    /// Padded to whole panels, as are `freedoms`.
    residuals: Vec<f64>,
    freedoms: Vec<u8>,
    /// Every way in which any of its points has been free.
    ways: u8,
    /// Kept for the linear kernel, whose residuals are computed afresh each round.
    targets: Vec<f64>,
}

impl<'a> CpuRounds<'a> {
    pub fn new(
        points: &'a Points,
        classes: &[Range<usize>],
        values: Option<Values>,
        memory: usize,
    ) -> Self {
        // Blocks shape the buckets, so they must not depend on the thread count.
        const MOST_BLOCKS: usize = 64;
        let ranges = blocks(
            classes,
            (points.len() / MOST_BLOCKS).max(if points.table.is_sparse() { 4096 } else { 1024 }),
        );
        let padded: usize = ranges.iter().map(|range| range.len().next_multiple_of(PANEL)).sum();
        // Fresh memory costs about as much as computing a line of narrow points again, so past a
        // modest size the cache grows only with the cells that a point stores.
        const ALWAYS_WORTH_BYTES: usize = 256 << 20;
        let stored = points.table.stored_cells() / points.len().max(1);
        let worthwhile = (ALWAYS_WORTH_BYTES / (4 * padded)).max(1024 + 32 * stored);
        let slots = worthwhile.min(memory / 2 / (4 * padded));
        let block = |range: &Range<usize>| {
            let targets: Vec<u32> = range.clone().map(|point| point as u32).collect();
            (values.map(|_| Block::new(points, &targets, points.len(), slots)), Vec::new())
        };
        Self {
            points,
            values,
            memory,
            blocks: ranges.par_iter().map(block).collect(),
            ranges,
            directory: Vec::new(),
            weights: Vec::new(),
        }
    }

    fn standing(&self, (_, block, index): (usize, usize, usize)) -> &Standing {
        &self.blocks[block].1[index]
    }
}

impl Rounds for CpuRounds<'_> {
    fn most_places(&self) -> usize {
        const BYTES_PER_PLACE: usize = 96;
        let most = (self.memory / 4 / BYTES_PER_PLACE).min(1 << 22);
        // Each job also keeps weights, which on wide sparse rows can outweigh its places.
        let weights_per_place = if self.values.is_none() {
            self.points.width() * self.ranges.len() / self.points.len()
        } else {
            0
        };
        most / (1 + weights_per_place / 16)
    }

    fn most_working_set(&self) -> usize {
        2048
    }

    fn start(&mut self, jobs: &[Job<'_>]) {
        self.blocks.iter_mut().for_each(|block| block.1.clear());
        self.directory = vec![Vec::new(); jobs.len()];
        for part in parts(jobs, &self.ranges) {
            let (job, standings) = (&jobs[part.job], &mut self.blocks[part.block].1);
            self.directory[part.job].push((part.places.start, part.block, standings.len()));
            let mut residuals = job.targets[part.places.clone()].to_vec();
            let targets = if self.values.is_none() { residuals.clone() } else { Vec::new() };
            residuals.resize(residuals.len().next_multiple_of(PANEL), 0.0);
            standings.push(Standing {
                part,
                function: job.function,
                freedoms: vec![0; residuals.len()],
                residuals,
                ways: 0,
                targets,
            });
        }
        self.weights = vec![
            vec![0.0; if self.values.is_none() { self.points.width() } else { 0 }];
            jobs.len()
        ];
    }

    fn round(&mut self, moves: &[Option<Moves>]) -> Result<Vec<Leaders>> {
        let (points, values) = (self.points, self.values);
        if values.is_none() {
            self.weights.par_iter_mut().zip(moves).for_each(|(weights, moves)| {
                let terms = moves.iter().flat_map(|moves| &moves.terms);
                dispatch!(simd_level(), _ => terms.for_each(|term| points.add_to(term.point as usize, term.coefficient, weights)));
            });
        }
        let found: Vec<Vec<(usize, Leaders)>> = (self
            .blocks
            .par_iter_mut()
            .zip(&self.ranges)
            .with_max_len(1))
        .map(|((block, standings), range)| {
            let mut moved: Vec<(&mut Standing, &Moves)> = (standings.iter_mut())
                .filter_map(|standing| {
                    moves[standing.part.job].as_ref().map(|moves| (standing, moves))
                })
                .collect();
            if let (Some(block), Some(values)) = (block, values) {
                let mut work: Vec<_> = (moved.iter_mut())
                    .map(|(standing, moves)| Subtraction {
                        function: standing.function,
                        terms: &moves.terms,
                        from: &mut standing.residuals,
                    })
                    .collect();
                block.subtract(points, values, &mut work);
            } else {
                moved.par_iter_mut().for_each(|(standing, _)| {
                    standing.recompute(points, range.start, &self.weights[standing.part.job])
                });
            }
            moved
                .into_iter()
                .map(|(standing, moves)| (standing.part.job, standing.leaders(moves)))
                .collect()
        })
        .collect();
        let mut leaders = vec![Leaders::default(); moves.len()];
        for (job, of_part) in found.into_iter().flatten() {
            leaders[job].iter_mut().zip(of_part).for_each(|(all, some)| all.extend(some));
        }
        Ok(leaders)
    }

    fn residuals(&mut self) -> Result<Vec<Vec<f64>>> {
        let of_part =
            |&entry| &self.standing(entry).residuals[..self.standing(entry).part.places.len()];
        Ok(self
            .directory
            .iter()
            .map(|parts| parts.iter().flat_map(of_part).copied().collect())
            .collect())
    }

    fn residual_at_hand(&self, job: usize, place: usize) -> Option<f64> {
        let parts = &self.directory[job];
        let entry = parts[parts.partition_point(|entry| entry.0 <= place) - 1];
        Some(self.standing(entry).residuals[place - entry.0])
    }
}

impl Standing {
    fn recompute(&mut self, points: &Points, first: usize, weights: &[f64]) {
        dispatch!(simd_level(), _ => {
            for (place, (residual, target)) in self.residuals.iter_mut().zip(&self.targets).enumerate() {
                *residual = target - points.dot(first + place, weights);
            }
        });
    }

    fn leaders(&mut self, moves: &Moves) -> Leaders {
        let Part { places, buckets, .. } = &self.part;
        let own = &moves.freedoms
            [moves.freedoms.partition_point(|&(place, _)| (place as usize) < places.start)..];
        for &(place, freedom) in own.iter().take_while(|&&(place, _)| (place as usize) < places.end)
        {
            self.freedoms[place as usize - places.start] = freedom;
            self.ways |= freedom;
        }
        let mut leaders = Leaders::default();
        for way in (0..WAYS).filter(|way| self.ways >> way & 1 == 1) {
            let sign = if way % 2 == 0 { 1.0 } else { -1.0 };
            let (mut best, mut laps) = (vec![f64::NEG_INFINITY; *buckets], vec![0.0; *buckets]);
            dispatch!(simd_level(), _ => {
                for (lap, (residuals, freedoms)) in self.residuals.chunks(*buckets).zip(self.freedoms.chunks(*buckets)).enumerate() {
                    for (((best, best_lap), residual), freedom) in best.iter_mut().zip(&mut laps).zip(residuals).zip(freedoms) {
                        let leads = (freedom & (1 << way) != 0) & (sign * residual > *best);
                        set_if(leads, best, sign * residual);
                        set_if(leads, best_lap, lap as f64);
                    }
                }
            });
            let leader = |(bucket, (best, lap)): (usize, (f64, f64))| {
                let place = (places.start + lap as usize * buckets + bucket) as u32;
                (best > f64::NEG_INFINITY).then_some(Leader { residual: sign * best, place })
            };
            leaders[way] = best.into_iter().zip(laps).enumerate().filter_map(leader).collect();
        }
        leaders
    }
}
