//! `bakeoff train`, `predict` and `evaluate`, and the model file.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::sync::mpsc::RecvTimeoutError;
use std::time::Duration;

use bakeoff::base::Task;
use bakeoff::data::{Batches, Source};
use bakeoff::device::Device;
use bakeoff::learners::Outputs;
use bakeoff::pipeline::registry::LEARNERS;
use bakeoff::{Metric, TrainedModel, Trainer};
use ndarray::{Array2, array};
use proptest::prelude::*;

use crate::support::{Sandbox, is_updating, repository, seeded};

/// A sandbox with the model `m`, trained on `csv`.
fn trained(csv: &str, flags: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("d.csv", csv);
    sandbox
        .bakeoff(&[&["train", "d.csv", "--learner", "knn", "-o", "m"], flags].concat())
        .succeeded();
    sandbox
}

fn predicted(sandbox: &Sandbox, csv: &str, flags: &[&str]) -> String {
    sandbox.write("q.csv", csv);
    sandbox.bakeoff(&[&["predict", "m", "q.csv"], flags].concat()).succeeded().stdout
}

const SHAPES: &str = "u,v,y\n0,0,Low\n1,0,Low\n0,9,\"High, very\"\n1,8,\"High, very\"\n";

/// Makes the checksum fit whatever the other bytes now are.
fn reseal(bytes: &mut [u8]) {
    let (content, seal) = bytes.split_last_chunk_mut().unwrap();
    *seal = blake3::hash(content).into();
}

#[test]
fn columns_are_matched_by_name_and_labels_keep_their_spelling() {
    let sandbox = trained(SHAPES, &["--set", "k=3", "--set", "metric=manhattan"]);
    let expected = "prediction\n\"High, very\"\nLow\n";
    assert_eq!(predicted(&sandbox, "v,extra,u\n9,p,0\n0,q,1\n", &[]), expected);
    assert_eq!(predicted(&sandbox, "u,v\n0,9\n1,0\n", &["-o", "p.csv"]), "");
    assert_eq!(sandbox.read("p.csv"), expected);

    let with_shares = predicted(&sandbox, "u,v\n0,9\n", &["--proba"]);
    let mut reader = csv::Reader::from_reader(with_shares.as_bytes());
    let column = reader.headers().unwrap().iter().position(|name| name == "p_Low").unwrap();
    assert_eq!(reader.records().next().unwrap().unwrap()[column].parse(), Ok(1.0 / 3.0));

    sandbox.write("q.csv", "u,w\n1,2\n");
    sandbox.bakeoff(&["predict", "m", "q.csv"]).refused(&["no column \"v\""]);
}

#[test]
fn numbers_are_predicted_and_have_no_probabilities() {
    let sandbox = trained(
        "x,y\n4,10\n4,20\n5,90\n",
        &["--task", "regression", "--set", "k=3", "--set", "weights=distance"],
    );
    assert_eq!(predicted(&sandbox, "x\n4\n", &[]), "prediction\n15.0\n");
    sandbox.bakeoff(&["predict", "m", "q.csv", "--proba"]).refused(&["no probabilities"]);
    sandbox.bakeoff(&["evaluate", "m", "d.csv", "--metrics", "auc"]).refused(&["auc"]);
}

#[test]
fn large_numbers_keep_their_digits_through_the_model_file() {
    for (offset, scale) in [(0, "none"), (1_700_000_000, "none"), (1_700_000_000, "auto")] {
        let csv = format!("x,y\n{},a\n{},b\n", offset + 50_000, offset + 50_003);
        let sandbox = trained(&csv, &["--set", "k=1", "--set", &format!("scale={scale}")]);
        assert_eq!(
            predicted(&sandbox, &format!("x\n{}\n", offset + 50_002), &[]),
            "prediction\nb\n"
        );
    }
}

#[test]
fn no_label_becomes_a_formula() {
    let csv = "x,y\n0,=1+1\n10,+\n20,-1\n35,@a\n";
    let sandbox = trained(csv, &["--set", "k=1", "--task", "classification"]);
    assert_eq!(predicted(&sandbox, csv, &[]), "prediction\n'=1+1\n+\n-1\n'@a\n");
}

#[test]
fn evaluate_weights_rows_and_counts_a_new_class_as_wrong() {
    let sandbox = trained(SHAPES, &["--set", "k=1"]);
    sandbox.write("t.csv", "y,u,v,w\nLow,0,0,6\nLow,0,9,1\nNew,0,0,1\n");
    let scores = |flags: &[&str]| -> serde_json::Value {
        let arguments = [&["evaluate", "m", "t.csv", "--json"], flags].concat();
        serde_json::from_str(&sandbox.bakeoff(&arguments).succeeded().stdout).unwrap()
    };
    assert_eq!(scores(&[])["accuracy"], 1.0 / 3.0);
    let weighted = scores(&["--weight", "w", "--metrics", "accuracy,brier"]);
    assert_eq!(weighted, serde_json::json!({ "accuracy": 0.75, "brier": 0.5 }));
}

#[test]
fn evaluate_keeps_the_positive_class_of_training_unless_told() {
    let sandbox = trained(SHAPES, &["--set", "k=1", "--positive", "Low"]);
    sandbox.write("t.csv", "u,v,y\n0,0,Low\n0,9,Low\n0,9,\"High, very\"\n");
    let recall = |flags: &[&str]| {
        sandbox.bakeoff(&[&["evaluate", "m", "t.csv", "--metrics", "recall"], flags].concat())
    };
    assert!(recall(&[]).succeeded().stdout.contains("0.5000"));
    assert!(recall(&["--positive", "High, very"]).succeeded().stdout.contains("1.0000"));
    recall(&["--positive", "low"]).refused(&["did you mean `Low`?"]);
}

#[test]
fn bad_settings_are_refused_before_the_data_is_read() {
    let train = |set| {
        Sandbox::new().bakeoff(&["train", "absent.csv", "-l", "knn", "--set", set, "-o", "m"])
    };
    train("k=0").refused(&["`k`"]);
    train("k").refused(&["KEY=VALUE"]);
    train("p=3").refused(&["no effect"]);
    train("weihgts=distance").refused(&["did you mean `weights`?"]);
    train("class_weight={a=").refused(&["class_weight"]);
    train("class_weight.a=-1").refused(&["not negative"]);
}

#[test]
fn a_dotted_key_reaches_into_the_default_members() {
    let direct = Trainer::new("cascade").set("members.1.k", 3).recipe().unwrap().settings();
    let nested = Trainer::new("bagging").set("base", "cascade").set("base.members.1.k", 3);
    for members in [&direct["members"], &nested.recipe().unwrap().settings()["base"]["members"]] {
        assert_eq!((&members[0]["k"], &members[1]["learner"]), (&3.into(), &"forest".into()));
    }
    let beyond = Trainer::new("cascade").set("members.3.k", 3).recipe().unwrap_err();
    assert!(beyond.to_string().contains("no position from 1 to 2"), "{beyond}");
}

#[test]
fn no_command_destroys_its_input_or_an_earlier_output() {
    let sandbox = trained(SHAPES, &["--set", "k=1"]);
    let model = fs::read(sandbox.path("m")).unwrap();
    let train =
        |k, output| sandbox.bakeoff(&["train", "d.csv", "-l", "knn", "--set", k, "-o", output]);
    train("k=1", "d.csv").refused(&["not a model"]);
    train("k=1", "absent/m").refused(&["folder"]);
    train("k=9", "m").refused(&["4 training rows"]);
    sandbox.bakeoff(&["predict", "m", "d.csv", "-o", "./d.csv"]).refused(&["input"]);
    sandbox.bakeoff(&["predict", "m", "d.csv", "-o", "m"]).refused(&["input"]);
    sandbox.write("p.csv", "earlier");
    sandbox.write("q.csv", "u,v\n1,2\n3,inf\n");
    sandbox.bakeoff(&["predict", "m", "q.csv", "-o", "p.csv"]).refused(&["inf"]);

    assert_eq!((&*sandbox.read("d.csv"), &*sandbox.read("p.csv")), (SHAPES, "earlier"));
    assert_eq!(fs::read(sandbox.path("m")).unwrap(), model);
    assert_eq!(fs::read_dir(sandbox.path("")).unwrap().count(), 4, "no draft is left behind");
    train("k=2", "m").succeeded();
}

#[test]
fn a_long_file_gets_every_answer_in_order_whatever_the_threads() {
    let sandbox = trained("u,y\n0,0.5\n1,1.5\n2,2.5\n", &["--set", "k=1"]);
    let cells = || (0..300_000_u64).map(|row| row * row / 7 % 3);
    let (rows, answers) = (cells().map(|u| format!("{u}\n")), cells().map(|u| format!("{u}.5\n")));
    let (rows, answers) = (String::from_iter(rows), String::from_iter(answers));
    for threads in ["1", "3"] {
        predicted(&sandbox, &format!("u\n{rows}"), &["--threads", threads, "-o", "p.csv"]);
        assert!(sandbox.read("p.csv") == format!("prediction\n{answers}"));
    }
}

/// The input never ends, so only a command that streams can answer at all. Then it stalls.
#[test]
fn prediction_streams_and_ends_quietly_on_a_closed_pipe() {
    let sandbox = trained(SHAPES, &["--set", "k=1"]);
    let mut command = sandbox.command(&["predict", "m", "-"]);
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut input = child.stdin.take().unwrap();
    let (tell, news) = std::sync::mpsc::channel();
    let feeder = std::thread::spawn(move || {
        const GIVE_UP_AFTER: usize = 5000;
        let rows = "1,0\n".repeat(10_000);
        input.write_all(b"u,v\n").unwrap();
        let is_done = |_| input.write_all(rows.as_bytes()).is_err() || news.try_recv().is_ok();
        let was_stopped = (0..GIVE_UP_AFTER).any(is_done);
        // The pipe stays open until the command has ended.
        let mut waits = std::iter::repeat_with(|| news.recv_timeout(Duration::from_secs(60)));
        was_stopped && waits.find_map(Result::err) == Some(RecvTimeoutError::Disconnected)
    });
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(Vec::from_iter(lines.by_ref().take(2)), ["prediction", "Low"]);
    tell.send(()).unwrap();
    drop(lines);
    let ended = child.wait_with_output().unwrap();
    drop(tell);
    assert_eq!((ended.status.code(), &*ended.stderr), (Some(0), &b""[..]));
    assert!(feeder.join().unwrap(), "the command waited for the end of its input");
}

#[test]
fn damaged_foreign_and_newer_files_are_told_apart() {
    let sandbox = trained(SHAPES, &["--set", "k=1"]);
    let bytes = fs::read(sandbox.path("m")).unwrap();
    let load = |bytes: &[u8]| {
        sandbox.write("other", bytes);
        sandbox.bakeoff(&["predict", "other", "d.csv"])
    };
    let edited = |from: &str, to: &str| {
        let (mut bytes, at) =
            (bytes.clone(), memchr::memmem::find(&bytes, from.as_bytes()).unwrap());
        bytes[at..at + to.len()].copy_from_slice(to.as_bytes());
        bytes
    };
    load(&bytes[..bytes.len() - 1]).refused(&["other", "damaged"]);
    load(&edited("Low", "Law")).refused(&["checksum"]);
    load(SHAPES.as_bytes()).refused(&["not a model file"]);
    load(&edited(r#"format\":1"#, r#"format\":2"#)).refused(&["format 2", "upgrade"]);
    let mut other_learner = edited("knn", "zzz");
    reseal(&mut other_learner);
    load(&other_learner).refused(&["newer release", "`zzz`"]);
    for at in 0..bytes.len() {
        let mut flipped = bytes.clone();
        flipped[at] ^= 1;
        assert!(
            TrainedModel::from_bytes(&flipped).is_err()
                && TrainedModel::from_bytes(&bytes[..at]).is_err()
        );
    }
}

#[test]
fn arrays_keep_the_type_of_their_labels() {
    let (x, trainer) = (array![[0.0_f32], [1.0], [10.0]], Trainer::new("knn").set("k", 1));
    let queries = array![[9.0], [0.1]];
    assert_eq!(trainer.fit(&x, [-1, 7, 300]).unwrap().predict(&queries), Ok(vec![300, -1]));
    assert_eq!(
        trainer.fit(&x, [true, true, false]).unwrap().predict(&queries),
        Ok(vec![false, true])
    );

    let regression = trainer.fit(&x.view(), &array![0.1, 2.0, 4.0]).unwrap();
    assert_eq!(regression.predict(&queries), Ok(vec![4.0, 0.1]));
    assert_eq!(regression.evaluate(&queries, [5.0, 0.1], Metric::Mae), Ok(0.5));
    assert_eq!(regression.predict::<f64>(&Array2::<f64>::zeros((0, 1))), Ok(vec![]));
}

#[test]
fn bad_arrays_are_errors() {
    let (x, trainer) = (array![[0.0, 1.0], [1.0, 0.0]], Trainer::new("knn").set("k", 1));
    assert!(trainer.fit(&x, ["a"]).is_err() && trainer.fit(&x, ["a", "a"]).is_err());
    assert!(trainer.fit(&array![[f64::INFINITY], [0.0]], ["a", "b"]).is_err());
    let model = trainer.fit(&x, ["a", "b"]).unwrap();
    assert!(model.predict::<String>(&array![[1.0]]).is_err());
    assert!(model.predict::<String>(&array![[1.0, 2.0, 3.0, 4.0]]).is_err());
    assert!(model.predict::<u8>(&x).is_err());
    assert!(model.evaluate(&x, ["a"], Metric::Accuracy).is_err());
    assert!(model.evaluate(&x, ["a", "a"], Metric::Auc).is_err());
    assert_eq!(model.evaluate(&x, ["a", "new"], Metric::Accuracy), Ok(0.5));
}

fn fixtures() -> impl Iterator<Item = (&'static str, Task, String)> {
    let named = |learner, task| {
        let path = repository(&format!("tests/fixtures/models/{learner}-{task}"));
        (learner, task, path.to_str().unwrap().to_owned())
    };
    LEARNERS
        .iter()
        .flat_map(move |entry| entry.tasks.iter().map(move |&task| named(entry.name, task)))
}

/// A fixture is written once, by `BAKEOFF_UPDATE=1 cargo test fixture`, and never again.
#[test]
fn every_learner_has_a_fixture_that_still_predicts_the_same() {
    let data = repository("tests/fixtures/models/parcels.csv");
    let (data, sandbox) = (data.to_str().unwrap(), Sandbox::new());
    for (learner, task, stem) in fixtures() {
        let (model, answers) = (format!("{stem}.model"), format!("{stem}.csv"));
        let (target, flags) = match task {
            Task::Classification => ("service", &["--proba"][..]),
            Task::Regression => ("price", &[][..]),
        };
        let predict =
            || sandbox.bakeoff(&[&["predict", &model, data], flags].concat()).succeeded().stdout;
        if is_updating() && !fs::exists(&model).unwrap() {
            let small = match learner {
                "bagging" => "--set models=5",
                "voting" | "cascade" => "--set members=['tree','knn']",
                "stacking" => "--set members=['tree','knn'] --set combiner=tree",
                "xcs" => "--set population=50",
                _ => "",
            };
            let mut train = vec!["train", data, "-l", learner, "--target", target, "-o", &model];
            train.extend(small.split_whitespace());
            sandbox.bakeoff(&train).succeeded();
            fs::write(&answers, predict()).unwrap();
        }
        let (now, then) = (predict(), fs::read_to_string(answers).unwrap());
        let cells = |text: &str| {
            text.lines().flat_map(|line| line.split(',')).map(String::from).collect::<Vec<_>>()
        };
        assert_eq!(cells(&now).len(), cells(&then).len());
        for (now, then) in cells(&now).iter().zip(&cells(&then)) {
            match (now.parse::<f64>(), then.parse::<f64>()) {
                (Ok(now), Ok(then)) => {
                    assert!((now - then).abs() < 1e-5, "{stem}: {now} was {then}")
                }
                _ => assert_eq!(now, then, "{stem}"),
            }
        }
    }
}

proptest! {
    #![proptest_config(seeded(3000))]

    /// With the checksum made to fit, every other check of the loader is on its own.
    #[test]
    fn mangled_bytes_panic_neither_loading_nor_predicting(
        edits in prop::collection::vec((any::<prop::sample::Index>(), prop_oneof![any::<u8>(), b'0'..=b'9', Just(0x7f), Just(0xff)]), 1..3),
    ) {
        for (_, task, stem) in fixtures() {
            let mut bytes = fs::read(format!("{stem}.model")).unwrap();
            edits.iter().for_each(|(place, byte)| *place.get_mut(&mut bytes) = *byte);
            reseal(&mut bytes);
            let Ok(model) = TrainedModel::from_bytes(&bytes) else { continue };
            let model = model.on(&Device::cpu());
            let source = Source::file(repository("tests/fixtures/models/parcels.csv"));
            let outputs = Outputs::with_probabilities(task == Task::Classification);
            for batch in Batches::open(&source, model.schema(), false).into_iter().flatten().flatten() {
                let rows = batch.x.rows();
                prop_assert!(model.predict_table(batch.x, outputs).ok().is_none_or(|it| it.rows() == rows));
            }
        }
    }
}
