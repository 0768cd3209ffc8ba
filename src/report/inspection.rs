//! How a file was read, for the terminal.

use std::cmp::Reverse;

use super::text::{columns, shortened};
use crate::base::counted;
use crate::data::{ColumnSummary, ColumnType, ImageShape, Inspection, Range, Role, format_date};

/// Of more columns than this, only the first and last few are listed.
const MOST_COLUMNS: usize = 200;
const COLUMNS_AT_EACH_END: usize = 8;
const SHOWN_LEVELS: usize = 4;
const LONGEST_LEVEL: usize = 24;

/// The file's size, then a line for each column.
pub fn table(inspection: &Inspection) -> String {
    let all = &inspection.columns;
    let mut size = format!("{}, {}", counted(inspection.rows, "row"), counted(all.len(), "column"));
    if let Some(ImageShape { height, width, channels }) = inspection.image {
        size += &format!(", images of {height} x {width} x {channels}");
    }
    if inspection.sparse {
        size += ", sparse";
    }
    let is_shown = |&(index, column): &(usize, &ColumnSummary)| {
        all.len() <= MOST_COLUMNS
            || index.min(all.len() - 1 - index) < COLUMNS_AT_EACH_END
            || column.role == Role::Target
    };
    let lines: Vec<_> =
        all.iter().enumerate().filter(is_shown).map(|(_, column)| line(column)).collect();
    let rest = match all.len() - lines.len() {
        0 => String::new(),
        hidden => format!("\n{hidden} more columns are listed by --json.\n"),
    };
    let headings = ["column", "type", "role", "missing", "values"].map(String::from).to_vec();
    format!("{size}\n\n{}{rest}", columns([headings].into_iter().chain(lines), [3]))
}

fn line(column: &ColumnSummary) -> Vec<String> {
    let values = match (column.range, column.kind) {
        _ if !column.levels.is_empty() => levels(&column.levels),
        (Some(Range { min, max, .. }), ColumnType::Date) => {
            format!("{} to {}", format_date(min), format_date(max))
        }
        (Some(Range { min, mean, max }), _) => {
            format!("{} to {}, mean {}", number(min, 7), number(max, 7), number(mean, 4))
        }
        (None, _) => String::new(),
    };
    let [kind, role] = [format!("{:?}", column.kind), format!("{:?}", column.role)];
    vec![
        column.name.clone(),
        kind.to_lowercase(),
        role.to_lowercase(),
        column.missing.to_string(),
        values,
    ]
}

/// The commonest levels with their counts.
fn levels(levels: &[(String, usize)]) -> String {
    let mut commonest: Vec<_> = levels.iter().collect();
    commonest.sort_by_key(|(_, count)| Reverse(count));
    let shown = (commonest.iter().take(SHOWN_LEVELS))
        .map(|(name, count)| format!("{} ({count})", shortened(name, LONGEST_LEVEL)));
    let shown = shown.collect::<Vec<_>>().join(", ");
    match levels.len().saturating_sub(SHOWN_LEVELS) {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// A number to so many significant digits, or to its whole part if that is longer.
fn number(value: f64, digits: usize) -> String {
    let rounded: f64 = format!("{value:.0$e}", digits - 1).parse().unwrap_or(value);
    match value.abs() {
        size if size != 0.0 && !(1e-4..1e15).contains(&size) => format!("{rounded:e}"),
        size if size >= 10_f64.powi(digits as i32) => format!("{value:.0}"),
        _ => rounded.to_string(),
    }
}
