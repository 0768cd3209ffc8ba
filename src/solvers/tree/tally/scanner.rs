//! Hands each slot's entries to a splitter's search, on several threads if the node is large.

use rayon::prelude::*;

use super::{Entry, Lister, Stored, Survey};
use crate::solvers::tree::Sample;
use crate::solvers::tree::columns::{Codes, Columns};

/// Searches every slot that can still vary in a node.
#[derive(Debug, Default)]
pub struct Scanner {
    pub survey: Survey,
    stored: Stored,
    lister: Lister,
    scratch: Vec<f64>,
}

impl Scanner {
    /// What `search` finds in each slot, in slot order, for the `samples` that were just surveyed.
    /// Slots that have stopped varying are dropped from `live`, which sparse columns do without.
    pub fn scan<T: Send>(
        &mut self,
        columns: &Columns,
        live: &mut Vec<u32>,
        samples: &[Sample],
        search: impl Fn(u32, &[Entry], &Survey, &mut Vec<f64>) -> Option<T> + Sync,
    ) -> Vec<(u32, T)> {
        /// Fewer cells than this are not worth sharing among threads.
        const SHARED_CELLS: usize = 1 << 17;
        let Self { survey, stored, lister, scratch } = self;
        let mut cells = samples.len() * live.len();
        if let Codes::Sparse(sparse) = &columns.codes {
            *live = stored.count(sparse, columns.kinds.len(), samples).to_vec();
            live.sort_unstable();
            stored.fill(sparse, live, samples);
            cells = stored.cells.len();
        }
        let look = |lister: &mut Lister, scratch: &mut Vec<f64>, slot: u32| {
            let entries = lister.list(columns, slot, samples, survey, stored);
            (!entries.is_empty()).then(|| (slot, search(slot, entries, survey, scratch)))
        };
        let varying: Vec<_> = if cells < SHARED_CELLS {
            live.iter().filter_map(|&slot| look(lister, scratch, slot)).collect()
        } else {
            let own =
                |(lister, scratch): &mut (Lister, Vec<f64>), &slot| look(lister, scratch, slot);
            live.par_iter().map_init(Default::default, own).flatten_iter().collect()
        };
        live.clear();
        if !matches!(columns.codes, Codes::Sparse(_)) {
            live.extend(varying.iter().map(|&(slot, _)| slot));
        }
        varying.into_iter().filter_map(|(slot, found)| Some((slot, found?))).collect()
    }
}
