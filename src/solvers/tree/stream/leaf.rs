//! What a growing leaf keeps of its rows: enough to choose a test, and to predict by naive Bayes.

use std::sync::OnceLock;

use super::bayes::Bayes;
use crate::base::Row;
use crate::solvers::tree::columns::Kind;
use crate::solvers::tree::search::{Rule, Search};
use crate::solvers::tree::tally::{Entry, Survey, Tally};
use crate::solvers::tree::{Impurity, Missing, Test};

/// A number is tried at this many evenly spaced thresholds.
const CUTS: usize = 16;
/// Levels from this number on count as missing.
const MOST_LEVELS: usize = 1 << 12;
/// Each branch must take one of this many parts of the leaf's weight.
const PARTS: f64 = 100.0;
const FINE_PARTS: f64 = 1e6;

/// One class's cells in one column. Zeros are what the others leave, so sparse rows cost only their entries.
#[derive(Clone, Copy, Debug)]
pub struct Sums {
    pub missing: f64,
    /// Of the cells that are neither missing nor zero.
    pub weight: f64,
    pub sum: f64,
    pub squares: f64,
    pub range: [f32; 2],
}

impl Sums {
    pub const EMPTY: Self =
        Self { missing: 0.0, weight: 0.0, sum: 0.0, squares: 0.0, range: [f32::MAX, f32::MIN] };

    /// The weight of the cells up to `threshold` that are not zero, if they are normally distributed.
    fn up_to(&self, threshold: f32) -> f64 {
        if threshold < self.range[0] || threshold >= self.range[1] {
            return if threshold < self.range[0] { 0.0 } else { self.weight };
        }
        let mean = self.sum / self.weight;
        let deviation = (self.squares / self.weight - mean * mean).max(f64::MIN_POSITIVE).sqrt();
        // The logistic curve is within 0.01 of the normal one.
        self.weight / (1.0 + (-1.702 * (f64::from(threshold) - mean) / deviation).exp())
    }
}

/// One class's rows in a leaf.
#[derive(Clone, Debug, Default)]
pub struct Class {
    pub weight: f64,
    /// Per column. Empty until the class turns up.
    pub sums: Vec<Sums>,
    /// Per nominal column and level but the first: its weight.
    pub levels: Vec<Vec<f64>>,
}

impl Class {
    pub fn zeros(&self, column: usize) -> f64 {
        let rest = self.weight - self.sums[column].missing - self.sums[column].weight;
        if rest > 1e-9 * self.weight { rest } else { 0.0 }
    }
}

/// A leaf that may still be split.
#[derive(Clone, Debug, Default)]
pub struct Leaf {
    pub classes: Vec<Class>,
    pub rows: u64,
    pub squared_weights: f64,
    /// How much more weight naive Bayes has got right than the commonest class has, before learning it.
    pub lead: f64,
    pub(super) bayes: OnceLock<Bayes>,
}

/// One column's best test.
pub struct Proposal {
    pub column: usize,
    pub test: Test,
    /// In bits per unit of weight.
    pub gain: f64,
    /// Per child and class: the weight that it would have got.
    pub children: [Vec<f64>; 2],
}

impl Leaf {
    /// `nominal` has each column's place among the nominal ones. Returns how many bytes it grew by.
    pub fn add(
        &mut self,
        row: Row<'_>,
        class: usize,
        weight: f64,
        nominal: &[Option<usize>],
    ) -> usize {
        self.bayes.take();
        (self.rows, self.squared_weights) = (self.rows + 1, self.squared_weights + weight * weight);
        self.classes.resize_with(self.classes.len().max(class + 1), Class::default);
        let (own, mut grown) = (&mut self.classes[class], 0);
        if own.sums.is_empty() {
            (own.sums, own.levels) = (
                vec![Sums::EMPTY; nominal.len()],
                vec![Vec::new(); nominal.iter().flatten().count()],
            );
            grown = size_of_val(&own.sums[..]);
        }
        own.weight += weight;
        for (column, cell) in row.entries().filter(|entry| entry.1 != 0.0) {
            let (sums, place) = (&mut own.sums[column as usize], nominal[column as usize]);
            if cell.is_nan() || place.is_some() && cell as usize >= MOST_LEVELS {
                sums.missing += weight;
                continue;
            }
            sums.weight += weight;
            if let Some(place) = place {
                let levels = &mut own.levels[place];
                grown += size_of::<f64>() * (cell as usize).saturating_sub(levels.len());
                levels.resize(levels.len().max(cell as usize), 0.0);
                levels[cell as usize - 1] += weight;
            } else {
                let value = f64::from(cell);
                (sums.sum, sums.squares) =
                    (sums.sum + weight * value, sums.squares + weight * value * value);
                sums.range = [sums.range[0].min(cell), sums.range[1].max(cell)];
            }
        }
        grown
    }

    pub fn bytes(&self) -> usize {
        let of_class = |it: &Class| {
            size_of_val(&it.sums[..])
                + it.levels.iter().map(|it| size_of_val(&it[..])).sum::<usize>()
        };
        self.classes.iter().map(of_class).sum()
    }

    pub fn weight(&self) -> f64 {
        self.classes.iter().map(|class| class.weight).sum()
    }

    /// The classes that it has seen, with their numbers.
    pub fn seen(&self) -> impl Iterator<Item = (usize, &Class)> + Clone {
        self.classes.iter().enumerate().filter(|(_, class)| !class.sums.is_empty())
    }

    /// Each column's best test, from a histogram of the classes that its sums imply.
    pub fn proposals<'a>(
        &'a self,
        nominal: &'a [Option<usize>],
    ) -> impl Iterator<Item = Proposal> + 'a {
        let per_weight = FINE_PARTS / self.weight();
        let tally =
            move |weight: f64| Tally { weight, amount: weight, rows: (weight * per_weight) as i64 };
        let survey =
            Survey::of_totals(self.classes.iter().map(|class| tally(class.weight)).collect());
        let search = Search {
            impurity: Impurity::Entropy,
            min_leaf: (FINE_PARTS / PARTS) as usize,
            exhaustive_levels: 5,
        };
        let (mut entries, mut scratch) = (Vec::new(), Vec::new());
        (0..nominal.len()).filter_map(move |column| {
            entries.clear();
            let mut note = |code: usize, channel: usize, weight: f64| {
                entries.extend((weight > 0.0).then(|| Entry {
                    code: code as u32,
                    channel: channel as u32,
                    tally: tally(weight),
                }));
            };
            let cuts = if nominal[column].is_some() { [0.0; CUTS] } else { self.cuts(column)? };
            for (number, class) in self.seen() {
                let (sums, zeros) = (&class.sums[column], class.zeros(column));
                if let Some(place) = nominal[column] {
                    [&zeros]
                        .into_iter()
                        .chain(&class.levels[place])
                        .enumerate()
                        .for_each(|(level, &it)| note(level, number, it));
                } else {
                    let up_to = cuts
                        .iter()
                        .map(|&cut| sums.up_to(cut) + if cut >= 0.0 { zeros } else { 0.0 });
                    up_to.chain([sums.weight + zeros]).enumerate().fold(
                        0.0,
                        |before, (bin, own)| {
                            note(bin, number, own - before);
                            own
                        },
                    );
                }
                note(MOST_LEVELS, number, sums.missing);
            }
            entries.sort_by_key(|entry| entry.code);
            let missing = MOST_LEVELS as u32;
            let kind =
                Kind { nominal: nominal[column].is_some(), codes: missing, missing, zero: 0 };
            let varies = entries.first()?.code != entries.last()?.code;
            let (rule, gain) =
                varies.then(|| search.best(&entries, kind, &survey, &mut scratch))??;
            let mut children = [(); 2].map(|()| vec![0.0; self.classes.len()]);
            for entry in &entries {
                children[usize::from(!rule.takes(entry.code, missing))][entry.channel as usize] +=
                    entry.tally.weight;
            }
            let test = match rule {
                Rule::Among(levels) => Test::Among(levels),
                Rule::Cut { above, .. } if above == missing => {
                    Test::AtMost { threshold: f32::MAX, missing: Missing::Right }
                }
                Rule::Cut { below, above, missing_left } => Test::AtMost {
                    threshold: cuts[below as usize].midpoint(cuts[above as usize - 1]),
                    missing: if missing_left { Missing::Left } else { Missing::Right },
                },
            };
            Some(Proposal { column, test, gain: gain / survey.total.weight, children })
        })
    }

    /// Thresholds across a numeric column's range, unless all its cells are zero.
    fn cuts(&self, column: usize) -> Option<[f32; CUTS]> {
        let (mut low, mut high, mut is_stored) = (f64::MAX, f64::MIN, false);
        for (_, class) in self.seen() {
            let Sums { range, weight, missing, .. } = class.sums[column];
            let zero = if class.zeros(column) > 0.0 { [0.0; 2] } else { Sums::EMPTY.range };
            (low, high) =
                (low.min(range[0].min(zero[0]).into()), high.max(range[1].max(zero[1]).into()));
            is_stored |= weight + missing > 0.0;
        }
        is_stored.then(|| {
            std::array::from_fn(|cut| {
                (low + (high - low) * (cut + 1) as f64 / (CUTS + 1) as f64) as f32
            })
        })
    }
}
