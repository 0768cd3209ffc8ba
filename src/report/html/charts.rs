//! One data set's charts.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use super::plot::{Axis, Mark, Plot};
use super::{figure, label, table};
use crate::base::six_digits;
use crate::experiment::{Diagnosis, Entry, Profile};
use crate::metrics::Curves;
use crate::report::listing::{DataView, Listing};
use crate::report::text::markup_safe;
use crate::solvers::LossCurve;

/// How many of the leading models get a chart of their own.
const MOST_MODELS: usize = 3;
/// With more classes than this, the commonest mistakes are listed in place of a matrix.
const MOST_CLASSES: usize = 12;

/// The ranking's colour for a model, which every chart keeps to.
pub fn colour(view: &DataView<'_>, model: &str) -> Option<usize> {
    view.data.diagnostics.models.iter().position(|it| it.model == model)
}

pub fn all(view: &DataView<'_>) -> String {
    let diagnostics = &view.data.diagnostics;
    let classes = view.data.classes.as_deref().unwrap_or_default();
    let models = || diagnostics.models.iter().enumerate();
    let each = |draw: &dyn Fn(usize, &Diagnosis) -> Option<String>| -> String {
        models().filter_map(|(colour, it)| draw(colour, it)).take(MOST_MODELS).collect()
    };
    let losses = view.contenders().filter_map(|(contender, entry)| losses(&contender.model, entry));
    [
        probabilities(view),
        section("Confusion", &each(&|_, it| confusion(it, classes))),
        section("Residuals", &each(&residuals)),
        section(
            "Score against each setting",
            &diagnostics.profiles.iter().map(|it| profile(view, it)).collect::<String>(),
        ),
        section("Loss by epoch, on the first folds", &losses.take(MOST_MODELS).collect::<String>()),
        section("Column importances, as shares of the trees' gain", &each(&importances)),
    ]
    .concat()
}

fn section(title: &str, figures: &str) -> String {
    if figures.is_empty() {
        String::new()
    } else {
        format!(r#"<h3>{title}</h3><div class="charts">{figures}</div>"#)
    }
}

fn probabilities(view: &DataView<'_>) -> String {
    let models = view.data.diagnostics.models.iter().enumerate();
    let drawn: Vec<(usize, &str, &Curves)> =
        models.filter_map(|(colour, it)| Some((colour, &*it.model, it.curves.as_ref()?))).collect();
    if drawn.is_empty() {
        let hint = r#"<p class="notes">For ROC, precision-recall and calibration curves, add auc or log_loss to the metrics.</p>"#;
        let is_apt = view.data.classes.is_some()
            && !view.data.metrics.iter().any(|it| it.needs_probabilities());
        return if is_apt { hint.into() } else { String::new() };
    }
    let chart = |caption: &str,
                 [x, y]: [&str; 2],
                 points: fn(&Curves) -> &Vec<[f64; 2]>,
                 has_diagonal: bool| {
        let mut plot = Plot::new(Axis::of_shares(x), Axis::of_shares(y));
        if has_diagonal {
            plot.add(Mark::Guide, [[0.0; 2], [1.0; 2]]);
        }
        // The leader is drawn last, and so on top.
        drawn
            .iter()
            .rev()
            .for_each(|&(colour, _, curves)| plot.add(Mark::Line(colour), points(curves).clone()));
        plot.figure(caption)
    };
    let key = |&(colour, model, _): &(usize, &str, _)| {
        format!(r#"<span><i class="c{colour}"></i>{}</span>"#, markup_safe(model))
    };
    let title = match &view.data.positive {
        Some(positive) => format!("Probabilities of {}", markup_safe(positive)),
        None => "Probabilities, pooled over the classes".into(),
    };
    format!(
        r#"<h3>{title}</h3><div class="legend">{}</div><div class="charts">{}{}{}</div>"#,
        drawn.iter().map(key).collect::<String>(),
        chart("ROC", ["false-positive rate", "recall"], |it| &it.roc, true),
        chart("Precision and recall", ["recall", "precision"], |it| &it.precision_recall, false),
        chart(
            "Calibration",
            ["predicted probability", "observed share"],
            |it| &it.calibration,
            true
        ),
    )
}

fn confusion(Diagnosis { model, confusion, .. }: &Diagnosis, classes: &[String]) -> Option<String> {
    let occurring: BTreeSet<u32> =
        confusion.keys().flat_map(|&(truth, said)| [truth, said]).collect();
    let name = |class: u32| &classes[class as usize];
    if occurring.len() > MOST_CLASSES {
        let mut mistakes: Vec<_> =
            confusion.iter().filter(|((truth, said), _)| truth != said).collect();
        mistakes.sort_by(|a, b| b.1.total_cmp(a.1));
        let row = |(&(truth, said), &weight): (&(u32, u32), &f64)| {
            vec![name(truth).clone(), name(said).clone(), six_digits(weight)]
        };
        let header = ["truth", "predicted", "rows"].map(String::from).to_vec();
        let listing =
            Listing { header, rows: mistakes.into_iter().take(10).map(row).collect(), texts: 0..2 };
        return Some(figure(
            &format!("{model}: commonest mistakes"),
            &table(&listing, "", |_| None),
        ));
    }
    let heading = |&class: &u32| format!(r#"<th title="{0}">{0}</th>"#, markup_safe(name(class)));
    let mut rows = format!(
        "<tr><th>truth ↓ said →</th>{}</tr>",
        occurring.iter().map(heading).collect::<String>()
    );
    for &truth in &occurring {
        let weight = |&said: &u32| confusion.get(&(truth, said)).copied().unwrap_or(0.0);
        let total = occurring.iter().map(weight).sum::<f64>().max(f64::MIN_POSITIVE);
        rows += &format!("<tr>{}", heading(&truth));
        for said in &occurring {
            let class = if *said == truth { "right" } else { "" };
            let _ = write!(
                rows,
                r#"<td class="{class}" style="--share:{:.2}">{}</td>"#,
                (weight(said) / total).sqrt(),
                six_digits(weight(said))
            );
        }
        rows += "</tr>";
    }
    (!occurring.is_empty()).then(|| {
        figure(
            model,
            &format!(r#"<div class="scroll"><table class="confusion">{rows}</table></div>"#),
        )
    })
}

fn residuals(colour: usize, Diagnosis { model, residuals, .. }: &Diagnosis) -> Option<String> {
    let part = |index: usize| residuals.iter().map(move |point| point[index]);
    let mut plot = Plot::new(
        Axis::spanning("prediction", part(0)),
        Axis::spanning("truth less prediction", part(1).chain([0.0])),
    );
    plot.add_level(0.0);
    plot.add(Mark::Dots(colour), residuals.iter().copied());
    (!residuals.is_empty()).then(|| plot.figure(model))
}

fn profile(
    view: &DataView<'_>,
    Profile { model, setting, is_inner, values, scores }: &Profile,
) -> String {
    const MOST_DOTS: usize = 400;
    const MOST_JOINED: usize = 30;
    let title =
        format!("best {}{}", view.data.metrics[0], if *is_inner { " on inner folds" } else { "" });
    let shown = || scores.iter().step_by(scores.len().div_ceil(MOST_DOTS).max(1));
    let mut plot = Plot::new(
        Axis::of_names(setting, values),
        Axis::spanning(&title, scores.iter().map(|it| it.1)),
    );
    let (colour, mut sums) = (colour(view, model).unwrap_or(0), BTreeMap::<usize, [f64; 2]>::new());
    for &(place, score) in scores {
        let [sum, count] = sums.entry(place).or_default();
        (*sum, *count) = (*sum + score, *count + 1.0);
    }
    if values.len() <= MOST_JOINED {
        plot.add(
            Mark::Line(colour),
            sums.iter().map(|(&place, [sum, count])| [place as f64, sum / count]),
        );
    }
    plot.add(Mark::Dots(colour), shown().map(|&(place, score)| [place as f64, score]));
    plot.figure(&format!("{model}: {setting}"))
}

fn losses(model: &str, entry: &Entry) -> Option<String> {
    const MOST_FOLDS: usize = 3;
    const MOST_POINTS: usize = 200;
    let all = entry.folds.iter().take(MOST_FOLDS).flat_map(|fold| &fold.curves);
    let curves: Vec<&LossCurve> = all.filter(|curve| curve.phase == LossCurve::TRAINING).collect();
    let epochs = curves.iter().map(|curve| curve.training.len()).max()?;
    let values = curves.iter().flat_map(|curve| curve.training.iter().chain(&curve.validation));
    let mut plot = Plot::new(
        Axis::spanning("epoch", [0.0, epochs.max(5) as f64]),
        Axis::spanning("loss", values.copied()),
    );
    for (colour, losses) in curves.iter().flat_map(|it| [(0, &it.training), (1, &it.validation)]) {
        let points = (1..).zip(losses).step_by(epochs.div_ceil(MOST_POINTS).max(1));
        plot.add(Mark::Line(colour), points.map(|(epoch, &loss)| [f64::from(epoch), loss]));
    }
    let has_held_out = curves.iter().any(|curve| !curve.validation.is_empty());
    Some(plot.figure(&format!(
        "{model}: training{}",
        if has_held_out { " in blue, held out in orange" } else { "" }
    )))
}

fn importances(colour: usize, Diagnosis { model, importances, .. }: &Diagnosis) -> Option<String> {
    const LINE: f64 = 17.0;
    let greatest = importances.first()?.1;
    let mut svg =
        format!(r#"<svg viewBox="0 0 340 {}" role="img">"#, LINE * importances.len() as f64);
    for (place, (column, share)) in importances.iter().enumerate() {
        let (top, width) = (LINE * place as f64, 160.0 * share / greatest);
        svg += &label([134.0, top + 12.0], "end", "", column, 22);
        let _ = write!(
            svg,
            r#"<rect class="solid c{colour}" x="140" y="{}" width="{width:.1}" height="11" rx="2"/>"#,
            top + 3.0
        );
        svg +=
            &label([144.0 + width, top + 12.0], "start", "", &format!("{:.1}%", 100.0 * share), 8);
    }
    Some(figure(model, &(svg + "</svg>")))
}
