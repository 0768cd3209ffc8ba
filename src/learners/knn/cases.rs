//! Stored rows, and the search that answers from them.

use std::sync::Arc;

use rayon::prelude::*;

use super::vote::{Rule, Voters};
use crate::base::{Archive, Prediction, Result, View};
use crate::data::Scale;
use crate::device::Device;
use crate::learners::stored_rows::{load_rows, load_target, save_rows, save_target};
use crate::learners::{Examples, Loading, Outputs, Precedent};
use crate::ops::{Metric, Neighbour, NeighbourIndex, Neighbours};

/// No more cases than this are listed for one answer.
const MOST_PRECEDENTS: usize = 100;
/// A case with more columns than this is listed by its number alone.
pub const MOST_SHOWN_COLUMNS: usize = 32;

pub fn save(cases: &Examples, archive: &mut Archive) {
    save_rows(&cases.x, archive);
    save_target(&cases.y, archive);
    archive.put("numbers", cases.numbers.to_vec());
    cases.weights.iter().for_each(|weights| archive.put("weights", weights.to_vec()));
}

pub fn load(archive: &mut Archive, loading: &Loading) -> Result<Examples> {
    let y = load_target(archive, loading)?;
    let sound =
        |all: &[f64]| all.len() == y.rows() && all.iter().all(|&w| w.is_finite() && w > 0.0);
    let weights = archive.has("weights").then(|| archive.take("weights", sound)).transpose()?;
    Ok(Examples {
        schema: loading.schema.clone(),
        x: load_rows(archive, loading, y.rows())?,
        numbers: archive.take("numbers", |all: &[u32]| all.len() == y.rows())?.into(),
        weights: weights.map(Arc::from),
        groups: None,
        scale: Scale::None,
        y,
    })
}

/// Rows that are ready to be searched, and to vote.
#[derive(Debug)]
pub struct Neighbourhood {
    pub rule: Rule,
    index: NeighbourIndex,
    voters: Voters,
}

impl Neighbourhood {
    pub fn new(cases: &Examples, metric: Metric, rule: Rule) -> Self {
        Self {
            rule,
            index: NeighbourIndex::new(&cases.x, metric, rule.k),
            voters: Voters::of(cases),
        }
    }

    /// One prediction for each rule, none of which may want more neighbours than its own.
    pub fn predict_each(
        &self,
        rules: &[Rule],
        device: &Device,
        x: &View,
        outputs: Outputs,
    ) -> Result<Vec<Prediction>> {
        let blank = Prediction::blank(x.len(), self.voters.y.classes(), outputs.probabilities);
        let mut predictions = vec![blank; rules.len()];
        self.search(device, x, |first, near| {
            (predictions.par_iter_mut().zip(rules))
                .for_each(|(prediction, &rule)| self.voters.tally(rule, near, first, prediction));
        })?;
        Ok(predictions)
    }

    pub fn predict(&self, device: &Device, x: &View, outputs: Outputs) -> Result<Prediction> {
        Ok(self.predict_each(&[self.rule], device, x, outputs)?.remove(0))
    }

    /// Each row's neighbours. `cases` are its own rows, as the user knows them.
    pub fn precedents(
        &self,
        cases: &Examples,
        device: &Device,
        x: &View,
    ) -> Result<Vec<Vec<Precedent>>> {
        let columns = &cases.schema.columns;
        let precedent = |&Neighbour { distance, row }: &Neighbour| {
            let (row, named) = (row as usize, columns.iter().enumerate());
            let cells =
                named.map(|(at, it)| format!("{}={}", it.name, it.words(cases.x.row(row).get(at))));
            Precedent {
                number: cases.numbers[row] as usize + 1,
                distance,
                outcome: cases.y.get(row),
                cells: (columns.len() <= MOST_SHOWN_COLUMNS)
                    .then(|| cells.collect::<Vec<_>>().join("; ")),
            }
        };
        let mut all = Vec::new();
        self.search(device, x, |_, near| {
            let listed =
                |query| near.of(query).iter().take(MOST_PRECEDENTS).map(precedent).collect();
            all.par_extend((0..near.queries()).into_par_iter().map(listed));
        })?;
        Ok(all)
    }

    /// Queries go in blocks, so that their lists stay small however large k is. `visit` also gets
    /// the place of each block's first.
    fn search(
        &self,
        device: &Device,
        x: &View,
        mut visit: impl FnMut(usize, &Neighbours),
    ) -> Result<()> {
        const LIST_BYTES: u64 = 64 << 20;
        let list_bytes = LIST_BYTES.min(device.memory() / 8) as usize;
        let block =
            (list_bytes / (self.rule.k * size_of::<Neighbour>())).max(rayon::current_num_threads());
        for first in (0..x.len()).step_by(block) {
            visit(first, &self.index.search(device, &x.select(first..x.len().min(first + block)))?);
        }
        Ok(())
    }
}
