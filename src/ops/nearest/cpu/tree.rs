//! A k-d tree over sketches, whose leaves are full panels. Its boxes let a query skip whole subtrees.

use fearless_simd::{Level, dispatch, f32x16, prelude::*};

use super::sketch::{BLOCK, Sketches};
use crate::base::memory::Aligned;
use crate::ops::distance::Norm;
use crate::ops::distance::panel::PANEL;

#[derive(Debug)]
pub struct Tree {
    /// The rows, leaf after leaf. Only the last leaf may be short.
    pub order: Vec<u32>,
    /// One for each node, in preorder. A leaf's is unused.
    splits: Vec<Split>,
    /// Each node's lowest corner, then its highest.
    boxes: Aligned<f32>,
    width: usize,
}

#[derive(Clone, Copy, Debug, Default)]
struct Split {
    axis: u32,
    value: f32,
    left_leaves: u32,
}

/// A subtree.
#[derive(Clone, Copy)]
pub struct Node {
    index: usize,
    pub first_leaf: usize,
    pub leaves: usize,
}

/// A row while the tree is built: its coordinate on the axis being split, and its number.
type Item = (f32, u32);

impl Tree {
    pub fn new(sketches: &Sketches) -> Self {
        let mut items: Vec<Item> =
            (0..sketches.errors.len() as u32).map(|row| (0.0, row)).collect();
        let nodes = 2 * items.len().div_ceil(PANEL) - 1;
        let mut splits = vec![Split::default(); nodes];
        let mut boxes = Aligned::zeros(nodes * 2 * sketches.width);
        grow(sketches, &mut items, &mut splits, &mut boxes);
        Self {
            order: items.iter().map(|item| item.1).collect(),
            splits,
            boxes,
            width: sketches.width,
        }
    }

    pub fn root(&self) -> Node {
        Node { index: 0, first_leaf: 0, leaves: self.order.len().div_ceil(PANEL) }
    }

    pub fn rows_of(&self, leaf: usize) -> &[u32] {
        &self.order[leaf * PANEL..self.order.len().min((leaf + 1) * PANEL)]
    }

    /// The left and right halves of a node that is not a leaf.
    #[inline]
    pub fn children(&self, node: Node) -> [Node; 2] {
        let left = self.splits[node.index].left_leaves as usize;
        [
            Node { index: node.index + 1, leaves: left, ..node },
            Node {
                index: node.index + 2 * left,
                first_leaf: node.first_leaf + left,
                leaves: node.leaves - left,
            },
        ]
    }

    /// Which of [`Tree::children`] a sketch falls in.
    #[inline]
    pub fn side(&self, node: Node, sketch: &[f32]) -> usize {
        let split = self.splits[node.index];
        usize::from(sketch[split.axis as usize] >= split.value)
    }

    pub fn leaf_of(&self, sketch: &[f32]) -> usize {
        let mut node = self.root();
        while node.leaves > 1 {
            node = self.children(node)[self.side(node, sketch)];
        }
        node.first_leaf
    }

    /// Copies to the front of `near` those of `queries` whose sum to the node's box is within their
    /// entry in `reach`, and returns how many they are.
    pub fn within_reach(
        &self,
        node: Node,
        probes: &Probes<'_>,
        queries: &[u32],
        near: &mut [u32],
    ) -> usize {
        let corners =
            self.boxes[node.index * 2 * self.width..][..2 * self.width].split_at(self.width);
        dispatch!(probes.level, simd => match probes.norm {
            Norm::Sum => probes.keep_near(simd, Norm::Sum, corners, queries, near),
            // The usual sketch is one block, whose box can stay in registers.
            Norm::Squares if self.width == BLOCK => {
                let corners = (&corners.0[..BLOCK], &corners.1[..BLOCK]);
                probes.keep_near(simd, Norm::Squares, corners, queries, near)
            }
            Norm::Squares => probes.keep_near(simd, Norm::Squares, corners, queries, near),
            _ => probes.keep_near(simd, Norm::Largest, corners, queries, near),
        })
    }
}

/// The sketches of a batch of queries, and how far each still needs to look.
pub struct Probes<'a> {
    pub level: Level,
    pub norm: Norm,
    pub sketches: &'a [f32],
    /// As sums under `norm`.
    pub reach: &'a [f32],
}

impl Probes<'_> {
    #[inline(always)]
    fn keep_near<S: Simd>(
        &self,
        simd: S,
        norm: Norm,
        (low, high): (&[f32], &[f32]),
        queries: &[u32],
        near: &mut [u32],
    ) -> usize {
        let (low, high) = (low.as_chunks::<BLOCK>().0, high.as_chunks::<BLOCK>().0);
        let (sketches, reach) = (self.sketches.as_chunks::<BLOCK>().0, self.reach);
        let mut count = 0;
        for &query in queries {
            let sketch = &sketches[query as usize * low.len()..][..low.len()];
            let mut sums = f32x16::splat(simd, 0.0);
            for ((sketch, low), high) in sketch.iter().zip(low).zip(high) {
                let sketch = f32x16::load_array_ref(simd, sketch);
                let gaps = (f32x16::load_array_ref(simd, low) - sketch)
                    .max(sketch - f32x16::load_array_ref(simd, high))
                    .max(0.0);
                sums = match norm {
                    Norm::Squares => gaps.mul_add(gaps, sums),
                    Norm::Sum => sums + gaps,
                    _ => sums.max(gaps),
                };
            }
            let sum = if norm == Norm::Largest { sums.reduce_max() } else { sums.reduce_sum() };
            near[count] = query;
            count += usize::from(sum <= reach[query as usize]);
        }
        count
    }
}

fn grow(sketches: &Sketches, items: &mut [Item], splits: &mut [Split], boxes: &mut [f32]) {
    const PARALLEL_ROWS: usize = 4096;
    let width = sketches.width;
    let (own_box, boxes) = boxes.split_at_mut(2 * width);
    let (low, high) = own_box.split_at_mut(width);
    low.fill(f32::INFINITY);
    high.fill(f32::NEG_INFINITY);
    if items.len() <= PANEL {
        for &(_, row) in &*items {
            enclose(
                low,
                high,
                sketches.of(row),
                sketches.of(row),
                2.0 * sketches.errors[row as usize],
            );
        }
        return;
    }
    splits[0] = divide(sketches, items);
    let (left_leaves, rows) = (splits[0].left_leaves as usize, items.len());
    let (left_items, right_items) = items.split_at_mut(left_leaves * PANEL);
    let (left_splits, right_splits) = splits[1..].split_at_mut(2 * left_leaves - 1);
    let (left_boxes, right_boxes) = boxes.split_at_mut(left_splits.len() * 2 * width);
    let mut left = || grow(sketches, left_items, left_splits, left_boxes);
    let mut right = || grow(sketches, right_items, right_splits, right_boxes);
    if rows > PARALLEL_ROWS {
        rayon::join(left, right);
    } else {
        left();
        right();
    }
    for child in [left_boxes, right_boxes] {
        enclose(low, high, &child[..width], &child[width..2 * width], 0.0);
    }
}

/// Widens a box to hold another, with a margin.
#[inline]
fn enclose(low: &mut [f32], high: &mut [f32], other_low: &[f32], other_high: &[f32], margin: f32) {
    for (low, &other) in low.iter_mut().zip(other_low) {
        *low = if other - margin < *low { other - margin } else { *low };
    }
    for (high, &other) in high.iter_mut().zip(other_high) {
        *high = if other + margin > *high { other + margin } else { *high };
    }
}

/// Splits near the mean of the widest axis, which tends to fall between clusters, at a whole panel.
fn divide(sketches: &Sketches, items: &mut [Item]) -> Split {
    const SAMPLE: usize = 32;
    let sample = || (0..SAMPLE).map(|index| sketches.of(items[index * items.len() / SAMPLE].1));
    let (mut axis, mut mean, mut widest) = (0, 0.0, -1.0);
    for first in (0..sketches.width).step_by(BLOCK) {
        let (mut means, mut spreads) = ([0.0f32; BLOCK], [0.0f32; BLOCK]);
        for sketch in sample() {
            means
                .iter_mut()
                .zip(&sketch[first..][..BLOCK])
                .for_each(|(mean, value)| *mean += value / SAMPLE as f32);
        }
        for sketch in sample() {
            for ((spread, mean), value) in
                spreads.iter_mut().zip(means).zip(&sketch[first..][..BLOCK])
            {
                *spread += (value - mean).abs();
            }
        }
        for lane in 0..BLOCK {
            if spreads[lane] > widest {
                (axis, mean, widest) = (first + lane, means[lane], spreads[lane]);
            }
        }
    }
    let mut below = 0;
    for item in &mut *items {
        item.0 = sketches.coordinates[item.1 as usize * sketches.width + axis];
        below += usize::from(item.0 < mean);
    }
    // Neither side may be tiny, which keeps the depth logarithmic.
    let leaves = items.len().div_ceil(PANEL);
    let fewest = leaves.div_ceil(16);
    let left_leaves = ((below + PANEL / 2) / PANEL).clamp(fewest, leaves - fewest);
    let value = items.select_nth_unstable_by(left_leaves * PANEL, |a, b| a.0.total_cmp(&b.0)).1.0;
    Split { axis: axis as u32, value, left_leaves: left_leaves as u32 }
}
