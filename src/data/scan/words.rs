//! The different texts that a field holds.

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use crate::data::limits;

/// How often a word occurs, and the line where it first does.
#[derive(Clone, Copy, Debug)]
pub(in crate::data) struct Seen {
    pub count: usize,
    pub line: u64,
}

/// Words, numbered in order of first appearance.
#[derive(Clone, Debug, Default)]
pub(in crate::data) struct Words {
    seen: IndexMap<Box<str>, Seen, RandomState>,
    bytes: usize,
    /// Short words that were met lately, each as one integer with its number. Most cells hit here.
    recent: Vec<(u64, u32)>,
    /// How many cells were not numbered, because there were too many different words.
    pub overflow: usize,
}

impl Words {
    /// Counts one cell, and gives its word's number.
    #[inline]
    pub fn add_cell(&mut self, word: &str, line: u64) -> usize {
        const SLOT_BITS: u32 = 7;
        // A chunk of few rows and many columns would spend more on the slots than on its words.
        let is_early = || self.seen.first().is_none_or(|(_, first)| first.line + 32 > line);
        if word.len() >= size_of::<u64>() || (self.recent.is_empty() && is_early()) {
            return self.add(word, 1, line);
        }
        if self.recent.is_empty() {
            self.recent.resize(1 << SLOT_BITS, (0, 0));
        }
        let key = word.bytes().fold(1, |key, byte| (key << 8) | u64::from(byte));
        let slot = (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SLOT_BITS)) as usize;
        match self.recent[slot] {
            (known, number) if known == key => self.seen[number as usize].count += 1,
            _ => self.recent[slot] = (key, self.add(word, 1, line) as u32),
        }
        self.recent[slot].1 as usize
    }

    /// Counts a word, and gives its number.
    #[inline]
    pub fn add(&mut self, word: &str, count: usize, line: u64) -> usize {
        if let Some((number, _, seen)) = self.seen.get_full_mut(word) {
            seen.count += count;
            return number;
        }
        self.bytes += word.len();
        self.seen.insert_full(word.into(), Seen { count, line }).0
    }

    /// Takes in the words of later rows, and gives the new number of each, or NaN past the limit.
    pub(super) fn absorb(&mut self, later: &Self) -> Vec<f32> {
        let renumber = |(word, seen): (&str, Seen)| {
            let is_full = self.len() >= limits::LEVELS || self.bytes >= limits::LEVEL_BYTES;
            if is_full && !self.seen.contains_key(word) {
                self.overflow += seen.count;
                return f32::NAN;
            }
            self.add(word, seen.count, seen.line) as f32
        };
        later.iter().map(renumber).collect()
    }

    pub fn len(&self) -> usize {
        self.seen.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, Seen)> + Clone {
        self.seen.iter().map(|(word, &seen)| (&**word, seen))
    }
}
