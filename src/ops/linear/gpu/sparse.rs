//! Sparse rows: the lists by row give the margins, and the lists by term give the gradient.

use super::{
    Batch, COLUMNS, Layout, MOST_GROUPS, MOST_TURNS, MOST_WORKGROUPS, THREADS, adding_kernel,
    loss_kernel,
};
use crate::base::Result;
use crate::device::{Buffer, Commands, Cost, Gpu, Kernel, Launch};
use crate::ops::linear::design::BLOCK;
use crate::ops::linear::sparse::{Lists, SparseTerms};
use crate::ops::linear::{Design, panels};

/// The most entries that one thread adds.
const LONGEST: usize = 128;

pub struct Rows {
    combine: Kernel,
    residuals: Kernel,
    /// Each row's truth and weight.
    outcomes: Buffer<[f32; 2]>,
    to_margins: Vec<Stage>,
    to_gradient: Vec<Stage>,
    /// The most groups in one launch.
    pub(super) groups: usize,
}

/// One level of a tree of sums. It adds up pieces of lists, and the next adds up those pieces.
struct Stage {
    starts: Buffer<u32>,
    /// An index, and the bits of its value.
    entries: Buffer<[u32; 2]>,
    lists: usize,
    len: usize,
    out: Buffer<f32>,
}

impl Rows {
    pub fn new(
        gpu: &Gpu,
        design: &Design<'_>,
        sparse: &SparseTerms,
        memory: u64,
    ) -> Result<Option<Self>> {
        let (layout, rows, entries) = (Layout::new(design), design.rows(), sparse.entries());
        // No stage has more lists than this, even counting the blocks' losses.
        let lists = rows.max(layout.terms) + entries / LONGEST + rows.div_ceil(BLOCK);
        let (entry_bytes, group_bytes) = (8 * entries, size_of::<f32>() * layout.values(lists));
        const BUFFERS_PER_GROUP: usize = 6;
        let groups = (gpu.buffer_bytes() / group_bytes)
            .min(
                (memory as usize).saturating_sub(3 * entry_bytes)
                    / (BUFFERS_PER_GROUP * group_bytes),
            )
            .min(Cost::MOST_OPERATIONS as usize / (2 * layout.values(entries)))
            .min(MOST_GROUPS);
        if groups == 0
            || entry_bytes > gpu.buffer_bytes()
            || lists > MOST_WORKGROUPS * THREADS
            || 3 * layout.outputs > MOST_TURNS
        {
            return Ok(None);
        }

        let unit = panels::weight_unit(design);
        let weight = |row: usize| design.weight(row) / unit;
        let outcome = |row| [design.response().truth(row), weight(row) as f32];
        let (per_list, losses) =
            (groups * layout.values(1), groups * rows.div_ceil(BLOCK) * COLUMNS);
        let source = include_str!("../../../../shaders/linear/residuals.wgsl");
        Ok(Some(Self {
            combine: adding_kernel(
                gpu,
                "combine",
                include_str!("../../../../shaders/linear/combine.wgsl"),
            )?,
            residuals: loss_kernel(gpu, design, "residuals", source)?,
            outcomes: gpu.upload(&(0..rows).map(outcome).collect::<Vec<_>>()),
            to_margins: stages(gpu, &sparse.by_row, |_| 1.0, |lists| lists * per_list),
            to_gradient: stages(gpu, &sparse.by_term, weight, |lists| lists * per_list + losses),
            groups,
        }))
    }

    pub(super) fn evaluate(
        &self,
        gpu: &Gpu,
        design: &Design<'_>,
        mut batch: Batch<'_>,
    ) -> Result<()> {
        let layout @ Layout { terms, outputs, points, tiles } = batch.layout;
        let (groups, rows, blocks) = (batch.groups(), design.rows(), design.rows().div_ceil(BLOCK));
        let (coefficients, mut commands) = (gpu.upload(&batch.coefficients()), Commands::new(gpu));
        let [residuals, sums] =
            [&self.to_margins, &self.to_gradient].map(|it| &it[it.len() - 1].out);
        let (planes, margins) = (groups * tiles, groups * layout.values(rows));

        self.multiply(&mut commands, &self.to_margins, (&coefficients, terms), planes)?;
        commands.launch(&Launch {
            kernel: &self.residuals,
            buffers: &[self.outcomes.bind(), residuals.bind(), sums.bind()],
            parameters: [rows, outputs, points, tiles, planes * terms].map(|it| it as u32),
            workgroups: [blocks, groups],
            cost: Cost { operations: 20 * margins as u64, bytes: 8 * margins as u64 },
        })?;
        self.multiply(&mut commands, &self.to_gradient, (residuals, rows), planes)?;

        let first_loss = groups * layout.values(terms);
        let sums = commands.read(sums, first_loss + groups * blocks * COLUMNS)?;
        batch.add_gradients(&sums, layout.values(terms));
        for block in 0..blocks {
            batch.add_losses(&sums[first_loss + block * COLUMNS..], blocks * COLUMNS);
        }
        if batch.wants_residuals() {
            batch.add_residuals(&commands.read(residuals, margins)?, rows, rows);
        }
        Ok(())
    }

    /// `input` is a buffer with its number of tiles in each plane.
    fn multiply<'a>(
        &self,
        commands: &mut Commands<'_>,
        stages: &'a [Stage],
        mut input: (&'a Buffer<f32>, usize),
        planes: usize,
    ) -> Result<()> {
        for Stage { starts, entries, lists, len, out } in stages {
            commands.launch(&Launch {
                kernel: &self.combine,
                buffers: &[starts.bind(), entries.bind(), input.0.bind(), out.bind()],
                parameters: [input.1 as u32, *lists as u32],
                workgroups: [lists.div_ceil(THREADS), planes],
                cost: Cost {
                    operations: (2 * COLUMNS * len * planes) as u64,
                    bytes: (4 * ((COLUMNS + 2) * len + COLUMNS * lists) * planes) as u64,
                },
            })?;
            input = (out, *lists);
        }
        Ok(())
    }
}

/// Each value is multiplied by its index's `weight`. `room` is what so many lists' sums need.
fn stages(
    gpu: &Gpu,
    lists: &Lists,
    weight: impl Fn(usize) -> f64,
    room: impl Fn(usize) -> usize,
) -> Vec<Stage> {
    let entry = |index: u32, value: f64| [index, (value as f32).to_bits()];
    let pairs = lists.indices.iter().zip(&lists.values);
    let mut entries: Vec<_> =
        pairs.map(|(&index, value)| entry(index, value * weight(index as usize))).collect();
    let (mut starts, mut stages) = (lists.starts.clone(), Vec::new());
    loop {
        let (mut pieces, mut first_pieces) = (Vec::new(), vec![0]);
        for ends in starts.windows(2) {
            // An empty list still has a piece, whose sum is zero.
            pieces.extend((ends[0]..ends[1].max(ends[0] + 1)).step_by(LONGEST).map(|it| it as u32));
            first_pieces.push(pieces.len());
        }
        let (lists, len) = (pieces.len(), entries.len());
        pieces.push(len as u32);
        let out = gpu.zeros(room(lists));
        stages.push(Stage {
            starts: gpu.upload(&pieces),
            entries: gpu.upload(&entries),
            lists,
            len,
            out,
        });
        if lists + 1 == starts.len() {
            return stages;
        }
        (starts, entries) = (first_pieces, (0..lists as u32).map(|it| entry(it, 1.0)).collect());
    }
}
