//! `bakeoff predict`, `evaluate` and `update`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Args, ValueEnum};

use super::compute::Compute;
use super::console;
use crate::base::{Error, Result, counted, hold_file, replace_file};
use crate::data::{Batches, Source};
use crate::device::{Choice, Device};
use crate::learners::{Context, Outputs};
use crate::metrics::Metric;
use crate::pipeline::TrainedModel;
use crate::report::predictions::Answers;
use crate::report::terminal;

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
    /// Adds the stored cases behind each answer, for `knn` and `case_based`
    #[arg(long)]
    explain: bool,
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
        let answers = Answers::new(&model, Outputs::with_probabilities(self.proba), self.explain)?;
        match &output {
            Some(path) => replace_file(path, |file| {
                let mut write = |text: &[u8]| {
                    file.write_all(text).map(|()| true).map_err(|cause| Error::writing(path, cause))
                };
                answers.write(&mut batches, &mut write).map(drop)
            })?,
            None if !answers.write(&mut batches, &mut console::print_bytes)? => {
                return Ok(ExitCode::SUCCESS);
            }
            None => {}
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

#[derive(Args)]
pub struct Update {
    #[command(flatten)]
    inputs: Inputs,
}

impl Update {
    pub fn run(self) -> Result<ExitCode> {
        let Inputs { model: path, data, reading, compute } = self.inputs;
        let context = Context::new(compute.open(Choice::Auto)?, 1);
        let _turn = hold_file(&path);
        let model = TrainedModel::load(&path)?;
        model.check_updatable().map_err(|error| error.at(path.display()))?;
        let source = Source { path: Some(data.clone()), ..reading };
        let mut batches = Batches::growing(&source, model.schema())?;
        let (model, update) = model.update(&mut batches, &context)?;
        batches.notices().iter().for_each(|text| console::notice(text));
        if update.rows == 0 {
            return Err(Error::input("it has no rows to learn from").at(data.display()));
        }
        model.save(&path)?;
        console::fallback(&context.device);
        let counts: String =
            update.counts.iter().map(|(count, fate)| format!(", {count} {fate}")).collect();
        console::aside(&format!(
            "Updated {}: {} given{counts}",
            path.display(),
            counted(update.rows, "row")
        ));
        Ok(ExitCode::SUCCESS)
    }
}

fn finish(batches: &Batches, device: &Device) -> Result<ExitCode> {
    batches.notices().iter().for_each(|text| console::notice(text));
    console::fallback(device);
    Ok(ExitCode::SUCCESS)
}
