//! Runs a plan: every group of candidates on every data set.

use serde::{Deserialize, Serialize};

use super::bench::{Bench, work_of_fit};
use super::fitter::{Fitter, Split};
use super::review::Review;
use super::sheet::{Sheet, splits};
use super::store::Store;
use super::{DataSummary, Entry, Folder, Overall, Plan, PlannedData, Summary, Timing};
use crate::base::split::Folds;
use crate::base::{Error, Result};
use crate::data::{Dataset, Labelled};
use crate::device::{Counters, Device};
use crate::metrics::Metric;
use crate::solvers::Watcher;

/// Told how a run is going. `()` listens to nothing.
pub trait Progress: Sync {
    /// A group of candidates starts on a data set.
    fn start(&self, _data: &str, _model: &str) {}
    /// Some fits have ended: `work` of [`Plan::work`].
    fn advance(&self, _work: u64) {}
    /// There is something that the user should know about a data set.
    fn notice(&self, _data: &str, _text: &str) {}
    /// What the fits tell of their epochs.
    fn watcher(&self) -> Watcher {
        Watcher::default()
    }
}

impl Progress for () {}

impl Plan<'_> {
    /// The size of the whole run, in the units of [`Progress::advance`].
    pub fn work(&self) -> u64 {
        let of_data = |data: &PlannedData| work_of_fit(data.cells) * data.folds() as u64;
        self.fits_per_fold() as u64 * self.data.iter().map(of_data).sum::<u64>()
    }

    /// Does the fits that the store in `folder` lacks, scores every candidate, and stages the
    /// out-of-fold predictions.
    pub fn run(
        mut self,
        device: &Device,
        folder: &Folder,
        progress: &dyn Progress,
    ) -> Result<Summary> {
        let (device, store) =
            (&self.budgeted(device)?, &Store::open(&Folder::store_in(folder.path()))?);
        let (mut scored, mut reused) = (Scored::default(), 0);
        self.each_data(|plan, mut turn| {
            turn.note_scoring(progress);
            let keys =
                plan.candidates.iter().flat_map(|it| turn.sheet.keys(it, plan.experiment, store));
            reused += keys.filter(|&key| store.has(key)).count();
            plan.fit(&turn, &|_, _| true, device, store, progress)?;
            scored.add(plan, &turn, store, folder)
        })?;
        Ok(Summary { reused, ..scored.summary(&self, Effort::of(&self, device), device) })
    }

    /// `device` with the memory that the data leaves, or the refusal of a plan that does not fit.
    pub(super) fn budgeted(&self, device: &Device) -> Result<Device> {
        let need = self.need();
        need.check(device.memory()).map(|()| device.within(device.memory() - need.data))
    }

    /// Visits each data set while it is loaded.
    pub(super) fn each_data(
        &mut self,
        mut visit: impl FnMut(&Self, Turn<'_>) -> Result<()>,
    ) -> Result<()> {
        for (index, planned) in std::mem::take(&mut self.data).into_iter().enumerate() {
            let PlannedData { summary, repeats, loaded, .. } = planned;
            let dataset = &loaded.map_or_else(|| self.reload(index, &summary, &repeats), Ok)?;
            let splits = &splits(&repeats, self.experiment.seed);
            let sheet = Sheet::new(summary, dataset, &repeats, splits);
            visit(self, Turn { index, dataset, splits, sheet })?;
        }
        Ok(())
    }

    /// Does those of a data set's fits that the store lacks, and that `is_own` claims by the
    /// candidate's place and the fold.
    pub(super) fn fit(
        &self,
        Turn { dataset, splits, sheet, .. }: &Turn<'_>,
        is_own: &(dyn Fn(usize, usize) -> bool + Sync),
        device: &Device,
        store: &Store,
        progress: &dyn Progress,
    ) -> Result<()> {
        let Self { experiment, candidates, groups, .. } = self;
        let fitter = Fitter {
            dataset,
            tested: &dataset.test.as_ref().unwrap_or(&dataset.rows).x,
            outputs: sheet.layout.outputs(),
            limit: experiment.time_limit(),
            device: device.clone(),
            watcher: progress.watcher(),
        };
        Bench { experiment, candidates, is_own, sheet, splits, fitter, store, progress }
            .fit_all(groups)
    }

    fn reload(&mut self, index: usize, planned: &DataSummary, folds: &[Folds]) -> Result<Dataset> {
        let dataset = self.load(index)?;
        let has_test_rows = |test: &Labelled| test.y.rows() == folds[0].test(0).len();
        let y = &dataset.rows.y;
        if (y.rows(), y.task()) != (planned.rows, planned.task)
            || !dataset.test.as_ref().is_none_or(has_test_rows)
        {
            return Err(Error::failed(format!("{} changed during the run", planned.name)));
        }
        Ok(dataset)
    }
}

/// One data set, loaded and split.
pub(super) struct Turn<'a> {
    /// Its place in the plan.
    pub index: usize,
    pub dataset: &'a Dataset,
    pub splits: &'a [Split<'a>],
    pub sheet: Sheet,
}

impl Turn<'_> {
    /// Tells of the metrics that its folds cannot bear.
    pub fn note_scoring(&mut self, progress: &dyn Progress) {
        for notice in scoring_notices(&self.sheet) {
            progress.notice(&self.sheet.summary.name, &notice);
            self.sheet.summary.notices.push(notice);
        }
    }
}

/// What one process has spent.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Effort {
    pub seconds: Timing,
    pub gpu: Counters,
    pub fallback: Option<String>,
}

impl Effort {
    pub fn of(plan: &Plan<'_>, device: &Device) -> Self {
        let seconds =
            Timing { load: plan.load_seconds, total: plan.started.elapsed().as_secs_f64() };
        Self { seconds, gpu: device.counters(), fallback: device.fallback_reason() }
    }
}

/// The results of the data sets so far.
#[derive(Default)]
pub(super) struct Scored {
    data: Vec<DataSummary>,
    results: Vec<Entry>,
    baselines: Vec<Entry>,
}

impl Scored {
    /// Scores a data set whose fits are all in `store`, and stages its predictions.
    pub fn add(
        &mut self,
        plan: &Plan<'_>,
        turn: &Turn<'_>,
        store: &Store,
        folder: &Folder,
    ) -> Result<()> {
        let review = Review {
            experiment: plan.experiment,
            sheet: &turn.sheet,
            schema: &turn.dataset.schema,
            store,
        };
        let (summary, baseline, entries) = review.score(folder)?;
        self.data.push(summary);
        self.baselines.push(baseline);
        self.results.extend(entries);
        Ok(())
    }

    pub fn summary(
        self,
        plan: &Plan<'_>,
        Effort { seconds, gpu, fallback }: Effort,
        device: &Device,
    ) -> Summary {
        let Self { data, results, baselines } = self;
        let on_gpu = results.iter().map(|entry| &entry.device).find(|it| it.kind == "gpu");
        Summary {
            format: Summary::FORMAT,
            version: env!("CARGO_PKG_VERSION").into(),
            seed: plan.experiment.seed,
            device: on_gpu.cloned().unwrap_or_else(|| device.used()),
            fallback,
            gpu,
            seconds,
            reused: 0,
            overall: Overall::across(&data),
            data,
            results,
            baselines,
        }
    }
}

fn scoring_notices(Sheet { layout, .. }: &Sheet) -> Vec<String> {
    let is_undefined = |metric| !layout.repeats().any(|rows| layout.truth.defines(metric, rows));
    let (undefined, mut pooled): (Vec<Metric>, Vec<Metric>) =
        layout.metrics.iter().partition(|&&metric| is_undefined(metric));
    pooled.retain(|metric| layout.pooled.contains(metric));
    let cases = [
        (pooled, "computed on each repeat's pooled predictions, as some folds are too small"),
        (undefined, "undefined, as the test rows' target does not vary"),
    ];
    let notice = |(metrics, why): (Vec<Metric>, &str)| {
        let names: Vec<String> = metrics.iter().map(Metric::to_string).collect();
        let verb = if names.len() == 1 { "is" } else { "are" };
        (!names.is_empty()).then(|| format!("{} {verb} {why}", names.join(", ")))
    };
    cases.into_iter().filter_map(notice).collect()
}
