//! The best model of a finished experiment, fitted on all rows.

use std::path::Path;

use serde_json::{Map, Value};

use super::fitter::Fitter;
use super::results::to_json;
use super::store::Key;
use super::tuning::Tuner;
use super::{Candidate, DataSummary, Experiment, Folder, Summary};
use crate::base::{Error, Result, unknown};
use crate::data::{self, Dataset, Source};
use crate::learners::{Context, Outputs};
use crate::pipeline::TrainedModel;

/// One candidate of a results folder, with its data set.
#[derive(Debug)]
pub struct Winner {
    /// The name of its `[[model]]` table.
    pub model: String,
    /// The experiment.
    pub experiment: Experiment,
    candidate: Candidate,
    source: Source,
    summary: DataSummary,
}

impl Winner {
    /// The best candidate of the table called `model`, or of any, on the set called `data`, which
    /// may be left out if there is only one.
    pub fn find(folder: &Path, data: Option<&str>, model: Option<&str>) -> Result<Self> {
        let mut sets = Summary::read(folder)?.data;
        let experiment = Experiment::read(&folder.join(Folder::RESOLVED))?;
        let names = || sets.iter().map(|set| set.name.as_str());
        let index = match data {
            Some(name) => {
                names().position(|it| it == name).ok_or_else(|| unknown("data set", name, names()))
            }
            None if sets.len() == 1 => Ok(0),
            None => Err(format!(
                "choose a data set with --data: {}",
                names().collect::<Vec<_>>().join(", ")
            )),
        };
        let summary = sets.swap_remove(index.map_err(Error::input)?);

        let mut ranking = summary.verdict.ranking.iter().filter(|it| it.candidate > 0);
        let labels = || experiment.models.iter().map(|table| table.label.as_str());
        let best =
            ranking.find(|it| model.is_none_or(|name| it.model == name)).ok_or_else(|| {
                Error::input(match model {
                    Some(name) if labels().all(|it| it != name) => unknown("model", name, labels()),
                    Some(name) => format!("{name} has no score on {}", summary.name),
                    None => format!("no model has a score on {}", summary.name),
                })
            })?;
        let candidate = experiment
            .candidates()
            .nth(best.candidate - 1)
            .filter(|it| best.model.starts_with(&it.model));
        let source = experiment.data.iter().find(|source| source.name() == summary.name);
        let (Some(candidate), Some(source)) = (candidate.cloned(), source) else {
            let files = format!("{} and {}", Folder::RESOLVED, Summary::FILE);
            return Err(
                Error::input(format!("{files} are not of the same run")).at(folder.display())
            );
        };

        if source.reads_stdin() {
            let message =
                "the experiment read standard input; give its data and settings to `train` itself";
            return Err(Error::input(message).at(folder.display()));
        }
        let source = Source { task: Some(summary.task), ..source.clone() };
        Ok(Self { model: best.model.clone(), experiment, candidate, source, summary })
    }

    /// Reads its rows afresh, unless they would take more than `memory` bytes.
    pub fn load(&self, memory: u64) -> Result<Dataset> {
        let Self { experiment, source, summary, .. } = self;
        let source = Source { most_bytes: Some(memory), ..source.clone() };
        let mut dataset = data::load(&source, None, experiment.seed)?;
        if Key::of_data(&dataset).hex() != summary.fingerprint {
            dataset.notices.push(format!("{} has changed since the experiment ran", summary.name));
        }
        if summary.verdict.ranking[0].candidate == 0 {
            dataset.notices.push("the baseline ranked above every model".into());
        }
        Ok(dataset)
    }

    /// Fits it on all the main rows, on which its `tune` is first searched once more. The model comes
    /// with the settings that the search chose.
    pub fn fit(
        &self,
        dataset: &Dataset,
        context: &Context,
    ) -> Result<(TrainedModel, Map<String, Value>)> {
        let Self { candidate, experiment, .. } = self;
        let Some(search) = &candidate.search else {
            return Ok((TrainedModel::fit(&candidate.recipe, dataset, context)?, Map::new()));
        };
        let fitter = &Fitter {
            dataset,
            tested: &dataset.rows.x,
            outputs: Outputs::default(),
            limit: experiment.time_limit(),
            device: context.device.clone(),
            watcher: context.watcher.clone(),
        };
        let (evaluation, metric) = (&experiment.evaluation, self.summary.metrics[0]);
        let tuner =
            Tuner { fitter, candidate, search, evaluation, metric, store: None, advance: &drop };
        let rows: Vec<u32> = (0..dataset.rows.y.rows() as u32).collect();
        let choice = tuner.choose(&rows, context.seed, Key::default())?;
        let (chosen, _) = choice.map_err(|failure| Error::failed(failure.message))?;
        let told = to_json(&chosen);
        Ok((TrainedModel::fit(&candidate.recipe_with(chosen)?, dataset, context)?, told))
    }
}
