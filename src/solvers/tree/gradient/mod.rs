//! The trees of gradient boosting: grown leaf by leaf from histograms of a loss's first two
//! derivatives (Friedman, 2001; Ke and others, 2017).

mod derivatives;
mod histogram;
mod search;

use std::sync::Mutex;

use rayon::prelude::*;

use super::ByteRows;
use super::grower::{Place, Splitter, grow_best_first, partition};
use crate::base::lock;
use crate::ops::trees::{Adds, Draft, FlatTree, MISSING};
use derivatives::Derivatives;
pub use derivatives::Pair;
use histogram::{Group, Layout, Sums};
use search::{Best, Objective};

/// Past this, a tree's waiting leaves drop their histograms, and both children are filled afresh.
const KEPT_HISTOGRAM_BYTES: usize = 512 << 20;

/// How the trees are grown.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// The most leaves.
    pub max_leaves: u32,
    /// The most tests on the way to a leaf.
    pub max_depth: u32,
    /// The fewest rows in a leaf.
    pub min_leaf: usize,
    /// The penalty on a leaf's squared step.
    pub l2: f64,
    /// The share of its step that a leaf takes.
    pub learning_rate: f64,
    /// How many sums the ensemble has for each row.
    pub outputs: usize,
}

/// What all the trees of one ensemble share.
#[derive(Debug)]
pub struct GradientTrees<'a> {
    rows: &'a ByteRows,
    layout: Layout,
    settings: Settings,
    /// The histograms of finished nodes. On a wide table, fresh ones would cost much in page faults.
    unused: Mutex<Vec<Vec<Vec<Sums>>>>,
}

/// What one unit of a [`Pair`] stands for.
#[derive(Clone, Copy, Debug)]
pub struct Steps {
    /// For its gradient.
    pub gradient: f64,
    /// For its curvature.
    pub curvature: f64,
}

/// What one tree is fitted to.
#[derive(Clone, Copy, Debug)]
pub struct Round<'a> {
    /// The rows to fit, ascending.
    pub fitted: &'a [u32],
    /// Other rows whose scores are kept up to date.
    pub carried: &'a [u32],
    /// Per slot, whether it may be tested.
    pub drawn: &'a [bool],
    /// The units of the pairs.
    pub steps: Steps,
}

/// Working memory, which one thread can use for tree after tree.
#[derive(Debug, Default)]
pub struct Scratch {
    derivatives: Derivatives,
    fitted: Vec<u32>,
    carried: Vec<u32>,
    spare: [Vec<u32>; 2],
}

impl Scratch {
    /// Where the next tree's derivatives go, one pair per row.
    pub fn pairs(&mut self, rows: usize) -> &mut [Pair] {
        self.derivatives.pairs.resize(rows, [0; 2]);
        &mut self.derivatives.pairs
    }
}

impl<'a> GradientTrees<'a> {
    /// Gets ready to grow trees.
    pub fn new(rows: &'a ByteRows, settings: Settings) -> Self {
        Self {
            rows,
            layout: Layout::new(rows, settings.min_leaf),
            settings,
            unused: Mutex::default(),
        }
    }

    fn count_bits(&self) -> u32 {
        usize::BITS - self.rows.rows.leading_zeros()
    }

    /// The finest steps under which no pair and no sum overflows, given bounds on a row's gradient
    /// and curvature, and on the curvature of all rows.
    pub fn steps(&self, gradient: f64, curvature: f64, total_curvature: f64) -> Steps {
        const PAIR_RANGE: f64 = (1 << 30) as f64;
        let sum_range = (1_u64 << (61 - self.count_bits())) as f64;
        Steps {
            gradient: (gradient / PAIR_RANGE).max(1e-30),
            curvature: (curvature / PAIR_RANGE).max(total_curvature / sum_range),
        }
    }

    /// Grows the tree of one output and adds its answers to `scores`. Also gives each split's slot
    /// and gain.
    pub fn grow(
        &self,
        round: Round,
        output: usize,
        scores: &mut [f32],
        scratch: &mut Scratch,
    ) -> (FlatTree, Vec<(u32, f64)>) {
        let Scratch { derivatives, fitted, carried, spare } = scratch;
        let steps = derivatives.lighten(round.fitted, round.steps);
        let Settings { max_depth, max_leaves, min_leaf, l2, outputs, .. } = self.settings;
        let objective = Objective {
            count_bits: self.count_bits(),
            gradient_step: steps.gradient,
            curvature_step: steps.curvature,
            l2,
            min_leaf: min_leaf as i64,
        };
        let bins: usize = self.layout.groups.iter().map(|group| group.bins).sum();
        let mut growth = Growth {
            trees: self,
            objective,
            drawn: round.drawn,
            derivatives,
            scores,
            draft: Draft::new(Adds::Value(output as u32)),
            gains: Vec::new(),
            spare,
            histograms_left: KEPT_HISTOGRAM_BYTES / (bins * size_of::<Sums>()).max(1),
        };
        round.fitted.clone_into(fitted);
        round.carried.clone_into(carried);
        let mut total = Sums::default();
        let (pairs, words) = (&derivatives.pairs[..], &derivatives.words[..]);
        let lights = partition(fitted, &mut growth.spare[0], |row| {
            total += Sums::of(pairs[row as usize], objective.count_bits);
            words[row as usize] != 0
        });
        let (light, heavy) = fitted.split_at_mut(lights);
        let mut root = Open::new([light, heavy, carried], total);
        growth.survey(&mut root, None);
        grow_best_first(&mut growth, root, max_depth, max_leaves);
        let tree = growth.draft.finish(self.rows.coding.slots.len(), outputs);
        (tree.expect("a grown tree is sound"), growth.gains)
    }
}

struct Open<'a> {
    /// Its light rows, its heavy ones, and those that are only carried.
    rows: [&'a mut [u32]; 3],
    total: Sums,
    /// Per group, or none.
    histograms: Vec<Vec<Sums>>,
    best: Option<Best>,
}

impl<'a> Open<'a> {
    fn new(rows: [&'a mut [u32]; 3], total: Sums) -> Self {
        Self { rows, total, histograms: Vec::new(), best: None }
    }

    fn fitted(&self) -> usize {
        self.rows[0].len() + self.rows[1].len()
    }
}

struct Growth<'a> {
    trees: &'a GradientTrees<'a>,
    objective: Objective,
    drawn: &'a [bool],
    derivatives: &'a Derivatives,
    scores: &'a mut [f32],
    draft: Draft,
    gains: Vec<(u32, f64)>,
    spare: &'a mut [Vec<u32>; 2],
    histograms_left: usize,
}

impl Growth<'_> {
    /// Fills a node's histograms and finds its best split. Does the same for a `sibling` that
    /// holds their parent's histograms, while each group's are still in the cache.
    fn survey(&self, node: &mut Open, mut sibling: Option<&mut Open>) {
        /// Less work than this, in additions to bins, is not worth sharing among threads.
        const SHARED_WORK: usize = 20_000;
        let mut memory = lock(&self.trees.unused).pop().unwrap_or_default();
        let (Self { objective, drawn, derivatives, .. }, groups) =
            (self, &self.trees.layout.groups);
        memory.resize_with(groups.len(), Vec::new);
        let best = |group: &Group, histogram: &mut [Sums], total: Sums| {
            (objective.rows(total) / 2 >= objective.min_leaf)
                .then(|| objective.best(&group.members, drawn, histogram, total))?
        };
        let other = sibling.as_ref().map(|sibling| sibling.total);
        let survey = |((group, parent), memory): ((&Group, &mut Vec<Sums>), Vec<Sums>)| {
            if !group.members.iter().any(|member| drawn[member.slot as usize]) {
                return (Vec::new(), [None; 2]);
            }
            let mut own =
                group.fill(memory, [node.rows[0], node.rows[1]], derivatives, objective.count_bits);
            parent.iter_mut().zip(&own).for_each(|(bin, &own)| *bin = *bin - own);
            let found =
                [best(group, &mut own, node.total), other.and_then(|it| best(group, parent, it))];
            (own, found)
        };
        let mut none = vec![Vec::new(); groups.len()];
        let parents = sibling.as_mut().map_or(&mut none, |sibling| &mut sibling.histograms);
        let work: usize = groups.iter().map(|it| node.fitted() * it.bins / 256 + 4 * it.bins).sum();
        let (histograms, found): (Vec<_>, Vec<_>) = match work < SHARED_WORK {
            true => groups.iter().zip(parents).zip(memory).map(survey).unzip(),
            false => groups.par_iter().zip(parents).zip(memory).with_max_len(1).map(survey).unzip(),
        };
        let best_of = |side: usize| {
            let found = found.iter().filter_map(|pair: &[Option<Best>; 2]| pair[side]);
            found.reduce(|best, next| if next.gain > best.gain { next } else { best })
        };
        (node.histograms, node.best) = (histograms, best_of(0));
        if let Some(sibling) = sibling {
            sibling.best = best_of(1);
        }
    }

    fn give_up(&self, histograms: Vec<Vec<Sums>>) {
        if !histograms.is_empty() {
            lock(&self.trees.unused).push(histograms);
        }
    }

    /// Each list's rows that go left, and those that go right.
    fn part<'r>(
        &mut self,
        lists: [&'r mut [u32]; 3],
        best: &Best,
    ) -> [(&'r mut [u32], &'r mut [u32]); 3] {
        let Best { member, left, .. } = best;
        let goes_left: &[bool; 256] = &std::array::from_fn(|byte| {
            let code = member.code_of(byte);
            left.takes(if code == member.codes { MISSING } else { code as u8 })
        });
        lists.map(|rows| {
            let lefts = match self.trees.layout.lines.get(member.line).map(Vec::as_slice) {
                Some(bytes) => partition_halves(rows, self.spare, move |row| {
                    goes_left[usize::from(bytes[row as usize])]
                }),
                None => partition_halves(rows, self.spare, |row| {
                    left.takes(self.trees.rows.code(row as usize, member.slot as usize))
                }),
            };
            rows.split_at_mut(lefts)
        })
    }
}

/// [`partition`], with a long list's halves on two threads. Each has a copy of `goes_left`, whose
/// captures can then stay in registers.
fn partition_halves(
    rows: &mut [u32],
    [one, other]: &mut [Vec<u32>; 2],
    goes_left: impl Fn(u32) -> bool + Copy + Sync,
) -> usize {
    const SHARED_ROWS: usize = 1 << 14;
    if rows.len() < SHARED_ROWS {
        return partition(rows, one, goes_left);
    }
    let middle = rows.len() / 2;
    let (first, second) = rows.split_at_mut(middle);
    let half = |rows: &mut [u32], spare: &mut Vec<u32>| partition(rows, spare, goes_left);
    let lefts = rayon::join(|| half(first, one), || half(second, other));
    // The first half's rights are still in its spare list.
    let rights = middle - lefts.0;
    rows.copy_within(middle..middle + lefts.1, lefts.0);
    rows[lefts.0 + lefts.1..][..rights].copy_from_slice(&one[..rights]);
    lefts.0 + lefts.1
}

impl<'a> Splitter for Growth<'a> {
    type Node = Open<'a>;
    type Split = Best;

    fn examine(&mut self, open: &mut Open, _: Place, may_split: bool) -> Option<(Best, f64)> {
        let best = open.best.filter(|_| may_split)?;
        match self.histograms_left.checked_sub(1) {
            Some(left) => self.histograms_left = left,
            None => self.give_up(std::mem::take(&mut open.histograms)),
        }
        Some((best, best.gain))
    }

    fn divide(
        &mut self,
        open: Open<'a>,
        place: Place,
        best: Best,
        may_split: bool,
        children: &mut Vec<Open<'a>>,
    ) {
        self.draft.split(place.number, best.member.slot, &best.left);
        self.gains.push((best.member.slot, best.gain));
        self.histograms_left += usize::from(!open.histograms.is_empty());
        let [light, heavy, carried] = self.part(open.rows, &best);
        let mut left = Open::new([light.0, heavy.0, carried.0], best.left_sums);
        let mut right = Open::new([light.1, heavy.1, carried.1], open.total - best.left_sums);
        let (small, large) = match left.fitted() <= right.fitted() {
            true => (&mut left, &mut right),
            false => (&mut right, &mut left),
        };
        if may_split && large.fitted() / 2 >= self.trees.settings.min_leaf {
            if open.histograms.is_empty() {
                self.survey(small, None);
                self.survey(large, None);
            } else {
                large.histograms = open.histograms;
                self.survey(small, Some(large));
            }
        } else {
            self.give_up(open.histograms);
        }
        children.extend([left, right]);
    }

    fn close(&mut self, open: Open, place: Place) {
        // Too high a learning rate can run away, but must stay within the range of f32.
        let step = (self.trees.settings.learning_rate * self.objective.step(open.total))
            .clamp(-1e20, 1e20) as f32;
        self.draft.answer(place.number, step);
        self.give_up(open.histograms);
        let scores = &mut *self.scores;
        for rows in open.rows {
            rows.iter().for_each(|&row| scores[row as usize] += step);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_sides_of_a_shared_partition_keep_their_order() {
        for (count, period) in [(100, 3), (40_001, 3), (40_000, 1), (40_000, 50_000)] {
            let mut rows: Vec<u32> = (1..=count).collect();
            let goes_left = |row: u32| row.is_multiple_of(period);
            let (left, right): (Vec<u32>, Vec<u32>) = rows.iter().partition(|&&row| goes_left(row));
            assert_eq!(partition_halves(&mut rows, &mut Default::default(), goes_left), left.len());
            assert_eq!(rows, [left, right].concat());
        }
    }
}
