//! The rows of a node, and what they are to predict.

use crate::base::Target;

/// One training row in a node.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sample {
    /// Its place among the training rows.
    pub row: u32,
    /// Zero for regression.
    pub class: u32,
    /// Positive.
    pub weight: f64,
}

/// The training rows' outcomes.
#[derive(Clone, Debug)]
pub struct Outcomes {
    /// How many classes there are. Zero for regression.
    pub classes: usize,
    /// For regression, each row's target over `unit`, which keeps their squares in range.
    pub values: Vec<f64>,
    /// A power of two.
    pub unit: f64,
    /// Every row, in order.
    pub samples: Vec<Sample>,
}

impl Outcomes {
    /// Weights stand for counts of rows, so they are kept as they are unless they average less
    /// than one, as shares do, or are too large for counts. Then they are scaled to average one.
    pub fn new(y: &Target, weights: Option<&[f64]>) -> Self {
        const LARGEST_COUNT: f64 = 1e6;
        let rows = y.rows();
        let mean: f64 = weights.map_or(1.0, |all| all.iter().map(|it| it / rows as f64).sum());
        let one_row = if (0.999_999..=LARGEST_COUNT).contains(&mean) { 1.0 } else { mean };
        let sample = |row: usize| Sample {
            row: row as u32,
            class: if let Target::Classes { labels, .. } = y { labels[row] } else { 0 },
            weight: weights.map_or(1.0, |all| (all[row] / one_row).max(Self::LEAST_WEIGHT)),
        };
        let samples = (0..rows).map(sample).collect();
        match y {
            Target::Classes { count, .. } => {
                Self { classes: *count, values: Vec::new(), unit: 1.0, samples }
            }
            Target::Values(values) => {
                const EXPONENT: u64 = 0x7ff << 52;
                let largest = values.iter().fold(f64::MIN_POSITIVE, |most, it| most.max(it.abs()));
                let unit = f64::from_bits(largest.to_bits() & EXPONENT);
                Self {
                    classes: 0,
                    values: values.iter().map(|it| it / unit).collect(),
                    unit,
                    samples,
                }
            }
        }
    }

    /// No row weighs less, so that products of weights never vanish.
    pub const LEAST_WEIGHT: f64 = 1e-15;

    /// The median of `values`. Flat trees hold f32 distances from it, which keeps their digits.
    pub fn median(&self) -> f64 {
        let (mut values, middle) = (self.values.clone(), self.values.len() / 2);
        if values.is_empty() {
            0.0
        } else {
            *values.select_nth_unstable_by(middle, f64::total_cmp).1
        }
    }
}
