//! The loop that grows every tree. It keeps its own stack, so depth costs no call frames.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;

/// Where a node is in its tree. Children are numbered consecutively, after all the nodes so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct Place {
    pub number: u32,
    pub depth: u32,
}

/// Chooses tests, and records the tree that they make.
pub trait Splitter {
    /// The rows of a node that is still open.
    type Node;
    type Split;

    /// Records a node's answer. If it `may_split`, also finds its best split, with the gain.
    fn examine(
        &mut self,
        node: &mut Self::Node,
        place: Place,
        may_split: bool,
    ) -> Option<(Self::Split, f64)>;

    /// Records a split, and pushes the children, which `may_split` in turn, or not.
    fn divide(
        &mut self,
        node: Self::Node,
        place: Place,
        split: Self::Split,
        may_split: bool,
        children: &mut Vec<Self::Node>,
    );

    /// Takes back a node that stays a leaf.
    fn close(&mut self, _node: Self::Node, _place: Place) {}
}

/// Grows depth first. Each node is divided or closed right after it is examined.
#[inline(always)]
pub fn grow<S: Splitter>(splitter: &mut S, root: S::Node, max_depth: u32) {
    let (mut open, mut children, mut count) = (vec![(root, Place::default())], Vec::new(), 1);
    while let Some((mut node, place)) = open.pop() {
        let Some((split, _)) = splitter.examine(&mut node, place, place.depth < max_depth) else {
            splitter.close(node, place);
            continue;
        };
        let depth = place.depth + 1;
        splitter.divide(node, place, split, depth < max_depth, &mut children);
        for child in children.drain(..) {
            open.push((child, Place { number: count, depth }));
            count += 1;
        }
    }
}

/// Grows a binary tree by always dividing the leaf that gains most, or the oldest of equals.
pub fn grow_best_first<S: Splitter>(
    splitter: &mut S,
    root: S::Node,
    max_depth: u32,
    max_leaves: u32,
) {
    let (mut waiting, mut by_gain) = (Vec::new(), BinaryHeap::new());
    let (mut children, mut depth, mut leaves) = (vec![root], 0, 1);
    let may_split = |depth, leaves| depth < max_depth && leaves < max_leaves;
    loop {
        for mut node in children.drain(..) {
            let place = Place { number: waiting.len() as u32, depth };
            match splitter.examine(&mut node, place, may_split(depth, leaves)) {
                Some((split, gain)) => {
                    by_gain.push((Gain(gain), Reverse(waiting.len())));
                    waiting.push(Some((node, place, split)));
                }
                None => {
                    splitter.close(node, place);
                    waiting.push(None);
                }
            }
        }
        let best = by_gain.pop().filter(|_| leaves < max_leaves);
        let Some((node, place, split)) = best.and_then(|(_, Reverse(it))| waiting[it].take())
        else {
            break;
        };
        (depth, leaves) = (place.depth + 1, leaves + 1);
        splitter.divide(node, place, split, may_split(depth, leaves), &mut children);
    }
    waiting.into_iter().flatten().for_each(|(node, place, _)| splitter.close(node, place));
}

#[derive(PartialEq)]
struct Gain(f64);

impl Eq for Gain {}

impl PartialOrd for Gain {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Gain {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.total_cmp(&other.0)
    }
}

/// Moves the items that go left to the front, keeping both sides in order, and counts them. The
/// others are also left at the front of `spare`.
#[inline(always)]
pub fn partition<T: Copy>(
    items: &mut [T],
    spare: &mut Vec<T>,
    mut goes_left: impl FnMut(T) -> bool,
) -> usize {
    if let Some(&filler) = items.get(spare.len()) {
        spare.resize(items.len(), filler);
    }
    let mut lefts = 0;
    for index in 0..items.len() {
        let item = items[index];
        // SAFETY: `lefts` is at most `index`, and `spare` is at least as long as `items`.
        unsafe {
            *items.get_unchecked_mut(lefts) = item;
            *spare.get_unchecked_mut(index - lefts) = item;
        }
        lefts += usize::from(goes_left(item));
    }
    let rights = &mut items[lefts..];
    rights.copy_from_slice(&spare[..rights.len()]);
    lefts
}
