//! What is done to training rows before any learner sees them.

use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::keys::{self, Fault};
use crate::base::{Error, Result, Target, View};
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
        mut rows: Vec<u32>,
    ) -> Result<Examples> {
        let of_class = self.class_weight.resolve(schema, data, &rows)?;
        let row_weight = |row: u32| data.weights.as_ref().map_or(1.0, |all| all[row as usize]);
        let weight = |row: u32| match (&of_class, &data.y) {
            (Some(of_class), Target::Classes { labels, .. }) => {
                row_weight(row) * of_class[labels[row as usize] as usize]
            }
            _ => row_weight(row),
        };
        let is_weighted = data.weights.is_some() || of_class.is_some();
        if is_weighted {
            rows.retain(|&row| weight(row) > 0.0);
        }
        if rows.is_empty() {
            return Err(Error::input("every training row has a weight of zero"));
        }
        let row_weights: Option<Vec<f64>> =
            data.weights.is_some().then(|| rows.iter().map(|&row| row_weight(row)).collect());
        let encoding = fit_encoding(schema, &data.x, &rows, row_weights.as_deref(), self.scale);

        // Copies of a row, which a bootstrap sample has, must not straddle a learner's inner split.
        let has_copies = rows.windows(2).any(|pair| pair[0] == pair[1]);
        let rows: Arc<[u32]> = rows.into();
        let groups = match &data.groups {
            Some(groups) => Some(rows.iter().map(|&row| groups[row as usize]).collect()),
            None => has_copies.then(|| rows.clone()),
        };
        Ok(Examples {
            schema: schema.clone(),
            y: data.y.select(&rows),
            weights: is_weighted.then(|| rows.iter().map(|&row| weight(row)).collect()),
            groups,
            scale_target: self.scale != Scale::None,
            x: View { table: data.x.clone(), rows, encoding: Arc::new(encoding) },
        })
    }
}

impl ClassWeight {
    /// Each class's weight when training on `rows`, unless all are one.
    fn resolve(&self, schema: &Schema, data: &Labelled, rows: &[u32]) -> Result<Option<Vec<f64>>> {
        match (self, &schema.outcome) {
            (Self::None, _) => Ok(None),
            (_, Outcome::Values) => Err(Error::input(format!(
                "`class_weight` needs classes, but `{}` holds numbers",
                schema.target
            ))),
            (Self::Balanced, _) => {
                let totals = class_totals(data, rows);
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
    let Target::Classes { labels, count } = &data.y else { return Vec::new() };
    let mut totals = vec![0.0; *count];
    for &row in rows {
        let weight = data.weights.as_ref().map_or(1.0, |weights| weights[row as usize]);
        totals[labels[row as usize] as usize] += weight;
    }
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
