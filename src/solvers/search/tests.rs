use std::collections::HashSet;

use super::*;
use crate::base::random::stream;

fn run(space: &[Dimension], budget: usize, seed: u64, of: fn(&Point) -> Option<f64>) -> Vec<Trial> {
    let random = &mut stream(seed, "search", 0);
    genetic(space, budget, random, |points| Ok(points.iter().map(of).collect())).unwrap()
}

#[test]
fn the_budget_is_spent_on_different_points() {
    let space = [3, 1, 7].map(|choices| Dimension { choices, is_ordered: choices > 3 });
    for budget in [1, 2, 9, 20, 21, 500] {
        let bred = run(&space, budget, 1, |point| (point[0] > 0).then_some(1.0));
        let bred = bred.into_iter().map(|trial| trial.point).collect();
        for points in [bred, sample(&space, budget, &mut stream(1, "search", 0))] {
            let all: HashSet<Point> = grid(&space).collect();
            assert_eq!(points.len(), budget.min(21));
            assert_eq!(points.iter().collect::<HashSet<_>>().len(), points.len());
            assert!(points.iter().all(|point| all.contains(point)));
        }
    }
}

#[test]
fn breeding_gets_nearer_to_a_peak_than_drawing_does() {
    let space = [Dimension { choices: 101, is_ordered: true }; 4];
    let height = |point: &Point| {
        Some(
            -point
                .iter()
                .zip([20, 85, 50, 5])
                .map(|(&at, top)| at.abs_diff(top).pow(2) as f64)
                .sum::<f64>(),
        )
    };
    let (mut bred, mut drawn) = (0.0, 0.0);
    for seed in 0..30 {
        bred -= best(&run(&space, 80, seed, height)).unwrap().score.unwrap();
        let points = sample(&space, 80, &mut stream(seed, "search", 0));
        drawn -= points.iter().filter_map(height).fold(f64::MIN, f64::max);
    }
    assert!(bred < drawn / 3.0, "{bred} against {drawn}");
}

#[test]
fn it_finds_one_subset_among_a_billion() {
    let space = [Dimension { choices: 2, is_ordered: false }; 30];
    let matches = |point: &Point| {
        Some((0..30).filter(|&column| point[column] == usize::from(column % 3 == 0)).count() as f64)
    };
    assert_eq!(best(&run(&space, 1200, 1, matches)).unwrap().score, Some(30.0));
}
