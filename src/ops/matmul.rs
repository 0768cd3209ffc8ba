//! The matrix product.

use faer::{Accum, MatMut, MatRef, Par};
use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis};
use rayon::prelude::*;

use super::tile::{Combine, best_tile, product};
use crate::base::{Error, Result};
use crate::device::Device;

/// The product of `a` and `b`, in f32.
pub fn matmul(
    device: &Device,
    a: ArrayView2<'_, f32>,
    b: ArrayView2<'_, f32>,
) -> Result<Array2<f32>> {
    if a.ncols() != b.nrows() {
        return Err(Error::input(format!(
            "cannot multiply a matrix of {} columns by one of {} rows",
            a.ncols(),
            b.nrows()
        )));
    }
    let saved = super::seconds_saved_on_matrix(a.nrows() * b.ncols(), a.ncols());
    let on_gpu = device.offload(saved, |gpu| {
        product(gpu, best_tile(gpu, Combine::Multiply)?, Combine::Multiply, a, b.t()).map(Some)
    })?;
    Ok(on_gpu.unwrap_or_else(|| {
        // The blocks depend on the shapes alone, so the thread count never changes a sum.
        const BLOCK: usize = 512;
        let (a, b) = (a.as_standard_layout(), b.as_standard_layout());
        let mut out = Array2::zeros((a.nrows(), b.ncols()));
        let blocks: Vec<_> = a
            .axis_chunks_iter(Axis(0), BLOCK)
            .zip(out.axis_chunks_iter_mut(Axis(0), BLOCK))
            .collect();
        blocks.into_par_iter().for_each(|(a, out)| product_on_one_core(a, b.view(), out));
        out
    }))
}

/// `out = a b`, for contiguous matrices or their transposes and a row-major `out`.
pub(super) fn product_on_one_core(
    a: ArrayView2<'_, f32>,
    b: ArrayView2<'_, f32>,
    out: ArrayViewMut2<'_, f32>,
) {
    fn borrowed(matrix: ArrayView2<'_, f32>) -> MatRef<'_, f32> {
        let (rows, columns) = matrix.dim();
        match (matrix.to_slice(), matrix.reversed_axes().to_slice()) {
            (Some(cells), _) => MatRef::from_row_major_slice(cells, rows, columns),
            (_, Some(cells)) => MatRef::from_column_major_slice(cells, rows, columns),
            _ => unreachable!("callers pass contiguous matrices"),
        }
    }
    let (rows, columns) = out.dim();
    let out = MatMut::from_row_major_slice_mut(
        out.into_slice().expect("a row-major result"),
        rows,
        columns,
    );
    faer::linalg::matmul::matmul(out, Accum::Replace, borrowed(a), borrowed(b), 1.0, Par::Seq);
}
