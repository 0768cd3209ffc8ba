//! Naive Bayes: within a class, the columns are taken to be independent.
//!
//! A fit is a tally of weighted sums, and the likelihoods are derived from it. A missing cell or an
//! unseen level says nothing about the class, in training and in prediction alike.

mod density;
mod explain;
mod likelihood;
mod scorer;
mod tally;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use scorer::Scorer;
use tally::Tally;

use super::values::require_amount;
use super::{
    BadSetting, Context, Examples, Learner, Loading, Model, Outputs, Section, Updated, Updating,
    log_scores,
};
use crate::base::{Archive, Encoding, Error, Prediction, Result, Task, View};
use crate::device::Device;

/// Naive Bayes: each column's distribution is learned for each class, apart from the other columns.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NaiveBayes {
    /// How a numeric column is distributed within a class.
    pub numeric: Numeric,
    /// What is added to the count of each nominal level, and of each `multinomial` column.
    pub alpha: f64,
    /// How likely each class is before any column is seen.
    pub prior: Prior,
}

/// How a numeric column is distributed within a class.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Numeric {
    /// Normally.
    Gaussian,
    /// In any shape, by a Gaussian kernel density estimate.
    Kernel,
    /// The columns are counts, such as those of words.
    Multinomial,
}

/// How likely each class is before any column is seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Prior {
    /// As its share of the training rows.
    Data,
    /// As likely as any other.
    Uniform,
}

impl Default for NaiveBayes {
    fn default() -> Self {
        Self { numeric: Numeric::Gaussian, alpha: 1.0, prior: Prior::Data }
    }
}

/// The tally of the training rows, and what follows from it.
#[derive(Debug)]
pub struct NaiveBayesModel {
    settings: NaiveBayes,
    encoding: Arc<Encoding>,
    tally: Tally,
    scorer: Scorer,
}

impl NaiveBayes {
    fn model(&self, tally: Tally, under: &Loading) -> Result<NaiveBayesModel> {
        if self.numeric == Numeric::Multinomial
            && let Some(column) = likelihood::negative_column(&tally, &under.encoding)
        {
            return Err(Error::input(format!(
                "numeric = \"multinomial\" needs counts, but `{}` has negative values after any \
                 scaling; use another `numeric`, or scale = \"minmax\"",
                under.schema.columns[column].name
            )));
        }
        let (scorer, encoding) =
            (Scorer::new(self, &tally, &under.encoding), under.encoding.clone());
        Ok(NaiveBayesModel { settings: self.clone(), encoding, tally, scorer })
    }
}

impl Learner for NaiveBayes {
    const NAME: &'static str = "naive_bayes";
    const TASKS: &'static [Task] = &[Task::Classification];
    type Model = NaiveBayesModel;

    fn depends_on_units(&self) -> bool {
        false
    }

    fn validate(&self) -> Result<(), BadSetting> {
        require_amount("alpha", self.alpha)
    }

    fn updating(&self) -> Option<Updating> {
        Some(Updating::Whole)
    }

    fn fit(&self, _: &Context, train: &Examples) -> Result<NaiveBayesModel> {
        self.model(Tally::of(train, self.numeric, None), &train.loading())
    }

    fn load(&self, archive: &mut Archive, loading: &Loading) -> Result<NaiveBayesModel> {
        self.model(Tally::load(archive, loading, self.numeric)?, loading)
    }
}

impl Model for NaiveBayesModel {
    fn predict(&self, _: &Device, x: &View, outputs: Outputs) -> Result<Prediction> {
        Ok(log_scores::prediction(self.scorer.scores(x), self.tally.classes.len(), outputs))
    }

    fn save(&self, archive: &mut Archive) {
        self.tally.save(archive);
    }

    fn explain(&self, under: &Loading) -> Vec<Section> {
        explain::sections(&self.scorer, under)
    }

    fn update(&mut self, _: &Context, more: &Examples) -> Result<Updated> {
        let tally = Tally::of(more, self.settings.numeric, Some((&self.tally, &self.encoding)));
        *self = self.settings.model(tally, &more.loading())?;
        Ok(Updated { encoding: self.encoding.clone(), counts: Vec::new() })
    }
}
