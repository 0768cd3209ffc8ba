//! What a run found. This is the content of `summary.json`.

use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Diagnostics, Overall, Strategy, Verdict};
use crate::base::{Error, Result, Task};
use crate::device::{Counters, Description};
use crate::learners::Seconds;
use crate::metrics::Metric;
use crate::ops::vector::length;
use crate::solvers::LossCurve;

/// A finished experiment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    /// The version of the results folder's layout: [`Summary::FORMAT`] when written.
    pub format: u32,
    /// The release that ran it.
    pub version: String,
    /// The experiment's seed.
    pub seed: u64,
    /// The GPU if any fit used it, and otherwise the CPU.
    pub device: Description,
    /// Why the GPU was given up, if it was.
    pub fallback: Option<String>,
    /// What was asked of the GPU.
    pub gpu: Counters,
    /// Wall time.
    pub seconds: Timing,
    /// How many pairs of a candidate and a fold came from the store of an earlier run.
    pub reused: usize,
    /// The comparison of the models across the data sets, if there are several of both.
    pub overall: Option<Overall>,
    /// The data sets.
    pub data: Vec<DataSummary>,
    /// One for each data set and candidate, in the file's order.
    pub results: Vec<Entry>,
    /// Each data set's majority-class or mean predictor.
    pub baselines: Vec<Entry>,
}

/// A run's wall time, in seconds.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Timing {
    /// Reading the data.
    pub load: f64,
    /// From the first read to the last score.
    pub total: f64,
}

/// A data set, and how it is scored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DataSummary {
    /// Its name, which no other in the experiment has.
    pub name: String,
    /// The kind of target.
    pub task: Task,
    /// The target column.
    pub target: String,
    /// The rows of its main file that have a target.
    pub rows: usize,
    /// Its input columns.
    pub columns: usize,
    /// The classes, in the order in which predictions number them.
    pub classes: Option<Vec<String>>,
    /// The positive class, when there are two.
    pub positive: Option<String>,
    /// How it is split, in words.
    pub split: String,
    /// What is measured. The first ranks.
    pub metrics: Vec<Metric>,
    /// The metrics that are computed on each repeat's pooled predictions instead of on each fold.
    pub pooled: Vec<Metric>,
    /// The file of its out-of-fold predictions.
    pub predictions: String,
    /// What the user should know.
    pub notices: Vec<String>,
    /// A hash of the rows as they were read.
    pub fingerprint: String,
    /// The ranking of the models, and which differences are real.
    pub verdict: Verdict,
    /// What `report.html` draws.
    #[serde(skip)]
    pub diagnostics: Diagnostics,
}

/// How a candidate's fits ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// Every fold was fitted and scored.
    Ok,
    /// Every fold was scored, but some fit stopped short of its optimum.
    Unconverged,
    /// Some fold could not be fitted, so there are no scores.
    Failed,
}

/// One candidate on one data set.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// The data set's name.
    pub data: String,
    /// The `[[model]]` table's name.
    pub model: String,
    /// That table's place in the file, from 1. The baseline has 0.
    pub table: usize,
    /// The candidate's place in the file, from 1. The baseline has 0.
    pub candidate: usize,
    /// The learner's name.
    pub learner: String,
    /// The settings that the file gives it.
    pub params: Map<String, Value>,
    /// Every setting, defaults included.
    pub settings: Map<String, Value>,
    /// How its fits ended.
    pub status: Status,
    /// Why it failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// Why some fit did not converge.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
    /// What its searches chose, if it is tuned.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tuning: Option<Tuning>,
    /// Its scores, unless it failed.
    #[serde(with = "as_map")]
    pub metrics: Vec<(Metric, Spread)>,
    /// Its time, summed over the folds.
    pub seconds: Seconds,
    /// How many candidates, itself included, shared work and split its time evenly.
    pub shared_by: usize,
    /// Where it ran.
    pub device: Description,
    /// Its scores on each fold, which `scores.csv` holds.
    #[serde(skip)]
    pub folds: Vec<FoldScores>,
}

/// The searches of one tuned candidate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tuning {
    /// How they searched.
    pub search: Strategy,
    /// How many combinations each tried.
    pub trials: usize,
    /// The settings that each fold chose.
    pub chosen: Vec<Map<String, Value>>,
    /// Why some combination could not be scored, if one could not.
    pub failure: Option<String>,
}

/// A metric over the folds, or over the repeats if it is pooled.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spread {
    /// The mean, unless the test rows leave the metric undefined.
    pub mean: Option<f64>,
    /// The sample standard deviation, which is zero for a single score.
    pub std: Option<f64>,
    /// How many scores there are.
    pub count: usize,
}

/// One candidate on one fold.
#[derive(Clone, Debug, PartialEq)]
pub struct FoldScores {
    /// The repeat, from 1.
    pub repeat: usize,
    /// The fold within it, from 1.
    pub fold: usize,
    /// The number of test rows.
    pub rows: usize,
    /// Each of the data set's metrics, where it has a value.
    pub scores: Vec<Option<f64>>,
    /// What the fold took.
    pub seconds: Seconds,
    /// The fit's losses epoch by epoch, which `losses.csv` holds.
    pub curves: Vec<LossCurve>,
}

impl Summary {
    /// The version of the results folder's layout that this release writes.
    pub const FORMAT: u32 = 1;

    /// The name of its file in a results folder.
    pub const FILE: &str = "summary.json";

    /// Reads the summary of a results folder.
    pub fn read(folder: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Head {
            format: u32,
        }
        let path = folder.join(Self::FILE);
        let text = std::fs::read_to_string(&path).map_err(|cause| Error::reading(&path, cause))?;
        if serde_json::from_str(&text).is_ok_and(|head: Head| head.format > Self::FORMAT) {
            return Err(Error::reading(&path, "a newer release of bakeoff wrote it"));
        }
        let summary: Self =
            serde_json::from_str(&text).map_err(|cause| Error::reading(&path, cause))?;
        let is_whole = |data: &DataSummary| {
            let is_listed = |it: &super::Contender| summary.entry(data, it.candidate).is_some();
            !data.metrics.is_empty() && data.verdict.ranking.iter().all(is_listed)
        };
        match summary.data.iter().all(is_whole) {
            true => Ok(summary),
            false => Err(Error::reading(&path, "parts of it are missing")),
        }
    }

    /// A data set's entries in the file's order, without the baseline.
    pub fn entries<'a>(&'a self, data: &'a DataSummary) -> impl Iterator<Item = &'a Entry> + Clone {
        self.results.iter().filter(|entry| entry.data == data.name)
    }

    /// A data set's entry for the candidate with this number.
    pub fn entry(&self, data: &DataSummary, candidate: usize) -> Option<&Entry> {
        let mut all = self.baselines.iter().chain(&self.results);
        all.find(|entry| entry.candidate == candidate && entry.data == data.name)
    }

    /// Whether any candidate failed.
    pub fn has_failures(&self) -> bool {
        self.results.iter().any(|entry| entry.status == Status::Failed)
    }
}

impl Entry {
    /// The mean of a metric, if it has one.
    pub fn mean(&self, metric: Metric) -> Option<f64> {
        self.metrics.iter().find(|(scored, _)| *scored == metric)?.1.mean
    }
}

impl Spread {
    pub(super) fn of(scores: impl Iterator<Item = f64>) -> Self {
        let scores: Vec<f64> = scores.collect();
        let count = scores.len();
        let mean = (count > 0).then(|| scores.iter().sum::<f64>() / count as f64);
        let std = mean.map(|mean| {
            let distance = length(scores.iter().map(|score| score - mean));
            distance / ((count - 1).max(1) as f64).sqrt()
        });
        Self { mean, std, count }
    }
}

/// TOML as JSON, which has no infinity and spells it `"inf"`.
pub(crate) fn to_json(table: &toml::Table) -> Map<String, Value> {
    fn convert(value: &toml::Value) -> Value {
        match value {
            toml::Value::Float(number) if !number.is_finite() => number.to_string().into(),
            toml::Value::Array(items) => items.iter().map(convert).collect(),
            toml::Value::Table(table) => to_json(table).into(),
            other => serde_json::json!(other),
        }
    }
    table.iter().map(|(key, value)| (key.clone(), convert(value))).collect()
}

/// Pairs as a JSON object that keeps their order.
mod as_map {
    use serde::de::{Error, IntoDeserializer};
    use serde::{Deserialize, Deserializer, Serializer};

    use super::{Map, Metric, Spread, Value};

    pub fn serialize<S: Serializer>(pairs: &[(Metric, Spread)], to: S) -> Result<S::Ok, S::Error> {
        to.collect_map(pairs.iter().copied())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(
        from: D,
    ) -> Result<Vec<(Metric, Spread)>, D::Error> {
        let pair = |(key, value): (String, Value)| {
            let metric = Metric::deserialize(IntoDeserializer::<D::Error>::into_deserializer(key))?;
            Ok((metric, Spread::deserialize(value).map_err(D::Error::custom)?))
        };
        Map::deserialize(from)?.into_iter().map(pair).collect()
    }
}
