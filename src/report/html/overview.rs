//! The models across all data sets.

use std::fmt::Write;

use indexmap::IndexSet;

use super::{card, label, verdict};
use crate::experiment::{Overall, Summary};
use crate::report::listing::{DataView, mean_ranks};
use crate::report::text::markup_safe;

pub fn of(summary: &Summary) -> String {
    let mut body = String::new();
    if let Some(overall) = &summary.overall {
        let method = markup_safe(&mean_ranks(overall).0);
        let _ = write!(
            body,
            r#"{}{}<p class="notes">{method}. A bar joins models that cannot be told apart.</p>"#,
            verdict(&overall.sentence),
            diagram(overall)
        );
    }
    card("overview", "All data sets", "", true, &(body + &estimates(summary)))
}

/// Each model's estimate on each data set.
fn estimates(summary: &Summary) -> String {
    let ranked = summary.overall.iter().flat_map(|overall| &overall.ranking).map(|it| &it.model);
    let others = summary.data.iter().flat_map(|data| &data.verdict.ranking).map(|it| &it.model);
    let models: IndexSet<&String> = ranked.chain(others).collect();
    let mut html = String::from(
        r#"<div class="scroll"><table><tr><th class="text">data</th><th class="text">metric</th>"#,
    );
    models.iter().for_each(|model| html += &format!("<th>{}</th>", markup_safe(model)));
    for (index, data) in summary.data.iter().enumerate() {
        let (name, metric, format) =
            (markup_safe(&data.name), data.metrics[0], DataView::new(summary, data).formats[0]);
        let _ = write!(
            html,
            r##"<tr><td class="text"><a href="#data-{index}">{name}</a></td><td class="text soft">{metric}</td>"##
        );
        for &model in &models {
            let contender = data.verdict.ranking.iter().find(|it| it.model == *model);
            let leads = contender.is_some_and(|it| data.verdict.rank(it) == 1);
            let text = contender.map_or("-".into(), |it| format.show(it.estimate));
            let _ = write!(html, r#"<td class="{}">{text}</td>"#, if leads { "lead" } else { "" });
        }
    }
    html + "</table></div>"
}

/// The critical-difference diagram (Demšar, 2006).
fn diagram(overall: &Overall) -> String {
    const AXIS: f64 = 46.0;
    let (ranking, count) = (&overall.ranking, overall.ranking.len());
    let x = |rank: f64| 200.0 + (rank - 1.0) / (count - 1) as f64 * 360.0;
    let mut svg = format!(r#"<path class="line soft" d="M200 {AXIS}H560"/>"#);
    for rank in (1..=count).step_by(count.div_ceil(12)) {
        let _ = write!(svg, r#"<path class="line soft" d="M{:.1} {AXIS}v-5"/>"#, x(rank as f64));
        svg += &label([x(rank as f64), AXIS - 10.0], "middle", "", &rank.to_string(), 8);
    }
    let reach = x((1.0 + overall.critical_difference).min(count as f64));
    let _ = write!(svg, r#"<path class="line soft" d="M200 8v8m0 -4H{reach:.1}m0 -4v8"/>"#);
    svg += &label(
        [194.0, 16.0],
        "end",
        "",
        &format!("critical difference {:.2}", overall.critical_difference),
        30,
    );

    let (mut y, mut joined_to) = (AXIS, 0);
    for (first, model) in ranking.iter().enumerate() {
        let last =
            ranking.iter().rposition(|other| !overall.tells_apart(model, other)).unwrap_or(first);
        if last > first.max(joined_to) {
            (y, joined_to) = (y + 9.0, last);
            let _ = write!(
                svg,
                r#"<path class="line thick c0" d="M{:.1} {y}H{:.1}"/>"#,
                x(model.rank) - 3.0,
                x(ranking[last].rank) + 3.0
            );
        }
    }
    let half = count.div_ceil(2);
    for (place, model) in ranking.iter().enumerate() {
        let (line, end, anchor, gap) = if place < half {
            (place, 185.0, "end", -6.0)
        } else {
            (count - 1 - place, 575.0, "start", 6.0)
        };
        let level = y + 20.0 * (line + 1) as f64;
        let _ = write!(
            svg,
            r#"<path class="line soft" style="stroke-width:1" d="M{:.1} {AXIS}V{level}H{end}"/>"#,
            x(model.rank)
        );
        svg += &label(
            [end + gap, level + 4.0],
            anchor,
            "name",
            &format!("{:.2} {}", model.rank, model.model),
            26,
        );
    }
    format!(
        r#"<svg class="ranks" viewBox="0 0 760 {}" role="img">{svg}</svg>"#,
        y + 20.0 * half as f64 + 12.0
    )
}
