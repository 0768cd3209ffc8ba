//! An SVM's settings, and what a saved one shows.

use bakeoff::base::Task::Regression;

use crate::fitted::{classes, csv, fact, fit, read};
use crate::shown::{Shown, assert_near, tables};
use crate::support::Sandbox;

const HARD_MARGIN: &str = "kernel = 'linear'\nc = 1000\ntol = 1e-5";

#[test]
fn a_saved_fit_still_says_that_it_did_not_converge() {
    let rows = csv("x,y", 40, |row| format!("{},{}", row / 2, ["no", "yes"][row % 2]));
    let text = Shown::of_csv(&rows, "svm", "--set nu=0.1").text();
    assert!(text.contains("did not converge: the classes overlap too much"), "{text}");
}

#[test]
fn a_linear_kernel_shows_a_number_in_the_users_units() {
    let line = |row: usize| {
        let (x, z, is_big) = (100 + row % 7, 50 * (row % 5), usize::from(row % 3 == 1));
        format!("{x},{z},{},{}", ["small", "big"][is_big], 30 + 2 * x - z / 2 + 10 * is_big)
    };
    let data = read(&csv("x,z,size,y", 60, line), Regression);
    for scale in ["auto", "minmax", "none"] {
        let model = fit("svm", &format!("{HARD_MARGIN}\nepsilon = 0\nscale = '{scale}'"), &data);
        let [intercept, x, z, small, big] = ["(intercept)", "x", "z", "size = small", "size = big"]
            .map(|term| fact(&model, "Coefficients of y", term));
        assert_near(&[intercept + small, x, z, big - small], &[30.0, 2.0, -0.5, 10.0], 0.01);
    }
}

#[test]
fn a_linear_kernel_shows_the_line_between_each_pair_of_classes() {
    for (rows, title, expected) in [
        ("8,no\n9,no\n10,no\n14,yes\n15,yes", "yes against no", [-6.0, 0.5]),
        ("8,yes\n10,yes\n14,no\n15,no\n16,no", "yes against no", [6.0, -0.5]),
        ("8,a\n10,a\n14,b\n15,b\n20,c\n21,c", "a against c", [3.0, -0.2]),
        ("8,a\n10,a\n14,b\n15,b\n20,c\n21,c", "b against c", [7.0, -0.4]),
    ] {
        let model = fit("svm", HARD_MARGIN, &classes(&format!("x,y\n{rows}\n")));
        let shown = |term| fact(&model, &format!("Decision value of {title}"), term);
        assert_near(&["(intercept)", "x"].map(shown), &expected, 1e-3);
    }
}

#[test]
fn the_tables_of_many_wide_pairs_are_cut_short() {
    let header: String = (0..1000).map(|column| format!("x{column},")).collect();
    let line = |row: usize| {
        let cells: String =
            (0..1000).map(|it| format!("{},", (it + 1) * (row + 1) % 1009)).collect();
        format!("{cells}c{}", row % 6)
    };
    let model = fit("svm", "kernel = 'linear'", &classes(&csv(&format!("{header}y"), 18, line)));
    assert_eq!(fact(&model, "Left out for length", "pairs of classes"), 5.0);
}

#[test]
fn other_kernels_show_no_coefficients() {
    assert_eq!(tables(&fit("svm", "", &read("x,y\n1,2\n2,4\n3,7\n", Regression))).len(), 1);
}

#[test]
fn a_grid_can_hold_both_formulations() {
    let (sandbox, data) =
        (Sandbox::new(), "[[data]]\ngenerate = { rows = 60, columns = 2, classes = 2 }");
    sandbox.write("e.toml", format!("{data}\n[[model]]\nlearner = 'svm'\ngrid.nu = ['none', 0.3]"));
    let plan = sandbox.bakeoff(&["run", "e.toml", "--dry-run"]).succeeded().stdout;
    assert!(plan.contains("2 candidates"), "{plan}");
}
