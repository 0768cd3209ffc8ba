//! Each class's distributions, in the user's names and units.

use super::density::Normal;
use super::likelihood::Likelihood;
use super::scorer::Scorer;
use crate::base::Indicators;
use crate::data::{Column, ColumnKind, Outcome, format_date};
use crate::learners::explanation::DAY;
use crate::learners::{Cell, Loading, Section};

/// One table, with a column for each class that the training rows had.
pub fn sections(scorer: &Scorer, under: &Loading) -> Vec<Section> {
    let Outcome::Classes { names, .. } = &under.schema.outcome else { return Vec::new() };
    let classes = (0..names.len()).filter(|&class| scorer.priors[class] > 0.0).collect();
    let mut table = Table { classes, rows: Vec::new() };
    table.push("(prior)", "probability", |class| scorer.priors[class].into());
    for (Column { name, kind }, likelihood) in under.schema.columns.iter().zip(&scorer.columns) {
        match (likelihood, kind) {
            (Likelihood::Levels(indicators, logs), ColumnKind::Nominal(levels)) => {
                let seen =
                    levels.iter().zip(&indicators.of_level).filter(|it| *it.1 != Indicators::NONE);
                for (level, &indicator) in seen {
                    let share =
                        |class: usize| logs[indicator as usize * names.len() + class].exp().into();
                    table.push(&format!("{name} = {level}"), "probability", share);
                }
            }
            (Likelihood::Normal(normals), _) => table.push_normal(name, kind, |it| normals[it]),
            (Likelihood::Kernel(kernels), _) => {
                table.push_normal(name, kind, |class| kernels[class].normal);
                table.push_spread("bandwidth", kind, |class| kernels[class].bandwidth);
            }
            (Likelihood::Counts { logs, .. }, _) => {
                table.push(name, "share of the counts", |class| logs[class].exp().into());
            }
            _ => table.rows.push(vec![name.as_str().into(), "constant, so unused".into()]),
        }
    }
    let classes = table.classes.iter().map(|&class| names[class].as_str());
    let headings = ["column", ""].into_iter().chain(classes);
    vec![Section::table("Distributions within each class", headings, table.rows)]
}

struct Table {
    classes: Vec<usize>,
    rows: Vec<Vec<Cell>>,
}

impl Table {
    fn push(&mut self, name: &str, quantity: &str, of_class: impl Fn(usize) -> Cell) {
        let cells = self.classes.iter().map(|&class| of_class(class));
        self.rows.push([name.into(), quantity.into()].into_iter().chain(cells).collect());
    }

    fn push_normal(&mut self, name: &str, kind: &ColumnKind, normal: impl Fn(usize) -> Normal) {
        let (ColumnKind::Numeric(units) | ColumnKind::Date(units)) = kind else { return };
        self.push(name, "mean", |class| {
            let mean = units.origin + units.unit * normal(class).mean;
            if matches!(kind, ColumnKind::Date(_)) {
                Cell::Text(format_date(mean.round()))
            } else {
                mean.into()
            }
        });
        self.push_spread("standard deviation", kind, |class| normal(class).deviation);
    }

    fn push_spread(&mut self, quantity: &str, kind: &ColumnKind, stored: impl Fn(usize) -> f64) {
        let (quantity, unit) = match kind {
            ColumnKind::Numeric(units) => (quantity.into(), units.unit),
            ColumnKind::Date(units) => (format!("{quantity} in days"), units.unit / DAY),
            ColumnKind::Nominal(_) => return,
        };
        self.push("", &quantity, |class| (unit * stored(class)).into());
    }
}
