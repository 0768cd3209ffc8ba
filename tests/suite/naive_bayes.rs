//! `naive_bayes`.

use std::sync::Arc;

use bakeoff::base::random::stream;
use bakeoff::base::{Prediction, Table};
use bakeoff::data::Dataset;
use bakeoff::learners::Outputs;
use bakeoff::{Metric, Trainer};
use ndarray::{Array1, Array2, Axis};
use proptest::prelude::*;
use rand::RngExt;

use crate::shown::{Shown, assert_near};
use crate::support::{Sandbox, repository, seeded};
use crate::uci;

const KINDS: [&str; 3] = ["gaussian", "kernel", "multinomial"];

fn trained(csv: &str, flags: &str) -> Shown {
    Shown::of_csv(csv, "naive_bayes", flags)
}

#[test]
fn a_column_that_never_varies_leaves_the_priors() {
    let csv = "x,y\n7,a\n7,b\n7,b\n7,b\n";
    for numeric in KINDS {
        let shown = trained(csv, &format!("--set numeric={numeric}"));
        assert_near(&shown.predict("x\n7\n1000\n").0, &[0.25, 0.75, 0.25, 0.75], 1e-12);
    }
    assert_near(&trained(csv, "--set prior=uniform").predict("x\n7\n").0, &[0.5, 0.5], 1e-12);
}

#[test]
fn levels_are_smoothed_and_an_unseen_one_is_missing() {
    let csv = "colour,y\nred,a\nred,a\nblue,b\n";
    let (shares, notices) = trained(csv, "").predict("colour\ngreen\nred\n");
    assert_near(&shares, &[2.0 / 3.0, 1.0 / 3.0, 9.0 / 11.0, 2.0 / 11.0], 1e-12);
    assert!(notices.contains("green"), "{notices}");
    assert_near(&trained(csv, "--set alpha=0").predict("colour\nred\n").0, &[1.0, 0.0], 1e-9);
}

#[test]
fn mixed_columns_are_shown_and_missing_cells_are_skipped() {
    let shown = trained("size,colour,y\n1,red,a\n3,,a\n,red,a\n4,blue,b\n8,red,b\n", "");
    let expected = "column a b\n(prior) probability 0.6 0.4\nsize mean 2 6\n\
                    standard deviation 1 2\n";
    assert!(shown.text().contains(expected), "{}", shown.text());
    assert!(shown.text().contains("colour = red probability 0.75 0.5\n"), "{}", shown.text());

    // A size of 2 is at the mean of a, and two deviations from that of b.
    let (of_size, of_colour) = (2.0 * 2_f64.exp(), 1.5);
    let odds = [of_size * of_colour, of_size, of_colour, 1.0].map(|ratio| 1.5 * ratio);
    let expected = odds.map(|odds| [odds / (1.0 + odds), 1.0 / (1.0 + odds)]).concat();
    assert_near(&shown.predict("size,colour\n2,red\n2,\n,red\nNA,\n").0, &expected, 1e-9);
}

#[test]
fn iris_has_scikit_learns_probabilities() {
    let path = repository("configs/data/iris.csv");
    let shown = Shown::of_file(path.to_str().unwrap(), "naive_bayes", "");
    let header = "sepal_length,sepal_width,petal_length,petal_width";
    let (shares, _) = shown.predict(&format!("{header}\n6.9,3.1,4.9,1.5\n5.9,3.2,4.8,1.8\n"));
    assert_near(&shares, &[0.0, 0.456151, 0.543849, 0.0, 0.154494, 0.845506], 1e-5);
}

/// Example 13.1 of Manning, Raghavan and Schütze, *Introduction to Information Retrieval*.
#[test]
fn counts_are_multinomial_and_must_not_be_negative() {
    let header = "chinese,beijing,shanghai,macao,tokyo,japan";
    let rows = "2,1,0,0,0,0,yes\n2,0,1,0,0,0,yes\n1,0,0,1,0,0,yes\n1,0,0,0,1,1,no\n";
    let shown = trained(&format!("{header},y\n{rows}"), "--set numeric=multinomial");
    let (no, yes) = (0.25 * (2.0_f64 / 9.0).powi(5), 0.75 * (3.0_f64 / 7.0).powi(3) / 196.0);
    let (shares, _) = shown.predict(&format!("{header}\n3,0,0,0,1,1\n"));
    assert_near(&shares, &[no / (no + yes), yes / (no + yes)], 1e-9);

    let sandbox = Sandbox::new();
    sandbox.write("d.csv", "n,change,y\n1,-1,a\n2,4,b\n");
    let train = ["train", "d.csv", "-l", "naive_bayes", "--set", "numeric=multinomial", "-o", "m"];
    sandbox.bakeoff(&train).refused(&["`change` has negative values"]);
}

#[test]
fn a_kernel_density_parts_classes_of_equal_mean_and_spread() {
    let mut random = stream(1, "bumps", 0);
    let bumps =
        [-1.0, -2.0, 1.0, 0.0, -1.0, 0.0, 1.0, 2.0, -1.0, 0.0, 1.0, 0.0, 1.0, 0.0, -1.0, 0.0];
    let x = Array2::from_shape_fn((1600, 1), |(row, _)| {
        bumps[row % 16] + random.random_range(-0.2..0.2)
    });
    let y: Vec<usize> = (0..1600).map(|row| row % 2).collect();
    let accuracy = |numeric: &str| {
        let model = Trainer::new("naive_bayes").set("numeric", numeric).fit(&x, &y).unwrap();
        model.evaluate(&x, &y, Metric::Accuracy).unwrap()
    };
    assert!(accuracy("kernel") == 1.0 && accuracy("gaussian") < 0.9);
}

/// Small counts with holes, and three classes.
fn counts(seed: u64, columns: usize) -> (Array2<f64>, Vec<usize>) {
    let mut random = stream(seed, "counts", 0);
    let cell = |(row, _): (usize, usize)| match random.random_range(0..10) {
        0 => f64::NAN,
        1..5 => 0.0,
        _ => random.random_range(0..4 + row % 3) as f64,
    };
    (Array2::from_shape_fn((45, columns), cell), (0..45).map(|row| row % 3).collect())
}

fn shares(numeric: &str, data: &Dataset, x: impl Into<Arc<Table>>) -> Vec<f64> {
    let model = Trainer::new("naive_bayes").set("numeric", numeric).fit_dataset(data).unwrap();
    match model.predict_table(x, Outputs::with_probabilities(true)).unwrap() {
        Prediction::Classes { probabilities: Some(shares), .. } => shares.into_iter().collect(),
        other => panic!("{other:?}"),
    }
}

#[test]
fn thousands_of_columns_do_not_underflow() {
    let (x, y) = counts(1, 5000);
    for numeric in KINDS {
        let model = Trainer::new("naive_bayes").set("numeric", numeric).fit(&x, &y).unwrap();
        assert!(model.evaluate(&x, &y, Metric::LogLoss).unwrap() < 0.01, "{numeric}");
    }
}

proptest! {
    #![proptest_config(seeded(30))]

    #[test]
    fn units_do_not_matter(seed: u64, powers in prop::collection::vec(-60..60, 1..40)) {
        let (x, y) = counts(seed, powers.len());
        let moved = (&x + 1.7e9) * Array1::from_iter(powers.iter().map(|&it| 10_f64.powi(it)));
        let [plain, moved] = [x, moved].map(|x| Dataset::from_classes(x.view(), &y).unwrap());
        for numeric in &KINDS[..2] {
            let [plain, moved] = [&plain, &moved].map(|it| shares(numeric, it, it.rows.x.clone()));
            assert_near(&moved, &plain, 1e-4);
        }
    }

    #[test]
    fn sparse_weighted_rows_are_dense_repeated_ones(seed: u64, columns in 1..40_usize) {
        let (x, y) = counts(seed, columns);
        let rows: Vec<usize> = (0..45).chain(0..10).collect();
        let labels = rows.iter().map(|&row| y[row]);
        let repeated = Dataset::from_classes(x.select(Axis(0), &rows).view(), labels).unwrap();
        let mut weighted = Dataset::from_classes(x.view(), &y).unwrap();
        weighted.rows.weights = Some((0..45).map(|row| if row < 10 { 2.0 } else { 1.0 }).collect());
        let weighted = crate::every_learner::sparse(weighted);
        for numeric in KINDS {
            let expected = shares(numeric, &repeated, repeated.schema.table(x.view()).unwrap());
            assert_near(&shares(numeric, &weighted, weighted.rows.x.clone()), &expected, 1e-5);
        }
    }
}

#[test]
#[ignore = "needs BAKEOFF_REFERENCE_DATA"]
fn it_keeps_up_with_weka() {
    for numeric in &KINDS[..2] {
        let model = format!("learner = 'naive_bayes'\nnumeric = '{numeric}'");
        assert!(uci::mean_accuracy(&model) > 75.52 - 1.0);
    }
}
