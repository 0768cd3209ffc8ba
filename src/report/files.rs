//! The files of a results folder, beside the predictions.

use std::io::Write;

use super::text::{settings_line, spreadsheet_safe};
use crate::base::{Error, Result};
use crate::experiment::{Folder, Status, Summary};
use crate::metrics::Metric;

/// The name of the HTML report.
pub(crate) const REPORT: &str = "report.html";
const SCORES: &str = "scores.csv";
const LOSSES: &str = "losses.csv";

/// The names of the files that [`write()`] writes.
pub const NAMES: [&str; 5] = [Summary::FILE, REPORT, SCORES, LOSSES, Folder::RESOLVED];

/// Stages the summary, the report, the scores, any loss curves and the `resolved` experiment file.
pub fn write(folder: &Folder, summary: &Summary, resolved: &str) -> Result<()> {
    let json = serde_json::to_string_pretty(summary).expect("a summary is JSON");
    folder.write(Summary::FILE, (json + "\n").as_bytes())?;
    folder.write(Folder::RESOLVED, resolved.as_bytes())?;
    folder.write(REPORT, super::html::page(summary, resolved).as_bytes())?;
    let failure = |name| move |cause| Error::writing(&folder.path().join(name), cause);
    if summary.results.iter().flat_map(|entry| &entry.folds).any(|fold| !fold.curves.is_empty()) {
        write_losses(summary, folder.stage(LOSSES)?).map_err(failure(LOSSES))?;
    }
    write_scores(summary, folder.stage(SCORES)?).map_err(failure(SCORES))
}

/// One row for each epoch of each fit.
fn write_losses(summary: &Summary, out: impl Write) -> csv::Result<()> {
    let mut out = csv::WriterBuilder::new().has_headers(false).from_writer(out);
    let keys = ("data", "model", "candidate", "repeat", "fold");
    out.serialize((keys, "phase", "epoch", "training_loss", "validation_loss", "kept"))?;
    for entry in &summary.results {
        let [data, model] = [&entry.data, &entry.model].map(|it| spreadsheet_safe(it));
        for fold in &entry.folds {
            let fit = (&data, &model, entry.candidate, fold.repeat, fold.fold);
            for curve in &fold.curves {
                for (epoch, training) in (1..).zip(&curve.training) {
                    let losses = (training, curve.validation.get(epoch - 1));
                    out.serialize((fit, &curve.phase, epoch, losses, epoch == curve.kept))?;
                }
            }
        }
    }
    Ok(out.flush()?)
}

/// One row for each data set, candidate, repeat and fold.
fn write_scores(summary: &Summary, out: impl Write) -> csv::Result<()> {
    let mut metrics: Vec<Metric> = Vec::new();
    for &metric in summary.data.iter().flat_map(|data| &data.metrics) {
        if !metrics.contains(&metric) {
            metrics.push(metric);
        }
    }
    let mut out = csv::WriterBuilder::new().has_headers(false).from_writer(out);
    let keys = ("data", "model", "candidate", "params", "status", "repeat", "fold", "test_rows");
    out.serialize((keys, &metrics, "fit_seconds", "predict_seconds", "chosen"))?;
    for data in &summary.data {
        let places: Vec<_> =
            metrics.iter().map(|metric| data.metrics.iter().position(|it| it == metric)).collect();
        for entry in summary.entries(data) {
            let params = settings_line(&entry.params);
            let [data, model, params] =
                [&entry.data, &entry.model, &params].map(|it| spreadsheet_safe(it));
            for (index, fold) in entry.folds.iter().enumerate() {
                let chosen = entry.tuning.as_ref().map(|it| settings_line(&it.chosen[index]));
                let scores: Vec<_> = places.iter().map(|&place| fold.scores[place?]).collect();
                let candidate = (&data, &model, entry.candidate, &params, entry.status);
                let seconds = [fold.seconds.fit, fold.seconds.predict]
                    .map(|seconds| (entry.status != Status::Failed).then_some(seconds));
                out.serialize((
                    candidate,
                    fold.repeat,
                    fold.fold,
                    fold.rows,
                    scores,
                    seconds,
                    chosen,
                ))?;
            }
        }
    }
    Ok(out.flush()?)
}
