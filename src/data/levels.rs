//! The categories of a nominal column: their order, and which spellings are the same one.

use std::collections::HashMap;

use super::scan::{Declared, Rows, Words};
use super::spelling::{
    Notation, canonical, is_missing, is_missing_number, quoted, short_truth, truth,
};
use crate::base::{Error, Result};

/// A column's levels.
pub(super) struct Levels {
    pub names: Vec<String>,
    /// Each word's level, or NaN if it means a missing value.
    pub of_word: Vec<f32>,
}

impl Levels {
    /// The declared levels, or else the words in sorted order.
    pub fn new(rows: &Rows, field: usize, words: &Words) -> Result<Self> {
        let layout = &rows.plan.layout;
        if let Declared::Levels(names) = layout.declared(field) {
            let places: HashMap<&str, usize> = names.iter().map(String::as_str).zip(0..).collect();
            let mut of_word = Vec::new();
            for (word, seen) in words.iter() {
                of_word.push(match places.get(word) {
                    _ if rows.plan.is_missing(word) => f32::NAN,
                    Some(&level) => level as f32,
                    None => {
                        let fault = format!("{} is not a declared value", quoted(word));
                        return Err(Error::input(fault).at(layout.place(seen.line, field)));
                    }
                });
            }
            return Ok(Self { names: names.clone(), of_word });
        }

        let mut present: Vec<(usize, &str)> = (words.iter().map(|(word, _)| word).enumerate())
            .filter(|(_, word)| !is_missing(word) && !rows.plan.is_missing(word))
            .collect();
        let kind = Kind::of(present.iter().map(|&(_, word)| word));
        present.retain(|(_, word)| !kind.is_missing(word));
        let mut keyed: Vec<_> = (present.into_iter())
            .map(|(number, word)| (kind.rank(word), kind.key(word), word, number))
            .collect();
        keyed.sort_unstable_by(|a, b| {
            a.0.total_cmp(&b.0).then_with(|| (&a.1, a.2.len(), a.2).cmp(&(&b.1, b.2.len(), b.2)))
        });
        let mut levels = Self { names: Vec::new(), of_word: vec![f32::NAN; words.len()] };
        for same in keyed.chunk_by(|a, b| a.1 == b.1) {
            same.iter().for_each(|entry| levels.of_word[entry.3] = levels.names.len() as f32);
            levels.names.push(same[0].2.to_owned());
        }
        Ok(levels)
    }
}

/// What all of a column's levels are.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Numbers,
    Booleans,
    Words,
}

impl Kind {
    fn of<'w>(words: impl Iterator<Item = &'w str> + Clone) -> Self {
        let fits = |kind: Self, test: fn(&str) -> bool| {
            words.clone().all(|word| test(word) || kind.is_missing(word)) && words.clone().any(test)
        };
        if fits(Self::Numbers, |word| number(word).is_some()) {
            Self::Numbers
        } else if fits(Self::Booleans, |word| short_truth(word).is_some())
            && words.clone().any(|word| truth(word).is_some())
        {
            Self::Booleans
        } else {
            Self::Words
        }
    }

    fn is_missing(self, word: &str) -> bool {
        match self {
            Self::Numbers => is_missing_number(word),
            Self::Booleans => is_missing_number(word) && !word.eq_ignore_ascii_case("none"),
            Self::Words => is_missing(word),
        }
    }

    fn rank(self, word: &str) -> f64 {
        if self == Self::Numbers { number(word).unwrap_or_default() + 0.0 } else { 0.0 }
    }

    /// Spellings with one key are one level. Codes such as `01` and `1.10` keep all their digits.
    fn key(self, word: &str) -> String {
        match self {
            Self::Numbers => {
                let word = word.trim_start_matches('+');
                let zeros =
                    word.split_once('.').filter(|(_, rest)| rest.bytes().all(|b| b == b'0'));
                zeros.map_or(word, |(whole, _)| whole).to_owned()
            }
            Self::Booleans => (short_truth(word) == Some(true)).to_string(),
            Self::Words => canonical(word).into_owned(),
        }
    }
}

fn number(word: &str) -> Option<f64> {
    Notation::PLAIN.parse(word)
}

/// Finds a known level by a later file's spelling of it.
pub(super) struct LevelFinder {
    kind: Kind,
    /// Whether the levels are a true and a false one, so that `Y` or `F` can only mean one of them.
    is_boolean: bool,
    exact: HashMap<String, u32>,
    /// `None` where several levels would match.
    loose: HashMap<String, Option<u32>>,
}

/// What a word turned out to be.
pub(super) enum Found {
    Level(u32),
    Missing,
    Unseen,
}

impl LevelFinder {
    pub fn new(names: &[String]) -> Self {
        let kind = Kind::of(names.iter().map(String::as_str));
        let truths: Vec<_> = names.iter().take(3).map(|name| short_truth(name)).collect();
        let is_boolean = matches!(truths[..], [Some(one), Some(other)] if one != other);
        let mut finder = Self { kind, is_boolean, exact: HashMap::new(), loose: HashMap::new() };
        (0..).zip(names).for_each(|(level, name)| finder.insert(name, level));
        finder
    }

    pub fn insert(&mut self, name: &str, level: u32) {
        self.exact.insert(name.to_owned(), level);
        let loosened = self.loosened(name);
        self.loose.entry(loosened).and_modify(|only| *only = None).or_insert(Some(level));
    }

    pub fn find(&self, word: &str) -> Found {
        let loose = || self.loose.get(&self.loosened(word)).copied().flatten();
        match self.exact.get(word).copied() {
            Some(level) => Found::Level(level),
            None if is_missing(word) || self.kind.is_missing(word) => Found::Missing,
            None => loose().map_or(Found::Unseen, Found::Level),
        }
    }

    /// One form for `TRUE`, `yes`, `1` and `1.0`, and for a word in any letter case.
    fn loosened(&self, word: &str) -> String {
        let word = canonical(word.trim());
        let truth = short_truth(&word).filter(|_| self.is_boolean);
        // Long codes differ in digits that f64 does not hold.
        let value =
            truth.map(f64::from).or_else(|| number(&word)).filter(|value| value.abs() < 1e15);
        value.map_or_else(|| word.to_lowercase(), |value| (value + 0.0).to_string())
    }
}
