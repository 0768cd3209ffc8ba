//! Decides from a column's texts whether it holds numbers, dates or categories.

use std::collections::HashSet;

use super::scan::{Declared, Extent, Layout, Parse, Rows, Words};
use super::spelling::{Mark, Notation, is_missing_number, parse_date, quoted};
use super::{DateOrder, Reading, Source};
use crate::base::{Error, Result};

/// A typed string column with this few values is a category, even if they look like numbers.
const FEW_STRINGS: usize = 32;
const DATE_ORDERS: [DateOrder; 3] = [DateOrder::Dmy, DateOrder::Mdy, DateOrder::Ymd];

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
    /// Whether the other mark stands between thousands.
    groups_digits: bool,
    order: Option<DateOrder>,
}

impl Locale {
    pub fn new(source: &Source, training: &Reading) -> Self {
        Self {
            given: Habits {
                mark: source.decimal.map(Mark::of),
                groups_digits: false,
                order: source.date_order,
            },
            shown: Habits::default(),
            inherited: Habits {
                mark: training.decimal.map(Mark::of),
                groups_digits: training.groups_digits,
                order: training.date_order,
            },
        }
    }

    pub fn decimal(&self) -> Option<char> {
        self.given.mark.or(self.shown.mark).map(|mark| if mark == Mark::Comma { ',' } else { '.' })
    }

    pub fn groups_digits(&self) -> bool {
        self.shown.groups_digits
    }

    /// How to read a number such as 1,234 where the file does not show it, if that is safe.
    ///
    /// `is_foreign` says that the file hints at decimal commas. A mark is taken for thousands only
    /// if training had them, and that hint agrees.
    fn likely_mark(&self, word: &str, is_foreign: bool) -> Option<Mark> {
        let Habits { mark, groups_digits, .. } = self.inherited;
        match (word.contains(','), mark) {
            (true, Some(Mark::Comma)) => mark,
            (true, _) => mark.filter(|_| groups_digits && !is_foreign),
            (false, Some(Mark::Comma)) if groups_digits => mark.filter(|_| is_foreign),
            (false, _) if !is_foreign => Some(Mark::Plain),
            (false, Some(Mark::Point)) => Some(Mark::Plain),
            (false, _) => None,
        }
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
        let marks =
            numeric.clone().filter_map(|tally| tally.numbers.favoured([Mark::Point, Mark::Comma]));
        let dated = tallies.filter(|tally| tally.dates.covers(tally.cells));
        let orders =
            dated.filter_map(|tally| tally.dates.favoured([DateOrder::Dmy, DateOrder::Mdy]));
        self.shown.mark = self.shown.mark.or(agreed(marks));
        let grouping = self.decimal().map(|mark| usize::from(mark == '.'));
        self.shown.groups_digits |=
            grouping.is_some_and(|mark| numeric.clone().any(|tally| tally.has_mark[mark]));
        self.shown.order = self.shown.order.or(agreed(orders));
    }
}

/// How a column's cells fare under two rival readings.
#[derive(Debug, Default)]
struct Rivals {
    /// How many cells each can read.
    read: [usize; 2],
    read_by_either: usize,
    /// The first cell that both read, but differently.
    doubt: Option<(u64, String)>,
}

impl Rivals {
    fn add(&mut self, values: [Option<f64>; 2], word: &str, count: usize, line: u64) {
        for (read, value) in self.read.iter_mut().zip(values) {
            *read += if value.is_some() { count } else { 0 };
        }
        self.read_by_either += if values == [None; 2] { 0 } else { count };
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
    /// Whether some cell has a point, and whether some has a comma.
    has_mark: [bool; 2],
    /// Whether some cell has no mark and is not zero, and whether some has a point and ends in 0.
    has_bare_number: bool,
    has_padded_number: bool,
    numbers: Rivals,
    dates: Rivals,
    year_first: YearFirst,
}

/// The case for reading 24-03-05 as a day in 2024.
#[derive(Debug, Default)]
struct YearFirst {
    /// How many cells can be read so, and otherwise than their other readings say.
    cells: usize,
    example: Option<(u64, String)>,
    /// Their range in this reading, and in the others.
    extents: Option<[Extent; 2]>,
    is_needed: bool,
}

impl YearFirst {
    fn add(&mut self, date: f64, other: Option<f64>, word: &str, count: usize, line: u64) {
        let [own, others] = self.extents.unwrap_or([Extent::EMPTY; 2]);
        let other_extent = other.map_or(Extent::EMPTY, Extent::of);
        self.extents = Some([own.with(Extent::of(date)), others.with(other_extent)]);
        self.example.get_or_insert_with(|| (line, word.to_owned()));
        self.is_needed |= other.is_none();
        self.cells += count;
    }

    /// Days that are taken for years spread the dates over decades.
    fn is_likely(&self) -> bool {
        let is_narrower =
            |[own, other]: [Extent; 2]| 2.0 * (own.max - own.min) < other.max - other.min;
        self.is_needed || self.extents.is_some_and(is_narrower)
    }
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
                tally.add_date(word, count, line);
            }
            for (has_mark, mark) in tally.has_mark.iter_mut().zip(['.', ',']) {
                *has_mark |= word.contains(mark);
            }
            tally.has_bare_number |= !word.contains('.') && word != "0";
            tally.has_padded_number |= word.contains('.') && word.ends_with('0');
            tally.cells += count;
        }
        tally
    }

    fn add_date(&mut self, word: &str, count: usize, line: u64) {
        let [dmy, mdy, ymd] = DATE_ORDERS.map(|order| parse_date(word, Some(order)));
        if let Some(date) = ymd.filter(|_| !word.split(['-', '/', '.', ' ']).any(is_unmistakable)) {
            self.year_first.add(date, dmy.or(mdy), word, count, line);
        }
        let dates = match (dmy, mdy) {
            (None, None) => [ymd; 2],
            _ if dmy != mdy && parse_date(word, None).is_some() => [dmy; 2],
            _ => [dmy, mdy],
        };
        self.dates.add(dates, word, count, line);
    }

    /// How to read the column as numbers.
    pub fn as_numbers(&self, layout: &Layout, locale: &Locale) -> Result<Parse> {
        let own = self.numbers.favoured([Mark::Point, Mark::Comma]);
        let known = locale.given.mark.or(own).or(locale.shown.mark);
        // No writer pads 12.500 and leaves 850 bare, unless the point is a thousands mark.
        let is_foreign = layout.has_semicolons || (self.has_bare_number && self.has_padded_number);
        let mark = match (known, &self.numbers.doubt) {
            (Some(mark), _) => mark,
            (None, None) if layout.has_semicolons && locale.inherited.mark == Some(Mark::Comma) => {
                Mark::Comma
            }
            (None, None) => Mark::Plain,
            (None, Some((line, word))) => locale.likely_mark(word, is_foreign).ok_or_else(|| {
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
        let could_be_year_first = self.year_first.cells == self.cells;
        let inherited = locale.inherited.order;
        let order = (locale.given.order)
            .or(inherited.filter(|&order| order == DateOrder::Ymd && could_be_year_first))
            .or(own.or(locale.shown.order))
            .or(inherited.filter(|&order| order != DateOrder::Ymd));
        let is_told = locale.given.order.or(inherited).is_some();
        let (doubt, parts, orders) = match could_be_year_first && self.year_first.is_likely() {
            true if !is_told => (&self.year_first.example, "the year", "\"ymd\", \"dmy\""),
            _ if order.is_none() => (&self.dates.doubt, "the day or the month", "\"dmy\""),
            _ => return Ok(Parse::Date(order)),
        };
        let Some((line, word)) = doubt else { return Ok(Parse::Date(order)) };
        let fault = format!("may start with {parts}; set `date_order` to {orders} or \"mdy\"");
        Err(Error::input(format!("{} {fault}", quoted(word))).at(layout.place(*line, self.field)))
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
            true if self.year_first.cells == self.cells => {
                (self.as_dates(layout, locale), Parse::Date(Some(DateOrder::Ymd)))
            }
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
        let is_misdirected =
            [&self.numbers, &self.dates].iter().any(|it| it.read_by_either == self.cells);
        let are_dressed =
            values.len() > 5 && are_dressed_numbers(strays.iter().map(|stray| stray.0));
        match are_few || are_dressed || is_misdirected {
            true => Err(stray_error(layout, self.field, parse, line, word, true)),
            false => Ok(Parse::Word),
        }
    }
}

/// Whether part of a date settles the order by itself, as a whole year or a month's name does.
fn is_unmistakable(part: &str) -> bool {
    part.starts_with(char::is_alphabetic) && !part.ends_with(['M', 'm'])
        || (part.len() == 4 && part.bytes().all(|byte| byte.is_ascii_digit()))
}

/// Whether all the words are numbers with one of a few marks or units, as "12 kg" and "<5" are.
pub(super) fn are_dressed_numbers<'w>(mut words: impl Iterator<Item = &'w str>) -> bool {
    let mut dresses = HashSet::new();
    words.all(|word| {
        let number = word.trim_start_matches(['<', '>', '~', '-', ' ']);
        let dress = number.trim_start_matches(|letter| matches!(letter, '0'..='9' | '.' | ','));
        dresses.insert(dress);
        dress.len() < number.len() && dresses.len() <= 3
    })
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
    is_training: bool,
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
    let is_another_way = rivals.iter().any(|rival| rival.apply(word).is_some())
        && !matches!(parse, Parse::Number(Notation { percent: true, .. }));
    let advice = match is_training {
        _ if is_another_way => format!("correct it, or set `{key}`"),
        true => {
            "correct it, list it in `missing`, or list the column in `nominal` or `ignore`".into()
        }
        false => "correct it, or list it in `missing`".into(),
    };
    let others =
        if is_training || is_another_way { "the rest of the column" } else { "those in training" };
    let fault = format!("{} is not a {kind} like {others}; {advice}", quoted(word));
    Error::input(fault).at(layout.place(line, field))
}
