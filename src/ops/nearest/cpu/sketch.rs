//! A few coordinates per point, between which distances are never longer than between the points.
//!
//! Under the straight line these are the leading principal components of a sample. Any orthonormal
//! directions would be exact; good ones only prune more. Other norms do not survive a rotation, so
//! they keep the coordinates that vary most.

use fearless_simd::dispatch;
use ndarray::{ArrayView2, ArrayViewMut2};
use rayon::prelude::*;

use crate::base::memory::{prefetch, zeros};
use crate::base::{View, picked};
use crate::ops::distance::{Norm, ROUNDING};
use crate::ops::matmul::product_on_one_core;
use crate::ops::nearest::embedding::{Embedding, Points, with_short_known};
use crate::ops::simd_level;
use crate::ops::vector::{add_scaled, dot, lane_sum};

/// Sketches are compared this many coordinates at a time, with zeros to fill the last block.
pub const BLOCK: usize = 16;
pub const MOST_AXES: usize = 64;
const SAMPLE_ROWS: usize = 1024;
const POWER_STEPS: usize = 6;

#[derive(Debug)]
pub struct Sketcher {
    pub width: usize,
    /// The norm under which sketches are compared.
    pub norm: Norm,
    map: Map,
}

#[derive(Debug)]
enum Map {
    /// A point this narrow is its own sketch.
    Whole,
    Axes(Vec<usize>),
    /// [`BLOCK`] directions, one after another, each of length one or zero.
    Directions(Vec<f32>),
}

/// Sketched rows.
pub struct Sketches {
    pub width: usize,
    pub coordinates: Vec<f32>,
    /// How far each sketch may be from where it truly belongs.
    pub errors: Vec<f32>,
}

impl Sketches {
    #[inline(always)]
    pub fn of(&self, row: u32) -> &[f32] {
        &self.coordinates[row as usize * self.width..][..self.width]
    }

    /// The sketches of scattered `rows`, as points.
    pub fn points(&self, rows: &[u32]) -> Points {
        rows.iter().for_each(|&row| prefetch(self.of(row)));
        let (errors, mut coordinates) =
            (picked(&self.errors, rows), vec![0.0; rows.len() * self.width]);
        with_short_known(
            self.width,
            #[inline(always)]
            |width| {
                for (point, &row) in coordinates.chunks_exact_mut(width).zip(rows) {
                    point.copy_from_slice(&self.coordinates[row as usize * width..][..width]);
                }
            },
        );
        Points { coordinates, errors }
    }
}

impl Sketcher {
    pub fn new(embedding: &Embedding, rows: &View) -> Self {
        let norm = match embedding.norm {
            Norm::Power(p) if p < 2.0 => Norm::Squares,
            Norm::Power(_) => Norm::Largest,
            norm => norm,
        };
        // Rows this few and wide fill too few leaves for pruning to repay their sketches.
        if rows.len() <= embedding.width.min(SAMPLE_ROWS * 2) && embedding.width > MOST_AXES {
            return Self { width: 1, norm, map: Map::Axes(Vec::new()) };
        }
        if embedding.width <= if norm == Norm::Squares { BLOCK } else { MOST_AXES } {
            return Self { width: embedding.width, norm, map: Map::Whole };
        }
        let count = (rows.len() / 8).clamp(1, SAMPLE_ROWS).min((4 << 20) / embedding.width + 1);
        let positions: Vec<u32> =
            (0..count).map(|index| (index * rows.len() / count) as u32).collect();
        let sample = embedding.points(rows, &positions).coordinates;
        let sample =
            ArrayView2::from_shape((count, embedding.width), &sample).expect("one point per row");
        if norm == Norm::Squares {
            return Self { width: BLOCK, norm, map: Map::Directions(leading_directions(sample)) };
        }
        let spread = sample.map_axis(ndarray::Axis(0), |column| column.dot(&column));
        let mut axes: Vec<usize> = (0..embedding.width).collect();
        axes.sort_by(|&a, &b| spread[b].total_cmp(&spread[a]));
        axes.truncate(MOST_AXES);
        Self { width: axes.len(), norm, map: Map::Axes(axes) }
    }

    pub fn keeps_whole_points(&self) -> bool {
        matches!(self.map, Map::Whole)
    }

    pub fn sketch(&self, embedding: &Embedding, view: &View) -> Sketches {
        let block = ((32 << 10) / embedding.width).clamp(16, 512);
        let (mut coordinates, mut errors) = (zeros(view.len() * self.width), vec![0.0; view.len()]);
        if matches!(&self.map, Map::Axes(axes) if axes.is_empty()) {
            return Sketches { width: self.width, coordinates, errors };
        }
        let blocks =
            coordinates.par_chunks_mut(block * self.width).zip(errors.par_chunks_mut(block));
        blocks.enumerate().for_each(|(number, (coordinates, errors))| {
            let positions: Vec<u32> =
                (0..errors.len()).map(|index| (number * block + index) as u32).collect();
            let points = embedding.points(view, &positions);
            errors.copy_from_slice(&points.errors);
            self.project(embedding.width, &points.coordinates, coordinates, errors);
        });
        Sketches { width: self.width, coordinates, errors }
    }

    fn project(&self, width: usize, points: &[f32], sketches: &mut [f32], errors: &mut [f32]) {
        match &self.map {
            Map::Whole => sketches.copy_from_slice(points),
            Map::Axes(axes) => {
                for (sketch, point) in
                    sketches.chunks_exact_mut(self.width).zip(points.chunks_exact(width))
                {
                    sketch.iter_mut().zip(axes).for_each(|(value, &axis)| *value = point[axis]);
                }
            }
            Map::Directions(directions) => {
                let shape = "whole rows";
                product_on_one_core(
                    ArrayView2::from_shape((errors.len(), width), points).expect(shape),
                    ArrayView2::from_shape((BLOCK, width), directions).expect(shape).t(),
                    ArrayViewMut2::from_shape((errors.len(), BLOCK), sketches).expect(shape),
                );
                // Each of the BLOCK dot products is off by at most this share of the point's length.
                let share = (width + 2) as f32 * ROUNDING / 2.0;
                dispatch!(simd_level(), _ => for (error, point) in errors.iter_mut().zip(points.chunks_exact(width)) {
                    *error += (BLOCK as f32 * lane_sum(point, |value| value * value)).sqrt() * share;
                });
            }
        }
    }
}

/// Orthogonal iteration on the sample's scatter matrix, started from sample rows.
fn leading_directions(sample: ArrayView2<'_, f32>) -> Vec<f32> {
    let (count, width) = sample.dim();
    let mut directions =
        ndarray::Array2::from_shape_fn((BLOCK, width), |(i, j)| sample[(i * count / BLOCK, j)]);
    let mut scores = ndarray::Array2::zeros((BLOCK, count));
    orthonormalise(directions.view_mut());
    // A small sample stands for few rows, where little can be pruned.
    for _ in 0..POWER_STEPS.min(count / 128) {
        product_on_one_core(directions.view(), sample.t(), scores.view_mut());
        product_on_one_core(scores.view(), sample, directions.view_mut());
        orthonormalise(directions.view_mut());
    }
    directions.into_raw_vec_and_offset().0
}

/// Gram-Schmidt in f64, twice over, so that only the final rounding to f32 departs from orthonormal.
/// A direction that adds nothing becomes zeros.
fn orthonormalise(mut directions: ArrayViewMut2<'_, f32>) {
    let mut done: Vec<Vec<f64>> = Vec::new();
    dispatch!(simd_level(), _ => for mut stored in directions.rows_mut() {
        let mut direction: Vec<f64> = stored.iter().map(|&it| it.into()).collect();
        let before = dot(&direction, &direction).sqrt();
        for earlier in done.iter().chain(&done) {
            let overlap = dot(&direction, earlier);
            add_scaled(&mut direction, -overlap, earlier);
        }
        let length = dot(&direction, &direction).sqrt();
        if length > 1e-9 * before {
            direction.iter_mut().for_each(|value| *value /= length);
            stored.iter_mut().zip(&direction).for_each(|(stored, &value)| *stored = value as f32);
            done.push(direction);
        } else {
            stored.fill(0.0);
        }
    });
}
