//! Settles the task, and turns the fields beside the table into outcomes, weights and groups.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use rayon::prelude::*;

use super::columns::{check_level_count, doubt_about_levels};
use super::levels::{Found, LevelFinder, Levels};
use super::scan::{Declared, Parse, Rows, Seen};
use super::spelling::{Notation, is_missing_number, listed, quoted, spell_number};
use super::survey::Survey;
use super::{Outcome, Source, limits};
use crate::base::{Error, Result, Target, Task, picked};
use crate::ops::vector::none;

/// Whole numbers are classes when there are at most this many, and each repeats.
const FEW_CLASSES: usize = 20;
/// More consecutive whole numbers than this are taken for a quantity.
const MANY_CODES: usize = 1000;

/// The target of each row that has one.
pub(super) struct Outcomes {
    pub y: Target,
    pub outcome: Outcome,
    /// The rows that have a target, unless all do.
    pub kept: Option<Vec<u32>>,
    pub notices: Vec<String>,
}

impl Outcomes {
    pub fn settle(survey: &Survey, source: &Source, hint: Option<Task>) -> Result<Self> {
        let Survey { rows, roles, .. } = survey;
        let layout = &rows.plan.layout;
        let field = roles.target.ok_or_else(|| match layout.image {
            _ if layout.needs_named_target => {
                Error::input("it has no array named y; name the target in `target`")
            }
            Some(_) => Error::input("it holds images but no target; name their file in `labels`"),
            None => Error::input("no column is left to be the target"),
        })?;
        let name = quoted(&layout.name(field));
        let is_numeric = rows.words(field).is_none() || survey.target_parse.is_some();
        let parse = survey.target_parse.unwrap_or(Parse::Number(Notation::PLAIN));
        let is_asked_class = source.task == Some(Task::Classification) || layout.has_classes;
        let values = match is_numeric && !is_asked_class {
            true => Some(Numbers::new(rows, field, parse)?),
            false => None,
        };
        if let Some(values) = values.as_ref().filter(|_| layout.matrix == 0) {
            check_no_total(values).map_err(|error| error.at(rows.place(rows.count - 1, field)))?;
        }
        let (task, reason) = match (source.task, &values) {
            (Some(task), _) => (task, ""),
            (_, None) => (Task::Classification, "as it holds categories"),
            _ if [parse, rows.plan.parse(field)]
                .iter()
                .any(|parse| matches!(parse, Parse::Date(_))) =>
            {
                (Task::Regression, "in seconds since 1970, as it holds dates")
            }
            (_, Some(values)) => infer_task(values, hint, &name)?,
        };

        let reason = if reason.is_empty() { String::new() } else { format!(", {reason}") };
        let mut notices = Vec::new();
        let (y, outcome, kept) = match task {
            Task::Regression => {
                if source.positive.is_some() {
                    return Err(Error::input(format!(
                        "`positive`: the task is regression{reason}"
                    )));
                }
                notices.push(format!("The task is regression on {name}{reason}."));
                let (values, kept) =
                    present(&numbers(rows, field, parse)?, |value| !value.is_nan());
                (Target::Values(values), Outcome::Values, kept)
            }
            Task::Classification => {
                let Categories { names, of_row, absent } = Categories::new(rows, field)?;
                let (labels, kept) = present(&of_row, |label| label != Categories::MISSING);
                check_classes(&names, labels.len(), &name, source.task.is_some())?;
                let positive = positive_class(&names, &labels, source.positive.as_deref())?;
                let detail = match names.len() {
                    2 => format!("; the positive class is {}", quoted(&names[positive as usize])),
                    _ => String::new(),
                };
                let count = names.len();
                notices.push(format!(
                    "The task is classification of {name} into {count} classes{reason}{detail}."
                ));
                if !absent.is_empty() {
                    notices.push(format!(
                        "Declared classes that no row has are left out: {}.",
                        listed(absent)
                    ));
                }
                if *layout.declared(field) == Declared::Unknown {
                    notices.extend(doubt_about_levels(&layout.name(field), &names));
                }
                (Target::Classes { labels, count }, Outcome::Classes { names, positive }, kept)
            }
        };
        if y.rows() == 0 {
            return Err(Error::input(format!("no row has a value for the target {name}")));
        }
        notices.extend(dropped_notice(rows.count - y.rows()));
        Ok(Self { y, outcome, kept, notices })
    }
}

/// Refuses a last row whose target is the sum of the others, whatever the row is called.
fn check_no_total(values: &Numbers) -> Result<()> {
    let Some(last) = values.cells.last().map(|&cell| values.of_cell(cell)) else { return Ok(()) };
    let (mut sum, mut large) = (0.0, 0);
    for (value, times) in values.counted() {
        sum += value * times as f64;
        large += if 3.0 * value.abs() >= last.abs() { times } else { 0 };
    }
    if large == 1 && last != 0.0 && (sum - 2.0 * last).abs() <= 1e-5 * last.abs() {
        let fault = format!("{last} is the sum of the rows above it; remove the row of totals");
        return Err(Error::input(fault));
    }
    Ok(())
}

pub(super) fn dropped_notice(count: usize) -> Option<String> {
    let rows = if count == 1 { "row has no target and is" } else { "rows have no target and are" };
    (count > 0).then(|| format!("{count} {rows} left out."))
}

/// The values that are present, and their rows unless all are.
pub(super) fn present<T: Copy>(
    values: &[T],
    is_present: impl Fn(T) -> bool,
) -> (Arc<[T]>, Option<Vec<u32>>) {
    if none(values, |value| !is_present(value)) {
        return (values.into(), None);
    }
    let kept: Vec<u32> =
        (0..values.len() as u32).filter(|&row| is_present(values[row as usize])).collect();
    (picked(values, &kept), Some(kept))
}

fn infer_task(values: &Numbers, hint: Option<Task>, name: &str) -> Result<(Task, &'static str)> {
    let mut counts: HashMap<u64, usize, foldhash::fast::RandomState> = HashMap::default();
    let (mut rows, mut min, mut max) = (0, f64::INFINITY, f64::NEG_INFINITY);
    for (value, times) in values.counted() {
        if value.trunc() != value {
            return Ok((Task::Regression, "as it holds fractions"));
        }
        if counts.len() <= MANY_CODES {
            *counts.entry((value + 0.0).to_bits()).or_default() += times;
        }
        (rows, min, max) = (rows + times, min.min(value), max.max(value));
    }
    let distinct = counts.len();
    let all_repeat = counts.values().all(|&count| count > 1);
    let is_binary = distinct == 2 && (rows > 2 || (min >= -1.0 && max == 1.0));
    let could_be_either = match distinct {
        ..=FEW_CLASSES => rows >= 3 * distinct,
        _ => all_repeat && distinct <= MANY_CODES && max - min + 1.0 == distinct as f64,
    };
    match hint {
        Some(task) => Ok((task, "as the learner or metric requires")),
        None if is_binary || (distinct <= FEW_CLASSES && all_repeat) => Ok((
            Task::Classification,
            "as it holds a few whole numbers (set `task` if they are amounts)",
        )),
        None if could_be_either => Err(Error::input(format!(
            "the target {name} holds {distinct} whole numbers from {min} to {max}, which could be \
             classes or amounts; set `task` to \"classification\" or \"regression\""
        ))),
        None => Ok((
            Task::Regression,
            "as its whole numbers are varied (set `task` if they are classes)",
        )),
    }
}

fn check_classes(names: &[String], rows: usize, target: &str, is_asked: bool) -> Result<()> {
    limits::at_most(names.len(), limits::CLASSES, "classes")?;
    match names {
        [] => Err(Error::input(format!("no row has a value for the target {target}"))),
        [only] => Err(Error::input(format!(
            "the target {target} has only one class, {}, so there is nothing to learn",
            quoted(only)
        ))),
        _ if names.len() == rows && rows > FEW_CLASSES && !is_asked => Err(Error::input(format!(
            "the target {target} has another class in every row; name the right column in `target`"
        ))),
        _ => Ok(()),
    }
}

/// The class that was asked for, or else the last of the rarest.
fn positive_class(names: &[String], labels: &[u32], asked: Option<&str>) -> Result<u32> {
    if let Some(asked) = asked {
        let Found::Level(class) = LevelFinder::new(names).find(asked) else {
            let (asked, known) = (quoted(asked), listed(names));
            return Err(Error::input(format!(
                "`positive`: there is no class {asked}; there are {known}"
            )));
        };
        return Ok(class);
    }
    let mut counts = vec![0_usize; names.len()];
    labels.iter().for_each(|&label| counts[label as usize] += 1);
    Ok((0..names.len()).rev().min_by_key(|&class| counts[class]).unwrap_or(0) as u32)
}

/// A field beside the table, as numbers. `parse` applies if it was read as words.
pub(super) fn numbers(rows: &Rows, field: usize, parse: Parse) -> Result<Cow<'_, [f64]>> {
    let numbers = Numbers::new(rows, field, parse)?;
    Ok(match numbers.words {
        Some(_) => numbers.cells.iter().map(|&cell| numbers.of_cell(cell)).collect(),
        None => numbers.cells.into(),
    })
}

struct Numbers<'r> {
    cells: &'r [f64],
    /// If the cells number words: each one's value and count.
    words: Option<Vec<(f64, usize)>>,
}

impl<'r> Numbers<'r> {
    fn new(rows: &'r Rows, field: usize, parse: Parse) -> Result<Self> {
        let value = |(word, seen): (&str, Seen)| {
            let fault = match parse.apply(word) {
                _ if is_missing_number(word.trim()) || rows.plan.is_missing(word) => {
                    return Ok((f64::NAN, seen.count));
                }
                Some(value) if value.abs() <= limits::MAGNITUDE => return Ok((value, seen.count)),
                Some(_) => format!("is infinite or past the limit of {:e}", limits::MAGNITUDE),
                None => "is not a number".to_owned(),
            };
            let place = rows.plan.layout.place(seen.line, field);
            Err(Error::input(format!("{} {fault}", quoted(word))).at(place))
        };
        Ok(Self {
            cells: rows.wide(field).expect("fields beside the table are kept wide"),
            words: rows.words(field).map(|words| words.iter().map(value).collect()).transpose()?,
        })
    }

    fn of_cell(&self, cell: f64) -> f64 {
        self.words.as_ref().filter(|_| !cell.is_nan()).map_or(cell, |words| words[cell as usize].0)
    }

    /// The values that are present, each with a count of rows. A value may come more than once.
    fn counted(&self) -> impl Iterator<Item = (f64, usize)> {
        let cells = if self.words.is_some() { &[] } else { self.cells };
        let words = self.words.iter().flatten().copied();
        words.chain(cells.iter().map(|&cell| (cell, 1))).filter(|(value, _)| !value.is_nan())
    }
}

/// A field beside the table, as the categories that occur in it.
pub(super) struct Categories {
    pub names: Vec<String>,
    pub of_row: Vec<u32>,
    /// Levels that were declared but do not occur.
    absent: Vec<String>,
}

impl Categories {
    pub const MISSING: u32 = u32::MAX;

    pub fn new(rows: &Rows, field: usize) -> Result<Self> {
        let cells = rows.wide(field).expect("fields beside the table are kept wide");
        let Some(words) = rows.words(field) else {
            return Ok(Self::of_numbers(cells));
        };
        check_level_count(&rows.plan.layout.name(field), words)?;
        let Levels { names, of_word } = Levels::new(rows, field, words)?;
        let level = |&level: &f32| if level.is_nan() { Self::MISSING } else { level as u32 };
        let of_word =
            Self { names, of_row: of_word.iter().map(level).collect(), absent: Vec::new() };
        let Self { names, of_row: of_word, absent } = of_word.without_absent();
        let of_cell =
            |&cell: &f64| if cell.is_nan() { Self::MISSING } else { of_word[cell as u32 as usize] };
        Ok(Self { names, of_row: cells.par_iter().map(of_cell).collect(), absent })
    }

    fn of_numbers(cells: &[f64]) -> Self {
        const RUN: usize = 1 << 16;
        let key = |value: &f64| (value + 0.0).to_bits();
        let distinct = |cells: &[f64]| {
            let mut keys: HashSet<u64, foldhash::fast::RandomState> = HashSet::default();
            cells.iter().filter(|cell| !cell.is_nan()).for_each(|cell| _ = keys.insert(key(cell)));
            keys.into_iter().map(f64::from_bits)
        };
        let mut values: Vec<f64> = cells.par_chunks(RUN).flat_map_iter(distinct).collect();
        values.sort_unstable_by(f64::total_cmp);
        values.dedup();
        let numbers: HashMap<u64, u32, foldhash::fast::RandomState> =
            values.iter().map(key).zip(0..).collect();
        let spelled = |&value: &f64| {
            let mut name = String::new();
            spell_number(value, &mut name);
            name
        };
        Self {
            names: values.iter().map(spelled).collect(),
            of_row: cells
                .par_iter()
                .with_min_len(RUN)
                .map(|cell| *numbers.get(&key(cell)).unwrap_or(&Self::MISSING))
                .collect(),
            absent: Vec::new(),
        }
    }

    fn without_absent(mut self) -> Self {
        let mut renumbered = vec![Self::MISSING; self.names.len()];
        for &level in self.of_row.iter().filter(|&&level| level != Self::MISSING) {
            renumbered[level as usize] = 0;
        }
        for (name, number) in std::mem::take(&mut self.names).into_iter().zip(&mut renumbered) {
            if *number == Self::MISSING {
                self.absent.push(name);
            } else {
                *number = self.names.len() as u32;
                self.names.push(name);
            }
        }
        for level in self.of_row.iter_mut().filter(|level| **level != Self::MISSING) {
            *level = renumbered[*level as usize];
        }
        self
    }
}

/// The kept rows' values, or an error at the first that `is_sound` refuses.
fn checked<T: Copy>(
    rows: &Rows,
    field: usize,
    values: &[T],
    kept: Option<&[u32]>,
    is_sound: impl Fn(T) -> bool,
    fault: &str,
) -> Result<Vec<T>> {
    let count = kept.map_or(rows.count, <[u32]>::len);
    (0..count)
        .map(|index| kept.map_or(index, |kept| kept[index] as usize))
        .map(|row| match is_sound(values[row]) {
            true => Ok(values[row]),
            false => Err(Error::input(fault).at(rows.place(row, field))),
        })
        .collect()
}

/// The kept rows' weights, unless the format's own weights are all 1.
pub(super) fn weights(rows: &Rows, field: usize, kept: Option<&[u32]>) -> Result<Option<Vec<f64>>> {
    let values = numbers(rows, field, Parse::Number(Notation::PLAIN))?;
    let fault = "a weight must be a number that is not negative";
    let weights = checked(rows, field, &values, kept, |weight| weight >= 0.0, fault)?;
    let is_idle =
        rows.plan.layout.weight == Some(field) && weights.iter().all(|&weight| weight == 1.0);
    Ok((!is_idle).then_some(weights))
}

/// The kept rows' groups or folds, numbered from zero without gaps.
pub(super) fn memberships(
    rows: &Rows,
    key: &str,
    field: usize,
    kept: Option<&[u32]>,
) -> Result<Vec<u32>> {
    let mut categories = Categories::new(rows, field)?;
    let fault = format!("the row has no {key}");
    let is_present = |number| number != Categories::MISSING;
    categories.of_row = checked(rows, field, &categories.of_row, kept, is_present, &fault)?;
    let categories = categories.without_absent();
    if categories.names.len() < 2 {
        return Err(Error::input(format!("`{key}`: every row is in the same {key}")));
    }
    Ok(categories.of_row)
}
