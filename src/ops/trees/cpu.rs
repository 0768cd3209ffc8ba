//! Scoring on the CPU, a tile of rows at a time and with no branch that depends on a row.
//!
//! A small tree is swept: every test is made for 64 rows at once, and moves the rows that are at
//! its node. A large one is walked: each row that is still under way takes one step per pass, so
//! that hundreds of cache misses overlap.

use fearless_simd::{dispatch, prelude::*, u8x16, u8x64};
use rayon::prelude::*;

use super::flat::{Adds, Draft, FlatTree, IS_SET, MISSING_LEFT, Node, Set};
use super::{Ensemble, Request, TILE};
use crate::base::View;
use crate::base::memory::prefetch_all;
use crate::ops::simd_level;

/// Each large tree is fetched from memory once for a block of rows with this many codes and sums.
const BLOCK_BYTES: usize = 3 << 20;
/// Small trees go through a tile in batches of this many nodes, while it is in the first-level cache.
const BATCH_NODES: usize = 4096;
/// A sweep keeps each row's node in a byte.
const MOST_SWEPT_NODES: usize = 255;

/// Which rows a tree leaves out, as one bit per row.
pub type Excluded<'a> = Option<&'a [Vec<u64>]>;

/// For each stage of `request`, the rows' sums, row after row.
pub fn sums(ensemble: &Ensemble, x: &View, request: Request, excluded: Excluded) -> Vec<Vec<f32>> {
    let (outputs, tile_bytes) = (ensemble.outputs, ensemble.coding.tile_bytes());
    let fitting = (BLOCK_BYTES / (tile_bytes + outputs * TILE * size_of::<f32>())).max(1);
    let (tiles, threads) = (x.len().div_ceil(TILE), rayon::current_num_threads());
    let blocks = tiles.div_ceil(fitting).next_multiple_of(threads).max(1);
    let block_rows = tiles.div_ceil(blocks).max(1) * TILE;

    let mut stages = vec![vec![0.0; x.len() * outputs]; request.stages.len()];
    let mut blocks: Vec<Vec<&mut [f32]>> = Vec::new();
    blocks.resize_with(x.len().div_ceil(block_rows), Vec::new);
    for stage in &mut stages {
        let parts = stage.chunks_mut(block_rows * outputs);
        blocks.iter_mut().zip(parts).for_each(|(block, part)| block.push(part));
    }
    blocks.into_par_iter().enumerate().for_each(|(block, parts)| {
        let firsts = (block * block_rows..x.len().min((block + 1) * block_rows)).step_by(TILE);
        let mut tiles: Vec<Tile> = firsts.map(|first| Tile::new(ensemble, x, first)).collect();
        let mut next = 0;
        for (&end, part) in request.stages.iter().zip(parts) {
            while next < end {
                let mut nodes = 0;
                let has_room = |tree: &&FlatTree| {
                    nodes += tree.parts.nodes.len();
                    nodes <= BATCH_NODES
                };
                let count = ensemble.trees[next..end].iter().take_while(has_room).count().max(1);
                // Reading a large tree in order is much quicker than meeting its nodes at random.
                let Draft { nodes, answers, .. } = &ensemble.trees[next].parts;
                if nodes.len() < 16 * TILE * tiles.len() {
                    prefetch_all(nodes);
                    prefetch_all(answers);
                }
                for tile in &mut tiles {
                    for number in next..next + count {
                        let excluded = excluded.map(|all| &all[number][tile.first / 64..]);
                        tile.add(&ensemble.trees[number], request.depth, excluded);
                    }
                }
                next += count;
            }
            for (tile, part) in tiles.iter().zip(part.chunks_mut(TILE * outputs)) {
                super::untile(&tile.sums, part);
            }
        }
    });
    stages
}

/// Coded rows, and their sums so far.
struct Tile {
    first: usize,
    rows: usize,
    codes: Vec<u8>,
    has_missing: bool,
    sums: Vec<[f32; TILE]>,
}

impl Tile {
    fn new(ensemble: &Ensemble, x: &View, first: usize) -> Self {
        let mut codes = vec![0; ensemble.coding.tile_bytes()];
        let has_missing = ensemble.coding.code_tile(x, first, &mut codes);
        let sums = vec![[0.0; TILE]; ensemble.outputs];
        Self { first, rows: TILE.min(x.len() - first), codes, has_missing, sums }
    }

    fn add(&mut self, tree: &FlatTree, depth: u32, excluded: Option<&[u64]>) {
        if tree.parts.nodes.len() <= MOST_SWEPT_NODES && tree.depth <= depth && excluded.is_none() {
            let lines = self.codes.as_chunks().0;
            let reached = dispatch!(simd_level(), simd => sweep(simd, tree, lines));
            return self.collect(tree, (0..self.rows).map(|row| (row, reached[row].into())));
        }
        let (mut rows, mut count) = ([0; TILE], 0);
        for row in 0..self.rows {
            rows[count] = row as u8;
            count += usize::from(excluded.is_none_or(|bits| bits[row / 64] >> (row % 64) & 1 == 0));
        }
        let (rows, codes, steps) = (&rows[..count], &self.codes[..], depth.min(tree.depth));
        assert!(codes.len() >= tree.slots.max(1) * TILE);
        let reached = if self.has_missing || !tree.parts.sets.is_empty() {
            walk(tree, rows, steps, |node, row| tree.step(node, |slot| codes[slot * TILE + row]))
        } else {
            walk(tree, rows, steps, |node, row| {
                // SAFETY: a tree without sets tests only its slots, whose codes are all here.
                let code = unsafe { *codes.get_unchecked(node.test as usize & !0xff | row) };
                node.child() + u32::from(code > node.test as u8)
            })
        };
        self.collect(tree, rows.iter().map(|&row| (row.into(), reached[usize::from(row)])));
    }

    #[inline(always)]
    fn collect(&mut self, tree: &FlatTree, reached: impl Iterator<Item = (usize, u32)>) {
        if let Adds::Value(output) = tree.parts.adds {
            let (sums, answers) = (&mut self.sums[output as usize], &tree.parts.answers[..]);
            reached.for_each(|(row, node)| sums[row] += f32::from_bits(answers[node as usize]));
        } else {
            let sums = &mut self.sums[..];
            for (row, node) in reached {
                tree.each_amount(node, |output, amount| sums[output][row] += amount);
            }
        }
    }
}

/// The node that each of `rows` reaches in `steps` steps, by row. `step` gives one of a node's children.
#[inline(always)]
fn walk(
    tree: &FlatTree,
    rows: &[u8],
    steps: u32,
    step: impl Fn(Node, usize) -> u32,
) -> [u32; TILE] {
    /// Rows that have arrived are dropped once in this many passes.
    const PASSES: u32 = 4;
    let nodes = &tree.parts.nodes[..];
    // SAFETY: `at` is the root or a node's child, and a `FlatTree` has all of those.
    let next = |at: u32, row: u8| step(unsafe { *nodes.get_unchecked(at as usize) }, row.into());
    let (mut reached, mut places, mut under_way) = ([0; TILE], [0; TILE], [0; TILE]);
    let mut count = rows.len();
    under_way[..count].copy_from_slice(rows);
    for left in (0..steps).rev() {
        if (steps - left).is_multiple_of(PASSES) || left == 0 {
            let mut kept = 0;
            for index in 0..count.min(TILE) {
                let (row, from) = (under_way[index], places[index]);
                let to = next(from, row);
                reached[usize::from(row)] = to;
                (under_way[kept % TILE], places[kept % TILE]) = (row, to);
                kept += usize::from(to != from);
            }
            count = kept;
        } else {
            for (at, &row) in places[..count].iter_mut().zip(&under_way) {
                *at = next(*at, row);
            }
        }
        if count == 0 {
            break;
        }
    }
    reached
}

/// The leaf of each row. Children come after their parents, so one pass over the nodes is enough.
#[inline(always)]
fn sweep<S: Simd>(simd: S, tree: &FlatTree, lines: &[[u8; TILE]]) -> [u8; TILE] {
    let mut places = [u8x64::splat(simd, 0); TILE / 64];
    for (node, index) in tree.parts.nodes.iter().zip(0..) {
        if node.child() == index {
            continue;
        }
        let here = u8x64::splat(simd, index as u8);
        let left = u8x64::splat(simd, node.child() as u8);
        let right = left + 1;
        if node.link & IS_SET == 0 {
            let turn = u8x64::splat(simd, (node.link & MISSING_LEFT) as u8);
            let last = turn + node.test as u8;
            let line = lines[node.test as usize >> 8].as_chunks::<64>().0;
            for (at, codes) in places.iter_mut().zip(line) {
                let goes_right = (u8x64::from_slice(simd, codes) + turn).simd_gt(last);
                *at = at.simd_eq(here).select(goes_right.select(right, left), *at);
            }
        } else {
            let set = &tree.parts.sets[node.test as usize >> 8];
            for (at, codes) in places.iter_mut().zip(lines[set.slot as usize].as_chunks::<64>().0) {
                let goes_right = is_outside(simd, set, u8x64::from_slice(simd, codes));
                *at = at.simd_eq(here).select(goes_right.select(right, left), *at);
            }
        }
    }
    let mut reached = [0; TILE];
    places.iter().zip(reached.as_chunks_mut::<64>().0).for_each(|(at, out)| at.store_slice(out));
    reached
}

/// Looks each code's bit up with byte shuffles.
#[inline(always)]
fn is_outside<S: Simd>(simd: S, set: &Set, codes: u8x64<S>) -> fearless_simd::mask8x64<S> {
    let bytes = set.left.map(u32::to_le_bytes);
    let table = |bytes: &[u8]| u8x64::block_splat(u8x16::from_slice(simd, bytes));
    let (low, high) = bytes.as_flattened().split_at(16);
    let place = (codes >> 3) & 15;
    let byte = codes.simd_lt(128).select(
        table(low).swizzle_dyn_within_blocks(place),
        table(high).swizzle_dyn_within_blocks(place),
    );
    let bits = table(&[1, 2, 4, 8, 16, 32, 64, 128, 0, 0, 0, 0, 0, 0, 0, 0]);
    (byte & bits.swizzle_dyn_within_blocks(codes & 7)).simd_eq(0)
}
