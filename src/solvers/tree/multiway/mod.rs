//! ID3 (Quinlan, 1986) and C4.5 (Quinlan, 1993, with the threshold rules of Quinlan, 1996).
//!
//! A nominal test has a branch for each level that its node has. A row whose cell is missing goes
//! down every branch, with the share of its weight that the branch has of the known rows.

mod prune;

use super::grower::{Place, Splitter, grow};
use super::search::{Sides, bits};
use super::tally::{Entry, Scanner, Survey, Tally};
use super::{DecisionTree, Impurity, Missing, Node, Outcomes, RankedRows, Sample, Test};
use crate::base::{Result, Stop, View};

/// A piece of a row that is less than this share of it is dropped, or their number has no bound.
const LEAST_SHARE: f64 = 1e-4;
/// Weights that are sums of fractions count as equal within this.
const SLACK: f64 = 1e-6;

/// How tests are chosen, when to stop, and what to prune.
#[derive(Clone, Copy, Debug)]
pub struct Multiway {
    /// Whether tests are ranked by gain ratio, rather than by gain.
    pub by_ratio: bool,
    /// Whether C4.5's guards hold: a threshold pays for having been chosen and leaves some weight on
    /// each side, and a subtree must get fewer training rows wrong than a leaf.
    pub guarded: bool,
    /// The most tests on the way to a leaf.
    pub max_depth: u32,
    /// The weight that at least two branches of a test must have.
    pub min_leaf: f64,
    /// The least weight of a node that is split.
    pub min_split: f64,
    /// The confidence of error-based pruning, above 0 and up to 0.5. Lower prunes more.
    pub confidence: Option<f64>,
}

impl Multiway {
    /// Grows and prunes a tree on `samples`, which is not empty. `rows` were made from `x`.
    pub fn grow(
        &self,
        x: &View,
        rows: &RankedRows,
        outcomes: &Outcomes,
        samples: Vec<Sample>,
        stop: &Stop,
    ) -> Result<DecisionTree> {
        let mut whole = vec![0.0; outcomes.samples.len()];
        samples.iter().for_each(|sample| whole[sample.row as usize] = sample.weight);
        let mut growth = Growth {
            settings: self,
            rows,
            outcomes,
            stop,
            whole,
            scanner: Scanner::default(),
            tree: DecisionTree { nodes: vec![Node::default()] },
            leaves: Vec::new(),
        };
        grow(
            &mut growth,
            Open { samples, live: (0..rows.bins.len() as u32).collect() },
            self.max_depth,
        );
        stop.check()?;
        let Growth { mut tree, leaves, .. } = growth;
        if self.guarded {
            prune::prune(&mut tree, x, leaves, self.confidence);
        }
        Ok(tree.tidied())
    }
}

struct Open {
    samples: Vec<Sample>,
    live: Vec<u32>,
}

/// One slot's test.
struct Candidate {
    /// Each branch's highest code and known weight.
    branches: Vec<(u32, f64)>,
    /// For a threshold, the node's next code.
    above: u32,
    /// In bits per unit of the node's weight.
    gain: f64,
    ratio: f64,
}

struct Growth<'a> {
    settings: &'a Multiway,
    rows: &'a RankedRows,
    outcomes: &'a Outcomes,
    stop: &'a Stop,
    /// Each row's weight at the root.
    whole: Vec<f64>,
    scanner: Scanner,
    tree: DecisionTree,
    leaves: Vec<(u32, Vec<Sample>)>,
}

impl Multiway {
    /// The test of one slot, judged on the `known` entries alone.
    fn candidate(
        &self,
        known: &[Entry],
        nominal: bool,
        classes: usize,
        survey: &Survey,
        scratch: &mut Vec<f64>,
    ) -> Option<Candidate> {
        let mut totals = vec![Tally::default(); survey.channels.len()];
        known.iter().for_each(|entry| totals[entry.channel as usize] += entry.tally);
        let (branches, above, gain) = match nominal {
            true => self.by_level(known, &totals, scratch)?,
            false => self.by_threshold(known, &totals, classes, scratch)?,
        };
        let weight = survey.total.weight;
        let unknown = weight - branches.iter().map(|branch| branch.1).sum::<f64>();
        let spread =
            bits(weight) - bits(unknown) - branches.iter().map(|it| bits(it.1)).sum::<f64>();
        let ratio = if spread > 0.0 { gain / spread } else { 0.0 };
        Some(Candidate { branches, above, gain: gain / weight, ratio })
    }

    fn by_level(&self, known: &[Entry], totals: &[Tally], amounts: &mut Vec<f64>) -> Option<Found> {
        amounts.clear();
        amounts.resize(totals.len(), 0.0);
        let mut gain = bits(totals.iter().map(|total| total.weight).sum())
            - totals.iter().map(|total| bits(total.weight)).sum::<f64>();
        let mut branches = Vec::new();
        for level in known.chunk_by(|a, b| a.code == b.code) {
            level.iter().for_each(|entry| amounts[entry.channel as usize] += entry.tally.weight);
            let weight = level.iter().map(|entry| entry.tally.weight).sum();
            let mut take =
                |entry: &Entry| bits(std::mem::take(&mut amounts[entry.channel as usize]));
            gain += level.iter().map(&mut take).sum::<f64>() - bits(weight);
            branches.push((level[0].code, weight));
        }
        let sturdy = branches.iter().filter(|branch| branch.1 + SLACK >= self.min_leaf).count();
        (sturdy >= 2).then_some((branches, 0, gain))
    }

    fn by_threshold(
        &self,
        known: &[Entry],
        totals: &[Tally],
        classes: usize,
        scratch: &mut Vec<f64>,
    ) -> Option<Found> {
        let mut sides = Sides::new(Impurity::Entropy, totals, scratch);
        let weight = sides.right().weight;
        let guard = if self.guarded { (0.1 * weight / classes as f64).min(25.0) } else { 0.0 };
        let least = guard.max(self.min_leaf) - SLACK;
        let (mut best, mut best_gain, mut tried) = (None, f64::NEG_INFINITY, 0.0_f64);
        for [entry, next] in known.array_windows() {
            sides.cross(entry.channel, entry.tally);
            if entry.code != next.code && sides.left.weight.min(sides.right().weight) >= least {
                tried += 1.0;
                let gain = sides.gain();
                if gain > best_gain + 1e-12 * weight {
                    (best, best_gain) = (Some((entry.code, next.code, sides.left.weight)), gain);
                }
            }
        }
        let (below, above, left) = best?;
        let gain = best_gain - if self.guarded { tried.log2() } else { 0.0 };
        let branches = vec![(below, left), (u32::MAX, weight - left)];
        (!self.guarded || gain > SLACK * weight).then_some((branches, above, gain))
    }
}

/// The first three fields of a [`Candidate`], with the gain in bits.
type Found = (Vec<(u32, f64)>, u32, f64);

impl Growth<'_> {
    /// The best of those that gain at least the average. Columns that nearly identify a row are
    /// left out of that average, unless there are no others.
    fn choose(&self, found: Vec<(u32, Candidate)>) -> Option<(u32, Candidate)> {
        let Multiway { by_ratio, guarded, .. } = *self.settings;
        let is_ordinary = |slot: u32| {
            let kind = self.rows.columns.kinds[slot as usize];
            !kind.nominal || f64::from(kind.codes) < 0.3 * self.whole.len() as f64
        };
        let has_ordinary = (0..self.rows.bins.len() as u32).any(is_ordinary);
        let counted = found.iter().filter(|(slot, _)| is_ordinary(*slot) || !has_ordinary);
        let average = counted.clone().map(|it| it.1.gain).sum::<f64>() / counted.count() as f64;
        let merit = |it: &Candidate| if by_ratio { it.ratio } else { it.gain };
        (found.into_iter())
            .filter(|(_, it)| !by_ratio || it.gain >= average - 1e-3)
            .filter(|(_, it)| !guarded || merit(it) > SLACK)
            .reduce(|best, next| if merit(&next.1) > merit(&best.1) + 1e-12 { next } else { best })
    }
}

impl Splitter for Growth<'_> {
    type Node = Open;
    type Split = (u32, Candidate);

    fn examine(
        &mut self,
        open: &mut Open,
        place: Place,
        may_split: bool,
    ) -> Option<(Self::Split, f64)> {
        let (settings, columns, classes) =
            (self.settings, &self.rows.columns, self.outcomes.classes);
        let (survey, node) =
            (&mut self.scanner.survey, &mut self.tree.nodes[place.number as usize]);
        survey.take(&open.samples, self.outcomes);
        let weight = survey.total.weight;
        (node.weight, node.answer) = (weight, survey.answer(1.0));
        if !may_split
            || self.stop.has_fired()
            || survey.is_pure()
            || weight + SLACK < settings.min_split.max(2.0 * settings.min_leaf)
        {
            return None;
        }
        let found = self.scanner.scan(
            columns,
            &mut open.live,
            &open.samples,
            |slot, entries, survey, scratch| {
                let kind = columns.kinds[slot as usize];
                let known = &entries[..entries.partition_point(|entry| entry.code < kind.missing)];
                settings.candidate(known, kind.nominal, classes, survey, scratch)
            },
        );
        let best = self.choose(found)?;
        let gain = best.1.gain.max(0.0) * weight;
        self.tree.nodes[place.number as usize].gain = gain;
        Some((best, gain))
    }

    fn divide(
        &mut self,
        open: Open,
        place: Place,
        (slot, best): Self::Split,
        _: bool,
        children: &mut Vec<Open>,
    ) {
        let (columns, bins) = (&self.rows.columns, &self.rows.bins[slot as usize]);
        let missing = columns.kinds[slot as usize].missing;
        let known: f64 = best.branches.iter().map(|branch| branch.1).sum();
        children.resize_with(best.branches.len(), || Open {
            samples: Vec::new(),
            live: open.live.clone(),
        });
        let mut codes = Vec::new();
        columns.gather(slot, &open.samples, &mut codes);
        for (sample, code) in open.samples.into_iter().zip(codes) {
            if code != missing {
                children[best.branches.partition_point(|it| it.0 < code)].samples.push(sample);
                continue;
            }
            for (child, branch) in children.iter_mut().zip(&best.branches) {
                let weight = sample.weight * branch.1 / known;
                if weight >= LEAST_SHARE * self.whole[sample.row as usize] {
                    child.samples.push(Sample { weight, ..sample });
                }
            }
        }
        let test = if bins.nominal {
            Test::Each(bins.levels(&best.branches.iter().map(|it| it.0).collect::<Vec<_>>()))
        } else {
            // C4.5 states a threshold as a value that the training rows have.
            let middle = bins.between(best.branches[0].0, best.above);
            let seen = bins.highs[bins.highs.partition_point(|&high| high <= middle) - 1];
            let threshold = if self.settings.guarded { seen } else { middle };
            Test::AtMost { threshold, missing: Missing::Everywhere }
        };
        self.tree.split(place.number, bins.column, test);
    }

    fn close(&mut self, open: Open, place: Place) {
        self.leaves.push((place.number, open.samples));
    }
}
