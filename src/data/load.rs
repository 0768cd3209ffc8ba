//! Loads a data set: its rows, what they mean, and its own test file.

use std::sync::Arc;

use super::columns::Inputs;
use super::formats::Origin;
use super::leaks::find_leaks;
use super::matched::Matched;
use super::scan::{Plan, Reader, Rows};
use super::survey::Survey;
use super::target::{Categories, Outcomes, memberships, weights};
use super::{Batches, Dataset, Labelled, Outcome, Reading, Schema, Source};
use crate::base::{Error, Result, Table, Target, Task};

/// Reads a data set.
///
/// `hint` is the task that a learner or metric requires. It settles a target of whole numbers.
/// `seed` matters only to generated data.
pub fn load(source: &Source, hint: Option<Task>, seed: u64) -> Result<Dataset> {
    let mut origin = Origin::rereadable(source, hint, seed)?;
    let read =
        Survey::new(source, || origin.open(None)).and_then(|survey| assemble(survey, source, hint));
    let mut dataset = read.map_err(|error| origin.blame(error))?;
    if source.test.is_some() {
        add_test_rows(&mut dataset, source)?;
    }
    Ok(dataset)
}

/// Reads only the start of a long file, which settles what its columns mean. Unless that was all
/// of it, the other rows come as batches whose schema grows.
pub fn load_start(
    source: &Source,
    hint: Option<Task>,
    seed: u64,
) -> Result<(Dataset, Option<Batches>)> {
    let mut origin = Origin::rereadable(source, hint, seed)?;
    let (mut batches, mut is_all) = (4, false);
    loop {
        let read = |reader: &mut Reader, plan: Arc<Plan>| {
            let rows = Rows::leading(reader, plan.clone(), batches)?;
            is_all = reader.peek_chunk(&plan)?.is_none();
            Ok(rows)
        };
        let survey = Survey::of_rows(source, || origin.open(None), read);
        let survey = survey.map_err(|error| origin.blame(error))?;
        let rows = survey.rows.count;
        // A file that is sorted by class must be read up to its second one.
        if !is_all && has_one_outcome(&survey) {
            batches *= 2;
            continue;
        }
        let start = assemble(survey, source, hint).map_err(|error| origin.blame(error))?;
        let rest = (!is_all).then(|| Batches::after(origin, source, &start.schema, rows));
        return Ok((start, rest.transpose()?));
    }
}

fn has_one_outcome(Survey { roles, rows, .. }: &Survey) -> bool {
    let Some(field) = roles.target else { return false };
    if rows.words(field).is_some() {
        return Categories::new(rows, field).is_ok_and(|it| it.names.len() < 2);
    }
    let mut present = rows.wide(field).into_iter().flatten().filter(|value| !value.is_nan());
    present.next().is_none_or(|first| present.all(|value| value == first))
}

pub(super) fn assemble(mut survey: Survey, source: &Source, hint: Option<Task>) -> Result<Dataset> {
    if survey.rows.count == 0 {
        return Err(Error::input("it has no rows"));
    }
    let inputs = Inputs::settle(&mut survey)?;
    let outcomes = Outcomes::settle(&survey, source, hint)?;
    let used: Vec<usize> =
        (0..inputs.columns.len()).filter(|column| !inputs.left_out.contains_key(column)).collect();
    if used.is_empty() {
        let fault = format!("no column is left to learn from. {}", inputs.notices.join(" "));
        return Err(Error::input(fault.trim_end_matches([' ', '.'])));
    }
    let reading = reading(&survey, source, &used);

    let Survey { roles, mut rows, .. } = survey;
    let layout = rows.plan.layout.clone();
    let own_notices = rows.notices();
    let kept = outcomes.kept.as_deref();
    let numbered = |key, field: Option<usize>| {
        field.map(|field| memberships(&rows, key, field, kept)).transpose()
    };
    let (groups, folds) = (numbered("group", roles.group)?, numbered("fold", roles.fold)?);
    let weights = roles.weight.map_or(Ok(None), |field| weights(&rows, field, kept))?;
    let x = rows.take_table(kept, &used);
    let columns = inputs.columns.into_iter().enumerate();
    let schema = Schema {
        columns: (columns.filter(|(index, _)| !inputs.left_out.contains_key(index)))
            .map(|(_, column)| column)
            .collect(),
        image: layout.image.filter(|_| used.len() == layout.matrix),
        target: roles.target.map(|field| layout.name(field).into_owned()).unwrap_or_default(),
        outcome: outcomes.outcome,
        reading,
    };
    let leaks = find_leaks(&schema.columns, &x, None, &outcomes.y, |_| true);
    let rows = Labelled {
        groups: groups.map(Arc::from),
        ..labelled(x, outcomes.y, weights, outcomes.kept)?
    };
    let notices = [own_notices, inputs.notices, outcomes.notices, leaks].concat();
    Ok(Dataset { schema: Arc::new(schema), rows, test: None, folds, notices })
}

fn labelled(
    x: Table,
    y: Target,
    weights: Option<Vec<f64>>,
    kept: Option<Vec<u32>>,
) -> Result<Labelled> {
    if weights.as_ref().is_some_and(|weights| weights.iter().all(|&weight| weight == 0.0)) {
        return Err(Error::input("`weight`: every weight is zero"));
    }
    let (weights, source_rows) = (weights.map(Arc::from), kept.map(Arc::from));
    Ok(Labelled { x: Arc::new(x), y, weights, groups: None, source_rows })
}

fn reading(survey: &Survey, source: &Source, used: &[usize]) -> Reading {
    let layout = &survey.rows.plan.layout;
    let mut fields = used.iter().map(|&column| survey.roles.inputs[column]).peekable();
    Reading {
        unnamed: layout.is_unnamed(),
        unused: (0..layout.columns()).filter(|field| fields.next_if_eq(field).is_none()).collect(),
        target_position: survey.roles.target.filter(|&field| field < layout.columns()),
        sparse: layout.is_sparse,
        zero_based: layout.zero_based,
        decimal: survey.locale.decimal(),
        groups_digits: survey.locale.groups_digits(),
        date_order: survey.locale.date_order(),
        missing: source.missing.clone(),
        weight: source.weight.as_ref().and(survey.roles.weight).map(|it| layout.name(it).into()),
        derived_from: None,
    }
}

fn add_test_rows(dataset: &mut Dataset, training: &Source) -> Result<()> {
    let source = training.for_test_file();
    let mut origin = Origin::once(&source).map_err(|error| error.at("`test`"))?;
    let mut read = || {
        let reader = origin.open(Some(&dataset.schema))?;
        let weight = dataset.schema.reading.weight.as_deref();
        let mut file = Matched::new(reader, &source, &dataset.schema, true, weight)?;
        let (batch, kept) = file.rest()?;
        let y =
            batch.y.filter(|y| y.rows() > 0).ok_or_else(|| Error::input("no row has a target"))?;
        Ok((labelled(batch.x, y, batch.weights, kept)?, file))
    };
    let (test, file) = read().map_err(|error| origin.blame(error))?;
    dataset.notices.extend(file.notices().iter().map(|notice| format!("Test file: {notice}")));
    if let (Outcome::Classes { names, .. }, Target::Classes { count, .. }) =
        (&mut Arc::make_mut(&mut dataset.schema).outcome, &mut dataset.rows.y)
    {
        *names = file.classes.clone();
        *count = names.len();
    }
    dataset.test = Some(test);
    Ok(())
}
