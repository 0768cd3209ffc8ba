//! `run --shard`, merging by `report`, and `submit` against a real Slurm.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use bakeoff::experiment::{Status, Summary};

use crate::run::{KNN, all_scores, example, prepared};
use crate::support::repository;

const MIXED: &str = "[evaluation]\nfolds = 5\ninner_folds = 2\nmetrics = ['log_loss']\n\
    [[model]]\nlearner = 'svm'\ngrid.c = [0.1, 1, 10]\n\
    [[model]]\nlearner = 'logistic'\ntune.c = { from = 0.01, to = 9, log = true }\ngrid.l1_ratio = [0, 0.5]\nbudget = 4\n\
    [[model]]\nlearner = 'mlp'\ngrid = { hidden = [[4], [9]], epochs = [2, 4] }\n\
    [[model]]\nlearner = 'stacking'\nmembers = ['knn', 'tree']\ngrid.'members.1.k' = [1, 3]\n";

#[test]
fn shards_that_run_at_once_merge_into_the_results_of_one_run() {
    let [single, sharded] = [(); 2].map(|()| prepared(example("wine"), MIXED));
    let start = |shard| {
        let mut command = sharded.command(&["run", "e.toml", "--out", "out", "--shard", shard]);
        command.stderr(Stdio::null()).spawn().unwrap()
    };
    ["1/3", "2/3", "3/3"]
        .map(start)
        .iter_mut()
        .for_each(|child| assert!(child.wait().unwrap().success()));
    assert!(sharded.bakeoff(&["report", "out"]).succeeded().stdout.contains("Verdict"));
    let (whole, merged) = (single.results(), sharded.summary());
    assert_eq!((all_scores(&merged), &merged.data), (all_scores(&whole), &whole.data));
    assert_eq!(merged.results[0].shared_by, 3);
    assert_eq!(sharded.results().reused, 11 * 5);
}

#[test]
fn a_merge_keeps_the_files_settings_and_the_order_of_its_axes() {
    let axes = "{ c = { from = 0.01, to = 100, log = true }, gamma = [0.01, 0.1, 1] }";
    let models = format!(
        "[evaluation]\nfolds = 3\n[[model]]\nlearner = 'svm'\ntune = {axes}\nbudget = 4\n\
         [[model]]\nlearner = 'svm'\ngrid = {axes}"
    );
    let [single, sharded] = [(); 2].map(|()| prepared(example("wine"), &models));
    sharded.run(&["--shard", "1/1"]).succeeded();
    sharded.bakeoff(&["report", "out", "--predictions"]).refused(&["not merged yet"]);
    let merged = sharded.bakeoff(&["report", "out"]).succeeded();
    let named =
        |summary: Summary| -> Vec<_> { summary.results.into_iter().map(|it| it.params).collect() };
    let whole = single.results();
    assert_eq!(all_scores(&sharded.summary()), all_scores(&whole), "{}", merged.stdout);
    single.bakeoff(&["run", "out/resolved.toml", "--out", "out", "--fresh"]).succeeded();
    assert_eq!(all_scores(&single.summary()), all_scores(&whole));
    assert_eq!(named(sharded.summary()), named(whole));
}

#[test]
fn a_longer_time_limit_makes_a_timed_out_shard_unfinished() {
    let sandbox = prepared(example("iris"), "[[model]]\nlearner = 'forest'");
    let text = sandbox.read("e.toml");
    let to_submit = |limit: &str| {
        sandbox.write("e.toml", format!("fit_timeout = {limit}\n{text}"));
        let arguments = ["submit", "e.toml", "--shards", "1", "--out", "out", "--dry-run"];
        let output = sandbox.command(&arguments).env("PATH", "").output().unwrap();
        String::from_utf8(output.stdout).unwrap().contains("Shards to submit: 1")
    };
    assert!(to_submit("1e-6"));
    assert_eq!(sandbox.run(&["--shard", "1/1"]).status, 3);
    assert_eq!([to_submit("1e-6"), to_submit("600")], [false, true]);
}

#[test]
fn report_names_exactly_what_is_missing_and_rewrites_what_was_deleted() {
    let sandbox =
        prepared(example("iris"), &format!("[evaluation]\nfolds = 4\n{KNN}grid.k = [1, 3]"));
    sandbox.run(&["--shard", "1/2"]).succeeded();
    let ended = sandbox.bakeoff(&["report", "out"]);
    let expected = "error: out still lacks 4 fits; run those shards again:\n  shard 2/2: 4 fits of knn on d, in fold 2,4\n";
    assert_eq!((ended.status, ended.stderr.as_str()), (1, expected));
    assert!(!sandbox.path("out/summary.json").exists());

    sandbox.run(&["--shard", "2/2"]).succeeded();
    sandbox.bakeoff(&["report", "out"]).succeeded();
    for name in ["out/report.html", "out/predictions-d.npz"] {
        fs::remove_file(sandbox.path(name)).unwrap();
        sandbox.bakeoff(&["report", "out"]).succeeded();
        assert!(sandbox.path(name).exists(), "{name}");
    }
    assert!(sandbox.read("out/report.html").contains("knn"));
}

#[test]
fn test_rows_from_standard_input_are_not_asked_for_again() {
    let sandbox = prepared(example("iris"), &format!("test = '-'\n{KNN}"));
    let piped = |flags: &[&str]| {
        let mut command = sandbox.command(&[&["run", "e.toml", "--out", "out"], flags].concat());
        command.stdin(fs::File::open(sandbox.path("d.csv")).unwrap()).output().unwrap()
    };
    let refusal = String::from_utf8(piped(&["--shard", "1/2"]).stderr).unwrap();
    assert!(refusal.contains("shards cannot share standard input"), "{refusal}");
    assert!(piped(&[]).status.success());
    sandbox.bakeoff(&["train", "--from", "out", "-o", "m"]).refused(&["read standard input;"]);
}

#[test]
fn one_dear_fit_gets_a_shard_to_itself() {
    let cheap = "[[model]]\nlearner = 'naive_bayes'\ngrid.alpha = [1, 2, 3, 4, 5]\n";
    let sandbox =
        prepared(example("wine"), &format!("test = 'd.csv'\n{cheap}[[model]]\nlearner = 'forest'"));
    for (shard, share) in [("1/2", "has 1 fit."), ("2/2", "has 5 fits.")] {
        assert!(sandbox.run(&["--shard", shard, "--dry-run"]).succeeded().stdout.contains(share));
    }
    sandbox.run(&["--shard", "0/2"]).refused(&["I from 1 to N"]);
    sandbox.run(&["--shard", "1/2", "--fresh"]).refused(&["--fresh"]);
}

#[test]
fn a_failed_candidate_is_no_missing_one_and_shards_may_differ_in_device() {
    let Some(_) = bakeoff::device::for_tests() else { return };
    let sandbox = prepared(example("iris"), &format!("{KNN}grid.k = [3, 900]"));
    for (shard, device) in [("1/2", "gpu:0"), ("2/2", "cpu")] {
        assert_eq!(sandbox.run(&["--shard", shard, "--device", device]).status, 3);
    }
    assert_eq!(sandbox.bakeoff(&["report", "out"]).status, 3);
    let summary = sandbox.summary();
    assert_eq!([0, 1].map(|it| summary.results[it].status), [Status::Ok, Status::Failed]);
    assert!(summary.gpu.dispatches > 0 && summary.device.kind == "gpu");
}

/// A one-node cluster on loopback, which ends with this value.
struct Cluster(tempfile::TempDir);

impl Cluster {
    fn start() -> Self {
        let cluster = Self(tempfile::tempdir().unwrap());
        assert!(cluster.control("start"));
        cluster
    }

    fn control(&self, verb: &str) -> bool {
        Command::new(repository(".ci/local-slurm"))
            .arg(verb)
            .arg(self.0.path())
            .status()
            .unwrap()
            .success()
    }

    fn run(&self, mut command: Command) -> String {
        let output = command.env("SLURM_CONF", self.0.path().join("slurm.conf")).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    fn call(&self, program: &str, arguments: &[&str]) -> String {
        let mut command = Command::new(program);
        command.args(arguments);
        self.run(command)
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.control("stop");
    }
}

fn wait_until(is_so: impl Fn() -> bool) {
    let start = Instant::now();
    while !is_so() {
        assert!(start.elapsed() < Duration::from_secs(300), "the cluster is stuck");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[test]
#[ignore = "needs Debian's slurm-wlm and munge"]
fn on_slurm_a_killed_shard_is_submitted_again_and_the_scores_are_those_of_one_run() {
    let slow = "[[model]]\nlearner = 'mlp'\nname = 'slow'\nepochs = 1500\n";
    let (sandbox, cluster) =
        (prepared(example("wine"), &format!("{MIXED}{slow}")), Cluster::start());
    let out = "it's \"my\" $(touch hit) %j;x";
    let submit = |options: &[&str]| {
        cluster.run(sandbox.command(
            &[&["submit", "e.toml", "--shards", "3", "--out", out, "--"], options].concat(),
        ))
    };
    let logs = |prefix: &str| -> Vec<PathBuf> {
        let entries = fs::read_dir(sandbox.path(out).join("logs")).unwrap().map(Result::unwrap);
        entries
            .filter(|it| it.file_name().to_string_lossy().starts_with(prefix))
            .map(|it| it.path())
            .collect()
    };
    let log = |prefix: &str| -> String {
        logs(prefix).iter().map(|it| fs::read_to_string(it).unwrap()).collect()
    };
    let is_idle = || cluster.call("squeue", &["--noheader"]).is_empty();

    let said = submit(&["--cpus-per-task=1", "--mem=500M"]);
    assert!(said.contains("runs shard 1-3 of 3"), "{said}");
    assert!(submit(&[]).ends_with("There is nothing to submit.\n"));
    let mut other = sandbox.command(&["submit", "e.toml", "--shards", "2", "--out", out]);
    let refusal =
        other.env("SLURM_CONF", cluster.0.path().join("slurm.conf")).output().unwrap().stderr;
    assert!(String::from_utf8(refusal).unwrap().contains("scancel --name bakeoff-"));
    wait_until(|| log("shard-3").contains("note:"));
    cluster.call("scancel", &["--signal=KILL", &format!("{}_3", said.split(' ').nth(1).unwrap())]);
    wait_until(is_idle);
    assert!(
        log("merge").contains("shard 3/3: ") && !log("merge").contains("shard 1/3"),
        "{}",
        log("merge")
    );
    assert!(log("shard-1").contains("1 thread"), "{}", log("shard-1"));

    assert!(submit(&[]).contains("runs shard 3 of 3"));
    wait_until(is_idle);
    assert_eq!(submit(&[]), "There is nothing to submit.\n");
    assert_eq!((logs("shard-1").len(), logs("shard-3").len()), (1, 2));
    let merged: Summary =
        serde_json::from_str(&sandbox.read(&format!("{out}/summary.json"))).unwrap();
    assert_eq!(all_scores(&merged), all_scores(&sandbox.results()));
    assert!(!sandbox.path("hit").exists());
}

#[test]
fn without_slurm_submit_says_so_and_writes_nothing() {
    let sandbox = prepared(example("iris"), KNN);
    let output =
        sandbox.command(&["submit", "e.toml", "--shards", "2"]).env("PATH", "").output().unwrap();
    assert!(String::from_utf8(output.stderr).unwrap().contains("cannot run Slurm's squeue"));
    assert!(!sandbox.path("results").exists());
}
