//! Sums of products of terms over chosen rows, in f64: the stuff of Hessians and normal equations.

use std::ops::Range;

use faer::MatRef;
use fearless_simd::dispatch;
use ndarray::Array2;
use rayon::prelude::*;

use super::sparse::SparseTerms;
use super::{Design, Response};
use crate::base::memory::zeros;
use crate::ops::matmul::{add_products, empty_sums, symmetric_sum};
use crate::ops::simd_level;
use crate::ops::vector::dot;

/// The most variables whose Gram matrix is factored.
pub const MOST_FACTORED: usize = 2048;
/// Rows that are multiplied at a time.
const RUN: usize = 256;

/// A term times one of its row's multipliers.
#[derive(Clone, Copy, Debug)]
pub struct Scaled {
    /// The term.
    pub term: usize,
    /// The multiplier's place among the row's.
    pub by: usize,
}

impl Design<'_> {
    /// The sum over `rows` of the products of each pair of `columns`. Each of `rows` has the same
    /// number of `multipliers`.
    pub fn gram(&self, rows: &[u32], multipliers: &[f64], columns: &[Scaled]) -> Array2<f64> {
        let size = columns.len();
        if rows.is_empty() || size == 0 {
            return Array2::zeros((size, size));
        }
        let per_row = multipliers.len() / rows.len();
        summed_in_parts(rows.len(), size, |own, lower| {
            let multipliers = &multipliers[own.start * per_row..own.end * per_row];
            let part = Part { rows: &rows[own], multipliers, per_row, columns };
            match &self.sparse {
                Some(sparse) => part.add_lists(sparse, self.terms(), lower),
                None => part.add_dense(self, lower),
            }
        })
    }

    /// See [`Design::products`]. They are all that least squares needs, so it reads the rows once.
    pub(super) fn sum_products(&self) -> Option<Array2<f64>> {
        let (Response::Values(y), None) = (self.response(), &self.sparse) else { return None };
        let size = self.terms() + 1;
        let add = |rows: Range<usize>, lower: &mut Array2<f64>| {
            let mut cells = vec![0.0; RUN.min(rows.len()) * size];
            for first in rows.clone().step_by(RUN).take_while(|_| !self.stop().has_fired()) {
                let run = first..rows.end.min(first + RUN);
                let cells = &mut cells[..run.len() * size];
                match self.is_narrow() {
                    true => self.add_by_term(run, y, cells, lower),
                    false => self.add_by_row(run, y, cells, lower),
                }
            }
        };
        (self.terms() <= self.rows().min(MOST_FACTORED))
            .then(|| summed_in_parts(self.rows(), size, add))
    }

    fn add_by_row(&self, run: Range<usize>, y: &[f64], cells: &mut [f64], lower: &mut Array2<f64>) {
        let mut lines = cells.chunks_exact_mut(lower.nrows());
        self.each_row(
            run.clone(),
            #[inline(always)]
            |row, terms| {
                let (line, root) =
                    (lines.next().expect("each row has a line"), self.weight(row).sqrt());
                line.iter_mut().zip(terms).for_each(|(cell, term)| *cell = term * root);
                line[terms.len()] = y[row] * root;
            },
        );
        add_products(MatRef::from_column_major_slice(cells, lower.nrows(), run.len()), lower);
    }

    fn add_by_term(
        &self,
        run: Range<usize>,
        y: &[f64],
        cells: &mut [f64],
        lower: &mut Array2<f64>,
    ) {
        let (count, mut weighted) = (run.len(), [0.0; RUN]);
        dispatch!(simd_level(), _ => for term in 0..=self.terms() {
            let line = &mut cells[term * count..][..count];
            match term < self.terms() {
                true => self.write_term(term, run.start, line),
                false => line.copy_from_slice(&y[run.clone()]),
            }
            let weighted = &mut weighted[..count];
            weighted.copy_from_slice(line);
            if let Some(weights) = self.weights {
                weighted.iter_mut().zip(&weights[run.clone()]).for_each(|(it, weight)| *it *= weight);
            }
            for (other, line) in cells.chunks_exact(count).enumerate().take(term + 1) {
                lower[[term, other]] += dot(weighted, line);
            }
        });
    }

    /// The rows' centred features, each row times the root of its weight. The constant's are zero.
    pub fn centred_rows(&self) -> Vec<f64> {
        const RUN: usize = 32;
        let sizes: Vec<f64> =
            self.gain().iter().map(|&it| if it == 0.0 { 0.0 } else { it.recip() }).collect();
        let mut cells = zeros(self.rows() * self.terms());
        cells.par_chunks_mut(RUN * self.terms()).enumerate().for_each(
            |(run, cells): (_, &mut [f64])| {
                let mut lines = cells.chunks_exact_mut(self.terms());
                self.each_row(
                    run * RUN..run * RUN + lines.len(),
                    #[inline(always)]
                    |row, terms| {
                        let (line, root) =
                            (lines.next().expect("each row has a line"), self.weight(row).sqrt());
                        let cells =
                            line.iter_mut().zip(terms).zip(self.means().iter().zip(&sizes)).skip(1);
                        cells.for_each(|((cell, term), (mean, size))| {
                            *cell = (term - mean) * size * root
                        });
                    },
                );
            },
        );
        cells
    }
}

/// The symmetric matrix to whose lower triangle `add` adds each part of `rows` rows.
fn summed_in_parts(
    rows: usize,
    size: usize,
    add: impl Fn(Range<usize>, &mut Array2<f64>) + Sync,
) -> Array2<f64> {
    // The parts depend on the shape alone, so that sums repeat.
    const MOST_PARTS: usize = 16;
    const MOST_CELLS: usize = 1 << 24;
    let step = rows.div_ceil((MOST_CELLS / (size * size)).clamp(1, MOST_PARTS)).max(2048);
    let of_part = |first: usize| {
        let mut lower = empty_sums(size);
        add(first..rows.min(first + step), &mut lower);
        lower
    };
    symmetric_sum((0..rows).into_par_iter().step_by(step).map(of_part).collect())
}

struct Part<'a> {
    rows: &'a [u32],
    multipliers: &'a [f64],
    per_row: usize,
    columns: &'a [Scaled],
}

impl Part<'_> {
    fn add_dense(&self, design: &Design<'_>, lower: &mut Array2<f64>) {
        let size = self.columns.len();
        let mut cells = vec![0.0; RUN.min(self.rows.len()) * size];
        for (rows, multipliers) in
            self.rows.chunks(RUN).zip(self.multipliers.chunks(RUN * self.per_row))
        {
            if design.stop().has_fired() {
                return;
            }
            let mut lines = cells.chunks_exact_mut(size).zip(multipliers.chunks(self.per_row));
            design.each_row(rows.iter().map(|&row| row as usize), |_, terms| {
                let (line, multipliers) = lines.next().expect("each row has a line");
                for (cell, column) in line.iter_mut().zip(self.columns) {
                    *cell = terms[column.term] * multipliers[column.by];
                }
            });
            let run =
                MatRef::from_column_major_slice(&cells[..rows.len() * size], size, rows.len());
            add_products(run, lower);
        }
    }

    fn add_lists(&self, sparse: &SparseTerms, terms: usize, lower: &mut Array2<f64>) {
        let mut places = vec![Vec::new(); terms];
        self.columns.iter().enumerate().for_each(|(place, it)| places[it.term].push(place));
        let mut entries: Vec<(usize, f64)> = Vec::new();
        for (&row, multipliers) in self.rows.iter().zip(self.multipliers.chunks(self.per_row)) {
            let (terms, values) = sparse.row(row as usize);
            entries.clear();
            for (&term, value) in terms.iter().zip(values) {
                let scaled = |&place: &usize| (place, value * multipliers[self.columns[place].by]);
                entries.extend(places[term as usize].iter().map(scaled));
            }
            entries.sort_unstable_by_key(|entry| entry.0);
            for (index, &(i, a)) in entries.iter().enumerate() {
                let mut line = lower.row_mut(i);
                entries[..=index].iter().for_each(|&(j, b)| line[j] += a * b);
            }
        }
    }
}
