//! Model trees, MARS, rule sets, Hoeffding trees and XCS.

mod hoeffding_tree;
mod mars;
mod model_tree;
mod rule_set;
mod xcs;

use bakeoff::TrainedModel;
use bakeoff::base::Task;
use bakeoff::base::random::stream;
use bakeoff::learners::Body;
use rand::RngExt;

use crate::fitted::{csv, fit, read, table};

/// Four even columns from 0 to 1, and the target that `y` makes of them and of some noise.
fn drawn(seed: u64, rows: usize, y: impl Fn([f64; 4], f64) -> String) -> String {
    let mut random = stream(seed, "readable", 0);
    csv("a,b,c,d,y", rows, |_| {
        let x = [(); 4].map(|()| f64::from(random.random_range(0..1000)) / 1000.0);
        format!("{},{}", x.map(|it| it.to_string()).join(","), y(x, random.random_range(-1.0..1.0)))
    })
}

/// The lines of text that a model shows.
fn lines(model: &TrainedModel) -> Vec<String> {
    let of = |body| match body {
        Body::Lines(lines) | Body::Rules(lines) => lines,
        _ => Vec::new(),
    };
    model.explain().into_iter().flat_map(|section| of(section.body)).collect()
}

fn rmse(found: &[f64], truth: &bakeoff::base::Target) -> f64 {
    let squares = found.iter().enumerate().map(|(row, it)| (it - truth.get(row)).powi(2));
    (squares.sum::<f64>() / found.len() as f64).sqrt()
}

#[test]
fn equations_keep_the_digits_of_far_origins_and_say_what_a_missing_cell_counts_as() {
    let line = |row: u32| format!("{},{}", 1_700_000_000 + row, 1e9 + 0.5 + 2.0 * f64::from(row));
    let data = read(&csv("t,y", 101, |row| line(row as u32)), Task::Regression);
    let model = fit("mars", "", &data);
    let terms = table(&model, "Terms of y");
    assert_eq!([&terms[0][1], &terms[1][0]], [&"1000000000.5".into(), &"(t - 1700000000)".into()]);
    assert_eq!(table(&model, "What a missing cell counts as"), [["t".into(), "1700000050".into()]]);
}
