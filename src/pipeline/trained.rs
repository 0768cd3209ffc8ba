//! A fitted model with everything that it needs to answer for new rows.

use std::sync::Arc;

use ndarray::{Array2, s};

use super::keys::Fault;
use super::prepared::PreparedModel;
use super::{Need, Recipe, check_classes};
use crate::base::{Error, Prediction, Result, Table, Target, Task, View, on_pool, unknown};
use crate::data::{Batch, Dataset, Outcome, Schema};
use crate::device::Device;
use crate::learners::{Blueprint, Context, Examples, Model, Outputs, Precedent, Section, Size};
use crate::metrics::{Metric, Truth};
use crate::solvers::LossCurve;

/// A fitted model, with the schema and the transforms of its training rows.
///
/// [`Trainer`](crate::Trainer) makes one from arrays, and [`TrainedModel::load`] from a file.
#[derive(Debug)]
pub struct TrainedModel {
    pub(super) recipe: Recipe,
    pub(super) schema: Arc<Schema>,
    pub(super) model: PreparedModel,
    /// How many data rows it has been given, with those that it left out.
    pub(super) rows: usize,
    pub(super) device: Device,
}

impl TrainedModel {
    /// Fits `recipe` on all the main rows of `data`. The model predicts on the context's device.
    pub fn fit(recipe: &Recipe, data: &Dataset, context: &Context) -> Result<Self> {
        recipe.check_task(&data.schema)?;
        let rows: Vec<u32> = (0..data.rows.y.rows() as u32).collect();
        check_classes(data)?;
        let (work, memory) =
            (recipe.cost(Size::of(data, rows.len())).bytes() as u64, context.device.memory());
        Need { data: data.bytes(), work, step: format!("a fit of {}", recipe.learner.name()) }
            .check(memory)?;
        let context =
            &Context { device: context.device.within(memory - data.bytes()), ..context.clone() };
        let train = Examples::of(&data.schema, &data.rows, rows);
        Ok(Self {
            model: on_pool(|| recipe.fit_all(&[(context, &train)])).remove(0)?,
            recipe: recipe.clone(),
            schema: data.schema.clone(),
            rows: train.numbers.last().map_or(0, |&last| last as usize + 1),
            device: context.device.clone(),
        })
    }

    /// The same model, predicting on `device`.
    #[must_use]
    pub fn on(self, device: &Device) -> Self {
        Self { device: device.clone(), ..self }
    }

    /// The same model, with two-class metrics counting `class` as positive.
    pub fn with_positive(mut self, class: &str) -> Result<Self> {
        let Outcome::Classes { names, positive } = &mut Arc::make_mut(&mut self.schema).outcome
        else {
            return Err(Fault::of("positive", "this model predicts numbers, not classes").into());
        };
        let stray = || unknown("class", class, names.iter().map(String::as_str));
        let found = names.iter().position(|name| name == class);
        *positive = found.ok_or_else(|| Fault::of("positive", stray()))? as u32;
        Ok(self)
    }

    /// The learner and its settings.
    pub fn recipe(&self) -> &Recipe {
        &self.recipe
    }

    /// The columns that it reads, and its target.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// Its classes, in the order of the columns of its probabilities. Regression has none.
    pub fn classes(&self) -> &[String] {
        match &self.schema.outcome {
            Outcome::Classes { names, .. } => names,
            Outcome::Values => &[],
        }
    }

    /// The kind of target that it predicts.
    pub fn task(&self) -> Task {
        self.schema.task()
    }

    /// Why the fit stopped short of its optimum, if it did.
    pub fn unconverged(&self) -> Option<String> {
        self.model.unconverged()
    }

    /// The losses epoch by epoch, for each phase of a fit that has epochs.
    pub fn curves(&self) -> Vec<LossCurve> {
        self.model.curves()
    }

    /// What it has learned, in the user's names and units.
    pub fn explain(&self) -> Vec<Section> {
        self.model.explain(&self.model.under)
    }

    /// For each row, which was read under [`TrainedModel::schema`], the stored cases behind its
    /// answer. It is an error if the learner keeps none.
    pub fn precedents(&self, x: Arc<Table>) -> Result<Vec<Vec<Precedent>>> {
        self.model.precedents(&self.device, &self.view(x)?)
    }

    fn view(&self, x: Arc<Table>) -> Result<View> {
        let (wanted, given) = (self.schema.columns.len(), x.columns());
        match given == wanted {
            true => Ok(View::whole(x, self.model.under.encoding.clone())),
            false => Err(Error::input(format!("the model takes {wanted} columns, not {given}"))),
        }
    }

    /// Refuses `outputs` that this model cannot give.
    pub(crate) fn check_outputs(&self, outputs: Outputs) -> Result<()> {
        if outputs.probabilities && self.task() == Task::Regression {
            let target = &self.schema.target;
            return Err(Error::input(format!(
                "`{target}` is a number, so it has no probabilities"
            )));
        }
        Ok(())
    }

    /// Answers for rows that were read under [`TrainedModel::schema`].
    pub fn predict_table(&self, x: impl Into<Arc<Table>>, outputs: Outputs) -> Result<Prediction> {
        self.predict_part(x.into(), outputs, &mut 0)
    }

    /// The same for one part of a longer table. `rows_before` counts on, so that an error can name its row.
    pub(crate) fn predict_part(
        &self,
        x: Arc<Table>,
        outputs: Outputs,
        rows_before: &mut usize,
    ) -> Result<Prediction> {
        self.check_outputs(outputs)?;
        let prediction = self.model.predict(&self.device, &self.view(x)?, outputs)?;
        if let Some(row) = prediction.first_not_finite() {
            return Err(Error::input(format!(
                "the prediction for row {} is not a finite number; look in that row for a value far \
                 beyond those of training",
                *rows_before + row + 1
            )));
        }
        *rows_before += prediction.rows();
        Ok(prediction)
    }

    /// Scores the model on rows with their target, such as a file's [`Batches`](crate::data::Batches).
    /// A metric that the rows leave undefined is `None`.
    pub fn score_batches(
        &self,
        batches: impl Iterator<Item = Result<Batch>>,
        metrics: &[Metric],
    ) -> Result<Vec<Option<f64>>> {
        let task = self.task();
        if let Some(stray) = metrics.iter().find(|metric| metric.task() != task) {
            return Err(Error::input(format!(
                "{stray} does not score {task}, which this model does"
            )));
        }
        let outputs =
            Outputs::with_probabilities(metrics.iter().any(|it| it.needs_probabilities()));
        let mut seen = Seen { classes: self.classes().len(), ..Seen::default() };
        let mut rows = 0;
        for batch in batches {
            let Batch { x, y, weights } = batch?;
            let y = y.ok_or_else(|| Error::input("scoring needs the target column"))?;
            seen.add(&y, weights, self.predict_part(x.into(), outputs, &mut rows)?);
        }
        let (truth, prediction) = seen.finish(self, outputs);
        match prediction.rows() {
            0 => Err(Error::input("there are no rows with a target to score")),
            rows => Ok(truth.score(metrics, &prediction, 0..rows)),
        }
    }
}

/// The outcomes and answers of the batches so far. One task's fields stay empty.
#[derive(Default)]
struct Seen {
    /// The model's classes, and any others that the rows have.
    classes: usize,
    true_labels: Vec<u32>,
    labels: Vec<u32>,
    probabilities: Vec<f64>,
    true_values: Vec<f64>,
    values: Vec<f64>,
    weights: Vec<f64>,
}

impl Seen {
    fn add(&mut self, y: &Target, weights: Option<Vec<f64>>, prediction: Prediction) {
        self.weights.extend(weights.into_iter().flatten());
        match y {
            Target::Classes { labels, count } => {
                self.true_labels.extend_from_slice(labels);
                self.classes = self.classes.max(*count);
            }
            Target::Values(values) => self.true_values.extend_from_slice(values),
        }
        match prediction {
            Prediction::Classes { labels, probabilities } => {
                self.labels.extend(labels);
                self.probabilities.extend(probabilities.into_iter().flatten());
            }
            Prediction::Values(values) => self.values.extend(values),
        }
    }

    fn finish(self, model: &TrainedModel, outputs: Outputs) -> (Truth, Prediction) {
        let (y, prediction) = match model.task() {
            Task::Regression => {
                (Target::Values(self.true_values.into()), Prediction::Values(self.values))
            }
            Task::Classification => {
                let (rows, known) = (self.labels.len(), model.classes().len());
                // A class that the model never saw has a probability of zero.
                let probabilities = outputs.probabilities.then(|| {
                    let own = Array2::from_shape_vec((rows, known), self.probabilities);
                    let mut all = Array2::zeros((rows, self.classes));
                    all.slice_mut(s![.., ..known]).assign(&own.expect("each row has each class"));
                    all
                });
                let y = Target::Classes { labels: self.true_labels.into(), count: self.classes };
                (y, Prediction::Classes { labels: self.labels, probabilities })
            }
        };
        let weights = (!self.weights.is_empty()).then(|| self.weights.into());
        (Truth::new(y, weights, &model.schema.outcome), prediction)
    }
}
