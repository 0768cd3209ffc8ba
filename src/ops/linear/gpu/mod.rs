//! The loss and gradient on a GPU. The rows stay there for the whole fit: a pass uploads the points
//! and reads back their gradients.

mod dense;
mod sparse;

use super::design::BLOCK;
use super::{Design, Evaluation, Query, Response};
use crate::base::Result;
use crate::device::{Gpu, Kernel, MOST_WORKGROUPS};

/// Columns in a tile. A column is one output of one point.
const COLUMNS: usize = 12;
/// In a workgroup of the kernels that only add.
const THREADS: usize = 256;
/// In one launch.
const MOST_GROUPS: usize = 4;
/// Old lavapipe silently ends a thread's loops after 65,535 turns in all.
const MOST_TURNS: usize = 60_000;

pub enum Uploaded {
    Dense(dense::Rows),
    Sparse(sparse::Rows),
}

impl Uploaded {
    /// Declines rows that do not fit in `memory`: the CPU reads them faster than they would stream.
    pub fn new(gpu: &Gpu, design: &Design<'_>, memory: u64) -> Result<Option<Self>> {
        Ok(match &design.sparse {
            None => dense::Rows::new(gpu, design, memory)?.map(Self::Dense),
            Some(lists) => sparse::Rows::new(gpu, design, lists, memory)?.map(Self::Sparse),
        })
    }

    pub fn evaluate(
        &self,
        gpu: &Gpu,
        design: &Design<'_>,
        queries: &[Query<'_>],
    ) -> Result<Vec<Evaluation>> {
        let (Self::Dense(dense::Rows { groups, .. }) | Self::Sparse(sparse::Rows { groups, .. })) =
            self;
        let mut evaluations = vec![Evaluation::zero(design.variables()); queries.len()];
        let layout = Layout::new(design);
        let size = groups * layout.points;
        for (queries, evaluations) in queries.chunks(size).zip(evaluations.chunks_mut(size)) {
            let batch = Batch { layout, queries, evaluations };
            match self {
                Self::Dense(rows) => rows.evaluate(gpu, design, batch)?,
                Self::Sparse(rows) => rows.evaluate(gpu, design, batch)?,
            }
        }
        Ok(evaluations)
    }
}

/// How points are grouped: as many as fit in a tile, or one that takes several.
#[derive(Clone, Copy)]
struct Layout {
    terms: usize,
    outputs: usize,
    points: usize,
    tiles: usize,
}

impl Layout {
    fn new(design: &Design<'_>) -> Self {
        let (terms, outputs) = (design.terms(), design.response().outputs());
        Self {
            terms,
            outputs,
            points: (COLUMNS / outputs).max(1),
            tiles: outputs.div_ceil(COLUMNS),
        }
    }

    /// The values in a group that has `len` tiles for each tile of columns.
    fn values(self, len: usize) -> usize {
        self.tiles * len * COLUMNS
    }

    /// Where one output of the `point`th point has its first value, in an array that has `len`
    /// tiles for each tile of columns and `group_len` values for each group.
    fn place(self, point: usize, output: usize, len: usize, group_len: usize) -> usize {
        let column = point % self.points * self.outputs + output;
        point / self.points * group_len + column / COLUMNS * len * COLUMNS + column % COLUMNS
    }
}

/// The points of one round of launches, and their sums so far.
struct Batch<'a> {
    layout: Layout,
    queries: &'a [Query<'a>],
    evaluations: &'a mut [Evaluation],
}

impl Batch<'_> {
    fn groups(&self) -> usize {
        self.queries.len().div_ceil(self.layout.points)
    }

    fn wants_residuals(&self) -> bool {
        self.queries.iter().any(|query| query.wants_residuals)
    }

    fn coefficients(&self) -> Vec<f32> {
        let layout @ Layout { terms, .. } = self.layout;
        let group_len = layout.values(terms);
        let mut tiled = vec![0.0; self.groups() * group_len];
        for (point, query) in self.queries.iter().enumerate() {
            for (output, values) in query.point.chunks(terms).enumerate() {
                let cells = tiled[layout.place(point, output, terms, group_len)..].iter_mut();
                cells.step_by(COLUMNS).zip(values).for_each(|(cell, &value)| *cell = value as f32);
            }
        }
        tiled
    }

    /// Appends the first `rows` of the `len` rows that are in `tiled`.
    fn add_residuals(&mut self, tiled: &[f32], rows: usize, len: usize) {
        let (layout, all) = (self.layout, self.evaluations.iter_mut().enumerate());
        for (point, evaluation) in all.filter(|it| self.queries[it.0].wants_residuals) {
            let place = |output| layout.place(point, output, len, layout.values(len));
            let places: Vec<usize> = (0..layout.outputs).map(place).collect();
            for row in 0..rows {
                evaluation.residuals.extend(places.iter().map(|it| tiled[it + row * COLUMNS]));
            }
        }
    }

    /// In `tiled`, groups are `group_len` values apart.
    fn add_gradients(&mut self, tiled: &[f32], group_len: usize) {
        let layout @ Layout { terms, .. } = self.layout;
        for (point, evaluation) in self.evaluations.iter_mut().enumerate() {
            for (output, sums) in evaluation.gradient.chunks_mut(terms).enumerate() {
                let cells = tiled[layout.place(point, output, terms, group_len)..].iter();
                for (sum, &cell) in sums.iter_mut().zip(cells.step_by(COLUMNS)) {
                    *sum += f64::from(cell);
                }
            }
        }
    }

    /// Likewise, for the tile of losses at the start of each group.
    fn add_losses(&mut self, tiled: &[f32], group_len: usize) {
        let points = self.layout.points;
        for (point, evaluation) in self.evaluations.iter_mut().enumerate() {
            evaluation.loss += f64::from(tiled[point / points * group_len + point % points]);
        }
    }
}

/// A kernel that calls on `loss.wgsl`.
fn loss_kernel(gpu: &Gpu, design: &Design<'_>, name: &str, source: &str) -> Result<Kernel> {
    let response = match design.response() {
        Response::Values(_) => "VALUES",
        Response::Classes { count: 2, .. } => "TWO_CLASSES",
        Response::Classes { .. } => "MORE_CLASSES",
    };
    gpu.kernel(&format!("linear {name} {}", response.to_lowercase()), || {
        format!(
            "const BLOCK = {BLOCK}u;\nconst STRIP = {}u;\nconst VALUES = 0;\nconst TWO_CLASSES = 1;\n\
             const MORE_CLASSES = 2;\nconst RESPONSE = {response};\n{}\n{source}",
            super::panels::STRIP,
            include_str!("../../../../shaders/linear/loss.wgsl")
        )
    })
}

fn adding_kernel(gpu: &Gpu, name: &str, source: &str) -> Result<Kernel> {
    gpu.kernel(&format!("linear {name}"), || format!("const THREADS = {THREADS}u;\n{source}"))
}
