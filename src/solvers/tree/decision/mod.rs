//! A tree that keeps what a reader wants to know of each node, and tests stored cells.

mod flatten;
mod stored;

use std::ops::Range;

use rayon::prelude::*;

use crate::base::memory::prefetch;
use crate::base::{Row, View};

/// The root comes first, and siblings are neighbours that come after their parent.
#[derive(Clone, Debug, PartialEq)]
pub struct DecisionTree {
    /// Never empty.
    pub nodes: Vec<Node>,
}

/// One node of a [`DecisionTree`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    /// The weight of the training rows that reach it.
    pub weight: f64,
    /// What those rows say.
    pub answer: Answer,
    /// `None` for a leaf.
    pub test: Option<Test>,
    /// The column that is tested.
    pub column: u32,
    /// The number of its first child.
    pub first_child: u32,
    /// The test's drop in weight times impurity, up to a factor that the whole tree shares.
    pub gain: f64,
}

/// The outcomes of a node's training rows.
#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    /// The classes that occur, ascending, each with its weight.
    Classes(Vec<(u32, f64)>),
    /// Numbers.
    Value {
        /// Their weighted mean.
        mean: f64,
        /// Their standard deviation.
        deviation: f64,
    },
}

impl Default for Answer {
    fn default() -> Self {
        Self::Classes(Vec::new())
    }
}

impl Answer {
    /// The mean of numbers. Classes have none, and give zero.
    pub fn mean(&self) -> f64 {
        if let Self::Value { mean, .. } = self { *mean } else { 0.0 }
    }

    /// The heaviest class, or the first of equals, with its weight.
    pub fn majority(&self) -> Option<(u32, f64)> {
        let Self::Classes(classes) = self else { return None };
        classes.iter().copied().reduce(|best, next| if next.1 > best.1 { next } else { best })
    }
}

/// How a cell chooses a child.
#[derive(Clone, Debug, PartialEq)]
pub enum Test {
    /// The first child takes cells up to the threshold, and the second the others.
    AtMost {
        /// In stored units. At `f32::MAX` the test only asks whether the cell is missing.
        threshold: f32,
        /// Where missing cells go.
        missing: Missing,
    },
    /// The first child takes these ascending levels, and the second all else.
    Among(Vec<u32>),
    /// One child for each of these ascending levels. All else goes [`Missing::Everywhere`].
    Each(Vec<u32>),
}

/// Where a missing cell goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Missing {
    /// To the first child.
    Left,
    /// To the second child.
    Right,
    /// To all children, in the shares of their weights.
    Everywhere,
}

impl Test {
    /// The child that takes `cell`, unless all of them share it.
    #[inline]
    pub fn branch(&self, cell: f32) -> Option<usize> {
        let place =
            |levels: &[u32]| levels.binary_search(&(cell as u32)).ok().filter(|_| !cell.is_nan());
        match self {
            Self::AtMost { threshold, .. } if !cell.is_nan() => {
                Some(usize::from(cell > *threshold))
            }
            Self::AtMost { missing: Missing::Everywhere, .. } => None,
            Self::AtMost { missing, .. } => Some(usize::from(*missing == Missing::Right)),
            Self::Among(levels) => Some(usize::from(place(levels).is_none())),
            Self::Each(levels) => place(levels),
        }
    }

    /// How many children it chooses among.
    pub fn branches(&self) -> usize {
        if let Self::Each(levels) = self { levels.len() } else { 2 }
    }
}

impl Node {
    /// The numbers of its children.
    pub fn children(&self) -> Range<usize> {
        let first = self.first_child as usize;
        self.test.as_ref().map_or(0..0, |test| first..first + test.branches())
    }

    /// Counts a further row of this class and weight.
    #[inline]
    pub(super) fn add_row(&mut self, class: u32, weight: f64) {
        self.weight += weight;
        if let Answer::Classes(classes) = &mut self.answer {
            match classes.binary_search_by_key(&class, |it| it.0) {
                Ok(place) => classes[place].1 += weight,
                Err(place) => classes.insert(place, (class, weight)),
            }
        }
    }

    /// The weight of its rows that are not of the commonest class.
    pub(super) fn wrong_weight(&self) -> f64 {
        (self.weight - self.answer.majority().map_or(0.0, |(_, weight)| weight)).max(0.0)
    }
}

impl DecisionTree {
    /// For each row of `x`, the node that it goes to whole: a leaf, or one that shares it out.
    pub fn stops(&self, x: &View) -> Vec<u32> {
        // Rows go down side by side, so that their cache misses overlap.
        const RUN: usize = 256;
        let mut stops = vec![0; x.len()];
        stops.par_chunks_mut(RUN).with_min_len(4).enumerate().for_each(|(run, stops)| {
            let (mut going, mut count): ([usize; RUN], _) =
                (std::array::from_fn(|it| it), stops.len());
            while count > 0 {
                for place in 0..std::mem::take(&mut count) {
                    let row = going[place];
                    let Node { test, column, first_child, .. } = &self.nodes[stops[row] as usize];
                    let cell = || x.row(run * RUN + row).get(*column as usize);
                    if let Some(branch) = test.as_ref().and_then(|it| it.branch(cell())) {
                        stops[row] = first_child + branch as u32;
                        prefetch(std::slice::from_ref(&self.nodes[stops[row] as usize]));
                        (going[count], count) = (row, count + 1);
                    }
                }
            }
        });
        stops
    }

    /// Visits the leaves that `row` reaches from `start`, each with the share of it that does.
    #[inline]
    pub fn reach(&self, start: u32, row: Row<'_>, mut visit: impl FnMut(&Node, f64)) {
        self.descend(start as usize, row, 0.0, |number, share| {
            if self.nodes[number].test.is_none() {
                visit(&self.nodes[number], share);
            }
        });
    }

    /// Visits every node that `row` passes from `start` on, each with the share of it that does.
    #[inline]
    pub(super) fn descend(
        &self,
        start: usize,
        row: Row<'_>,
        least_share: f64,
        mut visit: impl FnMut(usize, f64),
    ) {
        let (mut next, mut waiting) = (Some((start, 1.0)), Vec::new());
        while let Some((number, share)) = next {
            visit(number, share);
            let node = &self.nodes[number];
            let branch = node.test.as_ref().and_then(|it| it.branch(row.get(node.column as usize)));
            next = branch.map(|branch| (node.first_child as usize + branch, share)).or_else(|| {
                let part = |child: usize| (child, share * self.nodes[child].weight / node.weight);
                waiting.extend(node.children().map(part).filter(|part| part.1 >= least_share));
                waiting.pop()
            });
        }
    }

    /// The number of the leaf that `row` reaches, in a tree that shares no row among children.
    #[inline]
    pub fn leaf(&self, row: Row<'_>) -> usize {
        let mut number = 0;
        while let Node { test: Some(test), column, first_child, .. } = &self.nodes[number] {
            number = *first_child as usize + test.branch(row.get(*column as usize)).unwrap_or(0);
        }
        number
    }

    /// For each node, the rows of `x` whose [`leaf`](Self::leaf) it is.
    pub fn rows_by_leaf(&self, x: &View) -> Vec<Vec<u32>> {
        let numbers = (0..x.len()).into_par_iter().with_min_len(1024);
        let leaves: Vec<usize> = numbers.map(|row| self.leaf(x.row(row))).collect();
        let mut rows = vec![Vec::new(); self.nodes.len()];
        leaves.into_iter().zip(0..).for_each(|(leaf, row)| rows[leaf].push(row));
        rows
    }

    /// How many leaves it has.
    pub fn leaves(&self) -> usize {
        self.nodes.iter().filter(|node| node.test.is_none()).count()
    }

    /// The most tests on the way to a leaf.
    pub fn depth(&self) -> usize {
        self.depths().into_iter().max().unwrap_or(0)
    }

    pub(super) fn depths(&self) -> Vec<usize> {
        let mut depths = vec![0; self.nodes.len()];
        for (number, node) in self.nodes.iter().enumerate() {
            let below = depths[number] + 1;
            depths[node.children()].fill(below);
        }
        depths
    }

    /// Gives a leaf a test, and blank children after all the nodes so far.
    pub(super) fn split(&mut self, number: u32, column: u32, test: Test) {
        let first = self.nodes.len();
        self.nodes.resize_with(first + test.branches(), Node::default);
        let node = &mut self.nodes[number as usize];
        (node.test, node.column, node.first_child) = (Some(test), column, first as u32);
    }

    /// Puts `subtree` in the place of a leaf.
    pub(super) fn graft(&mut self, number: u32, mut subtree: Self) {
        let shift = self.nodes.len() as u32 - 1;
        subtree.nodes.iter_mut().for_each(|node| node.first_child += shift);
        self.nodes.extend(subtree.nodes.drain(1..));
        self.nodes[number as usize] = subtree.nodes.remove(0);
    }

    /// The tree without what pruning cut off, numbered level by level.
    pub(super) fn tidied(self) -> Self {
        self.renumbered().0
    }

    /// The same, and the number that each of its nodes had before.
    pub fn renumbered(mut self) -> (Self, Vec<usize>) {
        let (mut nodes, mut before) = (vec![std::mem::take(&mut self.nodes[0])], vec![0]);
        let mut next = 0;
        while next < nodes.len() {
            let (first, node) = (nodes.len() as u32, &mut nodes[next]);
            let children = node.children();
            match node.test {
                Some(_) => node.first_child = first,
                None => (node.first_child, node.column, node.gain) = (0, 0, 0.0),
            }
            before.extend(children.clone());
            nodes.extend(self.nodes[children].iter_mut().map(std::mem::take));
            next += 1;
        }
        (Self { nodes }, before)
    }
}
