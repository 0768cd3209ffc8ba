//! Runs a plan: every group of candidates on every data set.

use rayon::prelude::*;

use super::bench::{Bench, work_of_fit};
use super::predictions::PredictionsFile;
use super::scoring::Layout;
use super::{DataSummary, Entry, Folder, Plan, PlannedData, Summary, Timing};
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
        self.candidates.len() as u64 * self.data.iter().map(of_data).sum::<u64>()
    }

    /// Fits and scores every candidate, and stages the out-of-fold predictions in `folder`.
    pub fn run(
        mut self,
        device: &Device,
        folder: &Folder,
        progress: &dyn Progress,
    ) -> Result<Summary> {
        let (mut data, mut results, mut baselines) = (Vec::new(), Vec::new(), Vec::new());
        for (index, planned) in std::mem::take(&mut self.data).into_iter().enumerate() {
            let PlannedData { mut summary, repeats, loaded, .. } = planned;
            let dataset = loaded.map_or_else(|| self.reload(index, &summary, &repeats), Ok)?;
            let (name, metrics) = (summary.name.clone(), summary.metrics.clone());
            let layout = Layout::new(&dataset, &repeats, &metrics);
            let mut file = PredictionsFile::create(folder, &summary, &layout)?;
            let (plan, dataset, repeats) = (&self, &dataset, &repeats[..]);
            let mut bench = Bench { plan, name: &name, dataset, repeats, layout, progress };

            let answers = bench.baseline();
            summary.pooled = bench.layout.choose_pooled(&answers);
            let baseline = bench.entry(None, &answers, &Device::cpu(), 1);
            for notice in scoring_notices(&summary.pooled, &baseline) {
                progress.notice(&name, &notice);
                summary.notices.push(notice);
            }
            file.add(0, &answers.prediction)?;
            baselines.push(baseline);

            let mut entries = Vec::new();
            for group in self.groups.iter().flat_map(|group| bench.parts(group)) {
                let device = device.for_job();
                let answers = bench.sweep(&group, &device);
                let members = group.members.iter().copied().zip(&answers);
                for (member, answers) in members.filter(|(_, it)| it.failure.is_none()) {
                    file.add(member + 1, &answers.prediction)?;
                }
                entries.par_extend(group.members.par_iter().zip(&answers).map(|(&member, it)| {
                    bench.entry(Some(member), it, &device, group.members.len())
                }));
            }
            file.finish()?;
            entries.sort_by_key(|entry| entry.candidate);
            results.extend(entries);
            data.push(summary);
        }
        Ok(Summary {
            format: Summary::FORMAT,
            version: env!("CARGO_PKG_VERSION").into(),
            seed: self.experiment.seed,
            device: device.used(),
            fallback: device.fallback_reason(),
            gpu: device.counters(),
            seconds: Timing {
                load: self.load_seconds,
                total: self.started.elapsed().as_secs_f64(),
            },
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

fn scoring_notices(pooled: &[Metric], baseline: &Entry) -> Vec<String> {
    let (undefined, pooled): (Vec<Metric>, Vec<Metric>) = (baseline.metrics.iter())
        .filter(|(metric, spread)| spread.mean.is_none() || pooled.contains(metric))
        .map(|(metric, _)| *metric)
        .partition(|&metric| baseline.mean(metric).is_none());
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
