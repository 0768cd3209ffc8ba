//! Members' predictions as columns for the model that comes after them.

use std::sync::Arc;

use crate::base::{Archive, Prediction, Result, Table, Target, View};
use crate::data::{Column, ColumnKind, Outcome, Schema, Units};
use crate::learners::Examples;

/// How predictions become cells.
#[derive(Clone, Copy, Debug)]
pub struct Handover {
    units: Units,
    /// With two classes, the probability of the first says nothing more and is left out.
    skipped: usize,
}

impl Handover {
    /// Numbers are measured from one of the targets, so that they keep their digits as f32.
    pub fn new(y: &Target) -> Self {
        let Target::Values(values) = y else { return Self::of(Units::PLAIN, y.classes()) };
        let mut sorted = values.to_vec();
        let origin = *sorted.select_nth_unstable_by(values.len() / 2, f64::total_cmp).1;
        let reach = values.iter().fold(0.0, |most: f64, it| most.max((it - origin).abs()));
        let unit = if reach.is_normal() { reach.log2().floor().exp2() } else { 1.0 };
        Self::of(Units { origin, unit }, 0)
    }

    fn of(units: Units, classes: usize) -> Self {
        Self { units, skipped: usize::from(classes == 2) }
    }

    pub fn save(self, archive: &mut Archive) {
        archive.put("handover_units", vec![self.units.origin, self.units.unit]);
    }

    pub fn load(archive: &mut Archive, schema: &Schema) -> Result<Self> {
        let is_sound = |it: &[f64]| it.len() == 2 && it[0].is_finite() && it[1].is_normal();
        let pair = archive.take("handover_units", is_sound)?;
        Ok(Self::of(Units { origin: pair[0], unit: pair[1] }, schema.classes()))
    }

    /// The `kept` columns of `whole`, and then those of the members with these `labels`.
    pub fn schema(self, whole: &Arc<Schema>, kept: &[Column], labels: &[String]) -> Arc<Schema> {
        let names = |label: &String| match &whole.outcome {
            Outcome::Values => vec![format!("member {label}")],
            Outcome::Classes { names, .. } => {
                names[self.skipped..].iter().map(|it| format!("member {label}: p_{it}")).collect()
            }
        };
        let column = |name| Column { name, kind: ColumnKind::Numeric(self.units) };
        whole.derived(
            kept.iter().cloned().chain(labels.iter().flat_map(names).map(column)).collect(),
        )
    }

    /// Any `kept` cells, and then what the members `said`.
    pub fn rows(self, kept: Option<&View>, said: &[Prediction]) -> View {
        let soft: Vec<_> = said.iter().map(Prediction::soft).collect();
        let first = kept.map_or(0, |x| x.table.columns());
        let columns = first + soft.len() * (soft[0].ncols() - self.skipped);
        let sparse = kept.is_some_and(|x| x.table.is_sparse());
        let table = Table::of_entries(soft[0].nrows(), columns, sparse, |row, entries| {
            entries.extend(kept.iter().flat_map(|x| x.row(row).entries()));
            let values = soft.iter().flat_map(|all| all.row(row).into_iter().skip(self.skipped));
            entries.extend((first as u32..).zip(values.map(|&value| self.units.store(value))));
        });
        table.into()
    }

    /// `train` with the columns of [`Handover::schema`].
    pub fn examples(
        self,
        train: &Examples,
        keeps_columns: bool,
        labels: &[String],
        said: &[Prediction],
    ) -> Examples {
        let kept = if keeps_columns { &train.schema.columns[..] } else { &[] };
        let x = self.rows(keeps_columns.then_some(&train.x), said);
        Examples { schema: self.schema(&train.schema, kept, labels), x, ..train.clone() }
    }
}
