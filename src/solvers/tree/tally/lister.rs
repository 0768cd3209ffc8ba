//! Sorts a node's rows by their codes in one slot.

use super::stored::{Stored, key};
use super::{Entry, Survey, Tally};
use crate::solvers::tree::Sample;
use crate::solvers::tree::columns::{Columns, Kind};

/// Lists a node's entries in one slot by ascending code, in whichever way is quickest.
#[derive(Debug, Default)]
pub struct Lister {
    codes: Vec<u32>,
    /// All zero between uses.
    histogram: Vec<Tally>,
    seen: Vec<u64>,
    seen_before: Vec<u32>,
    starts: Vec<u32>,
    keys: Vec<u64>,
    entries: Vec<Entry>,
}

impl Lister {
    /// The entries of one slot, or none if it has the same code throughout the node. `stored`
    /// must have been filled for this slot if the columns are sparse.
    pub fn list(
        &mut self,
        columns: &Columns,
        slot: u32,
        samples: &[Sample],
        survey: &Survey,
        stored: &Stored,
    ) -> &[Entry] {
        self.entries.clear();
        if let Some(cells) = stored.cells(slot) {
            self.list_sparse(cells, columns.kinds[slot as usize], survey);
        } else {
            columns.gather(slot, samples, &mut self.codes);
            self.list_dense(survey);
        }
        let varies =
            self.entries.first().map(|it| it.code) != self.entries.last().map(|it| it.code);
        if varies { &self.entries } else { &[] }
    }

    fn list_dense(&mut self, survey: &Survey) {
        let (low, high) = fearless_simd::dispatch!(crate::ops::simd_level(), _ => {
            self.codes.iter().fold((u32::MAX, 0), |(low, high), &it| (low.min(it), high.max(it)))
        });
        let (span, rows) = ((high - low) as usize + 1, self.codes.len());
        if span == 1 {
        } else if span * survey.channels.len() <= 2 * rows {
            self.through_histogram(low, span, survey);
        } else if span / 64 <= 2 * rows && rows > 12 {
            self.through_bitmap(low, span, survey);
        } else {
            self.keys.clear();
            self.keys.extend(self.codes.iter().zip(0..).map(|(&code, it)| key(code, it)));
            self.through_keys(survey);
        }
    }

    fn through_histogram(&mut self, low: u32, span: usize, survey: &Survey) {
        let channels = survey.channels.len();
        let cells = span * channels;
        self.histogram.resize(cells.max(self.histogram.len()), Tally::default());
        let histogram = &mut self.histogram[..cells];
        let samples = self.codes.iter().zip(&survey.channel_of).zip(&survey.parts);
        for ((&code, &channel), &[weight, amount]) in samples {
            histogram[(code - low) as usize * channels + channel as usize] +=
                Tally { weight, amount, rows: 1 };
        }
        self.entries.resize(cells, Entry::default());
        let mut count = 0;
        for (cells, code) in histogram.chunks_exact_mut(channels).zip(low..) {
            for (cell, channel) in cells.iter_mut().zip(0..) {
                let tally = std::mem::take(cell);
                self.entries[count] = Entry { code, channel, tally };
                count += usize::from(tally.rows > 0);
            }
        }
        self.entries.truncate(count);
    }

    /// A counting sort over the codes that occur, each of which finds its place by counting bits.
    fn through_bitmap(&mut self, low: u32, span: usize, survey: &Survey) {
        let Self { codes, seen, seen_before, starts, entries, .. } = self;
        seen.clear();
        seen.resize(span.div_ceil(64), 0);
        codes.iter().for_each(|code| seen[(code - low) as usize / 64] |= 1 << ((code - low) % 64));
        entries.resize(codes.len(), Entry::default());
        fearless_simd::dispatch!(crate::ops::simd_level(), _ => {
            seen_before.resize(seen.len(), 0);
            let mut distinct = 0;
            for (before, word) in seen_before.iter_mut().zip(&*seen) {
                (*before, distinct) = (distinct, distinct + word.count_ones());
            }
            let place = |code: u32| {
                let (word, bit) = ((code - low) as usize / 64, (code - low) % 64);
                (seen_before[word] + (seen[word] & !(u64::MAX << bit)).count_ones()) as usize
            };
            starts.clear();
            starts.resize(distinct as usize, 0);
            codes.iter().for_each(|&code| starts[place(code)] += 1);
            starts.iter_mut().fold(0, |sum, count| sum + std::mem::replace(count, sum));
            for (sample, &code) in codes.iter().enumerate() {
                let next = &mut starts[place(code)];
                entries[*next as usize] = survey.entry(sample, code);
                *next += 1;
            }
        });
    }

    fn through_keys(&mut self, survey: &Survey) {
        self.keys.sort_unstable();
        let entry = |&key: &u64| survey.entry(key as u32 as usize, (key >> 32) as u32);
        self.entries.extend(self.keys.iter().map(entry));
    }

    /// The rows whose cell is zero are whatever the stored ones leave of the node.
    fn list_sparse(&mut self, cells: &[u64], kind: Kind, survey: &Survey) {
        self.keys.clear();
        self.keys.extend_from_slice(cells);
        self.through_keys(survey);
        self.histogram.resize(survey.channels.len().max(self.histogram.len()), Tally::default());
        self.entries.iter().for_each(|it| self.histogram[it.channel as usize] += it.tally);
        let place = self.entries.partition_point(|entry| entry.code < kind.zero);
        let zeros = (survey.channels.iter().zip(&mut self.histogram).zip(0..)).map(
            |((&all, stored), channel)| Entry {
                code: kind.zero,
                channel,
                tally: all - std::mem::take(stored),
            },
        );
        self.entries.splice(place..place, zeros.filter(|entry| entry.tally.rows > 0));
    }
}
