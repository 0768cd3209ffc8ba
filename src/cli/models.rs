//! `bakeoff train`, `predict` and `evaluate`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use clap::{Args, ValueEnum};
use indicatif::ProgressBar;

use super::compute::Compute;
use super::console;
use crate::base::{Error, Result, replace_file};
use crate::data::{self, Batches, Source};
use crate::device::{Choice, Device};
use crate::learners::Outputs;
use crate::metrics::Metric;
use crate::pipeline::{TrainedModel, Trainer, keys};
use crate::report::{predictions, terminal};

#[derive(Args)]
pub struct Train {
    /// The training data, or `-` for standard input
    data: PathBuf,
    /// The learner; `bakeoff learners` lists them
    #[arg(long, short)]
    learner: String,
    /// A setting. VALUE is TOML, and a bare word is a string
    #[arg(long, value_name = "KEY=VALUE", value_parser = keys::assignment)]
    set: Vec<(String, toml::Value)>,
    /// The seed of every random choice
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// The model file to write
    #[arg(long, short, value_name = "MODEL")]
    output: PathBuf,
    #[command(flatten)]
    reading: Source,
    #[command(flatten)]
    compute: Compute,
}

impl Train {
    pub fn run(self) -> Result<ExitCode> {
        let set = |trainer: Trainer, (key, value): (String, _)| trainer.set(&key, value);
        let trainer = self.set.into_iter().fold(Trainer::new(&self.learner), set).seed(self.seed);
        let recipe = trainer.recipe()?;
        check_model_path(&self.output)?;
        let device = self.compute.open(Choice::Auto)?;
        let source = Source { path: Some(self.data), ..self.reading };
        let dataset = data::load(&source, recipe.only_task(), self.seed)?;
        dataset.notices.iter().for_each(|text| console::notice(text));

        let start = Instant::now();
        let line = ProgressBar::new_spinner();
        let model = trainer.on(&device).watched_by(console::epochs_on(&line)).fit_dataset(&dataset);
        line.finish_and_clear();
        let model = model?;
        model.save(&self.output)?;
        if let Some(reason) = model.unconverged() {
            console::notice(&format!("the fit did not converge: {reason}"));
        }
        console::fallback(&device);
        console::aside(&format!(
            "Fitted {} in {:.2} s on {}. The model is in {}",
            self.learner,
            start.elapsed().as_secs_f64(),
            terminal::dataset(&dataset),
            self.output.display()
        ));
        Ok(ExitCode::SUCCESS)
    }
}

/// Refuses, before a long fit, a place where the model cannot go or would destroy something else.
fn check_model_path(path: &Path) -> Result<()> {
    let is_folder = |folder: &Path| folder.as_os_str().is_empty() || folder.is_dir();
    let holds_something = path.metadata().is_ok_and(|it| it.is_file() && it.len() > 0);
    let problem = if path.is_dir() {
        "it is a folder"
    } else if !path.parent().is_some_and(is_folder) {
        "its folder does not exist"
    } else if holds_something && !TrainedModel::is_model_file(path) {
        "it would replace a file that is not a model"
    } else {
        return Ok(());
    };
    Err(Error::input(format!("cannot save the model as {}: {problem}", path.display())))
}

/// A saved model and the rows to give it.
#[derive(Args)]
struct Inputs {
    /// The model file
    model: PathBuf,
    /// The data, or `-` for standard input. Columns are matched by name
    data: PathBuf,
    #[command(flatten)]
    reading: Source,
    #[command(flatten)]
    compute: Compute,
}

impl Inputs {
    fn open(self, with_target: bool) -> Result<(TrainedModel, Batches, Device)> {
        let device = self.compute.open(Choice::Auto)?;
        let mut model = TrainedModel::load(&self.model)?.on(&device);
        if let Some(class) = &self.reading.positive {
            model = model.with_positive(class)?;
        }
        let source = Source { path: Some(self.data), ..self.reading };
        let batches = Batches::open(&source, model.schema(), with_target)?;
        Ok((model, batches, device))
    }
}

#[derive(Args)]
pub struct Predict {
    /// Adds a column `p_CLASS` with each class's probability
    #[arg(long)]
    proba: bool,
    /// The CSV file to write [default: standard output]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    inputs: Inputs,
}

impl Predict {
    pub fn run(self) -> Result<ExitCode> {
        let output = self.output.filter(|path| path != Path::new("-"));
        let inputs = [&self.inputs.model, &self.inputs.data].map(|path| path.canonicalize().ok());
        if let Some(path) = output.as_ref().and_then(|path| path.canonicalize().ok())
            && path.is_file()
            && inputs.contains(&Some(path.clone()))
        {
            return Err(Error::input(format!(
                "the output would replace the input {}",
                path.display()
            )));
        }
        let (model, mut batches, device) = self.inputs.open(false)?;
        let outputs = Outputs::with_probabilities(self.proba);
        model.check_outputs(outputs)?;

        let classes = model.classes();
        let rows = (&mut batches)
            .map(|batch| Ok(predictions::rows(classes, &model.predict_table(batch?.x, outputs)?)));
        let mut parts = std::iter::once(Ok(predictions::header(classes, outputs))).chain(rows);
        match &output {
            Some(path) => replace_file(path, |file| {
                parts.try_for_each(|part: Result<Vec<u8>>| {
                    file.write_all(&part?).map_err(|cause| Error::writing(path, cause))
                })
            })?,
            None => {
                for part in parts {
                    if !console::print_bytes(&part?)? {
                        return Ok(ExitCode::SUCCESS);
                    }
                }
            }
        }
        finish(&batches, &device)
    }
}

#[derive(Args)]
pub struct Evaluate {
    /// What to measure [default: every metric of the model's task]
    #[arg(long, value_delimiter = ',', hide_possible_values = true)]
    metrics: Vec<Metric>,
    /// Prints a JSON object from metric to score
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    inputs: Inputs,
}

impl Evaluate {
    pub fn run(self) -> Result<ExitCode> {
        let (model, mut batches, device) = self.inputs.open(true)?;
        let mut metrics = self.metrics;
        if metrics.is_empty() {
            metrics.extend(Metric::value_variants().iter().filter(|it| it.task() == model.task()));
        }
        let scores = model.score_batches(&mut batches, &metrics)?;
        let scores: Vec<_> = metrics.into_iter().zip(scores).collect();
        console::print(&if self.json {
            terminal::scores_json(&scores)
        } else {
            terminal::scores(&scores)
        })?;
        finish(&batches, &device)
    }
}

fn finish(batches: &Batches, device: &Device) -> Result<ExitCode> {
    batches.notices().iter().for_each(|text| console::notice(text));
    console::fallback(device);
    Ok(ExitCode::SUCCESS)
}
