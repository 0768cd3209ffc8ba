//! Scores what shards, or a run that was cut short, have left in a folder, or says what is missing.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::num::NonZeroU32;
use std::path::Path;
use std::time::Duration;

use super::fit::Failure;
use super::run::{Effort, Scored, Turn};
use super::shard::Deal;
use super::sheet::Sheet;
use super::store::{Json, Store};
use super::{Folder, Pending, Plan, Shard, Summary};
use crate::base::{Error, Result, counted, ranges};
use crate::device::Device;

/// Some fits of one model on one data set that are not done.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Missing {
    /// The data set's name.
    pub data: String,
    /// The model's name.
    pub model: String,
    /// The shard whose they are, if the plan is cut.
    pub shard: Option<Shard>,
    /// The folds, each as its repeat and its number, from 1.
    pub folds: BTreeSet<(usize, usize)>,
    /// How many pairs of a candidate and a fold they are.
    pub fits: usize,
}

impl fmt::Display for Missing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (folds, is_repeated) =
            (Vec::from_iter(self.folds.iter()), self.folds.iter().any(|it| it.0 > 1));
        let of_repeat = |folds: &[&(usize, usize)]| {
            let numbers: Vec<u32> = folds.iter().map(|it| it.1 as u32).collect();
            let repeat =
                if is_repeated { format!(" of repeat {}", folds[0].0) } else { String::new() };
            format!("fold {}{repeat}", ranges(&numbers))
        };
        let places: Vec<String> = folds.chunk_by(|a, b| a.0 == b.0).map(of_repeat).collect();
        if let Some(shard) = self.shard {
            write!(f, "shard {shard}: ")?;
        }
        write!(
            f,
            "{} of {} on {}, in {}",
            counted(self.fits, "fit"),
            self.model,
            self.data,
            places.join("; ")
        )
    }
}

impl Plan<'_> {
    /// The fits that the store in the folder `out` lacks, if the plan is cut into so many `shards`.
    pub(super) fn missing(mut self, out: &Path, shards: NonZeroU32) -> Result<Vec<Missing>> {
        let (store, deal) = (Store::open(&Folder::store_in(out))?, Deal::new(&self, shards));
        let mut missing = Vec::new();
        self.each_data(|plan, mut turn| {
            missing.extend(plan.lacks(&mut turn, &store, &deal, Some(shards))?);
            Ok(())
        })?;
        Ok(missing)
    }

    /// Scores the `pending` run of this plan from the store in `folder`, and stages its predictions.
    /// If fits are missing, the error lists them.
    pub(crate) fn merge(mut self, folder: &Folder, pending: &Pending) -> Result<Summary> {
        let (store, count) = (Store::open(&Folder::store_in(folder.path()))?, pending.count());
        let (deal, mut scored, mut missing) =
            (Deal::new(&self, count), Scored::default(), Vec::new());
        self.each_data(|plan, mut turn| {
            missing.extend(plan.lacks(&mut turn, &store, &deal, pending.shards)?);
            turn.note_scoring(&());
            if missing.is_empty() { scored.add(plan, &turn, &store, folder) } else { Ok(()) }
        })?;
        if !missing.is_empty() {
            missing.sort_by_key(|it| it.shard);
            let fits = counted(missing.iter().map(|it| it.fits).sum(), "fit");
            let remedy = if pending.shards.is_some() { "those shards" } else { "the experiment" };
            let lines: String = missing.iter().map(|it| format!("\n  {it}")).collect();
            return Err(Error::failed(format!(
                "{} still lacks {fits}; run {remedy} again:{lines}",
                folder.path().display()
            )));
        }
        // The shards ran side by side, and the merge after them.
        let (device, mut longest) = (Device::cpu(), 0.0_f64);
        let mut effort = Effort::of(&self, &device);
        for number in 1..=count.get() {
            if let Some(Json::<Effort>(own)) =
                store.get(Shard { number, count }.key(&pending.resolved))?
            {
                longest = longest.max(own.seconds.total);
                effort.gpu += own.gpu;
                effort.fallback = effort.fallback.or(own.fallback);
            }
        }
        effort.seconds.total += longest;
        Ok(scored.summary(&self, effort, &device))
    }

    /// A candidate that has failed lacks nothing, unless the cause was a lost GPU or a shorter `fit_timeout`.
    fn lacks(
        &self,
        turn: &mut Turn<'_>,
        store: &Store,
        deal: &Deal,
        shards: Option<NonZeroU32>,
    ) -> Result<Vec<Missing>> {
        turn.sheet.takes_any_device = true;
        let (sheet, mut found) = (&turn.sheet, BTreeMap::new());
        let tables = self.experiment.models.iter().enumerate();
        let candidates = tables
            .flat_map(|(number, table)| table.candidates.iter().map(move |it| (number, table, it)));
        for (place, (number, table, candidate)) in candidates.enumerate() {
            let keys = sheet.keys(candidate, self.experiment, store);
            let limit = self.experiment.time_limit().unwrap_or(Duration::MAX);
            let is_final =
                |it: Failure| !it.is_of_gpu && it.exceeded.is_none_or(|own| own >= limit);
            if Sheet::failure(&keys, store)?.is_some_and(is_final) {
                continue;
            }
            for (fold, slot) in
                sheet.layout.slots.iter().enumerate().filter(|it| !store.has(keys[it.0]))
            {
                let shard = shards
                    .map(|count| Shard { number: deal.owner(turn.index, place, fold), count });
                let missing = found.entry((number, shard)).or_insert_with(|| Missing {
                    data: sheet.summary.name.clone(),
                    model: table.label.clone(),
                    shard,
                    folds: BTreeSet::new(),
                    fits: 0,
                });
                missing.folds.insert((slot.repeat + 1, slot.fold + 1));
                missing.fits += 1;
            }
        }
        Ok(found.into_values().collect())
    }
}
