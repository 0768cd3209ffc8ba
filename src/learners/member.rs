//! A model table inside another learner's settings, such as the `base` of `adaboost`.
//!
//! Only the pipeline knows every learner. A [`Member`] is therefore read as a plain table, and the
//! pipeline then finds it through [`Learner::members`](super::Learner::members) and resolves it.

use std::borrow::Cow;
use std::fmt::Debug;
use std::sync::Arc;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use toml::{Table, Value};

use super::values::read_value;
use super::{
    AnyLearner, BadSetting, Context, Cost, Examples, Fold, Loading, Model, Outputs, Sink, Size,
};
use crate::base::{Archive, Error, Result, Task};

/// A learner with its own preparation, as an ensemble uses it.
pub trait Blueprint: Debug + Send + Sync {
    /// The learner.
    fn learner(&self) -> &dyn AnyLearner;

    /// Whether the preparation does nothing but scale, so that a learner which ignores units can
    /// be given the ensemble's rows as they are.
    fn only_scales(&self) -> bool;

    /// Whether the preparation or the learner [holds rows out](super::Learner::holds_rows_out).
    fn holds_rows_out(&self) -> bool;

    /// Whether a threshold chooses its classes.
    fn has_threshold(&self) -> bool;

    /// The tasks that both the learner and the preparation suit.
    fn tasks(&self) -> &'static [Task];

    /// What preparing and fitting rows of this size will take.
    fn cost(&self, size: Size) -> Cost;

    /// Prepares each job's rows and fits them. A model keeps its own encoding, and saves it.
    fn fit_each(&self, jobs: &[(&Context, &Examples)]) -> Vec<Result<Box<dyn Model>>>;

    /// [`Blueprint::fit_each`] for one job.
    fn fit(&self, context: &Context, train: &Examples) -> Result<Box<dyn Model>> {
        self.fit_each(&[(context, train)]).remove(0)
    }

    /// Prepares, fits and predicts each fold, as candidate zero.
    fn sweep(&self, folds: &[Fold], outputs: Outputs, sink: Sink<'_>);

    /// Rebuilds a model that [`Blueprint::fit`] made.
    fn load(&self, archive: &mut Archive, loading: &Loading) -> Result<Box<dyn Model>>;
}

/// A nested model: a table with a `learner` and its settings, or just a learner's name.
#[derive(Clone, Debug)]
pub struct Member {
    table: Table,
    blueprint: Option<Arc<dyn Blueprint>>,
}

impl Member {
    /// A member that is not yet resolved.
    pub fn new(table: Table) -> Self {
        Self { table, blueprint: None }
    }

    /// The table as it was written, or once it is resolved, with all of its defaults.
    pub fn table(&self) -> &Table {
        &self.table
    }

    /// Gives it the blueprint that `table` describes.
    pub(crate) fn resolve(&mut self, table: Table, blueprint: Arc<dyn Blueprint>) {
        *self = Self { table, blueprint: Some(blueprint) };
    }

    /// Its `name`, or else its learner's.
    pub fn name(&self) -> &str {
        ["name", "learner"].iter().find_map(|&key| self.table.get(key)?.as_str()).unwrap_or("model")
    }

    /// The tasks that all of `members` fit.
    pub(crate) fn common_tasks<'a>(members: impl IntoIterator<Item = &'a Self>) -> &'static [Task] {
        blueprints(members).map(|it| it.tasks()).fold(
            &[Task::Classification, Task::Regression],
            |common, own| match (common, own) {
                ([_, _], other) | (other, [_, _]) => other,
                _ if common == own => own,
                _ => &[],
            },
        )
    }

    /// The loosest [`solver_tolerance`](super::Learner::solver_tolerance) among `members`.
    pub(crate) fn tolerance<'a>(members: impl IntoIterator<Item = &'a Self>) -> f64 {
        blueprints(members).map(|it| it.learner().solver_tolerance()).fold(0.0, f64::max)
    }

    /// What it will take to fit each of `members` in turn.
    pub(crate) fn cost<'a>(members: impl IntoIterator<Item = &'a Self>, size: Size) -> Cost {
        blueprints(members).map(|it| it.cost(size)).fold(Cost::default(), Cost::then)
    }

    /// Its [`idle_setting`](super::Learner::idle_setting), as one of the ensemble's `key`.
    pub(crate) fn idle_setting(&self, key: &'static str) -> Option<BadSetting> {
        Some(BadSetting { key, ..self.blueprint.as_ref()?.learner().idle_setting()? })
    }

    /// Its threshold, as an idle setting of an ensemble that takes only its probabilities.
    pub(crate) fn idle_threshold(&self, key: &'static str) -> Option<BadSetting> {
        let message = "a member's `threshold` has no effect where probabilities are averaged; give \
                       it to the ensemble";
        self.blueprint
            .as_ref()?
            .has_threshold()
            .then(|| BadSetting { key, message: message.into() })
    }

    /// See [`Blueprint::holds_rows_out`].
    pub(crate) fn holds_rows_out(&self) -> bool {
        self.blueprint.as_ref().is_some_and(|it| it.holds_rows_out())
    }

    /// How it is fitted.
    pub fn blueprint(&self) -> Result<&dyn Blueprint> {
        let unresolved = || Error::input("an ensemble must be built by a `Trainer` or a `Recipe`");
        self.blueprint.as_deref().ok_or_else(unresolved)
    }
}

/// Those of the `members` that are resolved.
fn blueprints<'a>(
    members: impl IntoIterator<Item = &'a Member>,
) -> impl Iterator<Item = &'a dyn Blueprint> {
    members.into_iter().filter_map(|member| member.blueprint.as_deref())
}

impl Serialize for Member {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.table.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Member {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        read_value(
            deserializer,
            "a learner's name, or a table such as { learner = \"tree\" }",
            |value| match value {
                Value::Table(table) => Some(Self::new(table.clone())),
                Value::String(_) => {
                    Some(Self::new(Table::from_iter([("learner".into(), value.clone())])))
                }
                _ => None,
            },
        )
    }
}

impl JsonSchema for Member {
    fn schema_name() -> Cow<'static, str> {
        "Member".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": ["object", "string"] })
    }
}
