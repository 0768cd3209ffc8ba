//! Sums of products of terms over chosen rows, in f64: the stuff of Hessians and normal equations.

use faer::MatRef;
use ndarray::Array2;
use rayon::prelude::*;

use super::Design;
use super::sparse::SparseTerms;
use crate::base::memory::zeros;
use crate::ops::matmul::{add_products, empty_sums, symmetric_sum};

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
        // The parts depend on the shape alone, so that sums repeat.
        const MOST_PARTS: usize = 16;
        const MOST_CELLS: usize = 1 << 24;
        let parts = (MOST_CELLS / (size * size)).clamp(1, MOST_PARTS);
        let (step, per_row) =
            (rows.len().div_ceil(parts).max(2048), multipliers.len() / rows.len());
        let of_part = |(rows, multipliers)| {
            let mut lower = empty_sums(size);
            let part = Part { rows, multipliers, per_row, columns };
            match &self.sparse {
                Some(sparse) => part.add_lists(sparse, self.terms(), &mut lower),
                None => part.add_dense(self, &mut lower),
            }
            lower
        };
        let parts: Vec<_> = rows
            .par_chunks(step)
            .zip(multipliers.par_chunks(step * per_row))
            .map(of_part)
            .collect();
        symmetric_sum(parts)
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

struct Part<'a> {
    rows: &'a [u32],
    multipliers: &'a [f64],
    per_row: usize,
    columns: &'a [Scaled],
}

impl Part<'_> {
    fn add_dense(&self, design: &Design<'_>, lower: &mut Array2<f64>) {
        const RUN: usize = 256;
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
