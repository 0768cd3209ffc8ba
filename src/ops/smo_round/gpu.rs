//! Rounds on the GPU: a few launches for all jobs, and one read.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::{Job, Leader, Leaders, Moves, Part, Rounds, WAYS, blocks, parts};
use crate::base::Result;
use crate::device::{Buffer, Commands, Cost, Gpu, Kernel, Launch, MOST_WORKGROUPS};
use crate::ops::kernel::gpu::{Block, Subtraction, Subtractor};
use crate::ops::kernel::{Function, Points, Values};

/// Threads per workgroup of free.wgsl.
const WORKGROUP: usize = 256;
const NOBODY: u32 = u32::MAX;

/// `Leaders` in leaders.wgsl.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Bucket {
    residuals: [f32; WAYS],
    places: [u32; WAYS],
}

pub struct GpuRounds<'a> {
    gpu: &'a Gpu,
    commands: Commands<'a>,
    subtractor: Subtractor<'a>,
    free: Kernel,
    leaders: Kernel,
    ranges: Vec<Range<usize>>,
    blocks: Vec<Block>,
    /// Each with where its values start.
    parts: Vec<(Part, usize)>,
    functions: Vec<Function>,
    residuals: Buffer<f32>,
    freedoms: Buffer<u32>,
}

impl<'a> GpuRounds<'a> {
    pub fn new(
        gpu: &'a Gpu,
        points: &'a Points,
        classes: &[Range<usize>],
        values: Values,
    ) -> Result<Self> {
        // A block's cache is one buffer, so the blocks are as long as leaves it this many lines.
        const LINES_WANTED: usize = 2048;
        let subtractor = Subtractor::new(gpu, points, values)?;
        let slots = (gpu.resident_bytes() / (4 * points.len())).min(points.len());
        let ranges = blocks(classes, subtractor.most_points(slots.min(LINES_WANTED)).min(1 << 16));
        let block = |range: &Range<usize>| {
            subtractor.block(
                points,
                &range.clone().map(|point| point as u32).collect::<Vec<_>>(),
                slots,
            )
        };
        Ok(Self {
            gpu,
            commands: Commands::new(gpu),
            free: gpu.kernel("smo_round/free", || {
                let body = include_str!("../../../shaders/smo_round/free.wgsl");
                format!("const WORKGROUP = {WORKGROUP}u;\n{body}")
            })?,
            leaders: gpu.kernel("smo_round/leaders", || {
                include_str!("../../../shaders/smo_round/leaders.wgsl").into()
            })?,
            blocks: ranges.iter().map(block).collect(),
            subtractor,
            ranges,
            parts: Vec::new(),
            functions: Vec::new(),
            residuals: gpu.zeros(0),
            freedoms: gpu.zeros(0),
        })
    }

    fn queue_moves(&mut self, moves: &[Option<Moves>]) -> Result<()> {
        let mut work: Vec<Vec<Subtraction<'_>>> = self.blocks.iter().map(|_| Vec::new()).collect();
        let mut changes: Vec<[u32; 2]> = Vec::new();
        for &(ref part, first_value) in &self.parts {
            let Some(Moves { terms, freedoms }) = &moves[part.job] else { continue };
            work[part.block].push(Subtraction {
                function: self.functions[part.job],
                terms,
                first_value,
            });
            let own =
                freedoms.iter().filter(|&&(place, _)| part.places.contains(&(place as usize)));
            changes.extend(own.map(|&(place, freedom)| {
                [(first_value + place as usize - part.places.start) as u32, freedom.into()]
            }));
        }
        for (block, work) in self.blocks.iter_mut().zip(&work) {
            self.subtractor.queue(&mut self.commands, block, work, &self.residuals)?;
        }
        let sent = self.gpu.upload(&changes);
        for first in (0..changes.len()).step_by(MOST_WORKGROUPS * WORKGROUP) {
            let count = (changes.len() - first).min(MOST_WORKGROUPS * WORKGROUP);
            self.commands.launch(&Launch {
                kernel: &self.free,
                buffers: &[sent.bind(), self.freedoms.bind()],
                parameters: [first as u32, (first + count) as u32],
                workgroups: [count.div_ceil(WORKGROUP), 1],
                cost: Cost { operations: 0, bytes: 12 * count as u64 },
            })?;
        }
        Ok(())
    }
}

impl Rounds for GpuRounds<'_> {
    fn most_places(&self) -> usize {
        // In a small job every place is a bucket of its own, and padding may double them.
        self.gpu.buffer_bytes() / (2 * size_of::<Bucket>())
    }

    fn most_working_set(&self) -> usize {
        1024
    }

    fn start(&mut self, jobs: &[Job<'_>]) {
        let mut residuals: Vec<f32> = Vec::new();
        self.parts.clear();
        for part in parts(jobs, &self.ranges) {
            let first_value = residuals.len();
            residuals.extend(
                jobs[part.job].targets[part.places.clone()].iter().map(|&target| target as f32),
            );
            residuals.resize(first_value + self.blocks[part.block].stride(), 0.0);
            self.parts.push((part, first_value));
        }
        self.functions = jobs.iter().map(|job| job.function).collect();
        (self.residuals, self.freedoms) =
            (self.gpu.upload(&residuals), self.gpu.zeros(residuals.len()));
    }

    fn round(&mut self, moves: &[Option<Moves>]) -> Result<Vec<Leaders>> {
        self.queue_moves(moves)?;
        let moved: Vec<_> =
            self.parts.iter().filter(|(part, _)| moves[part.job].is_some()).collect();
        let (mut described, mut total) = (Vec::new(), 0);
        for (part, first_value) in &moved {
            described.push(
                [*first_value, part.places.len(), part.buckets, total].map(|number| number as u32),
            );
            total += part.buckets;
        }
        let (described, buckets) = (self.gpu.upload(&described), self.gpu.zeros::<Bucket>(total));
        for (launch, moved) in moved.chunks(MOST_WORKGROUPS).enumerate() {
            let widest = moved.iter().map(|(part, _)| part.buckets).max().unwrap_or(0);
            self.commands.launch(&Launch {
                kernel: &self.leaders,
                buffers: &[
                    described.bind(),
                    self.residuals.bind(),
                    self.freedoms.bind(),
                    buckets.bind(),
                ],
                parameters: (launch * MOST_WORKGROUPS) as u32,
                workgroups: [widest / 32, moved.len()],
                cost: Cost {
                    operations: 0,
                    bytes: moved.iter().map(|(part, _)| 8 * part.places.len() as u64).sum(),
                },
            })?;
        }
        let mut buckets = self.commands.read(&buckets, total)?.into_iter();
        let mut leaders = vec![Leaders::default(); moves.len()];
        for (part, _) in moved {
            for Bucket { residuals, places } in buckets.by_ref().take(part.buckets) {
                for way in (0..WAYS).filter(|&way| places[way] != NOBODY) {
                    leaders[part.job][way].push(Leader {
                        residual: residuals[way].into(),
                        place: part.places.start as u32 + places[way],
                    });
                }
            }
        }
        Ok(leaders)
    }

    fn residuals(&mut self) -> Result<Vec<Vec<f64>>> {
        let used =
            self.parts.last().map_or(0, |(part, first_value)| first_value + part.places.len());
        let all = self.commands.read(&self.residuals, used)?;
        let mut residuals = vec![Vec::new(); self.functions.len()];
        for (part, first_value) in &self.parts {
            residuals[part.job].extend(
                all[*first_value..][..part.places.len()]
                    .iter()
                    .map(|&residual| f64::from(residual)),
            );
        }
        Ok(residuals)
    }

    fn residual_at_hand(&self, _: usize, _: usize) -> Option<f64> {
        None
    }
}
