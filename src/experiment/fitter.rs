//! Fits recipes that share work on many splits, a wave of splits at a time.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use rayon::prelude::*;

use super::fit::{Answer, Facts, Failure, Fit};
use super::scoring::answer_bytes;
use crate::base::split::Folds;
use crate::base::{Error, Prediction, Result, Table, Target, View, lock, on_pool, picked};
use crate::data::Dataset;
use crate::device::Device;
use crate::learners::{Blueprint, Context, Examples, Fitted, Fold, Outputs, Size};
use crate::pipeline::Recipe;
use crate::solvers::{LossCurve, Watcher};

/// The most that one fold's answers take. It does not follow the memory bound, because a cut may move
/// a warm start and so a score's last digits.
pub(super) const ANSWER_BYTES: usize = 1 << 29;

/// Rows to fit and rows to test.
#[derive(Clone, Copy)]
pub(super) struct Split<'a> {
    pub folds: &'a Folds,
    pub fold: usize,
    /// The rows that `folds` number, if they split only some.
    pub among: Option<&'a [u32]>,
    pub seed: u64,
}

impl Split<'_> {
    pub fn train(&self) -> Vec<u32> {
        let mut rows = self.folds.train(self.fold);
        if let Some(among) = self.among {
            rows.iter_mut().for_each(|row| *row = among[*row as usize]);
        }
        rows
    }

    pub fn test(&self) -> Arc<[u32]> {
        let rows = self.folds.test(self.fold);
        match self.among {
            Some(among) => picked(among, rows),
            None => rows.clone(),
        }
    }
}

/// Groups the places of recipes by learner, preparation and the learner's own key.
pub(super) fn share_work<'a>(
    recipes: impl IntoIterator<Item = (usize, &'a Recipe)>,
) -> Vec<Vec<usize>> {
    let (mut groups, mut places) = (Vec::<Vec<usize>>::new(), HashMap::new());
    for (index, recipe) in recipes {
        let key = recipe.share_key();
        let place = key.map_or(groups.len(), |key| *places.entry(key).or_insert(groups.len()));
        if place == groups.len() {
            groups.push(Vec::new());
        }
        groups[place].push(index);
    }
    groups
}

/// Takes a split's place and some recipes' places with their answers on it. Answers that come in
/// one call must be kept together or not at all. An error ends the sweep.
pub(super) type Deliver<'a> = &'a (dyn Fn(usize, Vec<(usize, Answer)>) -> Result<()> + Sync);

/// What the fits on one data set have in common.
#[derive(Clone)]
pub(super) struct Fitter<'a> {
    pub dataset: &'a Dataset,
    /// The table of the test rows.
    pub tested: &'a Arc<Table>,
    pub outputs: Outputs,
    /// The `fit_timeout`.
    pub limit: Option<Duration>,
    pub device: Device,
    pub watcher: Watcher,
}

impl Fitter<'_> {
    /// Fits `recipes`, which share work, on each split. One that fails sits out the later waves.
    pub fn sweep(
        &self,
        recipes: &[&Recipe],
        splits: &[Split<'_>],
        deliver: Deliver<'_>,
    ) -> Result<()> {
        let has_failed: Vec<AtomicBool> = recipes.iter().map(|_| false.into()).collect();
        let deliver = |split: usize, answers: Vec<(usize, Answer)>| {
            for (member, _) in answers.iter().filter(|(_, answer)| answer.is_err()) {
                has_failed[*member].store(true, Relaxed);
            }
            deliver(split, answers)
        };
        for (member, recipe) in recipes.iter().enumerate() {
            if let Err(error) = recipe.check_task(&self.dataset.schema) {
                deliver(0, vec![(member, Err(error.into()))])?;
            }
        }
        let is_alive = |member: &usize| !has_failed[*member].load(Relaxed);
        let sweep = Sweep { fitter: self, recipes, splits, deliver: &deliver };
        let places: Vec<usize> = (0..splits.len()).collect();
        let test_rows = splits.first().map_or(0, |it| it.folds.test(it.fold).len());
        for wave in places.chunks(self.at_once(recipes, 1, recipes.len() * test_rows)) {
            let members: Vec<usize> = (0..recipes.len()).filter(is_alive).collect();
            if members.is_empty() {
                break;
            }
            // Fits that run together share cores and work, so only one that is late alone is at fault.
            let was_alone = members.len() * wave.len() == 1;
            for (split, member) in sweep.wave(&members, wave)? {
                if is_alive(&member) && (was_alone || !sweep.wave(&[member], &[split])?.is_empty())
                {
                    let limit = self.limit.expect("only a limit makes a fit late");
                    deliver(split, vec![(member, Err(Failure::timed_out(limit)))])?;
                }
            }
        }
        Ok(())
    }

    /// How many jobs of `folds` folds each keep the cores or a GPU busy, but leave half of the memory
    /// to caches, when each fold fits `recipes` and has `answers` rows answered.
    pub fn at_once(&self, recipes: &[&Recipe], folds: usize, answers: usize) -> usize {
        const CELLS_PER_WAVE: usize = 1 << 24;
        const MOST_FOLDS: usize = 256;
        let (table, y) = (&self.dataset.rows.x, &self.dataset.rows.y);
        let cells = table.stored_cells().max(table.rows());
        let size = Size::of(self.dataset, table.rows());
        let fit = recipes.iter().map(|it| it.cost(size).bytes()).fold(1.0, f64::max);
        let scores = 8 * y.classes() * answers / recipes.len().max(1);
        let job = folds as f64
            * (fit + (scores + 2 * answers * answer_bytes(y.classes(), self.outputs)) as f64);
        let busy = (CELLS_PER_WAVE / cells).min(MOST_FOLDS).max(rayon::current_num_threads());
        ((self.device.memory() as f64 / 2.0 / job) as usize).clamp(1, busy)
    }

    /// How many recipes' answers for `rows` rows may be held at once.
    pub fn most_members(&self, rows: usize) -> usize {
        (ANSWER_BYTES / (rows * answer_bytes(self.dataset.rows.y.classes(), self.outputs))).max(1)
    }

    /// The rows of `split` as a recipe takes them.
    fn fold(&self, split: &Split<'_>, device: &Device) -> Fold {
        let Dataset { schema, rows, .. } = self.dataset;
        let (device, watcher) = (device.clone(), self.watcher.clone());
        Fold {
            context: Context { device, seed: split.seed, watcher },
            train: Examples::of(schema, rows, split.train()),
            test: View::unencoded(self.tested.clone(), split.test()),
        }
    }

    /// Refuses a prediction that could not be scored.
    fn check(&self, prediction: &Prediction, rows: usize) -> Result<()> {
        prediction.check_finite()?;
        let is_as_asked = match (&self.dataset.rows.y, prediction) {
            (Target::Values(_), Prediction::Values(_)) => true,
            (Target::Classes { count, .. }, Prediction::Classes { labels, probabilities }) => {
                let has_each_class =
                    probabilities.as_ref().is_some_and(|it| it.dim() == (rows, *count));
                labels.iter().all(|&label| (label as usize) < *count)
                    && (has_each_class || !self.outputs.probabilities)
            }
            _ => false,
        };
        match is_as_asked && prediction.rows() == rows {
            true => Ok(()),
            false => Err(Error::failed("the learner did not answer what it was asked")),
        }
    }
}

struct Sweep<'a> {
    fitter: &'a Fitter<'a>,
    recipes: &'a [&'a Recipe],
    splits: &'a [Split<'a>],
    deliver: Deliver<'a>,
}

/// How one split of a wave stands.
struct Tally {
    is_answered: Vec<bool>,
    unanswered: usize,
    /// Answers that are not yet delivered.
    held: Vec<(usize, Answer)>,
}

impl Sweep<'_> {
    /// Fits `members` on the splits of `wave` together, and returns the pairs that ran out of time.
    fn wave(&self, members: &[usize], wave: &[usize]) -> Result<Vec<(usize, usize)>> {
        let Self { fitter, recipes, splits, deliver } = *self;
        fitter.device.stop().check()?;
        let (start, stop) = (Instant::now(), fitter.device.stop().within(fitter.limit));
        let device = fitter.device.for_job().until(&stop);
        let folds: Vec<Fold> =
            wave.par_iter().map(|&it| fitter.fold(&splits[it], &device)).collect();
        let preparing = start.elapsed().as_secs_f64() / (members.len() * wave.len()) as f64;

        let recipes: Vec<&Recipe> = members.iter().map(|&it| recipes[it]).collect();
        // A run that resumed half-way along a chain of warm starts would end elsewhere.
        let is_chained = recipes.iter().any(|it| it.learner.solver_tolerance() > 0.0);
        let tally = |_| Tally {
            is_answered: vec![false; members.len()],
            unanswered: members.len(),
            held: Vec::new(),
        };
        let tallies: Vec<Mutex<Tally>> = wave.iter().map(tally).map(Mutex::new).collect();
        let undelivered = OnceLock::new();
        let sink = |fold: usize, member: usize, result: Result<Fitted>| {
            let is_late = match &result {
                Ok(Fitted { seconds, .. }) => fitter
                    .limit
                    .is_some_and(|limit| seconds.fit + seconds.predict > limit.as_secs_f64()),
                Err(_) => stop.has_fired(),
            };
            if is_late {
                return;
            }
            stop.renew();
            let answer = result.map_err(Failure::from).and_then(|fitted| {
                fitter.check(&fitted.prediction, folds[fold].test.len())?;
                Ok(kept(fitted, preparing, members.len(), &device))
            });
            let mut tally = lock(&tallies[fold]);
            tally.is_answered[member] = true;
            tally.unanswered -= 1;
            tally.held.push((members[member], answer));
            if (!is_chained || tally.unanswered == 0)
                && let Err(error) = deliver(wave[fold], std::mem::take(&mut tally.held))
            {
                undelivered.get_or_init(|| error);
                stop.request();
            }
        };
        stop.renew();
        // A defect in one learner must not cost the user the other models' hours.
        let sweep = || on_pool(|| Recipe::sweep_all(&recipes, &folds, fitter.outputs, &sink));
        let has_time_run_out =
            catch_unwind(AssertUnwindSafe(sweep)).is_ok() && fitter.limit.is_some();
        undelivered.into_inner().map_or(Ok(()), Err)?;
        fitter.device.stop().check()?;

        let mut late = Vec::new();
        for (tally, &split) in tallies.iter().zip(wave) {
            let Tally { is_answered, held, .. } = &mut *lock(tally);
            for (&member, _) in
                members.iter().zip(is_answered).filter(|(_, is_answered)| !**is_answered)
            {
                if has_time_run_out {
                    late.push((split, member));
                } else {
                    let message =
                        format!("{} stopped on an internal error", recipes[0].learner.name());
                    held.push((member, Err(Error::failed(message).into())));
                }
            }
            if !held.is_empty() {
                deliver(split, std::mem::take(held))?;
            }
        }
        Ok(late)
    }
}

fn kept(fitted: Fitted, preparing: f64, shared_by: usize, device: &Device) -> Fit {
    let Fitted { prediction, mut seconds, unconverged, mut curves, importances } = fitted;
    seconds.fit += preparing;
    // JSON has no way to write the losses of a fit that has diverged.
    for LossCurve { training, validation, .. } in &mut curves {
        for losses in [training, validation] {
            losses.truncate(losses.iter().take_while(|loss| loss.is_finite()).count());
        }
    }
    const MOST_IMPORTANCES: usize = 64;
    let mut importances: Vec<_> =
        importances.into_iter().enumerate().filter(|it| it.1 > 0.0).collect();
    importances.sort_by(|a, b| b.1.total_cmp(&a.1));
    importances.truncate(MOST_IMPORTANCES);
    let device = device.used();
    Fit {
        prediction,
        facts: Facts { seconds, unconverged, curves, importances, shared_by, device, search: None },
    }
}
