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
use super::{AnyLearner, Context, Examples, Loading, Model};
use crate::base::{Archive, Error, Result};

/// A learner with its own preparation, as an ensemble uses it.
pub trait Blueprint: Debug + Send + Sync {
    /// The learner.
    fn learner(&self) -> &dyn AnyLearner;

    /// Whether the preparation does nothing but scale, so that a learner which ignores units can
    /// be given the ensemble's rows as they are.
    fn only_scales(&self) -> bool;

    /// Prepares `train` and fits it. The model keeps its own encoding, and saves it.
    fn fit(&self, context: &Context, train: &Examples) -> Result<Box<dyn Model>>;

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
    pub fn resolve(&mut self, table: Table, blueprint: Arc<dyn Blueprint>) {
        *self = Self { table, blueprint: Some(blueprint) };
    }

    /// How it is fitted.
    pub fn blueprint(&self) -> Result<&dyn Blueprint> {
        let unresolved = || Error::input("an ensemble must be built by a `Trainer` or a `Recipe`");
        self.blueprint.as_deref().ok_or_else(unresolved)
    }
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
