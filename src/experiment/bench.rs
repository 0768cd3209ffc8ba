//! Does those of one data set's fits that the store lacks, and stores each as it ends.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use indexmap::IndexMap;
use rayon::prelude::*;

use super::fitter::{Fitter, Split};
use super::sheet::Sheet;
use super::store::{Frame, Key, Store};
use super::tuning::Tuner;
use super::{Candidate, Experiment, Progress};
use crate::base::Result;
use crate::pipeline::Recipe;

/// One data set, ready for candidates.
pub(super) struct Bench<'a> {
    pub experiment: &'a Experiment,
    pub sheet: &'a Sheet,
    pub splits: &'a [Split<'a>],
    pub fitter: Fitter<'a>,
    pub store: &'a Store,
    pub progress: &'a dyn Progress,
}

type Advance<'a> = &'a (dyn Fn(usize) + Sync);

impl Bench<'_> {
    /// Fits `group`: candidates that share work, or one that is tuned.
    pub fn fit(&self, group: &[&Candidate]) -> Result<()> {
        self.progress.start(&self.sheet.summary.name, &group[0].model);
        let (done, each) =
            (AtomicUsize::new(0), work_of_fit(self.fitter.dataset.rows.x.stored_cells()));
        let advance = |fits: usize| {
            done.fetch_add(fits, Relaxed);
            self.progress.advance(fits as u64 * each);
        };
        let test_rows = self.sheet.layout.slots.iter().map(|slot| slot.span.len()).max();
        for part in group.chunks(self.fitter.most_members(test_rows.unwrap_or(1))) {
            let lacking = part.iter().map(|it| self.lacking(it)).collect::<Result<Vec<_>>>()?;
            match part {
                [tuned] if tuned.search.is_some() => self.tune(tuned, &lacking[0], &advance)?,
                _ => self.sweep(part, &lacking, &advance)?,
            }
        }
        let per_fold = group[0].fits_per_fold(self.experiment.evaluation.inner_folds());
        advance((group.len() * self.splits.len() * per_fold).saturating_sub(done.load(Relaxed)));
        Ok(())
    }

    /// For each fold, the key of the candidate's fit if that is still to be done.
    fn lacking(&self, candidate: &Candidate) -> Result<Vec<Option<Key>>> {
        let keys = self.sheet.keys(candidate, self.experiment);
        for &key in &keys {
            if self.store.lasting_failure(key, self.fitter.limit)?.is_some() {
                return Ok(vec![None; keys.len()]);
            }
        }
        Ok(keys.into_iter().map(|key| (!self.store.has(key)).then_some(key)).collect())
    }

    fn sweep(
        &self,
        group: &[&Candidate],
        keys: &[Vec<Option<Key>>],
        advance: Advance<'_>,
    ) -> Result<()> {
        let mut folds_by_members: IndexMap<Vec<usize>, Vec<usize>> = IndexMap::new();
        for (fold, _) in self.splits.iter().enumerate() {
            let members = (0..group.len()).filter(|&member| keys[member][fold].is_some());
            folds_by_members.entry(members.collect()).or_default().push(fold);
        }
        for (members, folds) in folds_by_members.iter().filter(|(members, _)| !members.is_empty()) {
            let recipes: Vec<&Recipe> =
                members.iter().map(|&member| &group[member].recipe).collect();
            let splits: Vec<Split<'_>> = folds.iter().map(|&fold| self.splits[fold]).collect();
            self.fitter.sweep(&recipes, &splits, &|split, answers| {
                let mut frame = Frame::new();
                advance(answers.len());
                for (member, answer) in answers {
                    frame
                        .add(keys[members[member]][folds[split]].expect("it was lacking"), &answer);
                }
                self.store.append(frame)
            })?;
        }
        Ok(())
    }

    fn tune(
        &self,
        candidate: &Candidate,
        keys: &[Option<Key>],
        advance: Advance<'_>,
    ) -> Result<()> {
        let Self { fitter, store, sheet, .. } = self;
        let (evaluation, metric) = (&self.experiment.evaluation, sheet.layout.metrics[0]);
        let search = candidate.search.as_ref().expect("the candidate is tuned");
        let tuner =
            Tuner { fitter, candidate, search, evaluation, metric, store: Some(store), advance };
        let inner_folds = evaluation.inner_folds();
        let at_once = match fitter.limit {
            // A fit can be timed only while no other search takes its cores.
            Some(_) => 1,
            None => fitter.at_once(inner_folds, search.trials() * sheet.summary.rows / inner_folds),
        };
        let lacking: Vec<(usize, Key)> =
            keys.iter().enumerate().filter_map(|(fold, key)| Some((fold, (*key)?))).collect();
        let has_failed = AtomicBool::new(false);
        for wave in lacking.chunks(at_once).take_while(|_| !has_failed.load(Relaxed)) {
            wave.par_iter().try_for_each(|&(fold, key)| {
                let answer = tuner.fit(self.splits[fold], sheet.folds[fold])?;
                has_failed.fetch_or(answer.is_err(), Relaxed);
                advance(1);
                store.put(key, &answer)
            })?;
        }
        Ok(())
    }
}

/// A guess at a fit's cost, good enough to weigh one data set against another.
pub(super) fn work_of_fit(cells: usize) -> u64 {
    1 + cells as u64 / 1024
}
