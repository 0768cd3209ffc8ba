//! One working-set round of SMO for many problems at once: apply the moves that the solver made,
//! and report the points that now break the optimality conditions most.
//!
//! A job's *residual* at a point is its target less the kernel expansion so far. Residuals and
//! kernel values stay on the device. Points are dealt into buckets and each bucket reports its
//! extremes, which needs no sorting, is a small read, and always includes the true extremes.

mod cpu;
mod gpu;
#[cfg(test)]
mod tests;

use std::ops::Range;

use super::kernel::gpu::Subtractor;
use super::kernel::{Function, Points, Term, Values};
use super::seconds_saved_on_matrix;
use crate::base::Result;
use crate::device::{Device, Gpu};

/// The ways in which a point can move: its positive variable up or down, or its negative one.
/// Way `w` is bit `w` of a point's *freedom*. Even ways rise, and odd ones fall.
pub const WAYS: usize = 4;

/// A problem over the points of one or two classes. Its *places* count through them in order.
pub struct Job<'a> {
    pub classes: &'a [Range<usize>],
    /// One per place.
    pub targets: &'a [f64],
    pub function: Function,
    /// About how many leaders it wants for each way.
    pub buckets: usize,
}

/// What the solver has changed in one job. At first no point is free to move.
#[derive(Default)]
pub struct Moves {
    /// What was added to the expansion.
    pub terms: Vec<Term>,
    /// `(place, new freedom)`, by ascending place.
    pub freedoms: Vec<(u32, u8)>,
}

/// In its bucket, the largest residual that is free to rise, or the smallest that is free to fall.
#[derive(Clone, Copy, Debug)]
pub struct Leader {
    pub residual: f64,
    pub place: u32,
}

/// Each way's leaders.
pub type Leaders = [Vec<Leader>; WAYS];

/// Jobs in progress on one device.
pub trait Rounds {
    /// The most places that the jobs of one wave may have between them.
    fn most_places(&self) -> usize;
    /// The largest working set that pays on this device.
    fn most_working_set(&self) -> usize;
    /// Replaces the jobs. Cached kernel values stay.
    fn start(&mut self, jobs: &[Job<'_>]);
    /// Advances the jobs that have moves. The others get no leaders.
    fn round(&mut self, moves: &[Option<Moves>]) -> Result<Vec<Leaders>>;
    /// Every job's residuals.
    fn residuals(&mut self) -> Result<Vec<Vec<f64>>>;
    /// One residual, if it can be had without waiting.
    fn residual_at_hand(&self, job: usize, place: usize) -> Option<f64>;
}

/// Runs `solve` with rounds on the device. It runs again on the CPU if `auto` loses the GPU.
///
/// `classes` cover the points in order. The linear kernel keeps weights in place of kernel values,
/// which is bound by memory traffic rather than arithmetic, and stays on the CPU.
pub fn with_rounds<T>(
    device: &Device,
    points: &Points,
    classes: &[Range<usize>],
    values: Option<Values>,
    solve: impl Fn(&mut dyn Rounds) -> Result<T>,
) -> Result<T> {
    let memory = device.memory() as usize;
    if let Some(values) = values
        && Subtractor::takes(points)
    {
        // About a third of the points end up as support vectors.
        let saved = seconds_saved_on_matrix(points.len() / 3, points.len() * (points.width() + 16));
        let on_gpu = |gpu: &Gpu| {
            if 4 * points.table.stored_cells() >= gpu.resident_bytes() {
                return Ok(None);
            }
            solve(&mut gpu::GpuRounds::new(gpu, points, classes, values)?).map(Some)
        };
        if let Some(solved) = device.offload(saved, on_gpu)? {
            return Ok(solved);
        }
    }
    solve(&mut cpu::CpuRounds::new(points, classes, values, memory))
}

/// The points in runs of at most `most`, none of which straddles two classes.
fn blocks(classes: &[Range<usize>], most: usize) -> Vec<Range<usize>> {
    let of_class = |class: &Range<usize>| {
        let (size, end) =
            (class.len().div_ceil(class.len().div_ceil(most)).next_multiple_of(128), class.end);
        class.clone().step_by(size).map(move |start| start..end.min(start + size))
    };
    classes.iter().filter(|class| !class.is_empty()).flat_map(of_class).collect()
}

/// A job's share of one block.
#[derive(Clone, Debug)]
struct Part {
    job: usize,
    block: usize,
    places: Range<usize>,
    /// A multiple of 32. The part's point `p` is in bucket `p % buckets`.
    buckets: usize,
}

/// Every job's parts, by job and then by place.
fn parts(jobs: &[Job<'_>], blocks: &[Range<usize>]) -> Vec<Part> {
    let mut parts = Vec::new();
    for (index, job) in jobs.iter().enumerate() {
        let mut first_place = 0;
        for class in job.classes {
            let first = blocks.partition_point(|block| block.start < class.start);
            for (block, points) in blocks
                .iter()
                .enumerate()
                .skip(first)
                .take_while(|(_, block)| block.end <= class.end)
            {
                // Each class gets its share however small it is: most of a rare one's points matter.
                let buckets = (job.buckets * points.len())
                    .div_ceil(class.len())
                    .min(points.len())
                    .next_multiple_of(32);
                parts.push(Part {
                    job: index,
                    block,
                    places: first_place..first_place + points.len(),
                    buckets,
                });
                first_place += points.len();
            }
        }
    }
    parts
}
