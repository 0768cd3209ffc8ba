//! The fused loss and gradient in f32, on either device. The CPU keeps sparse rows in f64.

use std::ops::Range;

use rayon::prelude::*;

use super::design::BLOCK;
use super::{Design, Evaluation, Query, gpu, panels};
use crate::base::Result;
use crate::base::memory::Aligned;
use crate::device::Device;

/// A [`Design`], packed once for the many passes of a fit.
pub struct FastPasses<'a> {
    design: &'a Design<'a>,
    device: &'a Device,
    /// What the whole fit would take on the CPU, until the GPU has declined it.
    cpu_seconds: Option<f64>,
    on_gpu: Option<gpu::Uploaded>,
    /// The first parts, as far as memory allows. The others are packed anew in each pass.
    kept: Option<Aligned<f32>>,
}

impl<'a> FastPasses<'a> {
    /// Prepares for passes of up to `points` points each.
    pub fn new(device: &'a Device, design: &'a Design<'a>, points: usize) -> Self {
        const USUAL_PASSES: f64 = 40.0;
        const CELLS_UPLOADED_PER_SECOND: f64 = 2e9;
        let cores = rayon::current_num_threads() as f64;
        let saved = USUAL_PASSES * Self::core_seconds(design, points) / cores
            - design.rows() as f64
                * design.listed_terms().map_or(design.terms() as f64, |it| 8.0 * it)
                / CELLS_UPLOADED_PER_SECOND;
        Self { design, device, cpu_seconds: Some(saved), on_gpu: None, kept: None }
    }

    /// Roughly what one pass takes on one core.
    pub fn core_seconds(design: &Design<'_>, points: usize) -> f64 {
        let columns = (points * design.response().outputs()) as f64;
        let per_row = match design.listed_terms() {
            Some(listed) => listed * (2.0 + columns) + 15.0 * columns,
            None => design.terms() as f64 * (0.2 + 0.04 * columns) + 1.5 * columns,
        };
        design.rows() as f64 * per_row * 1e-9
    }

    /// The loss and its gradient at each point.
    pub fn evaluate(&mut self, queries: &[Query<'_>]) -> Result<Vec<Evaluation>> {
        let design = self.design;
        let mut evaluations = match self.on_gpu(queries)? {
            Some(evaluations) => evaluations,
            None if design.sparse.is_some() => return Ok(design.evaluate(queries)),
            None => self.on_cpu(queries),
        };
        let unit = panels::weight_unit(design);
        for Evaluation { loss, gradient, .. } in &mut evaluations {
            std::iter::once(loss).chain(gradient).for_each(|sum| *sum *= unit);
        }
        Ok(evaluations)
    }

    fn on_gpu(&mut self, queries: &[Query<'_>]) -> Result<Option<Vec<Evaluation>>> {
        let Some(cpu_seconds) = self.cpu_seconds else { return Ok(None) };
        let evaluations = self.device.offload(cpu_seconds, |gpu| {
            if self.on_gpu.is_none() {
                self.on_gpu = gpu::Uploaded::new(gpu, self.design, gpu.resident_bytes() as u64)?;
            }
            self.on_gpu.as_ref().map(|it| it.evaluate(gpu, self.design, queries)).transpose()
        })?;
        if evaluations.is_none() {
            (self.cpu_seconds, self.on_gpu) = (None, None);
        }
        Ok(evaluations)
    }

    fn on_cpu(&mut self, queries: &[Query<'_>]) -> Vec<Evaluation> {
        let design = self.design;
        let row_cells = panels::lines(design);
        let kept = self.kept.get_or_insert_with(|| {
            let room = self.device.memory() as usize / 2 / (row_cells * size_of::<f32>());
            let rows = (room / BLOCK * BLOCK).min(design.rows());
            panels::packed(design, 0..rows)
        });
        let pass = panels::Pass::new(design, queries);
        let of_part = |rows: Range<usize>| {
            let mut part = pass.start();
            for first in rows.step_by(BLOCK) {
                let rows = first..design.rows().min(first + BLOCK);
                match kept.get(first * row_cells..(first + BLOCK) * row_cells) {
                    Some(block) => part.add(block, rows.len()),
                    None => part.add(&panels::packed(design, rows.clone()), rows.len()),
                }
            }
            part.finish()
        };
        Evaluation::join(design.parts().map(of_part).collect())
    }
}
