//! The CPU's search over dense rows: a tree skips the panels that lie too far away, and a SIMD
//! kernel filters the rest.
//!
//! Queries travel through the tree in batches of near neighbours. Each panel is multiplied with just
//! the queries that reach it, so the search prunes like a tree where the data has structure and
//! runs like a blocked matrix product where it has none.

mod bytes;
mod panels;
mod sketch;
mod tree;

use fearless_simd::{dispatch, prelude::*};
use rayon::prelude::*;

use super::embedding::Embedding;
use super::shortlist::{Goal, Shortlist};
use super::{Neighbour, Precision};
use crate::base::View;
use crate::ops::distance::panel::{PANEL, Sums};
use panels::{Packed, Panels};
use sketch::Sketcher;
use tree::{Node, Probes, Tree};

#[derive(Debug)]
pub struct DenseIndex {
    embedding: Embedding,
    sketcher: Sketcher,
    tree: Tree,
    panels: Panels,
}

impl DenseIndex {
    pub fn new(goal: &Goal, precision: Option<Precision>) -> Self {
        let embedding = Embedding::new(goal);
        let sketcher = Sketcher::new(&embedding, &goal.rows);
        let sketches = sketcher.sketch(&embedding, &goal.rows);
        let tree = Tree::new(&sketches);
        let whole = sketcher.keeps_whole_points().then_some(sketches);
        let points = |rows: &[u32]| match &whole {
            Some(sketches) => sketches.points(rows),
            None => embedding.points(&goal.rows, rows),
        };
        let panels = Panels::new(goal, &embedding, &tree, precision, points);
        Self { embedding, sketcher, tree, panels }
    }

    pub fn search(&self, goal: &Goal, queries: &View) -> Vec<Vec<Neighbour>> {
        let sketches = self.sketcher.sketch(&self.embedding, queries);
        let mut homes: Vec<(usize, u32)> = (0..queries.len() as u32)
            .into_par_iter()
            .with_min_len(1024)
            .map(|query| (self.tree.leaf_of(sketches.of(query)), query))
            .collect();
        homes.par_sort_unstable();

        // A batch's queries and shortlists should stay in a core's own cache.
        let fitting = (1 << 20) / (self.embedding.width + 64 * goal.k);
        let batch =
            queries.len().div_ceil(4 * rayon::current_num_threads()).min(fitting).clamp(12, 480);
        let units = |key| self.embedding.length_of(key);
        let found: Vec<Vec<Vec<Neighbour>>> = (homes.par_chunks(batch).with_max_len(1))
            .map(|homes| {
                let positions: Vec<u32> = homes.iter().map(|home| home.1).collect();
                let mut batch = Batch {
                    index: self,
                    goal,
                    homes,
                    packed: self.panels.pack_queries(self.embedding.points(queries, &positions)),
                    sketches: self.tree.padded(&sketches, &positions),
                    sketch_errors: positions
                        .iter()
                        .map(|&query| sketches.errors[query as usize])
                        .collect(),
                    reach: vec![f32::INFINITY; homes.len()],
                    shortlists: (positions.iter())
                        .map(|&query| Shortlist::new(goal, queries.row(query as usize), &units))
                        .collect(),
                    stack: (0..homes.len() as u32).collect(),
                    sums: vec![Sums::ZERO; KERNEL_QUERIES],
                };
                batch.search_from_home(self.tree.root(), 0..homes.len());
                batch.shortlists.into_iter().map(Shortlist::finish).collect()
            })
            .collect();

        let mut in_order = vec![Vec::new(); queries.len()];
        for (near, (_, query)) in found.into_iter().flatten().zip(homes) {
            in_order[query as usize] = near;
        }
        in_order
    }
}

/// Queries per kernel call: a multiple of every tile's height, whose sums stay in the first cache.
const KERNEL_QUERIES: usize = 24;

/// The levels of boxes that are passed over below one which turned hardly any query away.
const UNTESTED_LEVELS: u32 = 3;

type Span = std::ops::Range<usize>;

/// Queries that are searched together, numbered in the order of their home leaves.
struct Batch<'a> {
    index: &'a DenseIndex,
    goal: &'a Goal,
    homes: &'a [(usize, u32)],
    packed: Packed,
    sketches: Vec<f32>,
    sketch_errors: Vec<f32>,
    /// How far from each sketch a box may be and still hold a neighbour, as a sum.
    reach: Vec<f32>,
    shortlists: Vec<Shortlist<'a>>,
    /// Lists of queries: first all of them, then those that reach each node on the current path.
    stack: Vec<u32>,
    sums: Vec<Sums>,
}

impl Batch<'_> {
    /// Searches a subtree for the queries whose home it holds. Each sees its own leaf first, then
    /// ever more distant relatives, so that its limit is tight before the large subtrees come.
    fn search_from_home(&mut self, node: Node, queries: Span) {
        if queries.is_empty() {
            return;
        }
        if node.leaves == 1 {
            return self.scan(node.first_leaf, queries);
        }
        let [left, right] = self.index.tree.children(node);
        let middle = queries.start
            + self.homes[queries.clone()].partition_point(|home| home.0 < right.first_leaf);
        let top = self.homes.len();
        self.search_from_home(left, queries.start..middle);
        self.search_from_home(right, middle..queries.end);
        self.visit(right, queries.start..middle, top, 0);
        self.visit(left, middle..queries.end, top, 0);
    }

    /// Searches a subtree for the queries listed in the stack at `listed`. The stack is free from `top`.
    /// The boxes of the first `trusted` levels are not tested, unless they are leaves'.
    fn visit(&mut self, node: Node, listed: Span, top: usize, trusted: u32) {
        if listed.is_empty() {
            return;
        }
        let DenseIndex { tree, sketcher, .. } = self.index;
        if self.stack.len() < top + listed.len() {
            self.stack.resize(top + listed.len(), 0);
        }
        let (used, free) = self.stack.split_at_mut(top);
        let probes = Probes {
            level: self.goal.level,
            norm: sketcher.norm,
            sketches: &self.sketches,
            reach: &self.reach,
        };
        let (count, is_tested) = (listed.len(), node.leaves == 1 || trusted == 0);
        let near = match is_tested {
            true => top..top + tree.within_reach(node, &probes, &used[listed], free),
            false => listed,
        };
        if near.is_empty() {
            return;
        }
        if node.leaves == 1 {
            return self.scan(node.first_leaf, near);
        }
        let typical = self.stack[near.start + near.len() / 2] as usize;
        let side = tree.side(node, &self.sketches[typical * tree.width..]);
        let children = tree.children(node);
        // Below a box that turned hardly any query away, the next ones are unlikely to.
        let is_futile = is_tested && 64 * (count - near.len()) <= count && count >= KERNEL_QUERIES;
        let trusted = if is_futile { UNTESTED_LEVELS } else { trusted.saturating_sub(1) };
        for side in [side, 1 - side] {
            self.visit(children[side], near.clone(), top.max(near.end), trusted);
        }
    }

    /// Offers a leaf's rows to the listed queries.
    fn scan(&mut self, leaf: usize, listed: Span) {
        let DenseIndex { embedding, sketcher, tree, panels } = self.index;
        let (rows, packed) = (tree.rows_of(leaf), &panels.leaves[leaf]);
        let present = u64::MAX >> (PANEL - rows.len());
        for chosen in self.stack[listed].chunks(KERNEL_QUERIES) {
            panels.sums(leaf, &self.packed, chosen, &mut self.sums);
            dispatch!(self.goal.level, simd => {
                for (&query, sums) in chosen.iter().zip(&self.sums) {
                    let query = query as usize;
                    let (shortlist, error) = (&mut self.shortlists[query], self.packed.errors[query]);
                    let reach = embedding.reach(shortlist.limit(), error + packed.largest_error);
                    let mut passed = at_most(simd, sums, embedding.norm.raise(reach)) & present;
                    if passed == 0 {
                        continue;
                    }
                    while passed != 0 {
                        let place = passed.trailing_zeros() as usize;
                        passed &= passed - 1;
                        let length = embedding.norm.root(sums.0[place].max(0.0));
                        shortlist.offer(embedding.candidate(length, error + packed.errors[place], rows[place]));
                    }
                    shortlist.settle();
                    self.reach[query] = sketcher.norm.raise(embedding.reach(shortlist.limit(), self.sketch_errors[query]));
                }
            });
        }
    }
}

/// One bit for each sum that is at most `most`.
#[inline(always)]
fn at_most<S: Simd>(simd: S, sums: &Sums, most: f32) -> u64 {
    let mut bits = 0;
    for (index, lanes) in sums.0.chunks_exact(S::f32s::LEN).enumerate() {
        bits |=
            S::f32s::from_slice(simd, lanes).simd_le(most).to_bitmask() << (index * S::f32s::LEN);
    }
    bits
}
