//! `bakeoff run`, from the file to the results folder.

use std::collections::HashMap;
use std::fs::{self, File};

use bakeoff::experiment::{Entry, Folder, Status, Summary};
use bakeoff::metrics::Metric;
use ndarray::{Array1, Array2};
use ndarray_npy::ReadNpyExt;

use crate::support::{Ended, Sandbox, repository};

pub const KNN: &str = "[[model]]\nlearner = 'knn'\n";

/// A sandbox with `d.csv`, and `e.toml` that goes on from that file's `[[data]]` table with `rest`.
pub fn prepared(csv: impl AsRef<[u8]>, rest: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("d.csv", csv);
    sandbox.write("e.toml", format!("[[data]]\npath = 'd.csv'\n{rest}"));
    sandbox
}

pub fn example(name: &str) -> String {
    fs::read_to_string(repository(&format!("configs/data/{name}.csv"))).unwrap()
}

/// An example with a first column `part` that counts rows round and round up to `period`.
fn with_part(name: &str, period: usize) -> String {
    let part =
        |line: usize| line.checked_sub(1).map_or("part".into(), |row| (row % period).to_string());
    example(name)
        .lines()
        .enumerate()
        .map(|(line, text)| format!("{},{text}\n", part(line)))
        .collect()
}

impl Sandbox {
    pub fn run(&self, flags: &[&str]) -> Ended {
        self.bakeoff(&[&["run", "e.toml", "--out", "out"], flags].concat())
    }

    pub fn summary(&self) -> Summary {
        serde_json::from_str(&self.read("out/summary.json")).unwrap()
    }

    pub fn results(&self) -> Summary {
        self.run(&[]).succeeded();
        self.summary()
    }

    pub fn scores(&self) -> Vec<HashMap<String, String>> {
        let mut reader = csv::Reader::from_path(self.path("out/scores.csv")).unwrap();
        reader.deserialize().map(Result::unwrap).collect()
    }

    fn array<A: ReadNpyExt>(&self, name: &str) -> Option<A> {
        let file = File::open(self.path("out/predictions-d.npz")).unwrap();
        let mut zip = zip::ZipArchive::new(file).unwrap();
        let entry = zip.by_name(&format!("{name}.npy")).ok()?;
        Some(A::read_npy(entry).unwrap())
    }
}

#[track_caller]
fn assert_mean(entry: &Entry, metric: Metric, expected: f64) {
    let mean = entry.mean(metric).unwrap();
    assert!((mean - expected).abs() < 1e-6, "{metric} is {mean}, not {expected}");
}

pub fn all_scores(summary: &Summary) -> Vec<impl PartialEq + std::fmt::Debug + use<>> {
    summary.results.iter().chain(&summary.baselines).map(|entry| entry.metrics.clone()).collect()
}

/// The values are those of `cross_validate` on `StandardScaler` and `KNeighborsClassifier`.
#[test]
fn classification_agrees_with_scikit_learn_on_the_same_folds() {
    let metrics = "[evaluation]\nmetrics = ['accuracy', 'f1', 'auc']";
    let grid = "grid = { k = [1, 15], weights = ['uniform', 'distance'] }";
    let sandbox =
        prepared(with_part("breast_cancer", 5), &format!("fold = 'part'\n{metrics}\n{KNN}{grid}"));
    let summary = sandbox.results();
    let last = &summary.results[3];
    assert_eq!(serde_json::json!(last.params), serde_json::json!({"k": 15, "weights": "distance"}));
    assert_eq!((last.shared_by, &*last.device.kind), (4, "cpu"));
    assert_mean(&summary.results[0], Metric::Accuracy, 0.95427729);
    assert_mean(last, Metric::F1, 0.94624635);
    assert_mean(last, Metric::Auc, 0.99304116);
    assert_mean(&summary.baselines[0], Metric::Accuracy, 0.62741810);
    assert_eq!(sandbox.scores().len(), 4 * 5);
}

/// Averaging the folds' own rmse would give the mean absolute error instead.
#[test]
fn leave_one_out_pools_and_agrees_with_scikit_learn() {
    let rest = format!(
        "task = 'regression'\n[evaluation]\nmethod = 'leave_one_out'\n{KNN}scale = 'standard'"
    );
    let sandbox = prepared(example("diabetes"), &rest);
    assert!(sandbox.run(&[]).succeeded().stderr.contains("pooled"));
    let summary = sandbox.summary();
    assert_mean(&summary.results[0], Metric::Rmse, 60.61232794);
    assert_mean(&summary.results[0], Metric::R2, 0.38045099);
    assert_mean(&summary.baselines[0], Metric::Mae, 65.91369881);
}

#[test]
fn a_metric_that_one_fold_leaves_undefined_is_pooled_for_all() {
    let csv = "part,x,y\n0,0,a\n0,1,a\n1,2,a\n1,10,b\n2,3,a\n2,11,b\n";
    let rest = format!("fold = 'part'\n[evaluation]\nmetrics = ['auc', 'accuracy']\n{KNN}k = 1");
    let summary = prepared(csv, &rest).results();
    assert_eq!(summary.data[0].pooled, [Metric::Auc]);
    assert_mean(&summary.results[0], Metric::Auc, 1.0);
    assert_eq!(summary.results[0].metrics[1].1.count, 3);
}

#[test]
fn scaling_is_fitted_without_the_test_rows() {
    // Scaled with the far test row among the others, `u` would shrink and `v` would decide.
    let sandbox = prepared("u,v,y\n0,0,a\n10,5,b\n", &format!("test = 't.csv'\n{KNN}k = 1"));
    sandbox.write("t.csv", "u,v,y\n0,3,a\n9000,5,b\n");
    assert_mean(&sandbox.results().results[0], Metric::Accuracy, 1.0);
}

#[test]
fn row_weights_count_in_fits_and_scores_but_class_weights_only_in_fits() {
    let weights = "grid.class_weight = ['none', { a = 10 }, { b = 0 }]";
    let rest = format!("test = 't.csv'\nweight = 'w'\n{KNN}k = 2\n{weights}");
    let sandbox = prepared("x,w,y\n0,1,a\n1,3,b\n0.4,0,a\n9,1,a\n", &rest);
    sandbox.write("t.csv", "x,w,y\n0.4,1,a\n0.4,4,b\n");
    let summary = sandbox.results();
    for (entry, expected) in summary.results.iter().zip([0.8, 0.2, 0.2]) {
        assert_mean(entry, Metric::Accuracy, expected);
    }
    assert_mean(&summary.baselines[0], Metric::Accuracy, 0.8);
}

#[test]
fn balanced_class_weights_even_out_the_classes() {
    let metrics = "[evaluation]\nmetrics = ['brier']";
    let rest = format!("test = 'd.csv'\n{metrics}\n{KNN}k = 'all'\nclass_weight = 'balanced'");
    let summary = prepared("x,y\n1,a\n2,a\n4,a\n8,b\n", &rest).results();
    assert_mean(&summary.results[0], Metric::Brier, 0.25);
}

#[test]
fn groups_keep_twins_from_giving_each_other_away() {
    let row = |row: usize| format!("g{},{},{}\n", row / 2, row / 2 * 3, ["a", "b"][row / 2 % 2]);
    let csv = "who,x,y\n".to_owned() + &(0..80).map(row).collect::<String>();
    let accuracy = |key: &str| {
        let summary = prepared(&csv, &format!("{key} = 'who'\n{KNN}k = 1")).results();
        summary.results[0].mean(Metric::Accuracy).unwrap()
    };
    assert!(accuracy("ignore") > 0.8 && accuracy("group") < 0.2);
}

#[test]
fn every_method_gives_its_folds() {
    for (evaluation, folds, tested) in [
        ("folds = 4\nrepeats = 3", 12, Some(450)),
        ("method = 'holdout'\ntest_fraction = 0.2\nrepeats = 2", 2, Some(60)),
        ("method = 'leave_one_out'", 150, Some(150)),
        ("method = 'bootstrap'\nrepeats = 7", 7, None),
        ("method = 'time_series'\nfolds = 4", 4, Some(120)),
    ] {
        let sandbox = prepared(example("iris"), &format!("[evaluation]\n{evaluation}\n{KNN}"));
        sandbox.results();
        let sizes: Vec<usize> =
            sandbox.scores().iter().map(|row| row["test_rows"].parse().unwrap()).collect();
        assert_eq!(sizes.len(), folds, "{evaluation}");
        assert!(tested.is_none_or(|tested| tested == sizes.iter().sum::<usize>()), "{evaluation}");
    }
}

#[test]
fn stored_predictions_give_the_reported_score() {
    let csv = example("iris").replacen("setosa", "", 1);
    let sandbox =
        prepared(&csv, &format!("[evaluation]\nfolds = 2\nmetrics = ['accuracy', 'auc']\n{KNN}"));
    sandbox.results();
    let [mut row, fold, truth, said] = ["row", "fold", "truth", "prediction_1"]
        .map(|name| sandbox.array::<Array1<u32>>(name).unwrap().to_vec());
    let hits: Vec<bool> =
        (0..149).filter(|&at| fold[at] == 2).map(|at| truth[at] == said[at]).collect();
    let accuracy = hits.iter().filter(|&&hit| hit).count() as f64 / hits.len() as f64;
    assert_eq!(sandbox.scores()[1]["accuracy"].parse(), Ok(accuracy));
    assert_eq!(sandbox.array::<Array2<f64>>("probabilities_1").unwrap().dim(), (149, 3));
    row.sort_unstable();
    assert!(row.into_iter().eq(1..150), "rows keep their places in the file");

    let sandbox = prepared(csv, KNN);
    sandbox.results();
    assert_eq!(sandbox.array::<Array2<f64>>("probabilities_1"), None);
}

#[test]
fn a_failing_candidate_stops_no_other_and_never_wins() {
    let models = format!("{KNN}grid.k = [500, 3]\n{KNN}class_weight = {{ setossa = 2 }}");
    let sandbox =
        prepared(example("iris"), &format!("[evaluation]\nmetrics = ['log_loss']\n{models}"));
    let ended = sandbox.run(&[]);
    assert_eq!(ended.status, 3, "{}", ended.stderr);
    assert!(
        ended.stdout.contains("k=500 failed") && ended.stdout.contains("did you mean `setosa`?")
    );
    let summary = sandbox.summary();
    let ranking: Vec<_> = summary.data[0].verdict.ranking.iter().map(|it| it.candidate).collect();
    let statuses: Vec<_> = summary.results.iter().map(|it| it.status).collect();
    assert_eq!((ranking, statuses), (vec![2, 0], vec![Status::Failed, Status::Ok, Status::Failed]));
    let scores = sandbox.scores();
    let cells =
        ["status", "fold", "test_rows", "log_loss", "fit_seconds"].map(|key| &*scores[9][key]);
    assert_eq!((scores.len(), cells), (3 * 10, ["failed", "10", "15", "", ""]));
    assert_eq!(sandbox.bakeoff(&["report", "out"]).status, 3);
}

#[test]
fn data_with_one_class_is_refused() {
    prepared("x,y\n1,a\n2,a\n3,a\n", KNN).run(&[]).refused(&["one class"]);
}

#[test]
fn scores_depend_on_the_seed_but_not_on_threads_memory_or_sharing() {
    let sandbox = Sandbox::new();
    let data =
        |classes| format!("[[data]]\ngenerate = {{ rows = 3000, columns = 100{classes} }}\n");
    let head = data(", classes = 3")
        + &data("")
        + "[evaluation]\nfolds = 4\nmetrics = ['log_loss', 'r2']\n";
    let scores = |text: String, flags: &[&str]| {
        sandbox.write("e.toml", text);
        sandbox.run(&[flags, &["--fresh"]].concat()).succeeded();
        all_scores(&sandbox.summary())
    };
    let grid = format!("{head}{KNN}grid.k = [2, 9]\n");
    let expected = scores(grid.clone(), &["--threads", "1"]);
    assert_eq!(scores(grid.clone(), &["--threads", "7"]), expected);
    assert_eq!(scores(grid.clone(), &["--threads", "2", "--memory", "5MB"]), expected);
    assert_eq!(scores(format!("{head}{KNN}k = 2"), &[])[0], expected[0]);
    assert_ne!(scores(format!("seed = 2\n{grid}"), &[]), expected);
}

#[test]
fn the_resolved_file_repeats_the_run_from_anywhere() {
    let models = format!(
        "{KNN}p = inf\ngrid = {{ metric = ['minkowski', 'cosine'], scale = ['minmax'] }}\n{KNN}"
    );
    let rest = format!(
        "[[data]]\npath = '?.csv'\n[evaluation]\ntest_fraction = 0.4\n{models}class_weight.class_0 = 3"
    );
    let sandbox = prepared(example("wine"), &rest);
    let first = sandbox.results();
    assert_eq!((&*first.data[0].name, &*first.data[1].name), ("d", "d-2"));
    assert_eq!(first.results[0].params["p"], "inf");

    let elsewhere = Sandbox::new();
    elsewhere.write("e.toml", sandbox.read("out/resolved.toml"));
    assert_eq!(all_scores(&elsewhere.results()), all_scores(&first));
    assert_eq!(elsewhere.read("out/resolved.toml"), sandbox.read("out/resolved.toml"));
}

#[test]
fn the_resolved_file_has_what_the_data_settled() {
    let sandbox = prepared(format!("x,y\n{}", "0,no\n1,no\n9,yes\n".repeat(10)), KNN);
    sandbox.results();
    let resolved = sandbox.read("out/resolved.toml");
    let expected = "target = \"y\"\ntask = \"classification\"\npositive = \"yes\"\n";
    assert!(resolved.contains(expected), "{resolved}");
}

#[test]
fn tables_show_only_settings_that_vary_or_are_no_default() {
    let stack = "[[model]]\nlearner = 'stacking'\nmembers = [{ learner = 'knn', k = 3 }, 'tree']";
    let models =
        format!("{KNN}weights = 'distance'\nmetric = 'euclidean'\ngrid.k = [5, 7]\n{stack}");
    let sandbox = prepared(example("iris"), &models);
    for file in ["e.toml", "out/resolved.toml"] {
        let stdout = sandbox.bakeoff(&["run", file, "--out", "out"]).succeeded().stdout;
        for cell in [" k=5 weights=distance  ", " members=[knn(k=3),tree] "] {
            assert!(stdout.contains(cell), "no {cell:?} in:\n{stdout}");
        }
    }
}

#[test]
fn a_run_replaces_only_what_a_run_made() {
    let sandbox = prepared(example("iris"), KNN);
    sandbox.write("out/notes.txt", "mine");
    sandbox.write("out/scores.csv", "mine");
    sandbox.run(&[]).refused(&["scores.csv", "in the way"]);
    assert_eq!(sandbox.read("out/scores.csv"), "mine");

    fs::remove_file(sandbox.path("out/scores.csv")).unwrap();
    sandbox.results();
    sandbox.write("e.toml", format!("[[data]]\npath = 'd.csv'\nname = '../other'\n{KNN}"));
    sandbox.results();
    assert!(sandbox.path("out/predictions-___other.npz").exists());
    assert!(!sandbox.path("out/predictions-d.npz").exists(), "stale predictions are removed");

    sandbox.write("out/resolved.toml", "# edited");
    sandbox.run(&[]).refused(&["resolved.toml", "edited"]);
    assert_eq!(sandbox.read("out/resolved.toml") + &sandbox.read("out/notes.txt"), "# editedmine");
}

#[test]
fn two_runs_cannot_share_a_folder() {
    let sandbox = prepared(example("iris"), KNN);
    let _held = Folder::open(&sandbox.path("out"), []).unwrap();
    let ended = sandbox.run(&[]);
    assert!(ended.status == 1 && ended.stderr.contains("another run"), "{ended:?}");
}

#[test]
fn names_stay_text_in_the_terminal_and_in_spreadsheets() {
    let sandbox =
        prepared(example("iris"), &format!("name = '=1+1'\n{KNN}name = \"@a\\u001b[2J\""));
    assert!(!sandbox.run(&[]).succeeded().stdout.contains('\u{1b}'));
    let row = &sandbox.scores()[0];
    assert_eq!((&*row["data"], &*row["model"]), ("'=1+1", "'@a\u{1b}[2J"));
}
