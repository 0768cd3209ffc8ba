//! A linear model's coefficients in the user's names and units.

use super::LinearModel;
use crate::base::{Encoding, FeatureSource, Features};
use crate::data::{Column, ColumnKind, Outcome, Schema, Units, format_date};
use crate::learners::explanation::DAY;
use crate::learners::{Cell, Loading, Section};

/// A column is far from zero if its mean is over this many times its reach. Measured from zero, its
/// term and the intercept would cancel, and six digits of each would not give the model.
const FAR: f64 = 1000.0;

/// The feature that stands for a number of the user's.
fn feature(value: f64, units: Units, encoding: &Encoding, column: usize) -> f64 {
    ((value - units.origin) / units.unit - encoding.shift[column]) * encoding.scale[column]
}

/// The features of a row whose numbers are all zero in the user's units, and that sets no indicator.
pub fn user_origin(schema: &Schema, encoding: &Encoding) -> Vec<f64> {
    let of_source = |FeatureSource { column, .. }| match schema.columns[column].kind {
        ColumnKind::Numeric(units) | ColumnKind::Date(units) => {
            feature(0.0, units, encoding, column)
        }
        ColumnKind::Nominal(_) => 0.0,
    };
    Features::new(encoding).sources().into_iter().map(of_source).collect()
}

/// One feature as the user knows it.
pub struct Term {
    /// Its place among an output's coefficients.
    pub place: usize,
    pub name: String,
    /// Features per unit of the user's.
    pub per_unit: f64,
    /// Its feature where the term is zero, and so where the intercept is given.
    pub origin: f64,
    /// Whether that is near the column's mean, and not at the user's zero.
    pub is_centred: bool,
    is_level: bool,
}

/// A round number within the training rows' reach of their mean, if the column is [`FAR`].
fn centre(kind: &ColumnKind, encoding: &Encoding, column: usize) -> Option<f64> {
    let (ColumnKind::Numeric(units) | ColumnKind::Date(units)) = kind else { return None };
    let (mean, reach) = (units.restore(encoding.fill[column]), units.unit * encoding.reach[column]);
    if reach <= 0.0 || mean.abs() <= FAR * reach {
        return None;
    }
    if let ColumnKind::Date(_) = kind {
        let step = if reach < DAY { 1.0 } else { DAY };
        return Some((mean / step).round() * step);
    }
    let digits = (mean.abs().log10().floor() - reach.log10().floor()).min(16.0) as usize;
    format!("{mean:.digits$e}").parse().ok()
}

/// In the order of the user's columns and levels.
pub fn terms(Loading { schema, encoding }: &Loading) -> Vec<Term> {
    let mut sources: Vec<_> = Features::new(encoding).sources().into_iter().zip(1..).collect();
    sources.sort_by_key(|(source, _)| (source.column, source.level));
    let term = |(FeatureSource { column, level }, place)| {
        let Column { name, kind } = &schema.columns[column];
        let centre = centre(kind, encoding, column);
        let measured = |name: String, units: Units, step: f64| {
            let origin = feature(centre.unwrap_or(0.0), units, encoding, column);
            (name, step * encoding.scale[column] / units.unit, origin)
        };
        let (name, per_unit, origin) = match (kind, centre) {
            (&ColumnKind::Numeric(units), None) => measured(name.clone(), units, 1.0),
            (&ColumnKind::Numeric(units), Some(centre)) => {
                let sign = if centre < 0.0 { '+' } else { '-' };
                measured(format!("({name} {sign} {})", centre.abs()), units, 1.0)
            }
            (&ColumnKind::Date(units), _) => {
                let since = centre.map_or("1970".into(), format_date);
                measured(format!("{name} (per day since {since})"), units, DAY)
            }
            (ColumnKind::Nominal(levels), _) => {
                (format!("{name} = {}", levels[level.unwrap_or(0)]), 1.0, 0.0)
            }
        };
        let (is_centred, is_level) = (centre.is_some(), level.is_some());
        Term { place, name, per_unit, origin, is_centred, is_level }
    };
    sources.into_iter().map(term).collect()
}

pub fn explain(model: &LinearModel, under: &Loading) -> Vec<Section> {
    let table = Table { model, terms: terms(under) };
    let (Some((present, _)), Outcome::Classes { names, positive }) =
        (&model.classes, &under.schema.outcome)
    else {
        return vec![table.section(format!("Coefficients of {}", under.schema.target), 0, 1.0)];
    };
    let name = |class: u32| &names[class as usize];
    let odds = |of, against| format!("Log odds of {} against {}", name(of), name(against));
    match present[..] {
        [only] => vec![Section::facts("One class", [("every row is", name(only).as_str().into())])],
        [first, second] if first == *positive => vec![table.section(odds(first, second), 0, -1.0)],
        [first, second] => vec![table.section(odds(second, first), 0, 1.0)],
        _ => {
            let title = |class: u32| match model.penalty.is_none() {
                true => odds(class, present[0]),
                false => format!(
                    "Score of {}, with odds ratios against {}",
                    name(class),
                    name(present[0])
                ),
            };
            let shown = present.iter().enumerate().skip(usize::from(model.penalty.is_none()));
            shown.map(|(output, &class)| table.section(title(class), output, 1.0)).collect()
        }
    }
}

/// A bare table of `own`, which holds the intercept and then one coefficient per feature.
pub fn plain_section(title: String, terms: &[Term], own: &[f64]) -> Section {
    let intercept = intercept(terms, own);
    let is_centred = terms.iter().any(|term| term.is_centred);
    let first = vec![
        "(intercept)".into(),
        if is_centred { Cell::level(intercept) } else { intercept.into() },
    ];
    let row =
        |term: &Term| vec![term.name.as_str().into(), (own[term.place] * term.per_unit).into()];
    Section::table(title, ["term", "coefficient"], [first].into_iter().chain(terms.iter().map(row)))
}

/// The output where every term is zero.
fn intercept(terms: &[Term], own: &[f64]) -> f64 {
    own[0] + terms.iter().map(|term| own[term.place] * term.origin).sum::<f64>()
}

struct Table<'a> {
    model: &'a LinearModel,
    terms: Vec<Term>,
}

impl Table<'_> {
    fn section(&self, mut title: String, output: usize, sign: f64) -> Section {
        let LinearModel { penalty, classes, coefficients, errors, .. } = self.model;
        let width = 1 + self.terms.len();
        let own = &coefficients[output * width..][..width];
        let error = |place: usize, per_unit: f64| {
            errors.as_ref().map(|errors| (errors[output * width + place] * per_unit).into())
        };
        let intercept = sign * intercept(&self.terms, own);
        let mut first = vec!["(intercept)".into()];
        // The stored standard error is that at the user's zeros.
        match self.terms.iter().any(|term| term.is_centred) {
            true => first.push(Cell::level(intercept)),
            false => first.extend([intercept.into()].into_iter().chain(error(0, 1.0))),
        }
        let mut rows = vec![first];
        for &Term { place, ref name, per_unit, is_level, .. } in &self.terms {
            let mut row = vec![name.as_str().into()];
            if own[place] == 0.0 && penalty.l1 > 0.0 {
                continue;
            } else if own[place] == 0.0 && error(place, 1.0) == Some(Cell::Number(0.0)) {
                row.push(if is_level { "baseline" } else { "redundant" }.into());
            } else {
                let reference = if coefficients.len() > width { coefficients[place] } else { 0.0 };
                let odds_ratio = (sign * (own[place] - reference) * per_unit).exp();
                row.push((sign * own[place] * per_unit).into());
                row.extend(error(place, per_unit));
                row.extend(classes.is_some().then_some(odds_ratio.into()));
            }
            rows.push(row);
        }
        if rows.len() < width {
            title +=
                &format!(" ({} of {} terms are zero, and left out)", width - rows.len(), width - 1);
        }
        let optional =
            [errors.as_ref().map(|_| "standard error"), classes.as_ref().map(|_| "odds ratio")];
        let headings = ["term", "coefficient"].into_iter().chain(optional.into_iter().flatten());
        Section::table(title, headings, rows)
    }
}
