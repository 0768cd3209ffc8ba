//! A linear model's coefficients in the user's names and units.

use super::LinearModel;
use crate::base::{Encoding, FeatureSource, Features};
use crate::data::{ColumnKind, Outcome, Schema};
use crate::learners::explanation::DAY;
use crate::learners::{Cell, Loading, Section};
use crate::ops::vector::dot;

/// The features of a row whose numbers are all zero in the user's units, and that sets no indicator.
pub fn user_origin(schema: &Schema, encoding: &Encoding) -> Vec<f64> {
    let of_source = |FeatureSource { column, .. }| match schema.columns[column].kind {
        ColumnKind::Numeric(units) | ColumnKind::Date(units) => {
            (-units.origin / units.unit - encoding.shift[column]) * encoding.scale[column]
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
    is_level: bool,
}

/// In the order of the user's columns and levels.
pub fn terms(Loading { schema, encoding }: &Loading) -> Vec<Term> {
    let mut sources: Vec<_> = Features::new(encoding).sources().into_iter().zip(1..).collect();
    sources.sort_by_key(|(source, _)| (source.column, source.level));
    let term = |(FeatureSource { column, level }, place)| {
        let (name, scale) = (&schema.columns[column].name, encoding.scale[column]);
        let (name, per_unit) = match &schema.columns[column].kind {
            ColumnKind::Numeric(units) => (name.clone(), scale / units.unit),
            ColumnKind::Date(units) => {
                (format!("{name} (per day since 1970)"), DAY * scale / units.unit)
            }
            ColumnKind::Nominal(levels) => {
                (format!("{name} = {}", levels[level.unwrap_or(0)]), 1.0)
            }
        };
        Term { place, name, per_unit, is_level: level.is_some() }
    };
    sources.into_iter().map(term).collect()
}

pub fn explain(model: &LinearModel, under: &Loading) -> Vec<Section> {
    let (terms, origin) = (terms(under), user_origin(&under.schema, &under.encoding));
    let table = Table { model, terms, origin };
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

struct Table<'a> {
    model: &'a LinearModel,
    terms: Vec<Term>,
    origin: Vec<f64>,
}

impl Table<'_> {
    fn section(&self, mut title: String, output: usize, sign: f64) -> Section {
        let LinearModel { penalty, classes, coefficients, errors, .. } = self.model;
        let width = 1 + self.terms.len();
        let own = &coefficients[output * width..][..width];
        let error = |place: usize, per_unit: f64| {
            errors.as_ref().map(|errors| (errors[output * width + place] * per_unit).into())
        };
        let intercept = sign * (own[0] + dot(&own[1..], &self.origin));
        let mut rows: Vec<Vec<Cell>> = vec![
            ["(intercept)".into(), intercept.into()].into_iter().chain(error(0, 1.0)).collect(),
        ];
        for &Term { place, ref name, per_unit, is_level } in &self.terms {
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
