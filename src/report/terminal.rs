//! Plans, rankings and scores as text.

use std::fmt::Write;

use super::text::{columns, counted, printable, settings_line};
use crate::data::{Dataset, Outcome};
use crate::experiment::{DataSummary, Entry, Plan, Spread, Status, Summary};
use crate::metrics::Metric;

/// A longer ranking is cut here. The baseline is always shown.
const MOST_RANKED: usize = 40;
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
    let folds = plan.fits() / plan.candidates.len();
    format!(
        "{text}\n{}\n{} on {} make {}, in {} of shared work.\n",
        columns(std::iter::once(header).chain(models), [2]),
        counted(plan.candidates.len(), "candidate"),
        counted(folds, "fold"),
        counted(plan.fits(), "fit"),
        counted(plan.groups.len() * folds, "piece"),
    )
}

/// Each data set's candidates from the best to the worst, with the baseline among them.
pub fn ranking(summary: &Summary) -> String {
    let tables: Vec<String> = summary.data.iter().map(|data| leaderboard(summary, data)).collect();
    tables.join("\n")
}

/// A saved model's scores.
pub fn scores(scores: &[(Metric, Option<f64>)]) -> String {
    let row = |&(metric, score): &(Metric, Option<f64>)| {
        vec![
            metric.to_string(),
            score.map_or("undefined".into(), |it| Format::of(metric, it).show(it)),
        ]
    };
    columns(scores.iter().map(row), [1])
}

/// The same as one JSON object, with null for a metric that is undefined.
pub fn scores_json(scores: &[(Metric, Option<f64>)]) -> String {
    let object = scores.iter().map(|&(metric, score)| (metric.to_string(), score));
    format!("{:#}\n", serde_json::Value::from_iter(object))
}

/// A data set's size and target.
pub fn dataset(data: &Dataset) -> String {
    let (rows, columns) =
        (counted(data.rows.y.rows(), "row"), counted(data.rows.x.columns(), "column"));
    let task = match &data.schema.outcome {
        Outcome::Classes { names, .. } => format!("{} classes", names.len()),
        Outcome::Values => "regression".into(),
    };
    format!("{rows} and {columns}, for `{}` ({task})", data.schema.target)
}

fn heading(data: &DataSummary) -> String {
    let task = match (&data.classes, &data.positive) {
        (_, Some(positive)) => format!("2 classes, positive `{positive}`"),
        (Some(classes), _) => format!("{} classes", classes.len()),
        (None, _) => "regression".into(),
    };
    let (rows, columns) = (counted(data.rows, "row"), counted(data.columns, "column"));
    let DataSummary { name, target, split, .. } = data;
    printable(&format!("{name}: {rows}, {columns}; target `{target}` ({task}); {split}")).into()
}

fn leaderboard(summary: &Summary, data: &DataSummary) -> String {
    let (scored, failed): (Vec<&Entry>, Vec<&Entry>) =
        summary.ranking(data).into_iter().partition(|entry| entry.status != Status::Failed);
    let formats: Vec<Format> = (data.metrics.iter())
        .map(|&metric| {
            let sizes = scored.iter().filter_map(|entry| entry.mean(metric)).map(f64::abs);
            Format::of(metric, sizes.filter(|&size| size > 0.0).reduce(f64::min).unwrap_or(1.0))
        })
        .collect();

    let mut header = ["#", "model", "settings"].map(String::from).to_vec();
    header.extend(data.metrics.iter().map(Metric::to_string).chain(["seconds".into()]));
    let mut rows = vec![header];
    let ranked_by = |entry: &Entry| entry.mean(data.metrics[0]);
    for (place, entry) in scored.iter().enumerate() {
        let is_baseline = entry.candidate == 0;
        if place >= MOST_RANKED && !is_baseline {
            continue;
        }
        // Scores that differ only by the order of a sum share a rank.
        let rank = ranked_by(entry).and_then(|score| {
            let is_tied = |other: f64| (other - score).abs() <= 1e-12 * score.abs();
            scored.iter().position(|it| ranked_by(it).is_some_and(is_tied))
        });
        let mut row = vec![
            rank.map_or("-".into(), |rank| (rank + 1).to_string()),
            entry.model.clone()
                + if entry.status == Status::Unconverged { " (unconverged)" } else { "" },
            if is_baseline { entry.learner.clone() } else { settings_line(&entry.params) },
        ];
        row.extend(entry.metrics.iter().zip(&formats).map(|((_, it), format)| format.spread(it)));
        if !is_baseline {
            let mark = if entry.shared_by > 1 { "*" } else { "" };
            row.push(format!("{mark}{:.3}", entry.seconds.fit + entry.seconds.predict));
        }
        rows.push(row);
    }
    let hidden = scored.len() + 1 - rows.len();
    let numeric = [0].into_iter().chain(3..4 + data.metrics.len());
    let mut text = format!("{}\n\n{}", heading(data), columns(rows, numeric));
    if hidden > 0 {
        let _ = writeln!(text, " ... and {hidden} more in summary.json");
    }
    if scored.iter().any(|entry| entry.shared_by > 1) {
        text += " * an even share of work done for several candidates at once\n";
    }
    text + &troubles(failed.iter().chain(&scored).copied())
}

/// Why candidates failed or did not converge.
fn troubles<'a>(entries: impl Iterator<Item = &'a Entry>) -> String {
    let mut lines = entries.filter_map(|entry| {
        let failed = entry.error.as_ref().map(|error| ("failed", error));
        let (what, why) = failed.or(entry.warning.as_ref().map(|it| ("did not converge", it)))?;
        let label = format!("{} {}", entry.model, settings_line(&entry.params));
        Some(format!(" {} {what}: {}\n", printable(label.trim_end()), printable(why)))
    });
    let text: String = lines.by_ref().take(MOST_TROUBLES).collect();
    match lines.count() {
        0 => text,
        more => format!("{text} ... and {more} more such in summary.json\n"),
    }
}

/// How one column's numbers are written.
#[derive(Clone, Copy)]
enum Format {
    Decimals(usize),
    Scientific,
}

impl Format {
    /// A format that keeps four digits of an error as small as `size`, whatever the target's units.
    fn of(metric: Metric, size: f64) -> Self {
        match size.abs() {
            _ if size == 0.0 || !matches!(metric, Metric::Rmse | Metric::Mae) => Self::Decimals(4),
            size @ 1e-4..1e9 => Self::Decimals((3.0 - size.log10().floor()).max(0.0) as usize),
            _ => Self::Scientific,
        }
    }

    fn show(self, number: f64) -> String {
        match self {
            Self::Decimals(decimals) => format!("{number:.decimals$}"),
            Self::Scientific => format!("{number:.3e}"),
        }
    }

    fn spread(self, spread: &Spread) -> String {
        match (spread.mean, spread.std) {
            (Some(mean), Some(std)) if spread.count > 1 => {
                format!("{} ± {}", self.show(mean), self.show(std))
            }
            (Some(mean), _) => self.show(mean),
            (None, _) => "undefined".into(),
        }
    }
}
