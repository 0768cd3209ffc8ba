//! A stored cell as the user would write it.

use super::{Column, ColumnKind, Outcome, Schema, Units, format_date};

impl Column {
    /// The number, date or level that `cell` stands for, or `?` if it is missing.
    pub fn words(&self, cell: f32) -> String {
        match &self.kind {
            _ if cell.is_nan() => "?".into(),
            ColumnKind::Date(units) => format_date(units.restore(cell).floor()),
            ColumnKind::Numeric(units) => shortest(cell, *units),
            ColumnKind::Nominal(levels) => levels.get(cell as usize).map_or("?", |it| it).into(),
        }
    }
}

impl Schema {
    /// A target's number, or the name of the class that has this number.
    pub fn outcome_words(&self, outcome: f64) -> String {
        match &self.outcome {
            Outcome::Classes { names, .. } => names[outcome as usize].clone(),
            Outcome::Values => outcome.to_string(),
        }
    }
}

/// The number that a cell stands for, in as few digits as tell it from its neighbours.
fn shortest(cell: f32, units: Units) -> String {
    // A threshold halfway between two rounded fractions can be one step off what the user would write.
    let slack = if cell.fract() == 0.0 { cell..=cell } else { cell.next_down()..=cell.next_up() };
    let exact = units.restore(cell);
    let mut rounded = (0..17).filter_map(|digits| format!("{exact:.digits$e}").parse::<f64>().ok());
    let number = rounded.find(|&number| slack.contains(&units.store(number))).unwrap_or(exact);
    if number == 0.0 || (1e-4..1e15).contains(&number.abs()) {
        number.to_string()
    } else {
        format!("{number:e}")
    }
}
