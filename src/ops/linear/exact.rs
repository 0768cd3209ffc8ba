//! The passes in f64, straight from the table.

use std::ops::Range;

use fearless_simd::dispatch;
use rayon::prelude::*;

use super::{Design, Evaluation, Query};
use crate::base::{Features, View};
use crate::ops::simd_level;
use crate::ops::vector::{add_scaled, dot};

impl Design<'_> {
    /// The loss and its gradient at each point, in f64.
    pub fn evaluate(&self, queries: &[Query<'_>]) -> Vec<Evaluation> {
        if let Some(sparse) = &self.sparse {
            return sparse.evaluate(self, queries);
        }
        let of_part = |rows: Range<usize>| {
            let mut part = vec![Evaluation::zero(self.variables()); queries.len()];
            let mut margins = vec![0.0; self.response().outputs()];
            self.each_row(
                rows,
                #[inline(always)]
                |row, terms| {
                    for (query, sums) in queries.iter().zip(&mut part) {
                        for (margin, output) in
                            margins.iter_mut().zip(query.point.chunks(terms.len()))
                        {
                            *margin = dot(terms, output);
                        }
                        sums.add_row(self, row, &mut margins, query.wants_residuals);
                        for (output, &pull) in sums.gradient.chunks_mut(terms.len()).zip(&margins) {
                            add_scaled(output, pull, terms);
                        }
                    }
                },
            );
            part
        };
        Evaluation::join(self.parts().map(of_part).collect())
    }
}

impl Evaluation {
    /// Counts a row's loss, and turns its margins into weighted residuals.
    #[inline(always)]
    pub(super) fn add_row(
        &mut self,
        design: &Design<'_>,
        row: usize,
        margins: &mut [f64],
        keep_residuals: bool,
    ) {
        let weight = design.weight(row);
        self.loss += weight * design.response().residuals(row, margins);
        if keep_residuals {
            self.residuals.extend(margins.iter().map(|&residual| residual as f32));
        }
        margins.iter_mut().for_each(|residual| *residual *= weight);
    }
}

/// A run of rows is one thread's task.
const MOST_RUN: usize = 256;
const RUN_CELLS: usize = 1 << 16;

/// Per row of `x` and output: the intercept plus the features times their coefficients.
///
/// This reads each cell once, so it would gain nothing from an upload to a GPU.
pub fn margins(x: &View, coefficients: &[f64]) -> Vec<f64> {
    let features = Features::new(&x.encoding);
    let outputs: Vec<&[f64]> = coefficients.chunks_exact(1 + features.width()).collect();
    let as_lists = x.table.is_sparse() || features.width() > 4 * x.table.columns();
    // Many outputs fill the vectors by themselves, and then no sum has to cross lanes.
    let by_term: Option<Vec<f64>> = (!as_lists && outputs.len() >= 16).then(|| {
        (0..=features.width()).flat_map(|term| outputs.iter().map(move |it| it[term])).collect()
    });
    // Short rows would leave the vectors empty, so they go a column at a time.
    let by_column =
        !as_lists && by_term.is_none() && x.encoding.nominal.is_empty() && features.width() < 16;
    let run = (RUN_CELLS * x.table.rows() / x.table.stored_cells().max(1)).clamp(1, MOST_RUN);
    let mut all = vec![0.0; x.len() * outputs.len()];
    all.par_chunks_mut(run * outputs.len().max(1)).enumerate().for_each(|(number, lines)| {
        // A fresh page that is read before it is written faults twice.
        lines.fill(0.0);
        if by_column {
            return add_columns(x, &features, &outputs, number * run, lines);
        }
        let mut values = vec![0.0; if as_lists { 0 } else { features.width() }];
        dispatch!(simd_level(), _ => {
            for (row, line) in (number * run..).zip(lines.chunks_exact_mut(outputs.len())) {
                if as_lists {
                    features.each(x.row(row), |feature, value| {
                        for (margin, output) in line.iter_mut().zip(&outputs) {
                            *margin += value * output[1 + feature];
                        }
                    });
                } else {
                    features.write_exact(x.row(row), &mut values);
                }
                if let Some(by_term) = &by_term {
                    for (&value, term) in [1.0].iter().chain(&values).zip(by_term.chunks_exact(line.len())) {
                        add_scaled(line, value, term);
                    }
                    continue;
                }
                for (margin, output) in line.iter_mut().zip(&outputs) {
                    *margin += output[0] + dot(&values, &output[1..]);
                }
            }
        });
    });
    all
}

/// [`margins`] of dense, numeric rows from `first` on. The sums are in the order of [`dot`]'s.
fn add_columns(
    x: &View,
    features: &Features<'_>,
    outputs: &[&[f64]],
    first: usize,
    lines: &mut [f64],
) {
    let rows = lines.len() / outputs.len();
    let (mut column, mut sums) = ([0.0; MOST_RUN], vec![0.0; lines.len()]);
    dispatch!(simd_level(), _ => {
        for feature in 0..features.width() {
            features.write_column(x, feature, first, &mut column[..rows]);
            for (sums, output) in sums.chunks_exact_mut(rows).zip(outputs) {
                add_scaled(sums, output[1 + feature], &column);
            }
        }
        for (index, (sums, output)) in sums.chunks_exact(rows).zip(outputs).enumerate() {
            for (line, sum) in lines.chunks_exact_mut(outputs.len()).zip(sums) {
                line[index] += output[0] + sum;
            }
        }
    });
}
