//! Exact nearest neighbours.
//!
//! The answer is that of an f64 search over the stored cells, with ties going to the lower row, on
//! every device. Speed comes from filters, which rule rows out only by proven bounds and hand the
//! rest to one exact ranking in [`shortlist`].

mod cpu;
mod duplicates;
mod embedding;
mod exhaustive;
mod gpu;
mod shortlist;
mod sparse;
#[cfg(test)]
mod tests;

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::Metric;
use crate::base::{Result, View};
use crate::device::Device;
use cpu::DenseIndex;
use embedding::Embedding;
use shortlist::Goal;
use sparse::SparseIndex;

/// A row that is near a query.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Neighbour {
    /// How far it is.
    pub distance: f64,
    /// Its position among the rows that were searched.
    pub row: u32,
}

/// The nearest rows to each of several queries.
#[derive(Clone, Debug, PartialEq)]
pub struct Neighbours(Vec<Vec<Neighbour>>);

impl Neighbours {
    /// The number of queries.
    pub fn queries(&self) -> usize {
        self.0.len()
    }

    /// One query's neighbours, nearest first.
    pub fn of(&self, query: usize) -> &[Neighbour] {
        &self.0[query]
    }
}

/// The numbers that a filter multiplies. It changes the time taken, never the answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    /// One byte per coordinate, where the metric and the device allow it.
    Bytes,
    /// f32.
    Floats,
}

/// Rows that are ready to be searched. What a device needs for that is built on first use.
#[derive(Debug)]
pub struct NeighbourIndex {
    goal: Goal,
    /// The original position of each of the goal's rows, if surplus copies were left out.
    positions: Option<Vec<u32>>,
    precision: Option<Precision>,
    on_cpu: OnceLock<CpuIndex>,
    queries_seen: AtomicUsize,
}

#[derive(Debug)]
enum CpuIndex {
    Dense(Box<DenseIndex>),
    Sparse(Box<SparseIndex>),
    None,
}

/// Building an index costs about as much as this many searches without one.
const INDEX_COST: usize = 8;

impl NeighbourIndex {
    /// Prepares to find the `k` nearest of `rows`, whose encoding must have been fitted on them.
    ///
    /// # Panics
    /// Unless `k` is from 1 to the number of rows.
    pub fn new(rows: &View, metric: Metric, k: usize) -> Self {
        assert!((1..=rows.len()).contains(&k));
        let positions = duplicates::without_surplus(rows, k);
        let rows = match &positions {
            Some(positions) => rows.select(positions.iter().map(|&position| position as usize)),
            None => rows.clone(),
        };
        let goal = Goal { rows, metric: metric.simplified(), k, level: super::simd_level() };
        Self {
            goal,
            positions,
            precision: None,
            on_cpu: OnceLock::new(),
            queries_seen: AtomicUsize::new(0),
        }
    }

    /// Fixes the filter's precision, which is otherwise chosen to suit the data and the device.
    #[must_use]
    pub fn with_precision(self, precision: Precision) -> Self {
        Self { precision: Some(precision), ..self }
    }

    /// The neighbours of each row of `queries`, which must have the searched rows' columns.
    pub fn search(&self, device: &Device, queries: &View) -> Result<Neighbours> {
        let sparse = self.goal.rows.table.is_sparse();
        let queries = &if queries.table.is_sparse() == sparse {
            queries.clone()
        } else {
            queries.copied(sparse)
        };
        let on_gpu =
            match self.embeds_compactly() && gpu::can_search(&self.goal) && !queries.is_empty() {
                true => device.offload(self.cpu_seconds(queries.len()), |gpu| {
                    gpu::search(gpu, &self.goal, queries, self.precision)
                })?,
                false => None,
            };
        let mut found = on_gpu.unwrap_or_else(|| vec![Vec::new(); queries.len()]);

        // The GPU leaves the queries whose candidates outgrew its buffers.
        let left: Vec<usize> = (0..found.len()).filter(|&query| found[query].is_empty()).collect();
        if !left.is_empty() {
            for (near, &query) in
                self.search_on_cpu(&queries.select(left.iter().copied())).into_iter().zip(&left)
            {
                found[query] = near;
            }
        }
        if let Some(positions) = &self.positions {
            found.iter_mut().flatten().for_each(|near| near.row = positions[near.row as usize]);
        }
        Ok(Neighbours(found))
    }

    fn search_on_cpu(&self, queries: &View) -> Vec<Vec<Neighbour>> {
        let seen = self.queries_seen.fetch_add(queries.len(), Ordering::Relaxed) + queries.len();
        // Built outside the cell: a thread that waited in it could be handed rayon work that waits too.
        if seen > INDEX_COST && self.on_cpu.get().is_none() {
            let _ = self.on_cpu.set(self.build_for_cpu());
        }
        match self.on_cpu.get() {
            Some(CpuIndex::Dense(index)) => index.search(&self.goal, queries),
            Some(CpuIndex::Sparse(index)) => index.search(&self.goal, queries),
            Some(CpuIndex::None) | None => exhaustive::search(&self.goal, queries),
        }
    }

    fn build_for_cpu(&self) -> CpuIndex {
        if 2 * self.goal.k > self.goal.rows.len() {
            CpuIndex::None
        } else if self.embeds_compactly() {
            CpuIndex::Dense(Box::new(DenseIndex::new(&self.goal, self.precision)))
        } else {
            SparseIndex::new(&self.goal)
                .map_or(CpuIndex::None, |index| CpuIndex::Sparse(Box::new(index)))
        }
    }

    fn width(&self) -> usize {
        Embedding::width_for(&self.goal.rows.encoding, self.goal.metric)
    }

    /// Whether the rows as bytes would take no more than about twice their stored size.
    fn embeds_compactly(&self) -> bool {
        let table = &self.goal.rows.table;
        !table.is_sparse() || self.width() <= 32 + 16 * table.stored_cells() / table.rows()
    }

    /// Roughly how much of the CPU's time a GPU's filter would save.
    fn cpu_seconds(&self, queries: usize) -> f64 {
        const PRODUCTS_PER_SECOND: f64 = 1e11;
        let (rows, k, width) =
            (self.goal.rows.len() as f64, self.goal.k as f64, self.width() as f64);
        // In few columns the tree visits a small neighbourhood, and exact ranking stays on the CPU.
        let visited = rows.min(64.0 * k * width.min(40.0).exp2()) - 32.0 * k;
        queries as f64 * visited.max(0.0) * width
            / (PRODUCTS_PER_SECOND * rayon::current_num_threads() as f64)
    }
}
