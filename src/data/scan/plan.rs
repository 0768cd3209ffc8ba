//! How each field of a file is to be parsed, and where it goes.

use std::sync::Arc;

use super::{Declared, Layout};
use crate::data::spelling::Notation;
use crate::data::{DateOrder, Units};

/// How a field's cells become numbers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::data) enum Parse {
    Skip,
    Number(Notation),
    Date(Option<DateOrder>),
    /// Each different text gets a number.
    Word,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Route {
    pub parse: Parse,
    pub slot: u32,
    /// For a [`Parse::Word`], which dictionary it fills.
    pub dictionary: u32,
}

/// A row has a slot for each column of the table, and then one for each field read beside it.
#[derive(Debug)]
pub(in crate::data) struct Plan {
    pub layout: Arc<Layout>,
    pub is_sparse: bool,
    /// Whether each row is to get a prediction, so that none may be passed over as totals or empty.
    pub is_for_predicting: bool,
    /// How many slots are columns of the table.
    pub width: usize,
    /// The field that fills each slot.
    pub fields: Vec<u32>,
    pub(super) routes: Vec<Route>,
    /// The slot that each dictionary serves.
    pub(super) word_slots: Vec<usize>,
    /// The slots that are kept as f64, ascending: all those beside the table, and some in it.
    pub(super) wide_slots: Vec<usize>,
    /// The columns that are not stored as they are, ascending.
    pub(super) units: Vec<(usize, Units)>,
    /// The fields for which a cell that a sparse row leaves out is not just a stored zero.
    pub(super) never_implied: Vec<usize>,
    pub(super) missing_words: Vec<String>,
    pub(super) missing_numbers: Vec<f64>,
    /// Whether the table's columns are just the file's matrix.
    pub(super) is_direct: bool,
}

impl Plan {
    /// `columns` and `beside` are different fields, each with its way of parsing.
    pub fn new(
        layout: Arc<Layout>,
        columns: impl IntoIterator<Item = (usize, Parse)>,
        beside: impl IntoIterator<Item = (usize, Parse)>,
        is_sparse: bool,
        missing: &[String],
    ) -> Self {
        let mut plan = Self {
            routes: vec![Route { parse: Parse::Skip, slot: 0, dictionary: 0 }; layout.fields()],
            layout,
            is_sparse,
            is_for_predicting: false,
            width: 0,
            fields: Vec::new(),
            word_slots: Vec::new(),
            wide_slots: Vec::new(),
            units: Vec::new(),
            never_implied: Vec::new(),
            missing_words: missing.iter().map(|word| word.trim().to_owned()).collect(),
            missing_numbers: missing.iter().filter_map(|word| word.trim().parse().ok()).collect(),
            is_direct: false,
        };
        columns.into_iter().for_each(|(field, parse)| plan.add(field, parse));
        plan.width = plan.fields.len();
        plan.is_direct = !is_sparse
            && plan.word_slots.is_empty()
            && plan.missing_numbers.is_empty()
            && plan.fields.iter().copied().eq(0..plan.layout.matrix as u32);
        beside.into_iter().for_each(|(field, parse)| plan.add(field, parse));
        plan.wide_slots.extend(plan.width..plan.fields.len());
        let is_implied = |slot: usize| {
            let declared = plan.layout.declared(plan.fields[slot] as usize);
            is_sparse && slot < plan.width && matches!(declared, Declared::Levels(_))
        };
        let words = plan.word_slots.iter().filter(|&&slot| !is_implied(slot));
        plan.never_implied = words.map(|&slot| plan.fields[slot] as usize).collect();
        plan
    }

    fn add(&mut self, field: usize, parse: Parse) {
        let (slot, dictionary) = (self.fields.len(), self.word_slots.len() as u32);
        self.routes[field] = Route { parse, slot: slot as u32, dictionary };
        self.fields.push(field as u32);
        if parse == Parse::Word {
            self.word_slots.push(slot);
        }
    }

    /// Keeps some columns of a dense table as f64 too.
    pub fn widen(&mut self, columns: impl IntoIterator<Item = usize>) {
        self.wide_slots.extend(columns);
        self.wide_slots.sort_unstable();
        self.is_direct &= self.wide_slots.first().is_none_or(|&slot| slot >= self.width);
    }

    /// Stores some columns in other units.
    pub fn store_in(&mut self, units: impl IntoIterator<Item = (usize, Units)>) {
        self.units.extend(units.into_iter().filter(|&(_, units)| units != Units::PLAIN));
        self.is_direct &= self.units.is_empty();
    }

    /// Has sparse rows spell out a nominal field whose first level will not be stored as zero.
    pub fn never_imply(&mut self, field: usize) {
        self.never_implied.push(field);
    }

    #[inline]
    pub fn parse(&self, field: usize) -> Parse {
        self.routes[field].parse
    }

    pub fn wants(&self, field: usize) -> bool {
        self.parse(field) != Parse::Skip
    }

    /// The slot of a field that is not skipped.
    pub fn slot(&self, field: usize) -> usize {
        self.routes[field].slot as usize
    }

    pub fn units(&self, column: usize) -> Units {
        let found = self.units.binary_search_by_key(&column, |&(column, _)| column);
        found.map_or(Units::PLAIN, |index| self.units[index].1)
    }

    /// Whether the user said that this text means a missing value.
    pub fn is_missing(&self, text: &str) -> bool {
        self.missing_words.iter().any(|word| word.eq_ignore_ascii_case(text))
    }
}
