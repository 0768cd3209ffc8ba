//! Every way of splitting rows.

use std::collections::HashSet;

use bakeoff::base::Target;
use bakeoff::base::random::{Generator, stream};
use bakeoff::base::split::{Folds, Population};
use proptest::prelude::*;

fn classes(labels: &[u32]) -> Target {
    Target::Classes { labels: labels.into(), count: 4 }
}

fn random(seed: u64) -> Generator {
    stream(seed, "test", 0)
}

fn count_of(class: u32, labels: &[u32], rows: &[u32]) -> usize {
    rows.iter().filter(|&&row| labels[row as usize] == class).count()
}

fn tested_rows(folds: &Folds) -> Vec<u32> {
    let mut rows: Vec<u32> =
        (0..folds.count()).flat_map(|fold| folds.test(fold).to_vec()).collect();
    rows.sort_unstable();
    rows
}

proptest! {
    #![proptest_config(crate::support::seeded(200))]

    #[test]
    fn folds_test_each_row_once_and_keep_class_shares(
        labels in prop::collection::vec(0..4_u32, 7..90), count in 2..8_usize, seed: u64,
    ) {
        let (y, all) = (classes(&labels), (0..labels.len() as u32).collect::<Vec<_>>());
        let folds = Population { y: &y, groups: None }.k_fold(count, &mut random(seed)).unwrap();
        prop_assert_eq!(&tested_rows(&folds), &all);
        for fold in 0..count {
            let test = folds.test(fold);
            let others: Vec<u32> = all.iter().copied().filter(|row| !test.contains(row)).collect();
            prop_assert_eq!(folds.train(fold), others);
            prop_assert!((test.len() * count).abs_diff(all.len()) < count);
            for class in 0..4 {
                let (here, total) = (count_of(class, &labels, test), count_of(class, &labels, &all));
                prop_assert!((here * count).abs_diff(total) < count);
            }
        }
    }

    #[test]
    fn a_holdout_keeps_class_shares(
        labels in prop::collection::vec(0..4_u32, 2..90), fraction in 0.001..0.999, seed: u64,
    ) {
        let (y, all) = (classes(&labels), (0..labels.len() as u32).collect::<Vec<_>>());
        let folds = Population { y: &y, groups: None }.holdout(fraction, &mut random(seed)).unwrap();
        let test = folds.test(0);
        prop_assert!(!test.is_empty() && !folds.train(0).is_empty() && test.is_sorted_by(|a, b| a < b));
        prop_assert!((test.len() as f64 - fraction * all.len() as f64).abs() < 1.0);
        for class in 0..4 {
            let due = (count_of(class, &labels, &all) * test.len()) as f64 / all.len() as f64;
            prop_assert!((count_of(class, &labels, test) as f64 - due).abs() <= 1.0);
        }
    }

    #[test]
    fn no_method_parts_a_group_or_leaves_a_side_empty(
        mut rows in prop::collection::vec((0..12_u32, 0..4_u32), 12..60), seed: u64,
    ) {
        rows.sort_unstable();
        let (groups, labels): (Vec<u32>, Vec<u32>) = rows.iter().map(|&(g, y)| (g * 7, y)).unzip();
        prop_assume!(groups.iter().collect::<HashSet<_>>().len() >= 4);
        let (y, random) = (classes(&labels), &mut random(seed));
        let rows = Population { y: &y, groups: Some(&groups) };
        let all = [
            rows.k_fold(4, random), rows.holdout(0.02, random), rows.holdout(0.98, random),
            rows.leave_one_out(), rows.bootstrap(random), rows.time_series(3),
        ];
        for folds in all.map(Result::unwrap) {
            for fold in 0..folds.count() {
                let side = |rows: &[u32]| rows.iter().map(|&row| groups[row as usize]).collect::<HashSet<_>>();
                let (train, test) = (side(&folds.train(fold)), side(folds.test(fold)));
                prop_assert!(!train.is_empty() && !test.is_empty() && train.is_disjoint(&test));
            }
        }
    }
}

#[test]
fn grouped_folds_spread_a_rare_class() {
    let groups: Vec<u32> = (0..200).map(|row| row / 4).collect();
    let labels: Vec<u32> = groups.iter().map(|&group| u32::from(group < 5)).collect();
    let y = classes(&labels);
    let draw = |seed| Population { y: &y, groups: Some(&groups) }.k_fold(5, &mut random(seed));
    let folds = draw(1).unwrap();
    for fold in 0..5 {
        assert_eq!((folds.test(fold).len(), count_of(1, &labels, folds.test(fold))), (40, 4));
    }
    assert_ne!(folds, draw(2).unwrap());
}

#[test]
fn the_bootstrap_tests_the_rows_that_it_did_not_draw() {
    let y = Target::Values(vec![0.0; 10_000].into());
    let folds = Population { y: &y, groups: None }.bootstrap(&mut random(1)).unwrap();
    let drawn: HashSet<u32> = folds.train(0).into_iter().collect();
    assert_eq!((folds.train(0).len(), drawn.len() + folds.test(0).len()), (10_000, 10_000));
    assert!((3500..3850).contains(&folds.test(0).len()), "about 1/e of the rows");
}

#[test]
fn folds_in_time_are_those_of_scikit_learn() {
    let y = Target::Values(vec![0.0; 11].into());
    let folds = Population { y: &y, groups: None }.time_series(3).unwrap();
    assert_eq!((folds.train(0), &**folds.test(0)), ((0..5).collect(), &[5, 6][..]));
    assert_eq!((folds.train(2), &**folds.test(2)), ((0..9).collect(), &[9, 10][..]));

    let interleaved = [0, 1, 0, 2, 2, 3, 3, 4, 4, 5, 5];
    let error = Population { y: &y, groups: Some(&interleaved) }.time_series(2).unwrap_err();
    assert!(error.to_string().contains("row 2"), "{error}");
}

/// Published scores depend on these, so a dependency's new shuffle must not pass unnoticed.
#[test]
fn a_seed_gives_the_same_folds_in_every_release() {
    let y = classes(&[0, 1, 0, 1, 0, 1, 0, 1, 2, 2, 2, 2]);
    let folds = Population { y: &y, groups: None }.k_fold(3, &mut random(1)).unwrap();
    assert_eq!(**folds.test(0), [2, 3, 4, 10]);
}
