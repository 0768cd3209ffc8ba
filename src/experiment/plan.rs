//! What an experiment will do: its data checked, its folds fixed and its fits grouped.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::baseline::rare_class_notice;
use super::fitter::{ANSWER_BYTES, share_work};
use super::scoring::answer_bytes;
use super::{Candidate, DataSummary, Experiment, predictions};
use crate::base::split::{Folds, Population};
use crate::base::{Error, Result, Task};
use crate::data::{self, Dataset, Outcome, Source};
use crate::learners::{Blueprint, Outputs, Size};
use crate::metrics::Metric;
use crate::pipeline::keys::Fault;
use crate::pipeline::{Need, check_classes, threshold_notice};

/// A tested row's place in its fold, its number and its outcome are held throughout.
const TESTED_ROW_BYTES: u64 = 16;

/// One data set's part of a plan.
#[derive(Debug)]
pub(crate) struct PlannedData {
    /// What it is, and how it is scored.
    pub summary: DataSummary,
    /// The folds of each repeat, which all models share.
    pub repeats: Vec<Folds>,
    /// How many cells its table stores.
    pub cells: usize,
    /// The memory that it takes when it is loaded.
    pub(super) bytes: u64,
    /// Of its largest training fold.
    pub(super) size: Size,
    /// Absent when memory was short, in which case the data is read again at its turn.
    pub(super) loaded: Option<Dataset>,
}

/// An experiment that is ready to run. Bad input has been refused before any fit starts.
#[derive(Debug)]
pub struct Plan<'a> {
    /// The experiment.
    pub(crate) experiment: &'a Experiment,
    /// Every candidate, in the file's order.
    pub(crate) candidates: Vec<&'a Candidate>,
    /// The candidates' places, grouped by the work that they share.
    pub(crate) groups: Vec<Vec<usize>>,
    /// The data sets.
    pub(crate) data: Vec<PlannedData>,
    pub(super) started: Instant,
    pub(super) load_seconds: f64,
    memory: Option<u64>,
}

impl<'a> Plan<'a> {
    /// Reads and splits every data set, and keeps as many loaded as fit in a quarter of `memory` bytes.
    pub fn new(experiment: &'a Experiment, memory: u64) -> Result<Self> {
        let mut plan = Self { memory: Some(memory), ..Self::empty(experiment) };
        let mut held = 0;
        for (index, source) in experiment.data.iter().enumerate() {
            let dataset = plan.load(index)?;
            let mut planned = plan.split(index, &dataset)?;
            held += planned.bytes;
            planned.loaded =
                (experiment.data.len() == 1 || held <= memory / 4 || source.reads_stdin())
                    .then_some(dataset);
            plan.data.push(planned);
        }
        Ok(plan)
    }

    /// The plan of an experiment whose one data set has just been read, which took `reading`.
    pub(crate) fn of_loaded(
        experiment: &'a Experiment,
        dataset: Dataset,
        reading: Duration,
    ) -> Result<Self> {
        let mut plan = Self::empty(experiment);
        (plan.started, plan.load_seconds) = (plan.started - reading, reading.as_secs_f64());
        check_classes(&dataset)?;
        let planned = plan.split(0, &dataset)?;
        plan.data.push(PlannedData { loaded: Some(dataset), ..planned });
        Ok(plan)
    }

    fn empty(experiment: &'a Experiment) -> Self {
        let candidates: Vec<&Candidate> = experiment.candidates().collect();
        let (groups, data, started) = (groups(&candidates), Vec::new(), Instant::now());
        Self { experiment, candidates, groups, data, started, load_seconds: 0.0, memory: None }
    }

    /// The names of the files that [`Plan::run`] writes.
    pub fn files(&self) -> impl Iterator<Item = &str> {
        self.data.iter().map(|data| data.summary.predictions.as_str())
    }

    /// An experiment file that repeats this one from anywhere, with its defaults written out, and
    /// with the targets, tasks and positive classes that the data settled.
    pub fn resolved(&self) -> Result<String> {
        let settled = |(source, PlannedData { summary, .. }): (&Source, &PlannedData)| Source {
            target: Some(summary.target.clone()),
            task: Some(summary.task),
            positive: summary.positive.clone().or_else(|| source.positive.clone()),
            ..source.clone()
        };
        self.experiment.resolved(self.experiment.data.iter().zip(&self.data).map(settled).collect())
    }

    /// The number of folds of all data sets.
    pub(crate) fn folds(&self) -> usize {
        self.data.iter().map(PlannedData::folds).sum()
    }

    /// How many fits there are on one fold, with those of the searches.
    pub(crate) fn fits_per_fold(&self) -> usize {
        let inner_folds = self.experiment.evaluation.inner_folds();
        self.candidates.iter().map(|it| it.fits_per_fold(inner_folds)).sum()
    }

    /// The least memory in which it can run.
    pub(crate) fn need(&self) -> Need {
        let kept: u64 = self.data.iter().filter(|it| it.loaded.is_some()).map(|it| it.bytes).sum();
        let of_data = |data: &PlannedData| {
            let tested = data.tested_rows();
            let outputs = Outputs::for_metrics(&data.summary.metrics);
            let answer = answer_bytes(data.size.outputs as usize, outputs) as f64;
            let rows = tested as f64 / data.folds() as f64;
            let fit = |group: &Vec<usize>| {
                let all = group.iter().map(|&place| self.candidates[place]);
                let own = all.map(|it| it.recipe.cost(data.size).bytes()).fold(0.0, f64::max);
                // Candidates that share work answer together, each from a score for every class.
                // The store then takes a copy.
                let answers = 2.0 * (group.len() as f64 * answer * rows).min(ANSWER_BYTES as f64);
                let scores = 8.0 * data.size.outputs * rows;
                (own + answers + scores, format!("one fit of {}", self.candidates[group[0]].model))
            };
            let scoring = (tested as f64 * (24.0 + 3.0 * answer), "scoring".into());
            let steps = self.groups.iter().map(fit).chain([scoring]);
            let (work, step) = steps.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default();
            let own = if data.loaded.is_some() { 0 } else { data.bytes };
            Need { data: kept + own + TESTED_ROW_BYTES * tested, work: work as u64, step }
        };
        self.data.iter().map(of_data).max_by_key(Need::total).unwrap_or_default()
    }

    pub(super) fn load(&mut self, index: usize) -> Result<Dataset> {
        let (experiment, start) = (self.experiment, Instant::now());
        let source = Source { most_bytes: self.memory, ..experiment.data[index].clone() };
        let dataset = data::load(&source, self.task_hint(), experiment.seed);
        self.load_seconds += start.elapsed().as_secs_f64();
        dataset.map_err(|error| experiment.data_error(index, error))
    }

    /// The task that the metrics, or else the learners, agree on.
    fn task_hint(&self) -> Option<Task> {
        let tasks: Vec<Task> = match &self.experiment.evaluation.metrics {
            Some(metrics) => metrics.iter().map(|metric| metric.task()).collect(),
            None => self.candidates.iter().filter_map(|it| it.recipe.only_task()).collect(),
        };
        tasks.first().copied().filter(|first| tasks.iter().all(|task| task == first))
    }

    fn split(&self, index: usize, dataset: &Dataset) -> Result<PlannedData> {
        let (experiment, rows) = (self.experiment, &dataset.rows);
        let (evaluation, name) = (&experiment.evaluation, experiment.data[index].name());
        let mut notices = dataset.notices.clone();
        let own_split = check_classes(dataset).and_then(|()| own_split(dataset));
        let own_split = own_split.map_err(|error| experiment.data_error(index, error))?;
        let (repeats, split) = match own_split {
            Some((folds, split)) => {
                if evaluation.chooses_split() {
                    notices.push(format!("scored on {split}, not by {}", evaluation.describe()));
                }
                (vec![folds], split)
            }
            None => {
                let population = Population { y: &rows.y, groups: rows.groups.as_deref() };
                let repeats =
                    evaluation.split(population, experiment.seed).map_err(|mut fault| {
                        fault.message += &format!(" (in {name})");
                        experiment.error(&fault.under("evaluation"))
                    })?;
                (repeats, evaluation.describe())
            }
        };
        let (classes, positive) = match &dataset.schema.outcome {
            Outcome::Classes { names, positive } => {
                (Some(names.clone()), (names.len() == 2).then(|| names[*positive as usize].clone()))
            }
            Outcome::Values => (None, None),
        };
        let has_threshold = || self.candidates.iter().any(|it| it.has_any_threshold());
        notices.extend(threshold_notice(&dataset.schema).filter(|_| has_threshold()));
        let taken: Vec<&str> = self.files().collect();
        let summary = DataSummary {
            metrics: self.metrics(&name, dataset, &mut notices)?,
            predictions: predictions::file_name(&name, &taken),
            name,
            task: rows.y.task(),
            target: dataset.schema.target.clone(),
            rows: rows.y.rows(),
            columns: rows.x.columns(),
            classes,
            positive,
            split,
            pooled: Vec::new(),
            notices,
            fingerprint: String::new(),
            verdict: Default::default(),
            diagnostics: Default::default(),
        };
        let trained = (0..repeats[0].count()).map(|fold| repeats[0].different_training_rows(fold));
        let (size, bytes) = (Size::of(dataset, trained.max().unwrap_or(0)), dataset.bytes());
        Ok(PlannedData {
            summary,
            repeats,
            cells: rows.x.stored_cells(),
            bytes,
            size,
            loaded: None,
        })
    }

    /// The chosen metrics that suit this data set.
    fn metrics(
        &self,
        name: &str,
        data: &Dataset,
        notices: &mut Vec<String>,
    ) -> Result<Vec<Metric>> {
        let (task, target) = (data.rows.y.task(), &data.schema.target);
        let Some(chosen) = &self.experiment.evaluation.metrics else {
            let mut metrics = Metric::defaults(task);
            if let Some(notice) = rare_class_notice(data, Metric::BalancedAccuracy) {
                metrics.sort_by_key(|&metric| metric != Metric::BalancedAccuracy);
                notices.push(notice);
            }
            return Ok(metrics);
        };
        let (suited, unsuited): (Vec<Metric>, _) = chosen.iter().partition(|it| it.task() == task);
        if suited.is_empty() {
            let message = format!(
                "none of them scores {task}, which `{target}` in {name} calls for; change them, or \
                 set `task`"
            );
            return Err(self.experiment.error(&Fault::of("metrics", message).under("evaluation")));
        }
        notices.extend(unsuited.iter().map(|it| format!("{it} is left out: the task is {task}")));
        Ok(suited)
    }
}

impl PlannedData {
    /// The number of folds in all repeats.
    pub fn folds(&self) -> usize {
        self.repeats.iter().map(Folds::count).sum()
    }

    fn tested_rows(&self) -> u64 {
        let of_repeat =
            |folds: &Folds| (0..folds.count()).map(|it| folds.test(it).len() as u64).sum::<u64>();
        self.repeats.iter().map(of_repeat).sum()
    }
}

/// The folds that the data brings with it, and their description.
fn own_split(dataset: &Dataset) -> Result<Option<(Folds, String)>> {
    let rows = dataset.rows.y.rows();
    if let Some(test) = &dataset.test {
        let count = test.y.rows();
        if count == 0 {
            return Err(Error::input("`test`: the file has no rows to score"));
        }
        return Ok(Some((Folds::separate(rows, count), format!("its own {count} test rows"))));
    }
    let Some(numbers) = &dataset.folds else { return Ok(None) };
    let folds = Folds::numbered(numbers);
    if folds.count() < 2 {
        return Err(Error::input("`fold`: every row is in the same fold, so none is left to fit"));
    }
    let mut fold_of_group = HashMap::new();
    let mut grouped = dataset.rows.groups.iter().flat_map(|groups| groups.iter().zip(numbers));
    let parted =
        grouped.position(|(group, fold)| *fold_of_group.entry(group).or_insert(fold) != fold);
    if let Some(row) = parted {
        let row = dataset.rows.source_rows.as_ref().map_or(row, |rows| rows[row] as usize) + 1;
        return Err(Error::input(format!(
            "`fold`: row {row} is in another fold than the earlier rows of its `group`"
        )));
    }
    let description = format!("its own {} folds", folds.count());
    Ok(Some((folds, description)))
}

/// A tuned candidate shares work within its search, and so stands alone.
fn groups(candidates: &[&Candidate]) -> Vec<Vec<usize>> {
    let (tuned, fixed): (Vec<usize>, Vec<usize>) =
        (0..candidates.len()).partition(|&place| candidates[place].search.is_some());
    let mut groups = share_work(fixed.into_iter().map(|place| (place, &candidates[place].recipe)));
    groups.extend(tuned.into_iter().map(|place| vec![place]));
    groups.sort_by_key(|group| group[0]);
    groups
}
