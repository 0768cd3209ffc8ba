//! Every learner, by name.

use std::sync::Arc;

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema};

use super::keys::{self, Fault};
use super::member;
use crate::base::{Task, unknown};
use crate::data::Scale;
use crate::learners::{self, AnyLearner, Learner};

/// The learners. A line here puts one in the commands, the docs and the common tests.
pub const LEARNERS: &[Entry] = &[
    // In the order in which they are listed to users.
    Entry::of::<learners::knn::Knn>(),
    Entry::of::<learners::knn::CaseBased>(),
    Entry::of::<learners::naive_bayes::NaiveBayes>(),
    Entry::of::<learners::linear_models::Logistic>(),
    Entry::of::<learners::linear_models::Linear>(),
    Entry::of::<learners::svm::Svm>(),
    Entry::of::<learners::networks::Perceptron>(),
    Entry::of::<learners::networks::Mlp>(),
    Entry::of::<learners::networks::Cnn>(),
    Entry::of::<learners::trees::Tree>(),
    Entry::of::<learners::readable::HoeffdingTree>(),
    Entry::of::<learners::readable::RuleSet>(),
    Entry::of::<learners::readable::ModelTree>(),
    Entry::of::<learners::readable::Mars>(),
    Entry::of::<learners::readable::Xcs>(),
    Entry::of::<learners::trees::Forest>(),
    Entry::of::<learners::trees::AdaBoost>(),
    Entry::of::<learners::trees::GradientBoosting>(),
    Entry::of::<learners::ensembles::Bagging>(),
    Entry::of::<learners::ensembles::Voting>(),
    Entry::of::<learners::ensembles::Stacking>(),
    Entry::of::<learners::ensembles::Cascade>(),
];

/// A learner that has no settings yet.
#[derive(Clone, Copy, Debug)]
pub struct Entry {
    /// The value of `learner` that chooses it.
    pub name: &'static str,
    /// The kinds of target that it fits.
    pub tasks: &'static [Task],
    schema: fn() -> Schema,
    defaults: fn() -> toml::Table,
    read: fn(toml::Table, Scale) -> Result<Arc<dyn AnyLearner>, Fault>,
}

impl Entry {
    const fn of<L: Learner>() -> Self {
        Self {
            name: L::NAME,
            tasks: L::TASKS,
            schema: schema_of::<L>,
            defaults: || AnyLearner::settings(&L::default()),
            read: |settings, scale| {
                let mut learner: L = keys::read(settings)?;
                member::resolve_all(&mut learner, scale)?;
                Ok(Arc::new(learner))
            },
        }
    }

    /// Whether its models can take further rows.
    pub(crate) fn is_updatable(&self) -> bool {
        self.with(toml::Table::new(), Scale::Auto).is_ok_and(|it| it.updating().is_some())
    }

    /// Its settings, with their help and defaults.
    pub fn schema(&self) -> Schema {
        (self.schema)()
    }

    /// The default of the setting `key`, if that is a list.
    pub(super) fn default_list(&self, key: &str) -> Option<toml::Value> {
        (self.defaults)().remove(key).filter(toml::Value::is_array)
    }

    /// The learner with these settings, and defaults for the rest. Nested models inherit `scale`.
    pub fn with(&self, settings: toml::Table, scale: Scale) -> Result<Arc<dyn AnyLearner>, Fault> {
        let learner = (self.read)(settings, scale)?;
        learner.validate()?;
        Ok(learner)
    }
}

/// The learner called `name`.
pub fn find(name: &str) -> Result<&'static Entry, Fault> {
    LEARNERS.iter().find(|entry| entry.name == name).ok_or_else(|| {
        Fault::new(unknown("learner", name, LEARNERS.iter().map(|entry| entry.name)))
    })
}

/// The JSON Schema of `T`, with the types of its fields written in place.
pub(crate) fn schema_of<T: JsonSchema>() -> Schema {
    let settings = SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<T>()
}

/// The keys of a table that `schema` describes, each with its own schema.
pub fn properties(schema: &Schema) -> impl Iterator<Item = (&str, &serde_json::Value)> {
    let properties = schema.get("properties").and_then(|properties| properties.as_object());
    properties.into_iter().flatten().map(|(key, schema)| (key.as_str(), schema))
}
