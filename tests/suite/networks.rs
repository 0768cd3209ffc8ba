//! The perceptron, the MLP and the CNN, as a user meets them.

use std::sync::{Arc, Mutex};

use bakeoff::base::{ErrorKind, Stop};
use bakeoff::data::{self, Dataset, Generate, Source};
use bakeoff::experiment::{Status, Summary};
use bakeoff::learners::{Body, Cell};
use bakeoff::ndarray::{Array2, array};
use bakeoff::solvers::Watcher;
use bakeoff::{Device, Metric, TrainedModel, Trainer};

use crate::support::{Sandbox, repository};
use crate::uci;

fn devices() -> impl Iterator<Item = Device> {
    [Device::cpu()].into_iter().chain(bakeoff::device::for_tests())
}

fn corners() -> Array2<f64> {
    array![[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]]
}

const AND: [bool; 4] = [false, false, false, true];
const XOR: [bool; 4] = [false, true, true, false];

fn generated(rows: usize) -> Dataset {
    let generate =
        Some(Generate { rows, columns: Some(8), classes: Some(3), ..Generate::default() });
    data::load(&Source { generate, ..Source::default() }, None, 1).unwrap()
}

fn run(sandbox: &Sandbox, experiment: &str) -> (i32, Summary) {
    sandbox.write("e.toml", experiment);
    let ended = sandbox.bakeoff(&["run", "e.toml", "--out", "out"]);
    assert!(sandbox.path("out/summary.json").exists(), "{}", ended.stderr);
    (ended.status, serde_json::from_str(&sandbox.read("out/summary.json")).unwrap())
}

const SMALL_DATA: &str = "[[data]]\ngenerate = { rows = 700, columns = 8, classes = 3 }\n\
                          [evaluation]\nfolds = 4\nmetrics = ['log_loss']\n";

#[test]
fn the_perceptron_learns_and_and_says_that_xor_did_not_converge() {
    for device in devices() {
        let fit = |y| Trainer::new("perceptron").on(&device).fit(&corners(), y).unwrap();
        let and = fit(AND);
        assert_eq!(
            (and.predict::<bool>(&corners()).unwrap(), and.unconverged()),
            (AND.into(), None)
        );
        assert!(and.curves()[0].training.len() < 20);
        assert!(fit(XOR).unconverged().unwrap().contains("may not separate"));
    }
}

#[test]
fn the_perceptrons_probabilities_are_calibrated_whatever_the_learning_rate() {
    // Three in four rows at each end have that end's class.
    let x = Array2::from_shape_fn((400, 1), |(row, _)| if row < 200 { -1.0 } else { 1.0 });
    let y: Vec<bool> = (0..400).map(|row| (row < 200) == (row % 4 == 0)).collect();
    for rate in [0.001, 1.0, 1000.0] {
        let model =
            Trainer::new("perceptron").set("learning_rate", rate).fit(&x, y.clone()).unwrap();
        let brier = model.evaluate(&x, y.clone(), Metric::Brier).unwrap();
        assert!((brier - 0.75 * 0.25).abs() < 0.01, "{brier}");
    }
}

#[test]
fn one_hidden_layer_learns_xor() {
    for seed in 0..5 {
        let model =
            Trainer::new("mlp").set("hidden", vec![32]).seed(seed).fit(&corners(), XOR).unwrap();
        assert_eq!(model.predict::<bool>(&corners()).unwrap(), XOR);
    }
}

#[test]
fn a_narrow_network_is_trained_far_enough_by_default() {
    for seed in 0..5 {
        let mlp = Trainer::new("mlp").set("hidden", vec![4]).set("activation", "tanh").seed(seed);
        assert_eq!(mlp.fit(&corners(), XOR).unwrap().predict::<bool>(&corners()).unwrap(), XOR);
    }
}

#[test]
fn batch_norm_bears_a_last_batch_of_one_row() {
    let x = Array2::from_shape_fn((9, 2), |(row, column)| (row * (column + 1)) as f64);
    for (device, batch) in devices().flat_map(|device| [(device.clone(), 4), (device, 1)]) {
        let cnn = Trainer::new("cnn").set("batch_norm", true).set("batch", batch).set("epochs", 2);
        let model = cnn.on(&device).fit(&x, [0, 0, 0, 0, 1, 1, 1, 1, 1]).unwrap();
        assert!(model.curves()[0].training.iter().all(|loss| loss.is_finite() && *loss > 0.0));
    }
}

#[test]
fn a_target_of_any_size_is_learned_and_its_loss_told_in_its_own_units() {
    let x = Array2::from_shape_fn((50, 1), |(row, _)| row as f64);
    let fit = |y: Vec<f64>| {
        let model = Trainer::new("mlp").set("hidden", vec![32]).fit(&x, y.clone()).unwrap();
        (model.evaluate(&x, y, Metric::Rmse).unwrap(), *model.curves()[0].training.last().unwrap())
    };
    for (origin, unit) in [(0.0, 1.0), (1.7e9, 1.0), (0.0, 1e-60), (0.0, 1e60)] {
        let (rmse, loss) = fit((0..50).map(|row| origin + unit * f64::from(row)).collect());
        assert!(rmse < 3.0 * unit && (0.5..2.0).contains(&(loss.sqrt() / rmse)), "{rmse} {loss}");
    }
    assert_eq!(fit(vec![0.1; 50]).0, 0.0);
}

#[test]
fn early_stopping_is_on_from_500_rows_and_each_epoch_is_told() {
    for (rows, stops) in [(499, false), (500, true)] {
        let (told, mlp) =
            (Arc::new(Mutex::new(Vec::new())), Trainer::new("mlp").set("hidden", vec![16]));
        let heard = told.clone();
        let watcher = Watcher::new(move |epoch| heard.lock().unwrap().push(epoch.training));
        let model = mlp.watched_by(watcher).fit_dataset(&generated(rows)).unwrap();
        let curves = TrainedModel::from_bytes(&model.to_bytes().unwrap()).unwrap().curves();
        assert_eq!(curves[0].training, *told.lock().unwrap());
        assert_eq!(curves[0].validation.is_empty(), !stops);
    }
}

#[test]
fn target_loss_stops_the_fit_or_flags_it() {
    let (data, mlp) =
        (generated(200), Trainer::new("mlp").set("hidden", vec![16]).set("epochs", 200));
    let reached = mlp.clone().set("target_loss", 0.7).fit_dataset(&data).unwrap();
    let losses = reached.curves().remove(0).training;
    assert_eq!(losses.iter().position(|&loss| loss <= 0.7), Some(losses.len() - 1));
    assert_eq!(reached.unconverged(), None);
    let missed = mlp.set("target_loss", 0.0).fit_dataset(&data).unwrap();
    assert!(missed.unconverged().unwrap().contains("target_loss = 0"));
}

#[test]
fn a_grid_keeps_its_loss_curves_and_scores_as_separate_fits_do() {
    let (sandbox, model) = (Sandbox::new(), "[[model]]\nlearner = 'mlp'\nhidden = [8]\n");
    let grid = "grid = { learning_rate = [0.001, 0.01], epochs = [5, 2] }";
    let (_, together) = run(&sandbox, &format!("{SMALL_DATA}{model}{grid}"));
    let losses = sandbox.read("out/losses.csv");
    assert!(losses.starts_with("data,model,candidate,repeat,fold,phase,epoch,training_loss,"));
    assert_eq!(losses.lines().count(), 1 + 4 * 2 * (5 + 2));
    assert_eq!(losses.lines().filter(|line| line.ends_with(",true")).count(), 4 * 4);

    let last = format!("{SMALL_DATA}{model}learning_rate = 0.01\nepochs = 2");
    assert_eq!(run(&Sandbox::new(), &last).1.results[0].metrics, together.results[3].metrics);
}

#[test]
fn a_diverging_fit_names_the_learning_rate_and_fails_alone() {
    let sandbox = Sandbox::new();
    let model = "[[model]]\nlearner = 'mlp'\nhidden = [8, 8]\nepochs = 3\n\
                 grid = { optimizer = ['sgd', 'adam'], learning_rate = [0.01, 1e6] }";
    let (status, summary) = run(&sandbox, &format!("{SMALL_DATA}{model}"));
    let statuses: Vec<_> = summary.results.iter().map(|entry| entry.status).collect();
    assert_eq!((status, statuses), (3, [Status::Ok, Status::Failed].repeat(2)));
    assert!(summary.results[1].error.as_ref().unwrap().contains("learning_rate = 1000000"));

    // With a single step, no later batch shows what that step has done.
    for (device, rate) in devices().flat_map(|it| [1e6, 1e30, 1e300].map(|rate| (it.clone(), rate)))
    {
        let mlp = Trainer::new("mlp").set("learning_rate", rate).set("epochs", 1).on(&device);
        let error = mlp.fit(&corners(), [1.0, 2.0, 3.0, 5.0]).unwrap_err();
        assert!(error.to_string().contains("lower `learning_rate`"), "{error}");
    }
}

#[test]
fn shape_reads_flat_rows_as_the_images_that_they_are() {
    let generate =
        Generate { rows: 60, shape: Some(vec![6, 4, 2]), classes: Some(2), ..Generate::default() };
    let images =
        data::load(&Source { generate: Some(generate), ..Source::default() }, None, 1).unwrap();
    let mut flat = images.clone();
    Arc::make_mut(&mut flat.schema).image = None;
    let cnn = Trainer::new("cnn").set("conv", vec![4]).set("epochs", 2);
    let shaped = |shape: Vec<i64>| cnn.clone().set("shape", shape).fit_dataset(&flat);
    assert_eq!(shaped(vec![6, 4, 2]).unwrap().curves(), cnn.fit_dataset(&images).unwrap().curves());
    assert!(shaped(vec![6, 4]).unwrap_err().to_string().contains("48 columns"));
}

#[test]
fn bad_settings_are_refused_by_name() {
    let sandbox = Sandbox::new();
    sandbox.write("d.csv", "x,colour,y\n1,red,0.5\n2,blue,1.5\n3,red,2.5\n");
    for (learner, setting, words) in [
        ("mlp", "hidden=[8,0]", "`hidden` must be from 1 to 65536"),
        ("mlp", "hidden=[65536,65536]", "`--memory` allows"),
        ("mlp", "epochs=0", "`epochs`"),
        ("mlp", "dropout=1", "`dropout` must be"),
        ("mlp", "learning_rate=nan", "`learning_rate` must be"),
        ("mlp", "validation=1", "`validation` must be"),
        ("mlp", "pretrain_epochs=3", "has no effect without `pretrain`"),
        ("mlp", "target_loss=low", "`target_loss`: expected a number"),
        ("mlp", "filter=3", "unknown key `filter`"),
        ("cnn", "shape=[3]", "`shape` must be"),
        ("cnn", "shape=[3,1]", "`colour` is nominal"),
        ("cnn", "pool=0", "`pool` must be"),
    ] {
        sandbox
            .bakeoff(&["train", "d.csv", "-l", learner, "--set", setting, "-o", "m"])
            .refused(&[words]);
    }
    assert!(!sandbox.path("m").exists());
}

#[test]
fn a_network_of_one_layer_shows_its_weights_in_the_users_units() {
    let x =
        Array2::from_shape_fn((40, 2), |(row, column)| [100 + row, 50 * (row % 7)][column] as f64);
    let y: Vec<f64> = x.rows().into_iter().map(|row| 3.0 * row[0] - 0.5 * row[1] + 7.0).collect();
    let linear = Trainer::new("mlp").set("hidden", Vec::<i64>::new()).set("optimizer", "sgd");
    let explained = linear.set("target_loss", "none").fit(&x, y).unwrap().explain();
    let Body::Table { rows, .. } = &explained[0].body else { panic!("{explained:?}") };
    for (row, wanted) in rows.iter().zip([7.0, 3.0, -0.5]) {
        assert!(matches!(row[1], Cell::Number(it) if (it - wanted).abs() < 0.01), "{rows:?}");
    }
}

#[test]
fn a_fit_ends_when_it_is_asked_to() {
    for device in devices() {
        let stop = Stop::default();
        let mlp = Trainer::new("mlp").set("epochs", 1 << 30).on(&device.until(&stop));
        let error = mlp.watched_by(Watcher::new(move |_| stop.request())).fit(&corners(), XOR);
        assert_eq!(error.unwrap_err().kind(), ErrorKind::Stopped);
    }
}

#[test]
fn show_lists_the_layers_and_the_training() {
    let model = repository("tests/fixtures/models/cnn-classification.model");
    let shown = Sandbox::new().bakeoff(&["show", model.to_str().unwrap()]).succeeded().stdout;
    for part in
        ["convolution 1 x 3", "batch normalisation, relu", "pre-training layer 2", "kept epoch"]
    {
        assert!(shown.contains(part), "no {part} in:\n{shown}");
    }
}

#[test]
#[ignore = "needs BAKEOFF_REFERENCE_DATA"]
fn the_defaults_match_wekas_learners_on_the_uci_sets() {
    assert!(uci::mean_accuracy("learner = 'mlp'") >= 76.0);
    assert!(uci::mean_accuracy("learner = 'perceptron'") >= 74.0);
}

#[test]
#[ignore = "needs Debian's dataset-fashion-mnist"]
fn the_fashion_config_reaches_91_percent() {
    let config = std::fs::read_to_string(repository("configs/fashion-cnn.toml")).unwrap();
    let accuracy = run(&Sandbox::new(), &config).1.results[0].mean(Metric::Accuracy).unwrap();
    assert!(accuracy >= 0.91, "{accuracy}");
}
