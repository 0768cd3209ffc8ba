//! Compares models across data sets by their ranks, as Demšar (2006) recommends.

use statrs::distribution::{ChiSquared, Continuous, ContinuousCDF, Normal};

use super::{SIGNIFICANCE, is_tie};

/// Friedman's test of whether any model ranks better than another.
#[derive(Debug)]
pub struct Friedman {
    /// Each model's mean rank, where 1 is the best and ties share the mean of their places.
    pub mean_ranks: Vec<f64>,
    /// Chi-squared, corrected for ties.
    pub statistic: f64,
    pub p_value: f64,
}

/// Tests `scores`: for each data set, those of the same two or more models. Higher is better.
pub fn friedman(scores: &[Vec<f64>]) -> Friedman {
    let (sets, models) = (scores.len() as f64, scores[0].len());
    let middle = (models + 1) as f64 / 2.0;
    let (mut sums, mut spread) = (vec![0.0; models], 0.0);
    for scores in scores {
        let mut order: Vec<usize> = (0..models).collect();
        order.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
        let mut ahead = 0;
        for tied in order.chunk_by(|&a, &b| is_tie(scores[a], scores[b])) {
            let rank = ahead as f64 + (tied.len() + 1) as f64 / 2.0;
            tied.iter().for_each(|&model| sums[model] += rank);
            spread += tied.len() as f64 * (rank - middle).powi(2);
            ahead += tied.len();
        }
    }
    let freedom = (models - 1) as f64;
    let between: f64 = sums.iter().map(|sum| (sum - sets * middle).powi(2)).sum();
    let statistic = if spread > 0.0 { freedom * between / spread } else { 0.0 };
    Friedman {
        mean_ranks: sums.iter().map(|sum| sum / sets).collect(),
        statistic,
        p_value: ChiSquared::new(freedom).expect("there are two models").sf(statistic),
    }
}

/// The least gap in mean rank that Nemenyi's test calls real.
pub fn critical_difference(models: usize, sets: usize) -> f64 {
    let (mut low, mut high) = (0.0, 16.0);
    while high - low > 1e-7 {
        let middle = f64::midpoint(low, high);
        *if range_within(middle, models) < 1.0 - SIGNIFICANCE { &mut low } else { &mut high } =
            middle;
    }
    high * ((models * (models + 1)) as f64 / (12 * sets) as f64).sqrt()
}

/// The chance that `count` standard normal draws span less than `width`.
fn range_within(width: f64, count: usize) -> f64 {
    // The trapezium rule converges very fast on a smooth function that vanishes at both ends.
    const STEP: f64 = 0.1;
    let normal = Normal::standard();
    let lowest_at =
        |z: f64| normal.pdf(z) * (normal.cdf(z + width) - normal.cdf(z)).powi(count as i32 - 1);
    count as f64 * STEP * (-80..=80).map(|step| lowest_at(f64::from(step) * STEP)).sum::<f64>()
}
