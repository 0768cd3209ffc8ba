//! How much rows and classes count.

use super::ClassWeight;
use super::keys::Fault;
use crate::base::{Error, Result, Target, unknown};
use crate::data::{Dataset, Labelled, Outcome};
use crate::learners::Examples;

/// `train` without the rows to which `weight` gives none.
pub(super) fn weighty(train: &Examples, weight: impl Fn(usize) -> f64) -> Result<Examples> {
    let kept = || (0..train.x.len() as u32).filter(|&index| weight(index as usize) > 0.0);
    match kept().count() {
        0 => Err(Error::input("every training row has a weight of zero")),
        count if count == train.x.len() => Ok(train.clone()),
        _ => Ok(train.select(&kept().collect::<Vec<_>>())),
    }
}

impl ClassWeight {
    /// `train` without the classes of no weight, as `encode` makes it from the rows' own weights,
    /// and then with the classes' weights multiplied in.
    pub(super) fn apply(
        &self,
        train: Examples,
        encode: impl FnOnce(Examples) -> Examples,
    ) -> Result<Examples> {
        let Some(of_class) = self.resolve(&train)? else { return Ok(encode(train)) };
        let weight =
            |rows: &Examples, index| rows.weight(index) * of_class[rows.y.get(index) as usize];
        let train = encode(weighty(&train, |index| weight(&train, index))?);
        let weights = Some((0..train.x.len()).map(|index| weight(&train, index)).collect());
        Ok(Examples { weights, ..train })
    }

    /// Each class's weight, unless all are one.
    fn resolve(&self, train: &Examples) -> Result<Option<Vec<f64>>> {
        match (self, &train.schema.outcome) {
            (Self::None, _) | (_, Outcome::Values) => Ok(None),
            (Self::Balanced, _) => {
                let totals = totals_by_class(&train.y, train.weights.as_deref(), 0..train.x.len());
                let present = totals.iter().filter(|&&total| total > 0.0).count();
                let share = totals.iter().sum::<f64>() / present as f64;
                let evened = |&total: &f64| if total > 0.0 { share / total } else { 0.0 };
                Ok(Some(totals.iter().map(evened).collect()))
            }
            (Self::ByClass(weights), Outcome::Classes { names, .. }) => {
                if let Some(stray) = weights.keys().find(|class| !names.contains(class)) {
                    let message = unknown("class", stray, names.iter().map(String::as_str));
                    return Err(Fault::of("class_weight", message).into());
                }
                Ok(Some(names.iter().map(|name| *weights.get(name).unwrap_or(&1.0)).collect()))
            }
        }
    }
}

/// The weight of each class among `rows`. Numbers have no classes.
pub(crate) fn class_totals(data: &Labelled, rows: impl Iterator<Item = u32>) -> Vec<f64> {
    totals_by_class(&data.y, data.weights.as_deref(), rows.map(|row| row as usize))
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
    let totals = class_totals(&data.rows, 0..data.rows.y.rows() as u32);
    if totals.iter().filter(|&&total| total > 0.0).count() == 1 {
        let target = &data.schema.target;
        return Err(Error::input(format!(
            "`target`: `{target}` has only one class with any weight"
        )));
    }
    Ok(())
}
