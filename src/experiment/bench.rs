//! Does those of one data set's fits that the store lacks, and stores each as it ends.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use indexmap::IndexMap;
use rayon::prelude::*;

use super::fitter::{Fitter, Split};
use super::sheet::Sheet;
use super::store::{Frame, Key, Store};
use super::tuning::Tuner;
use super::{Candidate, Experiment, Progress};
use crate::base::{Error, Result};
use crate::device::Device;
use crate::learners::{Blueprint, Size};
use crate::pipeline::Recipe;

/// One data set, ready for candidates.
pub(super) struct Bench<'a> {
    pub experiment: &'a Experiment,
    pub candidates: &'a [&'a Candidate],
    /// Whether this process is to fit a candidate, by its place, on a fold.
    pub is_own: &'a (dyn Fn(usize, usize) -> bool + Sync),
    pub sheet: &'a Sheet,
    pub splits: &'a [Split<'a>],
    pub fitter: Fitter<'a>,
    pub store: &'a Store,
    pub progress: &'a dyn Progress,
}

type Advance<'a> = &'a (dyn Fn(usize) + Sync);

impl Bench<'_> {
    /// Fits each of `groups`. While a GPU works on those that suit it, the cores take the others.
    pub fn fit_all(&self, groups: &[Vec<usize>]) -> Result<()> {
        let (device, data) = (&self.fitter.device, self.fitter.dataset);
        let cost = |group: &Vec<usize>| {
            self.candidates[group[0]].recipe.cost(Size::of(data, data.rows.y.rows()))
        };
        let (for_gpu, for_cpu): (Vec<_>, Vec<_>) = groups.iter().partition(|it| cost(it).suits_gpu);
        let seconds: f64 = for_gpu.iter().map(|group| cost(group).seconds).sum();
        // A fit can be timed only while no other takes its cores.
        let overlaps = self.fitter.limit.is_none()
            && !(for_gpu.is_empty() || for_cpu.is_empty())
            && groups.iter().all(|group| cost(group).bytes() < device.memory() as f64 / 2.0)
            && device
                .for_group(self.splits.len())
                .expects_gpu(seconds / rayon::current_num_threads() as f64);
        if !overlaps {
            return groups.iter().try_for_each(|group| self.on(device).fit(group));
        }
        // The threads that wait for the GPU must not be those of the cores' own work.
        let waiters =
            rayon::ThreadPoolBuilder::new().num_threads(rayon::current_num_threads()).build();
        let waiters =
            waiters.map_err(|cause| Error::failed(format!("cannot start threads: {cause}")))?;
        let (stop, failure) = (device.stop().within(None), OnceLock::new());
        let half = device.within(device.memory() / 2).until(&stop);
        let lane = |groups: &[&Vec<usize>]| {
            if let Err(error) = groups.iter().try_for_each(|group| self.on(&half).fit(group)) {
                failure.get_or_init(|| error);
                stop.request();
            }
        };
        waiters.in_place_scope(|scope| {
            scope.spawn(|_| lane(&for_gpu));
            lane(&for_cpu);
        });
        failure.into_inner().map_or(Ok(()), Err)
    }

    /// The bench for one group of fits.
    fn on(&self, device: &Device) -> Self {
        let device = device.for_group(self.splits.len());
        Self { fitter: Fitter { device, ..self.fitter.clone() }, ..*self }
    }

    /// Fits the candidates at these `places`: some that share work, or one that is tuned.
    fn fit(&self, places: &[usize]) -> Result<()> {
        let group: Vec<&Candidate> = places.iter().map(|&place| self.candidates[place]).collect();
        self.progress.start(&self.sheet.summary.name, &group[0].model);
        let (done, each) =
            (AtomicUsize::new(0), work_of_fit(self.fitter.dataset.rows.x.stored_cells()));
        let advance = |fits: usize| {
            done.fetch_add(fits, Relaxed);
            self.progress.advance(fits as u64 * each);
        };
        let test_rows = self.sheet.layout.slots.iter().map(|slot| slot.span.len()).max();
        let most = self.fitter.most_members(test_rows.unwrap_or(1));
        for (part, places) in group.chunks(most).zip(places.chunks(most)) {
            let lacking = places.iter().map(|&it| self.lacking(it)).collect::<Result<Vec<_>>>()?;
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
    fn lacking(&self, place: usize) -> Result<Vec<Option<Key>>> {
        let keys = self.sheet.keys(self.candidates[place], self.experiment, self.store);
        for &key in &keys {
            if self.store.lasting_failure(key, self.fitter.limit)?.is_some() {
                return Ok(vec![None; keys.len()]);
            }
        }
        let is_lacking = |fold, key| (self.is_own)(place, fold) && !self.store.has(key);
        Ok((0..).zip(keys).map(|(fold, key)| is_lacking(fold, key).then_some(key)).collect())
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
        let inner_folds = evaluation.inner_folds();
        let answers = search.trials() * sheet.summary.rows / inner_folds;
        let at_once = match fitter.limit {
            // A fit can be timed only while no other search takes its cores.
            Some(_) => 1,
            None => fitter.at_once(&[&candidate.recipe], inner_folds, answers).min(keys.len()),
        };
        let device = fitter.device.within(fitter.device.memory() / at_once as u64);
        let device = device.for_group(keys.len() * candidate.fits_per_fold(inner_folds));
        let fitter = &Fitter { device, ..fitter.clone() };
        let tuner =
            Tuner { fitter, candidate, search, evaluation, metric, store: Some(store), advance };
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
