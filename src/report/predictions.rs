//! Predictions as CSV: a saved model's, and an experiment's out-of-fold ones.

use std::path::Path;

use indexmap::IndexSet;
use rayon::prelude::*;

use super::text::spreadsheet_safe;
use crate::base::{Prediction, Result};
use crate::data::Schema;
use crate::experiment::{StoredPredictions, Summary};
use crate::learners::{Outputs, Precedent};

/// The header line: `prediction`, then `p_CLASS` for each class if probabilities are wanted, and then
/// the columns of any row's `cases`.
pub fn header(schema: &Schema, outputs: Outputs, cases: &[Precedent]) -> Vec<u8> {
    let classes = (0..schema.classes()).filter(|_| outputs.probabilities);
    let mut names: Vec<String> =
        classes.map(|it| format!("p_{}", schema.outcome_words(it as f64))).collect();
    for (rank, case) in (1..).zip(cases) {
        let parts =
            ["row", "distance", "outcome"].into_iter().chain(case.cells.as_ref().map(|_| "cells"));
        names.extend(parts.map(|part| format!("case_{rank}_{part}")));
    }
    lines(|out| out.serialize(("prediction", names)))
}

/// One line for each row, with its `cases` unless there are none.
pub fn rows(schema: &Schema, prediction: &Prediction, cases: &[Vec<Precedent>]) -> Vec<u8> {
    let safe = |outcome: f64| spreadsheet_safe(&schema.outcome_words(outcome)).into_owned();
    let classes: Vec<String> = (0..schema.classes()).map(|class| safe(class as f64)).collect();
    let cases = |row: usize| -> Vec<_> {
        let listed = |it: &Precedent| {
            let cells =
                Vec::from_iter(it.cells.as_ref().map(|it| spreadsheet_safe(it).into_owned()));
            (it.number, it.distance, safe(it.outcome), cells)
        };
        cases.get(row).into_iter().flatten().map(listed).collect()
    };
    in_parts(prediction.rows(), |out, row| match prediction {
        Prediction::Values(values) => out.serialize((values[row], cases(row))),
        Prediction::Classes { labels, probabilities } => {
            let shares = probabilities.as_ref().map(|all| all.row(row).to_vec());
            out.serialize((&classes[labels[row] as usize], shares.unwrap_or_default(), cases(row)))
        }
    })
}

/// Hands `write` the out-of-fold predictions in a results `folder`, a candidate at a time, until
/// it answers that nobody is reading.
pub fn out_of_fold(
    folder: &Path,
    summary: &Summary,
    mut write: impl FnMut(&[u8]) -> Result<bool>,
) -> Result<()> {
    let soft =
        summary.data.iter().filter(|data| data.metrics.iter().any(|it| it.needs_probabilities()));
    let columns: IndexSet<&String> = soft.flat_map(|data| data.classes.iter().flatten()).collect();
    let names: Vec<String> = columns.iter().map(|class| format!("p_{class}")).collect();
    let keys = ("data", "model", "candidate", "row", "repeat", "fold", "truth", "prediction");
    write(&lines(|out| out.serialize((keys, names))))?;
    for data in &summary.data {
        let mut stored = StoredPredictions::open(folder, data)?;
        let (truth, classes) = (stored.truth()?, data.classes.as_deref().unwrap_or_default());
        let places: Vec<_> =
            columns.iter().map(|&class| classes.iter().position(|it| it == class)).collect();
        let outcome = |of: &Prediction, index: usize| match of {
            Prediction::Values(values) => values[index].to_string(),
            Prediction::Classes { labels, .. } => {
                spreadsheet_safe(&classes[labels[index] as usize]).into()
            }
        };
        for entry in summary.entries(data).filter(|entry| entry.error.is_none()) {
            let said = stored.of(entry.candidate)?;
            let key =
                (spreadsheet_safe(&data.name), spreadsheet_safe(&entry.model), entry.candidate);
            let share = |index: usize, class: Option<usize>| match &said {
                Prediction::Classes { probabilities: Some(all), .. } => Some(all[(index, class?)]),
                _ => None,
            };
            let where_from = &stored.places;
            let text = in_parts(where_from.len(), |out, index| {
                let shares: Vec<_> = places.iter().map(|&class| share(index, class)).collect();
                out.serialize((
                    &key,
                    &where_from[index],
                    outcome(&truth, index),
                    outcome(&said, index),
                    shares,
                ))
            });
            if !write(&text)? {
                return Ok(());
            }
        }
    }
    Ok(())
}

/// The lines of `rows` rows, spelled on all cores.
fn in_parts(
    rows: usize,
    write: impl Fn(&mut csv::Writer<Vec<u8>>, usize) -> csv::Result<()> + Sync,
) -> Vec<u8> {
    const PART_ROWS: usize = 1024;
    let of_part = |first: usize| {
        lines(|out| (first..rows.min(first + PART_ROWS)).try_for_each(|row| write(out, row)))
    };
    (0..rows).into_par_iter().step_by(PART_ROWS).map(of_part).collect::<Vec<_>>().concat()
}

fn lines(write: impl FnOnce(&mut csv::Writer<Vec<u8>>) -> csv::Result<()>) -> Vec<u8> {
    let mut out = csv::WriterBuilder::new().has_headers(false).from_writer(Vec::new());
    write(&mut out).expect("rows of one length go into memory");
    out.into_inner().expect("memory needs no flushing")
}
