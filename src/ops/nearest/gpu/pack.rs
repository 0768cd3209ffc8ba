//! Makes a fold's points on the GPU, from the resident table and the fold's encoding.

use bytemuck::{Pod, Zeroable};

use super::{WORKGROUP, with_constants};
use crate::base::{Indicators, Result, View};
use crate::device::{Buffer, Commands, Cost, Gpu, Kernel, Launch};
use crate::ops::distance::{Norm, ROUNDING};
use crate::ops::nearest::Precision;
use crate::ops::nearest::embedding::{Embedding, slot_of, slots};
use crate::ops::tile::{Operand, ROW_PADDING, Tile};

/// `Feature` in pack.wgsl.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct Feature {
    column: u32,
    first_level: u32,
    levels: u32,
    slot: u32,
    fill: f32,
    centre: f32,
    scale: f32,
    offset: f32,
    most_gap: f32,
    mean_direction: f32,
}

/// `Parameters` in pack.wgsl.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct Parameters {
    rows: u32,
    padded_rows: u32,
    columns: u32,
    width: u32,
    gain: f32,
    rounding: f32,
    least_error: f32,
    offset_length: f32,
    unbounded: f32,
    straight: u32,
}

/// An embedding, restated in f32 on the GPU.
pub struct Recipe {
    features: Buffer<Feature>,
    slots: Buffer<u32>,
    parameters: Parameters,
    cosine: bool,
}

/// Columns whose scales f32 can carry without losing more than the stated errors.
const SAFE_SCALES: std::ops::RangeInclusive<f32> = 1e-30..=1e18;
const SAFE_CELL: f32 = 1e37;

impl Recipe {
    /// `None` if the columns' magnitudes are too extreme for f32 arithmetic.
    pub fn new(gpu: &Gpu, embedding: &Embedding) -> Option<Self> {
        let (encoding, cosine) = (&*embedding.encoding, embedding.mean_direction.is_some());
        let columns = encoding.fill.len();
        let mean_direction =
            |index: usize| embedding.mean_direction.as_ref().map_or(0.0, |mean| mean[index] as f32);
        // Directions need the user's origin, and a gain that suits the rows before they are shortened.
        let origin = |c: usize| if cosine { encoding.shift[c] } else { encoding.fill[c].into() };
        let extent = |c: usize| {
            (encoding.reach[c] + (f64::from(encoding.fill[c]) - origin(c)).abs())
                * encoding.scale[c]
        };
        let indicator = if encoding.nominal.is_empty() { 0.0 } else { 1.0 };
        let gain = if cosine {
            embedding.norm.gain_for((0..columns).map(extent).fold(indicator, f64::max))
        } else {
            embedding.gain
        };

        let mut features = Vec::new();
        for column in (0..columns).filter(|&column| encoding.scale[column] != 0.0) {
            let (centre, scale) = (origin(column) as f32, encoding.scale[column] * gain);
            let largest_cell = origin(column).abs() + extent(column) / encoding.scale[column];
            if !(SAFE_SCALES.contains(&(scale as f32)) && largest_cell < SAFE_CELL.into()) {
                return None;
            }
            features.push(Feature {
                column: column as u32,
                fill: encoding.fill[column],
                centre,
                scale: scale as f32,
                offset: ((f64::from(centre) - origin(column)) * scale) as f32,
                most_gap: (embedding.norm.ceiling() / scale as f32).min(SAFE_CELL),
                mean_direction: mean_direction(column),
                ..Feature::default()
            });
        }
        let (mut slot_table, mut coordinate) = (Vec::new(), columns);
        for nominal in &encoding.nominal {
            features.extend((0..slots(nominal)).map(|slot| Feature {
                column: nominal.column as u32,
                first_level: slot_table.len() as u32,
                levels: nominal.of_level.len() as u32,
                slot: slot as u32,
                scale: gain as f32,
                mean_direction: mean_direction(coordinate + slot),
                ..Feature::default()
            }));
            slot_table.extend(
                nominal.of_level.iter().map(|&indicator| {
                    slot_of(indicator).map_or(Indicators::NONE, |slot| slot as u32)
                }),
            );
            coordinate += slots(nominal);
        }

        // A GPU may flush a subnormal cell to zero before it is scaled.
        let flushed = features.len() as f32 * 2.0 * f32::MIN_POSITIVE * SAFE_SCALES.end();
        let parameters = Parameters {
            columns: columns as u32,
            width: features.len() as u32,
            gain: embedding.gain as f32,
            rounding: ROUNDING,
            least_error: embedding.least_error + flushed,
            offset_length: features.iter().map(|feature| feature.offset.abs()).sum(),
            unbounded: embedding.norm.unbounded(),
            straight: u32::from(embedding.norm == Norm::Squares),
            ..Parameters::default()
        };
        Some(Self {
            features: gpu.upload(&features),
            slots: gpu.upload(&slot_table),
            parameters,
            cosine,
        })
    }

    pub fn width(&self) -> usize {
        self.parameters.width as usize
    }
}

/// Points on the GPU.
pub struct Packed {
    pub operand: Operand,
    pub facts: Buffer<[f32; 4]>,
}

pub struct Packer<'a> {
    gpu: &'a Gpu,
    recipe: &'a Recipe,
    kernel: Kernel,
    /// Per point, with padding.
    pub words: usize,
}

impl<'a> Packer<'a> {
    pub fn new(gpu: &'a Gpu, recipe: &'a Recipe, tile: Tile, precision: Precision) -> Result<Self> {
        let (bytes, cosine) = (precision == Precision::Bytes, recipe.cosine);
        let kernel = gpu.kernel(
            &format!("nearest/pack {precision:?}{}", if cosine { " cosine" } else { "" }),
            || {
                with_constants(
                    &[("BYTES", bytes), ("COSINE", cosine)],
                    include_str!("../../../../shaders/nearest/pack.wgsl"),
                )
            },
        )?;
        let words =
            tile.padded_words(if bytes { recipe.width().div_ceil(4) } else { recipe.width() });
        Ok(Self { gpu, recipe, kernel, words })
    }

    /// Queues the packing of `view`'s rows at `positions`, which lie in one chunk of its table.
    pub fn pack(
        &self,
        commands: &mut Commands<'_>,
        view: &View,
        positions: &[u32],
    ) -> Result<Packed> {
        let Self { gpu, recipe, words, .. } = *self;
        let chunk_rows = gpu.chunk_rows(&view.table);
        let table =
            gpu.table_chunk(&view.table, view.rows[positions[0] as usize] as usize / chunk_rows);
        let within_chunk =
            |&position: &u32| (view.rows[position as usize] as usize % chunk_rows) as u32;
        let chosen = gpu.upload(&positions.iter().map(within_chunk).collect::<Vec<_>>());
        let rows = positions.len().next_multiple_of(ROW_PADDING);
        let (cells, facts) = (gpu.zeros(rows * words), gpu.zeros(rows));
        commands.launch(&Launch {
            kernel: &self.kernel,
            buffers: &[
                table.bind(),
                chosen.bind(),
                recipe.features.bind(),
                recipe.slots.bind(),
                cells.bind(),
                facts.bind(),
            ],
            parameters: Parameters {
                rows: positions.len() as u32,
                padded_rows: rows as u32,
                ..recipe.parameters
            },
            workgroups: [positions.len().div_ceil(WORKGROUP), 1],
            cost: Cost {
                operations: 0,
                bytes: (4 * positions.len() * (view.table.columns() + words)) as u64,
            },
        })?;
        Ok(Packed { operand: Operand { cells, rows, words }, facts })
    }
}
