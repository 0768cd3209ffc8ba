//! The best binary test in one slot, from a node's entries in it.
//!
//! A gain is the drop in weight times impurity. Of equal gains, the lowest threshold wins. Missing
//! cells try both sides; where a node has none, they will follow most of its weight.

use std::cmp::Ordering;
use std::f64::consts::LOG2_E;

use super::columns::Kind;
use super::tally::{Entry, Survey, Tally};

/// How mixed a node's outcomes are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Impurity {
    /// The variance of a number. For classes it is that of their indicators, which is Gini's index.
    Squares,
    /// The classes' entropy in bits.
    Entropy,
}

/// Which codes go left.
#[derive(Clone, Debug, PartialEq)]
pub enum Rule {
    /// Those up to `below`. The node's next code is `above`, which may be the missing one.
    Cut { below: u32, above: u32, missing_left: bool },
    /// These, ascending. Missing cells, and levels that the node lacks, go right.
    Among(Vec<u32>),
}

impl Rule {
    #[inline(always)]
    pub fn takes(&self, code: u32, missing: u32) -> bool {
        match self {
            Self::Cut { below, missing_left, .. } => {
                (code <= *below) | (*missing_left & (code == missing))
            }
            Self::Among(codes) => codes.binary_search(&code).is_ok(),
        }
    }
}

/// Rows in two parts, whose gain is kept up to date as entries cross from right to left.
pub struct Sides<'a> {
    impurity: Impurity,
    totals: &'a [Tally],
    total: Tally,
    /// Per channel.
    left_amounts: &'a mut [f64],
    pub left: Tally,
    /// The sums over the channels of [`Sides::term`].
    left_terms: f64,
    right_terms: f64,
    undivided: f64,
}

impl<'a> Sides<'a> {
    /// All rows start on the right.
    pub fn new(impurity: Impurity, totals: &'a [Tally], scratch: &'a mut Vec<f64>) -> Self {
        scratch.clear();
        scratch.resize(totals.len(), 0.0);
        let (mut total, mut right_terms) = (Tally::default(), 0.0);
        for &channel in totals {
            total += channel;
            right_terms += Self::term(impurity, channel.amount);
        }
        let undivided = Self::purity(impurity, right_terms, total.weight);
        let (left, left_terms) = Default::default();
        Self {
            impurity,
            totals,
            total,
            left_amounts: scratch,
            left,
            left_terms,
            right_terms,
            undivided,
        }
    }

    #[inline(always)]
    fn term(impurity: Impurity, amount: f64) -> f64 {
        match impurity {
            Impurity::Squares => amount * amount,
            Impurity::Entropy => bits(amount),
        }
    }

    /// Weight times impurity, negated and up to a constant.
    #[inline(always)]
    fn purity(impurity: Impurity, terms: f64, weight: f64) -> f64 {
        match impurity {
            Impurity::Squares => terms / weight,
            Impurity::Entropy => terms - bits(weight),
        }
    }

    /// Moves rows to the left, or back if the tally is negated.
    #[inline(always)]
    pub fn cross(&mut self, channel: u32, tally: Tally) {
        let all = self.totals[channel as usize].amount;
        let amount = &mut self.left_amounts[channel as usize];
        let (before, after) = (*amount, *amount + tally.amount);
        *amount = after;
        let term = |amount| Self::term(self.impurity, amount);
        self.left_terms += term(after) - term(before);
        self.right_terms += term(all - after) - term(all - before);
        self.left += tally;
    }

    #[inline(always)]
    pub fn right(&self) -> Tally {
        self.total - self.left
    }

    #[inline(always)]
    pub fn gain(&self) -> f64 {
        // Running sums carry the rounding of the whole node, which a light side must not magnify.
        let least = 1e-15 * self.total.weight;
        let side = |terms: f64, tally: Tally| {
            let terms = match self.impurity {
                Impurity::Squares if self.totals.len() == 1 => tally.amount * tally.amount,
                Impurity::Squares => terms.min(tally.amount * tally.amount),
                Impurity::Entropy => terms,
            };
            Self::purity(self.impurity, terms, tally.weight.max(least))
        };
        side(self.left_terms, self.left) + side(self.right_terms, self.right()) - self.undivided
    }
}

/// `weight * log2(weight)`, which entropies are sums of.
#[inline(always)]
pub fn bits(weight: f64) -> f64 {
    if weight > 0.0 { weight * weight.ln() * LOG2_E } else { 0.0 }
}

/// How tests are chosen.
#[derive(Clone, Copy, Debug)]
pub struct Search {
    pub impurity: Impurity,
    /// The fewest rows on either side.
    pub min_leaf: usize,
    /// Past two classes no one order of the levels holds the best set. Every set is tried for this
    /// many levels, and otherwise the levels are ordered by each of the commonest classes.
    pub exhaustive_levels: usize,
}

/// The commonest classes that each get to order the levels.
const ORDERING_CLASSES: usize = 3;

impl Search {
    /// The best rule over `entries`, which has at least two codes, with its gain.
    pub fn best(
        &self,
        entries: &[Entry],
        kind: Kind,
        survey: &Survey,
        scratch: &mut Vec<f64>,
    ) -> Option<(Rule, f64)> {
        match kind.nominal {
            true => self.best_set(entries, kind, survey, scratch),
            false => self.best_cut(entries, kind, survey, scratch),
        }
    }

    #[inline(always)]
    fn allows(&self, sides: &Sides) -> bool {
        sides.left.rows.min(sides.right().rows) >= self.min_leaf as i64
    }

    fn best_cut(
        &self,
        entries: &[Entry],
        kind: Kind,
        survey: &Survey,
        scratch: &mut Vec<f64>,
    ) -> Option<(Rule, f64)> {
        let holes = entries.iter().rev().take_while(|entry| entry.code == kind.missing).count();
        let (present, missing) = entries.split_at(entries.len() - holes);
        let (mut best, mut best_gain, tolerance) = (None, f64::NEG_INFINITY, survey.tolerance());
        let sweeps: [(&[Entry], &[Entry]); 2] = [(&[], entries), (missing, present)];
        for (first, rest) in sweeps.into_iter().take(1 + usize::from(holes > 0)) {
            let mut sides = Sides::new(self.impurity, &survey.channels, scratch);
            first.iter().for_each(|entry| sides.cross(entry.channel, entry.tally));
            for [entry, next] in rest.array_windows() {
                sides.cross(entry.channel, entry.tally);
                if self.impurity == Impurity::Entropy && entry.code == next.code {
                    continue;
                }
                let gain = sides.gain();
                if (gain > best_gain + tolerance) & (entry.code != next.code) & self.allows(&sides)
                {
                    let is_heavier = sides.left.weight > sides.right().weight;
                    let missing_left = if holes > 0 { !first.is_empty() } else { is_heavier };
                    (best, best_gain) = (Some((entry.code, next.code, missing_left)), gain);
                }
            }
        }
        best.map(|(below, above, missing_left)| {
            (Rule::Cut { below, above, missing_left }, best_gain)
        })
    }

    fn best_set(
        &self,
        entries: &[Entry],
        kind: Kind,
        survey: &Survey,
        scratch: &mut Vec<f64>,
    ) -> Option<(Rule, f64)> {
        let mut levels: Vec<Level> =
            entries.chunk_by(|a, b| a.code == b.code).map(Level::new).collect();
        let (mut left, mut best_gain, tolerance) =
            (Vec::new(), f64::NEG_INFINITY, survey.tolerance());
        if survey.channels.len() > 2 && levels.len() <= self.exhaustive_levels {
            // Each step of a Gray code moves one level.
            let mut sides = Sides::new(self.impurity, &survey.channels, scratch);
            for step in 1..1_usize << (levels.len() - 1) {
                let (set, moved) = (step ^ step >> 1, step.trailing_zeros() as usize);
                for entry in levels[moved].entries {
                    let back = Tally::default() - entry.tally;
                    sides.cross(
                        entry.channel,
                        if set >> moved & 1 == 1 { entry.tally } else { back },
                    );
                }
                if self.allows(&sides) && sides.gain() > best_gain + tolerance {
                    best_gain = sides.gain();
                    left = (0..levels.len())
                        .filter(|it| set >> it & 1 == 1)
                        .map(|it| levels[it].code)
                        .collect();
                }
            }
        } else {
            for channel in ordering_channels(survey) {
                levels.iter_mut().for_each(|level| level.rank_by(channel));
                levels.sort_unstable_by(Level::order);
                let (mut sides, mut count) =
                    (Sides::new(self.impurity, &survey.channels, scratch), 0);
                for (index, level) in levels[..levels.len() - 1].iter().enumerate() {
                    level.entries.iter().for_each(|entry| sides.cross(entry.channel, entry.tally));
                    if self.allows(&sides) && sides.gain() > best_gain + tolerance {
                        (count, best_gain) = (index + 1, sides.gain());
                    }
                }
                if count > 0 {
                    left = levels[..count].iter().map(|level| level.code).collect();
                }
            }
        }
        (!left.is_empty()).then(|| (Rule::Among(named_side(left, &levels, kind)), best_gain))
    }
}

fn ordering_channels(survey: &Survey) -> Vec<u32> {
    let mut channels: Vec<u32> = (0..survey.channels.len() as u32).collect();
    let weight = |channel: u32| survey.channels[channel as usize].weight;
    channels.sort_by(|&a, &b| weight(b).total_cmp(&weight(a)));
    channels.truncate(if channels.len() == 2 { 1 } else { ORDERING_CLASSES });
    channels
}

/// Of `side` and the other levels, those that lack the missing cells, or else the lighter ones.
fn named_side(mut side: Vec<u32>, levels: &[Level], kind: Kind) -> Vec<u32> {
    side.sort_unstable();
    let is_inside = |level: &Level| side.binary_search(&level.code).is_ok();
    let keeps_side = match levels.iter().find(|level| level.code == kind.missing) {
        Some(missing) => !is_inside(missing),
        None => {
            levels.iter().map(|it| if is_inside(it) { it.weight } else { -it.weight }).sum::<f64>()
                <= 0.0
        }
    };
    if !keeps_side {
        side = levels.iter().filter(|level| !is_inside(level)).map(|level| level.code).collect();
        side.sort_unstable();
    }
    side
}

struct Level<'a> {
    code: u32,
    entries: &'a [Entry],
    weight: f64,
    mean: f64,
}

impl<'a> Level<'a> {
    fn new(entries: &'a [Entry]) -> Self {
        let weight = entries.iter().map(|entry| entry.tally.weight).sum();
        Self { code: entries[0].code, entries, weight, mean: 0.0 }
    }

    fn rank_by(&mut self, channel: u32) {
        let own = self.entries.iter().filter(|entry| entry.channel == channel);
        self.mean = own.fold(0.0, |sum, entry| sum + entry.tally.amount) / self.weight;
    }

    fn order(&self, other: &Self) -> Ordering {
        self.mean.total_cmp(&other.mean).then(self.code.cmp(&other.code))
    }
}
