use bakeoff::base::Task::Regression;
use bakeoff::learners::Cell;
use bakeoff::solvers::elimination::{Scatter, best_subset};
use ndarray::Array2;
use proptest::prelude::*;

use super::{drawn, rmse};
use crate::fitted::{answers, csv, fact, fit, read, table};
use crate::shown::{Shown, assert_near};
use crate::support::seeded;

#[test]
fn one_column_with_one_bend_gets_one_knot() {
    for offset in [0, 1_700_000_000] {
        let rows = csv("x,y", 21, |x| format!("{},{}", offset + x, 2 * x.saturating_sub(10)));
        let shown = Shown::of_csv(&rows, "mars", "");
        let term = format!("term coefficient\n(intercept) 0\nmax(0, x - {}) 2\n\n", offset + 10);
        assert!(shown.text().contains(&term), "{}", shown.text());
        assert_near(&shown.predict(&format!("x\n{}\n", offset + 15)).0, &[10.0], 1e-9);
    }
}

#[test]
fn a_straight_line_stays_straight_beyond_the_rows() {
    let shown = Shown::of_csv("x,y\n1,12\n2,14\n3,16\n4,18\n5,20\n6,22\n", "mars", "");
    assert!(shown.text().contains("(intercept) 10\nx 2\n"), "{}", shown.text());
    assert_near(&shown.predict("x\n-50\n50\n").0, &[-90.0, 110.0], 1e-9);
}

#[test]
fn products_need_a_higher_degree_and_noise_columns_are_left_out() {
    let truth = |x: [f64; 4]| 10.0 * (x[0] - 0.4).max(0.0) * x[1] + 3.0 * (0.7 - x[0]).max(0.0);
    let train = read(&drawn(1, 2000, |x, noise| (truth(x) + 0.1 * noise).to_string()), Regression);
    let test = read(&drawn(2, 500, |x, _| truth(x).to_string()), Regression);
    let [additive, product] = ["", "degree = 2"].map(|it| fit("mars", it, &train));
    assert!(rmse(&answers(&additive, &test), &test.rows.y) > 0.4);
    assert!(rmse(&answers(&product, &test), &test.rows.y) < 0.02);
    let is_noise = |row: &Vec<Cell>| matches!(&row[0], Cell::Text(it) if it.contains(" d") || it.contains(" c"));
    assert!(!table(&product, "Terms of y").iter().any(is_noise));
}

#[test]
fn levels_are_terms_and_the_shown_fit_is_that_of_the_predictions() {
    let line = |row: usize| {
        format!("{},k{},{}", row % 17, row % 3, (row % 17).pow(2) + 50 * usize::from(row % 3 == 1))
    };
    let data = read(&csv("x,kind,y", 200, line), Regression);
    let model = fit("mars", "max_terms = 6", &data);
    assert_near(&[fact(&model, "Terms of y", "[kind = k1]")], &[50.0], 0.01);
    let y: Vec<f64> = (0..200).map(|row| data.rows.y.get(row)).collect();
    let r2 =
        1.0 - (rmse(&answers(&model, &data), &data.rows.y) / ndarray::aview1(&y).std(0.0)).powi(2);
    assert_near(&[fact(&model, "Fit", "r2 on the training rows")], &[r2], 1e-9);
}

#[test]
fn missing_cells_get_a_term_of_their_own_and_no_spike_at_the_mean() {
    let line = |row: usize| match row {
        ..101 => format!("{row},{}", 2 * row),
        _ => ",500".into(),
    };
    let shown = Shown::of_csv(&csv("x,y", 130, line), "mars", "--task regression");
    assert_near(&[fact(&shown.model, "Terms of y", "[x is missing]")], &[400.0], 1e-6);
    assert_near(&shown.predict("x,other\n50,0\n,0\n").0, &[100.0, 500.0], 1e-6);
}

proptest! {
    #![proptest_config(seeded(100))]

    /// Least squares leaves errors that are at right angles to every term that is kept.
    #[test]
    fn elimination_gives_the_least_squares_fit_of_its_terms(
        cells in prop::collection::vec(-9.0..9.0, 120),
        kept in 0..5_usize,
    ) {
        let rows = Array2::from_shape_vec((20, 6), cells).unwrap();
        let halves = [0, 10].map(|at| Scatter::of(rows.slice(ndarray::s![at..at + 10, ..]).to_owned(), &[1.0; 10]));
        let scatter = halves[0].clone().merge(&halves[1]);
        let best = best_subset(scatter.products.view(), |terms, _| f64::from(terms != kept));
        let centred = &rows - &scatter.means;
        let errors = best.terms.iter().fold(centred.column(5).to_owned(), |rest, &(term, own)| rest - own * &centred.column(term));
        prop_assert_eq!(best.terms.len(), kept);
        prop_assert!((errors.dot(&errors) - best.error).abs() < 1e-8);
        prop_assert!(best.terms.iter().all(|it| errors.dot(&centred.column(it.0)).abs() < 1e-8));
    }
}
