//! The matrix product.

use faer::linalg::matmul::triangular::{self, BlockStructure};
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

/// The f64 product of each pair of the `rows` rows that `cells` holds one after another.
pub fn row_products<T: Copy + Into<f64> + Sync>(cells: &[T], rows: usize) -> Array2<f64> {
    // The parts depend on the shape alone, so that sums repeat.
    const PARTS: usize = 4;
    const RUN: usize = 256;
    let width = cells.len() / rows;
    let of_part = |part: usize| {
        let (mut lower, mut run) = (empty_sums(rows), Vec::with_capacity(rows * RUN));
        let end = (part + 1) * width / PARTS;
        for first in (part * width / PARTS..end).step_by(RUN) {
            let columns = first..end.min(first + RUN);
            run.clear();
            cells
                .chunks_exact(width)
                .for_each(|row| run.extend(row[columns.clone()].iter().map(|&it| it.into())));
            add_products(MatRef::from_row_major_slice(&run, rows, columns.len()), &mut lower);
        }
        lower
    };
    symmetric_sum((0..PARTS).into_par_iter().map(of_part).collect())
}

/// A square of negative zeros. Pages of plain zeros would fault twice: when read, and when written.
pub(super) fn empty_sums(size: usize) -> Array2<f64> {
    Array2::from_elem((size, size), -0.0)
}

/// Adds the product of each pair of `lines`' rows to the lower triangle of `lower`.
pub(super) fn add_products(lines: MatRef<'_, f64>, lower: &mut Array2<f64>) {
    let transposed = lower.as_slice_mut().expect("a fresh array is contiguous");
    triangular::matmul(
        MatMut::from_column_major_slice_mut(transposed, lines.nrows(), lines.nrows()),
        BlockStructure::TriangularUpper,
        Accum::Add,
        lines,
        BlockStructure::Rectangular,
        lines.transpose(),
        BlockStructure::Rectangular,
        1.0,
        Par::Seq,
    );
}

/// The symmetric matrix whose lower triangle is the sum of those of `parts`.
pub(super) fn symmetric_sum(parts: Vec<Array2<f64>>) -> Array2<f64> {
    let mut all = parts.into_iter().reduce(|all, part| all + part).expect("there is a part");
    for (i, j) in (0..all.nrows()).flat_map(|i| (0..i).map(move |j| (i, j))) {
        all[[j, i]] = all[[i, j]];
    }
    all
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
