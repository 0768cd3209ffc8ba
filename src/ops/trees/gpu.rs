//! Scoring on the GPU. The trees are uploaded once, and blocks of coded rows stream past them.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use rayon::prelude::*;

use super::flat::{FLAG_BITS, IS_SET, MISSING_LEFT, Node, SHARED};
use super::{Adds, Ensemble, FlatTree, Request, TILE};
use crate::base::{Result, View, lock};
use crate::device::{Buffer, Commands, Cost, Gpu, Kernel, Launch};

/// The most loop turns of one thread in a launch. Old software drivers allow 65,535.
const MOST_TURNS: usize = 30_000;
/// Enough rows to fill a large card several times, and few enough that transfers overlap its work.
const MOST_BLOCK_TILES: usize = 1 << 12;
/// A tile of this many slots fits the 16 KiB of workgroup memory that every adapter has.
const MOST_STAGED_SLOTS: usize = 64;
const OPERATIONS_PER_STEP: usize = 12;

/// An ensemble's trees on one GPU.
#[derive(Debug)]
pub struct Uploaded {
    gpu: u64,
    parts: Vec<Part>,
}

/// Consecutive trees that fit in one set of buffers.
#[derive(Debug)]
struct Part {
    trees: Range<usize>,
    heads: Buffer<Head>,
    nodes: Buffer<Node>,
    /// Each tree's answers, sets and shares.
    words: Buffer<u32>,
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
struct Head {
    nodes: u32,
    answers: u32,
    sets: u32,
    shares: u32,
    /// `u32::MAX` for a tree that votes.
    output: u32,
    weight: f32,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Parameters {
    first_tree: u32,
    end_tree: u32,
    depth: u32,
    slots: u32,
    outputs: u32,
}

/// For each stage of `request`, the rows' sums. `None` leaves to the CPU what does not fit.
pub fn sums(
    gpu: &Gpu,
    ensemble: &Ensemble,
    x: &View,
    request: Request,
) -> Result<Option<Vec<Vec<f32>>>> {
    let (outputs, tile_bytes) = (ensemble.outputs, ensemble.coding.tile_bytes());
    let fitting = gpu.buffer_bytes() / tile_bytes.max(outputs * TILE * size_of::<f32>());
    let is_too_long = |tree| turns(tree, request.depth, outputs) > MOST_TURNS;
    if fitting == 0 || ensemble.trees.iter().any(is_too_long) {
        return Ok(None);
    }
    let Some(uploaded) = upload_once(gpu, ensemble) else { return Ok(None) };
    let staged = tile_bytes / TILE <= MOST_STAGED_SLOTS;
    let kernel = gpu.kernel(&format!("trees, staged: {staged}"), || source(staged))?;
    let scorer = Scorer { gpu, ensemble, uploaded: &uploaded, kernel, request };

    let block_rows = fitting.min(MOST_BLOCK_TILES) * TILE;
    let code = |first: usize| {
        let tiles = x.len().saturating_sub(first).min(block_rows).div_ceil(TILE);
        let mut codes = vec![0_u32; tiles * tile_bytes / size_of::<u32>()];
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut codes);
        bytes.par_chunks_mut(tile_bytes).enumerate().for_each(|(tile, bytes)| {
            ensemble.coding.code_tile(x, first + tile * TILE, bytes);
        });
        codes
    };
    let mut stages = vec![vec![0.0; x.len() * outputs]; request.stages.len()];
    let mut codes = code(0);
    for first in (0..x.len()).step_by(block_rows) {
        // The next block is coded while the GPU works on this one.
        let (tiled, next) = rayon::join(|| scorer.score(&codes), || code(first + block_rows));
        codes = next;
        for (stage, tiled) in stages.iter_mut().zip(tiled?) {
            let tiles = tiled.as_chunks::<TILE>().0.par_chunks(outputs);
            (tiles.zip(stage[first * outputs..].par_chunks_mut(TILE * outputs)))
                .for_each(|(tile, rows)| super::untile(tile, rows));
        }
    }
    Ok(Some(stages))
}

fn turns(tree: &FlatTree, depth: u32, outputs: usize) -> usize {
    2 + tree.depth.min(depth) as usize + if tree.parts.shares.is_empty() { 0 } else { outputs }
}

fn source(staged: bool) -> String {
    let constants = [
        ("TILE", TILE as u32),
        ("STAGED_WORDS", if staged { MOST_STAGED_SLOTS * TILE / 4 } else { 1 } as u32),
        ("MISSING_LEFT", MISSING_LEFT),
        ("IS_SET", IS_SET),
        ("FLAG_BITS", FLAG_BITS),
        ("SHARED", SHARED),
    ];
    constants.map(|(name, value)| format!("const {name} = {value}u;\n")).concat()
        + include_str!("../../../shaders/trees.wgsl")
}

struct Scorer<'a> {
    gpu: &'a Gpu,
    ensemble: &'a Ensemble,
    uploaded: &'a Uploaded,
    kernel: Kernel,
    request: Request<'a>,
}

impl Scorer<'_> {
    /// For each stage, the sums of a block's tiles.
    fn score(&self, codes: &[u32]) -> Result<Vec<Vec<f32>>> {
        let Self { gpu, ensemble, uploaded, kernel, request } = self;
        let (outputs, slots) = (ensemble.outputs, ensemble.coding.tile_bytes() / TILE);
        let rows = size_of_val(codes) / slots;
        let (codes, sums) = (gpu.upload(codes), gpu.zeros::<f32>(rows * outputs));
        let most_turns =
            MOST_TURNS.min(Cost::MOST_OPERATIONS as usize / OPERATIONS_PER_STEP / rows / 8);
        let (mut commands, mut next) = (Commands::new(gpu), 0);
        let stage = |&end: &usize| {
            while next < end {
                let part =
                    &uploaded.parts[uploaded.parts.partition_point(|it| it.trees.end <= next)];
                let (first, mut total) = (next, 0);
                for tree in &ensemble.trees[first..end.min(part.trees.end)] {
                    let more = turns(tree, request.depth, outputs);
                    if next > first && total + more > most_turns {
                        break;
                    }
                    (next, total) = (next + 1, total + more);
                }
                commands.launch(&Launch {
                    kernel,
                    buffers: &[
                        part.heads.bind(),
                        part.nodes.bind(),
                        part.words.bind(),
                        codes.bind(),
                        sums.bind(),
                    ],
                    parameters: Parameters {
                        first_tree: (first - part.trees.start) as u32,
                        end_tree: (next - part.trees.start) as u32,
                        depth: request.depth,
                        slots: slots as u32,
                        outputs: outputs as u32,
                    },
                    workgroups: [rows / TILE, 1],
                    cost: Cost {
                        operations: (rows * total * OPERATIONS_PER_STEP) as u64,
                        bytes: (rows * (slots + 8 * outputs + total * size_of::<Node>())) as u64,
                    },
                })?;
            }
            commands.read(&sums, rows * outputs)
        };
        request.stages.iter().map(stage).collect()
    }
}

/// The ensemble's trees on `gpu`, unless they would take more than their share of its memory.
fn upload_once(gpu: &Gpu, ensemble: &Ensemble) -> Option<Arc<Uploaded>> {
    let mut held = lock(&ensemble.uploaded);
    if let Some(uploaded) = held.as_ref().filter(|uploaded| uploaded.gpu == gpu.id()) {
        return Some(uploaded.clone());
    }
    let bytes = |tree: &FlatTree| {
        let parts = &tree.parts;
        size_of_val(&parts.nodes[..])
            + size_of_val(&parts.sets[..])
            + size_of::<Head>()
            + size_of::<u32>() * (parts.answers.len() + parts.shares.len())
    };
    let sizes: Vec<usize> = ensemble.trees.iter().map(bytes).collect();
    let most = gpu.buffer_bytes();
    if sizes.iter().any(|&size| size > most) || sizes.iter().sum::<usize>() > gpu.resident_bytes() {
        return None;
    }
    let (mut parts, mut first) = (Vec::new(), 0);
    while first < sizes.len() {
        let mut total = 0;
        let fits = |&&size: &&usize| {
            total += size;
            total <= most
        };
        let end = first + sizes[first..].iter().take_while(fits).count();
        parts.push(upload_part(gpu, &ensemble.trees, first..end));
        first = end;
    }
    Some(held.insert(Arc::new(Uploaded { gpu: gpu.id(), parts })).clone())
}

fn upload_part(gpu: &Gpu, all: &[FlatTree], trees: Range<usize>) -> Part {
    let (mut heads, mut nodes, mut words) = (Vec::new(), Vec::new(), Vec::<u32>::new());
    for FlatTree { parts: tree, .. } in &all[trees.clone()] {
        let [answers, sets, shares] =
            [&tree.answers, bytemuck::cast_slice(&tree.sets), &tree.shares].map(
                |part: &[u32]| {
                    words.extend_from_slice(part);
                    (words.len() - part.len()) as u32
                },
            );
        let (output, weight) = match tree.adds {
            Adds::Value(output) => (output, 0.0),
            Adds::Vote(weight) => (u32::MAX, weight),
        };
        heads.push(Head { nodes: nodes.len() as u32, answers, sets, shares, output, weight });
        nodes.extend_from_slice(&tree.nodes);
    }
    Part { trees, heads: gpu.upload(&heads), nodes: gpu.upload(&nodes), words: gpu.upload(&words) }
}
