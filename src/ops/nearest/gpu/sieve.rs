//! Runs one block of queries against one part of the rows, and reads back the candidates.
//!
//! The rows come in a scattered order and in slabs that double in size, with the limits tightened
//! between slabs. Each slab is then expected to add about `k` rows to a list, however long it is.

use bytemuck::{Pod, Zeroable};

use super::pack::Packed;
use super::with_constants;
use crate::base::Result;
use crate::device::{Commands, Cost, Gpu, Kernel, Launch};
use crate::ops::distance::{Norm, ROUNDING};
use crate::ops::nearest::embedding::Embedding;
use crate::ops::nearest::shortlist::Candidate;
use crate::ops::tile::{Combine, ROW_PADDING, Span, Tile, TiledKernel, norm_functions};

/// `Parameters` in filter.wgsl.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Parameters {
    span: Span,
    rows: u32,
    capacity: u32,
    cancellation: f32,
    tolerance: f32,
    stretch: f32,
    unbounded: f32,
}

pub struct Sieve<'a> {
    gpu: &'a Gpu,
    filter: TiledKernel,
    select: Kernel,
    gather: Kernel,
    k: usize,
    parameters: Parameters,
}

/// Each query's candidates, with rows numbered within the part.
pub struct Lists {
    directory: Vec<[u32; 2]>,
    candidates: Vec<Candidate>,
    capacity: u32,
}

impl Lists {
    /// `None` if the list overflowed.
    pub fn of(&self, query: usize) -> Option<&[Candidate]> {
        let [start, count] = self.directory[1 + query];
        (count <= self.capacity).then(|| &self.candidates[start as usize..][..count as usize])
    }
}

impl<'a> Sieve<'a> {
    pub fn new(
        gpu: &'a Gpu,
        embedding: &Embedding,
        tile: Tile,
        combine: Combine,
        k: usize,
        rows: usize,
    ) -> Result<Self> {
        let products = !matches!(combine, Combine::Subtract(_));
        let source = |flags, body| {
            with_constants(flags, include_str!("../../../../shaders/nearest/candidate.wgsl")) + body
        };
        let flags = [("PRODUCTS", products)];
        let filter = TiledKernel::new(gpu, "nearest/filter", tile, combine, || {
            let norm = if products { norm_functions(Norm::Squares) } else { String::new() };
            source(&flags[..], include_str!("../../../../shaders/nearest/filter.wgsl")) + &norm
        })?;
        let select = gpu.kernel("nearest/select", || {
            source(&[], include_str!("../../../../shaders/nearest/select.wgsl"))
        })?;
        let gather = gpu.kernel("nearest/gather", || {
            source(&[], include_str!("../../../../shaders/nearest/gather.wgsl"))
        })?;
        let parameters = Parameters {
            capacity: (8 * k).max(512).min(rows).next_multiple_of(ROW_PADDING) as u32,
            // Bytes are summed exactly, and only the last few steps round.
            cancellation: if combine == Combine::MultiplyBytes {
                16.0 * ROUNDING
            } else {
                2.0 * embedding.tolerance
            },
            tolerance: embedding.tolerance,
            stretch: embedding.stretch,
            unbounded: embedding.norm.unbounded(),
            ..Parameters::zeroed()
        };
        Ok(Self { gpu, filter, select, gather, k, parameters })
    }

    /// The bytes of one query's list.
    pub fn list_bytes(&self) -> usize {
        self.parameters.capacity as usize * size_of::<Candidate>()
    }

    /// `limits` has one entry per query, and `part` holds `rows` rows.
    pub fn run(
        &self,
        commands: &mut Commands<'_>,
        block: &Packed,
        limits: &[f32],
        part: &Packed,
        rows: usize,
    ) -> Result<Lists> {
        let (gpu, queries, capacity) = (self.gpu, limits.len(), self.parameters.capacity);
        let mut padded: Vec<f32> =
            limits.iter().map(|limit| limit.min(self.parameters.unbounded)).collect();
        padded.resize(block.operand.rows, -1.0);
        let (limits, counts) = (gpu.upload(&padded), gpu.zeros::<u32>(queries));
        let lists = gpu.zeros::<Candidate>(queries * capacity as usize);
        let tidying =
            Cost { operations: 0, bytes: (queries * 2 * self.k * size_of::<Candidate>()) as u64 };

        let (a, b) = (&block.operand, &part.operand);
        let mut slab = 0..if b.rows <= capacity as usize {
            b.rows
        } else {
            (2 * self.k).next_multiple_of(ROW_PADDING)
        };
        while !slab.is_empty() {
            let buffers = &[
                a.cells.bind(),
                b.cells.bind(),
                block.facts.bind(),
                part.facts.bind(),
                limits.bind(),
                counts.bind(),
                lists.bind(),
            ];
            for (span, workgroups, cost) in self.filter.launches(a, b, slab.clone()) {
                let parameters = Parameters { span, rows: rows as u32, ..self.parameters };
                commands.launch(&Launch {
                    kernel: &self.filter.kernel,
                    buffers,
                    parameters,
                    workgroups,
                    cost,
                })?;
            }
            commands.launch(&Launch {
                kernel: &self.select,
                buffers: &[limits.bind(), counts.bind(), lists.bind()],
                parameters: [self.k as u32, capacity],
                workgroups: [queries, 1],
                cost: tidying,
            })?;
            slab = slab.end..b.rows.min(2 * slab.end);
        }

        let (directory, gathered) =
            (gpu.zeros::<[u32; 2]>(1 + queries), gpu.zeros(queries * capacity as usize));
        commands.launch(&Launch {
            kernel: &self.gather,
            buffers: &[counts.bind(), lists.bind(), directory.bind(), gathered.bind()],
            parameters: capacity,
            workgroups: [queries, 1],
            cost: tidying,
        })?;
        let directory = commands.read(&directory, 1 + queries)?;
        let candidates = commands.read(&gathered, directory[0][0] as usize)?;
        Ok(Lists { directory, candidates, capacity })
    }
}
