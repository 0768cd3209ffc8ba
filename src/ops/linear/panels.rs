//! The CPU's fused kernel: margins, loss and gradient of a block of rows while it is in the cache.
//!
//! A block is four strips of 64 rows. A strip has a line of 64 values for each term, and then lines
//! for the truth and the weight. With rows along the lanes, the loss vectorises as the products do,
//! whatever the number of terms or outputs. A *column* is one output of one point.

use std::f32::consts::{LN_2, LOG2_E};
use std::ops::Range;

use fearless_simd::{dispatch, prelude::*};
use rayon::prelude::*;

use super::design::BLOCK;
use super::{Design, Evaluation, Query, Response};
use crate::base::memory::{Aligned, prefetch_beyond};
use crate::ops::simd_level;
use crate::ops::simd_math::{exp2_in_range, log2};

pub const STRIP: usize = 64;
const STRIPS: usize = BLOCK / STRIP;
/// The most terms in a register tile. The lines of terms are padded to a multiple of it.
const TERM_TILE: usize = 4;
/// The most columns in a register tile.
const COLUMN_TILE: usize = 5;

type Line = [f32; STRIP];

/// The number of lines in a strip.
pub fn lines(design: &Design<'_>) -> usize {
    design.terms().next_multiple_of(TERM_TILE) + 2
}

/// The weight that is packed as one, so that weights of any size fit in f32.
pub fn weight_unit(design: &Design<'_>) -> f64 {
    design.total_weight() / design.rows() as f64
}

/// `rows` in whole blocks. The rows that pad the last have no weight.
pub fn packed(design: &Design<'_>, rows: Range<usize>) -> Aligned<f32> {
    const SIDE: usize = 16;
    let (lines, unit) = (lines(design), weight_unit(design));
    let mut cells = Aligned::zeros(rows.len().next_multiple_of(BLOCK) * lines);
    cells.par_chunks_mut(BLOCK * lines).enumerate().for_each(|(block, cells)| {
        let start = rows.start + block * BLOCK;
        let end = rows.end.min(start + BLOCK);
        // Rows are turned a few at a time, so that each store fills a cache line.
        let mut staged = vec![[0.0; SIDE]; lines];
        design.each_row(
            start..end,
            #[inline(always)]
            |row, terms| {
                let (place, lane) = (row - start, (row - start) % SIDE);
                staged.iter_mut().zip(terms).for_each(|(line, &term)| line[lane] = term as f32);
                staged[lines - 2][lane] = design.response().truth(row);
                staged[lines - 1][lane] = (design.weight(row) / unit) as f32;
                if lane + 1 == SIDE || row + 1 == end {
                    staged[lines - 1][lane + 1..].fill(0.0);
                    let strip = &mut cells.as_chunks_mut::<STRIP>().0[place / STRIP * lines..];
                    for (line, staged) in strip.iter_mut().zip(&staged) {
                        line.as_chunks_mut().0[place % STRIP / SIDE] = *staged;
                    }
                }
            },
        );
    });
    cells
}

/// The points of one pass.
pub struct Pass<'a> {
    design: &'a Design<'a>,
    queries: &'a [Query<'a>],
    columns: usize,
    /// Term after term, each with every column's coefficient.
    coefficients: Vec<f32>,
}

/// The sums over some blocks of a pass.
pub struct Part<'a> {
    pass: &'a Pass<'a>,
    evaluations: Vec<Evaluation>,
    /// Column after column, each with a sum for every padded term.
    gradient: Vec<f64>,
    /// Per column and row of the block: the margin, and later the weighted residual.
    pulls: Aligned<f32>,
}

impl<'a> Pass<'a> {
    pub fn new(design: &'a Design<'a>, queries: &'a [Query<'a>]) -> Self {
        let terms = design.terms();
        let columns: Vec<&[f64]> = queries.iter().flat_map(|it| it.point.chunks(terms)).collect();
        let coefficients =
            (0..terms).flat_map(|term| columns.iter().map(move |it| it[term] as f32)).collect();
        Self { design, queries, columns: columns.len(), coefficients }
    }

    pub fn start(&self) -> Part<'_> {
        Part {
            pass: self,
            evaluations: vec![Evaluation::zero(0); self.queries.len()],
            gradient: vec![0.0; self.columns * (lines(self.design) - 2)],
            pulls: Aligned::zeros(self.columns * BLOCK),
        }
    }
}

/// Calls `$kernel::<S, C, N>` on each tile of `C` columns, where `N` fills the registers: AVX-512
/// has room for 20 running sums, and the others for 10.
macro_rules! in_column_tiles {
    ($part:ident . $kernel:ident ($simd:ident, $block:ident)) => {
        for first in (0..$part.pass.columns).step_by(COLUMN_TILE) {
            match ($part.pass.columns - first, S::f32s::LEN == 16) {
                (1, _) => $part.$kernel::<S, 1, 4>($simd, $block, first),
                (2, _) => $part.$kernel::<S, 2, 4>($simd, $block, first),
                (3, true) => $part.$kernel::<S, 3, 4>($simd, $block, first),
                (3, false) => $part.$kernel::<S, 3, 2>($simd, $block, first),
                (4, true) => $part.$kernel::<S, 4, 4>($simd, $block, first),
                (4, false) => $part.$kernel::<S, 4, 2>($simd, $block, first),
                (_, true) => $part.$kernel::<S, COLUMN_TILE, 4>($simd, $block, first),
                (_, false) => $part.$kernel::<S, COLUMN_TILE, 2>($simd, $block, first),
            }
        }
    };
}

#[expect(clippy::needless_range_loop, reason = "fixed index loops unroll into registers")]
impl Part<'_> {
    /// Adds a block whose first `rows` rows are real.
    pub fn add(&mut self, block: &[f32], rows: usize) {
        dispatch!(simd_level(), simd => self.add_with(simd, block.as_chunks().0, rows));
    }

    pub fn finish(mut self) -> Vec<Evaluation> {
        let design = self.pass.design;
        let mut columns = self.gradient.chunks_exact(lines(design) - 2);
        for evaluation in &mut self.evaluations {
            for column in columns.by_ref().take(design.response().outputs()) {
                evaluation.gradient.extend_from_slice(&column[..design.terms()]);
            }
        }
        self.evaluations
    }

    #[inline(always)]
    fn add_with<S: Simd>(&mut self, simd: S, block: &[Line], rows: usize) {
        in_column_tiles!(self.margins(simd, block));
        self.losses(simd, block, rows);
        in_column_tiles!(self.gradients(simd, block));
    }

    /// Works in tiles of `C` columns by `V` vectors of rows.
    #[inline(always)]
    fn margins<S: Simd, const C: usize, const V: usize>(
        &mut self,
        simd: S,
        block: &[Line],
        first: usize,
    ) {
        let (lanes, Pass { coefficients, columns, .. }) = (S::f32s::LEN, self.pass);
        for (index, strip) in block.chunks_exact(block.len() / STRIPS).enumerate() {
            for start in (0..STRIP / (V * lanes)).map(|tile| tile * V * lanes) {
                let mut sums = [[S::f32s::splat(simd, 0.0); V]; C];
                for (line, coefficients) in strip.iter().zip(coefficients.chunks_exact(*columns)) {
                    let coefficients = &coefficients[first..][..C];
                    // A tile takes a part of each line, which the hardware does not see coming.
                    prefetch_beyond(&line[start..][..V * lanes], strip.len() * STRIP);
                    for v in 0..V {
                        let terms = load(simd, line, start + v * lanes);
                        for c in 0..C {
                            sums[c][v] = terms.mul_add(coefficients[c], sums[c][v]);
                        }
                    }
                }
                for c in 0..C {
                    let out = &mut self.pulls[(first + c) * BLOCK + index * STRIP + start..];
                    for v in 0..V {
                        sums[c][v].store_slice(&mut out[v * lanes..][..lanes]);
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn losses<S: Simd>(&mut self, simd: S, block: &[Line], rows: usize) {
        let (response, lines) = (self.pass.design.response(), block.len() / STRIPS);
        let (lanes, outputs) = (S::f32s::LEN, response.outputs());
        let line = |row: usize, from_end: usize| &block[(row / STRIP + 1) * lines - from_end];
        let points = self.pulls.chunks_exact_mut(outputs * BLOCK).zip(self.pass.queries);
        for ((pulls, query), evaluation) in points.zip(&mut self.evaluations) {
            let mut loss = S::f32s::splat(simd, 0.0);
            for row in (0..BLOCK).step_by(lanes) {
                let truth = load(simd, line(row, 2), row % STRIP);
                let own = residuals(simd, response, truth, &mut pulls[row..]);
                loss = own.mul_add(load(simd, line(row, 1), row % STRIP), loss);
            }
            evaluation.loss += f64::from(loss.reduce_sum());
            if query.wants_residuals && outputs == 1 {
                evaluation.residuals.extend_from_slice(&pulls[..rows]);
            } else if query.wants_residuals {
                for row in 0..rows {
                    evaluation.residuals.extend(pulls[row..].iter().step_by(BLOCK));
                }
            }
            for (index, pulls) in pulls.as_chunks_mut::<STRIP>().0.iter_mut().enumerate() {
                let weights = line(index % STRIPS * STRIP, 1);
                pulls.iter_mut().zip(weights).for_each(|(pull, weight)| *pull *= weight);
            }
        }
    }

    /// Works in tiles of `C` columns by `T` terms.
    #[inline(always)]
    fn gradients<S: Simd, const C: usize, const T: usize>(
        &mut self,
        simd: S,
        block: &[Line],
        first: usize,
    ) {
        let (lanes, lines) = (S::f32s::LEN, block.len() / STRIPS);
        let pulls = &self.pulls.as_chunks::<STRIP>().0[first * STRIPS..][..C * STRIPS];
        for term in (0..lines - 2).step_by(T) {
            let mut sums = [[S::f32s::splat(simd, 0.0); T]; C];
            for strip in 0..STRIPS {
                let tile = &block[strip * lines + term..][..T];
                for row in (0..STRIP / lanes).map(|vector| vector * lanes) {
                    for t in 0..T {
                        let terms = load(simd, &tile[t], row);
                        for c in 0..C {
                            let pull = load(simd, &pulls[c * STRIPS + strip], row);
                            sums[c][t] = terms.mul_add(pull, sums[c][t]);
                        }
                    }
                }
            }
            for c in 0..C {
                let out = &mut self.gradient[(first + c) * (lines - 2) + term..][..T];
                for t in 0..T {
                    out[t] += f64::from(sums[c][t].reduce_sum());
                }
            }
        }
    }
}

#[inline(always)]
fn load<S: Simd>(simd: S, values: &[f32], first: usize) -> S::f32s {
    S::f32s::from_slice(simd, &values[first..][..S::f32s::LEN])
}

/// [`Response::residuals`] for a vector of rows, whose outputs lie a block apart in `margins`.
#[inline(always)]
fn residuals<S: Simd>(
    simd: S,
    response: &Response,
    truth: S::f32s,
    margins: &mut [f32],
) -> S::f32s {
    let lanes = S::f32s::LEN;
    let (zero, one) = (S::f32s::splat(simd, 0.0), S::f32s::splat(simd, 1.0));
    match *response {
        Response::Values(_) => {
            let error = load(simd, margins, 0) - truth;
            error.store_slice(&mut margins[..lanes]);
            error * error * 0.5
        }
        Response::Classes { count: 2, .. } => {
            let sign = truth.mul_add(-2.0, 1.0);
            let wrongness = sign * load(simd, margins, 0);
            let odds = decay(simd, wrongness.abs());
            let wrong = wrongness.simd_gt(0.0).select(one, odds) / (odds + 1.0);
            (sign * wrong).store_slice(&mut margins[..lanes]);
            wrongness.max(0.0) + ln_1p(simd, odds)
        }
        Response::Classes { count, .. } => {
            let (mut top, mut own_margin, mut others) = (load(simd, margins, 0), zero, zero);
            for class in 0..count {
                let margin = load(simd, margins, class * BLOCK);
                top = top.max(margin);
                own_margin = truth.simd_eq(class as f32).select(margin, own_margin);
            }
            for class in 0..count {
                let odds = decay(simd, top - load(simd, margins, class * BLOCK));
                others += truth.simd_eq(class as f32).select(zero, odds);
                odds.store_slice(&mut margins[class * BLOCK..][..lanes]);
            }
            let own = decay(simd, top - own_margin);
            let share = one / (own + others);
            for class in 0..count {
                let odds = load(simd, margins, class * BLOCK);
                let residual = truth.simd_eq(class as f32).select(-others, odds) * share;
                residual.store_slice(&mut margins[class * BLOCK..][..lanes]);
            }
            top - own_margin + ln_1p(simd, others + (own - 1.0))
        }
    }
}

/// `exp(-x)` for an `x` that is not negative, kept far above the subnormal numbers, on which some
/// processors crawl.
#[inline(always)]
fn decay<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    exp2_in_range(simd, x.min(50.0) * -LOG2_E)
}

#[inline(always)]
fn ln_1p<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    let rounded = x + 1.0;
    log2(simd, rounded).mul_add(LN_2, (x - (rounded - 1.0)) / rounded)
}
