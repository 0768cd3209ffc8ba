//! Training, predicting and evaluating on ndarray arrays.
//!
//! `x` has one row for each example and holds `f32` or `f64`. NaN is a missing cell.

use std::collections::HashMap;
use std::str::FromStr;

use ndarray::{Array2, ArrayRef2};

use super::{TrainedModel, Trainer};
use crate::base::{Error, Prediction, Result, Target, Task};
use crate::data::{Batch, Dataset, Float};
use crate::learners::Outputs;
use crate::metrics::Metric;

/// One row's target. Floats are numbers to predict; text, integers and booleans are classes.
pub trait Label: ToString {
    /// The number, if this is no class.
    fn number(&self) -> Option<f64> {
        None
    }
}

impl Label for f64 {
    fn number(&self) -> Option<f64> {
        Some(*self)
    }
}

impl Label for f32 {
    fn number(&self) -> Option<f64> {
        Some((*self).into())
    }
}

impl<T: Label + std::fmt::Display + ?Sized> Label for &T {
    fn number(&self) -> Option<f64> {
        T::number(self)
    }
}

macro_rules! classes {
    ($($class:ty),*) => { $(impl Label for $class {})* };
}

classes!(str, String, char, bool, u8, u16, u32, u64, usize, i8, i16, i32, i64, isize);

impl Trainer {
    /// Fits the rows of `x` to `y`, whose [`Label`] type chooses classification or regression.
    pub fn fit(
        &self,
        x: &ArrayRef2<impl Float>,
        y: impl IntoIterator<Item: Label>,
    ) -> Result<TrainedModel> {
        let y: Vec<_> = y.into_iter().collect();
        self.fit_dataset(&match y.iter().map(Label::number).collect::<Option<Vec<f64>>>() {
            Some(values) => Dataset::from_values(x.view(), values),
            None => Dataset::from_classes(x.view(), y.iter().map(ToString::to_string)),
        }?)
    }
}

impl TrainedModel {
    /// Each row's class or number, as a `T`: the type that `y` had, or `String`.
    pub fn predict<T: FromStr>(&self, x: &ArrayRef2<impl Float>) -> Result<Vec<T>> {
        let parse = |text: &str| {
            let wanted = std::any::type_name::<T>();
            text.parse().map_err(|_| Error::input(format!("the answer `{text}` is no {wanted}")))
        };
        match self.predict_table(self.schema.table(x.view())?, Outputs::default())? {
            Prediction::Classes { labels, .. } => {
                labels.iter().map(|&label| parse(&self.classes()[label as usize])).collect()
            }
            Prediction::Values(values) => values.iter().map(|it| parse(&it.to_string())).collect(),
        }
    }

    /// Each row's probability of each of [`classes`](Self::classes).
    pub fn probabilities(&self, x: &ArrayRef2<impl Float>) -> Result<Array2<f64>> {
        match self.predict_table(self.schema.table(x.view())?, Outputs::with_probabilities(true))? {
            Prediction::Classes { probabilities: Some(probabilities), .. } => Ok(probabilities),
            _ => Err(Error::failed("the model gave no probabilities")),
        }
    }

    /// The score of the model's answers for `x`, whose true outcomes are `y`.
    pub fn evaluate(
        &self,
        x: &ArrayRef2<impl Float>,
        y: impl IntoIterator<Item: Label>,
        metric: Metric,
    ) -> Result<f64> {
        let y = self.target(y.into_iter())?;
        if y.rows() != x.nrows() {
            let (targets, rows) = (y.rows(), x.nrows());
            return Err(Error::input(format!("there are {targets} targets for {rows} rows")));
        }
        let batch = Batch { x: self.schema.table(x.view())?, y: Some(y), weights: None };
        let score = self.score_batches(std::iter::once(Ok(batch)), &[metric])?[0];
        score.ok_or_else(|| Error::input(format!("{metric} is undefined, as `y` does not vary")))
    }

    fn target(&self, y: impl Iterator<Item: Label>) -> Result<Target> {
        if self.task() == Task::Regression {
            let values = y.map(|label| label.number().filter(|number| number.is_finite()));
            let values = values.collect::<Option<_>>().map(Target::Values);
            return values
                .ok_or_else(|| Error::input("`y` must hold finite floats for this model"));
        }
        let mut classes: HashMap<String, u32> = self.classes().iter().cloned().zip(0..).collect();
        let mut count = self.classes().len();
        let class = |label: String| {
            *classes.entry(label.trim().into()).or_insert_with(|| {
                count += 1;
                count as u32 - 1
            })
        };
        let labels = y.map(|label| label.to_string()).map(class).collect();
        Ok(Target::Classes { labels, count })
    }
}
