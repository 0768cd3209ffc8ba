//! The library's front door: choose a learner, give it settings, and fit it.

use super::keys::Fault;
use super::{Recipe, TrainedModel};
use crate::base::Result;
use crate::data::Dataset;
use crate::device::{Choice, Device};
use crate::learners::Context;
use crate::solvers::Watcher;

/// A learner with its settings, as `bakeoff train` takes them. They are checked when it is fitted.
#[derive(Clone, Debug)]
#[must_use]
pub struct Trainer {
    learner: String,
    settings: toml::Table,
    seed: u64,
    device: Option<Device>,
    watcher: Watcher,
}

impl Trainer {
    /// The learner of this name, with its default settings.
    pub fn new(learner: &str) -> Self {
        let (settings, watcher) = (toml::Table::new(), Watcher::default());
        Self { learner: learner.into(), settings, seed: 1, device: None, watcher }
    }

    /// Gives a setting. A dotted key reaches inside a table, as in `class_weight.yes`.
    pub fn set(mut self, key: &str, value: impl Into<toml::Value>) -> Self {
        self.settings.insert(key.into(), value.into());
        self
    }

    /// Changes the seed of every random choice from its default of 1.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Fits and predicts on `device`, rather than on the `auto` one.
    pub fn on(self, device: &Device) -> Self {
        Self { device: Some(device.clone()), ..self }
    }

    /// Tells `watcher` of each epoch, if the learner trains in epochs.
    pub fn watched_by(self, watcher: Watcher) -> Self {
        Self { watcher, ..self }
    }

    /// Checks the settings.
    pub fn recipe(&self) -> Result<Recipe> {
        let recipe = Recipe::new(&self.learner, self.settings.clone())?;
        recipe.idle_setting().map_or(Ok(recipe), |idle| Err(Fault::from(idle).into()))
    }

    /// Fits all the main rows of a data set, such as one from [`data::load`](crate::data::load).
    pub fn fit_dataset(&self, data: &Dataset) -> Result<TrainedModel> {
        let recipe = self.recipe()?;
        let device = self.device.clone().map_or_else(|| Device::open(Choice::Auto, None), Ok)?;
        let context = Context { device, seed: self.seed, watcher: self.watcher.clone() };
        TrainedModel::fit(&recipe, data, &context)
    }
}
