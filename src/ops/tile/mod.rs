//! The GPU's register-tiled kernel, which every product-shaped op is built on.

mod product;
mod source;
#[cfg(test)]
mod tests;
mod tuning;

use std::fmt;
use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

use super::distance::Norm;
use crate::base::Result;
use crate::device::{Buffer, Cost, Gpu, Kernel};
pub use product::{product, upload_operand};
pub use source::{norm_functions, tiled};
pub use tuning::{best_tile, bytes_are_faster};

/// How a pair of words joins a sum.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Combine {
    /// Their product.
    Multiply,
    /// The dot product of their four signed bytes.
    MultiplyBytes,
    /// Their difference, under a norm.
    Subtract(Norm),
}

impl Combine {
    fn operations_per_word(self) -> u64 {
        if self == Self::MultiplyBytes { 8 } else { 2 }
    }
}

/// How a workgroup divides its outputs. `[a, b]` pairs follow the two operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tile {
    threads: [usize; 2],
    /// Each thread's rows, in fours.
    vecs: [usize; 2],
    /// Words staged per step.
    depth: usize,
}

/// Every tile's rows divide this, and operands are padded to it.
pub const ROW_PADDING: usize = 128;

/// The tiles to choose from. The first fits every adapter and compiles fastest.
pub const TILES: [Tile; 6] = [
    Tile { threads: [8, 8], vecs: [1, 1], depth: 8 },
    Tile { threads: [16, 16], vecs: [1, 1], depth: 16 },
    Tile { threads: [8, 8], vecs: [2, 2], depth: 8 },
    Tile { threads: [16, 8], vecs: [2, 2], depth: 8 },
    Tile { threads: [16, 16], vecs: [2, 2], depth: 8 },
    Tile { threads: [16, 16], vecs: [2, 2], depth: 16 },
];

impl Tile {
    /// A workgroup's rows of the first operand (`side` 0) or the second.
    pub fn rows(self, side: usize) -> usize {
        4 * self.threads[side] * self.vecs[side]
    }

    pub fn fits(self, gpu: &Gpu) -> bool {
        let staged_bytes = 2 * self.depth * (self.rows(0) + self.rows(1)) * size_of::<u32>();
        staged_bytes <= gpu.adapter().workgroup_bytes as usize
            && self.threads[0] * self.threads[1] <= gpu.adapter().workgroup_threads as usize
    }

    /// How many words an operand must have to hold `words`.
    pub fn padded_words(self, words: usize) -> usize {
        words.max(1).next_multiple_of(self.depth)
    }
}

impl fmt::Display for Tile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [a, b] = self.vecs.map(|vecs| 4 * vecs);
        write!(f, "{}x{}x{} by {a}x{b}", self.rows(0), self.rows(1), self.depth)
    }
}

/// Rows on the GPU, word-major and padded with zeros.
pub struct Operand {
    pub cells: Buffer<u32>,
    /// A multiple of [`ROW_PADDING`].
    pub rows: usize,
    /// A multiple of the tile's depth.
    pub words: usize,
}

/// `Span` in tile_operands.wgsl.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Span {
    a_stride: u32,
    b_stride: u32,
    a_first: u32,
    b_first: u32,
    steps: u32,
}

/// tile.wgsl, completed by a kernel that takes the sums.
pub struct TiledKernel {
    pub kernel: Kernel,
    tile: Tile,
    combine: Combine,
}

impl TiledKernel {
    /// `name` must determine `rest`.
    pub fn new(
        gpu: &Gpu,
        name: &str,
        tile: Tile,
        combine: Combine,
        rest: impl FnOnce() -> String,
    ) -> Result<Self> {
        let kernel = gpu.kernel(&format!("{name} {combine:?} {tile}"), || {
            tiled(tile, combine) + include_str!("../../../shaders/tile_operands.wgsl") + &rest()
        })?;
        Ok(Self { kernel, tile, combine })
    }

    /// Launches of bounded work that cover all of `a` against `b_rows` of `b`, which start and end at
    /// multiples of [`ROW_PADDING`].
    pub fn launches(
        &self,
        a: &Operand,
        b: &Operand,
        b_rows: Range<usize>,
    ) -> Vec<(Span, [usize; 2], Cost)> {
        // The smallest tile then stays under the limit of 65,535 workgroups along an axis.
        const MOST_ROWS: usize = 1 << 20;
        let per_pair = a.words as u64 * self.combine.operations_per_word();
        let most_rows = |against: usize| {
            let rows = (Cost::MOST_OPERATIONS / per_pair) as usize / against;
            (rows / ROW_PADDING * ROW_PADDING).clamp(ROW_PADDING, MOST_ROWS)
        };
        let a_step = most_rows(b_rows.len().min(4096)).min(a.rows);
        let b_step = most_rows(a_step);
        let mut launches = Vec::new();
        for b_first in b_rows.clone().step_by(b_step) {
            for a_first in (0..a.rows).step_by(a_step) {
                let (a_rows, b_rows) =
                    (a_step.min(a.rows - a_first), b_step.min(b_rows.end - b_first));
                let [a_stride, b_stride, a_first, b_first] =
                    [a.rows, b.rows, a_first, b_first].map(|rows| rows as u32 / 4);
                let span = Span {
                    a_stride,
                    b_stride,
                    a_first,
                    b_first,
                    steps: (a.words / self.tile.depth) as u32,
                };
                let cost = Cost {
                    operations: (a_rows * b_rows) as u64 * per_pair,
                    bytes: ((a_rows + b_rows) * a.words * 4) as u64,
                };
                launches.push((
                    span,
                    [b_rows / self.tile.rows(1), a_rows / self.tile.rows(0)],
                    cost,
                ));
            }
        }
        launches
    }
}
