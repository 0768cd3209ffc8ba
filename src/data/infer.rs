//! Decides from a column's texts whether it holds numbers, dates or categories.

use super::scan::{Declared, Layout, Parse, Rows, Words};
use super::spelling::{Mark, Notation, is_missing_number, parse_date, quoted};
use super::{DateOrder, Reading, Source};
use crate::base::{Error, Result};

/// A typed string column with this few values is a category, even if they look like numbers.
const FEW_STRINGS: usize = 32;

/// What is known of a file's way of writing numbers and dates.
#[derive(Clone, Debug, Default)]
pub(super) struct Locale {
    /// What the user said, which holds for every column.
    given: Habits,
    /// What some columns showed, which holds for those that show nothing.
    shown: Habits,
    /// What the training file did, which holds when this file shows nothing.
    inherited: Habits,
}

#[derive(Clone, Copy, Debug, Default)]
struct Habits {
    mark: Option<Mark>,
    order: Option<DateOrder>,
}

impl Locale {
    pub fn new(source: &Source, training: &Reading) -> Self {
        Self {
            given: Habits { mark: source.decimal.map(Mark::of), order: source.date_order },
            shown: Habits::default(),
            inherited: Habits { mark: training.decimal.map(Mark::of), order: training.date_order },
        }
    }

    pub fn decimal(&self) -> Option<char> {
        self.given.mark.or(self.shown.mark).map(|mark| if mark == Mark::Comma { ',' } else { '.' })
    }

    pub fn date_order(&self) -> Option<DateOrder> {
        self.given.order.or(self.shown.order)
    }

    /// Learns from the columns that can be read only one way, if they agree.
    pub fn learn<'t>(&mut self, tallies: impl Iterator<Item = &'t Tally> + Clone) {
        fn agreed<T: PartialEq + Copy>(mut votes: impl Iterator<Item = T>) -> Option<T> {
            votes.next().filter(|&first| votes.all(|vote| vote == first))
        }
        let numeric = tallies.clone().filter(|tally| tally.numbers.covers(tally.cells));
        let marks = numeric.filter_map(|tally| tally.numbers.favoured([Mark::Point, Mark::Comma]));
        let dated = tallies.filter(|tally| tally.dates.covers(tally.cells));
        let orders =
            dated.filter_map(|tally| tally.dates.favoured([DateOrder::Dmy, DateOrder::Mdy]));
        self.shown.mark = self.shown.mark.or(agreed(marks));
        self.shown.order = self.shown.order.or(agreed(orders));
    }
}

/// How a column's cells fare under two rival readings.
#[derive(Debug, Default)]
struct Rivals {
    /// How many cells each can read.
    read: [usize; 2],
    /// The first cell that both read, but differently.
    doubt: Option<(u64, String)>,
}

impl Rivals {
    fn add(&mut self, values: [Option<f64>; 2], word: &str, count: usize, line: u64) {
        for (read, value) in self.read.iter_mut().zip(values) {
            *read += if value.is_some() { count } else { 0 };
        }
        if matches!(values, [Some(a), Some(b)] if a != b) {
            self.doubt.get_or_insert_with(|| (line, word.to_owned()));
        }
    }

    fn best(&self) -> usize {
        self.read[0].max(self.read[1])
    }

    fn covers(&self, cells: usize) -> bool {
        self.best() == cells
    }

    fn favoured<T: Copy>(&self, names: [T; 2]) -> Option<T> {
        (self.read[0] != self.read[1]).then(|| names[usize::from(self.read[1] > self.read[0])])
    }
}

/// What one column's words could be.
#[derive(Debug, Default)]
pub(super) struct Tally {
    field: usize,
    /// How many cells are not missing.
    cells: usize,
    percent: bool,
    numbers: Rivals,
    dates: Rivals,
}

impl Tally {
    pub fn new(rows: &Rows, field: usize, words: &Words) -> Self {
        let present = present(rows, words);
        let in_percent = present.clone().filter(|(word, ..)| word.ends_with('%')).count();
        let mut tally =
            Self { field, percent: 2 * in_percent > present.clone().count(), ..Self::default() };
        for (word, count, line) in present {
            let notations =
                [Mark::Point, Mark::Comma].map(|mark| Notation { mark, percent: tally.percent });
            let numbers = notations.map(|notation| notation.parse(word));
            tally.numbers.add(numbers, word, count, line);
            if numbers == [None; 2] {
                let orders = [DateOrder::Dmy, DateOrder::Mdy];
                let dates = orders.map(|order| parse_date(word, Some(order)));
                let is_clear = dates[0] != dates[1] && parse_date(word, None).is_some();
                tally.dates.add(if is_clear { [dates[0]; 2] } else { dates }, word, count, line);
            }
            tally.cells += count;
        }
        tally
    }

    /// How to read the column as numbers.
    pub fn as_numbers(&self, layout: &Layout, locale: &Locale) -> Result<Parse> {
        let own = self.numbers.favoured([Mark::Point, Mark::Comma]);
        let known = locale.given.mark.or(own).or(locale.shown.mark);
        let mark = match (known, &self.numbers.doubt) {
            (Some(mark), _) => mark,
            (None, None) if layout.has_semicolons => locale.inherited.mark.unwrap_or_default(),
            (None, None) => Mark::Plain,
            (None, Some((_, word))) if !word.contains(',') && !layout.has_semicolons => Mark::Plain,
            (None, Some((line, word))) => locale.inherited.mark.ok_or_else(|| {
                let fault =
                    "may have a decimal mark or a thousands mark; set `decimal` to \".\" or \",\"";
                Error::input(format!("{} {fault}", quoted(word)))
                    .at(layout.place(*line, self.field))
            })?,
        };
        Ok(Parse::Number(Notation { mark, percent: self.percent }))
    }

    /// How to read the column as dates.
    pub fn as_dates(&self, layout: &Layout, locale: &Locale) -> Result<Parse> {
        let own = self.dates.favoured([DateOrder::Dmy, DateOrder::Mdy]);
        let order = locale.given.order.or(own).or(locale.shown.order).or(locale.inherited.order);
        if let (None, Some((line, word))) = (order, &self.dates.doubt) {
            let fault =
                "may start with the day or the month; set `date_order` to \"dmy\" or \"mdy\"";
            return Err(Error::input(format!("{} {fault}", quoted(word)))
                .at(layout.place(*line, self.field)));
        }
        Ok(Parse::Date(order))
    }

    pub fn is_mostly_dates(&self) -> bool {
        self.dates.best() > self.numbers.best()
    }

    /// How to read a column that could be anything. Numbers or dates with stray words are an error.
    pub fn verdict(&self, rows: &Rows, words: &Words, locale: &Locale) -> Result<Parse> {
        let layout = &rows.plan.layout;
        let is_category = *layout.declared(self.field) == Declared::Strings
            && words.len() <= FEW_STRINGS
            && !(self.is_mostly_dates() && self.dates.covers(self.cells));
        if is_category || (self.cells > 0 && self.numbers.best() + self.dates.best() == 0) {
            return Ok(Parse::Word);
        }
        // Two readings that differ still agree on which cells are strays.
        let (settled, lenient) = match self.is_mostly_dates() {
            true => (self.as_dates(layout, locale), Parse::Date(Some(DateOrder::Dmy))),
            false => {
                let notation = Notation { mark: Mark::Point, percent: self.percent };
                (self.as_numbers(layout, locale), Parse::Number(notation))
            }
        };
        let parse = *settled.as_ref().unwrap_or(&lenient);
        let (strays, values): (Vec<_>, Vec<_>) =
            present(rows, words).partition(|(word, ..)| parse.apply(word).is_none());
        let Some(&(word, _, line)) = strays.first() else {
            return settled;
        };
        let stray_cells: usize = strays.iter().map(|&(_, count, _)| count).sum();
        let are_few = match self.cells - stray_cells {
            parsed if parsed >= stray_cells => strays.len() <= 20 || parsed >= 10 * stray_cells,
            _ => strays.len() <= 3 && values.len() > 10,
        };
        let is_misdirected = self.numbers.covers(self.cells) || self.dates.covers(self.cells);
        match are_few || is_misdirected {
            true => Err(stray_error(layout, self.field, parse, line, word, true)),
            false => Ok(Parse::Word),
        }
    }
}

impl Parse {
    /// The number or date that a word spells.
    pub(super) fn apply(self, word: &str) -> Option<f64> {
        match self {
            Self::Number(notation) => notation.parse(word.trim()),
            Self::Date(order) => parse_date(word.trim(), order),
            Self::Skip | Self::Word => None,
        }
    }
}

/// The words that would not be missing among numbers, each with its count and first line.
fn present<'w>(
    rows: &'w Rows,
    words: &'w Words,
) -> impl Iterator<Item = (&'w str, usize, u64)> + Clone {
    (words.iter().map(|(word, seen)| (word.trim(), seen.count, seen.line)))
        .filter(|(word, ..)| !is_missing_number(word) && !rows.plan.is_missing(word))
}

/// The error for a word among numbers or dates.
pub(super) fn stray_error(
    layout: &Layout,
    field: usize,
    parse: Parse,
    line: u64,
    word: &str,
    could_be_nominal: bool,
) -> Error {
    let (kind, key, rivals) = match parse {
        Parse::Date(_) => (
            "date",
            "date_order",
            [DateOrder::Dmy, DateOrder::Mdy].map(|order| Parse::Date(Some(order))),
        ),
        _ => {
            let rival = |mark| Parse::Number(Notation { mark, percent: false });
            ("number", "decimal", [Mark::Point, Mark::Comma].map(rival))
        }
    };
    let is_another_way = rivals.iter().filter(|rival| rival.apply(word).is_some()).count() == 1;
    let advice = match could_be_nominal {
        _ if is_another_way => format!("correct it, or set `{key}`"),
        true => {
            "correct it, list it in `missing`, or list the column in `nominal` or `ignore`".into()
        }
        false => "correct it, or list it in `missing`".into(),
    };
    let fault = format!("{} is not a {kind} like the rest of the column; {advice}", quoted(word));
    Error::input(fault).at(layout.place(line, field))
}
