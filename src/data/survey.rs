//! Reads a file whose columns are not known beforehand.
//!
//! The first rows suggest how to parse each field. If later rows prove a guess wrong, the file is
//! read again under a better one, so that the result never depends on which rows come first.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rayon::prelude::*;

use super::columns::could_be_identifier;
use super::infer::{Locale, Tally, stray_error};
use super::roles::Roles;
use super::scan::{Declared, Extent, Layout, Parse, Plan, Reader, Rows, Words};
use super::spelling::Notation;
use super::{Reading, Source, Units};
use crate::base::{Result, Task};

/// A target with more different numbers than this in its first rows need not keep their spellings.
const FEW_LABELS: usize = 200;
/// From here on, f64 gives neighbouring whole numbers one value.
const INEXACT: f64 = (1_u64 << 53) as f64;

/// A file's rows, with every field's type settled.
pub(super) struct Survey {
    pub roles: Roles,
    pub rows: Rows,
    pub locale: Locale,
    /// How to parse the target, if it was read as words but holds numbers or dates.
    pub target_parse: Option<Parse>,
}

impl Survey {
    /// `open` starts the file again each time that it is called.
    pub fn new<'a>(source: &Source, open: impl FnMut() -> Result<Reader<'a>>) -> Result<Self> {
        Self::of_rows(source, open, Rows::all)
    }

    /// The same for only the rows that `read` takes.
    pub fn of_rows<'a>(
        source: &Source,
        mut open: impl FnMut() -> Result<Reader<'a>>,
        mut read: impl FnMut(&mut Reader<'a>, Arc<Plan>) -> Result<Rows>,
    ) -> Result<Self> {
        let mut reader = open()?;
        let layout = Arc::new(reader.layout.clone());
        let mut guesses = Guesses {
            source,
            roles: Roles::new(source, &layout)?,
            layout,
            locale: Locale::new(source, &Reading::default()),
            parses: BTreeMap::new(),
            strays: BTreeMap::new(),
            wide: BTreeSet::new(),
            long_codes: BTreeSet::new(),
            sparse_units: BTreeMap::new(),
            target_parse: None,
        };
        let sample = Rows::sample(&mut reader, guesses.plan())?;
        guesses.revise(&sample, false)?;
        drop(sample);
        loop {
            let rows = read(&mut reader, guesses.plan())?;
            if !guesses.revise(&rows, true)? {
                let Guesses { roles, locale, target_parse, .. } = guesses;
                return Ok(Self { roles, rows, locale, target_parse });
            }
            drop(rows);
            reader = open()?;
        }
    }
}

struct Guesses<'s> {
    source: &'s Source,
    layout: Arc<Layout>,
    roles: Roles,
    locale: Locale,
    /// The text fields that are thought to hold numbers or dates.
    parses: BTreeMap<usize, Parse>,
    /// For each field whose guess has failed, the line and text that showed it.
    strays: BTreeMap<usize, (u64, String)>,
    /// The inputs whose units must be chosen from all their digits.
    wide: BTreeSet<usize>,
    /// The [labels](Self::labels) whose numbers have more digits than f64 holds.
    long_codes: BTreeSet<usize>,
    sparse_units: BTreeMap<usize, Units>,
    target_parse: Option<Parse>,
}

impl Guesses<'_> {
    /// The fields whose values only name a class, a group or a fold.
    fn labels(&self) -> impl Iterator<Item = usize> + use<> {
        let Roles { target, weight, group, fold, .. } = self.roles;
        let class = target.filter(|_| self.source.task == Some(Task::Classification));
        [class, group, fold].into_iter().flatten().filter(move |&field| Some(field) != weight)
    }

    fn is_nominal(&self, field: usize) -> bool {
        let is_text = !matches!(self.layout.declared(field), Declared::Numbers | Declared::Dates);
        self.roles.nominal.contains(&field)
            || self.long_codes.contains(&field)
            || (is_text && self.labels().any(|label| label == field))
    }

    fn parse(&self, field: usize) -> Parse {
        match self.layout.declared(field) {
            _ if self.is_nominal(field) => Parse::Word,
            Declared::Numbers => Parse::Number(Notation::PLAIN),
            Declared::Dates => Parse::Date(None),
            _ => self.parses.get(&field).copied().unwrap_or(Parse::Word),
        }
    }

    fn plan(&self) -> Arc<Plan> {
        let routed = |&field: &usize| (field, self.parse(field));
        let (inputs, beside) = (&self.roles.inputs, self.roles.beside());
        let (is_sparse, missing) = (self.layout.is_sparse, &self.source.missing);
        let (columns, beside) = (inputs.iter().map(routed), beside.iter().map(routed));
        let mut plan = Plan::new(self.layout.clone(), columns, beside, is_sparse, missing);
        if is_sparse {
            plan.store_in(self.sparse_units.iter().map(|(&column, &units)| (column, units)));
        } else {
            let is_wide = |&field: &usize| match self.parse(field) {
                Parse::Number(_) => {
                    self.wide.contains(&field) || could_be_identifier(&self.layout, field)
                }
                parse => parse != Parse::Word,
            };
            plan.widen((0..inputs.len()).filter(|&column| is_wide(&inputs[column])));
        }
        Arc::new(plan)
    }

    /// Learns from some rows, and says whether they must be read again.
    fn revise(&mut self, rows: &Rows, is_whole: bool) -> Result<bool> {
        let before = (self.parses.clone(), self.sparse_units.len());
        self.judge_words(rows, is_whole)?;
        for (&field, (line, word)) in &rows.strays {
            let is_guess = self.parses.remove(&field).is_some();
            if !is_guess || self.strays.insert(field, (*line, word.clone())).is_some() {
                let parse = rows.plan.parse(field);
                return Err(stray_error(&self.layout, field, parse, *line, word, true));
            }
        }
        let mut lacks_digits = false;
        // Only a reader that is opened again spells out the rows that it has sampled.
        for field in self.labels().filter(|_| is_whole) {
            if rows.wide(field).into_iter().flatten().any(|value| value.abs() >= INEXACT) {
                lacks_digits |= self.long_codes.insert(field);
            }
        }
        for (column, (&field, extent)) in self.roles.inputs.iter().zip(&rows.extents).enumerate() {
            if rows.words(field).is_some() || !extent.is_at_risk() {
                continue;
            }
            if !self.layout.is_sparse {
                self.wide.insert(field);
                lacks_digits |= rows.wide(field).is_none();
            } else if is_whole && extent.units_from_zero() != Units::PLAIN {
                self.sparse_units.insert(column, extent.units_from_zero());
            }
        }
        Ok(lacks_digits || before != (self.parses.clone(), self.sparse_units.len()))
    }

    fn judge_words(&mut self, rows: &Rows, is_whole: bool) -> Result<()> {
        let is_open = |&field: &usize| {
            let is_text =
                matches!(self.layout.declared(field), Declared::Unknown | Declared::Strings);
            is_text && !self.is_nominal(field)
        };
        let fields: Vec<usize> =
            (self.layout.matrix..self.layout.fields()).filter(is_open).collect();
        let tallies: Vec<_> = (fields.into_par_iter())
            .filter_map(|field| {
                let mut words = std::borrow::Cow::Borrowed(rows.words(field)?);
                // The word that spoiled the last guess may have come after the dictionary filled.
                if let Some((line, word)) = self.strays.get(&field).filter(|_| words.overflow > 0) {
                    words.to_mut().add(word, 1, *line);
                }
                Some((field, Tally::new(rows, field, &words), words))
            })
            .collect();
        self.locale.learn(tallies.iter().map(|(_, tally, _)| tally));
        for (field, tally, words) in &tallies {
            let parse = match tally.verdict(rows, words, &self.locale) {
                Err(error) if is_whole => return Err(error),
                Err(_) => Parse::Word,
                Ok(parse) => parse,
            };
            let values = || words.iter().filter_map(|(word, _)| parse.apply(word));
            if Some(*field) == self.roles.target {
                self.target_parse = (parse != Parse::Word).then_some(parse);
                if keeps_spellings(words, values(), is_whole) {
                    continue;
                }
            }
            if parse != Parse::Word {
                self.parses.insert(*field, parse);
                if Extent::of_all(values()).is_at_risk() {
                    self.wide.insert(*field);
                }
            }
        }
        Ok(())
    }
}

/// Whether to read a target as words, so that classes come back as the user spelled them.
fn keeps_spellings(words: &Words, mut values: impl Iterator<Item = f64>, is_whole: bool) -> bool {
    match is_whole {
        true => words.overflow == 0,
        false => words.len() <= FEW_LABELS && values.all(|value| value.fract() == 0.0),
    }
}
