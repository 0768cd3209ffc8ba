//! Fits a model through the library, and asks it things.

use bakeoff::base::{Prediction, Task};
use bakeoff::data::{self, Dataset, Source};
use bakeoff::learners::{Body, Cell, Outputs};
use bakeoff::{Device, TrainedModel, Trainer};

use crate::support::Sandbox;

/// CSV text whose last column is the target. A column called `weight` weights the rows.
pub fn read(csv: &str, task: Task) -> Dataset {
    let sandbox = Sandbox::new();
    sandbox.write("d.csv", csv);
    let weight = csv.starts_with("weight,").then(|| "weight".into());
    data::load(&Source { task: Some(task), weight, ..Source::file(sandbox.path("d.csv")) }, None, 1)
        .unwrap()
}

pub fn classes(csv: &str) -> Dataset {
    read(csv, Task::Classification)
}

pub fn csv(header: &str, rows: usize, mut line: impl FnMut(usize) -> String) -> String {
    (0..rows).fold(format!("{header}\n"), |text, row| text + &line(row) + "\n")
}

/// `settings` is TOML. The model has been through a file.
pub fn fit(learner: &str, settings: &str, data: &Dataset) -> TrainedModel {
    let settings: toml::Table = settings.parse().unwrap();
    let trainer =
        settings.into_iter().fold(Trainer::new(learner), |it, (key, value)| it.set(&key, value));
    let model = trainer.on(&Device::cpu()).fit_dataset(data).unwrap();
    TrainedModel::from_bytes(&model.to_bytes().unwrap()).unwrap().on(&Device::cpu())
}

/// Each row's number, or its class's.
pub fn answers(model: &TrainedModel, data: &Dataset) -> Vec<f64> {
    match model.predict_table(data.rows.x.clone(), Outputs::default()).unwrap() {
        Prediction::Classes { labels, .. } => labels.into_iter().map(Into::into).collect(),
        Prediction::Values(values) => values,
    }
}

/// Each row's probability of one class.
pub fn shares(model: &TrainedModel, data: &Dataset, class: usize) -> Vec<f64> {
    match model.predict_table(data.rows.x.clone(), Outputs::with_probabilities(true)).unwrap() {
        Prediction::Classes { probabilities: Some(all), .. } => all.column(class).to_vec(),
        other => panic!("{other:?}"),
    }
}

pub fn accuracy(model: &TrainedModel, data: &Dataset) -> f64 {
    let bakeoff::base::Target::Classes { labels, .. } = &data.rows.y else { panic!("no classes") };
    let right =
        answers(model, data).into_iter().zip(labels.iter()).filter(|it| it.0 == f64::from(*it.1));
    right.count() as f64 / labels.len() as f64
}

/// The rows of the explanation's table of this title.
pub fn table(model: &TrainedModel, title: &str) -> Vec<Vec<Cell>> {
    match model.explain().into_iter().find(|section| section.title == title).unwrap().body {
        Body::Table { rows, .. } => rows,
        other => panic!("{other:?}"),
    }
}

/// The number beside `name` in that table.
pub fn fact(model: &TrainedModel, title: &str, name: &str) -> f64 {
    match table(model, title).into_iter().find(|row| row[0] == name.into()).unwrap()[1] {
        Cell::Number(number) => number,
        Cell::Count(count) => count as f64,
        Cell::Text(_) => panic!("{name} is no number"),
    }
}

pub fn rules(model: &TrainedModel) -> String {
    let of = |body| {
        if let Body::Tree(tree) = body { Some(bakeoff::report::tree::rules(&tree)) } else { None }
    };
    model.explain().into_iter().find_map(|section| of(section.body)).unwrap()
}
