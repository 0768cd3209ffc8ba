//! Describes how a file is read, even one that no model could be trained on.

use std::collections::BTreeMap;

use serde::Serialize;

use super::columns::{Inputs, LeftOut};
use super::formats::Origin;
use super::leaks::find_leaks;
use super::scan::{Parse, Rows};
use super::survey::Survey;
use super::target::{Categories, Outcomes, numbers};
use super::{ColumnKind, ImageShape, Source};
use crate::base::{Result, Table, Task};

/// How a file was read.
#[derive(Clone, Debug, Serialize)]
pub struct Inspection {
    /// How many rows it has, with or without a target.
    pub rows: usize,
    /// Its columns in order, apart from those in `ignore`.
    pub columns: Vec<ColumnSummary>,
    /// The task, unless the target allows none. A notice then says why.
    pub task: Option<Task>,
    /// Whether only the cells that are not zero are stored.
    pub sparse: bool,
    /// Set when each row is an image.
    pub image: Option<ImageShape>,
    /// What the user should know, one sentence each.
    pub notices: Vec<String>,
}

/// One column of a file.
#[derive(Clone, Debug, Serialize)]
pub struct ColumnSummary {
    /// Its name.
    pub name: String,
    /// What it holds.
    #[serde(rename = "type")]
    pub kind: ColumnType,
    /// What it is used for.
    pub role: Role,
    /// How many of its cells are missing.
    pub missing: usize,
    /// Its numbers or dates, if it has any.
    #[serde(flatten)]
    pub range: Option<Range>,
    /// Its categories in order, each with its count of rows.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub levels: Vec<(String, usize)>,
}

/// The spread of some numbers. Dates are seconds since 1970.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Range {
    /// The least.
    pub min: f64,
    /// Their mean.
    pub mean: f64,
    /// The greatest.
    pub max: f64,
}

/// What a column holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ColumnType {
    /// Numbers.
    Numeric,
    /// Categories.
    Nominal,
    /// Dates or times.
    Date,
    /// Text that differs from row to row.
    Text,
}

/// What a column is used for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// Models learn from it.
    Input,
    /// Models predict it.
    Target,
    /// It weights the rows.
    Weight,
    /// It groups the rows.
    Group,
    /// It gives each row's fold.
    Fold,
    /// Nothing: it is an identifier, free text or empty.
    Unused,
}

/// Reads a source as [`load`](super::load) does, and describes it.
pub fn inspect(source: &Source) -> Result<Inspection> {
    let mut origin = Origin::rereadable(source, None, 1)?;
    let survey = Survey::new(source, || origin.open(None));
    survey.and_then(|survey| describe(survey, source)).map_err(|error| origin.blame(error))
}

fn describe(mut survey: Survey, source: &Source) -> Result<Inspection> {
    let mut inputs = Inputs::settle(&mut survey)?;
    let outcomes = Outcomes::settle(&survey, source, None);
    let task = outcomes.as_ref().ok().map(|outcomes| outcomes.y.task());
    let Survey { roles, mut rows, target_parse, .. } = survey;
    let layout = rows.plan.layout.clone();

    let mut columns = BTreeMap::new();
    let weight = roles.weight.filter(|&field| Some(field) != layout.weight);
    let beside = [
        (Role::Fold, roles.fold),
        (Role::Group, roles.group),
        (Role::Weight, weight),
        (Role::Target, roles.target),
    ];
    for (role, field) in beside {
        if let Some(field) = field {
            let parse = target_parse.filter(|_| role == Role::Target);
            let has_classes = role == Role::Target && task == Some(Task::Classification);
            columns.insert(field, summarise_beside(&rows, field, role, parse, has_classes)?);
        }
    }
    let extents = std::mem::take(&mut rows.extents);
    let table = rows.take_table(None, &Vec::from_iter(0..inputs.columns.len()));
    let mut notices = [rows.notices(), std::mem::take(&mut inputs.notices)].concat();
    match outcomes {
        Ok(Outcomes { y, kept, notices: own, .. }) => {
            notices.extend(own);
            notices.extend(find_leaks(&inputs.columns, &table, kept.as_deref(), &y, |column| {
                !inputs.left_out.contains_key(&column)
            }));
        }
        Err(error) => notices.push(format!("It cannot be trained on as it is: {error}.")),
    }
    for (index, mut summary) in summarise_inputs(&inputs, &table).enumerate() {
        // These come from the file's own digits, of which the table holds about seven.
        if let Some(range) =
            summary.range.as_mut().filter(|_| !table.is_sparse() && !extents[index].is_empty())
        {
            (range.min, range.max) = (extents[index].min, extents[index].max);
        }
        columns.insert(roles.inputs[index], summary);
    }
    Ok(Inspection {
        rows: rows.count,
        columns: columns.into_values().collect(),
        task,
        sparse: layout.is_sparse,
        image: layout.image,
        notices,
    })
}

#[derive(Clone, Copy)]
struct Sums {
    count: usize,
    sum: f64,
    min: f64,
    max: f64,
}

impl Sums {
    const EMPTY: Self = Self { count: 0, sum: 0.0, min: f64::INFINITY, max: f64::NEG_INFINITY };

    #[inline]
    fn add(&mut self, value: f64, times: usize) {
        if !value.is_nan() && times > 0 {
            self.count += times;
            self.sum += value * times as f64;
            (self.min, self.max) = (self.min.min(value), self.max.max(value));
        }
    }

    fn range(self, restore: impl Fn(f64) -> f64) -> Option<Range> {
        let mean = self.sum / self.count as f64;
        (self.count > 0).then(|| Range {
            min: restore(self.min),
            mean: restore(mean),
            max: restore(self.max),
        })
    }
}

fn summarise_inputs(inputs: &Inputs, table: &Table) -> impl Iterator<Item = ColumnSummary> {
    let level_counts = |kind: &ColumnKind| {
        if let ColumnKind::Nominal(levels) = kind { vec![0; levels.len()] } else { Vec::new() }
    };
    let mut tallies: Vec<_> =
        inputs.columns.iter().map(|column| (0, Sums::EMPTY, level_counts(&column.kind))).collect();
    let add = |(cells, sums, levels): &mut (usize, Sums, Vec<usize>), cell: f32, times| {
        *cells += times;
        sums.add(cell.into(), times);
        if !levels.is_empty() && !cell.is_nan() {
            levels[cell as usize] += times;
        }
    };
    for (column, cell) in (0..table.rows()).flat_map(|row| table.row(row).entries()) {
        add(&mut tallies[column as usize], cell, 1);
    }
    (inputs.columns.iter().zip(tallies).enumerate()).map(move |(index, (column, mut tally))| {
        let implied_zeros = table.rows() - tally.0;
        add(&mut tally, 0.0, implied_zeros);
        let (_, sums, counts) = tally;
        let left_out = inputs.left_out.get(&index);
        let (kind, range, levels) = match &column.kind {
            ColumnKind::Nominal(_) if left_out.is_some_and(|&why| why != LeftOut::Empty) => {
                (ColumnType::Text, None, Vec::new())
            }
            ColumnKind::Nominal(levels) => {
                (ColumnType::Nominal, None, levels.iter().cloned().zip(counts).collect())
            }
            ColumnKind::Numeric(units) | ColumnKind::Date(units) => {
                let is_date = matches!(column.kind, ColumnKind::Date(_));
                let range = sums.range(|stored| units.origin + units.unit * stored);
                (if is_date { ColumnType::Date } else { ColumnType::Numeric }, range, Vec::new())
            }
        };
        let role = if left_out.is_some() { Role::Unused } else { Role::Input };
        let missing = table.rows() - sums.count - inputs.unnumbered.get(&index).unwrap_or(&0);
        ColumnSummary { name: column.name.clone(), kind, role, missing, range, levels }
    })
}

/// `parse` is how to read a field that holds numbers or dates but was read as words.
fn summarise_beside(
    rows: &Rows,
    field: usize,
    role: Role,
    parse: Option<Parse>,
    has_classes: bool,
) -> Result<ColumnSummary> {
    let name = rows.plan.layout.name(field).into_owned();
    let parse = parse.unwrap_or(rows.plan.parse(field));
    let mut summary = ColumnSummary {
        name,
        kind: ColumnType::Nominal,
        role,
        missing: 0,
        range: None,
        levels: Vec::new(),
    };
    if parse == Parse::Word || has_classes {
        let Categories { names, of_row, .. } = Categories::new(rows, field)?;
        summary.levels = names.into_iter().map(|name| (name, 0)).collect();
        for level in of_row {
            *summary
                .levels
                .get_mut(level as usize)
                .map_or(&mut summary.missing, |(_, count)| count) += 1;
        }
    }
    if parse != Parse::Word {
        let mut sums = Sums::EMPTY;
        numbers(rows, field, parse)?.iter().for_each(|&value| sums.add(value, 1));
        summary.kind =
            if matches!(parse, Parse::Date(_)) { ColumnType::Date } else { ColumnType::Numeric };
        (summary.missing, summary.range) = (rows.count - sums.count, sums.range(|value| value));
    }
    Ok(summary)
}
