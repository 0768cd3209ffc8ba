//! The search with no filter: for a handful of queries, for very large `k`, and as a last resort.

use rayon::prelude::*;

use super::Neighbour;
use super::shortlist::Goal;
use crate::base::View;

/// Rows are taken in blocks of about this many cells, which a batch of queries shares in the cache.
const BLOCK_CELLS: usize = 32 << 10;
const BATCH: usize = 16;

pub fn search(goal: &Goal, queries: &View) -> Vec<Vec<Neighbour>> {
    let table = &goal.rows.table;
    let block = (BLOCK_CELLS / (table.stored_cells() / table.rows()).max(1)).clamp(8, 1024);
    let batch = queries.len().div_ceil(rayon::current_num_threads()).clamp(1, BATCH);
    let mut found = vec![Vec::new(); queries.len()];
    found.par_chunks_mut(batch).enumerate().for_each(|(number, lists)| {
        for first in (0..goal.rows.len()).step_by(block) {
            let rows = first as u32..goal.rows.len().min(first + block) as u32;
            for (index, near) in lists.iter_mut().enumerate() {
                let old = near.len();
                near.extend(rows.clone().map(|row| Neighbour { distance: 0.0, row }));
                goal.measure(queries.row(number * batch + index), &mut near[old..]);
                if near.len() > 4 * goal.k {
                    goal.keep_nearest(near);
                }
            }
        }
        lists.iter_mut().for_each(|near| *near = goal.conclude(std::mem::take(near)));
    });
    found
}
