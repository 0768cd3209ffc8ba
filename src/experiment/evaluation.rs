//! The `[evaluation]` table.

use std::fmt;
use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::split::{Folds, Population, groups_among};
use crate::base::{Result, random};
use crate::data::Labelled;
use crate::metrics::Metric;
use crate::pipeline::keys::Fault;

const MOST_REPEATS: u32 = 10_000;
/// The folds of all repeats are held at once.
const MOST_REPEATED_ROWS: u64 = 1_000_000_000;

/// How rows are split into training and test parts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    /// Cross-validation: each of `folds` parts is tested once.
    #[default]
    Cv,
    /// One random part of `test_fraction` is tested.
    Holdout,
    /// Each row, or each group, is tested alone.
    LeaveOneOut,
    /// Rows drawn with replacement are fitted, and the rest are tested.
    Bootstrap,
    /// Each of `folds` consecutive blocks is tested on a fit of the rows before it.
    TimeSeries,
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// How models are scored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Evaluation {
    /// How rows are split: `cv`, or `holdout` if only `test_fraction` is given.
    pub method: Option<Method>,
    /// The number of folds of `cv` and `time_series`: 10 by default.
    pub folds: Option<u32>,
    /// How often a random split is drawn: once by default.
    pub repeats: Option<NonZeroU32>,
    /// The share of rows that `holdout` tests: 0.25 by default.
    pub test_fraction: Option<f64>,
    /// The number of folds that `tune` makes of each fold's training rows: 5 by default.
    pub inner_folds: Option<u32>,
    /// What is measured. The first that suits a data set tunes and ranks its models.
    pub metrics: Option<Vec<Metric>>,
}

impl Evaluation {
    fn method(&self) -> Method {
        let implied = self.test_fraction.map(|_| Method::Holdout);
        self.method.or(implied).unwrap_or_default()
    }

    fn folds(&self) -> usize {
        self.folds.unwrap_or(10) as usize
    }

    pub(super) fn inner_folds(&self) -> usize {
        self.inner_folds.unwrap_or(5) as usize
    }

    pub(super) fn is_in_time(&self) -> bool {
        self.method() == Method::TimeSeries
    }

    fn repeats(&self) -> u32 {
        self.repeats.map_or(1, NonZeroU32::get)
    }

    fn test_fraction(&self) -> f64 {
        self.test_fraction.unwrap_or(0.25)
    }

    /// The same evaluation, with the defaults that bear on it written out.
    pub(super) fn resolved(&self) -> Self {
        let method = self.method();
        Self {
            method: Some(method),
            folds: matches!(method, Method::Cv | Method::TimeSeries).then(|| self.folds() as u32),
            repeats: NonZeroU32::new(self.repeats()),
            test_fraction: (method == Method::Holdout).then(|| self.test_fraction()),
            inner_folds: self.inner_folds,
            metrics: self.metrics.clone(),
        }
    }

    /// Whether it asks for another split than the default one.
    pub(super) fn chooses_split(&self) -> bool {
        Self { metrics: None, inner_folds: None, ..self.resolved() } != Self::default().resolved()
    }

    pub(super) fn validate(&self) -> Result<(), Fault> {
        let (method, used) = (self.method(), self.resolved());
        let idle = |key| Err(Fault::of(key, format!("it has no effect on the method `{method}`")));
        let least_folds = if method == Method::TimeSeries { 1 } else { 2 };
        if self.folds.is_some() && used.folds.is_none() {
            return idle("folds");
        }
        if self.test_fraction.is_some() && used.test_fraction.is_none() {
            return idle("test_fraction");
        }
        if self.repeats() > 1 && matches!(method, Method::LeaveOneOut | Method::TimeSeries) {
            return idle("repeats");
        }
        if self.folds() < least_folds {
            return Err(Fault::of("folds", format!("the least is {least_folds}")));
        }
        if self.inner_folds() < least_folds {
            return Err(Fault::of("inner_folds", format!("the least is {least_folds}")));
        }
        if self.repeats() > MOST_REPEATS {
            return Err(Fault::of("repeats", format!("the most is {MOST_REPEATS}")));
        }
        if !(self.test_fraction() > 0.0 && self.test_fraction() < 1.0) {
            return Err(Fault::of("test_fraction", "expected a number above 0 and below 1"));
        }
        let Some(metrics) = &self.metrics else { return Ok(()) };
        match (0..metrics.len()).find(|&index| metrics[..index].contains(&metrics[index])) {
            Some(again) => {
                Err(Fault::of("metrics", format!("`{}` is there twice", metrics[again])))
            }
            None if metrics.is_empty() => Err(Fault::of("metrics", "the list is empty")),
            None => Ok(()),
        }
    }

    /// The folds of each repeat.
    pub(super) fn split(&self, rows: Population<'_>, seed: u64) -> Result<Vec<Folds>, Fault> {
        if self.repeats() > 1
            && u64::from(self.repeats()) * rows.y.rows() as u64 > MOST_REPEATED_ROWS
        {
            let message = format!("rows times repeats may be at most {MOST_REPEATED_ROWS}");
            return Err(Fault::of("repeats", message));
        }
        let draw = |repeat: u32| {
            let random = &mut random::stream(seed, "folds", repeat.into());
            match self.method() {
                Method::Cv => rows.k_fold(self.folds(), random),
                Method::Holdout => rows.holdout(self.test_fraction(), random),
                Method::LeaveOneOut => rows.leave_one_out(),
                Method::Bootstrap => rows.bootstrap(random),
                Method::TimeSeries => rows.time_series(self.folds()),
            }
        };
        let key = if self.resolved().folds.is_some() { "folds" } else { "method" };
        (0..self.repeats()).map(|repeat| draw(repeat).map_err(|it| Fault::of(key, it))).collect()
    }

    /// The folds that tuning makes of the ascending `rows` of `data`, which number them from zero.
    pub(super) fn inner_split(&self, data: &Labelled, rows: &[u32], seed: u64) -> Result<Folds> {
        let groups = groups_among(data.groups.as_deref(), rows);
        let population = Population { y: &data.y.select(rows), groups: groups.as_deref() };
        let at_most = |most: usize, least: usize| self.inner_folds().min(most).max(least);
        match population.most_folds() {
            most if self.is_in_time() => population.time_series(at_most(most - 1, 1)),
            most => {
                population.k_fold(at_most(most, 2), &mut random::stream(seed, "inner folds", 0))
            }
        }
    }

    /// The split in words.
    pub(super) fn describe(&self) -> String {
        let once = match self.method() {
            Method::Cv => format!("{}-fold cross-validation", self.folds()),
            Method::Holdout => format!("a holdout of {}", self.test_fraction()),
            Method::LeaveOneOut => "leave-one-out".into(),
            Method::Bootstrap => "a bootstrap sample".into(),
            Method::TimeSeries => format!("{} folds in time", self.folds()),
        };
        if self.repeats() == 1 { once } else { format!("{once}, {} times", self.repeats()) }
    }
}
