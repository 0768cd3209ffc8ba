//! Naive Bayes from the sums of one leaf.

use super::leaf::{Class, Leaf};
use crate::base::Row;

/// No class's variance in a column is below this share of the leaf's.
const LEAST_VARIANCE: f64 = 0.01;

/// For each class that the leaf has seen: its number, its log prior, and each column's density.
#[derive(Clone, Debug)]
pub struct Bayes(Vec<(usize, f64, Vec<Density>)>);

#[derive(Clone, Debug)]
enum Density {
    Silent,
    Normal {
        mean: f64,
        steepness: f64,
        peak: f64,
    },
    /// Each level's log probability.
    Levels(Vec<f64>),
}

impl Bayes {
    pub fn new(leaf: &Leaf, nominal: &[Option<usize>]) -> Self {
        let mut all: Vec<_> = leaf
            .seen()
            .map(|(number, it)| (number, it.weight.ln(), Vec::with_capacity(nominal.len())))
            .collect();
        let one_row = leaf.weight() / leaf.rows as f64;
        for (column, &place) in nominal.iter().enumerate() {
            let known = |class: &Class| class.sums[column].weight + class.zeros(column);
            let moments = |classes: &mut dyn Iterator<Item = &Class>| {
                let add = |[weight, sum, squares]: [f64; 3], it: &Class| {
                    [
                        weight + known(it),
                        sum + it.sums[column].sum,
                        squares + it.sums[column].squares,
                    ]
                };
                let [weight, sum, squares] = classes.fold([0.0; 3], add);
                (sum / weight, squares / weight - (sum / weight).powi(2))
            };
            let pooled = moments(&mut leaf.seen().map(|it| it.1));
            let levels =
                place.and_then(|place| leaf.seen().map(|it| it.1.levels[place].len() + 1).max());
            for ((_, class), (_, _, densities)) in leaf.seen().zip(&mut all) {
                densities.push(match place.zip(levels) {
                    Some((place, levels)) => {
                        let weight = |level: usize| {
                            level.checked_sub(1).map_or(class.zeros(column), |it| {
                                *class.levels[place].get(it).unwrap_or(&0.0)
                            })
                        };
                        let total = known(class) + one_row * levels as f64;
                        Density::Levels(
                            (0..levels)
                                .map(|level| ((weight(level) + one_row) / total).ln())
                                .collect(),
                        )
                    }
                    // Less spread than this is the rounding of the sums.
                    None if pooled.1 > 1e-14 * pooled.0 * pooled.0 => {
                        let (mean, variance) = if known(class) > 0.0 {
                            moments(&mut [class].into_iter())
                        } else {
                            pooled
                        };
                        let variance = variance.max(LEAST_VARIANCE * pooled.1);
                        Density::Normal {
                            mean,
                            steepness: 0.5 / variance,
                            peak: -0.5 * variance.ln(),
                        }
                    }
                    None => Density::Silent,
                });
            }
        }
        Self(all)
    }

    /// Gives each class that the leaf has seen its share, up to a factor.
    pub fn shares(&self, row: Row<'_>, shares: &mut [f64]) {
        let mut scratch =
            vec![0.0; if matches!(row, Row::Dense(_)) { 0 } else { self.0[0].2.len() }];
        let (cells, mut top) = (row.dense(&mut scratch), f64::NEG_INFINITY);
        let log = |(density, &cell): (&Density, &f32)| match density {
            _ if cell.is_nan() => 0.0,
            Density::Silent => 0.0,
            Density::Normal { mean, steepness, peak } => {
                peak - steepness * (f64::from(cell) - mean).powi(2)
            }
            Density::Levels(logs) => *logs.get(cell as usize).unwrap_or(&0.0),
        };
        for (class, prior, densities) in &self.0 {
            shares[*class] = prior + densities.iter().zip(cells).map(log).sum::<f64>();
            top = top.max(shares[*class]);
        }
        for (class, ..) in &self.0 {
            shares[*class] = if shares[*class] == top { 1.0 } else { (shares[*class] - top).exp() };
        }
    }
}
