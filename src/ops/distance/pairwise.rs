//! The matrix of distances between two sets of rows.

use ndarray::{Array2, ArrayView2};
use rayon::prelude::*;

use super::exact::Ruler;
use super::panel::{PANEL, Sums, panel_sums, set_row};
use super::{Metric, Norm};
use crate::base::memory::{Aligned, zeros};
use crate::base::{Encoding, Error, Result, Row};
use crate::device::Device;
use crate::ops::tile::{Combine, best_tile, product};
use crate::ops::{seconds_saved_on_matrix, simd_level};

/// A sum below this may have lost terms to underflow, so its distance is measured again in f64.
const SMALLEST_TRUSTED_SUM: f32 = 1e-28;

/// `out[i, j]` is the distance from row `i` of `a` to row `j` of `b`.
///
/// Differences are taken before they are squared, so close rows keep their digits however far they
/// lie from the origin, and equal rows are at distance zero.
///
/// ```
/// use bakeoff::device::Device;
/// use bakeoff::ops::{Metric, pairwise_distances};
/// use ndarray::array;
///
/// let (a, b) = (array![[0.0, 0.0], [3.0, 0.0]], array![[3.0, 4.0]]);
/// let distances = pairwise_distances(&Device::cpu(), a.view(), b.view(), Metric::Euclidean)?;
/// assert_eq!(distances, array![[5.0], [4.0]]);
/// # Ok::<(), bakeoff::Error>(())
/// ```
pub fn pairwise_distances(
    device: &Device,
    a: ArrayView2<'_, f32>,
    b: ArrayView2<'_, f32>,
    metric: Metric,
) -> Result<Array2<f32>> {
    check(a, b, metric)?;
    let (metric, width) = (metric.simplified(), a.ncols());
    if a.is_empty() || b.is_empty() {
        return Ok(Array2::from_elem((a.nrows(), b.nrows()), f32::from(metric == Metric::Cosine)));
    }
    let norm = metric.norm();
    let largest = || a.iter().chain(&b).fold(0.0, |largest: f32, value| largest.max(value.abs()));
    let gain = norm.gain_for(if metric == Metric::Cosine { 1.0 } else { largest().into() });
    let (a_points, b_points) = (points(a, metric, gain), points(b, metric, gain));
    let combine = Combine::Subtract(norm);
    let on_gpu =
        device.offload(seconds_saved_on_matrix(a.nrows() * b.nrows(), 2 * width), |gpu| {
            product(gpu, best_tile(gpu, combine)?, combine, a_points.view(), b_points.view())
                .map(Some)
        })?;
    let mut out = on_gpu.unwrap_or_else(|| sums_on_cpu(norm, &a_points, &b_points));

    let (a, b, encoding) =
        (a.as_standard_layout(), b.as_standard_layout(), Encoding::identity(width));
    let (a, b) = (cells(a.view()), cells(b.view()));
    let is_blank = |row: &[f32]| metric == Metric::Cosine && row.iter().all(|&value| value == 0.0);
    let blank_b: Vec<usize> =
        (0..out.ncols()).filter(|j| is_blank(&b[j * width..][..width])).collect();
    let only_a_bound = norm == Norm::Largest && metric != Metric::Chebyshev;
    let (columns, shrink) = (out.ncols(), gain.recip());
    let lines = out.as_slice_mut().expect("a fresh array is contiguous").par_chunks_mut(columns);
    lines.zip(a.par_chunks(width)).for_each(|(line, query)| {
        let trusted =
            if only_a_bound || is_blank(query) { f32::INFINITY } else { SMALLEST_TRUSTED_SUM };
        blank_b.iter().for_each(|&j| line[j] = 0.0);
        let ruler = Ruler::new(metric, &encoding, Row::Dense(query));
        for (sums, rows) in line.chunks_mut(PANEL).zip(b.chunks(PANEL * width)) {
            let doubtful = sums
                .iter()
                .enumerate()
                .fold(0u64, |bits, (j, &sum)| bits | u64::from(sum < trusted) << j);
            match metric {
                Metric::Cosine => {
                    sums.iter_mut().for_each(|sum| *sum *= (shrink * shrink / 2.0) as f32)
                }
                _ => sums
                    .iter_mut()
                    .for_each(|sum| *sum = (f64::from(norm.root(*sum)) * shrink) as f32),
            }
            for j in
                (0..PANEL - doubtful.leading_zeros() as usize).filter(|j| doubtful >> j & 1 == 1)
            {
                sums[j] =
                    metric.distance_of(ruler.key(Row::Dense(&rows[j * width..][..width]))) as f32;
            }
        }
    });
    Ok(out)
}

fn check(a: ArrayView2<'_, f32>, b: ArrayView2<'_, f32>, metric: Metric) -> Result<()> {
    if a.ncols() != b.ncols() {
        return Err(Error::input(format!(
            "`a` has {} columns, but `b` has {}",
            a.ncols(),
            b.ncols()
        )));
    }
    if let Metric::Minkowski(p) = metric
        && (p.is_nan() || p < 1.0)
    {
        return Err(Error::input(format!("the Minkowski power must be at least 1, but is {p}")));
    }
    for (name, values) in [("a", a.view()), ("b", b.view())] {
        if let Some(((row, column), value)) =
            values.indexed_iter().find(|(_, value)| !value.is_finite())
        {
            return Err(Error::input(format!(
                "`{name}[{row}, {column}]` is {value}, but must be finite"
            )));
        }
    }
    Ok(())
}

fn cells(rows: ArrayView2<'_, f32>) -> &[f32] {
    rows.to_slice().expect("row-major cells")
}

/// Rows magnified by `gain`, after being brought to length one under the cosine metric.
fn points(rows: ArrayView2<'_, f32>, metric: Metric, gain: f64) -> Array2<f32> {
    let mut points = rows.as_standard_layout().into_owned();
    for mut row in points.rows_mut() {
        let length = match metric {
            Metric::Cosine => row.fold(0.0, |sum, &value| sum + f64::from(value).powi(2)).sqrt(),
            _ => 1.0,
        };
        let factor = if length > 0.0 { gain / length } else { 0.0 };
        row.mapv_inplace(|value| (f64::from(value) * factor) as f32);
    }
    points
}

fn sums_on_cpu(norm: Norm, a: &Array2<f32>, b: &Array2<f32>) -> Array2<f32> {
    const BATCH: usize = 64;
    let (width, columns, level) = (a.ncols(), b.nrows(), simd_level());
    let mut panels = Aligned::zeros(columns.next_multiple_of(PANEL) * width);
    panels.par_chunks_mut(PANEL * width).zip(cells(b.view()).par_chunks(PANEL * width)).for_each(
        |(panel, rows)| {
            rows.chunks(width).enumerate().for_each(|(place, row)| set_row(panel, place, row));
        },
    );
    let mut out = zeros(a.nrows() * columns);
    out.par_chunks_mut(BATCH * columns).zip(cells(a.view()).par_chunks(BATCH * width)).for_each(
        |(lines, queries)| {
            let chosen: Vec<u32> = (0..(queries.len() / width) as u32).collect();
            let mut sums = vec![Sums::ZERO; chosen.len()];
            for (panel, first) in panels.chunks(PANEL * width).zip((0..columns).step_by(PANEL)) {
                panel_sums(level, norm, panel, queries, &chosen, &mut sums);
                let count = PANEL.min(columns - first);
                for (line, sums) in lines.chunks_mut(columns).zip(&sums) {
                    line[first..first + count].copy_from_slice(&sums.0[..count]);
                }
            }
        },
    );
    Array2::from_shape_vec((a.nrows(), columns), out).expect("one sum per pair")
}
