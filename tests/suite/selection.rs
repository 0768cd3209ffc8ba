//! `select` and `select_by`.

use bakeoff::TrainedModel;
use bakeoff::base::random::stream;
use bakeoff::base::{Task, View};
use bakeoff::data::{Dataset, Scale};
use bakeoff::learners::{Cell, Examples};
use bakeoff::solvers::tree::relevance::correlations;
use rand::RngExt;

use crate::every_learner::sparse;
use crate::fitted::{accuracy, answers, classes, csv, fit, read, table};
use crate::run::prepared;
use crate::shown::assert_near;

fn kept(model: &TrainedModel) -> Vec<Cell> {
    table(model, "Selected columns").concat()
}

fn whole(data: &Dataset) -> View {
    let all = Examples::of(&data.schema, &data.rows, (0..data.rows.y.rows() as u32).collect());
    all.encoded(Scale::None).x
}

/// Six even columns from -1 to 1, a code that few rows share, and the target that `y` makes.
fn drawn(y: impl Fn([f64; 6]) -> String) -> String {
    let mut random = stream(1, "selection", 0);
    csv("a,b,c,d,e,f,code,y", 600, |row| {
        let x = [(); 6].map(|()| random.random_range(-1.0..1.0));
        format!("{},k{},{}", x.map(|it| it.to_string()).join(","), row / 3, y(x))
    })
}

#[test]
fn correlation_finds_a_slope_and_information_gain_also_a_bend() {
    let text = drawn(|x| (3.0 * x[1] * x[1] + 0.6 * x[4]).to_string());
    for data in [read(&text, Task::Regression), sparse(read(&text, Task::Regression))] {
        let by = |how: &str| kept(&fit("knn", &format!("select = 1\nselect_by = '{how}'"), &data));
        assert_eq!([by("information_gain"), by("correlation")], [["b".into()], ["e".into()]]);
    }
}

#[test]
fn correlations_are_those_of_the_textbook() {
    let numbers = read("x,y\n1,2\n2,1\n3,4\n4,3\n5,7\n", Task::Regression);
    assert_near(
        &correlations(&whole(&numbers), &numbers.rows.y, None),
        &[12.0 / 212_f64.sqrt()],
        1e-12,
    );
    let two = classes("x,y\n1,a\n2,a\n3,b\n4,a\n5,b\n");
    assert_near(&correlations(&whole(&two), &two.rows.y, None), &[2.0 / 12_f64.sqrt()], 1e-12);
}

#[test]
fn the_genetic_search_finds_columns_that_help_only_together() {
    let data = classes(&drawn(|x| (x[2] * x[5] > 0.0).to_string()));
    let model = fit("knn", "select = 2\nselect_by = 'genetic'", &data);
    assert_eq!(kept(&model), ["c".into(), "f".into()]);
    assert!(accuracy(&model, &data) > 0.95);
}

#[test]
fn a_model_of_selected_columns_is_the_model_of_a_file_with_only_those() {
    let text = drawn(|x| (x[0] + x[3] > 0.0).to_string());
    let narrow = |line: &str| [0, 3, 7].map(|at| line.split(',').nth(at).unwrap()).join(",") + "\n";
    let (wide, narrow) = (classes(&text), classes(&text.lines().map(narrow).collect::<String>()));
    for learner in ["forest", "svm", "naive_bayes"] {
        let selected = fit(learner, "select = 2", &wide);
        assert_eq!(answers(&selected, &wide), answers(&fit(learner, "", &narrow), &narrow));
    }
}

#[test]
fn a_way_to_select_needs_a_number_of_columns() {
    let sandbox = prepared("x,y\n1,a\n2,b\n", "[[model]]\nlearner = 'knn'\nselect_by = 'genetic'");
    sandbox.run(&[]).refused(&["`select_by` has no effect without `select`"]);
}
