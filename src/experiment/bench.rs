//! Puts candidates through one data set's folds, a wave of folds at a time.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use rand::RngExt;
use rayon::prelude::*;

use super::results::to_json;
use super::scoring::{Answers, Layout};
use super::{Candidate, Entry, Group, Plan, Progress, Status, baseline};
use crate::base::split::Folds;
use crate::base::{Error, Result, Task, View, random};
use crate::data::Dataset;
use crate::device::Device;
use crate::learners::{AnyLearner, Context, Fitted, Fold, Seconds};

/// One data set, ready for candidates.
pub(super) struct Bench<'a> {
    pub plan: &'a Plan<'a>,
    pub name: &'a str,
    pub dataset: &'a Dataset,
    pub repeats: &'a [Folds],
    pub layout: Layout<'a>,
    pub progress: &'a dyn Progress,
}

impl Bench<'_> {
    fn train_rows(&self, index: usize) -> Vec<u32> {
        let slot = &self.layout.slots[index];
        self.repeats[slot.repeat].train(slot.fold)
    }

    pub fn baseline(&self) -> Answers {
        let answers = Mutex::new(self.layout.blank());
        self.layout.slots.par_iter().enumerate().for_each(|(index, slot)| {
            let (data, train) = (&self.dataset.rows, self.train_rows(index));
            let prediction = baseline::predict(data, &train, slot.span.len(), self.layout.outputs);
            let fitted = Fitted::new(prediction, Seconds::default());
            lock(&answers).put(&self.layout, index, Ok(fitted));
        });
        answers.into_inner().unwrap_or_else(PoisonError::into_inner)
    }

    /// `group`, cut where all its members' answers would be too much to hold at once.
    pub fn parts(&self, group: &Group) -> Vec<Group> {
        // Not the memory bound, because a cut may move a warm start and so a score's last digits.
        const ANSWER_BYTES: usize = 1 << 30;
        let each = self.layout.rows.len() * self.layout.answer_bytes();
        let preparation = &group.preparation;
        (group.members.chunks((ANSWER_BYTES / each).max(1)))
            .map(|members| Group { preparation: preparation.clone(), members: members.to_vec() })
            .collect()
    }

    /// The answers of each member of `group`. One that fails sits out the later waves.
    pub fn sweep(&self, group: &Group, device: &Device) -> Vec<Answers> {
        let member = |&index: &usize| self.plan.candidates[index];
        let members: Vec<&Candidate> = group.members.iter().map(member).collect();
        self.progress.start(self.name, &members[0].model);
        let answers: Vec<_> = members.iter().map(|_| Mutex::new(self.layout.blank())).collect();
        let indices: Vec<usize> = (0..self.layout.slots.len()).collect();
        for wave in indices.chunks(self.wave_size(members.len(), device.memory())) {
            let alive: Vec<_> = (members.iter().zip(&answers))
                .filter(|(_, answers)| lock(answers).failure.is_none())
                .map(|(member, answers)| (&*member.recipe.learner, answers))
                .collect();
            self.advance((members.len() - alive.len()) * wave.len());
            if alive.is_empty() {
                continue;
            }
            let start = Instant::now();
            let task = members[0].recipe.check_task(&self.dataset.schema);
            let prepare = |&index| task.clone().and_then(|()| self.fold(group, index, device));
            let folds: Vec<Result<Fold>> = wave.par_iter().map(prepare).collect();
            match folds.into_iter().zip(wave).map(|(it, &at)| it.map_err(|e| (at, e))).collect() {
                Ok::<Vec<Fold>, _>(folds) => {
                    self.fit_wave(&alive, wave, &folds, start.elapsed().as_secs_f64());
                }
                Err((index, error)) => {
                    for (_, answers) in &alive {
                        lock(answers).put(&self.layout, index, Err(error.clone()));
                    }
                    self.advance(alive.len() * wave.len());
                }
            }
        }
        answers.into_iter().map(|it| it.into_inner().unwrap_or_else(|it| it.into_inner())).collect()
    }

    /// As many folds as keep the cores or a GPU busy, but no more than fit in memory.
    fn wave_size(&self, members: usize, memory: u64) -> usize {
        const CELLS_PER_WAVE: usize = 1 << 24;
        const MOST_FOLDS: usize = 256;
        /// A training row's number, outcome, weight and group.
        const ROW_BYTES: usize = 24;
        let table = &self.dataset.rows.x;
        let cells = table.stored_cells().max(table.rows());
        let test_rows = self.layout.rows.len().div_ceil(self.layout.slots.len());
        // A learner may well keep a packed copy of each fold's cells.
        let fold_bytes = cells * size_of::<f32>()
            + table.rows() * ROW_BYTES
            + members * test_rows * self.layout.answer_bytes();
        let busy = (CELLS_PER_WAVE / cells).min(MOST_FOLDS).max(rayon::current_num_threads());
        (memory / fold_bytes as u64).clamp(1, busy as u64) as usize
    }

    fn fold(&self, group: &Group, index: usize, device: &Device) -> Result<Fold> {
        let (Dataset { schema, rows, .. }, slot) = (self.dataset, &self.layout.slots[index]);
        let train = group.preparation.examples(schema, rows, self.train_rows(index))?;
        let test = View {
            table: self.layout.tested.x.clone(),
            rows: self.repeats[slot.repeat].test(slot.fold).clone(),
            encoding: train.x.encoding.clone(),
        };
        let seed = random::stream(self.plan.experiment.seed, "fit", index as u64).random();
        let context = Context { device: device.clone(), seed, watcher: self.progress.watcher() };
        Ok(Fold { context, train, test })
    }

    fn fit_wave(
        &self,
        members: &[(&dyn AnyLearner, &Mutex<Answers>)],
        wave: &[usize],
        folds: &[Fold],
        preparing: f64,
    ) {
        let learners: Vec<&dyn AnyLearner> = members.iter().map(|member| member.0).collect();
        let sink = |fold: usize, member: usize, mut result: Result<Fitted>| {
            if let Ok(fitted) = &mut result {
                fitted.seconds.fit += preparing / (members.len() * wave.len()) as f64;
            }
            lock(members[member].1).put(&self.layout, wave[fold], result);
            self.advance(1);
        };
        // A defect in one learner must not cost the user the other models' hours.
        let sweep = || learners[0].sweep(&learners, folds, self.layout.outputs, &sink);
        let _ = catch_unwind(AssertUnwindSafe(sweep));
        for (learner, answers) in members {
            let mut answers = lock(answers);
            let unanswered = wave.iter().find(|&&index| !answers.has(index));
            if let (Some(&index), None) = (unanswered, &answers.failure) {
                let error =
                    Error::failed(format!("{} stopped on an internal error", learner.name()));
                answers.put(&self.layout, index, Err(error));
            }
        }
    }

    fn advance(&self, fits: usize) {
        self.progress.advance(fits as u64 * work_of_fit(self.dataset.rows.x.stored_cells()));
    }

    /// The result of the plan's candidate `member`, or of the baseline.
    pub fn entry(
        &self,
        member: Option<usize>,
        answers: &Answers,
        device: &Device,
        shared_by: usize,
    ) -> Entry {
        let candidate = member.map(|member| self.plan.candidates[member]);
        let folds = self.layout.fold_scores(answers);
        let (status, metrics) = match answers.failure {
            None if answers.unconverged.is_some() => {
                (Status::Unconverged, self.layout.spreads(answers, &folds))
            }
            None => (Status::Ok, self.layout.spreads(answers, &folds)),
            Some(_) => (Status::Failed, Vec::new()),
        };
        let baseline = match self.dataset.rows.y.task() {
            Task::Classification => "majority",
            Task::Regression => "mean",
        };
        Entry {
            data: self.name.into(),
            model: candidate.map_or("baseline", |it| &it.model).into(),
            candidate: member.map_or(0, |member| member + 1),
            learner: candidate.map_or(baseline, |it| it.recipe.learner.name()).into(),
            params: candidate.map(|it| to_json(&it.params)).unwrap_or_default(),
            settings: candidate.map(|it| to_json(&it.recipe.settings())).unwrap_or_default(),
            status,
            error: answers.failure.as_ref().map(|(_, error)| error.to_string()),
            warning: answers.unconverged.clone().map(|(_, reason)| reason),
            metrics,
            seconds: Seconds {
                fit: folds.iter().map(|fold| fold.seconds.fit).sum(),
                predict: folds.iter().map(|fold| fold.seconds.predict).sum(),
            },
            shared_by,
            device: device.used(),
            folds,
        }
    }
}

/// A learner's panic may poison a lock, and is then reported as that candidate's failure.
fn lock(answers: &Mutex<Answers>) -> MutexGuard<'_, Answers> {
    answers.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A guess at a fit's cost, good enough to weigh one data set against another.
pub(super) fn work_of_fit(cells: usize) -> u64 {
    1 + cells as u64 / 1024
}
