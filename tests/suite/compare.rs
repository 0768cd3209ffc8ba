//! `bakeoff compare` and `bakeoff train --from`.

use bakeoff::TrainedModel;

use crate::run::{KNN, all_scores, example, prepared};
use crate::support::Sandbox;

#[test]
fn compare_leaves_a_file_that_repeats_it() {
    let sandbox = Sandbox::new();
    sandbox.write("d.csv", example("iris").lines().step_by(4).collect::<Vec<_>>().join("\n"));
    let stdout = sandbox.bakeoff(&["compare", "d.csv", "--out", "out"]).succeeded().stdout;
    assert!(stdout.contains("Verdict: ") && stdout.contains("gradient_boosting"));
    let first = sandbox.summary();
    sandbox.bakeoff(&["run", "out/experiment.toml", "--out", "out"]).succeeded();
    let again = sandbox.summary();
    assert_eq!(all_scores(&again), all_scores(&first));
    assert_eq!(again.reused, 30 * first.results.len());
    assert!(sandbox.path("out/experiment.toml").exists());
}

#[test]
fn the_line_up_follows_the_data() {
    let sandbox = Sandbox::new();
    let rows: String = (0..13_000).map(|row| format!("{},{}.5\n", row % 97, row % 89)).collect();
    sandbox.write("long.csv", format!("x,y\n{rows}"));
    let ended = sandbox.bakeoff(&["compare", "long.csv", "--dry-run"]).succeeded();
    assert!(ended.stderr.contains("left out svm") && ended.stdout.contains("linear"), "{ended:?}");

    sandbox.write("wide.svm", "1 1:1 9000:2\n-1 2:1\n".repeat(10));
    let ended = sandbox.bakeoff(&["compare", "wide.svm", "--dry-run"]).succeeded();
    assert!(ended.stderr.contains("left out forest") && ended.stdout.contains("svm"), "{ended:?}");
}

#[test]
fn compare_takes_the_datas_own_split_and_name() {
    let sandbox = Sandbox::new();
    let rows: String =
        (0..24).map(|row| format!("{},{row},{}\n", row % 3, ["a", "b"][row / 12])).collect();
    sandbox.write("d.csv", format!("part,x,y\n{rows}"));
    let compare = |flags: &[&str]| sandbox.bakeoff(&[&["compare", "d.csv"], flags].concat());
    let ended = compare(&["--fold", "part", "--dry-run"]).succeeded();
    assert!(ended.stdout.contains("1 column; ") && ended.stdout.contains("its own 3 folds"));
    assert!(!ended.stderr.contains("not by"), "{}", ended.stderr);

    compare(&["--test", "d.csv", "--name", "mine"]).succeeded();
    let again = sandbox.bakeoff(&["run", "results/mine/experiment.toml", "--dry-run"]).succeeded();
    assert!(again.stdout.starts_with("mine: ") && again.stdout.contains("its own 24 test rows"));
    compare(&["--test", "d.csv", "--fold", "part"]).refused(&["not both"]);
    compare(&["--seed", "18446744073709551615"]).refused(&["--seed"]);
}

#[test]
fn train_from_keeps_to_the_device_and_the_memory() {
    let sandbox = Sandbox::new();
    let data = "[[data]]\ngenerate = { rows = 3000, columns = 100, classes = 2 }";
    sandbox.write("e.toml", format!("device = 'cpu'\n{data}\n[[model]]\nlearner = 'naive_bayes'"));
    sandbox.results();
    let from =
        |flags: &[&str]| sandbox.bakeoff(&[&["train", "-o", "m", "--from", "out"], flags].concat());
    from(&["--memory", "1MB"]).refused(&["its table alone needs"]);
    let resolved = sandbox.read("out/resolved.toml");
    sandbox.write("out/resolved.toml", resolved.replace("\"cpu\"", "\"gpu:99\""));
    assert_ne!(from(&[]).status, 0);
    from(&["--device", "cpu"]).succeeded();
}

#[test]
fn train_from_fits_the_winner_or_the_model_that_is_named() {
    let models =
        format!("[[model]]\nlearner = 'tree'\ntune.max_depth = [1, 3]\n{KNN}grid.k = [150, 15]");
    let sandbox = prepared(example("wine"), &models);
    sandbox.results();
    sandbox.bakeoff(&["train", "--from", "out", "-o", "a.model"]).succeeded();
    sandbox.bakeoff(&["train", "d.csv", "-l", "knn", "--set", "k=15", "-o", "b.model"]).succeeded();
    let [from, direct] = ["a.model", "b.model"].map(|it| std::fs::read(sandbox.path(it)).unwrap());
    assert!(from == direct);

    sandbox.write("d.csv", example("wine").replacen("14.23", "14.24", 1));
    let ended = sandbox.bakeoff(&["train", "--from", "out", "--model", "tree", "-o", "a.model"]);
    let said = ended.succeeded().stderr;
    assert!(
        said.contains("has changed since") && said.contains("tuning chose max_depth=3"),
        "{said}"
    );
    assert!(!said.contains("`task`"), "{said}");
    let settings = TrainedModel::load(sandbox.path("a.model")).unwrap().recipe().settings();
    assert_eq!(settings["max_depth"], 3.into());

    let from =
        |flags: &[&str]| sandbox.bakeoff(&[&["train", "-o", "a.model", "--from"], flags].concat());
    from(&["out", "--model", "tre"]).refused(&["did you mean `tree`?"]);
    from(&["out", "--data", "other"]).refused(&["unknown data set"]);
    from(&["out", "--target", "x"]).refused(&["cannot be used with"]);
    from(&["nowhere"]).refused(&["summary.json"]);
}
