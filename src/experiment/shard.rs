//! Cuts a plan into shares that separate processes do. The cut depends on the experiment and the
//! sizes of its data alone, so every process finds the same one.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fmt;
use std::num::NonZeroU32;
use std::path::Path;
use std::str::FromStr;

use indexmap::IndexMap;

use super::run::Effort;
use super::sheet::Sheet;
use super::store::{Json, Key, Store};
use super::{Folder, Pending, Plan, PlannedData, Progress};
use crate::base::Result;
use crate::device::Device;
use crate::learners::Blueprint;

/// What a candidate adds to a dearer one with which it shares work, as a share of its own cost.
const SHARED_COST: f64 = 0.2;
/// What any fit takes, in seconds.
const LEAST_SECONDS: f64 = 1e-4;

/// One of several shares of a plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Shard {
    /// Which, from 1.
    pub number: u32,
    /// Of how many.
    pub count: NonZeroU32,
}

impl Shard {
    /// The most shards that a plan can be cut into.
    pub const MOST: u32 = 100_000;

    /// Where the store has what this shard spent on the experiment with this `resolved` text.
    pub(super) fn key(self, resolved: &str) -> Key {
        let settled: Vec<&str> =
            resolved.lines().filter(|it| !it.starts_with("device = ")).collect();
        Key::of((self, settled))
    }
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let read = |(number, count): (&str, &str)| {
            Some(Self { number: number.parse().ok()?, count: count.parse().ok()? })
        };
        let is_sound =
            |it: &Self| (1..=it.count.get()).contains(&it.number) && it.count.get() <= Self::MOST;
        let expected = || {
            format!("expected I/N, such as 2/8, with I from 1 to N and N at most {}", Self::MOST)
        };
        text.split_once('/').and_then(read).filter(is_sound).ok_or_else(expected)
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.number, self.count)
    }
}

/// Who does what. A piece is the candidates that share work, on one fold of one data set.
#[derive(Debug)]
pub(super) struct Deal {
    /// Per candidate: the number of its team, which is those with which it shares work.
    teams: Vec<usize>,
    /// Per data set, team and fold: the shard's number.
    owners: Vec<Vec<Vec<u32>>>,
}

impl Deal {
    /// The dearest piece that is left goes to the shard that has least so far. A team's folds cost
    /// the same, so they are spread evenly even where the estimates are off.
    pub fn new(plan: &Plan<'_>, count: NonZeroU32) -> Self {
        let mut teams: IndexMap<_, Vec<usize>> = IndexMap::new();
        for (group, places) in plan.groups.iter().enumerate() {
            for &place in places {
                teams
                    .entry((group, plan.candidates[place].recipe.learner.work_key()))
                    .or_default()
                    .push(place);
            }
        }
        let inner_folds = plan.experiment.evaluation.inner_folds();
        let microseconds = |data: &PlannedData, places: &[usize]| {
            let each = places.iter().map(|&place| {
                let candidate = plan.candidates[place];
                (LEAST_SECONDS + candidate.recipe.cost(data.size).seconds)
                    * candidate.fits_per_fold(inner_folds) as f64
            });
            let (most, sum) = (each.clone().fold(0.0, f64::max), each.sum::<f64>());
            (1e6 * (most + SHARED_COST * (sum - most))) as u64
        };
        let mut pieces = Vec::new();
        for (index, data) in plan.data.iter().enumerate() {
            pieces.extend(
                teams
                    .values()
                    .enumerate()
                    .map(|(team, it)| (Reverse(microseconds(data, it)), index, team)),
            );
        }
        pieces.sort_unstable();

        let mut loads: BinaryHeap<_> =
            (1..=count.get()).map(|number| Reverse((0_u64, number))).collect();
        let mut owners = vec![vec![Vec::new(); teams.len()]; plan.data.len()];
        for (Reverse(cost), data, team) in pieces {
            for _ in 0..plan.data[data].folds() {
                let Reverse((load, number)) = &mut *loads.peek_mut().expect("there is a shard");
                *load = load.saturating_add(cost);
                owners[data][team].push(*number);
            }
        }
        let mut numbers = vec![0; plan.candidates.len()];
        teams
            .values()
            .enumerate()
            .for_each(|(team, all)| all.iter().for_each(|&it| numbers[it] = team));
        Self { teams: numbers, owners }
    }

    /// The number of the shard that fits this candidate on this fold.
    pub fn owner(&self, data: usize, candidate: usize, fold: usize) -> u32 {
        self.owners[data][self.teams[candidate]][fold]
    }
}

impl Plan<'_> {
    /// How many pairs of a candidate and a fold are the `shard`'s.
    pub(crate) fn share_of(&self, shard: Shard) -> usize {
        let Deal { teams, owners } = Deal::new(self, shard.count);
        let all = owners.iter().flat_map(|of_data| teams.iter().flat_map(|&team| &of_data[team]));
        all.filter(|&&owner| owner == shard.number).count()
    }

    /// Does those of the shard's fits that the store in the folder `out` lacks. It takes no lock, so
    /// all shards may run at once. Returns why any of its candidates failed.
    pub(crate) fn run_shard(
        mut self,
        shard: Shard,
        device: &Device,
        out: &Path,
        progress: &dyn Progress,
    ) -> Result<Vec<String>> {
        let (device, deal) = (&self.budgeted(device)?, Deal::new(&self, shard.count));
        let pending = Pending::new(&self, Some(shard.count))?;
        pending.write(out)?;
        let (store, mut failures) = (&Store::open(&Folder::store_in(out))?, Vec::new());
        self.each_data(|plan, turn| {
            let is_own = |candidate, fold| deal.owner(turn.index, candidate, fold) == shard.number;
            plan.fit(&turn, &is_own, device, store, progress)?;
            for (place, candidate) in plan.candidates.iter().enumerate() {
                let keys =
                    turn.sheet.keys(candidate, plan.experiment, store).into_iter().enumerate();
                let own: Vec<Key> = keys.filter(|it| is_own(place, it.0)).map(|it| it.1).collect();
                if let Some(failure) = Sheet::failure(&own, store)? {
                    failures.push(format!(
                        "{}: {}: {}",
                        turn.sheet.summary.name, candidate.model, failure.message
                    ));
                }
            }
            Ok(())
        })?;
        store.put(shard.key(&pending.resolved), &Json(Effort::of(&self, device)))?;
        Ok(failures)
    }
}
