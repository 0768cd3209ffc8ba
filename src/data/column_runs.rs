//! Serialises a schema's columns, with each run of plain ones named `x1`, `x2` ... as one entry.

use std::borrow::Cow;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Column, ColumnKind, Units, limits};

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Entry<'a> {
    Run { first: u32, count: u32 },
    One(Cow<'a, Column>),
}

fn number_of(column: &Column) -> Option<u32> {
    let digits = column.name.strip_prefix('x')?;
    let is_plain = column.kind == ColumnKind::Numeric(Units::PLAIN);
    let is_canonical = digits == "0" || !digits.starts_with(['0', '+']);
    digits.parse().ok().filter(|_| is_plain && is_canonical)
}

pub(super) fn serialize<S: Serializer>(columns: &[Column], to: S) -> Result<S::Ok, S::Error> {
    let mut entries = Vec::new();
    for column in columns {
        match (number_of(column), entries.last_mut()) {
            (Some(number), Some(Entry::Run { first, count }))
                if first.checked_add(*count) == Some(number) =>
            {
                *count += 1;
            }
            (Some(first), _) => entries.push(Entry::Run { first, count: 1 }),
            (None, _) => entries.push(Entry::One(Cow::Borrowed(column))),
        }
    }
    entries.serialize(to)
}

pub(super) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Column>, D::Error> {
    let mut columns = Vec::new();
    for entry in Vec::<Entry>::deserialize(from)? {
        match entry {
            Entry::One(column) => columns.push(column.into_owned()),
            Entry::Run { first, count } => {
                let total = columns.len().saturating_add(count as usize);
                limits::at_most(total, limits::COLUMNS, "columns").map_err(D::Error::custom)?;
                columns.extend((0..u64::from(count)).map(|offset| Column {
                    name: format!("x{}", u64::from(first) + offset),
                    kind: ColumnKind::Numeric(Units::PLAIN),
                }));
            }
        }
    }
    Ok(columns)
}
