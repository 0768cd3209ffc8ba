//! Scores on the UCI data sets, beside those of Weka 3.6.14 with its default settings.
//!
//! `BAKEOFF_REFERENCE_DATA` names a folder that holds `uci/NAME.arff`.

use std::path::PathBuf;

use serde_json::Value;

use crate::support::Sandbox;

/// The sets over which Weka's mean accuracies were taken.
pub const FOURTEEN: [&str; 14] = [
    "balance-scale",
    "breast-cancer",
    "breast-w",
    "cmc",
    "credit-a",
    "diabetes",
    "heart-c",
    "ionosphere",
    "iris",
    "liver-disorders",
    "lung-cancer",
    "lymph",
    "primary-tumor",
    "vote",
];

/// The file of the set called `name`.
pub fn path(name: &str) -> String {
    let folder = std::env::var_os("BAKEOFF_REFERENCE_DATA").expect("set BAKEOFF_REFERENCE_DATA");
    let path = PathBuf::from(folder).join(format!("uci/{name}.arff"));
    std::path::absolute(path).unwrap().display().to_string()
}

/// Each set's mean `metric` over three repeats of 10-fold cross-validation. `model` is the body of
/// a `[[model]]` table.
pub fn scores(model: &str, sets: &[&str], metric: &str) -> Vec<f64> {
    let data: String = (sets.iter())
        .map(|name| format!("[[data]]\npath = {}\n", toml::Value::from(path(name))))
        .collect();
    let evaluation = format!("[evaluation]\nfolds = 10\nrepeats = 3\nmetrics = [\"{metric}\"]\n");
    let sandbox = Sandbox::new();
    sandbox.write("uci.toml", format!("{data}{evaluation}[[model]]\n{model}\n"));
    sandbox.bakeoff(&["run", "uci.toml", "--out", "out", "--device", "cpu"]).succeeded();
    let summary: Value = serde_json::from_str(&sandbox.read("out/summary.json")).unwrap();
    let results = summary["results"].as_array().unwrap();
    assert_eq!(results.len(), sets.len());
    let score = |result: &Value| {
        let mean = result["metrics"][metric]["mean"].as_f64().unwrap();
        println!("{:18} {metric} {mean:.4} {}", result["data"], result["status"]);
        mean
    };
    results.iter().map(score).collect()
}

/// The percentage that `model` gets right, averaged over [`FOURTEEN`].
pub fn mean_accuracy(model: &str) -> f64 {
    let mean = 100.0 * scores(model, &FOURTEEN, "accuracy").iter().sum::<f64>() / 14.0;
    println!("mean accuracy {mean:.2}");
    mean
}

#[test]
#[ignore = "needs BAKEOFF_REFERENCE_DATA"]
fn knn_is_far_above_the_majority_class() {
    assert!(mean_accuracy("learner = 'knn'") > 70.0);
}

#[test]
#[ignore = "needs BAKEOFF_REFERENCE_DATA"]
fn the_linear_svm_keeps_up_with_smo() {
    assert!(mean_accuracy("learner = 'svm'\nkernel = 'linear'") >= 75.47 - 1.0);
}

#[test]
#[ignore = "needs BAKEOFF_REFERENCE_DATA"]
fn a_nu_that_leaves_no_margin_is_flagged() {
    for (nu, is_flagged) in
        [("nu=0.1", true), ("nu=0.2", true), ("nu=0.3", true), ("nu=0.6", false)]
    {
        let train = [
            "train",
            &path("diabetes"),
            "-l",
            "svm",
            "--set",
            "kernel=linear",
            "--set",
            nu,
            "-o",
            "m",
        ];
        let notes = Sandbox::new().bakeoff(&train).succeeded().stderr;
        assert_eq!(notes.contains("overlap too much"), is_flagged, "{nu}: {notes}");
    }
}
