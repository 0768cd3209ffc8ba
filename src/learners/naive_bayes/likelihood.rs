//! What one column's cell says about the class.

use rayon::prelude::*;

use super::density::{KernelDensity, Normal};
use super::tally::Tally;
use super::{NaiveBayes, Numeric};
use crate::base::{Encoding, Indicators};

/// Without any smoothing, one row could be impossible in every class.
const LEAST_ALPHA: f64 = 1e-10;

/// One column's distribution in each class, in stored units.
#[derive(Debug)]
pub enum Likelihood {
    /// The column says nothing.
    Silent,
    /// The log probabilities of each indicator in turn.
    Levels(Indicators, Vec<f64>),
    Normal(Vec<Normal>),
    Kernel(Vec<KernelDensity>),
    /// The count is `(cell - shift) * scale`, and `logs` are those of the column's share of all counts.
    Counts {
        shift: f64,
        scale: f64,
        logs: Vec<f64>,
    },
}

impl Likelihood {
    /// Adds `factor` times each class's log likelihood of `cell` to its score.
    #[inline(always)]
    pub fn add(&self, cell: f32, factor: f64, scores: &mut [f64]) {
        #[inline(always)]
        fn add_each<T>(scores: &mut [f64], factor: f64, of_class: &[T], log: impl Fn(&T) -> f64) {
            scores.iter_mut().zip(of_class).for_each(|(score, it)| *score += factor * log(it));
        }
        let value = f64::from(cell);
        match self {
            _ if cell.is_nan() => {}
            Self::Silent => {}
            Self::Levels(indicators, logs) => match indicators.of(cell) {
                Indicators::NONE => {}
                level => add_each(scores, factor, &logs[level as usize * scores.len()..], |it| *it),
            },
            Self::Normal(normals) => add_each(scores, factor, normals, |it| it.log_density(value)),
            Self::Kernel(kernels) => add_each(scores, factor, kernels, |it| it.log_density(value)),
            Self::Counts { shift, scale, logs } => {
                add_each(scores, factor * (value - shift) * scale, logs, |it| *it);
            }
        }
    }
}

/// One for each column.
pub fn likelihoods(settings: &NaiveBayes, tally: &Tally, encoding: &Encoding) -> Vec<Likelihood> {
    let alpha = settings.alpha.max(LEAST_ALPHA);
    let mut all = match settings.numeric {
        Numeric::Gaussian => normals(tally, encoding),
        Numeric::Kernel => kernels(tally, encoding),
        Numeric::Multinomial => counts(tally, encoding, alpha),
    };
    let mut first = 0;
    for indicators in &encoding.nominal {
        let of_class = tally.classes.iter().map(|class| &class.levels[first..][..indicators.count]);
        let logs: Vec<Vec<f64>> = of_class.map(|counts| log_shares(counts, alpha)).collect();
        let by_level = (0..indicators.count).flat_map(|level| logs.iter().map(move |it| it[level]));
        all[indicators.column] = Likelihood::Levels(indicators.clone(), by_level.collect());
        first += indicators.count;
    }
    all
}

/// The first column that cannot be counts.
pub fn negative_column(tally: &Tally, encoding: &Encoding) -> Option<usize> {
    (0..tally.pooled.len()).find(|&column| {
        encoding.scale[column] != 0.0 && tally.pooled[column].min < encoding.shift[column]
    })
}

fn log_shares(counts: &[f64], alpha: f64) -> Vec<f64> {
    // In units of alpha, so that a huge one cannot overflow the total.
    let total = counts.iter().sum::<f64>() / alpha + counts.len() as f64;
    counts.iter().map(|count| ((count / alpha + 1.0) / total).ln()).collect()
}

fn normals(tally: &Tally, encoding: &Encoding) -> Vec<Likelihood> {
    let of_column = |column| match tally.varies(column, encoding) {
        true => Likelihood::Normal(
            (0..tally.classes.len()).map(|it| tally.normal(it, column)).collect(),
        ),
        false => Likelihood::Silent,
    };
    (0..tally.pooled.len()).map(of_column).collect()
}

fn kernels(tally: &Tally, encoding: &Encoding) -> Vec<Likelihood> {
    let of_class = |class: usize| {
        let (mut masses, mut densities) = (&tally.classes[class].masses[..], Vec::new());
        for (column, grid) in tally.grids(class, encoding).into_iter().enumerate() {
            let own = masses.split_off(..grid.points()).expect("each grid has its masses");
            if tally.varies(column, encoding) {
                densities.push(KernelDensity::new(grid, own, tally.normal(class, column)));
            }
        }
        densities.into_iter()
    };
    let mut classes: Vec<_> = (0..tally.classes.len()).into_par_iter().map(of_class).collect();
    let of_column = |column| match tally.varies(column, encoding) {
        true => Likelihood::Kernel(classes.iter_mut().filter_map(Iterator::next).collect()),
        false => Likelihood::Silent,
    };
    (0..tally.pooled.len()).map(of_column).collect()
}

fn counts(tally: &Tally, Encoding { shift, scale, .. }: &Encoding, alpha: f64) -> Vec<Likelihood> {
    let numeric: Vec<usize> = (0..scale.len()).filter(|&column| scale[column] != 0.0).collect();
    let logs: Vec<Vec<f64>> = (tally.classes.iter())
        .map(|class| {
            let total = |&column: &usize| {
                let seen = class.moments[column];
                (seen.weight * (seen.mean - shift[column]) * scale[column]).max(0.0)
            };
            log_shares(&numeric.iter().map(total).collect::<Vec<_>>(), alpha)
        })
        .collect();
    let mut all: Vec<_> = scale.iter().map(|_| Likelihood::Silent).collect();
    for (index, &column) in numeric.iter().enumerate() {
        let logs = logs.iter().map(|of_class| of_class[index]).collect();
        all[column] = Likelihood::Counts { shift: shift[column], scale: scale[column], logs };
    }
    all
}
