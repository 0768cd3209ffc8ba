//! The trees of a random forest (Breiman, 2001): CART on a bootstrap sample, where each node
//! searches a few slots that are drawn from those that vary in it.
//!
//! A node's draws depend only on the tree's seed and the way to the node, so the top of a deep tree
//! is the shallow tree. Samples stay sorted by class, which makes a class a run of rows.

mod lanes;

use fearless_simd::{Simd, dispatch};

use super::columns::{Codes, SparseCodes};
use super::grower::{Place, Splitter, grow, partition};
use super::search::{Rule, Search};
use super::tally::{Lister, Stored, Survey};
use super::{ByteRows, Impurity, Outcomes, Sample};
use crate::base::memory::prefetch;
use crate::ops::simd_level;
use crate::ops::trees::{Adds, Draft, FlatTree, Left, MISSING, Slot};
use lanes::Lanes;

/// What the trees of one forest share.
#[derive(Debug)]
pub struct RandomTrees<'a> {
    rows: &'a ByteRows,
    outcomes: &'a Outcomes,
    settings: Settings,
    /// Every row, by class.
    sorted: Vec<Sample>,
    /// What a regression tree's answers are measured from, over the outcomes' unit.
    pub origin: f64,
}

/// How the trees are grown.
#[derive(Clone, Debug)]
pub struct Settings {
    /// How many slots a node searches.
    pub slots: usize,
    /// The fewest distinct rows in a leaf.
    pub min_leaf: usize,
    /// How many rows each tree draws with replacement, unless it takes them all.
    pub draws: Option<usize>,
    /// Ascending depths at which every node gets an answer. The last ends the tree.
    pub depths: Vec<u32>,
}

/// One tree.
#[derive(Debug)]
pub struct Grown {
    /// The tree.
    pub tree: FlatTree,
    /// One bit per row, set for those that it was grown on.
    pub bag: Vec<u64>,
    /// The slots that it tests, each with the gain of those tests.
    pub gains: Vec<(u32, f64)>,
}

/// Working memory, which one thread can use for tree after tree.
#[derive(Debug, Default)]
pub struct Scratch {
    lanes: Lanes,
    spare: Vec<Sample>,
    /// The slots that may vary in a node. The drawn ones are moved to the front.
    slots: Vec<u32>,
    /// Drawn slots that the lanes can search, and those that they cannot.
    plain: Vec<u32>,
    awkward: Vec<u32>,
    survey: Survey,
    stored: Stored,
    lister: Lister,
    amounts: Vec<f64>,
    /// Per slot. Zero between trees.
    gains: Vec<f64>,
}

impl<'a> RandomTrees<'a> {
    /// Gets ready to grow trees.
    pub fn new(rows: &'a ByteRows, outcomes: &'a Outcomes, settings: Settings) -> Self {
        let mut sorted = outcomes.samples.clone();
        sorted.sort_by_key(|sample| sample.class);
        Self { rows, outcomes, settings, sorted, origin: outcomes.median() }
    }

    /// The tree of this seed, which tests only the ascending `columns` if some are given.
    pub fn grow(&self, seed: u64, columns: Option<&[u32]>, scratch: &mut Scratch) -> Grown {
        let is_barred = |slot: &Slot| Some(columns?.binary_search(&slot.column).is_err());
        let barred: Vec<bool> = self.rows.coding.slots.iter().map_while(is_barred).collect();
        let mut draws = Draws(seed);
        let mut samples = self.draw_rows(&mut draws);
        let mut bag = vec![0; self.sorted.len().div_ceil(64)];
        samples.iter().for_each(|it| bag[it.row as usize / 64] |= 1 << (it.row % 64));

        let (slots, classes) = (self.rows.coding.slots.len(), self.outcomes.classes);
        scratch.gains.resize(slots, 0.0);
        let draft = Draft::new(if classes > 0 { Adds::Vote(1.0) } else { Adds::Value(0) });
        let root = Open { samples: &mut samples, draws };
        let max_depth = self.settings.depths.last().copied().unwrap_or(u32::MAX);
        let draft = dispatch!(simd_level(), simd => {
            let mut growth = Growth { simd, forest: self, barred: &barred, scratch, draft };
            grow(&mut growth, root, max_depth);
            growth.draft
        });
        let gains = (0_u32..).zip(scratch.gains.iter_mut().map(std::mem::take));
        let gains = gains.filter(|&(_, gain)| gain > 0.0).collect();
        Grown {
            tree: draft.finish(slots, classes.max(1)).expect("a grown tree is sound"),
            bag,
            gains,
        }
    }

    /// A row that is drawn several times is visited once, with that many times its weight.
    fn draw_rows(&self, draws: &mut Draws) -> Vec<Sample> {
        let mut samples = self.sorted.clone();
        if let Some(count) = self.settings.draws {
            let mut counts = vec![0_u8; samples.len()];
            for _ in 0..count {
                let count = &mut counts[draws.below(samples.len())];
                *count = count.saturating_add(1);
            }
            let mut kept = 0;
            for (sample, count) in self.sorted.iter().zip(counts) {
                samples[kept] = Sample { weight: sample.weight * f64::from(count), ..*sample };
                kept += usize::from(count > 0);
            }
            samples.truncate(kept);
        }
        samples
    }
}

/// SplitMix64 (Steele, Lea and Flood, 2014). Every node has a stream, so one must cost nothing to start.
#[derive(Clone, Copy)]
struct Draws(u64);

impl Draws {
    #[inline(always)]
    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    #[inline(always)]
    fn below(&mut self, limit: usize) -> usize {
        ((u128::from(self.next()) * limit as u128) >> 64) as usize
    }

    /// Moves `count` of `items`, drawn evenly, to the front.
    #[inline(always)]
    fn choose(&mut self, items: &mut [u32], count: usize) {
        for place in 0..count {
            items.swap(place, place + self.below(items.len() - place));
        }
    }
}

struct Open<'a> {
    samples: &'a mut [Sample],
    draws: Draws,
}

enum Split {
    /// Codes up to this go left, in a slot that has no missing cell in the node.
    Plain(u8),
    Other(Rule),
}

struct Growth<'a, S> {
    simd: S,
    forest: &'a RandomTrees<'a>,
    /// Per slot: whether this tree may not test it. Empty if it may test all.
    barred: &'a [bool],
    scratch: &'a mut Scratch,
    draft: Draft,
}

impl<S: Simd> Growth<'_, S> {
    /// Records the answer of the node that the lanes hold.
    #[inline(always)]
    fn answer(&mut self, number: u32) {
        let lanes = &self.scratch.lanes;
        match self.forest.outcomes.classes {
            0 => self.draft.answer(number, (lanes.mean() - self.forest.origin) as f32),
            _ => self.draft.vote(number, lanes.shares()),
        }
    }

    /// Of the first `count` listed slots, moves those that are not barred to the front, and counts them.
    #[inline(always)]
    fn allowed_first(&mut self, count: usize) -> usize {
        let Scratch { slots, plain, .. } = &mut *self.scratch;
        match self.barred {
            [] => count,
            barred => partition(&mut slots[..count], plain, |slot| !barred[slot as usize]),
        }
    }

    /// Draws slots and searches them, and draws again while none of them can be split.
    #[inline(always)]
    fn search(&mut self, open: &mut Open) -> Option<((u32, Split), f64)> {
        let (RandomTrees { rows, settings, .. }, simd) = (self.forest, self.simd);
        let (columns, samples) = (&rows.columns, &*open.samples);
        let scratch = &mut *self.scratch;
        let (bytes, stride, varying) = match &columns.codes {
            Codes::Rows { stride, bytes } => {
                let slots = columns.kinds.len();
                (
                    &bytes[..],
                    *stride,
                    scratch.lanes.varying(simd, bytes, *stride, slots, samples, &mut scratch.slots),
                )
            }
            Codes::Sparse(sparse) => return self.search_sparse(sparse, open),
            Codes::Columns(_) => unreachable!("byte rows are never stored by column"),
        };
        let varying = self.allowed_first(varying);
        for first in (0..varying).step_by(settings.slots) {
            let Scratch { lanes, slots, plain, awkward, .. } = &mut *self.scratch;
            let count = settings.slots.min(varying - first);
            open.draws.choose(&mut slots[first..varying], count);
            plain.clear();
            awkward.clear();
            for &slot in &slots[first..first + count] {
                let kind = columns.kinds[slot as usize];
                let is_plain = lanes.can_search(slot) && !(kind.nominal && kind.codes > 2);
                if is_plain { plain.push(slot) } else { awkward.push(slot) }
            }
            let found = lanes.search(simd, bytes, stride, plain, samples, settings.min_leaf);
            let mut best = found.map(|(slot, last, gain)| ((slot, Split::Plain(last)), gain));
            if !awkward.is_empty() {
                self.scratch.survey.take(samples, self.forest.outcomes);
                self.search_awkward(samples, &mut best);
            }
            if best.is_some() {
                return best;
            }
        }
        None
    }

    /// The same for sparse rows. A small node lists its rows' cells. In a large one it is less work
    /// to read the drawn slots whole, and to draw again for those that the node has no cell in.
    #[inline(never)]
    fn search_sparse(
        &mut self,
        sparse: &SparseCodes,
        open: &mut Open,
    ) -> Option<((u32, Split), f64)> {
        let (RandomTrees { rows, settings, outcomes, .. }, samples) = (self.forest, &*open.samples);
        let Scratch { slots, stored, survey, .. } = &mut *self.scratch;
        let (width, cells) =
            (rows.columns.kinds.len(), samples.len() * sparse.cells() / sparse.rows());
        let is_large = cells.saturating_mul(cells.min(width)) / 2
            > settings.slots.saturating_mul(sparse.cells());
        survey.take(samples, outcomes);
        slots.clear();
        if is_large {
            stored.enter(sparse, width, samples);
            slots.extend(0..width as u32);
        } else {
            slots.extend(stored.count(sparse, width, samples));
        }
        let allowed = self.allowed_first(self.scratch.slots.len());
        self.scratch.slots.truncate(allowed);
        let (mut drawn, mut best) = (0, None);
        while best.is_none() && drawn < self.scratch.slots.len() {
            let Scratch { slots, stored, awkward, .. } = &mut *self.scratch;
            awkward.clear();
            while awkward.len() < settings.slots && drawn < slots.len() {
                let count = (settings.slots - awkward.len()).min(slots.len() - drawn);
                open.draws.choose(&mut slots[drawn..], count);
                let fresh = slots[drawn..drawn + count].iter().copied();
                if is_large {
                    fresh.clone().for_each(|slot| prefetch(sparse.slot(slot, width)));
                }
                awkward.extend(fresh.filter(|&slot| !is_large || stored.fetch(sparse, slot)));
                drawn += count;
            }
            if !is_large {
                stored.fill(sparse, awkward, samples);
            }
            self.search_awkward(samples, &mut best);
        }
        best
    }

    #[inline(never)]
    fn search_awkward(&mut self, samples: &[Sample], best: &mut Option<((u32, Split), f64)>) {
        let RandomTrees { rows: ByteRows { columns, .. }, settings, .. } = self.forest;
        let Scratch { awkward, survey, stored, lister, amounts, .. } = &mut *self.scratch;
        let search = Search {
            impurity: Impurity::Squares,
            min_leaf: settings.min_leaf,
            exhaustive_levels: 5,
        };
        for &slot in &*awkward {
            let entries = lister.list(columns, slot, samples, survey, stored);
            if !entries.is_empty()
                && let Some((rule, gain)) =
                    search.best(entries, columns.kinds[slot as usize], survey, amounts)
                && best.as_ref().is_none_or(|best| gain > best.1 + survey.tolerance())
            {
                *best = Some(((slot, Split::Other(rule)), gain));
            }
        }
    }
}

/// Codes that fall between a node's own go to the nearer side.
#[inline(always)]
fn cut(below: u32, above: u32, missing: bool) -> Left {
    let last = if above == u32::from(MISSING) { above - 1 } else { below.midpoint(above - 1) };
    Left::UpTo { last: last as u8, missing }
}

impl<'a, S: Simd> Splitter for Growth<'a, S> {
    type Node = Open<'a>;
    type Split = (u32, Split);

    #[inline(always)]
    fn examine(
        &mut self,
        open: &mut Open,
        place: Place,
        may_split: bool,
    ) -> Option<(Self::Split, f64)> {
        let (RandomTrees { outcomes, settings, origin, .. }, samples) =
            (self.forest, &*open.samples);
        let (first, last) = (samples[0], samples[samples.len() - 1]);
        if outcomes.classes > 0 && first.class == last.class {
            self.draft.vote(place.number, [(first.class, 1.0)].into_iter());
            return None;
        } else if samples.len() == 1 {
            self.draft.answer(place.number, (outcomes.values[first.row as usize] - origin) as f32);
            return None;
        }
        let is_mixed = self.scratch.lanes.take(samples, outcomes);
        let can_split = may_split && is_mixed && samples.len() / 2 >= settings.min_leaf;
        let best = if can_split { self.search(open) } else { None };
        if best.is_none() || settings.depths.contains(&place.depth) {
            self.answer(place.number);
        }
        if let Some(((slot, _), gain)) = best {
            self.scratch.gains[slot as usize] += gain.max(0.0);
        }
        best
    }

    #[inline(always)]
    fn divide(
        &mut self,
        Open { samples, mut draws }: Open<'a>,
        place: Place,
        (slot, split): Self::Split,
        _: bool,
        children: &mut Vec<Open<'a>>,
    ) {
        let (columns, spare) = (&self.forest.rows.columns, &mut self.scratch.spare);
        let (left, lefts) = match (split, &columns.codes) {
            (Split::Plain(last), Codes::Rows { stride, bytes }) => {
                let (stride, bytes, mut least_gap) = (*stride, &bytes[slot as usize..], u8::MAX);
                let lefts = partition(samples, spare, |sample| {
                    // Only the codes above `last` do not wrap, so the least of them has the least gap.
                    let code = bytes[sample.row as usize * stride];
                    least_gap = least_gap.min(code.wrapping_sub(last + 1));
                    code <= last
                });
                let above = u32::from(last + 1 + least_gap);
                (cut(last.into(), above, 2 * lefts > samples.len()), lefts)
            }
            (Split::Plain(_), _) => unreachable!("the lanes search only dense rows"),
            (Split::Other(rule), _) => {
                let left = match rule {
                    Rule::Cut { below, above, missing_left } => cut(below, above, missing_left),
                    Rule::Among(codes) => {
                        Left::Among(codes.iter().map(|&code| code as u8).collect())
                    }
                };
                (left, columns.partition(slot, samples, spare, |code| left.takes(code as u8)))
            }
        };
        self.draft.split(place.number, slot, &left);
        let (left, right) = samples.split_at_mut(lefts);
        children.push(Open { samples: left, draws: Draws(draws.next()) });
        children.push(Open { samples: right, draws: Draws(draws.next()) });
    }
}
