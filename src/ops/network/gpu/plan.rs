//! What the host tells the GPU about a run of steps, and where the rows come from.

use bytemuck::{Pod, Zeroable};

use crate::base::{Cells, FeatureSource, Features, SparseRows, Table, View};
use crate::device::{Buffer, Gpu};
use crate::ops::network::{Load, Step, Tour};

/// The words of `Step` in common.wgsl.
pub const STEP_WORDS: usize = size_of::<Step>() / size_of::<u32>() + 2;
/// The words of `Example` in common.wgsl.
pub const EXAMPLE_WORDS: usize = 3;

/// `Feature` in gather.wgsl.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Feature {
    column: u32,
    level: f32,
    fill: f32,
    shift: f32,
    rest_of_shift: f32,
    scale: f32,
}

/// How to make each of a view's features.
pub fn features(x: &View) -> impl Iterator<Item = Feature> {
    Features::new(&x.encoding).sources().into_iter().map(|FeatureSource { column, level }| {
        let (shift, scale) = (x.encoding.shift[column], x.encoding.scale[column]);
        Feature {
            column: column as u32,
            level: level.map_or(-1.0, |level| level as f32),
            fill: x.encoding.fill[column],
            shift: shift as f32,
            rest_of_shift: ((shift - f64::from(shift as f32)) * scale) as f32,
            scale: scale as f32,
        }
    })
}

/// Some rows of a table on the GPU, as gather.wgsl reads them.
pub struct Chunk {
    pub cells: Buffer<f32>,
    pub first_row: usize,
    pub rows: usize,
}

impl Chunk {
    /// The whole table, if the GPU can keep it.
    pub fn resident(gpu: &Gpu, table: &Table) -> Option<Vec<Self>> {
        if table.is_sparse() {
            let bytes = (table.rows() + 1 + 2 * table.stored_cells()) * size_of::<u32>();
            return (bytes <= gpu.buffer_bytes()).then(|| vec![Self::upload(gpu, table)]);
        }
        let step = gpu.chunk_rows(table);
        let chunk = |first_row: usize| Self {
            cells: gpu.table_chunk(table, first_row / step),
            first_row,
            rows: step.min(table.rows() - first_row),
        };
        gpu.can_hold(table).then(|| (0..table.rows()).step_by(step).map(chunk).collect())
    }

    /// A table that fits one buffer.
    pub fn upload(gpu: &Gpu, table: &Table) -> Self {
        let cells = match table.cells() {
            Cells::Dense(cells) => gpu.upload(cells),
            Cells::Sparse(SparseRows { starts, columns, values }) => {
                let mut words: Vec<u32> = starts.iter().map(|&start| start as u32).collect();
                words.extend(columns);
                words.extend(bytemuck::cast_slice::<f32, u32>(values));
                gpu.upload(bytemuck::cast_slice(&words))
            }
        };
        Self { cells, first_row: 0, rows: table.rows() }
    }
}

/// Walks a round's steps, a bufferful at a time.
pub struct Planner<'a> {
    pub loads: &'a [Load<'a>],
    pub tours: &'a [Tour],
    /// Whether each span brings its own copy of its rows, because the table is too large to keep.
    pub streams: bool,
    /// The numbers that each row yields.
    pub yields: usize,
    /// Per network: where its next yield goes.
    pub results: &'a mut [usize],
    /// Per network: the rows of its tour that are planned.
    pub taken: Vec<usize>,
    pub next_step: usize,
}

/// Steps that share a plan.
#[derive(Default)]
pub struct Span {
    pub words: Vec<u32>,
    /// Per step: where its records start, and whether any network blends.
    pub steps: Vec<(usize, bool)>,
    /// The table's rows that a streamed span needs, in the order in which it numbers them.
    pub rows: Vec<u32>,
}

impl Planner<'_> {
    /// The next steps, until their plan or their rows pass `most_words`.
    pub fn span(&mut self, most_words: usize) -> Option<Span> {
        let steps = self.tours.iter().map(|tour| tour.steps.len()).max().unwrap_or(0);
        let (mut span, mut streamed) = (Span::default(), 0);
        while self.next_step < steps && span.words.len().max(streamed) < most_words {
            let start = span.words.len();
            span.words.resize(start + self.loads.len() * STEP_WORDS, 0);
            let mut blends = false;
            for (network, (load, tour)) in self.loads.iter().zip(self.tours).enumerate() {
                let Some(step) = tour.steps.get(self.next_step) else { continue };
                let places = [span.words.len() as u32, self.results[network] as u32];
                let record = &mut span.words[start + network * STEP_WORDS..][..STEP_WORDS];
                record[..STEP_WORDS - 2].copy_from_slice(bytemuck::cast_slice(&[*step]));
                record[STEP_WORDS - 2..].copy_from_slice(&places);
                for &row in &tour.order[self.taken[network]..][..step.rows as usize] {
                    let mut table_row = load.x.rows[row as usize];
                    if self.streams {
                        streamed += 2 * load.x.row(row as usize).values().len() + 1;
                        span.rows.push(table_row);
                        table_row = span.rows.len() as u32 - 1;
                    }
                    span.words.extend([
                        table_row,
                        load.target(row).to_bits(),
                        load.weight(row).to_bits(),
                    ]);
                }
                self.taken[network] += step.rows as usize;
                self.results[network] += step.rows as usize * self.yields;
                blends |= step.blend > 0.0;
            }
            span.steps.push((start, blends));
            self.next_step += 1;
        }
        (!span.steps.is_empty()).then_some(span)
    }
}
