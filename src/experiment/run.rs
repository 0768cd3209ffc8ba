//! Runs a plan: every group of candidates on every data set.

use super::bench::{Bench, work_of_fit};
use super::fitter::Fitter;
use super::review::Review;
use super::sheet::{Sheet, splits};
use super::store::Store;
use super::{DataSummary, Folder, Overall, Plan, PlannedData, Summary, Timing};
use crate::base::split::Folds;
use crate::base::{Error, Result};
use crate::data::{Dataset, Labelled};
use crate::device::Device;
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
        let (experiment, store) = (self.experiment, &Store::open(&folder.store())?);
        let (mut data, mut results, mut baselines) = (Vec::new(), Vec::new(), Vec::new());
        let mut reused = 0;
        for (index, planned) in std::mem::take(&mut self.data).into_iter().enumerate() {
            let PlannedData { summary, repeats, loaded, .. } = planned;
            let dataset = &loaded.map_or_else(|| self.reload(index, &summary, &repeats), Ok)?;
            let splits = &splits(&repeats, experiment.seed);
            let mut sheet = Sheet::new(summary, dataset, &repeats, splits);
            for notice in scoring_notices(&sheet) {
                progress.notice(&sheet.summary.name, &notice);
                sheet.summary.notices.push(notice);
            }
            let keys = self.candidates.iter().flat_map(|it| sheet.keys(it, experiment));
            reused += keys.filter(|&key| store.has(key)).count();

            let fitter = Fitter {
                dataset,
                tested: &dataset.test.as_ref().unwrap_or(&dataset.rows).x,
                outputs: sheet.layout.outputs(),
                limit: experiment.time_limit(),
                device,
                watcher: progress.watcher(),
            };
            let bench = Bench { experiment, sheet: &sheet, splits, fitter, store, progress };
            for group in &self.groups {
                bench.fit(&group.iter().map(|&it| self.candidates[it]).collect::<Vec<_>>())?;
            }
            let review = Review { experiment, sheet: &sheet, schema: &dataset.schema, store };
            let (summary, baseline, entries) = review.score(folder)?;
            data.push(summary);
            baselines.push(baseline);
            results.extend(entries);
        }
        let on_gpu = results.iter().map(|entry| &entry.device).find(|it| it.kind == "gpu");
        Ok(Summary {
            format: Summary::FORMAT,
            version: env!("CARGO_PKG_VERSION").into(),
            seed: experiment.seed,
            device: on_gpu.cloned().unwrap_or_else(|| device.used()),
            fallback: device.fallback_reason(),
            gpu: device.counters(),
            seconds: Timing {
                load: self.load_seconds,
                total: self.started.elapsed().as_secs_f64(),
            },
            reused,
            overall: Overall::across(&data),
            data,
            results,
            baselines,
        })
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
