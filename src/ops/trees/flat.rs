//! One binary tree over coded rows, in the layout that both devices walk.
//!
//! Siblings are neighbours, so a step is `link + goes_right`. A leaf links to itself and never
//! goes right, so further steps leave a row where it is.

use bytemuck::{Pod, Zeroable};
use std::hint::select_unpredictable;

use super::MISSING;

/// A set of codes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CodeSet(pub [u32; 8]);

impl CodeSet {
    /// Whether it holds `code`.
    #[inline(always)]
    pub fn has(&self, code: u8) -> bool {
        self.0[usize::from(code / 32)] >> (code % 32) & 1 == 1
    }

    /// Adds `code`.
    #[inline]
    pub fn insert(&mut self, code: u8) {
        self.0[usize::from(code / 32)] |= 1 << (code % 32);
    }

    /// How many of its codes are below `code`.
    #[inline]
    pub fn count_below(&self, code: u8) -> u8 {
        let (whole, own) = (&self.0[..usize::from(code / 32)], self.0[usize::from(code / 32)]);
        let in_own = (own & ((1 << (code % 32)) - 1)).count_ones();
        (whole.iter().map(|word| word.count_ones()).sum::<u32>() + in_own) as u8
    }
}

impl FromIterator<u8> for CodeSet {
    fn from_iter<I: IntoIterator<Item = u8>>(codes: I) -> Self {
        let mut set = Self::default();
        codes.into_iter().for_each(|code| set.insert(code));
        set
    }
}

/// Which codes of a slot go to the left child.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Left {
    /// Those up to `last`, which is below [`MISSING`], and perhaps that too.
    UpTo {
        /// The highest code that goes left.
        last: u8,
        /// Whether a missing cell does.
        missing: bool,
    },
    /// These.
    Among(CodeSet),
}

impl Left {
    /// Whether `code` goes left.
    #[inline(always)]
    pub fn takes(&self, code: u8) -> bool {
        match *self {
            Self::UpTo { last, missing } => (code <= last) | (missing & (code == MISSING)),
            Self::Among(set) => set.has(code),
        }
    }
}

/// What the node that a row reaches adds to the row's sums.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Adds {
    /// A number, to the output of this index.
    Value(u32),
    /// This weight to one output, or a share of one to each of several.
    Vote(f32),
}

#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub(super) struct Node {
    /// The slot, or the index of a [`Set`], above the last code that goes left in the low byte.
    pub test: u32,
    /// The left child, above the two flags.
    pub link: u32,
}

pub(super) const MISSING_LEFT: u32 = 1;
pub(super) const IS_SET: u32 = 2;
pub(super) const FLAG_BITS: u32 = 2;
/// Marks a vote that is shared. The other bits are its place in the tree's `shares`.
pub(super) const SHARED: u32 = 1 << 31;

#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub(super) struct Set {
    pub slot: u32,
    pub left: [u32; 8],
}

impl Node {
    fn leaf(index: usize) -> Self {
        Self { test: MISSING.into(), link: (index as u32) << FLAG_BITS }
    }

    #[inline(always)]
    pub fn child(self) -> u32 {
        self.link >> FLAG_BITS
    }

    /// Adding one turns [`MISSING`] from the highest code into the lowest.
    #[inline(always)]
    pub fn goes_right(self, code: u8) -> bool {
        let turn = (self.link & MISSING_LEFT) as u8;
        code.wrapping_add(turn) > (self.test as u8).wrapping_add(turn)
    }
}

/// A tree under construction, or as it was saved. Nodes that are not split are leaves.
#[derive(Clone, Debug, PartialEq)]
pub struct Draft {
    pub(super) adds: Adds,
    pub(super) nodes: Vec<Node>,
    pub(super) sets: Vec<Set>,
    /// Per node: a value's bits, the output that gets the whole vote, or [`SHARED`].
    pub(super) answers: Vec<u32>,
    /// For each shared vote: a count, and then that many pairs of an output and its share's bits.
    pub(super) shares: Vec<u32>,
}

impl Draft {
    /// A tree of one leaf.
    pub fn new(adds: Adds) -> Self {
        let (sets, shares) = (Vec::new(), Vec::new());
        Self { adds, nodes: vec![Node::leaf(0)], sets, answers: vec![0], shares }
    }

    /// Gives a leaf two new leaves as children, numbered after all the nodes so far.
    #[inline]
    pub fn split(&mut self, node: u32, slot: u32, left: &Left) {
        let first = self.nodes.len();
        let link = (first as u32) << FLAG_BITS;
        self.nodes[node as usize] = match *left {
            Left::UpTo { last, missing } => {
                Node { test: slot << 8 | u32::from(last), link: link | u32::from(missing) }
            }
            Left::Among(set) => {
                self.sets.push(Set { slot, left: set.0 });
                Node { test: (self.sets.len() as u32 - 1) << 8, link: link | IS_SET }
            }
        };
        self.nodes.extend([Node::leaf(first), Node::leaf(first + 1)]);
        self.answers.extend([0; 2]);
    }

    /// Sets a node's answer under [`Adds::Value`].
    #[inline]
    pub fn answer(&mut self, node: u32, value: f32) {
        self.answers[node as usize] = value.to_bits();
    }

    /// Sets a node's answer under [`Adds::Vote`], as outputs with shares that sum to one.
    #[inline]
    pub fn vote(&mut self, node: u32, mut shares: impl ExactSizeIterator<Item = (u32, f32)>) {
        self.answers[node as usize] = if shares.len() == 1 {
            shares.next().map_or(0, |(output, _)| output)
        } else {
            let start = self.shares.len() as u32;
            self.shares.push(shares.len() as u32);
            self.shares.extend(shares.flat_map(|(output, share)| [output, share.to_bits()]));
            SHARED | start
        };
    }

    /// The tree, unless a walk could leave it or the `slots` and `outputs`.
    pub fn finish(mut self, slots: usize, outputs: usize) -> Option<FlatTree> {
        let mut depths = vec![0_u32; self.nodes.len()];
        for (index, &node) in self.nodes.iter().enumerate() {
            if node == Node::leaf(index) {
                continue;
            }
            let (child, tested) = (node.child() as usize, node.test as usize >> 8);
            let places = if node.link & IS_SET == 0 { slots } else { self.sets.len() };
            if child <= index || tested >= places || node.test as u8 == MISSING {
                return None;
            }
            let below = depths[index] + 1;
            depths.get_mut(child..child + 2)?.iter_mut().for_each(|it| *it = below.max(*it));
        }
        let is_sound = self.answers.len() == self.nodes.len()
            && self.sets.iter().all(|set| (set.slot as usize) < slots)
            && self.has_sound_answers(outputs);
        let depth = depths.into_iter().max().filter(|_| is_sound)?;
        self.nodes.shrink_to_fit();
        self.answers.shrink_to_fit();
        self.shares.shrink_to_fit();
        Some(FlatTree { parts: self, depth, slots })
    }

    fn has_sound_answers(&self, outputs: usize) -> bool {
        let is_output = |output: u32| (output as usize) < outputs;
        let is_sound_vote = |&answer: &u32| match answer & SHARED {
            0 => is_output(answer),
            _ => self.shared(answer).is_some_and(|shares| {
                let is_share = |bits: u32| (0.0..=1.0).contains(&f32::from_bits(bits));
                shares.iter().all(|&[output, share]| is_output(output) && is_share(share))
            }),
        };
        match self.adds {
            Adds::Value(output) => {
                is_output(output) && self.answers.iter().all(|&it| f32::from_bits(it).is_finite())
            }
            Adds::Vote(weight) => weight.is_finite() && self.answers.iter().all(is_sound_vote),
        }
    }

    #[inline(always)]
    fn shared(&self, answer: u32) -> Option<&[[u32; 2]]> {
        let (&count, rest) = self.shares.get((answer & !SHARED) as usize..)?.split_first()?;
        rest.as_chunks().0.get(..count as usize)
    }
}

/// A tree that has been checked, which the kernels rely on: links lead forward and stay among the
/// nodes, and tests name one of its `slots` or of its sets.
#[derive(Clone, Debug, PartialEq)]
pub struct FlatTree {
    pub(super) parts: Draft,
    pub(super) depth: u32,
    pub(super) slots: usize,
}

impl FlatTree {
    /// The most tests on a way from the root to a leaf.
    pub fn depth(&self) -> u32 {
        self.depth
    }

    /// How many leaves it has.
    pub fn leaves(&self) -> usize {
        self.parts.nodes.len().div_ceil(2)
    }

    /// The leaf that one row reaches, given its code in each slot that is asked for.
    pub fn leaf(&self, mut code_in: impl FnMut(usize) -> u8) -> u32 {
        let mut at = 0;
        while self.parts.nodes[at as usize].child() != at {
            at = self.step(self.parts.nodes[at as usize], &mut code_in);
        }
        at
    }

    /// The node after `node`, whatever kind it is.
    #[inline(always)]
    pub(super) fn step(&self, node: Node, code_in: impl FnOnce(usize) -> u8) -> u32 {
        let (tested, is_set) = (node.test >> 8, node.link & IS_SET != 0);
        let right = match self.parts.sets.get(select_unpredictable(is_set, tested, 0) as usize) {
            None => node.goes_right(code_in(tested as usize)),
            Some(set) => {
                let code = code_in(select_unpredictable(is_set, set.slot, tested) as usize);
                let is_left = set.left[usize::from(code / 32)] >> (code % 32) & 1 == 1;
                select_unpredictable(is_set, !is_left, node.goes_right(code))
            }
        };
        node.child() + u32::from(right)
    }

    /// Visits the (output, amount) pairs that a node adds.
    #[inline(always)]
    pub fn each_amount(&self, node: u32, mut visit: impl FnMut(usize, f32)) {
        let answer = self.parts.answers[node as usize];
        match self.parts.adds {
            Adds::Value(output) => visit(output as usize, f32::from_bits(answer)),
            Adds::Vote(weight) if answer & SHARED == 0 => visit(answer as usize, weight),
            Adds::Vote(_) => {
                for &[output, share] in self.parts.shared(answer).unwrap_or_default() {
                    visit(output as usize, f32::from_bits(share));
                }
            }
        }
    }

    /// Visits each test's slot, with its last left code unless it tests a set. The slot that `visit`
    /// returns, which is below `slots`, takes its place, and the code may be lowered.
    pub(super) fn renumber(
        &mut self,
        slots: usize,
        mut visit: impl FnMut(u32, Option<&mut u8>) -> u32,
    ) {
        let checked = |slot: u32| Some(slot).filter(|&slot| (slot as usize) < slots).unwrap();
        for (node, index) in self.parts.nodes.iter_mut().zip(0..) {
            if node.child() != index && node.link & IS_SET == 0 {
                let mut last = node.test as u8;
                let slot = checked(visit(node.test >> 8, Some(&mut last)));
                node.test = slot << 8 | u32::from(last.min(node.test as u8));
            }
        }
        self.parts.sets.iter_mut().for_each(|set| set.slot = checked(visit(set.slot, None)));
        self.slots = slots;
    }
}
