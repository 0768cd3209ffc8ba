//! What a node's rows add up to, as a whole and code by code.
//!
//! Classes and numbers are tallied alike. A row adds an amount to one channel: its weight to the
//! channel of its class, or its weighted distance from the node's mean to the only channel.

mod lister;
mod scanner;
mod stored;

use std::ops::{AddAssign, Sub};

pub use lister::Lister;
pub use scanner::Scanner;
pub use stored::Stored;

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
