//! `report.html`: one file with no script and nothing to fetch. All of the user's text goes
//! through [`markup_safe`].

mod charts;
mod overview;
mod plot;

use std::fmt::Write;

use super::listing::{DataView, Listing, chance, description};
use super::text::{markup_safe, svg_label};
use crate::base::counted;
use crate::experiment::{Comparison, Contender, Summary, Test};

/// With more data sets than this, each starts folded.
const MOST_UNFOLDED: usize = 3;

/// The report of a run that has just ended, whose experiment file is `resolved`.
pub fn page(summary: &Summary, resolved: &str) -> String {
    let sets = summary.data.len();
    let title = match &summary.data[..] {
        [only] => markup_safe(&only.name),
        _ => counted(sets, "data set"),
    };
    let mut html = format!(
        r#"<!doctype html><html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>bakeoff: {title}</title><style>{}</style></head><body>
<h1>bakeoff: {title}</h1><p class="soft">{} in {:.2} s on {}</p>
"#,
        include_str!("style.css"),
        counted(summary.results.len() / sets, "candidate"),
        summary.seconds.total,
        markup_safe(&summary.device.name),
    );
    if sets > 1 {
        html += &overview::of(summary);
    }
    for (index, data) in summary.data.iter().enumerate() {
        let body = of_data(&DataView::new(summary, data));
        html += &card(
            &format!("data-{index}"),
            &data.name,
            &data.verdict.sentence,
            sets <= MOST_UNFOLDED,
            &body,
        );
    }
    html + &card("repeat", "To repeat this run", "", false, &provenance(summary, resolved))
        + "</body></html>\n"
}

fn of_data(view: &DataView<'_>) -> String {
    let data = view.data;
    let method = data.verdict.test.map(|test| match test {
        Test::CorrectedResampled => {
            "Intervals and tests are by the corrected resampled t-test on the folds' scores."
        }
        Test::PairedRows => "Intervals and tests are by a paired t-test on the test rows.",
    });
    let notes =
        view.footnotes().into_iter().chain(method.map(String::from)).chain(data.notices.clone());
    let intervals: Vec<String> = view.contenders().map(|(it, _)| interval(view, it)).collect();
    let mut html = format!(
        r#"<p class="soft">{}</p>{}{}{}"#,
        markup_safe(&description(data)),
        verdict(&data.verdict.sentence),
        table(&view.standings(), "standings", |row| Some(row.map_or("", |row| &intervals[row]))),
        list("notes", notes),
    );
    let troubles = view.troubles();
    if !troubles.is_empty() {
        let _ = write!(html, "<h3>Failures and warnings</h3>{}", list("troubles", troubles));
    }
    html += &charts::all(view);
    html += "<h3>In full</h3>";
    let tests = ("Pairwise tests, with Holm's adjustment".to_owned(), comparisons(view));
    for (title, listing) in [tests].into_iter().chain(view.grids()) {
        let (title, table) = (markup_safe(&title), table(&listing, "", |_| None));
        let _ = write!(html, "<details><summary>{title}</summary>{table}</details>");
    }
    html
}

/// A model's estimate and interval, on a scale that all the models but the baseline share.
fn interval(view: &DataView<'_>, contender: &Contender) -> String {
    let ends = |it: &Contender| it.interval.unwrap_or([it.estimate; 2]);
    let all = || view.data.verdict.ranking.iter().filter(|it| it.candidate > 0).flat_map(ends);
    let (low, high) = (all().fold(f64::MAX, f64::min), all().fold(f64::MIN, f64::max));
    if !(low < high && (low..=high).contains(&contender.estimate)) {
        return String::new();
    }
    let x = |value: f64| 4.0 + 142.0 * ((value - low) / (high - low)).clamp(0.0, 1.0);
    let colour =
        charts::colour(view, &contender.model).map_or("soft".into(), |it| format!("c{it}"));
    let ([from, to], middle) = (ends(contender).map(x), x(contender.estimate));
    format!(
        r#"<svg class="range {colour}" viewBox="0 0 150 14" aria-hidden="true"><path class="line" d="M{from:.1} 7H{to:.1}"/><circle class="solid" cx="{middle:.1}" cy="7" r="4"/></svg>"#
    )
}

fn comparisons(view: &DataView<'_>) -> Listing {
    let row = |it: &Comparison| {
        let finding = if it.is_real() { "beats" } else { "cannot be told from" };
        vec![
            it.better.clone(),
            finding.into(),
            it.worse.clone(),
            view.formats[0].show(it.difference),
            chance(it.p_value),
        ]
    };
    let header = ["model", "", "other", "difference", "p"].map(String::from).to_vec();
    Listing { header, rows: view.data.verdict.comparisons.iter().map(row).collect(), texts: 0..3 }
}

fn provenance(summary: &Summary, resolved: &str) -> String {
    let Summary { version, seed, .. } = summary;
    let header = ["data", "fingerprint of its rows"].map(String::from).to_vec();
    let rows =
        summary.data.iter().map(|it| vec![it.name.clone(), it.fingerprint.clone()]).collect();
    format!(
        "<p>This is bakeoff {version} with seed {seed}. Give <code>resolved.toml</code>, which is beside this \
         report and shown below, to <code>bakeoff run</code>.</p><pre>{}</pre>{}",
        resolved.lines().map(|line| markup_safe(line) + "\n").collect::<String>(),
        table(&Listing { header, rows, texts: 0..2 }, "", |_| None),
    )
}

/// A section that folds, and shows its `gist` while it is folded.
fn card(id: &str, title: &str, gist: &str, is_open: bool, body: &str) -> String {
    let ([title, gist], open) =
        ([title, gist].map(markup_safe), if is_open { " open" } else { "" });
    format!(
        r#"<details class="card"{open}><summary><h2>{title}</h2><span class="gist soft">{gist}</span></summary><div id="{id}">{body}</div></details>
"#
    )
}

fn verdict(sentence: &str) -> String {
    format!(r#"<p class="verdict">{}.</p>"#, markup_safe(sentence))
}

fn list(class: &str, items: impl IntoIterator<Item = String>) -> String {
    let items: String =
        items.into_iter().map(|item| format!("<li>{}</li>", markup_safe(&item))).collect();
    format!(r#"<ul class="{class}">{items}</ul>"#)
}

/// `picture` may give markup for a cell to follow the words of a row, or of the header.
fn table<'a>(
    listing: &Listing,
    class: &str,
    picture: impl Fn(Option<usize>) -> Option<&'a str>,
) -> String {
    let mut html = format!(r#"<div class="scroll"><table class="{class}">"#);
    for (line, cells) in [&listing.header].into_iter().chain(&listing.rows).enumerate() {
        let tag = if line == 0 { "th" } else { "td" };
        html += "<tr>";
        for (column, cell) in cells.iter().enumerate() {
            if let Some(picture) =
                picture(line.checked_sub(1)).filter(|_| column == listing.texts.end)
            {
                let _ = write!(html, "<{tag}>{picture}</{tag}>");
            }
            let class = if listing.texts.contains(&column) { r#" class="text""# } else { "" };
            let _ = write!(html, "<{tag}{class}>{}</{tag}>", markup_safe(cell));
        }
        html += "</tr>\n";
    }
    html + "</table></div>"
}

fn figure(caption: &str, content: &str) -> String {
    format!("<figure><figcaption>{}</figcaption>{content}</figure>\n", markup_safe(caption))
}

/// Text in a picture, of at most `longest` characters.
fn label([x, y]: [f64; 2], anchor: &str, class: &str, text: &str, longest: usize) -> String {
    let content = svg_label(text, longest);
    format!(
        r#"<text class="{class}" x="{x:.1}" y="{y:.1}" text-anchor="{anchor}">{content}</text>"#
    )
}
