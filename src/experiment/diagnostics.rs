//! Where each model goes wrong, and how scores follow settings: the numbers behind the report's charts.

use std::collections::BTreeMap;

use super::axes::Axes;
use super::fit::Facts;
use crate::base::{Prediction, Target};
use crate::data::Schema;
use crate::metrics::{Curves, Truth};
use crate::solvers::search::Trial;

const MOST_RESIDUALS: usize = 500;
const MOST_COLUMNS: usize = 15;

/// One data set's diagnostics.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Diagnostics {
    /// Of the leading models, best first.
    pub models: Vec<Diagnosis>,
    /// One for each setting that a `grid` or `tune` varies.
    pub profiles: Vec<Profile>,
}

/// A look at one model's out-of-fold predictions.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Diagnosis {
    /// See [`Contender::model`](super::Contender::model).
    pub model: String,
    /// Its curves, if a metric asked for probabilities.
    pub curves: Option<Curves>,
    /// The weight of the test rows by their true and their predicted class.
    pub confusion: BTreeMap<(u32, u32), f64>,
    /// For evenly spaced test rows: the prediction, and the truth less that.
    pub residuals: Vec<[f64; 2]>,
    /// The columns that its trees gain most from, each with its mean share over the folds.
    pub importances: Vec<(String, f64)>,
}

/// How the ranking metric follows one setting.
#[derive(Clone, Debug, PartialEq)]
pub struct Profile {
    /// See [`Contender::model`](super::Contender::model).
    pub model: String,
    /// The setting's key.
    pub setting: String,
    /// Whether the scores are those of inner folds.
    pub is_inner: bool,
    /// The values to try, ascending if they are numbers.
    pub values: Vec<String>,
    /// A value's place, with the best score of the combinations that have it: once for a grid, and
    /// once for each fold's search.
    pub scores: Vec<(usize, f64)>,
}

impl Diagnosis {
    pub(super) fn new(
        model: &str,
        truth: &Truth,
        prediction: &Prediction,
        facts: &[Facts],
        schema: &Schema,
    ) -> Self {
        let mut diagnosis = Self {
            model: model.into(),
            importances: importances(facts, schema),
            ..Self::default()
        };
        match (&truth.y, prediction) {
            (Target::Values(values), Prediction::Values(predicted)) => {
                let pairs =
                    values.iter().zip(predicted).step_by(values.len().div_ceil(MOST_RESIDUALS));
                diagnosis.residuals = pairs.map(|(value, &said)| [said, value - said]).collect();
            }
            (
                Target::Classes { labels, .. },
                Prediction::Classes { labels: said, probabilities },
            ) => {
                for (row, cell) in labels.iter().copied().zip(said.iter().copied()).enumerate() {
                    *diagnosis.confusion.entry(cell).or_default() +=
                        truth.weights.as_ref().map_or(1.0, |all| all[row]);
                }
                diagnosis.curves = probabilities.as_ref().and_then(|all| truth.curves(all));
            }
            _ => panic!("the prediction is of another task than the truth"),
        }
        diagnosis
    }
}

fn importances(facts: &[Facts], schema: &Schema) -> Vec<(String, f64)> {
    let mut means = BTreeMap::<usize, f64>::new();
    for &(column, share) in facts.iter().flat_map(|fit| &fit.importances) {
        *means.entry(column).or_default() += share / facts.len() as f64;
    }
    let mut means: Vec<_> = means.into_iter().collect();
    means.sort_by(|a, b| b.1.total_cmp(&a.1));
    let named = |(column, mean): (usize, f64)| (schema.columns[column].name.clone(), mean);
    means.into_iter().take(MOST_COLUMNS).map(named).collect()
}

impl Profile {
    /// One for each of `axes` that has a choice, from `searches` whose scores are times `sign`.
    pub(super) fn of(
        model: &str,
        axes: &Axes,
        searches: &[&[Trial]],
        sign: f64,
        is_inner: bool,
    ) -> Vec<Self> {
        let mut profiles = Vec::new();
        for (index, axis) in axes.0.iter().enumerate().filter(|(_, axis)| axis.values.len() > 1) {
            let place = |choice: usize| axis.ranks.as_ref().map_or(choice, |ranks| ranks[choice]);
            let mut values = vec![String::new(); axis.values.len()];
            for (choice, value) in axis.values.iter().enumerate() {
                values[place(choice)] =
                    value.as_str().map_or_else(|| value.to_string(), Into::into);
            }
            let mut scores = Vec::new();
            for trials in searches {
                let mut best = BTreeMap::new();
                for (choice, score) in
                    trials.iter().filter_map(|it| Some((it.point[index], it.score?)))
                {
                    best.entry(place(choice))
                        .and_modify(|it| *it = score.max(*it))
                        .or_insert(score);
                }
                scores.extend(best.into_iter().map(|(place, best)| (place, sign * best)));
            }
            profiles.push(Self {
                model: model.into(),
                setting: axis.key.clone(),
                is_inner,
                values,
                scores,
            });
        }
        profiles
    }
}
