//! `bakeoff train`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use clap::Args;
use indicatif::ProgressBar;

use super::compute::Compute;
use super::console;
use crate::base::{Error, Result};
use crate::data::{self, Batches, Dataset, Source};
use crate::device::{Choice, Device};
use crate::experiment::Winner;
use crate::learners::Context;
use crate::pipeline::{TrainedModel, Trainer, Update, keys, threshold_notice};
use crate::report::terminal;
use crate::report::text::settings_line;

#[derive(Args)]
pub struct Train {
    /// The training data, or `-` for standard input
    #[arg(value_name = "DATA", required_unless_present = "from")]
    file: Option<PathBuf>,
    /// The learner; `bakeoff learners` lists them
    #[arg(long, short, required_unless_present = "from")]
    learner: Option<String>,
    /// A setting. VALUE is TOML, and a bare word is a string
    #[arg(long, value_name = "KEY=VALUE", value_parser = keys::assignment)]
    set: Vec<(String, toml::Value)>,
    /// In place of DATA and a learner: the results folder whose winner is to be fitted
    #[arg(long, value_name = "DIR", conflicts_with_all = ["file", "learner", "set", "Source"])]
    from: Option<PathBuf>,
    /// With --from: the data set, if the experiment has several
    #[arg(long, value_name = "NAME", conflicts_with = "file")]
    data: Option<String>,
    /// With --from: this model in place of the winner
    #[arg(long, value_name = "NAME", conflicts_with = "file")]
    model: Option<String>,
    /// The seed of every random choice [default: 1, or the experiment's]
    #[arg(long)]
    seed: Option<u64>,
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
        check_model_path(&self.output)?;
        if let Some(folder) = &self.from {
            let winner = Winner::find(folder, self.data.as_deref(), self.model.as_deref())?;
            let device = self.compute.open(winner.experiment.device)?;
            let dataset = winner.load(device.memory())?;
            let seed = self.seed.unwrap_or(winner.experiment.seed);
            let mut chosen = String::new();
            let status = self.fit(&winner.model, &dataset, None, device, seed, |context| {
                let (model, settings) = winner.fit(&dataset, context)?;
                chosen = settings_line(&settings);
                Ok(model)
            })?;
            if !chosen.is_empty() {
                console::notice(&format!("tuning chose {chosen}"));
            }
            return Ok(status);
        }
        let device = self.compute.open(Choice::Auto)?;
        let (learner, seed) = (self.learner.as_deref().unwrap_or_default(), self.seed.unwrap_or(1));
        let set = |trainer: Trainer, (key, value): &(String, toml::Value)| {
            trainer.set(key, value.clone())
        };
        let recipe = self.set.iter().fold(Trainer::new(learner), set).recipe()?;
        let source = Source {
            path: self.file.clone(),
            most_bytes: Some(device.memory()),
            ..self.reading.clone()
        };
        let (dataset, rest) = match recipe.streams() {
            true => data::load_start(&source, recipe.only_task(), seed)?,
            false => (data::load(&source, recipe.only_task(), seed)?, None),
        };
        self.fit(learner, &dataset, rest, device, seed, |it| {
            TrainedModel::fit(&recipe, &dataset, it)
        })
    }

    /// `rest` has the rows that follow those of `dataset`, if they are to be streamed.
    fn fit(
        &self,
        name: &str,
        dataset: &Dataset,
        mut rest: Option<Batches>,
        device: Device,
        seed: u64,
        fit: impl FnOnce(&Context) -> Result<TrainedModel>,
    ) -> Result<ExitCode> {
        dataset.notices.iter().for_each(|text| console::notice(text));
        let (start, line) = (Instant::now(), ProgressBar::new_spinner());
        let context = Context { device, seed, watcher: console::epochs_on(&line) };
        let model = fit(&context).and_then(|model| match &mut rest {
            Some(rest) => model.finish(rest, &context),
            None => Ok((model, Update::default())),
        });
        line.finish_and_clear();
        let (model, streamed) = model?;
        let later = rest.iter().flat_map(Batches::notices);
        later
            .filter(|text| !dataset.notices.contains(text))
            .for_each(|text| console::notice(&text));
        model.save(&self.output)?;
        if model.recipe().has_any_threshold() {
            threshold_notice(model.schema()).iter().for_each(|text| console::notice(text));
        }
        if let Some(reason) = model.unconverged() {
            console::notice(&format!("the fit did not converge: {reason}"));
        }
        console::fallback(&context.device);
        console::aside(&format!(
            "Fitted {name} in {:.2} s on {}. The model is in {}",
            start.elapsed().as_secs_f64(),
            terminal::dataset(dataset.rows.y.rows() + streamed.rows, model.schema()),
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
