//! The expected values are SciPy's, unless a test names another source.

use rand::RngExt;
use rand_distr::StandardNormal;

use super::*;
use crate::base::random::stream;

#[track_caller]
fn assert_near(found: f64, expected: f64) {
    assert!((found - expected).abs() < 1e-6, "{found} is not {expected}");
}

#[test]
fn the_resampled_test_is_widened_by_the_overlap_of_the_folds() {
    let gaps = [0.02, 0.01, 0.04, -0.01, 0.03, 0.02, 0.0, 0.05, 0.01, 0.02];
    let uncertainty = Uncertainty::of_folds(&gaps, 1.0 / 9.0);
    assert_near(uncertainty.error, 0.008_233_476);
    assert_near(uncertainty.p_value(0.019), 0.046_414_496);
    assert_near(uncertainty.margin(), 0.018_625_416);
}

#[test]
fn the_test_on_rows_is_the_paired_t_test() {
    let gaps = [1.0, 0.0, 1.0, 1.0, 0.0, 0.0, 1.0, 0.0, -1.0, 0.0, 1.0, 1.0];
    let mean = 5.0 / 12.0;
    let influence = gaps.map(|gap| (gap - mean) / 12.0);
    assert_near(Uncertainty::of_units(&influence).p_value(mean), 0.053_803_582);
}

#[test]
fn no_difference_is_never_real() {
    assert_eq!(Uncertainty::of_folds(&[0.0; 5], 0.25).p_value(0.0), 1.0);
}

/// Worked by hand: the smallest of four is multiplied by 4, the next by 3, and none may fall.
#[test]
fn holm_steps_down() {
    let adjusted = holm(&[0.01, 0.04, 0.03, 0.005], 4);
    adjusted.into_iter().zip([0.03, 0.06, 0.06, 0.02]).for_each(|(a, b)| assert_near(a, b));
}

#[test]
fn friedman_counts_ties() {
    let scores = [
        [0.9, 0.8, 0.7],
        [0.85, 0.85, 0.6],
        [0.7, 0.75, 0.65],
        [0.95, 0.9, 0.92],
        [0.8, 0.7, 0.75],
        [0.6, 0.5, 0.4],
    ];
    let test = friedman(&scores.map(Vec::from));
    assert_near(test.statistic, 6.347_826_087);
    assert_near(test.p_value, 0.041_839_557);
    assert_near(test.mean_ranks[1], 2.083_333_333);
}

#[test]
fn the_critical_difference_is_nemenyis() {
    assert_near(critical_difference(4, 14), 1.253_559_147);
    assert_near(critical_difference(10, 30), 2.473_165_218);
}

#[test]
fn the_correction_removes_the_luck_of_the_best_of_many() {
    const BLOCKS: usize = 100;
    let (mut lucky, mut corrected) = (0.0, 0.0);
    for seed in 0..40 {
        let mut random = stream(seed, "noise", 0);
        let candidate = |_| {
            let blocks: Vec<f64> = (0..BLOCKS).map(|_| random.sample(StandardNormal)).collect();
            let mean = blocks.iter().sum::<f64>() / BLOCKS as f64;
            (mean, blocks.iter().map(|it| (it - mean) / BLOCKS as f64).collect())
        };
        let candidates: Vec<(f64, Vec<f64>)> = (0..30).map(candidate).collect();
        let top = candidates.iter().map(|it| it.0).fold(f64::MIN, f64::max);
        lucky += top / 40.0;
        corrected += (top - optimism(&candidates, seed)) / 40.0;
    }
    assert!(lucky > 0.18 && corrected.abs() < 0.03, "{lucky} became {corrected}");
}
