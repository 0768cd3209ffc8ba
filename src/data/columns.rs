//! Gives each input its final form, and leaves out those that cannot help a model.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::infer::are_dressed_numbers;
use super::levels::Levels;
use super::scan::{Declared, Layout, Parse, Rows, Words};
use super::spelling::{Notation, listed, quoted};
use super::survey::Survey;
use super::units::choose_units;
use super::{Column, ColumnKind, Units, limits};
use crate::base::{Error, Result};

/// Fewer rows than this may all differ by chance.
const ENOUGH_ROWS: usize = 20;

/// Why a column is not an input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum LeftOut {
    Identifier,
    FreeText,
    Empty,
}

/// One column for each of a survey's inputs.
#[derive(Default)]
pub(super) struct Inputs {
    pub columns: Vec<Column>,
    pub left_out: BTreeMap<usize, LeftOut>,
    /// For each column past the limit on levels, how many cells got none.
    pub unnumbered: BTreeMap<usize, usize>,
    pub notices: Vec<String>,
}

impl Inputs {
    /// Settles levels and units, and rewrites the survey's cells to match.
    pub fn settle(survey: &mut Survey) -> Result<Self> {
        let Survey { roles, rows, .. } = survey;
        let plan = rows.plan.clone();
        let mut inputs = Self::default();
        let (mut nominal, mut rescaled) = (Vec::new(), Vec::new());
        for (column, &field) in roles.inputs.iter().enumerate() {
            let name = plan.layout.name(field).into_owned();
            let (kind, left_out) = if let Some(words) = rows.words(field) {
                let Levels { names, of_word } = Levels::new(rows, field, words)?;
                let is_asked = roles.nominal.contains(&field);
                if is_asked {
                    check_level_count(&name, words).map_err(|error| error.at("`nominal`"))?;
                }
                let is_declared = matches!(plan.layout.declared(field), Declared::Levels(_));
                let left_out = (!is_asked && !is_declared)
                    .then(|| text_fault(&name, words, &of_word))
                    .flatten();
                if !is_asked
                    && left_out.is_none()
                    && *plan.layout.declared(field) == Declared::Unknown
                {
                    inputs.notices.extend(doubt_about_levels(&name, &names));
                }
                inputs.unnumbered.insert(column, words.overflow);
                nominal.push((column, of_word));
                (ColumnKind::Nominal(names), left_out)
            } else {
                let units = rows.wide(field).map_or(plan.units(column), choose_units);
                if units != plan.units(column) {
                    rescaled.push((column, units, rows.wide(field).unwrap_or_default().to_vec()));
                }
                let kind = match plan.parse(field) {
                    Parse::Date(_) => ColumnKind::Date,
                    _ => ColumnKind::Numeric,
                };
                (kind(units), number_fault(rows, field, roles.inputs.len()))
            };
            inputs
                .left_out
                .extend(left_out.filter(|_| rows.count > 0).map(|reason| (column, reason)));
            inputs.columns.push(Column { name, kind });
        }
        rows.relevel(&nominal);
        rescale(rows, &rescaled);
        inputs.note_left_out();
        Ok(inputs)
    }

    fn note_left_out(&mut self) {
        let reasons = [
            (LeftOut::Identifier, "as row identifiers"),
            (LeftOut::FreeText, "as free text (list them in `nominal` to keep them)"),
            (LeftOut::Empty, "as empty"),
        ];
        for (reason, phrase) in reasons {
            let columns = self.left_out.iter().filter(|&(_, &why)| why == reason);
            let names: Vec<_> = columns.map(|(&column, _)| &self.columns[column].name).collect();
            if !names.is_empty() {
                self.notices.push(format!("Columns left out {phrase}: {}.", listed(names)));
            }
        }
    }
}

fn rescale(rows: &mut Rows, rescaled: &[(usize, Units, Vec<f64>)]) {
    let columns: Vec<usize> = rescaled.iter().map(|&(column, ..)| column).collect();
    rows.rewrite(&columns, |row, index, _| rescaled[index].1.store(rescaled[index].2[row]));
}

pub(super) fn check_level_count(name: &str, words: &Words) -> Result<()> {
    if words.overflow == 0 {
        return Ok(());
    }
    let (levels, size) = (limits::LEVELS, limits::LEVEL_BYTES >> 20);
    let limit = format!("the limit of {levels} different values, or {size} MiB of them");
    Err(Error::input(format!("column {} is past {limit}", quoted(name))))
}

/// Whether a numeric field is one to check for uniqueness.
pub(super) fn could_be_identifier(layout: &Layout, field: usize) -> bool {
    let is_first_unnamed = layout.is_headless && field == 0;
    layout.field(field).is_some_and(|named| {
        is_first_unnamed || named.is_index || is_named_like_identifier(&named.name)
    })
}

fn is_named_like_identifier(name: &str) -> bool {
    const ENDINGS: [&str; 7] = ["id", "uid", "uuid", "guid", "key", "no", "nr"];
    const WHOLE: [&str; 12] = [
        "",
        "index",
        "idx",
        "row",
        "rowid",
        "rownames",
        "rownumber",
        "rownum",
        "number",
        "serial",
        "serialnumber",
        "identifier",
    ];
    let mut spaced = String::new();
    for (letter, before) in name.chars().zip(" ".chars().chain(name.chars())) {
        if letter.is_uppercase() && before.is_lowercase() {
            spaced.push(' ');
        }
        spaced.push(if letter.is_alphanumeric() { letter.to_ascii_lowercase() } else { ' ' });
    }
    let parts: Vec<&str> = spaced.split_whitespace().collect();
    WHOLE.contains(&parts.concat().as_str())
        || matches!(parts[..], ["id" | "unnamed", ..])
        || parts.last().is_some_and(|last| ENDINGS.contains(last))
}

fn number_fault(rows: &Rows, field: usize, inputs: usize) -> Option<LeftOut> {
    let layout = &rows.plan.layout;
    let is_seen = layout.field(field).is_some() && !layout.is_sparse;
    if is_seen && rows.extents[rows.plan.slot(field)].is_empty() {
        return Some(LeftOut::Empty);
    }
    let is_candidate = inputs > 1
        && matches!(rows.plan.parse(field), Parse::Number(_))
        && could_be_identifier(layout, field);
    let values = rows.wide(field).filter(|values| is_candidate && values.len() > 1)?;
    let is_identifier = if layout.is_headless {
        values.len() >= 5
            && values[0] <= 1.0
            && values.windows(2).all(|pair| pair[0] + 1.0 == pair[1])
    } else {
        let mut sorted = values.to_vec();
        sorted.par_sort_unstable_by(f64::total_cmp);
        sorted.windows(2).all(|pair| pair[0] < pair[1])
    };
    (is_identifier && values.iter().all(|value| value.fract() == 0.0))
        .then_some(LeftOut::Identifier)
}

fn text_fault(name: &str, words: &Words, levels: &[f32]) -> Option<LeftOut> {
    let (mut cells, mut distinct, mut spaces) = (0, 0, 0);
    for ((word, seen), _) in words.iter().zip(levels).filter(|(_, level)| !level.is_nan()) {
        cells += seen.count;
        distinct += 1;
        spaces += word.matches(' ').count();
    }
    let is_prose = spaces >= 4 * distinct;
    let is_unique = distinct == cells;
    match () {
        () if cells == 0 => Some(LeftOut::Empty),
        () if is_unique && cells > 1 && is_named_like_identifier(name) => Some(LeftOut::Identifier),
        () if words.overflow > 0 => Some(LeftOut::FreeText),
        () if cells < ENOUGH_ROWS => {
            (is_unique && is_prose && cells > 2).then_some(LeftOut::FreeText)
        }
        () if is_unique && spaces == 0 => Some(LeftOut::Identifier),
        () if 10 * distinct >= 9 * cells || (is_prose && 2 * distinct >= cells) => {
            Some(LeftOut::FreeText)
        }
        () => None,
    }
}

/// What the user may not expect of the levels that a text file's column was given.
pub(super) fn doubt_about_levels(name: &str, levels: &[String]) -> Option<String> {
    let name = quoted(name);
    let numbers = levels.iter().filter(|level| Notation::PLAIN.parse(level).is_some()).count();
    let mut folded: Vec<(String, &String)> =
        levels.iter().map(|level| (level.to_lowercase(), level)).collect();
    folded.sort_unstable();
    if levels.iter().any(|level| level == "NA") {
        Some(format!("Column {name} has \"NA\" as a category; list it in `missing` if it is none."))
    } else if numbers < levels.len() && 2 * numbers > levels.len() {
        Some(format!("Column {name} mixes numbers with words, so it is taken as categories."))
    } else if numbers == 0
        && levels.len() > 10
        && are_dressed_numbers(levels.iter().map(|it| &**it))
    {
        let example = quoted(&levels[0]);
        Some(format!(
            "Column {name} is taken as categories, as values such as {example} are not numbers."
        ))
    } else {
        let pair = folded.windows(2).find(|pair| pair[0].0 == pair[1].0)?;
        let (first, second) = (quoted(pair[0].1), quoted(pair[1].1));
        Some(format!("Column {name} has {first} and {second} as different categories."))
    }
}
