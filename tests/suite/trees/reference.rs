//! Against the answers of scikit-learn and LightGBM, and the accuracies of Weka.

use serde_json::Value;

use super::*;
use crate::uci;

#[test]
fn answers_are_those_of_scikit_learn_and_lightgbm() {
    let recorded: Value = serde_json::from_str(include_str!("../../fixtures/trees.json")).unwrap();
    for case in recorded["cases"].as_array().unwrap() {
        let [learner, settings, target] =
            ["learner", "settings", "target"].map(|key| case[key].as_str().unwrap());
        let expected = case["answers"].as_array().unwrap();
        let text = csv("weight,a,b,c,d,y", expected.len(), |row| {
            let cells = [0, 1, 2, 3].map(|column| {
                match case["holes"] == true && recorded["holes"][row][column] == 1 {
                    true => String::new(),
                    false => recorded["x"][row][column].to_string(),
                }
            });
            format!("{},{},{}", recorded["weights"][row], cells.join(","), recorded[target][row])
        });
        let data =
            read(&text, if target == "number" { Task::Regression } else { Task::Classification });
        let model = fit(learner, settings, &data);
        let is_plain = target == "number" || learner == "adaboost";
        let ours = if is_plain { answers(&model, &data) } else { shares(&model, &data, 1) };
        for (ours, theirs) in ours.iter().zip(expected) {
            let gap = ours - theirs.as_f64().unwrap();
            assert!(gap.abs() < 1e-4, "{learner}, {settings:?}, {target}: {ours} is not {theirs}");
        }
    }
}

#[test]
#[ignore = "needs BAKEOFF_REFERENCE_DATA"]
fn c45_is_within_a_point_of_j48() {
    let model = "learner = 'tree'\nalgorithm = 'c45'";
    assert!((uci::mean_accuracy(model) - 75.03).abs() < 1.0);
}

#[test]
#[ignore = "needs BAKEOFF_REFERENCE_DATA"]
fn the_forest_is_as_good_as_wekas() {
    assert!(uci::mean_accuracy("learner = 'forest'") >= 76.87);
}
