//! Intervals, tests and the sentence.

use bakeoff::Metric;
use bakeoff::base::random::stream;
use bakeoff::experiment::{DataSummary, Test};
use rand::RngExt;

use crate::run::{KNN, example, prepared};
use crate::support::{Sandbox, repository};

/// A table whose two classes have nothing to do with its columns.
pub fn noise(seed: u64, rows: usize) -> String {
    let mut random = stream(seed, "noise", 0);
    let row = |row: usize| {
        let [u, v, w]: [f32; 3] = random.random();
        format!("{u},{v},{w},{}\n", ["a", "b"][row % 2])
    };
    "u,v,w,y\n".to_owned() + &(0..rows).map(row).collect::<String>()
}

/// The same experiment on 200 tables of noise.
fn on_noise(evaluation: &str) -> bakeoff::experiment::Summary {
    let sandbox = Sandbox::new();
    (0..200).for_each(|seed| sandbox.write(&format!("{seed}.csv"), noise(seed, 60)));
    let grid = "grid = { k = [1, 2, 3, 5, 7, 11, 15], weights = ['uniform', 'distance'] }";
    sandbox.write(
        "e.toml",
        format!("[[data]]\npath = '*.csv'\n[evaluation]\n{evaluation}\n{KNN}{grid}"),
    );
    sandbox.results()
}

#[test]
fn on_noise_a_model_seldom_beats_the_baseline() {
    for evaluation in [
        "",
        "repeats = 3\nmetrics = ['auc']",
        "test_fraction = 0.4",
        "method = 'leave_one_out'",
        "metrics = ['f1']",
        "metrics = ['average_precision']",
    ] {
        let wins = |data: &&DataSummary| {
            data.verdict.comparisons.iter().any(|it| it.worse == "baseline" && it.is_real())
        };
        let count = on_noise(evaluation).data.iter().filter(wins).count();
        println!("{count} of 200 under {evaluation:?}");
        assert!(count <= 10, "{count} of 200 under {evaluation:?}");
    }
}

#[test]
fn the_winner_of_a_grid_is_brought_back_to_chance_on_noise() {
    let summary = on_noise("");
    let winners =
        summary.data.iter().flat_map(|data| &data.verdict.ranking).filter(|it| it.candidate > 0);
    let corrected = winners.clone().map(|it| it.estimate).sum::<f64>() / 200.0;
    let lucky = winners.map(|it| it.estimate + it.optimism).sum::<f64>() / 200.0;
    println!("{lucky} became {corrected}");
    assert!(lucky > 0.55 && (corrected - 0.5).abs() < 0.02, "{lucky} became {corrected}");
}

#[test]
fn real_differences_are_found_and_said() {
    let models = "[[model]]\nlearner = 'svm'\n[[model]]\nlearner = 'logistic'\n[[model]]\nlearner = 'tree'\nmax_depth = 1";
    let sandbox = prepared(example("wine"), models);
    let stdout = sandbox.run(&[]).succeeded().stdout;
    assert!(
        stdout.ends_with("cannot be told apart; both beat tree and the baseline.\n"),
        "{stdout}"
    );
    assert_eq!(sandbox.bakeoff(&["report", "out"]).succeeded().stdout, stdout);
}

/// The interval is SciPy's `ttest_1samp(hits).confidence_interval()`, for 15 hits in 20.
#[test]
fn one_test_set_is_judged_by_its_rows() {
    let sandbox = prepared("x,y\n0,a\n1,a\n9,b\n", &format!("test = 't.csv'\n{KNN}k = 1"));
    sandbox.write(
        "t.csv",
        format!("x,y\n{}{}{}", "0,a\n".repeat(5), "9,b\n".repeat(10), "0,b\n".repeat(5)),
    );
    let summary = sandbox.results();
    let verdict = &summary.data[0].verdict;
    assert_eq!(
        (verdict.test, summary.results[0].mean(Metric::Accuracy)),
        (Some(Test::PairedRows), Some(0.75))
    );
    let [low, high] = verdict.ranking[0].interval.unwrap();
    assert!((low - 0.542_079).abs() < 1e-5 && (high - 0.957_921).abs() < 1e-5, "{low} to {high}");
    assert_eq!(verdict.sentence, "knn beats the baseline");
}

/// In each fold, the baseline is right on half the rows and the tree on all. SciPy gives the first
/// interval as `ttest_1samp(hits)` for 30 in 60, and the second as `binomtest(60, 60)`.
#[test]
fn folds_that_agree_are_no_surer_than_their_rows() {
    let csv = format!("x,y\n{}", "0,a\n9,b\n".repeat(30));
    let summary = prepared(csv, "[[model]]\nlearner = 'tree'").results();
    for (contender, expected) in
        summary.data[0].verdict.ranking.iter().rev().zip([0.369_746, 0.940_371])
    {
        let [low, _] = contender.interval.unwrap();
        assert!((low - expected).abs() < 1e-5, "{} from {low}", contender.model);
    }
}

#[test]
fn on_noise_an_edge_is_seldom_flagged() {
    let summary = on_noise("");
    let all = summary.data.iter().flat_map(|data| &data.verdict.ranking);
    let count = all.filter(|it| !it.edges.is_empty()).count();
    assert!(count <= 5, "{count} of 200");
}

#[test]
fn several_data_sets_end_in_one_sentence() {
    let sandbox = Sandbox::new();
    let data = format!(
        "[[data]]\npath = {}\n",
        toml::Value::from(repository("configs/data/wine.csv").to_str().unwrap())
    );
    sandbox.write(
        "e.toml",
        format!("{}{KNN}[[model]]\nlearner = 'tree'\nmax_depth = 1", data.repeat(6)),
    );
    assert!(sandbox.run(&[]).succeeded().stdout.ends_with("Overall: knn beats tree.\n"));
    assert_eq!(sandbox.summary().overall.unwrap().statistic, 6.0);
}

#[test]
fn too_little_evidence_gives_no_win() {
    let rare = noise(1, 100).replace(",b\n", ",a\n").replacen(",a\n", ",b\n", 2);
    let constant = noise(1, 100).replace(",a\n", ",0.1\n").replace(",b\n", ",0.1\n");
    for (csv, metric) in [(rare, "auc"), (constant, "rmse")] {
        let summary =
            prepared(csv, &format!("[evaluation]\nmetrics = ['{metric}']\n{KNN}")).results();
        assert_eq!(summary.data[0].verdict.comparisons, []);
    }
}

#[test]
fn repeats_of_the_same_folds_add_no_certainty() {
    let grouped = |(row, line): (usize, &str)| format!("g{},{line}\n", row % 3);
    let csv: String = noise(1, 90).lines().enumerate().map(grouped).collect();
    let [once, often] = [1, 5].map(|repeats| {
        let rest = format!("group = 'g0'\n[evaluation]\nfolds = 3\nrepeats = {repeats}\n{KNN}");
        prepared(&csv, &rest).results().data[0].verdict.comparisons[0].p_value
    });
    assert!((once - often).abs() < 1e-9, "{once} and {often}");
}
