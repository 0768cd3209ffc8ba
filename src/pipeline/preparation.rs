//! What is done to training rows before any learner sees them.

use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::keys::{self, Fault};
use crate::base::{Encoding, Error, Result, Target, View, picked};
use crate::data::{Dataset, Labelled, Outcome, Scale, Schema, fit_encoding};
use crate::learners::Examples;

/// The settings that every learner takes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Preparation {
    /// How numeric columns are scaled. It is fitted on the training rows alone.
    pub scale: Scale,
    /// How much each class counts in training. A table such as `{ yes = 5 }` multiplies the
    /// weights of the classes that it names. Scores ignore class weights.
    pub class_weight: ClassWeight,
}

/// How much each class counts in training.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[serde(expecting = "expected \"none\", \"balanced\" or a table such as { yes = 5 }")]
pub enum ClassWeight {
    /// Every row counts by its own weight alone.
    #[default]
    None,
    /// Every class gets the same total weight.
    Balanced,
    /// A factor for each class that is named.
    #[serde(untagged)]
    ByClass(BTreeMap<String, f64>),
}

impl Preparation {
    /// Its keys in a `[[model]]` table.
    pub const KEYS: [&str; 2] = ["scale", "class_weight"];

    pub(super) fn validate(&self) -> Result<(), Fault> {
        let ClassWeight::ByClass(weights) = &self.class_weight else { return Ok(()) };
        match weights.iter().find(|(_, weight)| !(0.0..f64::INFINITY).contains(*weight)) {
            Some((class, weight)) => Err(Fault::of(
                "class_weight",
                format!("`{class}` has {weight}, but a weight is finite and not negative"),
            )),
            None => Ok(()),
        }
    }

    /// `rows` of `data` as a learner takes them, under an encoding fitted on them alone.
    pub fn examples(
        &self,
        schema: &Arc<Schema>,
        data: &Labelled,
        rows: Vec<u32>,
    ) -> Result<Examples> {
        // Copies of a row, which a bootstrap sample has, must not straddle a learner's inner split.
        let has_copies = rows.windows(2).any(|pair| pair[0] == pair[1]);
        let rows: Arc<[u32]> = rows.into();
        self.prepare(Examples {
            schema: schema.clone(),
            y: data.y.select(&rows),
            weights: data.weights.as_ref().map(|all| picked(all, &rows)),
            groups: data
                .groups
                .as_ref()
                .map(|all| picked(all, &rows))
                .or_else(|| has_copies.then(|| rows.clone())),
            scale_target: false,
            x: View { table: data.x.clone(), rows, encoding: Arc::new(Encoding::identity(0)) },
        })
    }

    /// Weighs the classes, drops rows of no weight, and replaces the encoding with one of its own.
    pub(super) fn prepare(&self, mut train: Examples) -> Result<Examples> {
        let of_class = self.class_weight.resolve(&train)?;
        let weight = |train: &Examples, index: usize| {
            let own = train.weights.as_ref().map_or(1.0, |all| all[index]);
            match (&of_class, &train.y) {
                (Some(of_class), Target::Classes { labels, .. }) => {
                    own * of_class[labels[index] as usize]
                }
                _ => own,
            }
        };
        let is_weighted = train.weights.is_some() || of_class.is_some();
        if is_weighted {
            let kept =
                (0..train.x.len() as u32).filter(|&index| weight(&train, index as usize) > 0.0);
            train = train.select(&kept.collect::<Vec<_>>());
        }
        if train.x.is_empty() {
            return Err(Error::input("every training row has a weight of zero"));
        }
        let View { table, rows, .. } = &train.x;
        let encoding =
            fit_encoding(&train.schema, table, rows, train.weights.as_deref(), self.scale);
        Ok(Examples {
            weights: is_weighted
                .then(|| (0..rows.len()).map(|index| weight(&train, index)).collect()),
            scale_target: self.scale != Scale::None,
            x: View { encoding: Arc::new(encoding), ..train.x },
            ..train
        })
    }
}

impl ClassWeight {
    /// Each class's weight, unless all are one.
    fn resolve(&self, train: &Examples) -> Result<Option<Vec<f64>>> {
        let schema = &train.schema;
        match (self, &schema.outcome) {
            (Self::None, _) => Ok(None),
            (_, Outcome::Values) => Err(Error::input(format!(
                "`class_weight` needs classes, but `{}` holds numbers",
                schema.target
            ))),
            (Self::Balanced, _) => {
                let totals = totals_by_class(&train.y, train.weights.as_deref(), 0..train.x.len());
                let present = totals.iter().filter(|&&total| total > 0.0).count();
                let share = totals.iter().sum::<f64>() / present as f64;
                let evened = |&total: &f64| if total > 0.0 { share / total } else { 0.0 };
                Ok(Some(totals.iter().map(evened).collect()))
            }
            (Self::ByClass(weights), Outcome::Classes { names, .. }) => {
                if let Some(stray) = weights.keys().find(|class| !names.contains(class)) {
                    let message = keys::unknown("class", stray, names.iter().map(String::as_str));
                    return Err(Fault::of("class_weight", message).into());
                }
                Ok(Some(names.iter().map(|name| *weights.get(name).unwrap_or(&1.0)).collect()))
            }
        }
    }
}

/// The weight of each class among `rows`. Numbers have no classes.
pub(crate) fn class_totals(data: &Labelled, rows: &[u32]) -> Vec<f64> {
    totals_by_class(&data.y, data.weights.as_deref(), rows.iter().map(|&row| row as usize))
}

fn totals_by_class(
    y: &Target,
    weights: Option<&[f64]>,
    rows: impl Iterator<Item = usize>,
) -> Vec<f64> {
    let Target::Classes { labels, count } = y else { return Vec::new() };
    let mut totals = vec![0.0; *count];
    rows.for_each(|row| totals[labels[row] as usize] += weights.map_or(1.0, |all| all[row]));
    totals
}

/// Refuses classes that leave nothing to tell apart.
pub(crate) fn check_classes(data: &Dataset) -> Result<()> {
    let totals = class_totals(&data.rows, &(0..data.rows.y.rows() as u32).collect::<Vec<_>>());
    if totals.iter().filter(|&&total| total > 0.0).count() == 1 {
        let target = &data.schema.target;
        return Err(Error::input(format!(
            "`target`: `{target}` has only one class with any weight"
        )));
    }
    Ok(())
}
