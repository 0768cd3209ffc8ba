//! A block of targets with its cache, on the GPU. Its lines never leave the device.

use bytemuck::{Pod, Zeroable};
use ndarray::{ArrayView2, Axis};

use super::cache::{Cache, Pass};
use super::function::ShaderFunction;
use super::{Function, Measure, Points, Term, Values};
use crate::base::Result;
use crate::device::{Buffer, Commands, Cost, Gpu, Kernel, Launch, MOST_WORKGROUPS};
use crate::ops::distance::Norm;
use crate::ops::tile::{
    Combine, Operand, ROW_PADDING, Span, Tile, TiledKernel, best_tile, upload_operand,
};

/// These keep each thread's loops short, which old software drivers need to be correct.
const MOST_WIDTH: usize = 1 << 15;
const MOST_ENTRIES: usize = 2048;
/// Targets per workgroup of subtract.wgsl. It divides [`ROW_PADDING`].
const SUBTRACT_TARGETS: usize = 128;

/// `Parameters` in lines.wgsl.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct LineParameters {
    span: Span,
    sources: u32,
    expanded: u32,
    function: ShaderFunction,
}

/// `List` in subtract.wgsl.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct List {
    function: ShaderFunction,
    entries: [u32; 2],
    first_value: u32,
}

/// One list of terms to subtract from one value per target.
pub struct Subtraction<'a> {
    pub function: Function,
    pub terms: &'a [Term],
    /// Where the values start in their buffer: a multiple of four, with [`Block::stride`] to follow.
    pub first_value: usize,
}

pub struct Block {
    targets: Operand,
    squares: Buffer<f32>,
    cache: Cache,
    lines: Buffer<f32>,
}

impl Block {
    pub fn stride(&self) -> usize {
        self.targets.rows
    }
}

/// The kernels for one set of sources.
pub struct Subtractor<'a> {
    gpu: &'a Gpu,
    sources: &'a Points,
    values: Values,
    tile: Tile,
    lines: TiledKernel,
    subtract: Kernel,
    /// The sources last sent. The blocks of one round mostly miss the same ones.
    sent: Option<(Vec<u32>, Operand)>,
}

impl<'a> Subtractor<'a> {
    /// Sparse points stay on the CPU.
    pub fn takes(points: &Points) -> bool {
        !points.table.is_sparse() && points.width() <= MOST_WIDTH
    }

    pub fn new(gpu: &'a Gpu, sources: &'a Points, values: Values) -> Result<Self> {
        let combine = if values.measure == Measure::Square {
            Combine::Subtract(Norm::Squares)
        } else {
            Combine::Multiply
        };
        let with_function =
            |body: &str| include_str!("../../../shaders/kernel/function.wgsl").to_owned() + body;
        let tile = best_tile(gpu, combine)?;
        let lines = TiledKernel::new(gpu, "kernel/lines", tile, combine, || {
            with_function(include_str!("../../../shaders/kernel/lines.wgsl"))
        })?;
        let subtract = gpu.kernel("kernel/subtract", || {
            let body = with_function(include_str!("../../../shaders/kernel/subtract.wgsl"));
            format!("const TARGETS = {SUBTRACT_TARGETS}u;\n{body}")
        })?;
        Ok(Self { gpu, sources, values, tile, lines, subtract, sent: None })
    }

    /// The most points that fit one buffer with `words` words each.
    pub fn most_points(&self, words: usize) -> usize {
        let words = words.max(self.tile.padded_words(self.sources.width()));
        (self.gpu.buffer_bytes() / (4 * words) / ROW_PADDING).max(1) * ROW_PADDING
    }

    pub fn block(&self, points: &Points, targets: &[u32], slots: usize) -> Block {
        let operand = self.upload(points, targets);
        let mut squares: Vec<f32> =
            targets.iter().map(|&target| points.squares[target as usize] as f32).collect();
        squares.resize(operand.rows, 0.0);
        let cache =
            Cache::new(self.sources.len(), slots.min(self.gpu.buffer_bytes() / (4 * operand.rows)));
        Block {
            squares: self.gpu.upload(&squares),
            lines: self.gpu.zeros(cache.slots() * operand.rows),
            targets: operand,
            cache,
        }
    }

    fn upload(&self, points: &Points, chosen: &[u32]) -> Operand {
        let cells = points.dense_cells().expect("`takes` refuses sparse points");
        let all =
            ArrayView2::from_shape((points.len(), points.width()), cells).expect("whole points");
        let chosen: Vec<usize> = chosen.iter().map(|&point| point as usize).collect();
        upload_operand(self.gpu, self.tile, all.select(Axis(0), &chosen).view())
    }

    pub fn queue(
        &mut self,
        commands: &mut Commands<'_>,
        block: &mut Block,
        work: &[Subtraction<'_>],
        from: &Buffer<f32>,
    ) -> Result<()> {
        for work in work.chunks(MOST_WORKGROUPS) {
            for pass in block.cache.plan(work.iter().map(|work| work.terms), MOST_ENTRIES) {
                for missing in pass.missing.chunks(self.most_points(0)) {
                    self.queue_lines(commands, block, missing)?;
                }
                self.queue_pass(commands, block, work, &pass, from)?;
            }
        }
        Ok(())
    }

    fn queue_lines(
        &mut self,
        commands: &mut Commands<'_>,
        block: &Block,
        missing: &[(u32, u32)],
    ) -> Result<()> {
        let chosen: Vec<u32> = missing.iter().map(|missing| missing.0).collect();
        let sent = match self.sent.take() {
            Some(sent) if sent.0 == chosen => sent.1,
            _ => self.upload(self.sources, &chosen),
        };
        let described = |&(source, slot): &(u32, u32)| {
            [slot, (self.sources.squares[source as usize] as f32).to_bits()]
        };
        let sources = self.gpu.upload(&missing.iter().map(described).collect::<Vec<_>>());
        let buffers = &[
            sent.cells.bind(),
            block.targets.cells.bind(),
            sources.bind(),
            block.squares.bind(),
            block.lines.bind(),
        ];
        for (span, workgroups, cost) in
            self.lines.launches(&sent, &block.targets, 0..block.stride())
        {
            let parameters = LineParameters {
                span,
                sources: missing.len() as u32,
                expanded: u32::from(self.values.measure == Measure::ExpandedSquare),
                function: self.values.stored.for_shader(),
            };
            commands.launch(&Launch {
                kernel: &self.lines.kernel,
                buffers,
                parameters,
                workgroups,
                cost,
            })?;
        }
        self.sent = Some((chosen, sent));
        Ok(())
    }

    fn queue_pass(
        &self,
        commands: &mut Commands<'_>,
        block: &Block,
        work: &[Subtraction<'_>],
        pass: &Pass,
        from: &Buffer<f32>,
    ) -> Result<()> {
        // Reading a value costs a GPU about as much time as this many operations.
        const OPERATIONS_PER_READ: usize = 64;
        let lists_per_launch = (Cost::MOST_OPERATIONS as usize / OPERATIONS_PER_READ
            * pass.lists.len()
            / (pass.entries.len() * block.stride()))
        .max(1);
        for lists in pass.lists.chunks(lists_per_launch) {
            let (first, end) = (lists[0].1.start, lists[lists.len() - 1].1.end);
            let entries: Vec<[u32; 2]> = pass.entries[first..end]
                .iter()
                .map(|&(slot, coefficient)| [slot, coefficient.to_bits()])
                .collect();
            let described: Vec<List> = (lists.iter())
                .map(|(list, range)| List {
                    function: self.values.remaining(work[*list].function).for_shader(),
                    entries: [range.start, range.end].map(|entry| (entry - first) as u32),
                    first_value: work[*list].first_value as u32 / 4,
                })
                .collect();
            let reads = (entries.len() * block.stride()) as u64;
            commands.launch(&Launch {
                kernel: &self.subtract,
                buffers: &[
                    block.lines.bind(),
                    self.gpu.upload(&described).bind(),
                    self.gpu.upload(&entries).bind(),
                    from.bind(),
                ],
                parameters: block.stride() as u32 / 4,
                workgroups: [block.stride() / SUBTRACT_TARGETS, lists.len()],
                cost: Cost { operations: 2 * reads, bytes: 4 * reads },
            })?;
        }
        Ok(())
    }
}
