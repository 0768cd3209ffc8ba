//! Takes one chunk's cells from a decoder, and stores them as the plan directs.

use std::collections::BTreeMap;

use fearless_simd::{Level, dispatch};

use super::plan::Route;
use super::{Declared, Parse, Plan, Remark, Words};
use crate::base::{Error, Result};
use crate::data::limits;
use crate::data::spelling::{is_missing_number, parse_date, quoted, spell_number};
use crate::ops::simd_level;
use crate::ops::vector::{none, set_if};

/// The range of a column's numbers, before they became f32.
#[derive(Clone, Copy, Debug)]
pub(in crate::data) struct Extent {
    pub min: f64,
    pub max: f64,
    /// The most that f32 changed any of them.
    pub loss: f64,
}

impl Extent {
    pub const EMPTY: Self = Self { min: f64::INFINITY, max: f64::NEG_INFINITY, loss: 0.0 };

    pub fn of(value: f64) -> Self {
        Self { min: value, max: value, loss: (value - f64::from(value as f32)).abs() }
    }

    pub fn of_all(values: impl Iterator<Item = f64>) -> Self {
        values.map(Self::of).fold(Self::EMPTY, Self::with)
    }

    /// Ignores NaN.
    #[must_use]
    pub fn with(self, other: Self) -> Self {
        let (min, max) = (self.min.min(other.min), self.max.max(other.max));
        Self { min, max, loss: self.loss.max(other.loss) }
    }

    pub fn is_empty(self) -> bool {
        self.min > self.max
    }
}

/// The extent of each column, one array per quantity so that the loop vectorises.
#[derive(Default)]
pub(super) struct Extents {
    min: Vec<f64>,
    max: Vec<f64>,
    loss: Vec<f64>,
}

impl Extents {
    /// Stores a row as f32, and says whether every number is within the limit.
    #[inline(always)]
    fn narrow(&mut self, row: &[f64], cells: &mut [f32]) -> bool {
        let n = cells.len();
        if self.min.is_empty() {
            let Extent { min, max, loss } = Extent::EMPTY;
            *self = Self { min: vec![min; n], max: vec![max; n], loss: vec![loss; n] };
        }
        let (row, loss) = (&row[..n], &mut self.loss[..n]);
        let (min, max) = (&mut self.min[..n], &mut self.max[..n]);
        let mut too_large = false;
        for c in 0..n {
            let value = row[c];
            cells[c] = value as f32;
            let lost = (value - f64::from(value as f32)).abs();
            set_if(value < min[c], &mut min[c], value);
            set_if(value > max[c], &mut max[c], value);
            set_if(lost > loss[c], &mut loss[c], lost);
            too_large |= value.abs() > limits::MAGNITUDE;
        }
        !too_large
    }

    pub fn iter(&self) -> impl Iterator<Item = Extent> {
        (0..self.min.len()).map(|c| Extent {
            min: self.min[c],
            max: self.max[c],
            loss: self.loss[c],
        })
    }
}

/// What a chunk gave, apart from the cells of a dense table.
#[derive(Default)]
pub(super) struct Decoded {
    pub rows: usize,
    pub extents: Extents,
    /// A sparse table's (column, value) entries, and where each row's end.
    pub entries: Vec<(u32, f64)>,
    pub row_ends: Vec<usize>,
    pub wide: Vec<Vec<f64>>,
    pub words: Vec<Words>,
    /// For each field with a cell that would not parse: the first one's line and text.
    pub strays: BTreeMap<usize, (u64, String)>,
    /// The first line that gave cause for each remark.
    pub remarks: BTreeMap<Remark, u64>,
    /// The (row, line) pairs where a row is not on the line after the one before it.
    pub jumps: Vec<(usize, u64)>,
}

/// A decoder calls `begin_row`, gives each field that the plan wants, and calls `end_row`.
pub(in crate::data) struct Block<'a> {
    pub plan: &'a Plan,
    cells: &'a mut [f32],
    /// The current row's slots, from `first_dense` on. Those before it are sparse entries.
    row: Vec<f64>,
    first_dense: usize,
    is_row_stored: bool,
    line: u64,
    last_line: Option<u64>,
    spelled: String,
    level: Level,
    pub(super) decoded: Decoded,
}

impl<'a> Block<'a> {
    pub(super) fn new(plan: &'a Plan, cells: &'a mut [f32]) -> Self {
        let first_dense = if plan.is_sparse { plan.width } else { 0 };
        Self {
            plan,
            cells,
            row: vec![0.0; plan.fields.len() - first_dense],
            first_dense,
            is_row_stored: false,
            line: 0,
            last_line: None,
            spelled: String::new(),
            level: simd_level(),
            decoded: Decoded {
                wide: vec![Vec::new(); plan.wide_slots.len()],
                words: vec![Words::default(); plan.word_slots.len()],
                ..Decoded::default()
            },
        }
    }

    /// Starts a row, and forgets one that was begun but not ended. `line` counts from 1.
    #[inline]
    pub fn begin_row(&mut self, line: u64) {
        (self.line, self.is_row_stored) = (line, false);
        self.decoded.entries.truncate(self.row_start());
    }

    /// Starts a row whose fields are zero, or their first level, unless they are given.
    pub fn begin_sparse_row(&mut self, line: u64) {
        self.begin_row(line);
        self.row.fill(0.0);
        for &field in &self.plan.never_implied {
            match self.plan.layout.declared(field) {
                Declared::Levels(levels) => self.word(field, &levels[0]),
                Declared::Numbers => self.number(field, 0.0),
                _ => self.number(field, f64::NAN),
            }
        }
    }

    fn row_start(&self) -> usize {
        self.decoded.row_ends.last().copied().unwrap_or(0)
    }

    #[inline(always)]
    fn put(&mut self, slot: u32, value: f64) {
        match self.row.get_mut((slot as usize).wrapping_sub(self.first_dense)) {
            Some(cell) => *cell = value,
            None => self.decoded.entries.push((slot, value)),
        }
    }

    /// Gives a number, or a date in seconds. NaN is missing.
    #[inline(always)]
    pub fn number(&mut self, field: usize, value: f64) {
        let Route { parse, slot, .. } = self.plan.routes[field];
        match parse {
            Parse::Skip => {}
            Parse::Word if !value.is_nan() => self.number_as_word(field, value),
            _ => self.put(slot, value),
        }
    }

    /// The current row's cells for a run of fields that [`Block::numeric_run`] gave.
    #[inline]
    pub fn run_cells(&mut self, field: usize, count: usize) -> &mut [f64] {
        &mut self.row[self.plan.slot(field) - self.first_dense..][..count]
    }

    /// Where a field's number may be written in [`Block::row_mut`], if it needs nothing else done.
    pub fn place_in_row(&self, field: usize) -> Option<usize> {
        let is_number = matches!(self.plan.parse(field), Parse::Number(_) | Parse::Date(_));
        self.plan.slot(field).checked_sub(self.first_dense).filter(|_| is_number)
    }

    #[inline]
    pub fn row_mut(&mut self) -> &mut [f64] {
        &mut self.row
    }

    /// For each field, how many fields from it on are numbers that can be written side by side.
    pub fn numeric_run(&self) -> Vec<usize> {
        let routes = &self.plan.routes;
        let mut runs = vec![0; routes.len() + 1];
        for (field, route) in routes.iter().enumerate().rev() {
            let joins = |next: &Route| next.parse == route.parse && next.slot == route.slot + 1;
            if matches!(route.parse, Parse::Number(_)) && route.slot as usize >= self.first_dense {
                runs[field] =
                    1 + if routes.get(field + 1).is_some_and(joins) { runs[field + 1] } else { 0 };
            }
        }
        runs
    }

    fn number_as_word(&mut self, field: usize, value: f64) {
        let mut spelled = std::mem::take(&mut self.spelled);
        spelled.clear();
        spell_number(value, &mut spelled);
        self.word(field, &spelled);
        self.spelled = spelled;
    }

    /// Gives a cell as text, to be parsed. An empty one is missing.
    #[inline]
    pub fn text(&mut self, field: usize, text: &str) {
        match text {
            "" => self.number(field, f64::NAN),
            _ => self.word(field, text),
        }
    }

    /// Gives a cell as text, even if it is empty.
    pub fn word(&mut self, field: usize, text: &str) {
        let Route { parse, slot, dictionary } = self.plan.routes[field];
        let value = match parse {
            Parse::Skip => return,
            Parse::Word => {
                Some(self.decoded.words[dictionary as usize].add_cell(text, self.line) as f64)
            }
            _ if self.plan.is_missing(text.trim()) => Some(f64::NAN),
            Parse::Number(notation) => notation.parse(text.trim()),
            Parse::Date(order) => parse_date(text.trim(), order),
        };
        if value.is_none() && !is_missing_number(text.trim()) {
            self.decoded.strays.entry(field).or_insert_with(|| (self.line, text.to_owned()));
        }
        self.put(slot, value.unwrap_or(f64::NAN));
    }

    /// Gives every field of the matrix, from a type that f32 holds exactly.
    #[inline]
    pub fn narrow_matrix(&mut self, values: impl Iterator<Item = f32> + Clone) {
        if self.plan.is_direct {
            let cells = &mut self.cells[self.decoded.rows * self.plan.width..][..self.plan.width];
            let mut is_infinite = false;
            for (cell, value) in cells.iter_mut().zip(values.clone()) {
                *cell = value;
                is_infinite |= value.is_infinite();
            }
            self.is_row_stored = !is_infinite;
        }
        if !self.is_row_stored {
            self.matrix(values.map(f64::from));
        }
    }

    /// Gives a whole chunk from `line` on: the matrix's cells, which `fill` writes, and the numbers
    /// of each field beside it. It declines where any of them needs more than copying.
    pub fn narrow_rows(
        &mut self,
        line: u64,
        fill: impl FnOnce(&mut [f32]) -> Result<()>,
        beside: impl Iterator<Item = (usize, Option<Vec<f64>>)>,
    ) -> Result<bool> {
        let (plan, rows) = (self.plan, self.cells.len() / self.plan.width.max(1));
        if !plan.is_direct {
            return Ok(false);
        }
        let mut wide = vec![Vec::new(); plan.wide_slots.len()];
        for (field, numbers) in beside {
            let is_plain = |all: &Vec<f64>| {
                matches!(plan.parse(field), Parse::Number(_))
                    && none(all, |it| it.abs() > limits::MAGNITUDE)
            };
            let Some(numbers) = numbers.filter(is_plain) else { return Ok(false) };
            wide[plan.slot(field) - plan.width] = numbers;
        }
        fill(self.cells)?;
        if !none(self.cells, f32::is_infinite) || wide.iter().any(|numbers| numbers.len() != rows) {
            return Ok(false);
        }
        self.decoded.jumps.push((0, line));
        (self.decoded.rows, self.decoded.wide) = (rows, wide);
        Ok(true)
    }

    /// Gives every field of the matrix.
    #[inline]
    pub fn matrix(&mut self, values: impl Iterator<Item = f64>) {
        match self.plan.is_direct {
            true => self.row.iter_mut().zip(values).for_each(|(cell, value)| *cell = value),
            false => values.enumerate().for_each(|(field, value)| self.number(field, value)),
        }
    }

    pub fn end_row(&mut self) -> Result<()> {
        let plan = self.plan;
        if !plan.missing_numbers.is_empty() {
            self.blank_missing_numbers();
        }
        for (wide, &slot) in self.decoded.wide.iter_mut().zip(&plan.wide_slots) {
            wide.push(self.row[slot - self.first_dense]);
        }
        let beside = &self.row[plan.width - self.first_dense..];
        let mut is_in_range = !beside.iter().any(|value| value.abs() > limits::MAGNITUDE);
        if plan.is_sparse {
            is_in_range &= self.store_sparse();
        } else if !self.is_row_stored {
            is_in_range &= self.store_dense();
        }
        if !is_in_range {
            return Err(self.out_of_range());
        }
        if self.last_line.replace(self.line).is_none_or(|last| last + 1 != self.line) {
            self.decoded.jumps.push((self.decoded.rows, self.line));
        }
        self.decoded.rows += 1;
        Ok(())
    }

    fn blank_missing_numbers(&mut self) {
        let (plan, start) = (self.plan, self.row_start());
        let entries = self.decoded.entries[start..].iter_mut();
        let entries = entries.map(|(slot, value)| (*slot as usize, value));
        for (slot, value) in (self.first_dense..).zip(&mut self.row).chain(entries) {
            let is_code = |&code: &f64| code == *value || f64::from(code as f32) == *value;
            if plan.missing_numbers.iter().any(is_code)
                && plan.parse(plan.fields[slot] as usize) != Parse::Word
            {
                *value = f64::NAN;
            }
        }
    }

    fn store_dense(&mut self) -> bool {
        let width = self.plan.width;
        let cells = &mut self.cells[self.decoded.rows * width..][..width];
        let (extents, row) = (&mut self.decoded.extents, &self.row);
        let is_in_range = dispatch!(self.level, _ => extents.narrow(row, cells));
        for &(column, units) in &self.plan.units {
            cells[column] = units.store(row[column]);
        }
        is_in_range
    }

    fn store_sparse(&mut self) -> bool {
        let start = self.row_start();
        let entries = &mut self.decoded.entries;
        if !entries[start..].is_sorted_by(|a, b| a.0 < b.0) {
            // A given cell replaces the one that stood in for it.
            let mut row = entries.split_off(start);
            row.reverse();
            row.sort_by_key(|&(slot, _)| slot);
            row.dedup_by_key(|&mut (slot, _)| slot);
            entries.append(&mut row);
        }
        let is_in_range = !entries[start..].iter().any(|(_, v)| v.abs() > limits::MAGNITUDE);
        if is_in_range {
            self.decoded.row_ends.push(entries.len());
        }
        is_in_range
    }

    #[cold]
    fn out_of_range(&self) -> Error {
        let entries = self.decoded.entries.iter().map(|&(slot, value)| (slot as usize, value));
        let (slot, value) = (entries.chain((self.first_dense..).zip(self.row.iter().copied())))
            .find(|(_, value)| value.abs() > limits::MAGNITUDE)
            .expect("some cell was out of range");
        let fault = match value.is_infinite() {
            true => "the value is infinite".to_owned(),
            false => format!("{value:e} is past the limit of {:e}", limits::MAGNITUDE),
        };
        let advice = format!("{fault}; correct it, or list it in `missing`");
        self.error(self.plan.fields[slot] as usize, advice)
    }

    pub fn remark(&mut self, remark: Remark, line: u64) {
        self.decoded.remarks.entry(remark).or_insert(line);
    }

    /// An error about a cell of the current row.
    pub fn error(&self, field: usize, fault: impl std::fmt::Display) -> Error {
        Error::input(fault).at(self.plan.layout.place(self.line, field))
    }

    /// An error about a cell that is not what it has to be.
    pub fn refuse(&self, field: usize, text: &str, expected: &str) -> Error {
        self.error(field, format!("{} is not {expected}", quoted(text)))
    }
}
