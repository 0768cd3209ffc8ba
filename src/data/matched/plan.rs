//! Settles how a later file's fields are parsed and stored.

use std::sync::Arc;

use crate::base::{Error, Result};
use crate::data::infer::{Locale, Tally};
use crate::data::roles::check_usable;
use crate::data::scan::{Declared, Parse, Plan, Reader, Rows};
use crate::data::spelling::quoted;
use crate::data::{ColumnKind, Schema, Source};

/// The plan for `wanted`, which are the schema's columns and then the fields beside them.
///
/// The file may spell numbers and dates otherwise than training did, so its first rows are sampled.
pub(super) fn plan(
    reader: &mut Reader,
    source: &Source,
    schema: &Schema,
    mut wanted: Vec<(usize, Parse)>,
    target: Option<usize>,
) -> Result<Arc<Plan>> {
    let layout = Arc::new(reader.layout.clone());
    let missing = [source.missing.as_slice(), &schema.reading.missing].concat();
    let width = schema.columns.len();
    let plan_of = |routes: &[(usize, Parse)]| {
        let (columns, beside) = (routes[..width].iter().copied(), routes[width..].iter().copied());
        let mut plan = Plan::new(layout.clone(), columns, beside, schema.reading.sparse, &missing);
        plan.is_for_predicting = target.is_none();
        plan
    };
    for &(field, parse) in &wanted {
        check_usable(&layout, field)?;
        let (found, expected) = match (layout.declared(field), parse) {
            (Declared::Dates, Parse::Number(_)) if Some(field) != target => ("dates", "numbers"),
            (Declared::Numbers, Parse::Date(_)) if layout.matrix == 0 => ("numbers", "dates"),
            _ => continue,
        };
        let name = quoted(&layout.name(field));
        return Err(Error::input(format!(
            "column {name} holds {found}, but in training it held {expected}"
        )));
    }

    let is_spelled = |&(field, parse): &(usize, Parse)| {
        parse != Parse::Word
            && matches!(layout.declared(field), Declared::Unknown | Declared::Strings)
    };
    if wanted.iter().any(is_spelled) {
        let as_words = wanted
            .iter()
            .map(|route| if is_spelled(route) { (route.0, Parse::Word) } else { *route });
        let sample = Rows::sample(reader, Arc::new(plan_of(&as_words.collect::<Vec<_>>())))?;
        let spelled = wanted.iter_mut().filter(|route| is_spelled(route));
        let tallies: Vec<_> = spelled
            .filter_map(|route| Some((Tally::new(&sample, route.0, sample.words(route.0)?), route)))
            .collect();
        let mut locale = Locale::new(source, &schema.reading);
        locale.learn(tallies.iter().map(|(tally, _)| tally));
        for (tally, (field, parse)) in tallies {
            let is_date = matches!(parse, Parse::Date(_))
                || (Some(*field) == target && tally.is_mostly_dates());
            *parse = if is_date {
                tally.as_dates(&layout, &locale)
            } else {
                tally.as_numbers(&layout, &locale)
            }?;
        }
    }

    let mut plan = plan_of(&wanted);
    for (index, column) in schema.columns.iter().enumerate() {
        let field = wanted[index].0;
        match (&column.kind, layout.declared(field)) {
            (ColumnKind::Numeric(units) | ColumnKind::Date(units), _) => {
                plan.store_in([(index, *units)])
            }
            (ColumnKind::Nominal(levels), Declared::Levels(own))
                if levels.first() != own.first() =>
            {
                plan.never_imply(field);
            }
            _ => {}
        }
    }
    Ok(Arc::new(plan))
}
