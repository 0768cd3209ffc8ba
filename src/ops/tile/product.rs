//! The whole matrix of sums between two sets of rows, in chunks that fit the GPU.

use ndarray::{Array2, ArrayView2, Axis, s};

use super::{Combine, Operand, ROW_PADDING, Tile, TiledKernel};
use crate::base::Result;
use crate::device::{Buffer, Commands, Gpu, Launch};
use crate::ops::distance::Norm;

/// Longer rows are summed in pieces of this length, whatever the tile or the memory bound, so that
/// the order of a sum depends on its length alone.
const PIECE_WORDS: usize = 4096;

pub struct Product(TiledKernel);

impl Product {
    pub fn new(gpu: &Gpu, tile: Tile, combine: Combine) -> Result<Self> {
        let rest = || include_str!("../../../shaders/product.wgsl").into();
        TiledKernel::new(gpu, "product", tile, combine, rest).map(Self)
    }

    /// Queues `out[i * b.rows + j]` = the sum for row `i` of `a` and row `j` of `b`.
    pub fn queue(
        &self,
        commands: &mut Commands<'_>,
        a: &Operand,
        b: &Operand,
        out: &Buffer<f32>,
    ) -> Result<()> {
        let buffers = &[a.cells.bind(), b.cells.bind(), out.bind()];
        for (parameters, workgroups, cost) in self.0.launches(a, b, 0..b.rows) {
            commands.launch(&Launch {
                kernel: &self.0.kernel,
                buffers,
                parameters,
                workgroups,
                cost,
            })?;
        }
        Ok(())
    }
}

/// `out[i, j]` = the sum for row `i` of `a` and row `j` of `b`.
pub fn product(
    gpu: &Gpu,
    tile: Tile,
    combine: Combine,
    a: ArrayView2<'_, f32>,
    b: ArrayView2<'_, f32>,
) -> Result<Array2<f32>> {
    let kernel = Product::new(gpu, tile, combine)?;
    let cells = gpu.buffer_bytes() / size_of::<f32>();
    let padded = |rows: usize| (rows / ROW_PADDING * ROW_PADDING).max(ROW_PADDING);
    let most_rows = padded(cells / tile.padded_words(a.ncols().min(PIECE_WORDS)));
    let a_block = most_rows
        .min(padded(cells.isqrt().max(cells / b.nrows().next_multiple_of(ROW_PADDING).max(1))));
    let b_block =
        most_rows.min(padded(cells / a_block.min(a.nrows().next_multiple_of(ROW_PADDING)).max(1)));

    let mut out = Array2::zeros((a.nrows(), b.nrows()));
    let mut commands = Commands::new(gpu);
    for (a, b) in
        a.axis_chunks_iter(Axis(1), PIECE_WORDS).zip(b.axis_chunks_iter(Axis(1), PIECE_WORDS))
    {
        for (b, mut out) in
            b.axis_chunks_iter(Axis(0), b_block).zip(out.axis_chunks_iter_mut(Axis(1), b_block))
        {
            let b = upload_operand(gpu, tile, b);
            for (a, mut out) in
                a.axis_chunks_iter(Axis(0), a_block).zip(out.axis_chunks_iter_mut(Axis(0), a_block))
            {
                let a = upload_operand(gpu, tile, a);
                let sums = gpu.zeros(a.rows * b.rows);
                kernel.queue(&mut commands, &a, &b, &sums)?;
                let sums = commands.read(&sums, out.nrows() * b.rows)?;
                let sums =
                    ArrayView2::from_shape((out.nrows(), b.rows), &sums).expect("whole rows");
                let sums = sums.slice(s![.., ..out.ncols()]);
                match combine {
                    Combine::Subtract(Norm::Largest) => {
                        out.zip_mut_with(&sums, |out: &mut f32, &sum| *out = out.max(sum))
                    }
                    _ => out += &sums,
                }
            }
        }
    }
    Ok(out)
}

/// Sends rows to the GPU in the tile's layout.
pub fn upload_operand(gpu: &Gpu, tile: Tile, values: ArrayView2<'_, f32>) -> Operand {
    let (rows, words) =
        (values.nrows().next_multiple_of(ROW_PADDING), tile.padded_words(values.ncols()));
    let mut cells = Array2::zeros((words, rows));
    // A few rows at a time, so that transposing stays in the cache.
    let mut used = cells.slice_mut(s![..values.ncols(), ..values.nrows()]);
    for (mut cells, values) in
        used.axis_chunks_iter_mut(Axis(1), 32).zip(values.axis_chunks_iter(Axis(0), 32))
    {
        cells.zip_mut_with(&values.t(), |cell, value| *cell = value.to_bits());
    }
    Operand {
        cells: gpu.upload(cells.as_slice().expect("a fresh array is contiguous")),
        rows,
        words,
    }
}
