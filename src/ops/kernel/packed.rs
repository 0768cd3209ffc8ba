//! Target points laid out for the CPU, and lines of kernel values against them.
//!
//! A value depends on its two points alone, never on which others are computed with it.

use fearless_simd::{dispatch, prelude::*};

use super::{Function, Measure, Points, Values};
use crate::base::memory::Aligned;
use crate::ops::distance::Norm;
use crate::ops::distance::panel::{PANEL, Sums, panel_products, panel_sums, set_row};
use crate::ops::simd_level;

/// Sources per kernel call: enough to pay for fetching a panel, and few enough for the first cache.
pub(super) const BATCH: usize = 48;

pub struct Packed {
    layout: Layout,
    /// One per place in a line.
    squares: Vec<f64>,
}

enum Layout {
    Panels(Aligned<f32>),
    /// `(place, value)` by ascending coordinate, with each used coordinate and where its run starts.
    Postings {
        coordinates: Vec<u32>,
        starts: Vec<usize>,
        entries: Vec<(u32, f32)>,
    },
}

impl Packed {
    pub fn new(points: &Points, targets: &[u32]) -> Self {
        let mut squares: Vec<f64> =
            targets.iter().map(|&target| points.squares[target as usize]).collect();
        squares.resize(targets.len().next_multiple_of(PANEL), 0.0);
        let rows = targets.iter().map(|&target| points.table.row(target as usize)).enumerate();
        let layout = if points.table.is_sparse() {
            let mut sorted: Vec<_> = rows
                .flat_map(|(place, row)| {
                    row.entries().map(move |(at, value)| (at, place as u32, value))
                })
                .collect();
            sorted.sort_unstable_by_key(|entry| u64::from(entry.0) << 32 | u64::from(entry.1));
            let (mut coordinates, mut starts) = (Vec::new(), vec![0]);
            for run in sorted.chunk_by(|a, b| a.0 == b.0) {
                coordinates.push(run[0].0);
                starts.push(starts[starts.len() - 1] + run.len());
            }
            Layout::Postings {
                coordinates,
                starts,
                entries: sorted.into_iter().map(|entry| (entry.1, entry.2)).collect(),
            }
        } else {
            let mut panels = Aligned::zeros(squares.len() * points.width());
            rows.for_each(|(place, row)| set_row(&mut panels, place, row.values()));
            Layout::Panels(panels)
        };
        Self { layout, squares }
    }

    /// Takes `targets`, which differ from its own only at the places that have `changed`.
    pub fn update(&mut self, points: &Points, targets: &[u32], changed: &[usize]) {
        let Layout::Panels(panels) = &mut self.layout else {
            *self = Self::new(points, targets);
            return;
        };
        for &place in changed {
            self.squares[place] = points.squares[targets[place] as usize];
            set_row(panels, place, points.table.row(targets[place] as usize).values());
        }
    }

    /// The length of a line: the targets, padded to whole panels.
    pub fn stride(&self) -> usize {
        self.squares.len()
    }

    /// For each `(source, line)`, fills that line of `lines` with the source's values.
    pub fn fill(&self, sources: &Points, wanted: &[(u32, u32)], values: Values, lines: &mut [f32]) {
        match (&self.layout, sources.dense_cells()) {
            (Layout::Panels(panels), Some(cells)) => {
                self.fill_dense(panels, cells, sources, wanted, values, lines)
            }
            (Layout::Postings { coordinates, starts, entries }, None) => {
                let mut products = vec![0.0; self.stride()];
                for &(source, line) in wanted {
                    for (coordinate, own) in sources.table.row(source as usize).entries() {
                        let run = coordinates
                            .binary_search(&coordinate)
                            .map_or(0..0, |at| starts[at]..starts[at + 1]);
                        entries[run].iter().for_each(|&(place, value)| {
                            products[place as usize] += f64::from(own) * f64::from(value)
                        });
                    }
                    let line = &mut lines[line as usize * self.stride()..][..self.stride()];
                    self.finish_sparse(
                        &mut products,
                        sources.squares[source as usize],
                        values,
                        line,
                    );
                }
            }
            _ => unreachable!("sources and targets share a placement"),
        }
    }

    fn fill_dense(
        &self,
        panels: &[f32],
        cells: &[f32],
        sources: &Points,
        wanted: &[(u32, u32)],
        values: Values,
        lines: &mut [f32],
    ) {
        let (level, stride) = (simd_level(), self.stride());
        let mut sums = [Sums::ZERO; BATCH];
        for wanted in wanted.chunks(BATCH) {
            let chosen: Vec<u32> = wanted.iter().map(|wanted| wanted.0).collect();
            for (panel, first) in panels.chunks(PANEL * sources.width()).zip((0..).step_by(PANEL)) {
                match values.measure {
                    Measure::Square => {
                        panel_sums(level, Norm::Squares, panel, cells, &chosen, &mut sums)
                    }
                    _ => panel_products(level, panel, cells, &chosen, &mut sums),
                }
                dispatch!(level, simd => {
                    let squares: [f32; PANEL] = std::array::from_fn(|place| self.squares[first + place] as f32);
                    for (&(source, line), Sums(sums)) in wanted.iter().zip(&mut sums) {
                        if values.measure == Measure::ExpandedSquare {
                            let own = sources.squares[source as usize] as f32;
                            sums.iter_mut().zip(&squares).for_each(|(sum, square)| *sum = (own + square - 2.0 * *sum).max(0.0));
                        }
                        apply(simd, values.stored, sums, &mut lines[line as usize * stride + first..][..PANEL]);
                    }
                });
            }
        }
    }

    /// Sparse products are in f64, so expanding a square loses nothing. `products` is left as zeros.
    fn finish_sparse(
        &self,
        products: &mut [f64],
        own_square: f64,
        values: Values,
        line: &mut [f32],
    ) {
        dispatch!(simd_level(), simd => {
            let panels = products.as_chunks_mut::<PANEL>().0.iter_mut().zip(self.squares.as_chunks::<PANEL>().0);
            for ((products, squares), out) in panels.zip(line.as_chunks_mut::<PANEL>().0) {
                let measured: [f32; PANEL] = match values.measure {
                    Measure::Product => products.map(|product| product as f32),
                    _ => std::array::from_fn(|place| (own_square + squares[place] - 2.0 * products[place]).max(0.0) as f32),
                };
                apply(simd, values.stored, &measured, out);
                products.fill(0.0);
            }
        });
    }
}

#[inline(always)]
fn apply<S: Simd>(simd: S, function: Function, measured: &[f32; PANEL], out: &mut [f32]) {
    for (measured, out) in
        measured.chunks_exact(S::f32s::LEN).zip(out.chunks_exact_mut(S::f32s::LEN))
    {
        function.apply(simd, S::f32s::from_slice(simd, measured)).store_slice(out);
    }
}
