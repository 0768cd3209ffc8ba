//! The passes over rows that are kept as lists, in f64 and in memory proportional to the entries.
//!
//! The entries are listed by row and again by term, so that neither product scatters its sums.

use fearless_simd::dispatch;
use rayon::prelude::*;

use super::{Design, Evaluation, Query};
use crate::ops::simd_level;

#[derive(Debug)]
pub struct SparseTerms {
    pub by_row: Lists,
    pub by_term: Lists,
}

#[derive(Debug)]
pub struct Lists {
    pub starts: Vec<usize>,
    pub indices: Vec<u32>,
    pub values: Vec<f64>,
}

/// Lists per task.
const RUN: usize = 512;

impl SparseTerms {
    pub fn new(design: &Design<'_>) -> Self {
        let mut by_row = Lists { starts: vec![0], indices: Vec::new(), values: Vec::new() };
        for row in 0..design.rows() {
            design.each_term(row, |term, value| {
                by_row.indices.push(term as u32);
                by_row.values.push(value);
            });
            by_row.starts.push(by_row.values.len());
        }
        Self { by_term: by_row.transposed(design.terms()), by_row }
    }

    /// Multiplies each term but the constant by its factor.
    pub fn rescale(&mut self, factors: &[f64]) {
        let Self { by_row, by_term } = self;
        for (value, &term) in by_row.values.iter_mut().zip(&by_row.indices) {
            *value *= if term == 0 { 1.0 } else { factors[term as usize] };
        }
        for (ends, factor) in by_term.starts.windows(2).zip(factors).skip(1) {
            by_term.values[ends[0]..ends[1]].iter_mut().for_each(|value| *value *= factor);
        }
    }

    pub fn entries(&self) -> usize {
        self.by_row.values.len()
    }

    pub fn row(&self, row: usize) -> (&[u32], &[f64]) {
        self.by_row.list(row)
    }

    pub fn evaluate(&self, design: &Design<'_>, queries: &[Query<'_>]) -> Vec<Evaluation> {
        let (terms, outputs) = (design.terms(), design.response().outputs());
        let columns: Vec<&[f64]> = queries.iter().flat_map(|it| it.point.chunks(terms)).collect();
        let width = columns.len();
        let mut by_term = vec![0.0; terms * width];
        by_term.par_chunks_mut(width).enumerate().with_min_len(RUN).for_each(|(term, line)| {
            line.iter_mut().zip(&columns).for_each(|(cell, column)| *cell = column[term]);
        });

        let mut by_row = vec![0.0; design.rows() * width];
        let of_run = |(run, lines): (usize, &mut [f64])| {
            let mut part = vec![Evaluation::zero(0); queries.len()];
            self.by_row.combine(run * RUN, &by_term, width, lines);
            for (row, line) in (run * RUN..).zip(lines.chunks_exact_mut(width)) {
                let points = line.chunks_exact_mut(outputs).zip(queries).zip(&mut part);
                for ((margins, query), sums) in points {
                    sums.add_row(design, row, margins, query.wants_residuals);
                }
            }
            part
        };
        let parts = by_row.par_chunks_mut(RUN * width).enumerate().map(of_run).collect();
        let mut evaluations = Evaluation::join(parts);

        // The commonest terms tend to be neighbours, so their runs are short.
        const TERMS: usize = 16;
        (by_term.par_chunks_mut(TERMS * width).enumerate().with_max_len(1))
            .for_each(|(run, lines)| self.by_term.combine(run * TERMS, &by_row, width, lines));
        evaluations.par_iter_mut().enumerate().for_each(|(point, evaluation)| {
            evaluation.gradient = vec![0.0; terms * outputs];
            for (term, line) in by_term.chunks_exact(width).enumerate() {
                for (output, &sum) in line[point * outputs..][..outputs].iter().enumerate() {
                    evaluation.gradient[output * terms + term] = sum;
                }
            }
        });
        evaluations
    }
}

impl Lists {
    #[inline(always)]
    fn list(&self, index: usize) -> (&[u32], &[f64]) {
        let entries = self.starts[index]..self.starts[index + 1];
        (&self.indices[entries.clone()], &self.values[entries])
    }

    fn transposed(&self, count: usize) -> Self {
        let mut starts = vec![0; count + 1];
        self.indices.iter().for_each(|&index| starts[index as usize + 1] += 1);
        (0..count).for_each(|index| starts[index + 1] += starts[index]);
        let (mut indices, mut values) = (vec![0; self.values.len()], vec![0.0; self.values.len()]);
        let mut next = starts.clone();
        for list in 0..self.starts.len() - 1 {
            let (own_indices, own_values) = self.list(list);
            for (&index, &value) in own_indices.iter().zip(own_values) {
                let place = &mut next[index as usize];
                (indices[*place], values[*place]) = (list as u32, value);
                *place += 1;
            }
        }
        Self { starts, indices, values }
    }

    /// Sets each line of `out` to the sum of the `lines` that its list names, each times its value.
    fn combine(&self, first_list: usize, lines: &[f64], width: usize, out: &mut [f64]) {
        dispatch!(simd_level(), _ => for (list, out) in (first_list..).zip(out.chunks_exact_mut(width)) {
            let mut first = 0;
            while first < width {
                first += match width - first {
                    1 => self.combine_some::<1>(list, lines, first, out),
                    2 | 3 => self.combine_some::<2>(list, lines, first, out),
                    4..8 => self.combine_some::<4>(list, lines, first, out),
                    8..16 => self.combine_some::<8>(list, lines, first, out),
                    _ => self.combine_some::<16>(list, lines, first, out),
                };
            }
        });
    }

    #[inline(always)]
    fn combine_some<const N: usize>(
        &self,
        list: usize,
        lines: &[f64],
        first: usize,
        out: &mut [f64],
    ) -> usize {
        let ((indices, values), mut sums) = (self.list(list), [0.0; N]);
        for (&index, value) in indices.iter().zip(values) {
            let line = &lines[index as usize * out.len() + first..][..N];
            for lane in 0..N {
                sums[lane] += value * line[lane];
            }
        }
        out[first..first + N].copy_from_slice(&sums);
        N
    }
}
