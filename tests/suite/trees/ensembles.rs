//! Forests and boosting.

use bakeoff::base::random::stream;
use rand::RngExt;
use serde_json::Value;

use super::*;

/// The class follows `a` and `b`, but is flipped in a tenth of the rows. `noise` has many values.
fn noisy(seed: u64, rows: usize) -> String {
    let random = &mut stream(seed, "noisy", 0);
    csv("a,b,noise,y", rows, |_| {
        let (a, b, noise) =
            (random.random_range(0..8), random.random_range(0..3), random.random::<f32>());
        format!("{a},{b},{noise},{}", u8::from((a + b > 4) ^ random.random_bool(0.1)))
    })
}

#[test]
fn out_of_bag_rows_tell_the_accuracy_on_new_ones_and_which_columns_matter() {
    let model = fit("forest", "trees = 60\nimportance = 'permutation'", &classes(&noisy(1, 3000)));
    let on_new_rows = accuracy(&model, &classes(&noisy(2, 3000)));
    assert!((fact(&model, "Forest", "out-of-bag accuracy") - on_new_rows).abs() < 0.025);

    let [a, b, noise] = ["a", "b", "noise"].map(|it| fact(&model, "Permutation importances", it));
    assert!(a > 0.2 && (0.03..a).contains(&b) && noise.abs() < 0.01, "{a} {b} {noise}");
    let [a, b, noise] = ["a", "b", "noise"].map(|it| fact(&model, "Column importances", it));
    assert!(a > b && (a + b + noise - 1.0).abs() < 1e-9);
}

#[test]
fn five_thousand_trees_are_ordinary() {
    let data = classes(&noisy(1, 60));
    let model = fit("forest", "trees = 5000", &data);
    assert_eq!((fact(&model, "Forest", "trees"), accuracy(&model, &data)), (5000.0, 1.0));
}

#[test]
fn a_perfect_stump_ends_adaboost() {
    let data = classes("x,y\n1,a\n2,a\n8,b\n9,b\n");
    let model = fit("adaboost", "", &data);
    assert_eq!((table(&model, "Boosted models").len(), accuracy(&model, &data)), (1, 1.0));
}

#[test]
fn m1_says_so_when_stumps_are_too_weak_and_samme_boosts_them() {
    let data = classes(&csv("x,y", 100, |row| format!("{row},c{}", row / 20)));
    assert!(fit("adaboost", "algorithm = 'm1'", &data).unconverged().unwrap().contains("0.600"));
    for by in ["weights", "resampling"] {
        let model = fit("adaboost", &format!("by = '{by}'\nrounds = 200"), &data);
        assert!(model.unconverged().is_none() && accuracy(&model, &data) > 0.75, "{by}");
    }
}

#[test]
fn r2_follows_druckers_rule() {
    // The stump parts {0, 0, 3} from {10, 10}. Its errors are 1, 1, 2, 0, 0, for a mean loss of 0.4.
    let data = read("x,y\n1,0\n1,0\n1,3\n2,10\n2,10\n", Task::Regression);
    let model = fit("adaboost", "rounds = 2\nlearning_rate = 0.5", &data);
    let rounds = table(&model, "Boosted models");
    assert_eq!(rounds[0][1], 0.4.into());
    // Weights are multiplied by (0.4 / 0.6)^(0.5 (1 - loss)) for the second stump.
    let (half, none) = ((2.0_f64 / 3.0).powf(0.25), (2.0_f64 / 3.0).sqrt());
    let mean = 3.0 / (2.0 * half + 1.0);
    let error = (2.0 * half * mean / (3.0 - mean) + 1.0) / (2.0 * half + 1.0 + 2.0 * none);
    assert!(matches!(rounds[1][1], Cell::Number(it) if (it - error).abs() < 1e-12), "{rounds:?}");
    assert_eq!(answers(&model, &data), [1.0, 1.0, 1.0, 10.0, 10.0]);
}

#[test]
fn early_stopping_keeps_the_best_round_and_predicts_better() {
    let (train, test) = (classes(&noisy(1, 800)), classes(&noisy(2, 3000)));
    let settings = "rounds = 300\nlearning_rate = 0.3\nmin_leaf = 2\n";
    let stopped =
        fit("gradient_boosting", &format!("{settings}early_stopping = true\npatience = 7"), &train);
    let [kept, tried] = ["rounds", "rounds tried"].map(|it| fact(&stopped, "Boosted trees", it));
    assert!(kept > 1.0 && tried == kept + 7.0);
    assert!(
        accuracy(&stopped, &test) > accuracy(&fit("gradient_boosting", settings, &train), &test)
    );
}

#[test]
fn a_target_far_from_zero_keeps_its_digits() {
    let data = read(
        &csv("x,y", 200, |row| format!("{},{}.5", row % 4, 1_700_000_000 + row % 4)),
        Task::Regression,
    );
    for (learner, settings) in
        [("tree", ""), ("forest", ""), ("adaboost", "base = 'tree'"), ("gradient_boosting", "")]
    {
        for (row, answer) in answers(&fit(learner, settings, &data), &data).into_iter().enumerate()
        {
            assert!(
                (answer - 1_700_000_000.5 - (row % 4) as f64).abs() < 1e-3,
                "{learner}: {answer}"
            );
        }
    }
}

#[test]
fn one_fit_serves_every_size_and_depth_with_the_scores_of_separate_fits() {
    let sandbox = Sandbox::new();
    sandbox.write("d.csv", noisy(1, 300));
    let run = |task: &str, model: &str| -> Vec<Value> {
        let metric = if task == "regression" { "rmse" } else { "log_loss" };
        let head = format!(
            "[[data]]\npath = 'd.csv'\ntask = '{task}'\n[evaluation]\nfolds = 2\nmetrics = ['{metric}']"
        );
        sandbox.write("e.toml", format!("{head}\n[[model]]\n{model}"));
        sandbox.bakeoff(&["run", "e.toml", "--device", "cpu"]).succeeded();
        let summary: Value = serde_json::from_str(&sandbox.read("results/e/summary.json")).unwrap();
        summary["results"].as_array().unwrap().clone()
    };
    let grids = [
        ("learner = 'tree'", "max_depth = [2, 5, 'none'], prune = ['none', 0.002]"),
        ("learner = 'forest'", "trees = [9, 3], max_depth = [2, 6, 'none']"),
        ("learner = 'adaboost'\nby = 'resampling'", "rounds = [1, 4, 20]"),
        ("learner = 'adaboost'\nbase = 'knn'", "rounds = [3, 1]"),
        (
            "learner = 'gradient_boosting'\nrows = 0.6\ncolumns = 0.7\nearly_stopping = true",
            "rounds = [2, 25, 200]",
        ),
    ];
    for (task, (model, grid)) in
        ["classification", "regression"].into_iter().flat_map(|it| grids.map(|grid| (it, grid)))
    {
        let together = run(task, &format!("{model}\ngrid = {{ {grid} }}"));
        for result in &together {
            assert_eq!(result["shared_by"], together.len());
            let params: toml::Table = serde_json::from_value(result["params"].clone()).unwrap();
            let alone = run(task, &format!("learner = {}\n{params}", result["learner"]));
            assert_eq!(alone[0]["metrics"], result["metrics"], "{params}");
        }
    }
}
