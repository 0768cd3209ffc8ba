//! Each class's log prior plus its log likelihoods, for dense and sparse rows.

use fearless_simd::{dispatch, prelude::*};
use rayon::prelude::*;

use super::likelihood::{Likelihood, likelihoods};
use super::tally::Tally;
use super::{NaiveBayes, Prior};
use crate::base::{Encoding, Row, View};
use crate::ops::simd_level;

#[derive(Debug)]
pub struct Scorer {
    /// Zero for a class that the training rows lack.
    pub priors: Vec<f64>,
    pub columns: Vec<Likelihood>,
}

impl Scorer {
    pub fn new(settings: &NaiveBayes, tally: &Tally, encoding: &Encoding) -> Self {
        let weights = tally.classes.iter().map(|class| match settings.prior {
            Prior::Data => class.weight,
            Prior::Uniform => f64::from(class.weight > 0.0),
        });
        let total: f64 = weights.clone().sum();
        let priors = weights.map(|weight| weight / total).collect();
        Self { priors, columns: likelihoods(settings, tally, encoding) }
    }

    /// Per row and class.
    pub fn scores(&self, x: &View) -> Vec<f64> {
        const RUN: usize = 128;
        let (count, mut start) =
            (self.priors.len(), self.priors.iter().map(|it| it.ln()).collect::<Vec<_>>());
        let normals = (!x.table.is_sparse()).then(|| Normals::new(self, &mut start)).flatten();
        let is_normal = |column: usize| matches!(self.columns[column], Likelihood::Normal(_));
        let is_taken_alone: Vec<bool> = (0..self.columns.len())
            .map(|it| {
                if x.table.is_sparse() { !self.assume_zero(it, &mut start) } else { !is_normal(it) }
            })
            .collect();
        let taken_alone: Vec<usize> =
            (0..self.columns.len()).filter(|&it| is_taken_alone[it]).collect();

        let mut all = start.repeat(x.len());
        all.par_chunks_mut(RUN * count).enumerate().for_each(|(run, lines)| {
            dispatch!(simd_level(), simd => for (index, scores) in (run * RUN..).zip(lines.chunks_mut(count)) {
                let row = x.row(index);
                for &column in &taken_alone {
                    self.columns[column].add(row.get(column), 1.0, scores);
                }
                if let (Row::Dense(cells), Some(normals)) = (row, &normals) {
                    normals.add(simd, cells, scores);
                } else if x.table.is_sparse() {
                    for (column, cell) in row.entries().filter(|it| !is_taken_alone[it.0 as usize]) {
                        self.columns[column as usize].add(cell, 1.0, scores);
                        self.columns[column as usize].add(0.0, -1.0, scores);
                    }
                }
            });
        });
        all
    }

    /// Counts a zero in `column`, so that a sparse row need only correct for its entries. It declines
    /// where a zero is so unlikely that taking it back would lose digits.
    fn assume_zero(&self, column: usize, scores: &mut [f64]) -> bool {
        let mut logs = vec![0.0; scores.len()];
        self.columns[column].add(0.0, 1.0, &mut logs);
        let is_plausible = logs.iter().all(|log| log.abs() < 1e4);
        if is_plausible {
            crate::ops::vector::add_scaled(scores, 1.0, &logs);
        }
        is_plausible
    }
}

/// All the normal columns of dense rows at once, with columns along the SIMD lanes.
struct Normals<'a> {
    columns: &'a [Likelihood],
    /// Class after class. Other kinds of column have a steepness of zero.
    means: Vec<f64>,
    steepness: Vec<f64>,
}

impl<'a> Normals<'a> {
    /// Adds the densities' peaks to `start`. `None` if no column is normal.
    fn new(Scorer { columns, .. }: &'a Scorer, start: &mut [f64]) -> Option<Self> {
        columns.iter().find(|it| matches!(it, Likelihood::Normal(_)))?;
        let zeros = vec![0.0; start.len() * columns.len()];
        let (mut means, mut steepness) = (zeros.clone(), zeros);
        for (column, likelihood) in columns.iter().enumerate() {
            let Likelihood::Normal(normals) = likelihood else { continue };
            for (class, normal) in normals.iter().enumerate() {
                means[class * columns.len() + column] = normal.mean;
                steepness[class * columns.len() + column] = normal.steepness;
                start[class] += normal.peak;
            }
        }
        Some(Self { columns, means, steepness })
    }

    #[inline(always)]
    fn add<S: Simd>(&self, simd: S, cells: &[f32], scores: &mut [f64]) {
        let classes =
            self.means.chunks_exact(cells.len()).zip(self.steepness.chunks_exact(cells.len()));
        for (score, (means, steepness)) in scores.iter_mut().zip(classes) {
            *score -= weighted_squares(simd, cells, means, steepness);
        }
        if cells.iter().fold(false, |any, cell| any | cell.is_nan()) {
            for (_, likelihood) in cells.iter().zip(self.columns).filter(|it| it.0.is_nan()) {
                let Likelihood::Normal(normals) = likelihood else { continue };
                scores.iter_mut().zip(normals).for_each(|(score, normal)| *score -= normal.peak);
            }
        }
    }
}

/// `Σ weight × (cell - mean)²` over the cells that are present.
#[inline(always)]
fn weighted_squares<S: Simd>(simd: S, cells: &[f32], means: &[f64], weights: &[f64]) -> f64 {
    let (lanes, zero) = (S::f32s::LEN, S::f64s::splat(simd, 0.0));
    let (mut sums, whole) = ([zero; 2], cells.len() / lanes * lanes);
    let runs = means.chunks_exact(lanes).zip(weights.chunks_exact(lanes));
    for (cells, (means, weights)) in cells.chunks_exact(lanes).zip(runs) {
        let halves: [S::f64s; 2] = S::f32s::from_slice(simd, cells).widen().into();
        for (half, (cells, sum)) in halves.into_iter().zip(&mut sums).enumerate() {
            let own = half * lanes / 2..(half + 1) * lanes / 2;
            let gap = cells - S::f64s::from_slice(simd, &means[own.clone()]);
            let gap = cells.is_nan().select(zero, gap);
            *sum = (gap * gap).mul_add(S::f64s::from_slice(simd, &weights[own]), *sum);
        }
    }
    let rest = (whole..cells.len()).filter(|&it| !cells[it].is_nan());
    let square = |it: usize| weights[it] * (f64::from(cells[it]) - means[it]).powi(2);
    (sums[0] + sums[1]).reduce_sum() + rest.map(square).sum::<f64>()
}
