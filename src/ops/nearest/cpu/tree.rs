//! A k-d tree over sketches, whose leaves are full panels. Its boxes let a query skip whole subtrees.

use fearless_simd::{Level, dispatch, f32x16, prelude::*};
use rayon::prelude::*;

use super::sketch::{BLOCK, MOST_AXES, Sketches};
use crate::base::memory::{Aligned, prefetch};
use crate::ops::distance::Norm;
use crate::ops::distance::panel::PANEL;
use crate::ops::vector::first_highest;

#[derive(Debug)]
pub struct Tree {
    /// The rows, leaf after leaf. Only the last leaf may be short.
    pub order: Vec<u32>,
    /// One for each node, in preorder. A leaf's is unused.
    splits: Vec<Split>,
    /// Each node's lowest corner, then its highest.
    boxes: Aligned<f32>,
    /// The coordinates of a corner, in whole blocks.
    pub width: usize,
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

/// A row while the tree is built. It carries its coordinates on a few axes, which spares most
/// splits a read from all over the sketches.
#[derive(Clone, Copy)]
#[repr(align(16))]
struct Item {
    carried: [f32; CARRIED],
    row: u32,
}

const CARRIED: usize = 3;

/// The axes that some items carry.
type Carried = [usize; CARRIED];

fn first_axes(sketches: &Sketches) -> Carried {
    std::array::from_fn(|axis| axis.min(sketches.width - 1))
}

impl Item {
    #[inline]
    fn new(sketches: &Sketches, row: u32, axes: Carried) -> Self {
        let sketch = sketches.of(row);
        Self { carried: axes.map(|axis| sketch[axis]), row }
    }

    #[inline]
    fn sketch<'a>(&'a self, sketches: &'a Sketches) -> &'a [f32] {
        // If there are so few axes, all are carried from the start, in their order.
        self.carried.get(..sketches.width).unwrap_or_else(|| sketches.of(self.row))
    }
}

impl Tree {
    pub fn new(sketches: &Sketches) -> Self {
        let axes = first_axes(sketches);
        let rows = (0..sketches.errors.len() as u32).into_par_iter().with_min_len(PARALLEL_ROWS);
        let mut items: Vec<Item> = rows.map(|row| Item::new(sketches, row, axes)).collect();
        let (nodes, width) = (2 * items.len().div_ceil(PANEL) - 1, padded_width(sketches));
        let mut splits = vec![Split::default(); nodes];
        let mut boxes = Aligned::zeros(nodes * 2 * width);
        grow(sketches, &mut items, axes, &mut splits, &mut boxes);
        let order = items.par_iter().with_min_len(PARALLEL_ROWS).map(|item| item.row).collect();
        Self { order, splits, boxes, width }
    }

    /// The sketches of `rows`, each as wide as a corner.
    pub fn padded(&self, sketches: &Sketches, rows: &[u32]) -> Vec<f32> {
        let mut all = vec![0.0; rows.len() * self.width];
        for (padded, &row) in all.chunks_exact_mut(self.width).zip(rows) {
            padded[..sketches.width].copy_from_slice(sketches.of(row));
        }
        all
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

const PARALLEL_ROWS: usize = 4096;

fn padded_width(sketches: &Sketches) -> usize {
    sketches.width.next_multiple_of(BLOCK)
}

fn grow(
    sketches: &Sketches,
    items: &mut [Item],
    mut axes: Carried,
    splits: &mut [Split],
    boxes: &mut [f32],
) {
    let width = padded_width(sketches);
    let (own_box, boxes) = boxes.split_at_mut(2 * width);
    let (low, high) = own_box.split_at_mut(width);
    let (low, high) = (&mut low[..sketches.width], &mut high[..sketches.width]);
    low.fill(f32::INFINITY);
    high.fill(f32::NEG_INFINITY);
    if items.len() <= PANEL {
        items.iter().for_each(|item| prefetch(item.sketch(sketches)));
        let mut margins = [0.0; PANEL];
        for (margin, item) in margins.iter_mut().zip(&*items) {
            *margin = 2.0 * sketches.errors[item.row as usize];
        }
        for (item, margin) in items.iter().zip(margins) {
            enclose(low, high, item.sketch(sketches), item.sketch(sketches), margin);
        }
        return;
    }
    splits[0] = divide(sketches, items, &mut axes);
    let (left_leaves, rows) = (splits[0].left_leaves as usize, items.len());
    let (left_items, right_items) = items.split_at_mut(left_leaves * PANEL);
    let (left_splits, right_splits) = splits[1..].split_at_mut(2 * left_leaves - 1);
    let (left_boxes, right_boxes) = boxes.split_at_mut(left_splits.len() * 2 * width);
    let mut left = || grow(sketches, left_items, axes, left_splits, left_boxes);
    let mut right = || grow(sketches, right_items, axes, right_splits, right_boxes);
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
fn divide(sketches: &Sketches, items: &mut [Item], carried: &mut Carried) -> Split {
    let (widest, mean) = widest_axes(sketches, items);
    if !carried.contains(&widest[0]) {
        *carried = widest;
        items.iter_mut().for_each(|item| *item = Item::new(sketches, item.row, widest));
    }
    let place = carried.iter().position(|&axis| axis == widest[0]).expect("it is carried");
    let key = |item: &Item| item.carried[place];
    let below = partition(items, |item| key(item) < mean);

    // Neither side may be tiny, which keeps the depth logarithmic.
    let leaves = items.len().div_ceil(PANEL);
    let fewest = leaves.div_ceil(16);
    let left_leaves = ((below + PANEL / 2) / PANEL).clamp(fewest, leaves - fewest);
    let value = match (left_leaves * PANEL).checked_sub(below) {
        Some(lacking) => bring_lowest(&mut items[below..], lacking, key),
        None => {
            let (left, surplus) = (&mut items[..below], below - left_leaves * PANEL);
            let value = -bring_lowest(left, surplus - 1, |item| -key(item));
            let (front, back) = left.split_at_mut(surplus.max(below - surplus));
            front[..back.len()].swap_with_slice(back);
            value
        }
    };
    Split { axis: widest[0] as u32, value, left_leaves: left_leaves as u32 }
}

/// The axes on which a sample of `items` is most spread out, and its mean on the first.
fn widest_axes(sketches: &Sketches, items: &[Item]) -> (Carried, f32) {
    const SAMPLE: usize = 32;
    let (mut means, mut spreads) = ([0.0f32; MOST_AXES], [0.0f32; MOST_AXES]);
    let sample: [_; SAMPLE] =
        std::array::from_fn(|index| items[index * items.len() / SAMPLE].sketch(sketches));
    for sketch in sample {
        means.iter_mut().zip(sketch).for_each(|(mean, value)| *mean += value / SAMPLE as f32);
    }
    for sketch in sample {
        for ((spread, mean), value) in spreads.iter_mut().zip(&means).zip(sketch) {
            *spread += (value - mean).abs();
        }
    }
    let widest: Carried = std::array::from_fn(|_| {
        let axis = first_highest(&spreads[..sketches.width]);
        spreads[axis] = -1.0;
        axis
    });
    (widest, means[widest[0]])
}

/// Moves the items that pass `test` to the front, without a branch, and counts them.
#[inline]
fn partition(items: &mut [Item], test: impl Fn(&Item) -> bool) -> usize {
    let mut passed = 0;
    for index in 0..items.len() {
        let (passes, item) = (test(&items[index]), items[index]);
        items[index] = items[passed];
        items[passed] = item;
        passed += usize::from(passes);
    }
    passed
}

/// Puts the item of this `rank` in its place, with the lower ones before it, and returns its key.
///
/// The rank is usually far below the count, and then most items are passed over at one glance.
#[inline]
fn bring_lowest(items: &mut [Item], rank: usize, key: impl Fn(&Item) -> f32) -> f32 {
    let select = |items: &mut [Item]| {
        key(items.select_nth_unstable_by(rank, |a, b| key(a).total_cmp(&key(b))).1)
    };
    let room = items.len().min(2 * rank + PANEL);
    let (mut limit, mut kept) = (select(&mut items[..room]), rank + 1);
    for index in room..items.len() {
        if key(&items[index]) < limit {
            items.swap(kept, index);
            kept += 1;
            if kept == room {
                (limit, kept) = (select(&mut items[..room]), rank + 1);
            }
        }
    }
    if kept > rank + 1 { select(&mut items[..kept]) } else { limit }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::base::random::stream;

    /// A search stays exact under any split, so only this would notice one that prunes badly.
    #[test]
    fn a_split_parts_the_rows_at_its_value() {
        let random = &mut stream(1, "splits", 0);
        for trial in 0..300 {
            let (rows, width) = (random.random_range(PANEL + 1..2000), 1 + trial % 5);
            let coordinate = |index: usize| match trial % 4 {
                0 => random.random(),
                1 => random.random_range(0..3) as f32,
                2 => random.random::<f32>().powi(-3).min(1e9).copysign(trial as f32 - 150.0),
                _ => -(index as f32),
            };
            let coordinates = (0..rows * width).map(coordinate).collect();
            let sketches = Sketches { width, coordinates, errors: vec![0.0; rows] };
            let mut axes = first_axes(&sketches);
            let mut items =
                Vec::from_iter((0..rows as u32).map(|it| Item::new(&sketches, it, axes)));

            let split = divide(&sketches, &mut items, &mut axes);
            let (left, right) = items.split_at(split.left_leaves as usize * PANEL);
            let key = |item: &Item| sketches.of(item.row)[split.axis as usize];
            assert!(left.iter().all(|item| key(item) <= split.value), "trial {trial}");
            assert_eq!(right.iter().map(key).reduce(f32::min), Some(split.value), "trial {trial}");
            items.sort_by_key(|item| item.row);
            assert!(items.iter().map(|item| item.row).eq(0..rows as u32));
        }
    }
}
