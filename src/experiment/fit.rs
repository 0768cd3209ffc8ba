//! One candidate's work on one fold, as it is stored.

use std::time::Duration;

use ndarray::Array2;
use serde::{Deserialize, Serialize};

use super::store::{Key, Reader, Record, Store, Writer};
use super::tuning::Searched;
use crate::base::{Error, ErrorKind, Prediction, Result};
use crate::device::Description;
use crate::learners::Seconds;
use crate::solvers::LossCurve;

/// A fit, or why there is none.
pub(super) type Answer = Result<Fit, Failure>;

pub(super) struct Fit {
    pub prediction: Prediction,
    pub facts: Facts,
}

/// All that is kept of a fit besides its predictions.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Facts {
    pub seconds: Seconds,
    pub unconverged: Option<String>,
    pub curves: Vec<LossCurve>,
    /// The columns that its trees gain most from, each with its share.
    pub importances: Vec<(usize, f64)>,
    pub shared_by: usize,
    pub device: Description,
    /// How the settings were chosen, if they were tuned.
    pub search: Option<Searched>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Failure {
    pub message: String,
    /// The `fit_timeout` that it exceeded.
    pub exceeded: Option<Duration>,
    /// Whether the GPU was at fault, and not the settings.
    pub is_of_gpu: bool,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self {
            message: error.to_string(),
            exceeded: None,
            is_of_gpu: error.kind() == ErrorKind::Gpu,
        }
    }
}

impl Failure {
    pub fn timed_out(limit: Duration) -> Self {
        let message = format!("timed out: a fit took longer than the `fit_timeout` of {limit:?}");
        Self { message, exceeded: Some(limit), is_of_gpu: false }
    }
}

impl Store {
    /// The failure under `key`, if it is that of a time limit no shorter than `limit`. Any other is
    /// worth another try, as its cause may have gone.
    pub(super) fn lasting_failure(
        &self,
        key: Key,
        limit: Option<Duration>,
    ) -> Result<Option<Failure>> {
        let Some(limit) = limit.filter(|_| !self.has(key)) else { return Ok(None) };
        let failure = self.get::<Answer>(key)?.and_then(Result::err);
        Ok(failure.filter(|failure| failure.exceeded >= Some(limit)))
    }
}

impl<T: Record> Record for Result<T, Failure> {
    fn write(&self, to: &mut Writer<'_>) {
        to.json(&self.as_ref().err());
        self.iter().for_each(|record| record.write(to));
    }

    fn read(from: &mut Reader<'_>) -> Option<Self> {
        match from.json()? {
            Some(failure) => Some(Err(failure)),
            None => T::read(from).map(Ok),
        }
    }

    fn is_provisional(&self) -> bool {
        self.is_err()
    }
}

impl Record for Fit {
    fn write(&self, to: &mut Writer<'_>) {
        match &self.prediction {
            Prediction::Values(values) => {
                to.json(&(&self.facts, None::<usize>));
                to.array(values);
            }
            Prediction::Classes { labels, probabilities } => {
                to.json(&(&self.facts, Some(probabilities.as_ref().map_or(0, Array2::ncols))));
                to.array(labels);
                if let Some(all) = probabilities.as_ref().map(|all| all.as_standard_layout()) {
                    to.array(all.as_slice().expect("the layout is standard"));
                }
            }
        }
    }

    fn read(from: &mut Reader<'_>) -> Option<Self> {
        let (facts, probabilities_per_row) = from.json()?;
        let prediction = match probabilities_per_row {
            None => Prediction::Values(from.array()?),
            Some(0) => Prediction::Classes { labels: from.array()?, probabilities: None },
            Some(classes) => {
                let labels: Vec<u32> = from.array()?;
                let all = Array2::from_shape_vec((labels.len(), classes), from.array()?).ok()?;
                Prediction::Classes { labels, probabilities: Some(all) }
            }
        };
        Some(Self { prediction, facts })
    }
}
