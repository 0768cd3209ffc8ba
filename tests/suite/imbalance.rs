//! `resample`, `threshold`, and the ranking when a class is rare.

use std::collections::HashMap;

use bakeoff::Device;
use bakeoff::base::random::stream;
use bakeoff::base::{Prediction, Target};
use bakeoff::data::{Dataset, Outcome};
use bakeoff::learners::{Context, Examples};
use bakeoff::metrics::{Metric, Threshold, Truth};
use bakeoff::pipeline::Recipe;
use ndarray::Array2;
use proptest::prelude::*;
use rand::RngExt;

use crate::every_learner::sparse;
use crate::fitted::{answers, classes, csv, fit, shares};
use crate::run::{KNN, example, prepared};
use crate::support::{repository, seeded};

/// One row in eleven is positive, and lies somewhat higher than the others.
fn skewed() -> String {
    let mut random = stream(1, "skewed", 0);
    csv("u,v,target", 1100, |row| {
        let lift = if row % 11 == 0 { 0.8 } else { 0.0 };
        let mut cell = || lift + (0..3).map(|_| random.random_range(-1.0..1.0)).sum::<f64>();
        format!("{},{},{}", cell(), cell(), u8::from(row % 11 == 0))
    })
}

fn resampled(data: &Dataset, how: &str) -> Examples {
    let recipe = Recipe::new("knn", toml::Table::from_iter([("resample".into(), how.into())]));
    let all = Examples::of(&data.schema, &data.rows, (0..data.rows.y.rows() as u32).collect());
    recipe.unwrap().prepared(&Context::new(Device::cpu(), 1), &all).unwrap()
}

#[test]
fn the_classes_end_up_equal_and_a_rows_copies_are_one_group() {
    let data = classes(&skewed());
    for (how, each) in [("over", 1000), ("under", 100), ("smote", 1000)] {
        let train = resampled(&data, how);
        let sizes: Vec<usize> = train.population().rows_by_class().iter().map(Vec::len).collect();
        assert_eq!(sizes, [each, each], "{how}");
        if let Some(groups) = &train.groups {
            let mut group_of_row = HashMap::new();
            for (row, group) in train.numbers.iter().zip(groups.iter()) {
                assert_eq!(*group_of_row.entry(row).or_insert(group), group);
            }
        }
        assert_eq!(train.population().most_folds(), if how == "under" { 200 } else { 1100 });
    }
}

#[test]
fn smote_stays_between_the_rows_of_a_tiny_minority_and_keeps_levels_whole() {
    let text = "x,kind,y\n0,p,a\n1,p,a\n2,q,a\n3,p,a\n4,q,a\n5,p,a\n20,r,b\n22,r,b\n40,,c\n";
    for data in [classes(text), sparse(classes(text))] {
        let train = resampled(&data, "smote");
        assert_eq!(train.x.len(), 18);
        for row in 9..18 {
            let (x, kind) = (train.x.row(row).get(0), train.x.row(row).get(1));
            match train.y.get(row) {
                1.0 => assert!(x > 20.0 && x < 22.0 && kind == 2.0, "{x}, {kind}"),
                class => assert!(class == 2.0 && x == 40.0 && kind.is_nan()),
            }
        }
    }
}

#[test]
fn a_threshold_moves_the_class_and_leaves_the_probabilities() {
    let data = classes(&skewed());
    let (plain, low) = (fit("logistic", "", &data), fit("logistic", "threshold = 0.1", &data));
    let probabilities = shares(&plain, &data, 1);
    assert_eq!(shares(&low, &data, 1), probabilities);
    let expected: Vec<f64> = probabilities.iter().map(|&it| f64::from(it >= 0.1)).collect();
    assert_eq!(answers(&low, &data), expected);
}

#[test]
fn among_many_classes_a_threshold_says_which_it_is_for() {
    let said = |rest: &str| prepared(example("wine"), rest).run(&["--dry-run"]).succeeded().stderr;
    let notice =
        |class| format!("`threshold` applies to the class \"{class}\" against the other 2");
    for model in [
        "learner = 'knn'\nthreshold = 0.2",
        "learner = 'knn'\ntune.threshold = ['none', 0.2]",
        "learner = 'voting'\nvote = 'hard'\nmembers = [{ learner = 'knn', threshold = 0.2 }, 'tree']",
    ] {
        assert!(said(&format!("[[model]]\n{model}")).contains(&notice("class_2")), "{model}");
    }
    assert!(!said(KNN).contains("threshold"));

    let train = "train d.csv -l knn --set threshold=0.2 --positive class_0 -o m";
    let ended = prepared(example("wine"), "").bakeoff(&Vec::from_iter(train.split(' ')));
    assert!(ended.succeeded().stderr.contains(&notice("class_0")));
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn no_threshold_beats_the_tuned_one(
        rows in prop::collection::vec((0..2_u32, 0..=8_u32, 1..4_u32), 4..30),
        metric in prop::sample::select(vec![Metric::F1, Metric::Mcc, Metric::BalancedAccuracy]),
    ) {
        prop_assume!(rows.iter().any(|row| row.0 != rows[0].0));
        let y = Target::Classes { labels: rows.iter().map(|row| row.0).collect(), count: 2 };
        let outcome = Outcome::Classes { names: vec![String::new(); 2], positive: 1 };
        let truth = Truth::new(y, Some(rows.iter().map(|row| row.2.into()).collect()), &outcome);
        let share = |(row, class): (usize, usize)| (1.0 - class as f64 - f64::from(rows[row].1) / 8.0).abs();
        let all = Array2::from_shape_fn((rows.len(), 2), share);
        let score = |threshold: Threshold| {
            let mut said = Prediction::Classes { labels: vec![0; rows.len()], probabilities: Some(all.clone()) };
            threshold.apply(&mut said);
            truth.score(&[metric], &said, 0..rows.len())[0].unwrap()
        };
        let best = score(Threshold::best(metric, &truth, all.view()));
        for step in 1..16 {
            let other = score(Threshold { class: 1, probability: f64::from(step) / 16.0 });
            prop_assert!(other <= best + 1e-9);
        }
    }
}

#[test]
fn every_remedy_of_the_example_raises_the_recall_and_no_test_row_changes() {
    let config = std::fs::read_to_string(repository("configs/imbalanced.toml")).unwrap();
    let sandbox = prepared(skewed(), &config[config.find("[evaluation]").unwrap()..]);
    let summary = sandbox.results();
    let recall = |place: usize| summary.results[place].mean(Metric::Recall).unwrap();
    assert_eq!(summary.results.len(), 8);
    for (place, entry) in summary.results.iter().enumerate().skip(1) {
        assert!(recall(place) > recall(0) + 0.1, "{:?}", entry.params);
    }
    assert_eq!(
        Vec::from_iter(sandbox.scores().iter().map(|row| &row["test_rows"])),
        ["220"; 8 * 5]
    );
}

#[test]
fn a_grid_of_thresholds_gives_the_scores_of_separate_tables() {
    let model = "[[model]]\nlearner = 'naive_bayes'\n";
    let scores = |rest: String| {
        let summary = prepared(skewed(), &rest).results();
        Vec::from_iter(summary.results.iter().map(|it| (it.mean(Metric::F1), it.shared_by)))
    };
    let together = scores(format!("{model}grid.threshold = [0.2, 'f1', 'mcc']"));
    for (threshold, (f1, shared_by)) in ["0.2", "'f1'", "'mcc'"].iter().zip(together) {
        assert_eq!((scores(format!("{model}threshold = {threshold}"))[0].0, 3), (f1, shared_by));
    }
}

#[test]
fn a_rare_class_changes_the_default_ranking_and_the_run_says_so() {
    let first_metric = |csv: String, says: bool| {
        let sandbox = prepared(csv, "[[model]]\nlearner = 'logistic'");
        assert_eq!(sandbox.run(&[]).succeeded().stderr.contains("\"1\" is rare (9.1% of"), says);
        sandbox.summary().data[0].metrics[0]
    };
    assert_eq!(first_metric(skewed(), true), Metric::BalancedAccuracy);
    assert_eq!(
        first_metric(csv("x,y", 90, |x| format!("{x},c{}", x / 60)), false),
        Metric::Accuracy
    );
}

#[test]
fn remedies_need_classes_and_a_metric_that_a_threshold_can_serve() {
    let sandbox = prepared(csv("x,y", 30, |x| format!("{x},{x}.5")), "");
    let train =
        |setting| sandbox.bakeoff(&["train", "d.csv", "-l", "knn", "--set", setting, "-o", "m"]);
    train("resample=smote").refused(&["`resample` needs classes"]);
    train("threshold=recall").refused(&["`threshold`", "one of f1"]);
    train("threshold=1.5").refused(&["from 0 to 1"]);
}

#[test]
fn blends_tell_a_stack_nothing_about_the_rows_that_it_holds_out() {
    let mut random = stream(1, "noise", 0);
    let header: String = (0..30).map(|column| format!("x{column},")).collect();
    let line = |row: usize| {
        let cells: String = (0..30).map(|_| format!("{},", random.random::<f32>())).collect();
        format!("{cells}{}", row.is_multiple_of(6))
    };
    let data = classes(&csv(&(header + "y"), 600, line));
    let recipe = Recipe::new("stacking", "resample = 'smote'".parse().unwrap()).unwrap();
    let all = Examples::of(&data.schema, &data.rows, (0..600).collect());
    let train = recipe.prepared(&Context::new(Device::cpu(), 1), &all).unwrap();
    let groups = train.groups.as_ref().unwrap();
    for blend in 600..train.x.len() {
        let cell = |row: usize, column| train.x.row(row).get(column);
        let is_between = |a: usize, b: usize| {
            (0..30)
                .all(|it| (cell(a, it) - cell(blend, it)) * (cell(b, it) - cell(blend, it)) <= 0.0)
        };
        let own: Vec<usize> =
            (0..600).step_by(6).filter(|&row| groups[row] == groups[blend]).collect();
        assert!(own.len() < 20 && own.iter().any(|&a| own.iter().any(|&b| is_between(a, b))));
    }
}
