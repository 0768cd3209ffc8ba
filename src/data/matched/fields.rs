//! Finds a schema's columns among the fields of another file.

use std::collections::HashSet;

use crate::base::{Error, Result, counted};
use crate::data::roles::Names;
use crate::data::scan::Layout;
use crate::data::spelling::listed;
use crate::data::{ImageShape, Schema};

/// The field for each of a schema's columns, and for its target if the file has it.
pub(super) struct Match {
    pub columns: Vec<usize>,
    pub target: Option<usize>,
}

impl Match {
    /// Matches by name where both files have names, and otherwise by position.
    pub fn new(schema: &Schema, layout: &Layout, names: &Names) -> Result<Self> {
        if let (Some(expected), Some(found)) = (schema.image, layout.image)
            && expected != found
        {
            let size =
                |ImageShape { height, width, channels }| format!("{height}x{width}x{channels}");
            let (found, expected) = (size(found), size(expected));
            return Err(Error::input(format!(
                "its images are {found}, not {expected} as in training"
            )));
        }
        let named_target =
            names.find(&schema.target).filter(|_| !layout.is_unnamed()).or(layout.target);
        if !layout.is_unnamed() {
            // A row label's made-up name says nothing about a training column's made-up one.
            let is_index = |&field: &usize| layout.field(field).is_some_and(|named| named.is_index);
            let find =
                |name| names.find(name).filter(|at| !(schema.reading.unnamed && is_index(at)));
            let found: Vec<_> = schema.columns.iter().map(|column| find(&column.name)).collect();
            let mut taken: HashSet<usize> = HashSet::new();
            let absent: Vec<&String> = (schema.columns.iter().zip(&found))
                .filter(|(_, field)| !field.is_some_and(|field| taken.insert(field)))
                .map(|(column, _)| &column.name)
                .collect();
            let target = named_target.filter(|field| !taken.contains(field));
            match absent[..] {
                [] => return Ok(Self { columns: found.into_iter().flatten().collect(), target }),
                _ if schema.reading.unnamed && absent.len() == found.len() => {}
                [only] => return Err(Error::input(names.absence(only))),
                _ => {
                    return Err(Error::input(format!(
                        "these columns are missing: {}",
                        listed(absent)
                    )));
                }
            }
        }
        Self::by_position(schema, layout, named_target)
    }

    fn by_position(schema: &Schema, layout: &Layout, named_target: Option<usize>) -> Result<Self> {
        let (unused, target) = (&schema.reading.unused, schema.reading.target_position);
        let inputs = schema.columns.len();
        let as_trained = inputs + unused.len();
        // A row label that training did not have would push every column one place on.
        let is_new_index = |field: usize| {
            layout.field(field).is_some_and(|named| named.is_index) && !unused.contains(&field)
        };
        let mut fields: Vec<usize> = (0..layout.columns())
            .filter(|&field| Some(field) != named_target && !is_new_index(field))
            .collect();
        let used = |has_target: bool| {
            let positions =
                (0..as_trained).filter(move |&position| has_target || Some(position) != target);
            let is_used = |(position, _): &(usize, _)| unused.binary_search(position).is_err();
            positions.zip(fields.iter().copied()).filter(is_used).map(|(_, field)| field).collect()
        };
        let (columns, in_table): (Vec<usize>, _) = match fields.len() {
            count if count == as_trained => {
                (used(true), target.and_then(|at| fields.get(at).copied()))
            }
            count if count + 1 == as_trained && target.is_some() => (used(false), None),
            count if count == inputs => (fields, None),
            count
                if count == as_trained + 1
                    && target.is_none()
                    && named_target.is_none()
                    && layout.matrix == 0 =>
            {
                (used(true), fields.pop())
            }
            _ => (Vec::new(), None),
        };
        if columns.len() != inputs {
            return Err(Error::input(format!(
                "it has {} where training had {as_trained}, and they cannot be matched by name",
                counted(layout.columns(), "column"),
            )));
        }
        Ok(Self { columns, target: named_target.or(in_table) })
    }
}
