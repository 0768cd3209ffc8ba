//! Reading data: every format, as people save it, and what is made of its columns.

mod arff_and_libsvm;
mod binary;
mod columns;
mod later_files;
mod properties;
mod reference;
mod saved_by_people;
mod writers;

use bakeoff::Result;
use bakeoff::base::{Table, Target};
use bakeoff::data::{self, Batches, Column, ColumnKind, Dataset, Outcome, Schema, Source};

use crate::support::Sandbox;

/// The source that some TOML keys describe, for a file in the sandbox.
fn source(sandbox: &Sandbox, name: &str, keys: &str) -> Source {
    let source = Source { path: Some(name.into()), ..toml::from_str(keys).unwrap() };
    source.resolve(&sandbox.path("")).unwrap().remove(0)
}

fn load(name: &str, content: impl AsRef<[u8]>, keys: &str) -> Result<Dataset> {
    let sandbox = Sandbox::new();
    sandbox.write(name, content);
    data::load(&source(&sandbox, name, keys), None, 1)
}

#[track_caller]
fn csv(content: impl AsRef<[u8]>) -> Dataset {
    load("data.csv", content, "").unwrap()
}

/// The rows of a later file under a schema, without its target.
fn reread(schema: &Schema, name: &str, content: impl AsRef<[u8]>) -> Result<Vec<String>> {
    let sandbox = Sandbox::new();
    sandbox.write(name, content);
    let batches = Batches::open(&source(&sandbox, name, ""), schema, false)?;
    let rows = batches.map(|batch| Ok(table_rows(&schema.columns, &batch?.x)));
    Ok(rows.collect::<Result<Vec<_>>>()?.concat())
}

/// Each row as the user's values, with `|` between them and `?` for a missing one.
fn table_rows(columns: &[Column], table: &Table) -> Vec<String> {
    let cell = |column: &Column, cell: f32| match &column.kind {
        _ if cell.is_nan() => "?".to_owned(),
        ColumnKind::Numeric(units) if *units == data::Units::PLAIN => cell.to_string(),
        ColumnKind::Numeric(units) => units.restore(cell).to_string(),
        ColumnKind::Date(units) => data::format_date(units.restore(cell)),
        ColumnKind::Nominal(levels) => levels[cell as usize].clone(),
    };
    let row = |row| {
        let cells =
            columns.iter().enumerate().map(|(at, column)| cell(column, table.row(row).get(at)));
        cells.collect::<Vec<_>>().join("|")
    };
    (0..table.rows()).map(row).collect()
}

/// Each row as [`table_rows`] gives it, then `>` and its target.
fn rows(dataset: &Dataset) -> Vec<String> {
    labelled_rows(&dataset.schema, &dataset.rows)
}

fn labelled_rows(schema: &Schema, rows: &data::Labelled) -> Vec<String> {
    let target = |row: usize| match (&rows.y, &schema.outcome) {
        (Target::Classes { labels, .. }, Outcome::Classes { names, .. }) => {
            names[labels[row] as usize].clone()
        }
        (Target::Values(values), Outcome::Values) => values[row].to_string(),
        _ => panic!("the target and the schema disagree"),
    };
    let inputs = table_rows(&schema.columns, &rows.x).into_iter().enumerate();
    inputs.map(|(row, inputs)| format!("{inputs}>{}", target(row))).collect()
}

fn names(dataset: &Dataset) -> Vec<&str> {
    dataset.schema.columns.iter().map(|column| column.name.as_str()).collect()
}

fn classes(dataset: &Dataset) -> &[String] {
    match &dataset.schema.outcome {
        Outcome::Classes { names, .. } => names,
        Outcome::Values => &[],
    }
}

fn has_notice(dataset: &Dataset, part: &str) -> bool {
    dataset.notices.iter().any(|notice| notice.contains(part))
}

/// Asserts that the input was refused with a message that holds all of `parts`.
#[track_caller]
fn refused<T>(result: Result<T>, parts: &[&str]) {
    let error = result.err().expect("the input should be refused");
    assert_eq!(error.kind(), bakeoff::base::ErrorKind::Input, "{error}");
    for part in parts {
        assert!(error.to_string().contains(part), "no {part:?} in: {error}");
    }
}

/// A header, then one line for each of `count` rows.
fn lines(header: &str, count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).fold(format!("{header}\n"), |text, row| text + &line(row) + "\n")
}
