//! What is to be predicted, and what was predicted.

use std::fmt;
use std::sync::Arc;

use ndarray::{Array2, ArrayView2, Axis};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Error, Result, picked};

/// The kind of target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Task {
    /// The target is one of several classes.
    Classification,
    /// The target is a number.
    Regression,
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Classification => "classification",
            Self::Regression => "regression",
        })
    }
}

/// The true outcome of each row.
#[derive(Clone, Debug, PartialEq)]
pub enum Target {
    /// Classes.
    Classes {
        /// Each row's class, below `count`.
        labels: Arc<[u32]>,
        /// How many classes the data set has. These rows may lack some.
        count: usize,
    },
    /// Finite numbers.
    Values(Arc<[f64]>),
}

impl Target {
    /// The number of rows.
    pub fn rows(&self) -> usize {
        match self {
            Self::Classes { labels, .. } => labels.len(),
            Self::Values(values) => values.len(),
        }
    }

    /// The kind of target.
    pub fn task(&self) -> Task {
        match self {
            Self::Classes { .. } => Task::Classification,
            Self::Values(_) => Task::Regression,
        }
    }

    /// How many classes the data set has. A number has none.
    pub fn classes(&self) -> usize {
        if let Self::Classes { count, .. } = self { *count } else { 0 }
    }

    /// One row's number, or that of its class.
    #[inline]
    pub fn get(&self, row: usize) -> f64 {
        match self {
            Self::Classes { labels, .. } => labels[row].into(),
            Self::Values(values) => values[row],
        }
    }

    /// These outcomes and then `more`, which may have further classes.
    #[must_use]
    pub(crate) fn joined(&self, more: &Self) -> Self {
        match (self, more) {
            (Self::Classes { labels: own, .. }, Self::Classes { labels, count }) => {
                Self::Classes { labels: [&own[..], labels].concat().into(), count: *count }
            }
            (Self::Values(own), Self::Values(values)) => {
                Self::Values([&own[..], values].concat().into())
            }
            _ => panic!("the outcomes are of different tasks"),
        }
    }

    /// The outcomes of `rows`, in that order.
    #[must_use]
    pub fn select(&self, rows: &[u32]) -> Self {
        if rows.iter().copied().eq(0..self.rows() as u32) {
            return self.clone();
        }
        match self {
            Self::Classes { labels, count } => {
                Self::Classes { labels: picked(labels, rows), count: *count }
            }
            Self::Values(values) => Self::Values(picked(values, rows)),
        }
    }
}

/// A model's answer for each row.
#[derive(Clone, Debug, PartialEq)]
pub enum Prediction {
    /// Classes.
    Classes {
        /// Each row's predicted class.
        labels: Vec<u32>,
        /// One row per input row and one column per class, when they were asked for.
        probabilities: Option<Array2<f64>>,
    },
    /// Numbers.
    Values(Vec<f64>),
}

impl Prediction {
    /// Room for `rows` answers among so many `classes`, or for numbers if there are none.
    pub fn blank(rows: usize, classes: usize, with_probabilities: bool) -> Self {
        let probabilities = with_probabilities.then(|| Array2::zeros((rows, classes)));
        match classes {
            0 => Self::Values(vec![0.0; rows]),
            _ => Self::Classes { labels: vec![0; rows], probabilities },
        }
    }

    /// Copies the answers of `part` to these `rows`.
    pub fn place(&mut self, rows: impl Iterator<Item = usize> + Clone, part: &Self) {
        match (self, part) {
            (Self::Values(all), Self::Values(part)) => {
                rows.zip(part).for_each(|(row, &value)| all[row] = value);
            }
            (
                Self::Classes { labels: all, probabilities: room },
                Self::Classes { labels, probabilities },
            ) => {
                rows.clone().zip(labels).for_each(|(row, &label)| all[row] = label);
                if let (Some(all), Some(part)) = (room, probabilities) {
                    rows.zip(part.rows()).for_each(|(row, own)| all.row_mut(row).assign(&own));
                }
            }
            _ => panic!("the predictions are of different tasks"),
        }
    }

    /// One row's number, or that of its class.
    #[inline]
    pub fn get(&self, row: usize) -> f64 {
        match self {
            Self::Classes { labels, .. } => labels[row].into(),
            Self::Values(values) => values[row],
        }
    }

    /// Each row's probabilities, or its number as the one column.
    ///
    /// # Panics
    /// If it has classes but no probabilities.
    pub fn soft(&self) -> ArrayView2<'_, f64> {
        match self {
            Self::Classes { probabilities, .. } => {
                probabilities.as_ref().expect("probabilities were asked for").view()
            }
            Self::Values(values) => ndarray::aview1(values).insert_axis(Axis(1)),
        }
    }

    /// Refuses a prediction that holds NaN or an infinity, so that none is scored or written.
    pub fn check_finite(&self) -> Result<()> {
        self.first_not_finite()
            .map_or(Ok(()), |_| Err(Error::failed("a prediction is not a finite number")))
    }

    /// The first row that holds NaN or an infinity.
    pub(crate) fn first_not_finite(&self) -> Option<usize> {
        match self {
            Self::Classes { probabilities, .. } => {
                let all = probabilities.as_ref()?;
                all.iter().position(|it| !it.is_finite()).map(|place| place / all.ncols())
            }
            Self::Values(values) => values.iter().position(|value| !value.is_finite()),
        }
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        match self {
            Self::Classes { labels, .. } => labels.len(),
            Self::Values(values) => values.len(),
        }
    }
}
