//! What a learner is: settings go in, and an immutable model comes out.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::Instant;

use rand::RngExt;
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Cost, Examples, Member, Section, Size};
use crate::base::{Archive, Encoding, Error, Prediction, Result, Task, View, random};
use crate::data::{Scale, Schema};
use crate::device::Device;
use crate::metrics::Metric;
use crate::solvers::{LossCurve, Watcher};

/// What a fit may use besides its rows.
#[derive(Clone, Debug)]
pub struct Context {
    /// Where ops run. A learner passes it on and never asks which it is.
    pub device: Device,
    /// The seed of this fit's random streams.
    pub seed: u64,
    /// Told of each epoch, by the learners that have them.
    pub watcher: Watcher,
}

impl Context {
    /// One that nobody watches.
    pub fn new(device: Device, seed: u64) -> Self {
        Self { device, seed, watcher: Watcher::default() }
    }

    /// The context of one of the fits within this one, with a seed of its own.
    #[must_use]
    pub fn within(&self, purpose: &str, index: usize) -> Self {
        Self { seed: random::stream(self.seed, purpose, index as u64).random(), ..self.clone() }
    }
}

/// Rows to fit, and rows to predict whose outcomes the learner never sees.
#[derive(Clone, Debug)]
pub struct Fold {
    /// The device and seed for this fold's fits.
    pub context: Context,
    /// The rows to fit.
    pub train: Examples,
    /// The rows to predict, under the training rows' encoding.
    pub test: View,
}

/// What a saved model was fitted under. The two agree with each other.
#[derive(Clone, Debug)]
pub struct Loading {
    /// What the columns mean.
    pub schema: Arc<Schema>,
    /// The training rows' encoding.
    pub encoding: Arc<Encoding>,
}

/// What a prediction must hold besides the class or value, which never depends on this.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Outputs {
    /// Each class's probability.
    pub probabilities: bool,
    /// The probabilities will only be used to rank rows, so any scores that rise with them will do.
    pub ranks_only: bool,
}

impl Outputs {
    /// Probabilities, or nothing more.
    pub const fn with_probabilities(probabilities: bool) -> Self {
        Self { probabilities, ranks_only: false }
    }

    /// `prediction` without any probabilities that were not asked for.
    pub(crate) fn only(self, mut prediction: Prediction) -> Prediction {
        if let Prediction::Classes { probabilities, .. } = &mut prediction {
            probabilities.take_if(|_| !self.probabilities);
        }
        prediction
    }

    /// The least that these metrics can be computed from.
    pub fn for_metrics(metrics: &[Metric]) -> Self {
        let mut soft = metrics.iter().filter(|metric| metric.needs_probabilities()).peekable();
        let probabilities = soft.peek().is_some();
        let is_rank = |metric: &Metric| matches!(metric, Metric::Auc | Metric::AveragePrecision);
        Self { probabilities, ranks_only: probabilities && soft.all(is_rank) }
    }
}

/// Wall time. Candidates that share work split its time evenly.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Seconds {
    /// From loaded rows to a usable model.
    pub fit: f64,
    /// From there until the predictions are in host memory.
    pub predict: f64,
}

/// One candidate's work on one fold.
#[derive(Clone, Debug)]
pub struct Fitted {
    /// Its answers for the fold's test rows.
    pub prediction: Prediction,
    /// What they took.
    pub seconds: Seconds,
    /// See [`Model::unconverged`].
    pub unconverged: Option<String>,
    /// See [`Model::curves`].
    pub curves: Vec<LossCurve>,
    /// Each column's share of the gain of the fit's trees. Empty if it has none.
    pub importances: Vec<f64>,
}

impl Fitted {
    /// The answers of a fit that converged and has no loss curves.
    pub fn new(prediction: Prediction, seconds: Seconds) -> Self {
        Self { prediction, seconds, unconverged: None, curves: Vec::new(), importances: Vec::new() }
    }

    /// The answers of `model`.
    pub fn by(model: &impl Model, prediction: Prediction, seconds: Seconds) -> Self {
        Self {
            unconverged: model.unconverged(),
            curves: model.curves(),
            ..Self::new(prediction, seconds)
        }
    }
}

/// Takes `(fold, candidate, result)` from a sweep: once for each pair, in any order.
pub type Sink<'a> = &'a (dyn Fn(usize, usize, Result<Fitted>) + Sync);

/// A setting at fault, named so that the message can point at its line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BadSetting {
    /// The setting's key.
    pub key: &'static str,
    /// What is wrong with it.
    pub message: String,
}

/// How a model takes further rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Updating {
    /// All at once.
    Whole,
    /// In batches of any size, with the same result and in bounded memory.
    Streaming,
}

/// What further rows did to a model.
#[derive(Clone, Debug)]
pub struct Updated {
    /// The encoding under which the model now takes rows.
    pub encoding: Arc<Encoding>,
    /// What became of the rows, as in `(3, "stored")`.
    pub counts: Vec<(usize, &'static str)>,
}

/// A stored row that has a say in an answer.
#[derive(Clone, Debug, PartialEq)]
pub struct Precedent {
    /// Its place among all the rows that the model was given, from 1.
    pub number: usize,
    /// How far it is from the row that was asked about.
    pub distance: f64,
    /// Its number, or that of its class.
    pub outcome: f64,
    /// Its cells in the user's words, unless they are too many to read.
    pub cells: Option<String>,
}

/// A learner's settings. The struct is also its TOML schema and, through its doc comments, its help.
pub trait Learner:
    Clone + Debug + Default + Serialize + DeserializeOwned + JsonSchema + Send + Sync + 'static
{
    /// The value of `learner` that chooses it.
    const NAME: &'static str;
    /// The kinds of target that it fits.
    const TASKS: &'static [Task];
    /// What a fit makes.
    type Model: Model;

    /// Those of [`Learner::TASKS`] that it fits under these settings.
    fn tasks(&self) -> &'static [Task] {
        Self::TASKS
    }

    /// Its nested models, each with its key, and its position if that key holds a list. The
    /// pipeline resolves them before it calls anything else.
    fn members(&mut self) -> Vec<(&'static str, Option<usize>, &mut Member)> {
        Vec::new()
    }

    /// Whether the columns' units change the model, so that `scale = "auto"` scales them.
    fn depends_on_units(&self) -> bool;

    /// Whether a fit may hold some of its rows out, to tune, stop or calibrate by them.
    fn holds_rows_out(&self) -> bool {
        false
    }

    /// How `scale = "auto"` then scales them.
    fn usual_scale(&self) -> Scale {
        Scale::Auto
    }

    /// How its models take further rows, if they can.
    fn updating(&self) -> Option<Updating> {
        None
    }

    /// Refuses settings that no data could bear.
    fn validate(&self) -> Result<(), BadSetting> {
        Ok(())
    }

    /// A setting that was given but that the others leave without effect. It is an error only
    /// when that holds for every candidate of a grid.
    fn idle_setting(&self) -> Option<BadSetting> {
        None
    }

    /// What a fit on rows of this size will take. The default is that of a pass or two over them.
    fn cost(&self, size: Size) -> Cost {
        let working = 12.0 * size.rows + 64.0 * size.features * size.outputs;
        Cost::new(1e-9 * size.all_cells() * (2.0 + size.outputs / 8.0), working)
    }

    /// Fits a model. An error fails this candidate alone. Long loops poll [`Device::stop`].
    fn fit(&self, context: &Context, train: &Examples) -> Result<Self::Model>;

    /// One model for each job, as separate fits would give. A learner may train them together.
    fn fit_each(&self, jobs: &[(&Context, &Examples)]) -> Vec<Result<Self::Model>> {
        jobs.par_iter().with_max_len(1).map(|(context, train)| self.fit(context, train)).collect()
    }

    /// Rebuilds the model that [`Model::save`] stored, refusing anything that it could not have.
    fn load(&self, archive: &mut Archive, loading: &Loading) -> Result<Self::Model>;

    /// How far a probability, or a value relative to the target's spread, may move when a sweep's
    /// warm start or another device leads an iterative solver to stop elsewhere. With zero, sweeps
    /// are bit-exact and devices agree to rounding.
    fn solver_tolerance(&self) -> f64 {
        0.0
    }

    /// Whether it gives mere scores in place of probabilities under [`Outputs::ranks_only`].
    fn ranks_uncalibrated(&self) -> bool {
        false
    }

    /// Candidates with equal keys are swept together. `None` shares nothing.
    fn share_key(&self) -> Option<String> {
        None
    }

    /// Candidates with equal keys do less work together than apart, so a shard takes them all.
    /// Others of one [`Learner::share_key`] merely run side by side.
    fn work_key(&self) -> Option<String> {
        self.share_key()
    }

    /// Fits and predicts every candidate of `group` on every fold, sharing what work it can. The
    /// answers are those of separate fits. Folds come several at a time, as memory allows.
    fn sweep(group: &[&Self], folds: &[Fold], outputs: Outputs, sink: Sink<'_>) {
        folds.par_iter().enumerate().for_each(|(index, fold)| {
            for (candidate, learner) in group.iter().enumerate() {
                sink(index, candidate, fit_and_predict(*learner, fold, outputs));
            }
        });
    }
}

fn fit_and_predict(learner: &impl Learner, fold: &Fold, outputs: Outputs) -> Result<Fitted> {
    let start = Instant::now();
    let model = learner.fit(&fold.context, &fold.train)?;
    let fit = start.elapsed().as_secs_f64();
    let prediction = model.predict(&fold.context.device, &fold.test, outputs)?;
    let predict = start.elapsed().as_secs_f64() - fit;
    Ok(Fitted::by(&model, prediction, Seconds { fit, predict }))
}

/// A fitted model. Predicting never changes it, and a row's answer never depends on other rows.
pub trait Model: Debug + Send + Sync + 'static {
    /// Answers for the rows of `x`, which has the training rows' encoding.
    fn predict(&self, device: &Device, x: &View, outputs: Outputs) -> Result<Prediction>;

    /// Stores what was learned. The settings, schema and encoding are stored by the caller.
    fn save(&self, archive: &mut Archive);

    /// What was learned, in the user's names and units.
    fn explain(&self, under: &Loading) -> Vec<Section>;

    /// Why the fit stopped short of its optimum, if it did. Such a model is scored, and flagged.
    fn unconverged(&self) -> Option<String> {
        None
    }

    /// The losses epoch by epoch, for each phase of a fit that has epochs.
    fn curves(&self) -> Vec<LossCurve> {
        Vec::new()
    }

    /// For each row of `x`, the stored rows behind its answer, nearest first and equally many.
    fn precedents(&self, _: &Device, _x: &View) -> Result<Vec<Vec<Precedent>>> {
        Err(Error::input("only `knn` and `case_based` answer from cases that can be listed"))
    }

    /// Learns from `more` rows, if [`Learner::updating`] says that it can. Their schema may have
    /// further levels and classes, and their encoding extends the model's own.
    fn update(&mut self, _: &Context, _more: &Examples) -> Result<Updated> {
        Err(Error::input("this model cannot be updated"))
    }
}
