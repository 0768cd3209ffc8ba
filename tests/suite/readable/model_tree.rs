use bakeoff::base::Task::Regression;

use super::{drawn, lines, rmse};
use crate::fitted::{accuracy, answers, classes, csv, fact, fit, read, rules};
use crate::shown::{Shown, assert_near};
use crate::uci;

#[test]
fn a_straight_line_is_one_leaf() {
    let shown = Shown::of_csv(
        &csv("x,y", 100, |x| format!("{0},{0}", x + 1)),
        "model_tree",
        "--task regression",
    );
    assert_eq!(lines(&shown.model), ["model 1: y = 0 + 1 * x"]);
    assert_near(&shown.predict("x\n250\n").0, &[250.0], 1e-9);
}

#[test]
fn two_regimes_get_an_equation_each_in_the_users_units() {
    let line = |row: usize| {
        let (x, is_new) = (row / 2 * 1000, row % 2 == 1);
        format!(
            "{x},{},{}",
            ["old", "new"][row % 2],
            if is_new { 900_000 + 3 * x } else { 500_000 - x }
        )
    };
    let model =
        fit("model_tree", "smooth = false", &read(&csv("area,age,price", 200, line), Regression));
    let expected = "IF age = new THEN price = 900000 + 3 * area (100 rows)\n\
                    IF age = old THEN price = 500000 - 1 * area (100 rows)\n";
    let mut found: Vec<_> = rules(&model).lines().map(|it| format!("{it}\n")).collect();
    found.sort();
    assert_eq!(found.concat(), expected);
}

#[test]
fn pruning_and_smoothing_each_help_on_noisy_rows() {
    let truth = |x: [f64; 4]| (6.0 * x[0]).sin() + x[1];
    let train = read(&drawn(1, 600, |x, noise| (truth(x) + 0.5 * noise).to_string()), Regression);
    let test = read(&drawn(2, 600, |x, _| truth(x).to_string()), Regression);
    let models = ["", "smooth = false", "smooth = false\nprune = false"]
        .map(|it| fit("model_tree", it, &train));
    let errors = models.each_ref().map(|model| rmse(&answers(model, &test), &test.rows.y));
    assert!(errors[0] < 0.15 && errors[0] < errors[2] && errors[1] < errors[2], "{errors:?}");
    assert!(fact(&models[0], "Size", "leaves") < fact(&models[2], "Size", "leaves"));
}

#[test]
fn classes_get_one_logistic_model_unless_a_test_helps() {
    let linear = classes(&drawn(1, 500, |x, noise| (x[0] + x[1] + 0.3 * noise > 1.0).to_string()));
    assert_eq!(fact(&fit("model_tree", "", &linear), "Size", "leaves"), 1.0);
    let bent = |seed| {
        classes(&drawn(seed, 1000, |x, _| ((x[0] > 0.4) == (x[1] > x[2] + 0.2)).to_string()))
    };
    assert!(accuracy(&fit("logistic", "", &bent(1)), &bent(2)) < 0.8);
    assert!(accuracy(&fit("model_tree", "", &bent(1)), &bent(2)) > 0.88);
}

#[test]
#[ignore = "needs BAKEOFF_REFERENCE_DATA"]
fn it_keeps_up_with_m5p_and_lmt() {
    let errors = uci::scores("learner = 'model_tree'", &["cpu", "autoMpg", "abalone"], "rmse");
    assert!(errors.iter().zip([59.53, 2.75, 2.13]).all(|(own, m5p)| *own <= 1.05 * m5p));
    assert!(uci::mean_accuracy("learner = 'model_tree'") >= 78.41 - 1.5);
}
