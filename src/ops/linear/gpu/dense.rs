//! Dense rows: one fused kernel, and one that adds up its blocks.

use super::{
    Batch, COLUMNS, Layout, MOST_GROUPS, MOST_TURNS, MOST_WORKGROUPS, THREADS, adding_kernel,
    loss_kernel,
};
use crate::base::Result;
use crate::device::{Buffer, Commands, Cost, Gpu, Kernel, Launch};
use crate::ops::linear::design::BLOCK;
use crate::ops::linear::{Design, panels};

pub struct Rows {
    evaluate: Kernel,
    total: Kernel,
    /// Whole parts, with their numbers of rows.
    chunks: Vec<(Buffer<f32>, usize)>,
    /// The most groups in one launch.
    pub(super) groups: usize,
    residuals: Buffer<f32>,
    sums: Buffer<f32>,
    totals: Buffer<f32>,
}

impl Layout {
    /// The values in one group's gradients and losses.
    fn sums(self) -> usize {
        self.values(self.terms) + COLUMNS
    }

    fn operations(self, rows: usize) -> u64 {
        (4 * rows * self.values(self.terms)) as u64
    }
}

impl Rows {
    pub fn new(gpu: &Gpu, design: &Design<'_>, memory: u64) -> Result<Option<Self>> {
        let (layout, lines, part_rows) =
            (Layout::new(design), panels::lines(design), design.part_rows());
        let (room, padded_rows) =
            (gpu.buffer_bytes() / size_of::<f32>(), design.rows().next_multiple_of(BLOCK));
        let parts = design.rows().div_ceil(part_rows);
        let row_values = (layout.tiles * COLUMNS).max(layout.sums().div_ceil(BLOCK));
        let most_rows = (room / lines.max(row_values))
            .min((Cost::MOST_OPERATIONS / layout.operations(1)) as usize)
            .min(MOST_WORKGROUPS * BLOCK);
        let chunk_rows =
            if most_rows >= padded_rows { padded_rows } else { most_rows / part_rows * part_rows };
        let groups = (room / (chunk_rows * row_values).max(parts * layout.sums()))
            .min((Cost::MOST_OPERATIONS / layout.operations(chunk_rows.max(1))) as usize)
            .min(MOST_GROUPS);
        let turns = layout.tiles * (layout.terms * 5 / 4 + BLOCK);
        if chunk_rows == 0
            || groups == 0
            || turns > MOST_TURNS
            || (padded_rows * lines * size_of::<f32>()) as u64 > memory
        {
            return Ok(None);
        }

        let source = include_str!("../../../../shaders/linear/evaluate.wgsl");
        let evaluate = loss_kernel(gpu, design, "evaluate", source)?;
        let total =
            adding_kernel(gpu, "total", include_str!("../../../../shaders/linear/total.wgsl"))?;
        let upload = |first: usize| {
            let rows = first..design.rows().min(first + chunk_rows);
            (gpu.upload(&panels::packed(design, rows.clone())), rows.len())
        };
        Ok(Some(Self {
            evaluate,
            total,
            chunks: (0..design.rows()).step_by(chunk_rows).map(upload).collect(),
            groups,
            residuals: gpu.zeros(groups * chunk_rows * layout.tiles * COLUMNS),
            sums: gpu.zeros(groups * chunk_rows / BLOCK * layout.sums()),
            totals: gpu.zeros(groups * parts * layout.sums()),
        }))
    }

    pub(super) fn evaluate(
        &self,
        gpu: &Gpu,
        design: &Design<'_>,
        mut batch: Batch<'_>,
    ) -> Result<()> {
        let layout @ Layout { terms, outputs, points, tiles } = batch.layout;
        let (groups, part_blocks) = (batch.groups(), design.part_rows() / BLOCK);
        let (width, coefficients) = (groups * layout.sums(), gpu.upload(&batch.coefficients()));
        let (mut commands, mut parts) = (Commands::new(gpu), 0);
        for (cells, rows) in &self.chunks {
            let (blocks, lines) = (rows.div_ceil(BLOCK), panels::lines(design));
            let values =
                groups * (tiles * blocks * BLOCK * (2 * terms + 3 * COLUMNS)) + blocks * width;
            commands.launch(&Launch {
                kernel: &self.evaluate,
                buffers: &[
                    cells.bind(),
                    coefficients.bind(),
                    self.residuals.bind(),
                    self.sums.bind(),
                ],
                parameters: [lines, terms, outputs, points, tiles].map(|it| it as u32),
                workgroups: [blocks, groups],
                cost: Cost {
                    operations: layout.operations(groups * blocks * BLOCK),
                    bytes: 4 * values as u64,
                },
            })?;
            commands.launch(&Launch {
                kernel: &self.total,
                buffers: &[self.sums.bind(), self.totals.bind()],
                parameters: [width / 4, blocks, part_blocks, parts].map(|it| it as u32),
                workgroups: [(width / 4).div_ceil(THREADS), blocks.div_ceil(part_blocks)],
                cost: Cost {
                    operations: (blocks * width) as u64,
                    bytes: (4 * blocks * width) as u64,
                },
            })?;
            parts += blocks.div_ceil(part_blocks);
            if batch.wants_residuals() {
                let residuals =
                    commands.read(&self.residuals, groups * layout.values(blocks * BLOCK))?;
                batch.add_residuals(&residuals, *rows, blocks * BLOCK);
            }
        }
        for part in commands.read(&self.totals, parts * width)?.chunks_exact(width) {
            batch.add_gradients(part, layout.sums());
            batch.add_losses(&part[layout.values(terms)..], layout.sums());
        }
        Ok(())
    }
}
