//! Plans, rankings and scores as text.

use std::fmt::Write;

use super::listing::{DataView, Format, Listing, description, mean_ranks};
use super::text::{columns, printable};
use crate::base::counted;
use crate::data::Schema;
use crate::experiment::{DataSummary, Plan, Summary};
use crate::metrics::Metric;

/// A data set's grids share this many lines, but each gets at least three.
const MOST_CANDIDATES: usize = 20;
const MOST_TROUBLES: usize = 10;

/// What a plan would do.
pub fn plan(plan: &Plan<'_>) -> String {
    let mut text = String::new();
    for data in &plan.data {
        let metrics: Vec<String> = data.summary.metrics.iter().map(Metric::to_string).collect();
        let _ = writeln!(text, "{}\n  scored by {}", heading(&data.summary), metrics.join(", "));
    }
    let header = ["model", "learner", "candidates"].map(String::from).to_vec();
    let models = plan.experiment.models.iter().map(|model| {
        let learner = model.candidates[0].recipe.learner.name();
        vec![model.name.clone(), learner.into(), model.candidates.len().to_string()]
    });
    let folds = plan.folds();
    format!(
        "{text}\n{}\n{} on {} make {}, in {} of shared work.\nThe least memory is {}. With more, fits run side by side and keep caches.\n",
        columns(std::iter::once(header).chain(models), [2]),
        counted(plan.candidates.len(), "candidate"),
        counted(folds, "fold"),
        counted(plan.fits_per_fold() * folds, "fit"),
        counted(plan.groups.len() * folds, "piece"),
        printable(&plan.need().to_string()),
    )
}

/// Each data set's grids, ranking and verdict, and then the verdict across them.
pub fn ranking(summary: &Summary) -> String {
    let mut parts: Vec<String> = summary.data.iter().map(|data| of_data(summary, data)).collect();
    parts.extend(summary.overall.iter().map(|overall| {
        let (title, listing) = mean_ranks(overall);
        format!("{title}\n\n{}\nOverall: {}.\n", aligned(listing), printable(&overall.sentence))
    }));
    parts.join("\n")
}

/// A saved model's scores.
pub(crate) fn scores(scores: &[(Metric, Option<f64>)]) -> String {
    let row = |&(metric, score): &(Metric, Option<f64>)| {
        vec![
            metric.to_string(),
            score.map_or("undefined".into(), |it| Format::of(metric, it).show(it)),
        ]
    };
    columns(scores.iter().map(row), [1])
}

/// The same as one JSON object, with null for a metric that is undefined.
pub(crate) fn scores_json(scores: &[(Metric, Option<f64>)]) -> String {
    let object = scores.iter().map(|&(metric, score)| (metric.to_string(), score));
    format!("{:#}\n", serde_json::Value::from_iter(object))
}

/// A data set's size and target.
pub(crate) fn dataset(rows: usize, schema: &Schema) -> String {
    let (rows, columns) = (counted(rows, "row"), counted(schema.columns.len(), "column"));
    let task = match schema.classes() {
        0 => "regression".into(),
        classes => format!("{classes} classes"),
    };
    format!("{rows} and {columns}, for `{}` ({task})", schema.target)
}

fn of_data(summary: &Summary, data: &DataSummary) -> String {
    let view = DataView::new(summary, data);
    let mut text = format!("{}\n\n", heading(data));
    let grids = view.grids();
    let shown = (MOST_CANDIDATES / grids.len().max(1)).max(3);
    for (title, mut listing) in grids {
        let hidden = listing.rows.len().saturating_sub(shown);
        listing.rows.truncate(shown);
        let _ = writeln!(text, " {}\n{}{}", printable(&title), aligned(listing), more(hidden));
    }
    if !data.verdict.ranking.is_empty() {
        text += &aligned(view.standings());
    }
    let troubles = view.troubles();
    for line in view.footnotes().iter().chain(troubles.iter().take(MOST_TROUBLES)) {
        let _ = writeln!(text, " {}", printable(line));
    }
    let hidden = more(troubles.len().saturating_sub(MOST_TROUBLES));
    format!("{text}{hidden}\nVerdict: {}.\n", printable(&data.verdict.sentence))
}

fn heading(data: &DataSummary) -> String {
    printable(&format!("{}: {}", data.name, description(data))).into()
}

fn aligned(Listing { header, rows, texts }: Listing) -> String {
    let numeric = (0..header.len()).filter(|column| !texts.contains(column));
    columns(std::iter::once(header.clone()).chain(rows), numeric)
}

fn more(hidden: usize) -> String {
    if hidden == 0 { String::new() } else { format!(" ... and {hidden} more in summary.json\n") }
}
