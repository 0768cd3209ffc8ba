//! What a node's rows add up to, as a whole and code by code.
//!
//! Classes and numbers are tallied alike. A row adds an amount to one channel: its weight to the
//! channel of its class, or its weighted distance from the node's mean to the only channel.

use std::ops::{AddAssign, Sub};

use rayon::prelude::*;

use super::columns::{Codes, Columns, Kind, SparseCodes};
use super::{Answer, Outcomes, Sample};

#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub weight: f64,
    pub amount: f64,
    pub rows: i64,
}

impl AddAssign for Tally {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        self.weight += other.weight;
        self.amount += other.amount;
        self.rows += other.rows;
    }
}

impl Sub for Tally {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        let (weight, amount) = (self.weight - other.weight, self.amount - other.amount);
        Self { weight, amount, rows: self.rows - other.rows }
    }
}

/// Some rows that share a code and a channel.
#[derive(Clone, Copy, Debug, Default)]
pub struct Entry {
    pub code: u32,
    pub channel: u32,
    pub tally: Tally,
}

/// One node's rows.
#[derive(Debug, Default)]
pub struct Survey {
    /// Per sample: its channel.
    channel_of: Vec<u32>,
    /// Per sample: its weight and amount.
    parts: Vec<[f64; 2]>,
    /// Per class: its channel while a survey is taken, and otherwise `u32::MAX`.
    of_class: Vec<u32>,
    /// Per channel: its class. Empty for regression.
    classes: Vec<u32>,
    pub channels: Vec<Tally>,
    pub total: Tally,
    mean: f64,
    /// For regression, the weighted sum of squared distances from the mean.
    pub scatter: f64,
}

impl Survey {
    /// `samples` is not empty.
    pub fn take(&mut self, samples: &[Sample], outcomes: &Outcomes) {
        self.take_with(samples, outcomes.classes, |row| outcomes.values[row as usize]);
    }

    /// The same among so many `classes`, or if there are none, with the number that `value` gives a row.
    pub fn take_with(&mut self, samples: &[Sample], classes: usize, value: impl Fn(u32) -> f64) {
        self.channel_of.clear();
        self.parts.clear();
        self.classes.clear();
        self.channels.clear();
        if classes > 0 {
            self.take_classes(samples, classes);
        } else {
            self.take_values(samples, value);
        }
        self.total = Tally::default();
        self.channels.iter().for_each(|&channel| self.total += channel);
    }

    fn take_classes(&mut self, samples: &[Sample], classes: usize) {
        self.of_class.resize(classes, u32::MAX);
        for &Sample { class, weight, .. } in samples {
            let channel = &mut self.of_class[class as usize];
            if *channel == u32::MAX {
                *channel = self.classes.len() as u32;
                self.classes.push(class);
                self.channels.push(Tally::default());
            }
            self.channels[*channel as usize] += Tally { weight, amount: weight, rows: 1 };
            self.channel_of.push(*channel);
            self.parts.push([weight; 2]);
        }
        self.classes.iter().for_each(|&class| self.of_class[class as usize] = u32::MAX);
    }

    fn take_values(&mut self, samples: &[Sample], value: impl Fn(u32) -> f64) {
        // Distances from one of the values keep their digits, and are all zero when it is the only one.
        let first = value(samples[0].row);
        self.parts.extend(samples.iter().map(|it| [it.weight, value(it.row) - first]));
        let [weight, sum] = (self.parts.iter())
            .fold([0.0; 2], |[total, sum], [weight, gap]| [total + weight, sum + weight * gap]);
        let (offset, mut amount, mut scatter) = (sum / weight, 0.0, 0.0);
        for [weight, part] in &mut self.parts {
            let gap = *part - offset;
            *part = *weight * gap;
            (amount, scatter) = (amount + *part, scatter + *part * gap);
        }
        (self.mean, self.scatter) = (first + offset, scatter);
        self.channel_of.resize(samples.len(), 0);
        self.channels.push(Tally { weight, amount, rows: samples.len() as i64 });
    }

    /// A survey that knows only each class's total.
    pub fn of_totals(channels: Vec<Tally>) -> Self {
        let mut total = Tally::default();
        channels.iter().for_each(|&channel| total += channel);
        Self { classes: (0..channels.len() as u32).collect(), channels, total, ..Self::default() }
    }

    /// The channel of a class, if the node has it.
    pub fn channel(&self, class: u32) -> Option<u32> {
        self.classes.iter().position(|&own| own == class).map(|channel| channel as u32)
    }

    pub fn has_classes(&self) -> bool {
        !self.classes.is_empty()
    }

    /// Whether all rows have the same outcome.
    pub fn is_pure(&self) -> bool {
        if self.has_classes() { self.classes.len() == 1 } else { self.scatter == 0.0 }
    }

    /// Gains that differ by less than this differ by rounding.
    pub fn tolerance(&self) -> f64 {
        1e-12 * if self.has_classes() { self.total.weight } else { self.scatter }
    }

    pub fn answer(&self, unit: f64) -> Answer {
        if !self.has_classes() {
            let deviation = unit * (self.scatter / self.total.weight).sqrt();
            return Answer::Value { mean: unit * self.mean, deviation };
        }
        let weights = self.channels.iter().map(|channel| channel.weight);
        let mut classes: Vec<_> = self.classes.iter().copied().zip(weights).collect();
        classes.sort_unstable_by_key(|&(class, _)| class);
        Answer::Classes(classes)
    }

    #[inline(always)]
    fn entry(&self, sample: usize, code: u32) -> Entry {
        let [weight, amount] = self.parts[sample];
        Entry { code, channel: self.channel_of[sample], tally: Tally { weight, amount, rows: 1 } }
    }
}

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

fn key(code: u32, sample: u32) -> u64 {
    u64::from(code) << 32 | u64::from(sample)
}

/// The stored cells of a node's sparse rows, slot by slot. The work follows their number, never
/// the table's width.
#[derive(Debug, Default)]
pub struct Stored {
    /// Per slot: where its cells start, and how many there are. Zero outside `present`.
    spans: Vec<(usize, u32)>,
    present: Vec<u32>,
    cells: Vec<u64>,
    /// Per row: its place among the samples, if it is one of them.
    places: Vec<u32>,
    /// One bit per row, set for the samples.
    members: Vec<u64>,
}

impl Stored {
    const UNWANTED: usize = usize::MAX;

    /// Lists the slots in which the node has any stored cell, in the order in which they turn up.
    pub fn count(&mut self, sparse: &SparseCodes, slots: usize, samples: &[Sample]) -> &[u32] {
        self.clear(slots);
        for &(slot, _) in samples.iter().flat_map(|sample| sparse.row(sample.row)) {
            let count = &mut self.spans[slot as usize].1;
            if *count == 0 {
                self.present.push(slot);
            }
            *count += 1;
        }
        &self.present
    }

    /// Collects the cells of some of the slots that [`Stored::count`] just gave, each at most once.
    pub fn fill(&mut self, sparse: &SparseCodes, wanted: &[u32], samples: &[Sample]) {
        self.present.iter().for_each(|&slot| self.spans[slot as usize].0 = Self::UNWANTED);
        let mut end = 0;
        for &slot in wanted {
            let span = &mut self.spans[slot as usize];
            end += span.1 as usize;
            span.0 = end;
        }
        self.cells.resize(end, 0);
        for (sample, index) in samples.iter().zip(0..) {
            for &(slot, code) in sparse.row(sample.row) {
                let start = &mut self.spans[slot as usize].0;
                if *start != Self::UNWANTED {
                    *start -= 1;
                    self.cells[*start] = key(code, index);
                }
            }
        }
    }

    /// In place of [`Stored::count`], gets ready to [`Stored::fetch`] a few slots of a large node.
    pub fn enter(&mut self, sparse: &SparseCodes, slots: usize, samples: &[Sample]) {
        self.clear(slots);
        self.cells.clear();
        self.places.resize(sparse.rows(), 0);
        self.members.clear();
        self.members.resize(sparse.rows().div_ceil(64), 0);
        for (sample, place) in samples.iter().zip(0..) {
            self.places[sample.row as usize] = place;
            self.members[sample.row as usize / 64] |= 1 << (sample.row % 64);
        }
    }

    /// Collects the node's cells in one slot, and tells whether it has any.
    pub fn fetch(&mut self, sparse: &SparseCodes, slot: u32) -> bool {
        let start = self.cells.len();
        for &(row, code) in sparse.slot(slot, self.spans.len()) {
            if self.members[row as usize / 64] >> (row % 64) & 1 == 1 {
                self.cells.push(key(code, self.places[row as usize]));
            }
        }
        if self.cells.len() > start {
            self.spans[slot as usize] = (start, (self.cells.len() - start) as u32);
            self.present.push(slot);
        }
        self.cells.len() > start
    }

    fn clear(&mut self, slots: usize) {
        self.spans.resize(slots, (Self::UNWANTED, 0));
        self.present.drain(..).for_each(|slot| self.spans[slot as usize] = (Self::UNWANTED, 0));
    }

    fn cells(&self, slot: u32) -> Option<&[u64]> {
        self.spans.get(slot as usize).map(|&(start, count)| &self.cells[start..][..count as usize])
    }
}

/// Searches every slot that can still vary in a node.
#[derive(Debug, Default)]
pub struct Scanner {
    pub survey: Survey,
    stored: Stored,
    lister: Lister,
    scratch: Vec<f64>,
}

impl Scanner {
    /// What `search` finds in each slot, in slot order, for the `samples` that were just surveyed.
    /// Slots that have stopped varying are dropped from `live`, which sparse columns do without.
    pub fn scan<T: Send>(
        &mut self,
        columns: &Columns,
        live: &mut Vec<u32>,
        samples: &[Sample],
        search: impl Fn(u32, &[Entry], &Survey, &mut Vec<f64>) -> Option<T> + Sync,
    ) -> Vec<(u32, T)> {
        /// Fewer cells than this are not worth sharing among threads.
        const SHARED_CELLS: usize = 1 << 17;
        let Self { survey, stored, lister, scratch } = self;
        let mut cells = samples.len() * live.len();
        if let Codes::Sparse(sparse) = &columns.codes {
            *live = stored.count(sparse, columns.kinds.len(), samples).to_vec();
            live.sort_unstable();
            stored.fill(sparse, live, samples);
            cells = stored.cells.len();
        }
        let look = |lister: &mut Lister, scratch: &mut Vec<f64>, slot: u32| {
            let entries = lister.list(columns, slot, samples, survey, stored);
            (!entries.is_empty()).then(|| (slot, search(slot, entries, survey, scratch)))
        };
        let varying: Vec<_> = if cells < SHARED_CELLS {
            live.iter().filter_map(|&slot| look(lister, scratch, slot)).collect()
        } else {
            let own =
                |(lister, scratch): &mut (Lister, Vec<f64>), &slot| look(lister, scratch, slot);
            live.par_iter().map_init(Default::default, own).flatten_iter().collect()
        };
        live.clear();
        if !matches!(columns.codes, Codes::Sparse(_)) {
            live.extend(varying.iter().map(|&(slot, _)| slot));
        }
        varying.into_iter().filter_map(|(slot, found)| Some((slot, found?))).collect()
    }
}
