//! The GPU's search: a distance kernel fused with selection, whose candidates the CPU ranks.

mod pack;
mod sieve;

use rayon::prelude::*;

use super::embedding::Embedding;
use super::shortlist::{Candidate, Goal, Shortlist};
use super::{Neighbour, Precision};
use crate::base::{Result, View};
use crate::device::{Commands, Gpu};
use crate::ops::distance::Norm;
use crate::ops::tile::{Combine, ROW_PADDING, Tile, best_tile, bytes_are_faster};
use pack::{Packer, Recipe};
use sieve::Sieve;

/// Threads in a workgroup of the kernels that are not tiled.
const WORKGROUP: usize = 64;

/// These two keep each thread's loops short, which old software drivers need to be correct.
const MOST_WIDTH: usize = 1 << 14;
const MOST_K: usize = 1 << 14;

/// Enough to fill a large card from the first slab on.
const MOST_BLOCK_QUERIES: usize = 1 << 14;
/// Keeps packing under the limit of 65,535 workgroups along an axis.
const MOST_PART_ROWS: usize = 1 << 21;
/// Narrower points gain too little from bytes.
const NARROWEST_FOR_BYTES: usize = 32;

/// Each query's neighbours, or an empty list where they are left to the CPU. `None` leaves it all.
pub fn search(
    gpu: &Gpu,
    goal: &Goal,
    queries: &View,
    precision: Option<Precision>,
) -> Result<Option<Vec<Vec<Neighbour>>>> {
    search_with(gpu, goal, queries, precision, |combine| best_tile(gpu, combine))
}

pub fn can_search(goal: &Goal) -> bool {
    goal.k <= MOST_K && Embedding::width_for(&goal.rows.encoding, goal.metric) <= MOST_WIDTH
}

pub(super) fn search_with(
    gpu: &Gpu,
    goal: &Goal,
    queries: &View,
    precision: Option<Precision>,
    tile_for: impl Fn(Combine) -> Result<Tile>,
) -> Result<Option<Vec<Vec<Neighbour>>>> {
    let embedding = Embedding::new(goal);
    // Without upper bounds, limits tighten only through exact distances, which the CPU has.
    let Some(recipe) =
        embedding.stretch.is_finite().then(|| Recipe::new(gpu, &embedding)).flatten()
    else {
        return Ok(None);
    };
    let bytes_first = embedding.norm == Norm::Squares
        && match precision {
            Some(precision) => precision == Precision::Bytes,
            None => recipe.width() >= NARROWEST_FOR_BYTES && bytes_are_faster(gpu)?,
        };
    let floats = if embedding.norm == Norm::Squares {
        Combine::Multiply
    } else {
        Combine::Subtract(embedding.norm)
    };
    let attempts = [(Precision::Bytes, Combine::MultiplyBytes), (Precision::Floats, floats)];

    let mut found = vec![Vec::new(); queries.len()];
    for &(precision, combine) in &attempts[usize::from(!bytes_first)..] {
        let left: Vec<u32> =
            (0..queries.len() as u32).filter(|&query| found[query as usize].is_empty()).collect();
        if left.is_empty() {
            break;
        }
        let tile = tile_for(combine)?;
        let packer = Packer::new(gpu, &recipe, tile, precision)?;
        let sieve = Sieve::new(gpu, &embedding, tile, combine, goal.k, goal.rows.len())?;
        let attempt = Attempt { gpu, goal, embedding: &embedding, packer, sieve };
        for (query, near) in attempt.run(queries, left)? {
            found[query as usize] = near;
        }
    }
    Ok(Some(found))
}

/// A search at one precision.
struct Attempt<'a> {
    gpu: &'a Gpu,
    goal: &'a Goal,
    embedding: &'a Embedding,
    packer: Packer<'a>,
    sieve: Sieve<'a>,
}

impl Attempt<'_> {
    /// The neighbours of those of `chosen` whose lists did not overflow.
    fn run(&self, queries: &View, chosen: Vec<u32>) -> Result<Vec<(u32, Vec<Neighbour>)>> {
        let Self { gpu, goal, packer, sieve, .. } = self;
        let fitting = |bytes_each: usize| gpu.buffer_bytes() / bytes_each;
        let fitting_points = (fitting(4 * packer.words) / ROW_PADDING).max(1) * ROW_PADDING;
        let blocks = self.batches(
            queries,
            chosen,
            fitting(sieve.list_bytes()).min(fitting_points).clamp(1, MOST_BLOCK_QUERIES),
        );
        let parts = self.batches(
            &goal.rows,
            (0..goal.rows.len() as u32).collect(),
            fitting_points.min(MOST_PART_ROWS),
        );

        let units = |key| self.embedding.length_of(key);
        let start = |&query: &u32| Some(Shortlist::new(goal, queries.row(query as usize), &units));
        let mut shortlists: Vec<Vec<_>> =
            blocks.iter().map(|block| block.iter().map(start).collect()).collect();
        let mut commands = Commands::new(gpu);
        for part in parts {
            let part = scattered(&part);
            let rows = packer.pack(&mut commands, &goal.rows, &part)?;
            for (block, shortlists) in blocks.iter().zip(&mut shortlists) {
                let points = packer.pack(&mut commands, queries, block)?;
                let limits: Vec<f32> = shortlists
                    .iter()
                    .map(|open| open.as_ref().map_or(-1.0, Shortlist::limit))
                    .collect();
                let lists = sieve.run(&mut commands, &points, &limits, &rows, part.len())?;
                shortlists.par_iter_mut().enumerate().for_each(|(query, open)| {
                    match (lists.of(query), open.as_mut()) {
                        (Some(list), Some(shortlist)) => {
                            list.iter().for_each(|&candidate| {
                                shortlist.offer(Candidate {
                                    row: part[candidate.row as usize],
                                    ..candidate
                                })
                            });
                            shortlist.settle();
                        }
                        _ => *open = None,
                    }
                });
            }
        }
        let open: Vec<_> =
            blocks.into_iter().flatten().zip(shortlists.into_iter().flatten()).collect();
        Ok(open.into_par_iter().filter_map(|(query, open)| Some((query, open?.finish()))).collect())
    }

    /// Groups of at most `most` positions, each within one chunk of the view's table.
    fn batches(&self, view: &View, mut positions: Vec<u32>, most: usize) -> Vec<Vec<u32>> {
        let chunk_rows = self.gpu.chunk_rows(&view.table);
        let chunk = |&position: &u32| view.rows[position as usize] as usize / chunk_rows;
        positions.sort_by_key(chunk);
        (positions.chunk_by(|a, b| chunk(a) == chunk(b)))
            .flat_map(|together| {
                together.chunks(together.len().div_ceil(together.len().div_ceil(most)))
            })
            .map(<[u32]>::to_vec)
            .collect()
    }
}

/// Steps through `positions` by the golden ratio, so that every prefix samples them evenly even
/// when the file is sorted.
fn scattered(positions: &[u32]) -> Vec<u32> {
    let cycle = positions.len().next_power_of_two();
    let stride = (cycle as f64 * 0.618_034) as usize | 1;
    (0..cycle)
        .filter_map(|step| positions.get(step.wrapping_mul(stride) % cycle).copied())
        .collect()
}

fn with_constants(flags: &[(&str, bool)], body: &str) -> String {
    let flags: String =
        flags.iter().map(|(name, value)| format!("const {name} = {value};\n")).collect();
    format!("const WORKGROUP = {WORKGROUP}u;\n{flags}{body}")
}
