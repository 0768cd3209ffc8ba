//! The tables and remarks that the terminal and the HTML report have in common, as plain text.

use std::ops::Range;

use indexmap::IndexMap;

use super::settings::ShownSettings;
use super::text::settings_line;
use crate::base::counted;
use crate::experiment::{Contender, DataSummary, End, Entry, Overall, Spread, Status, Summary};
use crate::metrics::Metric;

/// Rows of cells under a header.
pub struct Listing {
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
    /// The columns that hold words, not numbers.
    pub texts: Range<usize>,
}

/// One data set's results.
pub struct DataView<'a> {
    pub summary: &'a Summary,
    pub data: &'a DataSummary,
    /// One for each metric.
    pub formats: Vec<Format>,
    shown: ShownSettings<'a>,
}

impl<'a> DataView<'a> {
    pub fn new(summary: &'a Summary, data: &'a DataSummary) -> Self {
        let format = |&metric: &Metric| {
            let entries = summary.entries(data).chain(summary.entry(data, 0));
            let sizes = entries.filter_map(|entry| entry.mean(metric)).map(f64::abs);
            Format::of(metric, sizes.filter(|&size| size > 0.0).reduce(f64::min).unwrap_or(1.0))
        };
        let shown = ShownSettings::new(&Vec::from_iter(summary.entries(data)));
        Self { summary, data, formats: data.metrics.iter().map(format).collect(), shown }
    }

    /// The ranked models, each with its best candidate.
    pub fn contenders(&self) -> impl Iterator<Item = (&'a Contender, &'a Entry)> + Clone {
        let Self { summary, data, .. } = *self;
        data.verdict
            .ranking
            .iter()
            .filter_map(move |it| Some((it, summary.entry(data, it.candidate)?)))
    }

    /// One row for each ranked model.
    pub fn standings(&self) -> Listing {
        let mut header = self.header(&["#", "model", "settings"]);
        header.insert(4, "95% interval".into());
        let row = |(contender, entry): (&Contender, &Entry)| {
            let show = |number| self.formats[0].show(number);
            let rank = self.data.verdict.rank(contender);
            let mut row = vec![rank.to_string(), contender.model.clone(), self.settings(entry)];
            row.push(format!(
                "{}{}",
                if contender.best_of > 1 { "†" } else { "" },
                show(contender.estimate)
            ));
            row.push(
                contender
                    .interval
                    .map_or("-".into(), |[low, high]| format!("{} to {}", show(low), show(high))),
            );
            row.extend(self.scores(entry).skip(1));
            row
        };
        Listing { header, rows: self.contenders().map(row).collect(), texts: 1..3 }
    }

    /// A title and the scored candidates, best first, of each table that the standings do not
    /// show whole.
    pub fn grids(&self) -> Vec<(String, Listing)> {
        let metric = self.data.metrics[0];
        let scored = self.summary.entries(self.data).filter(|entry| entry.status != Status::Failed);
        let mut tables = IndexMap::<usize, Vec<&Entry>>::new();
        scored.for_each(|entry| tables.entry(entry.table).or_default().push(entry));
        let listing = |mut entries: Vec<&Entry>| {
            let merit =
                |entry: &Entry| entry.mean(metric).map_or(f64::MIN, |it| metric.sign() * it);
            entries.sort_by(|a, b| merit(b).total_cmp(&merit(a)));
            let row = |entry: &&Entry| {
                [self.settings(entry)].into_iter().chain(self.scores(entry)).collect()
            };
            let title = format!("{}: {}", entries[0].model, counted(entries.len(), "candidate"));
            (
                title,
                Listing {
                    header: self.header(&["settings"]),
                    rows: entries.iter().map(row).collect(),
                    texts: 0..1,
                },
            )
        };
        tables
            .into_values()
            .filter(|all| all.len() > 1 || all[0].mean(metric).is_none())
            .map(listing)
            .collect()
    }

    /// What the marks in the tables mean, what the searches chose, and where they might look further.
    pub fn footnotes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        if self.data.verdict.ranking.iter().any(|it| it.best_of > 1) {
            notes.push(
                "† the best of a grid, corrected for having been chosen by this score".into(),
            );
        }
        if self.summary.entries(self.data).any(|entry| entry.shared_by > 1) {
            notes.push("* an even share of work done for several candidates at once".into());
        }
        for (Contender { model, edges, estimate, .. }, entry) in self.contenders() {
            let metric = self.data.metrics[0];
            if entry.candidate == 0
                && entry
                    .mean(metric)
                    .is_some_and(|it| self.formats[0].show(it) != self.formats[0].show(*estimate))
            {
                notes.push(format!(
                    "the baseline's {metric} is that of the best guess that ignores the columns"
                ));
            }
            notes.extend(choices(entry).map(|choices| format!("{model} chose {choices}")));
            notes.extend(edges.iter().map(|edge| {
                let (end, beyond) =
                    if edge.end == End::Low { ("lowest", "lower") } else { ("highest", "higher") };
                format!(
                    "{model} did best at the {end} `{}` tried; a {beyond} one may do better",
                    edge.setting
                )
            }));
        }
        notes
    }

    /// Why candidates failed or did not converge.
    pub fn troubles(&self) -> Vec<String> {
        let entries = self.summary.entries(self.data);
        let failed = entries.clone().filter_map(|it| Some((it, "failed", it.error.as_ref()?)));
        let unconverged =
            entries.clone().filter_map(|it| Some((it, "did not converge", it.warning.as_ref()?)));
        let passed_over = entries.filter_map(|it| {
            Some((it, "could not try some settings", it.tuning.as_ref()?.failure.as_ref()?))
        });
        let line = |(entry, what, why): (&Entry, &str, &String)| {
            let label = format!("{} {}", entry.model, self.shown.of(entry));
            format!("{} {what}: {why}", label.trim_end())
        };
        failed.chain(unconverged).chain(passed_over).map(line).collect()
    }

    fn header(&self, first: &[&str]) -> Vec<String> {
        let metrics = self.data.metrics.iter().map(Metric::to_string);
        first.iter().map(|&it| it.to_owned()).chain(metrics).chain(["seconds".into()]).collect()
    }

    /// Each metric, and then the time.
    fn scores(&self, entry: &Entry) -> impl Iterator<Item = String> {
        let mark = if entry.shared_by > 1 { "*" } else { "" };
        let seconds = (entry.candidate > 0)
            .then(|| format!("{mark}{:.3}", entry.seconds.fit + entry.seconds.predict));
        let spreads =
            entry.metrics.iter().zip(&self.formats).map(|((_, it), format)| format.spread(it));
        spreads.chain([seconds.unwrap_or_default()])
    }

    fn settings(&self, entry: &Entry) -> String {
        let own = if entry.candidate == 0 { entry.learner.clone() } else { self.shown.of(entry) };
        let marks = [
            entry.tuning.as_ref().map(|_| "(tuned)"),
            entry.warning.as_ref().map(|_| "(unconverged)"),
        ];
        let words: Vec<&str> = [Some(own.as_str())].into_iter().chain(marks).flatten().collect();
        words.join(" ").trim_start().into()
    }
}

/// A tuned candidate's commonest choices.
fn choices(entry: &Entry) -> Option<String> {
    const MOST_NAMED: usize = 3;
    let (chosen, mut counts) = (&entry.tuning.as_ref()?.chosen, IndexMap::<String, usize>::new());
    chosen.iter().for_each(|settings| *counts.entry(settings_line(settings)).or_default() += 1);
    counts.sort_by(|_, a, _, b| b.cmp(a));
    let named: Vec<String> =
        counts.iter().take(MOST_NAMED).map(|(it, count)| format!("{it} in {count}")).collect();
    Some(format!("{} of {}", named.join(", "), counted(chosen.len(), "fold")))
}

/// A title, and one row for each model.
pub fn mean_ranks(overall: &Overall) -> (String, Listing) {
    let Overall { data_sets, p_value, critical_difference, .. } = overall;
    let mut title = format!(
        "Across {data_sets} data sets: Friedman's p is {}, and the critical difference is {critical_difference:.2}",
        chance(*p_value)
    );
    if !overall.left_out.is_empty() {
        title +=
            &format!(". Left out for lack of a score on some: {}", overall.left_out.join(", "));
    }
    let rows = overall
        .ranking
        .iter()
        .map(|it| vec![it.model.clone(), format!("{:.2}", it.rank)])
        .collect();
    (title, Listing { header: vec!["model".into(), "mean rank".into()], rows, texts: 0..1 })
}

/// A p-value.
pub fn chance(p_value: f64) -> String {
    if p_value < 0.001 { "< 0.001".into() } else { format!("{p_value:.3}") }
}

/// A data set's size, target and split.
pub fn description(data: &DataSummary) -> String {
    let task = match (&data.classes, &data.positive) {
        (_, Some(positive)) => format!("2 classes, positive `{positive}`"),
        (Some(classes), _) => format!("{} classes", classes.len()),
        (None, _) => "regression".into(),
    };
    let (rows, columns) = (counted(data.rows, "row"), counted(data.columns, "column"));
    let DataSummary { target, split, .. } = data;
    format!("{rows}, {columns}; target `{target}` ({task}); {split}")
}

/// How one column's numbers are written.
#[derive(Clone, Copy)]
pub enum Format {
    Decimals(usize),
    Scientific,
}

impl Format {
    /// A format that keeps four digits of an error as small as `size`, whatever the target's units.
    pub fn of(metric: Metric, size: f64) -> Self {
        match size.abs() {
            _ if size == 0.0 || !matches!(metric, Metric::Rmse | Metric::Mae) => Self::Decimals(4),
            size @ 1e-4..1e9 => Self::Decimals((3.0 - size.log10().floor()).max(0.0) as usize),
            _ => Self::Scientific,
        }
    }

    pub fn show(self, number: f64) -> String {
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
