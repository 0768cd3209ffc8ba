//! Predictions as CSV: a saved model's, and an experiment's out-of-fold ones.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use indexmap::IndexSet;
use rayon::prelude::*;
use serde::Serialize;

use super::text::spreadsheet_safe;
use crate::base::{Prediction, Result, Table, on_pool};
use crate::data::{Batches, Schema};
use crate::experiment::{StoredPredictions, Summary};
use crate::learners::{Outputs, Precedent};
use crate::pipeline::TrainedModel;

/// Takes some text, and answers whether anybody is still reading.
type Sink<'a> = dyn FnMut(&[u8]) -> Result<bool> + Send + 'a;

/// A saved model's answers, with the columns that were asked for.
pub struct Answers<'a> {
    model: &'a TrainedModel,
    outputs: Outputs,
    with_cases: bool,
    /// `prediction`, then `p_CLASS` for each class if probabilities are wanted, and then the columns
    /// of each case.
    names: Vec<String>,
    /// Each class as a cell.
    classes: Vec<Vec<u8>>,
}

impl<'a> Answers<'a> {
    pub fn new(model: &'a TrainedModel, outputs: Outputs, with_cases: bool) -> Result<Self> {
        model.check_outputs(outputs)?;
        let (schema, mut names) = (model.schema(), vec!["prediction".to_owned()]);
        if outputs.probabilities {
            names.extend(model.classes().iter().map(|class| format!("p_{class}")));
        }
        if with_cases {
            // Every row has as many cases as a blank one.
            let blank = Table::dense(1, schema.columns.len(), vec![f32::NAN; schema.columns.len()]);
            let cases = model.precedents(blank.into()).map_err(|error| error.at("--explain"))?;
            for (rank, case) in (1..).zip(cases.concat()) {
                let parts = ["row", "distance", "outcome"].into_iter();
                let parts = parts.chain(case.cells.map(|_| "cells"));
                names.extend(parts.map(|part| format!("case_{rank}_{part}")));
            }
        }
        let as_cell = |class: &String| cells(spreadsheet_safe(class));
        let classes = model.classes().iter().map(as_cell).collect();
        Ok(Self { model, outputs, with_cases, names, classes })
    }

    /// Writes a header and a line for each row, and tells whether all of it was read.
    pub fn write(&self, batches: &mut Batches, sink: &mut Sink<'_>) -> Result<bool> {
        on_pool(|| {
            let (mut is_read, mut done, mut ahead) = (sink(&line(&self.names))?, 0, None);
            while is_read && let Some(batch) = ahead.unwrap_or_else(|| batches.next()) {
                let x = Arc::new(batch?.x);
                // Waiting on a pipe would hold back an error, or the news that nobody is reading.
                let read_ahead = || (!batches.can_stall()).then(|| batches.next());
                let (written, next) =
                    rayon::join(|| self.write_batch(x, &mut done, sink), read_ahead);
                (is_read, ahead) = (written?, next);
            }
            Ok(is_read)
        })
    }

    fn write_batch(&self, x: Arc<Table>, done: &mut usize, sink: &mut Sink<'_>) -> Result<bool> {
        let prediction = self.model.predict_part(x.clone(), self.outputs, done)?;
        let cases = if self.with_cases { self.model.precedents(x)? } else { Vec::new() };
        let spell = |rows: Range<usize>, text: &mut Vec<u8>| {
            let mut number = zmij::Buffer::new();
            for row in rows {
                match &prediction {
                    Prediction::Values(values) => {
                        text.extend(number.format(values[row]).as_bytes())
                    }
                    Prediction::Classes { labels, probabilities } => {
                        text.extend(&self.classes[labels[row] as usize]);
                        for &share in probabilities.iter().flat_map(|all| all.row(row)) {
                            text.push(b',');
                            text.extend(number.format(share).as_bytes());
                        }
                    }
                }
                if let Some(cases) = cases.get(row).filter(|cases| !cases.is_empty()) {
                    text.push(b',');
                    text.extend(case_cells(self.model.schema(), cases));
                }
                text.push(b'\n');
            }
        };
        in_parts(prediction.rows(), self.names.len(), spell, sink)
    }
}

fn case_cells(schema: &Schema, cases: &[Precedent]) -> Vec<u8> {
    let safe = |text: &str| spreadsheet_safe(text).into_owned();
    let listed = |it: &Precedent| {
        let shown = Vec::from_iter(it.cells.as_deref().map(safe));
        (
            it.number,
            zmij::Buffer::new().format(it.distance).to_owned(),
            safe(&schema.outcome_words(it.outcome)),
            shown,
        )
    };
    cells(Vec::from_iter(cases.iter().map(listed)))
}

/// Writes the out-of-fold predictions in a results `folder`, a candidate at a time.
pub fn out_of_fold(folder: &Path, summary: &Summary, sink: &mut Sink<'_>) -> Result<()> {
    let soft =
        summary.data.iter().filter(|data| data.metrics.iter().any(|it| it.needs_probabilities()));
    let columns: IndexSet<&String> = soft.flat_map(|data| data.classes.iter().flatten()).collect();
    let names: Vec<String> = columns.iter().map(|class| format!("p_{class}")).collect();
    let keys = ("data", "model", "candidate", "row", "repeat", "fold", "truth", "prediction");
    sink(&line((keys, names)))?;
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
            let record = |index: usize| {
                let shares: Vec<_> = places.iter().map(|&class| share(index, class)).collect();
                (&key, &where_from[index], outcome(&truth, index), outcome(&said, index), shares)
            };
            let spell = |rows: Range<usize>, text: &mut Vec<u8>| append(rows.map(record), text);
            if !in_parts(where_from.len(), 1 + places.len(), spell, sink)? {
                return Ok(());
            }
        }
    }
    Ok(())
}

/// Spells `rows` lines of about `width` cells on all cores, while the lines before them are written.
fn in_parts(
    rows: usize,
    width: usize,
    spell: impl Fn(Range<usize>, &mut Vec<u8>) + Sync,
    sink: &mut Sink<'_>,
) -> Result<bool> {
    const PART_CELLS: usize = 4096;
    let (part, parts) = (PART_CELLS.div_ceil(width), 4 * rayon::current_num_threads());
    let [mut ready, mut spare] = [(); 2].map(|()| vec![Vec::new(); parts]);
    // The last turn only writes.
    for turn in 0..=rows.div_ceil(part * parts) {
        let start = |index: usize| rows.min((turn * parts + index) * part);
        let fill = |(index, text): (usize, &mut Vec<u8>)| {
            text.clear();
            spell(start(index)..start(index + 1), text);
        };
        let mut texts = ready.iter().filter(|text| !text.is_empty());
        let (is_read, ()) = rayon::join(
            || texts.try_fold(true, |is_read, text| Ok(is_read && sink(text)?)),
            || spare.par_iter_mut().enumerate().with_max_len(1).for_each(fill),
        );
        if !matches!(is_read, Ok(true)) {
            return is_read;
        }
        std::mem::swap(&mut ready, &mut spare);
    }
    Ok(true)
}

fn append(mut records: impl Iterator<Item = impl Serialize>, text: &mut Vec<u8>) {
    let mut out =
        csv::WriterBuilder::new().has_headers(false).buffer_capacity(512).from_writer(text);
    records.try_for_each(|it| out.serialize(it)).expect("rows of one length go into memory");
}

fn line(record: impl Serialize) -> Vec<u8> {
    let mut text = Vec::new();
    append([record].into_iter(), &mut text);
    text
}

/// Part of a line.
fn cells(record: impl Serialize) -> Vec<u8> {
    let mut text = line(record);
    text.pop();
    text
}
