//! The `tune`, `search` and `budget` keys of a `[[model]]` table.

use std::fmt;
use std::num::NonZeroUsize;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toml::Table;

use super::axes::{Axes, COARSE_STEPS, MOST_POINTS, Written};
use crate::base::{Result, random};
use crate::pipeline::keys::{self, Fault};
use crate::solvers::search::{self, Point, Trial};

/// The values of a range that is searched at random or genetically: too close for any score to tell
/// them from a continuum.
const FINE_STEPS: usize = 101;
const DEFAULT_BUDGET: usize = 30;

/// How the settings in `tune` are searched.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Strategy {
    /// Every combination.
    Grid,
    /// Combinations drawn at random.
    Random,
    /// Combinations bred from the best so far, by selection, crossover and mutation.
    Genetic,
}

impl fmt::Display for Strategy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub(super) struct SearchKeys {
    /// How `tune` is searched: `grid`, or `random` if there is a `budget`.
    search: Option<Strategy>,
    /// The most combinations that `tune` tries in each fold: 30 by default, or a whole grid.
    budget: Option<NonZeroUsize>,
}

/// A search for the best values of some settings.
#[derive(Debug)]
pub(super) struct Search {
    pub axes: Axes,
    pub strategy: Strategy,
    budget: Option<NonZeroUsize>,
}

impl SearchKeys {
    pub fn take(table: &mut Table) -> Result<Self, Fault> {
        keys::read(
            ["search", "budget"].into_iter().filter_map(|key| table.remove_entry(key)).collect(),
        )
    }

    /// The search of `tune`, for `learner` with the settings of `base`.
    pub fn search(
        self,
        tune: Written,
        learner: &str,
        base: &Table,
    ) -> Result<Option<Search>, Fault> {
        if tune.is_empty() {
            let given = self.search.map(|_| "search").or(self.budget.map(|_| "budget"));
            return given
                .map_or(Ok(None), |key| Err(Fault::of(key, "it has no effect without `tune`")));
        }
        let limit = self.budget.map(NonZeroUsize::get);
        if limit > Some(MOST_POINTS) {
            return Err(Fault::of("budget", format!("the most is {MOST_POINTS}")));
        }
        let strategy = self.search.unwrap_or(limit.map_or(Strategy::Grid, |_| Strategy::Random));
        let (steps, budget) = match (strategy, limit) {
            (Strategy::Grid, None) => (COARSE_STEPS, None),
            (Strategy::Grid, Some(limit)) => (
                (2..=FINE_STEPS).rfind(|&steps| tune.size(steps) <= limit).unwrap_or(2),
                self.budget,
            ),
            _ => (FINE_STEPS, self.budget.or(NonZeroUsize::new(DEFAULT_BUDGET))),
        };
        let (size, limit) = (tune.size(steps), limit.unwrap_or(MOST_POINTS));
        if strategy == Strategy::Grid && size > limit {
            let message = format!(
                "a grid of these has more than the {limit} combinations that may be tried; use \
                 search = \"random\" or \"genetic\""
            );
            return Err(Fault::of("tune", message));
        }
        Ok(Some(Search { axes: tune.settle(steps, learner, base), strategy, budget }))
    }
}

impl Search {
    /// How many combinations it tries.
    pub fn trials(&self) -> usize {
        search::size(&self.axes.space()).min(self.budget.map_or(usize::MAX, NonZeroUsize::get))
    }

    /// Its keys in a `[[model]]` table.
    pub fn written(&self) -> Table {
        let keys = SearchKeys { search: Some(self.strategy), budget: self.budget };
        let mut table = Table::try_from(keys).expect("the keys are a table");
        table.extend(self.axes.written().map(|tune| ("tune".into(), tune)));
        table
    }

    /// Hands `score` the points to try, a batch at a time, and returns all trials.
    pub fn run(
        &self,
        seed: u64,
        mut score: impl FnMut(&[Point]) -> Result<Vec<Option<f64>>>,
    ) -> Result<Vec<Trial>> {
        let (space, random) = (self.axes.space(), &mut random::stream(seed, "search", 0));
        if self.strategy == Strategy::Genetic {
            return search::genetic(&space, self.trials(), random, score);
        }
        let points = search::sample(&space, self.trials(), random);
        let scores = score(&points)?;
        Ok(points.into_iter().zip(scores).map(|(point, score)| Trial { point, score }).collect())
    }
}
