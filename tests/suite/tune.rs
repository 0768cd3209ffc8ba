//! `tune`: nested cross-validation.

use bakeoff::Metric;
use bakeoff::experiment::{Edge, End};
use serde_json::json;

use crate::run::{KNN, all_scores, example, prepared};
use crate::verdict::noise;

#[test]
fn a_tuned_fold_is_a_plain_fit_of_its_choice() {
    let models = format!("{KNN}tune.k = [1, 7, 31]\n{KNN}grid.k = [1, 7, 31]");
    let sandbox =
        prepared(example("breast_cancer"), &format!("[evaluation]\nmetrics = ['brier']\n{models}"));
    let summary = sandbox.results();
    assert_eq!(summary.results[0].tuning.as_ref().unwrap().chosen.len(), 10);
    let scores = sandbox.scores();
    for tuned in &scores[..10] {
        let plain =
            scores.iter().find(|it| it["params"] == tuned["chosen"] && it["fold"] == tuned["fold"]);
        assert_eq!(plain.unwrap()["brier"], tuned["brier"]);
    }
}

#[test]
fn the_choice_never_sees_the_test_rows() {
    // Among the training rows one neighbour is always right. On the test rows it is always wrong.
    let rows = |flip: usize| {
        (0..60)
            .map(|row| format!("{row},{}\n", ["a", "b"][(row / 6 + flip) % 2]))
            .collect::<String>()
    };
    let sandbox =
        prepared(format!("x,y\n{}", rows(0)), &format!("test = 't.csv'\n{KNN}tune.k = [13, 1]"));
    sandbox.write("t.csv", format!("x,y\n{}", rows(1)));
    let entry = &sandbox.results().results[0];
    assert_eq!(json!(entry.tuning.as_ref().unwrap().chosen), json!([{ "k": 1 }]));
    assert_eq!(entry.mean(Metric::Accuracy), Some(0.0));
}

#[test]
fn inner_folds_keep_groups_and_bootstrap_copies_together() {
    // On noise, one neighbour wins only if it can find a row's twin.
    let twins: String =
        (noise(1, 150).lines().enumerate())
            .map(|(row, line)| {
                if row == 0 {
                    format!("who,{line}\n")
                } else {
                    format!("g{row},{line}\n").repeat(2)
                }
            })
            .collect();
    for (csv, keys) in [
        (twins, "group = 'who'\n[evaluation]"),
        (noise(1, 300), "[evaluation]\nmethod = 'bootstrap'\nrepeats = 5"),
    ] {
        let summary =
            prepared(csv, &format!("{keys}\nmetrics = ['brier']\n{KNN}tune.k = [1, 60]")).results();
        let chosen = &summary.results[0].tuning.as_ref().unwrap().chosen;
        assert!(chosen.iter().all(|it| it["k"] == 60), "{keys}: {chosen:?}");
    }
}

#[test]
fn every_search_keeps_to_its_budget_and_range_at_any_thread_count() {
    let tune = "tune = { c = { from = 0.01, to = 100, log = true }, gamma = { from = 0.001, to = 1, log = true } }";
    let model =
        |search| format!("[[model]]\nlearner = 'svm'\nsearch = '{search}'\nbudget = 16\n{tune}\n");
    let models = ["grid", "random", "genetic"].map(model).concat();
    let sandbox =
        prepared(example("wine"), &format!("[evaluation]\nfolds = 3\ninner_folds = 3\n{models}"));
    let [first, others @ ..] = ["1", "2", "7"].map(|threads| {
        sandbox.run(&["--fresh", "--threads", threads]).succeeded();
        sandbox.summary()
    });
    for entry in &first.results {
        let tuning = entry.tuning.as_ref().unwrap();
        assert_eq!(tuning.trials, 16);
        assert!(tuning.chosen.iter().all(|it| (0.01..=100.0).contains(&it["c"].as_f64().unwrap())));
        assert!(entry.mean(Metric::Accuracy).unwrap() > 0.94);
    }
    for other in others {
        assert_eq!((all_scores(&other), &other.data), (all_scores(&first), &first.data));
    }
}

#[test]
fn a_winner_at_an_edge_that_could_move_is_flagged() {
    let models = format!(
        "{KNN}tune.k = [60, 90, 100]\n{KNN}grid.k = [60, 90, 100]\n{KNN}grid.k = [1, 90, 100]"
    );
    let sandbox = prepared(example("iris"), &models);
    assert!(sandbox.run(&[]).succeeded().stdout.contains("did best at the lowest `k` tried"));
    for contender in &sandbox.summary().data[0].verdict.ranking {
        let is_open = ["knn", "knn-2"].contains(&&*contender.model);
        let expected = Vec::from_iter(is_open.then(|| Edge { setting: "k".into(), end: End::Low }));
        assert_eq!(contender.edges, expected, "{}", contender.model);
    }
}

#[test]
fn values_that_fail_are_passed_over_and_named() {
    let sandbox = prepared(example("iris"), &format!("{KNN}tune.k = [500, 3]"));
    assert!(sandbox.run(&[]).succeeded().stdout.contains("could not try some settings"));
    assert_eq!(prepared(example("iris"), &format!("{KNN}tune.k = [500, 600]")).run(&[]).status, 3);
}

#[test]
fn mistakes_point_at_their_line() {
    for (keys, part) in [
        ("tune = { kk = [1, 2] }", "did you mean `k`?"),
        ("tune.k = [1, 0]", "`k`"),
        ("tune.k = { from = 9, to = 1 }", "below `to`"),
        ("tune.k = { from = 0, to = 9, log = true }", "above zero"),
        ("tune.k = 3", "a list of values"),
        ("search = 'random'", "without `tune`"),
    ] {
        prepared(example("iris"), &format!("{KNN}{keys}")).run(&[]).refused(&[part, "e.toml:5"]);
    }
}
