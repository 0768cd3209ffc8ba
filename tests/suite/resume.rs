//! The store of finished work, and `fit_timeout`.

use std::fs;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use bakeoff::experiment::Status;

use crate::run::{KNN, all_scores, example, prepared};
use crate::support::Sandbox;

const MIXED: &str = "[evaluation]\nfolds = 4\ninner_folds = 2\nmetrics = ['log_loss']\n\
    [[model]]\nlearner = 'svm'\ngrid.c = [0.1, 1, 10]\n\
    [[model]]\nlearner = 'logistic'\ntune.c = { from = 0.01, to = 9, log = true }\nsearch = 'genetic'\nbudget = 12\n\
    [[model]]\nlearner = 'forest'\ngrid.trees = [5, 20]\n";

fn logs(sandbox: &Sandbox) -> Vec<PathBuf> {
    let entries = fs::read_dir(sandbox.path("out/.bakeoff/store")).into_iter().flatten();
    entries.map(|entry| entry.unwrap().path()).collect()
}

/// A kill or a full disk leaves the log cut at any byte.
#[test]
fn a_run_that_was_cut_anywhere_ends_as_an_unbroken_one() {
    let sandbox = prepared(example("wine"), MIXED);
    let whole = sandbox.results();
    let log = logs(&sandbox).remove(0);
    let (bytes, mut reused) = (fs::read(&log).unwrap(), Vec::new());
    for tenths in 0..=10 {
        logs(&sandbox).iter().for_each(|log| fs::remove_file(log).unwrap());
        fs::write(&log, &bytes[..bytes.len() * tenths / 10]).unwrap();
        let resumed = sandbox.results();
        assert_eq!((all_scores(&resumed), &resumed.data), (all_scores(&whole), &whole.data));
        reused.push(resumed.reused);
    }
    assert!(
        reused.is_sorted() && reused[0] == 0 && reused[5] > 0 && reused[10] == 24,
        "{reused:?}"
    );
}

#[test]
fn a_killed_run_keeps_what_it_finished() {
    let endless = "[[model]]\nlearner = 'mlp'\nepochs = 100_000\nearly_stopping = false";
    let sandbox = prepared(example("wine"), &format!("test = 'd.csv'\n{KNN}{endless}"));
    let mut child =
        sandbox.command(&["run", "e.toml", "--out", "out"]).stderr(Stdio::null()).spawn().unwrap();
    while logs(&sandbox).iter().all(|log| log.metadata().unwrap().len() == 0) {
        assert_eq!(child.try_wait().unwrap(), None);
        std::thread::sleep(Duration::from_millis(5));
    }
    child.kill().unwrap();
    child.wait().unwrap();
    sandbox.write("e.toml", format!("[[data]]\npath = 'd.csv'\ntest = 'd.csv'\n{KNN}"));
    assert_eq!(sandbox.results().reused, 1);
}

#[test]
fn only_the_same_work_is_taken_from_the_store() {
    let sandbox = prepared(example("iris"), KNN);
    let reused = |top: &str, rest: &str| {
        sandbox.write("e.toml", format!("{top}\n[[data]]\npath = 'd.csv'\n{rest}"));
        sandbox.results().reused
    };
    assert_eq!(reused("", KNN), 0);
    assert_eq!(
        reused("", &format!("[[model]]\nlearner = 'tree'\n{KNN}name = 'renamed'\nk = 5")),
        10
    );
    assert_eq!(reused("", &format!("{KNN}grid.k = [5, 6]")), 10);
    assert_eq!(reused("seed = 2", KNN), 0);
    assert_eq!(reused("", &format!("[evaluation]\nfolds = 9\n{KNN}")), 0);
    assert_eq!(reused("", &format!("[evaluation]\nmetrics = ['auc']\n{KNN}")), 0);
    assert_eq!(reused("", &format!("{KNN}scale = 'none'")), 0);
    for (old, new) in [("5.1", "5.2"), ("setosa", "virginica")] {
        sandbox.write("d.csv", example("iris").replacen(old, new, 1));
        assert_eq!(reused("", KNN), 0);
    }
    sandbox.run(&["--fresh"]).succeeded();
    assert_eq!(sandbox.summary().reused, 0);
}

#[test]
fn a_fit_past_its_time_fails_alone() {
    let sandbox = Sandbox::new();
    sandbox.write("d.csv", example("wine"));
    let models = "[[model]]\nlearner = 'mlp'\nearly_stopping = false\ngrid.epochs = [100_000, 1]\n";
    sandbox.write(
        "e.toml",
        format!("fit_timeout = '1s'\n[[data]]\npath = 'd.csv'\ntest = 'd.csv'\n{models}{KNN}"),
    );
    let ended = sandbox.run(&[]);
    assert!(ended.status == 3 && ended.stdout.contains("timed out"), "{ended:?}");
    let statuses: Vec<_> = sandbox.summary().results.iter().map(|it| it.status).collect();
    assert_eq!(statuses, [Status::Failed, Status::Ok, Status::Ok]);

    sandbox.write("e.toml", format!("fit_timeout = 0\n[[data]]\npath = 'd.csv'\n{KNN}"));
    sandbox.run(&[]).refused(&["fit_timeout", "e.toml:1"]);
}
