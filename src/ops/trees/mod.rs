//! Scoring with an ensemble of trees: for each row, the sums of what the leaves that it reaches add.
//!
//! Rows are coded as bytes on the CPU, whichever device walks the trees. Both add in f32 and in the
//! order of the trees, so they reach the same leaves and the same sums, and the sums of an
//! ensemble's first trees are those of a smaller ensemble.

mod coding;
mod cpu;
mod flat;
mod gpu;
mod stored;
#[cfg(test)]
mod tests;
mod thinning;

use std::sync::{Arc, Mutex};

pub use coding::{Coding, MISSING, Slot, TILE, rank};
pub use flat::{Adds, CodeSet, Draft, FlatTree, Left};

use crate::base::{Result, View};
use crate::device::Device;

/// Trees over one coding.
#[derive(Debug)]
pub struct Ensemble {
    coding: Coding,
    trees: Vec<FlatTree>,
    outputs: usize,
    uploaded: Mutex<Option<Arc<gpu::Uploaded>>>,
}

/// The parts of an ensemble to score with.
#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    /// Ascending numbers of trees. The sums are taken after each.
    pub stages: &'a [usize],
    /// The most steps to take in a tree. A node that is reached at this depth needs an answer.
    pub depth: u32,
}

impl Ensemble {
    /// The trees must have been finished for this coding and this many outputs.
    pub fn new(mut coding: Coding, mut trees: Vec<FlatTree>, outputs: usize) -> Self {
        const MANY_SLOTS: usize = 128;
        assert!(trees.iter().all(|tree| tree.slots == coding.slots.len()));
        if coding.slots.len() > MANY_SLOTS {
            coding = thinning::thinned(coding, &mut trees);
        }
        Self { coding, trees, outputs, uploaded: Mutex::default() }
    }

    /// The trees.
    pub fn trees(&self) -> &[FlatTree] {
        &self.trees
    }

    /// How many sums each row has.
    pub fn outputs(&self) -> usize {
        self.outputs
    }

    /// The sums over all trees, row after row.
    pub fn sums(&self, device: &Device, x: &View) -> Result<Vec<f32>> {
        let whole = Request { stages: &[self.trees.len()], depth: u32::MAX };
        Ok(self.staged_sums(device, x, whole)?.remove(0))
    }

    /// [`Ensemble::sums`] for each stage of `request`.
    pub fn staged_sums(
        &self,
        device: &Device,
        x: &View,
        request: Request,
    ) -> Result<Vec<Vec<f32>>> {
        let on_gpu = device
            .offload(self.seconds_saved(x, request), |gpu| gpu::sums(gpu, self, x, request))?;
        Ok(on_gpu.unwrap_or_else(|| cpu::sums(self, x, request, None)))
    }

    /// Each row's sums over the trees whose bit for it, in `excluded`, is clear.
    pub fn sums_without(&self, x: &View, excluded: &[Vec<u64>]) -> Vec<f32> {
        let whole = Request { stages: &[self.trees.len()], depth: u32::MAX };
        cpu::sums(self, x, whole, Some(excluded)).remove(0)
    }

    /// Roughly the CPU's time, less that of moving the rows and the trees to a GPU and the sums back.
    fn seconds_saved(&self, x: &View, request: Request) -> f64 {
        const STEPS_PER_CORE_SECOND: f64 = 1.5e9;
        const SWEPT_LEAVES_PER_STEP: usize = 40;
        const BYTES_PER_SECOND: f64 = 4e9;
        let trees = &self.trees[..request.stages.last().copied().unwrap_or(0)];
        let steps = |tree: &FlatTree| {
            (tree.depth.min(request.depth) as usize).min(1 + tree.leaves() / SWEPT_LEAVES_PER_STEP)
        };
        let steps = x.len() * trees.iter().map(steps).sum::<usize>();
        let bytes = x.len() * (self.coding.slots.len() + 4 * self.outputs * request.stages.len())
            + trees.iter().map(|tree| 24 * tree.leaves()).sum::<usize>();
        steps as f64 / (STEPS_PER_CORE_SECOND * rayon::current_num_threads() as f64)
            - bytes as f64 / BYTES_PER_SECOND
    }
}

/// Writes a tile's sums, which lie output after output, row after row.
fn untile(tile: &[[f32; TILE]], rows: &mut [f32]) {
    for (place, row) in rows.chunks_exact_mut(tile.len()).enumerate() {
        row.iter_mut().zip(tile).for_each(|(sum, line)| *sum = line[place]);
    }
}
